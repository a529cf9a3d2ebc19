//! Counting matched events and `advance` calls towards achievements.

use std::ops::Range;
use std::{mem, slice};

use super::action::{Origin, SavePriority};
use super::transaction::Transaction;
use crate::catalog::{Catalog, Index, Matches, Source, Trigger};
use crate::payload::ScalarList;
use crate::rules::{EntryIndex, Match, RuleState, StepChange, add};
use crate::state::{SharedState, increment, to_locked_fraction};
use crate::util::ITEMS_PER_CHUNK;

impl Transaction<'_> {
    /// Counts the events of `matches` in order. They were matched against `catalog`.
    #[inline(never)]
    pub(super) fn count_events(&mut self, matches: &Matches, catalog: &Catalog, origin: Origin) {
        if self.runtime.is_disposed {
            return;
        }
        if !catalog.is_same(self.catalog()) {
            return self.count_outdated_events(matches, catalog, origin);
        }
        match origin {
            Origin::Unlock { is_imported, timestamp } => {
                self.count_announcement(matches, is_imported, timestamp);
            }
            Origin::Game if catalog.reads_previous() => self.count_with_previous(matches, catalog),
            Origin::Game => self.count_matches(&matches.list, matches, catalog),
        }
    }

    /// Counts the game's events in `rest`, which is a part of `all`.
    #[inline(always)]
    fn count_matches(&mut self, mut rest: &[Match], all: &Matches, catalog: &Catalog) {
        if self.snapshot().is_disqualified() {
            return self.count_disqualified(rest, all);
        }
        if self.runtime.guest.is_some() {
            return self.count_guest_events(rest, all);
        }
        while let [first, ..] = rest {
            rest = &rest[self.count_first_entry(rest, all, catalog)..];
            if !self.runtime.unlock_queue.is_empty()
                && rest.first().is_none_or(|next| next.event != first.event)
            {
                self.process_unlock_queue();
            }
        }
    }

    #[inline(never)]
    fn count_with_previous(&mut self, all: &Matches, catalog: &Catalog) {
        for event in all.list.chunk_by(|a, b| a.event == b.event) {
            self.record_previous_stats(event);
            self.count_matches(event, all, catalog);
        }
    }

    /// Stores what `previous:` reads during one event, before its `matches` are counted.
    pub(super) fn record_previous_stats(&mut self, matches: &[Match]) {
        if self.catalog().reads_previous() && matches.iter().any(|found| found.deferred.is_some()) {
            // A streak that has lapsed did so before the event.
            self.sync_calendar();
            self.player.record_previous_stats(matches);
        }
    }

    #[cold]
    fn count_outdated_events(&mut self, matches: &Matches, old: &Catalog, origin: Origin) {
        let (mut matches, new) = (matches.clone(), self.catalog().clone());
        matches.migrate(old, &new);
        self.count_events(&matches, &new, origin);
    }

    /// Counts the first event for the first entry of `rest`, which is a suffix of `all`. Returns how
    /// many matches that took.
    #[inline(always)]
    pub(super) fn count_first_entry(
        &mut self,
        rest: &[Match],
        all: &Matches,
        catalog: &Catalog,
    ) -> usize {
        let found @ &Match { event, entry, deferred, .. } = &rest[0];
        match (entry, deferred) {
            // A guard's match would have come first.
            (EntryIndex::Achievement(index), None)
                if let trigger = catalog.trigger(index)
                    && trigger.sum_leaf.map(u32::from) == Some(found.leaf) =>
            {
                self.add_to_sums(index, trigger, found, catalog);
                1
            }
            (EntryIndex::Stat(index), None) if catalog.stat(index).is_plain() => {
                self.add_to_stat(index, found, &all.values, catalog);
                1
            }
            _ => {
                let is_same = |next: &&Match| (next.event, next.entry) == (event, entry);
                let length = 1 + rest[1..].iter().take_while(is_same).count();
                self.count_entry(&rest[..length], all, true);
                length
            }
        }
    }

    /// Counts `found` for the sums from the index `first` on. Only plain sums have more than one.
    #[inline(always)]
    fn add_to_sums(&mut self, first: Index, trigger: &Trigger, found: &Match, catalog: &Catalog) {
        if trigger.is_conditional {
            self.sync_calendar();
            if !self.snapshot().is_active(first) {
                return;
            }
        }
        if found.entry_count == 1 {
            let sum = self.add_in_chunk(first, slice::from_ref(trigger), found.amount);
            if let Some(sum) = sum.filter(|_| trigger.has_register) {
                self.record_sum(first, trigger, found.leaf, sum);
            }
        } else {
            self.add_in_chunks(first..first + found.entry_count, found.amount, catalog);
        }
    }

    #[inline(never)]
    fn add_in_chunks(
        &mut self,
        Range { mut start, end }: Range<Index>,
        amount: f64,
        catalog: &Catalog,
    ) {
        while start < end {
            let chunk_end = end.min((start + 1).next_multiple_of(ITEMS_PER_CHUNK as u32));
            self.add_in_chunk(start, catalog.triggers(start..chunk_end), amount);
            start = chunk_end;
        }
    }

    /// Adds `amount` to the sums of `triggers`, which are in one chunk from the index `first` on.
    /// Returns the last one's new value, if any changed.
    #[inline(always)]
    fn add_in_chunk(&mut self, first: Index, triggers: &[Trigger], amount: f64) -> Option<f64> {
        let (unlock_queue, mut sum) = (&mut self.runtime.unlock_queue, 0.0);
        let has_changed = self.player.snapshot.update_statuses(
            first,
            triggers.len() as u32,
            #[inline(always)]
            |statuses| {
                let mut has_changed = false;
                for ((status, trigger), index) in statuses.iter_mut().zip(triggers).zip(first..) {
                    if status.failed || (status.unlocked && !trigger.repeats_always()) {
                        continue;
                    }
                    sum = add(status.current, amount, trigger.target);
                    if sum >= trigger.target {
                        // A rule with guards stops counting once it is met.
                        if trigger.source == Source::Rule && status.current >= trigger.target {
                            continue;
                        }
                        unlock_queue.push(index);
                    }
                    has_changed |= sum != mem::replace(&mut status.current, sum);
                }
                has_changed
            },
        );
        has_changed.then(|| {
            self.request_save(SavePriority::Deferred);
            sum
        })
    }

    /// Records for merges that a sum with guards or a slot's scope has become `sum`.
    #[inline(never)]
    fn record_sum(&mut self, index: Index, trigger: &Trigger, leaf: u32, sum: f64) {
        if trigger.source == Source::Rule {
            let state = self.player.rule_states.get_mut(index).get_or_insert_default();
            SharedState::make_mut(state).current = sum;
        }
        self.record_write(EntryIndex::Achievement(index), [leaf]);
    }

    /// Counts one event's `matches` for their entry, and records the change for merges. Unless
    /// `may_earn` is set, the event only goes through an achievement's guards.
    #[inline(never)]
    pub(super) fn count_entry(&mut self, matches: &[Match], all: &Matches, may_earn: bool) {
        let Some(&Match { entry, .. }) = matches.first() else { return };
        let is_conditional =
            matches!(entry, EntryIndex::Achievement(i) if self.catalog().trigger(i).is_conditional);
        let reads_state = matches.iter().any(|found| found.deferred.is_some());
        if is_conditional || reads_state {
            self.sync_calendar();
        }
        if is_conditional && self.snapshot().is_unselected(entry.index()) {
            return;
        }
        let is_imported = reads_state && self.reads_imported_stat(matches, all);
        let ((), has_changed) = self.detect_change(|this| match entry {
            EntryIndex::Stat(index) => this.count_stat(index, matches, all),
            EntryIndex::Achievement(index) if this.snapshot().is_open(index) => {
                this.with_resolved(matches, all, |this, matches, values| {
                    this.count_achievement(index, matches, values, may_earn);
                });
            }
            EntryIndex::Achievement(_) => {}
        });
        if has_changed {
            self.record_change(entry, matches.iter().map(|found| found.leaf));
            if is_imported {
                self.mark_imported(entry, self.runtime.guest.clone().as_ref());
            }
        }
    }

    #[inline(always)]
    fn count_achievement(
        &mut self,
        index: Index,
        matches: &[Match],
        values: &ScalarList,
        may_earn: bool,
    ) {
        let trigger = self.catalog().trigger(index);
        let counts = may_earn && self.snapshot().is_active(index);
        match (trigger.source, matches) {
            (Source::Sum, [found]) if counts => {
                self.update_sum(index, |current| current + found.amount);
            }
            (Source::Rule, [_, ..]) => {
                let entry = EntryIndex::Achievement(index);
                let (mut matches, mut is_reset) = (matches, false);
                let change = self.with_rule(entry, values, counts, |node, state, step| {
                    let mut change = StepChange::None;
                    is_reset = node.step_reset(state, &mut matches, step, &mut change);
                    change.max(node.step_after_reset(state, matches, step))
                });
                if is_reset {
                    self.clear_progress_mark(entry);
                }
                self.sync_status(index, change);
            }
            _ => {}
        }
    }

    /// Runs `work`. Returns its result, and whether it changed anything that must be saved.
    #[inline(always)]
    pub(super) fn detect_change<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> (T, bool) {
        let earlier = mem::take(&mut self.priority);
        let result = work(self);
        let has_changed = self.priority != SavePriority::None;
        self.request_save(earlier);
        (result, has_changed)
    }

    /// Records a change through `leaves`, if a merge or the recovery log will need that.
    #[inline]
    pub(super) fn record_change(
        &mut self,
        entry: EntryIndex,
        leaves: impl IntoIterator<Item = u32>,
    ) {
        if self.catalog().has_register(entry) {
            self.record_write(entry, leaves);
        } else if self.catalog().get_node(entry).is_calendar_streak() {
            self.replica().record_change(entry);
        }
    }

    /// Calls `count` with `matches` and their values, having evaluated those that were deferred.
    #[inline(always)]
    pub(super) fn with_resolved(
        &mut self,
        matches: &[Match],
        all: &Matches,
        count: impl FnOnce(&mut Self, &[Match], &ScalarList),
    ) {
        let has_deferred = matches.iter().any(|found| found.deferred.is_some());
        let resolved = has_deferred.then(|| self.resolve_all(matches, all));
        let (matches, values) = match &resolved {
            Some(resolved) => (&resolved.list[..], &resolved.values),
            None => (matches, &all.values),
        };
        count(self, matches, values);
        if resolved.is_some() {
            self.runtime.resolved = resolved;
        }
    }

    fn resolve_all(&mut self, matches: &[Match], all: &Matches) -> Box<Matches> {
        self.sync_calendar();
        let mut resolved = self.runtime.resolved.take().unwrap_or_default();
        resolved.clear();
        for found in matches {
            let found = self.player.resolve_match(found, all, &mut resolved.values);
            resolved.list.extend(found);
        }
        resolved
    }

    /// Sets a number that is an achievement's whole state. Returns `true` if it changed.
    #[inline]
    pub(super) fn update_sum(&mut self, index: Index, update: impl FnOnce(f64) -> f64) -> bool {
        let old = self.snapshot().get_status(index).current;
        let target = self.catalog().trigger(index).target;
        let new = add(update(old), 0.0, target);
        if new != old {
            self.write_status(index).current = new;
            if new >= target {
                self.runtime.unlock_queue.push(index);
            }
        }
        new != old
    }

    /// Updates an achievement's status from its rule's state, after a `change` to that.
    #[inline]
    pub(super) fn sync_status(&mut self, index: Index, change: StepChange) {
        if change < StepChange::Visible {
            return;
        }
        let trigger @ Trigger { node, .. } = self.player.snapshot.catalog.trigger(index);
        let state = self.player.get_rule_state(EntryIndex::Achievement(index));
        let state = state.map_or(RuleState::get_empty(), |state| state);
        if node.is_met(state) {
            self.runtime.unlock_queue.push(index);
        }
        let (current, failed) = (state.current, node.is_unreachable(state));
        let old = self.snapshot().get_status(index);
        if trigger.is_composite {
            let fraction = to_locked_fraction(node.get_fraction(state));
            let status = self.write_snapshot().write_fraction(index, fraction);
            (status.current, status.failed) = (current, failed);
            increment(&mut status.revision);
        } else if (current, failed) != (old.current, old.failed) {
            let status = self.write_status(index);
            (status.current, status.failed) = (current, failed);
        } else if change == StepChange::Guard || node.has_detail() {
            // Otherwise a number was reset and counted back to where it was, which is no change.
            self.increment_revision(index);
        }
        // A player must not be able to undo a failure by quitting at once.
        let is_urgent = failed && !old.failed;
        self.request_save(if is_urgent { SavePriority::Immediate } else { SavePriority::Deferred });
    }

    /// Moves a `manual` rule forward to the result of `update`.
    pub(super) fn advance(&mut self, index: Index, update: impl FnOnce(f64) -> f64) {
        if self.catalog().trigger(index).is_conditional {
            self.sync_calendar();
        }
        if self.snapshot().is_open(index)
            && self.snapshot().is_active(index)
            && self.update_sum(index, |current| update(current).max(current))
        {
            self.record_change(EntryIndex::Achievement(index), [0]);
            if let Some(guest) = self.runtime.guest.clone() {
                self.mark_imported(EntryIndex::Achievement(index), Some(&guest));
            }
        }
    }
}
