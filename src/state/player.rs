//! The persistent state of one player.

use smol_str::SmolStr;

use super::replica::LocalReplica;
use super::rewards::RewardOutbox;
use super::snapshot::Snapshot;
use crate::catalog::{Catalog, EvalContext, Index};
use crate::definition::CalendarValue;
use crate::effects::OwedReward;
use crate::payload::Scalar;
use crate::rules::{Dates, EntryIndex, Match, RuleNode, RuleRecord, RuleState, StateView};
use crate::save::{EntryKind, RewardKey, SavedAchievement, SavedPools, SavedStat, Unlock};
use crate::time::{self, ClockState, Clocks, Day, Now, Reading, Today};
use crate::util::{Problem, SharedMap, VersionedVec};

/// A rule's copy-on-write state, which a save in progress may share.
pub(crate) type SharedState = triomphe::Arc<RuleState>;

/// A stat's value before an event.
#[derive(Clone, Copy)]
pub(crate) struct PreviousValues {
    stat: Index,
    qualified: Option<f64>,
    pub with_disqualified: Option<f64>,
}

/// Cloning is O(1), so a save clones the player under the lock and serialises it outside.
#[derive(Clone)]
pub(crate) struct Player {
    /// The progress values and unlocks, which are published to UIs.
    pub snapshot: Snapshot,
    /// By achievement and by stat, the state of each rule that needs more than a number.
    pub rule_states: VersionedVec<Option<SharedState>>,
    pub stat_states: VersionedVec<Option<SharedState>>,
    /// The progress of ids that are not registered, or have no trigger at present.
    pub unregistered: SharedMap<SmolStr, SavedAchievement>,
    pub unregistered_stats: SharedMap<SmolStr, SavedStat>,
    pub outbox: RewardOutbox,
    pub pools: SavedPools,
    /// See [`Builder::pool_seed`](crate::Builder::pool_seed).
    pub pool_seed: u64,
    /// For `previous:`, the stats that the current or last event counts for, sorted.
    previous_stats: Vec<PreviousValues>,
    pub clock: ClockState,
    pub today: Option<Today>,
    /// The local date at the last calendar update.
    pub local_day: Day,
    /// The hour at the last calendar update, and today as `MM-DD`, for `calendar:` values.
    pub hour: u8,
    pub date: SmolStr,
    /// The [second](Now::get_calendar_second) of that update.
    pub calendar_second: Option<u64>,
    /// The lowest [`order`](Unlock::order) that the next unlock may have.
    pub next_order: u64,
    /// The game's version of the save.
    pub version: u32,
    pub replica: LocalReplica,
}

impl Player {
    pub fn new(catalog: Catalog) -> Self {
        Self {
            snapshot: Snapshot::new(catalog),
            rule_states: VersionedVec::default(),
            stat_states: VersionedVec::default(),
            unregistered: SharedMap::default(),
            unregistered_stats: SharedMap::default(),
            outbox: RewardOutbox::default(),
            pools: SavedPools::default(),
            pool_seed: 0,
            previous_stats: Vec::new(),
            clock: ClockState::default(),
            today: None,
            local_day: 0,
            hour: 0,
            date: SmolStr::default(),
            calendar_second: None,
            next_order: 0,
            version: 0,
            replica: LocalReplica::default(),
        }
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub fn owed_rewards(&self) -> Vec<OwedReward> {
        let mut owed = Vec::new();
        for (id, rewards) in self.outbox.iter() {
            let key_id = self.get_key_id(id);
            owed.extend(rewards.iter().map(|(key, reward)| key.to_owed_reward(id, key_id, reward)));
        }
        owed
    }

    /// Returns the id in the payment keys of the achievement `id`.
    pub fn get_key_id<'a>(&'a self, id: &'a str) -> &'a str {
        let metadata = self.replica.get_metadata(EntryKind::Achievement, id);
        metadata.and_then(|metadata| metadata.key_id.as_deref()).unwrap_or(id)
    }

    /// Returns `true` if the outbox has `reward_key` for the achievement `id`.
    pub fn is_reward_owed(&self, id: &str, reward_key: RewardKey) -> bool {
        self.outbox.get_rewards(id).is_some_and(|rewards| rewards.contains_key(&reward_key))
    }

    /// The game's version of the save.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Returns `None` if the definitions do not use the calendar.
    pub fn get_dates(&self) -> Option<Dates> {
        let (today, zone) = self.snapshot.today.as_ref()?;
        Some(Dates { local: self.local_day, today: *today, week_begins: zone.week_begins })
    }

    /// Stores the value of each stat in `matches`, which are those of the event that counts next.
    pub fn record_previous_stats(&mut self, matches: &[Match]) {
        self.previous_stats.clear();
        for found in matches {
            let EntryIndex::Stat(stat) = found.entry else { break };
            let qualified = self.snapshot.get_stat_value(stat, None);
            let with_disqualified = self.snapshot.include_disqualified(stat, None, qualified);
            self.previous_stats.push(PreviousValues { stat, qualified, with_disqualified });
        }
    }

    /// Returns `None` if the current event does not count for the stat `id`.
    pub(super) fn find_previous_values(&self, id: &str) -> Option<PreviousValues> {
        let stat = self.snapshot.catalog.resolve_stat_id(id)?;
        let index = self.previous_stats.binary_search_by_key(&stat, |values| values.stat).ok()?;
        Some(self.previous_stats[index])
    }

    /// Returns `true` if `id` is unregistered and has progress or an unlock.
    pub fn has_unregistered(&self, id: &str) -> bool {
        self.unregistered.get(id).is_some() || self.snapshot.unregistered.get(id).is_some()
    }

    /// Raises `next_order` above `unlock.order`.
    pub fn raise_next_order(&mut self, unlock: &Unlock) {
        self.next_order = self.next_order.max(unlock.order.saturating_add(1));
    }

    /// Returns `None` if the state is empty.
    pub fn get_rule_state(&self, entry: EntryIndex) -> Option<&SharedState> {
        let state = match entry {
            EntryIndex::Stat(index) => self.stat_states.get(index),
            EntryIndex::Achievement(index) => self.rule_states.get(index),
        };
        state?.as_ref().filter(|state| !state.is_empty())
    }

    /// Returns the rule of `entry`, its state, and the clock state that a step needs.
    pub fn get_rule_parts_mut(
        &mut self,
        entry: EntryIndex,
    ) -> (&RuleNode, &mut Option<SharedState>, &mut ClockState) {
        let state = match entry {
            EntryIndex::Stat(index) => self.stat_states.get_mut(index),
            EntryIndex::Achievement(index) => self.rule_states.get_mut(index),
        };
        (self.snapshot.catalog.get_node(entry), state, &mut self.clock)
    }

    /// Returns the rule of `entry` and its state, which is cloned if it is shared.
    pub fn get_rule_mut(&mut self, entry: EntryIndex) -> (&RuleNode, &mut RuleState) {
        let (node, state, _) = self.get_rule_parts_mut(entry);
        (node, SharedState::make_mut(state.get_or_insert_default()))
    }

    /// Updates this clone's play clock, if a timed rule is running and the clock may restart.
    /// Otherwise a deadline would regain the time since its last event. Returns `true` if the
    /// reading changed.
    pub fn sync_play_clock(&mut self, clocks: &Clocks) -> Result<bool, Problem> {
        self.clock.rebase_on_system_clock(clocks);
        if !clocks.may_restart() || self.clock.last_reading.is_none() || !self.has_running_timer() {
            return Ok(false);
        }
        let reading = self.read_play_clock(clocks);
        reading.panic.map_or(Ok(reading.has_moved), |panic| Err(*panic))
    }

    pub(super) fn read_play_clock(&mut self, clocks: &Clocks) -> Reading {
        let mut reading = Reading::default();
        Now { clocks, state: &mut self.clock, reading: &mut reading }.play_time();
        reading
    }

    fn has_running_timer(&self) -> bool {
        let achievements =
            self.rule_states.iter().filter(|(i, s)| s.is_some() && self.snapshot.is_open(*i));
        let stats = self.stat_states.iter().map(|(index, _)| EntryIndex::Stat(index));
        let is_running = |entry| {
            self.get_rule_state(entry).is_some() && self.snapshot.catalog.get_node(entry).is_timed()
        };
        let mut retained = self.unregistered.iter().filter_map(|(_, saved)| saved.record.as_ref());
        achievements.map(|(index, _)| EntryIndex::Achievement(index)).chain(stats).any(is_running)
            || retained.any(RuleRecord::is_timed)
    }
}

impl EvalContext for Player {
    fn stat(&self, id: &str) -> Option<f64> {
        self.snapshot.get_stat_value(self.snapshot.catalog.resolve_stat_id(id)?, None)
    }

    fn get_previous_stat(&self, id: &str) -> Option<f64> {
        self.find_previous_values(id).map_or_else(|| self.stat(id), |values| values.qualified)
    }

    fn calendar(&self, value: CalendarValue) -> Option<Scalar<&str>> {
        let Dates { today, week_begins, .. } = self.get_dates()?;
        let number = match value {
            CalendarValue::Day | CalendarValue::Week | CalendarValue::Month => {
                value.to_cycle()?.get_number(today, week_begins)
            }
            CalendarValue::Weekday => time::get_weekday(today),
            CalendarValue::Hour => self.hour.into(),
            CalendarValue::Date => return Some(Scalar::String(&self.date)),
        };
        Some(Scalar::Integer(number.into()))
    }
}
