//! The running engine as a replica: its id, its clock, and the merge metadata of its state.
//!
//! Counting an event touches no counter's metadata. The replica's own totals are derived at each
//! export, from how far the numbers have moved since they were loaded.

use std::collections::VecDeque;
use std::sync::Arc;

use smallvec::SmallVec;
use smol_str::SmolStr;

use crate::catalog::Catalog;
use crate::payload::Scalar;
use crate::rules::EntryIndex;
use crate::save::merge::{
    COMPLETIONS, CounterSource, Dot, EntryMetadata, ReplicaId, ReplicaKind, SLOT_LEAF, Timestamp,
    VersionVector, hash_replica_id,
};
use crate::save::{EntryKind, SaveData, SavedAchievement, SavedStat, UncountedAnnouncement};
use crate::time::to_timestamp;
use crate::util::{SharedMap, VersionedVec};

/// The scope of a replica id, which depends on the storage.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum ReplicaIdentity {
    /// Each launch is a replica of its own.
    #[default]
    Launch,
    /// The storage persists one id per device. `None` if it has none yet.
    Device(Option<ReplicaId>),
}

/// An entry's metadata as of the last load.
#[derive(Clone, Default)]
struct LoadedEntry {
    /// `None` if it is empty.
    metadata: Option<Arc<EntryMetadata>>,
    /// Its [gross counts](EntryMetadata::list_gross_counts) at the load, sorted by path.
    counts: Arc<[(SmolStr, f64)]>,
}

impl LoadedEntry {
    fn get_count(&self, path: &str) -> f64 {
        let index = self.counts.binary_search_by(|(other, _)| other.as_str().cmp(path));
        index.map_or(0.0, |index| self.counts[index].1)
    }

    fn get_metadata_mut(&mut self) -> &mut EntryMetadata {
        Arc::make_mut(self.metadata.get_or_insert_default())
    }
}

/// The metadata of a registered entry that events modify. It is accessed by index, not by id.
#[derive(Clone, Default)]
struct EntryChanges {
    /// If not empty, it replaces [`EntryMetadata::timestamps`].
    timestamps: SmallVec<[(u32, Timestamp); 2]>,
    /// The highest of `timestamps`.
    last_write: Timestamp,
    key_timestamps: Option<Arc<SharedMap<Scalar, Timestamp>>>,
    /// The replica's clock at the entry's last change that the snapshot may not show.
    changed_at: Timestamp,
    /// Whether `advance_to` has set its value, which is then not additive.
    is_absolute: bool,
}

impl EntryChanges {
    #[cold]
    fn copy_timestamps(&mut self, entries: &SharedMap<SmolStr, LoadedEntry>, id: &str) {
        if let Some(loaded) = entries.get(id).and_then(|entry| entry.metadata.as_deref()) {
            self.timestamps = loaded.timestamps.iter().map(|(leaf, at)| (*leaf, *at)).collect();
            self.last_write = loaded.get_last_timestamp();
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct LocalReplica {
    /// `None` until its first change, unless it continues a device's replica.
    id: Option<ReplicaId>,
    /// The clock at its first change in this launch. `None` before that.
    first_timestamp: Option<Timestamp>,
    is_device: bool,
    pub has_ended: bool,
    /// The timestamp of the last change, here or in a save that was merged.
    pub clock: Timestamp,
    /// `clock` at the last load or merge.
    loaded_at: Timestamp,
    /// As of the last load or merge. `None` if it is empty.
    history: Option<Arc<VersionVector>>,
    /// By [`EntryKind`], and then by id.
    entries: [SharedMap<SmolStr, LoadedEntry>; 2],
    /// By [`EntryKind`], and then by index.
    changes: [VersionedVec<EntryChanges>; 2],
    uncounted: Option<Arc<VecDeque<UncountedAnnouncement>>>,
}

pub(crate) fn get_entry_kind(entry: EntryIndex) -> EntryKind {
    match entry {
        EntryIndex::Achievement(_) => EntryKind::Achievement,
        EntryIndex::Stat(_) => EntryKind::Stat,
    }
}

pub(crate) fn to_entry_index(kind: EntryKind, index: u32) -> EntryIndex {
    match kind {
        EntryKind::Achievement => EntryIndex::Achievement(index),
        EntryKind::Stat => EntryIndex::Stat(index),
    }
}

/// Identity and clock.
impl LocalReplica {
    pub fn set_identity(&mut self, identity: ReplicaIdentity) {
        if let ReplicaIdentity::Device(id) = identity {
            (self.is_device, self.id) = (true, id);
        }
    }

    pub fn id(&self) -> Option<ReplicaId> {
        self.id
    }

    #[inline]
    pub fn has_begun(&self) -> bool {
        self.first_timestamp.is_some()
    }

    /// Prepares for the first change. `entropy` distinguishes replicas that start from the same
    /// save in the same millisecond.
    pub fn begin(&mut self, wall_time: u64, entropy: u64) {
        self.clock = self.clock.max(to_timestamp(wall_time));
        self.first_timestamp = Some(self.clock.saturating_add(1));
        let replicas = self.history.iter().flat_map(|history| &history.replicas);
        let versions = replicas.flat_map(|(id, replica)| [*id, replica.last]);
        let seed = [self.clock, wall_time, entropy].into_iter().chain(versions);
        self.id.get_or_insert_with(|| hash_replica_id(seed));
    }

    /// Makes the next change the first of a new replica.
    pub fn retire(&mut self) {
        (self.id, self.first_timestamp) = (None, None);
    }

    /// Advances the clock for one change. The replica must have [begun](Self::begin).
    #[inline]
    pub fn next_dot(&mut self) -> Dot {
        self.clock = self.clock.saturating_add(1);
        Dot { timestamp: self.clock, replica: self.id.unwrap_or_default() }
    }

    /// Returns the dot of the last change, or `None` if there was none since the last load or
    /// merge.
    pub fn get_last_dot(&self) -> Option<Dot> {
        let replica = self.id.filter(|_| self.has_begun() && self.clock > self.loaded_at)?;
        Some(Dot { timestamp: self.clock, replica })
    }

    pub fn get_history_mut(&mut self) -> &mut VersionVector {
        Arc::make_mut(self.history.get_or_insert_default())
    }

    /// Returns the history with this replica's changes.
    pub fn export_history(&self) -> VersionVector {
        let mut history = self.history.as_deref().cloned().unwrap_or_default();
        if let Some((dot, first_timestamp)) = self.get_last_dot().zip(self.first_timestamp) {
            let kind = match (self.is_device, self.has_ended) {
                (true, _) => ReplicaKind::Device,
                (false, true) => ReplicaKind::ClosedLaunch,
                (false, false) => ReplicaKind::OpenLaunch,
            };
            history.advance(dot, first_timestamp, kind);
        }
        history
    }

    /// Moves the history and the metadata out of `data`, which is being loaded.
    pub fn load(&mut self, data: &mut SaveData) {
        let history = std::mem::take(&mut data.history);
        self.clock = self.clock.max(history.get_last_timestamp());
        self.loaded_at = self.clock;
        // Nothing that a replica adds would count once its totals have been folded.
        let is_absorbed = |id| data.metadata.iter().any(|(.., entry)| entry.absorbed.contains(&id));
        if self.id.is_some_and(|id| history.is_folded(id) || is_absorbed(id)) {
            self.retire();
        }
        self.history = (history != VersionVector::default()).then(|| Arc::new(history));
        (self.entries, self.changes) = Default::default();
        self.load_entries(data);
        let uncounted = std::mem::take(&mut data.uncounted);
        self.uncounted = (!uncounted.is_empty()).then(|| Arc::new(uncounted.into()));
    }
}

/// The metadata of each entry.
impl LocalReplica {
    /// Moves the metadata of every entry out of `data`. Other entries are unchanged.
    pub fn load_entries(&mut self, data: &mut SaveData) {
        let mut metadata = std::mem::take(&mut data.metadata);
        for (id, state) in &data.entries {
            self.load_entry(EntryKind::Achievement, id, metadata.achievements.remove(id), state);
        }
        for (id, state) in &data.stats {
            self.load_entry(EntryKind::Stat, id, metadata.stats.remove(id), state);
        }
        for (id, entry) in metadata.achievements {
            self.load_entry(EntryKind::Achievement, &id, Some(entry), &SavedAchievement::default());
        }
        for (id, entry) in metadata.stats {
            self.load_entry(EntryKind::Stat, &id, Some(entry), &SavedStat::default());
        }
    }

    fn load_entry(
        &mut self,
        kind: EntryKind,
        id: &str,
        metadata: Option<EntryMetadata>,
        state: &dyn CounterSource,
    ) {
        let metadata = metadata.unwrap_or_default();
        let counts = Arc::from_iter(metadata.list_gross_counts(state));
        let metadata = (!metadata.is_empty()).then(|| Arc::new(metadata));
        if metadata.is_none() && counts.is_empty() {
            self.entries[kind as usize].remove(id);
        } else {
            self.entries[kind as usize].insert(id.into(), LoadedEntry { metadata, counts });
        }
    }

    /// Removes an entry's metadata, which must have been [exported](Self::export_metadata).
    pub fn remove_entry(&mut self, kind: EntryKind, id: &str, index: Option<u32>) {
        self.entries[kind as usize].remove(id);
        let entry = index.map(|index| to_entry_index(kind, index));
        if let Some(entry) = entry.filter(|entry| self.get_changes(*entry).is_some()) {
            let changes = self.get_changes_mut(entry);
            *changes = EntryChanges { changed_at: changes.changed_at, ..EntryChanges::default() };
        }
    }

    /// Returns the ids that have metadata, in no order.
    pub fn list_ids(&self, kind: EntryKind) -> impl Iterator<Item = &SmolStr> {
        self.entries[kind as usize].iter().map(|(id, _)| id)
    }

    /// Returns an entry's metadata, without its timestamps and totals since it was loaded.
    pub fn get_metadata(&self, kind: EntryKind, id: &str) -> Option<&EntryMetadata> {
        self.entries[kind as usize].get(id)?.metadata.as_deref()
    }

    /// Returns an achievement's [epoch](EntryMetadata::epoch).
    pub fn get_epoch(&self, id: &str) -> u64 {
        let base = self.history.as_ref().map_or(0, |history| history.base_generation);
        self.get_metadata(EntryKind::Achievement, id).map_or(0, |m| m.epoch).max(base)
    }

    /// Applies `update` to an entry's metadata. It must not change totals or timestamps.
    pub fn update_metadata<T>(
        &mut self,
        kind: EntryKind,
        id: &str,
        update: impl FnOnce(&mut EntryMetadata) -> T,
    ) -> T {
        self.update_entry(kind, id, |entry| update(entry.get_metadata_mut()))
    }

    fn update_entry<T>(
        &mut self,
        kind: EntryKind,
        id: &str,
        update: impl FnOnce(&mut LoadedEntry) -> T,
    ) -> T {
        let entries = &mut self.entries[kind as usize];
        let mut entry = entries.remove(id).unwrap_or_default();
        let result = update(&mut entry);
        entries.insert(id.into(), entry);
        result
    }

    /// Clears the metadata of an achievement's progress, at a new period or round.
    pub fn clear_progress(&mut self, id: &str, index: u32) {
        if self.entries[EntryKind::Achievement as usize].get(id).is_some() {
            self.update_entry(EntryKind::Achievement, id, |entry| {
                entry.get_metadata_mut().clear_progress();
                let retained = entry.counts.iter().filter(|(path, _)| path == COMPLETIONS);
                entry.counts = retained.cloned().collect();
            });
        }
        if self.get_changes(EntryIndex::Achievement(index)).is_some() {
            let changes = self.get_changes_mut(EntryIndex::Achievement(index));
            changes.timestamps.retain(|(leaf, _)| *leaf == SLOT_LEAF);
            changes.is_absolute = false;
        }
    }

    /// Returns the metadata of an entry that has the state `state`, with this replica's totals.
    pub fn export_metadata(
        &self,
        kind: EntryKind,
        id: &str,
        index: Option<u32>,
        state: &dyn CounterSource,
    ) -> EntryMetadata {
        let loaded = self.entries[kind as usize].get(id);
        let mut metadata = self.get_metadata(kind, id).cloned().unwrap_or_default();
        let changes = index.and_then(|index| self.changes[kind as usize].get(index));
        if let Some(EntryChanges { timestamps, key_timestamps, .. }) = changes {
            metadata.timestamps.extend(timestamps.iter().copied());
            let keys = key_timestamps.iter().flat_map(|keys| keys.iter());
            metadata.key_timestamps.extend(keys.map(|(key, timestamp)| (key.clone(), *timestamp)));
        }
        let counts = metadata.list_gross_counts(state);
        for (path, count) in &counts {
            let added = count - loaded.map_or(0.0, |entry| entry.get_count(path));
            let is_absolute = path.is_empty() && changes.is_some_and(|changes| changes.is_absolute);
            let is_additive = added > 0.0 || (added < 0.0 && state.can_decrease(path, &metadata));
            if let Some(replica) = self.id.filter(|_| is_additive && !is_absolute) {
                metadata.counters.entry(path.clone()).or_default().add_to_total(replica, added);
            }
        }
        metadata.retain_counters(&counts);
        metadata
    }

    /// Returns how far play has moved an entry's own number, in `state`, since the last load or merge.
    pub fn get_added(
        &self,
        kind: EntryKind,
        id: &str,
        index: Option<u32>,
        state: &dyn CounterSource,
    ) -> f64 {
        let get_total =
            |metadata: &EntryMetadata| Some(metadata.counters.get("")?.get_total(self.id?));
        let loaded = self.get_metadata(kind, id).and_then(get_total).unwrap_or(0.0);
        get_total(&self.export_metadata(kind, id, index, state)).map_or(0.0, |total| total - loaded)
    }

    fn get_changes(&self, entry: EntryIndex) -> Option<&EntryChanges> {
        self.changes[get_entry_kind(entry) as usize].get(entry.index())
    }

    fn get_changes_mut(&mut self, entry: EntryIndex) -> &mut EntryChanges {
        let changed_at = self.clock.saturating_add(1);
        let changes = self.changes[get_entry_kind(entry) as usize].write(entry.index(), changed_at);
        changes.changed_at = changed_at;
        changes
    }

    /// Records a change to a rule's state that the snapshot may not show.
    pub fn record_change(&mut self, entry: EntryIndex) {
        self.get_changes_mut(entry);
    }

    /// Returns the entries with a [recorded change](Self::record_change) after `timestamp`.
    pub fn list_changed(&self, timestamp: Timestamp) -> impl Iterator<Item = EntryIndex> {
        let kinds = [EntryKind::Achievement, EntryKind::Stat];
        self.changes.iter().zip(kinds).flat_map(move |(changes, kind)| {
            let changed =
                changes.written_after(timestamp).filter(move |(_, c)| c.changed_at > timestamp);
            changed.map(move |(index, _)| to_entry_index(kind, index))
        })
    }

    /// Returns the changes of `entry`, initialised with its loaded timestamps.
    #[inline(always)]
    fn load_timestamps(&mut self, entry: EntryIndex, catalog: &Catalog) -> &mut EntryChanges {
        let (kind, changed_at) = (get_entry_kind(entry) as usize, self.clock.saturating_add(1));
        let changes = self.changes[kind].write(entry.index(), changed_at);
        changes.changed_at = changed_at;
        if changes.timestamps.is_empty() {
            changes.copy_timestamps(&self.entries[kind], catalog.get_id(entry));
        }
        changes
    }

    /// Records a write through `leaves` to the registers of `entry`, at `wall_time`. Returns
    /// its timestamp.
    ///
    /// Each entry has a hybrid clock of its own, so a wrong wall clock skews only what it changed.
    #[inline(always)]
    pub fn record_write(
        &mut self,
        entry: EntryIndex,
        catalog: &Catalog,
        leaves: impl IntoIterator<Item = u32>,
        wall_time: u64,
    ) -> Timestamp {
        let EntryChanges { timestamps, last_write, .. } = self.load_timestamps(entry, catalog);
        let timestamp = to_timestamp(wall_time).max(last_write.saturating_add(1));
        *last_write = timestamp;
        for leaf in leaves {
            match timestamps.binary_search_by_key(&leaf, |(leaf, _)| *leaf) {
                Ok(index) => timestamps[index].1 = timestamp,
                Err(index) => timestamps.insert(index, (leaf, timestamp)),
            }
        }
        timestamp
    }

    /// Increments the entry's timestamps, so that its registers supersede their earlier values but
    /// no concurrent write.
    pub fn record_expiry(&mut self, entry: EntryIndex, catalog: &Catalog) {
        let EntryChanges { timestamps, last_write, .. } = self.load_timestamps(entry, catalog);
        for timestamp in timestamps.iter_mut().map(|(_, at)| at).chain([last_write]) {
            *timestamp = timestamp.saturating_add(1);
        }
    }

    pub fn record_key_write(&mut self, stat: u32, key: &Scalar, timestamp: Timestamp) {
        let keys =
            self.get_changes_mut(EntryIndex::Stat(stat)).key_timestamps.get_or_insert_default();
        Arc::make_mut(keys).insert(key.clone(), timestamp);
    }

    /// Records that `advance_to` has set the achievement's value.
    pub fn record_absolute_value(&mut self, index: u32) {
        self.get_changes_mut(EntryIndex::Achievement(index)).is_absolute = true;
    }
}

/// The announcements that the rules have yet to count.
impl LocalReplica {
    pub fn list_uncounted(&self) -> impl Iterator<Item = &UncountedAnnouncement> {
        self.uncounted.iter().flat_map(|queue| queue.iter())
    }

    pub fn get_uncounted_mut(&mut self) -> &mut VecDeque<UncountedAnnouncement> {
        Arc::make_mut(self.uncounted.get_or_insert_default())
    }

    /// Removes and returns the queued announcement of the completion at `timestamp`.
    pub fn remove_uncounted(&mut self, timestamp: Timestamp) -> Option<UncountedAnnouncement> {
        // Queued announcements are counted in order, so the search ends at the first later one.
        let queued = self.list_uncounted().enumerate().filter(|(_, a)| a.is_queued);
        let (index, _) = queued
            .take_while(|(_, a)| a.at.timestamp <= timestamp)
            .find(|(_, a)| a.at.timestamp == timestamp)?;
        self.get_uncounted_mut().remove(index)
    }
}
