//! The achievements that an `unlocked` rule counts: a list of ids, or a selector.

use std::fmt;

use serde::Serialize;

use crate::definition::{Definition, quote_truncated};

/// Selects achievements by a property, so that an `unlocked` rule follows patches.
///
/// It never includes the achievement that uses it, nor one that waits for that achievement.
///
/// ```
/// use laurels::{Definition, Rule, Selector};
///
/// let platinum = Definition::new("platinum").trigger(Rule::unlocked_in(Selector::All));
/// let ranger = Definition::new("ranger").trigger(Rule::unlocked_in(Selector::group("forest")).count(5));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(rename_all = "lowercase"))]
#[non_exhaustive]
pub enum Selector {
    /// Every achievement that is not periodic and has no `available`.
    All,
    /// The achievements of this group that are not periodic.
    Group(String),
    /// The copies of the family with this id, such as `angler-{n}`.
    Family(String),
    /// The members of this pool that are selected in the current period.
    Pool(String),
}

impl Selector {
    /// Creates a [`Group`](Self::Group) selector.
    pub fn group(name: impl Into<String>) -> Self {
        Self::Group(name.into())
    }

    /// Creates a [`Family`](Self::Family) selector.
    pub fn family(id: impl Into<String>) -> Self {
        Self::Family(id.into())
    }

    /// Creates a [`Pool`](Self::Pool) selector.
    pub fn pool(id: impl Into<String>) -> Self {
        Self::Pool(id.into())
    }

    /// Returns the key and the value of its JSON object, or `None` for `"all"`.
    pub(crate) fn to_field(&self) -> Option<(&'static str, &str)> {
        match self {
            Self::All => None,
            Self::Group(name) => Some(("group", name)),
            Self::Family(id) => Some(("family", id)),
            Self::Pool(id) => Some(("pool", id)),
        }
    }

    /// Returns every selector that matches `definition`.
    pub(crate) fn list_matching(definition: &Definition) -> impl Iterator<Item = Self> + use<> {
        let is_permanent = !definition.is_periodic();
        let selectors = [
            (is_permanent && definition.available.is_none()).then_some(Self::All),
            definition.group.as_ref().filter(|_| is_permanent).map(Self::group),
            definition.family.as_ref().map(|family| Self::family(&family.id)),
            definition.pool.as_ref().map(Self::pool),
        ];
        selectors.into_iter().flatten()
    }
}

/// Writes a map, and not an enum variant, which RON would write as a bare identifier.
impl Serialize for Selector {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.to_field() {
            Some(field) => serializer.collect_map([field]),
            None => serializer.serialize_str("all"),
        }
    }
}

/// Writes the selector as in a definitions file.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.to_field() {
            Some((key, value)) => write!(f, "{{ {key:?}: {} }}", quote_truncated(value)),
            None => f.write_str("\"all\""),
        }
    }
}

/// A list of achievement ids, or a selector.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline))]
#[serde(untagged)]
pub(crate) enum AchievementSet {
    Ids(#[cfg_attr(feature = "schema", schemars(length(min = 1)))] Vec<String>),
    Selector(Box<Selector>),
}
