//! The state that a store's handles share: a writer under a lock, and its published snapshot.
//!
//! Publishing is lazy. An update only sets `is_stale`, and the next reader refreshes a free buffer
//! from the writer and swaps it in, so many updates between two frames cost one swap.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;

use arc_swap::ArcSwap;
use slotmap::{DefaultKey, SlotMap};

use super::callbacks::CallbackOwner;
use super::subscribers::{Subscriber, Subscribers, Versioned};
use super::view::{Readable, StoreView};
use crate::util::{Reporter, Subscription, lock, try_lock};

/// How many retired snapshots are kept for reuse, since readers may hold one for a frame or two.
const MAX_RETIRED: usize = 4;

/// The mutable side of a store. It may hold more than it publishes.
pub(crate) trait Writer: Send + 'static {
    /// Copies are refreshed with `clone_from`, which may therefore cost only what has changed.
    type Snapshot: Clone + Send + Sync + 'static;
    /// Work to do with no lock held, after the subscribers have seen its cause.
    type Effect: Send;

    fn get_snapshot(&self) -> &Self::Snapshot;

    /// Returns a number that changes whenever the snapshot does. Only an equal snapshot has it again.
    fn get_version(&self) -> u64;

    fn count_effects(&self) -> usize {
        0
    }

    fn take_effects(&mut self) -> Vec<Self::Effect> {
        Vec::new()
    }

    /// Returns how many callbacks may cause one another beyond the store's own recursion limit.
    fn get_extra_callback_limit(&self) -> usize {
        0
    }
}

/// When to run the subscribers and effects that an update causes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Callbacks {
    /// Before the update returns, unless another call is running callbacks and so finds them.
    Now,
    /// At the next update or [`run_callbacks`](SharedStore::run_callbacks).
    Later,
}

#[derive(Clone, Copy)]
pub(crate) struct UpdateOptions {
    /// Whether it may hold the lock for long. It then publishes first, so that no reader waits.
    pub is_slow: bool,
    /// Whether to reject it in a callback past the recursion limit.
    pub is_rejectable: bool,
    pub callbacks: Callbacks,
}

pub(crate) struct SharedStore<W: Writer> {
    /// Each dynamic library has its own copy of `arc_swap`'s statics. So this is used only through
    /// [`Readable`] and `publish`, which run in the binary that created the store.
    published: ArcSwap<W::Snapshot>,
    publish: fn(&Self, &mut Locked<W>),
    /// Whether `published` lacks a change. It is written under the lock, and cleared only after the
    /// swap, so a reader that finds it clear finds every change that has returned.
    is_stale: AtomicBool,
    /// Whether callbacks were left for the next call. It is only a hint to take the lock and check.
    pub(super) has_pending_callbacks: AtomicBool,
    /// Whether the state will never change again. It is written under the lock.
    is_closed: AtomicBool,
    initial: Arc<W::Snapshot>,
    pub reporter: Reporter,
    /// It must not unwind, or no thread could run callbacks again.
    pub(super) run_effects: Box<dyn Fn(Vec<W::Effect>) + Send + Sync>,
    locked: Mutex<Locked<W>>,
}

pub(super) struct Locked<W: Writer> {
    pub writer: W,
    /// Earlier snapshots, oldest first. One that no reader holds is a free buffer.
    retired: Vec<Arc<W::Snapshot>>,
    /// The writer's version when a reader last found `published` stale.
    last_read_version: u64,
    pub subscribers: Subscribers<W::Snapshot>,
    /// Whether there is a change that the subscribers have not been notified of.
    pub is_dirty: bool,
    pub owner: CallbackOwner,
    /// The tasks that await the next change.
    wakers: SlotMap<DefaultKey, Waker>,
}

pub(super) type Guard<'a, W> = MutexGuard<'a, Locked<W>>;

impl<W: Writer> SharedStore<W> {
    /// Creates a store. The effects that `writer` already has wait for the first call.
    pub fn new(
        writer: W,
        reporter: Reporter,
        run_effects: impl Fn(Vec<W::Effect>) + Send + Sync + 'static,
    ) -> Arc<Self> {
        let initial = Arc::new(writer.get_snapshot().clone());
        Arc::new(Self {
            published: ArcSwap::new(Arc::clone(&initial)),
            publish: Self::publish,
            is_stale: AtomicBool::new(false),
            has_pending_callbacks: AtomicBool::new(writer.count_effects() > 0),
            is_closed: AtomicBool::new(false),
            initial,
            reporter,
            run_effects: Box::new(run_effects),
            locked: Mutex::new(Locked {
                last_read_version: writer.get_version(),
                writer,
                retired: Vec::new(),
                subscribers: Subscribers::default(),
                is_dirty: false,
                owner: CallbackOwner::default(),
                wakers: SlotMap::new(),
            }),
        })
    }

    pub fn create_view(self: &Arc<Self>) -> StoreView<W::Snapshot> {
        StoreView(Arc::clone(self) as _)
    }

    /// Returns a number that no other live store has.
    pub fn get_id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Runs `read` on the writer, under the lock.
    pub fn inspect<T>(&self, read: impl FnOnce(&W) -> T) -> T {
        read(&self.lock().writer)
    }

    /// Runs `modify` on the writer, under the lock, and leaves any callbacks pending.
    pub fn modify<T>(&self, modify: impl FnOnce(&mut W) -> T) -> T {
        let options =
            UpdateOptions { is_slow: false, is_rejectable: false, callbacks: Callbacks::Later };
        self.update_locked(self.lock(), options, modify)
    }

    /// Runs `update` on the writer, under the lock. Returns `None` if it is rejected.
    #[inline(always)]
    pub fn update<T>(&self, options: UpdateOptions, update: impl FnOnce(&mut W) -> T) -> Option<T> {
        let locked = self.lock();
        if options.is_rejectable && locked.owner.rejects_current_thread() {
            return None;
        }
        Some(self.update_locked(locked, options, update))
    }

    #[inline(always)]
    fn update_locked<'a, T>(
        &'a self,
        mut locked: Guard<'a, W>,
        UpdateOptions { is_slow, callbacks, .. }: UpdateOptions,
        update: impl FnOnce(&mut W) -> T,
    ) -> T {
        if is_slow {
            (self.publish)(self, &mut locked);
        }
        let version = locked.writer.get_version();
        let result = update(&mut locked.writer);
        if locked.writer.get_version() != version {
            locked.is_dirty = !locked.subscribers.is_empty();
            self.is_stale.store(true, Ordering::Release);
            if is_slow {
                (self.publish)(self, &mut locked);
            }
            if !locked.wakers.is_empty() {
                self.unlock_and_wake(locked);
                locked = self.lock();
            }
        }
        match callbacks {
            Callbacks::Now => self.unlock_and_run_callbacks(locked),
            Callbacks::Later => self.update_pending_flag(&locked),
        }
        result
    }

    /// Ends the waiting of watchers. Call it once nothing can change the state.
    pub fn mark_closed(&self) {
        let locked = self.lock();
        self.is_closed.store(true, Ordering::Release);
        self.unlock_and_wake(locked);
    }

    /// Wakers are not callbacks: a task must not wait for a subscriber that is busy.
    #[cold]
    fn unlock_and_wake(&self, mut locked: Guard<'_, W>) {
        let wakers = Vec::from_iter(locked.wakers.drain());
        drop(locked);
        for (_, waker) in wakers {
            self.reporter.run_guarded("a waker", || waker.wake());
        }
    }

    pub(super) fn lock(&self) -> Guard<'_, W> {
        lock(&self.locked)
    }

    /// Takes the lock if `published` is stale.
    ///
    /// A reader must not queue for the lock, since a slow update may get it first. That update
    /// publishes before it begins, which ends this loop.
    #[inline]
    fn lock_if_stale(&self) -> Option<Guard<'_, W>> {
        while self.is_stale.load(Ordering::Acquire) {
            match try_lock(&self.locked) {
                None => std::thread::yield_now(),
                locked => return locked,
            }
        }
        None
    }

    fn publish(&self, Locked { writer, retired, .. }: &mut Locked<W>) {
        if !self.is_stale.load(Ordering::Relaxed) {
            return;
        }
        let free_index = retired.iter().rposition(|buffer| Arc::strong_count(buffer) == 1);
        let snapshot = match free_index.map(|index| retired.remove(index)) {
            Some(mut buffer) => {
                Arc::make_mut(&mut buffer).clone_from(writer.get_snapshot());
                buffer
            }
            None => Arc::new(writer.get_snapshot().clone()),
        };
        let previous = self.published.swap(snapshot);
        self.is_stale.store(false, Ordering::Release);
        if !Arc::ptr_eq(&previous, &self.initial) {
            if retired.len() == MAX_RETIRED {
                retired.remove(0);
            }
            retired.push(previous);
        }
    }
}

impl<W: Writer> Readable<W::Snapshot> for SharedStore<W> {
    fn load(&self) -> Arc<W::Snapshot> {
        if let Some(mut locked) = self.lock_if_stale() {
            self.publish(&mut locked);
        }
        self.published.load_full()
    }

    fn is_current(&self, snapshot: &Arc<W::Snapshot>) -> bool {
        !self.is_stale.load(Ordering::Acquire) && Arc::ptr_eq(&self.published.load(), snapshot)
    }

    fn read(&self, read: &mut dyn FnMut(&W::Snapshot)) {
        let Some(mut locked) = self.lock_if_stale() else { return read(&self.published.load()) };
        read(locked.writer.get_snapshot());
        // A swap costs more than one read under the lock, so only a second read publishes.
        let version = locked.writer.get_version();
        if std::mem::replace(&mut locked.last_read_version, version) == version {
            self.publish(&mut locked);
        }
    }

    fn get_initial(&self) -> &Arc<W::Snapshot> {
        &self.initial
    }

    fn get_reporter(&self) -> &Reporter {
        &self.reporter
    }

    fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Acquire)
    }

    fn register_waker(
        self: Arc<Self>,
        seen: &Arc<W::Snapshot>,
        waker: &Waker,
    ) -> Option<Subscription> {
        // A waker's `clone` and `drop` are the runtime's code, so they run with no lock held.
        let waker = waker.clone();
        let mut locked = self.lock();
        if self.is_closed() || !self.is_current(seen) {
            return None;
        }
        let (key, store) = (locked.wakers.insert(waker), Arc::downgrade(&self));
        Some(Subscription::new(move || {
            drop(store.upgrade().and_then(|store| store.lock().wakers.remove(key)));
        }))
    }

    fn subscribe(self: Arc<Self>, mut subscriber: Subscriber<W::Snapshot>) -> Subscription {
        let link = Arc::clone(&subscriber.link);
        let mut locked = self.lock();
        self.publish(&mut locked);
        let state = self.published.load_full();
        let has_missed_change =
            subscriber.since.as_ref().is_some_and(|since| !Arc::ptr_eq(&since.state, &state));
        if !has_missed_change {
            subscriber.since = Some(Versioned { state, version: locked.writer.get_version() });
        }
        locked.subscribers.add(subscriber);
        if has_missed_change {
            locked.is_dirty = true;
            self.unlock_and_run_callbacks(locked);
        }

        let store = Arc::downgrade(&self);
        Subscription::new(move || {
            link.is_cancelled.store(true, Ordering::Release);
            if let Some(store) = store.upgrade() {
                let mut locked = store.lock();
                locked.subscribers.remove(link);
                store.unlock_and_update_subscribers(locked);
            }
        })
    }
}
