//! Loads and merges saved state into a player.

use std::collections::BTreeMap;

use smol_str::SmolStr;

use super::action::SavePriority;
use super::transaction::Transaction;
use crate::catalog::{Index, Source};
use crate::rules::{EntryIndex, RuleRecord, RuleState};
use crate::save::merge::{InputKind, RecoveryInput};
use crate::save::{MigrationContext, RewardsByKey, SaveData, SavedAchievement, migrate};
use crate::state::{ReplicaIdentity, increment, to_locked_fraction};
use crate::time::Today;
use crate::util::{Problem, SharedMap};

impl Transaction<'_> {
    /// Loads the initial state. It requests a save only if it unlocks something.
    pub(super) fn start(&mut self, mut inputs: Vec<RecoveryInput>, identity: ReplicaIdentity) {
        self.player.replica.set_identity(identity);
        let is_one_save = matches!(inputs[..], [RecoveryInput { kind: InputKind::Save, .. }]);
        let mut data = if is_one_save { inputs.remove(0).data } else { self.merge_inputs(inputs) };
        data.ensure_history();
        self.restore_all(data);
        self.cancel_deferred_save();
    }

    /// Cancels the requested save, unless its priority is `Immediate`, as after an unlock.
    pub(super) fn cancel_deferred_save(&mut self) {
        self.runtime.reading.has_moved = false;
        if self.priority < SavePriority::Immediate {
            self.priority = SavePriority::None;
        }
    }

    /// Replaces the whole state. Later changes belong to a new replica.
    pub(super) fn load(&mut self, mut data: SaveData) {
        if data.is_new_player() {
            return self.reset_all();
        }
        data.ensure_history();
        self.player.replica.retire();
        self.restore_all(data);
        self.replica().next_dot();
        self.request_save(SavePriority::Immediate);
    }

    pub(super) fn merge(&mut self, other: SaveData) {
        let merged = self.merge_with_own(other);
        self.restore_all(merged);
        self.request_save(SavePriority::Immediate);
    }

    /// Returns the merge of the player's state with `other`. A player who has played keeps each
    /// pool's selection, and a new one takes that of `other`.
    pub(super) fn merge_with_own(&mut self, other: SaveData) -> SaveData {
        let own = self.player.to_data();
        let preferred = if own.is_new_player() { &other } else { &own }.pools.clone();
        let mut merged = self.merge_inputs(vec![own.into(), other.into()]);
        merged.pools.restore_preferred(&preferred);
        merged
    }

    /// Merges `inputs`, after migrating each to the current definitions, day and play clock.
    pub(super) fn merge_inputs(&mut self, inputs: Vec<RecoveryInput>) -> SaveData {
        let now = inputs
            .iter()
            .find_map(|input| input.data.clock)
            .map(|_| self.now().read_raw_play_time());
        // The date follows this device's clock, regardless of the other inputs.
        self.set_today(inputs.iter().find_map(|input| input.data.today));
        SaveData::from_inputs(inputs, |input| {
            if let Some(now) = now {
                input.data.rewind_to(now);
            }
            input.data.today = self.player.today;
            if input.kind == InputKind::Save {
                input.data.ensure_history();
            }
            self.migrate(&mut input.data);
        })
    }

    /// Restores the `saved` date, and advances it to the clock's.
    fn set_today(&mut self, saved: Option<Today>) {
        self.player.today = saved;
        if self.catalog().uses_calendar() {
            self.read_calendar();
        }
    }

    /// Migrates `data` to the current definitions and day, and reports each id that restarts.
    pub(super) fn migrate(&mut self, data: &mut SaveData) {
        self.migrate_with(data, &|_| false);
    }

    /// As [`migrate`](Self::migrate), with the achievements that are
    /// [newly registered](MigrationContext::is_newly_registered).
    pub(super) fn migrate_with(
        &mut self,
        data: &mut SaveData,
        is_newly_registered: &dyn Fn(&str) -> bool,
    ) {
        // The game's own migration steps have run by now, if it has any.
        for earlier in std::mem::take(&mut data.unmigrated) {
            data.merge_same_version(earlier, None);
        }
        data.propagate_imports(self.catalog());
        let calendar =
            self.player.get_dates().zip(self.snapshot().today.as_ref().map(|(_, zone)| zone));
        let context = MigrationContext { catalog: self.catalog(), calendar, is_newly_registered };
        for id in migrate(data, context) {
            self.report_once(Problem::StartedOver { id: id.into() });
        }
    }

    /// Replaces the whole state with `data`, and checks for unlocks.
    pub(super) fn restore_all(&mut self, mut data: SaveData) {
        let (catalog, previous_today) = (self.catalog().clone(), self.snapshot().today.clone());
        (self.player.clock.last_reading, self.player.clock.rewound) = (data.clock, 0);
        self.now().detect_restart();
        self.player.version = self.player.version.max(data.version);
        self.set_today(data.today);
        // A merge of two migrated saves needs this too: a sum may now be within rounding of its
        // target, and one side's unlock may finish the other's rule.
        self.migrate(&mut data);

        self.player.replica.load(&mut data);
        self.set_disqualifications(data.disqualifications);
        self.restore_provenance(data.provenance);
        for (index, stat) in (0..).zip(catalog.stats()) {
            self.restore_stat(index, data.stats.remove(stat.id.as_str()).unwrap_or_default());
        }
        self.player.unregistered_stats = data.stats.into_iter().collect();
        let mut changed = self.restore_achievements(data.entries);

        if self.snapshot().today != previous_today {
            for entry in catalog.list_date_dependents() {
                if let EntryIndex::Achievement(index) = entry {
                    self.increment_revision(index);
                }
            }
        }
        self.is_load = true;
        self.player.pools = data.pools;
        self.update_pools();
        self.report_impossible_tests();

        changed.extend(catalog.list_with_state_rules());
        self.queue_uncounted();
        self.recount(changed);
        self.process_unlock_queue();
        self.apply_joined_streaks();
    }

    /// Replaces every achievement's progress, unlock and owed rewards. Returns those to recount.
    fn restore_achievements(&mut self, entries: BTreeMap<SmolStr, SavedAchievement>) -> Vec<Index> {
        let catalog = self.catalog().clone();
        self.player.unregistered = SharedMap::default();
        for index in self.player.list_started() {
            if !entries.contains_key(catalog.definition(index).id.as_str()) {
                self.restore_achievement(index, SavedAchievement::default());
            }
        }
        let (mut changed, mut unlocks, mut rewards) =
            (Vec::new(), SharedMap::default(), Vec::new());
        for (id, mut saved) in entries {
            let order = saved.unlock.as_ref().map(|unlock| unlock.order);
            rewards.push((order, id.clone(), std::mem::take(&mut saved.owed)));
            if let Some(index) = catalog.get_index(&id) {
                self.restore_achievement(index, saved);
                changed.push(index);
                continue;
            }
            if let Some(unlock) = saved.unlock.take() {
                self.player.raise_next_order(&unlock);
                unlocks.insert(id.clone(), unlock);
            }
            self.retain_unregistered(&id, saved);
        }
        if unlocks != self.snapshot().unregistered {
            self.write_fields().unregistered = unlocks;
        }
        rewards.sort_by_key(|(order, ..)| *order);
        self.player.outbox = rewards.into_iter().map(|(_, id, owed)| (id, owed)).collect();
        changed
    }

    /// Removes and returns the state of `id`, except its owed rewards.
    pub(super) fn remove_achievement(&mut self, id: &str) -> SavedAchievement {
        let saved = self.player.export_achievement(id);
        self.player.unregistered.remove(id);
        match self.catalog().get_index(id) {
            Some(index) => {
                self.set_unlock(index, None);
                self.set_baseline(index, None);
            }
            None if saved.unlock.is_some() => drop(self.write_fields().unregistered.remove(id)),
            None => {}
        }
        saved
    }

    /// Restores an achievement from `saved`, which must be migrated. The caller must recount it.
    pub(super) fn restore_achievement(&mut self, index: Index, mut saved: SavedAchievement) {
        self.set_unlock(index, saved.unlock.take());
        let is_locked = !self.snapshot().get_status(index).unlocked;
        self.set_baseline(index, saved.baseline.filter(|_| is_locked));
        if self.catalog().trigger(index).source == Source::Nothing {
            self.set_record(index, None);
            self.retain_unregistered(&SmolStr::new(&self.catalog().definition(index).id), saved);
        } else {
            self.set_record(index, saved.record);
        }
    }

    /// Retains the progress of an id that currently has no trigger.
    pub(super) fn retain_unregistered(&mut self, id: &SmolStr, saved: SavedAchievement) {
        if saved.has_progress() {
            let progress = SavedAchievement { owed: RewardsByKey::new(), ..saved };
            self.player.unregistered.insert(id.clone(), progress);
        } else {
            self.player.unregistered.remove(id);
        }
    }

    /// Sets an achievement's progress to `record`, which must match its current rule.
    pub(super) fn set_record(&mut self, index: Index, record: Option<RuleRecord>) {
        let (entry, trigger) = (EntryIndex::Achievement(index), self.catalog().trigger(index));
        let (current, state) = match record {
            Some(RuleRecord::Rule(_, state)) => (state.current.max(0.0), Some(state)),
            Some(RuleRecord::Number(current)) => (current, None),
            None => (0.0, None),
        };
        let (node, borrowed) = (&trigger.node, state.as_deref().unwrap_or(RuleState::get_empty()));
        let failed = node.is_unreachable(borrowed);
        let fraction =
            trigger.is_composite.then(|| to_locked_fraction(node.get_fraction(borrowed)));
        if trigger.source != Source::Unlocks {
            self.set_progress(index, current, failed);
        }
        if let Some(fraction) = fraction.filter(|new| *new != self.snapshot().get_fraction(index)) {
            increment(&mut self.write_snapshot().write_fraction(index, fraction).revision);
        }
        if self.player.get_rule_state(entry) != state.as_ref() {
            self.increment_revision(index);
        }
        self.set_rule_state(entry, state);
    }
}
