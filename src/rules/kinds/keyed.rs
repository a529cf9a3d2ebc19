//! `by`: a separate state for each key. The rule's `current` is the maximum over the keys.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use hashlink::linked_hash_map::RawEntryMut;
use smol_str::SmolStr;

use super::{
    KindData, KindOps, MergeScope, MigrationState, OldRule, SavedKind, SavedKindState, StepInput,
};
use crate::limits;
use crate::payload::Scalar;
use crate::rules::node::FixedOrderContext;
use crate::rules::{
    CountPath, CountVisitor, Detail, Expiry, RuleNode, RuleState, Step, StepChange,
};
use crate::time::{PlayTime, to_timestamp};
use crate::util::{HashMap, LinkedHashMap};

pub(crate) struct KeyedRule {
    pub path: SmolStr,
    /// The rule of each key. The guards belong to the outer rule, since they apply to all keys.
    pub inner: Box<RuleNode>,
}

#[derive(Clone, Default)]
pub(crate) struct KeyStates {
    /// Sorted by `version`.
    states: LinkedHashMap<Scalar, KeyState>,
    /// The keys whose registers were cleared, each with its `version`, oldest first.
    tombstones: LinkedHashMap<Scalar, u64>,
    maxima: Maxima,
    /// The length of `states` after the last expiry pass.
    count_after_expiry: usize,
}

/// `step` runs no expiry pass until the key count exceeds this.
const MIN_KEYS_TO_EXPIRE: usize = 64;

#[derive(Clone, Default)]
struct KeyState {
    /// Increases with each change. If the key has registers, it is their timestamp.
    version: u64,
    state: RuleState,
}

/// A multiset of the keys' positive `current` values, which gives the maximum after one decreases
/// or is removed. The bits of positive floats have the same order as the floats.
#[derive(Clone, Default)]
struct ValueCounts(BTreeMap<u64, usize>);

impl ValueCounts {
    fn get_max(&self) -> f64 {
        self.0.last_key_value().map_or(0.0, |(bits, _)| f64::from_bits(*bits))
    }

    fn replace(&mut self, old: f64, new: f64) {
        if old == new {
            return;
        }
        if new > 0.0 {
            *self.0.entry(new.to_bits()).or_default() += 1;
        }
        if let Entry::Occupied(mut count) = self.0.entry(old.to_bits()) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

/// The keys' `current` values, and the [positions](RuleNode::get_position) that exceed them.
#[derive(Clone, Default)]
struct Maxima {
    currents: ValueCounts,
    positions: ValueCounts,
}

/// One key's entries in [`Maxima`].
type Score = (f64, f64);

fn get_score(inner: &RuleNode, state: &RuleState) -> Score {
    let position = inner.get_position(state);
    (state.current, if position > state.current { position } else { 0.0 })
}

impl Maxima {
    fn replace(&mut self, old: Score, new: Score) {
        self.currents.replace(old.0, new.0);
        self.positions.replace(old.1, new.1);
    }
}

impl RuleState {
    /// Returns the number of keys of the rule's own `by`, or 0 if it has none.
    pub fn get_key_count(&self) -> usize {
        self.get_data::<KeyStates>().map_or(0, |keys| keys.states.len())
    }
}

impl KeyStates {
    /// Applies `step` to `key`. `timestamp` is the wall clock's, if the key has registers.
    fn update(
        &mut self,
        inner: &RuleNode,
        key: Scalar<&str>,
        timestamp: Option<u64>,
        step: impl FnOnce(&mut RuleState) -> StepChange,
    ) -> StepChange {
        let last_removal = self.tombstones.back().map(|(_, version)| *version);
        let last_version = self.states.back().map(|(_, last)| last.version).max(last_removal);
        let version = last_version.unwrap_or(0).saturating_add(1).max(timestamp.unwrap_or(0));
        let RawEntryMut::Occupied(mut occupied) = key.find_entry(&mut self.states) else {
            let mut state = RuleState::EMPTY;
            let change = step(&mut state);
            if !state.is_empty() {
                self.push(inner, key.into_owned(), KeyState { version, state });
            }
            return change;
        };
        let entry = occupied.get_mut();
        let before = get_score(inner, &entry.state);
        let change = step(&mut entry.state);
        if change != StepChange::None {
            self.maxima.replace(before, get_score(inner, &entry.state));
            entry.version = version;
            if entry.state.is_empty() {
                let (key, emptied) = occupied.remove_entry();
                self.push(inner, key, emptied);
            } else {
                occupied.to_back();
            }
        }
        change
    }

    /// Inserts `key` as the newest. An empty state becomes a tombstone if `inner` has registers,
    /// and is dropped otherwise.
    fn push(&mut self, inner: &RuleNode, key: Scalar, new: KeyState) {
        if !new.state.is_empty() {
            let score = get_score(inner, &new.state);
            self.tombstones.remove(&key);
            let replaced = self.states.insert(key, new);
            self.maxima
                .replace(replaced.map_or((0.0, 0.0), |old| get_score(inner, &old.state)), score);
        } else if inner.has_register {
            self.tombstones.insert(key, new.version);
            if self.tombstones.len() > limits::KEY_TOMBSTONES {
                self.tombstones.pop_front();
            }
        }
    }

    fn get(&self, key: &Scalar) -> Option<(u64, &RuleState)> {
        let live = self.states.get(key).map(|entry| (entry.version, &entry.state));
        live.or_else(|| Some((*self.tombstones.get(key)?, RuleState::get_empty())))
    }

    /// Iterates over each key with its `version` and its state, tombstones first.
    fn iter(&self) -> impl Iterator<Item = (&Scalar, u64, &RuleState)> {
        let removed =
            self.tombstones.iter().map(|(key, version)| (key, *version, RuleState::get_empty()));
        removed.chain(self.states.iter().map(|(key, entry)| (key, entry.version, &entry.state)))
    }

    fn expire(&mut self, inner: &RuleNode, now: PlayTime) -> Expiry {
        let mut expiry = Expiry::NEVER;
        self.states.retain_with_order(|_, entry| {
            let before = get_score(inner, &entry.state);
            expiry.join(inner.expire(&mut entry.state, now));
            self.maxima.replace(before, get_score(inner, &entry.state));
            !entry.state.is_empty()
        });
        self.count_after_expiry = self.states.len();
        expiry
    }

    fn is_over_limit(&self) -> bool {
        self.states.len() > limits::KEYS
    }

    /// Evicts the keys with the lowest weight, oldest first on a tie, until 1/16 of
    /// [`limits::KEYS`] is free. That amortises the sort, and lets new keys gain weight before the
    /// next eviction. Returns `true` if any key was evicted.
    fn evict_keys(&mut self, inner: &RuleNode) -> bool {
        let excess = self.states.len().saturating_sub(limits::KEYS - limits::KEYS / 16);
        let compute_weight = |entry: &KeyState| get_weight(&inner.detail(&entry.state, 0));
        let entries = self.states.iter().map(|(key, entry)| (compute_weight(entry), key.clone()));
        let mut weighted = Vec::from_iter(entries);
        weighted.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, key) in &weighted[..excess] {
            if let Some(evicted) = self.states.remove(key) {
                self.maxima.replace(get_score(inner, &evicted.state), (0.0, 0.0));
            }
        }
        excess > 0
    }
}

/// Returns the cost of evicting a key: its fraction of the target, or infinity if it has failed.
fn get_weight(detail: &Detail) -> f64 {
    let guards = detail.reset_on.iter().chain(&detail.fail_on).map(|guard| get_weight(guard));
    let unmet_parts = detail.parts.iter().filter(|part| !part.met).map(get_weight);
    let nested: f64 = guards.chain(unmet_parts).sum();
    if detail.failed { f64::INFINITY } else { (detail.current + nested) / detail.target }
}

/// Compares the order of the keys, but not their `version` values.
impl PartialEq for KeyStates {
    fn eq(&self, other: &Self) -> bool {
        self.states.len() == other.states.len()
            && (self.states.iter().zip(&other.states))
                .all(|((a, left), (b, right))| a == b && left.state == right.state)
    }
}

impl KindData for KeyStates {
    fn is_empty(&self) -> bool {
        self.states.is_empty() && self.tombstones.is_empty()
    }

    fn save(&self) -> SavedKindState {
        let save =
            |(key, version, state): (&Scalar, _, &RuleState)| (key.clone(), version, state.save());
        SavedKindState::Keys(self.iter().map(save).collect())
    }

    fn shift_times(&mut self, offset: PlayTime) {
        for entry in self.states.values_mut() {
            entry.state.shift_times(offset);
        }
    }
}

fn list_keys(state: &RuleState) -> impl Iterator<Item = (&Scalar, &KeyState)> {
    state.get_data::<KeyStates>().into_iter().flat_map(|keys| &keys.states)
}

fn list_with_tombstones(state: &RuleState) -> impl Iterator<Item = (&Scalar, u64, &RuleState)> {
    state.get_data::<KeyStates>().into_iter().flat_map(KeyStates::iter)
}

/// Returns the key with the highest `current`, and the newest on a tie.
fn find_best_key(state: &RuleState) -> Option<(&Scalar, &KeyState)> {
    list_keys(state).max_by(|(_, a), (_, b)| a.state.current.total_cmp(&b.state.current))
}

impl KeyedRule {
    fn build_state(&self, keys: impl IntoIterator<Item = (Scalar, KeyState)>) -> RuleState {
        let (mut sorted, mut keys) = (Vec::from_iter(keys), KeyStates::default());
        sorted.sort_by(|(a, left), (b, right)| (left.version, a).cmp(&(right.version, b)));
        for (key, entry) in sorted {
            keys.push(&self.inner, key, entry);
        }
        if keys.is_over_limit() {
            keys.evict_keys(&self.inner);
        }
        RuleState::with_data(keys.maxima.currents.get_max(), keys)
    }
}

impl KindOps for KeyedRule {
    fn step(&self, state: &mut RuleState, input: StepInput<'_>, ctx: &mut Step<'_>) -> StepChange {
        let (current, keys) = state.ensure_data::<KeyStates>();
        let timestamp = self.inner.has_register.then(|| to_timestamp(ctx.now.wall()));
        let key = input.matches[0].get_key(ctx.values);
        let mut change = keys.update(&self.inner, key, timestamp, |state| {
            self.inner.step(state, input.matches, ctx)
        });
        // Calling `pump` is optional, so an expiry pass also runs when the key count has doubled.
        let has_doubled = keys.states.len() > MIN_KEYS_TO_EXPIRE.max(2 * keys.count_after_expiry);
        let is_over_limit = keys.is_over_limit();
        if (has_doubled || is_over_limit)
            && self.inner.is_timed()
            && keys.expire(&self.inner, ctx.now.play_time()).has_dropped
        {
            change = change.max(StepChange::Visible);
        }
        ctx.has_dropped_keys |= is_over_limit && keys.evict_keys(&self.inner);
        *current = keys.maxima.currents.get_max();
        change
    }

    fn migrate(&self, _: f64, old: OldRule<'_>, migration: &mut MigrationState) -> RuleState {
        self.build_state(list_with_tombstones(old.state).filter_map(|(key, version, state)| {
            let state = self.inner.migrate(old.get_child(0, state)?, migration);
            Some((key.clone(), KeyState { version, state }))
        }))
    }

    fn restart(&self, state: &RuleState) -> RuleState {
        let restarted = list_keys(state).map(|(key, KeyState { version, state })| {
            (key.clone(), KeyState { version: *version, state: self.inner.restart(state) })
        });
        self.build_state(restarted.filter(|(_, entry)| !entry.state.is_empty()))
    }

    fn merge(&self, _: f64, states: [&RuleState; 2], scope: MergeScope<'_>) -> RuleState {
        let mut pairs = HashMap::<&Scalar, ([u64; 2], [&RuleState; 2])>::default();
        for (side, state) in states.into_iter().enumerate() {
            for (key, version, state) in list_with_tombstones(state) {
                let (versions, states) =
                    pairs.entry(key).or_insert(([0; 2], [RuleState::get_empty(); 2]));
                (versions[side], states[side]) = (version, state);
            }
        }
        self.build_state(pairs.into_iter().map(|(key, ([a, b], states))| {
            let context = FixedOrderContext { outer: Some(scope.context), order: a.cmp(&b) };
            let state = scope.path.enter_key(key, |path| self.inner.merge(states, path, &context));
            (key.clone(), KeyState { version: a.max(b), state })
        }))
    }

    fn subtract(&self, state: &RuleState, observed: &RuleState, _: bool) -> RuleState {
        let observed = observed.get_data::<KeyStates>();
        let remaining = list_with_tombstones(state).filter_map(|(key, version, state)| {
            let Some((observed_version, observed)) = observed.and_then(|keys| keys.get(key)) else {
                return Some((key.clone(), KeyState { version, state: state.clone() }));
            };
            let is_observed = version <= observed_version;
            let state = self.inner.subtract(state, observed, is_observed);
            // The remainder of an observed key sorts before every key that changed after the reset.
            let remainder = KeyState { version: if is_observed { 0 } else { version }, state };
            (!(is_observed && remainder.state.is_empty())).then(|| (key.clone(), remainder))
        });
        self.build_state(remaining)
    }

    fn for_each_count(
        &self,
        state: &RuleState,
        path: &mut CountPath,
        visitor: &mut CountVisitor<'_>,
    ) {
        let Some(KeyStates { states, .. }) = state.get_data() else { return };
        let selected = visitor.keys;
        let mut visit = |(key, entry): (&Scalar, &KeyState)| {
            path.enter_key(key, |path| self.inner.for_each_count(&entry.state, path, visitor));
        };
        match selected {
            Some(keys) => keys.iter().filter_map(|key| states.get_key_value(key)).for_each(visit),
            None => states.iter().for_each(&mut visit),
        }
    }

    fn get_partial_progress(&self, _: f64, state: &RuleState) -> f64 {
        let position = state.get_data::<KeyStates>().map(|keys| keys.maxima.positions.get_max());
        position.map_or(0.0, |position| (position - state.current).max(0.0))
    }

    fn get_detail(&self, state: &RuleState, now: PlayTime) -> Detail {
        let best = find_best_key(state);
        let state = best.map_or(RuleState::get_empty(), |(_, entry)| &entry.state);
        Detail { key: best.map(|(key, _)| key.to_json()), ..self.inner.detail(state, now) }
    }

    fn expire(&self, state: &mut RuleState, now: PlayTime) -> Expiry {
        let (current, keys) = state.ensure_data::<KeyStates>();
        let expiry = keys.expire(&self.inner, now);
        *current = keys.maxima.currents.get_max();
        expiry
    }

    fn finish(&self, state: &mut RuleState) {
        let mut best = find_best_key(state).map(|(key, entry)| (key.clone(), entry.clone()));
        if let Some((_, entry)) = &mut best {
            self.inner.finish(&mut entry.state);
        }
        state.kind_state = self.build_state(best).kind_state;
    }

    fn save(&self) -> SavedKind {
        SavedKind::By(self.path.clone(), Box::new(self.inner.save()))
    }

    fn restore(&self, _: f64, saved: SavedKindState) -> RuleState {
        let SavedKindState::Keys(keys) = saved else { return RuleState::EMPTY };
        let restore =
            |(key, version, state)| (key, KeyState { version, state: self.inner.restore(state) });
        self.build_state(keys.into_iter().map(restore))
    }
}
