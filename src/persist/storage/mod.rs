//! The storage traits, and [`MemoryStorage`].

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use crate::reducer::SavePriority;
use crate::util::{BoxError, Problem, StorageError, catch_panic, lock, opaque_debug};

#[cfg(not(target_family = "wasm"))]
pub(super) mod disk;
#[cfg(not(target_family = "wasm"))]
pub(super) mod file;
#[cfg(not(target_family = "wasm"))]
pub(super) mod sidecars;

/// Stores saves as bytes under keys such as `overworld:achievements`.
///
/// An engine owns its storage and calls it from one thread at a time, usually a background one.
/// Its methods must not flush or dispose that engine.
pub trait Storage: Send + 'static {
    /// Returns the save for `key`, or `None` if it definitely does not exist.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or its existence cannot be determined.
    fn read(&mut self, key: &str) -> Result<Option<Vec<u8>>, StorageError>;

    /// Atomically replaces the save for `key`.
    ///
    /// # Errors
    ///
    /// [`StorageError::Conflict`] if another writer has changed `key` since this storage last read
    /// or wrote it. Any other error if the write failed.
    fn write(&mut self, key: &str, save: &[u8]) -> Result<(), StorageError>;

    /// Returns the previous valid save, if this storage keeps a backup.
    ///
    /// # Errors
    ///
    /// If the backup may exist but cannot be read.
    fn read_backup(&mut self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        let _ = key;
        Ok(None)
    }

    /// Archives `damaged` where the next write will not overwrite it, and returns that location.
    /// The default is the first free key of the form `{key}.damaged-{n}`.
    ///
    /// # Errors
    ///
    /// If it was not archived. The engine then does not overwrite the save.
    fn set_aside(&mut self, key: &str, damaged: &[u8]) -> Result<String, StorageError> {
        write_to_free_key(self, &format!("{key}.damaged"), damaged)
    }

    /// Archives a backup that is newer than the save, or has no save, where later writes will not
    /// overwrite it, and returns that location. `backup` is what [`read_backup`](Self::read_backup)
    /// returned. The default is the first free key of the form `{key}.orphan-{n}`.
    ///
    /// # Errors
    ///
    /// If it was not archived. The engine is then not built.
    fn set_backup_aside(&mut self, key: &str, backup: &[u8]) -> Result<String, StorageError> {
        write_to_free_key(self, &format!("{key}.orphan"), backup)
    }

    /// Copies the save that was last read or written to the backup, if this storage keeps one. An
    /// engine calls it when it closes, so that a later recovery pays no reward again.
    ///
    /// # Errors
    ///
    /// If the backup was not written.
    fn refresh_backup(&mut self, key: &str) -> Result<(), StorageError> {
        let _ = key;
        Ok(())
    }

    /// Returns the save's [`RecoveryLog`], if any. An engine calls it once, when it is built.
    ///
    /// # Errors
    ///
    /// If the log cannot be opened. The engine is then not built.
    fn recovery_log(&mut self, key: &str) -> Result<Option<Box<dyn RecoveryLog>>, StorageError> {
        let _ = key;
        Ok(None)
    }

    /// Returns the save's [`LocalCopies`], if any. An engine calls it once, when it is built.
    ///
    /// # Errors
    ///
    /// If the copies cannot be opened. The engine is then not built.
    fn local_copies(&mut self, key: &str) -> Result<Option<Box<dyn LocalCopies>>, StorageError> {
        let _ = key;
        Ok(None)
    }

    /// Returns the location of `key`, for error messages.
    fn describe(&self, key: &str) -> String {
        key.to_owned()
    }

    /// Called once when an engine is built, for a storage that is notified before the game stops.
    fn attach(&mut self, flusher: Flusher) {
        let _ = flusher;
    }
}

/// Writes `bytes` under the first key `{stem}-{n}` that is free or already holds them.
fn write_to_free_key(
    storage: &mut (impl Storage + ?Sized),
    stem: &str,
    bytes: &[u8],
) -> Result<String, StorageError> {
    let mut key = String::new();
    for number in 1_u32.. {
        key = format!("{stem}-{number}");
        if storage.read(&key)?.is_none_or(|existing| existing == bytes) {
            break;
        }
    }
    storage.write(&key, bytes)?;
    Ok(storage.describe(&key))
}

/// Runs a method of a [`Storage`] or a [`RecoveryLog`], and turns its panic into an error.
pub(super) fn catch_as_error<T>(
    label: &'static str,
    call: impl FnOnce() -> Result<T, StorageError>,
) -> Result<T, StorageError> {
    catch_panic(label, call).unwrap_or_else(|panic| Err(io::Error::other(panic).into()))
}

/// A write-ahead log of the unlocks, payments and resets that the save does not contain yet. The
/// engine replays it at the next launch, in case the process ended before the next write.
///
/// The game's own thread appends to it, also while the [`Storage`] is writing, and so no method
/// should wait for a disk or a network. Only one engine at a time may use it, and its methods must
/// not use that engine.
pub trait RecoveryLog: Send + 'static {
    /// Returns the whole log. A log that does not exist yet is empty.
    ///
    /// # Errors
    ///
    /// If the log may exist but cannot be read.
    fn read(&mut self) -> Result<Vec<u8>, StorageError>;

    /// Appends `bytes`. They must survive the end of the process, if not a power failure.
    ///
    /// # Errors
    ///
    /// If `bytes` may be incompletely written. The engine reports the first of consecutive errors.
    fn append(&mut self, bytes: &[u8]) -> Result<(), StorageError>;

    /// Atomically replaces the whole log with `bytes`, which is usually empty.
    ///
    /// # Errors
    ///
    /// If the log may still have its old content.
    fn replace(&mut self, bytes: &[u8]) -> Result<(), StorageError>;
}

/// Stores this device's last save where a sync cannot overwrite it, with the replica id that the
/// device's counts are attributed to.
///
/// An engine merges every copy when it is built. It writes a new one before each write of the save,
/// and then removes those that the new one includes. Only one engine at a time may use it.
pub trait LocalCopies: Send + 'static {
    /// Lists the copies, including any that a sync has brought from other devices.
    ///
    /// # Errors
    ///
    /// If the list may be incomplete. The engine is then not built.
    fn list(&mut self) -> Result<Vec<LocalCopy>, StorageError>;

    /// Reads the copy `name`, or returns `None` if it no longer exists.
    ///
    /// # Errors
    ///
    /// If it cannot be read. The engine reports that, and leaves the copy.
    fn read(&mut self, name: &str) -> Result<Option<Vec<u8>>, StorageError>;

    /// Durably stores `save` and `replica` under a name that no other content has had, and returns
    /// that name.
    ///
    /// # Errors
    ///
    /// If it was not stored. The engine still writes the save, and retries.
    fn write(&mut self, replica: Option<u64>, save: &[u8]) -> Result<String, StorageError>;

    /// Removes the copy `name`, if it exists.
    ///
    /// # Errors
    ///
    /// If it may still exist. The engine retries.
    fn remove(&mut self, name: &str) -> Result<(), StorageError>;
}

/// One element of [`LocalCopies::list`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocalCopy {
    pub(crate) name: String,
    pub(crate) replica: Option<u64>,
}

impl LocalCopy {
    /// `replica` is what [`write`](LocalCopies::write) was given. It must be `None` unless the copy
    /// is the original, since two devices that continue one replica lose counts.
    pub fn new(name: impl Into<String>, replica: Option<u64>) -> Self {
        Self { name: name.into(), replica }
    }
}

/// A weak handle through which a [`Storage`] requests a write of its engine's unsaved changes.
#[derive(Clone)]
pub struct Flusher(pub(crate) Arc<dyn Fn(FlusherRequest) + Send + Sync>);

pub(crate) enum FlusherRequest {
    Save(SavePriority),
    Report(Problem),
}

impl Flusher {
    /// Writes now. A failure goes to the error hook. Do not call it from the storage's own methods.
    pub fn flush(&self) {
        self.0(FlusherRequest::Save(SavePriority::None));
    }

    /// As [`flush`](Self::flush), but writes even with no change. Use it after a lost write.
    pub fn rewrite(&self) {
        self.0(FlusherRequest::Save(SavePriority::Immediate));
    }

    /// Queues `error` for the error hook, which gets it as [`Problem::Integration`] at the engine's
    /// next call. The storage's own methods may call this.
    pub fn report(&self, error: impl Into<BoxError>) {
        self.0(FlusherRequest::Report(Problem::Integration(error.into())));
    }
}

opaque_debug!(Flusher);

/// Stores saves in memory, for tests. Clones share them, and two engines on one key merge.
#[derive(Clone, Debug, Default)]
pub struct MemoryStorage {
    saves: Arc<Mutex<BTreeMap<String, Arc<[u8]>>>>,
    /// The bytes that this clone last read or wrote, by key.
    last_bytes: BTreeMap<String, Arc<[u8]>>,
}

impl MemoryStorage {
    /// Creates an empty storage.
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns the save for `key`.
    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        lock(&self.saves).get(key).map(|save| save.to_vec())
    }

    /// Stores `save` under `key`, with no conflict check.
    pub fn insert(&self, key: &str, save: impl AsRef<[u8]>) {
        lock(&self.saves).insert(key.to_owned(), save.as_ref().into());
    }
}

impl Storage for MemoryStorage {
    fn read(&mut self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        let save = lock(&self.saves).get(key).cloned();
        self.last_bytes.extend(save.clone().map(|save| (key.to_owned(), save)));
        Ok(save.map(|save| save.to_vec()))
    }

    fn write(&mut self, key: &str, save: &[u8]) -> Result<(), StorageError> {
        let mut saves = lock(&self.saves);
        if saves.get(key) != self.last_bytes.get(key) {
            return Err(StorageError::Conflict);
        }
        let save = Arc::<[u8]>::from(save);
        saves.insert(key.to_owned(), Arc::clone(&save));
        self.last_bytes.insert(key.to_owned(), save);
        Ok(())
    }
}
