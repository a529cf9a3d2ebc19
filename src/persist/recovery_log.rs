//! The recovery log: the record that each action produces, and appending and truncating records.
//!
//! A record is one line: the hash of its JSON in hexadecimal, a space, and the JSON.

use std::io::{self, Write as _};
use std::mem;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;
use xxhash_rust::xxh3::xxh3_64;

use super::format::{CompletionFields, StoredSave};
use super::storage::{RecoveryLog, catch_as_error};
use crate::definition::{Reward, Scope};
use crate::reducer::{Action, Command, Effect};
use crate::save::merge::{Dot, InputKind, RecoveryInput};
use crate::save::{Completion, RewardKey, SaveData};
use crate::state::{Cursor, Player};
use crate::time::Day;
use crate::util::{SaveError, StorageError, json, lock};

/// A change that must survive a crash. Creating one under the lock is O(1).
pub(crate) enum LoggedChange {
    /// The entries that differ from `since`, with the owed rewards of `completions`.
    Delta {
        player: Box<Player>,
        since: Box<Cursor>,
        completions: Vec<(SmolStr, Completion)>,
    },
    Payment {
        id: SmolStr,
        reward_key: RewardKey,
        version: u32,
        at: Option<Dot>,
    },
    /// The whole state. After an import or a change of account, `replaces` is the version vector of
    /// the previous state.
    State {
        player: Box<Player>,
        replaces: Option<Vec<Dot>>,
    },
}

/// What to log for an action, if its save priority is `Immediate`.
pub(crate) enum LogScope {
    Delta,
    /// A delta only if it unlocks. The other save is in the storage, and the merge is about to be.
    Merge,
    Payment(SmolStr, RewardKey),
    /// See [`LoggedChange::State`].
    State {
        replaces: Option<Vec<Dot>>,
    },
}

impl LogScope {
    /// `player` is the state before `action`.
    pub fn new(action: &Action<'_>, player: &Player) -> Self {
        let is_delta = match action {
            Action::FoundInStorage(_) | Action::MergedInBackground(_) => return Self::Merge,
            Action::RewardPaid(lease) => {
                return Self::Payment(lease.owed.achievement_id.as_str().into(), lease.reward_key);
            }
            Action::Called(
                Command::Load(_) | Command::SetAccount(..) | Command::BeginGuestPlay(_),
            ) => {
                let replaces = Some(player.export_history().list_versions().collect());
                return Self::State { replaces };
            }
            Action::Called(Command::Merge(_) | Command::RestoreSlot(_)) => false,
            Action::Called(Command::Reset(id)) => player.snapshot().definition(id).is_some(),
            Action::Called(Command::ResetStat(id)) => player.snapshot().stat(id).is_some(),
            _ => true,
        };
        if is_delta { Self::Delta } else { Self::State { replaces: None } }
    }

    /// Returns the change of the action that produced `effects` and `player`. `since` is the last
    /// version that is stored or logged.
    pub fn into_change(
        self,
        effects: &[Effect],
        player: &Player,
        since: &Cursor,
    ) -> Option<LoggedChange> {
        let completions = Vec::from_iter(effects.iter().filter_map(|effect| match effect {
            Effect::Announce(unlocked, completion, _) => {
                Some((unlocked.achievement_id.as_str().into(), *completion))
            }
            _ => None,
        }));
        let (version, at) = (player.version(), player.get_last_dot());
        let replaces = match self {
            Self::Merge if completions.is_empty() => return None,
            Self::Payment(id, reward_key) => {
                return (!player.is_reward_owed(&id, reward_key))
                    .then_some(LoggedChange::Payment { id, reward_key, version, at });
            }
            Self::Delta | Self::Merge if player.is_descendant_of(since) && at.is_some() => {
                let (player, since) = (Box::new(player.clone()), Box::new(since.clone()));
                return Some(LoggedChange::Delta { player, since, completions });
            }
            Self::Delta | Self::Merge => None,
            Self::State { replaces } => replaces,
        };
        Some(LoggedChange::State { player: Box::new(player.clone()), replaces })
    }
}

/// One line of the log.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LogRecord {
    /// A save that this launch writes with this revision or a later one has the change.
    pub revision: u64,
    /// Whether a save existed. If it has since been deleted, the player has started over.
    pub follows_save: bool,
    /// The game's version.
    version: u32,
    /// A save that lists this dot has the change. Format 2 had none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Dot>,
    /// Saves that have nothing beyond this version vector were replaced, as by an import.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Vec<Dot>>,
    change: SerializedChange,
}

/// The serialised form of a [`LoggedChange`]. A nested save is a string, so that a save's limits
/// apply to parsing it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum SerializedChange {
    Delta(String),
    Everything(String),
    Paid {
        id: SmolStr,
        resets: u64,
        period: Option<Day>,
        number: Option<u64>,
        launch: Option<u64>,
        #[serde(default)]
        round: Option<u64>,
        position: u32,
    },
    /// The delta of format 2.
    Achievements {
        save: String,
    },
}

impl LogRecord {
    pub fn new(revision: u64, follows_save: bool, change: LoggedChange) -> Self {
        let (version, at, replaces, change) = match change {
            LoggedChange::Delta { player, since, completions } => {
                let json = player.to_delta(&since, &completions).to_json();
                (player.version(), player.get_last_dot(), None, SerializedChange::Delta(json))
            }
            LoggedChange::Payment { id, reward_key, version, at } => {
                let RewardKey { completion, position } = reward_key;
                let CompletionFields { resets, period, number, launch, round } = completion.into();
                let change =
                    SerializedChange::Paid { id, resets, period, number, launch, round, position };
                (version, at, None, change)
            }
            LoggedChange::State { player, replaces } => {
                let change = SerializedChange::Everything(player.to_save().to_json());
                (player.version(), player.get_last_dot(), replaces, change)
            }
        };
        Self { revision, follows_save, version, at, replaces, change }
    }

    /// Appends the record to `log`. The newline comes first, so that a truncated line cannot
    /// corrupt the next.
    pub fn write_to(&self, log: &mut Vec<u8>) {
        let json = json::to_string(self);
        write!(log, "\n{:016x} {json}", xxh3_64(json.as_bytes()))
            .expect("writing to memory cannot fail");
    }

    /// Returns the records of `log`, skipping truncated and corrupt ones.
    pub fn parse_all(log: &[u8]) -> impl Iterator<Item = Self> {
        log.split(|byte| *byte == b'\n').filter_map(|line| {
            let (hash, json) = str::from_utf8(line).ok()?.split_once(' ')?;
            if u64::from_str_radix(hash, 16) != Ok(xxh3_64(json.as_bytes())) {
                return None;
            }
            serde_json::from_str(json).ok()
        })
    }

    /// Returns the change as an input of a merge, and the dot that identifies it.
    pub fn to_input(&self) -> Result<(RecoveryInput, Option<Dot>), SaveError> {
        let read = |json: &str| StoredSave::from_json(json.as_bytes(), 0).map(|stored| stored.data);
        let get_writer = |dot: Option<Dot>| dot.map_or(0, |dot| dot.replica);
        let (kind, data, at) = match &self.change {
            SerializedChange::Delta(json) => {
                (InputKind::Delta(get_writer(self.at)), read(json)?, self.at)
            }
            SerializedChange::Everything(json) => (InputKind::Save, read(json)?, self.at),
            SerializedChange::Achievements { save } => {
                let data = read(save)?;
                let at = data.history.list_versions().next();
                (InputKind::DeltaWithoutTotals(get_writer(at)), data, at)
            }
            &SerializedChange::Paid { ref id, resets, period, number, launch, round, position } => {
                let completion = CompletionFields { resets, period, number, launch, round }.into();
                let mut data = SaveData { version: self.version, ..SaveData::default() };
                let owed = &mut data.entries.entry(id.clone()).or_default().owed;
                let reward =
                    Reward { kind: String::new(), params: Value::Null, scope: Scope::Profile };
                owed.insert(RewardKey { completion, position }, reward);
                (InputKind::Payment, data, self.at)
            }
        };
        Ok((RecoveryInput { kind, data }, at))
    }
}

/// The size above which a log with unsaved records is rewritten, as under continuous unlocks.
const REWRITE_THRESHOLD_BYTES: usize = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("its recovery log cannot be {operation}: {source}")]
struct RecoveryLogError {
    operation: &'static str,
    source: StorageError,
}

pub(crate) struct RecoveryLogWriter {
    /// Changes with their revisions. The store's lock is held to add one, so they are in order.
    queue: Mutex<Vec<(u64, LoggedChange)>>,
    /// `None` once closed.
    open: Mutex<Option<OpenLog>>,
    /// The save's location, for error messages.
    location: String,
}

struct OpenLog {
    log: Box<dyn RecoveryLog>,
    /// The revision of the stored save, if there is one.
    saved_revision: Option<u64>,
    /// The revision of the last record.
    last_revision: u64,
    byte_count: usize,
    is_failing: bool,
    /// Records that this engine has not merged, and so must keep.
    retained: Vec<u8>,
}

impl RecoveryLogWriter {
    /// `byte_count` is the size of `log`. The next save will include all its changes except the
    /// records in `retained`.
    pub fn new(
        log: Box<dyn RecoveryLog>,
        byte_count: usize,
        retained: Vec<u8>,
        has_save: bool,
        location: String,
    ) -> Self {
        let open = OpenLog {
            log,
            saved_revision: has_save.then_some(0),
            last_revision: 0,
            byte_count,
            is_failing: false,
            retained,
        };
        Self { queue: Mutex::default(), open: Mutex::new(Some(open)), location }
    }

    pub fn queue(&self, revision: u64, change: LoggedChange) {
        lock(&self.queue).push((revision, change));
    }

    /// Appends the queued changes. Only the first of consecutive failures is returned.
    pub fn write_queued(&self) -> Result<(), SaveError> {
        let mut open = lock(&self.open);
        let queued = mem::take(&mut *lock(&self.queue));
        let Some(open) = &mut *open else { return Ok(()) };
        let mut lines = Vec::new();
        for (revision, change) in queued {
            if Some(revision) > open.saved_revision {
                LogRecord::new(revision, open.saved_revision.is_some(), change)
                    .write_to(&mut lines);
                open.last_revision = revision;
            }
        }
        if lines.is_empty() {
            return Ok(());
        }
        open.byte_count = open.byte_count.saturating_add(lines.len());
        let result = catch_as_error("the recovery log", || open.log.append(&lines));
        let was_failing = mem::replace(&mut open.is_failing, result.is_err());
        match result {
            Err(cause) if !was_failing => Err(self.describe_failure("written", cause)),
            _ => Ok(()),
        }
    }

    /// Removes the records that the stored save of `revision` includes. Any that remain after a
    /// failure are harmless, since recovery skips them.
    pub fn truncate_up_to(&self, revision: u64) -> Result<(), SaveError> {
        let Some(open) = &mut *lock(&self.open) else { return Ok(()) };
        open.saved_revision = Some(revision);
        let result = catch_as_error("the recovery log", || open.truncate(revision));
        match result {
            Err(cause) if !mem::replace(&mut open.is_failing, true) => {
                Err(self.describe_failure("shortened", cause))
            }
            _ => Ok(()),
        }
    }

    fn describe_failure(&self, operation: &'static str, cause: StorageError) -> SaveError {
        let cause = io::Error::other(RecoveryLogError { operation, source: cause });
        SaveError::Storage { place: self.location.clone(), cause: cause.into() }
    }

    pub fn close(&self) {
        // The binding drops the log after the lock is released.
        let _log = lock(&self.open).take();
    }
}

impl OpenLog {
    fn truncate(&mut self, saved_revision: u64) -> Result<(), StorageError> {
        let has_unsaved = self.last_revision > saved_revision;
        if self.byte_count == 0 || (has_unsaved && self.byte_count < REWRITE_THRESHOLD_BYTES) {
            return Ok(());
        }
        let mut unsaved = self.retained.clone();
        if has_unsaved {
            for record in
                LogRecord::parse_all(&self.log.read()?).filter(|r| r.revision > saved_revision)
            {
                record.write_to(&mut unsaved);
            }
        }
        self.log.replace(&unsaved)?;
        self.byte_count = unsaved.len() - self.retained.len();
        Ok(())
    }
}
