//! [`FileStorage`]: one file per key, with a backup and a lock file.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt::Write as _;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::disk::{self, BACKUP_SUFFIX, append_suffix, find_free_path, read};
use super::sidecars::{CopyFiles, LogFiles, NEW_COPY_SUFFIX, NEW_LOG_SUFFIX};
use super::{LocalCopies, RecoveryLog, Storage};
use crate::util::StorageError;

/// Stores each save in a file that is replaced atomically and synced, with the last one as a backup.
///
/// A save is locked from its first use until the storage is dropped or its engine disposed, and a
/// second engine or process gets [`StorageError::InUse`]. An external write in that time, such as
/// by a cloud sync, is a [conflict](StorageError::Conflict), which an engine merges.
///
/// An unlock is recorded in a [`RecoveryLog`] until the save contains it. [`LocalCopies`] preserve
/// this device's progress if a sync replaces the save between launches.
///
/// On Windows, an operation on a file that a virus scanner or a sync client has locked is retried
/// for about 2 seconds.
#[derive(Debug)]
pub struct FileStorage {
    location: SaveLocation,
    lock_timeout: Duration,
    open_saves: BTreeMap<PathBuf, OpenSave>,
}

#[derive(Debug)]
enum SaveLocation {
    Directory(PathBuf),
    File(PathBuf),
}

#[derive(Debug)]
struct OpenSave {
    _lock: SaveLock,
    /// The bytes last read or written. The next write makes them the backup, unless `is_damaged`.
    last_bytes: Option<Vec<u8>>,
    is_damaged: bool,
}

impl FileStorage {
    /// Stores saves in `directory`, which is created if needed. Each key has its own portable file
    /// name: `overworld:achievements` is `overworld+achievements.json`. A key of any length works,
    /// since an overlong name is truncated and ends in a hash of the key.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self::from_location(SaveLocation::Directory(to_absolute(directory.into())))
    }

    /// Stores the save in `file`, regardless of its key.
    pub fn at(file: impl Into<PathBuf>) -> Self {
        Self::from_location(SaveLocation::File(to_absolute(file.into())))
    }

    /// Waits up to `timeout` for another engine or process to close the save, before failing with
    /// [`StorageError::InUse`]. The default is zero, and [`Duration::MAX`] waits indefinitely.
    ///
    /// Use it for a program that may run several times at once, such as a command-line game.
    #[must_use]
    pub fn wait_for_lock(self, timeout: Duration) -> Self {
        Self { lock_timeout: timeout, ..self }
    }

    /// Returns the path of the file for `key`.
    pub fn path(&self, key: &str) -> PathBuf {
        match &self.location {
            SaveLocation::Directory(directory) => directory.join(encode_file_name(key)),
            SaveLocation::File(file) => file.clone(),
        }
    }

    fn from_location(location: SaveLocation) -> Self {
        Self { location, lock_timeout: Duration::ZERO, open_saves: BTreeMap::new() }
    }

    /// Returns the path and cached state for `key`. The first call acquires the lock.
    fn open_save(&mut self, key: &str) -> Result<(PathBuf, &mut OpenSave), StorageError> {
        let path = self.path(key);
        if path.file_name().is_none_or(|name| name.len() > MAX_FILE_NAME_BYTES) {
            let reason = format!("its file name must be 1 to {MAX_FILE_NAME_BYTES} bytes");
            return Err(io::Error::new(ErrorKind::InvalidFilename, reason).into());
        }
        let save = match self.open_saves.entry(path.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let lock = SaveLock::acquire(&path, self.lock_timeout)?;
                entry.insert(OpenSave { _lock: lock, last_bytes: None, is_damaged: false })
            }
        };
        Ok((path, save))
    }
}

/// Makes the path absolute, so that a later change of working directory does not move the save.
fn to_absolute(path: PathBuf) -> PathBuf {
    std::path::absolute(&path).unwrap_or(path)
}

/// Renames the backup of the save at `path` to `{path}.orphan-{n}`, and returns the new path.
fn archive_backup(path: &Path) -> io::Result<PathBuf> {
    let orphan = find_free_path(path, "orphan", None)?;
    disk::retry_while_locked(|| fs::rename(append_suffix(path, BACKUP_SUFFIX), &orphan))?;
    Ok(orphan)
}

fn write_backup(path: &Path, bytes: &[u8]) -> io::Result<()> {
    disk::replace_atomically(&append_suffix(path, BACKUP_SUFFIX), bytes)
        .map_err(|error| add_context("it is written, but not its backup", error))
}

fn add_context(context: &str, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{context}: {error}"))
}

impl Storage for FileStorage {
    fn read(&mut self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        let (path, save) = self.open_save(key)?;
        (save.last_bytes, save.is_damaged) = (read(&path)?, false);
        Ok(save.last_bytes.clone())
    }

    fn write(&mut self, key: &str, bytes: &[u8]) -> Result<(), StorageError> {
        let (path, save) = self.open_save(key)?;
        match read(&path)? {
            Some(stored) if save.last_bytes.as_ref() != Some(&stored) => {
                return Err(StorageError::Conflict);
            }
            Some(_) => {}
            None => {
                disk::create_parent(&path)?;
                // Deleting the save resets the player, possibly by accident, so archive the backup.
                if save.last_bytes.is_none() && append_suffix(&path, BACKUP_SUFFIX).try_exists()? {
                    archive_backup(&path)?;
                }
            }
        }
        disk::replace_atomically(&path, bytes)?;
        let was_damaged = std::mem::take(&mut save.is_damaged);
        let previous = save.last_bytes.replace(bytes.to_vec()).filter(|_| !was_damaged);
        if let Some(previous) = previous {
            write_backup(&path, &previous)?;
        }
        Ok(())
    }

    fn read_backup(&mut self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        let backup = read(&append_suffix(&self.open_save(key)?.0, BACKUP_SUFFIX));
        Ok(backup.map_err(|error| add_context("its backup cannot be read", error))?)
    }

    /// Copies rather than moves, so that a crash before the next write recovers the same way.
    fn set_aside(&mut self, key: &str, damaged: &[u8]) -> Result<String, StorageError> {
        let (path, save) = self.open_save(key)?;
        save.is_damaged = true;
        let destination = find_free_path(&path, "damaged", Some(damaged))?;
        disk::replace_atomically(&destination, damaged)?;
        Ok(destination.display().to_string())
    }

    fn set_backup_aside(&mut self, key: &str, _: &[u8]) -> Result<String, StorageError> {
        Ok(archive_backup(&self.open_save(key)?.0)?.display().to_string())
    }

    fn refresh_backup(&mut self, key: &str) -> Result<(), StorageError> {
        let (path, save) = self.open_save(key)?;
        if let Some(bytes) = save.last_bytes.as_ref().filter(|_| !save.is_damaged) {
            disk::create_parent(&path)?;
            write_backup(&path, bytes)?;
        }
        Ok(())
    }

    fn recovery_log(&mut self, key: &str) -> Result<Option<Box<dyn RecoveryLog>>, StorageError> {
        Ok(Some(Box::new(LogFiles::for_save(&self.open_save(key)?.0))))
    }

    fn local_copies(&mut self, key: &str) -> Result<Option<Box<dyn LocalCopies>>, StorageError> {
        Ok(Some(Box::new(CopyFiles::for_save(&self.open_save(key)?.0))))
    }

    fn describe(&self, key: &str) -> String {
        self.path(key).display().to_string()
    }
}

/// The interval between `try_lock` calls. A blocking `lock` has no timeout.
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// An exclusive lock on `{save}.lock`. A lock on the save would stay on the replaced file.
#[derive(Debug)]
struct SaveLock(File);

impl SaveLock {
    /// Locks the save, waiting up to `timeout` for another holder to release it.
    fn acquire(save: &Path, timeout: Duration) -> Result<Self, StorageError> {
        disk::create_parent(save)?;
        let path = append_suffix(save, ".lock");
        let file = disk::retry_while_locked(|| {
            File::options().write(true).create(true).truncate(false).open(&path)
        })?;
        let started = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) if started.elapsed() < timeout => {
                    std::thread::sleep(LOCK_POLL_INTERVAL);
                }
                Err(TryLockError::WouldBlock) => return Err(StorageError::InUse),
                // Mounts without locks differ in the error: `ENOLCK`, `ENOSYS`, `EINVAL` and more.
                // A second writer is then detected as a conflict.
                Err(TryLockError::Error(_)) => break,
            }
        }
        // The lock file has length 1 while in use, so a non-empty one indicates a crash. If
        // `set_len` fails, a crash cannot be ruled out.
        if file.metadata()?.len() > 0 || file.set_len(1).is_err() {
            disk::remove_temporary_files(save);
            for suffix in [NEW_COPY_SUFFIX, NEW_LOG_SUFFIX] {
                let _ = disk::remove(&append_suffix(save, suffix));
            }
        }
        Ok(Self(file))
    }
}

impl Drop for SaveLock {
    fn drop(&mut self) {
        let _ = self.0.set_len(0);
        // Closing is not enough while a child process that is being started shares the descriptor.
        let _ = self.0.unlock();
    }
}

/// The maximum length of a file name. With suffixes it stays within the file systems' 255 bytes.
const MAX_FILE_NAME_BYTES: usize = 200;
/// The length to which an overlong name is truncated, so that the file stays recognisable.
const NAME_PREFIX_BYTES: usize = 64;
const EXTENSION: &str = ".json";

/// Returns a file name that is unique to `key`, also on case-insensitive file systems, and is valid
/// on Linux, macOS and Windows.
fn encode_file_name(key: &str) -> String {
    let stem = key.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_device = matches!(stem, "con" | "prn" | "aux" | "nul" | "com" | "lpt");
    let mut name = String::new();
    for byte in key.bytes() {
        match byte {
            b':' => name.push('+'),
            b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' if !is_device => name.push(byte.into()),
            _ => write!(name, "%{byte:02X}").expect("writing to a string cannot fail"),
        }
    }
    if name.len() + EXTENSION.len() > MAX_FILE_NAME_BYTES {
        // A `~` in a key is percent-encoded, so no short key has a name of this form.
        name = format!("{}~{}", &name[..NAME_PREFIX_BYTES], sha1_smol::Sha1::from(key).digest());
    }
    name + EXTENSION
}
