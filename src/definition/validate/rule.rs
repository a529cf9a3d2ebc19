//! Validation of one rule, including its filter, paths and formulas.

use serde_json::Value;

use crate::definition::model::formula::{CALENDAR_VALUES, CalendarValue, ParseOutcome, is_number};
use crate::definition::model::grammar::{
    CONFLICTS, FieldConflict, FieldOwner, FieldRole, FieldSpec, filter_by_role,
};
use crate::definition::{
    Condition, DiagnosticSubject, FieldLocation, Formula, Measure, Operator, PathUse,
    RawDiagnostics, Rule, RuleVariant, Test, find_closest_match, quote_truncated,
};
use crate::limits::{DEFINITIONS_DEPTH, FORMULA_DEPTH, RULE_DEPTH};
use crate::util::HashSet;

/// Validates one achievement or stat in isolation.
pub(crate) struct EntryValidator<'a> {
    pub subject: DiagnosticSubject,
    pub diagnostics: &'a mut RawDiagnostics,
}

/// How a rule is used, which determines the kinds that it may have.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RuleUsage {
    /// A top-level trigger, which may be of any kind.
    Trigger,
    /// The event rule of a stat.
    Stat,
    /// A `requires` or a `revealWhen`, or a part of a state rule.
    State,
    /// A guard, a step, or a sibling of rules that count events.
    Events,
}

/// The context that a rule inherits from its ancestors.
#[derive(Clone, Copy)]
struct RuleContext {
    usage: RuleUsage,
    /// The number of enclosing rules.
    depth: usize,
    has_by: bool,
    has_timed_sequence: bool,
}

const USE_REQUIRES: &str = "to count events only while it holds, move it to \"requires\"";

pub(crate) fn is_valid_trigger(rule: &Rule) -> bool {
    let mut diagnostics = RawDiagnostics::default();
    let mut validator = EntryValidator {
        subject: DiagnosticSubject::Achievement(0),
        diagnostics: &mut diagnostics,
    };
    validator.check_root_rule(rule, &FieldLocation::ROOT, RuleUsage::Trigger);
    diagnostics.is_empty()
}

impl EntryValidator<'_> {
    pub fn report(&mut self, location: &FieldLocation<'_>, message: &str) {
        self.diagnostics.add(self.subject, location, message);
    }

    pub fn report_if(&mut self, is_invalid: bool, location: &FieldLocation<'_>, message: &str) {
        if is_invalid {
            self.report(location, message);
        }
    }

    pub fn check_root_rule(&mut self, rule: &Rule, location: &FieldLocation<'_>, usage: RuleUsage) {
        let context = RuleContext { usage, depth: 0, has_by: false, has_timed_sequence: false };
        self.check_rule(rule, location, context);
    }

    pub fn check_type_and_params(
        &mut self,
        kind: &str,
        params: &Value,
        location: &FieldLocation<'_>,
    ) {
        let message = "give the name that the game registers it under";
        self.report_if(kind.is_empty(), &location.key("type"), message);
        // Pending rewards are saved, and a save that exceeds the depth limit could not be loaded.
        let message = "exceeds the nesting depth limit; flatten it";
        self.report_if(is_deeper_than(params, DEFINITIONS_DEPTH), &location.key("params"), message);
    }

    fn check_rule(&mut self, rule: &Rule, location: &FieldLocation<'_>, context: RuleContext) {
        if context.depth == RULE_DEPTH {
            let message = format!("rules nest at most {RULE_DEPTH} deep; flatten them");
            return self.report(location, &message);
        }
        let Some(kind) = self.check_kind(rule, location, context.usage) else { return };
        if let Some(message) = find_usage_error(rule, context.usage) {
            return self.report(&location.key(kind.name), &message);
        }
        self.check_fields(rule, kind, location, context.usage);
        self.check_names(rule, location);
        self.check_numbers(rule, location);
        self.check_time_limit(rule, location, context);
        self.check_grace(rule, location);
        let nested_by = "\"by\" cannot be inside another \"by\"; emit one field that combines both";
        self.report_if(rule.by.is_some() && context.has_by, &location.key("by"), nested_by);
        self.check_filter(&rule.filter, &location.key("filter"));
        rule.for_each_path(location, &mut |path| self.check_path(&path));
        for (index, Condition { kind, params, .. }) in rule.conditions.iter().enumerate() {
            self.check_type_and_params(kind, params, &location.key("conditions").index(index));
        }
        self.check_children(rule, location, context);
    }

    fn check_children(&mut self, rule: &Rule, location: &FieldLocation<'_>, context: RuleContext) {
        // A rule's `by` and `within` do not apply to its own guards.
        let mut child_context =
            RuleContext { usage: RuleUsage::Events, depth: context.depth + 1, ..context };
        for (name, guard) in rule.guards() {
            self.check_rule(guard, &location.key(name), child_context);
        }
        child_context.has_by |= rule.by.is_some();
        child_context.has_timed_sequence |= rule.sequence.is_some() && rule.within.is_some();
        if context.usage == RuleUsage::State || rule.is_state_rule() {
            child_context.usage = RuleUsage::State;
        }
        for (name, parts) in rule.lists() {
            let location = location.key(name);
            self.report_if(parts.is_empty(), &location, "the list is empty; add rules to it");
            let message = "a sequence needs two or more steps";
            self.report_if(name == "sequence" && parts.len() == 1, &location, message);
            for (index, part) in parts.iter().enumerate() {
                self.check_rule(part, &location.index(index), child_context);
            }
        }
    }

    /// Checks that `rule` has exactly one kind, and returns the field that selects it.
    fn check_kind(
        &mut self,
        rule: &Rule,
        location: &FieldLocation<'_>,
        usage: RuleUsage,
    ) -> Option<&'static FieldSpec> {
        let fix = "put each in a rule of its own inside \"all\"";
        let kind = self.check_at_most_one(rule, FieldRole::Kind, location, fix);
        if kind.is_none() && usage == RuleUsage::Stat {
            self.report(location, "a stat needs an \"event\" to count");
        } else if kind.is_none() {
            let kinds = Vec::from_iter(filter_by_role(FieldRole::Kind).map(|field| field.name));
            self.report(location, &format!("a rule needs one of {}", kinds.join(", ")));
        }
        kind
    }

    /// Checks that `rule` has only fields that its kind accepts, and none that conflict.
    fn check_fields(
        &mut self,
        rule: &Rule,
        kind: &FieldSpec,
        location: &FieldLocation<'_>,
        usage: RuleUsage,
    ) {
        self.check_at_most_one(rule, FieldRole::Measure, location, "a rule has one measure");
        let owner = if usage == RuleUsage::Stat { FieldOwner::Stat } else { kind.owners[0] };
        for field in rule.iter_set_fields().filter(|field| field.role != FieldRole::Kind) {
            if matches!(field.role, FieldRole::Modifier | FieldRole::TimeLimit)
                && rule.is_state_rule()
            {
                let message =
                    format!("a state rule takes no modifiers; remove this, or, {USE_REQUIRES}");
                self.report(&location.key(field.name), &message);
            } else if !field.owners.contains(&owner) {
                let message = format_field_error(field, owner, kind.name);
                self.report(&location.key(field.name), &message);
            }
        }
        let has_field = |name| rule.iter_set_fields().any(|field| field.name == name);
        for FieldConflict { field, with, .. } in
            CONFLICTS.iter().filter(|conflict| conflict.owner == owner)
        {
            if has_field(*field) && has_field(*with) {
                let message = format!("{field:?} does not go with {with:?}; remove it");
                self.report(&location.key(field), &message);
            }
        }
    }

    fn check_names(&mut self, rule: &Rule, location: &FieldLocation<'_>) {
        let message = "give the event's name";
        self.report_if(rule.event.as_deref() == Some(""), &location.key("event"), message);
        let message = "give the stat's id";
        self.report_if(rule.stat.as_deref() == Some(""), &location.key("stat"), message);
        let is_invalid_key = |key: &Value| key.is_null() || !is_scalar(key);
        let is_invalid = rule.key.as_ref().is_some_and(is_invalid_key);
        let message = "must be a text, a number or a boolean";
        self.report_if(is_invalid, &location.key("key"), message);
    }

    /// Returns the first field of `rule` that has `role`, and reports any others.
    fn check_at_most_one(
        &mut self,
        rule: &Rule,
        role: FieldRole,
        location: &FieldLocation<'_>,
        fix: &str,
    ) -> Option<&'static FieldSpec> {
        let mut fields = filter_by_role(role).filter(|field| (field.is_set)(rule));
        let first = fields.next()?;
        for FieldSpec { name, .. } in fields {
            let message = format!("{:?} and {name:?} cannot be in one rule; {fix}", first.name);
            self.report(&location.key(name), &message);
        }
        Some(first)
    }

    fn check_numbers(&mut self, rule: &Rule, location: &FieldLocation<'_>) {
        for (field, amount) in [
            ("count", rule.count),
            ("manual", rule.manual),
            ("points", rule.points),
            ("within", rule.within),
        ] {
            let is_invalid = amount.is_some_and(|amount| !(amount.0.is_finite() && amount.0 > 0.0));
            self.report_if(is_invalid, &location.key(field), "must be a finite number above 0");
        }
        let is_infinite = rule.at_most.is_some_and(|limit| !limit.0.is_finite());
        self.report_if(is_infinite, &location.key("atMost"), "must be a finite number");
        let id_count = (rule.unlocked.is_some() && rule.selector().is_none())
            .then(|| rule.unlocked_ids().len());
        let message = "the list is empty; add ids to it";
        self.report_if(id_count == Some(0), &location.key("unlocked"), message);
        if let Some(length @ 1..) = rule.any.as_ref().map(Vec::len).or(id_count)
            && rule.target() > length as f64
        {
            let message = format!(
                "the count is above the {length} listed, each of which counts once; lower it"
            );
            self.report(&location.key("count"), &message);
        }
    }

    fn check_grace(&mut self, rule: &Rule, location: &FieldLocation<'_>) {
        if rule.grace.is_none() || rule.event.is_none() {
            return;
        }
        let value = rule.streak_of.as_deref().and_then(Formula::parse_calendar_value);
        let message = "only a \"streakOf\" of \"calendar:day\", \"calendar:week\" or \
            \"calendar:month\" can have this; remove it";
        let is_invalid = value.and_then(CalendarValue::to_cycle).is_none();
        self.report_if(is_invalid, &location.key("grace"), message);
    }

    fn check_time_limit(
        &mut self,
        rule: &Rule,
        location: &FieldLocation<'_>,
        context: RuleContext,
    ) {
        if rule.within.is_none() {
            return;
        }
        let location = location.key("within");
        let is_single_event =
            rule.event.is_some() && rule.measure() == Measure::Count && rule.target() <= 1.0;
        let message =
            "a time limit on one event does nothing; raise the count, or use a \"sequence\"";
        self.report_if(is_single_event, &location, message);
        let message = "a timed sequence cannot be inside another; remove one limit";
        self.report_if(rule.sequence.is_some() && context.has_timed_sequence, &location, message);
    }
}

/// Returns an error message if `usage` does not allow the kind of `rule`.
fn find_usage_error(rule: &Rule, usage: RuleUsage) -> Option<String> {
    Some(match (usage, rule.kind()) {
        (RuleUsage::Trigger, _) | (RuleUsage::Stat, RuleVariant::Event(_)) => return None,
        (RuleUsage::Stat, _) => "a stat counts one kind of event; give it an event rule".to_owned(),
        (
            RuleUsage::State,
            RuleVariant::Event(_) | RuleVariant::Sequence(_) | RuleVariant::Manual,
        ) => "only a state rule can be here (stat, points, unlocked, or all or any of those); \
             count this in a stat or an achievement, and name that"
            .to_owned(),
        (RuleUsage::Events, RuleVariant::Manual) => {
            "this must be the whole trigger; make it an achievement of its own".to_owned()
        }
        (RuleUsage::Events, _) if rule.is_state_rule() => {
            format!(
                "a state rule cannot be among event rules, in a sequence or a guard; {USE_REQUIRES}"
            )
        }
        (RuleUsage::State | RuleUsage::Events, _) => return None,
    })
}

/// Returns the error message for a `field` that `owner` rejects. `kind` is the rule's kind name.
fn format_field_error(field: &FieldSpec, owner: FieldOwner, kind: &str) -> String {
    match field.role {
        _ if owner == FieldOwner::Stat => {
            "a stat cannot have this; move it to an achievement".into()
        }
        _ if field.is_stat_only() => {
            "only a stat can have this; define one in \"stats\", and read it with { \"stat\": id }"
                .into()
        }
        FieldRole::Target => format!("{kind:?} sets its own target; remove the count"),
        FieldRole::Modifier => format!("{kind:?} takes no modifiers; remove this"),
        FieldRole::TimeLimit => {
            "only an event rule or a sequence can have a time limit; move it".into()
        }
        FieldRole::StatQuery => "only a \"stat\" rule can have this; move it to one".into(),
        FieldRole::Kind
        | FieldRole::Measure
        | FieldRole::Selection
        | FieldRole::Tolerance
        | FieldRole::Label => "only an event rule can have this; move it to one".into(),
    }
}

fn is_deeper_than(value: &Value, depth: usize) -> bool {
    let is_too_deep = |inner| depth == 0 || is_deeper_than(inner, depth - 1);
    match value {
        Value::Array(items) => items.iter().any(is_too_deep),
        Value::Object(members) => members.values().any(is_too_deep),
        _ => false,
    }
}

// Filters, paths and formulas.
impl EntryValidator<'_> {
    fn check_filter(&mut self, filter: &[(String, Test)], location: &FieldLocation<'_>) {
        for (index, (path, test)) in filter.iter().enumerate() {
            // `filter` is sorted by path, so duplicates are adjacent.
            let is_duplicate = index > 0 && filter[index - 1].0 == *path;
            let message = "this path is given twice; join the tests with `and`";
            self.report_if(is_duplicate, &location.key(path), message);
            self.check_test(test, &location.key(path));
        }
    }

    fn check_path(&mut self, path: &PathUse<'_, '_>) {
        // A short string cannot exceed the depth limit, so most paths need no parsing.
        if path.text.len() < FORMULA_DEPTH && !path.text.contains("calendar:") {
            return;
        }
        let name = match Formula::classify(path.text) {
            ParseOutcome::UnknownCalendarValue(name) => name,
            ParseOutcome::TooDeep => {
                let message = format!(
                    "this formula is more than {FORMULA_DEPTH} operations deep; group a long chain \
                     in parentheses, or send the result in the payload"
                );
                return self.report(path.location, &message);
            }
            _ => return,
        };
        let names = CALENDAR_VALUES.map(|(name, _)| name);
        let fix = match find_closest_match(name, names) {
            Some(suggestion) => format!("did you mean \"calendar:{suggestion}\"?"),
            None => format!("use one of {}", names.join(", ")),
        };
        let unknown = quote_truncated(&format!("calendar:{name}"));
        self.report(path.location, &format!("{unknown} is not a calendar value; {fix}"));
    }

    fn check_test(&mut self, Test(operators): &Test, location: &FieldLocation<'_>) {
        let message = "the test is empty; give a value, or an operator such as \"gte\"";
        self.report_if(operators.is_empty(), location, message);
        for (index, operator) in operators.iter().enumerate() {
            let Some(name) = operator.name() else {
                let message = "equality cannot be joined with other tests; use `one_of`";
                self.report_if(operators.len() > 1, location, message);
                let message = r#"a list is not a test; use { "in": [ … ] } or { "has": [ … ] }"#;
                let is_list = matches!(operator, Operator::Equals(value) if !is_scalar(value));
                self.report_if(is_list, location, message);
                continue;
            };
            let (parent, location) = (location, location.key(name));
            let is_duplicate = operators[..index].iter().any(|earlier| match (earlier, operator) {
                (Operator::List { .. }, Operator::List { .. }) => true,
                _ => earlier.name() == Some(name),
            });
            self.report_if(is_duplicate, &location, "this operator is given twice; keep one");
            match operator {
                Operator::Compare(_, Value::String(text)) => {
                    self.report_if(is_number(text), &location, "write the number without quotes");
                    let message = "give a number, a path or a formula";
                    self.report_if(text.trim().is_empty(), &location, message);
                }
                Operator::Compare(_, limit) => {
                    let message = "must be a finite number, or a path or a formula as text";
                    self.report_if(!limit.is_number(), &location, message);
                }
                Operator::In(values) | Operator::Has(values) => {
                    let message = "the list is empty; add values to it";
                    self.report_if(values.is_empty(), &location, message);
                    let mut seen = HashSet::default();
                    for (index, value) in values.iter().enumerate() {
                        let location = location.index(index);
                        let message = "must be a text, a number, a boolean or null";
                        self.report_if(!is_scalar(value), &location, message);
                        let message = "is listed twice; keep one";
                        self.report_if(name == "has" && !seen.insert(value), &location, message);
                    }
                }
                Operator::Not(inner) => self.check_test(inner, &location),
                Operator::List { filter, size } => {
                    self.check_filter(filter, &location);
                    if let Some(size) = size {
                        self.check_test(size, &parent.key("size"));
                    }
                }
                _ => {}
            }
        }
    }
}

fn is_scalar(value: &Value) -> bool {
    !value.is_array() && !value.is_object()
}
