//! Checks the events and fields that definitions expect against a recorded log.

use std::collections::BTreeMap;
use std::io::Read;

use serde_json::Value;

use crate::definition::{RawDiagnostics, quote_truncated};
use crate::events::EventEnvelope;
use crate::journal::{LogCommand, LogError, LogReader};
use crate::payload::{Fields, PathId, Paths, Scalar};
use crate::tools::types::{
    Expectation, ExpectationKind, ExpectedField, FieldType, MAX_SUGGESTIONS, Vocabulary,
    describe_field, format_suggestion, format_where_hint, is_likely_typo,
};
use crate::util::{HashMap, HashSet};
use crate::{Event, Unlocked};

/// Collects the names, types and values in a log, and compares them with `expectations`.
#[derive(Default)]
pub struct LogChecker<'a> {
    events: HashMap<&'a str, ObservedEvent<'a>>,
    names: Vocabulary,
    fields: Fields,
    expectations: &'a [Expectation<'a>],
}

/// The observations for one event name.
#[derive(Default)]
struct ObservedEvent<'a> {
    paths: Paths,
    has_occurred: bool,
    /// For each path, one formatted sample per observed type.
    samples: HashMap<PathId, BTreeMap<FieldType, String>>,
    all_paths: Vocabulary,
    /// The observations for each path that a rule compares with strings.
    strings: HashMap<PathId, ObservedStrings<'a>>,
    /// For each path that must not be a list, whether any payload had a list there.
    was_list: HashMap<&'a str, bool>,
}

#[derive(Default)]
struct ObservedStrings<'a> {
    /// The strings that rules expect and that have not occurred yet.
    unseen: HashSet<&'a str>,
    seen: Vocabulary,
}

impl<'a> LogChecker<'a> {
    pub fn new(expectations: &'a [Expectation<'a>]) -> Self {
        let mut checker = Self { expectations, ..Self::default() };
        for Expectation { event, kind, .. } in expectations {
            checker.events.entry(event).or_default().add_expectation(kind);
        }
        // The engine emits this event itself, so it never occurs in a log.
        checker.record_event(Unlocked::NAME, &serde_json::json!({ "achievementId": "" }));
        checker
    }

    pub fn read_log(mut self, log: impl Read) -> Result<Self, LogError> {
        let mut log = LogReader::new(log);
        while let Some(line) = log.next_line()? {
            if let LogCommand::Event { name: event, payload } = line.command {
                self.record_event(&event, &payload);
            }
        }
        Ok(self)
    }

    pub fn record_event(&mut self, name: &str, payload: &Value) {
        let Some(observed) = self.events.get_mut(name) else { return self.names.add(name) };
        if !observed.has_occurred {
            observed.has_occurred = true;
            self.names.add(name);
        }
        if observed.samples.len() < observed.paths.len() {
            observed.all_paths.add_paths(payload, &mut String::new());
        }
        for (path, is_list) in &mut observed.was_list {
            let found = path.split('.').try_fold(payload, |parent, key| parent.get(key));
            *is_list |= found.is_some_and(Value::is_array);
        }
        if EventEnvelope::named(name, payload).capture(&observed.paths, &mut self.fields).is_err() {
            return;
        }
        for path in self.fields.list_present() {
            let field = self.fields.get(path);
            // A path through a list yields an empty list even if no item has the key.
            let Some(kind) = FieldType::from_field(field) else { continue };
            let samples = observed.samples.entry(path).or_default();
            samples.entry(kind).or_insert_with(|| describe_field(field));
            let Some(strings) = observed.strings.get_mut(&path) else { continue };
            if strings.unseen.is_empty() {
                continue;
            }
            for scalar in field.scalars() {
                if let Scalar::String(text) = scalar {
                    strings.unseen.remove(text);
                    strings.seen.add(text);
                }
            }
        }
    }

    /// Returns the warnings. `include_missing` adds those for events and fields that never occur
    /// and have no similar name, which suits a log that covers the whole game.
    pub fn into_warnings(self, include_missing: bool) -> RawDiagnostics {
        let (mut warnings, mut cache) = (RawDiagnostics::default(), SuggestionCache::default());
        for expected in self.expectations {
            let (event, observed) = (expected.event, &self.events[expected.event]);
            let messages = match &expected.kind {
                ExpectationKind::Event if !observed.has_occurred => {
                    let similar = cache.get(&self.names, event);
                    // Similar event names are common, so only a near match indicates a typo.
                    if !include_missing && !similar.is_some_and(|name| is_likely_typo(event, name))
                    {
                        continue;
                    }
                    let hint = format_suggestion(similar);
                    vec![format!("the log has no {} event{hint}", quote_truncated(event))]
                }
                ExpectationKind::Field(field) if observed.has_occurred => {
                    observed.check_field(event, field, include_missing, &mut cache)
                }
                ExpectationKind::NotList(path) if observed.was_list[path] => {
                    vec![format_where_hint(path)]
                }
                _ => continue,
            };
            expected.report(messages, &mut warnings);
        }
        warnings
    }
}

impl<'a> ObservedEvent<'a> {
    fn add_expectation(&mut self, kind: &ExpectationKind<'a>) {
        match kind {
            ExpectationKind::Event => {}
            ExpectationKind::NotList(path) => {
                self.was_list.insert(path, false);
            }
            ExpectationKind::Field(field) => {
                for path in &field.overriding_paths {
                    self.paths.add(&field.qualify_path(path));
                }
                let id = self.paths.add(&field.full_path());
                for text in field.values.iter().filter_map(|value| value.as_str()) {
                    self.strings.entry(id).or_default().unseen.insert(text);
                }
            }
        }
    }

    fn get_samples(&self, path: &str) -> Option<&BTreeMap<FieldType, String>> {
        self.samples.get(&self.paths.get_id(path)?)
    }

    fn check_field<'s>(
        &'s self,
        event: &str,
        field: &ExpectedField<'_>,
        include_missing: bool,
        suggestions: &mut SuggestionCache<'s>,
    ) -> Vec<String> {
        let has_samples = |path: &String| self.get_samples(&field.qualify_path(path)).is_some();
        if field.overriding_paths.iter().any(has_samples) {
            return Vec::new();
        }
        let path = field.full_path();
        let Some(samples) = self.get_samples(&path) else {
            if field.may_be_absent || self.all_paths.contains(&path) {
                return Vec::new();
            }
            let suggestion = suggestions.get(&self.all_paths, &path);
            let hint = format_suggestion(suggestion);
            let message =
                format!("no {} event has {}{hint}", quote_truncated(event), quote_truncated(&path));
            return Vec::from_iter((include_missing || suggestion.is_some()).then_some(message));
        };
        // A path through a list aggregates the values of all items, which hides their types.
        if let Some(sample) =
            find_mistyped_sample(&field.types, samples).filter(|_| field.lists.is_empty())
        {
            let (path, expected) = (quote_truncated(&path), field.types[0].name());
            return vec![format!("the rule needs {path} as {expected}, and the log has {sample}")];
        }
        let strings = self.paths.get_id(&path).and_then(|id| self.strings.get(&id));
        let misspelt = field.values.iter().filter_map(|value| {
            let (text, strings) = (value.as_str()?, strings?);
            strings.unseen.get(text)?;
            let similar = suggestions.get(&strings.seen, text);
            let hint = format_suggestion(Some(similar.filter(|s| is_misspelt_value(text, s))?));
            Some(format!(
                "{} is never {} in the log{hint}",
                quote_truncated(&path),
                quote_truncated(text)
            ))
        });
        misspelt.collect()
    }
}

/// Short values often differ by one letter intentionally, as "bat" and "rat" do.
fn is_misspelt_value(expected: &str, seen: &str) -> bool {
    let is_long = expected.chars().count().max(seen.chars().count()) > 4;
    expected.to_lowercase() == seen.to_lowercase() || (is_long && is_likely_typo(expected, seen))
}

/// Memoizes the first [`MAX_SUGGESTIONS`] distinct searches. Later ones return `None`.
#[derive(Default)]
struct SuggestionCache<'s>(HashMap<(*const Vocabulary, String), Option<&'s str>>);

impl<'s> SuggestionCache<'s> {
    fn get(&mut self, vocabulary: &'s Vocabulary, name: &str) -> Option<&'s str> {
        let key = (std::ptr::from_ref(vocabulary), name.to_owned());
        if self.0.len() < MAX_SUGGESTIONS {
            *self.0.entry(key).or_insert_with(|| vocabulary.suggest(name))
        } else {
            self.0.get(&key).copied().flatten()
        }
    }
}

/// Returns a sample if no observed type is in `types`, or if a numeric field was ever a string.
fn find_mistyped_sample<'s>(
    types: &[FieldType],
    samples: &'s BTreeMap<FieldType, String>,
) -> Option<&'s String> {
    if types.is_empty() {
        None
    } else if samples.keys().any(|seen| types.contains(seen)) {
        samples
            .get(&FieldType::String)
            .filter(|_| types.contains(&FieldType::Number) && !types.contains(&FieldType::String))
    } else {
        samples.values().next()
    }
}
