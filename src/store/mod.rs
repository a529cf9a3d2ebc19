//! A snapshot store for any state, modelled on zustand's vanilla store.
//!
//! ```
//! use laurels::store::{State, Store};
//!
//! #[derive(Clone)]
//! struct Score(u32);
//!
//! impl State for Score {
//!     type Action = u32;
//!     fn reduce(&mut self, points: &u32) -> bool {
//!         self.0 += points;
//!         *points > 0
//!     }
//! }
//!
//! let store = Store::new(Score(0));
//! let _hud = store.subscribe(|next, previous| println!("+{}", next.0 - previous.0));
//! let before = store.snapshot();
//! store.dispatch(5);
//! assert_eq!((before.0, store.snapshot().0), (0, 5));
//! ```

mod callbacks;
mod shared;
mod subscribers;
mod view;
mod watcher;

use std::fmt;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use crate::util::Reporter;

pub(crate) use shared::{Callbacks, SharedStore, UpdateOptions, Writer};
pub use view::{Keyed, Selector, StoreView};
pub use watcher::{Change, SelectorWatcher, Watcher};

/// What a [`Store`] holds: a value and its reducer.
///
/// The state is reduced, cloned and dropped under the store's lock, so none of that may dispatch
/// or subscribe. Each change is copied with [`Clone::clone_from`], so keep large parts in an `Arc`.
pub trait State: Clone + Send + Sync + 'static {
    /// A change to the state.
    type Action: Send + 'static;

    /// Applies `action`, and returns `true` if that changed anything. It runs once per action. If
    /// it returns `false` or panics, the state stays as it was.
    fn reduce(&mut self, action: &Self::Action) -> bool;
}

/// Holds immutable snapshots of `S`, changed by its reducer or by [`set_state`](Self::set_state).
///
/// It derefs to a [`StoreView`] for reading and subscribing. A subscriber's panic goes to `log`.
pub struct Store<S: State> {
    shared: Arc<CloseGuard<S>>,
    view: StoreView<S>,
}

/// Closes the store when its last [`Store`] is dropped, since views cannot change it.
struct CloseGuard<S: State>(Arc<SharedStore<StateWriter<S>>>);

impl<S: State> Drop for CloseGuard<S> {
    fn drop(&mut self) {
        self.0.mark_closed();
    }
}

impl<S: State> Store<S> {
    /// Creates a store whose first snapshot is `initial`.
    pub fn new(initial: S) -> Self {
        let writer = StateWriter { state: initial, version: 0 };
        let shared = SharedStore::new(writer, Reporter::default(), drop);
        Self { view: shared.create_view(), shared: Arc::new(CloseGuard(shared)) }
    }

    /// Applies `action` and calls the subscribers. Returns `true` if the state changed.
    pub fn dispatch(&self, action: S::Action) -> bool {
        self.update(|state| state.reduce(&action))
    }

    /// Applies several actions as one snapshot.
    pub fn dispatch_all(&self, actions: impl IntoIterator<Item = S::Action>) -> bool {
        // The iterator is the caller's code, so it runs before the lock is taken.
        let actions = Vec::from_iter(actions);
        self.update(|state| actions.iter().filter(|action| state.reduce(action)).count() > 0)
    }

    /// Runs `update` on the state, publishes the result and calls the subscribers.
    ///
    /// `update` runs under the store's lock. It may take a snapshot, but must not dispatch or
    /// subscribe. If it panics, the state stays as it was.
    pub fn set_state(&self, update: impl FnOnce(&mut S)) {
        self.update(|state| {
            update(state);
            true
        });
    }

    /// Runs the subscribers that a busy thread left pending.
    pub fn pump(&self) {
        self.shared.0.run_callbacks();
    }

    fn update(&self, update: impl FnOnce(&mut S) -> bool) -> bool {
        let options =
            UpdateOptions { is_slow: true, is_rejectable: true, callbacks: Callbacks::Now };
        let has_changed = self.shared.0.update(options, |writer| {
            let result = catch_unwind(AssertUnwindSafe(|| update(&mut writer.state)));
            if !matches!(result, Ok(true)) {
                writer.state.clone_from(&self.snapshot());
            }
            let has_changed = result.unwrap_or_else(|panic| resume_unwind(panic));
            writer.version += u64::from(has_changed);
            has_changed
        });
        has_changed.unwrap_or(false)
    }
}

/// The writer of a store whose snapshot is its whole state.
struct StateWriter<S> {
    state: S,
    version: u64,
}

impl<S: State> Writer for StateWriter<S> {
    type Snapshot = S;
    type Effect = std::convert::Infallible;

    fn get_snapshot(&self) -> &S {
        &self.state
    }

    fn get_version(&self) -> u64 {
        self.version
    }
}

impl<S: State> Deref for Store<S> {
    type Target = StoreView<S>;

    fn deref(&self) -> &StoreView<S> {
        &self.view
    }
}

impl<S: State> Clone for Store<S> {
    fn clone(&self) -> Self {
        Self { shared: Arc::clone(&self.shared), view: self.view.clone() }
    }
}

impl<S: State + fmt::Debug> fmt::Debug for Store<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.snapshot()).finish()
    }
}
