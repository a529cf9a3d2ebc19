//! Restores the progress and rewards that belong to one of the game's save slots.

use std::mem::take;
use std::sync::Arc;

use super::action::SavePriority;
use super::transaction::Transaction;
use crate::catalog::{Catalog, Index};
use crate::definition::Scope;
use crate::rules::EntryIndex;
use crate::save::merge::SLOT_LEAF;
use crate::save::{RewardsByKey, SaveData, SavedAchievement, is_for_slot};

impl Transaction<'_> {
    /// Replaces the slot-scoped achievements' progress and stats, and leaves every unlock.
    pub(super) fn restore_slot(&mut self, mut slot: SaveData) {
        let catalog = self.catalog().clone();
        self.restore_slot_imports(&slot);
        self.sync_calendar();
        // Timed state keeps the age that it had at the export.
        if let Some(exported_at) = slot.clock {
            slot.shift_times(self.now().play_time().saturating_sub(exported_at));
        }
        self.migrate(&mut slot);
        self.clear_unregistered_slot();

        let mut changed = Vec::new();
        for (index, stat) in (0..).zip(catalog.stats()) {
            let saved = slot.stats.remove(stat.id.as_str());
            if stat.scope == Scope::Slot {
                self.restore_stat(index, saved.unwrap_or_default());
                self.record_write(EntryIndex::Stat(index), [SLOT_LEAF]);
                changed.extend(catalog.get_dependencies().list_stat_dependents(index));
            }
        }
        for (index, definition) in (0..).zip(catalog.definitions()) {
            self.restore_slot_rewards(index, slot.entries.get(definition.id.as_str()));
            if definition.scope == Scope::Slot && self.snapshot().is_open(index) {
                let saved = slot.entries.get(definition.id.as_str()).cloned().unwrap_or_default();
                let unlock = self.snapshot().get_unlock(index).cloned();
                let baseline = self.snapshot().baselines.get(index);
                self.restore_achievement(index, SavedAchievement { unlock, baseline, ..saved });
                self.record_write(EntryIndex::Achievement(index), [SLOT_LEAF]);
                changed.push(index);
            }
        }
        self.restore_unregistered(slot);
        self.recount(changed);
        self.request_save(SavePriority::Deferred);
    }

    /// Retains the state in `slot` of unregistered ids, since they may be registered later.
    fn restore_unregistered(&mut self, mut slot: SaveData) {
        let catalog = self.catalog().clone();
        for (id, saved) in take(&mut slot.stats).into_iter().filter(|(_, s)| s.scope == Scope::Slot)
        {
            self.player.unregistered_stats.insert(id, saved);
        }
        slot.entries.retain(|id, _| catalog.get_index(id).is_none());
        for (id, saved) in slot.entries.iter().filter(|(_, saved)| saved.scope == Scope::Slot) {
            self.retain_unregistered(id, SavedAchievement { unlock: None, ..saved.clone() });
        }
        let ids = self.player.outbox.iter().map(|(id, _)| id).chain(slot.entries.keys());
        for id in Vec::from_iter(ids.filter(|id| catalog.get_index(id).is_none()).cloned()) {
            self.replace_slot_rewards(&id, slot.entries.get(&id));
        }
        self.runtime.restored_slot = Some(Box::new(slot));
    }

    /// Finishes the last `restore_slot` for those of `achievements` that the catalog `old` lacked.
    pub(super) fn apply_restored_slot(&mut self, achievements: &[Index], old: &Catalog) {
        let Some(slot) = self.runtime.restored_slot.take() else { return };
        for &index in achievements {
            let definition = Arc::clone(self.catalog().definition(index));
            if definition.iter_ids().all(|id| old.get_index(id).is_none()) {
                let slot_entry = definition.iter_ids().find_map(|id| slot.entries.get(id));
                self.queue_missed_rewards(index, slot_entry);
            }
        }
        self.runtime.restored_slot = Some(slot);
    }

    /// Sets an achievement's owed slot-scoped rewards to those that the slot has not received.
    fn restore_slot_rewards(&mut self, index: Index, slot_entry: Option<&SavedAchievement>) {
        let definition = Arc::clone(self.catalog().definition(index));
        let owed = self.player.outbox.get_rewards(&definition.id);
        let mut rewards = owed.into_iter().flat_map(RewardsByKey::values);
        if rewards.any(is_for_slot) || definition.rewards.iter().any(is_for_slot) {
            self.replace_slot_rewards(&definition.id, slot_entry);
            self.queue_missed_rewards(index, slot_entry);
            self.record_write(EntryIndex::Achievement(index), [SLOT_LEAF]);
            self.request_save(SavePriority::Immediate);
        }
    }

    /// Replaces the owed slot-scoped rewards of the achievement `id` with those of `slot_entry`.
    fn replace_slot_rewards(&mut self, id: &str, slot_entry: Option<&SavedAchievement>) {
        let mut rewards = self.player.outbox.get_rewards(id).cloned().unwrap_or_default();
        rewards.retain(|_, reward| !is_for_slot(reward));
        let still_owed = slot_entry.into_iter().flat_map(|saved| saved.owed.clone());
        rewards.extend(still_owed.filter(|(_, reward)| is_for_slot(reward)));
        self.player.outbox.set(id, rewards);
    }

    /// Queues the slot-scoped rewards of the completions that `slot_entry` lacks.
    fn queue_missed_rewards(&mut self, index: Index, slot_entry: Option<&SavedAchievement>) {
        let definition = Arc::clone(self.catalog().definition(index));
        // The slot's progress was restored too, so it can earn those completions again.
        if definition.scope == Scope::Slot && self.catalog().trigger(index).repeats_always() {
            return;
        }
        let unlock = self.snapshot().get_unlock(index).filter(|unlock| !unlock.adopted);
        let slot_unlock = slot_entry.and_then(|saved| saved.unlock.as_ref());
        let missed =
            unlock.map(|unlock| unlock.list_completions_since(slot_unlock)).unwrap_or_default();
        for completion in missed.into_iter().filter(|_| definition.rewards.iter().any(is_for_slot))
        {
            self.queue_rewards(&definition, completion, is_for_slot);
            self.request_save(SavePriority::Immediate);
        }
    }

    /// Drops the last slot's progress under unregistered ids, which the next must not inherit.
    fn clear_unregistered_slot(&mut self) {
        self.player.unregistered.retain(|saved| saved.scope != Scope::Slot);
        self.player.unregistered_stats.retain(|saved| saved.scope != Scope::Slot);
    }
}
