//! One player's state. A `Player` holds all that is saved, and a [`Snapshot`] is the part that UIs
//! read. Only the reducer changes either.

mod changes;
mod details;
mod eligibility;
mod export;
mod milestones;
mod player;
mod pools;
mod queries;
mod refresh;
mod replica;
mod rewards;
mod rows;
mod snapshot;

pub use details::DetailedSnapshot;
pub(crate) use eligibility::BaselineIndex;
pub(crate) use export::Cursor;
pub use milestones::{Milestone, Milestones, ProgressChange};
pub(crate) use player::{Player, SharedState};
pub use pools::PoolEntry;
pub(crate) use pools::{PoolState, PoolStates};
pub(crate) use queries::to_locked_fraction;
pub use queries::{Progress, Totals, Unlocked};
pub(crate) use refresh::increment;
pub(crate) use replica::{LocalReplica, ReplicaIdentity, get_entry_kind, to_entry_index};
pub(crate) use rewards::{Payments, RewardLease, RewardOutbox};
#[cfg(all(feature = "fluent", feature = "tools"))]
pub(crate) use rows::Arguments;
pub use rows::{Argument, Entry, Restriction, Row, StatEntry, StatRow};
pub(crate) use snapshot::AchievementStatus;
pub use snapshot::Snapshot;
