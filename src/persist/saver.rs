//! Writing an open save, and resolving conflicts with other writers.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::format::StoredSave;
use super::recovery_log::{LoggedChange, RecoveryLogWriter};
use super::settings::Versions;
use super::storage::{Flusher, LocalCopies, Storage, catch_as_error};
use crate::reducer::Effect;
use crate::save::SaveData;
use crate::save::merge::ReplicaId;
use crate::state::Player;
use crate::util::{Problem, SaveError, StorageError, lock};

/// The maximum number of consecutive conflicts that one save merges before it fails.
const MAX_CONFLICTS: usize = 8;
/// The capacity of [`KnownSaves`].
const MAX_KNOWN_SAVES: usize = 256;

/// Writes one engine's saves to its storage.
pub(crate) struct Saver {
    /// `None` once closed. Locked for a whole save, so that states are written in order.
    pub(super) open: Mutex<Option<OpenStorage>>,
    pub(super) key: String,
    /// The recovery log. It has a lock of its own, so that an unlock does not wait for a write.
    pub log: Option<Arc<RecoveryLogWriter>>,
    pub versions: Arc<Versions>,
    /// The maximum delay before progress is written.
    pub interval: Duration,
}

/// A storage that the engine may still write to.
pub(super) struct OpenStorage {
    pub storage: Box<dyn Storage>,
    /// Whether the storage holds another writer's save, which must be merged before any write.
    pub must_merge: bool,
    pub known: KnownSaves,
    pub is_backup_stale: bool,
    pub copies: Option<Box<dyn LocalCopies>>,
    /// The names of the copies that the next one will include.
    pub obsolete_copies: Vec<String>,
    /// Whether the next save will include the [`PendingSave`].
    pub has_pending: bool,
}

/// A state that is about to be written.
pub(crate) struct SaveRequest {
    pub data: SaveData,
    pub revision: u64,
    /// The replica that this device is to continue from it.
    pub replica: Option<ReplicaId>,
}

/// Hashes of the most recent saves that the engine's state includes.
///
/// One can reappear as a conflict, if a write succeeded but its reply was lost, or a server rolled
/// back. It is not merged again.
pub(super) struct KnownSaves(VecDeque<u64>);

impl KnownSaves {
    pub fn new(loaded: Option<&[u8]>) -> Self {
        Self(loaded.map(xxh3_64).into_iter().collect())
    }

    fn add(&mut self, save: &[u8]) {
        if self.0.len() == MAX_KNOWN_SAVES {
            self.0.pop_front();
        }
        self.0.push_back(xxh3_64(save));
    }

    fn contains(&self, save: &[u8]) -> bool {
        self.0.contains(&xxh3_64(save))
    }
}

impl Saver {
    pub fn attach(&self, flusher: Flusher) {
        if let Some(open) = &mut *lock(&self.open) {
            open.storage.attach(flusher);
        }
    }

    /// Logs the state if `effects`, from loading the save of `revision`, include an unlock.
    pub fn log_initial_unlocks(
        &self,
        revision: u64,
        effects: &[Effect],
        player: &Player,
    ) -> Result<(), SaveError> {
        let Some(log) = &self.log else { return Ok(()) };
        if effects.iter().any(|effect| matches!(effect, Effect::Announce(..))) {
            let change = LoggedChange::State { player: Box::new(player.clone()), replaces: None };
            log.queue(revision.saturating_add(1), change);
        }
        log.write_queued()
    }

    /// Merges any save that another writer has stored, then writes the state.
    ///
    /// - `get_state(force)` returns the state, or `None` if it is unchanged and `force` is `false`.
    /// - `merge` merges the other writer's save into the state, or returns an error.
    /// - `on_finish` receives whether the save succeeded, before another save can begin.
    /// - `problems` collects what to report once the storage's lock is released.
    pub fn save(
        &self,
        mut get_state: impl FnMut(bool) -> Option<SaveRequest>,
        mut merge: impl FnMut(StoredSave) -> Result<(), SaveError>,
        on_finish: impl FnOnce(bool),
        problems: &mut Vec<Problem>,
    ) -> Result<(), SaveError> {
        let mut open = lock(&self.open);
        let Some(open) = &mut *open else { return Ok(()) };
        let mut try_to_save = || {
            for attempt in 0..MAX_CONFLICTS {
                if open.must_merge {
                    let conflicting = self.read_conflicting_save(open, problems);
                    let merged = conflicting.and_then(|conflicting| {
                        let Some((other, bytes)) = conflicting else { return Ok(()) };
                        merge(other).inspect(|()| open.known.add(&bytes))
                    });
                    if let Err(error) = merged {
                        let fallback = get_state(true)
                            .map_or(Ok(()), |save| self.write_fallback(open, save, &error));
                        problems.extend(fallback.err().map(Problem::Save));
                        return Err(error);
                    }
                    open.must_merge = false;
                }
                let Some(save) = get_state(attempt > 0) else { return Ok(()) };
                match self.write(open, save, problems) {
                    Err(SaveError::Storage { cause: StorageError::Conflict, .. }) => {
                        open.must_merge = true
                    }
                    written => return written,
                }
            }
            self.call_storage(open, |_| Err(StorageError::Conflict))
        };
        let result = try_to_save();
        on_finish(result.is_ok());
        result
    }

    fn write(
        &self,
        open: &mut OpenStorage,
        save: SaveRequest,
        problems: &mut Vec<Problem>,
    ) -> Result<(), SaveError> {
        let SaveRequest { data, revision, replica } = save;
        let json = StoredSave::serialize(&data, revision)?;
        drop(data);
        // The copy is written first, so that no other device has a later version of this replica.
        let copied = self.write_copy(open, replica, &json);
        open.known.add(json.as_bytes());
        self.call_storage(open, |storage| storage.write(&self.key, json.as_bytes()))?;
        open.is_backup_stale = true;
        copied?;
        if let Some(log) = &self.log {
            problems.extend(log.truncate_up_to(revision).err().map(Problem::Save));
        }
        if open.has_pending {
            self.call_storage(open, |storage| clear_pending(storage, &self.key))?;
            open.has_pending = false;
        }
        Ok(())
    }

    /// Writes `save` to a local copy or the pending key, after `merge_error` prevented a merge.
    fn write_fallback(
        &self,
        open: &mut OpenStorage,
        save: SaveRequest,
        merge_error: &SaveError,
    ) -> Result<(), SaveError> {
        if open.copies.is_some() {
            self.write_copy(open, save.replica, &StoredSave::serialize(&save.data, save.revision)?)
        } else if matches!(merge_error, SaveError::Storage { .. }) {
            Ok(())
        } else {
            self.call_storage(open, |storage| merge_pending(storage, &self.key, save.data))
        }
    }

    /// Writes a local copy, and removes those that it includes.
    fn write_copy(
        &self,
        open: &mut OpenStorage,
        replica: Option<ReplicaId>,
        json: &str,
    ) -> Result<(), SaveError> {
        let OpenStorage { storage, copies: Some(copies), obsolete_copies, .. } = open else {
            return Ok(());
        };
        let written = catch_as_error("the local copies", || {
            let name = copies.write(replica, json.as_bytes())?;
            obsolete_copies.retain(|other| *other != name);
            obsolete_copies.push(name);
            while obsolete_copies.len() > 1 {
                copies.remove(&obsolete_copies[0])?;
                obsolete_copies.remove(0);
            }
            Ok(())
        });
        written.map_err(|cause| SaveError::Storage { place: storage.describe(&self.key), cause })
    }

    /// Returns the stored save and its bytes, unless it is absent, known or damaged.
    fn read_conflicting_save(
        &self,
        open: &mut OpenStorage,
        problems: &mut Vec<Problem>,
    ) -> Result<Option<(StoredSave, Vec<u8>)>, SaveError> {
        let stored = self.call_storage(open, |storage| storage.read(&self.key))?;
        let Some(stored) = stored.filter(|save| !open.known.contains(save)) else {
            return Ok(None);
        };
        match StoredSave::from_json(&stored, 0) {
            // A damaged save must not prevent the engine from writing its valid state.
            Err(SaveError::Invalid(reason)) => {
                let kept_as =
                    self.call_storage(open, |storage| storage.set_aside(&self.key, &stored))?;
                problems.push(Problem::SaveDamagedInPlay { reason, kept_as });
                Ok(None)
            }
            other => {
                let other = other?;
                Ok(Some((StoredSave { data: self.versions.upgrade(other.data)?, ..other }, stored)))
            }
        }
    }

    /// Copies the save to the backup, so that recovering from the backup repeats no payment.
    pub fn refresh_backup(&self) -> Result<(), SaveError> {
        if let Some(open) = lock(&self.open).as_mut().filter(|open| open.is_backup_stale) {
            self.call_storage(open, |storage| storage.refresh_backup(&self.key))?;
            open.is_backup_stale = false;
        }
        Ok(())
    }

    fn call_storage<T>(
        &self,
        OpenStorage { storage, .. }: &mut OpenStorage,
        call: impl FnOnce(&mut dyn Storage) -> Result<T, StorageError>,
    ) -> Result<T, SaveError> {
        catch_as_error("the storage", || call(&mut **storage))
            .map_err(|cause| SaveError::Storage { place: storage.describe(&self.key), cause })
    }

    /// Drops the storage, which releases its lock on the save.
    pub fn close(&self) {
        if let Some(log) = &self.log {
            log.close();
        }
        let _dropped_after_unlock = lock(&self.open).take();
    }
}

pub(super) fn get_pending_key(key: &str) -> String {
    format!("{key}.pending")
}

/// The content of the pending key, which a storage without local copies uses as a fallback.
///
/// If a newer version of the game or another account replaces the save during play, the engine
/// writes to the pending key instead. A launch that can read both merges them.
pub(super) enum PendingSave {
    Empty,
    Save(Box<StoredSave>),
    /// It cannot be read, or the storage ignores keys and has returned the save itself.
    Unusable,
}

/// Reads the pending key of `key`. `save` is the content of `key` itself.
pub(super) fn read_pending(
    storage: &mut dyn Storage,
    key: &str,
    save: Option<&[u8]>,
) -> Result<PendingSave, StorageError> {
    let Some(bytes) = storage.read(&get_pending_key(key))? else { return Ok(PendingSave::Empty) };
    Ok(match StoredSave::from_json(&bytes, 0) {
        _ if Some(&*bytes) == save => PendingSave::Unusable,
        Ok(stored) if stored.data.is_new_player() => PendingSave::Empty,
        Ok(stored) => PendingSave::Save(Box::new(stored)),
        Err(SaveError::Invalid(_)) => PendingSave::Empty,
        Err(_) => PendingSave::Unusable,
    })
}

/// Merges `data` into the pending key of `key`, which other engines may write too.
fn merge_pending(
    storage: &mut dyn Storage,
    key: &str,
    mut data: SaveData,
) -> Result<(), StorageError> {
    let save = storage.read(key)?;
    match read_pending(storage, key, save.as_deref())? {
        PendingSave::Empty => {}
        PendingSave::Save(other) if !other.data.has_account_conflict(&data) => {
            data.merge(&other.data)
        }
        PendingSave::Save(_) | PendingSave::Unusable => return Ok(()),
    }
    storage.write(&get_pending_key(key), data.to_json().as_bytes())
}

/// Empties the pending key of `key`, unless another engine has written it since it was read.
fn clear_pending(storage: &mut dyn Storage, key: &str) -> Result<(), StorageError> {
    match storage.write(&get_pending_key(key), SaveData::default().to_json().as_bytes()) {
        Err(StorageError::Conflict) => Ok(()),
        result => result,
    }
}
