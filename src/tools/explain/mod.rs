//! Explains why an achievement did or did not unlock, by observing it during a replay.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::replay::{FakeGame, ReplayObserver};
use super::types::{Vocabulary, suggest_closest};
use super::{Explanation, LogError, Played, Replay};
use crate::definition::RuleVariant;
use crate::payload::{Fields, Scalar};
use crate::rules::{self, GuardFired, SelectorUse, StateView};
use crate::util::{HashMap, json, lock};
use crate::{Achievements, Available, Definition, Progress, Repeat, Rule, Snapshot, limits};
use explanation::{CauseContext, FailedAttempt, PeriodReset};
use probe::{ProbeMatch, RuleProbe};

pub(super) mod explanation;
pub(super) mod live;
mod probe;

impl Replay {
    /// Replays `log` and explains the achievement `id`. Returns `None` if `id` is never defined.
    ///
    /// # Errors
    ///
    /// As [`run`](Self::run).
    pub fn explain(self, log: impl Read, id: &str) -> Result<Option<Explanation>, LogError> {
        let mut explainer = Explainer { id, ..Explainer::default() };
        let played = self.run_with_observer(log, &mut explainer)?;
        Ok(explainer.into_explanation(&played))
    }
}

#[derive(Default)]
struct Explainer<'a> {
    id: &'a str,
    game: Arc<FakeGame>,
    probe_set: Arc<Mutex<ProbeSet>>,
    /// The achievement's progress after the previous line.
    progress: Option<Progress>,
    best: f64,
    best_on_line: u64,
    unlocked_on_line: Option<u64>,
    period_reset: Option<PeriodReset>,
    disqualified: Option<(String, u64)>,
}

/// The probes of one achievement and their shared state, updated by a listener on the bus.
#[derive(Default)]
struct ProbeSet {
    definition: Option<Arc<Definition>>,
    /// One probe per event rule: the trigger's in leaf order, then those of the stats it reads.
    probes: Vec<RuleProbe>,
    by_event: HashMap<String, Vec<usize>>,
    names: Vocabulary,
    /// Whether the achievement is unlocked and no longer counts events.
    is_complete: bool,
    fields: Fields,
    /// The indices of the trigger's first and last probes outside guards.
    endpoints: Option<(usize, usize)>,
    /// The play time of the first endpoint's last match, per `by` key (`None` without `by`).
    start_times: HashMap<Option<Scalar>, u64>,
    closest_gap: Option<u64>,
    /// The indices of the probes outside guards that matched on the current line.
    matched_probes: BTreeSet<usize>,
    /// The index and log line of the `failOn` probe that triggered. Cleared by the next reset.
    failure: Option<(usize, u64)>,
    failed_attempt: Option<FailedAttempt>,
}

impl ReplayObserver for Explainer<'_> {
    fn on_start(&mut self, engine: &Achievements, game: &Arc<FakeGame>) {
        self.game = Arc::clone(game);
        self.after_line(engine, 0);
        let (probe_set, game) = (Arc::clone(&self.probe_set), Arc::clone(game));
        let weak = engine.downgrade();
        let listener = move |name: &str, payload: &Value| {
            if let Some(engine) = weak.upgrade() {
                lock(&probe_set).record_event(name, payload, &game, &engine);
            }
        };
        engine.events().on_any(listener).detach();
    }

    fn before_line(&mut self, engine: &Achievements, line: u64) {
        let (Some(definition), Some(now)) = (engine.definition(self.id), engine.progress(self.id))
        else {
            return;
        };
        if let (Some(name), Some(before)) = (get_period_name(definition.repeat), self.progress)
            && before.ends_at != now.ends_at
        {
            if before.unlocked || before.current > now.current {
                self.period_reset = Some(PeriodReset { name, line });
            }
            let mut probe_set = lock(&self.probe_set);
            (probe_set.is_complete, probe_set.failure, probe_set.failed_attempt) =
                (now.unlocked, None, None);
        }
        self.progress = Some(now);
    }

    fn after_line(&mut self, engine: &Achievements, line: u64) {
        let mut probe_set = lock(&self.probe_set);
        for fired in engine.take_guards_fired(self.id) {
            probe_set.record_guard(fired, line);
        }
        let (Some(definition), Some(now)) = (engine.definition(self.id), engine.progress(self.id))
        else {
            return;
        };
        let before = self.progress.replace(now);
        if !probe_set.matched_probes.is_empty()
            && let Some(reason) = engine.snapshot().disqualification()
        {
            self.disqualified = Some((reason.to_owned(), line));
        }
        let was_active = now.active || before.is_some_and(|before| before.active);
        probe_set.record_uncounted_matches(was_active, line);
        probe_set.is_complete = now.unlocked && definition.repeat != Some(Repeat::Always);
        probe_set.rebuild_probes(definition, engine);
        let is_new_completion = before.is_some_and(|before| now.times > before.times);
        let previous_line = self.unlocked_on_line.filter(|_| !is_new_completion);
        self.unlocked_on_line = now.unlocked.then(|| previous_line.unwrap_or(line));
        if now.current > self.best {
            (self.best, self.best_on_line) = (now.current, line);
        }
    }
}

impl Explainer<'_> {
    fn into_explanation(self, played: &Played) -> Option<Explanation> {
        let ProbeSet { definition, probes, names, closest_gap, failed_attempt, .. } =
            std::mem::take(&mut *lock(&self.probe_set));
        let (definition, snapshot) = (definition?, played.achievements.snapshot());
        let progress = snapshot.progress(self.id)?;
        let trigger = definition.trigger.as_ref();
        let state_rule =
            trigger.filter(|rule| rule.is_state_rule() && rule.unlocked_ids().is_empty());
        let context = CauseContext {
            state_rule: state_rule.map(|rule| describe_state_rule(rule, &definition, &snapshot)),
            stats: Vec::from_iter(collect_stat_ids(trigger, &snapshot)),
            activation: self.describe_activation(&definition, &snapshot),
            repeats: definition
                .repeat
                .map(|repeat| describe_repeat(repeat, progress.times, played.last_day(self.id))),
            period_reset: self.period_reset,
            failed_attempt,
            disqualified: self.disqualified,
        };
        Some(Explanation {
            id: self.id.to_owned(),
            closest_gap,
            trigger: trigger.cloned(),
            progress,
            detail: played.achievements.detail(self.id)?,
            unlocked_on_line: self.unlocked_on_line,
            best: self.best,
            best_on_line: self.best_on_line,
            rules: probes.into_iter().map(|probe| probe.into_tally(&names)).collect(),
            context,
        })
    }

    fn describe_activation(&self, definition: &Definition, snapshot: &Snapshot) -> Option<String> {
        let today = crate::time::to_date(self.game.get_current_day());
        let mut clauses = Vec::new();
        if let Some(Available { from, until }) = &definition.available {
            let from = from.as_ref().map(|day| format!(" from {day}")).unwrap_or_default();
            let until = until.as_ref().map(|day| format!(" until {day}")).unwrap_or_default();
            clauses.push(format!("it is available{from}{until}, and the log ends on {today}"));
        }
        if let Some(rule) = &definition.requires {
            clauses
                .push(format!("it requires {}", describe_state_rule(rule, definition, snapshot)));
        }
        if let Some(pool) = definition.pool.as_ref().and_then(|id| snapshot.pool(id)) {
            let (id, members) = (&pool.definition.id, Vec::from_iter(pool.member_ids()));
            let members = json::to_string(&members);
            clauses
                .push(format!("the pool {id:?} must select it, and on {today} it has {members}"));
        }
        (!clauses.is_empty()).then(|| clauses.join("; "))
    }
}

fn describe_repeat(repeat: Repeat, times: u64, last_day: Option<String>) -> String {
    let frequency = get_period_name(Some(repeat))
        .map_or("without limit".to_owned(), |name| format!("once a {name}"));
    let until = last_day.map_or(String::new(), |day| format!(" This round's last day is {day}."));
    format!("It repeats {frequency}. Completions so far: {times}.{until}")
}

/// Returns the current ids of the stats that `rules` read.
fn collect_stat_ids<'a>(
    rules: impl IntoIterator<Item = &'a Rule>,
    snapshot: &Snapshot,
) -> BTreeSet<String> {
    let mut ids = BTreeSet::new();
    for rule in rules {
        rule.walk(&mut |visit| {
            let stat = visit.rule.stat_id().and_then(|id| snapshot.stat(id));
            ids.extend(stat.map(|stat| stat.definition.id.clone()));
        });
    }
    ids
}

impl ProbeSet {
    /// Rebuilds the probes for `definition`, unless its `trigger` and `requires` are unchanged.
    fn rebuild_probes(&mut self, definition: Arc<Definition>, engine: &Achievements) {
        let is_unchanged = |old: Arc<Definition>| {
            Arc::ptr_eq(&old, &definition)
                || (old.trigger == definition.trigger && old.requires == definition.requires)
        };
        if self.definition.replace(Arc::clone(&definition)).is_some_and(is_unchanged) {
            return;
        }
        (self.probes, self.by_event, self.start_times, self.closest_gap) = Default::default();
        (self.failure, self.failed_attempt) = (None, None);
        if let Some(trigger) = &definition.trigger {
            rules::compile(trigger, &mut |leaf| self.probes.push(RuleProbe::new(&leaf, None)));
        }
        let is_counting = |probe: &RuleProbe| !probe.tally.is_guard;
        self.endpoints =
            self.probes.iter().position(is_counting).zip(self.probes.iter().rposition(is_counting));
        let snapshot = engine.snapshot();
        for id in collect_stat_ids(definition.trigger.iter().chain(&definition.requires), &snapshot)
        {
            let Some(stat) = snapshot.stat(&id) else { continue };
            rules::compile_stat(stat.definition.rule(), &mut |leaf| {
                self.probes.push(RuleProbe::new(&leaf, Some(&id)))
            });
        }
        for (index, probe) in self.probes.iter().enumerate() {
            self.by_event.entry_ref(&probe.tally.event).or_default().push(index);
        }
    }

    fn record_guard(&mut self, fired: GuardFired, line: u64) {
        let (GuardFired::Reset(leaf) | GuardFired::Failed(leaf)) = fired;
        let Some(probe) = self.probes.get_mut(leaf as usize) else { return };
        if fired == GuardFired::Reset(leaf) {
            probe.tally.resets.record(line);
            self.failure = None;
        } else {
            probe.tally.failures.record(line);
            // Under a `by`, a later event may belong to another key.
            self.failure = probe.by.is_none().then_some((leaf as usize, line));
        }
    }

    /// Records the matches on `line` that were not counted.
    fn record_uncounted_matches(&mut self, was_active: bool, line: u64) {
        for index in std::mem::take(&mut self.matched_probes) {
            if self.probes[index].tally.stat.is_some() {
                // A stat counts even while the achievement is inactive or failed.
                continue;
            }
            if !was_active {
                self.probes[index].tally.while_inactive.record(line);
            } else if let Some((guard, failed_on_line)) = self.failure
                && self.find_last_guarded_probe(guard) == Some(index)
            {
                self.failed_attempt = Some(FailedAttempt {
                    guard_index: guard,
                    failed_on_line,
                    rule_index: index,
                    ignored_on_line: line,
                });
            }
        }
    }

    /// Returns the index of the last non-guard probe in the rule guarded by probe `guard`.
    fn find_last_guarded_probe(&self, guard: usize) -> Option<usize> {
        let guarded = self.probes[guard].tally.part.as_ref()?;
        self.probes.iter().rposition(|RuleProbe { tally, .. }| {
            !tally.is_guard && tally.part.as_ref().is_some_and(|part| part.starts_with(guarded))
        })
    }

    fn record_event(
        &mut self,
        name: &str,
        payload: &Value,
        game: &FakeGame,
        engine: &Achievements,
    ) {
        self.names.add(name);
        let Some(probes) = self.by_event.get(name).filter(|_| !self.is_complete) else { return };
        let now = game.play_time();
        let mut started_key = None;
        for &index in probes {
            let probe = &mut self.probes[index];
            let Some(ProbeMatch { key }) = probe.evaluate_event(
                payload,
                &|c| game.get_condition_result(c),
                &engine.player(),
                &mut self.fields,
            ) else {
                continue;
            };
            if !probe.tally.is_guard {
                self.matched_probes.insert(index);
            }
            let Some((first, last)) = self.endpoints else { continue };
            if index == last
                && let Some(start_time) = self.start_times.get(&key)
            {
                let gap = now.saturating_sub(*start_time);
                self.closest_gap = Some(self.closest_gap.map_or(gap, |closest| closest.min(gap)));
            }
            if index == first {
                started_key = Some(key);
            }
        }
        if self.start_times.len() > limits::KEYS {
            self.start_times.clear();
        }
        if let Some(key) = started_key {
            self.start_times.insert(key, now);
        }
    }
}

/// Formats `rule` and its current value, as in `the stat "kills" to be at least 5 (it is 3)`. It is
/// in the trigger or the `requires` of `owner`.
fn describe_state_rule(rule: &Rule, owner: &Definition, snapshot: &Snapshot) -> String {
    let target = rule.target();
    match rule.kind() {
        RuleVariant::Stat { id, key, at_most } => {
            let key_suffix = key.map_or(String::new(), |key| format!(" for {key}"));
            let bound =
                at_most.map_or(format!("at least {target}"), |limit| format!("at most {limit}"));
            let value = describe_stat_value(id, key, snapshot);
            format!("the stat {id:?}{key_suffix} to be {bound} ({value})")
        }
        RuleVariant::Points => format!("{target} points (there are {})", snapshot.totals().points),
        RuleVariant::Parts(parts) => {
            let parts =
                Vec::from_iter(parts.iter().map(|part| describe_state_rule(part, owner, snapshot)));
            let required_count =
                if rule.all.is_some() { "all".to_owned() } else { target.to_string() };
            format!("{required_count} of [{}]", parts.join("; "))
        }
        _ if let Some(selector) = rule.selector().cloned() => {
            let owner = snapshot.catalog.get_index(&owner.id).unwrap_or_default();
            let usage = SelectorUse { selector, owner, is_reveal: false };
            let (selector, selected) = (&usage.selector, snapshot.list_selected(&usage));
            if selected.is_empty() {
                return format!("the unlocks of {selector}, which selects no achievement");
            }
            let locked = selected.iter().filter(|index| !snapshot.is_unlocked_at(**index));
            let locked = json::to_string(&Vec::from_iter(locked.map(|i| snapshot.get_id(*i))));
            let count = rule.count.map_or(selected.len() as f64, |count| count.0);
            format!(
                "{count} of the {} unlocks of {selector} (still locked: {locked})",
                selected.len()
            )
        }
        _ => {
            let ids = rule.unlocked_ids();
            let locked = Vec::from_iter(ids.iter().filter(|id| !snapshot.is_unlocked(id)));
            format!(
                "{target} of {} unlocks (still locked: {})",
                ids.len(),
                json::to_string(&locked)
            )
        }
    }
}

fn describe_stat_value(id: &str, key: Option<&Value>, snapshot: &Snapshot) -> String {
    let Some(stat) = snapshot.stat(id) else { return "it is not defined".to_owned() };
    let keys = if key.is_some() { stat.keys() } else { Vec::new() };
    match key {
        Some(key) if !keys.is_empty() && keys.iter().all(|(other, _)| other != key) => {
            let candidates = keys.iter().filter_map(|(other, _)| other.as_str());
            let hint = key.as_str().map(|key| suggest_closest(key, candidates));
            format!("it has no such key{}", hint.unwrap_or_default())
        }
        _ => match key.map_or(stat.value, |key| stat.key(key.clone())) {
            Some(value) => format!("it is {value}"),
            None => "it has no value yet".to_owned(),
        },
    }
}

/// Returns "day", "week", "month" or "year", or `None` if `repeat` is not periodic.
fn get_period_name(repeat: Option<Repeat>) -> Option<&'static str> {
    match repeat? {
        Repeat::Always => None,
        Repeat::Daily => Some("day"),
        Repeat::Weekly => Some("week"),
        Repeat::Monthly => Some("month"),
        Repeat::Yearly => Some("year"),
    }
}
