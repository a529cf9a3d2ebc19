//! Spelling suggestions, drawn from the names that a log or a game uses.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::definition::{LONG_WORD_BYTES, find_closest_match};

/// The capacity of a [`Vocabulary`]. It bounds memory, since a log can have any number of names.
const MAX_NAMES: usize = 2000;

/// The maximum number of suggestion searches per check. Each scans every name, so definitions with
/// only unknown names would otherwise take quadratic time.
pub const MAX_SUGGESTIONS: usize = 300;

#[derive(Default)]
pub struct Vocabulary(BTreeSet<String>);

impl Vocabulary {
    pub fn add(&mut self, name: &str) {
        if self.0.len() < MAX_NAMES && name.len() < LONG_WORD_BYTES && !self.0.contains(name) {
            self.0.insert(name.to_owned());
        }
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    /// Adds each field path of `payload` after `prefix`. Visits only the first item of an array.
    pub fn add_paths(&mut self, payload: &Value, prefix: &mut String) {
        match payload {
            Value::Array(items) => {
                if let Some(first) = items.first() {
                    self.add_paths(first, prefix);
                }
            }
            Value::Object(members) => {
                let length = prefix.len();
                for (key, member) in members {
                    prefix.extend([if length == 0 { "" } else { "." }, key]);
                    self.add(prefix);
                    self.add_paths(member, prefix);
                    prefix.truncate(length);
                }
            }
            _ => {}
        }
    }

    /// Returns the result of [`find_similar_name`] among the entries other than `name`.
    pub fn suggest(&self, name: &str) -> Option<&str> {
        find_similar_name(name, self.0.iter().map(String::as_str).filter(|other| *other != name))
    }
}

/// Returns the candidate with the closest spelling to `name`, or else a path that ends in `name`.
pub fn find_similar_name<'w>(
    name: &str,
    mut candidates: impl Iterator<Item = &'w str> + Clone,
) -> Option<&'w str> {
    let has_name_as_suffix =
        |other: &&str| other.strip_suffix(name).is_some_and(|parent| parent.ends_with('.'));
    find_closest_match(name, candidates.clone()).or_else(|| candidates.find(has_name_as_suffix))
}

/// Returns `true` if `a` and `b` have the same digits, and their letters are within edit distance
/// 1, ignoring case and punctuation.
pub fn is_likely_typo(a: &str, b: &str) -> bool {
    let filter_chars = |predicate: fn(char) -> bool| {
        [a, b].map(|name| String::from_iter(name.to_lowercase().chars().filter(|c| predicate(*c))))
    };
    let ([a, b], [a_digits, b_digits]) =
        (filter_chars(char::is_alphabetic), filter_chars(char::is_numeric));
    a_digits == b_digits && strsim::osa_distance(&a, &b) <= 1
}

/// Returns a "did you mean" suffix with the candidate closest to `name`, or an empty string.
pub fn suggest_closest<'w>(name: &str, candidates: impl Iterator<Item = &'w str>) -> String {
    format_suggestion(find_closest_match(name, candidates))
}

pub fn format_suggestion(suggestion: Option<&str>) -> String {
    suggestion.map_or(String::new(), |suggestion| format!("; did you mean {suggestion:?}?"))
}
