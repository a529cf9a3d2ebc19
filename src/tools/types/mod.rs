//! The game's event, reward and condition types, and the types that definitions expect.

#[cfg(feature = "schema")]
mod editor_schema;
mod expectation;
mod shape;
mod vocabulary;

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

#[cfg(feature = "schema")]
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::limits::GAME_TYPES_BYTES;
use crate::util::text;
use crate::{Event, Unlocked};

pub(super) use self::{expectation::*, shape::*, vocabulary::*};

/// The JSON Schemas of a game's event payloads, reward params and condition params.
///
/// [`Check::types`](super::Check::types) checks definitions against it. Building it from Rust types
/// requires the feature `schema`, and `#[derive(schemars::JsonSchema)]` on each type. Its file
/// format is an object with `events`, `rewards` and `conditions`, each of which maps names to JSON
/// Schemas.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct GameTypes {
    pub(super) events: BTreeMap<String, Value>,
    pub(super) rewards: BTreeMap<String, Value>,
    pub(super) conditions: BTreeMap<String, Value>,
}

impl GameTypes {
    /// Creates an instance with no events, rewards or conditions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a file in the format of [`write`](Self::write).
    ///
    /// # Errors
    ///
    /// If `path` cannot be read, or with [`InvalidData`](io::ErrorKind::InvalidData) if the file
    /// exceeds [`GAME_TYPES_BYTES`] or is not in that format.
    pub fn load(path: impl AsRef<Path>) -> io::Result<Self> {
        let invalid_data = |reason: String| io::Error::new(io::ErrorKind::InvalidData, reason);
        let bytes = text::read_up_to(path.as_ref(), GAME_TYPES_BYTES)?;
        if bytes.len() > GAME_TYPES_BYTES {
            let limit = GAME_TYPES_BYTES >> 20;
            return Err(invalid_data(format!("it is larger than the limit of {limit} MiB")));
        }
        let text =
            text::decode(&bytes).ok_or_else(|| invalid_data("it is not UTF-8 or UTF-16".into()))?;
        // Serde would also deserialize an array as a struct, by position.
        if !text.trim_start().starts_with('{') {
            return Err(invalid_data("not a file of game types: expected an object".into()));
        }
        serde_json::from_str(&text)
            .map_err(|error| invalid_data(format!("not a file of game types: {error}")))
    }

    /// Writes the input file for `laurels check --types` and `laurels schema --types`.
    ///
    /// # Errors
    ///
    /// If `path` cannot be written.
    pub fn write(&self, path: impl AsRef<Path>) -> io::Result<()> {
        std::fs::write(path, serde_json::to_string_pretty(self)? + "\n")
    }

    /// Returns the names of the game's events, and of the engine's unlock event.
    pub(super) fn list_event_names(&self) -> impl Iterator<Item = &str> {
        self.events.keys().map(String::as_str).chain([Unlocked::NAME])
    }
}

#[cfg(feature = "schema")]
impl GameTypes {
    /// Adds an event type. An enum that is named [`BY_VARIANT`](crate::BY_VARIANT) adds one event
    /// for each variant.
    pub fn event<E: Event + JsonSchema>(self) -> Self {
        self.add_event_type::<E>(E::NAME)
    }

    /// As [`event`](Self::event), for a type with borrowed fields.
    pub fn borrowed_event<E: crate::BorrowedEvent + JsonSchema>(self) -> Self {
        self.add_event_type::<E>(E::NAME)
    }

    fn add_event_type<E: JsonSchema>(mut self, name: &str) -> Self {
        if name != crate::BY_VARIANT {
            return self.named_event::<E>(name);
        }
        let schema = generate_schema::<E>(SchemaSettings::draft07().for_serialize());
        add_variants(&schema, &mut self.events);
        self
    }

    /// Adds an event that the game [emits](crate::Events::emit) by name. `P` is the payload type:
    /// `()` for no payload, or [`Value`] to skip payload checks.
    pub fn named_event<P: JsonSchema + ?Sized>(mut self, name: impl Into<String>) -> Self {
        self.events
            .insert(name.into(), generate_schema::<P>(SchemaSettings::draft07().for_serialize()));
        self
    }

    /// Adds a reward type whose [handler](crate::Effects::register) takes a `P`.
    pub fn reward<P: JsonSchema>(mut self, kind: impl Into<String>) -> Self {
        self.rewards.insert(kind.into(), generate_schema::<P>(SchemaSettings::draft07()));
        self
    }

    /// Adds a condition type whose [predicate](crate::Builder::condition) takes a `P`.
    pub fn condition<P: JsonSchema>(mut self, kind: impl Into<String>) -> Self {
        self.conditions.insert(kind.into(), generate_schema::<P>(SchemaSettings::draft07()));
        self
    }
}

/// Returns the schema of `T` with subschemas inlined. Only a recursive type remains a `$ref`, which
/// the check treats as unconstrained.
#[cfg(feature = "schema")]
fn generate_schema<T: JsonSchema + ?Sized>(mut settings: SchemaSettings) -> Value {
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// Adds an event for each variant of an enum's `schema`. A unit variant is a string constant, and
/// any other is an object whose only key is the variant's name.
#[cfg(feature = "schema")]
fn add_variants(schema: &Value, events: &mut BTreeMap<String, Value>) {
    for name in get_constants(schema).into_iter().flatten().filter_map(Value::as_str) {
        events.insert(name.to_owned(), serde_json::json!({ "type": "null" }));
    }
    events.extend(schema["properties"].as_object().cloned().into_iter().flatten());
    for variant in get_array(schema, "oneOf") {
        add_variants(variant, events);
    }
}
