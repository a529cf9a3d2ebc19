//! Saving in the background: a timer after each change, and the recovery log after an urgent one.

use std::cell::Cell;
use std::sync::{Arc, Weak};
use std::time::Duration;

use super::EngineStore;
use crate::persist::{
    Flusher, FlusherRequest, LogScope, LoggedChange, SaveRequest, Saver, Schedule, StoredSave,
    run_later,
};
use crate::reducer::{Action, Effect, Reducer, SavePriority};
use crate::save::SaveData;
use crate::state::Cursor;
use crate::store::Callbacks;
use crate::util::{Problem, SaveError};

/// After this many forks have been discarded, a merge is made under the lock.
const MAX_FORKS: usize = 3;
/// How many times at most a fork replays its backlog without the lock.
const MAX_REPLAY_ROUNDS: usize = 16;
/// A fork whose backlog is no longer than this replays the rest under the lock.
const SHORT_BACKLOG: usize = 200;

pub(super) struct Autosave {
    saver: Arc<Saver>,
    schedule: Schedule,
    /// How many actions have changed the state, in this launch and those before it.
    revision: u64,
    /// The last version that is stored or logged. `None` if there is no recovery log.
    cursor: Option<Cursor>,
    store: Weak<EngineStore>,
}

impl Autosave {
    /// Logs an action that returned `priority`, and schedules its save. Its effects begin at the
    /// index `first_effect`.
    #[inline(always)]
    pub fn record_action(
        &mut self,
        scope: LogScope,
        first_effect: usize,
        priority: SavePriority,
        reducer: &mut Reducer,
    ) {
        self.revision = self.revision.saturating_add((priority != SavePriority::None).into());
        if priority == SavePriority::Immediate {
            self.log(scope, first_effect, reducer);
        }
        self.schedule_save(priority, reducer);
    }

    /// Queues a change for the recovery log, which is written ahead of the action's effects.
    #[inline(never)]
    fn log(&mut self, scope: LogScope, first_effect: usize, reducer: &mut Reducer) {
        let Some((log, cursor)) = self.saver.log.as_ref().zip(self.cursor.as_mut()) else { return };
        let first_effect = first_effect.min(reducer.effects().len());
        let (effects, player) = (&reducer.effects()[first_effect..], reducer.player());
        let Some(change) = scope.into_change(effects, player, cursor) else { return };
        let is_payment = matches!(change, LoggedChange::Payment { .. });
        log.queue(self.revision, change);
        // The caller that pays a reward writes the log straight afterwards.
        if !is_payment {
            *cursor = player.get_cursor();
            let store = Weak::clone(&self.store);
            let write = move || _ = store.upgrade().inspect(|store| store.write_recovery_log());
            reducer.effects_mut().insert(first_effect, Effect::Run(Box::new(write)));
        }
    }

    /// Only the first change of each priority costs more than a comparison.
    #[inline(always)]
    fn schedule_save(&mut self, priority: SavePriority, reducer: &mut Reducer) {
        if let Some(delay) = self.schedule.raise_priority(priority) {
            reducer.effects_mut().extend(self.start_timer(delay).map(Effect::Report));
        }
    }

    /// Returns a problem for the caller to report once the store's lock is released.
    #[cold]
    fn start_timer(&self, delay: Duration) -> Option<Problem> {
        let (store, timer) = (Weak::clone(&self.store), self.schedule.get_timer_id());
        let result = run_later(delay, move || {
            if let Some(store) = store.upgrade()
                && store.with_autosave(|autosave| autosave.schedule.get_timer_id()) == Some(timer)
            {
                store.reporter.run_guarded("a background save", || store.save_or_report());
            }
        });
        result.err().map(|error| Problem::Save(SaveError::ThreadSpawn(error)))
    }
}

impl EngineStore {
    /// Saves through `saver` from now on. `priority` is that of what has changed since `revision`.
    pub(super) fn start_saving(
        self: &Arc<Self>,
        saver: Saver,
        revision: u64,
        priority: SavePriority,
    ) {
        let revision = revision.saturating_add((priority != SavePriority::None).into());
        let store = Arc::downgrade(self);
        saver.attach(Flusher(Arc::new(move |request| match (store.upgrade(), request) {
            (Some(store), FlusherRequest::Save(priority)) => {
                // No timer is needed, since the save follows at once.
                store.with_autosave(|autosave| autosave.schedule.raise_priority(priority));
                store.save_or_report();
            }
            (Some(store), FlusherRequest::Report(problem)) => {
                store.modify(|state| state.reducer.effects_mut().push(Effect::Report(problem)));
            }
            (None, _) => {}
        })));
        let (schedule, store) = (Schedule::new(saver.interval), Arc::downgrade(self));
        self.modify(|state| {
            let cursor = saver.log.is_some().then(|| state.reducer.player().get_cursor());
            let autosave = Autosave { saver: Arc::new(saver), schedule, revision, cursor, store };
            state.autosave.insert(Box::new(autosave)).schedule_save(priority, &mut state.reducer);
        });
    }

    fn with_autosave<T>(&self, update: impl FnOnce(&mut Autosave) -> T) -> Option<T> {
        self.modify(|state| state.autosave.as_deref_mut().map(update))
    }

    /// `None` if the engine does not persist.
    pub(super) fn get_saver(&self) -> Option<Arc<Saver>> {
        self.with_autosave(|autosave| Arc::clone(&autosave.saver))
    }

    /// Appends what is queued for the recovery log. It does not wait for a save that is under way.
    pub(super) fn write_recovery_log(&self) {
        if let Some(log) = self.with_autosave(|autosave| autosave.saver.log.clone()).flatten()
            && let Err(error) = log.write_queued()
        {
            self.reporter.report(Problem::Save(error));
        }
    }

    fn save_or_report(&self) {
        if let Err(error) = self.save() {
            self.reporter.report(Problem::Save(error));
        }
    }

    /// Writes what is unsaved. It runs no callback but the error hook: those of a merge wait for
    /// the next call.
    pub(super) fn save(&self) -> Result<(), SaveError> {
        let Some(saver) = self.get_saver() else { return Ok(()) };
        let (clock_panic, saved_cursor) = (Cell::new(None), Cell::new(None));
        let take_state = |is_forced: bool| {
            let (is_unsaved, revision, mut player, clocks) = self.modify(|state| {
                let autosave = state.autosave.as_mut()?;
                let (player, clocks) = (state.reducer.player(), state.reducer.clocks());
                Some((
                    autosave.schedule.begin_save(),
                    autosave.revision,
                    player.clone(),
                    clocks.clone(),
                ))
            })?;
            let has_time_passed = player.sync_play_clock(&clocks).unwrap_or_else(|panic| {
                clock_panic.set(Some(panic));
                false
            });
            (is_unsaved || is_forced || has_time_passed).then(|| {
                saved_cursor.set(saver.log.is_some().then(|| player.get_cursor()));
                SaveRequest { data: player.to_save(), revision, replica: player.get_replica_id() }
            })
        };
        let merge = |StoredSave { data, revision, .. }| {
            if data.provenance.has_account_conflict(&self.clone_player().snapshot().provenance) {
                return Err(SaveError::OtherAccount);
            }
            self.with_autosave(|autosave| autosave.revision = autosave.revision.max(revision));
            self.merge_from_storage(data);
            self.retry_rewards(Callbacks::Later);
            Ok(())
        };
        let mut timer_problem = None;
        let finish = |has_succeeded| {
            self.with_autosave(|autosave| {
                if let Some((cursor, saved)) = autosave.cursor.as_mut().zip(saved_cursor.take())
                    && has_succeeded
                    && saved.is_after(cursor)
                {
                    *cursor = saved;
                }
                if let Some(delay) = autosave.schedule.finish_save(has_succeeded) {
                    timer_problem = autosave.start_timer(delay);
                }
            });
        };
        let mut problems = Vec::new();
        let result = saver.save(take_state, merge, finish, &mut problems);
        for problem in problems.into_iter().chain(clock_panic.take()).chain(timer_problem) {
            self.reporter.report(problem);
        }
        result
    }

    /// Saves, and closes the storage. A reward that is being paid keeps it open until that is saved
    /// too, or the next launch would pay it again.
    pub(super) fn close(&self) -> Result<(), SaveError> {
        let is_paying = self.inspect(|state| state.reducer.is_paying());
        self.save()?;
        if let Some(saver) = self.get_saver().filter(|_| !is_paying) {
            saver.refresh_backup()?;
            saver.close();
        }
        Ok(())
    }

    /// Merges another writer's save. Its callbacks wait for the next call.
    fn merge_from_storage(&self, theirs: SaveData) {
        if !(0..MAX_FORKS).any(|_| self.merge_in_background(theirs.clone())) {
            self.modify(|state| state.reducer.cancel_fork());
            _ = self.dispatch(Action::FoundInStorage(Box::new(theirs)), Callbacks::Later);
        }
    }

    /// Merges `theirs` into a fork with no lock held. Returns `false` if the fork was discarded.
    fn merge_in_background(&self, theirs: SaveData) -> bool {
        let mut fork = self.modify(|state| state.reducer.begin_fork());
        fork.merge(theirs);
        for _ in 0..MAX_REPLAY_ROUNDS {
            let backlog = self.modify(|state| state.reducer.take_fork_backlog());
            let Some(backlog) = backlog else { return false };
            let is_short = backlog.len() <= SHORT_BACKLOG;
            fork.replay(backlog);
            if is_short {
                break;
            }
        }
        matches!(self.dispatch(Action::MergedInBackground(fork), Callbacks::Later), Ok(true))
    }
}
