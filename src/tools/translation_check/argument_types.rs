//! The types of the arguments that definitions pass to messages.

use fluent_bundle::FluentValue;

use super::TextField;
use super::outline::LanguageOutline;
use crate::util::HashMap;

/// For each message that definitions format, whether each of its arguments is always a number.
#[derive(Default)]
pub(super) struct ArgumentTypes(HashMap<String, HashMap<String, bool>>);

impl ArgumentTypes {
    pub fn add_field(&mut self, field: &TextField<'_>) {
        let arguments = field.arguments.iter();
        let types = arguments.map(|(name, value)| (name, matches!(value, FluentValue::Number(_))));
        self.add_message(field.key, types);
    }

    /// Passes the arguments of each message on to the messages that it includes.
    pub fn add_included_messages(&mut self, outlines: &[LanguageOutline<'_>]) {
        for (key, types) in self.0.clone() {
            for (included, _) in outlines.iter().flat_map(|outline| outline.list_included(&key)) {
                self.add_message(included, types.iter().map(|(name, it)| (name.as_str(), *it)));
            }
        }
    }

    fn add_message<'a>(&mut self, key: &str, types: impl Iterator<Item = (&'a str, bool)>) {
        let known_types = self.0.entry(key.into()).or_default();
        for (name, is_number) in types {
            *known_types.entry(name.into()).or_insert(true) &= is_number;
        }
    }

    pub fn has_message(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// Returns `None` if no definition passes the argument `name` to the message `key`.
    pub fn is_number(&self, key: &str, name: &str) -> Option<bool> {
        self.0.get(key)?.get(name).copied()
    }
}
