//! Opening a save: choosing between it and its backup, and collecting the local copies and recovery
//! log records to merge with it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::format::StoredSave;
use super::recovery_log::{LogRecord, RecoveryLogWriter};
use super::saver::{KnownSaves, OpenStorage, PendingSave, Saver, get_pending_key, read_pending};
use super::settings::Versions;
use super::storage::{LocalCopies, LocalCopy, Storage};
use crate::save::SaveData;
use crate::save::merge::{Dot, InputKind, RecoveryInput, ReplicaId};
use crate::state::ReplicaIdentity;
use crate::util::{Problem, SaveError, StorageError};

/// The parameters for opening a save.
pub(super) struct SaveLoader {
    pub storage: Box<dyn Storage>,
    pub key: String,
    pub versions: Arc<Versions>,
    pub interval: Duration,
    pub start_fresh: bool,
}

/// An open save, with the inputs of the engine's initial state.
pub(crate) struct LoadedSave {
    pub saver: Saver,
    /// The inputs to merge, migrated to the game's version.
    pub inputs: Vec<RecoveryInput>,
    pub identity: ReplicaIdentity,
    pub revision: u64,
    /// Whether the merge of `inputs` differs from the stored save, and so must be written.
    pub is_recovered: bool,
    pub problems: Vec<Problem>,
}

/// How the backup compares with the save.
enum BackupStatus {
    SameOrAbsent,
    Older,
    /// It has progress that the save lacks, or there is no save.
    Newer,
    /// It predates local copies, and so is the only copy of this device's progress.
    FromFormat2(Box<StoredSave>),
}

impl SaveLoader {
    /// Switches to the key of `account`, if that has a save or the shared save is another's. If the
    /// account owns the shared save too, returns that for merging.
    pub fn select_key(
        &mut self,
        platform: &str,
        account: &str,
    ) -> Result<Option<SaveData>, SaveError> {
        let own_key = format!("{}.{platform}-{account}", self.key);
        let parse = |json: Option<Vec<u8>>| Some(StoredSave::from_json(&json?, 0).ok()?.data);
        let (has_own_save, shared) = self.call_storage(|storage, key| {
            let shared = match parse(storage.read(key)?) {
                None => parse(storage.read_backup(key)?),
                shared => shared,
            };
            Ok((storage.read(&own_key)?.is_some(), shared))
        })?;
        let is_owner = shared
            .as_ref()
            .and_then(|save| Some(save.provenance.accounts.get(platform)? == account));
        if !has_own_save && is_owner != Some(false) {
            return Ok(None);
        }
        self.key = own_key;
        shared
            .filter(|_| is_owner == Some(true))
            .map(|save| self.versions.upgrade(save))
            .transpose()
    }

    pub fn open(mut self) -> Result<LoadedSave, SaveError> {
        let (mut recovery, mut problems) = (MergeInputs::default(), Vec::new());
        let stored = self.call_storage(|storage, key| storage.read(key))?;
        let (loaded, damage) = match stored.as_ref().map(|save| StoredSave::from_json(save, 0)) {
            Some(Err(SaveError::Invalid(reason))) => {
                (self.load_backup(stored.as_ref().map_or(0, Vec::len))?, Some(reason))
            }
            loaded => (loaded.transpose()?, None),
        };
        let mut copies = self.call_storage(|storage, key| storage.local_copies(key))?;
        let listed =
            self.call_storage(|_, _| copies.as_mut().map_or(Ok(Vec::new()), |c| c.list()))?;

        // A copy is at least as recent as the backup, which then needs no comparison.
        let has_copy = stored.is_some() && !listed.is_empty();
        let save = stored.as_deref().zip(loaded.as_ref());
        let backup = match damage {
            Some(_) => Ok(BackupStatus::SameOrAbsent),
            None => self.compare_backup(save, has_copy, copies.is_some()),
        };
        let may_have_pending = copies.is_none()
            && (!self.versions.is_current(0)
                || loaded.as_ref().is_some_and(|save| !save.data.provenance.accounts.is_empty()));
        if let Some(loaded) = loaded {
            recovery.add_save(loaded, None);
        }
        let backup = match backup {
            Ok(BackupStatus::FromFormat2(backup)) => {
                recovery.add_backup(*backup);
                BackupStatus::Older
            }
            // An unreadable backup must not prevent a valid save from opening.
            Err(error) if recovery.has_save() => {
                problems.push(Problem::Save(error));
                BackupStatus::SameOrAbsent
            }
            backup => backup?,
        };
        // Deleting the save resets the player, so its copies are obsolete and are not merged.
        let mut obsolete_copies = Vec::new();
        for copy in listed {
            let is_obsolete = match (&stored, &mut copies) {
                (Some(stored), Some(copies)) => {
                    self.add_copy(&mut **copies, &copy, stored, &mut recovery, &mut problems)
                }
                _ => true,
            };
            obsolete_copies.extend(is_obsolete.then_some(copy.name));
        }
        let has_pending = may_have_pending
            && self.add_pending(stored.as_deref(), &mut recovery, &mut problems)?;
        let has_save = recovery.has_save();
        if let Some(reason) = damage.clone().filter(|_| !has_save && !self.start_fresh) {
            return Err(SaveError::Damaged { place: self.storage.describe(&self.key), reason });
        }

        let mut log = self.call_storage(|storage, key| storage.recovery_log(key))?;
        let log_content =
            self.call_storage(|_, _| log.as_mut().map_or(Ok(Vec::new()), |log| log.read()))?;
        recovery.add_log(&log_content)?;
        let identity = if copies.is_some() {
            ReplicaIdentity::Device(recovery.get_replica())
        } else {
            ReplicaIdentity::Launch
        };
        let (revision, has_changes) = (recovery.revision, recovery.has_changes);
        let retained = std::mem::take(&mut recovery.foreign_records);
        let inputs = recovery.into_inputs(&self.versions)?;

        // The first write is below, so every error above leaves the storage unchanged.
        let is_recovered = damage.is_some() || has_changes || has_pending;
        if let Some((reason, damaged)) = damage.zip(stored.as_ref()) {
            let kept_as = self.call_storage(|storage, key| storage.set_aside(key, damaged))?;
            problems.push(Problem::Recovered { reason, kept_as, from_backup: has_save });
        }
        if matches!(backup, BackupStatus::Newer) {
            problems.extend(self.set_backup_aside(has_save)?);
        }
        if let Some(copies) = copies.as_mut().filter(|_| stored.is_none()) {
            self.call_storage(|_, _| {
                obsolete_copies.drain(..).try_for_each(|name| copies.remove(&name))
            })?;
        }
        if let Some(log) = log.as_mut().filter(|_| !has_changes && !log_content.is_empty()) {
            self.call_storage(|_, _| log.replace(&retained))?;
        }

        let Self { storage, key, versions, interval, .. } = self;
        let log_bytes = if has_changes { log_content.len() } else { 0 };
        let log = log.map(|log| {
            RecoveryLogWriter::new(log, log_bytes, retained, has_save, storage.describe(&key))
        });
        let open = OpenStorage {
            storage,
            must_merge: false,
            known: KnownSaves::new(stored.as_deref()),
            is_backup_stale: matches!(backup, BackupStatus::Older),
            copies,
            obsolete_copies,
            has_pending,
        };
        let saver =
            Saver { open: Mutex::new(Some(open)), key, log: log.map(Arc::new), versions, interval };
        Ok(LoadedSave { saver, inputs, identity, revision, is_recovered, problems })
    }

    /// Adds a local copy to `recovery`. Returns `true` if it can be removed after the next write.
    fn add_copy(
        &self,
        copies: &mut dyn LocalCopies,
        copy: &LocalCopy,
        stored: &[u8],
        recovery: &mut MergeInputs,
        problems: &mut Vec<Problem>,
    ) -> bool {
        let bytes = match copies.read(&copy.name) {
            Ok(bytes) => bytes.unwrap_or_default(),
            Err(cause) => {
                problems
                    .push(Problem::Save(SaveError::Storage { place: copy.name.clone(), cause }));
                return false;
            }
        };
        if bytes == stored && recovery.has_save() {
            recovery.set_writer(copy.replica);
            return true;
        }
        match StoredSave::from_json(&bytes, 2 * stored.len()) {
            Ok(save) if !self.versions.is_too_new(save.data.version) => {
                let is_added = recovery.add_save(save, copy.replica);
                let kept_as = copy.name.clone();
                problems.extend((!is_added).then_some(Problem::OtherAccount { kept_as }));
                is_added
            }
            Err(SaveError::Invalid(_)) => true,
            // The copy is retained for a version of the game that can read it.
            _ => false,
        }
    }

    /// Adds the [`PendingSave`] to `recovery`. Returns `true` if the next write must clear it.
    fn add_pending(
        &mut self,
        stored: Option<&[u8]>,
        recovery: &mut MergeInputs,
        problems: &mut Vec<Problem>,
    ) -> Result<bool, SaveError> {
        Ok(match self.call_storage(|storage, key| read_pending(storage, key, stored))? {
            PendingSave::Save(_) if stored.is_none() => true,
            PendingSave::Save(save) if !self.versions.is_too_new(save.data.version) => {
                let kept_as = self.storage.describe(&get_pending_key(&self.key));
                let is_added = recovery.add_save(*save, None);
                problems.extend((!is_added).then_some(Problem::OtherAccount { kept_as }));
                is_added
            }
            _ => false,
        })
    }

    /// Returns the backup of a damaged save, or `None` if that is absent or damaged too.
    fn load_backup(&mut self, damaged_bytes: usize) -> Result<Option<StoredSave>, SaveError> {
        let backup = self.call_storage(|storage, key| storage.read_backup(key))?;
        // The storage may hold a copy of the damaged save too.
        match backup.map(|backup| StoredSave::from_json(&backup, 2 * damaged_bytes)) {
            Some(Err(SaveError::Invalid(_))) => Ok(None),
            backup => backup.transpose(),
        }
    }

    fn compare_backup(
        &mut self,
        save: Option<(&[u8], &StoredSave)>,
        has_copy: bool,
        supports_copies: bool,
    ) -> Result<BackupStatus, SaveError> {
        let Some(backup) = self.call_storage(|storage, key| storage.read_backup(key))? else {
            return Ok(BackupStatus::SameOrAbsent);
        };
        let Some((bytes, save)) = save else { return Ok(BackupStatus::Newer) };
        if backup == bytes {
            return Ok(BackupStatus::SameOrAbsent);
        }
        if has_copy {
            return Ok(BackupStatus::Older);
        }
        if supports_copies
            && !save.data.history.replicas.is_empty()
            && StoredSave::read_format(&backup) == 2
            && let Ok(backup) = StoredSave::from_json(&backup, 2 * bytes.len())
            && !self.versions.is_too_new(backup.data.version)
        {
            return Ok(BackupStatus::FromFormat2(Box::new(backup)));
        }
        let is_newer = StoredSave::read_revision(&backup) > save.revision
            && match save.revision {
                // An earlier release or another program wrote the save, so compare the content.
                0 => StoredSave::from_json(&backup, 2 * bytes.len())
                    .is_ok_and(|backup| has_more_progress(&backup.data, &save.data)),
                _ => !StoredSave::is_damaged(&backup),
            };
        Ok(if is_newer { BackupStatus::Newer } else { BackupStatus::Older })
    }

    fn set_backup_aside(&mut self, has_save: bool) -> Result<Option<Problem>, SaveError> {
        let Some(backup) = self.call_storage(|storage, key| storage.read_backup(key))? else {
            return Ok(None);
        };
        let kept_as = self.call_storage(|storage, key| storage.set_backup_aside(key, &backup))?;
        Ok(Some(match has_save {
            true => Problem::SaveOlderThanBackup { kept_as },
            false => Problem::SaveMissing { kept_as },
        }))
    }

    fn call_storage<T>(
        &mut self,
        call: impl FnOnce(&mut dyn Storage, &str) -> Result<T, StorageError>,
    ) -> Result<T, SaveError> {
        call(&mut *self.storage, &self.key)
            .map_err(|cause| SaveError::Storage { place: self.storage.describe(&self.key), cause })
    }
}

/// Returns `true` if `backup` has an unlock that `save` lacks, or a higher progress or stat value.
fn has_more_progress(backup: &SaveData, save: &SaveData) -> bool {
    let is_greater =
        |id| backup.unlocked_at(id).is_some() || backup.progress(id) > save.progress(id);
    backup.ids().any(|id| save.unlocked_at(id).is_none() && is_greater(id))
        || backup.stat_ids().any(|id| backup.stat(id) > save.stat(id))
}

/// The inputs that a launch merges: the save, local copies and the recovery log's records.
#[derive(Default)]
struct MergeInputs {
    /// The stored save or its backup comes first, if there is one.
    saves: Vec<SaveInput>,
    records: Vec<RecoveryInput>,
    revision: u64,
    /// Whether any input has changes that the first save lacks.
    has_changes: bool,
    /// The log's records that belong to another account.
    foreign_records: Vec<u8>,
    /// A backup of format 2 with progress that the save lacks. The log's deltas apply to it.
    log_base: Option<SaveData>,
}

struct SaveInput {
    data: SaveData,
    has_checksum: bool,
    /// `(revision, replica)` if this device wrote the save.
    writer: Option<(u64, ReplicaId)>,
}

impl MergeInputs {
    fn has_save(&self) -> bool {
        !self.saves.is_empty()
    }

    fn is_foreign(&self, data: &SaveData) -> bool {
        self.saves.iter().any(|save| save.data.has_account_conflict(data))
    }

    /// Adds a full save. `writer` is the replica as which this device wrote it, if it did.
    /// Returns `false` if it belongs to another account than the saves already added.
    fn add_save(&mut self, stored: StoredSave, writer: Option<ReplicaId>) -> bool {
        let StoredSave { data, revision, has_checksum } = stored;
        if self.is_foreign(&data) {
            return false;
        }
        self.revision = self.revision.max(revision);
        let writer = writer.map(|replica| (revision, replica));
        if let Some(first) = self.saves.first_mut() {
            let is_known = first.data.history.dominates(&data.history);
            // A save with history but no checksum was edited, and the edit takes precedence.
            if is_known && !first.has_checksum && !data.history.replicas.is_empty() {
                first.writer = first.writer.max(writer);
                return true;
            }
            self.has_changes |= !is_known;
        }
        self.saves.push(SaveInput { data, has_checksum, writer });
        true
    }

    /// Adds the backup of format 2, unless it is another account's.
    fn add_backup(&mut self, backup: StoredSave) {
        if self.add_save(backup, None) && self.has_changes {
            self.log_base = self.saves.pop().map(|source| source.data);
        }
    }

    /// Records that the first save is identical to a copy that this device wrote as `writer`.
    fn set_writer(&mut self, writer: Option<ReplicaId>) {
        if let Some(first) = self.saves.first_mut() {
            first.writer = first.writer.max(writer.map(|replica| (self.revision, replica)));
        }
    }

    /// Adds the records of `log` that no save contains.
    fn add_log(&mut self, log: &[u8]) -> Result<(), SaveError> {
        if !self.has_save() && LogRecord::parse_all(log).any(|record| record.follows_save) {
            return Ok(());
        }
        // The log may be that of several launches, in any order.
        let mut records = Vec::from_iter(LogRecord::parse_all(log));
        records.sort_by_key(|record| record.at);
        let mut known = Vec::new();
        for record in records {
            let (input, at) = record.to_input()?;
            if let Some(replaced) = &record.replaces {
                self.remove_replaced(replaced);
                known.clear();
            }
            if self.is_foreign(&input.data) {
                record.write_to(&mut self.foreign_records);
                continue;
            }
            let version = input.data.version;
            let listing =
                self.saves.iter().filter(|s| at.is_some_and(|at| s.data.history.contains_dot(at)));
            match listing.map(|save| save.data.version).min() {
                // A save of a later version is merged last, so it cannot be a new record's base.
                Some(lowest) if lowest > version => known.push(input),
                Some(_) => {}
                None => {
                    self.records
                        .extend(known.extract_if(.., |other| other.data.version == version));
                    self.records.push(input);
                    (self.revision, self.has_changes) = (self.revision.max(record.revision), true);
                }
            }
        }
        Ok(())
    }

    /// Removes the inputs that the version vector `replaced` dominates.
    fn remove_replaced(&mut self, replaced: &[Dot]) {
        let is_covered = |dot: Dot| {
            replaced.iter().any(|r| r.replica == dot.replica && r.timestamp >= dot.timestamp)
        };
        let has_more = |data: &SaveData| !data.history.list_versions().all(is_covered);
        self.saves.retain(|save| has_more(&save.data));
        self.log_base.take_if(|base| !has_more(base));
        self.records.retain(|record| has_more(&record.data));
    }

    /// Returns the replica that this device continues.
    fn get_replica(&self) -> Option<ReplicaId> {
        self.saves.iter().filter_map(|save| save.writer).max().map(|(_, replica)| replica)
    }

    /// Returns the inputs at the game's version. Those of an older one are merged first, since a
    /// migration step must see the whole state that its version had.
    fn into_inputs(mut self, versions: &Versions) -> Result<Vec<RecoveryInput>, SaveError> {
        // The date is taken from the first input, and should be this device's.
        self.saves.sort_by_key(|save| save.writer.is_none());
        let saves = self.saves.into_iter().map(|save| RecoveryInput::from(save.data));
        // A record of format 2 has no totals, which can be derived only from its own base.
        let lacks_totals = |r: &RecoveryInput| matches!(r.kind, InputKind::DeltaWithoutTotals(_));
        let split =
            self.log_base.as_ref().and_then(|_| self.records.iter().rposition(lacks_totals));
        let later_records = self.records.split_off(split.map_or(0, |index| index + 1));
        let first = self.log_base.map(RecoveryInput::from).into_iter().chain(self.records);
        let mut inputs = Vec::from_iter(first.chain(saves).chain(later_records));
        inputs.sort_by_key(|input| input.data.version);
        let (mut older, mut current) = (None::<SaveData>, Vec::new());
        for RecoveryInput { kind, data } in inputs {
            let version = data.version;
            let input = RecoveryInput { kind, data: versions.upgrade_to(data, version)? };
            if versions.is_current(version) {
                current.push(input);
                continue;
            }
            older = Some(match older {
                None if kind == InputKind::Save => input.data,
                earlier => {
                    let empty = SaveData { version, ..SaveData::default() };
                    let mut merged = versions.upgrade_to(earlier.unwrap_or(empty), version)?;
                    merged.apply_input(input);
                    merged
                }
            });
        }
        let base = older.or_else(|| current.is_empty().then(|| versions.create_empty_save()));
        let base = base.map(|base| versions.upgrade(base)).transpose()?;
        current.splice(..0, base.map(RecoveryInput::from));
        Ok(current)
    }
}
