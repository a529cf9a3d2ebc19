//! One player's progress in one rule, and the public [`Detail`] that is derived from it.

use serde::Serialize;
use serde_json::Value;

use super::kinds::{KindData, KindState, KindVariant};
use super::saved::{SavedKindState, SavedState};
use crate::time::PlayTime;
use crate::util::json::{Amount, serialize_number};

/// One rule's progress. All of it is saved, but only `current` is published. Empty parts are
/// omitted, so that equal progress gives equal states.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct RuleState {
    pub current: f64,
    pub(super) failed: bool,
    /// `None` if the rule's kind has no data, or that data is empty.
    pub(super) kind_state: Option<KindState>,
    pub(super) reset_on: Option<Box<RuleState>>,
    pub(super) fail_on: Option<Box<RuleState>>,
}

// Each part and each key has a `RuleState`, so a new field must be boxed.
const _: () = assert!(size_of::<RuleState>() <= 48);

impl RuleState {
    pub const EMPTY: Self = Self::number(0.0);

    pub const fn number(current: f64) -> Self {
        Self { current, failed: false, kind_state: None, reset_on: None, fail_on: None }
    }

    /// Returns a static reference to [`EMPTY`](Self::EMPTY).
    pub fn get_empty() -> &'static Self {
        static EMPTY: RuleState = RuleState::EMPTY;
        &EMPTY
    }

    pub(super) fn with_data(current: f64, data: impl KindVariant) -> Self {
        let kind_state = (!data.is_empty()).then(|| data.wrap());
        Self { kind_state, ..Self::number(current) }
    }

    /// Returns this state with `failed` and both guard states cleared.
    pub fn without_guards(self) -> Self {
        Self { failed: false, reset_on: None, fail_on: None, ..self }
    }

    pub fn is_empty(&self) -> bool {
        !self.has_progress() && self.reset_on.is_none() && self.fail_on.is_none()
    }

    /// Returns `true` if any field other than the guard states is set.
    pub(super) fn has_progress(&self) -> bool {
        self.current != 0.0 || self.failed || self.kind_state.is_some()
    }

    pub(super) fn get_data<D: KindVariant>(&self) -> Option<&D> {
        D::get(self.kind_state.as_ref()?)
    }

    /// Returns `current` and the kind's data, which is initialised to its default if absent.
    pub(super) fn ensure_data<D: KindVariant>(&mut self) -> (&mut f64, &mut D) {
        (&mut self.current, D::get_or_insert(&mut self.kind_state))
    }

    pub(super) fn drop_empty_data(&mut self) {
        self.kind_state.take_if(|kind_state| kind_state.is_empty());
    }

    /// Adds `offset` to every play time in it, to convert between play clocks.
    pub(super) fn shift_times(&mut self, offset: PlayTime) {
        if let Some(kind_state) = &mut self.kind_state {
            kind_state.shift_times(offset);
        }
        for guard in self.reset_on.iter_mut().chain(&mut self.fail_on) {
            guard.shift_times(offset);
        }
    }

    pub(super) fn save(&self) -> SavedState {
        let guard = |guard: &Option<Box<Self>>| guard.as_ref().map(|guard| Box::new(guard.save()));
        SavedState {
            current: Amount(self.current),
            failed: self.failed,
            kind_state: self.kind_state.as_ref().map_or(SavedKindState::Nothing, KindState::save),
            reset_on: guard(&self.reset_on),
            fail_on: guard(&self.fail_on),
        }
    }
}

/// The progress of a rule and of each of its parts. See [`detail`](crate::Achievements::detail).
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Detail {
    /// The rule's current value.
    #[serde(serialize_with = "serialize_number")]
    pub current: f64,
    /// The value that `current` must reach.
    #[serde(serialize_with = "serialize_number")]
    pub target: f64,
    /// Whether the rule is met.
    pub met: bool,
    /// Whether the rule or a required part has failed.
    pub failed: bool,
    /// The `label` in the rule's definition.
    pub label: Option<String>,
    /// The stat's id, if this is a stat rule.
    pub stat: Option<String>,
    /// The event name, if this is an event rule.
    pub event: Option<String>,
    /// The members of a `distinct` rule, or the unlocked ids of an `unlocked` rule.
    pub members: Vec<Value>,
    /// The locked ids of an `unlocked` rule, or the values of the `in` list on a `distinct` rule's
    /// own path that are not in `members`.
    pub missing: Vec<Value>,
    /// Under `by`, the key with the highest `current`, which the other fields describe. For a stat
    /// rule, its `key`.
    pub key: Option<Value>,
    /// The parts of `all` or `any`, or the steps of a sequence. For a timed sequence, they describe
    /// the attempt with the most completed steps.
    pub parts: Vec<Detail>,
    /// The progress of its `resetOn`.
    pub reset_on: Option<Box<Detail>>,
    /// The progress of its `failOn`, as in "23 of 40 battles used".
    pub fail_on: Option<Box<Detail>>,
    /// For a timed sequence in progress, the remaining milliseconds of the attempt in `parts`.
    pub time_left: Option<u64>,
}
