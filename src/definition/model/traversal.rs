//! Accessors for a rule, and visitors for its nested rules and its payload paths.

use std::time::Duration;

use serde_json::Value;

use super::grammar::FieldRole;
use crate::definition::{AchievementSet, Condition, FieldLocation, Operator, Rule, Selector, Test};

/// Accessors. [`target`](Self::target) returns the rule's `count`, `manual` or `points`.
///
/// ```
/// use laurels::Rule;
///
/// let rule = Rule::event("gold:found").amount_from("amount").count(1000);
/// assert_eq!((rule.kind_name(), rule.event_name()), ("event", Some("gold:found")));
/// assert_eq!((rule.measured(), rule.target()), (Some(("amountFrom", "amount")), 1000.0));
/// ```
impl Rule {
    /// Returns the JSON field that determines the rule's kind: `"event"`, `"all"`, `"any"`,
    /// `"sequence"`, `"unlocked"`, `"manual"`, `"stat"` or `"points"`.
    pub fn kind_name(&self) -> &'static str {
        self.iter_set_fields()
            .find(|field| field.role == FieldRole::Kind)
            .map_or("", |field| field.name)
    }

    /// Returns the event name of an `event` rule.
    pub fn event_name(&self) -> Option<&str> {
        self.event.as_deref()
    }

    /// Returns the parts of an `all` or `any`, or the steps of a `sequence`. Empty for other kinds.
    pub fn parts(&self) -> &[Self] {
        self.lists().next().map_or(&[], |(_, parts)| parts)
    }

    /// Returns the achievement ids that an `unlocked` rule lists. Empty for a
    /// [selector](Self::selector), and for other kinds.
    pub fn unlocked_ids(&self) -> &[String] {
        if let Some(AchievementSet::Ids(ids)) = &self.unlocked { ids } else { &[] }
    }

    /// Returns the selector of an `unlocked` rule that has one instead of a list.
    pub fn selector(&self) -> Option<&Selector> {
        if let Some(AchievementSet::Selector(selector)) = &self.unlocked {
            Some(selector)
        } else {
            None
        }
    }

    /// Returns the stat id of a `stat` rule.
    pub fn stat_id(&self) -> Option<&str> {
        self.stat.as_deref()
    }

    /// Returns the `key` of a `stat` rule.
    pub fn stat_key(&self) -> Option<&Value> {
        self.key.as_ref()
    }

    /// Returns the `atMost` of a `stat` rule.
    pub fn upper_limit(&self) -> Option<f64> {
        self.at_most.map(|limit| limit.0)
    }

    /// Returns the `(path, test)` entries of `filter`, sorted by path.
    pub fn filter_tests(&self) -> impl Iterator<Item = (&str, &Test)> {
        self.filter.iter().map(|(path, test)| (path.as_str(), test))
    }

    /// Returns the `conditions`.
    pub fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    /// Returns the measure's JSON field and path, such as `("maxOf", "height")`, or `None` for a
    /// plain count.
    pub fn measured(&self) -> Option<(&'static str, &str)> {
        self.measure().field()
    }

    /// Returns the `grace` of a calendar streak, which is 0 by default.
    pub fn grace_periods(&self) -> u32 {
        self.grace.unwrap_or(0)
    }

    /// Returns the `resetOn` rule.
    pub fn reset_rule(&self) -> Option<&Self> {
        self.reset_on.as_deref()
    }

    /// Returns the `failOn` rule.
    pub fn fail_rule(&self) -> Option<&Self> {
        self.fail_on.as_deref()
    }

    /// Returns the `by` path.
    pub fn by_path(&self) -> Option<&str> {
        self.by.as_deref()
    }

    /// Returns `within`, saturated at [`Duration::MAX`].
    pub fn time_limit(&self) -> Option<Duration> {
        self.within
            .map(|limit| Duration::try_from_secs_f64(limit.0 / 1000.0).unwrap_or(Duration::MAX))
    }

    /// Returns the `label`.
    pub fn label_text(&self) -> Option<&str> {
        self.label.as_deref()
    }
}

/// The kind of a valid rule.
#[derive(Clone, Copy)]
pub(crate) enum RuleVariant<'a> {
    Event(&'a str),
    /// `all` or `any`.
    Parts(&'a [Rule]),
    Sequence(&'a [Rule]),
    Unlocked,
    Manual,
    /// Without `at_most`, true if the value is at least [`Rule::target`].
    Stat {
        id: &'a str,
        key: Option<&'a Value>,
        at_most: Option<f64>,
    },
    Points,
}

/// One of the rules that [`Rule::walk`] visits.
pub(crate) struct RuleVisit<'a, 'p> {
    pub rule: &'a Rule,
    pub location: &'p FieldLocation<'p>,
    /// The `by` path that partitions the rule's events: its own, or that of an enclosing rule.
    pub by: Option<&'a str>,
}

impl Rule {
    pub(crate) fn kind(&self) -> RuleVariant<'_> {
        match self {
            Self { event: Some(name), .. } => RuleVariant::Event(name),
            Self { all: Some(parts), .. } | Self { any: Some(parts), .. } => {
                RuleVariant::Parts(parts)
            }
            Self { sequence: Some(steps), .. } => RuleVariant::Sequence(steps),
            Self { unlocked: Some(_), .. } => RuleVariant::Unlocked,
            Self { stat: Some(id), .. } => {
                RuleVariant::Stat { id, key: self.stat_key(), at_most: self.upper_limit() }
            }
            Self { points: Some(_), .. } => RuleVariant::Points,
            _ => RuleVariant::Manual,
        }
    }

    /// Returns `true` if the rule tests the player's current state and counts no events: a `stat`,
    /// `points` or `unlocked` rule, or an `all` or `any` of only those.
    pub fn is_state_rule(&self) -> bool {
        match self.kind() {
            RuleVariant::Stat { .. } | RuleVariant::Points | RuleVariant::Unlocked => true,
            RuleVariant::Parts(parts) => !parts.is_empty() && parts.iter().all(Self::is_state_rule),
            RuleVariant::Event(_) | RuleVariant::Sequence(_) | RuleVariant::Manual => false,
        }
    }

    /// Returns the value at which the rule is met. For an `atMost` rule, that is 1. So it is for
    /// a selector without a `count`, whose real target is in [`Progress`](crate::Progress).
    pub fn target(&self) -> f64 {
        let parts = self.all.as_ref().or(self.sequence.as_ref()).map(Vec::len);
        let default_target = parts.unwrap_or(self.unlocked_ids().len().max(1));
        self.count.or(self.manual).or(self.points).map_or(default_target as f64, |amount| amount.0)
    }

    /// Returns each operator in `filter`, with the path that it tests.
    pub(crate) fn operators(&self) -> impl Iterator<Item = (&str, &Operator)> {
        self.filter
            .iter()
            .flat_map(|(path, test)| test.0.iter().map(|operator| (path.as_str(), operator)))
    }

    /// Returns the `in` list that the filter applies to the `distinct` path.
    pub(crate) fn get_listed_members(&self) -> Option<&[Value]> {
        self.operators().find_map(|(path, operator)| match operator {
            Operator::In(values) if Some(path) == self.distinct.as_deref() => Some(&values[..]),
            _ => None,
        })
    }

    /// Returns the `resetOn` and `failOn` rules, with their field names.
    pub(crate) fn guards(&self) -> impl Iterator<Item = (&'static str, &Self)> {
        filter_set_fields([
            ("resetOn", self.reset_on.as_deref()),
            ("failOn", self.fail_on.as_deref()),
        ])
    }

    /// Returns the `all`, `any` and `sequence` lists, with their field names. A valid rule has at
    /// most one.
    pub(crate) fn lists(&self) -> impl Iterator<Item = (&'static str, &[Self])> {
        let lists = [("all", &self.all), ("any", &self.any), ("sequence", &self.sequence)];
        filter_set_fields(lists.map(|(name, list)| (name, list.as_deref())))
    }

    /// Visits every rule in evaluation order: `resetOn`, `failOn`, the rule itself, its parts.
    pub(crate) fn walk<'a>(&'a self, visit: &mut impl FnMut(RuleVisit<'a, '_>)) {
        self.walk_from(&FieldLocation::ROOT.key("trigger"), None, visit);
    }

    pub(super) fn walk_from<'a>(
        &'a self,
        location: &FieldLocation<'_>,
        outer_by: Option<&'a str>,
        visit: &mut impl FnMut(RuleVisit<'a, '_>),
    ) {
        for (name, guard) in self.guards() {
            guard.walk_from(&location.key(name), outer_by, visit);
        }
        let by = self.by.as_deref().or(outer_by);
        visit(RuleVisit { rule: self, location, by });
        for (name, parts) in self.lists() {
            for (index, part) in parts.iter().enumerate() {
                part.walk_from(&location.key(name).index(index), by, visit);
            }
        }
    }
}

fn filter_set_fields<T, const N: usize>(
    fields: [(&'static str, Option<T>); N],
) -> impl Iterator<Item = (&'static str, T)> {
    fields.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

/// One occurrence of a path or a formula in a rule.
pub(crate) struct PathUse<'a, 'p> {
    pub text: &'a str,
    pub purpose: PathRole<'a>,
    pub location: &'p FieldLocation<'p>,
    /// The paths of the lists whose `where` encloses this path, outermost first.
    pub lists: &'p [&'a str],
}

/// How a rule uses a path.
#[derive(Clone, Copy)]
pub(crate) enum PathRole<'a> {
    Tested(&'a Test),
    SameAs,
    /// The bound of `gt`, `gte`, `lt` or `lte`.
    Bound,
    Measure,
    By,
}

impl Rule {
    /// Visits the paths of this rule, which is at `location`, but not those of nested rules.
    pub(crate) fn for_each_path<'a>(
        &'a self,
        location: &FieldLocation<'_>,
        visit: &mut dyn FnMut(PathUse<'a, '_>),
    ) {
        let mut walker = PathWalker { lists: Vec::new(), visit };
        walker.visit_filter(&self.filter, &location.key("filter"));
        if let Some((name, path)) = self.measure().field() {
            walker.visit_path(path, PathRole::Measure, &location.key(name));
        }
        if let Some(path) = &self.by {
            walker.visit_path(path, PathRole::By, &location.key("by"));
        }
    }
}

struct PathWalker<'a, 'v> {
    lists: Vec<&'a str>,
    visit: &'v mut dyn FnMut(PathUse<'a, '_>),
}

impl<'a> PathWalker<'a, '_> {
    fn visit_path(&mut self, text: &'a str, purpose: PathRole<'a>, location: &FieldLocation<'_>) {
        (self.visit)(PathUse { text, purpose, location, lists: &self.lists });
    }

    fn visit_filter(&mut self, filter: &'a [(String, Test)], location: &FieldLocation<'_>) {
        for (path, test) in filter {
            self.visit_path(path, PathRole::Tested(test), &location.key(path));
            self.visit_test(path, test, &location.key(path));
        }
    }

    fn visit_test(&mut self, path: &'a str, test: &'a Test, location: &FieldLocation<'_>) {
        for operator in &test.0 {
            let nested = &location.key(operator.name().unwrap_or_default());
            match operator {
                Operator::SameAs(other) => self.visit_path(other, PathRole::SameAs, nested),
                Operator::Compare(_, Value::String(bound)) => {
                    self.visit_path(bound, PathRole::Bound, nested)
                }
                Operator::Not(inner) => self.visit_test(path, inner, nested),
                Operator::List { filter, size } => {
                    self.lists.push(path);
                    self.visit_filter(filter, nested);
                    self.lists.pop();
                    if let Some(size) = size {
                        self.visit_test(path, size, &location.key("size"));
                    }
                }
                _ => {}
            }
        }
    }
}
