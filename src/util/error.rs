//! The error types that several layers share, panic handling, and the error hook.

use std::any::Any;
use std::cell::Cell;
use std::fmt::Display;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::text::Escaped;

/// Any error from the game's own code.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The error from a [`Storage`](crate::Storage) operation.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StorageError {
    /// Another writer changed the save since this storage read it. The engine reads, merges and
    /// retries.
    #[error("another writer changed the save")]
    Conflict,
    /// Another engine or process has the save open.
    #[error("another engine or process is using it; close that one, or save under another name")]
    InUse,
    /// Any other failure, such as a full disk, a denied permission or a lost connection.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The error from reading, decoding or writing a save.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SaveError {
    /// The storage failed.
    #[error("cannot use the save {place:?}: {cause}")]
    Storage {
        /// The save's location.
        place: String,
        /// The storage's error.
        #[source]
        cause: StorageError,
    },
    /// The stored save is corrupt and has no valid backup. It was not modified.
    #[error(
        "the save {place:?} is damaged ({reason}) and has no good copy; restore it from a backup, \
         or use `Persist::start_fresh_if_damaged` to set it aside and start over"
    )]
    Damaged {
        /// The save's location.
        place: String,
        /// A description of the corruption.
        reason: String,
    },
    /// The bytes are not a save.
    #[error("not a valid save: {0}")]
    Invalid(String),
    /// The save is larger than [`limits::SAVE_BYTES`](crate::limits::SAVE_BYTES).
    #[error("the save is larger than the limit of {} MiB", crate::limits::SAVE_BYTES >> 20)]
    TooLarge,
    /// A newer release of this crate wrote the save.
    #[error("the save has format {found}, and this build reads up to {supported}; update the game")]
    NewerFormat {
        /// The save's format.
        found: u32,
        /// The newest format this build reads.
        supported: u32,
    },
    /// A newer version of the game wrote the save.
    #[error(
        "the save is from game version {found}, and this is version {current}; update the game"
    )]
    NewerVersion {
        /// The save's version.
        found: u32,
        /// This game's version.
        current: u32,
    },
    /// One of the game's migration steps failed.
    #[error("migrating the save to version {version} failed: {cause}")]
    Migration {
        /// The step's target version.
        version: u32,
        /// The step's error.
        #[source]
        cause: BoxError,
    },
    /// Opening the save would need more than [`limits::SAVE_MEMORY`](crate::limits::SAVE_MEMORY).
    #[error(
        "the save holds too many ids, members or keys to open within the limit of {} MiB of memory",
        crate::limits::SAVE_MEMORY >> 20
    )]
    TooComplex,
    /// During play, the stored save was replaced by that of another
    /// [account](crate::Achievements::set_account). It was neither merged nor overwritten.
    #[error(
        "the save now belongs to another account, and was left as it is; this launch's play is kept \
         beside it, and is merged when this account's save is back"
    )]
    OtherAccount,
    /// The engine was disposed, so its state is immutable.
    #[error("the engine was disposed, so nothing was loaded into it; build a new one")]
    Disposed,
    /// A callback made the call after its chain of callbacks had exceeded
    /// [`limits::CALLBACK_CHAIN`](crate::limits::CALLBACK_CHAIN). The call can be repeated once
    /// that chain has ended.
    #[error("callbacks have exceeded the recursion limit, so nothing was loaded")]
    RecursionLimit,
    /// The thread that writes saves could not be spawned. [`pump`](crate::Achievements::pump) tries
    /// again, and [`flush`](crate::Achievements::flush) needs no thread.
    #[error("cannot spawn a thread to write the save, so only `flush` writes it for now: {0}")]
    ThreadSpawn(#[source] io::Error),
}

/// An error that cannot be returned to a caller. See
/// [`Builder::on_error`](crate::Builder::on_error).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// A background save failed. The state in memory is intact, and the save will be retried.
    #[error(transparent)]
    Save(SaveError),
    /// The save was corrupt, and was moved to `kept_as`.
    #[error(
        "the save was damaged ({reason}) and is kept as {kept_as:?}; {}",
        if *from_backup { "its previous copy was loaded" } else { "progress starts over" }
    )]
    Recovered {
        /// A description of the corruption.
        reason: String,
        /// The new location of the corrupt save.
        kept_as: String,
        /// Whether the backup was loaded. If `false`, the game had opted to start with empty
        /// progress.
        from_backup: bool,
    },
    /// A reward has no handler. It stays owed.
    #[error(
        "{achievement:?} owes the reward {kind:?}, which has no handler; register one in `Effects`"
    )]
    UnknownReward {
        /// The achievement's id.
        achievement: String,
        /// The reward's `type`.
        kind: String,
    },
    /// A reward's handler failed, or its `params` did not deserialise. The reward stays owed.
    #[error("the reward {kind:?} of {achievement:?} was not paid: {cause}")]
    RewardFailed {
        /// The achievement's id.
        achievement: String,
        /// The reward's `type`.
        kind: String,
        /// The handler's or the deserialiser's error.
        #[source]
        cause: BoxError,
    },
    /// A condition is not registered, or its `params` did not deserialise. It fails even if
    /// negated.
    #[error("the condition {kind:?} cannot be asked: {reason}")]
    Condition {
        /// The condition's `type`.
        kind: String,
        /// The cause of the failure.
        reason: String,
    },
    /// A payload did not serialise, or did not deserialise as a listener's type.
    #[error("the payload of {event:?} cannot be used: {reason}")]
    Payload {
        /// The event's name.
        event: String,
        /// The cause of the failure.
        reason: String,
    },
    /// A call had no effect. It is reported once for each id.
    #[error("{call}({id:?}) did nothing: {reason}")]
    Call {
        /// The method's name.
        call: &'static str,
        /// The id argument.
        id: String,
        /// The cause, with the closest match if `id` is unknown.
        reason: String,
    },
    /// A rule ignored an event, because a required field is missing or has the wrong type. It is
    /// reported once for each rule.
    #[error("{id:?} cannot count the event {event:?}: {reason}")]
    Field {
        /// The id of the achievement or stat.
        id: String,
        /// The event's name.
        event: String,
        /// The field and its error.
        reason: String,
    },
    /// A patch changed a rule incompatibly, so some or all of its saved progress was reset.
    #[error("{id:?} starts over in whole or in part, because its rule now counts something else")]
    StartedOver {
        /// The id of the achievement or stat.
        id: String,
    },
    /// A [`Reader`](crate::Reader) has begun to drop events. It is reported once for each reader.
    #[error("a reader of {event:?} is full and drops its oldest events; read it every frame")]
    ReaderFull {
        /// The name of the event that exceeded the capacity.
        event: String,
    },
    /// A chain of callbacks exceeded the recursion limit and was stopped. The engine remains
    /// usable.
    #[error("{}", match event {
        Some(name) => format!("listeners of {name:?} kept emitting, and were cut off"),
        None => "subscribers or rewards kept causing one another, and were cut off".to_owned(),
    })]
    Runaway {
        /// The event, if the callbacks were its listeners.
        event: Option<String>,
    },
    /// A `by` exceeded [`limits::KEYS`](crate::limits::KEYS) keys. It is reported once.
    #[error(
        "the {} {id:?} has more than {} keys, so {}; use a `by` with fewer values",
        if *is_stat { "stat" } else { "achievement" },
        crate::limits::KEYS,
        if *is_stat { "new ones count only in its own value" } else { "those that matter least are dropped" }
    )]
    TooManyKeys {
        /// The id of the stat or achievement.
        id: String,
        /// Whether it is a stat.
        is_stat: bool,
    },
    /// One event exceeded [`limits::COMPLETIONS_PER_EVENT`](crate::limits::COMPLETIONS_PER_EVENT)
    /// completions of an `"always"` achievement, and its remaining amount was dropped.
    #[error(
        "one event completed {id:?} {} times, which is the limit, and its remaining amount of \
         {amount} was dropped; raise the rule's `count`, or split the event",
        crate::limits::COMPLETIONS_PER_EVENT
    )]
    SurplusDropped {
        /// The achievement's id.
        id: String,
        /// The amount that was not counted.
        amount: f64,
    },
    /// An integration failed, for example on an invalid edit of a hot-reloaded file.
    #[error(transparent)]
    Integration(BoxError),
    /// The game's code panicked. The other callbacks still ran.
    #[error("{during} panicked: {message}")]
    Panic {
        /// The kind of callback, such as `"a subscriber"`.
        during: &'static str,
        /// The panic's message.
        message: String,
    },
    /// The save is missing, although its backup exists. Progress starts empty.
    #[error(
        "the save is missing, so progress starts over; its backup is kept as {kept_as:?}, and \
         can be restored"
    )]
    SaveMissing {
        /// The new location of the backup.
        kept_as: String,
    },
    /// The save is older than its backup, as after restoring an old copy. The save was loaded.
    #[error(
        "the save is older than its backup; the save was loaded, and the backup is kept as \
         {kept_as:?}"
    )]
    SaveOlderThanBackup {
        /// The new location of the backup.
        kept_as: String,
    },
    /// The storage holds progress of a different [account](crate::Achievements::set_account) from
    /// the save's. It was not merged.
    #[error(
        "{kept_as:?} holds another account's play than the save, and was not merged; it is merged \
         when that account's save is back, or can be deleted"
    )]
    OtherAccount {
        /// The location of that progress.
        kept_as: String,
    },
    /// The stored save became corrupt while the engine ran. It is rewritten from memory.
    #[error(
        "the save was damaged during play ({reason}) and is kept as {kept_as:?}; it is written \
         again from memory"
    )]
    SaveDamagedInPlay {
        /// A description of the corruption.
        reason: String,
        /// The new location of the corrupt save.
        kept_as: String,
    },
}

/// Runs `call`, and converts a panic to [`Problem::Panic`].
pub(crate) fn catch_panic<R>(during: &'static str, call: impl FnOnce() -> R) -> Result<R, Problem> {
    #[cold]
    fn convert_panic(during: &'static str, panic: Box<dyn Any + Send>) -> Problem {
        let message = match panic.downcast::<String>() {
            Ok(text) => *text,
            Err(other) => other.downcast_ref::<&str>().unwrap_or(&"no message").to_string(),
        };
        Problem::Panic { during, message }
    }
    catch_unwind(AssertUnwindSafe(call)).map_err(|panic| convert_panic(during, panic))
}

/// Returns `true` if the problem was delivered to the game's hook.
type Hook = dyn Fn(&Problem) -> bool + Send + Sync;

/// Writes to `log`, or if no logger is installed, to standard error or the browser's console.
fn log_error(error: &dyn Display) {
    if log::max_level() != log::LevelFilter::Off {
        log::error!(target: "laurels", "{error}");
        return;
    }
    for line in error.to_string().lines() {
        print_error(&format!("laurels: {}", Escaped(line)));
    }
}

#[cfg(not(all(feature = "js", target_family = "wasm", target_os = "unknown")))]
fn print_error(line: &str) {
    use std::io::Write;
    // A failure to write to standard error cannot be reported.
    let _ = writeln!(std::io::stderr(), "{line}");
}

#[cfg(all(feature = "js", target_family = "wasm", target_os = "unknown"))]
#[wasm_bindgen::prelude::wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = console, js_name = error)]
    fn print_error(line: &str);
}

/// The error hook. With none set, problems go to [`log_error`].
#[derive(Clone, Default)]
pub(crate) struct Reporter(Option<Arc<Hook>>);

impl Reporter {
    pub fn new(hook: impl Fn(&Problem) + Send + Sync + 'static) -> Self {
        // The re-entrancy flag is accessed inside the closure, so all dynamic libraries share one
        // copy.
        thread_local!(static IN_HOOK: Cell<bool> = const { Cell::new(false) });
        Self(Some(Arc::new(move |problem| {
            // A hook that causes a problem would otherwise recurse indefinitely.
            if IN_HOOK.replace(true) {
                return false;
            }
            let result = catch_panic("the error hook", || hook(problem));
            IN_HOOK.set(false);
            result.is_ok()
        })))
    }

    #[cold]
    pub fn report(&self, problem: Problem) {
        if !self.0.as_ref().is_some_and(|hook| hook(&problem)) {
            log_error(&problem);
        }
    }

    /// Runs `call`. If it panics, reports the panic and returns `None`.
    pub fn run_guarded<R>(&self, during: &'static str, call: impl FnOnce() -> R) -> Option<R> {
        catch_panic(during, call).map_err(|problem| self.report(problem)).ok()
    }
}
