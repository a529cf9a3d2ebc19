//! The serialised merge metadata, which `docs/save-format.md` describes, and its conversion from
//! format 2.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::schema::{CompletionFields, SavedCompletions, StatFields};
use crate::payload::Scalar;
use crate::save::merge::{
    AnnouncementTally, COMPLETIONS, Checkpoint, CounterMetadata, Credit, Dot, EntryMetadata,
    Removal, Replica, ReplicaId, ReplicaKind, Reset, Rounds, Timestamp, VersionVector,
};
use crate::save::{ById, EntryKind, SaveData, UncountedAnnouncement, Unlock};
use crate::time::Day;
use crate::util::json::{Amount, IsDefault, is_default, sparse_struct};

/// A replica's kind is written as its index here.
const REPLICA_KINDS: [ReplicaKind; 3] =
    [ReplicaKind::ClosedLaunch, ReplicaKind::OpenLaunch, ReplicaKind::Device];

sparse_struct! {
    #[derive(Default, Serialize, Deserialize)]
    #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
    pub(super) struct SavedHistory omit_defaults {
        /// Each is `(id, first timestamp, last - first, kind, origin)`.
        replicas: Vec<(ReplicaId, Timestamp, u64, u8, ReplicaId)>,
        /// Omitted if the only checkpoint is the default one.
        checkpoints: Vec<SavedCheckpoint>,
        all_resets: u64,
        generation_raised: Timestamp,
        disqualification: Timestamp,
        uncounted: Vec<SavedAnnouncement>,
        achievements: BTreeMap<SmolStr, SavedEntry>,
        stats: BTreeMap<SmolStr, SavedEntry>,

        // The remaining fields are only read, from format 2.
        #[serde(skip_serializing)]
        launches: Vec<Format2Launch>,
        #[serde(skip_serializing)]
        forgotten: Option<u64>,
        #[serde(skip_serializing)]
        marks: ById<Format2Mark>,
    }
}

sparse_struct! {
    /// `folded` and `retained` are indices into [`SavedHistory::replicas`].
    #[derive(Default, Serialize, Deserialize)]
    #[serde(default, deny_unknown_fields)]
    struct SavedCheckpoint omit_defaults {
        forgotten: Option<Timestamp>,
        origin: ReplicaId,
        folded: Vec<usize>,
        retained: Vec<usize>,
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SavedAnnouncement {
    at: Dot,
    id: SmolStr,
    completion: CompletionFields,
    #[serde(default, skip_serializing_if = "is_default")]
    imported: bool,
}

sparse_struct! {
    #[derive(Default, Serialize, Deserialize)]
    #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
    struct SavedEntry omit_defaults {
        /// By path, each replica's total in the order of `replicas`, without trailing zeros.
        totals: BTreeMap<SmolStr, Vec<Amount>>,
        shortfalls: BTreeMap<SmolStr, Vec<Amount>>,
        removals: BTreeMap<SmolStr, Vec<Removal>>,
        announcements: BTreeMap<SmolStr, BTreeMap<SmolStr, AnnouncementTally>>,
        credits: BTreeMap<SmolStr, Credit>,
        absorbed: BTreeSet<ReplicaId>,
        writes: Vec<(u32, Timestamp)>,
        key_writes: Vec<(Scalar, Timestamp)>,
        completed: Vec<Dot>,
        reward_types: BTreeSet<SmolStr>,
        rounds: Rounds,
        reset_rounds: Rounds,
        epoch: u64,
        key_id: Option<SmolStr>,
        generation: u64,
        period: Option<Day>,
        restarted: Timestamp,
        resets: Vec<SavedReset>,
        joined_run: Amount,
        missed_play: bool,
    }
}

sparse_struct! {
    #[derive(Serialize, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct SavedReset {
        at: Dot,
    } omit_defaults {
        completions: Option<SavedCompletions>,
        adopted: bool,
        progress: Option<Box<StatFields>>,
    }
}

impl IsDefault for Rounds {
    fn is_default(&self) -> bool {
        is_default(self)
    }
}

impl SavedHistory {
    /// Returns `None` for a save with no metadata.
    pub fn new(data: &SaveData) -> Option<Self> {
        let history = &data.history;
        let counters = data.metadata.iter().flat_map(|(.., entry)| entry.counters.values());
        let with_totals = BTreeSet::from_iter(counters.flat_map(|counter| counter.totals.keys()));
        // This order keeps the lists of totals short.
        let mut ids = Vec::from_iter(history.replicas.keys().copied());
        ids.sort_by_key(|id| Reverse((with_totals.contains(id), history.replicas[id].last)));
        let indices = BTreeMap::from_iter(ids.iter().copied().zip(0..));

        let write_replica = |id: &ReplicaId| {
            let Replica { first, last, kind, origin } = history.replicas[id];
            let kind = REPLICA_KINDS.iter().position(|other| *other == kind).unwrap_or(0);
            (*id, first, last.saturating_sub(first), kind as u8, origin)
        };
        let write_checkpoint = |Checkpoint { forgotten, origin, overrides }: &Checkpoint| {
            let [folded, retained] = [true, false].map(|is_folded| {
                let members =
                    (0..).zip(&ids).filter(|(_, id)| overrides.get(id) == Some(&is_folded));
                members.map(|(index, _)| index).collect()
            });
            SavedCheckpoint { forgotten: *forgotten, origin: *origin, folded, retained }
        };
        let write_announcement = |announcement: &UncountedAnnouncement| {
            let UncountedAnnouncement { at, id, completion, is_imported, .. } =
                announcement.clone();
            SavedAnnouncement { at, id, completion: completion.into(), imported: is_imported }
        };
        let [achievements, stats] =
            [&data.metadata.achievements, &data.metadata.stats].map(|entries| {
                let entries = entries.iter().filter(|(_, entry)| !entry.is_empty());
                BTreeMap::from_iter(
                    entries.map(|(id, entry)| (id.clone(), SavedEntry::new(entry, &indices))),
                )
            });
        let is_trivial = history.checkpoints == [Checkpoint::default()];
        let checkpoints = history.checkpoints.iter().filter(|_| !is_trivial);
        let has_content =
            *history != VersionVector::default() || achievements.len() + stats.len() > 0;
        has_content.then(|| Self {
            replicas: ids.iter().map(write_replica).collect(),
            checkpoints: checkpoints.map(write_checkpoint).collect(),
            all_resets: history.base_generation,
            generation_raised: history.generation_timestamp,
            disqualification: history.disqualification,
            uncounted: data.uncounted.iter().map(write_announcement).collect(),
            achievements,
            stats,
            ..Self::default()
        })
    }

    /// Sets the metadata of `data`, whose entries have been read.
    pub fn read_into(self, data: &mut SaveData) {
        let ids = Vec::from_iter(self.replicas.iter().map(|(id, ..)| *id));
        let read_replica = |(id, first, duration, kind, origin): (_, Timestamp, _, u8, _)| {
            let kind = REPLICA_KINDS.get(usize::from(kind)).copied().unwrap_or(REPLICA_KINDS[0]);
            (id, Replica { first, last: first.saturating_add(duration), kind, origin })
        };
        let read_checkpoint = |SavedCheckpoint { forgotten, origin, folded, retained }| {
            let folded = folded.into_iter().map(|index| (index, true));
            let members = folded.chain(retained.into_iter().map(|index| (index, false)));
            let overrides =
                members.filter_map(|(index, is_folded)| Some((*ids.get(index)?, is_folded)));
            Checkpoint { forgotten, origin, overrides: overrides.collect() }
        };
        data.history = VersionVector {
            replicas: self.replicas.into_iter().map(read_replica).collect(),
            checkpoints: self.checkpoints.into_iter().map(read_checkpoint).collect(),
            base_generation: self.all_resets,
            generation_timestamp: self.generation_raised,
            disqualification: self.disqualification,
        };
        if data.history.checkpoints.is_empty() && !ids.is_empty() {
            data.history.checkpoints.push(Checkpoint::default());
        }
        let read_announcement =
            |SavedAnnouncement { at, id, completion, imported }| UncountedAnnouncement {
                at,
                id,
                completion: completion.into(),
                is_imported: imported,
                is_queued: false,
            };
        data.uncounted = self.uncounted.into_iter().map(read_announcement).collect();
        [data.metadata.achievements, data.metadata.stats] =
            [self.achievements, self.stats].map(|entries| {
                entries.into_iter().map(|(id, entry)| (id, entry.into_metadata(&ids))).collect()
            });
        convert_format_2(self.launches, self.forgotten, self.marks, data);
    }
}

impl SavedEntry {
    /// `indices` has each replica's index in `replicas`.
    fn new(metadata: &EntryMetadata, indices: &BTreeMap<ReplicaId, usize>) -> Self {
        let mut entry = Self {
            absorbed: metadata.absorbed.clone(),
            writes: metadata.timestamps.clone().into_iter().collect(),
            key_writes: metadata.key_timestamps.clone().into_iter().collect(),
            completed: metadata.completions.clone(),
            reward_types: metadata.reward_types.clone(),
            rounds: metadata.rounds,
            reset_rounds: metadata.reset_rounds,
            epoch: metadata.epoch,
            key_id: metadata.key_id.clone(),
            generation: metadata.generation,
            period: metadata.period,
            restarted: metadata.restarted_at,
            resets: metadata.resets.iter().map(SavedReset::new).collect(),
            joined_run: Amount(metadata.joined_run),
            missed_play: metadata.has_missed_play,
            ..Self::default()
        };
        for (path, counter) in &metadata.counters {
            for (index, total) in
                counter.totals.iter().filter_map(|(id, n)| Some((*indices.get(id)?, *n)))
            {
                let totals = entry.totals.entry(path.clone()).or_default();
                totals.resize(totals.len().max(index + 1), Amount(0.0));
                totals[index] = Amount(total);
            }
            if !counter.shortfalls.is_empty() {
                let shortfalls = counter.shortfalls.iter().copied().map(Amount).collect();
                entry.shortfalls.insert(path.clone(), shortfalls);
            }
            if counter.credit.amount.0 != 0.0 {
                entry.credits.insert(path.clone(), counter.credit.clone());
            }
            if !counter.removals.is_empty() {
                entry.removals.insert(path.clone(), counter.removals.clone());
            }
            if !counter.announcements.is_empty() {
                entry.announcements.insert(path.clone(), counter.announcements.clone());
            }
        }
        entry
    }

    /// `ids` are those of `replicas`, in order.
    fn into_metadata(self, ids: &[ReplicaId]) -> EntryMetadata {
        let mut counters = BTreeMap::<SmolStr, CounterMetadata>::new();
        for (path, totals) in self.totals {
            let totals = ids.iter().zip(totals).map(|(id, total)| (*id, total.0));
            counters.entry(path).or_default().totals = totals.filter(|(_, n)| *n != 0.0).collect();
        }
        for (path, shortfalls) in self.shortfalls {
            counters.entry(path).or_default().shortfalls = shortfalls.iter().map(|n| n.0).collect();
        }
        for (path, credit) in self.credits {
            counters.entry(path).or_default().credit = credit;
        }
        for (path, removals) in self.removals {
            counters.entry(path).or_default().removals = removals;
        }
        for (path, announcements) in self.announcements {
            counters.entry(path).or_default().announcements = announcements;
        }
        EntryMetadata {
            epoch: self.epoch,
            key_id: self.key_id,
            completions: self.completed,
            reward_types: self.reward_types,
            rounds: self.rounds,
            reset_rounds: self.reset_rounds,
            generation: self.generation,
            period: self.period,
            restarted_at: self.restarted,
            resets: self.resets.into_iter().map(SavedReset::into_reset).collect(),
            timestamps: self.writes.into_iter().collect(),
            key_timestamps: self.key_writes.into_iter().collect(),
            counters,
            absorbed: self.absorbed,
            joined_run: self.joined_run.0,
            has_missed_play: self.missed_play,
        }
    }
}

impl SavedReset {
    fn new(Reset { at, unlock, progress }: &Reset) -> Self {
        Self {
            at: *at,
            completions: unlock.as_ref().map(SavedCompletions::new),
            adopted: unlock.as_ref().is_some_and(|unlock| unlock.adopted),
            progress: (!progress.is_empty()).then(|| Box::new(progress.into())),
        }
    }

    fn into_reset(self) -> Reset {
        let read_unlock = |completions: SavedCompletions| Unlock {
            adopted: self.adopted,
            repeats: Some(Arc::new(completions.into_repeats())),
            ..Unlock::new(0, 0)
        };
        let progress = self.progress.map(|progress| (*progress).into()).unwrap_or_default();
        Reset { at: self.at, unlock: self.completions.map(read_unlock), progress }
    }
}

/// A replica of format 2, in which each launch was one.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Format2Launch {
    id: u64,
    /// `(first timestamp, last - first)`. Both are 0 for a save with no history.
    ticks: (u64, u64),
    #[serde(default)]
    open: bool,
    /// By id, and then by a counter's name: a prefix for its reset and period, and its path.
    #[serde(default)]
    added: Option<ById<BTreeMap<SmolStr, Amount>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Format2Mark {
    resets: u64,
    changes: Vec<(u32, u64)>,
}

/// Converts the metadata of format 2 into that of `data`, whose entries have been read.
fn convert_format_2(
    launches: Vec<Format2Launch>,
    forgotten: Option<u64>,
    marks: ById<Format2Mark>,
    data: &mut SaveData,
) {
    for (kind, id, Format2Mark { resets, changes }) in marks.iter() {
        let metadata = data.metadata.get_or_default(kind, id);
        (metadata.epoch, metadata.generation) = (*resets, *resets);
        metadata.timestamps = changes.iter().copied().collect();
    }
    if launches.is_empty() {
        return;
    }
    let origin =
        launches.iter().filter(|launch| launch.ticks == (0, 0)).map(|launch| launch.id).max();
    let mut checkpoint =
        Checkpoint { forgotten, origin: origin.unwrap_or(0), overrides: BTreeMap::new() };
    for Format2Launch { id, ticks: (first, duration), open, added } in launches {
        let kind = if open { ReplicaKind::OpenLaunch } else { ReplicaKind::ClosedLaunch };
        let last = first.saturating_add(duration);
        let replica = Replica { first, last, kind, origin: checkpoint.origin };
        if added.is_none() || checkpoint.contains(id, &replica) {
            checkpoint.overrides.insert(id, added.is_none());
        }
        data.history.replicas.insert(id, replica);
        for (kind, entry_id, totals) in added.iter().flat_map(ById::iter) {
            convert_totals(kind, entry_id, totals, Dot { timestamp: last, replica: id }, data);
        }
    }
    data.history.checkpoints = vec![checkpoint];
    if data.history.base_generation > 0
        || data.metadata.iter().any(|(.., entry)| entry.generation > 0)
    {
        data.history.generation_timestamp = data.history.get_last_timestamp();
    }
}

/// Converts the `totals` that the launch which ended at `last` added to `id` since its last reset.
fn convert_totals(
    kind: EntryKind,
    id: &str,
    totals: &BTreeMap<SmolStr, Amount>,
    last: Dot,
    data: &mut SaveData,
) {
    let generation = data.metadata.get(kind, id).map_or(0, |entry| entry.generation);
    let generation = generation.max(data.history.base_generation);
    let achievement = data.entries.get(id).filter(|_| kind == EntryKind::Achievement);
    let reset_prefix = if generation == 0 { String::new() } else { generation.to_string() };
    let period = achievement.and_then(|saved| saved.period);
    let prefix = period.map_or(reset_prefix.clone(), |day| format!("{generation}@{day}"));
    let metadata = data.metadata.get_or_default(kind, id);
    for (name, Amount(total)) in totals {
        let is_completions = name.strip_prefix(&reset_prefix) == Some(COMPLETIONS);
        if is_completions && metadata.completions.last() < Some(&last) {
            metadata.completions = vec![last];
        }
        let path = match is_completions {
            true => achievement.is_some_and(|saved| saved.repeats_always()).then_some(COMPLETIONS),
            false => {
                name.strip_prefix(&prefix).filter(|path| path.is_empty() || path.starts_with('/'))
            }
        };
        if let Some(path) = path {
            metadata.counters.entry(path.into()).or_default().add_to_total(last.replica, *total);
        }
    }
}
