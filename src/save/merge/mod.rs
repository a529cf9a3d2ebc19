//! The merge of two saves: a state-based CRDT, which `docs/merging.md` describes.
//!
//! | State | CRDT |
//! |---|---|
//! | counts and sums | a counter with per-replica totals and observed resets (`counter.rs`) |
//! | sets, extrema and calendar streaks | a union or a maximum, with observed resets (`reset.rs`) |
//! | guarded and timed rules, slots | a last-writer-wins register on a hybrid logical clock |
//! | unlocks and owed rewards | an observed-remove set (`achievement.rs`) |

mod achievement;
mod counter;
mod credit;
mod entry;
mod metadata;
mod reset;
mod stat;
mod version_vector;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use smol_str::SmolStr;

pub(super) use self::achievement::merge_achievement;
pub(crate) use self::counter::{AnnouncementTally, CounterMetadata, CounterSide, Removal};
pub(crate) use self::credit::Credit;
pub(crate) use self::metadata::{
    COMPLETIONS, CounterSource, CounterValues, EntryMetadata, Rounds, SLOT_LEAF, get_key_path,
};
pub(crate) use self::reset::Reset;
pub(super) use self::stat::merge_stat;
pub(crate) use self::version_vector::{
    CausalContext, Checkpoint, Dot, Replica, ReplicaId, ReplicaKind, Timestamp, VersionVector,
    hash_replica_id,
};
use super::{CompletionId, EntryKind, SaveData, UncountedAnnouncement};

impl SaveData {
    /// Merges `other` into this save, for a cloud conflict. Order and repetition do not matter.
    ///
    /// Counts are summed, with each event once. Sets take the union, `maxOf` and `minOf` the better
    /// value, and a guarded or timed rule the side that changed it last. A reset removes what it
    /// had observed, an unlock keeps its earliest time, and a reward that either side has paid is
    /// paid. Order matters only if the saves have different
    /// [accounts](crate::Achievements::set_account) on a platform: this save's is retained.
    ///
    /// A save with a lower game version is stored unchanged until an engine migrates it.
    pub fn merge(&mut self, other: &Self) {
        let mut saves = mem::take(&mut self.unmigrated);
        saves.extend(other.unmigrated.iter().cloned());
        saves.extend([mem::take(self), Self { unmigrated: Vec::new(), ..other.clone() }]);
        saves.sort_by_key(|save| Reverse(save.version));
        let mut by_version = Vec::<Self>::new();
        for save in saves {
            match by_version.last_mut() {
                Some(last) if last.version == save.version || save.is_new_player() => {
                    last.merge_same_version(save, None);
                }
                _ => by_version.push(save),
            }
        }
        *self = by_version.remove(0);
        self.unmigrated = by_version;
    }

    /// As [`merge`](Self::merge), ignoring the game versions. If `delta_writer` is given, `other`
    /// is that replica's delta, and the cost depends only on its entries.
    pub(crate) fn merge_same_version(&mut self, mut other: Self, delta_writer: Option<ReplicaId>) {
        let is_delta = delta_writer.is_some();
        self.ensure_history();
        if is_delta {
            other.history.checkpoints.clear();
            self.mark_bypassed_stats(&other);
            if let Some(clock) = other.clock {
                self.rewind_to(clock);
            }
        } else {
            other.ensure_history();
        }
        let history = self.history.merge(&other.history, delta_writer);
        let context = CausalContext::new([&self.history, &other.history], &history, is_delta);
        let (mut merged, saves) = (Self::default(), [&*self, &other]);
        let kind = EntryKind::Achievement;
        merged.entries =
            merged.merge_entries(saves, kind, |save| &save.entries, merge_achievement, &context);
        merged.stats =
            merged.merge_entries(saves, EntryKind::Stat, |save| &save.stats, merge_stat, &context);
        merged.uncounted = merge_uncounted(saves, &context);

        self.provenance = merged.merge_provenance(saves);
        self.entries.extend(merged.entries);
        self.stats.extend(merged.stats);
        self.uncounted = merged.uncounted;
        let get_register =
            |save: &Self| (save.history.disqualification, save.disqualifications.clone());
        self.disqualifications = get_register(self).max(get_register(&other)).1;
        self.version = self.version.max(other.version);
        self.clock = self.clock.max(other.clock);
        self.today = self.today.max(other.today);
        self.pools.merge(&other.pools);
        self.history = history;
        for kind in [EntryKind::Achievement, EntryKind::Stat] {
            for (id, metadata) in mem::take(merged.metadata.get_map_mut(kind)) {
                self.set_metadata(kind, &id, metadata);
            }
        }
        self.compact_if_oversized();
    }

    /// Sets `has_missed_play` on each stat that an achievement reads in `self`, if that achievement
    /// has its own rule in `delta`.
    fn mark_bypassed_stats(&mut self, delta: &Self) {
        let counted = delta.entries.iter().filter(|(_, s)| s.record.is_some() && s.reads.is_none());
        for (stat_id, _) in counted.filter_map(|(id, _)| self.entries.get(id)?.reads.as_ref()) {
            self.metadata.get_or_default(EntryKind::Stat, stat_id).has_missed_play = true;
        }
    }

    /// Merges each entry of `kind` in `saves`, or only those of the second if it is a delta. Stores
    /// the merged metadata in `self`, and returns the merged states.
    fn merge_entries<T: Clone + Default>(
        &mut self,
        saves: [&Self; 2],
        kind: EntryKind,
        get_states: fn(&Self) -> &BTreeMap<SmolStr, T>,
        merge: impl Fn([T; 2], [EntryMetadata; 2], &CausalContext<'_>) -> (T, EntryMetadata),
        context: &CausalContext<'_>,
    ) -> BTreeMap<SmolStr, T> {
        let mut merged = BTreeMap::new();
        let sources = saves[usize::from(context.is_delta)..].iter();
        let ids = sources.flat_map(|s| get_states(s).keys().chain(s.metadata.get_map(kind).keys()));
        for id in BTreeSet::from_iter(ids) {
            let states = saves.map(|save| get_states(save).get(id));
            let (state, mut metadata) = merge(
                states.map(|state| state.cloned().unwrap_or_default()),
                saves.map(|save| save.get_metadata(kind, id)),
                context,
            );
            metadata.has_missed_play |=
                (0..2).any(|side| states[side].is_none() && !saves[side].entries.is_empty());
            // A key in `stats` means that the stat was registered, so metadata alone adds none.
            if kind == EntryKind::Achievement || states.iter().any(Option::is_some) {
                merged.insert(id.clone(), state);
            }
            self.metadata.get_map_mut(kind).insert(id.clone(), metadata);
        }
        merged
    }

    /// If the save has progress but no version vector, derives one from a hash of that progress.
    pub(crate) fn ensure_history(&mut self) {
        if !self.history.replicas.is_empty() || self.is_new_player() {
            return;
        }
        let progress = self.entries.iter().flat_map(|(id, saved)| {
            let unlocked_at = saved.unlock.as_ref().map_or(0, |unlock| unlock.at);
            id.bytes().map(u64::from).chain([self.progress(id).to_bits(), unlocked_at])
        });
        let stats = self.stats.values().map(|stat| stat.value.map_or(0, f64::to_bits));
        self.history = VersionVector::from_origin(hash_replica_id(progress.chain(stats)));
    }
}

/// Returns the announcements that neither side has counted, one per completion, sorted by dot.
fn merge_uncounted(
    saves: [&SaveData; 2],
    context: &CausalContext<'_>,
) -> Vec<UncountedAnnouncement> {
    let identities =
        saves.map(|save| BTreeSet::from_iter(save.uncounted.iter().map(|a| (&a.id, a.completion))));
    let mut merged = Vec::new();
    for (side, other) in [(0, 1), (1, 0)] {
        let is_counted_by_other = |announcement: &UncountedAnnouncement| {
            !identities[other].contains(&(&announcement.id, announcement.completion))
                && (context.has_seen(other, announcement.at)
                    || has_completed(saves[other], announcement))
        };
        merged.extend(saves[side].uncounted.iter().filter(|a| !is_counted_by_other(a)).cloned());
    }
    // Of two duplicates, retain the running engine's, because its event is already queued.
    merged.sort_by_key(|announcement| (!announcement.is_queued, announcement.at));
    let mut seen = BTreeSet::new();
    merged.retain(|announcement| seen.insert((announcement.id.clone(), announcement.completion)));
    merged.sort_by_key(|announcement| announcement.at);
    merged
}

/// Returns `true` if `save` has the completion that `announcement` is for.
fn has_completed(save: &SaveData, announcement: &UncountedAnnouncement) -> bool {
    let UncountedAnnouncement { id, completion, .. } = announcement;
    let metadata = save.metadata.get(EntryKind::Achievement, id);
    if let CompletionId::Round(number) = completion.id {
        return metadata.is_some_and(|metadata| metadata.rounds.0 >= number);
    }
    let epoch = metadata.map_or(0, |metadata| metadata.epoch).max(save.history.base_generation);
    let unlock = save.entries.get(id).and_then(|saved| saved.unlock.as_ref());
    epoch == completion.epoch && unlock.is_some_and(|unlock| unlock.includes(completion.id))
}

/// One input of a recovery: the save, a local copy or a write-ahead log record. A migration applies
/// to `data` in the same way for every `kind`.
#[derive(Clone)]
pub(crate) struct RecoveryInput {
    pub kind: InputKind,
    pub data: SaveData,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum InputKind {
    Save,
    /// The entries that this replica has changed, with only their newly owed rewards.
    Delta(ReplicaId),
    /// As `Delta`, from a log of format 2, which had no totals.
    DeltaWithoutTotals(ReplicaId),
    /// The rewards that `data` lists as owed have been paid.
    Payment,
}

impl From<SaveData> for RecoveryInput {
    fn from(data: SaveData) -> Self {
        Self { kind: InputKind::Save, data }
    }
}

impl SaveData {
    /// Merges `inputs` in order, each after `prepare` has run on it.
    pub(crate) fn from_inputs(
        inputs: Vec<RecoveryInput>,
        mut prepare: impl FnMut(&mut RecoveryInput),
    ) -> Self {
        let mut merged = None::<Self>;
        for mut input in inputs {
            prepare(&mut input);
            match (&merged, input.kind) {
                (None, InputKind::Save) => merged = Some(input.data),
                _ => merged.get_or_insert_default().apply_input(input),
            }
        }
        merged.unwrap_or_default()
    }

    /// Merges `input`, which has the same game version.
    pub(crate) fn apply_input(&mut self, RecoveryInput { kind, mut data }: RecoveryInput) {
        match kind {
            InputKind::Save => self.merge_same_version(data, None),
            InputKind::Delta(writer) => self.merge_same_version(data, Some(writer)),
            InputKind::DeltaWithoutTotals(writer) => {
                self.derive_totals(&mut data, writer);
                self.merge_same_version(data, Some(writer));
            }
            InputKind::Payment => {
                for (id, paid) in data.entries {
                    if let Some(saved) = self.entries.get_mut(&id) {
                        saved.owed.retain(|key, _| !paid.owed.contains_key(key));
                    }
                }
            }
        }
    }

    /// Credits `writer` with the amount by which each count in `delta` exceeds this save's.
    fn derive_totals(&self, delta: &mut Self, writer: ReplicaId) {
        delta.history.base_generation = self.history.base_generation;
        for (id, later) in delta.entries.clone() {
            let [own, mut metadata] =
                [self, delta].map(|s| s.get_metadata(EntryKind::Achievement, &id));
            let earlier = self.entries.get(&id).filter(|_| own.generation == metadata.generation);
            let earlier_counts = earlier.map(|state| state.list_counts(None)).unwrap_or_default();
            let later_counts = later.list_counts(None);
            let has_new_round = later_counts.get(COMPLETIONS) > earlier_counts.get(COMPLETIONS);
            for (path, value) in later_counts {
                let is_comparable =
                    earlier.is_some_and(|e| path == COMPLETIONS || e.period == later.period);
                let added =
                    value - earlier_counts.get(&path).filter(|_| is_comparable).unwrap_or(&0.0);
                let known = own.counters.get(&path).filter(|_| is_comparable);
                let total = known.map_or(0.0, |counter| counter.get_total(writer))
                    + if has_new_round { added } else { added.max(0.0) };
                metadata.counters.entry(path).or_default().add_to_total(writer, total);
            }
            delta.set_metadata(EntryKind::Achievement, &id, metadata);
        }
    }
}
