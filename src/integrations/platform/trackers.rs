//! The state that `PlatformSync` keeps for stats, save ownership and retries.

use std::collections::BTreeSet;
use std::time::Duration;

use smol_str::SmolStr;

use super::names::Names;
use super::{Account, Keep, Platform, PlatformError, StatUpdate};
use crate::reducer::{Command, Guest};
use crate::save::format_owner;
use crate::{Achievements, Snapshot};

/// The stats that have changed since they were last passed to the platform.
#[derive(Default)]
pub(super) struct StatTracker {
    unsent: BTreeSet<String>,
}

/// What decides whether a stat is sent, and under which name.
#[derive(Clone, Copy)]
pub(super) struct StatFilter<'a> {
    pub snapshot: &'a Snapshot,
    pub names: &'a Names,
    pub send_imported: bool,
}

impl StatFilter<'_> {
    fn create_update(self, id: &str, platform: &mut impl Platform) -> Option<StatUpdate> {
        let stat = self.snapshot.stat(id)?;
        let name = self.names.get_stat_name(stat.definition)?;
        let keep = match stat.definition.rule().measured() {
            Some(("minOf", _)) => Keep::Lowest,
            Some(("latest", _)) => Keep::Latest,
            _ => Keep::Highest,
        };
        let is_sent = (self.send_imported || !self.snapshot.is_stat_imported(id))
            && (!self.names.is_derived(stat.definition) || platform.has_stat(&name));
        is_sent.then_some(StatUpdate::new(name, stat.value?, keep))
    }
}

impl StatTracker {
    pub fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    /// Marks each of `ids` as unsent if it passes `filter`.
    pub fn record_changes<'a>(
        &mut self,
        ids: impl Iterator<Item = &'a str>,
        filter: StatFilter<'_>,
        platform: &mut impl Platform,
    ) {
        for id in ids {
            if !self.unsent.contains(id) && filter.create_update(id, platform).is_some() {
                self.unsent.insert(id.to_owned());
            }
        }
    }

    /// Passes the current value of each unsent stat to `platform`.
    pub fn flush_to(&mut self, platform: &mut impl Platform, filter: StatFilter<'_>) {
        for id in std::mem::take(&mut self.unsent) {
            if let Some(update) = filter.create_update(&id, platform) {
                platform.set_stat(&update);
            }
        }
    }
}

/// Prevents syncing a save with an account that does not own it.
#[derive(Default)]
pub(super) struct OwnershipCheck {
    /// `None` while it is unknown, and for a platform with no accounts.
    pub signed_in: Option<Account>,
    /// Whether the game has requested a transfer of the save to the signed-in account.
    pub is_claimed: bool,
    /// Whether another account owned the save at the last update.
    pub is_other_account: bool,
    /// Whether the engine has been given the account, which also ends an earlier guest's play.
    is_signed_in: bool,
}

impl OwnershipCheck {
    /// Assigns an unowned or claimed save to the signed-in account.
    ///
    /// # Errors
    ///
    /// When it first finds that another account owns the save. It then attributes to the signed-in
    /// account what has been played from `start` to `now`, and all later play.
    pub fn update(
        &mut self,
        engine: Option<&Achievements>,
        [start, now]: [&Snapshot; 2],
    ) -> Result<(), PlatformError> {
        let Some(Account { platform, id }) = &self.signed_in else { return Ok(()) };
        let is_claimed = std::mem::take(&mut self.is_claimed);
        let other_owner = match now.account(platform) {
            Some(owner) if owner == id && self.is_signed_in => None,
            Some(owner) if owner != id && !is_claimed => Some(owner),
            _ => {
                self.is_signed_in = true;
                engine.inspect(|engine| engine.set_account(platform, id));
                None
            }
        };
        let was_other_account =
            std::mem::replace(&mut self.is_other_account, other_owner.is_some());
        let Some(owner) = other_owner.filter(|_| !was_other_account) else { return Ok(()) };
        if let Some(engine) = engine {
            let guest = describe_guest(format_owner(platform, id), start, &engine.snapshot());
            engine.execute(Command::BeginGuestPlay(Box::new(guest)));
        }
        Err(PlatformError::OtherAccount { owner: owner.into(), signed_in: id.clone() })
    }
}

fn describe_guest(owner: SmolStr, start: &Snapshot, now: &Snapshot) -> Guest {
    let is_new_unlock = |id: &&str| now.is_unlocked(id) && !start.is_unlocked(id);
    // A state rule has no progress of its own, and new definitions are not play.
    let has_counted = |id: &&str| {
        let definitions = start.definition(id).zip(now.definition(id));
        definitions.is_some_and(|(old, new)| {
            old == new && new.trigger.as_ref().is_some_and(|rule| !rule.is_state_rule())
        })
    };
    let has_moved = |id: &&str| start.stat_row(id).is_some_and(|old| Some(old) != now.stat_row(id));
    Guest {
        owner,
        unlocks: now.changed(start).filter(is_new_unlock).map(SmolStr::new).collect(),
        achievements: now.changed(start).filter(has_counted).map(SmolStr::new).collect(),
        stats: now.changed_stats(start).filter(has_moved).map(SmolStr::new).collect(),
    }
}

const MIN_RETRY_DELAY: Duration = Duration::from_secs(2);
const MAX_RETRY_DELAY: Duration = Duration::from_mins(5);

/// Exponential backoff for platform requests.
#[derive(Default)]
pub(super) struct Backoff {
    /// The number of consecutive failures.
    failure_count: u32,
    /// The end of the exponential delay.
    retry_at: Duration,
    /// The end of the delay imposed by the platform's rate limit.
    rate_limited_until: Duration,
}

impl Backoff {
    pub fn is_elapsed(&self, now: Duration) -> bool {
        now >= self.retry_at.max(self.rate_limited_until)
    }

    pub fn record_failure(&mut self, now: Duration, error: &PlatformError) {
        self.failure_count = self.failure_count.saturating_add(1);
        let delay =
            crate::time::compute_backoff(self.failure_count, MIN_RETRY_DELAY, MAX_RETRY_DELAY);
        self.retry_at = now.saturating_add(delay);
        if let PlatformError::RateLimited { retry_after } = error {
            self.rate_limited_until = now.saturating_add(delay.max(*retry_after));
        }
    }

    pub fn record_success(&mut self) {
        self.failure_count = 0;
    }

    /// Ends the exponential delay. A rate limit still applies.
    pub fn skip_delay(&mut self) {
        self.retry_at = Duration::ZERO;
    }
}
