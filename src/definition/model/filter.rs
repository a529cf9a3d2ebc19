//! Filter tests, and the table of their operators.

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::util::json;

/// A predicate on a payload field. A string, a number or a boolean converts into an equality test.
///
/// ```
/// use laurels::{Rule, Test};
///
/// let rule = Rule::event("enemy:killed")
///     .filter("boss", true)
///     .filter("level", Test::gte(5).and(Test::lt(10)))
///     .filter("weapon", !Test::one_of(["fist", "stick"]));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Test(pub(crate) Vec<Operator>);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operator {
    Equals(Value),
    /// The limit is a number, or a string that holds a path or a formula.
    Compare(Bound, Value),
    In(Vec<Value>),
    Has(Vec<Value>),
    Prefix(String),
    Suffix(String),
    SameAs(String),
    Exists(bool),
    Not(Test),
    /// `where` and `size`. An empty filter means that there is no `where`.
    List {
        filter: Vec<(String, Test)>,
        size: Option<Test>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Bound {
    Gt,
    Gte,
    Lt,
    Lte,
}

/// One row of [`OPERATORS`].
pub(crate) struct OperatorSpec {
    pub name: &'static str,
    pub syntax: OperandSyntax,
    #[cfg(feature = "schema")]
    pub description: &'static str,
}

/// The JSON type of an operand, with the function that builds the operator from it.
#[derive(Clone, Copy)]
pub(crate) enum OperandSyntax {
    /// A number, a path or a formula, for [`Operator::Compare`].
    Limit(Bound),
    List(fn(Vec<Value>) -> Operator),
    /// A list, or a single value as shorthand for a list of one.
    OneOrMany(fn(Vec<Value>) -> Operator),
    String(fn(String) -> Operator),
    Bool(fn(bool) -> Operator),
    Test(fn(Test) -> Operator),
    Filter(fn(Vec<(String, Test)>) -> Operator),
}

/// Defines the operator table and [`Operator::name`]. A row has the JSON key, the pattern that
/// matches the operator, its [`OperandSyntax`], and its description in the JSON Schema.
macro_rules! define_operators {
    ($($name:literal, $pattern:pat $(if $guard:expr)?, $syntax:expr, $description:literal;)+) => {
        pub(crate) const OPERATOR_NAMES: &[&str] = &[$($name),+];
        pub(crate) const OPERATORS: &[OperatorSpec] = {
            use {OperandSyntax as Syntax, Operator::*};
            &[$(OperatorSpec {
                name: $name,
                syntax: $syntax,
                #[cfg(feature = "schema")]
                description: $description,
            }),+]
        };

        impl Operator {
            /// Returns the operator's key in a test object, or `None` for equality.
            pub fn name(&self) -> Option<&'static str> {
                use Operator::*;
                match self {
                    Equals(_) => None,
                    $($pattern $(if $guard)? => Some($name),)+
                }
            }
        }
    };
}

define_operators! {
    "gt", Compare(Bound::Gt, _), Syntax::Limit(Bound::Gt),
        "A number greater than this number, path or formula.";
    "gte", Compare(Bound::Gte, _), Syntax::Limit(Bound::Gte), "A number that is at least this.";
    "lt", Compare(Bound::Lt, _), Syntax::Limit(Bound::Lt), "A number less than this.";
    "lte", Compare(Bound::Lte, _), Syntax::Limit(Bound::Lte), "A number that is at most this.";
    "in", In(_), Syntax::List(In), "One of these values, or a list that contains one of them.";
    "has", Has(_), Syntax::OneOrMany(Has), "A list that contains this value, or all of these.";
    "prefix", Prefix(_), Syntax::String(Prefix), "A string that starts with this.";
    "suffix", Suffix(_), Syntax::String(Suffix), "A string that ends with this.";
    "sameAs", SameAs(_), Syntax::String(SameAs), "Equal to the field at this other path.";
    "exists", Exists(_), Syntax::Bool(Exists), "Present and not null; with false, the opposite.";
    "not", Not(_), Syntax::Test(Not), "Passes if this test fails, as on a missing field.";
    "where", List { filter, .. } if !filter.is_empty(),
        Syntax::Filter(|filter| List { filter, size: None }),
        "A list that contains an object that passes this filter.";
    "size", List { .. }, Syntax::Test(|size| List { filter: Vec::new(), size: Some(size) }),
        "A list whose length, or with `where` whose number of matching objects, passes this test.";
}

impl Operator {
    fn operand_to_json(&self) -> Value {
        match self {
            Self::Equals(value) | Self::Compare(_, value) => value.clone(),
            Self::In(values) | Self::Has(values) => values.clone().into(),
            Self::Prefix(text) | Self::Suffix(text) | Self::SameAs(text) => text.as_str().into(),
            Self::Exists(exists) => (*exists).into(),
            Self::Not(test) => test.to_json(),
            Self::List { filter, size: Some(size) } if filter.is_empty() => size.to_json(),
            Self::List { filter, .. } => {
                filter.iter().map(|(path, test)| (path.as_str(), test.to_json())).collect()
            }
        }
    }
}

/// Converts `1.0` to `1`, so that a rule built in Rust equals the same rule read from a file.
pub(super) fn normalize_number(value: impl Into<Value>) -> Value {
    match value.into() {
        Value::Number(n) if n.is_f64() => n.as_f64().map_or(Value::Null, json::from_f64),
        other => other,
    }
}

/// Inserts an entry into `filter`, which stays sorted by path.
pub(super) fn add_to_filter(filter: &mut Vec<(String, Test)>, path: String, test: Test) {
    filter.insert(filter.partition_point(|(other, _)| *other <= path), (path, test));
}

/// Defines public constructors, each for a test with one operator.
macro_rules! define_test_constructors {
    ($($(#[$doc:meta])* fn $name:ident($parameter:ident: $kind:ty) = $operator:expr;)+) => {$(
        $(#[$doc])*
        pub fn $name($parameter: $kind) -> Self {
            Self(vec![$operator])
        }
    )+};
}

impl Test {
    /// Creates a test in canonical form: sorts `operators` by name, and merges a `where` and a
    /// `size` into one operator.
    pub(crate) fn from_operators(mut operators: Vec<Operator>) -> Self {
        operators.sort_by_key(Operator::name);
        // By name, `size` sorts before `where`, and `where` sorts last.
        let size_index = operators.iter().position(|operator| operator.name() == Some("size"));
        if let Some(index) = size_index
            && let [
                Operator::List { size: source, .. },
                ..,
                Operator::List { size: size @ None, .. },
            ] = &mut operators[index..]
        {
            *size = source.take();
            operators.remove(index);
        }
        operators.shrink_to_fit();
        Self(operators)
    }

    define_test_constructors! {
        /// Present and equal. `1` equals `1.0`, and neither equals `"1"`.
        fn equals(value: impl Into<Value>) = Operator::Equals(normalize_number(value));
        /// A number greater than `limit`. In all comparisons, a string `limit` is a path or a
        /// formula.
        fn gt(limit: impl Into<Value>) = Operator::Compare(Bound::Gt, normalize_number(limit));
        /// A number greater than or equal to `limit`.
        fn gte(limit: impl Into<Value>) = Operator::Compare(Bound::Gte, normalize_number(limit));
        /// A number less than `limit`.
        fn lt(limit: impl Into<Value>) = Operator::Compare(Bound::Lt, normalize_number(limit));
        /// A number less than or equal to `limit`.
        fn lte(limit: impl Into<Value>) = Operator::Compare(Bound::Lte, normalize_number(limit));
        /// One of `values`, or a list that contains one of them. In JSON this is `in`.
        fn one_of(values: impl IntoIterator<Item = impl Into<Value>>) =
            Operator::In(values.into_iter().map(normalize_number).collect());
        /// A list that contains all of `values`.
        fn has(values: impl IntoIterator<Item = impl Into<Value>>) =
            Operator::Has(values.into_iter().map(normalize_number).collect());
        /// A string that starts with `text`.
        fn prefix(text: impl Into<String>) = Operator::Prefix(text.into());
        /// A string that ends with `text`.
        fn suffix(text: impl Into<String>) = Operator::Suffix(text.into());
        /// A list whose length passes `test`. Combined with [`has_where`](Self::has_where), it
        /// tests the number of matching objects, which may be 0.
        fn size(test: impl Into<Self>) =
            Operator::List { filter: Vec::new(), size: Some(test.into()) };
        /// A string, a number or a boolean that equals the field at `path`.
        fn same_as(path: impl Into<String>) = Operator::SameAs(path.into());
        /// Present and not null, or with `false` the opposite.
        fn exists(exists: bool) = Operator::Exists(exists);
    }

    /// A list that contains an object whose field at `path` passes `test`. In JSON this is `where`.
    ///
    /// ```
    /// use laurels::{Rule, Test};
    ///
    /// let ten_moths = Test::has_where("item", "moth").and_where("n", Test::gte(10));
    /// let two_such_slots = Rule::event("bag").filter("slots", ten_moths.and(Test::size(2)));
    /// ```
    pub fn has_where(path: impl Into<String>, test: impl Into<Self>) -> Self {
        Self(vec![Operator::List { filter: vec![(path.into(), test.into())], size: None }])
    }

    /// Adds a test that the object matched by [`has_where`](Self::has_where) must also pass.
    pub fn and_where(mut self, path: impl Into<String>, test: impl Into<Self>) -> Self {
        for operator in &mut self.0 {
            if let Operator::List { filter, .. } = operator {
                add_to_filter(filter, path.into(), test.into());
                return Self::from_operators(self.0);
            }
        }
        self.and(Self::has_where(path, test))
    }

    /// Passes if both `self` and `other` pass.
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        Self::from_operators(self.0)
    }

    /// Returns the values that the field, or the members of a list, are compared with for equality.
    pub(crate) fn collect_equality_values(&self) -> Vec<&Value> {
        let values = self.0.iter().flat_map(|operator| match operator {
            Operator::Equals(value) => vec![value],
            Operator::In(values) | Operator::Has(values) => Vec::from_iter(values),
            Operator::Not(inner) => inner.collect_equality_values(),
            _ => Vec::new(),
        });
        values.collect()
    }

    /// Returns the test's JSON representation.
    pub fn to_json(&self) -> Value {
        if let [Operator::Equals(value)] = &self.0[..] {
            return value.clone();
        }
        let mut object = serde_json::Map::new();
        for operator in &self.0 {
            object
                .insert(operator.name().unwrap_or_default().to_owned(), operator.operand_to_json());
            if let Operator::List { filter, size: Some(size) } = operator
                && !filter.is_empty()
            {
                object.insert("size".to_owned(), size.to_json());
            }
        }
        object.into()
    }
}

impl Serialize for Test {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json::serialize_portably(&self.to_json(), serializer)
    }
}

impl std::ops::Not for Test {
    type Output = Self;

    /// Passes if the test fails, which includes a missing field.
    fn not(self) -> Self {
        Self(vec![Operator::Not(self)])
    }
}

macro_rules! impl_from_scalar {
    ($($kind:ty),+) => {$(
        impl From<$kind> for Test {
            fn from(value: $kind) -> Self {
                Self::equals(value)
            }
        }
    )+};
}

impl_from_scalar!(&str, String, bool, i8, i16, i32, i64, u8, u16, u32, u64, usize, f32, f64);
