//! Counting events towards stats, and evaluating the state rules that depend on them.

use std::mem;

use super::action::SavePriority;
use super::transaction::Transaction;
use crate::catalog::{Catalog, Index, Matches};
use crate::limits;
use crate::payload::{Scalar, ScalarList};
use crate::rules::{Counter, EntryIndex, Match, RuleRecord, RuleState, StateSubject, StepChange};
use crate::save::{Breakdown, EntryKind, SavedStat};
use crate::state::Snapshot;
use crate::util::Problem;

impl Transaction<'_> {
    /// Counts one event for a stat's `resetOn`, and then for the stat.
    pub(super) fn count_stat(&mut self, index: Index, matches: &[Match], all: &Matches) {
        let entry = EntryIndex::Stat(index);
        let (of_guard, own) = self.split_guard_matches(index, matches);
        if !of_guard.is_empty() {
            self.with_resolved(of_guard, all, |this, mut matches, values| {
                let mut is_reset = false;
                this.with_rule(entry, values, true, |node, state, step| {
                    let mut change = StepChange::None;
                    is_reset = node.step_reset(state, &mut matches, step, &mut change);
                    change
                });
                if is_reset {
                    this.clear_stat(index);
                    this.clear_progress_mark(entry);
                }
            });
        }
        self.with_resolved(own, all, |this, matches, values| {
            let [found] = matches else { return };
            let Some(counter) = &this.catalog().stat(index).counter else {
                this.with_rule(entry, values, true, |node, state, step| {
                    node.step(state, matches, step)
                });
                return this.sync_stat_value(index);
            };
            let is_latest = matches!(counter, Counter::Latest(_));
            this.add_to_stat(index, found, values, &this.catalog().clone());
            // Writing the value that it has already must still beat another replica's earlier write.
            if is_latest {
                let key = this.catalog().stat(index).has_keys.then(|| found.get_key(values));
                let key = key.filter(|key| key.is_valid_key()).map(Scalar::into_owned);
                let key = key.as_ref();
                this.overwrite_disqualified_play(index, key);
                let timestamp = this.record_write(entry, [found.leaf]);
                let keys = this.snapshot().breakdowns.get(index);
                if let Some(key) = key.filter(|key| keys.is_some_and(|k| k.get(key).is_some())) {
                    this.player.replica.record_key_write(index, key, timestamp);
                }
                this.request_save(SavePriority::Deferred);
            }
        });
    }

    /// Splits a stat's `matches` into those of its `resetOn` and its own.
    pub(super) fn split_guard_matches<'m>(
        &self,
        index: Index,
        matches: &'m [Match],
    ) -> (&'m [Match], &'m [Match]) {
        let own_leaf = self.catalog().stat(index).node.last_leaf();
        matches.split_at(matches.partition_point(|found| found.leaf < own_leaf))
    }

    /// Counts `found` for a stat that has a counter, and for its key.
    #[inline(always)]
    pub(super) fn add_to_stat(
        &mut self,
        index: Index,
        found: &Match,
        values: &ScalarList,
        catalog: &Catalog,
    ) {
        let (stat, snapshot) = (catalog.stat(index), self.snapshot());
        let Some(counter) = &stat.counter else { return };
        let key = stat.has_keys.then(|| found.get_key(values));
        let count = |old| counter.count(Some(old), found.amount);
        // Most events change only numbers that exist, and concern no state rule.
        let is_simple = !snapshot.baselines.depends_on_stat(index)
            && snapshot.get_disqualified_play(index).is_none();
        let thresholds = catalog.get_dependencies().get_all_thresholds(index);
        if is_simple
            && let Some(has_changed) =
                self.player.snapshot.try_update_stat(index, key, thresholds, count)
        {
            if has_changed {
                self.request_save(SavePriority::Deferred);
            }
            return;
        }
        std::hint::cold_path();
        let old = self.snapshot().get_stat(index).value;
        self.set_stat(index, old, Some(counter.count(old, found.amount)));
        if stat.has_keys {
            self.add_to_key(index, found.get_key(values), found.amount);
        }
    }

    #[inline(never)]
    fn add_to_key(&mut self, stat: Index, key: Scalar<&str>, amount: f64) {
        let (compiled, keys) = (self.catalog().stat(stat), self.snapshot().breakdowns.get(stat));
        let Some(counter) = compiled.counter.as_ref().filter(|_| key.is_valid_key()) else {
            return;
        };
        let found = keys.and_then(|keys| keys.find(key));
        let old = found.map(|(_, value)| value);
        let new = counter.count(old, amount);
        if found.is_none() && keys.is_some_and(|keys| keys.len() >= limits::KEYS) {
            let id = compiled.definition.id.clone();
            return self.report_once(Problem::TooManyKeys { id, is_stat: true });
        }
        if old == Some(new) {
            return;
        }
        let key = key.into_owned();
        self.write_number(stat, Some(&key), [old, Some(new)], |snapshot| match found {
            Some((key_index, _)) => snapshot.set_key_value(stat, key_index, new),
            None => snapshot.insert_key(stat, key.clone(), new),
        });
    }

    /// Updates the value of a set or a streak from its rule's state.
    pub(super) fn sync_stat_value(&mut self, index: Index) {
        let state = self.player.get_rule_state(EntryIndex::Stat(index));
        let value = state.map(|state| state.current).filter(|value| *value != 0.0);
        self.set_stat(index, self.snapshot().get_stat(index).value, value);
    }

    /// Changes a stat's own value from `old`. `None` is its value before any event.
    #[inline(never)]
    pub(super) fn set_stat(&mut self, index: Index, old: Option<f64>, new: Option<f64>) {
        self.write_number(index, None, [old, new], |snapshot| snapshot.set_stat_value(index, new));
    }

    /// Has `write` change a stat, or its `key`, from `old` to `new`, and evaluates its dependents.
    fn write_number(
        &mut self,
        stat: Index,
        key: Option<&Scalar>,
        [old, new]: [Option<f64>; 2],
        write: impl FnOnce(&mut Snapshot),
    ) {
        if new == old {
            return;
        }
        let catalog = self.catalog().clone();
        let Some(thresholds) = catalog.get_dependencies().get_stat_thresholds(stat, key) else {
            return write(self.write_snapshot());
        };
        let [old, new] = [old, new].map(|value| value.or(catalog.stat(stat).get_initial_value()));
        // A season that has begun must see the state rules that hold, before the change flips one.
        if thresholds.list_crossed(old, new).next().is_some() {
            let day = self.snapshot().get_day();
            self.sync_calendar();
            if self.snapshot().get_day() != day {
                self.process_unlock_queue();
            }
        }
        write(self.write_snapshot());

        let (snapshot, queue) = (&self.player.snapshot, &mut self.runtime.refresh_queue);
        queue.extend(thresholds.list_crossed(old, new));
        if snapshot.get_disqualified_play(stat).is_some() {
            let [old, new] =
                [old, new].map(|value| snapshot.include_disqualified(stat, key, value));
            queue.extend(thresholds.list_crossed(old, new));
        }
        if !queue.is_empty() || snapshot.baselines.depends_on_stat(stat) {
            self.process_refresh_queue(&|subject| {
                matches!(subject, StateSubject::Stat { stat: s, key: k, .. } if *s == stat && k.as_ref() == key)
            });
        }
    }

    /// Shows each streak stat at the length that a merge has joined, for a moment, so that what
    /// reads it sees that length even if the streak has ended since.
    pub(super) fn apply_joined_streaks(&mut self) {
        let catalog = self.catalog().clone();
        for entry in catalog.list_date_dependents() {
            let (EntryIndex::Stat(index), id) = (entry, catalog.get_id(entry)) else { continue };
            let replica = &mut self.player.replica;
            if replica.get_metadata(EntryKind::Stat, id).is_none_or(|m| m.joined_run == 0.0) {
                continue;
            }
            let length =
                replica.update_metadata(EntryKind::Stat, id, |m| mem::take(&mut m.joined_run));
            for record in catalog.list_records_of(index) {
                let old = self.snapshot().get_stat(record).value;
                self.set_stat(record, old, Some(old.map_or(length, |old| old.max(length))));
                // A later merge cannot derive it again, so the next delta must have it.
                self.player.replica.record_change(EntryIndex::Stat(record));
            }
            let value = self.snapshot().get_stat(index).value;
            if Some(length) > value {
                self.set_stat(index, value, Some(length));
                self.process_unlock_queue();
                self.set_stat(index, Some(length), value);
            }
        }
        self.process_unlock_queue();
    }

    /// Resets a stat's value and keys to their initial state.
    fn clear_stat(&mut self, index: Index) {
        self.set_stat(index, self.snapshot().get_stat(index).value, None);
        if self.snapshot().breakdowns.get(index).is_some_and(|keys| keys.len() > 0) {
            self.write_snapshot().replace_keys(index, Breakdown::default());
            self.refresh_stat_dependents(index);
        }
        self.set_disqualified_play(index, None);
    }

    /// Refreshes every state rule that reads a stat or one of its keys.
    pub(super) fn refresh_stat_dependents(&mut self, index: Index) {
        let dependents =
            self.player.snapshot.catalog.get_dependencies().list_stat_dependents(index);
        self.runtime.refresh_queue.extend(dependents);
        self.process_refresh_queue(&|_| false);
    }

    /// Makes a stat start over, with its keys and its `resetOn`.
    pub(super) fn restart_stat(&mut self, index: Index) {
        self.set_rule_state(EntryIndex::Stat(index), None);
        self.clear_stat(index);
    }

    /// Sets a stat to a saved one that is migrated to it. Its dependents must be refreshed afterwards.
    pub(super) fn restore_stat(&mut self, index: Index, saved: SavedStat) {
        if saved.value != self.snapshot().get_stat(index).value {
            self.write_snapshot().set_stat_value(index, saved.value);
        }
        if self.snapshot().get_disqualified_play(index) != saved.disqualified.as_ref() {
            self.write_snapshot().set_disqualified_play(index, saved.disqualified);
        }
        let keys = self.snapshot().breakdowns.get(index);
        if keys.map_or(saved.keys.len() > 0, |keys| *keys != saved.keys) {
            self.write_snapshot().replace_keys(index, saved.keys);
        }
        let mut state = match saved.record {
            Some(RuleRecord::Rule(_, state)) => RuleState::clone(&state),
            _ => RuleState::EMPTY,
        };
        // A counter's number is in the snapshot, and its rule's state is only that of its guard.
        if self.catalog().stat(index).counter.is_some() {
            state.current = 0.0;
        }
        self.set_rule_state(EntryIndex::Stat(index), (!state.is_empty()).then(|| state.into()));
    }
}
