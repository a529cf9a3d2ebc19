//! The events, fields and field types that definitions require of a log or of the game's types.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::definition::{
    Definition, DiagnosticSubject, Formula, Operator, OwnedLocation, PathRole, RawDiagnostic,
    RawDiagnostics, Rule, RuleVariant, RuleVisit, Stat, Test, quote_truncated,
};
use crate::payload::{Field, Scalar, parse_list_index};
use crate::util::HashMap;

/// One requirement of a rule on one event.
pub struct Expectation<'a> {
    pub event: &'a str,
    pub kind: ExpectationKind<'a>,
    subject: DiagnosticSubject,
    /// The path of the requirement within the definition.
    steps: OwnedLocation,
}

pub enum ExpectationKind<'a> {
    /// The event exists.
    Event,
    Field(ExpectedField<'a>),
    /// Multiple filter tests have this parent path, so it must be a single object.
    NotList(&'a str),
}

#[derive(Clone, Default)]
pub struct ExpectedField<'a> {
    /// The paths of the lists whose `where` encloses the field, outermost first.
    pub lists: Vec<&'a str>,
    pub path: String,
    /// The accepted types. Empty means any type.
    pub types: Vec<FieldType>,
    /// The literals that the field is compared with.
    pub values: Vec<&'a Value>,
    /// Whether the field is tested with `where` or `size`.
    pub is_list: bool,
    pub may_be_absent: bool,
    /// The paths that take precedence over a formula's term if the payload has them: the formula's
    /// source text, and a key such as `crit%dmg` that includes the term. Empty outside a formula.
    pub overriding_paths: Vec<String>,
}

impl Expectation<'_> {
    pub fn report(&self, messages: impl IntoIterator<Item = String>, sink: &mut RawDiagnostics) {
        for message in messages {
            let steps = self.steps.clone();
            sink.add_with(|| RawDiagnostic { subject: self.subject, steps, message, offset: None });
        }
    }
}

impl<'a> ExpectedField<'a> {
    /// Returns the path from the payload's root.
    pub fn full_path(&self) -> String {
        self.qualify_path(&self.path)
    }

    pub fn qualify_path(&self, path: &str) -> String {
        [&self.lists[..], &[path]].concat().join(".")
    }

    /// Returns one field per path term if `text` is a formula, or else the field at `text`.
    fn expand_formula(self, text: &'a str) -> Vec<Self> {
        let Some(formula) = Formula::parse(text) else {
            return vec![Self { path: text.to_owned(), ..self }];
        };
        let mut unsplit_keys = Vec::new();
        if let Some(unsplit) = Formula::parse_unsplit(text) {
            unsplit.for_each_term(&mut |term, _| match term {
                Formula::Path(key) if key.contains('%') => unsplit_keys.push(key.clone()),
                _ => {}
            });
        }
        let mut fields = Vec::new();
        formula.for_each_term(&mut |term, may_be_absent| {
            if let Formula::Path(path) = term {
                let keys = unsplit_keys.iter().filter(|key| key.contains(path)).cloned();
                fields.push(Self {
                    lists: self.lists.clone(),
                    path: path.clone(),
                    types: vec![FieldType::Number],
                    may_be_absent,
                    overriding_paths: keys.chain([text.to_owned()]).collect(),
                    ..Self::default()
                });
            }
        });
        fields
    }
}

pub fn format_where_hint(list: &str) -> String {
    format!(
        "{} is a list, so different members can pass these tests; to ask them of one member, put \
         them in a \"where\"",
        quote_truncated(list)
    )
}

/// Returns the expectations of every rule in `stats` and `definitions`.
pub fn collect_expectations<'a>(
    stats: impl Iterator<Item = &'a Stat>,
    definitions: impl Iterator<Item = &'a Definition>,
) -> Vec<Expectation<'a>> {
    let mut collector = ExpectationCollector::default();
    for (index, stat) in stats.enumerate() {
        collector.stats.extend(stat.iter_ids().map(|id| (id, stat.rule())));
        stat.walk(&mut |visit| collector.visit(DiagnosticSubject::Stat(index), visit));
    }
    for (index, definition) in definitions.enumerate() {
        definition.walk(&mut |visit| collector.visit(DiagnosticSubject::Achievement(index), visit));
    }
    collector.expectations
}

#[derive(Default)]
struct ExpectationCollector<'a> {
    expectations: Vec<Expectation<'a>>,
    stats: HashMap<&'a str, &'a Rule>,
    /// The path of the most recently visited `by`.
    last_by: OwnedLocation,
}

impl<'a> ExpectationCollector<'a> {
    fn visit(&mut self, subject: DiagnosticSubject, visit: RuleVisit<'a, '_>) {
        let RuleVisit { rule, location, by } = visit;
        // `by` cannot be nested, so the most recently visited one applies.
        if rule.by.is_some() {
            self.last_by = location.key("by").steps();
        }
        let event = match rule.kind() {
            RuleVariant::Event(event) => event,
            RuleVariant::Stat { id, key: Some(key), .. } => {
                // `key` must be a value of the stat's `by` field.
                if let Some(Rule { event: Some(event), by: Some(by), .. }) =
                    self.stats.get(id).copied()
                {
                    let mut field =
                        ExpectedField { path: by.clone(), values: vec![key], ..Default::default() };
                    // A missing field is reported on the stat itself.
                    field.may_be_absent = true;
                    let (kind, steps) =
                        (ExpectationKind::Field(field), location.key("key").steps());
                    self.expectations.push(Expectation { event, kind, subject, steps });
                }
                return;
            }
            _ => return,
        };
        let mut expect =
            |steps, kind| self.expectations.push(Expectation { event, kind, subject, steps });
        expect(location.key("event").steps(), ExpectationKind::Event);
        rule.for_each_path(location, &mut |path| {
            let mut field = ExpectedField { lists: path.lists.to_vec(), ..Default::default() };
            field.types = match path.purpose {
                PathRole::Tested(test) => {
                    field.values = test.collect_equality_values();
                    field.is_list = test.0.iter().any(|op| matches!(op, Operator::List { .. }));
                    FieldType::from_test(test)
                }
                PathRole::SameAs => SCALAR_TYPES.into(),
                PathRole::Measure if rule.distinct.is_some() => [SCALAR_TYPES, LIST_TYPES].concat(),
                PathRole::Measure | PathRole::Bound => vec![FieldType::Number],
                PathRole::By => return,
            };
            for field in field.expand_formula(path.text) {
                expect(path.location.steps(), ExpectationKind::Field(field));
            }
        });
        if let Some(path) = by {
            for field in (ExpectedField { types: SCALAR_TYPES.into(), ..Default::default() })
                .expand_formula(path)
            {
                expect(self.last_by.clone(), ExpectationKind::Field(field));
            }
        }
        for parent in find_shared_parents(rule) {
            expect(location.key("filter").steps(), ExpectationKind::NotList(parent));
        }
    }
}

/// Returns each path that is the direct parent of two or more filter paths in `rule` that end in
/// a key.
fn find_shared_parents(rule: &Rule) -> impl Iterator<Item = &str> {
    let mut test_counts = BTreeMap::<&str, usize>::new();
    let paths = rule.filter.iter().filter_map(|(path, _)| path.rsplit_once('.'));
    for (parent, _) in paths.filter(|(_, key)| parse_list_index(key).is_none()) {
        *test_counts.entry(parent).or_default() += 1;
    }
    test_counts.into_iter().filter(|(_, count)| *count > 1).map(|(parent, _)| parent)
}

/// The type of a payload field, at the granularity that rules distinguish.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FieldType {
    String,
    Number,
    Boolean,
    StringList,
    NumberList,
    BooleanList,
    Object,
    Null,
}

pub const SCALAR_TYPES: [FieldType; 3] = [FieldType::String, FieldType::Number, FieldType::Boolean];
pub const LIST_TYPES: [FieldType; 3] =
    [FieldType::StringList, FieldType::NumberList, FieldType::BooleanList];

impl FieldType {
    /// Returns `None` for a list with no string, number or boolean item.
    pub fn from_field(field: Field<'_>) -> Option<Self> {
        Some(match field {
            Field::Missing | Field::One(Scalar::Null) => Self::Null,
            Field::One(Scalar::String(_)) => Self::String,
            Field::One(Scalar::Bool(_)) => Self::Boolean,
            Field::One(_) => Self::Number,
            Field::List(list) => {
                list.iter().find_map(|item| Self::from_field(Field::One(item))?.to_list_type())?
            }
            Field::Object => Self::Object,
        })
    }

    /// Returns the type of a list of `self`, or `None` if `self` is not in [`SCALAR_TYPES`].
    pub fn to_list_type(self) -> Option<Self> {
        SCALAR_TYPES
            .into_iter()
            .zip(LIST_TYPES)
            .find_map(|(scalar, list)| (scalar == self).then_some(list))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::String => "text",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::StringList => "a list of text",
            Self::NumberList => "a list of numbers",
            Self::BooleanList => "a list of booleans",
            Self::Object => "object",
            Self::Null => "null",
        }
    }

    /// Returns the types that the operators of a test apply to.
    pub fn from_test(Test(operators): &Test) -> Vec<Self> {
        let from_json =
            |value: &Value| Self::from_field(Field::One(Scalar::from_json(value)?.borrowed()));
        let types = operators.iter().flat_map(|operator| match operator {
            Operator::Equals(Value::Null) | Operator::Exists(_) | Operator::List { .. } => {
                Vec::new()
            }
            Operator::Equals(value) => Vec::from_iter(from_json(value)),
            Operator::In(values) => values
                .iter()
                .filter_map(from_json)
                .flat_map(|scalar| [Some(scalar), scalar.to_list_type()])
                .flatten()
                .collect(),
            Operator::Compare(..) => vec![Self::Number],
            Operator::Has(values) => {
                values.iter().filter_map(|value| from_json(value)?.to_list_type()).collect()
            }
            Operator::Prefix(_) | Operator::Suffix(_) => vec![Self::String],
            Operator::SameAs(_) => SCALAR_TYPES.into(),
            Operator::Not(inner) => Self::from_test(inner),
        });
        types.collect()
    }
}

/// Formats `field` with its type, so that `"3"` and `3` are distinguishable.
pub fn describe_field(field: Field<'_>) -> String {
    match field {
        Field::Missing => "no such field".to_owned(),
        Field::Object => "an object".to_owned(),
        Field::One(Scalar::String(text)) => {
            let prefix: String = text.chars().take(60).collect();
            let is_numeric = text.trim().parse::<f64>().is_ok_and(f64::is_finite);
            format!(
                "the text {prefix:?}{}",
                if is_numeric { " (a number sent as text)" } else { "" }
            )
        }
        Field::One(number) if number.as_f64().is_some() => {
            format!("the number {}", number.to_json())
        }
        Field::One(other) => other.to_json().to_string(),
        Field::List(list) => {
            format!("the list {}", Value::from_iter(list.iter().take(8).map(|item| item.to_json())))
        }
    }
}
