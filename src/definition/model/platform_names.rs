//! The names of achievements and stats on a platform. The sync and the export both read these.

use std::borrow::Cow;

use crate::definition::{Definition, Repeat, Stat};

impl Definition {
    /// Returns the names that a platform may have for the achievement, newest first: its
    /// `platform_name`, or else its id and former ids.
    ///
    /// A periodic achievement has none, since it relocks and a platform's achievement cannot.
    pub(crate) fn list_platform_names(&self) -> Vec<&str> {
        let former_ids = self.former_ids.iter().rev().map(String::as_str);
        match &self.platform_name {
            _ if self.repeat.is_some_and(Repeat::is_periodic) => Vec::new(),
            Some(name) => vec![name],
            None => std::iter::once(self.id.as_str()).chain(former_ids).collect(),
        }
    }

    /// Returns the id of the stat whose value is the achievement's progress, if there is one.
    pub(crate) fn get_progress_stat_id(&self) -> Option<&str> {
        let trigger = self.trigger.as_ref()?;
        trigger.stat.as_deref().filter(|_| trigger.key.is_none() && trigger.at_most.is_none())
    }
}

impl Stat {
    /// Returns the stat's name on a platform, or `None` if it is not sent to one.
    ///
    /// The default for a family's stat is its id without placeholders: `score` for `score-{n}`.
    pub(crate) fn get_platform_name(&self) -> Option<Cow<'_, str>> {
        match &self.platform_name {
            Some(name) => Some(name.into()),
            None => self.is_shared_by_tiers().then(|| remove_placeholders(&self.id).into()),
        }
    }
}

/// Removes each `{name}` from `template` with the separators that it leaves unused. If nothing else
/// remains, removes only the braces.
fn remove_placeholders(template: &str) -> String {
    let is_separator = |character: char| !character.is_alphanumeric();
    let mut name = String::new();
    for segment in template.split('{') {
        let literal = segment.split_once('}').map_or(segment, |(_, literal)| literal);
        let needs_separator = name.ends_with(char::is_alphanumeric);
        name += if needs_separator { literal } else { literal.trim_start_matches(is_separator) };
    }
    match name.trim_end_matches(is_separator) {
        "" => template.replace(['{', '}'], ""),
        name => name.to_owned(),
    }
}
