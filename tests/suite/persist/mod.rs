//! Autosave, storage and crash recovery.

mod autosave;
mod checksums;
mod crashes;
mod files;
pub mod processes;
mod recovery;
mod threads;
mod versions;
