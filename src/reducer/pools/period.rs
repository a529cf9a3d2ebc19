//! Computes a pool's selection for one period, from its rotation and the player's state.

use std::cmp::Reverse;
use std::ops::Range;

use smol_str::SmolStr;

use crate::catalog::{Index, PoolMember, Rotation};
use crate::save::{Selection, SelectionKey};
use crate::state::Snapshot;
use crate::time::{Cycle, Day};
use crate::util::HashSet;

/// One pool in its current period.
pub(super) struct PoolPeriod<'a> {
    pub snapshot: &'a Snapshot,
    pub pool: Index,
    pub seed: u64,
    pub days: Range<Day>,
    pub number: i64,
    pub cycle: Cycle,
}

impl<'a> PoolPeriod<'a> {
    pub fn get_key(&self) -> SelectionKey {
        // A week's Thursday stays the same if the game changes its first day.
        let day = if self.cycle == Cycle::Week { self.number * 7 } else { self.days.start };
        (self.snapshot.catalog.pool(self.pool).definition.id.as_str().into(), day)
    }

    pub fn get_pick(&self) -> usize {
        self.snapshot.catalog.pool(self.pool).definition.pick as usize
    }

    /// Returns the index of the member with the current or former `id`.
    pub fn find_member(&self, id: &str) -> Option<Index> {
        let catalog = &self.snapshot.catalog;
        catalog.resolve_id(id).filter(|index| catalog.trigger(*index).get_pool() == Some(self.pool))
    }

    /// Returns `true` if `id` is completed in this period, even if it is no longer a member.
    fn is_completed(&self, id: &str) -> bool {
        if let Some(index) = self.find_member(id) {
            return self.snapshot.get_status(index).unlocked;
        }
        let unlock = match self.snapshot.catalog.resolve_id(id) {
            Some(index) => self.snapshot.get_unlock(index),
            None => self.snapshot.unregistered.get(id),
        };
        unlock.is_some_and(|unlock| unlock.periods().iter().any(|(day, _)| self.days.contains(day)))
    }

    fn create_rotation(&self) -> Rotation<'a> {
        let Snapshot { catalog, .. } = self.snapshot;
        let is_eligible = |&&PoolMember { index, is_always_eligible, .. }: &&PoolMember| {
            if is_always_eligible {
                return true;
            }
            // The status may not have been updated yet.
            let constraints = catalog.trigger(index).constraints.as_ref();
            let requires = constraints.and_then(|constraints| constraints.requires.as_ref());
            self.snapshot.is_in_season(index) && requires.is_none_or(|r| r.is_met(self.snapshot))
        };
        let pool = catalog.pool(self.pool);
        let eligible = pool.members.iter().filter(is_eligible);
        let eligible = eligible.map(|member| (member.id.as_str(), member.index));
        Rotation::new(&pool.definition, self.seed, eligible.collect())
    }

    /// Returns the eligible members outside `selection`, best first. Rerolled ones are last.
    pub fn list_replacements(&self, selection: &Selection) -> Vec<SmolStr> {
        let [selected, rerolled] = [&selection.members, &selection.rerolled]
            .map(|ids| HashSet::<_>::from_iter(ids.iter().filter_map(|id| self.find_member(id))));
        let mut ranked = self.create_rotation().rank(self.number);
        ranked.retain(|(_, index)| !selected.contains(index));
        ranked.sort_by_key(|(_, index)| rerolled.contains(index));
        ranked.into_iter().map(|(id, _)| id.into()).collect()
    }

    /// Returns `selection` with every completed member, and with as close to `pick` as possible.
    pub fn normalize(&self, mut selection: Selection) -> Selection {
        let (snapshot, pick) = (self.snapshot, self.get_pick());
        let get_id = |index: Index| SmolStr::new(&snapshot.catalog.definition(index).id);
        // A completion uses up one of the `pick` even if a patch has removed the member.
        let retained =
            (selection.members.drain(..).chain(selection.removed.clone())).filter_map(|id| {
                match self.find_member(&id) {
                    Some(index) => Some(get_id(index)),
                    None => self.is_completed(&id).then_some(id),
                }
            });
        let members = snapshot.catalog.pool(self.pool).members.iter().map(|member| member.index);
        let mut completed =
            Vec::from_iter(members.filter(|i| snapshot.get_status(*i).unlocked).map(get_id));
        completed.sort_unstable();
        let mut seen = HashSet::default();
        selection.members =
            retained.chain(completed).filter(|id| seen.insert(id.clone())).collect();
        let removed = selection.members.iter().filter(|id| self.find_member(id).is_none());
        selection.removed.extend(removed.cloned());

        if selection.members.is_empty() {
            let selected = self.create_rotation().select(self.number);
            selection.members.extend(selected.into_iter().map(|(id, _)| SmolStr::new(id)));
        } else if let Some(vacancies @ 1..) = pick.checked_sub(selection.members.len()) {
            let replacements = self.list_replacements(&selection);
            selection.members.extend(replacements.into_iter().take(vacancies));
        } else if selection.members.len() > pick {
            let is_started =
                |id| self.find_member(id).is_some_and(|i| snapshot.get_status(i).current > 0.0);
            let mut by_priority = Vec::from_iter(&selection.members);
            by_priority.sort_by_cached_key(|id| Reverse((self.is_completed(id), is_started(*id))));
            let dropped = HashSet::<_>::from_iter(by_priority.into_iter().skip(pick).cloned());
            selection.members.retain(|id| !dropped.contains(id));
        }
        selection
    }
}
