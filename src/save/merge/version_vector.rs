//! The version vector of a save, its checkpoints, and the causal context of a merge.
//!
//! Compaction bounds a save's metadata by folding old replicas into one checkpoint. It changes no
//! value, but a later merge with a save that diverged before the checkpoint may lose counts. A
//! replica compacts after play, and a merge only past much higher limits, to stay associative.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hasher;

use fnv::FnvHasher;
use serde::{Deserialize, Serialize};

use crate::limits;
use crate::save::SaveData;

/// A hybrid logical clock timestamp. It exceeds every timestamp that its replica has observed, and
/// is at least the wall clock's. See [`to_timestamp`](crate::time::to_timestamp).
pub(crate) type Timestamp = u64;

/// A 48-bit number, which is never 0.
pub(crate) type ReplicaId = u64;

/// Identifies one change among those of all replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "(Timestamp, ReplicaId)", into = "(Timestamp, ReplicaId)")]
pub(crate) struct Dot {
    pub timestamp: Timestamp,
    pub replica: ReplicaId,
}

impl From<(Timestamp, ReplicaId)> for Dot {
    fn from((timestamp, replica): (Timestamp, ReplicaId)) -> Self {
        Self { timestamp, replica }
    }
}

impl From<Dot> for (Timestamp, ReplicaId) {
    fn from(dot: Dot) -> Self {
        (dot.timestamp, dot.replica)
    }
}

/// Whether a replica can make further changes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ReplicaKind {
    /// A launch that is not known to have ended.
    OpenLaunch,
    /// A launch that has ended.
    ClosedLaunch,
    /// A device, which persists across launches.
    Device,
}

/// One element of the version vector. A merge takes the maximum.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Replica {
    /// The timestamp of its last change that the save has.
    pub last: Timestamp,
    pub first: Timestamp,
    pub kind: ReplicaKind,
    /// The id of the save with no history that it descends from, or 0.
    pub origin: ReplicaId,
}

/// A set of replicas whose totals have been folded into the counters' values.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Checkpoint {
    /// Each replica with `first <= forgotten` is a member, unless it is in `overrides`.
    pub forgotten: Option<Timestamp>,
    /// If not 0, the id of a save with no history. That save may hold the play of any replica that
    /// does not descend from it, so the checkpoint contains those too.
    pub origin: ReplicaId,
    /// The replicas whose membership is explicit.
    pub overrides: BTreeMap<ReplicaId, bool>,
}

impl Checkpoint {
    pub fn contains(&self, id: ReplicaId, replica: &Replica) -> bool {
        self.overrides.get(&id).copied().unwrap_or_else(|| {
            Some(replica.first) <= self.forgotten || ![0, replica.origin].contains(&self.origin)
        })
    }

    /// Returns `true` if the replica `id` has been pruned from the version vector by age.
    pub(super) fn has_forgotten(&self, id: ReplicaId, first: Timestamp) -> bool {
        Some(first) <= self.forgotten && !self.overrides.contains_key(&id)
    }

    /// Returns a key that is greater for a checkpoint that contains more replicas.
    pub(super) fn get_size(&self) -> (Option<Timestamp>, usize) {
        (self.forgotten, self.overrides.values().filter(|is_folded| **is_folded).count())
    }
}

/// The causal context of a save.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct VersionVector {
    pub replicas: BTreeMap<ReplicaId, Replica>,
    /// Sorted and distinct. A merge keeps those of both sides, and compaction leaves one. It is
    /// empty in a new player's save and in a delta.
    pub checkpoints: Vec<Checkpoint>,
    /// The minimum [generation](super::EntryMetadata::generation) and epoch of every entry, as set
    /// by a `reset_all` of format 2.
    pub base_generation: u64,
    /// An upper bound on the timestamp of the last generation increment.
    pub generation_timestamp: Timestamp,
    /// The timestamp of the last change to the disqualification.
    pub disqualification: Timestamp,
}

impl VersionVector {
    /// Returns the version vector for a save that has progress but no history. Copies of that save
    /// have the same `id`.
    pub(super) fn from_origin(id: ReplicaId) -> Self {
        let replica = Replica { first: 0, last: 0, kind: ReplicaKind::ClosedLaunch, origin: id };
        let checkpoint = Checkpoint { forgotten: None, origin: id, overrides: [(id, true)].into() };
        Self { replicas: [(id, replica)].into(), checkpoints: vec![checkpoint], ..Self::default() }
    }

    pub fn get_last_timestamp(&self) -> Timestamp {
        self.replicas.values().map(|replica| replica.last).max().unwrap_or(0)
    }

    /// Returns the last change of each replica.
    pub fn list_versions(&self) -> impl Iterator<Item = Dot> {
        self.replicas.iter().map(|(id, replica)| Dot { timestamp: replica.last, replica: *id })
    }

    /// Returns `true` if the version vector lists the change `dot`.
    pub fn contains_dot(&self, dot: Dot) -> bool {
        self.replicas.get(&dot.replica).is_some_and(|replica| replica.last >= dot.timestamp)
    }

    /// Returns `true` if it includes, or may have pruned, the change `dot` of the save `source`.
    pub(super) fn has_seen(&self, dot: Dot, source: &Self) -> bool {
        let forgotten = source.checkpoints.iter().filter_map(|c| c.forgotten).max();
        let first = match source.replicas.get(&dot.replica) {
            Some(replica) => replica.first,
            None => forgotten.map_or(dot.timestamp, |forgotten| forgotten.min(dot.timestamp)),
        };
        self.contains_dot(dot)
            || self.checkpoints.iter().any(|c| c.has_forgotten(dot.replica, first))
    }

    /// Returns `true` if it has seen every change of `other`.
    pub fn dominates(&self, other: &Self) -> bool {
        other.list_versions().all(|dot| self.has_seen(dot, other))
    }

    /// Returns `true` if `id` is unlisted, or in any checkpoint.
    pub fn is_folded(&self, id: ReplicaId) -> bool {
        let replica = self.replicas.get(&id);
        replica.is_none_or(|replica| self.checkpoints.iter().any(|c| c.contains(id, replica)))
    }

    /// Returns `true` if both have changes of some replica that began at or before `timestamp`.
    pub(super) fn shares_replica_with(&self, other: &Self, timestamp: Timestamp) -> bool {
        [(self, other), (other, self)].into_iter().any(|(side, opposite)| {
            let mut earlier = side.replicas.iter().filter(|(_, r)| r.first <= timestamp);
            earlier.any(|(id, r)| opposite.has_seen(Dot::from((r.first, *id)), side))
        })
    }

    /// Records the changes of the local replica `id`, which began at `first` unless it is listed.
    pub fn advance(&mut self, dot: Dot, first: Timestamp, kind: ReplicaKind) {
        if let Some(replica) = self.replicas.get_mut(&dot.replica) {
            (replica.last, replica.kind) = (dot.timestamp, kind);
            return;
        }
        if self.checkpoints.is_empty() {
            self.checkpoints.push(Checkpoint::default());
        }
        let origin = self.checkpoints.iter().map(|c| c.origin).max().unwrap_or(0);
        let replica = Replica { first, last: dot.timestamp, kind, origin };
        for checkpoint in self.checkpoints.iter_mut().filter(|c| c.contains(dot.replica, &replica))
        {
            checkpoint.overrides.insert(dot.replica, false);
        }
        self.replicas.insert(dot.replica, replica);
    }

    /// Returns the subset that a delta includes: the replicas that still have totals.
    pub fn to_delta_context(&self) -> Self {
        let mut replicas = self.replicas.clone();
        replicas.retain(|id, _| !self.is_folded(*id));
        Self { replicas, checkpoints: Vec::new(), ..*self }
    }

    fn list_newest_first(&self) -> Vec<ReplicaId> {
        let mut ids = Vec::from_iter(self.replicas.keys().copied());
        ids.sort_by_key(|id| Reverse(self.replicas[id].last));
        ids
    }

    /// Replaces the checkpoints by one that contains every replica but `retained`, and drops the
    /// oldest of those from the version vector.
    fn fold_all_but(&mut self, retained: &BTreeSet<ReplicaId>) {
        let checkpoints = std::mem::take(&mut self.checkpoints);
        let mut merged = Checkpoint {
            forgotten: checkpoints.iter().filter_map(|c| c.forgotten).max(),
            origin: checkpoints.iter().map(|c| c.origin).max().unwrap_or(0),
            overrides: BTreeMap::new(),
        };
        // One side may have pruned a later version of a replica than the other side lists.
        self.replicas.retain(|id, r| !checkpoints.iter().any(|c| c.has_forgotten(*id, r.first)));
        for id in self.list_newest_first().into_iter().skip(limits::LAUNCHES) {
            if !retained.contains(&id) {
                merged.forgotten = merged.forgotten.max(self.replicas.remove(&id).map(|r| r.first));
            }
        }
        for (id, replica) in &self.replicas {
            let is_folded = !retained.contains(id);
            if is_folded || merged.contains(*id, replica) {
                merged.overrides.insert(*id, is_folded);
            }
        }
        self.checkpoints = vec![merged];
    }

    /// Merges two version vectors. If `other` is a delta, `delta_writer` is the replica that wrote
    /// it. Only that replica's version advances, since the delta lacks some of the other replicas'
    /// changes.
    pub(super) fn merge(&self, other: &Self, delta_writer: Option<ReplicaId>) -> Self {
        let mut replicas = self.replicas.clone();
        for (id, replica) in &other.replicas {
            let is_complete = delta_writer.is_none_or(|writer| writer == *id);
            let last = if is_complete { replica.last } else { replica.first };
            let replica = Replica { last, ..*replica };
            replicas.entry(*id).and_modify(|own| *own = replica.max(*own)).or_insert(replica);
        }
        let mut checkpoints = [&self.checkpoints[..], &other.checkpoints[..]].concat();
        if delta_writer.is_none() {
            checkpoints.sort();
            checkpoints.dedup();
        }
        if checkpoints.is_empty() && !replicas.is_empty() {
            checkpoints.push(Checkpoint::default());
        }
        Self {
            replicas,
            checkpoints,
            base_generation: self.base_generation.max(other.base_generation),
            generation_timestamp: self.generation_timestamp.max(other.generation_timestamp),
            disqualification: self.disqualification.max(other.disqualification),
        }
    }
}

/// Hashes `numbers` to a replica id, in the same way on every platform and in every release.
pub(crate) fn hash_replica_id(numbers: impl IntoIterator<Item = u64>) -> ReplicaId {
    let mut hasher = FnvHasher::default();
    for number in numbers {
        hasher.write(&number.to_le_bytes());
    }
    let hash = hasher.finish();
    ((hash ^ (hash >> 16)) & ((1 << 48) - 1)).max(1)
}

/// The version vectors of the two sides, indexed 0 and 1, and of their merge.
pub(crate) struct CausalContext<'a> {
    pub(super) sides: [&'a VersionVector; 2],
    pub(super) merged: &'a VersionVector,
    /// Whether side 1 is a delta, which has only some entries and only their newly owed rewards.
    pub(super) is_delta: bool,
    /// For each side's checkpoints, their indices among those of the merge.
    pub(super) checkpoint_indices: [Vec<usize>; 2],
    /// For each checkpoint of the merge, the listed replicas that it does not contain.
    pub(super) unfolded: Vec<BTreeSet<ReplicaId>>,
    /// Whether a difference of generations means that one side predates the other's reset.
    pub(super) compares_generations: bool,
    /// Whether the two sides have changes of a common replica.
    pub(super) are_related: bool,
}

impl<'a> CausalContext<'a> {
    pub fn new(sides: [&'a VersionVector; 2], merged: &'a VersionVector, is_delta: bool) -> Self {
        let find_index = |checkpoint| merged.checkpoints.iter().position(|c| c == checkpoint);
        let mut checkpoint_indices =
            sides.map(|side| Vec::from_iter(side.checkpoints.iter().filter_map(find_index)));
        if sides.iter().all(|side| side.checkpoints.is_empty()) {
            checkpoint_indices[0].extend(0..merged.checkpoints.len());
        }
        let unfolded = merged.checkpoints.iter().map(|checkpoint| {
            let replicas = merged.replicas.iter().filter(|(id, r)| !checkpoint.contains(**id, r));
            replicas.map(|(id, _)| *id).collect()
        });
        let [compares_generations, are_related] = [merged.generation_timestamp, Timestamp::MAX]
            .map(|timestamp| is_delta || sides[0].shares_replica_with(sides[1], timestamp));
        let unfolded = unfolded.collect();
        Self {
            sides,
            merged,
            is_delta,
            checkpoint_indices,
            unfolded,
            compares_generations,
            are_related,
        }
    }

    /// Returns `true` if `side` has seen the other side's change `dot`. A delta does not list the
    /// replicas that its writer has folded, which the save that it builds on has folded too.
    pub(super) fn has_seen(&self, side: usize, dot: Dot) -> bool {
        let is_folded_in_delta = self.is_delta
            && side == 1
            && !self.sides[1].replicas.contains_key(&dot.replica)
            && self.sides[0].is_folded(dot.replica);
        is_folded_in_delta || self.sides[side].has_seen(dot, self.sides[1 - side])
    }

    /// Merges two multi-value registers: a value stays unless a side has seen it, lacks it and has
    /// a later one. The result is sorted by dot.
    pub(super) fn merge_multi_value<T: Clone>(
        &self,
        sets: [&[T]; 2],
        get_dot: fn(&T) -> Dot,
    ) -> Vec<T> {
        let dots = sets.map(|set| BTreeSet::from_iter(set.iter().map(get_dot)));
        let mut merged = Vec::new();
        for (side, other) in [(0, 1), (1, 0)] {
            let is_replaced = |dot| {
                !dots[other].contains(&dot)
                    && dots[other].last() > Some(&dot)
                    && self.has_seen(other, dot)
            };
            merged.extend(sets[side].iter().filter(|item| !is_replaced(get_dot(item))).cloned());
        }
        merged.sort_by_key(get_dot);
        merged.dedup_by_key(|item| get_dot(item));
        merged
    }
}

/// The maximum number of totals retained for old launches that are not known to have ended. A copy
/// that was taken during such a launch needs them to merge with the rest of that launch.
const OPEN_LAUNCH_TOTALS: usize = 1000;

/// The maximum number of checkpoints after a merge.
const MAX_CHECKPOINTS: usize = 16;

impl SaveData {
    pub(crate) fn compact(&mut self) {
        let retained = self.select_retained_replicas();
        self.history.fold_all_but(&retained);
        for metadata in self.metadata.values_mut() {
            metadata.absorbed.retain(|replica| retained.contains(replica));
            metadata.counters.retain(|_, counter| {
                counter.totals.retain(|replica, _| retained.contains(replica));
                counter.shortfalls.clear();
                *counter != Default::default()
            });
        }
        self.metadata.achievements.retain(|_, metadata| !metadata.is_empty());
        self.metadata.stats.retain(|_, metadata| !metadata.is_empty());
    }

    /// Compacts a save that has been merged many times and not played since.
    pub(super) fn compact_if_oversized(&mut self) {
        let VersionVector { replicas, checkpoints, .. } = &self.history;
        if checkpoints.len() > MAX_CHECKPOINTS
            || replicas.len() > MAX_CHECKPOINTS * limits::LAUNCHES
        {
            self.compact();
        }
    }

    /// Returns the replicas that keep their totals.
    fn select_retained_replicas(&self) -> BTreeSet<ReplicaId> {
        let mut total_counts = BTreeMap::<ReplicaId, usize>::new();
        for counter in self.metadata.iter().flat_map(|(.., metadata)| metadata.counters.values()) {
            counter.totals.keys().for_each(|id| *total_counts.entry(*id).or_default() += 1);
        }
        let (mut device_count, mut launch_count, mut open_total_count) = (0, 0, 0);
        let mut retained = self.history.list_newest_first();
        retained.retain(|id| {
            let kind = self.history.replicas[id].kind;
            if self.history.is_folded(*id) {
                return false;
            }
            if kind == ReplicaKind::Device {
                device_count += 1;
                return device_count <= limits::DEVICES;
            }
            launch_count += 1;
            if launch_count <= limits::EXACT_LAUNCHES || kind == ReplicaKind::ClosedLaunch {
                return launch_count <= limits::EXACT_LAUNCHES;
            }
            open_total_count += total_counts.get(id).copied().unwrap_or(1);
            open_total_count <= OPEN_LAUNCH_TOTALS && launch_count <= limits::LAUNCHES
        });
        retained.into_iter().collect()
    }
}
