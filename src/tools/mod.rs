//! Tools for achievement authors. The `laurels` command is a thin wrapper around them.
//!
//! | To | Use |
//! |---|---|
//! | validate and lint definitions | [`Check`], with the game's [`GameTypes`] |
//! | test an achievement | [`Playtest`] |
//! | replay a log, or explain why an achievement did not unlock | [`Replay`] |
//! | ask a running engine why events did not count | [`Inspector`] |
//! | read a save without modifying it | `inspect_save` |
//! | find missing translations | `check_translations`, with the `fluent` feature |
//! | write the files that a store imports | `Export`, with the `cli` feature |
//!
//! See `docs/tools.md`.

mod check;
mod explain;
#[cfg(feature = "cli")]
mod export;
mod playtest;
mod replay;
#[cfg(feature = "fluent")]
mod translation_check;
mod types;

pub use check::{Check, Report, check, check_with_log};
pub use explain::explanation::{Explanation, GuardTally, Obstacle, RuleTally};
pub use explain::live::Inspector;
#[cfg(feature = "cli")]
pub use export::{Export, ExportError, ExportFormat, Exported};
pub use playtest::Playtest;
#[cfg(not(target_family = "wasm"))]
pub use replay::save_file::{InspectedSave, ReplayError, inspect_save};
pub use replay::{Played, Replay};
#[cfg(feature = "fluent")]
pub use translation_check::check_translations;
pub use types::GameTypes;

pub use crate::journal::LogError;
pub use crate::util::text::Escaped;
