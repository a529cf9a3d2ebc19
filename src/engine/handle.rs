//! [`Achievements`], the public handle of an engine.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::runner::Engine;
use crate::definition::{Definition, DefinitionError, Fault, IntoDefinitions, Number};
use crate::effects::{Conditions, Effects, OwedReward};
use crate::events::Events;
use crate::reducer::{Action, Command, CommandError};
use crate::rules::Detail;
use crate::save::SaveData;
use crate::state::{DetailedSnapshot, Milestone, Milestones, Progress, Snapshot, Unlocked};
use crate::store::{Callbacks, StoreView};
use crate::util::json::restore_f32_decimal;
use crate::util::{BoxError, Problem, Reporter, SaveError, Subscription, lock};

/// One player's achievement engine. Clones share it, on any thread.
///
/// # Callbacks
///
/// Subscribers, automatic rewards and announcements run with no lock held, and may call anything.
/// On one thread they have all run when the outermost call returns. With several, they run on
/// whichever emitting thread is free, and what a busy one leaves goes out with the next call or
/// [`pump`](Self::pump).
///
/// A callback that holds a clone keeps the engine alive, so give it a [weak](Self::downgrade) one.
#[derive(Clone)]
pub struct Achievements(Arc<DisposeGuard>);

/// Disposes the engine when the last handle is gone. Nothing but handles holds this.
struct DisposeGuard(Arc<Engine>);

impl Drop for DisposeGuard {
    fn drop(&mut self) {
        if let Err(error) = (self.0.vtable.dispose)(&self.0) {
            if let Some(saver) = self.0.store.get_saver() {
                saver.close();
            }
            self.0.store.reporter.report(Problem::Save(error));
        }
    }
}

/// A handle that does not keep the engine alive.
#[derive(Clone, Debug, Default)]
pub struct WeakAchievements(Weak<DisposeGuard>);

impl WeakAchievements {
    /// The engine, unless its last handle has been dropped.
    pub fn upgrade(&self) -> Option<Achievements> {
        self.0.upgrade().map(Achievements)
    }
}

/// Events, subscriptions and the frame update.
impl Achievements {
    /// The bus that it listens to and announces on.
    pub fn events(&self) -> &Events {
        &self.engine().events
    }

    /// Its store, to subscribe to.
    pub fn store(&self) -> &StoreView<Snapshot> {
        self.engine().get_flushed_store();
        &self.engine().view
    }

    /// A handle for callbacks to hold.
    pub fn downgrade(&self) -> WeakAchievements {
        WeakAchievements(Arc::downgrade(&self.0))
    }

    /// Calls `listener` for each of this engine's unlocks, after its automatic rewards and just
    /// before it is emitted on the bus.
    pub fn on_unlock(&self, listener: impl FnMut(&Unlocked) + Send + 'static) -> Subscription {
        let (engine, listener) = (self.engine(), Mutex::new(listener));
        let reporter = engine.store.reporter.clone();
        let events = engine.unlock_listeners.get_or_init(|| (engine.vtable.create_bus)(engine));
        events.on(move |unlocked: &Unlocked| {
            reporter.run_guarded("an unlock listener", || lock(&listener)(unlocked));
        })
    }

    /// Calls `listener` when a locked achievement's bar passes another of `part_count` equal parts,
    /// for a progress toast. It is a subscriber of the store that runs [`Milestones`].
    pub fn on_milestone(
        &self,
        part_count: u32,
        mut listener: impl FnMut(&Milestone) + Send + 'static,
    ) -> Subscription {
        let mut milestones = Milestones::new(part_count);
        self.store().subscribe(move |next, previous| {
            milestones.update(next, previous).iter().for_each(&mut listener);
        })
    }

    /// Passes an integration's problem to the [error hook](crate::Builder::on_error).
    pub fn report(&self, error: impl Into<BoxError>) {
        self.engine().store.reporter.report(Problem::Integration(error.into()));
    }

    /// Lets time pass: a new day begins, and a deadline that has passed stops showing progress. It
    /// also runs the callbacks that are waiting, and retries automatic rewards that failed.
    ///
    /// Call it once a frame.
    pub fn pump(&self) {
        (self.engine().vtable.retry_rewards)(self.engine());
        self.execute(Command::Pump);
        self.engine().write_if_due();
    }
}

/// Reading. Only details can wait for a load, a merge or a registration.
impl Achievements {
    /// The whole state at one instant. For several reads, this is consistent and faster.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.store().snapshot()
    }

    /// An achievement's progress. `None` if the id is not registered.
    pub fn progress(&self, id: &str) -> Option<Progress> {
        self.store().read(|snapshot| snapshot.progress(id))
    }

    /// Whether the id is unlocked.
    pub fn is_unlocked(&self, id: &str) -> bool {
        self.store().read(|snapshot| snapshot.is_unlocked(id).then_some(())).is_some()
    }

    /// A stat's value. `None` if it is not registered, or is a record that has no value yet.
    pub fn stat(&self, id: &str) -> Option<f64> {
        self.store().read(|snapshot| snapshot.stat(id)?.value)
    }

    /// The unlocked ids, in the order they were unlocked.
    pub fn unlocked_ids(&self) -> Vec<String> {
        self.snapshot().unlocked_ids().into_iter().map(str::to_owned).collect()
    }

    /// The definition with this id.
    pub fn definition(&self, id: &str) -> Option<Arc<Definition>> {
        self.store().read(|snapshot| snapshot.definition(id).cloned())
    }

    /// All definitions, in the order they were first registered.
    pub fn definitions(&self) -> Vec<Arc<Definition>> {
        self.snapshot().definitions().to_vec()
    }

    /// Each part's progress, and what a set has seen and lacks. `None` if the id is not registered.
    ///
    /// It is short for [`detailed_snapshot`](Self::detailed_snapshot), and then
    /// [`detail`](DetailedSnapshot::detail).
    pub fn detail(&self, id: &str) -> Option<Detail> {
        self.detailed_snapshot().detail(id)
    }

    /// A snapshot with each achievement's [`Detail`], so that a row and its parts agree.
    ///
    /// Taking one is O(1), but the next change to a set or a `by` then copies that rule's state. So
    /// take one when the snapshot has changed, rather than every frame.
    pub fn detailed_snapshot(&self) -> DetailedSnapshot {
        let engine = self.engine();
        DetailedSnapshot::new(engine.get_flushed_store().clone_player(), &engine.clocks)
    }
}

/// Earning.
impl Achievements {
    /// Unlocks an achievement, whatever its trigger. True the first time; false for an unknown id,
    /// and for a member that its pool has not selected.
    pub fn unlock(&self, id: &str) -> bool {
        self.execute(Command::Unlock(id.into()))
    }

    /// Records unlocks that were earned elsewhere, such as on a platform. They are neither paid nor
    /// announced, and count as [imported](Snapshot::is_imported). True if any was locked.
    ///
    /// Pass them all at once, or a platinum among them would be earned here by the others.
    pub fn adopt(&self, ids: impl IntoIterator<Item = impl Into<String>>) -> bool {
        self.adopt_at(ids.into_iter().map(|id| (id, None)))
    }

    /// As [`adopt`](Self::adopt), with the time of each unlock in milliseconds on the engine's
    /// clock. One with `None` is dated now, and so is a daily, weekly or monthly.
    pub fn adopt_at(
        &self,
        unlocks: impl IntoIterator<Item = (impl Into<String>, Option<u64>)>,
    ) -> bool {
        self.execute(Command::Adopt(unlocks.into_iter().map(|(id, at)| (id.into(), at)).collect()))
    }

    /// Adds to a `manual` rule. Anything but a finite number above 0 adds nothing. False if the id
    /// has no such rule.
    pub fn advance<Via>(&self, id: &str, amount: impl Number<Via>) -> bool {
        self.execute(Command::Advance(id.into(), to_finite_amount(amount.to_f64())))
    }

    /// Raises a `manual` rule to `value`, if that is higher. False if the id has no such rule.
    pub fn advance_to<Via>(&self, id: &str, value: impl Number<Via>) -> bool {
        self.execute(Command::AdvanceTo(id.into(), to_finite_amount(value.to_f64())))
    }

    /// Replaces a selected, uncompleted member of a [`Pool`](crate::Pool) with an eligible one that
    /// is not selected. False, and no reroll is used, if `id` is no such member, if the period has
    /// no reroll left, or if there is no replacement.
    pub fn reroll(&self, id: &str) -> bool {
        self.execute(Command::Reroll(id.into()))
    }

    /// Ignores events, `unlock` and `advance` until [`resume`](Self::resume), while the game shows
    /// a replay. Nothing is earned, reset or failed meanwhile, and a new day or a deadline takes
    /// effect only afterwards. Listeners still receive the events.
    ///
    /// For a cheat mode, use [`disqualify`](Self::disqualify).
    pub fn suspend(&self) {
        (self.engine().vtable.set_suspended)(self.engine(), true);
    }

    /// Ends a suspension.
    pub fn resume(&self) {
        (self.engine().vtable.set_suspended)(self.engine(), false);
    }

    /// Whether it is suspended.
    pub fn is_suspended(&self) -> bool {
        self.engine().is_suspended()
    }

    /// Stops anything from unlocking until `reason` is lifted, as when the player cheats. Play
    /// meanwhile may spoil an achievement, as a hit spoils a run without damage, but never helps
    /// one.
    ///
    /// Each reason is saved, and a UI can read them from [`Snapshot::disqualifications`].
    pub fn disqualify(&self, reason: &str) {
        self.execute(Command::Disqualify(reason.into()));
    }

    /// Lifts one `reason` of a [disqualification](Self::disqualify), and leaves any others.
    pub fn lift_disqualification(&self, reason: &str) {
        self.execute(Command::Requalify(Some(reason.into())));
    }

    /// Lifts every reason of a [disqualification](Self::disqualify).
    pub fn requalify(&self) {
        self.execute(Command::Requalify(None));
    }

    /// Clears the progress and unlock of `id`. Its unpaid rewards stay owed, and earning it again
    /// pays again.
    pub fn reset(&self, id: &str) {
        self.execute(Command::Reset(id.into()));
    }

    /// Resets a stat and its keys. The achievements that it has unlocked stay unlocked.
    pub fn reset_stat(&self, id: &str) {
        self.execute(Command::ResetStat(id.into()));
    }

    /// Clears all state, including that of unregistered ids. Only the [accounts](Self::set_account)
    /// stay.
    pub fn reset_all(&self) {
        self.execute(Command::Load(Box::default()));
    }

    /// Pays what is owed into the game's own state, in unlock order. Returns how many it paid.
    ///
    /// Call it once a frame. It lets time pass, as [`pump`](Self::pump) does.
    ///
    /// A reward with no handler, or whose handler fails, is reported once and stays owed. One whose
    /// handler panicked waits for the next launch, since it may have been paid in part. Rewards
    /// with no handler add nothing to the cost of later calls.
    pub fn grant_rewards<C: ?Sized>(&self, effects: &Effects<C>, context: &mut C) -> usize {
        let paid_count = self.engine().pay_all(effects, context);
        self.engine().write_if_due();
        paid_count
    }

    /// The rewards that are earned and not yet paid, in unlock order.
    pub fn owed_rewards(&self) -> Vec<OwedReward> {
        self.engine().get_flushed_store().clone_player().owed_rewards()
    }
}

/// For a debug menu. What is set here counts as [imported](Snapshot::is_imported), and so does what
/// it unlocks, so a [`PlatformSync`](crate::platform::PlatformSync) does not send it.
impl Achievements {
    /// Sets an achievement's `current`. At its target it unlocks, with its rewards and its toast,
    /// and below that it is locked again. If its trigger reads a stat, that stat is set.
    ///
    /// For a sequence or an `all`, a fraction is progress in the next step or part. Returns `false`,
    /// and tells the error hook, for an unknown id, or for a value between 0 and the target of a
    /// streak or of a rule with `within`, `by`, `unlocked` or `points`.
    pub fn set_progress<Via>(&self, id: &str, current: impl Number<Via>) -> bool {
        self.execute(Command::SetProgress(id.into(), to_finite_amount(current.to_f64())))
    }

    /// Sets a stat's value, and leaves its keys. What it reaches unlocks, and nothing locks again.
    /// Returns `false`, and tells the error hook, for an unknown id or a streak above 0.
    pub fn set_stat<Via>(&self, id: &str, value: impl Number<Via>) -> bool {
        self.execute(Command::SetStat(id.into(), to_finite_amount(value.to_f64())))
    }
}

/// Definitions.
impl Achievements {
    /// Adds definitions, or replaces those with the same ids. What was earned is kept, and a target
    /// that is now reached unlocks.
    ///
    /// # Errors
    ///
    /// Fails, and registers nothing, if a definition is invalid, after [`dispose`](Self::dispose),
    /// or past the [recursion limit](crate::limits::CALLBACK_CHAIN).
    pub fn register_achievements<Via>(
        &self,
        definitions: impl IntoDefinitions<Via>,
    ) -> Result<(), DefinitionError> {
        self.execute_registration(Command::Register(Box::new(definitions.into_definitions())))
    }

    /// Makes these the only definitions, as a restart with them would. For hot reloading.
    ///
    /// # Errors
    ///
    /// As for [`register_achievements`](Self::register_achievements).
    pub fn replace_achievements<Via>(
        &self,
        definitions: impl IntoDefinitions<Via>,
    ) -> Result<(), DefinitionError> {
        self.execute_registration(Command::Replace(Box::new(definitions.into_definitions())))
    }

    /// Adds or replaces a predicate, as [`Builder::condition`](crate::Builder::condition) does.
    pub fn register_condition<P: DeserializeOwned>(
        &self,
        kind: impl Into<String>,
        predicate: impl Fn(P, &Value) -> bool + Send + Sync + 'static,
    ) {
        let mut added = Conditions::default();
        added.register(kind.into(), predicate);
        self.add_conditions(added);
    }
}

/// Saving, and moving state in and out. See `docs/saves.md`.
impl Achievements {
    /// Writes what is unsaved, and waits until it is stored. Without persistence it does nothing.
    ///
    /// # Errors
    ///
    /// Returns a [`SaveError`] if the save cannot be written, or cannot be merged with the stored
    /// one.
    pub fn flush(&self) -> Result<(), SaveError> {
        (self.engine().vtable.flush)(self.engine())
    }

    /// Detaches from the bus, writes what is unsaved and closes the storage. The state can still be
    /// read, but no longer changes.
    ///
    /// Dropping the last handle does the same, with a failure going to the error hook.
    ///
    /// # Errors
    ///
    /// As for [`flush`](Self::flush). Call this again to retry the write.
    pub fn dispose(&self) -> Result<(), SaveError> {
        (self.engine().vtable.dispose)(self.engine())
    }

    /// The whole state, to keep inside the game's own save. Emitters wait only for an O(1) copy.
    pub fn export(&self) -> SaveData {
        let store = self.engine().get_flushed_store();
        let mut player = store.clone_player();
        if let Err(panic) = player.sync_play_clock(&self.engine().clocks) {
            store.reporter.report(panic);
        }
        player.to_save()
    }

    /// Replaces the whole state, unlocks included, with one that was exported.
    ///
    /// Nothing in it is announced or paid again. Its [accounts](Self::set_account) are not
    /// taken. Unless it is of this save's account, what is new in it counts as
    /// [imported](crate::Snapshot::is_imported); to start from the player's own state, use
    /// [`Builder::restore`](crate::Builder::restore).
    ///
    /// # Errors
    ///
    /// Fails, and changes nothing, if the save's [version](crate::Builder::version) is newer or
    /// cannot be migrated, after [`dispose`](Self::dispose), or past the
    /// [recursion limit](SaveError::RecursionLimit).
    pub fn import(&self, data: SaveData) -> Result<(), SaveError> {
        let mut data = self.prepare_import(data)?;
        data.clear_earned_imports(&self.engine().store.clone_player().to_data());
        self.execute_load(Command::Load(Box::new(data)))
    }

    /// Merges another save into the state, as [`SaveData::merge`] does, and then checks targets.
    /// Otherwise it is as [`import`](Self::import).
    ///
    /// # Errors
    ///
    /// As for [`import`](Self::import).
    pub fn merge(&self, data: SaveData) -> Result<(), SaveError> {
        self.execute_load(Command::Merge(Box::new(self.prepare_import(data)?)))
    }

    /// Makes the save belong to this account on a platform, replacing any other there. A
    /// [`PlatformSync`](crate::platform::PlatformSync) does so for a save with no account yet, and
    /// syncs with no other account.
    ///
    /// It is saved, and [`Snapshot::account`](crate::Snapshot::account) reads it. No reset, import
    /// or merge changes it.
    pub fn set_account(&self, platform: &str, account: &str) {
        self.execute(Command::SetAccount(platform.into(), account.into()));
    }

    /// The progress of the achievements with `scope: "slot"`, to keep in the game's save slot.
    pub fn export_slot(&self) -> SaveData {
        let (player, restored) = self.engine().get_flushed_store().inspect(|state| {
            (state.reducer.player().clone(), state.reducer.get_restored_slot().cloned())
        });
        player.into_slot(&self.engine().clocks, restored)
    }

    /// Puts slot-scoped progress back as it was [exported](Self::export_slot), so that a quickload
    /// counts nothing twice. No unlock is taken back. For a new game, pass `SaveData::default()`.
    ///
    /// # Errors
    ///
    /// As for [`import`](Self::import).
    pub fn restore_slot(&self, slot: SaveData) -> Result<(), SaveError> {
        let is_foreign = slot.provenance.has_account_conflict(&self.snapshot().provenance);
        let slot =
            if is_foreign { self.prepare_import(slot) } else { self.engine().migrate_save(slot) };
        self.execute_load(Command::RestoreSlot(Box::new(slot?)))
    }

    /// Executes a `command` that loads saved state.
    fn execute_load(&self, command: Command) -> Result<(), SaveError> {
        match self.engine().try_execute(command) {
            Err(CommandError::Disposed) => Err(SaveError::Disposed),
            Err(CommandError::RecursionLimit) => Err(SaveError::RecursionLimit),
            _ => Ok(()),
        }
    }

    /// Migrates a save, and marks its progress, stats and foreign unlocks as imported.
    fn prepare_import(&self, data: SaveData) -> Result<SaveData, SaveError> {
        let mut data = self.engine().migrate_save(data)?;
        let snapshot = self.snapshot();
        data.mark_imported(&snapshot.provenance, &|id| {
            snapshot.is_unlocked(id) && !snapshot.is_imported(id)
        });
        Ok(data)
    }
}

/// Internals.
impl Achievements {
    pub(super) fn new(engine: Arc<Engine>) -> Self {
        Self(Arc::new(DisposeGuard(engine)))
    }

    pub(super) fn engine(&self) -> &Arc<Engine> {
        &self.0.0
    }

    pub(crate) fn get_reporter(&self) -> &Reporter {
        &self.engine().store.reporter
    }

    /// Returns `true` if `command` applied to anything.
    pub(crate) fn execute(&self, command: Command) -> bool {
        matches!(self.engine().try_execute(command), Ok(true))
    }

    /// Executes a `command` that registers definitions.
    pub(crate) fn execute_registration(&self, command: Command) -> Result<(), DefinitionError> {
        let reason = match self.engine().try_execute(command) {
            Ok(_) => return Ok(()),
            Err(CommandError::Invalid(error)) => return Err(error),
            Err(CommandError::Disposed) => "the engine is disposed",
            Err(CommandError::RecursionLimit) => "callbacks have exceeded the recursion limit",
        };
        let message = format!("{reason}, so nothing was registered");
        Err(DefinitionError(vec![Fault { message, ..Fault::default() }]))
    }

    pub(crate) fn add_conditions(&self, added: Conditions) {
        self.engine().update_handler(|settings| {
            let merged = Arc::new(settings.conditions.merge(added));
            std::mem::replace(&mut settings.conditions, merged)
        });
    }

    /// Updates the calendar and runs the pending callbacks, as a replay does before each line.
    #[cfg(feature = "tools")]
    pub(crate) fn begin_line(&self) {
        _ = self.engine().store.dispatch(Action::LineBegan, Callbacks::Now);
    }

    /// Returns a clone of the player's state.
    #[cfg(feature = "tools")]
    pub(crate) fn player(&self) -> crate::state::Player {
        self.engine().get_flushed_store().clone_player()
    }

    /// Runs the game's predicate of `condition`. `None` if it has none, or that fails.
    #[cfg(feature = "tools")]
    pub(crate) fn evaluate_condition(
        &self,
        condition: &crate::definition::Condition,
        payload: &Value,
    ) -> Option<bool> {
        let conditions = Arc::clone(&lock(&self.engine().attachment).settings.conditions);
        conditions.evaluate(condition, || Some(payload), &self.engine().store.reporter)
    }

    /// Sets the seed of the selections that are yet to be made, as a line of a log can.
    #[cfg(feature = "tools")]
    pub(crate) fn set_pool_seed(&self, seed: u64) {
        self.engine().store.modify(|state| state.reducer.set_pool_seed(seed));
    }

    /// Returns the guards of `id` that fired since the last call. The first call enables tracking.
    #[cfg(feature = "tools")]
    pub(crate) fn take_guards_fired(&self, id: &str) -> Vec<crate::rules::GuardFired> {
        self.engine().store.modify(|state| state.reducer.take_guards_fired(id))
    }
}

impl fmt::Debug for Achievements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Achievements").field(&self.snapshot()).finish()
    }
}

fn to_finite_amount(amount: f64) -> f64 {
    if amount.is_finite() { restore_f32_decimal(amount) } else { 0.0 }
}
