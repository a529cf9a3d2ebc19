//! The reducer: the only module in which an action changes a player's state.
//!
//! Each action runs as a `Transaction`, whose methods are grouped into files by job.

mod action;
mod announcements;
mod background_merge;
mod commands;
mod counting;
mod disqualification;
mod loading;
mod overrides;
mod pools;
mod provenance;
mod registering;
mod slots;
mod stats;
mod time;
mod transaction;
mod unlocking;

use std::ops::RangeBounds;
use std::sync::Arc;

use smol_str::SmolStr;

use crate::catalog::{Catalog, Matches, PrunedSet};
use crate::save::{EntryKind, RewardKey, SaveData};
use crate::state::{Payments, Player, RewardLease, RewardOutbox, increment};
use crate::time::Clocks;
use background_merge::Replayable;
use transaction::{RuntimeState, Transaction};

pub(crate) use action::{
    Action, Command, CommandError, CommandResult, Effect, Guest, Origin, Outcome, PlatformState,
    SavePriority,
};

/// Owns a player's state, and applies actions to it.
pub(crate) struct Reducer {
    player: Player,
    runtime: RuntimeState,
}

impl Reducer {
    /// Creates the reducer of a new player.
    pub fn new(catalog: Catalog, clocks: Clocks, pays_automatically: bool) -> Self {
        let mut runtime = RuntimeState {
            clocks: Arc::new(clocks),
            pays_automatically,
            ..RuntimeState::default()
        };
        runtime.pruned.reserve(catalog.definitions().len());
        Self { player: Player::new(catalog), runtime }
    }

    /// Applies an [`Action::Matched`], which is frequent enough to have an entry point of its own.
    #[inline(always)]
    pub fn reduce_events(
        &mut self,
        matches: &Matches,
        catalog: &Catalog,
        origin: Origin,
    ) -> SavePriority {
        if self.runtime.fork_backlog.is_some() {
            return self.reduce(Action::Matched { matches, catalog, origin }).priority;
        }
        let mut transaction = Transaction::new(&mut self.player, &mut self.runtime);
        transaction.count_events(matches, catalog, origin);
        transaction.commit()
    }

    #[inline(never)]
    pub fn reduce(&mut self, action: Action<'_>) -> Outcome {
        let replayable = self.runtime.fork_backlog.is_some().then(|| Replayable::new(&action));
        let mut transaction = Transaction::new(&mut self.player, &mut self.runtime);
        let mut outcome = transaction.apply(action);
        outcome.priority = transaction.commit();
        if let Some((backlog, replayable)) = self.runtime.fork_backlog.as_mut().zip(replayable) {
            backlog.push(replayable, outcome.priority);
        }
        outcome
    }

    pub fn player(&self) -> &Player {
        &self.player
    }

    /// Returns the version for the store. It comes back to the same number after `suspend` and
    /// `resume`, so that a subscriber which calls both does not cause its own next call.
    #[inline]
    pub fn get_store_version(&self) -> u64 {
        let snapshot = &self.player.snapshot;
        (snapshot.version - self.runtime.suspension_write_count) << 1
            | u64::from(snapshot.is_suspended)
    }

    pub fn clocks(&self) -> &Arc<Clocks> {
        &self.runtime.clocks
    }

    /// Returns the effects that are yet to be run.
    pub fn effects(&self) -> &[Effect] {
        &self.runtime.effects
    }

    pub fn effects_mut(&mut self) -> &mut Vec<Effect> {
        &mut self.runtime.effects
    }

    pub fn get_pruned_set(&self) -> &PrunedSet {
        &self.runtime.pruned
    }

    pub fn get_restored_slot(&self) -> Option<&SaveData> {
        self.runtime.restored_slot.as_deref()
    }

    pub fn is_disposed(&self) -> bool {
        self.runtime.is_disposed
    }

    /// Returns `true` if a reward's handler is running.
    pub fn is_paying(&self) -> bool {
        self.runtime.payments.is_paying()
    }

    pub fn get_payments_mut(&mut self) -> (&mut Payments, &RewardOutbox) {
        (&mut self.runtime.payments, &self.player.outbox)
    }

    /// Leases the first free reward of the achievement `id` in the range `keys`. After `dispose`
    /// there is none, since a payment could not be saved and so would be made again.
    pub fn lease_reward(
        &mut self,
        id: &SmolStr,
        keys: impl RangeBounds<RewardKey>,
    ) -> Option<RewardLease> {
        let RuntimeState { payments, is_disposed: false, .. } = &mut self.runtime else {
            return None;
        };
        let catalog = &self.player.snapshot.catalog;
        let defined_now = catalog.get_index(id).map(|index| &catalog.definition(index).rewards[..]);
        let metadata = self.player.replica.get_metadata(EntryKind::Achievement, id);
        payments.acquire_lease(
            &self.player.outbox,
            id,
            self.player.get_key_id(id),
            keys,
            defined_now.unwrap_or_default(),
            |kind| metadata.is_some_and(|metadata| metadata.reward_types.contains(kind)),
        )
    }
}

/// What recording and `explain` need.
#[cfg(feature = "tools")]
impl Reducer {
    /// Returns the time of the next action, which does not read a clock that is read here.
    pub fn get_next_time(&mut self) -> crate::time::Now<'_> {
        let RuntimeState { clocks, reading, .. } = &mut self.runtime;
        crate::time::Now { clocks, state: &mut self.player.clock, reading }
    }

    /// Returns the state that a merge with `theirs` will give.
    pub fn preview_merge(&mut self, theirs: SaveData) -> SaveData {
        let mut transaction = Transaction::new(&mut self.player, &mut self.runtime);
        let merged = transaction.merge_with_own(theirs);
        transaction.commit();
        merged
    }

    /// Returns the guards that fired in the achievement `id` since the last call. The first call
    /// starts the trace.
    pub fn take_guards_fired(&mut self, id: &str) -> Vec<crate::rules::GuardFired> {
        let trace = self.runtime.trace.get_or_insert_with(|| Box::new((id.into(), Vec::new())));
        std::mem::take(&mut trace.1)
    }
}

impl Transaction<'_> {
    fn apply(&mut self, action: Action<'_>) -> Outcome {
        // These are the actions that can replace the outbox or the definitions.
        if action.is_slow() || matches!(action, Action::MergedInBackground(_)) {
            self.runtime.payments.invalidate_queue();
        }
        let version_before_load = action.is_slow().then(|| self.snapshot().version);
        let mut outcome = Outcome::from(Ok(true));
        match action {
            Action::Matched { matches, catalog, origin } => {
                self.count_events(matches, catalog, origin)
            }
            Action::Called(call) => outcome.result = self.run_command(call),
            Action::Suspended(is_suspended) if is_suspended == self.snapshot().is_suspended => {}
            Action::Suspended(is_suspended) => {
                self.player.snapshot.write_fields().is_suspended = is_suspended;
                self.runtime.suspension_write_count += 1;
            }
            Action::Started(inputs, identity) => self.start(inputs, identity),
            Action::Announced(timestamp) => self.finish_announcement(timestamp),
            // These apply even after `dispose`, or its last write would lack them.
            Action::RewardPaid(lease) => self.mark_paid(lease),
            Action::FoundInStorage(theirs) => self.merge(*theirs),
            Action::MergedInBackground(mut fork) => {
                outcome.result = Ok(self.swap_with_fork(&mut fork));
                outcome.discarded = Some(fork);
            }
            Action::RetryDue => self.retry_rewards(),
            Action::Disposed => self.dispose(),
            Action::LineBegan if self.runtime.is_disposed => {}
            Action::LineBegan => self.sync_calendar(),
            Action::RecordingBegan => {}
        }
        self.process_unlock_queue();
        if version_before_load.is_some_and(|version| version != self.snapshot().version) {
            increment(&mut self.player.snapshot.write_fields().load_count);
        }
        outcome
    }

    /// The end of a launch that has played is saved too, so that the last save is the same whenever
    /// the earlier ones were written.
    fn dispose(&mut self) {
        if !self.runtime.is_disposed && self.player.get_last_dot().is_some() {
            self.request_save(SavePriority::Deferred);
        }
        (self.runtime.is_disposed, self.player.replica.has_ended) = (true, true);
    }
}
