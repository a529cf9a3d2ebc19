//! `all` and `any`: the number of parts that are met. The two differ only in their target.

use std::hash::Hash;

use super::{
    KindData, KindOps, MergeScope, MigrationState, OldRule, SavedKind, SavedKindState, StepInput,
};
use crate::rules::step::select_matches;
use crate::rules::{
    CountPath, CountVisitor, Detail, Expiry, RuleNode, RuleState, Step, StepChange,
};
use crate::time::PlayTime;
use crate::util::HashMap;

pub(crate) struct Parts(pub Vec<RuleNode>);

/// The states of an `all` or `any` rule's parts.
#[derive(Clone, Default)]
pub(crate) struct PartStates {
    /// The non-empty states, by part index.
    parts: HashMap<u32, RuleState>,
    /// The number of parts that are [unreachable](RuleNode::is_unreachable).
    unreachable_count: usize,
    /// The sum of the parts' [shares](get_share).
    share_sum: u64,
    /// Their maximum. It is maintained only if the rule needs fewer than all of its parts.
    max_share: u64,
}

/// The other fields are derived from `parts`.
impl PartialEq for PartStates {
    fn eq(&self, other: &Self) -> bool {
        self.parts == other.parts
    }
}

/// The share of a whole part. Shares are integers, so that their running sum cannot drift.
const WHOLE_SHARE: f64 = (1_u64 << 40) as f64;

/// Returns the fraction of an unmet part in fixed point, and 0 for a part that is met.
fn get_share(node: &RuleNode, part: &RuleState) -> u64 {
    if node.is_met(part) { 0 } else { (node.get_fraction(part) * WHOLE_SHARE) as u64 }
}

impl KindData for PartStates {
    fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    fn save(&self) -> SavedKindState {
        let parts = self.parts.iter().map(|(index, part)| (*index, part.save()));
        SavedKindState::Parts(parts.collect())
    }

    fn shift_times(&mut self, offset: PlayTime) {
        for part in self.parts.values_mut() {
            part.shift_times(offset);
        }
    }
}

fn list_parts(state: &RuleState) -> impl Iterator<Item = (usize, &RuleState)> {
    let parts = state.get_data::<PartStates>().into_iter().flat_map(|states| &states.parts);
    parts.map(|(index, part)| (*index as usize, part))
}

fn get_part(state: &RuleState, index: usize) -> &RuleState {
    let states = state.get_data::<PartStates>();
    states.and_then(|states| states.parts.get(&(index as u32))).unwrap_or(RuleState::get_empty())
}

impl Parts {
    /// Returns the index of the part that inherits the state of `old[index]`.
    pub(in crate::rules) fn map_index(
        &self,
        old: &[RuleNode],
        index: usize,
        migration: &mut MigrationState,
    ) -> Option<usize> {
        let index_map = migration.index_maps.entry(old.as_ptr().addr());
        index_map.or_insert_with(|| pair_parts(old, &self.0)).get(&index).copied()
    }

    /// Returns a part's [`CountPath`] segment. It changes if a patch replaces the part at `index`.
    fn format_name(&self, index: usize) -> String {
        format!("{index}.{:.4}", self.0[index].fingerprint.as_deref().unwrap_or_default())
    }

    /// Builds the rule's state from pairs of a part index and that part's state.
    fn build_state(&self, parts: impl Iterator<Item = (usize, RuleState)>) -> RuleState {
        let (mut met, mut states) = (0.0, PartStates::default());
        for (index, part) in parts.filter(|(_, part)| !part.is_empty()) {
            met += f64::from(self.0[index].is_met(&part));
            states.unreachable_count += usize::from(self.0[index].is_unreachable(&part));
            states.parts.insert(index as u32, part);
        }
        self.recount_shares(&mut states);
        RuleState::with_data(met, states)
    }

    fn recount_shares(&self, states: &mut PartStates) {
        let shares = states.parts.iter().map(|(i, part)| get_share(&self.0[*i as usize], part));
        (states.share_sum, states.max_share) =
            shares.fold((0, 0), |(sum, max), share| (sum + share, share.max(max)));
    }

    /// Returns the index of the part that contains `leaf`. In a long list, parts usually have equal
    /// leaf counts, so a division finds the index without the cache misses of a binary search.
    fn find_part_index(&self, leaf: u32) -> usize {
        let first = &self.0[0].leaves;
        let guess = (leaf - first.start) as usize / first.len().max(1);
        match self.0.get(guess) {
            Some(part) if part.leaves.contains(&leaf) => guess,
            _ => self.0.partition_point(|part| part.leaves.end <= leaf),
        }
    }
}

impl KindOps for Parts {
    /// Steps only the parts that have matches, and updates the counts incrementally.
    fn step(&self, state: &mut RuleState, input: StepInput<'_>, ctx: &mut Step<'_>) -> StepChange {
        let (met, states) = state.ensure_data();
        let PartStates { parts, unreachable_count, share_sum, max_share } = states;
        let (mut change, mut rest, mut has_max_fallen) = (StepChange::None, input.matches, false);
        while let Some(first) = rest.first() {
            let index = self.find_part_index(first.leaf);
            let (node, part) = (&self.0[index], parts.entry(index as u32).or_default());
            let own = select_matches(rest, &node.leaves);
            rest = &rest[own.len()..];
            *met -= f64::from(node.is_met(part));
            *unreachable_count -= usize::from(node.is_unreachable(part));
            let old_share = get_share(node, part);
            change = change.max(node.step(part, own, ctx));
            let share = get_share(node, part);
            has_max_fallen |= share < old_share && old_share == *max_share;
            (*share_sum, *max_share) =
                (share_sum.saturating_sub(old_share) + share, share.max(*max_share));
            *met += f64::from(node.is_met(part));
            *unreachable_count += usize::from(node.is_unreachable(part));
            if part.is_empty() {
                parts.remove(&(index as u32));
            }
        }
        if has_max_fallen && input.target < self.0.len() as f64 {
            self.recount_shares(states);
        }
        change
    }

    fn create_state(&self, value: f64) -> Option<RuleState> {
        let states = self.0.iter().enumerate().map(|(index, part)| {
            Some((index, part.create_partial_state((value - index as f64).clamp(0.0, 1.0))?))
        });
        Some(self.build_state(states.collect::<Option<Vec<_>>>()?.into_iter()))
    }

    fn get_partial_progress(&self, target: f64, state: &RuleState) -> f64 {
        let Some(PartStates { share_sum, max_share, .. }) = state.get_data() else { return 0.0 };
        let [sum, max] = [share_sum, max_share].map(|share| *share as f64 / WHOLE_SHARE);
        combine_fractions(sum, max, target - state.current, self.0.len() as f64 - state.current)
    }

    fn migrate(&self, _: f64, old: OldRule<'_>, migration: &mut MigrationState) -> RuleState {
        let old_parts = old.node.kind.children();
        self.build_state(list_parts(old.state).filter_map(|(from, part)| {
            let Some(to) = self.map_index(old_parts, from, migration) else {
                // Removing a part loses no progress, but replacing it with an unpaired part does.
                let paired_count = migration.index_maps[&old_parts.as_ptr().addr()].len();
                migration.has_lost_progress |= paired_count < self.0.len();
                return None;
            };
            Some((to, self.0[to].migrate(old.get_child(from, part)?, migration)))
        }))
    }

    fn restart(&self, state: &RuleState) -> RuleState {
        self.build_state(
            list_parts(state).map(|(index, part)| (index, self.0[index].restart(part))),
        )
    }

    fn merge(&self, _: f64, [a, b]: [&RuleState; 2], scope: MergeScope<'_>) -> RuleState {
        let MergeScope { path, context } = scope;
        let only_in_b = list_parts(b).filter(|(index, _)| get_part(a, *index).is_empty());
        self.build_state(list_parts(a).chain(only_in_b).map(|(index, _)| {
            let (node, parts) = (&self.0[index], [get_part(a, index), get_part(b, index)]);
            (index, path.enter(&self.format_name(index), |path| node.merge(parts, path, context)))
        }))
    }

    fn subtract(
        &self,
        state: &RuleState,
        observed: &RuleState,
        clears_registers: bool,
    ) -> RuleState {
        self.build_state(list_parts(state).map(|(index, own)| {
            (index, self.0[index].subtract(own, get_part(observed, index), clears_registers))
        }))
    }

    fn for_each_count(
        &self,
        state: &RuleState,
        path: &mut CountPath,
        visitor: &mut CountVisitor<'_>,
    ) {
        for (index, part) in list_parts(state) {
            let node = &self.0[index];
            path.enter(&self.format_name(index), |path| node.for_each_count(part, path, visitor));
        }
    }

    fn get_detail(&self, state: &RuleState, now: PlayTime) -> Detail {
        let parts =
            self.0.iter().enumerate().map(|(index, node)| node.detail(get_part(state, index), now));
        Detail { parts: parts.collect(), ..Detail::default() }
    }

    fn expire(&self, state: &mut RuleState, now: PlayTime) -> Expiry {
        let (mut expiry, (_, states)) = (Expiry::NEVER, state.ensure_data::<PartStates>());
        states.parts.retain(|index, part| {
            expiry.join(self.0[*index as usize].expire(part, now));
            !part.is_empty()
        });
        self.recount_shares(states);
        expiry
    }

    fn finish(&self, state: &mut RuleState) {
        for (index, part) in &mut state.ensure_data::<PartStates>().1.parts {
            self.0[*index as usize].finish(part);
        }
    }

    fn is_blocked(&self, target: f64, state: &RuleState) -> bool {
        let states = state.get_data::<PartStates>();
        states.is_some_and(|states| ((self.0.len() - states.unreachable_count) as f64) < target)
    }

    fn save(&self) -> SavedKind {
        SavedKind::Parts(self.0.iter().map(RuleNode::save).collect())
    }

    fn restore(&self, _: f64, saved: SavedKindState) -> RuleState {
        let SavedKindState::Parts(parts) = saved else { return RuleState::EMPTY };
        self.build_state(parts.into_iter().filter_map(|(index, part)| {
            Some((index as usize, self.0.get(index as usize)?.restore(part)))
        }))
    }
}

/// Returns how many parts' worth of progress `unmet_count` parts have towards the `needed_count`
/// that are lacking, from the `sum` and the `max` of their fractions.
///
/// That is the sum if all are needed, and the maximum if one is. In between it is a lower bound of
/// the sum of the best, which needs no sort.
pub(crate) fn combine_fractions(sum: f64, max: f64, needed_count: f64, unmet_count: f64) -> f64 {
    match needed_count {
        ..=0.0 => 0.0,
        _ if needed_count >= unmet_count => sum,
        _ => max.max(sum * needed_count / unmet_count),
    }
}

/// Maps old part indices to new ones. It pairs equal parts first, then parts that differ only in
/// their counts, then parts whose event name is unique among the rest.
fn pair_parts(old: &[RuleNode], new: &[RuleNode]) -> HashMap<usize, usize> {
    let is_same = |(old, new): (&RuleNode, &RuleNode)| {
        old.fingerprint == new.fingerprint && old.target == new.target
    };
    if old.len() == new.len() && old.iter().zip(new).all(is_same) {
        return (0..new.len()).map(|index| (index, index)).collect();
    }
    let unpaired = &mut [old, new].map(|parts| parts.iter().map(Some).collect());
    let equal = pair_by(unpaired, |p| Some((p.fingerprint.as_ref()?, p.target.to_bits())), false);
    let same_fingerprint = pair_by(unpaired, |part| part.fingerprint.as_ref(), false);
    let same_event = pair_by(unpaired, |part| part.event.as_ref(), true);
    [equal, same_fingerprint, same_event].into_iter().flatten().collect()
}

/// Pairs the old and new parts with equal keys, in order, and sets them to `None` in `unpaired`. If
/// `requires_unique` is set, a key must occur exactly once on each side.
fn pair_by<'a, K: Hash + Eq>(
    unpaired: &mut [Vec<Option<&'a RuleNode>>; 2],
    get_key: fn(&'a RuleNode) -> Option<K>,
    requires_unique: bool,
) -> Vec<(usize, usize)> {
    let mut groups: HashMap<K, [Vec<usize>; 2]> = HashMap::default();
    for (side, parts) in unpaired.iter().enumerate() {
        for (index, part) in parts.iter().enumerate() {
            if let Some(key) = part.and_then(get_key) {
                groups.entry(key).or_default()[side].push(index);
            }
        }
    }
    groups.retain(|_, [old, new]| !requires_unique || (old.len(), new.len()) == (1, 1));
    let pairs =
        Vec::from_iter(groups.into_values().flat_map(|[old, new]| old.into_iter().zip(new)));
    for &(from, to) in &pairs {
        (unpaired[0][from], unpaired[1][to]) = (None, None);
    }
    pairs
}
