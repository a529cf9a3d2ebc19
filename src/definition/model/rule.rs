//! Rules, conditions and their builder methods. `docs/rules.md` specifies their semantics.

use serde::{Serialize, Serializer};
use serde_json::Value;

use super::filter::{add_to_filter, normalize_number};
#[cfg(feature = "schema")]
use crate::definition::schema;
use crate::definition::{AchievementSet, Selector, Test};
use crate::util::json::{self, Amount, is_default};

sparse_struct! {
    /// An unlock criterion: exactly one of `event`, `all`, `any`, `sequence`, `unlocked`, `manual`,
    /// `stat` and `points`, with modifiers.
    ///
    /// The methods mirror the JSON fields, which `docs/rules.md` explains. Registration rejects an
    /// invalid rule.
    ///
    /// ```
    /// use laurels::Rule;
    ///
    /// let match_ended = |won| Rule::event("match:ended").filter("won", won);
    /// let five_in_a_row = match_ended(true).count(5).reset_on(match_ended(false));
    /// ```
    #[derive(Clone, Debug, PartialEq, Serialize)]
    #[cfg_attr(
        feature = "schema",
        derive(schemars::JsonSchema),
        schemars(deny_unknown_fields, transform = schema::constrain_rule)
    )]
    #[serde(rename_all = "camelCase")]
    #[must_use]
    pub struct Rule omit_defaults {
        /// Counts the events with this name.
        #[cfg_attr(feature = "schema", schemars(length(min = 1)))]
        pub(crate) event: Option<String>,
        /// Met when all of these rules are, in any order.
        #[cfg_attr(feature = "schema", schemars(length(min = 1)))]
        pub(crate) all: Option<Vec<Rule>>,
        /// Met when `count` of these rules are.
        #[cfg_attr(feature = "schema", schemars(length(min = 1)))]
        pub(crate) any: Option<Vec<Rule>>,
        /// Met when these rules are met in order.
        #[cfg_attr(feature = "schema", schemars(length(min = 2)))]
        pub(crate) sequence: Option<Vec<Rule>>,
        /// Met when these achievements are unlocked: all of them, or `count`.
        pub(crate) unlocked: Option<AchievementSet>,
        /// Met when the amounts passed to `advance` add up to this target.
        pub(crate) manual: Option<Amount>,
        /// True while the stat with this id is at least `count`, or at most `atMost`.
        #[cfg_attr(feature = "schema", schemars(length(min = 1)))]
        pub(crate) stat: Option<String>,
        /// True while the unlocked achievements total at least this many points.
        pub(crate) points: Option<Amount>,
        /// The target. Defaults to 1.
        pub(crate) count: Option<Amount>,
        /// Reads the stat's value for this key of its `by`.
        #[serde(serialize_with = "serialize_key")]
        #[cfg_attr(feature = "schema", schemars(with = "schema::JsonScalar"))]
        pub(crate) key: Option<Value>,
        /// True while the stat has a value that is at most this limit.
        #[cfg_attr(feature = "schema", schemars(with = "Option<f64>"))]
        pub(crate) at_most: Option<Amount>,
        /// Payload paths, each with a test that it must pass.
        #[serde(serialize_with = "serialize_filter")]
        #[cfg_attr(feature = "schema", schemars(with = "std::collections::BTreeMap<String, Test>"))]
        pub(crate) filter: Vec<(String, Test)>,
        /// Calls to the game's predicates, evaluated after the filter has passed.
        pub(crate) conditions: Vec<Condition>,
        /// Adds the number at this path, instead of 1.
        pub(crate) amount_from: Option<String>,
        /// Tracks the maximum of the numbers at this path.
        pub(crate) max_of: Option<String>,
        /// Counts the distinct values at this path.
        pub(crate) distinct: Option<String>,
        /// Counts consecutive integers at this path.
        pub(crate) streak_of: Option<String>,
        /// How many consecutive missed periods do not end a calendar streak.
        pub(crate) grace: Option<u32>,
        /// In a stat: adds the number at this path, even a negative one.
        pub(crate) net_of: Option<String>,
        /// In a stat: tracks the minimum of the numbers at this path.
        pub(crate) min_of: Option<String>,
        /// In a stat: tracks the most recent number at this path.
        pub(crate) latest: Option<String>,
        /// When that rule is met, this rule starts over with no progress.
        pub(crate) reset_on: Option<Box<Rule>>,
        /// When that rule is met first, this one counts nothing until it is reset.
        pub(crate) fail_on: Option<Box<Rule>>,
        /// Tracks progress separately for each value at this path. Met when any of them is.
        pub(crate) by: Option<String>,
        /// A time limit in milliseconds, on an event rule or a sequence.
        pub(crate) within: Option<Amount>,
        /// A string that is copied to the rule's detail, and has no other effect.
        pub(crate) label: Option<String>,
    }
}

/// Serialises `filter` as a map from path to test.
fn serialize_filter<S: Serializer>(
    filter: &[(String, Test)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(filter.iter().map(|(path, test)| (path, test)))
}

fn serialize_key<S: Serializer>(key: &Option<Value>, serializer: S) -> Result<S::Ok, S::Error> {
    json::serialize_portably(key.as_ref().unwrap_or(&Value::Null), serializer)
}

/// Defines public constructors, each of which sets only the field with the constructor's name.
macro_rules! define_rule_constructors {
    ($(
        $(#[$doc:meta])*
        fn $field:ident$(<$generic:ident>)?($parameter:ident: $kind:ty) = $value:expr;
    )+) => {$(
        $(#[$doc])*
        pub fn $field$(<$generic>)?($parameter: $kind) -> Self {
            Self { $field: Some($value), ..Self::empty() }
        }
    )+};
}

impl Rule {
    define_rule_constructors! {
        /// Counts the events with this name.
        fn event(name: impl Into<String>) = name.into();
        /// Met when all the parts are, in any order.
        fn all(parts: impl IntoIterator<Item = Self>) = Vec::from_iter(parts);
        /// Met when one of the parts is, or [`count`](Self::count) of them.
        fn any(parts: impl IntoIterator<Item = Self>) = Vec::from_iter(parts);
        /// Met when `steps` are met in order.
        fn sequence(steps: impl IntoIterator<Item = Self>) = Vec::from_iter(steps);
        /// Met when these achievements are unlocked: all, or [`count`](Self::count) of them.
        fn unlocked(ids: impl IntoIterator<Item = impl Into<String>>) =
            AchievementSet::Ids(ids.into_iter().map(Into::into).collect());
        /// Met when the amounts passed to [`advance`](crate::Achievements::advance) add up to
        /// `target`.
        fn manual<Via>(target: impl Number<Via>) = Amount::from_widened(target.to_f64());
        /// True while the [`Stat`](crate::Stat) `id` is at least [`count`](Self::count), or
        /// [`at_most`](Self::at_most) a limit.
        fn stat(id: impl Into<String>) = id.into();
        /// True while the unlocked achievements total at least this many points.
        fn points<Via>(points: impl Number<Via>) = Amount::from_widened(points.to_f64());
    }

    /// Met when the achievements that `selector` selects are unlocked: all, or
    /// [`count`](Self::count) of them. It is not met if there are none.
    pub fn unlocked_in(selector: Selector) -> Self {
        Self { unlocked: Some(AchievementSet::Selector(Box::new(selector))), ..Self::empty() }
    }

    define_setters! {
        /// Sets the target.
        fn count<Via>(count: impl Number<Via>) = Some(Amount::from_widened(count.to_f64()));
        /// Reads the stat's value for one key of its `by`. `key` is a string, a number or a
        /// boolean.
        fn key(key: impl Into<Value>) = Some(normalize_number(key));
        /// True while the stat has a value that is at most `limit`.
        fn at_most<Via>(limit: impl Number<Via>) = Some(Amount::from_widened(limit.to_f64()));
        /// Sets the string that is copied to the rule's [`Detail`](crate::Detail).
        fn label(label: impl Into<String>) = Some(label.into());
        /// Adds the number at `path`, instead of 1.
        fn amount_from(path: impl Into<String>) = Some(path.into());
        /// Tracks the maximum of the numbers at `path`.
        fn max_of(path: impl Into<String>) = Some(path.into());
        /// Counts the distinct values at `path`.
        fn distinct(path: impl Into<String>) = Some(path.into());
        /// Counts consecutive integers at `path`, such as day numbers.
        fn streak_of(path: impl Into<String>) = Some(path.into());
        /// Lets a streak of calendar days, weeks or months continue after up to `periods`
        /// consecutive missed ones, which do not add to it.
        fn grace(periods: u32) = Some(periods);
        /// For a stat: adds the number at `path`, even a negative one.
        fn net_of(path: impl Into<String>) = Some(path.into());
        /// For a stat: tracks the minimum of the numbers at `path`.
        fn min_of(path: impl Into<String>) = Some(path.into());
        /// For a stat: tracks the most recent number at `path`.
        fn latest(path: impl Into<String>) = Some(path.into());
        /// Resets progress when `rule` is met.
        fn reset_on(rule: Self) = Some(Box::new(rule));
        /// Fails, until it is reset, when `rule` is met first.
        fn fail_on(rule: Self) = Some(Box::new(rule));
        /// Tracks progress separately for each value at `path`.
        fn by(path: impl Into<String>) = Some(path.into());
        /// Sets a time limit, on the play clock.
        fn within(limit: std::time::Duration) = Some(Amount(limit.as_nanos() as f64 / 1e6));
    }

    /// Counts only events whose field at `path` equals a value, or passes a [`Test`].
    pub fn filter(mut self, path: impl Into<String>, test: impl Into<Test>) -> Self {
        add_to_filter(&mut self.filter, path.into(), test.into());
        self
    }

    /// Counts only events for which `condition`, a predicate name or a [`Condition`], is true.
    pub fn condition(mut self, condition: impl Into<Condition>) -> Self {
        self.conditions.push(condition.into());
        self
    }
}

/// A call to a predicate that the game has registered.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(deny_unknown_fields))]
#[must_use]
pub struct Condition {
    /// The name that the predicate is registered under.
    #[serde(rename = "type")]
    pub(crate) kind: String,
    /// The parameters that are passed to the predicate, along with the event's payload.
    #[serde(default = "json::empty_object", serialize_with = "json::serialize_portably")]
    pub(crate) params: Value,
    /// Whether the predicate must return false.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) negate: bool,
}

impl Condition {
    /// Creates a call to the predicate that is [registered](crate::Builder::condition) as `kind`.
    pub fn new(kind: impl Into<String>) -> Self {
        Self { kind: kind.into(), params: json::empty_object(), negate: false }
    }

    define_setters! {
        /// Sets the parameters that are passed to the predicate.
        fn params(params: Value) = params;
        /// Requires the predicate to return `false`.
        fn negate() = true;
    }

    /// Returns the predicate's name.
    pub fn name(&self) -> &str {
        &self.kind
    }

    /// Returns the parameters that are passed to the predicate.
    pub fn given_params(&self) -> &Value {
        &self.params
    }

    /// Whether the predicate must return `false`.
    pub fn is_negated(&self) -> bool {
        self.negate
    }
}

impl From<&str> for Condition {
    fn from(kind: &str) -> Self {
        Self::new(kind)
    }
}

/// A primitive number: any type that converts into `f64`, and also `u64`, `i64`, `usize` and
/// `isize`, which are exact up to 2⁵³.
///
/// `Via` only disambiguates those two groups of implementations, and is always inferred.
///
/// ```
/// use laurels::Rule;
///
/// let bosses = ["hydra", "lich"];
/// let all_bosses = Rule::event("boss:killed").distinct("name").count(bosses.len());
/// assert_eq!(all_bosses.target(), 2.0);
/// ```
pub trait Number<Via>: sealed::SealedNumber<Via> {
    /// Returns the nearest `f64`.
    fn to_f64(self) -> f64;
}

mod sealed {
    pub trait SealedNumber<Via> {}

    #[derive(Debug)]
    pub enum Exact {}

    #[derive(Debug)]
    pub enum Rounded {}
}

impl<T: Into<f64>> sealed::SealedNumber<sealed::Exact> for T {}

impl<T: Into<f64>> Number<sealed::Exact> for T {
    fn to_f64(self) -> f64 {
        self.into()
    }
}

macro_rules! impl_rounded {
    ($($kind:ty),+) => {$(
        impl sealed::SealedNumber<sealed::Rounded> for $kind {}

        impl Number<sealed::Rounded> for $kind {
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )+};
}

impl_rounded!(u64, i64, usize, isize);
