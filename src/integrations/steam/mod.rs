//! A [`Platform`] for Steam, built on the `steamworks` crate.
//!
//! It is tested against a mock of Steam's library that follows Valve's documentation, but **it has
//! not been run against a Steam client**. See `docs/platforms.md`.

mod stat;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::sync::Mutex;
use std::task::Poll;
use std::time::{Duration, Instant};

use steamworks::{Client, SteamError, UserStats, UserStatsStored};

use crate::BoxError;
use crate::platform::{Account, Platform, PlatformError, StatUpdate, Update};
use crate::util::lock;
use stat::{StatError, SteamStat, read_stat};

/// The retry delay after a rate limit. Steam returns none, and recommends minutes between stores.
const RATE_LIMIT_DELAY: Duration = Duration::from_mins(2);

/// Sets Steam's achievements and stats. The game must keep calling [`Client::run_callbacks`].
///
/// `steamworks` allows one callback per type, so each store replaces any callback that the game has
/// registered for [`UserStatsStored`]. A game that needs those events can get them from
/// [`Client::process_callbacks`].
pub struct Steam {
    client: Client,
    /// Maps an achievement's API name to that of its progress stat.
    stat_names: HashMap<String, String>,
    stats: BTreeMap<String, SteamStat>,
    store_result: PendingStoreResult,
    errors: StatErrors,
    /// When the global percentages were last requested.
    percentages_requested_at: Option<Instant>,
}

/// The stat errors to report, at most one per stat.
#[derive(Default)]
struct StatErrors {
    failed_stats: BTreeSet<String>,
    unreported: Vec<BoxError>,
}

impl StatErrors {
    fn record(&mut self, name: &str, result: Result<(), StatError>) {
        if let Err(error) = result
            && self.failed_stats.insert(name.to_owned())
        {
            self.unreported.push(error.into());
        }
    }
}

impl Steam {
    /// Creates an adapter for the game's `client`.
    pub fn new(client: Client) -> Self {
        Self {
            client,
            stat_names: HashMap::new(),
            stats: BTreeMap::new(),
            store_result: PendingStoreResult::default(),
            errors: StatErrors::default(),
            percentages_requested_at: None,
        }
    }

    /// Writes the progress of `achievement` to `stat`, the `INT` or `FLOAT` stat that is linked to
    /// it on Steam. Both are API names. It replaces the achievement's `platformStat`.
    ///
    /// The stat is never decreased. If it has a maximum change, it is increased in steps that Steam
    /// accepts. If Steam rejects every increase, that is reported once to the error hook.
    #[must_use]
    pub fn stat(mut self, achievement: impl Into<String>, stat: impl Into<String>) -> Self {
        self.stat_names.insert(achievement.into(), stat.into());
        self
    }

    /// Applies `operation` to every stat. An error for one stat does not block the others.
    fn for_each_stat(
        &mut self,
        operation: fn(&mut SteamStat, &UserStats) -> Result<(), StatError>,
    ) {
        let user_stats = self.client.user_stats();
        for (name, stat) in &mut self.stats {
            self.errors.record(name, operation(stat, &user_stats));
        }
    }
}

impl Platform for Steam {
    /// Returns an empty list if Steam cannot enumerate the app's achievements, as for test app 480.
    fn fetch(&mut self) -> Poll<Result<Vec<(String, bool)>, PlatformError>> {
        let stats = self.client.user_stats();
        // `get_achievement_names` panics if this call fails.
        if stats.get_num_achievements().is_err() {
            return Poll::Ready(Ok(Vec::new()));
        }
        let with_state = |name: String| match stats.achievement(&name).get() {
            Ok(unlocked) => Ok((name, unlocked)),
            Err(()) => Err(to_platform_error("Steam has not loaded the player's achievements")),
        };
        Poll::Ready(stats.get_achievement_names().into_iter().flatten().map(with_state).collect())
    }

    fn look_up(&mut self, name: &str) -> Option<bool> {
        if !is_valid_name(name) {
            return None;
        }
        self.client.user_stats().achievement(name).get().ok()
    }

    /// The platform is `"steam"`, and the id is the 64-bit Steam ID in decimal.
    fn account(&mut self) -> Option<Account> {
        Some(Account::new("steam", self.client.user().steam_id().raw().to_string()))
    }

    fn unlocked_at(&mut self, name: &str) -> Option<u64> {
        if !is_valid_name(name) {
            return None;
        }
        let stats = self.client.user_stats();
        let (unlocked, seconds) = stats.achievement(name).get_achievement_and_unlock_time().ok()?;
        // Steam returns 0 if it did not record the unlock time.
        (unlocked && seconds > 0).then(|| u64::from(seconds) * 1000)
    }

    fn set_stat(&mut self, StatUpdate { name, value, keep }: &StatUpdate) {
        let stat = self.stats.entry(name.clone()).or_insert_with(|| SteamStat::new(name.clone()));
        self.errors.record(name, stat.update_target(&self.client.user_stats(), *value, *keep));
    }

    fn has_stat(&mut self, name: &str) -> bool {
        self.get_stat(name).is_some()
    }

    fn get_stat(&mut self, name: &str) -> Option<f64> {
        read_stat(&self.client.user_stats(), name).map(|(_, value)| value)
    }

    fn get_progress(&mut self, name: &str) -> Option<f64> {
        self.get_stat(&self.stat_names.get(name)?.clone())
    }

    fn get_unlock_share(&mut self, name: &str) -> Option<f32> {
        if !is_valid_name(name) {
            return None;
        }
        let stats = self.client.user_stats();
        let percent = stats.achievement(name).get_achievement_achieved_percent().ok();
        let may_request =
            self.percentages_requested_at.is_none_or(|at| at.elapsed() > RATE_LIMIT_DELAY);
        if percent.is_none() && may_request {
            self.percentages_requested_at = Some(Instant::now());
            stats.request_global_achievement_percentages(|_| {});
        }
        percent.map(|percent| percent / 100.0)
    }

    fn send(&mut self, updates: &[Update]) -> Result<(), PlatformError> {
        let stats = self.client.user_stats();
        let mut rejected = Vec::new();
        for Update { name, unlocked, current, stat, .. } in updates {
            if let Some(stat) = self.stat_names.get(name).or(stat.as_ref()) {
                let entry = self.stats.entry(stat.clone());
                entry.or_insert_with(|| SteamStat::new(stat.clone())).raise_target(*current);
            }
            if *unlocked && (!is_valid_name(name) || stats.achievement(name).set().is_err()) {
                rejected.push(name);
            }
        }
        self.for_each_stat(SteamStat::set_next_value);
        self.store_result = PendingStoreResult::register_callback(&self.client);
        stats
            .store_stats()
            .map_err(|()| to_platform_error("Steam rejected the StoreStats call"))?;
        // Fail only after the store, so that a rejected achievement does not block others.
        if rejected.is_empty() {
            Ok(())
        } else {
            Err(to_platform_error(format!("Steam refused {rejected:?}")))
        }
    }

    fn confirm(&mut self) -> Poll<Result<(), PlatformError>> {
        let Some(store_result) = self.store_result.get() else { return Poll::Pending };
        if matches!(store_result, Ok(()) | Err(SteamError::InvalidParameter)) {
            self.for_each_stat(SteamStat::verify_stored_value);
        }
        Poll::Ready(store_result.map_err(|error| match error {
            SteamError::LimitExceeded | SteamError::RateLimitExceeded => {
                PlatformError::RateLimited { retry_after: RATE_LIMIT_DELAY }
            }
            SteamError::InvalidParameter => to_platform_error(
                "Steam put back a stat that broke its limits, so smaller steps are tried",
            ),
            other => to_platform_error(other),
        }))
    }

    fn is_behind(&self) -> bool {
        self.stats.values().any(SteamStat::is_behind)
    }

    fn take_problems(&mut self) -> Vec<BoxError> {
        std::mem::take(&mut self.errors.unreported)
    }
}

/// Returns `false` if `name` contains a NUL, on which `steamworks` panics.
fn is_valid_name(name: &str) -> bool {
    !name.contains('\0')
}

fn to_platform_error(cause: impl Into<BoxError>) -> PlatformError {
    PlatformError::Failed(cause.into())
}

impl fmt::Debug for Steam {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Steam").field("stats", &self.stat_names).finish_non_exhaustive()
    }
}

/// The latest `UserStatsStored` result, and the number received. It is global because `steamworks`
/// allows one callback per type, which every [`Steam`] in the process shares.
struct StoreResults {
    count: u64,
    last: Result<(), SteamError>,
}

static STORE_RESULTS: Mutex<StoreResults> = Mutex::new(StoreResults { count: 0, last: Ok(()) });

/// A handle to the next `UserStatsStored` result.
#[derive(Default)]
struct PendingStoreResult {
    /// The value of `StoreResults::count` when the handle was created.
    initial_count: u64,
}

impl PendingStoreResult {
    /// Registers the callback for each store, since dropping any handle of its type removes it.
    fn register_callback(client: &Client) -> Self {
        let handle = client.register_callback(|stored: UserStatsStored| {
            let mut results = lock(&STORE_RESULTS);
            *results = StoreResults { count: results.count + 1, last: stored.result };
        });
        // Dropping the handle would unregister a callback that another `Steam` depends on.
        std::mem::forget(handle);
        Self { initial_count: lock(&STORE_RESULTS).count }
    }

    /// Returns the result, or `None` if it has not arrived.
    fn get(&self) -> Option<Result<(), SteamError>> {
        let results = lock(&STORE_RESULTS);
        (results.count > self.initial_count).then_some(results.last)
    }
}
