//! Lints: warnings about definitions that are valid but almost certainly unintended.

use std::cell::Cell;
use std::collections::BTreeMap;

use serde_json::Value;

use crate::definition::{
    Bound, Definition, DiagnosticSubject, Documents, FieldLocation, Formula, Measure, Operator,
    PathRole, PathUse, RawDiagnostics, Repeat, Rule, RuleVisit, Scope, Stat, Test,
    extract_shareable_counter, quote_truncated,
};
use crate::payload::Scalar;
use crate::tools::types::{
    Expectation, ExpectationKind, ExpectedField, MAX_SUGGESTIONS, format_where_hint,
    suggest_closest,
};
use crate::util::{HashMap, HashSet, json};
use crate::{Event, Unlocked};

/// Adds a warning at a field of the stat or achievement being linted.
type WarningSink<'a> = dyn FnMut(&FieldLocation<'_>, &str) + 'a;

/// The number of distinct targets on one counter at which `tiers` is suggested. Pairs are common,
/// and do not indicate that more will be added.
const MIN_TIER_COUNT: usize = 3;

pub(super) const PERMANENT_UNLOCKS_MESSAGE: &str = "these stay unlocked, so every period completes \
    this with no play; list achievements that repeat by the calendar";

pub(super) fn add_warnings(
    documents: &Documents,
    expectations: &[Expectation<'_>],
    diagnostics: &mut RawDiagnostics,
) {
    let Documents { stats, definitions, .. } = documents;
    let references = ReferenceLinter::new(stats, definitions);
    for (index, stat) in stats.iter().enumerate() {
        let warn: &mut WarningSink<'_> = &mut |location, message| {
            diagnostics.add(DiagnosticSubject::Stat(index), location, message)
        };
        stat.walk(&mut |visit| {
            references.lint_ids(&visit, warn);
            references.lint_reads_after_reset(&visit, index, warn);
            references.lint_paths(&visit, warn);
            lint_filter(&visit, warn);
            // These lints concern a rule's target, and in a stat only `resetOn` has one.
            if !std::ptr::eq(visit.rule, stat.rule()) {
                lint_guards(&visit, warn);
                lint_distinct(&visit, warn);
            }
        });
    }
    for (index, definition) in definitions.iter().enumerate() {
        let warn: &mut WarningSink<'_> = &mut |location, message| {
            diagnostics.add(DiagnosticSubject::Achievement(index), location, message)
        };
        definition.walk(&mut |visit| {
            lint_null_count(documents, DiagnosticSubject::Achievement(index), &visit, warn);
            references.lint_reads_after_reset(&visit, stats.len(), warn);
            references.lint_ids(&visit, warn);
            references.lint_paths(&visit, warn);
            lint_filter(&visit, warn);
            lint_guards(&visit, warn);
            lint_distinct(&visit, warn);
        });
        references.lint_period(definition, warn);
        references.lint_season(definition, warn);
        references.lint_requires_after_reset(definition, warn);
        if let Some(trigger) = &definition.trigger
            && definition.scope == Scope::Profile
            && !definition.repeat.is_some_and(Repeat::is_periodic)
        {
            lint_permanent_failures(trigger, &FieldLocation::ROOT.key("trigger"), warn);
        }
    }
    documents.sources.report_unresolved_placeholders(diagnostics);
    lint_tiers(documents, diagnostics);
    lint_lists(expectations, diagnostics);
}

fn lint_null_count(
    documents: &Documents,
    subject: DiagnosticSubject,
    RuleVisit { rule, location, .. }: &RuleVisit<'_, '_>,
    warn: &mut WarningSink<'_>,
) {
    // For a `distinct` with an `in` list, `lint_distinct` suggests a more precise count.
    if rule.count.is_none()
        && rule.get_listed_members().is_none()
        && documents.sources.is_explicit_null(subject, &location.key("count"))
    {
        let message = format!(
            "null is read as no count, so the target is {}; give a number, or remove it",
            rule.target()
        );
        warn(&location.key("count"), &message);
    }
}

/// Warns about separately defined achievements whose triggers differ only in their target.
fn lint_tiers(documents: &Documents, diagnostics: &mut RawDiagnostics) {
    let mut groups = BTreeMap::<_, Vec<(usize, u64)>>::new();
    for (index, definition) in documents.definitions.iter().enumerate() {
        if let (Some(counter), Some(trigger)) =
            (extract_shareable_counter(definition), &definition.trigger)
            && !documents.sources.is_generated(DiagnosticSubject::Achievement(index))
        {
            let group = groups.entry(json::to_string(&(counter, definition.scope))).or_default();
            group.push((index, trigger.target().to_bits()));
        }
    }
    for group in groups.values() {
        if HashSet::<_>::from_iter(group.iter().map(|(_, target)| target)).len() >= MIN_TIER_COUNT {
            let message = format!(
                "{} achievements count this separately, so one that is added later would start \
                 from 0; write them as \"tiers\", or have them read one stat",
                group.len()
            );
            let subject = DiagnosticSubject::Achievement(group[0].0);
            diagnostics.add(subject, &FieldLocation::ROOT.key("trigger"), &message);
        }
    }
}

/// Warns about filter tests that need a `where`, on a path that another rule treats as a list.
fn lint_lists(expectations: &[Expectation<'_>], diagnostics: &mut RawDiagnostics) {
    let mut lists = HashSet::default();
    for expected in expectations {
        if let ExpectationKind::Field(field @ ExpectedField { is_list: true, .. }) = &expected.kind
        {
            lists.insert((expected.event, field.full_path()));
        }
    }
    for expected in expectations {
        if let ExpectationKind::NotList(path) = expected.kind
            && lists.contains(&(expected.event, path.to_owned()))
        {
            expected.report([format_where_hint(path)], diagnostics);
        }
    }
}

/// Lints the names in a rule, and its references to stats and achievements. The maps are keyed by
/// current and former ids.
struct ReferenceLinter<'a> {
    /// Each stat, with its index in evaluation order.
    stats: HashMap<&'a str, (usize, &'a Stat)>,
    achievements: HashMap<&'a str, &'a Definition>,
    /// The number of similar-id searches requested so far.
    search_count: Cell<usize>,
}

impl<'a> ReferenceLinter<'a> {
    fn new(stats: &'a [Stat], definitions: &'a [Definition]) -> Self {
        let (mut stats_by_id, mut achievements) = (HashMap::default(), HashMap::default());
        for (index, stat) in stats.iter().enumerate() {
            stats_by_id.extend(stat.iter_ids().map(|id| (id, (index, stat))));
        }
        for definition in definitions {
            achievements.extend(definition.iter_ids().map(|id| (id, definition)));
        }
        Self { stats: stats_by_id, achievements, search_count: Cell::new(0) }
    }

    /// Warns about undefined achievement ids, and about former ids in a filter on the unlock event.
    fn lint_ids(&self, visit: &RuleVisit<'_, '_>, warn: &mut WarningSink<'_>) {
        let RuleVisit { rule, location, .. } = visit;
        for (index, id) in rule.unlocked_ids().iter().enumerate() {
            if !self.achievements.contains_key(id.as_str()) {
                warn(&location.key("unlocked").index(index), &self.describe_unknown_id(id));
            }
        }
        if rule.event.as_deref() != Some(Unlocked::NAME) {
            return;
        }
        for (path, test) in rule.filter.iter().filter(|(path, _)| path == "achievementId") {
            for id in test.collect_equality_values().into_iter().filter_map(Value::as_str) {
                let message = match self.achievements.get(id) {
                    None => self.describe_unknown_id(id),
                    Some(definition) if definition.id == id => continue,
                    Some(definition) => {
                        format!(
                            "{} is now announced as {}",
                            quote_truncated(id),
                            quote_truncated(&definition.id)
                        )
                    }
                };
                warn(&location.key("filter").key(path), &message);
            }
        }
    }

    fn describe_unknown_id(&self, id: &str) -> String {
        self.search_count.update(|count| count + 1);
        let hint = (self.search_count.get() <= MAX_SUGGESTIONS)
            .then(|| suggest_closest(id, self.achievements.keys().copied()));
        format!("no achievement has the id {}{}", quote_truncated(id), hint.unwrap_or_default())
    }

    fn parse_formula(&self, text: &str) -> Option<Formula> {
        Formula::parse_with_stats(text, |id| self.stats.contains_key(id))
    }

    /// Warns about a rule that reads a stat which the rule's own event has just reset.
    /// `earlier_stat_count` is the number of stats that process an event before the rule.
    fn lint_reads_after_reset(
        &self,
        RuleVisit { rule, location, .. }: &RuleVisit<'_, '_>,
        earlier_stat_count: usize,
        warn: &mut WarningSink<'_>,
    ) {
        rule.for_each_path(location, &mut |path| {
            let Some(formula) = self.parse_formula(path.text) else { return };
            formula.for_each_term(&mut |term, _| {
                if let Formula::Stat(id) = term
                    && let Some((index, stat)) = self.stats.get(id.as_str())
                    && *index < earlier_stat_count
                    && is_reset_by(stat, rule)
                {
                    warn(path.location, &describe_read_after_reset(stat));
                }
            });
        });
    }

    /// Warns about a `requires` on a stat that is reset by an event which the trigger requires.
    fn lint_requires_after_reset(&self, definition: &Definition, warn: &mut WarningSink<'_>) {
        let (Some(requires), Some(trigger)) = (&definition.requires, &definition.trigger) else {
            return;
        };
        if let Some((_, stat)) = requires.stat_id().and_then(|id| self.stats.get(id))
            && any_required_rule(trigger, &|required| is_reset_by(stat, required))
            // An `atMost` can be intentional: the first step of a run may require a zero count.
            && (trigger.event.is_some() || requires.at_most.is_none())
        {
            warn(
                &FieldLocation::ROOT.key("requires").key("stat"),
                &describe_read_after_reset(stat),
            );
        }
    }

    /// Warns about surrounding whitespace, malformed formulas and undefined stats in those.
    fn lint_paths(&self, visit: &RuleVisit<'_, '_>, warn: &mut WarningSink<'_>) {
        let RuleVisit { rule, location, .. } = visit;
        if let Some(name) = &rule.event {
            lint_whitespace(name, location, warn);
        }
        rule.for_each_path(location, &mut |path| {
            if Formula::is_likely_typo(path.text) {
                let message = format!(
                    "{} looks like a formula, but all or part of it is read as a path; check its \
                     brackets, and put spaces around each + - * / %",
                    quote_truncated(path.text)
                );
                warn(path.location, &message);
            }
            let Some(formula) = self.parse_formula(path.text) else {
                return lint_whitespace(path.text, location, warn);
            };
            formula.for_each_term(&mut |term, _| {
                if let Some(id) = term.get_stat_id()
                    && !self.stats.contains_key(id)
                {
                    let message = format!(
                        "no stat has the id {}; define it, unless this is a key of the payload",
                        quote_truncated(id)
                    );
                    warn(path.location, &message);
                }
            });
        });
    }

    /// Warns about a periodic achievement that permanent unlocks complete in every period.
    fn lint_period(&self, definition: &Definition, warn: &mut WarningSink<'_>) {
        let is_periodic =
            |definition: &Definition| definition.repeat.is_some_and(Repeat::is_periodic);
        let Some(trigger) = definition.trigger.as_ref().filter(|_| is_periodic(definition)) else {
            return;
        };
        let listed_definitions =
            trigger.unlocked_ids().iter().filter_map(|id| self.achievements.get(id.as_str()));
        let permanent_count = listed_definitions.filter(|d| !is_periodic(d)).count();
        if permanent_count as f64 >= trigger.target() {
            warn(&FieldLocation::ROOT.key("trigger").key("unlocked"), PERMANENT_UNLOCKS_MESSAGE);
        }
    }

    /// Warns about a seasonal achievement that reads a stat which also counts before the season.
    fn lint_season(&self, definition: &Definition, warn: &mut WarningSink<'_>) {
        let (Some(_), Some(trigger)) = (&definition.available, &definition.trigger) else { return };
        trigger.walk(&mut |RuleVisit { rule, location, .. }| {
            if let Some((_, stat)) = rule.stat_id().and_then(|id| self.stats.get(id))
                && is_lifetime(stat)
            {
                let message = format!(
                    "{} also counts outside the \"available\" days, so earlier play meets this; \
                     count the events in the trigger",
                    quote_truncated(&stat.id)
                );
                warn(&location.key("stat"), &message);
            }
        });
    }
}

fn is_reset_by(stat: &Stat, rule: &Rule) -> bool {
    stat.rule.reset_rule().is_some_and(|guard| is_triggered_by(guard, rule))
}

fn describe_read_after_reset(stat: &Stat) -> String {
    format!(
        "the event resets the stat {} before this reads it; reset the stat when a run starts, \
         rather than when it ends",
        quote_truncated(&stat.id)
    )
}

/// Returns `true` if `stat` accumulates over all past play, instead of holding a current value.
fn is_lifetime(stat: &Stat) -> bool {
    stat.scope != Scope::Session
        && stat.rule.reset_on.is_none()
        && !matches!(stat.rule.measure(), Measure::Latest(_) | Measure::Streak(_))
}

fn lint_whitespace(name: &str, location: &FieldLocation<'_>, warn: &mut WarningSink<'_>) {
    if name.trim() != name {
        let message =
            format!("{} has space around it, so events must too; remove it", quote_truncated(name));
        warn(location, &message);
    }
}

fn lint_filter(RuleVisit { rule, location, .. }: &RuleVisit<'_, '_>, warn: &mut WarningSink<'_>) {
    rule.for_each_path(location, &mut |PathUse { purpose, location, .. }| {
        let PathRole::Tested(test) = purpose else { return };
        if is_empty_range(test) {
            warn(location, "no number can pass this range; check its bounds");
        }
        if let [Operator::Equals(Value::String(text))] = &test.0[..]
            && text.starts_with(['<', '>'])
            && text.trim_start_matches(['<', '>', '=', ' ']).parse::<f64>().is_ok()
        {
            warn(location, "this asks for that very text; compare with { \"gte\": n }");
        }
    });
}

fn lint_distinct(RuleVisit { rule, location, by }: &RuleVisit<'_, '_>, warn: &mut WarningSink<'_>) {
    let Some(path) = rule.distinct.as_deref() else { return };
    if Some(path) == *by {
        warn(&location.key("distinct"), "\"by\" has the same path, so each key sees one value");
    }
    let has_one_value =
        rule.operators().any(|(other, test)| other == path && matches!(test, Operator::Equals(_)));
    let listed_count =
        rule.get_listed_members().map(|members| HashSet::<_>::from_iter(members).len());
    match listed_count.or(has_one_value.then_some(1)) {
        Some(value_count) if rule.target() > value_count as f64 => {
            let message = format!("the filter accepts only {value_count}; lower the count");
            warn(&location.key("count"), &message);
        }
        Some(value_count @ 2..) if rule.count.is_none() => {
            let message = format!("any one of these values meets it; add \"count\": {value_count}");
            warn(location, &message);
        }
        _ => {}
    }
}

fn is_empty_range(Test(operators): &Test) -> bool {
    let bounds = || {
        operators.iter().filter_map(|operator| match operator {
            Operator::Compare(bound, limit) if limit.is_number() => {
                Some((*bound, Scalar::from_json(limit)?))
            }
            _ => None,
        })
    };
    bounds().any(|(lower, low)| {
        bounds().any(|(upper, high)| match (lower, upper, low.compare(&high)) {
            (Bound::Gte, Bound::Lte, Some(order)) => order.is_gt(),
            (Bound::Gt | Bound::Gte, Bound::Lt | Bound::Lte, Some(order)) => order.is_ge(),
            _ => false,
        })
    })
}

/// Warns about a `resetOn` or `failOn` that is always triggered by an event that its rule requires.
fn lint_guards(RuleVisit { rule, location, .. }: &RuleVisit<'_, '_>, warn: &mut WarningSink<'_>) {
    let is_always_triggered =
        |guard: &Rule, rule: &Rule| any_required_rule(rule, &|r| is_triggered_by(guard, r));
    let unguarded = || Rule { reset_on: None, fail_on: None, ..(*rule).clone() };
    if let Some(guard) = rule.fail_on.as_deref()
        && (is_always_triggered(guard, rule) || *guard == unguarded())
    {
        warn(&location.key("failOn"), "an event that this rule needs fails it first; narrow this");
    }
    // The resetting event also counts, so a reset only blocks a rule that needs an earlier event.
    let loses_progress = |guard: &Rule, required: &Rule| {
        let needs_multiple_events = required.measure() == Measure::Count && required.target() > 1.0;
        let mut later_steps = required.sequence.iter().flatten().skip(1);
        (needs_multiple_events && is_triggered_by(guard, required))
            || later_steps.any(|step| is_always_triggered(guard, step))
    };
    if let Some(guard) = rule.reset_on.as_deref()
        && any_required_rule(rule, &|required| loses_progress(guard, required))
    {
        let message = "an event that this rule needs resets it first; narrow this";
        warn(&location.key("resetOn"), message);
    }
}

/// Warns about each `failOn` in `rule` that no enclosing `resetOn` clears.
fn lint_permanent_failures(rule: &Rule, location: &FieldLocation<'_>, warn: &mut WarningSink<'_>) {
    if rule.reset_on.is_some() {
        return;
    }
    if rule.fail_on.is_some() {
        let message = "nothing resets this, so one slip fails it for ever; add a \"resetOn\" for a \
            new run, or use \"scope\": \"slot\"";
        warn(&location.key("failOn"), message);
    }
    // Under `by` or `within`, a failure affects only one key or one attempt.
    if rule.by.is_some() || rule.within.is_some() {
        return;
    }
    for (name, parts) in rule.lists() {
        for (index, part) in parts.iter().enumerate() {
            lint_permanent_failures(part, &location.key(name).index(index), warn);
        }
    }
}

/// Returns `true` if `predicate` holds for `rule`, or for a nested `all` or `sequence` part.
fn any_required_rule(rule: &Rule, predicate: &dyn Fn(&Rule) -> bool) -> bool {
    let mut parts = rule.all.iter().chain(&rule.sequence).flatten();
    predicate(rule) || parts.any(|part| any_required_rule(part, predicate))
}

/// Returns `true` if any single event that matches `rule` satisfies `guard`.
fn is_triggered_by(guard: &Rule, rule: &Rule) -> bool {
    if guard.target() > 1.0 || guard.by.is_some() || guard.guards().count() > 0 {
        return false;
    }
    if let Some(parts) = &guard.any {
        return parts.iter().any(|part| is_triggered_by(part, rule));
    }
    guard.measure() == Measure::Count && subsumes(guard, rule)
}

/// Returns `true` if every event that matches `specific` provably matches `general`.
pub(super) fn subsumes(general: &Rule, specific: &Rule) -> bool {
    let is_implied = |(path, conclusion): (&str, &Operator)| {
        specific.operators().any(|(other, premise)| other == path && implies(premise, conclusion))
    };
    general.event.is_some()
        && general.event == specific.event
        && general.operators().all(is_implied)
        && general.conditions.iter().all(|condition| specific.conditions.contains(condition))
}

fn implies(premise: &Operator, conclusion: &Operator) -> bool {
    match (premise, conclusion) {
        (Operator::Equals(value), Operator::In(values)) => values.contains(value),
        (Operator::In(subset), Operator::In(superset)) => {
            let superset = HashSet::<_>::from_iter(superset);
            subset.iter().all(|value| superset.contains(value))
        }
        _ => premise == conclusion,
    }
}
