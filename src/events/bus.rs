//! The event bus.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use smol_str::SmolStr;

use super::envelope::{EventEnvelope, describe_unnamed, list_event_names};
use super::routes::{EventFilter, Listener, Router, Routes, Sink};
use super::{BorrowedEvent, Event};
use crate::util::{Key, Problem, Reporter, Subscription, lock, opaque_debug};

/// Carries the game's events to engines, listeners and [`Reader`](crate::Reader)s. Clones share it.
///
/// Listeners run on the emitting thread, in the order they subscribed and with no lock held. They
/// see progress already updated, and receive an event before any unlock that it caused. Their
/// panics go to the [error hook](crate::Builder::on_error) of the first engine on the bus.
///
/// ```
/// use laurels::{Events, json};
///
/// let events = Events::new();
/// let _log = events.on_any(|name, payload| println!("{name}: {payload}"));
/// events.emit("item:added", &json!({ "itemId": "gem" }));
/// events.emit("run:started", &());
/// ```
#[derive(Clone, Default)]
pub struct Events(Arc<Router>);

impl Events {
    /// Creates an independent bus.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates a bus whose problems go to `reporter`, though no engine is on it.
    pub(crate) fn with_reporter(reporter: Reporter) -> Self {
        let events = Self::new();
        events.0.update_members(|members| members.fallback_reporter = reporter);
        events
    }

    /// The process-wide bus. No engine is on it unless it was [built so](crate::Builder::events).
    ///
    /// It is a static, so each dynamic library has its own. Pass a library a clone instead.
    pub fn global() -> &'static Self {
        static GLOBAL: LazyLock<Events> = LazyLock::new(Events::new);
        &GLOBAL
    }

    /// Emits one of the game's own types. Only the fields that rules read are serialised.
    #[inline]
    pub fn send<E: Event>(&self, event: &E) {
        match EventEnvelope::typed(event) {
            Some(event) => self.dispatch(&event),
            None => self.report(describe_unnamed::<E>()),
        }
    }

    /// As [`send`](Self::send), for a type that borrows.
    #[inline]
    pub fn send_borrowed<E: BorrowedEvent>(&self, event: &E) {
        match EventEnvelope::with_type_name(E::NAME, event) {
            Some(event) => self.dispatch(&event),
            None => self.report(describe_unnamed::<E>()),
        }
    }

    /// Emits an event by name. Pass `&()` for no payload.
    #[inline]
    pub fn emit<T: Serialize + ?Sized>(&self, name: &str, payload: &T) {
        self.dispatch(&EventEnvelope::named(name, &payload));
    }

    /// Listens for a typed event, whether it is sent as that type or emitted by name.
    pub fn on<E: Event + DeserializeOwned>(
        &self,
        listener: impl Fn(&E) + Send + Sync + 'static,
    ) -> Subscription {
        self.listen(EventFilter::Named(self.list_names::<E>()), move |event| {
            event.with_typed(&listener)
        })
    }

    /// Listens for an event by name. The payload is converted to JSON for it.
    pub fn on_named(
        &self,
        name: &str,
        listener: impl Fn(&Value) + Send + Sync + 'static,
    ) -> Subscription {
        self.listen(EventFilter::Named(vec![name.into()]), move |event| {
            event.to_json_cached().map(&listener)
        })
    }

    /// Listens for every event, after its other listeners.
    pub fn on_any(&self, listener: impl Fn(&str, &Value) + Send + Sync + 'static) -> Subscription {
        self.listen(EventFilter::Any, move |event| {
            event.to_json_cached().map(|json| listener(event.name, json))
        })
    }

    /// As [`on`](Self::on), for the next such event only.
    pub fn once<E: Event + DeserializeOwned>(
        &self,
        listener: impl FnOnce(&E) + Send + 'static,
    ) -> Subscription {
        subscribe_once(listener, |once| self.on(once))
    }

    /// As [`on_named`](Self::on_named), for the next such event only.
    pub fn once_named(
        &self,
        name: &str,
        listener: impl FnOnce(&Value) + Send + 'static,
    ) -> Subscription {
        subscribe_once(listener, |once| self.on_named(name, once))
    }

    /// The number of listeners and readers of `name`. Engines and `on_any` are not counted.
    pub fn listener_count(&self, name: &str) -> usize {
        self.load_routes().listener_count(name)
    }

    #[inline]
    pub(crate) fn dispatch(&self, event: &EventEnvelope<'_>) {
        self.0.dispatch(event);
    }

    pub(super) fn load_routes(&self) -> Arc<Routes> {
        self.0.load_routes()
    }

    /// Returns a number that changes whenever the routes do.
    #[inline]
    pub(super) fn get_revision(&self) -> usize {
        self.0.get_revision()
    }

    pub(super) fn report(&self, problem: Problem) {
        self.load_routes().reporter.report(problem);
    }

    pub(super) fn list_names<E: Event + DeserializeOwned>(&self) -> Vec<SmolStr> {
        let names =
            list_event_names::<E>().map_err(|problem| self.report(problem)).unwrap_or_default();
        names.into_iter().map(SmolStr::new_static).collect()
    }

    pub(super) fn listen(
        &self,
        filter: EventFilter,
        callback: impl Fn(&EventEnvelope<'_>) -> Result<(), Problem> + Send + Sync + 'static,
    ) -> Subscription {
        let listener =
            Listener { filter, is_active: AtomicBool::new(true), callback: Box::new(callback) };
        let (key, _old_routes) =
            self.0.update_members(|members| members.listeners.insert(Arc::new(listener)));
        let bus = Arc::downgrade(&self.0);
        Subscription::new(move || remove_listener(&bus, key))
    }

    /// Adds an engine. The second value may hold the last reference to a listener, so drop it with
    /// no lock held.
    pub(crate) fn attach(&self, sink: Arc<dyn Sink>) -> (Key, impl Sized + use<>) {
        self.0.update_members(|members| {
            members.has_ended = false;
            members.sinks.insert(sink)
        })
    }

    /// Replaces the sink of the engine `key`. Drop the result with no lock held.
    #[must_use]
    pub(crate) fn replace(&self, key: Key, sink: Arc<dyn Sink>) -> impl Sized + use<> {
        self.0.update_members(|members| {
            members.sinks.get_mut(key).map(|old| std::mem::replace(old, sink))
        })
    }

    pub(crate) fn detach(&self, key: Key) {
        self.0.update_members(|members| members.sinks.remove(key));
    }

    /// Ends the waiting of readers, unless an engine is attached. A detached engine calls it after
    /// its last announcement.
    pub(crate) fn end_if_detached(&self) {
        let mut members = self.0.lock_members();
        if members.sinks.len() == 0 && !std::mem::replace(&mut members.has_ended, true) {
            let listeners = members.end_listeners.list_in_order().into_iter();
            let listeners = Vec::from_iter(listeners.map(|(_, listener)| Arc::clone(listener)));
            drop(members);
            listeners.iter().for_each(|listener| listener());
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.0.lock_members().has_ended
    }

    pub(super) fn on_end(&self, listener: impl Fn() + Send + Sync + 'static) -> Subscription {
        let key = self.0.lock_members().end_listeners.insert(Arc::new(listener));
        let bus = Arc::downgrade(&self.0);
        Subscription::new(move || {
            drop(bus.upgrade().and_then(|bus| bus.lock_members().end_listeners.remove(key)));
        })
    }
}

fn remove_listener(bus: &Weak<Router>, key: Key) {
    let Some(bus) = bus.upgrade() else { return };
    if let (Some(listener), _) = bus.update_members(|members| members.listeners.remove(key)) {
        listener.is_active.store(false, Ordering::Release);
    }
}

type BoxedListener<T> = Box<dyn Fn(&T) + Send + Sync>;

/// Subscribes a listener that unsubscribes itself at its first call.
fn subscribe_once<T: 'static>(
    listener: impl FnOnce(&T) + Send + 'static,
    subscribe: impl FnOnce(BoxedListener<T>) -> Subscription,
) -> Subscription {
    struct Once<F> {
        listener: Mutex<Option<F>>,
        subscription: OnceLock<Mutex<Option<Subscription>>>,
    }
    impl<F> Once<F> {
        fn take_listener(&self) -> Option<F> {
            let listener = lock(&self.listener).take();
            drop(self.subscription.get().and_then(|subscription| lock(subscription).take()));
            listener
        }
    }

    let once =
        Arc::new(Once { listener: Mutex::new(Some(listener)), subscription: OnceLock::new() });
    let shared = Arc::clone(&once);
    let subscription = subscribe(Box::new(move |event| {
        if let Some(listener) = shared.take_listener() {
            listener(event);
        }
    }));
    once.subscription.get_or_init(|| Mutex::new(Some(subscription)));
    // Another thread's event may have come before the subscription was stored.
    if lock(&once.listener).is_none() {
        once.take_listener();
    }
    Subscription::new(move || drop(once.take_listener()))
}

opaque_debug!(Events);
