//! Merging a storage's save into a fork of the state, while emitters go on with the original.
//!
//! The events that they emit meanwhile are counted again in the fork, which then replaces the
//! original. Any other change cannot be replayed, so the fork is discarded.

use std::mem;
use std::sync::Arc;

use super::Reducer;
use super::action::{Action, Command, Origin, SavePriority};
use super::transaction::{RuntimeState, Transaction};
use crate::catalog::{Catalog, Matches};
use crate::save::SaveData;

/// An action, as far as a fork can repeat it.
pub(crate) enum Replayable {
    Events(Box<Matches>, Catalog),
    Advance(Box<Command>),
    /// It need not be repeated, unless it has changed something.
    Poll,
    No,
}

impl Replayable {
    #[cold]
    pub(super) fn new(action: &Action<'_>) -> Self {
        match action {
            Action::Matched { matches, catalog, origin: Origin::Game } => {
                Self::Events(Box::new(Matches::clone(matches)), Catalog::clone(catalog))
            }
            Action::Called(call @ (Command::Advance(..) | Command::AdvanceTo(..))) => {
                Self::Advance(Box::new(call.clone()))
            }
            Action::Called(Command::Pump) | Action::RetryDue => Self::Poll,
            _ => Self::No,
        }
    }
}

/// The actions that the original has applied, and its fork has not.
#[derive(Default)]
pub(super) struct ForkBacklog {
    actions: Vec<Replayable>,
    has_conflict: bool,
}

impl ForkBacklog {
    #[cold]
    pub fn push(&mut self, action: Replayable, priority: SavePriority) {
        match (&action, priority) {
            (Replayable::Poll, SavePriority::None) => {}
            (Replayable::Poll | Replayable::No, _) | (_, SavePriority::Immediate) => {
                self.has_conflict = true;
            }
            _ => self.actions.push(action),
        }
    }
}

/// A clone of a player, with a reducer of its own.
pub(crate) struct MergeFork(Reducer);

impl MergeFork {
    pub fn merge(&mut self, theirs: SaveData) {
        self.0.reduce(Action::FoundInStorage(Box::new(theirs)));
    }

    pub fn replay(&mut self, actions: Vec<Replayable>) {
        for action in actions {
            match action {
                Replayable::Events(matches, catalog) => {
                    let (matches, catalog, origin) = (&*matches, &catalog, Origin::Game);
                    self.0.reduce(Action::Matched { matches, catalog, origin });
                }
                Replayable::Advance(call) => _ = self.0.reduce(Action::Called(*call)),
                Replayable::Poll | Replayable::No => {}
            }
        }
    }
}

impl Reducer {
    /// Returns a fork of the state, and starts its backlog.
    pub fn begin_fork(&mut self) -> Box<MergeFork> {
        self.runtime.fork_backlog = Some(Box::default());
        let mut player = self.player.clone();
        player.snapshot.fork();
        // The fork is about to load a save, which sets its timers.
        let RuntimeState { clocks, pays_automatically, is_disposed, pruned, .. } = &self.runtime;
        let runtime = RuntimeState {
            is_disposed: *is_disposed,
            guest: self.runtime.guest.clone(),
            pruned: pruned.to_detached(player.snapshot.definitions().len()),
            clocks: Arc::clone(clocks),
            pays_automatically: *pays_automatically,
            ..RuntimeState::default()
        };
        Box::new(MergeFork(Self { player, runtime }))
    }

    /// Returns the actions for the fork to replay, or `None` if it must be discarded.
    pub fn take_fork_backlog(&mut self) -> Option<Vec<Replayable>> {
        let backlog = self.runtime.fork_backlog.as_mut()?;
        (!backlog.has_conflict).then(|| mem::take(&mut backlog.actions))
    }

    pub fn cancel_fork(&mut self) {
        self.runtime.fork_backlog = None;
    }
}

impl Transaction<'_> {
    /// Swaps the state with that of `fork`. Returns `false` if they have diverged.
    pub(super) fn swap_with_fork(&mut self, fork: &mut MergeFork) -> bool {
        let Some(backlog) = self.runtime.fork_backlog.take() else { return false };
        // The events must count for the same replica in both, and in the same way.
        let [ours, theirs] = [&*self.player, &fork.0.player]
            .map(|player| (player.replica.id(), player.snapshot.is_disqualified()));
        if backlog.has_conflict || ours != theirs {
            return false;
        }
        fork.replay(backlog.actions);
        let Reducer { player, runtime } = &mut fork.0;
        player.replica.clock = player.replica.clock.max(self.player.replica.clock);
        mem::swap(self.player, player);
        mem::swap(&mut self.runtime.timers, &mut runtime.timers);
        self.runtime.pruned.copy_from(&runtime.pruned);
        self.runtime.effects.append(&mut runtime.effects);
        self.request_save(SavePriority::Immediate);
        self.is_load = true;
        true
    }
}
