//! Running subscribers and effects with no lock held, on one thread at a time.
//!
//! The first thread to find pending callbacks becomes their owner, and runs them in rounds. Other
//! threads leave theirs to it and return, so none waits for a callback.

use std::mem;
use std::sync::atomic::Ordering;

use super::shared::{Guard, Locked, SharedStore, Writer};
use crate::limits;
use crate::util::Problem;

/// How many rounds the owner runs for other threads before it leaves the rest pending.
const MAX_FOREIGN_ROUNDS: u8 = 4;

/// The thread that is running or deferring a store's callbacks.
#[derive(Default)]
pub(super) struct CallbackOwner {
    thread: Option<usize>,
    has_foreign_work: bool,
    foreign_round_count: u8,
    /// How many rounds and effects the owner's own callbacks have caused.
    callback_count: usize,
    is_limit_exceeded: bool,
}

impl CallbackOwner {
    /// Makes this thread the owner. Returns `false` if there is one, which will find the work.
    #[inline]
    fn try_acquire(&mut self) -> bool {
        let (previous, current) = (self.thread, get_thread_id());
        match previous {
            None => *self = Self { thread: Some(current), ..Self::default() },
            Some(owner) => self.has_foreign_work |= owner != current,
        }
        previous.is_none()
    }

    /// Counts a round of `callback_count` callbacks. Returns `false` if the owner should stop.
    fn begin_round(&mut self, callback_count: usize) -> bool {
        if mem::take(&mut self.has_foreign_work) {
            self.foreign_round_count += 1;
        } else {
            self.callback_count += callback_count;
        }
        self.foreign_round_count <= MAX_FOREIGN_ROUNDS
    }

    /// Returns `true` if this thread is in a callback past the recursion limit.
    #[inline]
    pub fn rejects_current_thread(&self) -> bool {
        self.is_limit_exceeded && self.thread == Some(get_thread_id())
    }
}

/// Cheaper than `thread::current().id()`, and as distinct among live threads.
#[inline]
fn get_thread_id() -> usize {
    thread_local!(static MARKER: u8 = const { 0 });
    MARKER.with(|marker| std::ptr::from_ref(marker).addr())
}

impl<W: Writer> Locked<W> {
    #[inline]
    fn has_callbacks(&self) -> bool {
        self.is_dirty || self.writer.count_effects() > 0
    }
}

impl<W: Writer> SharedStore<W> {
    /// Returns `true` if an earlier call may have left callbacks pending.
    #[inline]
    pub fn has_pending_callbacks(&self) -> bool {
        self.has_pending_callbacks.load(Ordering::Relaxed)
    }

    /// Runs the pending callbacks, unless another call owns them.
    #[inline(never)]
    pub fn run_callbacks(&self) {
        self.unlock_and_run_callbacks(self.lock());
    }

    /// Defers all callbacks. If this returns `true`, call
    /// [`resume_callbacks`](Self::resume_callbacks) on the same thread.
    pub fn defer_callbacks(&self) -> bool {
        self.lock().owner.try_acquire()
    }

    pub fn resume_callbacks(&self) {
        self.drain_callbacks(self.lock());
    }

    /// Returns `true` if this thread is running or deferring the store's callbacks.
    pub fn is_in_callback(&self) -> bool {
        self.lock().owner.thread == Some(get_thread_id())
    }

    #[inline(always)]
    pub(super) fn unlock_and_run_callbacks<'a>(&'a self, mut locked: Guard<'a, W>) {
        if locked.has_callbacks() && locked.owner.try_acquire() {
            self.drain_callbacks(locked);
        }
    }

    pub(super) fn update_pending_flag(&self, locked: &Locked<W>) {
        self.has_pending_callbacks.store(locked.has_callbacks(), Ordering::Relaxed);
    }

    /// Runs rounds of callbacks, and ends this thread's ownership of them.
    fn drain_callbacks<'a>(&'a self, mut locked: Guard<'a, W>) {
        while locked.has_callbacks() {
            locked = self.run_round(locked);
            if !locked.has_callbacks() {
                break;
            }
            let Locked { writer, owner, .. } = &mut *locked;
            if !owner.begin_round(writer.count_effects().max(1)) {
                break;
            }
            if owner.callback_count > limits::CALLBACK_CHAIN + writer.get_extra_callback_limit()
                && !mem::replace(&mut owner.is_limit_exceeded, true)
            {
                drop(locked);
                self.reporter.report(Problem::Runaway { event: None });
                locked = self.lock();
            }
        }
        locked.owner.thread = None;
        self.update_pending_flag(&locked);
        if locked.subscribers.needs_update() {
            self.unlock_and_update_subscribers(locked);
        }
    }

    /// Notifies the subscribers of the changes so far, and then runs the effects.
    #[inline]
    fn run_round<'a>(&'a self, mut locked: Guard<'a, W>) -> Guard<'a, W> {
        while locked.subscribers.needs_update() {
            self.unlock_and_update_subscribers(locked);
            locked = self.lock();
        }
        let Locked { writer, subscribers, is_dirty, .. } = &mut *locked;
        let mut notifier = if mem::take(is_dirty) { subscribers.take_notifier() } else { None };
        if let Some(notifier) = &mut notifier {
            notifier.prepare(writer);
        }
        let effects = (writer.count_effects() > 0).then(|| writer.take_effects());
        drop(locked);

        if let Some(notifier) = &mut notifier {
            // `Keyed` and the state's destructor are the game's code too.
            self.reporter.run_guarded("a store's state", || notifier.notify(&self.reporter));
        }
        if let Some(effects) = effects {
            (self.run_effects)(effects);
        }

        let mut locked = self.lock();
        if let Some(notifier) = notifier {
            locked.subscribers.return_notifier(notifier);
        }
        locked
    }

    /// Applies the queued subscriptions and cancellations. Closures are dropped with no lock held.
    #[cold]
    pub(super) fn unlock_and_update_subscribers(&self, mut locked: Guard<'_, W>) {
        let removed = locked.subscribers.update();
        drop(locked);
        for subscriber in removed {
            self.reporter.run_guarded("a subscriber's destructor", || drop(subscriber));
        }
    }
}
