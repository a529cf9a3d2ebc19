//! A stat, which keeps every amount that it has counted.

use std::collections::BTreeMap;

use laurels::Value;

use super::rules::State;
use super::values::{Event, aggregate, get_measure, is_streak_expired, to_key};

#[derive(Clone, Default)]
pub struct Stat {
    /// The definition that it has counted by.
    pub definition: Value,
    reset_on: State,
    /// Each amount or member, with its key.
    counted: Vec<(Option<String>, Value)>,
}

impl Stat {
    /// The value of a key, or with `None` the stat's own.
    pub fn value(&self, key: Option<&String>) -> Option<f64> {
        let counted = self.counted.iter().filter(|(own, _)| key.is_none() || own.as_ref() == key);
        aggregate(&self.definition, counted.map(|(_, item)| item))
    }

    pub fn keys(&self) -> BTreeMap<String, f64> {
        let keys = self.counted.iter().filter_map(|(key, _)| key.as_ref());
        keys.map(|key| (key.clone(), self.value(Some(key)).unwrap())).collect()
    }

    pub fn clear(&mut self) {
        (self.reset_on, self.counted) = Default::default();
    }

    pub fn handle_guard_event(&mut self, event: &Event) {
        if let Some(guard) = self.definition.get("resetOn") {
            self.reset_on.handle_event(guard, event);
            if self.reset_on.is_met(guard) {
                self.clear();
            }
        }
    }

    pub fn count(&mut self, event: &Event) {
        let key = self.definition["by"].as_str().and_then(|path| to_key(&event.read_field(path)));
        let new = event.extract_values(&self.definition).into_iter();
        self.counted.extend(new.map(|item| (key.clone(), item)));
    }

    pub fn expire_streak(&mut self, variables: &Value) {
        if is_streak_expired(
            &self.definition,
            self.counted.last().map(|(_, number)| number),
            variables,
        ) {
            self.counted.clear();
        }
    }

    /// Migrates the stat to the definition `new`.
    pub fn redefine(&mut self, new: &Value) {
        // A count and a sum are one kind of number, and a sum is kept whatever its path.
        let kind = |stat| match get_measure(stat) {
            None | Some(("amountFrom", _)) => ("amountFrom", ""),
            Some(("netOf", _)) => ("netOf", ""),
            Some(other) => other,
        };
        if kind(&self.definition) != kind(new) {
            self.clear();
        }
        if self.definition["by"] != new["by"] {
            for (key, _) in &mut self.counted {
                *key = None;
            }
        }
        self.definition = new.clone();
    }
}
