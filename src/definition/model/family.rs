//! The family that an entry was generated from.

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::definition::{Definition, Rule};
use crate::util::json::Portable;

/// The family that an achievement or a stat is a copy of, with the values of its row.
///
/// Loading sets it for each row of `each` or `tiers`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(deny_unknown_fields))]
#[non_exhaustive]
pub struct Family {
    /// The id template, such as `slayer-{n}`.
    pub id: String,
    /// The row's strings and numbers, sorted by name. They are the arguments of a translation.
    #[serde(default, skip_serializing_if = "Vec::is_empty", serialize_with = "serialize_as_map")]
    #[cfg_attr(feature = "schema", schemars(with = "serde_json::Map<String, Value>"))]
    pub values: Vec<(String, Value)>,
}

impl Family {
    /// Creates a family with the strings and numbers of `values`, and drops any other value.
    pub(crate) fn new(
        id: impl Into<String>,
        values: impl IntoIterator<Item = (String, Value)>,
    ) -> Box<Self> {
        let mut values = Vec::from_iter(values);
        values.retain(|(_, value)| value.is_string() || value.is_number());
        values.sort_by(|(a, _), (b, _)| a.cmp(b));
        Box::new(Self { id: id.into(), values })
    }
}

impl Definition {
    /// Returns `true` if its `reveal_when` only links it to `previous`, a copy of the same family.
    pub(crate) fn is_tier_after(&self, previous: &Self) -> bool {
        let families = self.family.as_ref().zip(previous.family.as_ref());
        let ids = self.reveal_when.as_ref().map(Rule::unlocked_ids);
        families.is_some_and(|(own, other)| own.id == other.id)
            && ids == Some(std::slice::from_ref(&previous.id))
    }
}

fn serialize_as_map<S: Serializer>(
    values: &[(String, Value)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(values.iter().map(|(name, value)| (name, Portable(value))))
}
