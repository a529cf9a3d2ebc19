//! Observed-remove resets: a reset records the state that it observed, and a merge removes that.

use std::sync::Arc;

use super::metadata::{CounterSource, EntryMetadata, RESET_LEAF};
use super::version_vector::{Dot, Timestamp};
use crate::definition::Scope;
use crate::limits;
use crate::rules::{Counter, RuleRecord};
use crate::save::{EntryKind, SaveData, SavedAchievement, SavedStat, Unlock};

/// The maximum number of counters or members that an entry's resets store. Above it, a reset
/// increments the generation instead.
const MAX_OBSERVED: usize = 2 * limits::KEYS;

/// One reset of an entry. What it observed of each counter is in that counter's metadata.
#[derive(Clone)]
pub(crate) struct Reset {
    pub at: Dot,
    /// The completions that this reset and earlier ones revoked.
    pub unlock: Option<Unlock>,
    /// The members, extrema and dates that this reset and earlier ones removed. For an achievement,
    /// only `record` is set.
    pub progress: SavedStat,
}

impl Reset {
    /// Adds what an `earlier` reset observed, which this one replaces.
    fn merge_earlier(&mut self, earlier: Self) {
        self.unlock = Unlock::merge_all([self.unlock.take(), earlier.unlock]);
        let (own, earlier) = (&mut self.progress, earlier.progress);
        let Some(node) = own.record.as_ref().and_then(RuleRecord::node).cloned() else {
            return *own = earlier;
        };
        let Some(earlier_record) = earlier.record.filter(|r| r.is_compatible_with(&node)) else {
            return;
        };
        own.record =
            own.record.as_ref().map(|record| record.merge_unguarded(&earlier_record, &node));
        let Some(counter) = node.counter() else { return };
        own.value =
            own.value.into_iter().chain(earlier.value).reduce(|a, b| counter.select_best(a, b));
        for (key, value) in earlier.keys.sorted() {
            let best = own.keys.get(key).map_or(value, |own| counter.select_best(own, value));
            own.keys.insert(key.clone(), best, 1);
        }
    }
}

impl SavedAchievement {
    /// Removes the progress that `reset` observed, apart from counters and registers.
    pub(super) fn subtract(&mut self, reset: &Reset) {
        if let Some((record, observed)) = self.record.as_mut().zip(reset.progress.record.as_ref()) {
            *record = record.subtract(observed);
        }
    }
}

impl SavedStat {
    /// As [`SavedAchievement::subtract`].
    pub(super) fn subtract(&mut self, reset: &Reset) {
        let observed = &reset.progress;
        let Some((record, observed_record)) = self.record.as_ref().zip(observed.record.as_ref())
        else {
            return;
        };
        let Some(counter) = record.counter().cloned() else {
            self.record = Some(record.subtract(observed_record));
            return;
        };
        let is_removed = |value: f64, observed: Option<f64>| {
            observed.is_some_and(|observed| counter.is_observed_extremum(value, observed))
        };
        self.value.take_if(|value| is_removed(*value, observed.value));
        let keys =
            self.keys.sorted().into_iter().filter(|(k, n)| !is_removed(*n, observed.keys.get(k)));
        self.keys = keys.map(|(key, value)| (key.clone(), value)).collect();
    }
}

impl SaveData {
    /// Records in an entry's metadata that the change `dot` resets it. The caller clears its state.
    /// `now` is the wall clock's timestamp. An empty entry is unchanged.
    pub(crate) fn record_reset(&mut self, kind: EntryKind, id: &str, dot: Dot, now: Timestamp) {
        let mut metadata = self.get_metadata(kind, id);
        let achievement = self.entries.get(id).filter(|saved| {
            kind == EntryKind::Achievement
                && (saved.record.is_some() || saved.unlock.is_some() || saved.baseline.is_some())
        });
        let stat = self.stats.get(id).filter(|stat| kind == EntryKind::Stat && !stat.is_empty());
        let (state, progress, unlock): (&dyn CounterSource, _, _) = match (achievement, stat) {
            (Some(saved), _) => {
                let (record, scope) = (saved.record.clone(), saved.scope);
                (saved, SavedStat { record, scope, ..SavedStat::default() }, saved.unlock.clone())
            }
            (_, Some(saved)) => (saved, saved.clone(), None),
            _ => return,
        };
        let node = progress.record.as_ref().and_then(RuleRecord::node);
        let has_register =
            progress.scope != Scope::Profile || node.is_some_and(|node| node.has_register);
        if (has_register && !progress.is_empty()) || !metadata.timestamps.is_empty() {
            let timestamp = metadata.get_last_timestamp().saturating_add(1).max(now);
            metadata.timestamps.insert(RESET_LEAF, timestamp);
        }
        metadata.key_timestamps.clear();

        let counts = state.list_counts(None);
        for path in counts.keys() {
            metadata.counters.entry(path.clone()).or_default();
        }
        let mut counters = std::mem::take(&mut metadata.counters);
        for (path, counter) in &mut counters {
            let value = counts.get(path).copied().unwrap_or(0.0) + metadata.get_offset(path);
            counter.reset(dot, value, state.can_decrease(path, &metadata), &self.history);
        }
        (metadata.counters, metadata.reset_rounds) = (counters, metadata.rounds);
        metadata.epoch = metadata.epoch.saturating_add(unlock.is_some().into());
        metadata.completions.clear();
        metadata.joined_run = 0.0;

        // A `by` evicts keys at an unlock and at its limit, so the observation may be incomplete.
        let has_keys = node.is_some_and(|node| node.has_keys());
        let is_final = unlock.as_ref().is_some_and(|unlock| unlock.repeats.is_none());
        let may_have_dropped_keys = has_keys && (is_final || counts.len() > limits::KEYS / 2);
        let mut reset = Reset { at: dot, unlock, progress: retain_removable(progress) };
        for earlier in std::mem::take(&mut metadata.resets) {
            reset.merge_earlier(earlier);
        }
        if let Some(repeats) = reset.unlock.as_mut().and_then(|unlock| unlock.repeats.as_mut()) {
            Arc::make_mut(repeats).evict_periods(usize::MAX);
        }
        let raises_generation = may_have_dropped_keys || is_too_large(&metadata, &reset);
        metadata.resets.push(reset);
        if raises_generation {
            metadata.clear_progress();
            metadata.counters.clear();
            metadata.generation = metadata.generation.saturating_add(1);
            self.history.generation_timestamp = dot.timestamp;
        }
        self.set_metadata(kind, id, metadata);
    }
}

/// Returns `progress`, or an empty one if it has only a counter or a register.
fn retain_removable(progress: SavedStat) -> SavedStat {
    let is_removable = |record: &RuleRecord| {
        !record.is_register() && !record.counter().is_some_and(Counter::is_additive)
    };
    let SavedStat { value, record, keys, .. } = progress;
    match record.as_ref().is_some_and(is_removable) {
        true => SavedStat { value, record, keys, ..SavedStat::default() },
        false => SavedStat::default(),
    }
}

fn is_too_large(metadata: &EntryMetadata, reset: &Reset) -> bool {
    let record = reset.progress.record.as_ref().filter(|record| record.counter().is_none());
    let member_count =
        record.map_or(0, |record| record.current() as usize).max(reset.progress.keys.len());
    metadata.counters.len().max(member_count) > MAX_OBSERVED
}
