//! The read side of a store: snapshots, subscriptions, selectors and watchers.

use std::mem;
use std::sync::Arc;
use std::task::Waker;

use super::State;
use super::subscribers::Subscriber;
use super::watcher::{SelectorWatcher, Watcher};
use crate::util::{Reporter, Subscription, opaque_debug};

/// A store with its writer's type erased.
pub(super) trait Readable<S>: Send + Sync {
    fn load(&self) -> Arc<S>;
    /// Returns `true` only if [`load`](Self::load) would return `snapshot`.
    fn is_current(&self, snapshot: &Arc<S>) -> bool;
    /// Calls `read` once with the current state, possibly under the store's lock.
    fn read(&self, read: &mut dyn FnMut(&S));
    fn get_initial(&self) -> &Arc<S>;
    fn get_reporter(&self) -> &Reporter;
    fn subscribe(self: Arc<Self>, subscriber: Subscriber<S>) -> Subscription;
    /// Returns `true` if the state will never change again.
    fn is_closed(&self) -> bool;
    /// Wakes `waker` at the next change or at the end. Returns `None` if `seen` is outdated or the
    /// store is closed.
    fn register_waker(self: Arc<Self>, seen: &Arc<S>, waker: &Waker) -> Option<Subscription>;
}

/// State made of entries with ids, so that one entry can be [watched](StoreView::watch).
pub trait Keyed: State {
    /// What a watcher of one id is given.
    type Value: PartialEq + Send + 'static;

    /// Returns the entry with this `id`.
    fn value(&self, id: &str) -> Self::Value;

    /// Visits every id whose entry may differ from the one in `previous`.
    fn for_each_changed(&self, previous: &Self, visit: &mut dyn FnMut(&str));
}

/// Reads and subscribes to a store, but cannot change it.
///
/// Callbacks run one at a time, in the order they subscribed, on a thread that changed the store
/// and with no lock held. While one is busy, later changes may reach it as one.
pub struct StoreView<S>(pub(super) Arc<dyn Readable<S>>);

impl<S: 'static> StoreView<S> {
    /// The current state. It never changes, and it has every change whose call has returned.
    ///
    /// It never waits for a callback or for I/O, but may wait for another thread's dispatch.
    pub fn snapshot(&self) -> Arc<S> {
        self.0.load()
    }

    /// The state that the store began with.
    pub fn initial(&self) -> Arc<S> {
        Arc::clone(self.0.get_initial())
    }

    /// Calls `callback` with `(next, previous)` after each change.
    pub fn subscribe(&self, callback: impl FnMut(&S, &S) + Send + 'static) -> Subscription {
        self.add(Subscriber::new(callback, None))
    }

    /// Returns a cursor to poll or await changes, for a UI that is not `Send` or has no callbacks.
    pub fn watcher(&self) -> Watcher<S> {
        Watcher::new(self.clone())
    }

    /// Returns what `read` finds in the current state, which need not be published for that.
    /// `read` may run under the store's lock, so it must not run the game's code.
    #[inline]
    pub(crate) fn read<T>(&self, read: impl Fn(&S) -> Option<T>) -> Option<T> {
        let mut result = None;
        self.0.read(&mut |state| result = read(state));
        result
    }

    fn add(&self, subscriber: Subscriber<S>) -> Subscription {
        Arc::clone(&self.0).subscribe(subscriber)
    }
}

impl<S> Clone for StoreView<S> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

opaque_debug!(StoreView<S>, S);

pub(super) type Select<S, T> = Box<dyn FnMut(&S) -> T + Send>;

impl<S: 'static> StoreView<S> {
    /// Starts a subscription to, or a watcher of, one part of the state. `select` runs once per snapshot.
    ///
    /// ```
    /// # let achievements = laurels::Achievements::builder().build()?;
    /// let _badge = achievements
    ///     .store()
    ///     .select(|snapshot| snapshot.unlocked_count())
    ///     .fire_immediately()
    ///     .subscribe(|count, _previous| println!("{count} unlocked"));
    /// # Ok::<(), laurels::BuildError>(())
    /// ```
    pub fn select<T: Send + 'static>(
        &self,
        select: impl FnMut(&S) -> T + Send + 'static,
    ) -> Selector<'_, S, T> {
        Selector { store: self, select: Box::new(select), fire_immediately: false }
    }
}

impl<S: Keyed> StoreView<S> {
    /// Calls `callback` with one entry's `(next, previous)` when it changes. Changes to other
    /// entries cost this subscription nothing.
    pub fn watch(
        &self,
        id: &str,
        callback: impl FnMut(&S::Value, &S::Value) + Send + 'static,
    ) -> Subscription {
        self.watch_with(id, S::value, callback)
    }

    /// As [`watch`](Self::watch), for another value whose id `for_each_changed` visits.
    pub(crate) fn watch_with<T: PartialEq + Send + 'static>(
        &self,
        id: &str,
        value: fn(&S, &str) -> T,
        callback: impl FnMut(&T, &T) + Send + 'static,
    ) -> Subscription {
        let owned = id.to_owned();
        let selector = self.select(move |state| value(state, &owned));
        let mut subscriber = selector.into_subscriber(PartialEq::eq, callback);
        subscriber.watched_id = Some((id.into(), S::for_each_changed));
        self.add(subscriber)
    }
}

/// A selector subscription being set up. See [`StoreView::select`].
#[must_use = "nothing is subscribed until `subscribe` is called"]
pub struct Selector<'a, S, T> {
    store: &'a StoreView<S>,
    select: Select<S, T>,
    fire_immediately: bool,
}

impl<S: 'static, T: Send + 'static> Selector<'_, S, T> {
    /// Also delivers the current value: to a subscriber at once and as both arguments, and to a
    /// watcher at its first poll.
    pub fn fire_immediately(self) -> Self {
        Self { fire_immediately: true, ..self }
    }

    /// Calls `callback` with `(next, previous)` when the selected value changes.
    pub fn subscribe(self, callback: impl FnMut(&T, &T) + Send + 'static) -> Subscription
    where
        T: PartialEq,
    {
        self.subscribe_with(PartialEq::eq, callback)
    }

    /// As [`subscribe`](Self::subscribe), with `equal` deciding what is no change. It compares with
    /// the value last delivered, so small steps add up.
    pub fn subscribe_with(
        self,
        equal: impl FnMut(&T, &T) -> bool + Send + 'static,
        callback: impl FnMut(&T, &T) + Send + 'static,
    ) -> Subscription {
        self.store.add(self.into_subscriber(equal, callback))
    }

    /// Returns a cursor to poll or await the selected value. `select` runs on the polling thread.
    pub fn watcher(self) -> SelectorWatcher<S, T>
    where
        T: PartialEq,
    {
        SelectorWatcher::new(self.store.watcher(), self.select, self.fire_immediately)
    }

    fn into_subscriber(
        self,
        mut equal: impl FnMut(&T, &T) -> bool + Send + 'static,
        mut callback: impl FnMut(&T, &T) + Send + 'static,
    ) -> Subscriber<S> {
        let Self { store, mut select, fire_immediately } = self;
        let since = store.snapshot();
        let mut last = select(&since);
        if fire_immediately {
            store.0.get_reporter().run_guarded("a subscriber", || callback(&last, &last));
        }
        let on_change = move |next: &S, _: &S| {
            let value = select(next);
            if !equal(&value, &last) {
                let previous = mem::replace(&mut last, value);
                callback(&last, &previous);
            }
        };
        Subscriber::new(on_change, Some(since))
    }
}

opaque_debug!(Selector<'_, S, T>, S, T);
