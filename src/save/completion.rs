//! An achievement's completions, and the keys of their rewards.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::merge::Dot;
use crate::definition::{Repeat, Reward, Scope};
use crate::effects::OwedReward;
use crate::limits;
use crate::time::Day;

/// The time and origin of an achievement's unlock.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unlock {
    /// The time of the first completion, or of the latest if the achievement has periods.
    pub at: u64,
    /// A sort key: `at`, raised if necessary to exceed the previous unlock's `order`. It orders
    /// unlocks that share a millisecond, also after a backward clock change or a merge.
    pub order: u64,
    /// Whether it came from an imported save.
    pub imported: bool,
    /// Whether its only source is a platform, which does not report reward payments.
    pub adopted: bool,
    /// `None` if the achievement has never been repeatable.
    pub repeats: Option<Arc<Repeats>>,
}

/// The completions of a repeating achievement, in bounded space.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Repeats {
    pub times: u64,
    /// The last completed periods, sorted. Each is its first day and the completion's time. After
    /// a change of the week's first day, one completion can occupy adjacent weeks.
    pub periods: Vec<(Day, u64)>,
    /// The last period that has been evicted from `periods`.
    pub evicted: Option<Day>,
    /// The `repeat` of `periods`, if it is weekly or yearly. A setting or a patch can move the first
    /// day of those.
    pub repeat: Option<Repeat>,
}

/// Identifies one completion of an achievement on every replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Completion {
    /// The number of earlier resets that revoked a completion of the achievement.
    pub epoch: u64,
    pub id: CompletionId,
}

/// Identifies a completion within its epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum CompletionId {
    /// A 1-based number. It exceeds 1 only for a completion that a restored slot has missed.
    Number(u64),
    /// The first day of the period of a periodic achievement.
    Period(Day),
    /// A completion of an `"always"` achievement that one replica earned by itself.
    Local(Dot),
    /// A round of an `"always"` achievement that every replica derives from the same total.
    Round(u64),
}

/// One reward of one completion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RewardKey {
    pub completion: Completion,
    /// The reward's index in its achievement's list.
    pub position: u32,
}

/// The unpaid rewards of one achievement.
pub(crate) type RewardsByKey = BTreeMap<RewardKey, Reward>;

/// Returns `true` if `reward` is owed to each of the game's save slots, and not once to the player.
pub(crate) fn is_for_slot(reward: &Reward) -> bool {
    reward.scope == Scope::Slot
}

impl Completion {
    /// Returns the range that contains every reward key of this completion.
    pub fn get_reward_key_range(self) -> RangeInclusive<RewardKey> {
        let get_key = |position| RewardKey { completion: self, position };
        get_key(0)..=get_key(u32::MAX)
    }
}

impl RewardKey {
    /// `key_id` is the achievement's id in payment keys, which a rename does not change.
    pub fn to_owed_reward(self, id: &str, key_id: &str, reward: &Reward) -> OwedReward {
        let completion = match self.completion.id {
            CompletionId::Number(number) => number.to_string(),
            CompletionId::Period(day) => format!("d{day}"),
            CompletionId::Local(dot) => format!("{:x}.{}", dot.replica, dot.timestamp),
            CompletionId::Round(number) => format!("r{number}"),
        };
        let key = format!("{key_id}/{}/{completion}/{}", self.completion.epoch, self.position);
        OwedReward { achievement_id: id.to_owned(), reward: reward.clone(), key }
    }
}

impl Unlock {
    /// Creates an unlock that is neither imported nor adopted.
    pub fn new(at: u64, order: u64) -> Self {
        Self { at, order, imported: false, adopted: false, repeats: None }
    }

    pub fn times(&self) -> u64 {
        self.repeats.as_ref().map_or(1, |repeats| repeats.times)
    }

    pub fn periods(&self) -> &[(Day, u64)] {
        self.repeats.as_ref().map_or(&[], |repeats| &repeats.periods)
    }

    /// Returns the completion time in the period whose first day is `period`.
    pub fn get_completion_time(&self, period: Day) -> Option<u64> {
        self.periods().iter().rfind(|(day, _)| *day == period).map(|(_, at)| *at)
    }

    /// Returns `true` if `completion` was earned in play, and so was paid unless it is still owed.
    /// An evicted period counts as earned, so that it is never paid twice.
    pub fn includes(&self, completion: CompletionId) -> bool {
        let is_evicted = |day| self.repeats.as_ref().is_some_and(|r| Some(day) <= r.evicted);
        !self.adopted
            && match completion {
                CompletionId::Period(day) => {
                    self.get_completion_time(day).is_some() || is_evicted(day)
                }
                CompletionId::Number(number) => self.times() >= number,
                CompletionId::Local(_) | CompletionId::Round(_) => false,
            }
    }

    /// Returns the completions that `earlier`, an unlock of the same achievement, lacks. Numbered
    /// completions are limited to the last [`limits::COMPLETIONS_PER_EVENT`].
    pub fn list_completions_since(&self, earlier: Option<&Self>) -> Vec<CompletionId> {
        if let Some(repeats) = self.repeats.as_ref().filter(|repeats| !repeats.periods.is_empty()) {
            let is_new = |(day, _): &(Day, u64)| {
                earlier.is_none_or(|earlier| earlier.get_completion_time(*day).is_none())
            };
            let completions = repeats.group_periods().filter(|periods| periods.iter().all(is_new));
            return completions.map(|periods| CompletionId::Period(periods[0].0)).collect();
        }
        // If `order` is greater than that of `earlier`, a reset lies between the two.
        let known_count =
            earlier.filter(|earlier| earlier.order >= self.order).map_or(0, Self::times);
        let first =
            known_count.max(self.times().saturating_sub(limits::COMPLETIONS_PER_EVENT as u64));
        (first..self.times()).map(|before| CompletionId::Number(before + 1)).collect()
    }

    /// Merges two unlocks of one achievement. The merge is commutative.
    pub fn merge(&self, other: &Self) -> Self {
        let times = [(self.at, self.order), (other.at, other.order)];
        let has_periods = !self.periods().is_empty() && !other.periods().is_empty();
        let (at, order) = if has_periods { times[0].max(times[1]) } else { times[0].min(times[1]) };
        let repeats = match (&self.repeats, &other.repeats) {
            (Some(a), Some(b)) => Some(Arc::new(a.merge(b))),
            (a, b) => a.clone().or(b.clone()),
        };
        let (imported, adopted) = (self.imported && other.imported, self.adopted && other.adopted);
        Self { at, order, imported, adopted, repeats }
    }

    /// Merges the `unlocks` that are present.
    pub(super) fn merge_all(unlocks: [Option<Self>; 2]) -> Option<Self> {
        unlocks.into_iter().flatten().reduce(|a, b| a.merge(&b))
    }

    /// Returns the unlock without the periods of `observed`, or `None` if it has no others.
    pub fn subtract_periods(self, observed: &Self) -> Option<Self> {
        if self.periods().is_empty() || observed.periods().is_empty() {
            return Some(self);
        }
        let mut periods = self.periods().to_vec();
        periods.retain(|(day, _)| !observed.includes(CompletionId::Period(*day)));
        let repeat = self.repeats.as_ref().and_then(|repeats| repeats.repeat);
        let repeats = Repeats::from_periods(periods, repeat);
        (repeats.times > 0).then(|| Self { repeats: Some(Arc::new(repeats)), ..self })
    }
}

impl Repeats {
    fn from_periods(periods: Vec<(Day, u64)>, repeat: Option<Repeat>) -> Self {
        let repeats = Self { periods, repeat, ..Self::default() };
        Self { times: repeats.group_periods().count() as u64, ..repeats }
    }

    /// Iterates over the periods of each listed completion.
    fn group_periods(&self) -> impl Iterator<Item = &[(Day, u64)]> {
        self.periods.chunk_by(|(_, a), (_, b)| a == b && self.repeat == Some(Repeat::Weekly))
    }

    pub fn set_repeat(&mut self, repeat: Option<Repeat>) {
        self.repeat = repeat.filter(|repeat| matches!(repeat, Repeat::Weekly | Repeat::Yearly));
    }

    /// Adds a completion at the time `at`. Periods are evicted here and never in a merge, which
    /// keeps the merge associative.
    pub fn add_completion(&mut self, period: Option<Day>, at: u64) {
        self.times = self.times.saturating_add(1);
        let Some(period) = period else { return };
        // If the clock was far ahead for long enough, `period` can precede `evicted`.
        self.evicted = self.evicted.min(Some(period - 1));
        let index = self.periods.partition_point(|(day, _)| *day < period);
        self.periods.insert(index, (period, at));
        self.evict_periods(index);
    }

    /// Evicts the oldest periods in excess of [`limits::PERIODS`], but at most `max_count`.
    pub(super) fn evict_periods(&mut self, max_count: usize) {
        let excess = self.periods.len().saturating_sub(limits::PERIODS).min(max_count);
        let last_evicted = self.periods.drain(..excess).next_back();
        self.evicted = self.evicted.max(last_evicted.map(|(day, _)| day));
    }

    fn merge(&self, other: &Self) -> Self {
        let count_unlisted =
            |side: &Self| side.times.saturating_sub(side.group_periods().count() as u64);
        let evicted = self.evicted.max(other.evicted);
        let mut periods = [&self.periods[..], &other.periods[..]].concat();
        periods.retain(|(day, _)| Some(*day) > evicted);
        periods.sort_unstable();
        periods.dedup_by_key(|(day, _)| *day);
        let unlisted = count_unlisted(self).max(count_unlisted(other));
        let repeat = self.repeat.into_iter().chain(other.repeat).max_by_key(|repeat| *repeat as u8);
        let listed = Self::from_periods(periods, repeat);
        Self { times: unlisted.saturating_add(listed.times), evicted, ..listed }
    }
}
