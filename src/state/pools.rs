//! The current selection of each pool, and its public view.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};

use super::rows::Entry;
use super::snapshot::Snapshot;
use crate::catalog::Index;
use crate::definition::Pool;
use crate::time::Day;

/// The selections of the current periods.
#[derive(PartialEq)]
pub(crate) struct PoolStates {
    /// By pool.
    pub pools: Vec<PoolState>,
    /// The selected members of all pools, sorted.
    pub selected: Arc<[Index]>,
    /// Those and the waiting members, sorted.
    pub selectable: Arc<[Index]>,
    /// When today ends, in milliseconds on the clock.
    pub day_end: u64,
}

#[derive(Default, PartialEq)]
pub(crate) struct PoolState {
    /// The selected members, in display order.
    pub members: Vec<Index>,
    pub reroll_count: usize,
    /// The members that would fill a vacancy as soon as their `requires` held.
    pub waiting: Vec<Index>,
    /// `None` if the pool has no member.
    pub period: Option<Range<Day>>,
}

impl PoolStates {
    pub fn new(pools: Vec<PoolState>, day_end: u64) -> Self {
        let mut selected = Vec::from_iter(pools.iter().flat_map(|pool| &pool.members).copied());
        selected.sort_unstable();
        let waiting = pools.iter().flat_map(|pool| &pool.waiting);
        let mut selectable = Vec::from_iter(waiting.chain(&selected).copied());
        selectable.sort_unstable();
        Self { pools, selected: selected.into(), selectable: selectable.into(), day_end }
    }
}

/// A pool in the current period. It borrows from its snapshot.
///
/// It serialises as its `id`, the ids of its `members`, `completed`, `rerollsLeft` and `endsAt`.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct PoolEntry<'a> {
    /// The pool's id, `pick` and `rerolls`.
    pub definition: &'a Pool,
    /// How many of the selected members are completed.
    pub completed: usize,
    /// How many more times [`reroll`](crate::Achievements::reroll) can be used in this period.
    pub rerolls_left: u32,
    /// When the period ends, in milliseconds on the clock. `None` if the pool has no member.
    pub ends_at: Option<u64>,
    members: &'a [Index],
    snapshot: &'a Snapshot,
}

impl<'a> PoolEntry<'a> {
    /// The rows of the selected members. A reroll changes one and moves no other.
    pub fn members(&self) -> impl ExactSizeIterator<Item = Entry<'a>> + use<'a> {
        let snapshot = self.snapshot;
        self.members.iter().map(move |index| snapshot.get_entry(*index))
    }

    /// The ids of the [`members`](Self::members).
    pub fn member_ids(&self) -> impl ExactSizeIterator<Item = &'a str> + use<'a> {
        let catalog = &self.snapshot.catalog;
        self.members.iter().map(move |index| catalog.definition(*index).id.as_str())
    }
}

impl fmt::Debug for PoolEntry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PoolEntry")
            .field("id", &self.definition.id)
            .field("members", &Vec::from_iter(self.member_ids()))
            .field("completed", &self.completed)
            .field("rerolls_left", &self.rerolls_left)
            .field("ends_at", &self.ends_at)
            .finish()
    }
}

impl Serialize for PoolEntry<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut pool = serializer.serialize_struct("Pool", 5)?;
        pool.serialize_field("id", &self.definition.id)?;
        pool.serialize_field("members", &Vec::from_iter(self.member_ids()))?;
        pool.serialize_field("completed", &self.completed)?;
        pool.serialize_field("rerollsLeft", &self.rerolls_left)?;
        pool.serialize_field("endsAt", &self.ends_at)?;
        pool.end()
    }
}

impl Snapshot {
    /// The pool with this id, in O(`pick`).
    pub fn pool(&self, id: &str) -> Option<PoolEntry<'_>> {
        self.get_pool_entry(self.catalog.get_pool_index(id)?)
    }

    /// Every pool, in definition order.
    pub fn pools(&self) -> impl Iterator<Item = PoolEntry<'_>> {
        (0..self.catalog.pools().len() as Index).filter_map(|index| self.get_pool_entry(index))
    }

    fn get_pool_entry(&self, index: Index) -> Option<PoolEntry<'_>> {
        let PoolState { members, reroll_count, period, .. } = self.get_pool_state(index)?;
        let definition = &*self.catalog.pool(index).definition;
        let period = period.as_ref().zip(self.today.as_ref());
        Some(PoolEntry {
            definition,
            completed: members.iter().filter(|index| self.get_status(**index).unlocked).count(),
            rerolls_left: (definition.rerolls as usize).saturating_sub(*reroll_count) as u32,
            ends_at: period.map(|(days, (_, zone))| zone.get_day_start(days.end)),
            members,
            snapshot: self,
        })
    }

    pub(crate) fn get_pool_state(&self, pool: Index) -> Option<&PoolState> {
        self.pools.as_ref()?.pools.get(pool as usize)
    }

    /// Returns the selected members of all pools, sorted.
    pub(crate) fn get_selected_members(&self) -> &[Index] {
        self.pools.as_ref().map_or(&[], |states| &states.selected)
    }

    /// Returns `true` if the achievement is in a pool that has not selected it.
    #[inline]
    pub(crate) fn is_unselected(&self, index: Index) -> bool {
        self.catalog.trigger(index).get_pool().is_some()
            && self.get_selected_members().binary_search(&index).is_err()
    }
}
