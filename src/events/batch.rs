//! Many events as one change.

use std::sync::Arc;

use serde::Serialize;

use super::bus::Events;
use super::envelope::{EventEnvelope, describe_unnamed};
use super::routes::{Routes, Sinks};
use super::{BorrowedEvent, Event};

/// Gathers events for [`Events::batch`].
pub struct Batch<'a> {
    events: &'a Events,
    /// The bus's revision that `routes` are of.
    revision: usize,
    routes: Arc<Routes>,
    /// The engines that have this batch open.
    open: Sinks,
}

impl Events {
    /// Emits many events as one snapshot, which is the fastest way to emit a frame's worth.
    ///
    /// It gives what the same calls give one by one, but subscribers, rewards and announcements wait
    /// for its end. No lock is held, so `fill` and the listeners may call anything: the engine first
    /// counts the events so far. Events that are counted together share one reading of the clock.
    /// If `fill` panics, those that are not yet counted are dropped.
    ///
    /// ```
    /// # let events = laurels::Events::new();
    /// events.batch(|frame| {
    ///     for _ in 0..3 {
    ///         frame.emit("coin:collected", &());
    ///     }
    /// });
    /// ```
    pub fn batch<R>(&self, fill: impl FnOnce(&mut Batch<'_>) -> R) -> R {
        let (revision, routes) = (self.get_revision(), self.load_routes());
        let mut batch = Batch { events: self, revision, routes, open: Sinks::new() };
        batch.open_in_new_engines();
        let result = fill(&mut batch);
        while !batch.open.is_empty() {
            batch.open.remove(0).1.close_batch(true);
        }
        result
    }
}

impl Batch<'_> {
    /// Adds one of the game's own types, as [`Events::send`] does.
    #[inline]
    pub fn send<E: Event>(&mut self, event: &E) {
        match EventEnvelope::typed(event) {
            Some(event) => self.add(&event),
            None => self.events.report(describe_unnamed::<E>()),
        }
    }

    /// Adds a type that borrows, as [`Events::send_borrowed`] does.
    #[inline]
    pub fn send_borrowed<E: BorrowedEvent>(&mut self, event: &E) {
        match EventEnvelope::with_type_name(E::NAME, event) {
            Some(event) => self.add(&event),
            None => self.events.report(describe_unnamed::<E>()),
        }
    }

    /// Adds an event by name, as [`Events::emit`] does.
    #[inline]
    pub fn emit<T: Serialize + ?Sized>(&mut self, name: &str, payload: &T) {
        self.add(&EventEnvelope::named(name, &payload));
    }

    #[inline]
    fn add(&mut self, event: &EventEnvelope<'_>) {
        if self.revision != self.events.get_revision() {
            (self.revision, self.routes) = (self.events.get_revision(), self.events.load_routes());
            self.open_in_new_engines();
        }
        let listeners = self.routes.notify_readers(event);
        for (_, sink) in &self.open {
            sink.add_to_batch(event);
        }
        self.routes.notify_listeners(listeners, event);
    }

    /// Opens the batch in the engines that are new on the bus, and follows those that have changed.
    fn open_in_new_engines(&mut self) {
        for (key, sink) in &self.routes.sinks {
            match self.open.binary_search_by_key(key, |(other, _)| *other) {
                Ok(position) => self.open[position].1 = Arc::clone(sink),
                Err(position) => {
                    sink.open_batch();
                    self.open.insert(position, (*key, Arc::clone(sink)));
                }
            }
        }
    }
}

/// Only a batch that is unwinding is still open in any engine.
impl Drop for Batch<'_> {
    fn drop(&mut self) {
        for (_, sink) in &self.open {
            sink.close_batch(false);
        }
    }
}

crate::util::opaque_debug!(Batch<'_>);
