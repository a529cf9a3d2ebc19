//! Save file access for the tools: replaying onto a save, and read-only inspection.

use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{LogError, Played, Replay};
use crate::persist::{
    BACKUP_SUFFIX, CopyFiles, LoadedSave, LogFiles, SaveRequest, StoredSave, append_suffix,
    read_file,
};
use crate::{
    FileStorage, LocalCopies, LocalCopy, Persist, Problem, RecoveryLog, SaveData, SaveError,
    Storage, StorageError,
};

/// The error of [`Replay::run_on_save`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// The replay failed. The save is unmodified.
    #[error(transparent)]
    Log(#[from] LogError),
    /// The save could not be opened or written.
    #[error(transparent)]
    Save(#[from] SaveError),
}

impl Replay {
    /// Loads `save` if it exists, replays `log`, and writes the result to `save`.
    ///
    /// The save is opened as by an engine: it is locked for the duration, and a corrupt save is
    /// quarantined and recovered from its backup, which [`Played::problems`] reports. The game's
    /// [version](Persist::version) in it is preserved.
    ///
    /// # Errors
    ///
    /// [`ReplayError::Log`] where [`run`](Self::run) fails, and [`ReplayError::Save`] if `save`
    /// cannot be opened or written.
    pub fn run_on_save(
        self,
        log: impl Read,
        save: impl AsRef<Path>,
    ) -> Result<Played, ReplayError> {
        let mut storage = FileStorage::at(save.as_ref());
        let version = read_stored_version(&mut storage);
        let LoadedSave { saver, inputs, revision, mut problems, .. } =
            Persist::new(storage).version(version).open(None)?;
        let mut played = self.restore(SaveData::from_inputs(inputs, |_| ())).run(log)?;
        let engine = &played.achievements;
        let revision = revision.saturating_add(1);
        let export_save = |_| {
            Some(SaveRequest {
                data: SaveData { version, ..engine.export() },
                revision,
                replica: None,
            })
        };
        let merge = |stored: StoredSave| engine.merge(stored.data);
        saver.save(export_save, merge, |_| {}, &mut problems)?;
        saver.refresh_backup()?;
        played.problems.splice(..0, problems.iter().map(ToString::to_string));
        Ok(played)
    }
}

/// Returns the game version of the save, or else of its backup, or else 0. Errors are ignored,
/// because opening the save reports them.
fn read_stored_version(storage: &mut FileStorage) -> u32 {
    let parse_version = |bytes: Option<Vec<u8>>| Some(SaveData::from_json(bytes?).ok()?.version());
    let save_version = parse_version(storage.read("").ok().flatten());
    save_version.or_else(|| parse_version(storage.read_backup("").ok().flatten())).unwrap_or(0)
}

/// The result of [`inspect_save`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InspectedSave {
    /// The data that an engine would load, before the game's own migrations.
    pub save: SaveData,
    /// One message per recovery or problem that an engine would report. Empty for an intact save.
    pub notes: Vec<String>,
}

/// Reads a save file as an engine would: from its backup if it is corrupt, and including its local
/// copies and recovery log. It takes no lock and writes nothing, so it works while the game is
/// running.
///
/// # Errors
///
/// If an engine would fail to open the save, or if none of the save's files exists.
pub fn inspect_save(path: impl AsRef<Path>) -> Result<InspectedSave, SaveError> {
    let path = path.as_ref();
    let files = ReadOnlyFiles::read(path).map_err(|error| to_storage_error(path, error))?;
    let LoadedSave { inputs, is_recovered, problems, .. } = open_at_any_version(&files)?;
    let mut notes = Vec::from_iter(problems.iter().map(describe_problem));
    let is_corrupt = problems.iter().any(|problem| matches!(problem, Problem::Recovered { .. }));
    if is_recovered && !is_corrupt {
        notes.push(
            "its recovery log or a local copy has further changes, which are included".to_owned(),
        );
    }
    if files.save.is_none() && notes.is_empty() {
        let missing = io::Error::new(ErrorKind::NotFound, "there is no such file");
        return Err(to_storage_error(path, missing));
    }
    Ok(InspectedSave { save: SaveData::from_inputs(inputs, |_| ()), notes })
}

/// Opens the save with the game version that wrote it.
fn open_at_any_version(files: &ReadOnlyFiles) -> Result<LoadedSave, SaveError> {
    let mut version = 0;
    loop {
        match Persist::new(files.clone()).version(version).open(None) {
            Err(SaveError::NewerVersion { found, .. }) if found > version => version = found,
            opened => return opened,
        }
    }
}

/// Formats `problem` without the engine's mention of a quarantined file, since none is created.
fn describe_problem(problem: &Problem) -> String {
    match problem {
        Problem::Recovered { reason, .. } => {
            format!("the save is damaged ({reason}); its backup was read, as the game would do")
        }
        Problem::SaveMissing { .. } => {
            "the save is missing, so the game would start over; its backup can be put in its place"
                .to_owned()
        }
        Problem::SaveOlderThanBackup { .. } => {
            "the save is older than its backup; the save was read, as the game would do".to_owned()
        }
        other => other.to_string(),
    }
}

fn to_storage_error(path: &Path, error: io::Error) -> SaveError {
    SaveError::Storage { place: path.display().to_string(), cause: error.into() }
}

/// A [`Storage`] over the files of one save that discards all writes.
#[derive(Clone)]
struct ReadOnlyFiles {
    path: PathBuf,
    save: Option<Arc<Vec<u8>>>,
    log: ReadOnlyLog,
}

#[derive(Clone)]
struct ReadOnlyLog(Arc<Vec<u8>>);

impl ReadOnlyFiles {
    fn read(path: &Path) -> io::Result<Self> {
        // A running game truncates the log after writing the save. Reading the log first ensures
        // that every change is in at least one of the two.
        let log = LogFiles::for_save(path).read().map_err(io::Error::other)?;
        let save = read_file(path)?.map(Arc::new);
        Ok(Self { path: path.to_owned(), save, log: ReadOnlyLog(Arc::new(log)) })
    }
}

impl Storage for ReadOnlyFiles {
    fn read(&mut self, _: &str) -> Result<Option<Vec<u8>>, StorageError> {
        Ok(self.save.as_deref().cloned())
    }

    fn write(&mut self, _: &str, _: &[u8]) -> Result<(), StorageError> {
        Ok(())
    }

    fn read_backup(&mut self, _: &str) -> Result<Option<Vec<u8>>, StorageError> {
        Ok(read_file(&append_suffix(&self.path, BACKUP_SUFFIX))?)
    }

    fn set_aside(&mut self, key: &str, _: &[u8]) -> Result<String, StorageError> {
        Ok(self.describe(key))
    }

    fn set_backup_aside(&mut self, key: &str, _: &[u8]) -> Result<String, StorageError> {
        Ok(self.describe(key))
    }

    fn recovery_log(&mut self, _: &str) -> Result<Option<Box<dyn RecoveryLog>>, StorageError> {
        Ok(Some(Box::new(self.log.clone())))
    }

    fn local_copies(&mut self, _: &str) -> Result<Option<Box<dyn LocalCopies>>, StorageError> {
        Ok(Some(Box::new(ReadOnlyCopies(CopyFiles::for_save(&self.path)))))
    }

    fn describe(&self, _: &str) -> String {
        self.path.display().to_string()
    }
}

struct ReadOnlyCopies(CopyFiles);

impl LocalCopies for ReadOnlyCopies {
    fn list(&mut self) -> Result<Vec<LocalCopy>, StorageError> {
        self.0.list()
    }

    fn read(&mut self, name: &str) -> Result<Option<Vec<u8>>, StorageError> {
        self.0.read(name)
    }

    fn write(&mut self, _: Option<u64>, _: &[u8]) -> Result<String, StorageError> {
        Ok(String::new())
    }

    fn remove(&mut self, _: &str) -> Result<(), StorageError> {
        Ok(())
    }
}

impl RecoveryLog for ReadOnlyLog {
    fn read(&mut self) -> Result<Vec<u8>, StorageError> {
        Ok(self.0.to_vec())
    }

    fn append(&mut self, _: &[u8]) -> Result<(), StorageError> {
        Ok(())
    }

    fn replace(&mut self, _: &[u8]) -> Result<(), StorageError> {
        Ok(())
    }
}
