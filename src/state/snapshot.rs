//! The part of a player's state that is published.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;

use smol_str::SmolStr;

use super::eligibility::Baselines;
use super::pools::PoolStates;
use super::refresh::WriteHistory;
use crate::catalog::{Catalog, Index, NextThreshold, PointTotals};
use crate::definition::Selector;
use crate::payload::Scalar;
use crate::rules::{SelectorUse, StateView};
use crate::save::{Breakdown, DisqualifiedPlay, Provenance, Unlock};
use crate::time::{Date, Day, Zone};
use crate::util::{SharedMap, VersionedVec};

/// Every achievement's progress and every stat at one moment. It never changes, and holding one
/// blocks nothing.
///
/// `==` takes O(1): two snapshots are equal if they are of one engine, with no change between them.
/// To compare two engines, compare their [`rows`](Self::rows).
pub struct Snapshot {
    pub(crate) catalog: Catalog,
    pub(crate) statuses: VersionedVec<AchievementStatus>,
    /// The bar of each achievement whose rule is [composite](crate::catalog::Trigger::is_composite).
    pub(crate) fractions: VersionedVec<f32>,
    pub(crate) unlocks: VersionedVec<Option<Unlock>>,
    /// The saved unlocks of ids that are not registered.
    pub(crate) unregistered: SharedMap<SmolStr, Unlock>,
    pub(crate) stats: VersionedVec<StatValue>,
    pub(crate) breakdowns: VersionedVec<Breakdown>,
    /// What is unlocked in all, and in each group by its number.
    pub(crate) earned: PointTotals,
    pub(crate) earned_in_group: VersionedVec<PointTotals>,
    /// The player's date and zone, if the definitions use the calendar.
    pub(crate) today: Option<(Day, Zone)>,
    /// `None` if no pool is defined.
    pub(crate) pools: Option<Arc<PoolStates>>,
    /// The reasons why play earns nothing. `None` if there is none.
    pub(crate) disqualifications: Option<Arc<[SmolStr]>>,
    /// By stat.
    pub(crate) disqualified_play: VersionedVec<Option<Arc<DisqualifiedPlay>>>,
    pub(crate) baselines: Baselines,
    pub(crate) provenance: Provenance,
    pub(crate) is_suspended: bool,
    /// Increments when a load, a merge or a platform changes the state.
    pub(crate) load_count: u32,
    pub(crate) history: WriteHistory,
    /// Increases with each write.
    pub(crate) version: u64,
    /// Snapshots of one lineage give each id the same index, and their versions compare.
    pub(crate) lineage: u64,
}

/// One achievement's status: all that counting an event has to read.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct AchievementStatus {
    pub current: f64,
    /// Increments with a change that is not stored here: a part, a set, the definition.
    pub revision: u32,
    pub failed: bool,
    /// For an achievement with periods, whether it is completed in this one.
    pub unlocked: bool,
    /// Whether its `requires` holds. Without one, this means nothing.
    pub meets_requires: bool,
    /// Whether its `revealWhen` holds. Without one, this means nothing.
    pub is_revealed: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct StatValue {
    /// `None` before any event.
    pub value: Option<f64>,
    /// Increments when one of its keys changes.
    pub key_revision: u32,
    /// Increments when its keys or its definition are replaced.
    pub generation: u32,
    pub next_threshold: NextThreshold,
}

impl Snapshot {
    pub(crate) fn new(catalog: Catalog) -> Self {
        Self {
            catalog,
            statuses: VersionedVec::default(),
            fractions: VersionedVec::default(),
            unlocks: VersionedVec::default(),
            unregistered: SharedMap::default(),
            stats: VersionedVec::default(),
            breakdowns: VersionedVec::default(),
            earned: PointTotals::default(),
            earned_in_group: VersionedVec::default(),
            today: None,
            pools: None,
            disqualifications: None,
            disqualified_play: VersionedVec::default(),
            baselines: Baselines::default(),
            provenance: Provenance::default(),
            is_suspended: false,
            load_count: 0,
            history: WriteHistory::default(),
            version: 0,
            // Random, since each dynamic library would have its own copy of a static counter.
            lineage: RandomState::new().hash_one(()),
        }
    }

    /// Whether the engine is [suspended](crate::Achievements::suspend).
    pub fn is_suspended(&self) -> bool {
        self.is_suspended
    }

    /// The player's date, which respects the time zone and the hour at which a day begins. `None`
    /// if no definition uses the calendar, since the engine then reads no date.
    pub fn today(&self) -> Option<Date> {
        self.get_day().map(Date::from_day)
    }

    #[inline]
    pub(crate) fn get_status(&self, index: Index) -> AchievementStatus {
        self.statuses.get(index).copied().unwrap_or_default()
    }

    pub(crate) fn get_fraction(&self, index: Index) -> f32 {
        self.fractions.get(index).copied().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn get_stat(&self, index: Index) -> StatValue {
        self.stats.get(index).copied().unwrap_or_default()
    }

    /// An achievement's completions, also those of earlier periods.
    pub(crate) fn get_unlock(&self, index: Index) -> Option<&Unlock> {
        self.unlocks.get(index)?.as_ref()
    }

    /// Returns the current unlock of `id`, which may be a former or an unregistered one.
    pub(crate) fn find_unlock(&self, id: &str) -> Option<&Unlock> {
        match self.catalog.resolve_id(id) {
            Some(index) => self.get_unlock(index).filter(|_| self.get_status(index).unlocked),
            None => self.unregistered.get(id),
        }
    }

    /// Every id that has ever been completed.
    pub(crate) fn list_unlocks(&self) -> impl Iterator<Item = (&str, &Unlock)> {
        let registered = self.unlocks.iter().filter_map(|(index, unlock)| {
            unlock.as_ref().map(|unlock| (self.catalog.definition(index).id.as_str(), unlock))
        });
        registered.chain(self.unregistered.iter().map(|(id, unlock)| (id.as_str(), unlock)))
    }

    pub(crate) fn get_day(&self) -> Option<Day> {
        self.today.as_ref().map(|(day, _)| *day)
    }

    /// The days of an achievement's present period, if it has periods.
    pub(crate) fn get_period(&self, index: Index) -> Option<Range<Day>> {
        let (today, zone) = self.today.as_ref()?;
        self.catalog.trigger(index).get_period(*today, zone.week_begins)
    }

    /// Whether its `requires` holds, today is one of its `available` days, and its pool selects it.
    pub(crate) fn is_active(&self, index: Index) -> bool {
        self.catalog.trigger(index).constraints.as_ref().is_none_or(|constraints| {
            (constraints.requires.is_none() || self.get_status(index).meets_requires)
                && self.is_in_season(index)
                && !self.is_unselected(index)
        })
    }

    /// Whether today is one of its `available` days, if it has any.
    pub(crate) fn is_in_season(&self, index: Index) -> bool {
        let constraints = self.catalog.trigger(index).constraints.as_ref();
        let season = constraints.and_then(|constraints| constraints.available.as_ref());
        season.is_none_or(|days| self.get_day().is_some_and(|today| days.contains(today)))
    }

    /// Whether an achievement can still be completed, in this period if it has periods.
    pub(crate) fn is_open(&self, index: Index) -> bool {
        !self.get_status(index).unlocked || self.catalog.trigger(index).repeats_always()
    }
}

impl PartialEq for Snapshot {
    fn eq(&self, other: &Self) -> bool {
        (self.lineage, self.version) == (other.lineage, other.version)
    }
}

impl Eq for Snapshot {}

impl StateView for Snapshot {
    fn get_stat_value(&self, stat: Index, key: Option<&Scalar>) -> Option<f64> {
        let value = match key {
            None => self.get_stat(stat).value,
            Some(key) => self.breakdowns.get(stat).and_then(|keys| keys.get(key)),
        };
        value.or_else(|| self.catalog.stat(stat).get_initial_value())
    }

    fn get_stat_with_disqualified(&self, stat: Index, key: Option<&Scalar>) -> Option<f64> {
        self.include_disqualified(stat, key, self.get_stat_value(stat, key))
    }

    fn is_sum(&self, stat: Index) -> bool {
        self.catalog.stat(stat).is_sum()
    }

    fn points(&self) -> f64 {
        self.earned.points as f64
    }

    fn is_unlocked(&self, id: &str) -> bool {
        self.find_unlock(id).is_some()
    }

    fn is_unlocked_at(&self, index: Index) -> bool {
        self.get_status(index).unlocked
    }

    fn list_selected(&self, usage: &SelectorUse) -> Cow<'_, [Index]> {
        let matches = self.catalog.get_selector_matches(usage);
        let Selector::Pool(id) = &usage.selector else { return matches.into() };
        let state = self.catalog.get_pool_index(id).and_then(|pool| self.get_pool_state(pool));
        let selected = state.into_iter().flat_map(|state| &state.members).copied();
        selected.filter(|index| matches.binary_search(index).is_ok()).collect()
    }

    fn get_id(&self, index: Index) -> &str {
        &self.catalog.definition(index).id
    }
}
