//! The steps that the merge of an achievement and the merge of a stat share.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::counter::{CounterMetadata, CounterSide};
use super::metadata::{COMPLETIONS, CounterSource, CounterValues, EntryMetadata};
use super::reset::Reset;
use super::version_vector::{CausalContext, Timestamp};
use crate::definition::Scope;
use crate::rules::MergeContext;

/// An in-progress merge of one entry's metadata.
pub(super) struct EntryMerge<'a> {
    pub context: &'a CausalContext<'a>,
    pub sides: [EntryMetadata; 2],
    pub merged: EntryMetadata,
    /// For each side, the other's resets that it has not seen.
    pub unseen_resets: [Vec<Reset>; 2],
    /// For each side, whether its progress is dropped in favour of the other's.
    pub is_discarded: [bool; 2],
    /// The merged numbers, once [`merge_counters`](Self::merge_counters) has run.
    pub counts: CounterValues,
}

/// Returns the shorter-lived of two scopes.
pub(super) fn select_scope([a, b]: [Scope; 2]) -> Scope {
    if a == Scope::Profile || b == Scope::Session { b } else { a }
}

fn merge_timestamps<K: Ord + Clone>(maps: [&BTreeMap<K, Timestamp>; 2]) -> BTreeMap<K, Timestamp> {
    let mut merged = maps[0].clone();
    for (key, timestamp) in maps[1] {
        let own = merged.entry(key.clone()).or_default();
        *own = (*own).max(*timestamp);
    }
    merged
}

impl<'a> EntryMerge<'a> {
    /// Merges all metadata except the counters, and determines which side's progress is discarded.
    pub fn new(
        mut sides: [EntryMetadata; 2],
        scopes: [Scope; 2],
        context: &'a CausalContext<'a>,
    ) -> Self {
        let order = Self::compare_sides(&sides, scopes, context);
        let is_discarded = [order.is_lt(), order.is_gt()];
        let has_lower_generation =
            [0, 1].map(|side| sides[side].generation < sides[1 - side].generation);
        for side in (0..2).filter(|side| is_discarded[*side]) {
            let reset_rounds = sides[side].reset_rounds;
            sides[side].clear_progress();
            sides[side].reset_rounds = reset_rounds;
            if has_lower_generation[side] {
                sides[side].counters.clear();
            }
        }
        // `merge_multi_value` takes side 0's copy of a reset. If that was cleared, use side 1's.
        let [a, b] = &sides;
        let mut resets = context.merge_multi_value([&a.resets, &b.resets], |reset| reset.at);
        for reset in resets.iter_mut().filter(|_| is_discarded[0]) {
            if let Some(retained) = b.resets.iter().find(|other| other.at == reset.at) {
                reset.clone_from(retained);
            }
        }
        let unseen_resets = [a, b].map(|side| {
            let is_unseen = |reset: &&Reset| side.resets.iter().all(|own| own.at != reset.at);
            resets.iter().filter(is_unseen).cloned().collect()
        });
        let retained = || (0..2).filter(|side| !is_discarded[*side]).map(|side| &sides[side]);
        let merged = EntryMetadata {
            epoch: a.epoch.max(b.epoch),
            key_id: a.key_id.iter().chain(&b.key_id).min().cloned(),
            completions: Vec::new(),
            reward_types: &a.reward_types | &b.reward_types,
            rounds: a.rounds.max(b.rounds),
            reset_rounds: a.reset_rounds.max(b.reset_rounds),
            generation: a.generation.max(b.generation),
            period: retained().filter_map(|side| side.period).max(),
            restarted_at: retained().map(|side| side.restarted_at).max().unwrap_or(0),
            resets,
            timestamps: merge_timestamps([&a.timestamps, &b.timestamps]),
            key_timestamps: merge_timestamps([&a.key_timestamps, &b.key_timestamps]),
            counters: BTreeMap::new(),
            absorbed: &a.absorbed | &b.absorbed,
            joined_run: a.joined_run.max(b.joined_run),
            has_missed_play: a.has_missed_play || b.has_missed_play,
        };
        Self { context, sides, merged, unseen_resets, is_discarded, counts: CounterValues::new() }
    }

    /// Returns `Greater` if only the first side's progress is retained, and `Equal` if both are.
    fn compare_sides(
        [a, b]: &[EntryMetadata; 2],
        scopes: [Scope; 2],
        context: &CausalContext<'_>,
    ) -> Ordering {
        let compare_if =
            |applies: bool, order: Ordering| if applies { order } else { Ordering::Equal };
        let has_periods = a.period.is_some() && b.period.is_some();
        let is_slot = select_scope(scopes) == Scope::Slot;
        // An export omits session progress, so the side that has it wins.
        (scopes[0] == Scope::Session)
            .cmp(&(scopes[1] == Scope::Session))
            .then(compare_if(context.compares_generations, a.generation.cmp(&b.generation)))
            .then(compare_if(has_periods, a.period.cmp(&b.period)))
            .then(compare_if(is_slot, a.get_last_timestamp().cmp(&b.get_last_timestamp())))
            .then(a.restarted_at.cmp(&b.restarted_at))
    }

    /// Returns `true` if `side` is from before a generation that the other side has raised.
    pub fn has_lower_generation(&self, side: usize) -> bool {
        self.context.compares_generations && self.sides[side].generation < self.merged.generation
    }

    /// Returns the resets whose observed members, extrema and dates may have come from `side`.
    pub fn list_resets_to_subtract(&self, side: usize) -> &[Reset] {
        if self.context.are_related { &self.unseen_resets[side] } else { &[] }
    }

    /// Returns `true` if an edit has rescaled play on `side` that an unseen reset may have removed.
    fn is_edit_obsolete(&self, side: usize) -> bool {
        let is_known_to_other = |id| self.context.sides[1 - side].replicas.contains_key(id);
        !self.unseen_resets[side].is_empty()
            && self.sides[side].absorbed.iter().any(is_known_to_other)
    }

    /// Merges the counters of `states`, from which discarded progress has been removed.
    pub fn merge_counters(&mut self, states: [&dyn CounterSource; 2]) {
        let is_edit_obsolete = [0, 1].map(|side| self.is_edit_obsolete(side));
        let counts = states.map(|state| state.list_counts(None));
        for (side, counts) in self.sides.iter_mut().zip(&counts) {
            side.absorb_replicas(&self.merged.absorbed);
            side.retain_counters(counts);
        }
        let tracked = self.sides.iter().flat_map(|side| side.counters.keys());
        let empty = CounterMetadata::default();
        for path in BTreeSet::from_iter(counts.iter().flat_map(CounterValues::keys).chain(tracked))
        {
            let sides = [0, 1].map(|side| CounterSide {
                metadata: self.sides[side].counters.get(path).unwrap_or(&empty),
                value: counts[side].get(path).copied().unwrap_or(0.0),
                offset: self.sides[side].get_offset(path),
                is_obsolete: is_edit_obsolete[side]
                    || (self.is_discarded[side]
                        && path != COMPLETIONS
                        && self.sides[1 - side].counters.contains_key(path)),
            });
            let can_fall = (0..2).any(|side| states[side].can_decrease(path, &self.sides[side]));
            let offset = self.merged.get_offset(path);
            let (value, counter) = CounterMetadata::merge(sides, offset, can_fall, self.context);
            // Rounds may have consumed more than the total, which leaves a deficit.
            let may_be_negative = can_fall || offset > 0.0;
            self.counts.insert(path.clone(), if may_be_negative { value } else { value.max(0.0) });
            if counter != empty {
                self.merged.counters.insert(path.clone(), counter);
            }
        }
    }
}

impl MergeContext for EntryMerge<'_> {
    fn get_count(&self, path: &str) -> Option<f64> {
        self.counts.get(path).copied()
    }

    fn compare_timestamps(&self, leaves: &Range<u32>) -> Ordering {
        let [a, b] = &self.sides;
        a.get_register_timestamp(leaves).cmp(&b.get_register_timestamp(leaves))
    }
}
