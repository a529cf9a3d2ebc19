//! `sequence`: the number of steps that were completed in order, optionally within a time limit.

use std::cmp::Ordering;

use smol_str::SmolStr;

use super::{KindData, KindOps, MigrationState, OldRule, StepInput};
use crate::limits;
use crate::rules::saved::{SavedAttempt, SavedAttempts, SavedKind, SavedKindState, SavedState};
use crate::rules::step::{is_expired, select_matches};
use crate::rules::{Detail, Expiry, Match, RuleNode, RuleState, Step, StepChange};
use crate::time::PlayTime;
use crate::util::json::Amount;

pub(crate) struct Sequence {
    pub steps: Vec<RuleNode>,
    /// A hash of the steps, including their counts. If it changes, a migration resets the sequence.
    pub fingerprint: SmolStr,
}

/// The state of the first incomplete step.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct CurrentStep(RuleState);

impl KindData for CurrentStep {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn save(&self) -> SavedKindState {
        SavedKindState::Step(Box::new(self.0.save()))
    }

    fn shift_times(&mut self, offset: PlayTime) {
        self.0.shift_times(offset);
    }
}

fn get_current_step(state: &RuleState) -> &RuleState {
    state.get_data::<CurrentStep>().map_or(RuleState::get_empty(), |step| &step.0)
}

/// The operations that [`TimedSequence`] reuses. `step_index` is the number of completed steps, and
/// `state` is the state of the step at that index.
impl Sequence {
    /// Applies the event to the current step only, and increments `step_index` if that is then met.
    fn advance(
        &self,
        step_index: &mut usize,
        state: &mut RuleState,
        matches: &[Match],
        ctx: &mut Step<'_>,
    ) -> StepChange {
        let Some(node) = self.steps.get(*step_index) else { return StepChange::None };
        let change = node.step(state, select_matches(matches, &node.leaves), ctx);
        if !node.is_met(state) {
            return change;
        }
        (*step_index, *state) = (*step_index + 1, RuleState::EMPTY);
        StepChange::Visible
    }

    fn migrate_step(
        &self,
        step_index: usize,
        state: &RuleState,
        old: OldRule<'_>,
        migration: &mut MigrationState,
    ) -> RuleState {
        let step = self.steps.get(step_index).zip(old.get_child(step_index, state));
        step.map_or(RuleState::EMPTY, |(node, old)| node.migrate(old, migration))
    }

    fn expire_step(&self, step_index: usize, state: &mut RuleState, now: PlayTime) -> Expiry {
        self.steps.get(step_index).map_or(Expiry::NEVER, |node| node.expire(state, now))
    }

    fn get_step_fraction(&self, step_index: usize, state: &RuleState) -> f64 {
        self.steps.get(step_index).map_or(0.0, |node| node.get_fraction(state))
    }

    fn restore_step(&self, step_index: usize, saved: SavedState) -> RuleState {
        self.steps.get(step_index).map_or(RuleState::EMPTY, |node| node.restore(saved))
    }

    fn describe_steps(&self, step_index: usize, state: &RuleState, now: PlayTime) -> Detail {
        let describe = |(index, node): (usize, &RuleNode)| match index.cmp(&step_index) {
            // A completed step's state is discarded, so its members and parts are unknown.
            Ordering::Less => {
                let finished = node.detail(&RuleState::number(node.target), now);
                Detail { missing: Vec::new(), parts: Vec::new(), ..finished }
            }
            Ordering::Equal => node.detail(state, now),
            Ordering::Greater => node.detail(RuleState::get_empty(), now),
        };
        Detail { parts: self.steps.iter().enumerate().map(describe).collect(), ..Detail::default() }
    }

    fn save_with_limit(&self, within: Option<f64>) -> SavedKind {
        SavedKind::Sequence {
            steps: self.steps.iter().map(RuleNode::save).collect(),
            within: within.map(Amount),
            fingerprint: self.fingerprint.clone(),
        }
    }
}

impl KindOps for Sequence {
    fn step(&self, state: &mut RuleState, input: StepInput<'_>, ctx: &mut Step<'_>) -> StepChange {
        let mut step_index = state.current as usize;
        if select_matches(input.matches, &self.steps[step_index].leaves).is_empty() {
            return StepChange::None;
        }
        let (current, CurrentStep(step_state)) = state.ensure_data();
        let change = self.advance(&mut step_index, step_state, input.matches, ctx);
        *current = step_index as f64;
        change
    }

    fn migrate(&self, _: f64, old: OldRule<'_>, migration: &mut MigrationState) -> RuleState {
        let step_index = (old.state.current as usize).min(self.steps.len());
        let step_state = self.migrate_step(step_index, get_current_step(old.state), old, migration);
        RuleState::with_data(step_index as f64, CurrentStep(step_state))
    }

    fn get_detail(&self, state: &RuleState, now: PlayTime) -> Detail {
        self.describe_steps(state.current as usize, get_current_step(state), now)
    }

    fn create_state(&self, value: f64) -> Option<RuleState> {
        let step =
            self.steps.get(value as usize).map(|step| step.create_partial_state(value.fract()));
        Some(RuleState::with_data(
            value.trunc(),
            CurrentStep(step.unwrap_or(Some(RuleState::EMPTY))?),
        ))
    }

    fn get_partial_progress(&self, _: f64, state: &RuleState) -> f64 {
        self.get_step_fraction(state.current as usize, get_current_step(state))
    }

    fn expire(&self, state: &mut RuleState, now: PlayTime) -> Expiry {
        let (step_index, CurrentStep(step_state)) = state.ensure_data();
        self.expire_step(*step_index as usize, step_state, now)
    }

    fn is_blocked(&self, _: f64, state: &RuleState) -> bool {
        let node = self.steps.get(state.current as usize);
        node.is_some_and(|node| node.is_unreachable(get_current_step(state)))
    }

    fn save(&self) -> SavedKind {
        self.save_with_limit(None)
    }

    fn restore(&self, current: f64, saved: SavedKindState) -> RuleState {
        let SavedKindState::Step(step) = saved else { return RuleState::number(current) };
        RuleState::with_data(current, CurrentStep(self.restore_step(current as usize, *step)))
    }
}

/// A sequence with `within`. An attempt starts each time that the first step is met.
pub(crate) struct TimedSequence {
    pub sequence: Sequence,
    pub within: f64,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Attempts {
    /// The state of the first step, which precedes every attempt.
    first: RuleState,
    /// Oldest first.
    running: Vec<Attempt>,
}

#[derive(Clone, PartialEq)]
struct Attempt {
    start_time: PlayTime,
    /// The number of completed steps.
    step_index: usize,
    /// The state of the step at `step_index`.
    step: RuleState,
}

impl Attempts {
    /// Returns the attempt with the most completed steps, and the newest on a tie.
    fn get_best(&self) -> Option<&Attempt> {
        self.running.iter().max_by_key(|attempt| attempt.step_index)
    }

    fn count_expired(&self, now: PlayTime, within: f64) -> usize {
        self.running.partition_point(|attempt| is_expired(attempt.start_time, now, within))
    }

    fn count_completed_steps(&self) -> f64 {
        self.get_best().map_or(0.0, |attempt| attempt.step_index as f64)
    }

    /// Removes redundant attempts, then one more if their count exceeds [`limits::ATTEMPTS`].
    fn evict_attempts(&mut self) {
        let running = &mut self.running;
        // Of two attempts with equal state, the newer expires later, so the older is redundant.
        for index in (0..running.len()).rev() {
            let Attempt { step_index, step, .. } = &running[index];
            let is_equal = |new: &Attempt| new.step_index == *step_index && new.step == *step;
            if running[index + 1..].iter().any(is_equal) {
                running.remove(index);
            }
        }
        if running.len() <= limits::ATTEMPTS {
            return;
        }
        // Retain the oldest, the newest and the best. Of the rest, evict the one whose neighbours
        // have the closest start times, so that the attempts still span the time limit.
        let progress = |index: &usize| (running[*index].step_index, running[*index].step.current);
        let best =
            (0..running.len()).reduce(|a, b| if progress(&b) > progress(&a) { b } else { a });
        let gap =
            |index: &usize| running[index + 1].start_time.abs_diff(running[index - 1].start_time);
        let others = (1..running.len() - 1).rev().filter(|index| Some(*index) != best);
        if let Some(index) = others.min_by_key(gap) {
            running.remove(index);
        }
    }
}

impl KindData for Attempts {
    fn is_empty(&self) -> bool {
        self.running.is_empty() && self.first.is_empty()
    }

    fn save(&self) -> SavedKindState {
        let save = |Attempt { start_time, step_index, step }: &Attempt| SavedAttempt {
            began: *start_time,
            done: *step_index,
            step: step.save(),
        };
        let running = self.running.iter().map(save).collect();
        SavedKindState::Attempts(Box::new(SavedAttempts { first: self.first.save(), running }))
    }

    fn shift_times(&mut self, offset: PlayTime) {
        self.first.shift_times(offset);
        for attempt in &mut self.running {
            attempt.start_time = attempt.start_time.saturating_add(offset);
            attempt.step.shift_times(offset);
        }
    }
}

impl KindOps for TimedSequence {
    fn step(&self, state: &mut RuleState, input: StepInput<'_>, ctx: &mut Step<'_>) -> StepChange {
        let ((current, attempts), now) = (state.ensure_data::<Attempts>(), ctx.now.play_time());
        let expired_count = attempts.count_expired(now, self.within);
        let (mut change, matches) = (StepChange::None, input.matches);
        for Attempt { step_index, step: state, .. } in &mut attempts.running[expired_count..] {
            change = change.max(self.sequence.advance(step_index, state, matches, ctx));
        }
        let mut step_index = 0;
        change =
            change.max(self.sequence.advance(&mut step_index, &mut attempts.first, matches, ctx));
        if change == StepChange::None {
            return change;
        }
        if step_index == 1 {
            attempts.running.push(Attempt { start_time: now, step_index, step: RuleState::EMPTY });
        }
        attempts.running.drain(..expired_count);
        attempts.evict_attempts();
        *current = attempts.count_completed_steps();
        change.max(StepChange::visible_if(expired_count > 0))
    }

    fn migrate(&self, _: f64, old: OldRule<'_>, migration: &mut MigrationState) -> RuleState {
        let Some(Attempts { first, running }) = old.state.get_data() else {
            return RuleState::EMPTY;
        };
        let first = self.sequence.migrate_step(0, first, old, migration);
        let running = running.iter().take(limits::ATTEMPTS).map(|attempt| {
            let step_index = attempt.step_index.min(self.sequence.steps.len());
            let step = self.sequence.migrate_step(step_index, &attempt.step, old, migration);
            Attempt { start_time: attempt.start_time, step_index, step }
        });
        let attempts = Attempts { first, running: running.collect() };
        RuleState::with_data(attempts.count_completed_steps(), attempts)
    }

    fn get_detail(&self, state: &RuleState, now: PlayTime) -> Detail {
        let attempts = state.get_data::<Attempts>();
        let best = attempts.and_then(Attempts::get_best);
        let step_state = best.map(|a| &a.step).or(attempts.map(|attempts| &attempts.first));
        let running = best.filter(|attempt| attempt.step_index < self.sequence.steps.len());
        let elapsed = running.map(|attempt| now.saturating_sub(attempt.start_time) as f64);
        let step_state = step_state.unwrap_or(RuleState::get_empty());
        let detail = self.sequence.describe_steps(state.current as usize, step_state, now);
        Detail { time_left: elapsed.map(|elapsed| (self.within - elapsed) as u64), ..detail }
    }

    fn get_partial_progress(&self, _: f64, state: &RuleState) -> f64 {
        let Some(Attempts { first, running }) = state.get_data() else { return 0.0 };
        let steps = running.iter().map(|attempt| (attempt.step_index, &attempt.step));
        let furthest =
            steps.chain([(0, first)]).filter(|(index, _)| *index as f64 == state.current);
        furthest.map(|(i, step)| self.sequence.get_step_fraction(i, step)).fold(0.0, f64::max)
    }

    fn expire(&self, state: &mut RuleState, now: PlayTime) -> Expiry {
        let (current, attempts) = state.ensure_data::<Attempts>();
        let expired_count = attempts.count_expired(now, self.within);
        attempts.running.drain(..expired_count);
        *current = attempts.count_completed_steps();
        let oldest = attempts.running.first().map(|attempt| attempt.start_time);
        let mut expiry = Expiry::new(expired_count > 0, oldest, self.within);
        expiry.join(self.sequence.expire_step(0, &mut attempts.first, now));
        for Attempt { step_index, step, .. } in &mut attempts.running {
            expiry.join(self.sequence.expire_step(*step_index, step, now));
        }
        expiry
    }

    fn finish(&self, state: &mut RuleState) {
        let (_, attempts) = state.ensure_data::<Attempts>();
        attempts.running = Vec::from_iter(attempts.get_best().cloned());
    }

    fn save(&self) -> SavedKind {
        self.sequence.save_with_limit(Some(self.within))
    }

    fn restore(&self, _: f64, saved: SavedKindState) -> RuleState {
        let SavedKindState::Attempts(saved) = saved else { return RuleState::EMPTY };
        let restore = |SavedAttempt { began: start_time, done: step_index, step }| Attempt {
            start_time,
            step_index,
            step: self.sequence.restore_step(step_index, step),
        };
        let attempts = Attempts {
            first: self.sequence.restore_step(0, saved.first),
            running: saved.running.into_iter().map(restore).collect(),
        };
        RuleState::with_data(attempts.count_completed_steps(), attempts)
    }
}
