//! What a rule is given when an event goes through it, and what it answers.

use std::num::NonZeroU32;
use std::ops::Range;

use crate::payload::{Scalar, ScalarList};
use crate::time::{Day, Now, PlayTime, Weekday};

/// A stat or an achievement, by its index in the catalog. Stats sort first, as they count first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum EntryIndex {
    Stat(u32),
    Achievement(u32),
}

impl EntryIndex {
    /// This entry and the next ones of its kind, `count` in all.
    pub fn consecutive(self, count: u32) -> impl Iterator<Item = Self> + Clone {
        (0..count).map(move |step| match self {
            Self::Stat(index) => Self::Stat(index + step),
            Self::Achievement(index) => Self::Achievement(index + step),
        })
    }

    /// Returns a number that sorts as `(self, leaf)` does.
    #[inline]
    pub fn get_order(self, leaf: u32) -> u64 {
        let is_achievement = matches!(self, Self::Achievement(_));
        u64::from(is_achievement) << 63 | u64::from(self.index()) << 32 | u64::from(leaf)
    }

    pub fn index(self) -> u32 {
        let (Self::Stat(index) | Self::Achievement(index)) = self;
        index
    }
}

/// One event rule that one event counts for.
#[derive(Clone)]
pub(crate) struct Match {
    /// The event's number among those that are dispatched together.
    pub event: u32,
    pub entry: EntryIndex,
    /// How many consecutive achievements it counts for, from `entry` on. Only plain sums with
    /// equal rules have more than 1.
    pub entry_count: u32,
    /// The event rule's number within its entry's rule.
    pub leaf: u32,
    pub amount: f64,
    /// Where its set members are in [`Step::values`]. Its `by` key, if any, comes just before.
    pub members: Range<u32>,
    /// If it reads a stat or the calendar and so is yet to be evaluated, its number among such,
    /// from 1.
    pub deferred: Option<NonZeroU32>,
}

impl Match {
    /// Its `by` key, among the values that it points into.
    #[inline(always)]
    pub fn get_key<'a>(&self, values: &'a ScalarList) -> Scalar<&'a str> {
        values.get(self.members.start - 1)
    }

    pub fn list_members<'a>(
        &self,
        values: &'a ScalarList,
    ) -> impl Iterator<Item = Scalar<&'a str>> + use<'a> {
        self.members.clone().map(|index| values.get(index))
    }
}

/// How much a step changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum StepChange {
    None,
    /// Only what no UI can see, such as the times in a window. It still has to be saved.
    Hidden,
    /// Its number, or what its kind shows in its detail.
    Visible,
    /// The count of a guard, which any rule shows in its detail.
    Guard,
}

impl StepChange {
    pub(super) fn visible_if(changed: bool) -> Self {
        if changed { Self::Visible } else { Self::None }
    }
}

/// A guard that fired, with the number of the event rule that fired it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GuardFired {
    Reset(u32),
    Failed(u32),
}

/// The two dates that a calendar streak is evaluated at.
#[derive(Clone, Copy)]
pub(crate) struct Dates {
    /// The date that the clock shows.
    pub local: Day,
    /// The engine's date, which stays ahead of `local` for a while if the clock goes back.
    pub today: Day,
    pub week_begins: Weekday,
}

/// The context of one event's step through one rule.
pub(crate) struct Step<'a> {
    /// The keys and set members that the matches point into.
    pub values: &'a ScalarList,
    /// Whether events count. If not, they only go through the guards.
    pub counts: bool,
    /// Whether the play is disqualified, so that no guard may undo a failure or a step towards one.
    pub is_disqualified: bool,
    /// Whether the current rule is inside a `failOn`.
    pub is_in_fail_guard: bool,
    pub now: Now<'a>,
    /// `None` if the definitions do not use the calendar.
    pub dates: Option<Dates>,
    /// Collects the guards that fire, during a trace.
    pub guards_fired: Option<&'a mut Vec<GuardFired>>,
    /// Set if a `by` has had to drop keys to stay within its limit.
    pub has_dropped_keys: bool,
}

impl Step<'_> {
    pub(super) fn record_guard(&mut self, fired: GuardFired) {
        if let Some(guards) = &mut self.guards_fired {
            guards.push(fired);
        }
    }
}

/// Whether something from `time` is more than `within` milliseconds old.
pub(super) fn is_expired(time: PlayTime, now: PlayTime, within: f64) -> bool {
    now.saturating_sub(time) as f64 > within
}

/// The matches of these leaves, out of one event's matches for one entry, which are in order.
pub(super) fn select_matches<'m>(matches: &'m [Match], leaves: &Range<u32>) -> &'m [Match] {
    let rest = &matches[matches.partition_point(|found| found.leaf < leaves.start)..];
    &rest[..rest.partition_point(|found| found.leaf < leaves.end)]
}

/// The result of removing expired items from a state.
#[derive(Clone, Copy)]
pub(crate) struct Expiry {
    pub has_dropped: bool,
    /// The last time at which no remaining item has expired.
    pub next: PlayTime,
}

impl Expiry {
    pub const NEVER: Self = Self { has_dropped: false, next: PlayTime::MAX };

    /// `oldest` is the time of the oldest remaining item.
    pub fn new(has_dropped: bool, oldest: Option<PlayTime>, within: f64) -> Self {
        Self { has_dropped, next: oldest.map_or(PlayTime::MAX, |t| t.saturating_add(within as _)) }
    }

    pub(super) fn join(&mut self, other: Self) {
        self.has_dropped |= other.has_dropped;
        self.next = self.next.min(other.next);
    }
}
