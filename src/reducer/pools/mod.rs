//! Selecting and rerolling the members of pools.
//!
//! The first selection of a period comes from the pool's rotation, and is saved. After that it
//! changes only by a reroll, to fill a vacancy, or to include a member that is completed.

mod period;

use std::sync::Arc;

use super::Reducer;
use super::action::SavePriority;
use super::transaction::Transaction;
use crate::catalog::{Catalog, Index};
use crate::definition::Selector;
use crate::save::{Selection, SelectionKey};
use crate::state::{PoolState, PoolStates};
use crate::time::{Now, Reading};
use crate::util::HashSet;
use period::PoolPeriod;

/// An event that is matched this close to the end of a day may be counted on the next.
const DAY_END_MARGIN_MILLISECONDS: u64 = 10_000;

impl Transaction<'_> {
    /// Returns `None` if the pool has no member, and so no periods.
    fn get_pool_period(&self, pool: Index) -> Option<PoolPeriod<'_>> {
        let (cycle, dates) = (self.catalog().pool(pool).get_cycle()?, self.player.get_dates()?);
        Some(PoolPeriod {
            snapshot: self.snapshot(),
            pool,
            cycle,
            seed: self.player.pool_seed,
            days: cycle.get_period(dates.today, dates.week_begins),
            number: cycle.get_number(dates.today, dates.week_begins),
        })
    }

    /// Updates the selection of every pool, after a change of the date, the definitions, the saved
    /// state or a member's eligibility. It costs the number of members.
    pub(super) fn update_pools(&mut self) {
        self.runtime.has_stale_pools = false;
        let pools = 0..self.catalog().pools().len() as Index;
        let has_selection = |this: &Self, pool| {
            let period = this.get_pool_period(pool);
            period.is_some_and(|period| this.player.pools.get(&period.get_key()).is_some())
        };
        // A member's `requires` may read another pool, so a new selection waits for the saved ones.
        let saved_count = pools.clone().filter(|pool| has_selection(self, *pool)).count();
        if (1..pools.len()).contains(&saved_count) {
            let update = |pool| has_selection(self, pool).then(|| self.update_selection(pool))?;
            let states = pools.clone().map(update).collect();
            self.publish_pools(states);
        }
        if !pools.is_empty() {
            let states = pools.map(|pool| self.update_selection(pool)).collect();
            self.publish_pools(states);
        }
    }

    fn publish_pools(&mut self, states: Vec<Option<PoolState>>) {
        let (catalog, today) = (self.catalog().clone(), self.snapshot().today.as_ref());
        let day_end = today.map_or(0, |(day, zone)| zone.get_day_start(day + 1));
        let states = states.into_iter().map(Option::unwrap_or_default).collect();
        let new = Arc::new(PoolStates::new(states, day_end));
        if self.snapshot().pools.as_ref() == Some(&new) {
            return;
        }
        let old = self.write_fields().pools.replace(Arc::clone(&new));
        let old = old.as_ref().map_or(&[][..], |old| &old.selected);
        for (members, others) in [(old, &*new.selected), (&*new.selected, old)] {
            for &index in members.iter().filter(|index| others.binary_search(index).is_err()) {
                self.increment_revision(index);
                self.runtime.unlock_queue.push(index);
            }
        }
        for pool in catalog.pools() {
            self.refresh_selector_owners(catalog.get_selector_owners(&Selector::pool(&pool.id)));
        }
    }

    /// Re-evaluates `owners`, after a change in what their selectors select.
    pub(super) fn refresh_selector_owners(&mut self, owners: &[Index]) {
        owners.iter().for_each(|index| self.increment_revision(*index));
        self.recount(owners.to_vec());
    }

    fn update_selection(&mut self, pool: Index) -> Option<PoolState> {
        let period = self.get_pool_period(pool)?;
        let key = period.get_key();
        let old = self.player.pools.get(&key).cloned().unwrap_or_default();
        let new = period.normalize(old.clone());
        let members = Vec::from_iter(new.members.iter().filter_map(|id| period.find_member(id)));
        let has_vacancy = new.members.len() < period.get_pick();
        let candidates = self.catalog().pool(pool).members.iter().take_while(|_| has_vacancy);
        let selected = HashSet::<_>::from_iter(members.iter().copied());
        let is_waiting = |index: &Index| {
            self.catalog().definition(*index).requires.is_some() && !selected.contains(index)
        };
        let state = PoolState {
            waiting: candidates.map(|member| member.index).filter(is_waiting).collect(),
            members,
            reroll_count: new.rerolled.len(),
            period: Some(period.days),
        };
        if new != old {
            self.save_selection(&key, new);
        }
        Some(state)
    }

    /// Even a launch with no play saves its selection, or a patch could change what it has shown.
    fn save_selection(&mut self, key: &SelectionKey, selection: Selection) {
        self.player.pools.update(key, selection);
        self.request_save(SavePriority::Immediate);
    }

    /// Replaces the member at `index` of `pool`. Returns `false` if that is not possible.
    pub(super) fn reroll(&mut self, pool: Index, index: Index) -> bool {
        self.sync_calendar();
        self.process_unlock_queue();
        let Some(period) = self.get_pool_period(pool) else { return false };
        let key = period.get_key();
        let mut selection = self.player.pools.get(&key).cloned().unwrap_or_default();
        let position =
            selection.members.iter().position(|id| period.find_member(id) == Some(index));
        let is_allowed = self.snapshot().is_open(index)
            && selection.rerolled.len() < self.catalog().pool(pool).definition.rerolls as usize;
        let Some(position) = position.filter(|_| is_allowed) else { return false };
        let Some(replacement) = period.list_replacements(&selection).into_iter().next() else {
            return false;
        };
        selection.rerolled.push(std::mem::replace(&mut selection.members[position], replacement));
        self.save_selection(&key, selection);
        self.update_pools();
        true
    }
}

impl Reducer {
    /// Returns the sorted pool members for which an event that is matched in `catalog` can count.
    /// Returns `None` if the selection may change before the event is counted.
    pub fn get_selected_members(
        &self,
        catalog: &Catalog,
        is_batched: bool,
    ) -> Option<Arc<[Index]>> {
        let player = &self.player;
        let states =
            player.snapshot.pools.as_ref().filter(|_| catalog.is_same(&player.snapshot.catalog))?;
        let (state, reading) = (&mut player.clock.clone(), &mut Reading::default());
        let mut now = Now { clocks: &self.runtime.clocks, state, reading };
        let second = now.get_calendar_second();
        let is_same_day = (second.is_some() && second == player.calendar_second)
            || now.read_local_time().1.day == player.local_day;
        let is_stable =
            is_same_day && now.wall().saturating_add(DAY_END_MARGIN_MILLISECONDS) < states.day_end;
        // An earlier event of a batch may fill a vacancy.
        is_stable
            .then(|| Arc::clone(if is_batched { &states.selectable } else { &states.selected }))
    }

    /// Sets the seed of the selections that are yet to be made.
    pub fn set_pool_seed(&mut self, seed: u64) {
        self.player.pool_seed = seed;
    }
}
