//! One achievement or stat, compiled.

use std::ops::Range;
use std::sync::Arc;

use crate::definition::{
    Available, Definition, FieldLocation, Formula, Measure, Repeat, Rule, RuleVariant, Scope, Stat,
};
use crate::rules::{self, Counter, Leaf, RuleNode, StateRule};
use crate::time::{Cycle, Day, Season, Weekday};

/// An achievement's index in definition order, or a stat's.
pub(crate) type Index = u32;

/// An achievement, compiled. It is small, because every event that counts reads one.
#[derive(Clone)]
pub(crate) struct Trigger {
    pub source: Source,
    /// Whether it repeats or can be inactive, so that counting has more to do than add.
    pub is_conditional: bool,
    pub is_hidden: bool,
    /// Whether its rule has steps or parts, so that its bar is not `current / target`.
    pub is_composite: bool,
    /// Whether any of its state merges as a last-writer-wins register.
    pub has_register: bool,
    /// If it is a count or a sum of events with no time limit, the leaf that adds to it.
    pub sum_leaf: Option<u8>,
    /// The target of `node`, kept here so that a plain count never has to read the node.
    pub target: f64,
    pub node: Arc<RuleNode>,
    /// `None` for the many achievements that have none.
    pub constraints: Option<Arc<Constraints>>,
}

/// Where an achievement's progress comes from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Source {
    /// Events that add up. The number in the snapshot is the whole state.
    Sum,
    /// Events, through a rule that has a [`RuleState`](crate::rules::RuleState).
    Rule,
    /// The game's calls of `advance`.
    Manual,
    /// An `unlocked` list, whose count is updated as the listed ones unlock.
    Unlocks,
    /// Any other state rule. Its progress is computed when it is read.
    State,
    /// There is no trigger.
    Nothing,
}

/// An achievement's state rules and its calendar settings.
#[derive(Default)]
pub(crate) struct Constraints {
    /// The trigger, if it is a state rule.
    pub trigger: Option<StateRule>,
    pub requires: Option<StateRule>,
    pub reveal_when: Option<StateRule>,
    pub available: Option<Season>,
    pub repeat: Option<Repeat>,
    /// The periods of `repeat`, if it has any.
    pub cycle: Option<Cycle>,
    /// The index of its pool.
    pub pool: Option<Index>,
}

impl Constraints {
    pub fn state_rules(&self) -> impl Iterator<Item = &StateRule> {
        [&self.trigger, &self.requires, &self.reveal_when].into_iter().flatten()
    }
}

impl Trigger {
    /// Compiles a valid definition, and calls `visit` for each of its event rules. `index` is its
    /// own, and `pool` that of its pool.
    pub(super) fn new<'a>(
        definition: &'a Definition,
        index: Index,
        pool: Option<Index>,
        stat_index: &dyn Fn(&str) -> Option<Index>,
        visit: &mut dyn FnMut(Leaf<'a, '_>),
    ) -> Self {
        let rule = definition.trigger.as_ref();
        let state_rule = |rule: Option<&Rule>, is_reveal| {
            StateRule::compile(rule?, index, is_reveal, stat_index)
        };
        let constraints = Constraints {
            trigger: state_rule(rule, false),
            requires: state_rule(definition.requires.as_ref(), false),
            reveal_when: state_rule(definition.reveal_when.as_ref(), true),
            available: definition.available.as_ref().map(Available::to_season),
            repeat: definition.repeat,
            cycle: definition.get_cycle(),
            pool,
        };
        let node = match rule {
            Some(rule) if constraints.trigger.is_none() => rules::compile(rule, visit),
            _ => RuleNode::sum(rule.map_or(1.0, Rule::target)),
        };
        let source = match rule.map(Rule::kind) {
            None => Source::Nothing,
            Some(RuleVariant::Manual) => Source::Manual,
            Some(RuleVariant::Unlocked) if rule.and_then(Rule::selector).is_none() => {
                Source::Unlocks
            }
            Some(_) if constraints.trigger.is_some() => Source::State,
            Some(_) if node.is_plain_sum() => Source::Sum,
            Some(_) => Source::Rule,
        };
        let has_constraints = constraints.available.is_some()
            || constraints.repeat.is_some()
            || constraints.state_rules().count() > 0;
        let constraints = has_constraints.then(|| Arc::new(constraints));
        let is_sum = matches!(source, Source::Sum | Source::Rule)
            && node.counter() == Some(&Counter::Sum)
            && !node.is_timed();
        Self {
            source,
            is_conditional: is_conditional(definition),
            is_hidden: definition.hidden,
            is_composite: node.is_composite(),
            has_register: node.has_register || definition.scope == Scope::Slot,
            sum_leaf: is_sum.then(|| u8::try_from(node.last_leaf()).ok()).flatten(),
            target: node.target,
            node: Arc::new(node),
            constraints,
        }
    }

    pub fn repeat(&self) -> Option<Repeat> {
        self.constraints.as_ref()?.repeat
    }

    /// Returns the days of the period that contains `day`, if the achievement has periods.
    pub fn get_period(&self, day: Day, week_begins: Weekday) -> Option<Range<Day>> {
        Some(self.get_cycle()?.get_period(day, week_begins))
    }

    pub fn get_cycle(&self) -> Option<Cycle> {
        self.constraints.as_ref()?.cycle
    }

    /// Returns the index of its pool.
    pub fn get_pool(&self) -> Option<Index> {
        self.constraints.as_ref()?.pool
    }

    pub fn repeats_always(&self) -> bool {
        self.repeat() == Some(Repeat::Always)
    }

    pub fn is_periodic(&self) -> bool {
        self.get_cycle().is_some()
    }

    /// The trigger, if it is a state rule.
    pub fn state_rule(&self) -> Option<&StateRule> {
        self.constraints.as_ref()?.trigger.as_ref()
    }

    /// Whether a new day can change it.
    pub(super) fn depends_on_date(&self) -> bool {
        self.is_periodic()
            || self.node.is_calendar_streak()
            || self.constraints.as_ref().is_some_and(|constraints| constraints.available.is_some())
    }
}

fn is_conditional(definition: &Definition) -> bool {
    !definition.is_unconstrained() || definition.scope == Scope::Slot
}

/// Whether two achievements are plain sums to which every event adds the same, as tiers that are
/// written one by one are.
pub(super) fn have_equal_rules(a: &Definition, b: &Definition) -> bool {
    let (Some(first), Some(second)) = (&a.trigger, &b.trigger) else { return false };
    let is_plain_sum = |rule| rules::compile(rule, &mut |_| ()).is_plain_sum();
    first.event.is_some()
        && (&first.event, &first.filter) == (&second.event, &second.filter)
        && *second == Rule { count: second.count, label: second.label.clone(), ..first.clone() }
        && !(is_conditional(a) || is_conditional(b))
        && is_plain_sum(first)
        && is_plain_sum(second)
}

/// A stat, compiled.
#[derive(Clone)]
pub(crate) struct CompiledStat {
    pub definition: Arc<Stat>,
    /// Its rule without `by`, with no target.
    pub node: Arc<RuleNode>,
    /// How amounts make its value, unless it is a set or a streak.
    pub counter: Option<Counter>,
    /// Whether it has a `by`.
    pub has_keys: bool,
    /// Whether any of its state merges as a last-writer-wins register.
    pub has_register: bool,
}

impl CompiledStat {
    pub(super) fn new<'a>(stat: &'a Arc<Stat>, visit: &mut dyn FnMut(Leaf<'a, '_>)) -> Self {
        let node = rules::compile_stat(&stat.rule, visit);
        Self {
            definition: Arc::clone(stat),
            counter: node.counter().cloned(),
            has_keys: stat.rule.by.is_some(),
            has_register: node.has_register || stat.scope == Scope::Slot,
            node: Arc::new(node),
        }
    }

    /// Returns `true` if counting an event only changes its numbers.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.counter.is_some() && !self.has_register
    }

    /// Its value, and that of each key, before any event.
    pub fn get_initial_value(&self) -> Option<f64> {
        self.counter.as_ref().map_or(Some(0.0), Counter::get_initial_value)
    }

    /// Whether it adds up amounts, and so may fall short of a target by rounding.
    pub fn is_sum(&self) -> bool {
        matches!(self.definition.rule.measure(), Measure::Sum(_) | Measure::Net(_))
    }
}

/// Calls `visit` for each term of the formulas that an event rule reads.
pub(super) fn for_each_term(leaf: &Leaf<'_, '_>, mut visit: impl FnMut(&Formula)) {
    let mut search = |text: &str| {
        if let Some(formula) = Formula::parse(text) {
            formula.for_each_term(&mut |term, _| visit(term));
        }
    };
    leaf.rule.for_each_path(&FieldLocation::ROOT, &mut |path| search(path.text));
    search(leaf.by.unwrap_or_default());
}
