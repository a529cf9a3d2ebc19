//! Whether one event counts for one event rule, and for how much.

use std::ops::Range;

use super::filter::{EvalContext, FieldTest, Operand, OperandCompiler, to_scalar};
use crate::definition::{Condition, Measure};
use crate::payload::{Field, Fields, Paths, Scalar, ScalarList};
use crate::rules::Leaf;
use crate::util::HashSet;

/// An event rule's filter, measure and conditions, compiled.
#[derive(PartialEq)]
pub(crate) struct Matcher {
    /// One for each operator of the filter, in order.
    pub tests: Vec<FieldTest>,
    pub by: Option<Operand>,
    /// What the measure reads. Without it, each event adds 1.
    measured: Option<Operand>,
    domain: Domain,
    /// The `in` list on a `distinct` path. One listed member admits a list, but not its others.
    listed_members: Option<HashSet<Scalar>>,
    conditions: Vec<Condition>,
    /// A stat's own rule also counts events that have no key.
    is_stat: bool,
    /// Whether it reads a stat or the calendar, and so can only be evaluated under the lock.
    pub(super) reads_state: bool,
    /// A guard that misses an event for lack of a key lets a player earn what they should not.
    is_guard: bool,
}

/// The values that a measure accepts.
#[derive(Clone, Copy, PartialEq)]
enum Domain {
    Positive,
    Number,
    Integer,
    SetMembers,
}

/// What an event adds to a rule.
pub(crate) struct Measurement {
    pub amount: f64,
    /// The indices of its set members, which come right after its `by` key.
    pub members: Range<u32>,
}

impl Measurement {
    pub(super) const ONE: Self = Self { amount: 1.0, members: 0..0 };
}

/// The paths of a rule's amount and `by` key. A payload that has a positive number and a string
/// there counts without its [`Matcher`] being evaluated.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Extractor {
    pub amount: Option<u32>,
    pub key: Option<u32>,
}

impl Extractor {
    /// `None` if the payload needs the matcher. Its key, if any, is added to `values`.
    #[inline(always)]
    pub fn extract(self, fields: &Fields, values: &mut ScalarList) -> Option<Measurement> {
        let amount = self.amount.map_or(1.0, |path| fields.get_number_or_zero(path as usize));
        if amount <= 0.0 {
            return None;
        }
        if let Some(path) = self.key {
            values.push(Scalar::String(fields.get_string(path as usize)?));
        }
        Some(Measurement { amount, members: values.len()..values.len() })
    }
}

/// Why an event does not count. The numbers are indices into the filter and the conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Rejection {
    Test(usize),
    NoKey,
    NothingToMeasure,
    Condition(usize),
}

impl Matcher {
    /// `proven` is the index of an operator that is known to pass, and so is left out.
    pub fn new(leaf: &Leaf<'_, '_>, proven: Option<usize>, paths: &mut Paths) -> Self {
        let (rule, mut operands) = (leaf.rule, OperandCompiler { paths, reads_state: false });
        let unproven = rule.operators().enumerate().filter(|(index, _)| Some(*index) != proven);
        let tests = unproven.map(|(_, (path, test))| FieldTest::new(path, test, &mut operands));
        let domain = match rule.measure() {
            Measure::Max(_) if leaf.is_stat => Domain::Number,
            Measure::Count | Measure::Sum(_) | Measure::Max(_) => Domain::Positive,
            Measure::Net(_) | Measure::Min(_) | Measure::Latest(_) => Domain::Number,
            Measure::Streak(_) => Domain::Integer,
            Measure::Distinct(_) => Domain::SetMembers,
        };
        Self {
            tests: tests.collect(),
            measured: rule.measure().path().map(|path| operands.add(path)),
            domain,
            by: leaf.by.map(|path| operands.add(path)),
            listed_members: rule
                .get_listed_members()
                .map(|list| list.iter().map(to_scalar).collect()),
            conditions: rule.conditions.clone(),
            is_stat: leaf.is_stat,
            reads_state: operands.reads_state,
            is_guard: leaf.is_guard,
        }
    }

    /// Returns how to count a usual payload, if the rule has no test or condition and reads no state.
    pub(super) fn to_extractor(&self) -> Option<Extractor> {
        let is_unconditional = self.tests.is_empty() && self.conditions.is_empty();
        let takes_positive = matches!(self.domain, Domain::Positive | Domain::Number);
        let get_path = |operand: &Option<Operand>| operand.as_ref().map(|o| o.path as u32);
        (is_unconditional && takes_positive && !self.reads_state)
            .then(|| Extractor { amount: get_path(&self.measured), key: get_path(&self.by) })
    }

    pub fn get_measured_operand(&self) -> Option<&Operand> {
        self.measured.as_ref()
    }

    pub(super) fn has_conditions(&self) -> bool {
        !self.conditions.is_empty()
    }

    /// Evaluates only the tests that read no state.
    pub(super) fn evaluate_stateless_tests(&self, fields: &Fields) -> Result<(), Rejection> {
        let fails = |test: &FieldTest| !test.reads_state && !test.passes(fields, &());
        self.tests.iter().position(fails).map_or(Ok(()), |index| Err(Rejection::Test(index)))
    }

    /// `evaluate` returns a condition's result before negation, or `None` if it has none.
    pub fn evaluate_conditions(
        &self,
        mut evaluate: impl FnMut(&Condition) -> Option<bool>,
    ) -> Result<(), Rejection> {
        let fails = |condition| evaluate(condition) != Some(!Condition::is_negated(condition));
        self.conditions.iter().position(fails).map_or(Ok(()), |i| Err(Rejection::Condition(i)))
    }

    /// Tests and measures one payload. Its key and set members are added to `values`.
    pub fn evaluate(
        &self,
        fields: &Fields,
        context: &dyn EvalContext,
        values: &mut ScalarList,
    ) -> Result<Measurement, Rejection> {
        for (index, test) in self.tests.iter().enumerate() {
            if !test.passes(fields, context) {
                return Err(Rejection::Test(index));
            }
        }
        if let Some(by) = &self.by
            && !by.read(fields, context).scalar().is_some_and(|key| values.push_key(key))
        {
            if !self.is_stat {
                return Err(Rejection::NoKey);
            }
            values.push(Scalar::Null);
        }
        let first = values.len();
        let amount = match &self.measured {
            Some(operand) => self.measure(operand, fields, context, values),
            None => Some(1.0),
        };
        Ok(Measurement {
            amount: amount.ok_or(Rejection::NothingToMeasure)?,
            members: first..values.len(),
        })
    }

    /// Returns the event's amount, if it adds anything. A set's members are added to `values`.
    fn measure(
        &self,
        operand: &Operand,
        fields: &Fields,
        context: &dyn EvalContext,
        values: &mut ScalarList,
    ) -> Option<f64> {
        let read_number = || operand.read_number(fields, context);
        match self.domain {
            Domain::Positive => return read_number().filter(|amount| *amount > 0.0),
            Domain::Number => return read_number(),
            Domain::Integer => return read_number().filter(|amount| amount.fract() == 0.0),
            Domain::SetMembers => {}
        }
        let old_length = values.len();
        let mut add_member = |member: Scalar<&str>| {
            if self.listed_members.as_ref().is_none_or(|listed| listed.contains(&member)) {
                values.push_key(member);
            }
        };
        // Going through `Field::scalars` would make such an event a third slower.
        match operand.read(fields, context) {
            Field::List(list) => list.iter().for_each(add_member),
            Field::One(member) => add_member(member),
            Field::Missing | Field::Object => {}
        }
        (values.len() > old_length).then_some(1.0)
    }

    /// Returns the path of a field that the rule needs and the payload lacks, with what is wrong
    /// with it. An amount that is null was left out on purpose.
    pub(super) fn find_unusable_field(&self, fields: &Fields) -> Option<(&str, &'static str)> {
        let key = self.by.as_ref().filter(|by| self.is_guard && !by.is_formula()).and_then(|by| {
            let has_key = fields.get(by.path).scalar().is_some_and(Scalar::is_valid_key);
            (!has_key).then_some((&*by.text, "is missing, so its guard cannot tell whose it is"))
        });
        key.or_else(|| {
            let operand = self.measured.as_ref()?;
            if self.domain != Domain::SetMembers || operand.is_formula() {
                return operand.find_unusable_number(fields);
            }
            let is_missing = matches!(fields.get(operand.path), Field::Missing);
            (is_missing && !fields.is_mismatched(operand.path))
                .then_some((&*operand.text, "is missing"))
        })
    }
}
