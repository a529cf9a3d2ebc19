//! Cursors that poll or await a store's changes, for a UI that uses no callbacks.

use std::future::poll_fn;
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::view::{Select, StoreView};
use crate::util::{Subscription, opaque_debug};

/// Polls or awaits a store's changes. See [`StoreView::watcher`].
#[derive(Debug)]
pub struct Watcher<S> {
    store: StoreView<S>,
    seen: Arc<S>,
    /// The registration of the task that last found no change.
    waker: Option<Subscription>,
}

/// What a [`Watcher`] found.
#[derive(Clone, Debug)]
pub struct Change<S> {
    /// The state now.
    pub next: Arc<S>,
    /// The state at the poll before.
    pub previous: Arc<S>,
}

impl<S> Watcher<S> {
    pub(super) fn new(store: StoreView<S>) -> Self {
        Self { seen: store.0.load(), store, waker: None }
    }

    /// All that changed since the last poll, as one change.
    pub fn poll(&mut self) -> Option<Change<S>> {
        let next = (!self.store.0.is_current(&self.seen)).then(|| self.store.0.load());
        let next = next.filter(|next| !Arc::ptr_eq(next, &self.seen))?;
        Some(Change { previous: mem::replace(&mut self.seen, Arc::clone(&next)), next })
    }

    /// The state as of the last poll.
    pub fn seen(&self) -> &Arc<S> {
        &self.seen
    }

    /// Waits until [`poll`](Self::poll) has a change, on any runtime. After the last change of an
    /// engine that is disposed, or of a [`Store`](super::Store) that is dropped, it returns `None`.
    ///
    /// It is cancel-safe: a change is consumed only by the poll that returns it.
    pub async fn changed(&mut self) -> Option<Change<S>> {
        poll_fn(|context| self.poll_changed(context)).await
    }

    /// As [`changed`](Self::changed), for a `Stream` or a manual future.
    pub fn poll_changed(&mut self, context: &mut Context<'_>) -> Poll<Option<Change<S>>> {
        loop {
            // This is read first, so that a change just before the end is not missed.
            let is_closed = self.store.0.is_closed();
            let change = self.poll();
            if change.is_some() || is_closed {
                return Poll::Ready(change);
            }
            self.waker = Arc::clone(&self.store.0).register_waker(&self.seen, context.waker());
            if self.waker.is_some() {
                return Poll::Pending;
            }
        }
    }
}

impl<S> Clone for Watcher<S> {
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), seen: Arc::clone(&self.seen), waker: None }
    }
}

/// Polls or awaits the changes of a selected value. See [`Selector::watcher`](super::Selector).
pub struct SelectorWatcher<S, T> {
    watcher: Watcher<S>,
    select: Select<S, T>,
    value: T,
    /// Whether `value` is yet to be returned.
    is_pending: bool,
}

impl<S, T: PartialEq> SelectorWatcher<S, T> {
    pub(super) fn new(watcher: Watcher<S>, mut select: Select<S, T>, is_pending: bool) -> Self {
        Self { value: select(&watcher.seen), watcher, select, is_pending }
    }

    /// The selected value, if it has changed since the last poll.
    pub fn poll(&mut self) -> Option<&T> {
        if let Some(change) = self.watcher.poll() {
            self.update_value(&change.next);
        }
        self.take_pending()
    }

    /// The value as of the last poll.
    pub fn seen(&self) -> &T {
        &self.value
    }

    /// Waits until the selected value changes. It ends and cancels as [`Watcher::changed`] does.
    pub async fn changed(&mut self) -> Option<&T> {
        poll_fn(|context| self.poll_changed(context).map(|value| value.is_some()))
            .await
            .then_some(&self.value)
    }

    /// As [`changed`](Self::changed), for a `Stream` or a manual future.
    pub fn poll_changed(&mut self, context: &mut Context<'_>) -> Poll<Option<&T>> {
        if !self.is_pending {
            let Some(change) = ready!(self.watcher.poll_changed(context)) else {
                return Poll::Ready(None);
            };
            self.update_value(&change.next);
        }
        if !self.is_pending {
            // Looping here instead would never yield while another thread keeps changing the store.
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(self.take_pending())
    }

    fn update_value(&mut self, state: &S) {
        let value = (self.select)(state);
        if value != self.value {
            (self.value, self.is_pending) = (value, true);
        }
    }

    fn take_pending(&mut self) -> Option<&T> {
        mem::take(&mut self.is_pending).then_some(&self.value)
    }
}

opaque_debug!(SelectorWatcher<S, T>, S, T);
