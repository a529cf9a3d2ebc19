//! The definition types, and [`Definitions`], the list that holds them.

/// Declares a struct whose fields in the `omit_defaults` block are not serialised if they have
/// their default value. Other fields go in a block before it. `empty()` sets every field to its
/// default.
macro_rules! sparse_struct {
    (
        $(#[$attribute:meta])* pub struct $name:ident
        $({ $(#[$required_attribute:meta])* pub $required:ident: $required_kind:ty, })?
        omit_defaults { $($(#[$field_attribute:meta])* $visibility:vis $field:ident: $kind:ty,)+ }
    ) => {
        $(#[$attribute])*
        pub struct $name {
            $($(#[$required_attribute])* pub $required: $required_kind,)?
            $(
                $(#[$field_attribute])*
                #[serde(default, skip_serializing_if = "is_default")]
                $visibility $field: $kind,
            )+
        }

        impl $name {
            pub(crate) fn empty() -> Self {
                Self { $($required: Default::default(),)? $($field: Default::default()),+ }
            }
        }
    };
}

/// Defines public builder methods, each of which sets the field with the method's name.
macro_rules! define_setters {
    ($(
        $(#[$doc:meta])*
        fn $field:ident$(<$generic:ident>)?($($parameter:ident: $kind:ty)?) = $value:expr;
    )+) => {$(
        $(#[$doc])*
        #[must_use]
        #[allow(clippy::double_must_use, reason = "only some of the types are `must_use`")]
        pub fn $field$(<$generic>)?(self, $($parameter: $kind)?) -> Self {
            Self { $field: $value, ..self }
        }
    )+};
}

pub(super) mod achievement;
pub(super) mod family;
pub(super) mod filter;
pub(super) mod fingerprint;
pub(super) mod formula;
pub(super) mod grammar;
mod platform_names;
pub(super) mod pool;
pub(super) mod rule;
pub(super) mod selector;
pub(super) mod stat;
pub(super) mod traversal;

use std::collections::{LinkedList, VecDeque};
use std::ops::Deref;
use std::path::Path;
use std::sync::mpsc::Receiver;

use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use self::sealed::{Collection, Iteration, Sealed};
use super::validate::is_valid_trigger;
use super::{Definition, DefinitionError, Documents, Family, Fault, Pool, Rule, Scope, Stat};

/// Implements the methods for the fields that an achievement and a stat have in common.
macro_rules! impl_common_methods {
    ($($entry:ty),+) => {$(
        impl $entry {
            define_setters! {
                /// Sets `title`.
                fn title(title: impl Into<String>) = Some(title.into());
                /// Sets `description`.
                fn description(description: impl Into<String>) = Some(description.into());
                /// Sets `icon`.
                fn icon(icon: impl Into<String>) = Some(icon.into());
                /// Sets `group`.
                fn group(group: impl Into<String>) = Some(group.into());
                /// Sets `scope`.
                fn scope(scope: Scope) = scope;
                /// Sets `platform_name`.
                fn platform_name(name: impl Into<String>) = Some(name.into());
                /// Sets `meta`.
                fn meta(meta: serde_json::Value) = meta;
            }

            /// Makes this a copy of the family `id`. The strings and numbers in the object `values`
            /// are its row.
            #[must_use]
            pub fn family(self, id: impl Into<String>, mut values: serde_json::Value) -> Self {
                let values = values.as_object_mut().map(std::mem::take).unwrap_or_default();
                Self { family: Some(Family::new(id, values)), ..self }
            }

            /// Appends `id` to `former_ids`.
            #[must_use]
            pub fn former_id(mut self, id: impl Into<String>) -> Self {
                self.former_ids.push(id.into());
                self
            }

            /// Returns `id`, followed by `former_ids`.
            pub(crate) fn iter_ids(&self) -> impl Iterator<Item = &str> {
                std::iter::once(&self.id).chain(&self.former_ids).map(String::as_str)
            }
        }
    )+};
}

impl_common_methods!(Definition, Stat);

/// Achievements with their stats and pools: a JSON list, or a content pack with `achievements`,
/// `stats` and `achievementPools`.
///
/// Dereferencing and iterating yield only the achievements, so pass the whole value, or
/// [`join`](Self::join) it, to keep the others. Loading expands families and validates everything
/// except references to stats and pools in other files, which registration validates.
///
/// The JSON may have comments, trailing commas and `snake_case` field names, and be UTF-8 or
/// UTF-16. `Deserialize` reads the same structure from any self-describing format, such as RON or
/// TOML. In RON every string must be quoted, as in `repeat: "daily"`.
///
/// ```
/// let definitions = laurels::Definitions::from_json(
///     r#"[{ "id": "first-blood", "trigger": { "event": "enemy:killed" } }]"#,
/// )?;
/// assert_eq!(definitions[0].id, "first-blood");
/// # Ok::<(), laurels::DefinitionError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Definitions {
    stats: Vec<Stat>,
    achievements: Vec<Definition>,
    pools: Vec<Pool>,
    /// A fault for each stat or pool that the files refer to but lack. If registration cannot
    /// resolve the reference either, its fault copies the position from here.
    unresolved: Vec<Fault>,
}

impl Definitions {
    /// Creates a list from values built in Rust. Registration validates them.
    ///
    /// Stats in `achievements`, such as that of [`tiers`](Self::tiers), are appended after `stats`.
    pub fn new<Via>(
        stats: impl IntoIterator<Item = Stat>,
        achievements: impl IntoDefinitions<Via>,
    ) -> Self {
        Self { stats: Vec::from_iter(stats), ..Self::default() }.join(achievements)
    }

    /// Links achievements as tiers, as `tiers` does in JSON.
    ///
    /// Each tier is concealed until the previous one is unlocked, unless it is hidden or has a
    /// `reveal_when`. If the triggers are event rules without modifiers that differ only in count
    /// and label, they share a stat with the id `family`, so a tier that is added later includes
    /// past progress. Tiers with `repeat`, `requires` or `available` count separately.
    ///
    /// ```
    /// use laurels::{Definition, Definitions, Rule};
    ///
    /// let slayers = Definitions::tiers(
    ///     "slayer-{n}",
    ///     [(10, "Bronze"), (1000, "Gold")].map(|(n, rank)| {
    ///         Definition::new(format!("slayer-{n}"))
    ///             .title(format!("{rank} slayer"))
    ///             .trigger(Rule::event("enemy:killed").count(n))
    ///     }),
    /// );
    /// assert_eq!((slayers.len(), slayers.stats()[0].id.as_str()), (2, "slayer-{n}"));
    /// ```
    pub fn tiers(family: &str, tiers: impl IntoIterator<Item = Definition>) -> Self {
        let mut achievements = Vec::from_iter(tiers);
        for tier in &mut achievements {
            tier.family.get_or_insert_with(|| Family::new(family, []));
        }
        let stat = link_tiers(family, &mut achievements);
        Self::new(stat, achievements)
    }

    /// Appends the stats, pools and achievements of `other`.
    #[must_use]
    pub fn join<Via>(mut self, other: impl IntoDefinitions<Via>) -> Self {
        let mut other = other.into_definitions();
        self.stats.append(&mut other.stats);
        self.pools.append(&mut other.pools);
        if self.achievements.is_empty() {
            // Moving the list, unlike appending it, never holds two copies in memory.
            self.achievements = other.achievements;
        } else {
            self.achievements.append(&mut other.achievements);
        }
        self.unresolved.append(&mut other.unresolved);
        self
    }

    /// Appends `pools`.
    #[must_use]
    pub fn with_pools(mut self, pools: impl IntoIterator<Item = Pool>) -> Self {
        self.pools.extend(pools);
        self
    }

    /// Returns the pools.
    pub fn pools(&self) -> &[Pool] {
        &self.pools
    }

    /// Returns the stats, in the order in which they process an event.
    pub fn stats(&self) -> &[Stat] {
        &self.stats
    }

    pub(crate) fn into_parts(self) -> (Vec<Stat>, Vec<Definition>, Vec<Pool>) {
        (self.stats, self.achievements, self.pools)
    }

    /// Copies the source position that loading recorded for the same field into a registration
    /// `fault`.
    pub(super) fn restore_position(&self, fault: &mut Fault) {
        let is_same_field = |recorded: &&Fault| {
            (&recorded.achievement, &recorded.stat, &recorded.field)
                == (&fault.achievement, &fault.stat, &fault.field)
        };
        if let Some(recorded) = self.unresolved.iter().find(is_same_field) {
            (fault.file, fault.position, fault.row) =
                (recorded.file.clone(), recorded.position, recorded.row);
        }
    }

    /// Reads a JSON file.
    ///
    /// # Errors
    ///
    /// Returns the faults if the file is unreadable, exceeds a [limit](crate::limits) or is
    /// invalid.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, DefinitionError> {
        Self::load_all([path])
    }

    /// Reads several JSON files as one list.
    ///
    /// # Errors
    ///
    /// As [`load`](Self::load), with the faults of all files. An id must be unique across them.
    pub fn load_all(
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
    ) -> Result<Self, DefinitionError> {
        Self::from_documents(Documents::from_files(paths))
    }

    /// Reads JSON text or bytes, such as those of `include_str!`.
    ///
    /// # Errors
    ///
    /// Returns the faults if `json` exceeds a [limit](crate::limits) or is invalid.
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self, DefinitionError> {
        let mut documents = Documents::default();
        documents.add_bytes(None, json.as_ref());
        Self::from_documents(documents)
    }

    fn from_documents(mut documents: Documents) -> Result<Self, DefinitionError> {
        let unresolved = documents.validate_except_unresolved()?;
        let Documents { stats, definitions: achievements, pools, .. } = documents;
        Ok(Self { stats, achievements, pools, unresolved })
    }
}

/// Compares the stats, achievements and pools, ignoring source positions.
impl PartialEq for Definitions {
    fn eq(&self, other: &Self) -> bool {
        self.stats == other.stats
            && self.achievements == other.achievements
            && self.pools == other.pools
    }
}

/// A list of achievements if there are no stats or pools, and otherwise an object with each list.
impl Serialize for Definitions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.stats.is_empty() && self.pools.is_empty() {
            return self.achievements.serialize(serializer);
        }
        let has_pools = !self.pools.is_empty();
        let mut pack = serializer.serialize_struct("Definitions", 2 + usize::from(has_pools))?;
        pack.serialize_field("stats", &self.stats)?;
        if has_pools {
            pack.serialize_field("achievementPools", &self.pools)?;
        }
        pack.serialize_field("achievements", &self.achievements)?;
        pack.end()
    }
}

impl FromIterator<Definition> for Definitions {
    fn from_iter<I: IntoIterator<Item = Definition>>(achievements: I) -> Self {
        Self { achievements: Vec::from_iter(achievements), ..Self::default() }
    }
}

impl<'de> Deserialize<'de> for Definitions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_documents(Documents::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl Deref for Definitions {
    type Target = [Definition];

    fn deref(&self) -> &[Definition] {
        &self.achievements
    }
}

impl IntoIterator for Definitions {
    type Item = Definition;
    type IntoIter = std::vec::IntoIter<Definition>;

    fn into_iter(self) -> Self::IntoIter {
        self.achievements.into_iter()
    }
}

impl<'a> IntoIterator for &'a Definitions {
    type Item = &'a Definition;
    type IntoIter = std::slice::Iter<'a, Definition>;

    fn into_iter(self) -> Self::IntoIter {
        self.achievements.iter()
    }
}

/// Conceals each tier until the previous one is unlocked. If the tiers can share a counter,
/// rewrites their triggers to read a stat with this `id`, and returns that stat.
pub(super) fn link_tiers(id: &str, tiers: &mut [Definition]) -> Option<Stat> {
    for index in 1..tiers.len() {
        if !tiers[index].hidden && tiers[index].reveal_when.is_none() {
            tiers[index].reveal_when = Some(Rule::unlocked([tiers[index - 1].id.as_str()]));
        }
    }
    let (first, others) = tiers.split_first()?;
    let counter = extract_shareable_counter(first)?;
    let is_compatible = |tier: &Definition| {
        tier.scope == first.scope && extract_shareable_counter(tier).as_ref() == Some(&counter)
    };
    if id.is_empty() || !others.iter().all(is_compatible) {
        return None;
    }
    let has_common_name = others.iter().all(|tier| tier.platform_stat == first.platform_stat);
    let platform_name = first.platform_stat.clone().filter(|_| has_common_name);
    let stat = Stat { platform_name, ..Stat::new(id, counter).scope(first.scope) };
    for trigger in tiers.iter_mut().filter_map(|tier| tier.trigger.as_mut()) {
        *trigger = Rule { count: trigger.count, label: trigger.label.take(), ..Rule::stat(id) };
    }
    Some(stat)
}

/// Returns the trigger of `tier` without its count and label, if a stat can replace it.
pub(crate) fn extract_shareable_counter(tier: &Definition) -> Option<Rule> {
    let trigger = tier.trigger.as_ref()?;
    // An invalid trigger is not moved, so that its fault has the right location.
    (tier.is_unconstrained()
        && trigger.event.is_some()
        && !trigger.has_modifiers()
        && is_valid_trigger(trigger))
    .then(|| Rule { count: None, label: None, ..trigger.clone() })
}

/// [`Definitions`] with their stats, or a standard collection or iterator of [`Definition`]s.
///
/// For any other collection, pass its `into_iter()`. `Via` only disambiguates the implementations
/// for iterators and collections, and is always inferred.
///
/// ```
/// use laurels::{Definition, IntoDefinitions};
///
/// let levels = (1..=3).map(|level| Definition::new(format!("level-{level}")));
/// assert_eq!(levels.into_definitions().len(), 3);
/// ```
#[diagnostic::on_unimplemented(
    note = "pass `Definitions`, a `Vec` or an array of `Definition`, or call `.into_iter()` on it"
)]
pub trait IntoDefinitions<Via>: sealed::Sealed<Via> {
    /// Collects the definitions. Registration validates them.
    fn into_definitions(self) -> Definitions;
}

mod sealed {
    pub trait Sealed<Via> {}

    #[derive(Debug)]
    pub enum Collection {}

    #[derive(Debug)]
    pub enum Iteration {}
}

impl Sealed<Collection> for Definitions {}

impl IntoDefinitions<Collection> for Definitions {
    fn into_definitions(self) -> Definitions {
        self
    }
}

impl<I: Iterator<Item = Definition>> Sealed<Iteration> for I {}

impl<I: Iterator<Item = Definition>> IntoDefinitions<Iteration> for I {
    fn into_definitions(self) -> Definitions {
        self.collect()
    }
}

macro_rules! impl_for_collections {
    ($($collection:ty $(where const $length:ident)?),+) => {$(
        impl$(<const $length: usize>)? Sealed<Collection> for $collection {}

        impl$(<const $length: usize>)? IntoDefinitions<Collection> for $collection {
            fn into_definitions(self) -> Definitions {
                Definitions::from_iter(self)
            }
        }
    )+};
}

impl_for_collections!(
    [Definition; N] where const N,
    Vec<Definition>,
    Box<[Definition]>,
    VecDeque<Definition>,
    LinkedList<Definition>,
    Option<Definition>,
    Receiver<Definition>
);
