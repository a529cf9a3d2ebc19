//! A snapshot together with the state of each rule.

use std::fmt;
use std::ops::Deref;

use super::player::Player;
use super::snapshot::Snapshot;
use crate::rules::{Detail, EntryIndex, RuleState};
use crate::time::{Clocks, Now, PlayTime, Reading};

/// A [`Snapshot`] that also has each achievement's [`Detail`] at the same instant. See
/// [`detailed_snapshot`](crate::Achievements::detailed_snapshot).
#[derive(Clone)]
pub struct DetailedSnapshot {
    pub(crate) player: Player,
    play_time: PlayTime,
}

impl DetailedSnapshot {
    pub(crate) fn new(mut player: Player, clocks: &Clocks) -> Self {
        let is_timed = player.snapshot.catalog.has_timed_rule();
        let mut now = Now { clocks, state: &mut player.clock, reading: &mut Reading::default() };
        Self { play_time: if is_timed { now.peek_play_time() } else { 0 }, player }
    }

    /// Each part's progress, and what a set has seen and lacks. `None` if the id is not registered.
    ///
    /// It costs the size of the rule's state, and is not withheld for a concealed achievement.
    pub fn detail(&self, id: &str) -> Option<Detail> {
        let index = self.catalog.resolve_id(id)?;
        let (trigger, progress) = (self.catalog.trigger(index), self.get_progress(index));
        let state = self.player.get_rule_state(EntryIndex::Achievement(index));
        let detail = match trigger.state_rule() {
            Some(rule) => rule.detail(&**self),
            None => {
                trigger.node.detail(state.map_or(RuleState::get_empty(), |s| s), self.play_time)
            }
        };
        let (current, target, failed) = (progress.current, progress.target, progress.failed);
        Some(Detail { current, target, failed, met: !self.is_open(index), ..detail })
    }
}

impl Deref for DetailedSnapshot {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.player.snapshot
    }
}

/// As for a [`Snapshot`].
impl PartialEq for DetailedSnapshot {
    fn eq(&self, other: &Self) -> bool {
        **self == **other && self.play_time == other.play_time
    }
}

impl fmt::Debug for DetailedSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.player.snapshot.fmt(f)
    }
}
