//! Writing to the reducer's [`Snapshot`], and refreshing an earlier clone of it in O(changes).
//!
//! Each write has its own version. The writes that events make are also kept in a short log of
//! dirty slots. A clone that the log covers copies only those slots. Any other copies the chunks
//! that are newer than itself, which costs no more, since the log has a slot for each chunk.

use std::sync::Arc;

use super::snapshot::{AchievementStatus, Snapshot, StatValue};
use crate::catalog::{Catalog, Index};
use crate::payload::Scalar;
use crate::save::{Breakdown, DisqualifiedPlay, Unlock};
use crate::util::ITEMS_PER_CHUNK;

const MIN_LOG_LENGTH: usize = 16;

#[derive(Clone, Copy)]
enum DirtySlot {
    /// Consecutive statuses in one chunk.
    Statuses {
        first: Index,
        count: u32,
    },
    /// An achievement's fraction, and its status.
    Fraction(Index),
    Stat(Index),
    /// The value of a stat's key, and the stat itself.
    Key {
        stat: Index,
        key_index: u32,
    },
}

/// How a snapshot came to be.
#[derive(Default)]
pub(crate) struct WriteHistory {
    /// A ring buffer, indexed by version. It is empty in a clone, and before the first event.
    log: Box<[DirtySlot]>,
    /// The version of the last write that is not in `log`.
    log_start: u64,
    /// The version of the last write to a field that is not a table.
    fields_version: u64,
    /// A clone older than this is not an ancestor.
    first_version: u64,
}

/// Writes that the log covers.
impl Snapshot {
    #[inline(always)]
    pub(crate) fn write_status(&mut self, index: Index) -> &mut AchievementStatus {
        let version = self.log_write(DirtySlot::Statuses { first: index, count: 1 });
        self.statuses.write(index, version)
    }

    /// Runs `update` on `count` statuses from the index `first`, which must be in one chunk. Returns
    /// its result, which says whether it changed any.
    #[inline(always)]
    pub(crate) fn update_statuses(
        &mut self,
        first: Index,
        count: u32,
        update: impl FnOnce(&mut [AchievementStatus]) -> bool,
    ) -> bool {
        let statuses = self.statuses.write_chunk_from(first, self.version + 1);
        let has_changed = update(&mut statuses[..count as usize]);
        if has_changed {
            self.log_write(DirtySlot::Statuses { first, count });
        }
        has_changed
    }

    /// Sets an achievement's fraction, and returns its status for writing.
    pub(crate) fn write_fraction(&mut self, index: Index, fraction: f32) -> &mut AchievementStatus {
        let version = self.log_write(DirtySlot::Fraction(index));
        *self.fractions.write(index, version) = fraction;
        self.statuses.write(index, version)
    }

    pub(crate) fn set_stat_value(&mut self, stat: Index, value: Option<f64>) {
        let version = self.log_write(DirtySlot::Stat(stat));
        self.stats.write(stat, version).value = value;
    }

    pub(crate) fn set_key_value(&mut self, stat: Index, key_index: u32, value: f64) {
        let version = self.log_write(DirtySlot::Key { stat, key_index });
        self.breakdowns.get_mut(stat).set_value(key_index, value, version);
        increment(&mut self.stats.write(stat, version).key_revision);
    }

    /// Applies `update` to the value of `stat` and to that of its `key`, and returns whether either
    /// changed. Returns `None`, and changes nothing, if one has no value or may cross a threshold.
    #[inline(always)]
    pub(crate) fn try_update_stat(
        &mut self,
        stat: Index,
        key: Option<Scalar<&str>>,
        thresholds: &[f64],
        update: impl Fn(f64) -> f64,
    ) -> Option<bool> {
        let version = self.version + 1;
        let slot = self.stats.write(stat, version);
        let old = slot.value?;
        let new = update(old);
        if slot.next_threshold.may_cross(thresholds, old, new) {
            return None;
        }
        let mut dirty_slot = (new != old).then_some(DirtySlot::Stat(stat));
        if let Some(key) = key {
            let keys = self.breakdowns.get_mut(stat);
            let (key_index, (value, next_threshold)) = keys.find_mut(key, version)?;
            let new = update(*value);
            if next_threshold.may_cross(thresholds, *value, new) {
                return None;
            }
            if new != std::mem::replace(value, new) {
                increment(&mut slot.key_revision);
                dirty_slot = Some(DirtySlot::Key { stat, key_index });
            }
        }
        slot.value = Some(new);
        Some(dirty_slot.map(|slot| self.log_write(slot)).is_some())
    }

    /// Returns the version of the write.
    #[inline(always)]
    fn log_write(&mut self, slot: DirtySlot) -> u64 {
        self.version += 1;
        let log = &mut self.history.log;
        match log.get_mut(self.version as usize & log.len().wrapping_sub(1)) {
            Some(logged) => *logged = slot,
            None => self.allocate_log(slot),
        }
        self.version
    }

    #[cold]
    fn allocate_log(&mut self, slot: DirtySlot) {
        let item_count = self.catalog.definitions().len() + self.catalog.stats().len();
        let length = (item_count / ITEMS_PER_CHUNK).next_power_of_two().max(MIN_LOG_LENGTH);
        self.history.log = vec![slot; length].into();
    }
}

/// Writes that the log does not cover.
impl Snapshot {
    fn skip_log(&mut self) -> u64 {
        self.version += 1;
        self.history.log_start = self.version;
        self.version
    }

    /// Returns the snapshot for writing to the fields that are not tables.
    pub(crate) fn write_fields(&mut self) -> &mut Self {
        self.history.fields_version = self.skip_log();
        self
    }

    /// Switches to a catalog in which every id keeps its index.
    pub(crate) fn set_catalog(&mut self, catalog: Catalog) {
        self.write_fields().catalog = catalog;
        self.history.log = Box::default();
    }

    /// Starts a new lineage with `catalog` and no progress.
    pub(crate) fn restart(&mut self, catalog: Catalog) {
        let Self { version, is_suspended, load_count, .. } = *self;
        *self = Self { version: version + 1, is_suspended, load_count, ..Self::new(catalog) };
    }

    /// Makes this clone a branch whose writes are later than any to the original meanwhile.
    pub(crate) fn fork(&mut self) {
        self.version += 1 << 32;
        self.history.first_version = self.skip_log();
    }

    pub(crate) fn insert_key(&mut self, stat: Index, key: Scalar, value: f64) {
        let version = self.skip_log();
        self.breakdowns.get_mut(stat).insert(key, value, version);
        increment(&mut self.stats.write(stat, version).key_revision);
    }

    pub(crate) fn replace_keys(&mut self, stat: Index, keys: Breakdown) {
        let version = self.skip_log();
        *self.breakdowns.get_mut(stat) = keys;
        increment(&mut self.stats.write(stat, version).generation);
    }

    pub(crate) fn set_disqualified_play(
        &mut self,
        stat: Index,
        play: Option<Arc<DisqualifiedPlay>>,
    ) {
        let version = self.skip_log();
        *self.disqualified_play.write(stat, version) = play;
        increment(&mut self.stats.write(stat, version).generation);
    }

    /// Sets an achievement's completions, or with `None` removes them.
    pub(crate) fn set_unlock(&mut self, index: Index, unlock: Option<Unlock>) {
        let (version, period) = (self.skip_log(), self.get_period(index));
        let is_unlocked = unlock.as_ref().is_some_and(|unlock| {
            period.is_none_or(|period| unlock.get_completion_time(period.start).is_some())
        });
        *self.unlocks.write(index, version) = unlock;
        let status = self.statuses.write(index, version);
        increment(&mut status.revision);
        let was_unlocked = std::mem::replace(&mut status.unlocked, is_unlocked);

        if is_unlocked != was_unlocked && !self.catalog.trigger(index).is_periodic() {
            let definition = self.catalog.definition(index);
            self.earned.adjust(definition.points, is_unlocked);
            if let Some((group, _)) = definition.group.as_ref().and_then(|g| self.catalog.group(g))
            {
                self.earned_in_group.write(group, version).adjust(definition.points, is_unlocked);
            }
        }
    }
}

pub(crate) fn increment(revision: &mut u32) {
    *revision = revision.wrapping_add(1);
}

impl Clone for Snapshot {
    fn clone(&self) -> Self {
        let history = WriteHistory { log: Box::default(), log_start: self.version, ..self.history };
        Self {
            catalog: self.catalog.clone(),
            statuses: self.statuses.clone(),
            fractions: self.fractions.clone(),
            unlocks: self.unlocks.clone(),
            unregistered: self.unregistered.clone(),
            stats: self.stats.clone(),
            breakdowns: self.breakdowns.clone(),
            earned_in_group: self.earned_in_group.clone(),
            today: self.today.clone(),
            pools: self.pools.clone(),
            disqualifications: self.disqualifications.clone(),
            disqualified_play: self.disqualified_play.clone(),
            baselines: self.baselines.clone(),
            provenance: self.provenance.clone(),
            history,
            ..*self
        }
    }

    /// Costs O(changes) and shares no new memory with `source`, if that is a later snapshot of the
    /// same engine.
    #[inline]
    fn clone_from(&mut self, source: &Self) {
        let WriteHistory { log, log_start, first_version, .. } = &source.history;
        if self.lineage != source.lineage
            || !(*first_version..=source.version).contains(&self.version)
        {
            return self.replace_with(source);
        }
        if self.version >= *log_start && source.version - self.version <= log.len() as u64 {
            for version in self.version + 1..source.version + 1 {
                self.copy_slot(source, log[version as usize & (log.len() - 1)], version);
            }
        } else {
            self.copy_chunks(source);
        }
        (self.version, self.history.log_start) = (source.version, source.version);
    }
}

impl Snapshot {
    #[cold]
    fn replace_with(&mut self, source: &Self) {
        *self = source.clone();
    }

    #[inline(always)]
    fn copy_slot(&mut self, source: &Self, slot: DirtySlot, version: u64) {
        let stat = match slot {
            DirtySlot::Statuses { first, count } => {
                let (statuses, count) = (source.statuses.get_chunk_from(first), count as usize);
                let copies = self.statuses.write_chunk_from(first, version);
                return match count {
                    1 => copies[0] = statuses[0],
                    _ => copies[..count].copy_from_slice(&statuses[..count]),
                };
            }
            DirtySlot::Fraction(index) => {
                *self.fractions.write(index, version) = source.get_fraction(index);
                *self.statuses.write(index, version) = source.get_status(index);
                return;
            }
            DirtySlot::Stat(stat) => stat,
            DirtySlot::Key { stat, key_index } => {
                let value = source.breakdowns.get(stat).map_or(0.0, |k| k.get_value(key_index));
                self.breakdowns.get_mut(stat).set_value(key_index, value, version);
                stat
            }
        };
        *self.stats.write(stat, version) = source.get_stat(stat);
    }

    #[inline(never)]
    fn copy_chunks(&mut self, source: &Self) {
        let (since, version) = (self.version, source.version);
        for (stat, StatValue { generation, key_revision, .. }) in source.stats.written_after(since)
        {
            let (old, Some(keys)) = (self.get_stat(stat), source.breakdowns.get(stat)) else {
                continue;
            };
            if old.generation != *generation {
                self.breakdowns.get_mut(stat).clone_from(keys);
            } else if old.key_revision != *key_revision {
                self.breakdowns.get_mut(stat).refresh_from(keys, since, version);
            }
        }
        self.stats.refresh_from(&source.stats, since, version);
        self.statuses.refresh_from(&source.statuses, since, version);
        self.fractions.refresh_from(&source.fractions, since, version);
        self.unlocks.refresh_from(&source.unlocks, since, version);
        self.earned_in_group.refresh_from(&source.earned_in_group, since, version);
        self.disqualified_play.refresh_from(&source.disqualified_play, since, version);
        self.earned = source.earned;
        if source.history.fields_version > since {
            self.history.fields_version = source.history.fields_version;
            self.catalog.clone_from(&source.catalog);
            self.unregistered.clone_from(&source.unregistered);
            self.today.clone_from(&source.today);
            self.pools.clone_from(&source.pools);
            self.disqualifications.clone_from(&source.disqualifications);
            self.baselines.clone_from(&source.baselines);
            self.provenance.clone_from(&source.provenance);
            (self.is_suspended, self.load_count) = (source.is_suspended, source.load_count);
        }
    }
}
