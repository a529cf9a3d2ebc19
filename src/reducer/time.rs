//! Time-driven changes: the start of a new day, and the expiry of time limits.

use std::collections::BTreeMap;

use super::action::SavePriority;
use super::transaction::Transaction;
use crate::rules::{EntryIndex, Expiry, StepChange};
use crate::time::{Day, MonthDay, PlayTime, Today, Zone};

impl Transaction<'_> {
    /// Updates the calendar once per action. It reads no clock if no definition uses it.
    #[inline]
    pub(super) fn sync_calendar(&mut self) {
        if self.catalog().uses_calendar() && !self.runtime.reading.is_calendar_synced {
            self.runtime.reading.is_calendar_synced = true;
            let second = self.now().get_calendar_second();
            if second.is_none() || second != self.player.calendar_second {
                self.advance_calendar();
            }
        }
    }

    #[inline(never)]
    fn advance_calendar(&mut self) {
        let clocks = &self.runtime.clocks;
        // A log can change the first day of the week, which the game does by a relaunch.
        if clocks.is_zone_volatile
            && let Some(dates) = self.player.get_dates()
            && dates.week_begins != (clocks.zone)().week_begins
        {
            return self.restore_all(self.player.to_data());
        }
        let (previous_day, previous_local_day) = (self.snapshot().get_day(), self.player.local_day);
        if let Some(today) = self.read_calendar() {
            self.begin_day(previous_day, today);
        } else if self.player.local_day != previous_local_day {
            let catalog = self.catalog().clone();
            catalog.list_date_dependents().for_each(|entry| self.evaluate_streak(entry));
        }
    }

    /// Reads the clock and sets today. Returns it if the snapshot has a new day or a new zone.
    pub(super) fn read_calendar(&mut self) -> Option<Day> {
        self.runtime.reading.is_calendar_synced = true;
        self.player.calendar_second = self.now().get_calendar_second();
        let (zone, local) = self.now().read_local_time();
        let today = self.player.today.map_or(Today::new(local.day), |t| t.advance_to(local.day));
        let today = Today { week_begins: zone.week_begins, ..today };
        if self.player.today.replace(today) != Some(today) {
            self.request_save(SavePriority::Deferred);
        }
        (self.player.local_day, self.player.hour) = (local.day, local.hour);
        let is_unchanged =
            |(day, snapshot_zone): &(Day, Zone)| *day == today.day && *snapshot_zone == zone;
        if self.snapshot().today.as_ref().is_some_and(is_unchanged) {
            return None;
        }
        self.player.date = smol_str::format_smolstr!("{}", MonthDay::from_day(today.day));
        self.write_fields().today = Some((today.day, zone));
        Some(today.day)
    }

    /// Ends expired periods and streaks, queues an unlock check for each season that begins, and
    /// updates the pools.
    fn begin_day(&mut self, previous_day: Option<Day>, today: Day) {
        let (catalog, mut unlock_candidates) = (self.catalog().clone(), Vec::new());
        let week_begins = self.player.today.map(|today| today.week_begins).unwrap_or_default();
        for entry in catalog.list_date_dependents() {
            let EntryIndex::Achievement(index) = entry else {
                self.evaluate_streak(entry);
                continue;
            };
            let trigger = catalog.trigger(index);
            let period = |day| trigger.get_period(day, week_begins);
            if previous_day.and_then(period) != period(today) {
                self.set_record(index, None);
                self.set_baseline(index, None);
                self.player.replica.clear_progress(catalog.get_id(entry), index);
                let was_unlocked = self.snapshot().get_status(index).unlocked;
                self.set_unlock(index, self.snapshot().get_unlock(index).cloned());
                if was_unlocked != self.snapshot().get_status(index).unlocked {
                    self.notify_dependents(index, self.snapshot().earned.points);
                }
                // `update_pools` queues the members that it selects anew.
                unlock_candidates.extend((!self.snapshot().is_unselected(index)).then_some(index));
            } else {
                self.evaluate_streak(entry);
            }
            let season =
                trigger.constraints.as_ref().and_then(|constraints| constraints.available.as_ref());
            if season.is_some_and(|days| {
                days.contains(today) && !previous_day.is_some_and(|d| days.contains(d))
            }) {
                unlock_candidates.push(index);
            }
            // `active` and `ends_at` are derived from the day and the zone.
            if trigger.is_periodic() || season.is_some() {
                self.increment_revision(index);
            }
        }
        self.runtime.unlock_queue.extend(unlock_candidates);
        self.update_pools();
    }

    /// Updates the length of a calendar streak for the current date.
    fn evaluate_streak(&mut self, entry: EntryIndex) {
        let is_open =
            !matches!(entry, EntryIndex::Achievement(index) if !self.snapshot().is_open(index));
        let state =
            self.player.get_rule_state(entry).filter(|_| is_open).zip(self.player.get_dates());
        let node = self.catalog().get_node(entry);
        let Some(state) = state.and_then(|(state, dates)| node.evaluate_streak(state, dates))
        else {
            return;
        };
        self.set_rule_state(entry, Some(state.into()));
        match entry {
            EntryIndex::Stat(index) => self.sync_stat_value(index),
            EntryIndex::Achievement(index) => self.sync_status(index, StepChange::Visible),
        }
    }

    /// Removes expired state from the timed rules, so that it no longer shows as progress.
    pub(super) fn expire(&mut self) {
        if self.runtime.timers.is_empty() {
            return;
        }
        let now = self.now().peek_play_time();
        for entry in self.runtime.timers.take_expired(now) {
            self.expire_rule(entry, now);
        }
    }

    fn expire_rule(&mut self, entry: EntryIndex, now: PlayTime) {
        let is_closed =
            matches!(entry, EntryIndex::Achievement(index) if !self.snapshot().is_open(index));
        if is_closed || self.player.get_rule_state(entry).is_none() {
            return;
        }
        let (node, state) = self.player.get_rule_mut(entry);
        let Expiry { has_dropped, next } = node.expire(state, now);
        self.runtime.timers.set(entry, next);
        if has_dropped {
            // Store the reading, or a backward jump of the clock would undo the elapsed time.
            self.now().play_time();
            let catalog = self.catalog().clone();
            self.replica().record_expiry(entry, &catalog);
            self.request_save(SavePriority::Deferred);
            if let EntryIndex::Achievement(index) = entry {
                self.sync_status(index, StepChange::Guard);
            }
        }
    }
}

/// The next expiry time of each timed rule.
pub(super) struct Timers {
    /// For each rule, a time up to which none of its state expires.
    deadlines: BTreeMap<EntryIndex, PlayTime>,
    /// A lower bound of `deadlines`, so that a frame with no expiry costs one comparison.
    earliest: PlayTime,
}

impl Default for Timers {
    fn default() -> Self {
        Self { deadlines: BTreeMap::new(), earliest: PlayTime::MAX }
    }
}

impl Timers {
    fn is_empty(&self) -> bool {
        self.deadlines.is_empty()
    }

    /// Schedules an expiry check of `entry` after `time`, unless it has an earlier one.
    pub fn set(&mut self, entry: EntryIndex, time: PlayTime) {
        if time < PlayTime::MAX {
            let deadline = self.deadlines.entry(entry).or_insert(time);
            (*deadline, self.earliest) = (time.min(*deadline), time.min(self.earliest));
        }
    }

    /// Removes and returns the entries whose deadline is before `now`.
    fn take_expired(&mut self, now: PlayTime) -> Vec<EntryIndex> {
        let mut expired = Vec::new();
        if self.earliest < now {
            self.deadlines.retain(|entry, time| {
                if *time < now {
                    expired.push(*entry);
                }
                *time >= now
            });
            self.earliest = self.deadlines.values().copied().min().unwrap_or(PlayTime::MAX);
        }
        expired
    }
}
