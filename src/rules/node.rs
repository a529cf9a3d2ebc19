//! A compiled rule, with the guard handling that every [`RuleKind`] shares.

use std::cmp::Ordering;
use std::ops::Range;

use smol_str::SmolStr;

use super::kinds::{RuleKind, StepInput};
use super::saved::{SavedNode, SavedState};
use super::state::{Detail, RuleState};
use super::step::{Expiry, GuardFired, Match, Step, StepChange, select_matches};
use crate::payload::Scalar;
use crate::time::PlayTime;
use crate::util::HashMap;
use crate::util::json::{self, Amount};

/// A rule's `resetOn` or `failOn`, if it has one.
type Guard = Option<Box<RuleNode>>;

/// A compiled rule without its filters. It holds all that is needed to step a [`RuleState`].
pub(crate) struct RuleNode {
    pub(super) kind: RuleKind,
    pub target: f64,
    pub(super) reset_on: Guard,
    pub(super) fail_on: Guard,
    /// For a part or a guard, a hash without the counts, which identifies it in a migration.
    pub(super) fingerprint: Option<SmolStr>,
    /// The event name, if this is an event rule.
    pub(super) event: Option<SmolStr>,
    pub(super) label: Option<String>,
    /// The minimum `within` of this rule and its descendants, in milliseconds.
    pub min_time_limit: Option<f64>,
    /// Whether this rule or a descendant is a [register](Self::is_register).
    pub has_register: bool,
    /// Whether it is a sequence whose first step only starts a run, and so is no progress.
    pub(super) has_opening_step: bool,
    /// The indices of its leaves (event rules): those of `reset_on`, then `fail_on`, then its own.
    pub(super) leaves: Range<u32>,
}

/// The source of a migration: the previous rule and its state.
#[derive(Clone, Copy)]
pub(super) struct OldRule<'a> {
    pub node: &'a RuleNode,
    pub state: &'a RuleState,
}

impl<'a> OldRule<'a> {
    /// Returns the child rule at `index`, paired with `state`.
    pub fn get_child(self, index: usize, state: &'a RuleState) -> Option<Self> {
        Some(Self { node: self.node.kind.children().get(index)?, state })
    }
}

/// The result flag of one migration, and a cache that all keys of a `by` share.
#[derive(Default)]
pub(super) struct MigrationState {
    /// Maps the address of an old list of parts to its mapping from old to new part indices.
    pub index_maps: HashMap<usize, HashMap<usize, usize>>,
    pub has_lost_progress: bool,
}

impl RuleNode {
    /// The target of a stat, which never stops counting.
    pub(super) const NO_TARGET: f64 = f64::INFINITY;

    pub(super) fn new(kind: impl Into<RuleKind>, target: f64) -> Self {
        let kind = kind.into();
        let limits = kind.children().iter().filter_map(|child| child.min_time_limit);
        Self {
            min_time_limit: limits.chain(kind.get_time_limit()).reduce(f64::min),
            has_register: !kind.is_commutative() || kind.children().iter().any(|c| c.has_register),
            kind,
            target,
            reset_on: None,
            fail_on: None,
            fingerprint: None,
            event: None,
            label: None,
            has_opening_step: false,
            leaves: 0..0,
        }
    }

    pub(super) fn with_guards(self, reset_on: Option<Self>, fail_on: Option<Self>) -> Self {
        let limits = [&reset_on, &fail_on].into_iter().flatten().filter_map(|g| g.min_time_limit);
        let min_time_limit = limits.chain(self.min_time_limit).reduce(f64::min);
        Self {
            has_register: self.has_register || reset_on.is_some() || fail_on.is_some(),
            reset_on: reset_on.map(Box::new),
            fail_on: fail_on.map(Box::new),
            min_time_limit,
            ..self
        }
    }

    pub(super) fn is_guarded(&self) -> bool {
        self.reset_on.is_some() || self.fail_on.is_some()
    }

    /// Returns `true` if this rule or a descendant has a `by`.
    pub fn has_keys(&self) -> bool {
        matches!(self.kind, RuleKind::KeyedRule(_))
            || self.kind.children().iter().any(Self::has_keys)
    }

    pub fn is_timed(&self) -> bool {
        self.min_time_limit.is_some()
    }

    pub fn has_detail(&self) -> bool {
        self.kind.has_detail()
    }

    /// Returns `true` if the rule has steps or parts, possibly under a `by`.
    pub fn is_composite(&self) -> bool {
        match &self.kind {
            RuleKind::KeyedRule(keyed) => keyed.inner.is_composite(),
            kind => !kind.children().is_empty(),
        }
    }

    /// Returns `current` plus the fractions of the unfinished steps or parts.
    pub(super) fn get_position(&self, state: &RuleState) -> f64 {
        state.current + self.kind.get_partial_progress(self.target, state)
    }

    /// Returns how much of the rule is done, from 0 to 1.
    pub fn get_fraction(&self, state: &RuleState) -> f64 {
        if self.is_unreachable(state) {
            return 0.0;
        }
        let start = f64::from(self.has_opening_step && self.target > 1.0);
        ((self.get_position(state) - start) / (self.target - start)).clamp(0.0, 1.0)
    }

    pub fn is_met(&self, state: &RuleState) -> bool {
        !state.failed && state.current >= self.target
    }

    /// Returns `true` if this rule or a required descendant has failed.
    pub fn is_unreachable(&self, state: &RuleState) -> bool {
        state.failed || self.kind.is_blocked(self.target, state)
    }

    /// Applies one event to `resetOn`, then `failOn`, then the rule itself. `matches` are those of
    /// its leaves, sorted by leaf index.
    pub fn step(
        &self,
        state: &mut RuleState,
        matches: &[Match],
        step: &mut Step<'_>,
    ) -> StepChange {
        let (mut change, mut own_matches) = (StepChange::None, matches);
        self.step_reset(state, &mut own_matches, step, &mut change);
        change.max(self.step_after_reset(state, own_matches, step))
    }

    /// The rest of [`step`](Self::step), for the matches that [`step_reset`](Self::step_reset) leaves.
    pub fn step_after_reset(
        &self,
        state: &mut RuleState,
        mut own_matches: &[Match],
        step: &mut Step<'_>,
    ) -> StepChange {
        let mut change = StepChange::None;
        if state.failed || self.is_met(state) {
            return change;
        }
        if let Some(guard) = &self.fail_on {
            let was_in_fail_guard = std::mem::replace(&mut step.is_in_fail_guard, true);
            let fired = guard.step_guard(&mut state.fail_on, &mut own_matches, step, &mut change);
            step.is_in_fail_guard = was_in_fail_guard;
            if let Some(leaf) = fired.filter(|_| !(step.is_disqualified && was_in_fail_guard)) {
                state.failed = true;
                step.record_guard(GuardFired::Failed(leaf));
                return StepChange::Visible;
            }
        }
        if !own_matches.is_empty() && (step.counts || !self.kind.children().is_empty()) {
            let input = StepInput { target: self.target, matches: own_matches };
            change = change.max(self.kind.step(state, input, step));
            state.drop_empty_data();
        }
        change
    }

    /// Consumes the `resetOn` prefix of `matches`. Returns `true` if that resets `state`.
    pub fn step_reset(
        &self,
        state: &mut RuleState,
        matches: &mut &[Match],
        step: &mut Step<'_>,
        change: &mut StepChange,
    ) -> bool {
        let Some(guard) = &self.reset_on else { return false };
        let Some(leaf) = guard.step_guard(&mut state.reset_on, matches, step, change) else {
            return false;
        };
        if step.is_disqualified && (step.is_in_fail_guard || self.is_unreachable(state)) {
            return false;
        }
        if state.has_progress() {
            *change = StepChange::Visible.max(*change);
            step.record_guard(GuardFired::Reset(leaf));
        }
        if state.fail_on.is_some() {
            *change = StepChange::Guard;
        }
        let fail_on = state.fail_on.take().filter(|_| step.is_disqualified);
        *state = RuleState { fail_on, ..RuleState::EMPTY };
        true
    }

    /// Returns the index of its last leaf, which for a stat is the stat's own rule.
    pub fn last_leaf(&self) -> u32 {
        self.leaves.end - 1
    }

    /// Returns the indices of its leaves. A `manual` rule counts as one leaf.
    pub fn list_leaves(&self) -> Range<u32> {
        self.leaves.start..self.leaves.end.max(1)
    }

    /// Returns a state with the [position](Self::get_position) `value`, if the kind can invent one.
    pub fn create_state(&self, value: f64) -> Option<RuleState> {
        if value == 0.0 { Some(RuleState::EMPTY) } else { self.kind.create_state(value) }
    }

    /// Returns a state in which `fraction` of the rule is done.
    pub(super) fn create_partial_state(&self, fraction: f64) -> Option<RuleState> {
        // Rounding keeps 0.975 of 40 from falling short of 39.
        self.create_state(((fraction * self.target * 1e6).round() / 1e6).min(self.target))
    }

    /// Steps this rule as a guard, consuming its prefix of `matches`. If the guard is then met,
    /// returns the leaf index of the first consumed match.
    fn step_guard(
        &self,
        guard_state: &mut Option<Box<RuleState>>,
        matches: &mut &[Match],
        step: &mut Step<'_>,
        change: &mut StepChange,
    ) -> Option<u32> {
        let own_matches = select_matches(matches, &self.leaves);
        *matches = &matches[own_matches.len()..];
        let leaf = own_matches.first()?.leaf;
        // Most guards are met by one event. Starting on the stack avoids an allocation for those.
        let mut new_state = RuleState::EMPTY;
        let state = guard_state.as_deref_mut().unwrap_or(&mut new_state);
        let was_counting = std::mem::replace(&mut step.counts, true);
        let has_changed = self.step(state, own_matches, step) != StepChange::None;
        step.counts = was_counting;
        let is_met = self.is_met(state);
        let is_finished = is_met || state.is_empty();
        if has_changed && (guard_state.is_some() || !is_finished) {
            *change = StepChange::Guard;
        }
        if is_finished {
            *guard_state = None;
        } else if guard_state.is_none() {
            *guard_state = Some(Box::new(new_state));
        }
        is_met.then_some(leaf)
    }

    /// Removes the entries that have expired at `now`. A rule that is met stays met.
    pub fn expire(&self, state: &mut RuleState, now: PlayTime) -> Expiry {
        let mut expiry = Expiry::NEVER;
        let guards = [(&self.reset_on, &mut state.reset_on), (&self.fail_on, &mut state.fail_on)];
        for (node, guard_state) in guards {
            if let (Some(node), Some(guard)) = (node, guard_state.as_mut()) {
                expiry.join(node.expire(guard, now));
                guard_state.take_if(|guard| guard.is_empty());
            }
        }
        if state.kind_state.is_some() && !state.failed && !self.is_met(state) {
            expiry.join(self.kind.expire(state, now));
            state.drop_empty_data();
        }
        expiry
    }

    /// Returns the initial state of the round after `state`, with its guards cleared.
    pub fn restart(&self, state: &RuleState) -> RuleState {
        self.kind.restart(state)
    }

    /// Frees the parts of `state` that a permanently unlocked achievement does not need.
    pub fn finish(&self, state: &mut RuleState) {
        if state.kind_state.is_some() {
            self.kind.finish(state);
        }
    }

    /// Converts the state of `old` to a state of this rule.
    pub(super) fn migrate(&self, old: OldRule<'_>, migration: &mut MigrationState) -> RuleState {
        if !self.kind.is_compatible_with(&old.node.kind) {
            migration.has_lost_progress |= old.state.has_progress();
            return RuleState::EMPTY;
        }
        let mut state = self.kind.migrate(self.target, old, migration);
        let is_met = self.is_met(&state);
        let reset_on =
            migrate_guard(&old.node.reset_on, &self.reset_on, &old.state.reset_on, migration);
        let fail_on =
            migrate_guard(&old.node.fail_on, &self.fail_on, &old.state.fail_on, migration);
        // A guard that its lowered count makes met fires now, unless the rule is met too.
        if reset_on.is_met && !is_met {
            return RuleState::EMPTY;
        }
        state.failed = (fail_on.is_met && !is_met) || (old.state.failed && self.fail_on.is_some());
        (state.reset_on, state.fail_on) = (reset_on.state, fail_on.state);
        state
    }

    /// Returns `true` if `leaf` is in a `resetOn` or a `failOn`, at any depth.
    pub fn is_guard_leaf(&self, leaf: u32) -> bool {
        let contains_leaf = |node: &Self| node.leaves.contains(&leaf);
        let children = self.kind.children();
        [&self.reset_on, &self.fail_on].into_iter().flatten().any(|guard| contains_leaf(guard))
            || children.iter().any(|child| contains_leaf(child) && child.is_guard_leaf(leaf))
    }

    /// Maps the index `leaf` of `old` to this rule. Returns `None` if its state is not migrated.
    pub fn migrate_leaf(&self, old: &Self, leaf: u32) -> Option<u32> {
        if !self.kind.is_compatible_with(&old.kind) {
            return None;
        }
        for (old_guard, guard) in [(&old.reset_on, &self.reset_on), (&old.fail_on, &self.fail_on)] {
            if old_guard.as_ref().is_some_and(|old| old.leaves.contains(&leaf)) {
                let (old, new) = pair_guards(old_guard, guard)?;
                return new.migrate_leaf(old, leaf);
            }
        }
        let children = old.kind.children();
        let Some(index) = children.iter().position(|child| child.leaves.contains(&leaf)) else {
            return self.leaves.clone().next_back();
        };
        let new_index = match &self.kind {
            RuleKind::Parts(parts) => {
                parts.map_index(children, index, &mut MigrationState::default())?
            }
            _ => index,
        };
        self.kind.children().get(new_index)?.migrate_leaf(&children[index], leaf)
    }

    pub fn detail(&self, state: &RuleState, now: PlayTime) -> Detail {
        let guard = |node: &Guard, guard_state: &Option<Box<RuleState>>, has_fired: bool| {
            let node = node.as_ref()?;
            let fired = has_fired.then(|| RuleState::number(node.target));
            let state = fired.as_ref().or(guard_state.as_deref()).unwrap_or(RuleState::get_empty());
            Some(Box::new(node.detail(state, now)))
        };
        Detail {
            current: state.current,
            target: self.target,
            met: self.is_met(state),
            failed: self.is_unreachable(state),
            event: self.event.as_ref().map(SmolStr::to_string),
            label: self.label.clone(),
            reset_on: guard(&self.reset_on, &state.reset_on, false),
            fail_on: guard(&self.fail_on, &state.fail_on, state.failed),
            ..self.kind.get_detail(state, now)
        }
    }

    pub(super) fn save(&self) -> SavedNode {
        let guard = |guard: &Guard| guard.as_ref().map(|guard| Box::new(guard.save()));
        SavedNode {
            kind: self.kind.save(),
            target: (self.target != Self::NO_TARGET).then_some(Amount(self.target)),
            reset_on: guard(&self.reset_on),
            fail_on: guard(&self.fail_on),
            fingerprint: self.fingerprint.clone(),
            // Only a part or a guard is ever looked for by its event.
            event: self.event.clone().filter(|_| self.fingerprint.is_some()),
        }
    }

    /// Deserialises a state that was saved under this same rule.
    pub(super) fn restore(&self, saved: SavedState) -> RuleState {
        let guard = |node: &Guard, saved: Option<Box<SavedState>>| {
            Some(Box::new(node.as_ref()?.restore(*saved?)))
        };
        RuleState {
            failed: saved.failed,
            reset_on: guard(&self.reset_on, saved.reset_on),
            fail_on: guard(&self.fail_on, saved.fail_on),
            ..self.kind.restore(saved.current.0, saved.kind_state)
        }
    }
}

/// The result of migrating a guard.
#[derive(Default)]
struct MigratedGuard {
    /// `None` if the migrated state is empty or meets the guard.
    state: Option<Box<RuleState>>,
    is_met: bool,
}

fn migrate_guard(
    old: &Guard,
    new: &Guard,
    old_state: &Option<Box<RuleState>>,
    migration: &mut MigrationState,
) -> MigratedGuard {
    let (Some((node, new)), Some(state)) = (pair_guards(old, new), old_state) else {
        return MigratedGuard::default();
    };
    let state = new.migrate(OldRule { node, state }, migration);
    let is_met = new.is_met(&state);
    MigratedGuard { state: (!is_met && !state.is_empty()).then(|| Box::new(state)), is_met }
}

/// Returns both guards if `new` is an edit of `old`.
fn pair_guards<'a>(old: &'a Guard, new: &'a Guard) -> Option<(&'a RuleNode, &'a RuleNode)> {
    let (old, new) = (old.as_deref()?, new.as_deref()?);
    let has_same_event = old.event.is_some() && old.event == new.event;
    let both_have_parts =
        matches!((&old.kind, &new.kind), (RuleKind::Parts(_), RuleKind::Parts(_)));
    (old.fingerprint == new.fingerprint || has_same_event || both_have_parts).then_some((old, new))
}

/// The merge metadata of two states of one rule, which is stored outside those states.
pub(crate) trait MergeContext {
    /// Returns the merged value of the counter at `path`, or `None` if it is not tracked.
    fn get_count(&self, path: &str) -> Option<f64>;
    /// Compares the two states' last changes through `leaves`. `Greater` means the first is later.
    fn compare_timestamps(&self, leaves: &Range<u32>) -> Ordering;
}

/// The path of the rule that is being merged, and the metadata of its two states.
pub(super) struct MergeScope<'a> {
    pub path: &'a mut CountPath,
    pub context: &'a dyn MergeContext,
}

/// A context with one timestamp order for all leaves, such as inside one key of a `by`.
pub(super) struct FixedOrderContext<'a> {
    /// The source of the counts, if they are tracked.
    pub outer: Option<&'a dyn MergeContext>,
    pub order: Ordering,
}

impl FixedOrderContext<'_> {
    /// The context of two states with no metadata.
    pub const EMPTY: Self = Self { outer: None, order: Ordering::Equal };
}

impl MergeContext for FixedOrderContext<'_> {
    fn get_count(&self, path: &str) -> Option<f64> {
        self.outer?.get_count(path)
    }

    fn compare_timestamps(&self, _: &Range<u32>) -> Ordering {
        self.order
    }
}

/// The path from a rule's root to a counter inside it, such as `/"rat"` for one key of a `by`.
#[derive(Default)]
pub(crate) struct CountPath(String);

impl CountPath {
    pub fn new(path: &str) -> Self {
        Self(path.to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Calls `visit` with this path extended by `name`.
    pub fn enter<T>(&mut self, name: &str, visit: impl FnOnce(&mut Self) -> T) -> T {
        let length = self.0.len();
        self.0.push('/');
        self.0.push_str(name);
        let result = visit(self);
        self.0.truncate(length);
        result
    }

    /// As [`enter`](Self::enter), for one key of a `by`.
    pub fn enter_key<T>(&mut self, key: &Scalar, visit: impl FnOnce(&mut Self) -> T) -> T {
        self.enter(&json::to_string(key), visit)
    }
}

/// Receives the path and the value of each counter in a state.
pub(crate) struct CountVisitor<'a> {
    /// The keys of a `by` to visit, or `None` for all of them.
    pub keys: Option<&'a [Scalar]>,
    pub visit: &'a mut dyn FnMut(&str, f64),
}

/// Merging, and observed-remove resets.
impl RuleNode {
    /// Returns `true` if the state depends on event order, and so merges as a last-writer-wins
    /// register.
    pub fn is_register(&self) -> bool {
        self.is_guarded() || !self.kind.is_commutative()
    }

    /// Merges two states of this rule. The merge is commutative, associative and idempotent.
    pub(super) fn merge(
        &self,
        states: [&RuleState; 2],
        path: &mut CountPath,
        context: &dyn MergeContext,
    ) -> RuleState {
        match self.is_register() {
            true => self.select_last_write(states, context).clone(),
            false => self.kind.merge(self.target, states, MergeScope { path, context }),
        }
    }

    /// Returns the state with the later timestamp. Ties prefer a state that can still be met, then
    /// the higher `current`, then the greater JSON text.
    pub(super) fn select_last_write<'s>(
        &self,
        [a, b]: [&'s RuleState; 2],
        context: &dyn MergeContext,
    ) -> &'s RuleState {
        let order = (context.compare_timestamps(&self.leaves))
            .then(b.is_empty().cmp(&a.is_empty()))
            .then(self.is_unreachable(b).cmp(&self.is_unreachable(a)))
            .then(a.current.total_cmp(&b.current))
            .then_with(|| json::to_string(&a.save()).cmp(&json::to_string(&b.save())));
        if order.is_ge() { a } else { b }
    }

    /// Returns `state` minus the state that a reset has `observed`. Counters are reset through
    /// their metadata, and registers through their timestamps unless `clears_registers` is set.
    pub(super) fn subtract(
        &self,
        state: &RuleState,
        observed: &RuleState,
        clears_registers: bool,
    ) -> RuleState {
        match (self.is_register(), clears_registers) {
            (true, true) => RuleState::EMPTY,
            (true, false) => state.clone(),
            (false, _) => self.kind.subtract(state, observed, clears_registers),
        }
    }

    pub(super) fn for_each_count(
        &self,
        state: &RuleState,
        path: &mut CountPath,
        visitor: &mut CountVisitor<'_>,
    ) {
        if !self.is_register() {
            self.kind.for_each_count(state, path, visitor);
        }
    }
}
