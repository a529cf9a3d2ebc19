//! The engine as a resource, with a queue for the calls made before the definition assets load.

use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bevy_ecs::prelude::*;
use serde::Serialize;

use crate::util::lock;
use crate::{Achievements, Number, SaveData, SaveError, limits};

/// The engine, as a resource. `resource_changed` is true only when its snapshot has changed.
///
/// The methods listed here take effect in call order. They are deferred until the definition assets
/// have loaded, and run immediately afterwards. The engine's other methods, available through
/// `Deref`, always run immediately.
#[derive(Resource, Debug)]
pub struct Laurels {
    engine: Achievements,
    is_ready: bool,
    pending: Mutex<PendingCalls>,
}

impl Laurels {
    /// Whether the definition assets have loaded.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// Sends a typed event to the triggers.
    pub fn send(&self, event: impl crate::Event + Send) {
        self.when_ready(move |engine| engine.events().send(&event));
    }

    /// Sends an event by name. Pass `()` for no payload.
    pub fn emit(&self, name: &str, payload: impl Serialize + Send + 'static) {
        if self.is_ready {
            self.engine.events().emit(name, &payload);
        } else {
            let name = name.to_owned();
            self.defer(move |engine| engine.events().emit(&name, &payload));
        }
    }

    /// Runs `call` in order with the events: immediately if the definition assets have loaded, and
    /// otherwise when they do.
    pub fn when_ready(&self, call: impl FnOnce(&Achievements) + Send + 'static) {
        if self.is_ready { call(&self.engine) } else { self.defer(call) }
    }

    /// As [`Achievements::unlock`]. Returns `false` if the call is deferred.
    pub fn unlock(&self, id: &str) -> bool {
        self.call_for_id(id, |engine, id| engine.unlock(id)).unwrap_or(false)
    }

    /// As [`Achievements::advance`]. Returns `false` if the call is deferred.
    pub fn advance<Via>(&self, id: &str, amount: impl Number<Via>) -> bool {
        let amount = amount.to_f64();
        self.call_for_id(id, move |engine, id| engine.advance(id, amount)).unwrap_or(false)
    }

    /// As [`Achievements::advance_to`]. Returns `false` if the call is deferred.
    pub fn advance_to<Via>(&self, id: &str, value: impl Number<Via>) -> bool {
        let value = value.to_f64();
        self.call_for_id(id, move |engine, id| engine.advance_to(id, value)).unwrap_or(false)
    }

    /// As [`Achievements::reset`].
    pub fn reset(&self, id: &str) {
        self.call_for_id(id, |engine, id| engine.reset(id));
    }

    /// As [`Achievements::reset_stat`].
    pub fn reset_stat(&self, id: &str) {
        if self.is_ready || (!self.has_pending() && self.snapshot().stat(id).is_some()) {
            self.engine.reset_stat(id);
        } else {
            let id = id.to_owned();
            self.defer(move |engine| engine.reset_stat(&id));
        }
    }

    /// As [`Achievements::reset_all`].
    pub fn reset_all(&self) {
        self.call_after_pending(Achievements::reset_all);
    }

    /// As [`Achievements::suspend`].
    pub fn suspend(&self) {
        self.call_after_pending(Achievements::suspend);
    }

    /// As [`Achievements::resume`].
    pub fn resume(&self) {
        self.call_after_pending(Achievements::resume);
    }

    /// As [`Achievements::disqualify`].
    pub fn disqualify(&self, reason: &str) {
        let reason = reason.to_owned();
        self.call_after_pending(move |engine| engine.disqualify(&reason));
    }

    /// As [`Achievements::lift_disqualification`].
    pub fn lift_disqualification(&self, reason: &str) {
        let reason = reason.to_owned();
        self.call_after_pending(move |engine| engine.lift_disqualification(&reason));
    }

    /// As [`Achievements::requalify`].
    pub fn requalify(&self) {
        self.call_after_pending(Achievements::requalify);
    }

    /// Imports `data`, in order with the events.
    ///
    /// # Errors
    ///
    /// As [`Achievements::import`]. The error of a deferred call goes to the error hook.
    pub fn import(&self, data: SaveData) -> Result<(), SaveError> {
        self.load_after_pending(move |engine| engine.import(data))
    }

    /// Merges `data`, in order with the events.
    ///
    /// # Errors
    ///
    /// As [`Achievements::merge`]. The error of a deferred call goes to the error hook.
    pub fn merge(&self, data: SaveData) -> Result<(), SaveError> {
        self.load_after_pending(move |engine| engine.merge(data))
    }

    /// Restores `slot`, in order with the events.
    ///
    /// # Errors
    ///
    /// As [`Achievements::restore_slot`]. The error of a deferred call goes to the error hook.
    pub fn restore_slot(&self, slot: SaveData) -> Result<(), SaveError> {
        self.load_after_pending(move |engine| engine.restore_slot(slot))
    }
}

impl Laurels {
    pub(super) fn new(engine: Achievements, is_ready: bool, play_clock: Arc<AtomicU64>) -> Self {
        let pending = Mutex::new(PendingCalls { play_clock, ..PendingCalls::default() });
        Self { engine, is_ready, pending }
    }

    pub(super) fn set_time(&self, milliseconds: u64) {
        lock(&self.pending).set_time(milliseconds);
    }

    /// Runs the pending calls, and stops deferring later ones.
    pub(super) fn set_ready(&mut self) {
        self.is_ready = true;
        self.pending.get_mut().unwrap_or_else(PoisonError::into_inner).run_all(&self.engine);
    }

    pub(super) fn flush_or_report(&self) {
        if let Err(error) = self.flush() {
            self.report(error);
        }
    }

    /// Runs `call` immediately, unless calls are pending or `id` may be in an unloaded asset.
    fn call_for_id<R>(
        &self,
        id: &str,
        call: impl FnOnce(&Achievements, &str) -> R + Send + 'static,
    ) -> Option<R> {
        if self.is_ready || (!self.has_pending() && self.definition(id).is_some()) {
            return Some(call(&self.engine, id));
        }
        let id = id.to_owned();
        self.defer(move |engine| {
            call(engine, &id);
        });
        None
    }

    /// Runs a `call` that needs no definitions: immediately, unless calls are pending.
    fn call_after_pending(&self, call: impl FnOnce(&Achievements) + Send + 'static) {
        if self.has_pending() { self.defer(call) } else { call(&self.engine) }
    }

    /// As `call_after_pending`, for a call that loads a save and can fail.
    fn load_after_pending(
        &self,
        load: impl FnOnce(&Achievements) -> Result<(), SaveError> + Send + 'static,
    ) -> Result<(), SaveError> {
        if !self.has_pending() {
            return load(&self.engine);
        }
        self.defer(|engine| {
            if let Err(error) = load(engine) {
                engine.report(error);
            }
        });
        Ok(())
    }

    fn defer(&self, call: impl FnOnce(&Achievements) + Send + 'static) {
        // The lock is released before the error hook runs.
        let result = lock(&self.pending).push(Box::new(call));
        if let Err(error) = result {
            self.report(error);
        }
    }

    fn has_pending(&self) -> bool {
        !self.is_ready && !lock(&self.pending).calls.is_empty()
    }
}

/// Flushes if the exit was requested after the last frame's flush, and the game still holds a
/// handle to the engine.
impl Drop for Laurels {
    fn drop(&mut self) {
        let lost_count = lock(&self.pending).calls.len();
        if lost_count > 0 {
            self.report(format!(
                "the definitions never loaded, so {lost_count} events were not counted"
            ));
        }
        self.flush_or_report();
    }
}

impl Deref for Laurels {
    type Target = Achievements;

    fn deref(&self) -> &Achievements {
        &self.engine
    }
}

type DeferredCall = Box<dyn FnOnce(&Achievements) + Send>;

/// A FIFO queue of the calls made before the definition assets have loaded.
#[derive(Default)]
struct PendingCalls {
    /// Each call, with the virtual time of its frame in milliseconds.
    calls: Vec<(u64, DeferredCall)>,
    /// The number of calls dropped because `calls` was full.
    dropped_count: usize,
    /// The virtual time of this frame in milliseconds.
    now: u64,
    /// The engine's play clock. It is held at the time of the oldest pending call.
    play_clock: Arc<AtomicU64>,
}

impl PendingCalls {
    fn set_time(&mut self, now: u64) {
        self.now = now;
        if self.calls.is_empty() {
            self.play_clock.store(now, Ordering::Relaxed);
        }
    }

    /// Enqueues `call`, or drops it if the queue is full. Only the first drop returns an error.
    fn push(&mut self, call: DeferredCall) -> Result<(), QueueFullError> {
        if self.calls.len() < limits::READER_EVENTS {
            self.calls.push((self.now, call));
            return Ok(());
        }
        self.dropped_count = self.dropped_count.saturating_add(1);
        if self.dropped_count == 1 { Err(QueueFullError) } else { Ok(()) }
    }

    /// Runs each call at the play time of its original frame, which `within` depends on.
    fn run_all(&mut self, engine: &Achievements) {
        for (time, call) in std::mem::take(&mut self.calls) {
            self.play_clock.store(time, Ordering::Relaxed);
            call(engine);
        }
        self.set_time(self.now);
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{} events are waiting for the definitions to load, so later ones are dropped",
    limits::READER_EVENTS
)]
struct QueueFullError;

impl fmt::Debug for PendingCalls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pending").field("calls", &self.calls.len()).finish_non_exhaustive()
    }
}
