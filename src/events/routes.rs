//! The members of a bus, and the immutable routes that take each event to them.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use arc_swap::ArcSwapOption;
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::envelope::EventEnvelope;
use crate::limits;
use crate::util::{HashMap, Key, Problem, Registry, Reporter, catch_panic, lock};

/// An engine, as the bus sees it.
pub(crate) trait Sink: Send + Sync {
    /// Counts one event, and runs the callbacks that it causes unless `should_defer` is set. If it
    /// returns `true`, call [`resume_callbacks`](Self::resume_callbacks).
    fn handle(&self, event: &EventEnvelope<'_>, should_defer: bool) -> bool;
    fn resume_callbacks(&self);

    /// Begins a batch on this thread.
    fn open_batch(&self);
    fn add_to_batch(&self, event: &EventEnvelope<'_>);
    /// Ends the batch. Its pending events are dropped unless it `is_complete`.
    fn close_batch(&self, is_complete: bool);

    fn get_reporter(&self) -> &Reporter;
}

/// Which events a listener receives.
pub(super) enum EventFilter {
    /// These names, before any engine, so that a reader queues a cause before its unlock.
    Reader(Vec<SmolStr>),
    Named(Vec<SmolStr>),
    Any,
}

type ListenerCallback = dyn Fn(&EventEnvelope<'_>) -> Result<(), Problem> + Send + Sync;

pub(super) struct Listener {
    pub filter: EventFilter,
    /// Cleared on unsubscribing, which an emit in progress must see.
    pub is_active: AtomicBool,
    pub callback: Box<ListenerCallback>,
}

/// Everything that is on a bus.
#[derive(Default)]
pub(super) struct Members {
    pub listeners: Registry<Arc<Listener>>,
    pub sinks: Registry<Arc<dyn Sink>>,
    /// Whether the bus has had an engine, and the last one has made its last announcement.
    pub has_ended: bool,
    /// The callbacks for when `has_ended` is set.
    pub end_listeners: Registry<Arc<dyn Fn() + Send + Sync>>,
    /// The error hook while the bus has no engine.
    pub fallback_reporter: Reporter,
}

impl Members {
    pub fn build_routes(&self) -> Routes {
        let mut routes = Routes::default();
        for (key, sink) in self.sinks.list_in_order() {
            routes.sinks.push((key, Arc::clone(sink)));
        }
        let first_reporter = routes.sinks.first().map(|(_, sink)| sink.get_reporter());
        routes.reporter = first_reporter.unwrap_or(&self.fallback_reporter).clone();
        for (_, listener) in self.listeners.list_in_order() {
            let (EventFilter::Reader(names) | EventFilter::Named(names)) = &listener.filter else {
                routes.any.push(Arc::clone(listener));
                continue;
            };
            for name in names {
                let route = routes.named.entry(name.clone()).or_default();
                let is_reader = matches!(listener.filter, EventFilter::Reader(_));
                let list = if is_reader { &mut route.readers } else { &mut route.listeners };
                list.push(Arc::clone(listener));
            }
        }
        routes
    }
}

pub(super) type Sinks = SmallVec<[(Key, Arc<dyn Sink>); 1]>;

#[derive(Default)]
pub(super) struct Routes {
    pub sinks: Sinks,
    /// The error hook of the first engine.
    pub reporter: Reporter,
    named: HashMap<SmolStr, Route>,
    any: Vec<Arc<Listener>>,
}

/// The subscribers to one event name.
#[derive(Default)]
struct Route {
    readers: Vec<Arc<Listener>>,
    listeners: Vec<Arc<Listener>>,
}

/// An engine whose callbacks are deferred. They resume even if a later engine's capture unwinds.
struct DeferredCallbacks<'a>(&'a dyn Sink);

impl Drop for DeferredCallbacks<'_> {
    fn drop(&mut self) {
        self.0.resume_callbacks();
    }
}

impl Routes {
    pub fn listener_count(&self, name: &str) -> usize {
        self.named.get(name).map_or(0, |route| route.readers.len() + route.listeners.len())
    }

    /// Notifies the readers, then the engines, then the listeners. The engines' callbacks come last.
    #[inline(always)]
    pub fn dispatch(&self, event: &EventEnvelope<'_>) {
        let listeners = self.notify_readers(event);
        if listeners.is_empty() && self.any.is_empty() {
            for (_, sink) in &self.sinks {
                sink.handle(event, false);
            }
        } else {
            self.dispatch_with_listeners(listeners, event);
        }
    }

    #[inline(never)]
    fn dispatch_with_listeners(&self, listeners: &[Arc<Listener>], event: &EventEnvelope<'_>) {
        let mut deferred = SmallVec::<[DeferredCallbacks<'_>; 2]>::new();
        for (_, sink) in &self.sinks {
            if sink.handle(event, true) {
                deferred.push(DeferredCallbacks(&**sink));
            }
        }
        self.notify_listeners(listeners, event);
    }

    /// Queues the event for its readers, and returns the listeners of its name.
    #[inline]
    pub fn notify_readers(&self, event: &EventEnvelope<'_>) -> &[Arc<Listener>] {
        if self.named.is_empty() { &[] } else { self.notify_named_readers(event) }
    }

    #[inline(never)]
    fn notify_named_readers(&self, event: &EventEnvelope<'_>) -> &[Arc<Listener>] {
        let Some(route) = self.named.get(event.name) else { return &[] };
        self.notify(&route.readers, event);
        &route.listeners
    }

    /// Calls these listeners, and then those of every event.
    #[inline]
    pub fn notify_listeners(&self, listeners: &[Arc<Listener>], event: &EventEnvelope<'_>) {
        if !(listeners.is_empty() && self.any.is_empty()) {
            self.notify(listeners, event);
            self.notify(&self.any, event);
        }
    }

    fn notify(&self, listeners: &[Arc<Listener>], event: &EventEnvelope<'_>) {
        for listener in listeners {
            if listener.is_active.load(Ordering::Acquire) {
                self.call_listener(listener, event);
            }
        }
    }

    fn call_listener(&self, listener: &Listener, event: &EventEnvelope<'_>) {
        thread_local! {
            /// How many listeners are running on this thread, one inside another.
            static DEPTH: Cell<usize> = const { Cell::new(0) };
            /// Set until the outermost listener returns. Without it, a listener that emits twice
            /// would still be called for every branch below the limit.
            static IS_LIMIT_EXCEEDED: Cell<bool> = const { Cell::new(false) };
        }
        // An unlock is announced only once, so the limit must not drop it. Announcements cannot
        // recurse: an engine queues those that its callbacks cause.
        let is_limited = DEPTH.get() >= limits::LISTENER_DEPTH || IS_LIMIT_EXCEEDED.get();
        if is_limited && event.announcement.is_none() {
            if !IS_LIMIT_EXCEEDED.replace(true) {
                self.reporter.report(Problem::Runaway { event: Some(event.name.to_owned()) });
            }
            return;
        }
        DEPTH.set(DEPTH.get() + 1);
        let result = catch_panic("a listener", || (listener.callback)(event)).flatten();
        DEPTH.set(DEPTH.get() - 1);
        IS_LIMIT_EXCEEDED.set(IS_LIMIT_EXCEEDED.get() && DEPTH.get() > 0);
        if let Err(problem) = result {
            self.reporter.report(problem);
        }
    }
}

/// The shared state of a bus: its members, and a cache of the routes to them.
pub(super) struct Router {
    /// `None` after a change. The next emit rebuilds it, so a run of changes costs one rebuild.
    routes: ArcSwapOption<Routes>,
    revision: AtomicUsize,
    members: Mutex<Members>,
    vtable: RouterVtable,
}

/// Pointers to the operations on `Router::routes`, in the binary that created the router.
///
/// `arc_swap` tracks its readers in a static. A swap in another dynamic library's copy of that
/// crate would not see them, and would free routes that are still being read.
struct RouterVtable {
    dispatch: fn(&Router, &EventEnvelope<'_>),
    load_routes: fn(&Router) -> Arc<Routes>,
    take_routes: fn(&Router) -> Option<Arc<Routes>>,
}

impl Default for Router {
    fn default() -> Self {
        let vtable = RouterVtable {
            dispatch: |router, event| {
                let Some(routes) = &*router.routes.load() else {
                    return router.rebuild_routes().dispatch(event);
                };
                routes.dispatch(event);
            },
            load_routes: |router| {
                router.routes.load_full().unwrap_or_else(|| router.rebuild_routes())
            },
            take_routes: |router| router.routes.swap(None),
        };
        Self { routes: None.into(), revision: 0.into(), members: Mutex::default(), vtable }
    }
}

impl Router {
    #[inline]
    pub fn dispatch(&self, event: &EventEnvelope<'_>) {
        (self.vtable.dispatch)(self, event);
    }

    pub fn load_routes(&self) -> Arc<Routes> {
        (self.vtable.load_routes)(self)
    }

    /// Returns a number that changes whenever the routes do.
    #[inline]
    pub fn get_revision(&self) -> usize {
        self.revision.load(Ordering::Acquire)
    }

    /// Locks the members, for an access that does not affect the routes.
    pub fn lock_members(&self) -> MutexGuard<'_, Members> {
        lock(&self.members)
    }

    /// Applies `update` to the members. Returns the old routes too, so that the caller drops the
    /// game's closures with no lock held.
    pub fn update_members<R>(
        &self,
        update: impl FnOnce(&mut Members) -> R,
    ) -> (R, Option<Arc<Routes>>) {
        let mut members = lock(&self.members);
        let result = (update(&mut members), (self.vtable.take_routes)(self));
        self.revision.fetch_add(1, Ordering::Release);
        result
    }

    #[cold]
    fn rebuild_routes(&self) -> Arc<Routes> {
        let members = lock(&self.members);
        self.routes.load_full().unwrap_or_else(|| {
            let routes = Arc::new(members.build_routes());
            self.routes.store(Some(Arc::clone(&routes)));
            routes
        })
    }
}
