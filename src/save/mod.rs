//! A player's state outside an engine: its contents, its migration to new definitions, and its
//! merge with another replica's. The module has no side effects.

mod breakdown;
mod completion;
mod data;
pub(crate) mod merge;
mod migration;
mod pools;
mod provenance;

pub(crate) use breakdown::Breakdown;
pub(crate) use completion::{
    Completion, CompletionId, Repeats, RewardKey, RewardsByKey, Unlock, is_for_slot,
};
pub use data::SaveData;
pub(crate) use data::{
    ById, DisqualifiedPlay, EntryKind, SavedAchievement, SavedStat, UncountedAnnouncement,
};
pub(crate) use migration::{MigrationContext, find_stat_reference, migrate};
pub(crate) use pools::{SavedPools, Selection, SelectionKey};
pub(crate) use provenance::{Mark, Owner, Part, Provenance, format_owner};
