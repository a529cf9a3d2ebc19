//! `streakOf`: the length of a run of consecutive integers, or of calendar days, weeks or months.

use smol_str::SmolStr;

use super::{KindData, KindOps, MergeScope, MigrationState, OldRule, RuleKind, StepInput};
use crate::definition::Formula;
use crate::limits;
use crate::rules::saved::{SavedKind, SavedKindState, SavedRuns};
use crate::rules::{Dates, RuleNode, RuleState, Step, StepChange};
use crate::time::Cycle;
use crate::util::json::Amount;

/// A streak of the integers at `path` in the payload.
pub(crate) struct Streak {
    pub path: SmolStr,
}

/// The number in the last event.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct LastNumber(Option<f64>);

impl KindData for LastNumber {
    fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    fn save(&self) -> SavedKindState {
        self.0.map_or(SavedKindState::Nothing, |last| SavedKindState::Last(Amount(last)))
    }
}

fn get_last_number(state: &RuleState) -> LastNumber {
    state.get_data().cloned().unwrap_or_default()
}

impl KindOps for Streak {
    fn step(&self, state: &mut RuleState, input: StepInput<'_>, _: &mut Step<'_>) -> StepChange {
        let ((length, LastNumber(last)), number) = (state.ensure_data(), input.matches[0].amount);
        match last.replace(number) {
            Some(last) if number == last => return StepChange::None,
            Some(last) if number == last + 1.0 => *length += 1.0,
            _ => *length = 1.0,
        }
        StepChange::Visible
    }

    fn migrate(&self, _: f64, old: OldRule<'_>, _: &mut MigrationState) -> RuleState {
        RuleState::with_data(old.state.current.max(0.0), get_last_number(old.state))
    }

    fn restart(&self, state: &RuleState) -> RuleState {
        RuleState::with_data(0.0, get_last_number(state))
    }

    fn save(&self) -> SavedKind {
        SavedKind::Streak(self.path.clone())
    }

    fn restore(&self, current: f64, saved: SavedKindState) -> RuleState {
        let SavedKindState::Last(Amount(last)) = saved else { return RuleState::number(current) };
        RuleState::with_data(current, LastNumber(Some(last)))
    }
}

/// How many periods a time zone change can move the date back.
const MAX_ZONE_SHIFT: i64 = 2;

/// A streak of calendar periods. Its state is the set of played periods, as intervals. The length
/// is derived from that set and a date, so a wrong clock loses no data, and a merge is a union.
pub(crate) struct CalendarStreak {
    pub path: SmolStr,
    cycle: Cycle,
    /// How many consecutive missed periods do not end the streak.
    grace: u32,
}

/// The first and the last period of a run, both included.
type Run = (i64, i64);

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Runs {
    /// Sorted, disjoint and non-adjacent.
    runs: Vec<Run>,
    /// The period at which the length is evaluated.
    anchor: i64,
    /// The last period that a completed round consumed. Periods up to it no longer count.
    consumed: Option<i64>,
}

/// Returns how many periods were played in `runs`.
fn get_length(runs: &[Run]) -> f64 {
    runs.iter().map(|(first, last)| last.abs_diff(*first) as f64 + 1.0).sum()
}

/// Returns the last period in which play continues the streak of `run`.
fn get_deadline((_, last): Run, grace: u32) -> i64 {
    last.saturating_add(1 + i64::from(grace))
}

/// Returns the last period that was played in `streak`, which is not empty.
fn get_last_period(streak: &[Run]) -> i64 {
    streak[streak.len() - 1].1
}

impl Runs {
    /// Normalises `runs`, which may be unsorted and may overlap.
    fn new(mut runs: Vec<Run>, anchor: i64, consumed: Option<i64>) -> Self {
        let first_unused = consumed.map_or(i64::MIN, |consumed| consumed.saturating_add(1));
        runs.retain_mut(|(first, last)| {
            *first = first_unused.max(*first);
            first <= last
        });
        runs.sort_unstable();
        runs.dedup_by(|(first, last), (_, previous_last)| {
            let is_contiguous = *first <= previous_last.saturating_add(1);
            if is_contiguous {
                *previous_last = (*last).max(*previous_last);
            }
            is_contiguous
        });
        Self { runs, anchor, consumed }
    }

    /// Returns each streak: a sequence of runs with at most `grace` missed periods between any two.
    fn list_streaks(&self, grace: u32) -> impl DoubleEndedIterator<Item = &[Run]> {
        self.runs.chunk_by(move |run, (next, _)| *next <= get_deadline(*run, grace))
    }

    /// Returns the last streak that began in or before `period`.
    fn find_streak(&self, period: i64, grace: u32) -> Option<&[Run]> {
        self.list_streaks(grace).rfind(|streak| streak[0].0 <= period)
    }

    /// Returns the length of the streak that play in `period` would be a part of, or 0.
    fn get_length_at(&self, period: i64, grace: u32) -> f64 {
        let is_active = |streak: &&[Run]| period <= get_deadline(streak[streak.len() - 1], grace);
        self.find_streak(period, grace).filter(is_active).map_or(0.0, get_length)
    }

    /// Returns whichever of `[local, today]` has the longer streak, and `local` on a tie.
    fn select_anchor(&self, [local, today]: [i64; 2], grace: u32) -> i64 {
        let is_longer = || self.get_length_at(today, grace) > self.get_length_at(local, grace);
        if today != local && is_longer() { today } else { local }
    }

    fn contains(&self, (first, last): Run) -> bool {
        let index = self.runs.partition_point(|run| run.1 < last);
        self.runs.get(index).is_some_and(|run| run.0 <= first)
    }

    /// Adds `period`, and evicts the oldest other streaks past [`limits::STREAK_RUNS`].
    fn insert(&mut self, period: i64, grace: u32) {
        // A round that completed while the clock was far ahead must not exclude the real dates.
        self.consumed.take_if(|consumed| consumed.saturating_sub(period) > MAX_ZONE_SHIFT);
        self.runs.push((period, period));
        *self = Self::new(std::mem::take(&mut self.runs), self.anchor, self.consumed);
        let mut streaks = Vec::from_iter(self.list_streaks(grace));
        let excess = streaks.len().saturating_sub(limits::STREAK_RUNS);
        let is_other =
            |streak: &mut &[Run]| !(streak[0].0..=get_last_period(streak)).contains(&period);
        streaks.extract_if(.., is_other).take(excess).for_each(drop);
        self.runs = streaks.concat();
    }

    fn into_state(self, grace: u32) -> RuleState {
        RuleState::with_data(self.get_length_at(self.anchor, grace), self)
    }
}

impl KindData for Runs {
    fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.consumed.is_none()
    }

    fn save(&self) -> SavedKindState {
        let Self { runs, anchor, consumed } = self.clone();
        SavedKindState::Runs(Box::new(SavedRuns { played: runs, at: anchor, consumed }))
    }
}

fn get_runs(state: &RuleState) -> Runs {
    state.get_data().cloned().unwrap_or(Runs { anchor: i64::MIN, ..Runs::default() })
}

impl CalendarStreak {
    /// Returns `None` unless `path` is `calendar:day`, `calendar:week` or `calendar:month`.
    pub fn from_path(path: &str, grace: u32) -> Option<Self> {
        let cycle = Formula::parse_calendar_value(path)?.to_cycle()?;
        Some(Self { path: path.into(), cycle, grace })
    }

    fn get_periods(&self, dates: Dates) -> [i64; 2] {
        [dates.local, dates.today].map(|day| self.cycle.get_number(day, dates.week_begins))
    }
}

impl RuleNode {
    /// Returns `true` for a streak of days, weeks or months.
    pub fn is_calendar_streak(&self) -> bool {
        matches!(self.kind, RuleKind::CalendarStreak(_))
    }

    /// Returns `state` with a calendar streak's length at `dates`, or `None` if that is unchanged.
    pub fn evaluate_streak(&self, state: &RuleState, dates: Dates) -> Option<RuleState> {
        let RuleKind::CalendarStreak(streak) = &self.kind else { return None };
        let runs = state.get_data::<Runs>()?;
        let anchor = runs.select_anchor(streak.get_periods(dates), streak.grace);
        (runs.get_length_at(anchor, streak.grace) != state.current).then(|| {
            let RuleState { current, kind_state, .. } =
                Runs { anchor, ..runs.clone() }.into_state(streak.grace);
            RuleState { current, kind_state, ..state.clone() }
        })
    }

    /// Returns the length of the longest streak in `merged` that neither of `inputs` has, or 0.
    pub(in crate::rules) fn find_joined_run(
        &self,
        merged: &RuleState,
        inputs: [&RuleState; 2],
    ) -> f64 {
        let RuleKind::CalendarStreak(CalendarStreak { grace, .. }) = self.kind else { return 0.0 };
        let inputs = inputs.map(get_runs);
        let is_new = |streak: &&[Run]| {
            !inputs.iter().any(|input| streak.iter().all(|run| input.contains(*run)))
        };
        get_runs(merged).list_streaks(grace).filter(is_new).map(get_length).fold(0.0, f64::max)
    }
}

impl KindOps for CalendarStreak {
    fn step(&self, state: &mut RuleState, input: StepInput<'_>, ctx: &mut Step<'_>) -> StepChange {
        let ((length, runs), number) =
            (state.ensure_data::<Runs>(), input.matches[0].amount as i64);
        // `number` is today's period, unless the payload has a key that equals `path`.
        let periods = ctx.dates.map(|dates| self.get_periods(dates));
        let periods @ [local, _] = periods.filter(|p| p[1] == number).unwrap_or([number; 2]);
        let mut has_changed = false;
        if !runs.contains((local, local)) {
            runs.insert(local, self.grace);
            has_changed = runs.contains((local, local));
        }
        let anchor = runs.select_anchor(periods, self.grace);
        let new_length = runs.get_length_at(anchor, self.grace);
        has_changed |= new_length != *length;
        if has_changed {
            (runs.anchor, *length) = (anchor, new_length);
        }
        StepChange::visible_if(has_changed)
    }

    fn migrate(&self, _: f64, old: OldRule<'_>, _: &mut MigrationState) -> RuleState {
        let runs = old.state.get_data::<Runs>().cloned();
        runs.map_or(RuleState::number(old.state.current.max(0.0)), |runs| {
            runs.into_state(self.grace)
        })
    }

    fn restart(&self, state: &RuleState) -> RuleState {
        let runs = get_runs(state);
        let last_played = runs.find_streak(runs.anchor, self.grace).map(get_last_period);
        Runs::new(runs.runs, runs.anchor, last_played.or(runs.consumed)).into_state(self.grace)
    }

    /// A streak that meets `target` becomes the anchor, even if a later one exists.
    fn merge(&self, target: f64, states: [&RuleState; 2], _: MergeScope<'_>) -> RuleState {
        let [a, b] = states.map(get_runs);
        let (anchor, consumed) = (a.anchor.max(b.anchor), a.consumed.max(b.consumed));
        let mut merged = Runs::new([a.runs, b.runs].concat(), anchor, consumed);
        let met = merged.list_streaks(self.grace).find(|streak| get_length(streak) >= target);
        merged.anchor = met.map_or(anchor, get_last_period);
        merged.into_state(self.grace)
    }

    fn subtract(&self, state: &RuleState, observed: &RuleState, _: bool) -> RuleState {
        let Runs { mut runs, anchor, consumed } = get_runs(state);
        for (start, end) in get_runs(observed).runs {
            let split = |(first, last): Run| {
                [
                    (first, last.min(start.saturating_sub(1))),
                    (first.max(end.saturating_add(1)), last),
                ]
            };
            runs = runs.into_iter().flat_map(split).filter(|(first, last)| first <= last).collect();
        }
        Runs::new(runs, anchor, consumed).into_state(self.grace)
    }

    fn save(&self) -> SavedKind {
        match self.grace {
            0 => SavedKind::Streak(self.path.clone()),
            grace => SavedKind::GraceStreak(self.path.clone(), grace),
        }
    }

    fn restore(&self, current: f64, saved: SavedKindState) -> RuleState {
        match saved {
            SavedKindState::Runs(saved) => Runs::new(saved.played, saved.at, saved.consumed),
            // Format 2 held the length and the last period of one run.
            SavedKindState::Last(Amount(last)) => {
                Runs::new(vec![((last - current + 1.0) as i64, last as i64)], last as i64, None)
            }
            _ => Runs::default(),
        }
        .into_state(self.grace)
    }
}
