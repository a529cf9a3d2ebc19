//! The merge of one stat: its value, its keys and its rule's state.

use std::cmp::Ordering;

use super::entry::{EntryMerge, select_scope};
use super::metadata::{CounterSource, EntryMetadata, RESET_LEAF, get_key_path};
use super::version_vector::CausalContext;
use crate::payload::Scalar;
use crate::rules::{CountPath, Counter, MergeContext, RuleRecord};
use crate::save::{Breakdown, SavedStat};
use crate::util::json;

pub(crate) fn merge_stat(
    mut states: [SavedStat; 2],
    metadata: [EntryMetadata; 2],
    context: &CausalContext<'_>,
) -> (SavedStat, EntryMetadata) {
    let scopes = states.each_ref().map(|state| state.scope);
    let mut merge = EntryMerge::new(metadata, scopes, context);
    for side in (0..2).filter(|side| merge.is_discarded[*side]) {
        states[side] = SavedStat::default();
    }
    let by = states[0].by.clone().max(states[1].by.clone());
    let records = RuleRecord::align(states.each_ref().map(|state| state.record.clone()));
    for (side, (state, record)) in states.iter_mut().zip(records).enumerate() {
        let node = record.as_ref().and_then(RuleRecord::node);
        if state.record.as_ref().zip(node).is_some_and(|(own, node)| !own.is_compatible_with(node))
        {
            *state = SavedStat::default();
        }
        if state.by.is_some() && state.by != by {
            state.keys = Breakdown::default();
        }
        (state.record, state.scope) = (record, select_scope(scopes));
        merge.list_resets_to_subtract(side).iter().for_each(|reset| state.subtract(reset));
    }
    let [a, b] = &states;
    merge.merge_counters([a as &dyn CounterSource, b]);
    let rule = a.record.as_ref().or(b.record.as_ref());
    let merged = match rule.filter(|rule| rule.is_register()) {
        Some(rule) => merge.merge_register(&states, rule),
        None => merge.merge_commutative(&states),
    };
    let order = merge
        .compare_timestamps(&(0..RESET_LEAF))
        .then(a.disqualified.is_some().cmp(&b.disqualified.is_some()));
    let disqualified = states[usize::from(order.is_lt())].disqualified.clone();
    (SavedStat { by, disqualified, scope: select_scope(scopes), ..merged }, merge.merged)
}

fn list_keys(states: &[SavedStat; 2]) -> impl Iterator<Item = &Scalar> {
    states.iter().flat_map(|state| state.keys.sorted()).map(|(key, _)| key)
}

impl EntryMerge<'_> {
    /// Selects the side with the later timestamp. An unguarded `latest` also has a register per
    /// key.
    fn merge_register(&self, states: &[SavedStat; 2], rule: &RuleRecord) -> SavedStat {
        let get_tie_breaker = |state: &SavedStat| {
            let keys = state.keys.sorted().into_iter().map(|(key, value)| (key, value.to_bits()));
            let record = state.record.as_ref().and_then(RuleRecord::save);
            json::to_string(&(record, Vec::from_iter(keys)))
        };
        let order = (self.compare_timestamps(&(0..RESET_LEAF)))
            .then(states[1].is_empty().cmp(&states[0].is_empty()))
            .then(states[0].value.partial_cmp(&states[1].value).unwrap_or(Ordering::Equal))
            .then_with(|| get_tie_breaker(&states[0]).cmp(&get_tie_breaker(&states[1])));
        let later = usize::from(order.is_lt());
        let mut merged = states[later].clone();
        if rule.is_guarded() || !matches!(rule.counter(), Some(Counter::Latest(_))) {
            return merged;
        }
        let reset_timestamp = self.merged.get_leaf_timestamp(RESET_LEAF);
        let select_value = |key: &Scalar| {
            let writes = [1 - later, later].into_iter().filter_map(|side| {
                let timestamp = self.sides[side].key_timestamps.get(key).copied().unwrap_or(0);
                let is_reset = !self.unseen_resets[side].is_empty() && timestamp < reset_timestamp;
                Some((timestamp, states[side].keys.get(key).filter(|_| !is_reset)?))
            });
            Some((key.clone(), writes.max_by_key(|(timestamp, _)| *timestamp)?.1))
        };
        merged.keys = list_keys(states).filter_map(select_value).collect();
        merged
    }

    fn merge_commutative(&mut self, states: &[SavedStat; 2]) -> SavedStat {
        let records = states.each_ref().map(|state| state.record.as_ref());
        let rule = records[0].or(records[1]);
        let Some(counter) = rule.map_or(Some(&Counter::Sum), RuleRecord::counter) else {
            let record = RuleRecord::merge(records, self);
            let joined_run = record.as_ref().map_or(0.0, |record| record.find_joined_run(records));
            self.merged.joined_run = self.merged.joined_run.max(joined_run);
            let value = record.as_ref().map(RuleRecord::current).filter(|value| *value != 0.0);
            return SavedStat { value, record, ..SavedStat::default() };
        };
        let merge_number = |key: Option<&Scalar>| {
            let get = |state: &SavedStat| key.map_or(state.value, |key| state.keys.get(key));
            let (numbers, path) = (states.each_ref().map(get), get_key_path(key));
            let merged = counter.merge_numbers(numbers, &CountPath::new(&path), self)?;
            // A value that a reset has reduced to 0 is absent, as it is on the side that was reset.
            let is_retained =
                |side: usize| numbers[side].is_some() && self.unseen_resets[side].is_empty();
            (merged != 0.0 || !counter.is_additive() || (0..2).any(is_retained)).then_some(merged)
        };
        let keys =
            list_keys(states).filter_map(|key| Some((key.clone(), merge_number(Some(key))?)));
        let value = merge_number(None);
        let record = rule.map(|rule| rule.to_unguarded(value.unwrap_or(0.0)));
        SavedStat { value, record, keys: keys.collect(), ..SavedStat::default() }
    }
}
