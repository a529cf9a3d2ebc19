//! Synchronises the engine with a platform such as Steam.
//!
//! See `docs/platforms.md`.

mod names;
mod sync;
mod trackers;

use std::task::Poll;
use std::time::Duration;

pub use sync::PlatformSync;

use crate::BoxError;

/// A service with its own record of a player's achievements. No method may block.
pub trait Platform {
    /// Returns the name and unlock state of every achievement on the platform. While pending, it is
    /// polled again at each update.
    ///
    /// # Errors
    ///
    /// If the request fails. The sync reports the error and retries with backoff.
    fn fetch(&mut self) -> Poll<Result<Vec<(String, bool)>, PlatformError>>;

    /// Starts storing `updates`. It must be idempotent.
    ///
    /// # Errors
    ///
    /// If the request cannot start. The sync reports the error and resends with backoff.
    fn send(&mut self, updates: &[Update]) -> Result<(), PlatformError>;

    /// Polls the result of the last [`send`](Self::send).
    ///
    /// # Errors
    ///
    /// If the updates were not stored. The sync reports the error and resends with backoff.
    fn confirm(&mut self) -> Poll<Result<(), PlatformError>>;

    /// Returns the unlock state of an achievement that [`fetch`](Self::fetch) did not list, or
    /// `None` if `name` does not exist. Implement it if the platform cannot always enumerate
    /// achievements.
    fn look_up(&mut self, name: &str) -> Option<bool> {
        let _ = name;
        None
    }

    /// Returns the signed-in account, or `None` while that is unknown. It is called after each
    /// [`fetch`](Self::fetch). If it is always `None`, any save is synced.
    fn account(&mut self) -> Option<Account> {
        None
    }

    /// Returns the unlock time of `name` in Unix milliseconds, if the platform has it.
    fn unlocked_at(&mut self, name: &str) -> Option<u64> {
        let _ = name;
        None
    }

    /// Queues a stat's value for the next [`send`](Self::send). The value is passed only once, so
    /// [`is_behind`](Self::is_behind) must return `true` until it is stored.
    fn set_stat(&mut self, update: &StatUpdate) {
        let _ = update;
    }

    /// Returns `false` if the platform is known to have no stat `name`. A tier family's stat is then
    /// not sent under its default name.
    fn has_stat(&mut self, name: &str) -> bool {
        let _ = name;
        true
    }

    /// Returns the platform's value of the stat `name`, for a new save to read back.
    fn get_stat(&mut self, name: &str) -> Option<f64> {
        let _ = name;
        None
    }

    /// As [`get_stat`](Self::get_stat), for the progress of a locked achievement whose definition
    /// has no `platformStat`.
    fn get_progress(&mut self, name: &str) -> Option<f64> {
        let _ = name;
        None
    }

    /// Returns the share of all players who have the achievement `name`, from 0 to 1, or `None`
    /// while that is unknown. The first call may start a request.
    fn get_unlock_share(&mut self, name: &str) -> Option<f32> {
        let _ = name;
        None
    }

    /// Returns `true` if some of the submitted progress is not stored yet. Meanwhile
    /// [`send`](Self::send) is called whenever progress is due, even with no updates.
    fn is_behind(&self) -> bool {
        false
    }

    /// Removes and returns the non-retryable errors, for the error hook.
    fn take_problems(&mut self) -> Vec<BoxError> {
        Vec::new()
    }
}

/// A player's account on a [`Platform`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Account {
    /// The platform's name, such as `"steam"`. A save has one account for each name.
    pub platform: String,
    /// The account's unique id on the platform. It must never change.
    pub id: String,
}

impl Account {
    /// Creates the account `id` on `platform`.
    pub fn new(platform: impl Into<String>, id: impl Into<String>) -> Self {
        Self { platform: platform.into(), id: id.into() }
    }
}

/// The state of one achievement, as sent to a [`Platform`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Update {
    /// The achievement's name on the platform.
    pub name: String,
    /// Whether the achievement is unlocked.
    pub unlocked: bool,
    /// The current progress.
    pub current: f64,
    /// The progress at which the achievement unlocks.
    pub target: f64,
    /// Its `platformStat`, which is to be raised to `current`. It is `None` if that stat is one of
    /// the engine's own, which arrive through [`Platform::set_stat`].
    pub stat: Option<String>,
}

impl Update {
    /// Creates an unlock with `current` equal to `target`, for testing a custom [`Platform`].
    pub fn unlock(name: impl Into<String>, target: f64) -> Self {
        Self { name: name.into(), unlocked: true, current: target, target, stat: None }
    }

    /// Creates a progress update of a locked achievement, for testing a custom [`Platform`].
    pub fn progress(name: impl Into<String>, current: f64, target: f64) -> Self {
        Self { name: name.into(), unlocked: false, current, target, stat: None }
    }
}

/// The value of one of the engine's stats, as sent to a [`Platform`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StatUpdate {
    /// The stat's name on the platform.
    pub name: String,
    /// The stat's value in the engine.
    pub value: f64,
    /// How to resolve `value` against the platform's value.
    pub keep: Keep,
}

impl StatUpdate {
    /// Creates an update of the stat `name`, for testing a custom [`Platform`].
    pub fn new(name: impl Into<String>, value: f64, keep: Keep) -> Self {
        Self { name: name.into(), value, keep }
    }
}

/// The conflict resolution between the engine's value of a stat and the platform's, which may come
/// from another device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// The maximum, for a count, a sum, a `maxOf` or a `distinct`.
    Highest,
    /// The minimum, for a `minOf`.
    Lowest,
    /// The engine's value, for a `latest`.
    Latest,
}

/// The error of a [`Platform`] operation. The sync reports it and retries later.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PlatformError {
    /// The platform's rate limit was exceeded.
    #[error("the platform asked for a pause of {} s", retry_after.as_secs())]
    RateLimited {
        /// The minimum delay before the next request.
        retry_after: Duration,
    },
    /// The save belongs to another account. Nothing is synced until the game
    /// [claims](PlatformSync::claim_save) it.
    #[error("the save belongs to the account {owner}, so nothing is synced with {signed_in}")]
    OtherAccount {
        /// The id of the save's account.
        owner: String,
        /// The id of the account that is signed in.
        signed_in: String,
    },
    /// Any other failure, such as a network error.
    #[error("the platform failed: {0}")]
    Failed(#[source] BoxError),
}
