//! The reducer's input and output.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::background_merge::MergeFork;
use crate::catalog::{Catalog, Matches};
use crate::definition::{DefinitionError, Definitions};
use crate::save::merge::{RecoveryInput, Timestamp};
use crate::save::{Completion, RewardKey, SaveData};
use crate::state::{ReplicaIdentity, RewardLease, Unlocked};
use crate::util::Problem;
use crate::util::json::Amount;

/// Something that happened. The reducer derives what follows from it.
pub(crate) enum Action<'a> {
    /// Events matched rules of `catalog`. The definitions may have changed since.
    Matched {
        matches: &'a Matches,
        catalog: &'a Catalog,
        origin: Origin,
    },
    /// The game made a call.
    Called(Command),
    /// The game called `suspend` or `resume`.
    Suspended(bool),
    /// The engine was built on these inputs, which are to be merged.
    Started(Vec<RecoveryInput>, ReplicaIdentity),
    /// The rules have been offered the announcement of the completion at this timestamp.
    Announced(Timestamp),
    /// Another writer's save was found in the storage.
    FoundInStorage(Box<SaveData>),
    /// Such a save has been merged into a fork, which is to replace the state.
    MergedInBackground(Box<MergeFork>),
    /// A reward's handler succeeded.
    RewardPaid(&'a RewardLease),
    /// It is time to retry the automatic rewards that are still owed.
    RetryDue,
    /// A line of a log is about to be recorded or replayed, which first reads the calendar.
    LineBegan,
    /// A recording began, which changes nothing but may have read the clocks.
    RecordingBegan,
    Disposed,
}

impl Action<'_> {
    /// Returns `true` if its cost grows with the size of the state or of the definitions.
    pub fn is_slow(&self) -> bool {
        use Command::{Load, Merge, Register, Replace, RestoreSlot};
        matches!(
            self,
            Self::FoundInStorage(_)
                | Self::Called(Register(_) | Replace(_) | Load(_) | Merge(_) | RestoreSlot(_))
        )
    }

    /// Returns `true` if a callback past the recursion limit may not dispatch it. An action that
    /// only records what has been done is always accepted.
    pub fn is_rejectable(&self) -> bool {
        matches!(
            self,
            Self::Matched { origin: Origin::Game, .. } | Self::Called(_) | Self::Suspended(_)
        )
    }
}

/// Where an event comes from.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Game,
    /// It is this engine's own `achievement:unlocked`.
    Unlock {
        /// Whether it was earned with the help of an imported save.
        is_imported: bool,
        /// The timestamp of the completion, if the state holds it as uncounted.
        timestamp: Option<Timestamp>,
    },
}

/// The game's calls that change the saved state. Most are named after a method of the handle.
#[derive(Clone)]
pub(crate) enum Command {
    Unlock(SmolStr),
    /// Each id, with the time of its unlock if that is known.
    Adopt(Vec<(String, Option<u64>)>),
    /// A platform, and the account on it.
    SetAccount(SmolStr, SmolStr),
    /// A sync has found that another account is playing on this save.
    BeginGuestPlay(Box<Guest>),
    /// A sync has read what the platform has.
    ReadBack(Box<PlatformState>),
    Advance(SmolStr, f64),
    AdvanceTo(SmolStr, f64),
    SetProgress(SmolStr, f64),
    SetStat(SmolStr, f64),
    Reset(SmolStr),
    ResetStat(SmolStr),
    Reroll(SmolStr),
    Disqualify(SmolStr),
    /// `lift_disqualification` with its reason, or `requalify`.
    Requalify(Option<SmolStr>),
    /// `pump` or `grant_rewards`: the day may have changed, and time limits may have expired.
    Pump,
    Register(Box<Definitions>),
    Replace(Box<Definitions>),
    /// `import`, or with a new player's state `reset_all`.
    Load(Box<SaveData>),
    Merge(Box<SaveData>),
    RestoreSlot(Box<SaveData>),
}

/// An account that plays on another's save, and the ids that it has changed so far.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Guest {
    /// As `platform:id`.
    pub owner: SmolStr,
    /// Those that were locked before it played.
    pub unlocks: Vec<SmolStr>,
    pub achievements: Vec<SmolStr>,
    pub stats: Vec<SmolStr>,
}

/// What a platform has, by the engine's ids.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PlatformState {
    /// Each unlock, with its time if that is known.
    pub unlocks: Vec<(SmolStr, Option<u64>)>,
    /// The progress of locked achievements.
    pub achievements: Vec<(SmolStr, Amount)>,
    pub stats: Vec<(SmolStr, Amount)>,
}

/// What the reducer returns for each action.
pub(crate) struct Outcome {
    pub priority: SavePriority,
    pub result: CommandResult,
    /// State that the action has replaced or rejected, to drop with no lock held.
    pub discarded: Option<Box<MergeFork>>,
}

impl From<CommandResult> for Outcome {
    fn from(result: CommandResult) -> Self {
        Self { priority: SavePriority::None, result, discarded: None }
    }
}

/// Whether an action applied to anything, or why it was rejected.
pub(crate) type CommandResult = Result<bool, CommandError>;

pub(crate) enum CommandError {
    Disposed,
    /// It came from a callback past the recursion limit.
    RecursionLimit,
    Invalid(DefinitionError),
}

impl From<DefinitionError> for CommandError {
    fn from(error: DefinitionError) -> Self {
        Self::Invalid(error)
    }
}

/// How soon the state should be saved.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
// As a byte it is read back with its neighbours, which stalls the processor at each change.
#[repr(u32)]
pub(crate) enum SavePriority {
    /// There is nothing to save.
    #[default]
    None,
    /// After progress.
    Deferred,
    /// After an unlock, a payment or a reset.
    Immediate,
}

/// Work that an action leaves for when the lock is released and the subscribers have been notified.
pub(crate) enum Effect {
    /// Pay this unlock's automatic rewards, and then announce it. It has a timestamp if the state
    /// holds it as uncounted.
    Announce(Unlocked, Completion, Option<Timestamp>),
    /// Have the rules count an announcement that a loaded save had left uncounted.
    CountAnnouncement(Unlocked, Timestamp),
    /// Retry the payment of these rewards.
    Retry(Vec<(SmolStr, RewardKey)>),
    /// Call the error hook.
    Report(Problem),
    /// Write the recovery log or the recording.
    Run(Box<dyn FnOnce() + Send>),
    /// Tell the bus that the disposed engine has made its last announcement.
    EndReaders,
}
