//! One rule's progress outside an engine: its state, with the rule that produced it.

use std::sync::Arc;

use super::compile::restore_node;
use super::kinds::{Counter, Set, build_set_state};
use super::node::{
    CountPath, CountVisitor, FixedOrderContext, MergeContext, MergeScope, MigrationState, OldRule,
    RuleNode,
};
use super::saved::SavedRule;
use super::state::RuleState;
use crate::payload::Scalar;
use crate::time::PlayTime;
use crate::util::json;

#[derive(Clone)]
pub(crate) enum RuleRecord {
    /// A count, a sum or a `manual` rule. A negative value is a [deficit](Self::get_deficit).
    Number(f64),
    Rule(Arc<RuleNode>, triomphe::Arc<RuleState>),
}

impl RuleRecord {
    /// Returns the record of `node` in `state`, or `None` if `state` is empty.
    pub fn new(node: &Arc<RuleNode>, state: RuleState) -> Option<Self> {
        if state.is_empty() {
            None
        } else if node.is_plain_sum() {
            Some(Self::Number(state.current))
        } else {
            Some(Self::Rule(Arc::clone(node), state.into()))
        }
    }

    /// Creates a set of `members`, which can migrate to any `distinct` rule.
    pub fn from_members(members: impl IntoIterator<Item = Scalar>) -> Self {
        let node = RuleNode::new(Set { path: "".into(), allowlist: None }, RuleNode::NO_TARGET);
        Self::Rule(Arc::new(node), build_set_state(members).into())
    }

    /// Returns the rule's counter, or `None` for any other kind.
    pub fn counter(&self) -> Option<&Counter> {
        match self {
            Self::Number(_) => Some(&Counter::Sum),
            Self::Rule(node, _) => node.counter(),
        }
    }

    /// Returns `true` if its state has the same meaning under the rule `new`.
    pub fn is_compatible_with(&self, new: &RuleNode) -> bool {
        match self {
            Self::Number(_) => new.counter() == Some(&Counter::Sum),
            Self::Rule(node, _) => new.kind.is_compatible_with(&node.kind),
        }
    }

    /// Returns `true` if its migrated guard state meets the `resetOn` of the rule `new`.
    pub fn is_reset_by(&self, new: &RuleNode) -> bool {
        let Self::Rule(node, state) = self else { return false };
        // With `current > 0`, only a reset can make the migrated state empty.
        let nonempty = RuleState { current: 1.0, ..RuleState::clone(state) };
        let old = OldRule { node, state: &nonempty };
        state.reset_on.is_some() && new.migrate(old, &mut MigrationState::default()).is_empty()
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Rule(_, state) if state.is_empty())
    }

    /// Returns a copy with the value `current` and no guard state.
    pub fn to_unguarded(&self, current: f64) -> Self {
        let Self::Rule(node, state) = self else { return Self::Number(current) };
        let state = RuleState { current, ..RuleState::clone(state).without_guards() };
        Self::Rule(Arc::clone(node), state.into())
    }

    /// Merges two records under the rule `node`, ignoring its guards.
    pub fn merge_unguarded(&self, other: &Self, node: &Arc<RuleNode>) -> Self {
        let (a, b) = (self.migrate(node), other.migrate(node));
        let (path, context) = (&mut CountPath::default(), &FixedOrderContext::EMPTY);
        let state = match node.kind.is_commutative() {
            true => node.kind.merge(node.target, [&a, &b], MergeScope { path, context }),
            false => node.select_last_write([&a, &b], context).clone(),
        };
        Self::Rule(Arc::clone(node), state.into())
    }

    pub fn current(&self) -> f64 {
        match self {
            Self::Number(current) => *current,
            Self::Rule(_, state) => state.current,
        }
    }

    /// Returns the amount that a repeating count must add before its next round starts, if more
    /// rounds were paid than its total covers.
    pub fn get_deficit(&self) -> Option<f64> {
        match self {
            Self::Number(current) if *current < 0.0 => Some(-current),
            _ => None,
        }
    }

    /// Sets `current`. A counter retains its guard states, and any other kind loses its state if
    /// the value changes.
    pub fn set_current(&mut self, current: f64) {
        match self {
            Self::Rule(node, state) if node.counter().is_some() => {
                triomphe::Arc::make_mut(state).current = current;
            }
            _ if self.current() == current => {}
            _ => *self = Self::Number(current),
        }
    }

    /// Returns its state, migrated to the rule `new`.
    pub fn migrate(&self, new: &RuleNode) -> RuleState {
        self.migrate_and_check(new).0
    }

    /// As [`migrate`](Self::migrate), and also returns `true` if any progress was lost.
    pub fn migrate_and_check(&self, new: &RuleNode) -> (RuleState, bool) {
        let migration = &mut MigrationState::default();
        let state = match self {
            Self::Number(current) => {
                let (node, state) = (&RuleNode::sum(new.target), &RuleState::number(*current));
                new.migrate(OldRule { node, state }, migration)
            }
            Self::Rule(node, state) => new.migrate(OldRule { node, state }, migration),
        };
        (state, migration.has_lost_progress)
    }

    pub fn is_timed(&self) -> bool {
        matches!(self, Self::Rule(node, _) if node.is_timed())
    }

    /// Adds `offset` to every play time in it, to convert between play clocks.
    pub fn shift_times(&mut self, offset: PlayTime) {
        if let Self::Rule(node, state) = self
            && offset != 0
            && node.is_timed()
        {
            triomphe::Arc::make_mut(state).shift_times(offset);
        }
    }

    /// Migrates two records to a common rule if their rules differ. The selected rule does not
    /// depend on the order of `records`.
    pub fn align(records: [Option<Self>; 2]) -> [Option<Self>; 2] {
        let save = |node: &&Arc<RuleNode>| json::to_string(&node.save());
        let select = |a, b| if Arc::ptr_eq(a, b) { a } else { std::cmp::max_by_key(a, b, save) };
        let Some(node) = records.iter().flatten().filter_map(Self::node).reduce(select).cloned()
        else {
            return records;
        };
        records.map(|record| match record? {
            record if record.node().is_some_and(|own| Arc::ptr_eq(own, &node)) => Some(record),
            record => Some(Self::Rule(Arc::clone(&node), record.migrate(&node).into())),
        })
    }

    /// Returns `true` if both are plain counts or absent, or share one compiled rule.
    pub fn has_same_rule(a: Option<&Self>, b: Option<&Self>) -> bool {
        let [a, b] = [a, b].map(|record| record.and_then(Self::node).map(Arc::as_ptr));
        a == b
    }

    /// Merges two [aligned](Self::align) records.
    pub fn merge(records: [Option<&Self>; 2], context: &dyn MergeContext) -> Option<Self> {
        let path = &mut CountPath::default();
        let Some(node) = records.into_iter().flatten().find_map(Self::node) else {
            let numbers = records.map(|record| Some(record.map_or(0.0, Self::current)));
            let sum = Counter::Sum.merge_numbers(numbers, path, context);
            return sum.filter(|sum| *sum != 0.0).map(Self::Number);
        };
        let state = node.merge(records.map(get_state), path, context);
        // An empty state retains its rule, or a repeated merge could select the other rule.
        Some(Self::Rule(Arc::clone(node), state.into()))
    }

    /// Returns the record minus the members, extrema and dates that a reset has `observed`.
    pub fn subtract(&self, observed: &Self) -> Self {
        let Self::Rule(node, state) = self else { return self.clone() };
        Self::Rule(Arc::clone(node), node.subtract(state, &observed.migrate(node), false).into())
    }

    /// Returns the length of the longest calendar streak that only the merge of `inputs` has.
    pub fn find_joined_run(&self, inputs: [Option<&Self>; 2]) -> f64 {
        let Self::Rule(node, state) = self else { return 0.0 };
        node.find_joined_run(state, inputs.map(get_state))
    }

    /// Visits each counter that is summed across replicas.
    pub fn for_each_count(&self, visitor: &mut CountVisitor<'_>) {
        match self {
            Self::Number(current) => (visitor.visit)("", *current),
            Self::Rule(node, state) => {
                node.for_each_count(state, &mut CountPath::default(), visitor)
            }
        }
    }

    /// Returns its rule, or `None` for a plain count.
    pub fn node(&self) -> Option<&Arc<RuleNode>> {
        if let Self::Rule(node, _) = self { Some(node) } else { None }
    }

    /// Returns `true` if the state meets the target of the record's own rule.
    pub fn is_met(&self) -> bool {
        matches!(self, Self::Rule(node, state) if node.is_met(state))
    }

    /// See [`RuleNode::is_register`].
    pub fn is_register(&self) -> bool {
        self.node().is_some_and(|node| node.is_register())
    }

    pub fn is_guarded(&self) -> bool {
        self.node().is_some_and(|node| node.is_guarded())
    }

    /// Returns the serialisable rule and state, or `None` for a plain count.
    pub fn save(&self) -> Option<SavedRule> {
        let Self::Rule(node, state) = self else { return None };
        Some(SavedRule { shape: node.save(), memory: state.save() })
    }

    pub fn restore(saved: SavedRule) -> Self {
        let node = restore_node(saved.shape, &mut 0);
        let state = node.restore(saved.memory);
        Self::Rule(Arc::new(node), state.into())
    }
}

fn get_state(record: Option<&RuleRecord>) -> &RuleState {
    match record {
        Some(RuleRecord::Rule(_, state)) => state,
        _ => RuleState::get_empty(),
    }
}
