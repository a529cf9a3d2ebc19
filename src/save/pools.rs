//! The saved selections of pools.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smol_str::SmolStr;

use crate::limits;
use crate::time::Day;

/// One pool's selection in one period. It merges as a register, but for `removed`.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Selection {
    /// The selected ids. A completed one stays even if it is no longer a member.
    pub members: Vec<SmolStr>,
    /// The id that each reroll has replaced.
    pub rerolled: Vec<SmolStr>,
    /// The completed ids that are no longer members. A merge takes their union.
    pub removed: BTreeSet<SmolStr>,
    /// Increases with each change.
    pub revision: u64,
}

impl Selection {
    /// Returns the key by which the greater of two wins a merge. No merge restores a reroll.
    fn get_merge_order(&self) -> impl Ord {
        (self.rerolled.len(), self.revision, &self.members, &self.rerolled)
    }
}

/// A pool's id, and a day that identifies a period.
pub(crate) type SelectionKey = (SmolStr, Day);

/// The recent selections of every pool. Clones are copy-on-write.
#[derive(Clone, Default)]
pub(crate) struct SavedPools(Option<Arc<BTreeMap<SelectionKey, Selection>>>);

impl SavedPools {
    pub fn get(&self, key: &SelectionKey) -> Option<&Selection> {
        self.0.as_ref()?.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&SelectionKey, &Selection)> {
        self.0.iter().flat_map(|selections| selections.iter())
    }

    fn get_map_mut(&mut self) -> &mut BTreeMap<SelectionKey, Selection> {
        Arc::make_mut(self.0.get_or_insert_default())
    }

    /// Stores `selection` as a change that supersedes the one at `key`.
    fn supersede(&mut self, key: &SelectionKey, selection: Selection) {
        let revision = self.get(key).map_or(0, |old| old.revision.saturating_add(1));
        self.get_map_mut().insert(key.clone(), Selection { revision, ..selection });
    }

    /// Stores `selection`, and evicts the pool's oldest others past [`limits::POOL_PERIODS`]. A
    /// merge evicts none, which keeps it associative.
    pub fn update(&mut self, key: &SelectionKey, selection: Selection) {
        self.supersede(key, selection);
        let of_pool = (key.0.clone(), Day::MIN)..=(key.0.clone(), Day::MAX);
        let map = self.get_map_mut();
        let excess = map.range(of_pool.clone()).count().saturating_sub(limits::POOL_PERIODS);
        map.extract_if(of_pool, |other, _| other != key).take(excess).for_each(drop);
    }

    pub fn merge(&mut self, other: &Self) {
        for (key, selection) in other.iter() {
            let own = self.get(key);
            let own_wins = own.filter(|own| own.get_merge_order() >= selection.get_merge_order());
            let mut merged = own_wins.unwrap_or(selection).clone();
            merged
                .removed
                .extend(own.into_iter().chain([selection]).flat_map(|s| s.removed.clone()));
            if own != Some(&merged) {
                self.get_map_mut().insert(key.clone(), merged);
            }
        }
    }

    /// Restores each selection of `preferred` that a merge has replaced. If the replacement has used
    /// more rerolls, those are applied to it.
    pub fn restore_preferred(&mut self, preferred: &Self) {
        for (key, own) in preferred.iter() {
            let Some(merged) = self.get(key) else { continue };
            let mut restored = Selection { removed: merged.removed.clone(), ..own.clone() };
            if merged.rerolled.len() > own.rerolled.len() {
                let mut replacements = merged.members.iter().filter(|id| !own.members.contains(id));
                let is_rerolled =
                    |id: &&mut _| merged.rerolled.contains(id) && !merged.members.contains(id);
                for id in restored.members.iter_mut().filter(is_rerolled) {
                    *id = replacements.next().unwrap_or(id).clone();
                }
                restored.rerolled.clone_from(&merged.rerolled);
            }
            if !merged.members.starts_with(&restored.members) {
                self.supersede(key, restored);
            }
        }
    }

    /// Replaces the member id `from` with `to`.
    pub(super) fn rename(&mut self, from: &str, to: &str) {
        for selection in self.0.iter_mut().flat_map(|map| Arc::make_mut(map).values_mut()) {
            let ids = selection.members.iter_mut().chain(&mut selection.rerolled);
            ids.filter(|id| *id == from).for_each(|id| *id = to.into());
        }
    }
}

impl FromIterator<(SelectionKey, Selection)> for SavedPools {
    fn from_iter<I: IntoIterator<Item = (SelectionKey, Selection)>>(selections: I) -> Self {
        let map = BTreeMap::from_iter(selections);
        Self((!map.is_empty()).then(|| Arc::new(map)))
    }
}
