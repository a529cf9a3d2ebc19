//! The definition of a stat.

use serde::Serialize;
use serde_json::Value;

use crate::definition::{Family, FieldLocation, Rule, RuleVisit, Scope};
use crate::util::json::{self, is_default};

/// A named number that counts indefinitely. Any number of achievements, and the UI, can read it.
///
/// ```
/// use laurels::{Definition, Definitions, Rule, Stat};
///
/// let kills = Stat::new("kills", Rule::event("enemy:killed").by("kind")).title("Enemies defeated");
/// let dragons = Definition::new("dragons").trigger(Rule::stat("kills").key("dragon").count(50));
/// let definitions = Definitions::new([kills], [dragons]);
/// ```
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(deny_unknown_fields))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Stat {
    /// A non-empty string, unique among stats.
    #[cfg_attr(feature = "schema", schemars(length(min = 1)))]
    pub id: String,
    /// The display name: plain text, or a translation key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What the stat counts: plain text, or a translation key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// An icon identifier, which only the game interprets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub icon: Option<String>,
    /// The group under which a UI lists the stat.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// The event rule that updates the stat, with its filter, conditions, measure, `by` and
    /// `resetOn`.
    #[serde(flatten)]
    #[cfg_attr(feature = "schema", schemars(with = "crate::definition::schema::StatRule"))]
    pub(crate) rule: Rule,
    /// Previous ids. Progress saved under them is migrated to `id`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_ids: Vec<String>,
    /// Whether the value belongs to the profile, a save slot or the session.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Scope,
    /// The stat's name on a platform such as Steam. A stat that has one is synced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform_name: Option<String>,
    /// The family that the stat is a copy of. `each` sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub family: Option<Box<Family>>,
    /// Arbitrary JSON for the game, such as a unit.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[serde(serialize_with = "json::serialize_portably")]
    pub meta: Value,
}

impl Stat {
    /// Creates a stat that `rule`, an [event rule](Rule::event), updates.
    ///
    /// `rule` may have a filter, conditions, one measure, `by` and `reset_on`. Registration rejects
    /// any other field.
    pub fn new(id: impl Into<String>, rule: Rule) -> Self {
        Self {
            id: id.into(),
            title: None,
            description: None,
            icon: None,
            group: None,
            rule,
            former_ids: Vec::new(),
            scope: Scope::Profile,
            platform_name: None,
            family: None,
            meta: Value::Null,
        }
    }

    /// Returns `true` if a family of tiers shares this stat. `id` is then the family's id template.
    pub(crate) fn is_shared_by_tiers(&self) -> bool {
        self.id.contains('{')
    }

    /// Returns the event rule that updates the stat.
    pub fn rule(&self) -> &Rule {
        &self.rule
    }

    /// Visits the stat's rules as [`Rule::walk`] does, with locations relative to the stat.
    pub(crate) fn walk<'a>(&'a self, visit: &mut impl FnMut(RuleVisit<'a, '_>)) {
        self.rule.walk_from(&FieldLocation::ROOT, None, visit);
    }
}
