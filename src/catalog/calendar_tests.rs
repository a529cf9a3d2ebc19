//! Finds the tests of a calendar value that can never pass, such as an hour of 24.

use serde_json::Value;

use super::filter::{EvalContext, FieldTest, OperandCompiler, to_scalar};
use crate::definition::{
    CalendarValue, FieldLocation, Formula, Operator, PathRole, Rule, Test, quote_truncated,
};
use crate::payload::{Fields, Paths, Scalar};
use crate::time::{Cycle, DAYS, MonthDay, Weekday};
use crate::util::HashSet;

/// Calls `report` with the location of each such test in `rule`, and with a message. It does not
/// visit nested rules.
pub(crate) fn find_impossible_tests(
    rule: &Rule,
    location: &FieldLocation<'_>,
    report: &mut dyn FnMut(&FieldLocation<'_>, &str),
) {
    rule.for_each_path(location, &mut |path| {
        let PathRole::Tested(test) = path.purpose else { return };
        let Some(value) = Formula::parse_calendar_value(path.text) else { return };
        let domain = list_samples(value, test);
        let is_impossible =
            |literal: &&Value| !literal.is_null() && !domain.contains(&to_scalar(literal));
        let fault = match test.collect_equality_values().into_iter().find(is_impossible) {
            Some(Value::String(text)) => format!("is never {}", quote_truncated(text)),
            Some(literal) => format!("is never {literal}"),
            None if can_pass(path.text, test, &domain) => return,
            None => "never passes this test".to_owned(),
        };
        report(path.location, &format!("{:?} {fault}; use {}", path.text, describe_domain(value)));
    });
}

fn describe_domain(value: CalendarValue) -> &'static str {
    match value {
        CalendarValue::Day => "a number of days since 1970-01-01, or \"available\" for dates",
        CalendarValue::Week => "a number of weeks since 1970",
        CalendarValue::Month => "\"calendar:date\" with a \"prefix\" such as \"12-\" for a month",
        CalendarValue::Weekday => "a number from 1 for Monday to 7 for Sunday",
        CalendarValue::Date => "the month and the day with two digits each, as in \"06-30\"",
        CalendarValue::Hour => "a number from 0 to 23",
    }
}

/// Returns values that `value` can have. If any of its values passes `test`, one of these does.
fn list_samples(value: CalendarValue, test: &Test) -> HashSet<Scalar> {
    let get_bounds =
        |cycle: Cycle| [-1, *DAYS.end()].map(|day| cycle.get_number(day, Weekday::Monday));
    let [min, max] = match value {
        CalendarValue::Date => {
            return MonthDay::list_all()
                .map(|date| Scalar::String(date.to_string().into()))
                .collect();
        }
        CalendarValue::Weekday => [1, 7],
        CalendarValue::Hour => [0, 23],
        CalendarValue::Day => get_bounds(Cycle::Day),
        CalendarValue::Week => get_bounds(Cycle::Week),
        CalendarValue::Month => get_bounds(Cycle::Month),
    };
    let constants = list_operands(test).into_iter().filter_map(Value::as_f64).map(|n| n as i64);
    let neighbours = constants.flat_map(|n| n.saturating_sub(1)..=n.saturating_add(1));
    let samples = neighbours.filter(|n| (min..=max).contains(n)).chain([min, max]);
    samples.map(|number| Scalar::Integer(number.into())).collect()
}

/// Returns the values that `test` compares its field with.
fn list_operands(Test(operators): &Test) -> Vec<&Value> {
    let operands = operators.iter().flat_map(|operator| match operator {
        Operator::Equals(value) | Operator::Compare(_, value) => vec![value],
        Operator::In(values) => Vec::from_iter(values),
        Operator::Not(inner) => list_operands(inner),
        _ => Vec::new(),
    });
    operands.collect()
}

/// Returns `true` if one of `samples` at `path` passes `test`, or if that depends on the payload.
fn can_pass(path: &str, test: &Test, samples: &HashSet<Scalar>) -> bool {
    let (mut paths, mut fields) = (Paths::default(), Fields::default());
    let mut operands = OperandCompiler { paths: &mut paths, reads_state: false };
    let tests = Vec::from_iter(test.0.iter().map(|o| FieldTest::new(path, o, &mut operands)));
    fields.clear_for(&paths);
    let passes = |sample| tests.iter().all(|test| test.passes(&fields, &FixedCalendar(sample)));
    paths.len() > 1 || samples.iter().any(passes)
}

/// A context in which every calendar value is the given one.
struct FixedCalendar<'a>(&'a Scalar);

impl EvalContext for FixedCalendar<'_> {
    fn calendar(&self, _: CalendarValue) -> Option<Scalar<&str>> {
        Some(self.0.borrowed())
    }
}
