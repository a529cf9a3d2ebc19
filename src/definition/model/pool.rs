//! The definition of a pool.

use serde::Serialize;

use crate::util::json::is_default;

/// Offers a few of its members in each period, as in "three daily challenges out of twenty".
///
/// An achievement becomes a member through [`Definition::pool`](crate::Definition::pool). All
/// members have the same periodic `repeat`.
///
/// ```
/// use laurels::{Achievements, Definition, Definitions, Pool, Repeat, Rule};
///
/// let hunts = ["rat", "bat", "elk"].map(|kind| {
///     let trigger = Rule::event("killed").filter("kind", kind).count(10);
///     Definition::new(kind).repeat(Repeat::Daily).pool("hunts").trigger(trigger)
/// });
/// let definitions = Definitions::from_iter(hunts).with_pools([Pool::new("hunts", 2).rerolls(1)]);
/// let achievements = Achievements::builder().definitions(definitions).build()?;
/// assert_eq!(achievements.snapshot().pool("hunts").unwrap().member_ids().len(), 2);
/// # Ok::<(), laurels::BuildError>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(deny_unknown_fields))]
#[non_exhaustive]
pub struct Pool {
    /// A non-empty string, unique among pools.
    #[cfg_attr(feature = "schema", schemars(length(min = 1)))]
    pub id: String,
    /// How many members are selected in each period.
    #[cfg_attr(feature = "schema", schemars(range(min = 1)))]
    pub pick: u32,
    /// How many times in each period the player can replace a selected member.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rerolls: u32,
}

impl Pool {
    /// Creates a pool that selects `pick` members in each period, with no rerolls.
    pub fn new(id: impl Into<String>, pick: u32) -> Self {
        Self { id: id.into(), pick, rerolls: 0 }
    }

    define_setters! {
        /// Allows `count` calls of [`reroll`](crate::Achievements::reroll) in each period.
        fn rerolls(count: u32) = count;
    }
}
