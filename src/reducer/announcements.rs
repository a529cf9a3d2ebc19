//! Counting each `achievement:unlocked` exactly once, through crashes and across replicas.
//!
//! An unlock stays in the state as uncounted until the rules have seen its announcement. What that
//! adds to a counter is attributed to the completion, which other replicas may have too.

use std::sync::Arc;

use super::action::{Effect, SavePriority};
use super::transaction::Transaction;
use crate::catalog::Matches;
use crate::events::Event;
use crate::payload::{Scalar, ScalarList};
use crate::rules::{EntryIndex, Match};
use crate::save::merge::{CounterSource, CounterValues, Dot, Timestamp};
use crate::save::{Completion, CompletionId, Part, UncountedAnnouncement};
use crate::state::{Unlocked, get_entry_kind};

impl Transaction<'_> {
    /// Queues an unlock's rewards and announcement. `at` is the change that completed it.
    pub(super) fn announce(&mut self, unlocked: Unlocked, completion: Completion, at: Dot) {
        let is_counted = self.catalog().has_rules_for(Unlocked::NAME);
        if is_counted {
            self.player.replica.get_uncounted_mut().push_back(UncountedAnnouncement {
                at,
                id: unlocked.achievement_id.as_str().into(),
                completion,
                is_imported: unlocked.is_imported,
                is_queued: true,
            });
        }
        let timestamp = is_counted.then_some(at.timestamp);
        self.effects().push(Effect::Announce(unlocked, completion, timestamp));
    }

    /// Has the rules count the announcements that a loaded save had left uncounted. One whose
    /// achievement is not registered waits for that.
    pub(super) fn queue_uncounted(&mut self) {
        if self.player.replica.list_uncounted().all(|announcement| announcement.is_queued) {
            return;
        }
        let (catalog, mut effects) = (self.catalog().clone(), Vec::new());
        for announcement in
            self.player.replica.get_uncounted_mut().iter_mut().filter(|a| !a.is_queued)
        {
            let Some(index) = catalog.resolve_id(&announcement.id) else { continue };
            let unlocked = Unlocked::new(&self.player.snapshot, index, 1, announcement.is_imported);
            effects.push(Effect::CountAnnouncement(unlocked, announcement.at.timestamp));
            announcement.is_queued = true;
        }
        // They count as happening now, since no unlock of this launch gives them a time.
        self.now().record_unlock_time(catalog.has_timed_rule());
        self.effects().extend(effects);
    }

    /// Marks the announcement of the completion at `timestamp` as counted, if no rule matched it.
    pub(super) fn finish_announcement(&mut self, timestamp: Timestamp) {
        if !self.runtime.is_disposed && self.player.replica.remove_uncounted(timestamp).is_some() {
            self.request_save(SavePriority::Deferred);
        }
    }

    /// Counts one announcement of this engine. If `is_imported` is set, each count that it moves
    /// becomes imported too, unless it is a guard's.
    #[cold]
    pub(super) fn count_announcement(
        &mut self,
        all: &Matches,
        is_imported: bool,
        timestamp: Option<Timestamp>,
    ) {
        self.now().rewind_to_last_unlock();
        self.sync_calendar();
        let announcement = timestamp.and_then(|at| self.player.replica.remove_uncounted(at));
        if timestamp.is_some() {
            if announcement.is_none() {
                // A merge has brought a save that counted it, or an import has replaced the state.
                return;
            }
            // The last of a run is logged, so that a crash leaves nothing to count at the next launch.
            let is_last = !self.player.replica.list_uncounted().any(|other| other.is_queued);
            self.request_save(if is_last {
                SavePriority::Immediate
            } else {
                SavePriority::Deferred
            });
        }
        // The next delta then shows that this completion is counted, whichever replica queued it.
        if let Some(index) = announcement.as_ref().and_then(|a| self.catalog().resolve_id(&a.id)) {
            self.player.replica.record_change(EntryIndex::Achievement(index));
        }
        let imports = &self.snapshot().provenance.imports;
        let owner = announcement.as_ref().and_then(|a| imports.get(Part::Unlock, &a.id)?.clone());
        let shared = announcement.filter(|a| !matches!(a.completion.id, CompletionId::Local(_)));
        self.record_previous_stats(&all.list);
        let (mut rest, catalog) = (&all.list[..], self.catalog().clone());
        while let [Match { entry, entry_count, .. }, ..] = *rest {
            let entries = entry.consecutive(entry_count);
            let keys = self.list_keys(rest, all);
            let before =
                Vec::from_iter(entries.clone().map(|entry| self.list_counts(entry, &keys)));
            let (length, has_changed) =
                self.detect_change(|this| this.count_first_entry(rest, all, &catalog));
            let (counted, later) = rest.split_at(length);
            if is_imported && has_changed {
                self.mark_counted(counted, owner.as_ref());
            }
            for (entry, before) in entries.zip(before) {
                if let Some(announcement) = shared.as_ref().filter(|_| has_changed) {
                    self.attribute_counts(entry, &before, &keys, announcement);
                }
            }
            rest = later;
        }
        self.process_unlock_queue();
    }

    /// Returns the values that may be a `by` key for the first entry in `matches`.
    fn list_keys(&self, matches: &[Match], all: &Matches) -> Vec<Scalar> {
        let own = matches.iter().take_while(|found| found.entry == matches[0].entry);
        own.filter_map(|found| {
            let mut values = ScalarList::default();
            let members = all.resolve(found, &*self.player, &mut values)?.members;
            Some(values.get(members.start.checked_sub(1)?).into_owned())
        })
        .collect()
    }

    fn list_counts(&self, entry: EntryIndex, keys: &[Scalar]) -> CounterValues {
        let id = self.catalog().get_id(entry);
        match entry {
            EntryIndex::Achievement(_) => {
                self.player.export_achievement(id).list_counts(Some(keys))
            }
            EntryIndex::Stat(_) => {
                self.player.export_stat(id).unwrap_or_default().list_counts(Some(keys))
            }
        }
    }

    /// Attributes to `announcement` how far the counters of `entry` have moved from `before`.
    fn attribute_counts(
        &mut self,
        entry: EntryIndex,
        before: &CounterValues,
        keys: &[Scalar],
        announcement: &UncountedAnnouncement,
    ) {
        let catalog = self.catalog().clone();
        let announced =
            catalog.resolve_id(&announcement.id).map(|index| Arc::clone(catalog.definition(index)));
        let key_id =
            announced.map_or(announcement.id.clone(), |d| self.player.get_key_id(&d.id).into());
        let period = if let CompletionId::Period(day) = announcement.completion.id {
            Some(day)
        } else {
            None
        };
        for (path, count) in self.list_counts(entry, keys) {
            let added = count - before.get(&path).unwrap_or(&0.0);
            if added != 0.0 {
                let (kind, id) = (get_entry_kind(entry), catalog.get_id(entry));
                self.player.replica.update_metadata(kind, id, |metadata| {
                    let tallies = &mut metadata.counters.entry(path).or_default().announcements;
                    tallies.entry(key_id.clone()).or_default().add(period, added);
                });
            }
        }
    }
}
