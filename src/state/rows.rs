//! The rows of an achievement list and of a statistics screen, borrowed and owned.

use std::fmt;
use std::sync::Arc;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::queries::{Progress, Unlocked};
use super::snapshot::Snapshot;
use crate::catalog::Index;
use crate::definition::{Definition, Family, Stat};
use crate::payload::Scalar;
use crate::rules::StateView;
use crate::save::Breakdown;
use crate::util::json::{Amount, Portable, restore_f32_decimal, serialize_number};
use crate::util::opaque_debug;

/// Why a locked achievement is concealed or inactive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Restriction {
    /// It is `hidden`.
    Secret,
    /// The previous tier of its family is locked.
    LaterTier,
    /// Its `revealWhen` or its `requires` does not hold.
    Prerequisite,
    /// Today is outside its `available` dates.
    OutOfSeason,
    /// Its pool has not selected it in this period.
    NotSelected,
}

/// The value of a translation's argument.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Argument<'a> {
    /// A string of the family's row.
    String(&'a str),
    /// A number of the family's row, or the target.
    Number(#[serde(serialize_with = "serialize_number")] f64),
}

impl<'a> From<&'a str> for Argument<'a> {
    fn from(text: &'a str) -> Self {
        Self::String(text)
    }
}

impl<'a> From<&'a String> for Argument<'a> {
    fn from(text: &'a String) -> Self {
        Self::String(text)
    }
}

macro_rules! impl_from_numbers {
    ($($kind:ty),+) => {$(
        impl From<$kind> for Argument<'_> {
            fn from(number: $kind) -> Self {
                Self::Number(restore_f32_decimal(number as f64))
            }
        }
    )+};
}

impl_from_numbers!(i32, i64, u32, u64, usize, f32, f64);

impl fmt::Display for Argument<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::String(text) => text.fmt(f),
            Self::Number(number) => number.fmt(f),
        }
    }
}

/// The sources of an entry's arguments. It serialises as a map.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Arguments<'a> {
    family: Option<&'a Family>,
    target: Option<f64>,
}

opaque_debug!(Arguments<'_>);

impl<'a> Arguments<'a> {
    /// The limit of an `atMost` replaces `target`, which is 1 for such a rule.
    pub fn of(definition: &'a Definition, target: f64) -> Self {
        let limit = definition.trigger.as_ref().and_then(|rule| rule.at_most);
        Self { family: definition.family.as_deref(), target: Some(limit.map_or(target, |n| n.0)) }
    }

    pub fn of_stat(stat: &'a Stat) -> Self {
        Self { family: stat.family.as_deref(), target: None }
    }

    pub fn iter(self) -> impl Iterator<Item = (&'a str, Argument<'a>)> {
        let values = self.family.map_or(&[][..], |family| &family.values);
        let target = self.target.filter(|_| values.iter().all(|(name, _)| name != "target"));
        let values = values.iter().filter_map(|(name, value)| {
            let argument = value.as_str().map(Argument::String);
            Some((name.as_str(), argument.or_else(|| value.as_f64().map(Argument::Number))?))
        });
        values.chain(target.map(|target| ("target", Argument::Number(target))))
    }
}

impl Serialize for Arguments<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Some formats need the length first.
        serializer.collect_map(smallvec::SmallVec::<[_; 8]>::from_iter(self.iter()))
    }
}

/// One row of an achievement list, with nothing in it that the player should not see yet.
///
/// It borrows from its snapshot. [`Row`] is the owned form.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// The achievement's id.
    pub id: &'a str,
    /// Whether it is locked, and hidden or not yet revealed. If so, it has no title or progress.
    pub concealed: bool,
    /// Its title.
    pub title: Option<&'a str>,
    /// Its `lockedDescription` while it is locked, or else its description unless it is concealed.
    pub description: Option<&'a str>,
    /// Its `lockedIcon` while it is locked, or else its icon unless it is concealed.
    pub icon: Option<&'a str>,
    /// Its progress.
    pub progress: Option<Progress>,
    /// Why it is concealed or, failing that, inactive.
    pub restriction: Option<Restriction>,
    /// Its points.
    pub points: u32,
    /// The group that it counts towards.
    pub group: Option<&'a str>,
    /// The game's own data, such as the category to list it under.
    pub meta: &'a Value,
    arguments: Arguments<'a>,
}

impl<'a> Entry<'a> {
    fn new(
        definition: &'a Definition,
        progress: Progress,
        restriction: Option<Restriction>,
    ) -> Self {
        let concealed = progress.concealed;
        let select = |locked: &'a Option<String>, normal: &'a Option<String>| {
            let locked = locked.as_deref().filter(|_| !progress.unlocked);
            locked.or(normal.as_deref().filter(|_| !concealed))
        };
        Self {
            id: &definition.id,
            concealed,
            title: definition.title.as_deref().filter(|_| !concealed),
            description: select(&definition.locked_description, &definition.description),
            icon: select(&definition.locked_icon, &definition.icon),
            progress: (!concealed).then_some(progress),
            restriction,
            points: definition.points,
            group: definition.group.as_deref(),
            meta: &definition.meta,
            arguments: match concealed && definition.locked_description.is_none() {
                true => Arguments::default(),
                false => Arguments::of(definition, progress.target),
            },
        }
    }

    /// Whether it is unlocked.
    pub fn is_unlocked(&self) -> bool {
        self.progress.is_some_and(|progress| progress.unlocked)
    }

    /// The [fraction](Progress::fraction) for its bar, which is 0 while it is concealed.
    pub fn fraction(&self) -> f32 {
        self.progress.map_or(0.0, |progress| progress.fraction())
    }

    /// The arguments for translating its texts: its family's values, and `target`, which for an `atMost` rule is its limit. A concealed
    /// entry has them only for its `lockedDescription`, and never serialises them.
    pub fn arguments(&self) -> impl Iterator<Item = (&'a str, Argument<'a>)> + use<'a> {
        self.arguments.iter()
    }
}

impl Serialize for Entry<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut row = serializer.serialize_struct("Row", 13)?;
        row.serialize_field("id", self.id)?;
        row.serialize_field("title", &self.title)?;
        row.serialize_field("description", &self.description)?;
        row.serialize_field("icon", &self.icon)?;
        row.serialize_field("unlocked", &self.is_unlocked())?;
        row.serialize_field("concealed", &self.concealed)?;
        row.serialize_field("restriction", &self.restriction)?;
        row.serialize_field("fraction", &self.fraction())?;
        row.serialize_field("progress", &self.progress)?;
        row.serialize_field("points", &self.points)?;
        row.serialize_field("group", &self.group)?;
        let arguments = if self.concealed { Arguments::default() } else { self.arguments };
        row.serialize_field("arguments", &arguments)?;
        row.serialize_field("meta", &Portable(self.meta))?;
        row.end()
    }
}

/// An owned [`Entry`], for a signal, a component's property or a message to a web view.
///
/// It shares its definition, so creating or cloning one copies no text. Its comparison, `Debug` and
/// `Serialize` are those of its entry, so they reveal nothing that is concealed.
#[derive(Clone)]
pub struct Row {
    pub(crate) definition: Arc<Definition>,
    progress: Progress,
    restriction: Option<Restriction>,
}

/// Defines accessors that return a field of [`Row::entry`].
macro_rules! define_entry_accessors {
    ($($field:ident: $kind:ty),+) => {$(
        #[doc = concat!("See [`Entry::", stringify!($field), "`].")]
        pub fn $field(&self) -> $kind {
            self.entry().$field
        }
    )+};
}

impl Row {
    /// Its fields, borrowed.
    #[inline]
    pub fn entry(&self) -> Entry<'_> {
        Entry::new(&self.definition, self.progress, self.restriction)
    }

    define_entry_accessors! {
        id: &str, title: Option<&str>, description: Option<&str>, icon: Option<&str>,
        progress: Option<Progress>, restriction: Option<Restriction>, points: u32,
        group: Option<&str>, meta: &Value
    }

    /// See [`Entry::concealed`].
    pub fn is_concealed(&self) -> bool {
        self.progress.concealed
    }

    /// Whether it is unlocked.
    pub fn is_unlocked(&self) -> bool {
        self.progress.unlocked
    }

    /// See [`Entry::fraction`].
    pub fn fraction(&self) -> f32 {
        self.entry().fraction()
    }

    /// See [`Entry::arguments`].
    pub fn arguments(&self) -> impl Iterator<Item = (&str, Argument<'_>)> {
        self.entry().arguments()
    }
}

impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        let is_identical = Arc::ptr_eq(&self.definition, &other.definition)
            && (self.progress, self.restriction) == (other.progress, other.restriction);
        is_identical || self.entry() == other.entry()
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entry().fmt(f)
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.entry().serialize(serializer)
    }
}

/// One row of a statistics screen. It borrows from its snapshot, and [`StatRow`] is the owned form.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct StatEntry<'a> {
    /// The stat's id, title, icon and so on.
    pub definition: &'a Stat,
    /// Its value. A `maxOf`, `minOf` or `latest` has none before its first event.
    pub value: Option<f64>,
    keys: Option<&'a Breakdown>,
    initial_value: Option<f64>,
}

impl<'a> StatEntry<'a> {
    /// Its title, or its id if it has none.
    pub fn title(&self) -> &'a str {
        self.definition.title.as_ref().unwrap_or(&self.definition.id)
    }

    /// The value of one key of its `by`. A key that has counted nothing reads as before any event.
    pub fn key(&self, key: impl Into<Value>) -> Option<f64> {
        let key = Scalar::from_json(&key.into())?;
        self.keys.and_then(|keys| keys.get(&key)).or(self.initial_value)
    }

    /// Each key that has counted something with its value, sorted by key.
    pub fn keys(&self) -> Vec<(Value, f64)> {
        let keys = self.keys.into_iter().flat_map(Breakdown::sorted);
        keys.map(|(key, value)| (key.to_json(), value)).collect()
    }

    /// The arguments for translating its texts: its family's values.
    pub fn arguments(&self) -> impl Iterator<Item = (&'a str, Argument<'a>)> + use<'a> {
        Arguments::of_stat(self.definition).iter()
    }
}

impl fmt::Debug for StatEntry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("StatEntry");
        fields.field("id", &self.definition.id).field("value", &self.value).finish_non_exhaustive()
    }
}

impl Serialize for StatEntry<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Stat { id, title, description, icon, group, meta, .. } = self.definition;
        let keys = self.keys.into_iter().flat_map(Breakdown::sorted);
        let mut row = serializer.serialize_struct("StatRow", 9)?;
        row.serialize_field("id", id)?;
        row.serialize_field("title", title)?;
        row.serialize_field("description", description)?;
        row.serialize_field("icon", icon)?;
        row.serialize_field("value", &self.value.map(Amount))?;
        row.serialize_field("keys", &Vec::from_iter(keys.map(|(key, n)| (key, Amount(n)))))?;
        row.serialize_field("group", group)?;
        row.serialize_field("arguments", &Arguments::of_stat(self.definition))?;
        row.serialize_field("meta", &Portable(meta))?;
        row.end()
    }
}

/// An owned [`StatEntry`]. It shares its definition and its keys, so it copies no text.
#[derive(Clone, PartialEq)]
pub struct StatRow {
    definition: Arc<Stat>,
    value: Option<f64>,
    keys: Option<Breakdown>,
    initial_value: Option<f64>,
}

impl StatRow {
    /// Its fields and keys, borrowed.
    pub fn entry(&self) -> StatEntry<'_> {
        let Self { definition, value, keys, initial_value } = self;
        StatEntry { definition, value: *value, keys: keys.as_ref(), initial_value: *initial_value }
    }

    /// The stat's id.
    pub fn id(&self) -> &str {
        &self.definition.id
    }

    /// Its title, or its id if it has none.
    pub fn title(&self) -> &str {
        self.entry().title()
    }

    /// Its definition, with its `description`, `icon` and `group`.
    pub fn definition(&self) -> &Stat {
        &self.definition
    }

    /// See [`StatEntry::value`].
    pub fn value(&self) -> Option<f64> {
        self.value
    }

    /// See [`StatEntry::arguments`].
    pub fn arguments(&self) -> impl Iterator<Item = (&str, Argument<'_>)> {
        self.entry().arguments()
    }
}

impl fmt::Debug for StatRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entry().fmt(f)
    }
}

impl Serialize for StatRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.entry().serialize(serializer)
    }
}

impl Unlocked {
    /// The [arguments](Entry::arguments) for translating its texts.
    pub fn arguments(&self) -> impl Iterator<Item = (&str, Argument<'_>)> {
        let arguments = self.definition().map(|definition| Arguments::of(definition, self.target));
        arguments.unwrap_or_default().iter()
    }
}

/// Achievement rows.
impl Snapshot {
    /// The list to show the player, in definition order.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry<'_>> + DoubleEndedIterator {
        (0..self.definitions().len() as Index).map(|index| self.get_entry(index))
    }

    /// One row of [`entries`](Self::entries).
    pub fn entry(&self, id: &str) -> Option<Entry<'_>> {
        self.catalog.resolve_id(id).map(|index| self.get_entry(index))
    }

    /// As [`entries`](Self::entries), but owned. It allocates only the list.
    pub fn rows(&self) -> Vec<Row> {
        (0..self.definitions().len() as Index).map(|index| self.get_row(index)).collect()
    }

    /// One of the [`rows`](Self::rows).
    pub fn row(&self, id: &str) -> Option<Row> {
        self.catalog.resolve_id(id).map(|index| self.get_row(index))
    }

    /// The [arguments](Entry::arguments) of `id`, even if it is concealed. Empty if it is unknown.
    pub fn arguments(&self, id: &str) -> impl Iterator<Item = (&str, Argument<'_>)> + use<'_> {
        let target = self.progress(id).map(|progress| progress.target);
        let arguments = self.definition(id).zip(target).map(|(d, target)| Arguments::of(d, target));
        arguments.unwrap_or_default().iter()
    }

    pub(super) fn get_entry(&self, index: Index) -> Entry<'_> {
        let progress = self.get_progress(index);
        Entry::new(self.catalog.definition(index), progress, self.get_restriction(index, &progress))
    }

    fn get_row(&self, index: Index) -> Row {
        let (definition, progress) =
            (Arc::clone(self.catalog.definition(index)), self.get_progress(index));
        Row { definition, progress, restriction: self.get_restriction(index, &progress) }
    }

    #[inline]
    fn get_restriction(&self, index: Index, progress: &Progress) -> Option<Restriction> {
        if progress.concealed && self.is_unselected(index) {
            Some(Restriction::NotSelected)
        } else if progress.concealed && self.catalog.trigger(index).is_hidden {
            Some(Restriction::Secret)
        } else if progress.concealed && self.is_later_tier(index) {
            Some(Restriction::LaterTier)
        } else if progress.concealed {
            Some(Restriction::Prerequisite)
        } else if progress.active || !self.is_open(index) {
            None
        } else if self.is_in_season(index) {
            Some(Restriction::Prerequisite)
        } else {
            Some(Restriction::OutOfSeason)
        }
    }

    fn is_later_tier(&self, index: Index) -> bool {
        let previous = index.checked_sub(1).map(|index| self.catalog.definition(index));
        previous.is_some_and(|previous| self.catalog.definition(index).is_tier_after(previous))
    }
}

/// Stat rows.
impl Snapshot {
    /// The stat that has this id, or had it.
    pub fn stat(&self, id: &str) -> Option<StatEntry<'_>> {
        self.catalog.resolve_stat_id(id).map(|index| self.get_stat_entry(index))
    }

    /// Every stat, in definition order.
    pub fn stats(&self) -> impl ExactSizeIterator<Item = StatEntry<'_>> + DoubleEndedIterator {
        (0..self.catalog.stats().len() as Index).map(|index| self.get_stat_entry(index))
    }

    /// As [`stat`](Self::stat), but owned.
    pub fn stat_row(&self, id: &str) -> Option<StatRow> {
        self.catalog.resolve_stat_id(id).map(|index| self.get_stat_row(index))
    }

    /// As [`stats`](Self::stats), but owned.
    pub fn stat_rows(&self) -> Vec<StatRow> {
        (0..self.catalog.stats().len() as Index).map(|index| self.get_stat_row(index)).collect()
    }

    #[inline]
    fn get_stat_entry(&self, index: Index) -> StatEntry<'_> {
        let stat = self.catalog.stat(index);
        StatEntry {
            definition: &stat.definition,
            value: self.get_stat_value(index, None),
            keys: self.breakdowns.get(index).filter(|keys| keys.len() > 0),
            initial_value: stat.get_initial_value(),
        }
    }

    fn get_stat_row(&self, index: Index) -> StatRow {
        let StatEntry { value, keys, initial_value, .. } = self.get_stat_entry(index);
        let definition = Arc::clone(&self.catalog.stat(index).definition);
        StatRow { definition, value, keys: keys.cloned(), initial_value }
    }
}
