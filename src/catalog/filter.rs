//! A filter's tests and their operands, compiled. An operand is a payload's field or a formula.

use std::mem;

use serde_json::Value;

use crate::definition::{Bound, CalendarValue, Formula, Operation, Operator, Test};
use crate::payload::{Field, Fields, PathId, Paths, Scalar};
use crate::util::HashSet;

/// Up to this many values, searching a list for each is faster than building a set.
const MAX_LINEAR_SEARCH: usize = 16;

/// One operator of a filter, with what it tests.
#[derive(PartialEq)]
pub(crate) struct FieldTest {
    pub field: Operand,
    check: Predicate,
    /// Whether it reads a stat or the calendar, and so must wait for the lock.
    pub(super) reads_state: bool,
}

#[derive(PartialEq)]
enum Predicate {
    Equals(Scalar),
    Compare(Bound, Scalar),
    CompareTo(Bound, Operand),
    In(HashSet<Scalar>),
    Has(Vec<Scalar>),
    Prefix(String),
    Suffix(String),
    SameAs(Operand),
    Exists(bool),
    Not(Vec<Predicate>),
    /// Without a `size`, one object must pass the filter. Without a filter, all members count.
    List {
        filter: Vec<FieldTest>,
        size: Option<Vec<Predicate>>,
    },
}

impl FieldTest {
    pub(super) fn new(path: &str, operator: &Operator, operands: &mut OperandCompiler<'_>) -> Self {
        let earlier = mem::take(&mut operands.reads_state);
        let (field, check) = (operands.add(path), Predicate::new(path, operator, operands));
        let reads_state = operands.reads_state;
        operands.reads_state |= earlier;
        Self { field, check, reads_state }
    }

    pub(super) fn passes(&self, fields: &Fields, context: &dyn EvalContext) -> bool {
        self.check.passes(self.field.read(fields, context), fields, context)
    }
}

impl Predicate {
    fn new(path: &str, operator: &Operator, operands: &mut OperandCompiler<'_>) -> Self {
        match operator {
            Operator::Equals(value) => Self::Equals(to_scalar(value)),
            Operator::Compare(bound, Value::String(limit)) => {
                Self::CompareTo(*bound, operands.add(limit))
            }
            Operator::Compare(bound, limit) => Self::Compare(*bound, to_scalar(limit)),
            Operator::In(values) => Self::In(values.iter().map(to_scalar).collect()),
            Operator::Has(values) => Self::Has(values.iter().map(to_scalar).collect()),
            Operator::Prefix(text) => Self::Prefix(text.clone()),
            Operator::Suffix(text) => Self::Suffix(text.clone()),
            Operator::SameAs(other) => Self::SameAs(operands.add(other)),
            Operator::Exists(exists) => Self::Exists(*exists),
            Operator::Not(inner) => Self::Not(Self::compile_all(path, inner, operands)),
            Operator::List { filter, size } => {
                let filter = operands.paths.add_members(path, |paths| {
                    let mut inside = OperandCompiler { paths, reads_state: false };
                    let tests = filter
                        .iter()
                        .flat_map(|(path, test)| test.0.iter().map(move |o| (path, o)));
                    let tests = tests.map(|(path, test)| FieldTest::new(path, test, &mut inside));
                    Vec::from_iter(tests)
                });
                operands.reads_state |= filter.iter().any(|test| test.reads_state);
                Self::List {
                    filter,
                    size: size.as_ref().map(|size| Self::compile_all(path, size, operands)),
                }
            }
        }
    }

    fn compile_all(
        path: &str,
        Test(operators): &Test,
        operands: &mut OperandCompiler<'_>,
    ) -> Vec<Self> {
        operators.iter().map(|operator| Self::new(path, operator, operands)).collect()
    }

    fn passes(&self, field: Field<'_>, fields: &Fields, context: &dyn EvalContext) -> bool {
        let scalar = field.scalar();
        let all_pass =
            |checks: &[Self], field| checks.iter().all(|c| c.passes(field, fields, context));
        match self {
            Self::Equals(value) => scalar == Some(value.borrowed()),
            Self::Compare(bound, limit) => is_within(*bound, scalar, Some(limit.borrowed())),
            Self::CompareTo(bound, limit) => {
                is_within(*bound, scalar, limit.read(fields, context).scalar())
            }
            Self::In(values) => field.scalars().any(|member| values.contains(&member)),
            Self::Has(values) => {
                let Field::List(list) = field else { return false };
                if values.len() > MAX_LINEAR_SEARCH {
                    let members: HashSet<_> = list.iter().collect();
                    return values.iter().all(|value| members.contains(&value.borrowed()));
                }
                values.iter().all(|value| list.iter().any(|member| member == value.borrowed()))
            }
            Self::Prefix(start) => {
                matches!(scalar, Some(Scalar::String(t)) if t.starts_with(start))
            }
            Self::Suffix(end) => {
                matches!(scalar, Some(Scalar::String(text)) if text.ends_with(end))
            }
            Self::SameAs(other) => {
                !matches!(scalar, None | Some(Scalar::Null))
                    && scalar == other.read(fields, context).scalar()
            }
            Self::Exists(exists) => {
                *exists != matches!(field, Field::Missing | Field::One(Scalar::Null))
            }
            Self::Not(checks) => !all_pass(checks, field),
            Self::List { filter, size } => {
                let Field::List(list) = field else { return false };
                let passes_filter =
                    |object: &&Fields| filter.iter().all(|t| t.passes(object, context));
                let mut passing = list.objects().iter().filter(passes_filter);
                let Some(size) = size else { return passing.next().is_some() };
                let length = if filter.is_empty() { list.len() } else { passing.count() };
                all_pass(size, Field::One(Scalar::Integer(length as i128)))
            }
        }
    }
}

/// False unless both are numbers.
fn is_within(bound: Bound, number: Option<Scalar<&str>>, limit: Option<Scalar<&str>>) -> bool {
    let order = number.zip(limit).and_then(|(number, limit)| number.compare(&limit));
    order.is_some_and(|order| match bound {
        Bound::Gt => order.is_gt(),
        Bound::Gte => order.is_ge(),
        Bound::Lt => order.is_lt(),
        Bound::Lte => order.is_le(),
    })
}

/// A value of a valid test, which is never a list or an object.
pub(super) fn to_scalar(value: &Value) -> Scalar {
    Scalar::from_json(value).unwrap_or(Scalar::Null)
}

/// What a formula can read beside the payload. By default, each value is missing.
pub(crate) trait EvalContext {
    fn stat(&self, _id: &str) -> Option<f64> {
        None
    }

    /// Returns the value that the stat `id` had before the current event.
    fn get_previous_stat(&self, _id: &str) -> Option<f64> {
        None
    }

    fn calendar(&self, _: CalendarValue) -> Option<Scalar<&str>> {
        None
    }
}

/// The empty context, for the operands that read only the payload.
impl EvalContext for () {}

/// A path or a formula, compiled.
#[derive(PartialEq)]
pub(crate) struct Operand {
    /// The whole text as a path, which wins if the payload has it.
    pub path: PathId,
    /// As the author wrote it.
    pub text: Box<str>,
    formula: Option<Box<OperandFormula>>,
}

/// The interpretations of an operand's text as a formula.
#[derive(PartialEq)]
struct OperandFormula {
    split: CompiledFormula,
    /// The result of [`Formula::parse_unsplit`].
    unsplit: Option<CompiledFormula>,
}

/// A formula in which each path has its id.
type CompiledFormula = Formula<(PathId, String)>;

/// Compiles operands, and records what they read.
pub(super) struct OperandCompiler<'a> {
    pub paths: &'a mut Paths,
    /// Whether one of them reads a stat or the calendar.
    pub reads_state: bool,
}

impl OperandCompiler<'_> {
    pub fn add(&mut self, text: &str) -> Operand {
        let formula = Formula::parse(text).map(|split| {
            let split = self.compile(split);
            let unsplit = Formula::parse_unsplit(text).map(|unsplit| self.compile(unsplit));
            Box::new(OperandFormula { split, unsplit })
        });
        Operand { path: self.paths.add(text), text: text.into(), formula }
    }

    fn compile(&mut self, formula: Formula) -> CompiledFormula {
        self.reads_state |= formula.has_term(|term| {
            matches!(term, Formula::Stat(_) | Formula::Previous(_) | Formula::Calendar(_))
        });
        formula.map_paths(&mut |path| (self.paths.add(&path), path))
    }
}

impl Operand {
    pub fn is_formula(&self) -> bool {
        self.formula.is_some()
    }

    /// The first path in it that should hold a number and does not, with what it holds.
    pub(super) fn find_unusable_number(&self, fields: &Fields) -> Option<(&str, &'static str)> {
        match &self.formula {
            Some(formula) if !fields.contains(self.path) => formula.find_unusable_number(fields),
            _ => Some((&self.text, describe_non_number(fields, self.path)?)),
        }
    }

    /// Returns its value if that is a finite number.
    #[inline(never)]
    pub(super) fn read_number(&self, fields: &Fields, context: &dyn EvalContext) -> Option<f64> {
        self.read(fields, context).scalar()?.as_f64().filter(|number| number.is_finite())
    }

    #[inline(always)]
    pub fn read<'a>(&self, fields: &'a Fields, context: &'a dyn EvalContext) -> Field<'a> {
        match (fields.get(self.path), &self.formula) {
            (Field::Missing, Some(formula)) => formula.read(fields, context),
            // As a path, the whole of `position.1 * 2` enters a list and finds no member.
            (Field::List(_), Some(formula)) if !fields.contains(self.path) => {
                formula.read(fields, context)
            }
            (field, _) => field,
        }
    }
}

fn describe_non_number(fields: &Fields, path: PathId) -> Option<&'static str> {
    match fields.get(path) {
        // A mismatch has its own report.
        _ if fields.is_mismatched(path) => None,
        Field::Missing => Some("is missing"),
        Field::One(Scalar::String(_)) => Some("is text, not a number"),
        Field::One(value) if matches!(value, Scalar::Null) || value.as_f64().is_some() => None,
        _ => Some("is not a number"),
    }
}

/// Returns the remainder with the sign of `divisor`, or NaN if that is 0.
fn get_remainder(dividend: f64, divisor: f64) -> f64 {
    let remainder = dividend % divisor;
    let has_other_sign = remainder != 0.0 && (remainder < 0.0) != (divisor < 0.0);
    if has_other_sign { remainder + divisor } else { remainder }
}

impl OperandFormula {
    /// Reads `unsplit` if one of its keys or stats with a `%` has a value, or if `split` is missing.
    #[inline(never)]
    fn read<'a>(&self, fields: &Fields, context: &'a dyn EvalContext) -> Field<'a> {
        let Some(unsplit) = &self.unsplit else { return self.split.read(fields, context) };
        match self.split.read(fields, context) {
            value @ Field::One(_) if !unsplit.has_percent_term(fields, context) => value,
            _ => unsplit.read(fields, context),
        }
    }

    /// Returns `None` if the payload has the numbers for either interpretation.
    fn find_unusable_number(&self, fields: &Fields) -> Option<(&str, &'static str)> {
        if let Some(unsplit) = &self.unsplit {
            let unusable = unsplit.find_unusable_number(fields)?;
            if unsplit.has_percent_term(fields, &()) {
                return Some(unusable);
            }
        }
        self.split.find_unusable_number(fields)
    }
}

impl CompiledFormula {
    /// Returns `true` if a term whose key or stat id contains `%` has a value.
    fn has_percent_term(&self, fields: &Fields, context: &dyn EvalContext) -> bool {
        self.has_term(|term| match term {
            Self::Path((path, text)) => text.contains('%') && fields.contains(*path),
            Self::Stat(text) | Self::Previous((_, text)) => {
                text.contains('%') && term.evaluate(fields, context).is_some()
            }
            _ => false,
        })
    }

    fn read<'a>(&self, fields: &Fields, context: &'a dyn EvalContext) -> Field<'a> {
        let value = match self {
            Self::Calendar(value) => context.calendar(*value),
            _ => self.evaluate(fields, context).map(Scalar::from_formula_result),
        };
        value.map_or(Field::Missing, Field::One)
    }

    fn find_unusable_number(&self, fields: &Fields) -> Option<(&str, &'static str)> {
        match self {
            Self::Path((path, text)) => Some((text, describe_non_number(fields, *path)?)),
            Self::Negate(inner) => inner.find_unusable_number(fields),
            Self::Binary(a, _, b) => {
                a.find_unusable_number(fields).or_else(|| b.find_unusable_number(fields))
            }
            Self::Number(_)
            | Self::Stat(_)
            | Self::Previous(_)
            | Self::Calendar(_)
            | Self::OrZero(_) => None,
        }
    }

    /// `None` if a term is not a number, or the result is not.
    fn evaluate(&self, fields: &Fields, context: &dyn EvalContext) -> Option<f64> {
        let value = |term: &Self| term.evaluate(fields, context);
        let number = match self {
            Self::Number(number) => *number,
            Self::Path((path, _)) => fields.get(*path).scalar()?.as_f64()?,
            Self::Stat(id) => context.stat(id)?,
            Self::Previous((path, _)) if fields.contains(*path) => {
                fields.get(*path).scalar()?.as_f64()?
            }
            Self::Previous((_, text)) => {
                context.get_previous_stat(Formula::get_previous_id(text)?)?
            }
            Self::Calendar(value) => context.calendar(*value)?.as_f64()?,
            Self::OrZero(inner) => value(inner).unwrap_or(0.0),
            Self::Negate(inner) => -value(inner)?,
            Self::Binary(a, Operation::Add, b) => value(a)? + value(b)?,
            Self::Binary(a, Operation::Subtract, b) => value(a)? - value(b)?,
            Self::Binary(a, Operation::Multiply, b) => value(a)? * value(b)?,
            Self::Binary(a, Operation::Divide, b) => value(a)? / value(b)?,
            Self::Binary(a, Operation::Remainder, b) => get_remainder(value(a)?, value(b)?),
        };
        (!number.is_nan()).then_some(number)
    }
}
