//! A streaming pass over a save's JSON that computes the checksum, and estimates the memory that
//! deserialising would need. It stops once the estimate exceeds the limit.
//!
//! The checksum covers the values rather than the text, so whitespace, escapes, key order and
//! number notation do not affect it. It must stay the same in every later format.

use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use xxhash_rust::xxh3::xxh3_64_with_seed as hash;

use crate::limits;
use crate::util::json::{Milliseconds, SERDE_JSON_TOKEN};
use crate::util::{SaveError, text};

/// Hash seeds that separate the JSON types.
const LITERAL_SEED: u64 = 1;
const INTEGER_SEED: u64 = 2;
const FLOAT_SEED: u64 = 3;
const STRING_SEED: u64 = 4;
const LIST_SEED: u64 = 5;
const OBJECT_SEED: u64 = 6;

#[derive(Default)]
pub(super) struct ScanResult {
    pub revision: u64,
    pub stored_checksum: Option<String>,
    /// The checksum of `state`, `version` and `revision`. A database may add other keys.
    pub computed_checksum: String,
}

/// Scans `json`. `memory_in_use` is the bytes of the memory limit that are already used.
pub(super) fn scan_save(json: &str, memory_in_use: usize) -> Result<ScanResult, SaveError> {
    let text_bytes = json.len().saturating_mul(TEXT_COPIES);
    let mut memory = MemoryEstimate(memory_in_use.saturating_add(text_bytes));
    let mut reader = serde_json::Deserializer::from_str(json);
    let scan = reader.deserialize_map(EnvelopeScanner(&mut memory));
    if memory.exceeds_limit() {
        return Err(SaveError::TooComplex);
    }
    scan.and_then(|scan| reader.end().map(|()| scan)).map_err(|error| to_invalid_error(&error))
}

pub(super) fn to_invalid_error(error: &serde_json::Error) -> SaveError {
    SaveError::Invalid(text::Escaped(&error.to_string()).to_string())
}

struct EnvelopeScanner<'a>(&'a mut MemoryEstimate);

impl<'de> Visitor<'de> for EnvelopeScanner<'_> {
    type Value = ScanResult;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("saved achievements")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<ScanResult, A::Error> {
        #[derive(Deserialize)]
        #[serde(field_identifier, rename_all = "lowercase")]
        enum EnvelopeKey {
            State,
            Version,
            Revision,
            Checksum,
            #[serde(other)]
            Other,
        }
        let (mut scan, mut state, mut version) = (ScanResult::default(), 0, 0);
        while let Some(key) = map.next_key()? {
            let value = ValueHasher { memory: self.0, position: JsonPosition::State };
            match key {
                EnvelopeKey::State => state = map.next_value_seed(value)?,
                EnvelopeKey::Version => version = map.next_value_seed(value)?,
                EnvelopeKey::Revision => scan.revision = map.next_value::<Milliseconds>()?.0,
                EnvelopeKey::Checksum => scan.stored_checksum = map.next_value()?,
                EnvelopeKey::Other => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        scan.computed_checksum =
            format!("{:016x}", combine_hashes(combine_hashes(state, version), scan.revision));
        Ok(scan)
    }
}

/// Combines two hashes. The result depends on their order.
fn combine_hashes(first: u64, second: u64) -> u64 {
    hash(&second.to_le_bytes(), first)
}

fn hash_number(number: f64) -> u64 {
    if number.fract() == 0.0 && number.abs() < u64::MAX as f64 {
        hash_integer(number as i128)
    } else {
        hash(&number.to_le_bytes(), FLOAT_SEED)
    }
}

fn hash_integer(number: i128) -> u64 {
    hash(&number.to_le_bytes(), INTEGER_SEED)
}

fn hash_string<E: de::Error>(text: &str, memory: &mut MemoryEstimate) -> Result<u64, E> {
    memory.add_string(text)?;
    Ok(hash(text.as_bytes(), STRING_SEED))
}

/// Deserialises any JSON value to its hash.
struct ValueHasher<'a> {
    memory: &'a mut MemoryEstimate,
    position: JsonPosition,
}

impl<'de> DeserializeSeed<'de> for ValueHasher<'_> {
    type Value = u64;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<u64, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueHasher<'_> {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<u64, E> {
        Ok(hash(b"null", LITERAL_SEED))
    }

    fn visit_bool<E>(self, value: bool) -> Result<u64, E> {
        Ok(hash(if value { b"true" } else { b"false" }, LITERAL_SEED))
    }

    fn visit_i64<E>(self, number: i64) -> Result<u64, E> {
        Ok(hash_integer(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<u64, E> {
        Ok(hash_integer(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<u64, E> {
        Ok(hash_number(number))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<u64, E> {
        hash_string(text, self.memory)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<u64, A::Error> {
        let (Self { memory, position }, mut list_hash) = (self, LIST_SEED);
        let (list_bytes, item_bytes, position) = position.enter_list()?;
        memory.add_bytes(list_bytes)?;
        while let Some(item) = list.next_element_seed(ValueHasher { memory, position })? {
            memory.add_bytes(item_bytes)?;
            list_hash = combine_hashes(list_hash, item);
        }
        Ok(combine_hashes(list_hash, LIST_SEED))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<u64, A::Error> {
        let (Self { memory, position }, mut sum) = (self, 0_u64);
        while let Some(member) = map.next_key_seed(KeyHasher { memory, position })? {
            let Some((key, position)) = member else {
                let number = map.next_value::<String>()?.parse().map_err(de::Error::custom)?;
                return Ok(hash_number(number));
            };
            let value = map.next_value_seed(ValueHasher { memory, position })?;
            sum = sum.wrapping_add(combine_hashes(key, value));
        }
        memory.add_bytes(position.get_costs().object)?;
        Ok(combine_hashes(sum, OBJECT_SEED))
    }
}

/// Deserialises an object key to its hash and the position of its value. Yields `None` for the key
/// under which serde_json's feature `arbitrary_precision` passes a number.
struct KeyHasher<'a> {
    memory: &'a mut MemoryEstimate,
    position: JsonPosition,
}

impl<'de> DeserializeSeed<'de> for KeyHasher<'_> {
    type Value = Option<(u64, JsonPosition)>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for KeyHasher<'_> {
    type Value = Option<(u64, JsonPosition)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<Self::Value, E> {
        if key.strip_prefix(SERDE_JSON_TOKEN) == Some("Number") {
            return Ok(None);
        }
        let (position, bytes) = self.position.enter_member(key);
        self.memory.add_bytes(bytes)?;
        Ok(Some((hash_string(key, self.memory)?, position)))
    }
}

/// The save's text is held by the storage and by the engine, and its backup is read beside it.
const TEXT_COPIES: usize = 3;
/// A longer string also counts the buffers needed to unescape it and to quote it in an error.
const LONG_STRING_BYTES: usize = 1 << 20;
const LONG_STRING_COPIES: usize = 24;

/// The running estimate, in bytes.
struct MemoryEstimate(usize);

impl MemoryEstimate {
    fn exceeds_limit(&self) -> bool {
        self.0 > limits::SAVE_MEMORY
    }

    /// Adds `bytes` to the estimate, and fails if that exceeds [`limits::SAVE_MEMORY`].
    fn add_bytes<E: de::Error>(&mut self, bytes: usize) -> Result<(), E> {
        self.0 = self.0.saturating_add(bytes);
        if self.exceeds_limit() { Err(E::custom("it takes too much memory")) } else { Ok(()) }
    }

    fn add_string<E: de::Error>(&mut self, text: &str) -> Result<(), E> {
        let copies = if text.len() > LONG_STRING_BYTES { LONG_STRING_COPIES } else { 1 };
        self.add_bytes(text.len().saturating_mul(copies))
    }
}

/// The bytes that each kind of JSON value needs in one section of a save, including the unused
/// capacity of collections that have just grown. `tests/save_memory.rs` checks them against
/// measured allocations.
struct ValueCosts {
    /// An object, excluding its members.
    object: usize,
    member: usize,
    list: usize,
    item: usize,
    /// An item of a list that is itself in a list, as the two halves of a pair are.
    inner_item: usize,
}

const STATES: ValueCosts =
    ValueCosts { object: 40, member: 20, list: 70, item: 150, inner_item: 0 };
const STATS: ValueCosts = ValueCosts { list: 220, ..STATES };
/// A rule's shape. serde reads a node from a list as well as from an object.
const SHAPES: ValueCosts =
    ValueCosts { object: 550, member: 20, list: 550, item: 150, inner_item: 150 };
/// A reward's params are arbitrary JSON, in which every object allocates a tree.
const REWARDS: ValueCosts =
    ValueCosts { object: 650, member: 120, list: 100, item: 110, inner_item: 110 };
/// In format 2, each id in a launch's `added` allocates a tree.
const HISTORY: ValueCosts =
    ValueCosts { object: 420, member: 100, list: 200, item: 150, inner_item: 40 };
/// An entry's merge metadata, in which each counter has a tree of totals.
const METADATA: ValueCosts =
    ValueCosts { object: 0, member: 150, list: 150, item: 200, inner_item: 60 };
/// Each counter that announcements have added to has a tree of tallies.
const TALLIES: ValueCosts = ValueCosts { object: 550, ..METADATA };
/// Nested saves use the highest cost of any section.
const SAVES: ValueCosts =
    ValueCosts { object: 1500, member: 1500, list: 550, item: 550, inner_item: 150 };

/// The position of a value in a save's structure.
#[derive(Clone, Copy)]
enum JsonPosition {
    State,
    History,
    /// A direct child of the state or its history. An object's keys are ids, which cost `id` bytes
    /// each.
    Section {
        id: usize,
        costs: &'static ValueCosts,
    },
    /// Directly under an id, or the `rule` of a stat.
    Entry(&'static ValueCosts),
    Member(&'static ValueCosts),
    Item(&'static ValueCosts),
}

impl JsonPosition {
    fn get_costs(self) -> &'static ValueCosts {
        match self {
            Self::State => &STATES,
            Self::History => &HISTORY,
            Self::Section { costs, .. }
            | Self::Entry(costs)
            | Self::Member(costs)
            | Self::Item(costs) => costs,
        }
    }

    /// Returns the position and the cost of the member `key` of an object at this position.
    fn enter_member(self, key: &str) -> (Self, usize) {
        let costs = self.get_costs();
        match (self, key) {
            (Self::State, "owed") => (Self::Section { id: 1000, costs: &REWARDS }, 0),
            (Self::State, "stats") => (Self::Section { id: 1000, costs: &STATS }, 0),
            (Self::State, "history") => (Self::History, 0),
            (Self::History, "achievements" | "stats") => {
                (Self::Section { id: 1200, costs: &METADATA }, 0)
            }
            (Self::State, "unmigrated") => (Self::Member(&SAVES), 0),
            (Self::State, _) => (Self::Section { id: 800, costs: &STATES }, 0),
            (Self::Section { id, .. }, _) => (Self::Entry(costs), id),
            (Self::Entry(_), "rule") => (self, 0),
            (Self::Entry(_), "shape" | "resets") => (Self::Member(&SHAPES), 0),
            // These collections allocate a large block for their first member.
            (Self::Entry(_), "keys") => (Self::Member(costs), 1500),
            (Self::Entry(_), "totals" | "shortfalls" | "removals" | "credits") => {
                (Self::Member(costs), 1500)
            }
            (Self::Entry(_), "announcements") => (Self::Member(&TALLIES), 900),
            (_, "parts" | "keys" | "attempts" | "seen" | "window") => (Self::Member(costs), 800),
            _ => (Self::Member(costs), costs.member),
        }
    }

    /// Returns the cost of a list at this position, the cost per item, and the items' position.
    fn enter_list<E: de::Error>(self) -> Result<(usize, usize, Self), E> {
        let costs = match self {
            Self::State | Self::History => return Err(E::custom("a list is not allowed here")),
            // Without keys to identify them, any item may be a shape.
            Self::Entry(costs) if costs.object < SHAPES.object => &SHAPES,
            _ => self.get_costs(),
        };
        let item = if matches!(self, Self::Item(_)) { costs.inner_item } else { costs.item };
        Ok((costs.list, item, Self::Item(costs)))
    }
}
