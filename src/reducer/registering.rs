//! Adds and replaces the definitions of a running engine.

use std::collections::BTreeSet;
use std::mem;

use smol_str::SmolStr;

use super::action::SavePriority;
use super::time::Timers;
use super::transaction::Transaction;
use crate::catalog::{Catalog, CatalogBuilder, Index, PrunedSet, Registered};
use crate::definition::{DefinitionError, Definitions};
use crate::save::{
    Breakdown, EntryKind, RewardsByKey, SaveData, SavedAchievement, find_stat_reference,
};
use crate::util::{Problem, VersionedVec};

impl Transaction<'_> {
    /// Adds or replaces definitions, in time that depends only on them, on pools and on selectors.
    pub(super) fn register(&mut self, definitions: Definitions) -> Result<(), DefinitionError> {
        let old = self.catalog().clone();
        let builder = &mut self.runtime.catalog_builder;
        let builder = builder.get_or_insert_with(|| Box::new(CatalogBuilder::new(&old)));
        let Some(registered) = builder.register(definitions)? else { return Ok(()) };
        let new = builder.catalog();
        self.sync_calendar();
        self.process_unlock_queue();

        let points = self.snapshot().earned.points;
        let mut data = self.remove_registered(&registered, &new);
        self.write_snapshot().set_catalog(new.clone());
        self.runtime.pruned.reserve(new.definitions().len());
        if new.uses_calendar() && !old.uses_calendar() {
            self.read_calendar();
        }
        data.provenance = self.snapshot().provenance.clone();
        self.migrate_with(&mut data, &|id| old.get_index(id).is_none());
        let replica_id = self.player.replica.id();
        let is_absorbed = replica_id
            .is_some_and(|id| data.metadata.iter().any(|(.., m)| m.absorbed.contains(&id)));
        self.player.replica.load_entries(&mut data);
        self.restore_provenance(data.provenance.clone());
        let mut changed = self.restore_registered(&registered, data);
        if is_absorbed {
            // This retires the replica, after finalising its totals for the other entries.
            let mut data = self.player.to_data();
            self.player.replica.load(&mut data);
        }

        // Removing a former id changes the count of each `unlocked` rule that lists it.
        let replaced =
            registered.achievements.iter().filter_map(|i| old.definitions().get(*i as usize));
        for id in replaced.clone().flat_map(|definition| &definition.former_ids) {
            let dependents = new.get_dependencies().get_unlock_dependents(id);
            changed.extend(dependents.iter().map(|dependent| dependent.index));
        }
        if self.snapshot().earned.points != points {
            changed.extend(new.get_dependencies().points.list_all());
        }
        self.apply_restored_slot(&registered.achievements, &old);
        self.update_pools();
        self.refresh_selector_owners(new.get_all_selector_owners());
        self.report_impossible_tests();
        self.queue_uncounted();
        self.recount(changed);
        self.process_unlock_queue();
        self.apply_joined_streaks();
        // Definitions that are added after `build` count as startup, which requests no save.
        let replaces_stat =
            registered.stats.iter().any(|index| (*index as usize) < old.stats().len());
        if replaced.count() == 0 && !replaces_stat {
            self.cancel_deferred_save();
        }
        Ok(())
    }

    /// Reports each calendar test that can never pass, once.
    pub(super) fn report_impossible_tests(&mut self) {
        let catalog = self.catalog().clone();
        for (entry, event, reason) in catalog.list_impossible_tests() {
            let [id, event, reason] = [catalog.get_id(entry), event, reason].map(str::to_owned);
            self.report_once(Problem::Field { id, event, reason });
        }
    }

    /// Removes and returns the state of the ids in `registered`, with a copy of each stat that
    /// progress may migrate to or from.
    fn remove_registered(&mut self, registered: &Registered, new: &Catalog) -> SaveData {
        let mut data = SaveData { history: self.player.export_history(), ..SaveData::default() };
        let (old, mut stats) = (self.catalog().clone(), BTreeSet::<SmolStr>::new());
        for &index in &registered.achievements {
            for id in new.definition(index).iter_ids() {
                self.player.export_entry(EntryKind::Achievement, id, &mut data);
                self.player.replica.remove_entry(EntryKind::Achievement, id, old.get_index(id));
                let owed = self.player.outbox.get_rewards(id).cloned().unwrap_or_default();
                let saved = SavedAchievement { owed, ..self.remove_achievement(id) };
                stats.extend(saved.reads.iter().map(|(stat, _)| stat.clone()));
                data.entries.insert(id.into(), saved);
            }
            let read_stat = find_stat_reference(new.trigger(index)).map(|(stat, _)| new.stat(stat));
            stats.extend(read_stat.map(|stat| SmolStr::new(&stat.definition.id)));
        }
        let registered_ids =
            || registered.stats.iter().flat_map(|i| new.stat(*i).definition.iter_ids());
        stats.extend(registered_ids().map(SmolStr::new));
        for id in stats {
            self.player.export_entry(EntryKind::Stat, &id, &mut data);
            self.player.replica.remove_entry(EntryKind::Stat, &id, old.get_stat_index(&id));
        }
        for id in registered_ids() {
            self.player.unregistered_stats.remove(id);
        }
        data
    }

    /// Restores the migrated result of `remove_registered`. Returns the achievements to recount.
    fn restore_registered(&mut self, registered: &Registered, mut data: SaveData) -> Vec<Index> {
        let (catalog, mut changed) = (self.catalog().clone(), registered.achievements.clone());
        for &index in &registered.stats {
            let stat = &catalog.stat(index).definition;
            let saved = data.stats.remove(stat.id.as_str());
            self.write_snapshot().replace_keys(index, Breakdown::default());
            self.restore_stat(index, saved.unwrap_or_default());
            changed.extend(catalog.get_dependencies().list_stat_dependents(index));
        }
        for (id, saved) in data.stats {
            let Some(index) = catalog.get_stat_index(&id) else { continue };
            let version = self.snapshot().version;
            self.restore_stat(index, saved);
            if self.snapshot().version != version {
                changed.extend(catalog.get_dependencies().list_stat_dependents(index));
            }
        }
        for &index in &registered.achievements {
            let definition = catalog.definition(index);
            let mut saved = data.entries.remove(definition.id.as_str()).unwrap_or_default();
            for former in &definition.former_ids {
                self.player.outbox.set(former, RewardsByKey::new());
            }
            self.player.outbox.set(&definition.id, mem::take(&mut saved.owed));
            // A rename or a new period can change the count of each `unlocked` rule that lists it.
            let has_repeated = saved.unlock.as_ref().is_some_and(|unlock| unlock.repeats.is_some());
            if has_repeated || !definition.former_ids.is_empty() {
                changed.extend(catalog.list_dependents(index).map(|dependent| dependent.index));
            }
            self.restore_achievement(index, saved);
            self.increment_revision(index);
        }
        changed
    }

    /// Replaces all definitions, with the same result as a restart with `definitions`.
    pub(super) fn replace(&mut self, definitions: Definitions) -> Result<(), DefinitionError> {
        let (old, new) = (self.catalog().clone(), Catalog::new(definitions)?);
        let only_adds = new.definitions().starts_with(old.definitions())
            && new.stats().take(old.stats().len()).eq(old.stats())
            && new.pools().take(old.pools().len()).eq(old.pools());
        let count_entries = |catalog: &Catalog| {
            catalog.definitions().len() + catalog.stats().len() + catalog.pools().len()
        };
        if only_adds && count_entries(&new) == count_entries(&old) {
            return Ok(());
        }
        let data = self.player.to_data();
        (self.runtime.catalog_builder, self.runtime.timers) = (None, Timers::default());
        (self.player.rule_states, self.player.stat_states) =
            (VersionedVec::default(), VersionedVec::default());
        self.runtime.pruned.replace(PrunedSet::default());
        self.runtime.pruned.reserve(new.definitions().len());
        self.write_snapshot().restart(new);
        self.runtime.reset_tiers.clear();
        self.restore_all(data);
        let indices = Vec::from_iter(0..self.catalog().definitions().len() as Index);
        self.apply_restored_slot(&indices, &old);
        if only_adds {
            self.cancel_deferred_save();
        } else {
            self.request_save(SavePriority::Immediate);
        }
        Ok(())
    }
}
