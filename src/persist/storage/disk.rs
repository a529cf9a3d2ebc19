//! File system primitives: bounded reads, atomic replacement and cleanup of temporary files.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write as _};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::sidecars::NEW_COPY_SUFFIX;
use crate::limits;
use crate::util::text;

/// The suffix of the backup's file name.
pub(crate) const BACKUP_SUFFIX: &str = ".bak";

/// The delays between attempts on a file that another process has locked, about 2 s in total.
const RETRY_DELAYS_MS: [u64; 10] = [5, 10, 20, 40, 80, 160, 320, 400, 500, 500];

/// The length of the random suffix of a temporary file's name.
const RANDOM_SUFFIX_LENGTH: usize = 6;

/// Retries `attempt` while another process has its file locked, as virus scanners, indexers and
/// sync clients do on Windows.
pub(super) fn retry_while_locked<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for delay in RETRY_DELAYS_MS {
        match attempt() {
            Err(error) if is_sharing_violation(&error) => {
                std::thread::sleep(Duration::from_millis(delay))
            }
            result => return result,
        }
    }
    attempt()
}

fn is_sharing_violation(error: &io::Error) -> bool {
    const ACCESS_DENIED: i32 = 5;
    const SHARING_VIOLATION: i32 = 32;
    const LOCK_VIOLATION: i32 = 33;
    const USER_MAPPED_FILE: i32 = 1224;
    cfg!(windows)
        && matches!(
            error.raw_os_error(),
            Some(ACCESS_DENIED | SHARING_VIOLATION | LOCK_VIOLATION | USER_MAPPED_FILE)
        )
}

/// Returns the content of `path`, or `None` if the file definitely does not exist.
pub(crate) fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match retry_while_locked(|| text::read_up_to(path, limits::SAVE_BYTES)) {
        // A dangling symlink, such as to an unmounted drive, is an error rather than a missing
        // save.
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => Ok(None),
        result => result.map(Some),
    }
}

/// Replaces the file's content atomically, and syncs it if the file system supports that.
pub(super) fn replace_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = resolve_symlink(path)?;
    let (temporary_path, file) = retry_while_locked(|| create_temporary_file(&path))?;
    write_and_close(file, &path, bytes)
        .and_then(|()| retry_while_locked(|| fs::rename(&temporary_path, &path)))
        .inspect_err(|_| _ = fs::remove_file(&temporary_path))?;
    // Windows cannot open a directory this way, and a directory may be writable but not readable.
    match path.parent().map(File::open) {
        Some(Ok(directory)) => sync_if_supported(&directory),
        _ => Ok(()),
    }
}

/// Returns the target if `path` is a symlink. Renaming over the link itself would move the save out
/// of the location that the player chose.
fn resolve_symlink(path: &Path) -> io::Result<PathBuf> {
    if path.is_symlink() { path.canonicalize() } else { Ok(path.into()) }
}

/// Creates `.{name}.{random suffix}` beside `path`. A fixed name would be shared by concurrent
/// writers on a file system without locks.
fn create_temporary_file(path: &Path) -> io::Result<(PathBuf, File)> {
    let name = path.file_name().unwrap_or_default().display();
    loop {
        let suffix = format!("{:016x}", RandomState::new().hash_one(()));
        let path = path.with_file_name(format!(".{name}.{suffix:.RANDOM_SUFFIX_LENGTH$}"));
        match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            result => return Ok((path, result?)),
        }
    }
}

/// Writes and closes `file`, which will replace `destination`. Some mounts cannot rename an open
/// file.
fn write_and_close(mut file: File, destination: &Path, bytes: &[u8]) -> io::Result<()> {
    if cfg!(unix)
        && let Ok(metadata) = destination.metadata()
    {
        // Both are best effort, since many mounts have one fixed owner and mode.
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, fchown};
            _ = fchown(&file, Some(metadata.uid()), Some(metadata.gid()));
        }
        _ = file.set_permissions(metadata.permissions());
    }
    file.write_all(bytes)?;
    sync_if_supported(&file)
}

fn sync_if_supported(file: &File) -> io::Result<()> {
    // The error of `F_FULLFSYNC` on an SMB share. It has no `ErrorKind`.
    const APPLE_ENOTSUP: i32 = 45;
    file.sync_all().or_else(|error| {
        let is_unsupported =
            matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidInput)
                || (cfg!(target_vendor = "apple") && error.raw_os_error() == Some(APPLE_ENOTSUP));
        if is_unsupported { Ok(()) } else { Err(error) }
    })
}

/// Removes a file, if it exists.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    match retry_while_locked(|| fs::remove_file(path)) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    }
}

/// Returns each file named `{save}{suffix}` or `{save}.{infix}{suffix}` with its infix, sorted.
pub(super) fn list_siblings(save: &Path, suffix: &str) -> io::Result<Vec<(PathBuf, String)>> {
    let directory =
        save.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    let save_name = save.file_name().unwrap_or_default().to_string_lossy();
    let mut siblings = Vec::new();
    for entry in fs::read_dir(directory)? {
        let name = entry?.file_name();
        let text = name.to_string_lossy();
        let infix = text.strip_prefix(&*save_name).and_then(|rest| rest.strip_suffix(suffix));
        if let Some(infix) =
            infix.and_then(|i| if i.is_empty() { Some(i) } else { i.strip_prefix('.') })
        {
            siblings.push((save.with_file_name(&name), infix.to_owned()));
        }
    }
    siblings.sort();
    Ok(siblings)
}

pub(super) fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Removes the temporary files that a killed process left while it replaced the save at `path`, its
/// backup, a local copy or a damaged copy.
pub(super) fn remove_temporary_files(path: &Path) {
    let target = resolve_symlink(path).ok().filter(|target| target != path);
    for path in [path].into_iter().chain(target.as_deref()) {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { continue };
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            if is_temporary_file(&entry.file_name().to_string_lossy(), &name.to_string_lossy()) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

/// Returns `true` if `file_name` is `.{save_name}{kind}.{random suffix}`, where `kind` is empty, the
/// backup's suffix, a new copy's or `.damaged-{n}`.
fn is_temporary_file(file_name: &str, save_name: &str) -> bool {
    let rest = file_name.strip_prefix('.').and_then(|rest| rest.strip_prefix(save_name));
    rest.and_then(|rest| rest.rsplit_once('.')).is_some_and(|(kind, suffix)| {
        (matches!(kind, "" | BACKUP_SUFFIX | NEW_COPY_SUFFIX) || kind.starts_with(".damaged-"))
            && suffix.len() == RANDOM_SUFFIX_LENGTH
            && suffix.bytes().all(|byte| byte.is_ascii_alphanumeric())
    })
}

pub(crate) fn append_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Returns the first `{path}.{label}-{n}` that does not exist or already contains `content`.
pub(super) fn find_free_path(
    path: &Path,
    label: &str,
    content: Option<&[u8]>,
) -> io::Result<PathBuf> {
    let mut number = 1;
    loop {
        let candidate = append_suffix(path, &format!(".{label}-{number}"));
        match read(&candidate)? {
            Some(existing) if Some(&existing[..]) != content => number += 1,
            _ => return Ok(candidate),
        }
    }
}
