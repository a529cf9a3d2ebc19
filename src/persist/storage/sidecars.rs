//! The local copies and the recovery log, as files in the save's directory.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::{LocalCopies, LocalCopy, RecoveryLog, disk};
use crate::util::StorageError;

const COPY_SUFFIX: &str = ".copy";
/// The suffix of a new copy until its identity is known.
pub(super) const NEW_COPY_SUFFIX: &str = ".copy-new";

/// Local copies, named `{save}.{replica}-{content}-{identity}.copy`.
///
/// `content` is a hash of the bytes, so a sync can only overwrite a copy with itself. `identity` is
/// a hash of the file's inode, creation time and directory. A file that has been copied no longer
/// matches it, so no second device continues the same replica.
pub(crate) struct CopyFiles {
    save: PathBuf,
}

impl CopyFiles {
    pub fn for_save(save: &Path) -> Self {
        Self { save: save.to_owned() }
    }

    /// Parses the name of the copy at `path`. It has a replica only if this device wrote it.
    fn parse_copy(path: &Path, infix: &str) -> Option<LocalCopy> {
        let numbers = Vec::from_iter(infix.split('-').map(|hex| u64::from_str_radix(hex, 16).ok()));
        let [Some(replica), Some(_), Some(identity)] = numbers[..] else { return None };
        let is_local = replica != 0 && hash_identity(path).ok().map(u64::from) == Some(identity);
        Some(LocalCopy::new(path.file_name()?.to_str()?, is_local.then_some(replica)))
    }
}

fn hash_identity(path: &Path) -> io::Result<u32> {
    let metadata = path.metadata()?;
    // An inode number alone can be reused by a file that is restored from a backup.
    let created = metadata.created().or_else(|_| metadata.modified())?;
    let created = created.duration_since(std::time::UNIX_EPOCH).unwrap_or_default();
    let mut bytes = path.parent().unwrap_or(path).as_os_str().as_encoded_bytes().to_vec();
    bytes.extend(created.as_nanos().to_le_bytes());
    // The device number is left out, since it can change with each boot.
    bytes.extend(u128::to_le_bytes(match file_id::get_file_id(path)? {
        file_id::FileId::Inode { inode_number, .. } => inode_number.into(),
        file_id::FileId::LowRes { file_index, .. } => file_index.into(),
        file_id::FileId::HighRes { file_id, .. } => file_id,
    }));
    Ok(xxh3_64(&bytes) as u32)
}

impl LocalCopies for CopyFiles {
    fn list(&mut self) -> Result<Vec<LocalCopy>, StorageError> {
        let files = disk::list_siblings(&self.save, COPY_SUFFIX)?;
        Ok(files.iter().filter_map(|(path, infix)| Self::parse_copy(path, infix)).collect())
    }

    fn read(&mut self, name: &str) -> Result<Option<Vec<u8>>, StorageError> {
        Ok(disk::read(&self.save.with_file_name(name))?)
    }

    fn write(&mut self, replica: Option<u64>, save: &[u8]) -> Result<String, StorageError> {
        let temporary = disk::append_suffix(&self.save, NEW_COPY_SUFFIX);
        disk::create_parent(&temporary)?;
        disk::replace_atomically(&temporary, save)?;
        // Where files have no identity, each launch is a new replica.
        let identity = hash_identity(&temporary).unwrap_or(0);
        let (replica, content) = (replica.unwrap_or(0), xxh3_64(save) as u32);
        let path = disk::append_suffix(
            &self.save,
            &format!(".{replica:012x}-{content:08x}-{identity:08x}{COPY_SUFFIX}"),
        );
        disk::retry_while_locked(|| fs::rename(&temporary, &path))
            .inspect_err(|_| _ = fs::remove_file(&temporary))?;
        Ok(path.file_name().unwrap_or_default().to_string_lossy().into_owned())
    }

    fn remove(&mut self, name: &str) -> Result<(), StorageError> {
        Ok(disk::remove(&self.save.with_file_name(name))?)
    }
}

const LOG_SUFFIX: &str = ".recent";
/// The suffix of the temporary file for a log rewrite.
pub(super) const NEW_LOG_SUFFIX: &str = ".recent-new";

/// The recovery log, in files named `{save}.{random}.recent`. They are never fsynced, and exist
/// only while they contain records.
///
/// Each launch appends to its own file, which a sync of the directory cannot overwrite.
pub(crate) struct LogFiles {
    save: PathBuf,
    /// The files of earlier launches with their lengths, as of the first read.
    earlier_files: Option<Vec<(PathBuf, u64)>>,
    path: PathBuf,
    /// Open from the first append until the log is replaced.
    file: Option<File>,
}

fn create_log_path(save: &Path) -> PathBuf {
    disk::append_suffix(save, &format!(".{:016x}{LOG_SUFFIX}", RandomState::new().hash_one(())))
}

fn get_file_length(path: &Path) -> u64 {
    path.metadata().map_or(0, |metadata| metadata.len())
}

impl LogFiles {
    pub fn for_save(save: &Path) -> Self {
        Self { save: save.to_owned(), earlier_files: None, path: create_log_path(save), file: None }
    }

    /// Returns the files that hold the log, with this launch's last. A file that a sync has
    /// extended since the first read is left for the next launch.
    fn list_files(&mut self) -> io::Result<Vec<PathBuf>> {
        if self.earlier_files.is_none() {
            let files = disk::list_siblings(&self.save, LOG_SUFFIX)?.into_iter();
            // The log of format 2 has no infix.
            let logs =
                files.filter(|(_, infix)| infix.bytes().all(|byte| byte.is_ascii_hexdigit()));
            let others = logs.filter(|(path, _)| *path != self.path);
            self.earlier_files =
                Some(others.map(|(path, _)| (path.clone(), get_file_length(&path))).collect());
        }
        let earlier_files = self.earlier_files.iter().flatten();
        let unchanged = earlier_files.filter(|(path, length)| get_file_length(path) <= *length);
        Ok(unchanged.map(|(path, _)| path).chain([&self.path]).cloned().collect())
    }
}

impl RecoveryLog for LogFiles {
    fn read(&mut self) -> Result<Vec<u8>, StorageError> {
        let mut log = Vec::new();
        for path in self.list_files()? {
            // A line break makes an empty file count as content, so that it is removed too.
            log.extend(
                disk::read(&path)?.into_iter().flat_map(|bytes| bytes.into_iter().chain(*b"\n")),
            );
        }
        Ok(log)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), StorageError> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => {
                disk::create_parent(&self.path)?;
                closed.insert(File::options().append(true).create(true).open(&self.path)?)
            }
        };
        Ok(file.write_all(bytes)?)
    }

    fn replace(&mut self, bytes: &[u8]) -> Result<(), StorageError> {
        let (obsolete, path) = (self.list_files()?, create_log_path(&self.save));
        if !bytes.is_empty() {
            let temporary = disk::append_suffix(&self.save, NEW_LOG_SUFFIX);
            fs::write(&temporary, bytes)
                .and_then(|()| fs::rename(&temporary, &path))
                .inspect_err(|_| _ = fs::remove_file(&temporary))?;
        }
        (self.file, self.path) = (None, path);
        self.earlier_files = Some(obsolete.iter().map(|path| (path.clone(), u64::MAX)).collect());
        obsolete.iter().try_for_each(|path| disk::remove(path))?;
        self.earlier_files = Some(Vec::new());
        Ok(())
    }
}
