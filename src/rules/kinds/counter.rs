//! Numeric measures: counts, sums, `manual`, extrema, `latest`, and sums over a sliding window.

use std::collections::VecDeque;

use smol_str::SmolStr;

use super::{
    KindData, KindOps, MergeScope, MigrationState, OldRule, RuleKind, SavedKind, SavedKindState,
    StepInput,
};
use crate::limits;
use crate::rules::step::is_expired;
use crate::rules::{
    CountPath, CountVisitor, Expiry, MergeContext, RuleNode, RuleState, Step, StepChange,
};
use crate::time::PlayTime;
use crate::util::json::Amount;

/// The function that folds amounts into one number. Each string is the payload path of the amounts.
#[derive(Clone, PartialEq)]
pub(crate) enum Counter {
    /// A count, a sum or a `manual` rule. All are compatible, whatever their path.
    Sum,
    /// A sum whose amounts may be negative.
    Net,
    Max(SmolStr),
    Min(SmolStr),
    Latest(SmolStr),
}

impl Counter {
    /// Returns the value before the first amount: 0 for a sum, and `None` otherwise.
    pub fn get_initial_value(&self) -> Option<f64> {
        self.is_additive().then_some(0.0)
    }

    /// Folds `amount` into `number`.
    #[inline]
    pub fn count(&self, number: Option<f64>, amount: f64) -> f64 {
        let Some(number) = number else { return amount };
        match self {
            Self::Sum | Self::Net => (number + amount).clamp(f64::MIN, f64::MAX),
            Self::Max(_) => number.max(amount),
            Self::Min(_) => number.min(amount),
            Self::Latest(_) => amount,
        }
    }

    /// Returns the minimum of `a` and `b` for `Min`, and their maximum otherwise.
    pub fn select_best(&self, a: f64, b: f64) -> f64 {
        if matches!(self, Self::Min(_)) { a.min(b) } else { a.max(b) }
    }

    /// Returns `true` if a merge sums the replicas' values instead of comparing them.
    pub fn is_additive(&self) -> bool {
        matches!(self, Self::Sum | Self::Net)
    }

    /// Merges two values of the counter at `path`. `None` is the value before the first amount.
    pub fn merge_numbers(
        &self,
        numbers: [Option<f64>; 2],
        path: &CountPath,
        context: &dyn MergeContext,
    ) -> Option<f64> {
        let best = numbers.into_iter().flatten().reduce(|a, b| self.select_best(a, b))?;
        let total = self.is_additive().then(|| context.get_count(path.as_str())).flatten();
        Some(total.unwrap_or(best))
    }

    /// Returns `true` if `number` is a maximum or minimum that is no better than `observed`, so
    /// that the reset that observed it removes it.
    pub fn is_observed_extremum(&self, number: f64, observed: f64) -> bool {
        matches!(self, Self::Max(_) | Self::Min(_))
            && self.select_best(number, observed) == observed
    }

    /// For `Sum`, clamps `number` at 0 and rounds it as [`add`] does. Otherwise returns `number`.
    fn round_to_target(&self, number: f64, target: f64) -> f64 {
        if *self == Self::Sum { add(number.max(0.0), 0.0, target) } else { number }
    }
}

/// The maximum difference between a sum and its target that counts as rounding error.
pub(crate) const ROUNDING: f64 = 0.001;

/// Returns `sum + amount`, rounded up to `target` if the difference is only rounding error.
#[inline]
pub(crate) fn add(sum: f64, amount: f64, target: f64) -> f64 {
    let sum = sum + amount;
    let shortfall = target - sum;
    if shortfall > ROUNDING {
        return sum;
    }
    std::hint::cold_path();
    if shortfall > target / 1e6 { sum } else { sum.max(target).min(f64::MAX) }
}

impl RuleNode {
    /// Creates the node of a count, a sum or a `manual` rule.
    pub fn sum(target: f64) -> Self {
        Self::new(Counter::Sum, target)
    }

    /// Returns the counter, if the rule's state is one number plus any guard states.
    pub fn counter(&self) -> Option<&Counter> {
        if let RuleKind::Counter(counter) = &self.kind { Some(counter) } else { None }
    }

    /// Returns `true` for an unguarded sum, whose entire state is the number in the snapshot.
    pub fn is_plain_sum(&self) -> bool {
        self.counter() == Some(&Counter::Sum) && !self.is_guarded()
    }
}

impl KindOps for Counter {
    #[inline]
    fn step(&self, state: &mut RuleState, input: StepInput<'_>, _: &mut Step<'_>) -> StepChange {
        let before = state.current;
        let counted = self.count(Some(before), input.matches[0].amount);
        state.current = self.round_to_target(counted, input.target);
        StepChange::visible_if(state.current != before)
    }

    fn migrate(&self, target: f64, old: OldRule<'_>, _: &mut MigrationState) -> RuleState {
        RuleState::number(self.round_to_target(old.state.current, target))
    }

    fn create_state(&self, value: f64) -> Option<RuleState> {
        (value > 0.0 || *self != Self::Sum).then(|| RuleState::number(value))
    }

    fn merge(&self, _: f64, states: [&RuleState; 2], scope: MergeScope<'_>) -> RuleState {
        let numbers = states.map(|state| (!state.is_empty()).then_some(state.current));
        RuleState::number(self.merge_numbers(numbers, scope.path, scope.context).unwrap_or(0.0))
    }

    fn subtract(&self, state: &RuleState, observed: &RuleState, _: bool) -> RuleState {
        let is_removed = self.is_observed_extremum(state.current, observed.current);
        if is_removed { RuleState::EMPTY } else { state.clone() }
    }

    fn for_each_count(
        &self,
        state: &RuleState,
        path: &mut CountPath,
        visitor: &mut CountVisitor<'_>,
    ) {
        if self.is_additive() {
            (visitor.visit)(path.as_str(), state.current);
        }
    }

    fn save(&self) -> SavedKind {
        match self {
            Self::Sum => SavedKind::Sum,
            Self::Net => SavedKind::Net,
            Self::Max(path) => SavedKind::Max(path.clone()),
            Self::Min(path) => SavedKind::Min(path.clone()),
            Self::Latest(path) => SavedKind::Latest(path.clone()),
        }
    }
}

/// A count or a sum of the events in the last `within` milliseconds.
pub(crate) struct Window {
    pub within: f64,
}

/// The play time and amount of each counted event, oldest first.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct WindowEntries(VecDeque<(PlayTime, Amount)>);

impl WindowEntries {
    /// Removes the expired entries, and returns `sum` minus their amounts.
    fn remove_expired(&mut self, mut sum: f64, now: PlayTime, within: f64) -> f64 {
        while let Some(&(time, Amount(amount))) = self.0.front()
            && is_expired(time, now, within)
        {
            self.0.pop_front();
            sum -= amount;
        }
        // Resetting to exactly 0 prevents rounding errors from accumulating.
        if self.0.is_empty() { 0.0 } else { sum.max(0.0) }
    }

    /// Appends `amount`, or adds it to the newest entry if that has the time `now`. At
    /// [`limits::WINDOW_ENTRIES`] entries, that entry may be up to `within / 1000` older.
    fn push(&mut self, amount: f64, now: PlayTime, within: f64) {
        let resolution = if self.0.len() < limits::WINDOW_ENTRIES { 0.0 } else { within / 1000.0 };
        match self.0.back_mut() {
            Some((time, Amount(newest))) if !is_expired(*time, now, resolution) => {
                *newest = (*newest + amount).min(f64::MAX);
            }
            _ => self.0.push_back((now, Amount(amount))),
        }
    }
}

impl KindData for WindowEntries {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn save(&self) -> SavedKindState {
        SavedKindState::Window(self.0.iter().copied().collect())
    }

    fn shift_times(&mut self, offset: PlayTime) {
        for (time, _) in &mut self.0 {
            *time = time.saturating_add(offset);
        }
    }
}

impl KindOps for Window {
    fn step(&self, state: &mut RuleState, input: StepInput<'_>, ctx: &mut Step<'_>) -> StepChange {
        let ((current, entries), now) = (state.ensure_data::<WindowEntries>(), ctx.now.play_time());
        let (before, amount) = (*current, input.matches[0].amount);
        *current = add(entries.remove_expired(before, now, self.within), amount, input.target);
        entries.push(amount, now, self.within);
        StepChange::visible_if(*current != before).max(StepChange::Hidden)
    }

    fn migrate(&self, target: f64, old: OldRule<'_>, _: &mut MigrationState) -> RuleState {
        let mut entries = old.state.get_data::<WindowEntries>().cloned().unwrap_or_default();
        let mut sum = old.state.current.max(0.0);
        // If `within` has decreased, remove the entries that were expired at the last event.
        if let Some(&(last, _)) = entries.0.back()
            && !old.node.is_met(old.state)
        {
            sum = entries.remove_expired(sum, last, self.within);
        }
        RuleState::with_data(add(sum, 0.0, target), entries)
    }

    fn expire(&self, state: &mut RuleState, now: PlayTime) -> Expiry {
        let (current, entries) = state.ensure_data::<WindowEntries>();
        let before = entries.0.len();
        *current = entries.remove_expired(*current, now, self.within);
        Expiry::new(entries.0.len() < before, entries.0.front().map(|(time, _)| *time), self.within)
    }

    fn save(&self) -> SavedKind {
        SavedKind::TimedSum(Amount(self.within))
    }

    fn restore(&self, current: f64, saved: SavedKindState) -> RuleState {
        let SavedKindState::Window(entries) = saved else { return RuleState::number(current) };
        RuleState::with_data(current, WindowEntries(entries.into()))
    }
}
