//! Persistence: the save format, the recovery log and storage backends.

mod format;
mod loader;
mod recovery_log;
mod saver;
mod settings;
mod storage;
mod timer;

pub(crate) use format::StoredSave;
pub(crate) use loader::LoadedSave;
pub(crate) use recovery_log::{LogScope, LoggedChange};
pub(crate) use saver::{SaveRequest, Saver};
pub use settings::Persist;
pub(crate) use settings::Versions;
pub(crate) use storage::FlusherRequest;
#[cfg(all(feature = "tools", not(target_family = "wasm")))]
pub(crate) use storage::disk::{BACKUP_SUFFIX, append_suffix, read as read_file};
#[cfg(not(target_family = "wasm"))]
pub use storage::file::FileStorage;
#[cfg(all(feature = "tools", not(target_family = "wasm")))]
pub(crate) use storage::sidecars::{CopyFiles, LogFiles};
pub use storage::{Flusher, LocalCopies, LocalCopy, MemoryStorage, RecoveryLog, Storage};
pub(crate) use timer::{Schedule, run_due_jobs, run_later};
