//! The table of rule fields that decoding, validation and the JSON Schema share.
//!
//! To add a measure, add its field and builder method to [`Rule`], a row to [`FIELDS`] and a
//! variant to [`Measure`].

use serde_json::Value;

use crate::definition::{AchievementSet, Condition, Rule, Test};
use crate::util::json::Amount;

/// Every field of a rule: its JSON name, its name in [`Rule`] (also its `snake_case` alias), its
/// type, its role, and the owners that accept it.
#[rustfmt::skip]
pub(crate) const FIELDS: &[FieldSpec] = {
    use FieldOwner::*;
    use FieldRole::*;
    &[
        field!("event",      event,       String,     Kind,      [Event, Stat]),
        field!("all",        all,         Rules,        Kind,      [All]),
        field!("any",        any,         Rules,        Kind,      [Any]),
        field!("sequence",   sequence,    Rules,        Kind,      [Sequence]),
        field!("unlocked",   unlocked,    Achievements, Kind,      [Unlocked]),
        field!("manual",     manual,      Amount,       Kind,      [Manual]),
        field!("stat",       stat,        String,     Kind,      [StatRule]),
        field!("points",     points,      Amount,       Kind,      [Points]),
        field!("count",      count,       Amount,       Target,    [Event, Any, Unlocked, StatRule]),
        field!("key",        key,         Json,         StatQuery, [StatRule]),
        field!("atMost",     at_most,     Limit,        StatQuery, [StatRule]),
        field!("filter",     filter,      Filter,       Selection, [Event, Stat]),
        field!("conditions", conditions,  Conditions,   Selection, [Event, Stat]),
        field!("amountFrom", amount_from, String,       Measure,   [Event, Stat]),
        field!("maxOf",      max_of,      String,     Measure,   [Event, Stat]),
        field!("distinct",   distinct,    String,     Measure,   [Event, Stat]),
        field!("streakOf",   streak_of,   String,     Measure,   [Event, Stat]),
        field!("grace",      grace,       Integer,      Tolerance, [Event, Stat]),
        field!("netOf",      net_of,      String,     Measure,   [Stat]),
        field!("minOf",      min_of,      String,     Measure,   [Stat]),
        field!("latest",     latest,      String,     Measure,   [Stat]),
        field!("resetOn",    reset_on,    Rule,         Modifier,  [Event, All, Any, Sequence, Stat]),
        field!("failOn",     fail_on,     Rule,         Modifier,  [Event, All, Any, Sequence]),
        field!("by",         by,          String,     Modifier,  [Event, All, Any, Sequence, Stat]),
        field!("within",     within,      Milliseconds, TimeLimit, [Event, Sequence]),
        field!("label",      label,       String,     Label,
            [Event, All, Any, Sequence, Unlocked, Manual, StatRule, Points]),
    ]
};

/// The mutually exclusive pairs of fields, other than two kinds or two measures.
#[rustfmt::skip]
pub(crate) const CONFLICTS: &[FieldConflict] = &[
    FieldConflict { owner: FieldOwner::Event,    field: "within", with: "maxOf" },
    FieldConflict { owner: FieldOwner::Event,    field: "within", with: "streakOf" },
    FieldConflict { owner: FieldOwner::StatRule, field: "count",  with: "atMost" },
    FieldConflict { owner: FieldOwner::Stat,     field: "by",     with: "distinct" },
    FieldConflict { owner: FieldOwner::Stat,     field: "by",     with: "streakOf" },
];

/// The `snake_case` aliases of fields outside [`Rule`].
const OTHER_ALIASES: [(&str, &str); 8] = [
    ("achievement_pools", "achievementPools"),
    ("former_ids", "formerIds"),
    ("locked_description", "lockedDescription"),
    ("locked_icon", "lockedIcon"),
    ("platform_name", "platformName"),
    ("platform_stat", "platformStat"),
    ("reveal_when", "revealWhen"),
    ("same_as", "sameAs"),
];

/// How an event rule or a stat aggregates matching events.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Measure<Path> {
    Count,
    Sum(Path),
    Max(Path),
    Distinct(Path),
    Streak(Path),
    Net(Path),
    Min(Path),
    Latest(Path),
}

impl<P> Measure<P> {
    /// Returns the JSON field that selects this measure, and the path that it reads.
    pub fn field(self) -> Option<(&'static str, P)> {
        match self {
            Self::Count => None,
            Self::Sum(path) => Some(("amountFrom", path)),
            Self::Max(path) => Some(("maxOf", path)),
            Self::Distinct(path) => Some(("distinct", path)),
            Self::Streak(path) => Some(("streakOf", path)),
            Self::Net(path) => Some(("netOf", path)),
            Self::Min(path) => Some(("minOf", path)),
            Self::Latest(path) => Some(("latest", path)),
        }
    }

    pub fn path(self) -> Option<P> {
        self.field().map(|(_, path)| path)
    }
}

impl Rule {
    pub(crate) fn measure(&self) -> Measure<&str> {
        match self {
            Self { amount_from: Some(path), .. } => Measure::Sum(path),
            Self { max_of: Some(path), .. } => Measure::Max(path),
            Self { distinct: Some(path), .. } => Measure::Distinct(path),
            Self { streak_of: Some(path), .. } => Measure::Streak(path),
            Self { net_of: Some(path), .. } => Measure::Net(path),
            Self { min_of: Some(path), .. } => Measure::Min(path),
            Self { latest: Some(path), .. } => Measure::Latest(path),
            _ => Measure::Count,
        }
    }

    /// Returns `true` if `resetOn`, `failOn`, `by` or `within` is set.
    pub(crate) fn has_modifiers(&self) -> bool {
        self.iter_set_fields()
            .any(|field| matches!(field.role, FieldRole::Modifier | FieldRole::TimeLimit))
    }

    /// Returns the fields that are set, in the order of [`FIELDS`].
    pub(crate) fn iter_set_fields(&self) -> impl Iterator<Item = &'static FieldSpec> {
        FIELDS.iter().filter(|field| (field.is_set)(self))
    }
}

/// One row of [`FIELDS`].
pub(crate) struct FieldSpec {
    pub name: &'static str,
    pub snake_case: &'static str,
    pub role: FieldRole,
    /// The owners that accept this field. For a [`FieldRole::Kind`], the first is the kind it
    /// selects.
    pub owners: &'static [FieldOwner],
    pub is_set: fn(&Rule) -> bool,
    pub get_mut: fn(&mut Rule) -> FieldMut<'_>,
}

impl FieldSpec {
    pub fn is_stat_only(&self) -> bool {
        self.owners == [FieldOwner::Stat]
    }
}

/// An object that has rule fields: a rule of one kind, or a stat.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FieldOwner {
    Event,
    All,
    Any,
    Sequence,
    Unlocked,
    Manual,
    /// A rule that reads a stat.
    StatRule,
    Points,
    /// The definition of a stat.
    Stat,
}

/// The purpose of a field.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FieldRole {
    /// Selects the rule's kind. A rule has exactly one.
    Kind,
    /// Selects how events are aggregated. A rule has at most one.
    Measure,
    /// Selects which events match.
    Selection,
    /// A parameter of a streak.
    Tolerance,
    Target,
    /// A parameter of a `stat` rule.
    StatQuery,
    Modifier,
    TimeLimit,
    Label,
}

/// A mutable reference to a field of a [`Rule`], tagged with the type to decode.
pub(crate) enum FieldMut<'a> {
    String(&'a mut Option<String>),
    Json(&'a mut Option<Value>),
    /// A number above 0.
    Amount(&'a mut Option<Amount>),
    /// A number of any sign.
    Limit(&'a mut Option<Amount>),
    Milliseconds(&'a mut Option<Amount>),
    /// A whole number from 0.
    Integer(&'a mut Option<u32>),
    Achievements(&'a mut Option<AchievementSet>),
    Rule(&'a mut Option<Box<Rule>>),
    Rules(&'a mut Option<Vec<Rule>>),
    Filter(&'a mut Vec<(String, Test)>),
    Conditions(&'a mut Vec<Condition>),
}

/// One row of [`CONFLICTS`]: `owner` rejects `field` if `with` is also set.
pub(crate) struct FieldConflict {
    pub owner: FieldOwner,
    pub field: &'static str,
    pub with: &'static str,
}

macro_rules! field {
    ($name:literal, $member:ident, $variant:ident, $role:expr, $owners:expr) => {
        FieldSpec {
            name: $name,
            snake_case: stringify!($member),
            role: $role,
            owners: &$owners,
            is_set: |rule| !rule.$member.as_slice().is_empty(),
            get_mut: |rule| FieldMut::$variant(&mut rule.$member),
        }
    };
}
use field;

pub(crate) fn filter_by_role(role: FieldRole) -> impl Iterator<Item = &'static FieldSpec> {
    FIELDS.iter().filter(move |field| field.role == role)
}

pub(crate) fn filter_by_owner(owner: FieldOwner) -> impl Iterator<Item = &'static FieldSpec> {
    FIELDS.iter().filter(move |field| field.owners.contains(&owner))
}

/// Returns each `snake_case` alias with its canonical name.
pub(crate) fn list_aliases() -> impl Iterator<Item = (&'static str, &'static str)> {
    let rule_aliases = FIELDS.iter().map(|field| (field.snake_case, field.name));
    rule_aliases.filter(|(snake, camel)| snake != camel).chain(OTHER_ALIASES)
}

/// Returns the canonical name of `field`, which may be an alias.
pub(crate) fn resolve_alias(field: &str) -> &str {
    if !field.contains('_') {
        return field;
    }
    list_aliases().find(|(snake, _)| *snake == field).map_or(field, |(_, camel)| camel)
}
