//! The save format: serialisation to bytes, and inside the game's own serde formats.

mod history;
mod scan;
mod schema;

use std::borrow::Cow;
use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::limits;
use crate::save::SaveData;
use crate::util::{SaveError, json, text};
use scan::{ScanResult, scan_save, to_invalid_error};
use schema::{SaveEnvelope, SavedState, check_format};

pub(super) use schema::CompletionFields;

/// The only field of `state` that every future format is guaranteed to have.
#[derive(Deserialize)]
struct FormatOnly {
    format: u32,
}

const CHECKSUM_MISMATCH: &str = "its checksum does not match its content; if it was edited on \
                              purpose, delete the key `checksum` from it";

/// The bytes reserved in the memory estimate for the checksum, which is appended after the scan.
const CHECKSUM_ALLOWANCE: usize = 1024;

/// A deserialised save with its storage metadata.
#[derive(Default)]
pub(crate) struct StoredSave {
    pub data: SaveData,
    /// The number of changes that produced it, which orders one player's saves. 0 if absent.
    pub revision: u64,
    /// Whether it had a checksum, and so is unmodified since an engine wrote it.
    pub has_checksum: bool,
}

impl StoredSave {
    /// Returns `data` as JSON with `revision` and a checksum. Fails past the read limits.
    pub fn serialize(data: &SaveData, revision: u64) -> Result<String, SaveError> {
        let mut json = data.to_json();
        let add_key = |json: &mut String, key: &str, value: String| {
            json.insert_str(json.len() - 1, &format!(r#","{key}":{value}"#));
        };
        add_key(&mut json, "revision", revision.to_string());
        let checksum = scan_save(&json, CHECKSUM_ALLOWANCE)?.computed_checksum;
        add_key(&mut json, "checksum", json::to_string(&checksum));
        if json.len() > limits::SAVE_BYTES { Err(SaveError::TooLarge) } else { Ok(json) }
    }

    /// Parses a save. The caller already uses `memory_in_use` bytes of the memory limit.
    pub fn from_json(bytes: &[u8], memory_in_use: usize) -> Result<Self, SaveError> {
        let (text, scan) = verify_save(bytes, memory_in_use)?;
        let data = match serde_json::from_str(&text) {
            Ok(envelope) => SaveData::from_envelope(envelope)?,
            Err(error) => {
                if let Ok(SaveEnvelope { state: FormatOnly { format }, .. }) =
                    serde_json::from_str(&text)
                {
                    check_format(format)?;
                }
                return Err(to_invalid_error(&error));
            }
        };
        Ok(Self { data, revision: scan.revision, has_checksum: scan.stored_checksum.is_some() })
    }

    /// Returns the `revision` field without deserialising the state, or 0 if it is absent.
    pub fn read_revision(bytes: &[u8]) -> u64 {
        #[derive(Deserialize)]
        struct RevisionOnly {
            revision: u64,
        }
        parse_unchecked(bytes).map_or(0, |RevisionOnly { revision }| revision)
    }

    /// Returns the `format` field without deserialising the state, or 0 if it is absent.
    pub fn read_format(bytes: &[u8]) -> u32 {
        parse_unchecked(bytes).map_or(0, |SaveEnvelope { state: FormatOnly { format }, .. }| format)
    }

    /// Returns `true` if the encoding, syntax or checksum is invalid. It deserialises no state.
    pub fn is_damaged(bytes: &[u8]) -> bool {
        matches!(verify_save(bytes, 0), Err(SaveError::Invalid(_)))
    }
}

/// Deserialises `T` from a save, with no check of the limits or the checksum.
fn parse_unchecked<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    serde_json::from_str(&text::decode(bytes)?).ok()
}

/// Decodes and scans `bytes`, and checks the limits and the checksum.
fn verify_save(
    bytes: &[u8],
    memory_in_use: usize,
) -> Result<(Cow<'_, str>, ScanResult), SaveError> {
    if bytes.len() > limits::SAVE_BYTES {
        return Err(SaveError::TooLarge);
    }
    let text =
        text::decode(bytes).ok_or_else(|| SaveError::Invalid("it is not text".to_owned()))?;
    let transcoded = if matches!(text, Cow::Owned(_)) { 2 * bytes.len() } else { 0 };
    let scan = scan_save(&text, memory_in_use + transcoded)?;
    if scan.stored_checksum.as_ref().is_some_and(|written| *written != scan.computed_checksum) {
        return Err(SaveError::Invalid(CHECKSUM_MISMATCH.to_owned()));
    }
    Ok((text, scan))
}

impl SaveData {
    /// Returns the save as JSON. The same state always gives the same bytes. An engine that stores
    /// it adds a revision and a checksum.
    pub fn to_json(&self) -> String {
        json::to_string(&self.to_envelope())
    }

    /// Parses a stored save, this crate's or the TypeScript original's.
    ///
    /// # Errors
    ///
    /// If `json` is not a valid save, does not match its checksum, has a newer format or exceeds a
    /// limit.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self, SaveError> {
        Ok(StoredSave::from_json(json.as_ref(), 0)?.data)
    }
}

/// Compares the state, and ignores the merge metadata.
impl PartialEq for SaveData {
    fn eq(&self, other: &Self) -> bool {
        let [left, right] = [self, other].map(|data| {
            Self { history: Default::default(), metadata: Default::default(), ..data.clone() }
                .to_json()
        });
        left == right
    }
}

impl fmt::Debug for SaveData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SaveData({})", self.to_json())
    }
}

impl Serialize for SaveData {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            self.to_envelope().serialize(serializer)
        } else {
            serializer.serialize_str(&self.to_json())
        }
    }
}

impl<'de> Deserialize<'de> for SaveData {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match deserializer.is_human_readable() {
            // Inside a tagged enum or a flattened struct, binary formats also report
            // `is_human_readable`, so both representations are accepted.
            true => deserializer.deserialize_any(SaveDataVisitor),
            false => deserializer.deserialize_string(SaveDataVisitor),
        }
    }
}

/// Deserialises a save from a map, or from a string of JSON.
struct SaveDataVisitor;

impl<'de> Visitor<'de> for SaveDataVisitor {
    type Value = SaveData;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("saved achievements")
    }

    fn visit_str<E: de::Error>(self, json: &str) -> Result<SaveData, E> {
        SaveData::from_json(json).map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<SaveData, A::Error> {
        let envelope = SaveEnvelope::<SavedState>::deserialize(MapAccessDeserializer::new(map))?;
        SaveData::from_envelope(envelope).map_err(de::Error::custom)
    }
}
