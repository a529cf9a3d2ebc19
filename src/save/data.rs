//! The contents of a save, and the methods that a migration step uses to read and edit it.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;

use serde_json::Value;
use smol_str::SmolStr;

use super::merge::{
    CausalContext, Dot, EntryMetadata, VersionVector, merge_achievement, merge_stat,
};
use super::{Breakdown, Completion, Provenance, RewardKey, RewardsByKey, SavedPools, Unlock};
use crate::definition::Scope;
use crate::payload::Scalar;
use crate::rules::{Counter, RuleRecord};
use crate::time::{Day, PlayTime, Today};

/// A player's progress, stats, unlocks and owed rewards, independent of any engine.
///
/// It can be embedded in the game's own save, in any serde format. A human-readable format stores
/// its structure, and a binary format stores its JSON as a string. The default is a new player's.
#[derive(Clone, Default)]
pub struct SaveData {
    pub(crate) version: u32,
    /// The play time that the times in the records are relative to.
    pub(crate) clock: Option<PlayTime>,
    pub(crate) today: Option<Today>,
    /// The active disqualification reasons, oldest first.
    pub(crate) disqualifications: Vec<SmolStr>,
    pub(crate) entries: BTreeMap<SmolStr, SavedAchievement>,
    /// Every stat that was ever registered for the player, including empty ones.
    pub(crate) stats: BTreeMap<SmolStr, SavedStat>,
    pub(crate) pools: SavedPools,
    pub(crate) history: VersionVector,
    pub(crate) metadata: ById<EntryMetadata>,
    /// Sorted by dot.
    pub(crate) uncounted: Vec<UncountedAnnouncement>,
    pub(crate) provenance: Provenance,
    /// Merged saves that have lower game versions and have not been migrated.
    pub(crate) unmigrated: Vec<SaveData>,
}

/// An unlock whose `achievement:unlocked` event the rules have not counted yet.
#[derive(Clone)]
pub(crate) struct UncountedAnnouncement {
    /// The change that completed it.
    pub at: Dot,
    pub id: SmolStr,
    pub completion: Completion,
    pub is_imported: bool,
    /// Whether the running engine has queued the event. It is never saved.
    pub is_queued: bool,
}

/// The saved state of one achievement.
#[derive(Clone, Default)]
pub(crate) struct SavedAchievement {
    pub record: Option<RuleRecord>,
    /// The first day of the period that the record was counted in, if the achievement has periods.
    pub period: Option<Day>,
    /// The stat and key that its trigger reads. If a patch gives it an event rule, that starts from
    /// their value.
    pub reads: Option<(SmolStr, Option<Scalar>)>,
    /// The value of its state rule at the last reset. It is cleared at the next unlock.
    pub baseline: Option<f64>,
    /// The definition's scope, which is needed while the definition is not registered.
    pub scope: Scope,
    pub unlock: Option<Unlock>,
    pub owed: RewardsByKey,
}

/// The saved state of one stat.
#[derive(Clone, Default)]
pub(crate) struct SavedStat {
    /// The stat's value, which is `None` before any event.
    pub value: Option<f64>,
    /// Its rule and that rule's state. `None` if a migration step set the value.
    pub record: Option<RuleRecord>,
    /// The payload path of the keys, if known.
    pub by: Option<SmolStr>,
    pub keys: Breakdown,
    pub disqualified: Option<Arc<DisqualifiedPlay>>,
    pub scope: Scope,
}

/// The result of applying only the disqualified events to an empty stat.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct DisqualifiedPlay {
    pub value: Option<f64>,
    /// For a set, the members that only disqualified events added.
    pub keys: Breakdown,
}

impl SavedAchievement {
    pub fn has_progress(&self) -> bool {
        self.record.is_some() || self.reads.is_some() || self.baseline.is_some()
    }

    pub fn repeats_always(&self) -> bool {
        self.unlock.as_ref().is_some_and(|u| u.repeats.is_some() && u.periods().is_empty())
    }

    /// Merges in `former`, the state that was saved under a former id.
    fn inherit(&mut self, mut former: Self) {
        // A side has paid a reward if it includes the completion and does not owe the reward.
        let has_paid = |side: &Self, key: &RewardKey| {
            !side.owed.contains_key(key)
                && side.unlock.as_ref().is_some_and(|unlock| unlock.includes(key.completion.id))
        };
        let mut owed = RewardsByKey::new();
        for (side, other) in [(&former, &*self), (self, &former)] {
            owed.extend(side.owed.clone().into_iter().filter(|(key, _)| !has_paid(other, key)));
        }
        let unlock = Unlock::merge_all([self.unlock.take(), former.unlock.take()]);
        if !self.has_progress() {
            *self = former;
        }
        (self.unlock, self.owed) = (unlock, owed);
    }

    /// Returns `true` if a payment key has been issued for any of its completions.
    fn has_payment_keys(&self, metadata: &EntryMetadata) -> bool {
        self.unlock.is_some() || !self.owed.is_empty() || metadata.epoch > 0
    }

    fn is_empty(&self) -> bool {
        self.record.is_none() && self.unlock.is_none() && self.owed.is_empty()
    }
}

impl SavedStat {
    /// Returns `None` for a set or a streak. A stat that a migration step has set is a sum.
    pub fn get_counter(&self) -> Option<&Counter> {
        self.record.as_ref().map_or(Some(&Counter::Sum), RuleRecord::counter)
    }

    pub fn is_empty(&self) -> bool {
        self.value.is_none()
            && self.keys.len() == 0
            && self.disqualified.is_none()
            && self.record.as_ref().is_none_or(RuleRecord::is_empty)
    }

    /// Converts the stat's value, or that of its `key`, to the progress of an event rule.
    pub(super) fn to_record(&self, key: Option<&Scalar>) -> Option<RuleRecord> {
        let value = key.map_or(self.value, |key| self.keys.get(key))?;
        let record = self.record.as_ref();
        Some(record.map_or(RuleRecord::Number(value), |record| record.to_unguarded(value)))
    }
}

impl SaveData {
    /// Returns the game version that wrote the save. See
    /// [`Persist::version`](crate::Persist::version).
    pub fn version(&self) -> u32 {
        self.version
    }

    /// Returns the sorted ids of the achievements that have progress, an unlock or owed rewards.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter(|(_, saved)| !saved.is_empty()).map(|(id, _)| id.as_str())
    }

    /// Returns the saved `current` of `id`, or 0. An achievement that reads a stat saves none.
    pub fn progress(&self, id: &str) -> f64 {
        let record = self.entries.get(id).and_then(|saved| saved.record.as_ref());
        record.filter(|record| record.get_deficit().is_none()).map_or(0.0, RuleRecord::current)
    }

    /// Returns the unlock time of `id`, or `None` if it is locked.
    pub fn unlocked_at(&self, id: &str) -> Option<u64> {
        Some(self.entries.get(id)?.unlock.as_ref()?.at)
    }

    /// Returns `true` if `id` has an unpaid reward.
    pub fn owes(&self, id: &str) -> bool {
        self.entries.get(id).is_some_and(|saved| !saved.owed.is_empty())
    }

    /// Sets the count or sum of `id`, in a migration step. Any other kind of rule is reset.
    pub fn set_progress(&mut self, id: &str, current: f64) {
        let current = if current > 0.0 { current.min(f64::MAX) } else { 0.0 };
        if current != self.progress(id) {
            self.record_edit(EntryKind::Achievement, id);
        }
        let record = &mut self.entries.entry(id.into()).or_default().record;
        record.get_or_insert(RuleRecord::Number(0.0)).set_current(current);
    }

    /// Unlocks `id` at the time `at` with no rewards owed, in a migration step. An existing unlock
    /// is unchanged.
    pub fn set_unlocked(&mut self, id: &str, at: u64) {
        let unlock = &mut self.entries.entry(id.into()).or_default().unlock;
        unlock.get_or_insert(Unlock::new(at, at));
    }

    /// Moves the state of the achievement `from` to `to`, as `formerIds` does.
    pub fn rename(&mut self, from: &str, to: &str) {
        let mut former_metadata = self.metadata.achievements.remove(from).unwrap_or_default();
        let former = self.entries.remove(from).unwrap_or_default();
        let own = self.entries.entry(to.into()).or_default();
        let metadata = self.metadata.achievements.entry(to.into()).or_default();
        // Payment keys retain the original id.
        for (state, metadata, id) in [(&former, &mut former_metadata, from), (own, metadata, to)] {
            if state.has_payment_keys(metadata) {
                metadata.key_id.get_or_insert(id.into());
            }
        }
        // If an unpatched device kept counting under `from`, the two are replicas of one entry.
        if metadata.has_missed_play || former_metadata.has_missed_play {
            let context = CausalContext::new([&self.history; 2], &self.history, false);
            (*own, *metadata) =
                merge_achievement([take(own), former], [take(metadata), former_metadata], &context);
        } else {
            metadata.inherit(former_metadata, !own.has_progress());
            own.inherit(former);
        }
        self.provenance.imports.rename(EntryKind::Achievement, from, to);
        self.pools.rename(from, to);
        for announcement in self.uncounted.iter_mut().filter(|a| a.id == from) {
            announcement.id = to.into();
        }
    }

    /// Removes the saved state of the achievement `id`.
    pub fn remove(&mut self, id: &str) {
        self.entries.remove(id);
        self.record_edit(EntryKind::Achievement, id);
    }

    /// Returns the sorted ids of the non-empty stats.
    pub fn stat_ids(&self) -> impl Iterator<Item = &str> {
        self.stats.iter().filter(|(_, saved)| !saved.is_empty()).map(|(id, _)| id.as_str())
    }

    /// Returns the value of the stat `id`, or `None` if it has none.
    pub fn stat(&self, id: &str) -> Option<f64> {
        self.stats.get(id)?.value
    }

    /// Returns each key of the stat `id` with its value, sorted by key.
    pub fn stat_keys(&self, id: &str) -> Vec<(Value, f64)> {
        let keys = self.stats.get(id).into_iter().flat_map(|saved| saved.keys.sorted());
        keys.map(|(key, value)| (key.to_json(), value)).collect()
    }

    /// Sets a numeric stat, for example to import one that the game has tracked itself. A
    /// non-finite `value` is ignored. For a `distinct` stat, set its
    /// [members](Self::set_stat_members).
    pub fn set_stat(&mut self, id: &str, value: f64) {
        if value.is_finite() {
            if self.stat(id) != Some(value) {
                self.record_edit(EntryKind::Stat, id);
            }
            let saved = self.stats.entry(id.into()).or_default();
            saved.value = Some(value);
            saved.record.take_if(|record| record.counter().is_none());
        }
    }

    /// As [`set_stat`](Self::set_stat), for one `key` of its `by`. The stat's value is unchanged.
    pub fn set_stat_key(&mut self, id: &str, key: impl Into<Value>, value: f64) {
        let key = Scalar::from_json(&key.into()).filter(|key| *key != Scalar::Null);
        if let Some(key) = key.filter(|_| value.is_finite()) {
            let keys = &mut self.stats.entry(id.into()).or_default().keys;
            if keys.get(&key) != Some(value) {
                keys.insert(key, value, 1);
                self.record_edit(EntryKind::Stat, id);
            }
        }
    }

    /// Sets the `members` of a `distinct` stat: strings, numbers or booleans.
    pub fn set_stat_members(
        &mut self,
        id: &str,
        members: impl IntoIterator<Item = impl Into<Value>>,
    ) {
        let members = members.into_iter().filter_map(|member| Scalar::from_json(&member.into()));
        let record = RuleRecord::from_members(members.filter(|member| *member != Scalar::Null));
        let saved = self.stats.entry(id.into()).or_default();
        (saved.value, saved.record) = (Some(record.current()), Some(record));
    }

    /// Moves the stat `from` to `to` unless `to` is non-empty, as `formerIds` does.
    pub fn rename_stat(&mut self, from: &str, to: &str) {
        let (former, former_metadata) = (self.stats.remove(from), self.metadata.stats.remove(from));
        let stale = self.metadata.stats.get_mut(to).filter(|metadata| metadata.has_missed_play);
        if let Some((own, metadata)) = self.stats.get_mut(to).zip(stale) {
            let context = CausalContext::new([&self.history; 2], &self.history, false);
            let states = [take(own), former.unwrap_or_default()];
            (*own, *metadata) =
                merge_stat(states, [take(metadata), former_metadata.unwrap_or_default()], &context);
        } else if self.stats.get(to).is_none_or(SavedStat::is_empty) {
            self.stats.extend(former.map(|former| (to.into(), former)));
            self.metadata.stats.extend(former_metadata.map(|former| (to.into(), former)));
        }
        self.provenance.imports.rename(EntryKind::Stat, from, to);
    }

    /// Removes the saved state of the stat `id`.
    pub fn remove_stat(&mut self, id: &str) {
        self.stats.remove(id);
        self.record_edit(EntryKind::Stat, id);
    }

    /// Absorbs an entry's per-replica totals, because an edit may have changed their unit.
    fn record_edit(&mut self, kind: EntryKind, id: &str) {
        let Some(metadata) = self.metadata.get_map_mut(kind).get_mut(id) else { return };
        // This check keeps the cost of editing every key linear.
        if metadata.counters.values().any(|counter| !counter.totals.is_empty()) {
            metadata.absorb_totals();
            metadata.counters.retain(|_, counter| *counter != Default::default());
        }
    }

    /// Returns `true` if `self` and `other` have different accounts on some platform.
    pub(crate) fn has_account_conflict(&self, other: &Self) -> bool {
        self.provenance.has_account_conflict(&other.provenance)
    }

    /// Returns `true` if the save has no progress, history or disqualification.
    pub(crate) fn is_new_player(&self) -> bool {
        self.ids().chain(self.stat_ids()).next().is_none()
            && self.disqualifications.is_empty()
            && self.history.replicas.is_empty()
            && self.unmigrated.is_empty()
    }

    /// If `clock` is later than `now`, sets it to `now` and preserves the age of every timed entry.
    pub(crate) fn rewind_to(&mut self, now: PlayTime) {
        if let Some(clock) = self.clock.filter(|clock| *clock > now) {
            self.clock = Some(now);
            self.shift_times(now - clock);
        }
    }

    /// Adds `offset` to every play time in the records, to convert between play clocks.
    pub(crate) fn shift_times(&mut self, offset: PlayTime) {
        let stat_records = self.stats.values_mut().map(|saved| &mut saved.record);
        for record in
            self.entries.values_mut().map(|saved| &mut saved.record).chain(stat_records).flatten()
        {
            record.shift_times(offset);
        }
    }
}

/// Whether an id names an achievement or a stat.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum EntryKind {
    Achievement,
    Stat,
}

/// One map for achievements and one for stats, since the two can have equal ids.
#[derive(Clone, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ById<T> {
    pub achievements: BTreeMap<SmolStr, T>,
    pub stats: BTreeMap<SmolStr, T>,
}

impl<T: Default> ById<T> {
    pub fn get(&self, kind: EntryKind, id: &str) -> Option<&T> {
        self.get_map(kind).get(id)
    }

    pub fn get_map(&self, kind: EntryKind) -> &BTreeMap<SmolStr, T> {
        match kind {
            EntryKind::Achievement => &self.achievements,
            EntryKind::Stat => &self.stats,
        }
    }

    pub fn get_map_mut(&mut self, kind: EntryKind) -> &mut BTreeMap<SmolStr, T> {
        match kind {
            EntryKind::Achievement => &mut self.achievements,
            EntryKind::Stat => &mut self.stats,
        }
    }

    pub fn get_or_default(&mut self, kind: EntryKind, id: &str) -> &mut T {
        self.get_map_mut(kind).entry(id.into()).or_default()
    }

    pub fn iter(&self) -> impl Iterator<Item = (EntryKind, &SmolStr, &T)> {
        let achievements = self.achievements.iter().map(|(id, v)| (EntryKind::Achievement, id, v));
        achievements.chain(self.stats.iter().map(|(id, value)| (EntryKind::Stat, id, value)))
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.achievements.values_mut().chain(self.stats.values_mut())
    }
}
