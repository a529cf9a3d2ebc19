//! The engine that all handles share: its store, its attachment to the bus, and the execution of
//! commands, effects and payments.

use std::ops::{Bound, RangeInclusive};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use smol_str::SmolStr;

use super::EngineStore;
use super::triggers::{Settings, TriggerHandler};
use crate::definition::Repeat;
use crate::effects::{Effects, OwedReward, PaymentError};
use crate::events::{Announcement, EventEnvelope, Events, Sink};
use crate::persist::{Versions, run_due_jobs};
use crate::reducer::{Action, Command, CommandResult, Effect};
use crate::save::{RewardKey, SaveData};
use crate::state::{RewardLease, Snapshot, Unlocked};
use crate::store::{Callbacks, StoreView};
use crate::time::Clocks;
use crate::util::{HashSet, Key, Problem, SaveError, lock};

/// A function that pays one reward.
pub(super) type Payer<'a> = dyn FnMut(&OwedReward) -> Result<(), PaymentError> + 'a;

/// The effects and the context that were given to [`Builder::effects`](crate::Builder::effects).
pub(super) trait AutomaticPayer: Send + Sync {
    fn has_handler(&self, kind: &str) -> bool;
    fn pay(&self, owed: &OwedReward) -> Result<(), PaymentError>;
}

/// Only the thread that is draining the callbacks locks the context.
impl<C: Send> AutomaticPayer for (Effects<C>, Mutex<C>) {
    fn has_handler(&self, kind: &str) -> bool {
        self.0.has_handler(kind)
    }

    fn pay(&self, owed: &OwedReward) -> Result<(), PaymentError> {
        self.0.pay(owed, &mut lock(&self.1))
    }
}

pub(super) struct Engine {
    pub store: Arc<EngineStore>,
    pub view: StoreView<Snapshot>,
    pub clocks: Arc<Clocks>,
    /// `None` without persistence or a version, in which case any save is accepted unchanged.
    pub versions: Option<Arc<Versions>>,
    pub events: Events,
    /// The `on_unlock` listeners, which must not receive other engines' unlocks on a shared bus.
    pub unlock_listeners: OnceLock<Events>,
    pub automatic_payer: Option<Arc<dyn AutomaticPayer>>,
    pub is_suspended: Arc<AtomicBool>,
    pub attachment: Mutex<BusAttachment>,
    pub vtable: &'static Vtable,
}

/// The engine's registration on the bus. Its lock is acquired before the store's, never after.
pub(super) struct BusAttachment {
    /// `None` before the engine is attached, and once it is disposed.
    pub key: Option<Key>,
    pub settings: Settings,
}

impl Engine {
    pub fn attach_to_bus(&self) {
        let mut attachment = lock(&self.attachment);
        let (key, _old_routes) = self.events.attach(self.create_handler(&attachment));
        attachment.key = Some(key);
        // `_old_routes` must be dropped after the lock is released.
        drop(attachment);
    }

    /// Applies `update` to the trigger settings, and replaces the handler on the bus with one that
    /// has the new settings and the current definitions.
    pub fn update_handler<T>(&self, update: impl FnOnce(&mut Settings) -> T) {
        let mut attachment = lock(&self.attachment);
        let old_settings = update(&mut attachment.settings);
        let create_handler = || (self.vtable.create_handler)(self, &attachment);
        let old_handler = attachment.key.map(|key| self.events.replace(key, create_handler()));
        // Both may hold the game's closures, whose destructors may use the engine.
        drop(attachment);
        drop((old_settings, old_handler));
    }

    fn create_handler(&self, attachment: &BusAttachment) -> Arc<TriggerHandler> {
        Arc::new(TriggerHandler::new(&self.store, attachment.settings.clone()))
    }

    /// Returns the store, after flushing any batch that this thread has open.
    #[inline]
    pub fn get_flushed_store(&self) -> &EngineStore {
        (self.vtable.flush_batch)(&self.store);
        &self.store
    }

    pub fn is_suspended(&self) -> bool {
        self.is_suspended.load(Ordering::Relaxed)
    }

    pub fn set_suspended(&self, is_suspended: bool) {
        self.store.flush_batch();
        // This lock keeps the flag and the snapshot consistent.
        let attachment = lock(&self.attachment);
        if self.store.dispatch(Action::Suspended(is_suspended), Callbacks::Later).is_ok() {
            self.is_suspended.store(is_suspended, Ordering::Relaxed);
        }
        drop(attachment);
        self.store.run_callbacks();
    }

    /// Migrates a save that the game passes in.
    pub fn migrate_save(&self, data: SaveData) -> Result<SaveData, SaveError> {
        match &self.versions {
            Some(versions) => versions.migrate_export(data),
            None => Ok(data),
        }
    }

    /// Dispatches `command`, and runs the callbacks that it causes.
    pub fn try_execute(&self, command: Command) -> CommandResult {
        (self.vtable.try_execute)(self, command)
    }

    /// The implementation of [`try_execute`](Self::try_execute), for the [`Vtable`].
    fn run_command(&self, command: Command) -> CommandResult {
        let store = &self.store;
        store.flush_batch();
        let is_reset =
            matches!(command, Command::Reset(_) | Command::ResetStat(_) | Command::Load(_));
        let result = match command {
            Command::Unlock(_) | Command::Advance(..) | Command::AdvanceTo(..) | Command::Pump
                if self.is_suspended() =>
            {
                store.run_callbacks();
                Ok(false)
            }
            // The bus must have the new rules before any callback can emit.
            Command::Register(_) | Command::Replace(_) => {
                let result = store.dispatch(Action::Called(command), Callbacks::Later);
                self.update_handler(|_| ());
                store.run_callbacks();
                result
            }
            Command::Load(_) | Command::Merge(_) | Command::RestoreSlot(_) => {
                let result = store.dispatch(Action::Called(command), Callbacks::Later);
                store.retry_rewards(Callbacks::Now);
                result
            }
            _ => store.dispatch(Action::Called(command), Callbacks::Now),
        };
        // Inside a callback, the effect that logs a reset would wait until that callback returns.
        if is_reset {
            store.write_recovery_log();
        }
        result
    }

    /// Runs the saves that are due, on a target with no threads or timers.
    pub fn write_if_due(&self) {
        run_due_jobs(&|| (self.clocks.wall)());
    }

    pub fn flush(&self) -> Result<(), SaveError> {
        let store = self.get_flushed_store();
        store.run_callbacks();
        let result = store.save();
        store.run_callbacks();
        result
    }

    pub fn dispose(&self) -> Result<(), SaveError> {
        self.store.flush_batch();
        self.store.run_callbacks();
        _ = self.store.dispatch(Action::Disposed, Callbacks::Later);
        let key = lock(&self.attachment).key.take();
        if let Some(key) = key {
            self.events.detach(key);
        }
        let result = self.store.close();
        self.store.mark_closed();
        // A callback that disposes the engine may have announcements queued behind it.
        self.store.modify(|state| state.reducer.effects_mut().push(Effect::EndReaders));
        self.store.run_callbacks();
        result
    }

    /// Runs the reducer's `effects`. The store calls this with no lock held.
    pub fn run_effects(&self, effects: Vec<Effect>) {
        for effect in effects {
            match effect {
                Effect::Announce(unlocked, completion, timestamp) => {
                    let id = unlocked.achievement_id.as_str().into();
                    self.pay_automatically(&id, completion.get_reward_key_range());
                    self.announce(&unlocked, timestamp, |event| {
                        let buses = self.unlock_listeners.get().into_iter().chain([&self.events]);
                        buses.for_each(|bus| bus.dispatch(event));
                    });
                }
                Effect::CountAnnouncement(unlocked, timestamp) => {
                    let handler = self.create_handler(&lock(&self.attachment));
                    self.announce(&unlocked, Some(timestamp), |event| {
                        _ = handler.handle(event, false)
                    });
                }
                Effect::Retry(rewards) => {
                    for (id, reward_key) in rewards {
                        self.pay_automatically(&id, reward_key..=reward_key);
                    }
                }
                Effect::Report(problem) => self.store.reporter.report(problem),
                Effect::Run(job) => job(),
                Effect::EndReaders => self.events.end_if_detached(),
            }
        }
    }

    /// Delivers an announcement through `dispatch`. It has a `timestamp` if it is uncounted.
    fn announce(
        &self,
        unlocked: &Unlocked,
        timestamp: Option<u64>,
        dispatch: impl FnOnce(&EventEnvelope<'_>),
    ) {
        let Some(mut event) = EventEnvelope::typed(unlocked) else { return };
        let repeats_always =
            unlocked.definition().is_some_and(|d| d.repeat == Some(Repeat::Always));
        let (store, is_imported) = (self.store.get_id(), unlocked.is_imported);
        event.announcement = Some(Announcement { store, repeats_always, is_imported, timestamp });
        dispatch(&event);
        if let Some(timestamp) = timestamp {
            _ = self.store.dispatch(Action::Announced(timestamp), Callbacks::Later);
        }
    }

    fn pay_automatically(&self, id: &SmolStr, rewards: RangeInclusive<RewardKey>) {
        if let Some(payer) = &self.automatic_payer {
            self.pay(id, rewards, &mut |owed| payer.pay(owed));
        }
    }

    /// Offers each owed reward to `effects` once, also those that paying earns, and skips those
    /// already known to have no handler. Returns how many were paid.
    pub fn pay_all<C: ?Sized>(&self, effects: &Effects<C>, context: &mut C) -> usize {
        let (mut offered_ids, mut paid_count) = (HashSet::default(), 0);
        _ = self.try_execute(Command::Pump);
        loop {
            let mut rewards = self.store.modify(|state| {
                let (payments, outbox) = state.reducer.get_payments_mut();
                payments.unblock(effects);
                payments.list_ready(outbox)
            });
            rewards.retain(|(id, _)| !offered_ids.contains(id));
            if rewards.is_empty() {
                return paid_count;
            }
            for (id, reward_key) in rewards {
                let payer = &mut |owed: &OwedReward| effects.pay(owed, context);
                paid_count += (self.vtable.pay)(self, &id, reward_key..=reward_key, payer);
                offered_ids.insert(id);
            }
        }
    }

    /// Offers the owed rewards of `id` in the range `rewards` to `payer`. Returns how many it paid.
    pub fn pay(
        &self,
        id: &SmolStr,
        rewards: RangeInclusive<RewardKey>,
        payer: &mut Payer<'_>,
    ) -> usize {
        let (mut from, to) = (Bound::Included(*rewards.start()), Bound::Included(*rewards.end()));
        let mut paid_count = 0;
        while let Some(lease) =
            self.store.modify(|state| state.reducer.lease_reward(id, (from, to)))
        {
            from = Bound::Excluded(lease.reward_key);
            let unreported = match pay_or_replace(&lease, payer) {
                Ok(()) => {
                    _ = self.store.dispatch(Action::RewardPaid(&lease), Callbacks::Later);
                    self.store.write_recovery_log();
                    paid_count += 1;
                    None
                }
                Err(error) => self.record_failure(&lease, error),
            };
            // `dispose` has left the storage open for this payment.
            let is_disposed = self.store.inspect(|state| state.reducer.is_disposed());
            let close_error = is_disposed.then(|| self.store.close().err()).flatten();
            for problem in unreported.into_iter().chain(close_error.map(Problem::Save)) {
                self.store.reporter.report(problem);
            }
        }
        paid_count
    }

    /// Releases a `lease` that failed with `error`. Returns the problem if it is unreported.
    fn record_failure(&self, lease: &RewardLease, error: PaymentError) -> Option<Problem> {
        // Only `grant_rewards` unblocks a reward, so one that `pump` could pay must stay ready.
        let has_automatic_handler =
            |kind| self.automatic_payer.as_ref().is_some_and(|payer| payer.has_handler(kind));
        let is_blocked = matches!(error.problem, Problem::UnknownReward { .. })
            && !lease.list_kinds().any(has_automatic_handler);
        let is_new = self.store.modify(|state| {
            let (payments, _) = state.reducer.get_payments_mut();
            if is_blocked {
                payments.block(lease);
            }
            payments.record_failure(lease, &error)
        });
        is_new.then_some(error.problem)
    }
}

/// No effect runs after this, so readers must not wait for [`Effect::EndReaders`].
impl Drop for Engine {
    fn drop(&mut self) {
        self.events.end_if_detached();
    }
}

/// Pays a reward as it was earned, or its replacement if no handler accepts it.
fn pay_or_replace(lease: &RewardLease, payer: &mut Payer<'_>) -> Result<(), PaymentError> {
    match (payer(&lease.owed), &lease.replacement) {
        (Err(PaymentError { is_payable: false, problem: original }), Some(replacement)) => {
            payer(replacement).map_err(|error| {
                // A reward counts as having no handler only if neither version has one.
                let has_handler = !matches!(error.problem, Problem::UnknownReward { .. });
                let problem = if has_handler { error.problem } else { original };
                PaymentError { problem, is_payable: false }
            })
        }
        (outcome, _) => outcome,
    }
}

/// Pointers to the operations that modify an engine, in the binary that called `build`.
///
/// Each dynamic library has its own copy of this crate's code, statics and thread-locals. An
/// operation that ran in the caller's copy would miss the open batch, take the calling thread for
/// another, and leave timers and vtables behind that dangle once the library is unloaded.
pub(super) struct Vtable {
    pub flush_batch: fn(&EngineStore),
    pub set_suspended: fn(&Engine, bool),
    pub try_execute: fn(&Engine, Command) -> CommandResult,
    pub retry_rewards: fn(&Engine),
    pub pay: fn(&Engine, &SmolStr, RangeInclusive<RewardKey>, &mut Payer<'_>) -> usize,
    pub flush: fn(&Engine) -> Result<(), SaveError>,
    pub dispose: fn(&Engine) -> Result<(), SaveError>,
    pub create_handler: fn(&Engine, &BusAttachment) -> Arc<dyn Sink>,
    pub create_bus: fn(&Engine) -> Events,
}

pub(super) static VTABLE: Vtable = Vtable {
    flush_batch: EngineStore::flush_batch,
    set_suspended: Engine::set_suspended,
    try_execute: Engine::run_command,
    retry_rewards: |engine| engine.store.retry_rewards(Callbacks::Later),
    pay: Engine::pay,
    flush: Engine::flush,
    dispose: Engine::dispose,
    create_handler: |engine, attachment| engine.create_handler(attachment),
    create_bus: |engine| Events::with_reporter(engine.store.reporter.clone()),
};
