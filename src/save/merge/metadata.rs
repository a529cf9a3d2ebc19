//! The merge metadata of one achievement or stat, and the listing of its counters.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::counter::{CounterMetadata, clamp};
use super::reset::Reset;
use super::version_vector::{Dot, ReplicaId, Timestamp};
use crate::definition::Scope;
use crate::payload::Scalar;
use crate::rules::{CountPath, CountVisitor, Counter, ROUNDING, RuleRecord};
use crate::save::{EntryKind, SaveData, SavedAchievement, SavedStat};
use crate::time::Day;
use crate::util::json::Amount;

/// The sentinel leaf index for the timestamp of a `restore_slot`.
pub(crate) const SLOT_LEAF: u32 = u32::MAX;
/// The sentinel leaf index for the timestamp of a reset, which changes every leaf.
pub(crate) const RESET_LEAF: u32 = u32::MAX - 1;

#[derive(Clone, Default)]
pub(crate) struct EntryMetadata {
    /// The number of resets that revoked a completion. It is part of each payment key.
    pub epoch: u64,
    /// The id in its payment keys, if that differs from its current id.
    pub key_id: Option<SmolStr>,
    /// The concurrent changes that completed it last.
    pub completions: Vec<Dot>,
    /// The reward types that a completion has owed together with another type. None of them can be
    /// a patch's replacement for a different type.
    pub reward_types: BTreeSet<SmolStr>,
    /// The rounds that its total has completed, including those before a reset.
    pub rounds: Rounds,
    /// `rounds` as of the last reset.
    pub reset_rounds: Rounds,

    /// Incremented by a reset that did not record what it observed. A merge discards the progress
    /// of a lower generation.
    pub generation: u64,
    /// The first day of the period of its progress. A merge discards that of an earlier period.
    pub period: Option<Day>,
    /// The timestamp of the last completion that restarted its rule. A merge discards earlier
    /// progress.
    pub restarted_at: Timestamp,
    /// The latest concurrent resets.
    pub resets: Vec<Reset>,

    /// For its last-writer-wins registers, the last change through each leaf.
    pub timestamps: BTreeMap<u32, Timestamp>,
    /// For a `latest` stat, the last change of each key.
    pub key_timestamps: BTreeMap<Scalar, Timestamp>,
    /// The metadata of each counter, by counter path.
    pub counters: BTreeMap<SmolStr, CounterMetadata>,
    /// The replicas whose totals an edit has folded into this entry's numbers.
    pub absorbed: BTreeSet<ReplicaId>,

    /// For a streak stat, the longest run that a merge has formed and no engine has processed yet.
    pub joined_run: f64,
    /// Whether the save may include play during which this entry was not defined.
    pub has_missed_play: bool,
}

/// The completed rounds of an `"always"` achievement. A merge takes the greater of two.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rounds(
    /// The number of rounds.
    pub u64,
    /// The part of the total that they consumed.
    pub Amount,
);

impl Rounds {
    pub fn max(self, other: Self) -> Self {
        if (other.0, other.1.0) > (self.0, self.1.0) { other } else { self }
    }

    pub fn add(self, count: u64, amount: f64) -> Self {
        Self(self.0.saturating_add(count), Amount(clamp(self.1.0 + amount)))
    }
}

impl EntryMetadata {
    pub fn is_empty(&self) -> bool {
        (self.epoch, self.generation, self.restarted_at) == (0, 0, 0)
            && self.key_id.is_none()
            && self.rounds == Rounds::default()
            && (self.joined_run, self.has_missed_play) == (0.0, false)
            && self.completions.is_empty()
            && self.reward_types.is_empty()
            && self.resets.is_empty()
            && self.timestamps.is_empty()
            && self.counters.is_empty()
            && self.absorbed.is_empty()
    }

    /// Returns `true` if a reset has ever cleared its progress.
    pub fn was_reset(&self) -> bool {
        !self.resets.is_empty() || self.generation > 0
    }

    /// Returns what must be added to the number at `path` to undo the effect of derived rounds.
    pub fn get_offset(&self, path: &str) -> f64 {
        let (Rounds(count, consumed), Rounds(reset_count, reset_consumed)) =
            (self.rounds, self.reset_rounds);
        match path {
            "" => clamp(consumed.0 - reset_consumed.0),
            COMPLETIONS => -(count.saturating_sub(reset_count) as f64),
            _ => 0.0,
        }
    }

    /// Returns each counter's base plus its replicas' totals. Only play changes that sum: a reset,
    /// a round and an announcement do not.
    pub fn list_gross_counts(&self, state: &dyn CounterSource) -> CounterValues {
        let mut counts = state.list_counts(None);
        for path in self.counters.keys().filter(|path| self.has_adjustment(path)) {
            counts.entry(path.clone()).or_default();
        }
        for (path, value) in &mut counts {
            let adjustment = self.counters.get(path).map_or(0.0, CounterMetadata::get_adjustment);
            *value = clamp(*value + self.get_offset(path) - adjustment);
        }
        counts
    }

    /// Returns `true` if the counter at `path` can be 0 while its totals are not.
    fn has_adjustment(&self, path: &str) -> bool {
        let has_removal = self.counters.get(path).is_some_and(|c| !c.removals.is_empty());
        has_removal || (path.is_empty() && self.get_offset(path) != 0.0)
    }

    /// Drops the counters that are empty, and those of numbers that are not in `counts`.
    pub fn retain_counters(&mut self, counts: &CounterValues) {
        let mut counters = std::mem::take(&mut self.counters);
        let has_offset = self.get_offset("") != 0.0;
        counters.retain(|path, counter| {
            let is_live = counts.contains_key(path) || (path.is_empty() && has_offset);
            (is_live || !counter.removals.is_empty()) && *counter != CounterMetadata::default()
        });
        self.counters = counters;
    }

    /// Folds every per-replica total into its counter's base, because an edit has changed the unit.
    pub fn absorb_totals(&mut self) {
        let totals = self.counters.values_mut().flat_map(|c| std::mem::take(&mut c.totals));
        self.absorbed.extend(totals.map(|(replica, _)| replica));
    }

    /// Folds the totals of `replicas` into the counters' bases.
    pub fn absorb_replicas(&mut self, replicas: &BTreeSet<ReplicaId>) {
        self.absorbed.extend(replicas);
        for counter in self.counters.values_mut().filter(|_| !replicas.is_empty()) {
            counter.totals.retain(|replica, _| !replicas.contains(replica));
        }
    }

    /// Updates the counters for the migrated `state`. `before` holds the [gross
    /// counts](Self::list_gross_counts) from before the migration.
    pub fn reconcile(&mut self, before: &CounterValues, state: &dyn CounterSource) {
        let after = self.list_gross_counts(state);
        // An increase came from another path, whose totals would count it a second time.
        if after.iter().any(|(path, value)| value - before.get(path).unwrap_or(&0.0) > ROUNDING) {
            self.absorb_totals();
        }
        self.retain_counters(&after);
    }

    /// Clears the metadata of progress that a new period or round has discarded.
    pub fn clear_progress(&mut self) {
        self.counters.retain(|path, _| path == COMPLETIONS);
        self.timestamps.retain(|leaf, _| *leaf == SLOT_LEAF);
        self.key_timestamps.clear();
        self.reset_rounds.1 = self.rounds.1;
        self.resets.iter_mut().for_each(|reset| reset.progress = SavedStat::default());
    }

    /// Returns the timestamp of the last change through any leaf.
    pub fn get_last_timestamp(&self) -> Timestamp {
        self.timestamps.values().copied().max().unwrap_or(0)
    }

    /// Returns the timestamp of the last change to the register that has these `leaves`.
    pub(super) fn get_register_timestamp(&self, leaves: &Range<u32>) -> Timestamp {
        let own = self.timestamps.range(leaves.start..leaves.end.max(leaves.start));
        own.map(|(_, timestamp)| *timestamp).fold(self.get_leaf_timestamp(RESET_LEAF), u64::max)
    }

    pub(super) fn get_leaf_timestamp(&self, leaf: u32) -> Timestamp {
        self.timestamps.get(&leaf).copied().unwrap_or(0)
    }

    /// Inherits the completions of `former`, the metadata of a former id, and also its progress if
    /// `takes_progress` is set.
    pub fn inherit(&mut self, mut former: Self, takes_progress: bool) {
        if takes_progress {
            std::mem::swap(self, &mut former);
            self.key_id = former.key_id.take().or(self.key_id.take());
        }
        self.key_id = self.key_id.take().or(former.key_id);
        self.epoch = self.epoch.max(former.epoch);
        self.completions.extend(former.completions);
        self.reward_types.extend(former.reward_types);
        // Round numbers are part of payment keys, so none may be reused.
        let skipped = former.rounds.0.saturating_sub(self.rounds.0);
        (self.rounds, self.reset_rounds) =
            (self.rounds.add(skipped, 0.0), self.reset_rounds.add(skipped, 0.0));
    }
}

impl SaveData {
    /// Returns a copy of an entry's metadata, with the history's base generation applied.
    pub(crate) fn get_metadata(&self, kind: EntryKind, id: &str) -> EntryMetadata {
        let mut metadata = self.metadata.get(kind, id).cloned().unwrap_or_default();
        metadata.epoch = metadata.epoch.max(self.history.base_generation);
        metadata.generation = metadata.generation.max(self.history.base_generation);
        metadata
    }

    /// Stores an entry's metadata, without what the history's base generation implies.
    pub(crate) fn set_metadata(&mut self, kind: EntryKind, id: &str, mut metadata: EntryMetadata) {
        for number in [&mut metadata.epoch, &mut metadata.generation] {
            if *number <= self.history.base_generation {
                *number = 0;
            }
        }
        let map = self.metadata.get_map_mut(kind);
        if metadata.is_empty() {
            map.remove(id);
        } else {
            map.insert(id.into(), metadata);
        }
    }
}

/// An entry's counters, by path. The path of its own number is empty.
pub(crate) type CounterValues = BTreeMap<SmolStr, f64>;

/// The path of the number of completions of an `"always"` achievement.
pub(crate) const COMPLETIONS: &str = "#";

/// The state of an achievement or a stat, as a collection of counters.
pub(crate) trait CounterSource {
    /// Returns its counters. If `keys` is given, those under a `by` are limited to `keys`.
    fn list_counts(&self, keys: Option<&[Scalar]>) -> CounterValues;

    /// Returns `true` if a replica's total for the counter at `path` can decrease.
    fn can_decrease(&self, path: &str, metadata: &EntryMetadata) -> bool;
}

impl CounterSource for SavedAchievement {
    fn list_counts(&self, keys: Option<&[Scalar]>) -> CounterValues {
        let mut counts = CounterValues::new();
        if let Some(unlock) = self.unlock.as_ref().filter(|_| self.repeats_always()) {
            // Every replica may adopt the same completion from a platform.
            let times = unlock.times().saturating_sub(unlock.adopted.into());
            counts.insert(COMPLETIONS.into(), times as f64);
        }
        let visit = &mut |path: &str, value| _ = counts.insert(path.into(), value);
        match &self.record {
            _ if self.scope != Scope::Profile => {}
            Some(record) => record.for_each_count(&mut CountVisitor { keys, visit }),
            // A completed round can reduce the count to 0.
            None if self.repeats_always() => visit("", 0.0),
            None => {}
        }
        counts
    }

    /// In format 2 every round was a completion of its replica, and lowered that one's total.
    fn can_decrease(&self, path: &str, metadata: &EntryMetadata) -> bool {
        let local_completions = self.unlock.as_ref().map_or(0.0, |unlock| unlock.times() as f64)
            + metadata.get_offset(COMPLETIONS);
        path.is_empty()
            && self.repeats_always()
            && self.record.as_ref().is_none_or(|record| record.node().is_none())
            && local_completions > 0.0
    }
}

impl CounterSource for SavedStat {
    fn list_counts(&self, keys: Option<&[Scalar]>) -> CounterValues {
        let mut counts = CounterValues::new();
        if self.scope != Scope::Profile
            || self.record.as_ref().is_some_and(RuleRecord::is_register)
            || !self.get_counter().is_some_and(Counter::is_additive)
        {
            return counts;
        }
        counts.extend(self.value.map(|value| (SmolStr::default(), value)));
        let to_entry = |(key, value): (&Scalar, f64)| (get_key_path(Some(key)), value);
        match keys {
            Some(keys) => {
                counts.extend(keys.iter().filter_map(|k| Some(to_entry((k, self.keys.get(k)?)))))
            }
            None => counts.extend(self.keys.written_after(0).map(to_entry)),
        }
        counts
    }

    fn can_decrease(&self, _: &str, _: &EntryMetadata) -> bool {
        self.get_counter() == Some(&Counter::Net)
    }
}

/// Returns the path of a stat's `key`, or of its own value.
pub(crate) fn get_key_path(key: Option<&Scalar>) -> SmolStr {
    let Some(key) = key else { return SmolStr::default() };
    CountPath::default().enter_key(key, |path| path.as_str().into())
}
