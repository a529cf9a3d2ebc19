//! The builder and the handle, which wire a store to the bus, the rewards and the storage.
//! This file has what an engine keeps under its store's lock.

mod autosave;
mod builder;
mod handle;
#[cfg(feature = "tools")]
mod recording;
mod runner;
mod triggers;

use crate::catalog::{Catalog, Matches};
use crate::persist::LogScope;
use crate::reducer::{Action, CommandError, CommandResult, Effect, Origin, Outcome, Reducer};
use crate::state::{Player, Snapshot};
use crate::store::{Callbacks, SharedStore, UpdateOptions, Writer};
use autosave::Autosave;

pub use builder::{BuildError, Builder};
pub use handle::{Achievements, WeakAchievements};
#[cfg(feature = "tools")]
pub use recording::Recording;

type EngineStore = SharedStore<EngineState>;

/// The reducer, and the two optional layers around it.
struct EngineState {
    pub reducer: Reducer,
    pub autosave: Option<Box<Autosave>>,
    #[cfg(feature = "tools")]
    pub recorder: Option<crate::journal::Recorder>,
}

impl EngineState {
    fn reduce(&mut self, action: Action<'_>) -> Outcome {
        let first_effect = self.reducer.effects().len();
        let scope = self.autosave.is_some().then(|| LogScope::new(&action, self.reducer.player()));
        let outcome = match self {
            #[cfg(feature = "tools")]
            Self { recorder: Some(recorder), reducer, .. } => recorder.reduce(action, reducer),
            _ => self.reducer.reduce(action),
        };
        if let Some((autosave, scope)) = self.autosave.as_mut().zip(scope) {
            autosave.record_action(scope, first_effect, outcome.priority, &mut self.reducer);
        }
        outcome
    }

    /// As [`reduce`](Self::reduce) for an [`Action::Matched`].
    #[inline(always)]
    fn reduce_events(&mut self, matches: &Matches, catalog: &Catalog, origin: Origin) {
        #[cfg(feature = "tools")]
        if self.recorder.is_some() {
            return drop(self.reduce(Action::Matched { matches, catalog, origin }));
        }
        let first_effect = self.reducer.effects().len();
        let priority = self.reducer.reduce_events(matches, catalog, origin);
        if let Some(autosave) = &mut self.autosave {
            autosave.record_action(LogScope::Delta, first_effect, priority, &mut self.reducer);
        }
    }
}

impl Writer for EngineState {
    type Snapshot = Snapshot;
    type Effect = Effect;

    fn get_snapshot(&self) -> &Snapshot {
        self.reducer.player().snapshot()
    }

    fn get_version(&self) -> u64 {
        self.reducer.get_store_version()
    }

    fn count_effects(&self) -> usize {
        self.reducer.effects().len()
    }

    fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(self.reducer.effects_mut())
    }

    /// Each achievement may unlock the next from a callback.
    fn get_extra_callback_limit(&self) -> usize {
        4 * self.get_snapshot().definitions().len()
    }
}

impl EngineStore {
    /// Passes `action` to the reducer, under the lock.
    pub(super) fn dispatch(&self, action: Action<'_>, callbacks: Callbacks) -> CommandResult {
        let (is_slow, is_rejectable) = (action.is_slow(), action.is_rejectable());
        let options = UpdateOptions { is_slow, is_rejectable, callbacks };
        let outcome = self.update(options, |state| state.reduce(action));
        outcome.map_or(Err(CommandError::RecursionLimit), |outcome| outcome.result)
    }

    /// As [`dispatch`](Self::dispatch), compiled for the action of events, whose result is unused.
    #[inline(always)]
    fn dispatch_events(&self, matches: &Matches, catalog: &Catalog, origin: Origin) {
        let is_rejectable = origin == Origin::Game;
        self.update(
            UpdateOptions { is_slow: false, is_rejectable, callbacks: Callbacks::Now },
            #[inline(always)]
            |state| state.reduce_events(matches, catalog, origin),
        );
    }

    /// Returns a clone of the player's state, which takes O(1) under the lock.
    pub(super) fn clone_player(&self) -> Player {
        self.inspect(|state| state.reducer.player().clone())
    }

    /// Queues a retry of the automatic rewards that are still owed.
    pub(super) fn retry_rewards(&self, callbacks: Callbacks) {
        // A handler that fails, and causes a retry itself, would otherwise run for ever.
        if !self.is_in_callback() {
            _ = self.dispatch(Action::RetryDue, callbacks);
        }
    }
}
