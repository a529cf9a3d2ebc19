//! The serialised form of rules and their states. Every later release must read what this writes.

use std::collections::BTreeMap;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use smol_str::SmolStr;

use crate::payload::Scalar;
use crate::time::PlayTime;
use crate::util::json::{Amount, is_default, to_string};

/// A rule's state, with enough of the rule to migrate that state when the rule changes.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SavedRule {
    pub(super) shape: SavedNode,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) memory: SavedState,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct SavedNode {
    #[serde(rename = "form")]
    pub kind: SavedKind,
    /// The rule's target. A stat has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Amount>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reset_on: Option<Box<SavedNode>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fail_on: Option<Box<SavedNode>>,
    #[serde(rename = "print", default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<SmolStr>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<SmolStr>,
}

/// A rule's kind. Each string is a payload path, and each `Amount` is a time limit.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) enum SavedKind {
    Sum,
    Max(SmolStr),
    Net,
    Min(SmolStr),
    Latest(SmolStr),
    Streak(SmolStr),
    /// A calendar streak, with its `grace`.
    GraceStreak(SmolStr, u32),
    Distinct(SmolStr),
    TimedSum(Amount),
    TimedDistinct(SmolStr, Amount),
    Parts(Vec<SavedNode>),
    Sequence {
        steps: Vec<SavedNode>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        within: Option<Amount>,
        #[serde(rename = "print")]
        fingerprint: SmolStr,
    },
    By(SmolStr, Box<SavedNode>),
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct SavedState {
    #[serde(skip_serializing_if = "is_default")]
    pub current: Amount,
    #[serde(skip_serializing_if = "is_default")]
    pub failed: bool,
    #[serde(rename = "kept", skip_serializing_if = "is_default")]
    pub kind_state: SavedKindState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reset_on: Option<Box<SavedState>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fail_on: Option<Box<SavedState>>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) enum SavedKindState {
    #[default]
    Nothing,
    /// The last number of a streak.
    Last(Amount),
    Runs(Box<SavedRuns>),
    /// The members, sorted.
    Set(Vec<Scalar>),
    /// The play time and amount of each counted event, oldest first.
    Window(Vec<(PlayTime, Amount)>),
    /// Each member with the play time of its last occurrence, oldest first.
    Seen(Vec<(Scalar, PlayTime)>),
    Parts(#[serde(deserialize_with = "deserialize_parts")] BTreeMap<u32, SavedState>),
    /// The state of a sequence's current step.
    Step(Box<SavedState>),
    Attempts(Box<SavedAttempts>),
    /// Each key with its version and its state. An empty state is a tombstone.
    Keys(Vec<(Scalar, u64, SavedState)>),
}

/// The state of a calendar streak.
#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SavedRuns {
    pub played: Vec<(i64, i64)>,
    pub at: i64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub consumed: Option<i64>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SavedAttempts {
    #[serde(default, skip_serializing_if = "is_default")]
    pub first: SavedState,
    pub running: Vec<SavedAttempt>,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SavedAttempt {
    pub began: PlayTime,
    pub done: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: SavedState,
}

/// Deserialises part indices from numbers or strings. Inside a game's tagged enum or flattened
/// struct, serde does not convert JSON keys to numbers.
fn deserialize_parts<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<u32, SavedState>, D::Error> {
    let parse_entry = |(key, state): (Scalar, SavedState)| {
        let index = match &key {
            Scalar::Integer(index) => (*index).try_into().ok(),
            Scalar::String(index) => index.parse().ok(),
            _ => None,
        };
        let message =
            || format!("invalid key {} in `parts`: expected a u32 index", to_string(&key));
        Ok((index.ok_or_else(|| D::Error::custom(message()))?, state))
    };
    BTreeMap::deserialize(deserializer)?.into_iter().map(parse_entry).collect()
}
