//! Builds a [`RuleNode`] tree from a rule's definition, or from its saved form.

use smol_str::SmolStr;

use super::kinds::{
    CalendarStreak, Counter, KeyedRule, Parts, Sequence, Set, Streak, TimedSequence, TimedSet,
    Window,
};
use super::node::RuleNode;
use super::saved::{SavedKind, SavedNode};
use crate::definition::{
    FieldLocation, Measure, Rule, RuleVariant, fingerprint_steps, fingerprint_without_counts,
};
use crate::payload::Scalar;
use crate::util::json::Amount;

/// An event rule in a rule tree.
pub(crate) struct Leaf<'a, 'p> {
    /// The leaf's index, in evaluation order.
    pub number: u32,
    pub event: &'a str,
    pub rule: &'a Rule,
    /// The `by` path that partitions its events: its own or an ancestor's.
    pub by: Option<&'a str>,
    /// Whether it is a stat's own rule, as opposed to part of the stat's `resetOn`.
    pub is_stat: bool,
    /// Whether it is in a `resetOn` or a `failOn`.
    pub is_guard: bool,
    /// Its path in the definition.
    pub location: &'p FieldLocation<'p>,
}

/// Compiles a validated `rule`, and calls `visit` for each leaf.
pub(crate) fn compile<'a>(rule: &'a Rule, visit: &mut dyn FnMut(Leaf<'a, '_>)) -> RuleNode {
    let mut compiler = Compiler { next_leaf: 0, guard_depth: 0, by: None, visit };
    compiler.compile_node(rule, &FieldLocation::ROOT.key("trigger"))
}

/// As [`compile`], for a stat. The node has no target, and the snapshot holds the stat's keys.
pub(crate) fn compile_stat<'a>(rule: &'a Rule, visit: &mut dyn FnMut(Leaf<'a, '_>)) -> RuleNode {
    // The compiler is used only for the stat's guard.
    let mut compiler = Compiler { next_leaf: 0, guard_depth: 1, by: None, visit };
    let location = &FieldLocation::ROOT;
    let reset_on = rule.reset_on.as_ref();
    let reset_on = reset_on.map(|guard| compiler.compile_part(guard, &location.key("resetOn")));
    let (number, event) = (compiler.next_leaf, rule.event.as_deref().unwrap_or_default());
    let by = rule.by.as_deref();
    visit(Leaf { number, event, rule, by, is_stat: true, is_guard: false, location });
    let node = compile_measure(rule, RuleNode::NO_TARGET).with_guards(reset_on, None);
    RuleNode { leaves: 0..number + 1, ..node }
}

struct Compiler<'a, 'v> {
    next_leaf: u32,
    /// The number of guards that enclose the current rule.
    guard_depth: usize,
    /// The `by` path of the nearest enclosing rule that has one.
    by: Option<&'a str>,
    visit: &'v mut dyn FnMut(Leaf<'a, '_>),
}

impl<'a> Compiler<'a, '_> {
    fn compile_node(&mut self, rule: &'a Rule, location: &FieldLocation<'_>) -> RuleNode {
        let first_leaf = self.next_leaf;
        self.guard_depth += 1;
        let mut guard = |guard: &'a Option<Box<Rule>>, name| {
            Some(self.compile_part(guard.as_ref()?, &location.key(name)))
        };
        let (reset_on, fail_on) =
            (guard(&rule.reset_on, "resetOn"), guard(&rule.fail_on, "failOn"));
        self.guard_depth -= 1;

        let first_own_leaf = self.next_leaf;
        let outer_by = self.by;
        self.by = rule.by.as_deref().or(outer_by);
        let mut node = self.compile_unguarded(rule, location);
        self.by = outer_by;
        if let Some(path) = &rule.by {
            let inner = Box::new(RuleNode { leaves: first_own_leaf..self.next_leaf, ..node });
            node = RuleNode::new(KeyedRule { path: path.into(), inner }, rule.target());
        }
        let event = rule.event.as_ref().map(SmolStr::new);
        let node = node.with_guards(reset_on, fail_on);
        let (label, has_opening_step) = (rule.label.clone(), has_opening_step(rule));
        RuleNode { event, label, has_opening_step, leaves: first_leaf..self.next_leaf, ..node }
    }

    /// Compiles a part or a guard, with the fingerprint that identifies it in a migration.
    fn compile_part(&mut self, rule: &'a Rule, location: &FieldLocation<'_>) -> RuleNode {
        let fingerprint = Some(fingerprint_without_counts(rule));
        RuleNode { fingerprint, ..self.compile_node(rule, location) }
    }

    fn compile_unguarded(&mut self, rule: &'a Rule, location: &FieldLocation<'_>) -> RuleNode {
        let target = rule.target();
        let list = location.key(rule.lists().next().map_or("", |(name, _)| name));
        match rule.kind() {
            RuleVariant::Manual
            | RuleVariant::Unlocked
            | RuleVariant::Stat { .. }
            | RuleVariant::Points => RuleNode::sum(target),
            RuleVariant::Parts(parts) => {
                let part = |(index, part)| self.compile_part(part, &list.index(index));
                RuleNode::new(Parts(parts.iter().enumerate().map(part).collect()), target)
            }
            RuleVariant::Sequence(rules) => {
                let step = |(index, step)| self.compile_node(step, &list.index(index));
                let steps = rules.iter().enumerate().map(step).collect();
                let sequence = Sequence { steps, fingerprint: fingerprint_steps(rules) };
                compile_sequence(sequence, rule.within, target)
            }
            RuleVariant::Event(event) => {
                let (number, by, is_guard) = (self.next_leaf, self.by, self.guard_depth > 0);
                (self.visit)(Leaf { number, event, rule, by, is_stat: false, is_guard, location });
                self.next_leaf += 1;
                compile_measure(rule, target)
            }
        }
    }
}

/// Returns `true` if `rule` is a sequence whose first step is one event that only starts a run.
fn has_opening_step(rule: &Rule) -> bool {
    let RuleVariant::Sequence([first, rest @ ..]) = rule.kind() else { return false };
    let is_one_event = |step: &Rule| step.event.is_some() && step.target() == 1.0;
    let is_conduct = rule.fail_on.is_some() || rule.reset_on.as_deref() == Some(first);
    let is_race = rule.within.is_some() && rest.len() == 1;
    is_one_event(first) && (is_conduct || is_race || !rest.iter().any(is_one_event))
}

fn compile_measure(rule: &Rule, target: f64) -> RuleNode {
    match (rule.measure(), rule.within) {
        (Measure::Count | Measure::Sum(_), None) => RuleNode::sum(target),
        (Measure::Count | Measure::Sum(_), Some(Amount(within))) => {
            RuleNode::new(Window { within }, target)
        }
        (Measure::Max(path), _) => RuleNode::new(Counter::Max(path.into()), target),
        (Measure::Net(_), _) => RuleNode::new(Counter::Net, target),
        (Measure::Min(path), _) => RuleNode::new(Counter::Min(path.into()), target),
        (Measure::Latest(path), _) => RuleNode::new(Counter::Latest(path.into()), target),
        (Measure::Streak(path), _) => compile_streak(path, rule.grace_periods(), target),
        (Measure::Distinct(path), within) => {
            let allowlist = rule.get_listed_members();
            let allowlist =
                allowlist.map(|values| values.iter().filter_map(Scalar::from_json).collect());
            compile_set(Set { path: path.into(), allowlist }, within, target)
        }
    }
}

fn compile_streak(path: &str, grace: u32, target: f64) -> RuleNode {
    match CalendarStreak::from_path(path, grace) {
        Some(streak) => RuleNode::new(streak, target),
        None => RuleNode::new(Streak { path: path.into() }, target),
    }
}

fn compile_set(set: Set, within: Option<Amount>, target: f64) -> RuleNode {
    match within {
        None => RuleNode::new(set, target),
        Some(Amount(within)) => RuleNode::new(TimedSet { set, within }, target),
    }
}

fn compile_sequence(sequence: Sequence, within: Option<Amount>, target: f64) -> RuleNode {
    match within {
        None => RuleNode::new(sequence, target),
        Some(Amount(within)) => RuleNode::new(TimedSequence { sequence, within }, target),
    }
}

/// Rebuilds the rule of a saved state. The result is only a migration source, and is never stepped.
pub(super) fn restore_node(saved: SavedNode, next_leaf: &mut u32) -> RuleNode {
    let SavedNode { kind, target, reset_on, fail_on, fingerprint, event } = saved;
    let target = target.map_or(RuleNode::NO_TARGET, |target| target.0);
    let first_leaf = *next_leaf;
    let [reset_on, fail_on] =
        [reset_on, fail_on].map(|guard| Some(restore_node(*guard?, next_leaf)));
    let mut restore_all =
        |nodes: Vec<_>| nodes.into_iter().map(|node| restore_node(node, next_leaf)).collect();
    let node = match kind {
        SavedKind::Sum => RuleNode::sum(target),
        SavedKind::Max(path) => RuleNode::new(Counter::Max(path), target),
        SavedKind::Net => RuleNode::new(Counter::Net, target),
        SavedKind::Min(path) => RuleNode::new(Counter::Min(path), target),
        SavedKind::Latest(path) => RuleNode::new(Counter::Latest(path), target),
        SavedKind::Streak(path) => compile_streak(&path, 0, target),
        SavedKind::GraceStreak(path, grace) => compile_streak(&path, grace, target),
        SavedKind::Distinct(path) => compile_set(Set { path, allowlist: None }, None, target),
        SavedKind::TimedSum(Amount(within)) => RuleNode::new(Window { within }, target),
        SavedKind::TimedDistinct(path, within) => {
            compile_set(Set { path, allowlist: None }, Some(within), target)
        }
        SavedKind::Parts(parts) => RuleNode::new(Parts(restore_all(parts)), target),
        SavedKind::Sequence { steps, within, fingerprint } => {
            compile_sequence(Sequence { steps: restore_all(steps), fingerprint }, within, target)
        }
        SavedKind::By(path, inner) => RuleNode::new(
            KeyedRule { path, inner: Box::new(restore_node(*inner, next_leaf)) },
            target,
        ),
    };
    *next_leaf += u32::from(node.kind.children().is_empty());
    let leaves = first_leaf..*next_leaf;
    RuleNode { fingerprint, event, leaves, ..node.with_guards(reset_on, fail_on) }
}
