//! Diffs the engine's state against a platform's, and sends the difference.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use super::names::Names;
use super::trackers::{Backoff, OwnershipCheck, StatFilter, StatTracker};
use super::{Platform, PlatformError, Update};
use crate::reducer::{Command, PlatformState};
use crate::store::{Change, Watcher};
use crate::util::json::Amount;
use crate::util::{Problem, Reporter};
use crate::{Achievements, BoxError, Definition, Milestones, Snapshot, Stat, WeakAchievements};

#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
use std::time::Instant;

#[cfg(all(target_family = "wasm", target_os = "unknown", feature = "js"))]
use web_time::Instant;

/// The time after which an unconfirmed send counts as failed.
const CONFIRM_TIMEOUT: Duration = Duration::from_mins(1);
/// The interval between lookups of achievements that the platform did not have.
const LOOK_UP_INTERVAL: Duration = Duration::from_mins(1);

type MilestoneCallback = dyn FnMut(&Update) + Send + Sync;

/// Sends unlocks and progress to a [`Platform`], retrying until it confirms them. Call
/// [`update`](Self::update) each frame.
///
/// It compares state instead of forwarding events, so an unlock that was earned offline is sent
/// after a restart too. Failures go to the engine's error hook. Dropping it [flushes](Self::flush).
pub struct PlatformSync<P> {
    platform: P,
    engine: WeakAchievements,
    watcher: Watcher<Snapshot>,
    /// The state when the sync was created.
    start: Arc<Snapshot>,
    reporter: Reporter,
    /// [`flush`](Self::flush), since `Drop` cannot require that `P` is a [`Platform`].
    flush: fn(&mut Self),
    names: Names,
    progress_interval: Duration,
    send_imported: bool,
    pull_unlocks: bool,
    reads_back: bool,
    milestones: Option<(Milestones, Box<MilestoneCallback>)>,
    /// The ids that have crossed a milestone whose callback has not run yet.
    unshown_milestones: BTreeSet<String>,
    stats: StatTracker,
    ownership: OwnershipCheck,

    /// The platform's unlock states by name. `None` until fetched.
    remote: Option<HashMap<String, bool>>,
    unsent_unlocks: BTreeSet<String>,
    unsent_progress: BTreeSet<String>,
    /// The ids whose names do not exist on the platform. Each has been reported.
    unknown_ids: BTreeSet<String>,
    in_flight: Option<InFlightRequest>,
    backoff: Backoff,
    /// The time of the last update.
    now: Duration,
    progress_due: Duration,
    look_up_due: Duration,
    #[cfg(any(feature = "js", not(all(target_family = "wasm", target_os = "unknown"))))]
    created_at: Instant,
}

/// A send that the platform has not confirmed yet.
struct InFlightRequest {
    sent_at: Duration,
    /// Each update, with the id of its achievement.
    updates: Vec<(String, Update)>,
}

impl<P: Platform> PlatformSync<P> {
    /// Creates a sync that holds a weak reference to the engine. Create it before play begins.
    pub fn new(achievements: &Achievements, platform: P) -> Self {
        let watcher = achievements.store().watcher();
        Self {
            platform,
            engine: achievements.downgrade(),
            start: Arc::clone(watcher.seen()),
            reads_back: true,
            watcher,
            reporter: achievements.get_reporter().clone(),
            flush: Self::flush,
            names: Names::default(),
            progress_interval: Duration::from_mins(5),
            send_imported: false,
            pull_unlocks: false,
            milestones: None,
            unshown_milestones: BTreeSet::new(),
            stats: StatTracker::default(),
            ownership: OwnershipCheck::default(),
            remote: None,
            unsent_unlocks: BTreeSet::new(),
            unsent_progress: BTreeSet::new(),
            unknown_ids: BTreeSet::new(),
            in_flight: None,
            backoff: Backoff::default(),
            now: Duration::ZERO,
            progress_due: Duration::ZERO,
            look_up_due: Duration::ZERO,
            #[cfg(any(feature = "js", not(all(target_family = "wasm", target_os = "unknown"))))]
            created_at: Instant::now(),
        }
    }

    /// Maps each achievement to its name on the platform, or to `None` to exclude it, instead of
    /// its `platformName`. Periodic achievements are always excluded.
    #[must_use]
    pub fn names(
        mut self,
        names: impl Fn(&Definition) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.names.achievements = Some(Box::new(names));
        self
    }

    /// Maps each of the engine's stats to its name on the platform, or to `None` to exclude it,
    /// instead of its `platformName`. Stats are sent together with progress.
    #[must_use]
    pub fn stat_names(
        mut self,
        names: impl Fn(&Stat) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.names.stats = Some(Box::new(names));
        self
    }

    /// Sets the minimum interval between sends that contain no unlock. The default is five minutes.
    #[must_use]
    pub fn progress_interval(mut self, progress_interval: Duration) -> Self {
        self.progress_interval = progress_interval;
        self
    }

    /// Also sends the unlocks, progress and stats that came from an
    /// [imported](Snapshot::is_imported) save, which may be another player's.
    #[must_use]
    pub fn send_imported(mut self) -> Self {
        self.send_imported = true;
        self
    }

    /// Also [adopts](Achievements::adopt) unlocks that only the platform has, with no toast or
    /// reward, and with the platform's date. Stats are then read back at every launch, not only at a save's first sync.
    #[must_use]
    pub fn pull_unlocks(mut self) -> Self {
        self.pull_unlocks = true;
        self
    }

    /// Reads no stats back from the platform, for a game in which a new profile starts from 0.
    #[must_use]
    pub fn skip_read_back(mut self) -> Self {
        self.reads_back = false;
        self
    }

    /// Calls `show` at each [milestone](Milestones) of `parts` equal parts, for the platform's
    /// progress pop-up. For a rule with steps or parts, the update counts in percent.
    ///
    /// It runs inside [`update_at`](Self::update_at), and is not called for an achievement that the
    /// platform has unlocked.
    #[must_use]
    pub fn on_milestone(
        mut self,
        parts: u32,
        show: impl FnMut(&Update) + Send + Sync + 'static,
    ) -> Self {
        self.milestones = Some((Milestones::new(parts), Box::new(show)));
        self
    }

    /// Makes unsent progress due at the next update, for example at the end of a level.
    pub fn send_progress_soon(&mut self) {
        self.progress_due = Duration::ZERO;
    }

    /// Returns `true` if another account owned the save at the last update, so nothing is synced.
    pub fn is_other_account(&self) -> bool {
        self.ownership.is_other_account
    }

    /// Transfers the save to the signed-in account, at the first update at which that account is
    /// known. The save's contents are then sent to it, whichever account earned them.
    pub fn claim_save(&mut self) {
        self.ownership.is_claimed = true;
    }

    /// Returns `true` if the platform had confirmed every change at the last update. Returns
    /// `false` while [another account](Self::is_other_account) owns the save.
    pub fn is_settled(&self) -> bool {
        self.remote.is_some()
            && self.in_flight.is_none()
            && !self.has_unsent()
            && !self.is_other_account()
    }

    /// The share of all players who have the achievement `id`, from 0 to 1. It is `None` until the
    /// platform has answered, and if the platform does not know it, so ask again each frame.
    pub fn unlock_share(&mut self, id: &str) -> Option<f32> {
        let name = self.get_platform_name(self.watcher.seen().definition(id)?)?;
        self.platform.get_unlock_share(&name)
    }

    /// Returns the platform adapter.
    pub fn platform(&mut self) -> &mut P {
        &mut self.platform
    }

    /// Runs the requests that are due. It costs O(changes), and never blocks.
    #[cfg(any(feature = "js", not(all(target_family = "wasm", target_os = "unknown"))))]
    pub fn update(&mut self) {
        self.update_at(self.created_at.elapsed());
    }

    /// As [`update`](Self::update), with `now` from the game's own monotonic clock.
    pub fn update_at(&mut self, now: Duration) {
        self.now = now;
        self.collect_changes();
        if now >= self.look_up_due && !self.unknown_ids.is_empty() && !self.is_other_account() {
            self.look_up_due = now.saturating_add(LOOK_UP_INTERVAL);
            let (snapshot, ids) = (Arc::clone(self.watcher.seen()), self.unknown_ids.clone());
            self.diff_achievements(&snapshot, ids.iter().map(String::as_str));
        }
        if self.backoff.is_elapsed(now) {
            self.run_requests(|this| {
                let is_progress_due = now >= this.progress_due && this.has_unsent_progress();
                if this.in_flight.is_none() && (is_progress_due || !this.unsent_unlocks.is_empty())
                {
                    this.send_updates()?;
                }
                this.poll_confirmation(now)
            });
        }
        // A Steam pop-up fires the same callback as a store, so pop-ups wait for `in_flight`.
        if self.in_flight.is_none() {
            self.show_milestones();
        }
    }

    /// Hands everything that is unsent to the platform now, whatever the interval, the backoff or an
    /// unanswered request. It does not wait for a confirmation.
    ///
    /// It works after the engine is disposed or dropped. If the platform's `fetch` is still pending,
    /// nothing can be sent, and the next launch sends it from the save.
    pub fn flush(&mut self) {
        self.collect_changes();
        self.run_requests(|this| {
            if !this.has_unsent() {
                return Ok(());
            }
            this.requeue_in_flight();
            this.send_updates()
        });
    }

    fn has_unsent(&self) -> bool {
        !self.unsent_unlocks.is_empty() || self.has_unsent_progress()
    }

    fn has_unsent_progress(&self) -> bool {
        !self.unsent_progress.is_empty() || self.stats.has_unsent() || self.platform.is_behind()
    }

    fn report(&self, error: impl Into<BoxError>) {
        self.reporter.report(Problem::Integration(error.into()));
    }

    /// Marks what has changed in the engine as unsent.
    fn collect_changes(&mut self) {
        let (change, was_other_account) = (self.watcher.poll(), self.is_other_account());
        self.check_ownership();
        if self.remote.is_none() || self.is_other_account() {
            return;
        }
        let Some(Change { next, previous }) = change.filter(|_| !was_other_account) else {
            return if was_other_account {
                self.diff_all()
            };
        };
        if !next.catalog.is_same(&previous.catalog) {
            return self.diff_all();
        }
        self.diff_stats(&next, next.changed_stats(&previous));
        self.diff_achievements(&next, next.changed(&previous));
        if let Some((milestones, _)) = &mut self.milestones {
            let crossed = milestones.update(&next, &previous).into_iter();
            self.unshown_milestones.extend(crossed.map(|crossed| crossed.row.id().to_owned()));
        }
    }

    fn check_ownership(&mut self) {
        let engine = self.engine.upgrade();
        if let Err(error) =
            self.ownership.update(engine.as_ref(), [&self.start, self.watcher.seen()])
        {
            self.report(error);
        }
    }

    /// Runs `requests` once the platform is fetched, unless another account owns the save.
    fn run_requests(&mut self, requests: impl FnOnce(&mut Self) -> Result<(), PlatformError>) {
        if self.is_other_account() {
            return;
        }
        let result = self.poll_fetch().and_then(|()| {
            if self.remote.is_some() && !self.is_other_account() { requests(self) } else { Ok(()) }
        });
        if let Err(error) = result {
            self.backoff.record_failure(self.now, &error);
            self.requeue_in_flight();
            self.report(error);
        }
        for problem in self.platform.take_problems() {
            self.report(problem);
        }
    }

    fn poll_fetch(&mut self) -> Result<(), PlatformError> {
        if self.remote.is_some() {
            return Ok(());
        }
        let fetched = self.platform.fetch();
        // Another account's play must be told apart even while the platform is unreachable.
        self.ownership.signed_in = self.platform.account();
        self.check_ownership();
        let Poll::Ready(remote) = fetched? else { return Ok(()) };
        self.remote = Some(remote.into_iter().collect());
        self.backoff.record_success();
        if !self.is_other_account() {
            self.diff_all();
        }
        Ok(())
    }

    /// Sends unsent progress together with any unlock, since the rate limit counts requests.
    fn send_updates(&mut self) -> Result<(), PlatformError> {
        let snapshot = Arc::clone(self.watcher.seen());
        let mut ids = std::mem::take(&mut self.unsent_unlocks);
        ids.append(&mut self.unsent_progress);
        let updates = Vec::from_iter(
            ids.into_iter()
                .filter_map(|id| self.create_update(&snapshot, &id).map(|update| (id, update))),
        );
        let filter = StatFilter {
            snapshot: &snapshot,
            names: &self.names,
            send_imported: self.send_imported,
        };
        self.stats.flush_to(&mut self.platform, filter);
        if updates.is_empty() && !self.platform.is_behind() {
            return Ok(());
        }
        let batch = Vec::from_iter(updates.iter().map(|(_, update)| update.clone()));
        self.in_flight = Some(InFlightRequest { sent_at: self.now, updates });
        self.progress_due = self.now.saturating_add(self.progress_interval);
        self.platform.send(&batch)
    }

    fn poll_confirmation(&mut self, now: Duration) -> Result<(), PlatformError> {
        let Some(sent) = &self.in_flight else { return Ok(()) };
        if self.platform.confirm()?.is_pending() {
            if now.saturating_sub(sent.sent_at) > CONFIRM_TIMEOUT {
                return Err(PlatformError::Failed("it did not answer".into()));
            }
            return Ok(());
        }
        if let (Some(stored), Some(remote)) = (self.in_flight.take(), &mut self.remote) {
            for (_, update) in stored.updates {
                remote.insert(update.name, update.unlocked);
            }
        }
        self.backoff.record_success();
        Ok(())
    }

    /// Moves the updates of a failed send back to the unsent sets.
    fn requeue_in_flight(&mut self) {
        let Some(failed) = self.in_flight.take() else { return };
        for (id, update) in failed.updates {
            let unsent =
                if update.unlocked { &mut self.unsent_unlocks } else { &mut self.unsent_progress };
            unsent.insert(id);
        }
    }

    fn diff_all(&mut self) {
        if let Some(engine) = self.engine.upgrade() {
            let reads_back =
                self.reads_back && (self.pull_unlocks || !self.start.provenance.has_synced);
            // Even an empty one tells the engine that this launch's play may now be sent.
            let remote = reads_back.then(|| self.read_platform_state(&engine.snapshot()));
            engine.execute(Command::ReadBack(Box::new(remote.unwrap_or_default())));
        }
        _ = self.watcher.poll();
        let snapshot = Arc::clone(self.watcher.seen());
        self.diff_achievements(&snapshot, snapshot.definitions().iter().map(|d| d.id.as_str()));
        self.diff_stats(&snapshot, snapshot.stats().map(|stat| stat.definition.id.as_str()));
    }

    fn read_platform_state(&mut self, snapshot: &Snapshot) -> PlatformState {
        let mut remote = PlatformState::default();
        let to_entry = |id: &str, value: Option<f64>| {
            Some((id.into(), Amount(value.filter(|value| value.is_finite())?)))
        };
        for stat in snapshot.stats().map(|stat| stat.definition) {
            let value =
                self.names.get_stat_name(stat).and_then(|name| self.platform.get_stat(&name));
            remote.stats.extend(to_entry(&stat.id, value));
        }
        for definition in snapshot.definitions() {
            let Some((name, is_unlocked)) = self.look_up(definition) else { continue };
            if is_unlocked {
                remote
                    .unlocks
                    .push((definition.id.as_str().into(), self.platform.unlocked_at(&name)));
                continue;
            }
            let value = match &definition.platform_stat {
                Some(stat) => self.platform.get_stat(stat),
                None => self.platform.get_progress(&name),
            };
            remote.achievements.extend(to_entry(&definition.id, value));
        }
        remote
    }

    fn diff_stats<'a>(&mut self, snapshot: &Snapshot, ids: impl Iterator<Item = &'a str>) {
        let filter = StatFilter { snapshot, names: &self.names, send_imported: self.send_imported };
        self.stats.record_changes(ids, filter, &mut self.platform);
    }

    /// Marks each of `ids` as unsent if the platform is behind. With `pull_unlocks`, also adopts
    /// the unlocks that only the platform has.
    fn diff_achievements<'a>(&mut self, snapshot: &Snapshot, ids: impl Iterator<Item = &'a str>) {
        let mut pulled = Vec::new();
        for id in ids {
            let Some(definition) = snapshot.definition(id) else { continue };
            let Some((name, is_remote_unlocked)) = self.look_up(definition) else {
                if let Some(name) = self.names.list_candidates(definition).next()
                    && self.unknown_ids.insert(id.to_owned())
                {
                    self.report(format!(
                        "the platform has no achievement named {name:?}, so {id:?} is not sent"
                    ));
                }
                continue;
            };
            self.unknown_ids.remove(id);
            if is_remote_unlocked && self.pull_unlocks && !snapshot.is_unlocked(id) {
                pulled.push((id, self.platform.unlocked_at(&name)));
            } else if let Some(update) = self.create_update(snapshot, id) {
                if !update.unlocked {
                    self.unsent_progress.insert(id.to_owned());
                } else if self.unsent_unlocks.insert(id.to_owned()) {
                    // The failure may have been caused by another achievement.
                    self.backoff.skip_delay();
                }
            }
        }
        if let Some(engine) = self.engine.upgrade().filter(|_| !pulled.is_empty()) {
            engine.adopt_at(pulled);
        }
    }

    fn show_milestones(&mut self) {
        let snapshot = Arc::clone(self.watcher.seen());
        while let Some(id) = self.unshown_milestones.pop_first() {
            let mut update = self.describe_state(&snapshot, &id);
            let fraction = snapshot.progress(&id).and_then(|progress| progress.fraction);
            if let Some((update, fraction)) = update.as_mut().zip(fraction) {
                (update.current, update.target) =
                    (f64::from(fraction * 100.0).round().min(99.0), 100.0);
            }
            if let Some((update, (_, show))) = update.zip(self.milestones.as_mut())
                && !update.unlocked
                && update.current > 0.0
            {
                show(&update);
            }
        }
    }

    /// Returns the newest of the achievement's names that the platform has, and whether it is
    /// unlocked there. It asks the platform for a name that `fetch` did not list.
    fn look_up(&mut self, definition: &Definition) -> Option<(String, bool)> {
        let remote = self.remote.as_mut()?;
        self.names.list_candidates(definition).find_map(|name| {
            if !remote.contains_key(&name) {
                remote.insert(name.clone(), self.platform.look_up(&name)?);
            }
            let is_unlocked = remote[&name];
            Some((name, is_unlocked))
        })
    }

    /// Returns the name that [`look_up`](Self::look_up) has found.
    fn get_platform_name(&self, definition: &Definition) -> Option<String> {
        let remote = self.remote.as_ref()?;
        self.names.list_candidates(definition).find(|name| remote.contains_key(name))
    }

    /// Returns the update to send for `id`, or `None` if there is nothing to send.
    fn create_update(&self, snapshot: &Snapshot, id: &str) -> Option<Update> {
        // A platform may unlock by itself when progress reaches the target.
        self.describe_state(snapshot, id).filter(|update| {
            update.unlocked || (update.current > 0.0 && update.current < update.target)
        })
    }

    /// Returns the state of `id`, unless the platform has unlocked it or it is withheld.
    fn describe_state(&self, snapshot: &Snapshot, id: &str) -> Option<Update> {
        let (definition, progress) = (snapshot.definition(id)?, snapshot.progress(id)?);
        let name = self.get_platform_name(definition)?;
        let is_remote_locked = !self.remote.as_ref()?.get(&name)?;
        let withholds_progress = !self.send_imported && snapshot.is_progress_imported(id);
        let (unlocked, target) = (progress.unlocked, progress.target);
        let is_sent = match unlocked {
            true => self.send_imported || !snapshot.is_imported(id),
            false => !withholds_progress,
        };
        // A locally earned unlock justifies `target`, but no imported progress beyond it.
        let current = if withholds_progress { target } else { progress.current };
        let own_stat = definition.get_progress_stat_id().and_then(|id| snapshot.stat(id));
        let own_stat_name = own_stat.and_then(|stat| self.names.get_stat_name(stat.definition));
        let stat =
            definition.platform_stat.clone().filter(|name| own_stat_name.as_ref() != Some(name));
        (is_remote_locked && is_sent).then_some(Update { name, unlocked, current, target, stat })
    }
}

impl<P> Drop for PlatformSync<P> {
    fn drop(&mut self) {
        // The platform is the game's code, and this may run while a panic unwinds.
        self.reporter.clone().run_guarded("a platform", || (self.flush)(self));
    }
}

impl<P> fmt::Debug for PlatformSync<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PlatformSync")
            .field("unsent_unlocks", &self.unsent_unlocks)
            .finish_non_exhaustive()
    }
}
