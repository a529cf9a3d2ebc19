//! Exports a player's state as a [`SaveData`]: a full save, a slot or a delta.

use std::collections::BTreeSet;
use std::sync::Arc;

use smol_str::SmolStr;

use super::player::Player;
use super::replica::get_entry_kind;
use super::snapshot::{AchievementStatus, Snapshot};
use crate::catalog::{Index, Source};
use crate::definition::Scope;
use crate::rules::{EntryIndex, RuleRecord, RuleState};
use crate::save::merge::{Dot, ReplicaId, Timestamp, VersionVector};
use crate::save::{
    Completion, EntryKind, SaveData, SavedAchievement, SavedStat, UncountedAnnouncement,
    find_stat_reference, is_for_slot,
};
use crate::time::Clocks;

/// The maximum key count of a plain `by` rule in a delta. A larger rule is written by the next
/// save.
const MAX_DELTA_KEYS: usize = 256;

/// A version of a player, against which a later version computes a delta.
#[derive(Clone)]
pub(crate) struct Cursor {
    snapshot: Snapshot,
    timestamp: Timestamp,
}

impl Cursor {
    pub fn is_after(&self, other: &Self) -> bool {
        self.timestamp > other.timestamp
    }
}

/// Single entries.
impl Player {
    /// Returns the saved form of an achievement's progress.
    fn export_progress(&self, index: Index) -> SavedAchievement {
        let (catalog, status) = (&self.snapshot.catalog, self.snapshot.get_status(index));
        let trigger = catalog.trigger(index);
        let record = match trigger.source {
            Source::Unlocks | Source::State | Source::Nothing => None,
            Source::Sum | Source::Manual => {
                (status.current != 0.0).then_some(RuleRecord::Number(status.current))
            }
            Source::Rule => (self.get_rule_state(EntryIndex::Achievement(index)))
                .map(|state| RuleRecord::Rule(Arc::clone(&trigger.node), state.clone())),
        };
        let has_value = |(stat, _): &(Index, _)| self.snapshot.get_stat(*stat).value.is_some();
        let reads = find_stat_reference(trigger).filter(has_value);
        let baseline = self.snapshot.baselines.get(index);
        let period =
            self.snapshot.get_period(index).filter(|_| record.is_some() || baseline.is_some());
        SavedAchievement {
            period: period.map(|days| days.start),
            record,
            baseline,
            reads: reads.map(|(stat, key)| {
                (SmolStr::new(catalog.get_id(EntryIndex::Stat(stat))), key.cloned())
            }),
            scope: catalog.definition(index).scope,
            ..SavedAchievement::default()
        }
    }

    /// Returns the saved form of the achievement `id`, without its owed rewards.
    pub fn export_achievement(&self, id: &str) -> SavedAchievement {
        let (index, retained) =
            (self.snapshot.catalog.get_index(id), self.unregistered.get(id).cloned());
        let unlock = match index {
            Some(index) => self.snapshot.get_unlock(index),
            None => self.snapshot.unregistered.get(id),
        };
        let progress = retained.or_else(|| index.map(|index| self.export_progress(index)));
        SavedAchievement { unlock: unlock.cloned(), ..progress.unwrap_or_default() }
    }

    /// Returns the saved form of the stat `id`, or `None` if it is neither registered nor retained.
    pub fn export_stat(&self, id: &str) -> Option<SavedStat> {
        let Some(index) = self.snapshot.catalog.get_stat_index(id) else {
            return self.unregistered_stats.get(id).cloned();
        };
        let (stat, value) =
            (self.snapshot.catalog.stat(index), self.snapshot.get_stat(index).value);
        let state = self.get_rule_state(EntryIndex::Stat(index));
        let record = (value.is_some()
            || state.is_some()
            || self.snapshot.get_disqualified_play(index).is_some())
        .then(|| {
            let mut state = state.map_or(RuleState::EMPTY, |state| RuleState::clone(state));
            state.current = value.unwrap_or(0.0);
            RuleRecord::Rule(Arc::clone(&stat.node), state.into())
        });
        let keys = self.snapshot.breakdowns.get(index).cloned().unwrap_or_default();
        let by = stat.definition.rule.by.as_ref().filter(|_| keys.len() > 0).map(SmolStr::new);
        let disqualified = self.snapshot.get_disqualified_play(index).cloned();
        Some(SavedStat { value, record, by, keys, disqualified, scope: stat.definition.scope })
    }

    /// Returns how much this replica has added to a registered entry since the last load or merge.
    pub fn get_added_since_load(&self, kind: EntryKind, id: &str) -> f64 {
        let (replica, catalog) = (&self.replica, &self.snapshot.catalog);
        match kind {
            EntryKind::Achievement => {
                replica.get_added(kind, id, catalog.get_index(id), &self.export_achievement(id))
            }
            EntryKind::Stat => replica.get_added(
                kind,
                id,
                catalog.get_stat_index(id),
                &self.export_stat(id).unwrap_or_default(),
            ),
        }
    }

    /// Adds one entry's state and metadata to `data`, without its owed rewards.
    pub fn export_entry(&self, kind: EntryKind, id: &str, data: &mut SaveData) {
        let catalog = &self.snapshot.catalog;
        let metadata = match kind {
            EntryKind::Achievement => {
                let (index, state) = (catalog.get_index(id), self.export_achievement(id));
                let mut metadata = self.replica.export_metadata(kind, id, index, &state);
                if let Some(index) = index.filter(|i| catalog.trigger(*i).source != Source::Nothing)
                {
                    metadata.period = self.snapshot.get_period(index).map(|days| days.start);
                }
                if state.has_progress() || state.unlock.is_some() {
                    data.entries.insert(id.into(), state);
                }
                metadata
            }
            EntryKind::Stat => {
                let state = self.export_stat(id);
                let counters = state.clone().unwrap_or_default();
                data.stats.extend(state.map(|state| (id.into(), state)));
                self.replica.export_metadata(kind, id, catalog.get_stat_index(id), &counters)
            }
        };
        data.set_metadata(kind, id, metadata);
    }

    /// Returns every achievement that may have progress or an unlock, in order.
    pub fn list_started(&self) -> Vec<Index> {
        let with_status =
            self.snapshot.statuses.iter().filter(|(_, s)| **s != AchievementStatus::default());
        let with_state = self.rule_states.iter().filter(|(_, state)| state.is_some());
        let mut started =
            Vec::from_iter(with_status.map(|(i, _)| i).chain(with_state.map(|(i, _)| i)));
        started.extend(self.snapshot.catalog.list_with_state_rules());
        started.sort();
        started.dedup();
        started
    }

    /// Returns every id that may have state or metadata.
    fn list_ids(&self) -> BTreeSet<(EntryKind, &str)> {
        let catalog = &self.snapshot.catalog;
        let started = self.list_started().into_iter().map(EntryIndex::Achievement);
        let stats = (0..catalog.stats().len() as Index).map(EntryIndex::Stat);
        let registered = started.chain(stats).chain(self.replica.list_changed(0));
        let achievements = (self.unregistered.iter().map(|(id, _)| id))
            .chain(self.snapshot.unregistered.iter().map(|(id, _)| id))
            .chain(self.replica.list_ids(EntryKind::Achievement));
        let stats = self.unregistered_stats.iter().map(|(id, _)| id);
        let stats = stats.chain(self.replica.list_ids(EntryKind::Stat));
        (registered.map(|entry| (get_entry_kind(entry), catalog.get_id(entry))))
            .chain(achievements.map(|id| (EntryKind::Achievement, id.as_str())))
            .chain(stats.map(|id| (EntryKind::Stat, id.as_str())))
            .collect()
    }
}

/// Whole saves, slots and deltas.
impl Player {
    /// Returns the whole state as of the clock's last reading, with the progress of this session.
    pub fn to_data(&self) -> SaveData {
        let mut data = self.export_entries(self.list_ids(), self.replica.export_history());
        for (id, rewards) in self.outbox.iter() {
            data.entries.entry(id.clone()).or_default().owed.clone_from(rewards);
        }
        data
    }

    /// Returns the state to persist, as of the clock's last reading.
    pub fn to_save(&self) -> SaveData {
        let mut data = self.prepare_for_storage(self.to_data());
        if self.replica.has_begun() {
            data.compact();
        }
        data
    }

    pub fn get_cursor(&self) -> Cursor {
        Cursor { snapshot: self.snapshot.clone(), timestamp: self.replica.clock }
    }

    /// Returns `true` if [`to_delta`](Self::to_delta) can compare this player with `cursor`.
    pub fn is_descendant_of(&self, cursor: &Cursor) -> bool {
        self.snapshot.lineage == cursor.snapshot.lineage
    }

    /// Returns the entries that have changed since `cursor`, in O(changes). It includes only the
    /// owed rewards of `completions`.
    pub fn to_delta(&self, cursor: &Cursor, completions: &[(SmolStr, Completion)]) -> SaveData {
        let (new, old) = (&self.snapshot, &cursor.snapshot);
        let mut changed = Vec::from_iter(self.replica.list_changed(cursor.timestamp));
        new.statuses.for_each_difference(&old.statuses, old.version, |index| {
            changed.push(EntryIndex::Achievement(index));
        });
        new.stats
            .for_each_difference(&old.stats, old.version, |i| changed.push(EntryIndex::Stat(i)));
        changed.retain(|entry| !self.is_omitted_from_delta(*entry));
        let ids =
            changed.into_iter().map(|entry| (get_entry_kind(entry), new.catalog.get_id(entry)));
        let history = self.replica.export_history().to_delta_context();
        let mut delta = self.export_entries(ids.collect(), history);
        for (id, completion) in completions {
            let rewards = self.outbox.get_rewards(id).into_iter();
            let rewards = rewards.flat_map(|owed| owed.range(completion.get_reward_key_range()));
            let owed = &mut delta.entries.entry(id.clone()).or_default().owed;
            owed.extend(rewards.map(|(reward_key, reward)| (*reward_key, reward.clone())));
        }
        self.prepare_for_storage(delta)
    }

    /// Returns `true` for a locked achievement whose many keys would make every delta slow. Only
    /// if it has no guard and has counted no announcement, so that no unlock or failure depends on
    /// it.
    fn is_omitted_from_delta(&self, entry: EntryIndex) -> bool {
        let (EntryIndex::Achievement(index), catalog) = (entry, &self.snapshot.catalog) else {
            return false;
        };
        let has_counted_announcements = || {
            let metadata = self.replica.get_metadata(EntryKind::Achievement, catalog.get_id(entry));
            metadata.is_some_and(|m| m.counters.values().any(|c| !c.announcements.is_empty()))
        };
        self.get_rule_state(entry).is_some_and(|state| state.get_key_count() > MAX_DELTA_KEYS)
            && !catalog.get_node(entry).has_register
            && self.snapshot.get_unlock(index).is_none()
            && !has_counted_announcements()
    }

    /// Returns the progress of the slot-scoped achievements, stats and rewards, as of now.
    ///
    /// `restored` is the last slot that was restored, whose unregistered rewards carry over.
    pub fn into_slot(mut self, clocks: &Clocks, restored: Option<SaveData>) -> SaveData {
        if self.clock.last_reading.is_some() {
            self.read_play_clock(clocks);
        }
        let catalog = &self.snapshot.catalog;
        let (version, clock) = (self.version, self.clock.last_reading);
        let mut slot = SaveData { version, clock, ..SaveData::default() };
        for (kind, id) in self.list_ids() {
            if kind == EntryKind::Stat {
                let stat = self.export_stat(id).filter(|stat| stat.scope == Scope::Slot);
                slot.stats.extend(stat.map(|stat| (id.into(), stat)));
                continue;
            }
            let saved =
                SavedAchievement { unlock: None, baseline: None, ..self.export_achievement(id) };
            if saved.scope == Scope::Slot && saved.has_progress() {
                slot.entries.insert(id.into(), saved);
            }
        }
        slot.shift_times(-self.clock.rewound);
        slot.provenance.accounts.clone_from(&self.snapshot.provenance.accounts);
        slot.set_imports(&self.snapshot.provenance.imports);
        let get_slot_rewards = |id: &str| {
            let mut owed = self.outbox.get_rewards(id).cloned().unwrap_or_default();
            owed.retain(|_, reward| is_for_slot(reward));
            owed
        };
        // The slot has received the slot-scoped rewards of `unlock`, except those in `owed`.
        for (index, definition) in (0..).zip(catalog.definitions()) {
            let owed = get_slot_rewards(&definition.id);
            let has_slot_reward = definition.rewards.iter().any(is_for_slot);
            let unlock = self.snapshot.get_unlock(index).filter(|_| has_slot_reward);
            if unlock.is_some() || !owed.is_empty() {
                let saved = slot.entries.entry(definition.id.as_str().into()).or_default();
                (saved.unlock, saved.owed) = (unlock.cloned(), owed);
            }
        }
        for (id, previous) in restored.into_iter().flat_map(|restored| restored.entries) {
            if catalog.resolve_id(&id).is_none() && previous.unlock.is_some() {
                let owed = get_slot_rewards(&id);
                let saved = slot.entries.entry(id).or_default();
                (saved.unlock, saved.owed) = (previous.unlock, owed);
            }
        }
        slot
    }

    /// Returns the entries `ids` without their owed rewards, and the save-wide fields.
    pub fn export_entries(
        &self,
        ids: BTreeSet<(EntryKind, &str)>,
        history: VersionVector,
    ) -> SaveData {
        let mut data = SaveData {
            version: self.version,
            clock: self.clock.last_reading,
            today: self.today,
            pools: self.pools.clone(),
            disqualifications: self.snapshot.disqualifications().map(SmolStr::new).collect(),
            uncounted: self.replica.list_uncounted().cloned().collect(),
            history,
            ..SaveData::default()
        };
        for (kind, id) in ids {
            self.export_entry(kind, id, &mut data);
        }
        // Times are saved as if the clock had never jumped back, which lets two saves be merged.
        data.shift_times(-self.clock.rewound);
        data.provenance.add_missing_accounts(&self.snapshot.provenance);
        data.set_imports(&self.snapshot.provenance.imports);
        data
    }

    /// Removes session-scoped state, and sets `has_missed_play` on unregistered entries.
    fn prepare_for_storage(&self, mut data: SaveData) -> SaveData {
        let catalog = &self.snapshot.catalog;
        for (id, saved) in &mut data.entries {
            if saved.scope == Scope::Session {
                let (unlock, owed) = (saved.unlock.take(), std::mem::take(&mut saved.owed));
                let (baseline, period) = (saved.baseline, saved.baseline.and(saved.period));
                *saved = SavedAchievement { unlock, owed, baseline, period, ..Default::default() };
            } else if saved.has_progress() && catalog.get_index(id).is_none() {
                data.metadata.get_or_default(EntryKind::Achievement, id).has_missed_play = true;
            }
        }
        data.stats.retain(|_, saved| saved.scope != Scope::Session);
        for id in data.stats.keys().filter(|id| catalog.get_stat_index(id).is_none()) {
            data.metadata.get_or_default(EntryKind::Stat, id).has_missed_play = true;
        }
        data.set_imports(&self.snapshot.provenance.imports);
        let dequeue = |queued| UncountedAnnouncement { is_queued: false, ..queued };
        data.uncounted = data.uncounted.into_iter().map(dequeue).collect();
        data
    }

    /// Returns the local replica's id, or `None` if it has none yet.
    pub fn get_replica_id(&self) -> Option<ReplicaId> {
        self.replica.id()
    }

    /// Returns the dot of the last change, or `None` if there was none since the last load or
    /// merge.
    pub fn get_last_dot(&self) -> Option<Dot> {
        self.replica.get_last_dot()
    }

    pub fn export_history(&self) -> VersionVector {
        self.replica.export_history()
    }
}
