//! The merge of one achievement: its progress, its completions and its owed rewards.

use std::sync::Arc;

use super::entry::{EntryMerge, select_scope};
use super::metadata::{COMPLETIONS, CounterSource, EntryMetadata, SLOT_LEAF};
use super::version_vector::CausalContext;
use crate::rules::RuleRecord;
use crate::save::{Completion, CompletionId, RewardsByKey, SavedAchievement, Unlock, is_for_slot};
use crate::util::json;

pub(crate) fn merge_achievement(
    mut states: [SavedAchievement; 2],
    mut metadata: [EntryMetadata; 2],
    context: &CausalContext<'_>,
) -> (SavedAchievement, EntryMetadata) {
    let mut nodes = states.iter().filter_map(|state| state.record.as_ref()?.node());
    let restarts = nodes.any(|node| !node.is_register() && !node.is_calendar_streak());
    for (state, metadata) in states.iter().zip(&mut metadata) {
        // Format 2 had no restart timestamp, but more completions imply a later restart.
        if restarts && state.repeats_always() && metadata.restarted_at == 0 {
            metadata.restarted_at = state.unlock.as_ref().map_or(0, Unlock::times);
        }
        metadata.period = state.period.or(metadata.period);
    }
    let scopes = states.each_ref().map(|state| state.scope);
    let mut merge = EntryMerge::new(metadata, scopes, context);
    let owed = merge.merge_owed_rewards(&states);
    let unlocks = [0, 1].map(|side| merge.retain_unobserved(side, states[side].unlock.clone()));
    let dots = [0, 1].map(|side| match unlocks[side] {
        Some(_) => &merge.sides[side].completions[..],
        None => &[],
    });
    merge.merged.completions = context.merge_multi_value(dots, |dot| *dot);

    let records =
        [0, 1].map(|side| states[side].record.clone().filter(|_| !merge.is_discarded[side]));
    for (side, record) in RuleRecord::align(records).into_iter().enumerate() {
        let (state, metadata) = (&mut states[side], &mut merge.sides[side]);
        let has_other_rule = !RuleRecord::has_same_rule(state.record.as_ref(), record.as_ref());
        let before = has_other_rule.then(|| metadata.list_gross_counts(state));
        (state.record, state.scope) = (record, select_scope(scopes));
        if let Some(before) = before.filter(|_| !merge.is_discarded[side]) {
            metadata.reconcile(&before, state);
            merge.merged.absorbed.extend(&metadata.absorbed);
        }
        if merge.has_lower_generation(side) {
            state.unlock.clone_from(&unlocks[side]);
        }
        merge.list_resets_to_subtract(side).iter().for_each(|reset| state.subtract(reset));
    }
    let [a, b] = &states;
    merge.merge_counters([a as &dyn CounterSource, b]);
    let mut record = RuleRecord::merge([a.record.as_ref(), b.record.as_ref()], &merge);
    // An empty record would represent progress that a reset has removed.
    record.take_if(|record| record.is_empty() && !merge.merged.resets.is_empty());

    let mut unlock = Unlock::merge_all(unlocks);
    if let Some((unlock, times)) = unlock.as_mut().zip(merge.counts.get(COMPLETIONS))
        && let Some(repeats) = unlock.repeats.as_mut().filter(|repeats| repeats.periods.is_empty())
    {
        Arc::make_mut(repeats).times = (*times as u64).max(1);
    }
    // Between two resets, a baseline only decreases.
    let baselines = [a.baseline, b.baseline];
    let baseline = match merge.unseen_resets.each_ref().map(Vec::is_empty) {
        [true, false] => baselines[0],
        [false, true] => baselines[1],
        [true, true] => baselines[0].zip(baselines[1]).map(|(a, b)| a.min(b)),
        [false, false] => baselines.into_iter().flatten().reduce(f64::max),
    };
    let merged = SavedAchievement {
        period: merge.merged.period.filter(|_| record.is_some() || baseline.is_some()),
        baseline,
        record,
        reads: a.reads.clone().max(b.reads.clone()),
        scope: select_scope(scopes),
        unlock,
        owed,
    };
    (merged, merge.merged)
}

impl EntryMerge<'_> {
    /// Returns `true` if the other side has seen each change that completed it on `side`.
    fn is_completion_observed(&self, side: usize) -> bool {
        self.sides[side].completions.iter().all(|dot| self.context.has_seen(1 - side, *dot))
    }

    /// Returns the part of `side`'s unlock that no reset of the other side has observed.
    fn retain_unobserved(&self, side: usize, unlock: Option<Unlock>) -> Option<Unlock> {
        let mut observed =
            self.unseen_resets[side].iter().filter_map(|reset| reset.unlock.as_ref());
        let was_reset = observed.clone().next().is_some() || self.has_lower_generation(side);
        if was_reset && self.is_completion_observed(side) {
            return None;
        }
        observed.try_fold(unlock?, Unlock::subtract_periods)
    }

    /// A side that has seen a completion, and does not owe its reward, has paid that reward.
    fn merge_owed_rewards(&self, states: &[SavedAchievement; 2]) -> RewardsByKey {
        let mut merged = RewardsByKey::new();
        let slot_timestamps = self.sides.each_ref().map(|side| side.get_leaf_timestamp(SLOT_LEAF));
        for (side, other) in [(0, 1), (1, 0)] {
            for (key, reward) in &states[side].owed {
                if let Some(other_reward) = states[other].owed.get(key) {
                    let selected = std::cmp::min_by_key(reward, other_reward, json::to_string);
                    merged.insert(*key, selected.clone());
                    continue;
                }
                // The side with the later `restore_slot` is authoritative for that slot's rewards.
                let is_owed_to_slot =
                    is_for_slot(reward) && slot_timestamps[side] > slot_timestamps[other];
                let is_unlisted = self.context.is_delta && other == 1;
                if is_owed_to_slot
                    || is_unlisted
                    || !(self.has_seen_completion(other, &states[other], key.completion)
                        || self.is_moved_and_observed(side, &states[side], key.completion))
                {
                    merged.insert(*key, reward.clone());
                }
            }
        }
        merged
    }

    /// Returns `true` if a migration has moved `completion` to another first day in `state`, which
    /// is that of `side`, and the other side has seen it.
    fn is_moved_and_observed(
        &self,
        side: usize,
        state: &SavedAchievement,
        completion: Completion,
    ) -> bool {
        matches!(completion.id, CompletionId::Period(_))
            && self.sides[side].epoch == completion.epoch
            && state.unlock.as_ref().is_some_and(|unlock| !unlock.includes(completion.id))
            && !self.sides[side].completions.is_empty()
            && self.is_completion_observed(side)
    }

    /// Returns `true` if `side`, whose state is `state`, has seen the other side's `completion`.
    fn has_seen_completion(
        &self,
        side: usize,
        state: &SavedAchievement,
        completion: Completion,
    ) -> bool {
        let metadata = &self.sides[side];
        let includes = |unlock: &Unlock| unlock.includes(completion.id);
        let mut revoked = metadata.resets.iter().filter_map(|reset| reset.unlock.as_ref());
        match completion.id {
            CompletionId::Local(dot) => self.context.has_seen(side, dot),
            CompletionId::Round(number) => metadata.rounds.0 >= number,
            _ if metadata.epoch < completion.epoch => false,
            _ if metadata.epoch == completion.epoch => state.unlock.as_ref().is_some_and(includes),
            _ if revoked.any(includes) => true,
            // The completion predates a reset that recorded nothing, or it survived a reset.
            _ => {
                let has_merged_completion =
                    state.unlock.is_some() || metadata.generation > completion.epoch;
                let is_listed = match completion.id {
                    CompletionId::Period(_) if metadata.generation <= completion.epoch => {
                        state.unlock.as_ref().is_some_and(includes)
                    }
                    _ => has_merged_completion,
                };
                is_listed && self.is_completion_observed(1 - side)
            }
        }
    }
}
