//! The kinds of rule, one per file, and the enums that dispatch to them.

mod counter;
mod keyed;
mod parts;
mod sequence;
mod set;
mod streak;

use std::ops::Deref;

use super::node::{CountPath, CountVisitor, MergeScope, MigrationState, OldRule, RuleNode};
use super::saved::{SavedKind, SavedKindState};
use super::state::{Detail, RuleState};
use super::step::{Expiry, Match, Step, StepChange};
use crate::time::PlayTime;

pub(crate) use self::counter::{Counter, ROUNDING, Window, add};
pub(super) use self::keyed::KeyedRule;
pub(super) use self::parts::{Parts, combine_fractions};
pub(super) use self::sequence::{Sequence, TimedSequence};
pub(super) use self::set::{Set, TimedSet, build_set_state};
pub(super) use self::streak::{CalendarStreak, Streak};

/// The rule's target, and the matches of its own leaves, of which there is at least one.
#[derive(Clone, Copy)]
pub(super) struct StepInput<'a> {
    pub target: f64,
    pub matches: &'a [Match],
}

/// The operations of one kind of rule. [`RuleNode`] handles the guards before it calls them.
pub(super) trait KindOps {
    /// Applies one event.
    fn step(&self, state: &mut RuleState, input: StepInput<'_>, ctx: &mut Step<'_>) -> StepChange;

    /// Converts the state of a [compatible](RuleKind::is_compatible_with) rule. It preserves earned
    /// progress and adds none. Loading a save also calls it.
    fn migrate(&self, target: f64, old: OldRule<'_>, migration: &mut MigrationState) -> RuleState;

    /// Returns the initial state of a repeating achievement's next round. It is empty, except that
    /// a streak retains the last number that the completed round consumed.
    fn restart(&self, _state: &RuleState) -> RuleState {
        RuleState::EMPTY
    }

    /// Merges two states of a [commutative](RuleKind::is_commutative) kind, in either order.
    fn merge(&self, _target: f64, [a, _]: [&RuleState; 2], _: MergeScope<'_>) -> RuleState {
        a.clone()
    }

    /// Implements [`RuleNode::subtract`] for a commutative kind.
    fn subtract(&self, state: &RuleState, _observed: &RuleState, _: bool) -> RuleState {
        state.clone()
    }

    /// Visits each counter that is summed across replicas.
    fn for_each_count(&self, _: &RuleState, _: &mut CountPath, _: &mut CountVisitor<'_>) {}

    /// Returns the kind-specific fields of the [`Detail`].
    fn get_detail(&self, _state: &RuleState, _now: PlayTime) -> Detail {
        Detail::default()
    }

    /// Implements [`RuleNode::create_state`] for a `value` other than 0.
    fn create_state(&self, _value: f64) -> Option<RuleState> {
        None
    }

    /// Returns the progress inside unfinished steps or parts, in the unit of `current`.
    fn get_partial_progress(&self, _target: f64, _state: &RuleState) -> f64 {
        0.0
    }

    /// Removes the entries that have expired at `now`, which no later event could count.
    fn expire(&self, _state: &mut RuleState, _now: PlayTime) -> Expiry {
        Expiry::NEVER
    }

    /// Frees the state that a permanently unlocked achievement does not need for its [`Detail`].
    fn finish(&self, _state: &mut RuleState) {}

    /// Returns `true` if a required child has failed.
    fn is_blocked(&self, _target: f64, _state: &RuleState) -> bool {
        false
    }

    fn save(&self) -> SavedKind;

    /// Deserialises the output of [`KindData::save`], and ignores the variants of other kinds.
    fn restore(&self, current: f64, _saved: SavedKindState) -> RuleState {
        RuleState::number(current)
    }
}

/// Declares [`RuleKind`] with one variant for each type.
macro_rules! declare_rule_kinds {
    ($($kind:ident),*) => {
        /// The kind of a rule. The methods that run for each event are dispatched statically, and
        /// the rest of [`KindOps`] through `Deref`.
        pub(super) enum RuleKind {
            $($kind($kind)),*
        }

        impl RuleKind {
            #[inline]
            pub fn step(
                &self,
                state: &mut RuleState,
                input: StepInput<'_>,
                ctx: &mut Step<'_>,
            ) -> StepChange {
                match self { $(Self::$kind(kind) => kind.step(state, input, ctx)),* }
            }

            #[inline]
            pub fn get_partial_progress(&self, target: f64, state: &RuleState) -> f64 {
                match self { $(Self::$kind(kind) => kind.get_partial_progress(target, state)),* }
            }

            #[inline]
            pub fn is_blocked(&self, target: f64, state: &RuleState) -> bool {
                match self { $(Self::$kind(kind) => kind.is_blocked(target, state)),* }
            }
        }

        impl Deref for RuleKind {
            type Target = dyn KindOps;

            fn deref(&self) -> &Self::Target {
                match self { $(Self::$kind(kind) => kind),* }
            }
        }

        $(impl From<$kind> for RuleKind {
            fn from(kind: $kind) -> Self {
                Self::$kind(kind)
            }
        })*
    };
}

declare_rule_kinds! {
    Counter, Window, Set, TimedSet, Streak, CalendarStreak, Sequence, TimedSequence, Parts,
    KeyedRule
}

impl RuleKind {
    /// Returns `true` if a state of `old` has the same meaning under this kind.
    pub fn is_compatible_with(&self, old: &Self) -> bool {
        match (self, old) {
            (Self::Counter(new), Self::Counter(old)) => new == old,
            (Self::Window(_), Self::Window(_))
            | (Self::Set(_), Self::Set(_))
            | (Self::TimedSet(_), Self::TimedSet(_))
            | (Self::Parts(_), Self::Parts(_)) => true,
            (Self::Streak(new), Self::Streak(old)) => new.path == old.path,
            (Self::CalendarStreak(new), Self::CalendarStreak(old)) => new.path == old.path,
            (Self::Sequence(new), Self::Sequence(old)) => new.fingerprint == old.fingerprint,
            (Self::TimedSequence(new), Self::TimedSequence(old)) => {
                new.sequence.fingerprint == old.sequence.fingerprint
            }
            (Self::KeyedRule(new), Self::KeyedRule(old)) => {
                new.path == old.path && new.inner.kind.is_compatible_with(&old.inner.kind)
            }
            _ => false,
        }
    }

    /// Returns `true` if the state does not depend on event order.
    pub fn is_commutative(&self) -> bool {
        match self {
            Self::Counter(counter) => !matches!(counter, Counter::Latest(_)),
            Self::Set(_) | Self::CalendarStreak(_) | Self::Parts(_) | Self::KeyedRule(_) => true,
            _ => false,
        }
    }

    /// Returns `true` if [`KindOps::get_detail`] can set any field.
    pub fn has_detail(&self) -> bool {
        use RuleKind::{CalendarStreak, Counter, Streak, Window};
        !matches!(self, Counter(_) | Window(_) | Streak(_) | CalendarStreak(_))
    }

    /// Returns the rule's own `within`, in milliseconds.
    pub fn get_time_limit(&self) -> Option<f64> {
        match self {
            Self::Window(Window { within })
            | Self::TimedSet(TimedSet { within, .. })
            | Self::TimedSequence(TimedSequence { within, .. }) => Some(*within),
            _ => None,
        }
    }

    pub fn children(&self) -> &[RuleNode] {
        match self {
            Self::Sequence(sequence) | Self::TimedSequence(TimedSequence { sequence, .. }) => {
                &sequence.steps
            }
            Self::Parts(parts) => &parts.0,
            Self::KeyedRule(keyed) => std::slice::from_ref(&keyed.inner),
            _ => &[],
        }
    }
}

/// The data that one kind of rule stores in addition to `current`, such as a set's members.
pub(super) trait KindData {
    fn is_empty(&self) -> bool;
    fn save(&self) -> SavedKindState;
    /// Adds `offset` to every play time in it.
    fn shift_times(&mut self, _offset: PlayTime) {}
}

/// Converts between a [`KindData`] type and its variant of [`KindState`].
pub(super) trait KindVariant: KindData + Default {
    fn wrap(self) -> KindState;
    fn get(state: &KindState) -> Option<&Self>;
    /// Returns the data in `slot`, after inserting the default if `slot` is `None`.
    fn get_or_insert(slot: &mut Option<KindState>) -> &mut Self;
}

/// Declares [`KindState`] with one variant for each type.
macro_rules! declare_kind_states {
    ($($module:ident::$data:ident),*) => {
        /// Any [`KindData`]. Each variant has its own box, so a small one is not padded.
        #[derive(Clone, PartialEq)]
        pub(super) enum KindState {
            $($data(Box<$module::$data>)),*
        }

        impl KindData for KindState {
            #[inline]
            fn is_empty(&self) -> bool {
                match self { $(Self::$data(data) => data.is_empty()),* }
            }

            fn save(&self) -> SavedKindState {
                match self { $(Self::$data(data) => data.save()),* }
            }

            fn shift_times(&mut self, offset: PlayTime) {
                match self { $(Self::$data(data) => data.shift_times(offset)),* }
            }
        }

        $(impl KindVariant for $module::$data {
            fn wrap(self) -> KindState {
                KindState::$data(Box::new(self))
            }

            fn get(state: &KindState) -> Option<&Self> {
                if let KindState::$data(data) = state { Some(data) } else { None }
            }

            #[inline]
            fn get_or_insert(slot: &mut Option<KindState>) -> &mut Self {
                loop {
                    if let Some(KindState::$data(data)) = slot {
                        return data;
                    }
                    debug_assert!(slot.is_none(), "`slot` holds the state of another kind");
                    *slot = Some(Self::default().wrap());
                }
            }
        })*
    };
}

declare_kind_states! {
    counter::WindowEntries, set::SetMembers, set::TimedMembers, streak::LastNumber, streak::Runs,
    sequence::CurrentStep, sequence::Attempts, parts::PartStates, keyed::KeyStates
}
