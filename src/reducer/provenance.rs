//! Which account each part of the state belongs to, and reading progress back from a platform.

use std::sync::Arc;

use smol_str::SmolStr;

use super::action::{Guest, PlatformState, SavePriority};
use super::transaction::Transaction;
use super::unlocking::UnlockSource;
use crate::catalog::{Catalog, Index, Matches, Source};
use crate::definition::Scope;
use crate::rules::{Counter, EntryIndex, Match};
use crate::save::{
    Mark, Owner, Part, Provenance, SaveData, Unlock, find_stat_reference, format_owner,
};
use crate::state::{get_entry_kind, increment};

/// Accounts and guests.
impl Transaction<'_> {
    pub(super) fn set_account(&mut self, platform: &SmolStr, account: &SmolStr) {
        if self.snapshot().account(platform) != Some(account) {
            let accounts = Arc::make_mut(&mut self.write_fields().provenance.accounts);
            accounts.insert(platform.clone(), account.clone());
            self.request_save(SavePriority::Immediate);
        }
        self.runtime.guest.take_if(|guest| guest.starts_with(&*format_owner(platform, "")));
    }

    /// Attributes all later play in this launch to `guest`, and also what it has already played.
    pub(super) fn begin_guest_play(
        &mut self,
        Guest { owner, unlocks, achievements, stats }: Guest,
    ) {
        let catalog = self.catalog().clone();
        self.runtime.guest = Some(owner.clone());
        for index in stats.iter().filter_map(|id| catalog.resolve_stat_id(id)) {
            self.mark_imported(EntryIndex::Stat(index), Some(&owner));
        }
        for index in achievements.iter().filter_map(|id| catalog.resolve_id(id)) {
            self.mark_imported(EntryIndex::Achievement(index), Some(&owner));
        }
        for index in unlocks.iter().filter_map(|id| catalog.resolve_id(id)) {
            let unlock = self.snapshot().get_unlock(index);
            if let Some(unlock) = unlock.filter(|unlock| !unlock.imported) {
                self.set_unlock(index, Some(Unlock { imported: true, ..unlock.clone() }));
                self.add_mark(Part::Unlock, &catalog.definition(index).id, Some(&owner));
            }
        }
        if self.priority != SavePriority::None {
            self.request_save(SavePriority::Immediate);
        }
    }

    /// Counts events as [`count_events`](Self::count_events) does, and marks what they advance.
    #[cold]
    pub(super) fn count_guest_events(&mut self, list: &[Match], all: &Matches) {
        let (catalog, guest) = (self.catalog().clone(), self.runtime.guest.clone());
        for mut rest in list.chunk_by(|a, b| a.event == b.event) {
            while !rest.is_empty() {
                let (length, has_changed) =
                    self.detect_change(|this| this.count_first_entry(rest, all, &catalog));
                if has_changed {
                    self.mark_counted(&rest[..length], guest.as_ref());
                }
                rest = &rest[length..];
            }
            self.process_unlock_queue();
        }
    }

    /// Returns the one account whose play completes the achievement, if that is not the save's.
    pub(super) fn find_unlock_owner(&self, index: Index) -> Owner {
        let snapshot = self.snapshot();
        let owner =
            self.runtime.guest.as_ref().or_else(|| snapshot.provenance.find_other_owner())?;
        (!snapshot.depends_on_import(index, Some(owner))).then(|| owner.clone())
    }
}

/// Import marks.
impl Transaction<'_> {
    /// Restores the `saved` provenance, but keeps the player's existing accounts.
    pub(super) fn restore_provenance(&mut self, saved: Provenance) {
        let mut next =
            Provenance { imports: saved.imports.clone(), ..self.snapshot().provenance.clone() };
        next.add_missing_accounts(&saved);
        if next != self.snapshot().provenance {
            self.write_fields().provenance = next;
        }
    }

    /// Marks the entries that `matches` were counted for, unless all of those are a guard's.
    pub(super) fn mark_counted(&mut self, matches: &[Match], owner: Option<&SmolStr>) {
        let Match { entry, entry_count, .. } = matches[0];
        if !matches.iter().all(|found| self.catalog().get_node(entry).is_guard_leaf(found.leaf)) {
            entry.consecutive(entry_count).for_each(|entry| self.mark_imported(entry, owner));
        }
    }

    /// Returns `true` if one of `matches`, other than a guard's, needs an imported stat.
    pub(super) fn reads_imported_stat(&self, matches: &[Match], all: &Matches) -> bool {
        !self.snapshot().provenance.imports.is_empty()
            && matches.iter().any(|found| {
                !self.catalog().get_node(found.entry).is_guard_leaf(found.leaf)
                    && self.player.reads_imported_stat(found, all)
            })
    }

    /// Removes the mark on the progress of `entry`, which its `resetOn` has cleared.
    #[inline]
    pub(super) fn clear_progress_mark(&mut self, entry: EntryIndex) {
        if !self.snapshot().provenance.imports.is_empty() {
            let part = if let EntryIndex::Stat(_) = entry { Part::Stat } else { Part::Progress };
            self.clear_imports(&[part], [self.catalog().clone().get_id(entry)]);
        }
    }

    /// Marks as imported a stat, or the progress of an achievement that still counts.
    pub(super) fn mark_imported(&mut self, entry: EntryIndex, owner: Option<&SmolStr>) {
        let part = match entry {
            EntryIndex::Stat(_) => Part::Stat,
            EntryIndex::Achievement(index) if self.snapshot().is_open(index) => Part::Progress,
            EntryIndex::Achievement(_) => return,
        };
        self.add_mark(part, &SmolStr::new(self.catalog().get_id(entry)), owner);
    }

    pub(super) fn add_mark(&mut self, part: Part, id: &str, owner: Option<&SmolStr>) {
        let existing = self.snapshot().provenance.imports.get(part, id);
        if existing.is_none_or(|existing| existing.is_some() && existing.as_ref() != owner) {
            self.write_fields().provenance.imports.insert(part, id, owner.cloned());
        }
    }

    /// Removes the import marks of `ids`.
    pub(super) fn clear_imports<'a>(
        &mut self,
        parts: &[Part],
        ids: impl IntoIterator<Item = &'a str>,
    ) {
        for id in ids {
            for &part in parts {
                if self.snapshot().provenance.imports.get(part, id).is_some() {
                    self.write_fields().provenance.imports.remove(part, id);
                }
            }
        }
    }

    /// Replaces the import marks of slot-scoped progress and stats with those of `slot`.
    pub(super) fn restore_slot_imports(&mut self, slot: &SaveData) {
        let (catalog, mut next) = (self.catalog(), self.snapshot().provenance.clone());
        let is_slot_scoped = |(part, id, _): &Mark<'_>| {
            let scope = match part {
                Part::Progress => {
                    catalog.resolve_id(id).map(|index| catalog.definition(index).scope)
                }
                Part::Stat => catalog.resolve_stat_id(id).map(|i| catalog.stat(i).definition.scope),
                Part::Adoption | Part::Unlock => Some(Scope::Profile),
            };
            scope.map(|scope| scope == Scope::Slot)
        };
        // An id that is not registered may have either scope, so it is marked if either side is.
        let retained = next.imports.iter().filter(|mark| is_slot_scoped(mark) != Some(true));
        let restored =
            slot.provenance.imports.iter().filter(|mark| is_slot_scoped(mark) != Some(false));
        next.imports = retained.chain(restored).collect();
        self.restore_provenance(next);
    }
}

impl SaveData {
    /// Marks the stats and achievements that a migration is about to move imported progress to.
    pub(super) fn propagate_imports(&mut self, catalog: &Catalog) {
        let imports = &mut self.provenance.imports;
        for (id, saved) in &self.entries {
            let Some(trigger) = catalog.resolve_id(id).map(|index| catalog.trigger(index)) else {
                continue;
            };
            let owner = match &saved.reads {
                Some((stat, _)) => imports.get(Part::Stat, stat),
                None => imports.get(Part::Progress, id),
            };
            let Some(owner) = owner.cloned() else { continue };
            if let Some((stat, _)) = find_stat_reference(trigger) {
                let stat = &catalog.stat(stat).definition.id;
                let is_new = self.stats.get(stat.as_str()).is_none_or(|stat| stat.is_empty());
                if is_new || saved.record.is_some() {
                    imports.insert(Part::Stat, stat, owner);
                }
            } else if saved.reads.is_some() && trigger.source != Source::Nothing {
                imports.insert(Part::Progress, id, owner);
            }
        }
    }
}

/// Reading back.
impl Transaction<'_> {
    /// Raises each lifetime number that the platform is ahead in. If there is any, first adopts the
    /// platform's unlocks, so that none is announced or paid again.
    pub(super) fn read_back(&mut self, remote: &PlatformState) {
        let catalog = self.catalog().clone();
        let achievements = (remote.achievements.iter()).filter_map(|(id, value)| {
            Some((EntryIndex::Achievement(catalog.resolve_id(id)?), value.0))
        });
        let stats = (remote.stats.iter()).filter_map(|(id, value)| {
            Some((EntryIndex::Stat(catalog.resolve_stat_id(id)?), value.0))
        });
        let raised =
            Vec::from_iter(achievements.chain(stats).filter_map(|(entry, remote)| {
                Some((entry, self.combine_with_remote(entry, remote)?))
            }));
        self.runtime.has_read_back = true;
        if !self.snapshot().provenance.has_synced {
            self.write_fields().provenance.has_synced = true;
        }
        if raised.is_empty() {
            return;
        }
        increment(&mut self.write_fields().load_count);
        for (index, at) in
            remote.unlocks.iter().filter_map(|(id, at)| Some((catalog.resolve_id(id)?, at)))
        {
            if !self.was_reset(EntryIndex::Achievement(index)) {
                self.complete(index, UnlockSource::Platform(*at), None);
            }
        }
        for (entry, (old, new)) in raised {
            let is_sum = match entry {
                EntryIndex::Stat(index) => {
                    self.set_stat(index, old, Some(new));
                    catalog.stat(index).counter == Some(Counter::Sum)
                }
                EntryIndex::Achievement(index) => self.update_sum(index, |_| new),
            };
            let (kind, id) = (get_entry_kind(entry), catalog.get_id(entry));
            if is_sum {
                // An export adds this to the floor, with the rest of this launch's play.
                let played =
                    self.player.get_added_since_load(kind, id) - (new - old.unwrap_or(0.0));
                self.replica().update_metadata(kind, id, |metadata| {
                    let credit = &mut metadata.counters.entry("".into()).or_default().credit;
                    credit.record_reading(new - played, new - old.unwrap_or(0.0));
                });
            }
            self.replica().record_change(entry);
        }
        self.request_save(SavePriority::Immediate);
    }

    fn was_reset(&self, entry: EntryIndex) -> bool {
        let metadata =
            self.player.replica.get_metadata(get_entry_kind(entry), self.catalog().get_id(entry));
        metadata.is_some_and(|metadata| metadata.was_reset())
    }

    /// Returns the number of `entry` before and after it includes the platform's `remote` value.
    /// `None` if that changes nothing, or if it is not a lifetime number that was never reset.
    fn combine_with_remote(&self, entry: EntryIndex, remote: f64) -> Option<(Option<f64>, f64)> {
        let (snapshot, catalog) = (self.snapshot(), self.catalog());
        let (counter, local) = match entry {
            EntryIndex::Stat(index) => {
                let stat = catalog.stat(index);
                let is_lifetime = stat.is_plain() && stat.definition.scope == Scope::Profile;
                (stat.counter.as_ref().filter(|_| is_lifetime)?, snapshot.get_stat(index).value)
            }
            EntryIndex::Achievement(index) => {
                let trigger = catalog.trigger(index);
                let is_lifetime = matches!(trigger.source, Source::Sum | Source::Manual)
                    && trigger.repeat().is_none()
                    && catalog.definition(index).scope == Scope::Profile;
                let current = snapshot.get_status(index).current;
                (is_lifetime && snapshot.is_open(index))
                    .then_some((&Counter::Sum, Some(current)))?
            }
        };
        let (kind, id) = (get_entry_kind(entry), catalog.get_id(entry));
        // A platform's stat that was never set reads as 0. It keeps only a net sum's maximum, and may
        // have truncated a minimum to a better one.
        if self.was_reset(entry)
            || remote == 0.0
            || matches!(counter, Counter::Net | Counter::Min(_))
        {
            return None;
        }
        // This launch's play is not on the platform, unless an earlier sync has sent it.
        let has_unsent_play = *counter == Counter::Sum && !self.runtime.has_read_back;
        let unsent = has_unsent_play.then(|| self.player.get_added_since_load(kind, id));
        let remote = remote + unsent.unwrap_or(0.0);
        let best = local
            .or(counter.get_initial_value())
            .map_or(remote, |n| counter.select_best(n, remote));
        (Some(best) != local.or(counter.get_initial_value())).then_some((local, best))
    }
}
