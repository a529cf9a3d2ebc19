//! One action on its way through the reducer, with all that it may modify.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use smol_str::SmolStr;

use super::action::{Effect, SavePriority};
use super::background_merge::ForkBacklog;
use super::time::Timers;
use crate::catalog::{Catalog, CatalogBuilder, Index, Matches, PrunedSet};
use crate::limits;
use crate::payload::ScalarList;
use crate::rules::{EntryIndex, Expiry, GuardFired, RuleNode, RuleState, Step, StepChange};
use crate::save::merge::Timestamp;
use crate::save::{Owner, SaveData};
use crate::state::{
    AchievementStatus, LocalReplica, Payments, Player, SharedState, Snapshot, increment,
};
use crate::time::{Clocks, Now, PlayTime, Reading};
use crate::util::{HashSet, Problem};

/// What the reducer keeps beside the player. None of it is saved.
#[derive(Default)]
pub(super) struct RuntimeState {
    pub clocks: Arc<Clocks>,
    /// The clocks' readings during the current action.
    pub reading: Reading,
    /// The achievements that may have reached their target, and are yet to be checked.
    pub unlock_queue: Vec<Index>,
    /// The achievements whose state rules are yet to be evaluated after a change.
    pub refresh_queue: Vec<Index>,
    /// Whether a member of a pool with a vacancy has become eligible.
    pub has_stale_pools: bool,
    /// The tiers that have been reset, while their family's stat has not.
    pub reset_tiers: BTreeSet<Index>,
    /// The last slot that was restored, for the definitions that are yet to be registered.
    pub restored_slot: Option<Box<SaveData>>,
    /// A buffer for the matches that are evaluated under the lock, kept for its capacity.
    pub resolved: Option<Box<Matches>>,
    pub pruned: PrunedSet,
    pub effects: Vec<Effect>,
    pub timers: Timers,
    /// The subjects of the problems that are reported only once.
    pub reported: HashSet<String>,
    pub payments: Payments,
    pub pays_automatically: bool,
    /// Made at the first registration.
    pub catalog_builder: Option<Box<CatalogBuilder>>,
    /// The achievement that `explain` asks about, and the guards that have fired in it.
    pub trace: Option<Box<(SmolStr, Vec<GuardFired>)>>,
    /// How many of the snapshot's writes were for `suspend` or `resume`.
    pub suspension_write_count: u64,
    /// The account that is playing, if it does not own the save.
    pub guest: Owner,
    /// Whether a sync has compared this launch with a platform, and so may have sent its play.
    pub has_read_back: bool,
    pub is_disposed: bool,
    /// Set while a save is being merged into a fork of the player.
    pub fork_backlog: Option<Box<ForkBacklog>>,
}

pub(super) struct Transaction<'a> {
    pub player: &'a mut Player,
    pub runtime: &'a mut RuntimeState,
    /// How soon what has changed so far should be saved.
    pub priority: SavePriority,
    /// Whether the action loads a save, which is not a change that this launch has made.
    pub is_load: bool,
}

impl<'a> Transaction<'a> {
    pub fn new(player: &'a mut Player, runtime: &'a mut RuntimeState) -> Self {
        Self { player, runtime, priority: SavePriority::None, is_load: false }
    }

    /// Ends the action, and returns how soon to save.
    #[inline(always)]
    pub fn commit(&mut self) -> SavePriority {
        if self.priority != SavePriority::None && !self.is_load {
            self.replica().next_dot();
        }
        if self.runtime.reading.has_read_clock() {
            self.reset_clock_reading();
        }
        self.priority
    }

    #[inline]
    fn reset_clock_reading(&mut self) {
        let reading = mem::take(&mut self.runtime.reading);
        if reading.has_moved {
            self.request_save(SavePriority::Deferred);
        }
        if let Some(panic) = reading.panic {
            self.report(*panic);
        }
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.player.snapshot
    }

    pub fn catalog(&self) -> &Catalog {
        &self.player.snapshot.catalog
    }

    pub fn now(&mut self) -> Now<'_> {
        let RuntimeState { clocks, reading, .. } = self.runtime;
        Now { clocks, state: &mut self.player.clock, reading }
    }

    /// The player's replica, to record a change in. It enters the history with its first change.
    #[inline]
    pub fn replica(&mut self) -> &mut LocalReplica {
        if !self.player.replica.has_begun() {
            self.begin_replica();
        }
        &mut self.player.replica
    }

    #[cold]
    fn begin_replica(&mut self) {
        let (wall, entropy) = (self.now().wall(), self.runtime.clocks.entropy);
        self.player.replica.begin(wall, entropy);
    }

    /// Records a write through `leaves` to the registers of `entry`, and returns its timestamp.
    #[inline]
    pub fn record_write(
        &mut self,
        entry: EntryIndex,
        leaves: impl IntoIterator<Item = u32>,
    ) -> Timestamp {
        let wall = self.now().wall();
        self.replica();
        let Player { replica, snapshot, .. } = self.player;
        replica.record_write(entry, &snapshot.catalog, leaves, wall)
    }

    /// Raises the priority of the next save to at least `priority`.
    #[inline]
    pub fn request_save(&mut self, priority: SavePriority) {
        self.priority = self.priority.max(priority);
    }

    pub fn effects(&mut self) -> &mut Vec<Effect> {
        &mut self.runtime.effects
    }

    /// Queues a problem, ahead of the rewards and announcements that are waiting.
    pub fn report(&mut self, problem: Problem) {
        let effects = self.effects();
        let first_other = effects.iter().position(|effect| !matches!(effect, Effect::Report(_)));
        effects.insert(first_other.unwrap_or(effects.len()), Effect::Report(problem));
    }

    /// As [`report`](Self::report), unless the same problem has been reported before.
    pub fn report_once(&mut self, problem: Problem) {
        if self.is_first_report(problem.to_string()) {
            self.report(problem);
        }
    }

    pub fn is_first_report(&mut self, subject: String) -> bool {
        self.runtime.reported.len() < limits::PROBLEMS && self.runtime.reported.insert(subject)
    }

    /// Returns the snapshot, for a write that must be saved.
    #[inline(always)]
    pub fn write_snapshot(&mut self) -> &mut Snapshot {
        self.request_save(SavePriority::Deferred);
        &mut self.player.snapshot
    }

    #[inline(always)]
    pub fn write_status(&mut self, index: Index) -> &mut AchievementStatus {
        self.write_snapshot().write_status(index)
    }

    /// As [`write_snapshot`](Self::write_snapshot), for the fields that are not tables.
    pub fn write_fields(&mut self) -> &mut Snapshot {
        self.write_snapshot().write_fields()
    }

    /// Replaces the state of a rule.
    pub fn set_rule_state(&mut self, entry: EntryIndex, state: Option<SharedState>) {
        if state.is_some() && self.catalog().get_node(entry).is_timed() {
            self.runtime.timers.set(entry, PlayTime::MIN);
        }
        if self.player.get_rule_state(entry) != state.as_ref() {
            self.request_save(SavePriority::Deferred);
        }
        if state.is_some() || self.player.get_rule_state(entry).is_some() {
            *self.player.get_rule_parts_mut(entry).1 = state;
        }
    }

    /// Calls `count` with the rule of `entry`, its state and its context. Returns what that changed.
    #[inline]
    pub fn with_rule(
        &mut self,
        entry: EntryIndex,
        values: &ScalarList,
        counts: bool,
        count: impl FnOnce(&RuleNode, &mut RuleState, &mut Step<'_>) -> StepChange,
    ) -> StepChange {
        let RuntimeState { clocks, reading, trace, timers, .. } = self.runtime;
        let is_traced = |id: &str| {
            self.player.snapshot.catalog.get_index(id).map(EntryIndex::Achievement) == Some(entry)
        };
        let guards_fired =
            trace.as_mut().filter(|trace| is_traced(&trace.0)).map(|trace| &mut trace.1);
        let (dates, is_disqualified) =
            (self.player.get_dates(), self.player.snapshot.is_disqualified());
        let (node, state, clock) = self.player.get_rule_parts_mut(entry);
        let now = Now { clocks, state: clock, reading };
        let mut step = Step {
            values,
            counts,
            is_disqualified,
            is_in_fail_guard: false,
            now,
            dates,
            guards_fired,
            has_dropped_keys: false,
        };
        let change = count(node, SharedState::make_mut(state.get_or_insert_default()), &mut step);
        let has_dropped_keys = step.has_dropped_keys;
        if change != StepChange::None {
            if let Some((limit, now)) = node.min_time_limit.zip(step.now.get_last_play_time()) {
                timers.set(entry, Expiry::new(false, Some(now), limit).next);
            }
            self.request_save(SavePriority::Deferred);
        }
        if has_dropped_keys {
            let id = self.catalog().get_id(entry).to_owned();
            self.report_once(Problem::TooManyKeys { id, is_stat: false });
        }
        change
    }

    /// Sets an achievement's number, and whether it has failed.
    pub fn set_progress(&mut self, index: Index, current: f64, failed: bool) {
        let old = self.snapshot().get_status(index);
        if (current, failed) != (old.current, old.failed) {
            *self.write_status(index) = AchievementStatus { current, failed, ..old };
        }
    }

    /// Marks a change to an achievement that its status does not hold.
    pub fn increment_revision(&mut self, index: Index) {
        increment(&mut self.write_status(index).revision);
    }
}
