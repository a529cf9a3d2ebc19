//! The names under which achievements and stats are synced.

use crate::{Definition, Stat};

type NameFn<T> = Box<dyn Fn(&T) -> Option<String> + Send + Sync>;

/// The game's mappings, where they replace the names in the definitions.
#[derive(Default)]
pub(super) struct Names {
    pub achievements: Option<NameFn<Definition>>,
    pub stats: Option<NameFn<Stat>>,
}

impl Names {
    /// Returns the names that the platform may have for an achievement, newest first. It has none
    /// if it is excluded.
    pub fn list_candidates(&self, definition: &Definition) -> impl Iterator<Item = String> {
        let own_names = definition.list_platform_names();
        let map_name = self.achievements.as_ref().filter(|_| !own_names.is_empty());
        let unmapped = own_names.into_iter().filter(move |_| map_name.is_none()).map(str::to_owned);
        // The game's mapping is asked about a former id only if the platform lacks the newer names.
        let mapped = map_name.and_then(|map_name| {
            let former_ids = definition.former_ids.iter().rev().cloned();
            let former =
                former_ids.filter_map(|id| map_name(&Definition { id, ..definition.clone() }));
            Some(std::iter::once(map_name(definition)?).chain(former))
        });
        unmapped.chain(mapped.into_iter().flatten())
    }

    pub fn get_stat_name(&self, stat: &Stat) -> Option<String> {
        match &self.stats {
            Some(map_name) => map_name(stat),
            // A game that maps its achievements has not chosen the derived names.
            None if self.achievements.is_some() => stat.platform_name.clone(),
            None => stat.get_platform_name().map(String::from),
        }
    }

    /// Returns `true` if the game did not choose the name of `stat`, so the platform may lack it.
    pub fn is_derived(&self, stat: &Stat) -> bool {
        self.stats.is_none() && stat.platform_name.is_none()
    }
}
