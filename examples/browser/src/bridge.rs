//! The bridge from the store to Leptos.

use laurels::{Achievements, Snapshot};
use leptos::{prelude::*, task::spawn_local_scoped_with_cancellation};

/// Returns a signal that follows the result of `select` until the calling component is unmounted.
pub fn use_selector<T: Clone + PartialEq + Send + Sync + 'static>(
    achievements: &Achievements,
    select: impl FnMut(&Snapshot) -> T + Send + 'static,
) -> ReadSignal<T> {
    let mut watcher = achievements.store().select(select).watcher();
    let (value, set_value) = signal(watcher.seen().clone());
    spawn_local_scoped_with_cancellation(async move {
        while let Some(next) = watcher.changed().await {
            set_value.set(next.clone());
        }
    });
    value
}
