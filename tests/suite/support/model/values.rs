//! Paths, formulas, tests and measures.

use std::collections::BTreeSet;

use laurels::{Value, json};

/// JSON has no infinity, so the largest number stands for it.
const INFINITY: f64 = f64::MAX;

#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub name: &'a str,
    pub payload: &'a Value,
    /// The `stat:`, `previous:` and `calendar:` values.
    pub variables: &'a Value,
    pub now: u64,
    /// `false` if only guards handle the event.
    pub counts: bool,
}

/// Equal scalars give equal text.
pub fn to_key(value: &Value) -> Option<String> {
    let scalar = value.is_string() || value.is_boolean();
    let number = value.as_f64().map(|number| (number + 0.0).to_string());
    number.or_else(|| scalar.then(|| value.to_string()))
}

fn list_members(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_else(|| vec![value.clone()])
}

/// Splits a formula at the last of these operators that is outside all parentheses.
fn split_formula<'a>(text: &'a str, operators: &[&'a str]) -> Option<(&'a str, &'a str, &'a str)> {
    let is_outside = |at: usize| text[..at].matches('(').count() == text[..at].matches(')').count();
    let found = operators.iter().copied().flat_map(|operator| text.match_indices(operator));
    let (at, operator) = found.filter(|(at, _)| is_outside(*at)).max()?;
    Some((&text[..at], operator, &text[at + operator.len()..]))
}

impl Event<'_> {
    /// Returns the value of the path or formula `text`, or null. The generator puts spaces around
    /// each operator.
    pub fn read_field(&self, text: &str) -> Value {
        if text.contains([' ', '?']) {
            return json!(self.read_number(text).map(|number| number.clamp(-INFINITY, INFINITY)));
        }
        let found = text.split('.').try_fold(self.payload, |at, key| match key.parse::<usize>() {
            Ok(index) => at.get(index),
            Err(_) => at.get(key),
        });
        found.unwrap_or(&self.variables[text]).clone()
    }

    fn read_number(&self, text: &str) -> Option<f64> {
        let operation = split_formula(text, &[" + ", " - "])
            .or_else(|| split_formula(text, &[" * ", " / ", " % "]));
        if let Some((left, operator, right)) = operation {
            let (a, b) = (self.read_number(left)?, self.read_number(right)?);
            return Some(match operator {
                " + " => a + b,
                " - " => a - b,
                " * " => a * b,
                " / " => a / b,
                _ => (b != 0.0).then(|| a - b * (a / b).floor())?,
            });
        }
        if let Some(inside) = text.strip_prefix('(') {
            return self.read_number(inside.strip_suffix(')').unwrap());
        }
        match text.strip_suffix('?') {
            Some(term) => self.read_number(term).or(Some(0.0)),
            None => text.parse().ok().or_else(|| self.read_field(text).as_f64()),
        }
    }

    fn passes_filter(&self, filter: &Value) -> bool {
        let mut tests = filter.as_object().into_iter().flatten();
        tests.all(|(path, test)| self.passes(test, &self.read_field(path)))
    }

    fn passes(&self, test: &Value, field: &Value) -> bool {
        let equal = |a: &Value, b: &Value| to_key(a).is_some() && to_key(a) == to_key(b);
        let Some(operators) = test.as_object() else { return equal(test, field) };
        let length = field.as_array().map(|list| {
            let is_expected = |payload| Event { payload, ..*self }.passes_filter(&test["where"]);
            list.iter().filter(|member| is_expected(member)).count()
        });
        operators.iter().all(|(operator, operand)| {
            let (text, word) = (field.as_str(), operand.as_str());
            let bound =
                || word.map_or(operand.as_f64(), |formula| self.read_field(formula).as_f64());
            let numbers = || field.as_f64().zip(bound());
            match operator.as_str() {
                "gt" => numbers().is_some_and(|(a, b)| a > b),
                "gte" => numbers().is_some_and(|(a, b)| a >= b),
                "lt" => numbers().is_some_and(|(a, b)| a < b),
                "lte" => numbers().is_some_and(|(a, b)| a <= b),
                "in" => list_members(field)
                    .iter()
                    .any(|a| list_members(operand).iter().any(|b| equal(a, b))),
                "has" => field.is_array() && list_members(field).iter().any(|a| equal(a, operand)),
                "prefix" => text.is_some_and(|text| text.starts_with(word.unwrap())),
                "suffix" => text.is_some_and(|text| text.ends_with(word.unwrap())),
                "sameAs" => equal(field, &self.read_field(word.unwrap())),
                "exists" => *operand != field.is_null(),
                "not" => !self.passes(operand, field),
                "where" => length > Some(0) || operators.contains_key("size"),
                "size" => length.is_some_and(|length| self.passes(operand, &json!(length))),
                other => panic!("the generator makes no {other}"),
            }
        })
    }

    /// Returns the amounts or members that the event contributes to `rule`, an event rule or a
    /// stat.
    pub fn extract_values(&self, rule: &Value) -> Vec<Value> {
        if rule["event"] != self.name || !self.passes_filter(&rule["filter"]) {
            return Vec::new();
        }
        let Some((measure, path)) = get_measure(rule) else { return vec![json!(1)] };
        let field = self.read_field(path);
        if measure == "distinct" {
            let list = rule["filter"][path]["in"].as_array();
            let counts =
                |m: &Value| to_key(m).is_some() && list.is_none_or(|list| list.contains(m));
            return list_members(&field).into_iter().filter(counts).collect();
        }
        let is_taken = |number: f64| match measure {
            "amountFrom" => number > 0.0,
            "streakOf" => number.fract() == 0.0,
            _ => true,
        };
        let number = field.as_f64().filter(|n| n.abs() < INFINITY && is_taken(*n));
        Vec::from_iter(number.map(Value::from))
    }
}

/// A rule's measure and its path. A plain count has none.
pub fn get_measure(rule: &Value) -> Option<(&'static str, &str)> {
    ["amountFrom", "netOf", "maxOf", "minOf", "latest", "distinct", "streakOf"]
        .into_iter()
        .find_map(|measure| Some((measure, rule[measure].as_str()?)))
}

/// Aggregates the `counted` values by the measure of `rule`.
pub fn aggregate<'a>(
    rule: &Value,
    counted: impl Iterator<Item = &'a Value> + Clone,
) -> Option<f64> {
    let numbers = counted.clone().filter_map(Value::as_f64);
    match get_measure(rule).map(|(measure, _)| measure) {
        Some("distinct") => Some(BTreeSet::from_iter(counted.map(to_key)).len() as f64),
        Some("maxOf") => numbers.reduce(f64::max),
        Some("minOf") => numbers.reduce(f64::min),
        Some("latest") => numbers.last(),
        Some("streakOf") => {
            let mut numbers = Vec::from_iter(numbers);
            numbers.dedup();
            let last_run =
                numbers.chunk_by(|a, b| a < b && is_within_grace(rule, *a, *b)).next_back();
            Some(last_run.map_or(0, <[f64]>::len) as f64)
        }
        _ => Some(numbers.sum::<f64>() + 0.0),
    }
}

/// Returns `true` if no more numbers lie between `last` and `next` than the streak `rule` allows.
fn is_within_grace(rule: &Value, last: f64, next: f64) -> bool {
    next - last <= 1.0 + rule["grace"].as_f64().unwrap_or(0.0)
}

/// Whether the rule is a streak of the calendar that today cannot continue from `last`.
pub fn is_streak_expired(rule: &Value, last: Option<&Value>, variables: &Value) -> bool {
    let path = rule["streakOf"].as_str().filter(|path| path.starts_with("calendar:"));
    let numbers = path.and_then(|path| variables[path].as_f64().zip(last?.as_f64()));
    numbers.is_some_and(|(today, last)| !is_within_grace(rule, last, today))
}
