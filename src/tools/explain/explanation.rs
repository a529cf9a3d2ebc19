//! The result of `Replay::explain`, and its text format.

use std::fmt;

use serde::Serialize;

use crate::definition::RuleVariant;
use crate::tools::types::format_suggestion;
use crate::util::json::{self, Amount};
use crate::util::text::Escaped;
use crate::{Detail, Progress, Rule};

/// The reason that an achievement did or did not unlock. `Display` formats it as text.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Explanation {
    /// The achievement's id.
    pub id: String,
    /// The progress at the end of the log.
    pub progress: Progress,
    /// The state of the trigger's parts at the end of the log.
    pub detail: Detail,
    /// The log line of the unlock, or 0 if the achievement was initially unlocked. For a repeating
    /// achievement, the line of the latest completion that is still in effect.
    pub unlocked_on_line: Option<u64>,
    /// The maximum `current` during the replay.
    pub best: f64,
    /// The first log line on which `current` reached `best`.
    pub best_on_line: u64,
    /// One tally per event rule: the trigger's, including guards, then those of the stats that it
    /// reads. Events after the unlock are not included.
    pub rules: Vec<RuleTally>,
    /// The minimum interval, in milliseconds, from a match of the first event rule to a later match
    /// of the last.
    pub closest_gap: Option<u64>,
    #[serde(skip)]
    pub(super) trigger: Option<Rule>,
    #[serde(skip)]
    pub(super) context: CauseContext,
}

/// The inputs of [`Explanation::cause`] other than the tallies. The strings are preformatted.
#[derive(Clone, Debug, Default)]
pub(super) struct CauseContext {
    /// The trigger's requirement, if it is a state rule other than an `unlocked` list.
    pub state_rule: Option<String>,
    /// The ids of the stats that the trigger reads.
    pub stats: Vec<String>,
    /// The `available`, `requires` and `pool` conditions, if any.
    pub activation: Option<String>,
    /// The `repeat` schedule, if any.
    pub repeats: Option<String>,
    /// The last period change that cleared the progress or the unlock.
    pub period_reset: Option<PeriodReset>,
    pub failed_attempt: Option<FailedAttempt>,
    /// The reason and the log line of the last match while the player was disqualified.
    pub disqualified: Option<(String, u64)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct PeriodReset {
    /// "day", "week", "month" or "year".
    pub name: &'static str,
    pub line: u64,
}

/// The last attempt whose final event was ignored because a `failOn` had triggered. The indices
/// refer to [`Explanation::rules`].
#[derive(Clone, Copy, Debug)]
pub(super) struct FailedAttempt {
    pub guard_index: usize,
    pub failed_on_line: u64,
    pub rule_index: usize,
    pub ignored_on_line: u64,
}

impl Explanation {
    /// Returns the most likely cause of the final state, as a sentence.
    pub fn cause(&self) -> String {
        match self.unlocked_on_line {
            Some(0) => "it was unlocked from the start".to_owned(),
            Some(line) => format!("it unlocked on line {line}"),
            None => (self.describe_inactivity())
                .or_else(|| self.describe_current_failure())
                .or_else(|| self.describe_unmatched_rule())
                .or_else(|| self.describe_disqualification())
                .or_else(|| self.describe_failed_attempt())
                .or_else(|| self.describe_inactive_matches())
                .or_else(|| self.describe_last_reset())
                .unwrap_or_else(|| self.describe_remaining_work()),
        }
    }

    fn unmet_rules(&self) -> impl Iterator<Item = &RuleTally> {
        self.rules.iter().filter(|rule| self.get_unmet_part(rule).is_some())
    }

    /// Returns the unmet rule whose `tally` was incremented last, and that tally.
    fn find_latest_tally(
        &self,
        tally: fn(&RuleTally) -> GuardTally,
    ) -> Option<(&RuleTally, GuardTally)> {
        let tallies = self.unmet_rules().map(|rule| (rule, tally(rule)));
        tallies.filter(|(_, tally)| tally.times > 0).max_by_key(|(_, tally)| tally.last_line)
    }

    fn describe_inactivity(&self) -> Option<String> {
        let activation = self.context.activation.as_ref().filter(|_| !self.progress.active)?;
        Some(format!("it is not active: {activation}"))
    }

    fn describe_current_failure(&self) -> Option<String> {
        let has_failed = self.progress.failed;
        let is_still_failed =
            |rule| has_failed || self.get_unmet_part(rule).is_some_and(|part| part.failed);
        let Some((rule, failure)) =
            self.find_latest_tally(|rule| rule.failures).filter(|(rule, _)| is_still_failed(rule))
        else {
            return has_failed
                .then(|| "it had failed before the log began, and nothing reset it".to_owned());
        };
        let subject = if has_failed { "it" } else { "a part of it" };
        let (RuleTally { event, field, .. }, line) = (rule, failure.last_line);
        Some(format!("{event:?} failed {subject} on line {line} ({field})"))
    }

    /// Returns the cause if a required rule matched no event.
    fn describe_unmatched_rule(&self) -> Option<String> {
        let is_unmatched = |rule: &&RuleTally| !rule.is_guard && rule.matched == 0;
        let CauseContext { state_rule: Some(requirement), stats, .. } = &self.context else {
            return self.unmet_rules().find(is_unmatched).map(RuleTally::describe_no_match);
        };
        let is_read = |rule: &&RuleTally| rule.stat.as_ref().is_some_and(|id| stats.contains(id));
        let rule = self.rules.iter().filter(is_read).find(is_unmatched)?;
        Some(format!("it needs {requirement}, and {}", rule.describe_no_match()))
    }

    fn describe_disqualification(&self) -> Option<String> {
        let (reason, line) = self.context.disqualified.as_ref()?;
        Some(format!(
            "the player was disqualified ({reason:?}), so events did not count, the last on line {line}"
        ))
    }

    fn describe_failed_attempt(&self) -> Option<String> {
        let FailedAttempt { guard_index, failed_on_line, rule_index, ignored_on_line } =
            self.context.failed_attempt?;
        let (guard, rule) = (self.rules.get(guard_index)?, self.rules.get(rule_index)?);
        self.get_unmet_part(guard)?;
        Some(format!(
            "{:?} failed it on line {failed_on_line} ({}), so the {:?} on line {ignored_on_line} did not count",
            guard.event, guard.field, rule.event
        ))
    }

    fn describe_inactive_matches(&self) -> Option<String> {
        let (rule, GuardTally { times, last_line }) =
            self.find_latest_tally(|rule| rule.while_inactive)?;
        let activation = self.context.activation.as_ref()?;
        Some(format!(
            "{times} of the {:?} events came while it was not active, the last on line {last_line}; {activation}",
            rule.event
        ))
    }

    /// Describes the `resetOn` or period change that last cleared the progress.
    fn describe_last_reset(&self) -> Option<String> {
        let reset = self.find_latest_tally(|rule| rule.resets);
        let is_later =
            |period: &PeriodReset| reset.is_none_or(|(_, reset)| reset.last_line < period.line);
        if let Some(PeriodReset { name, line }) = self.context.period_reset.filter(is_later) {
            return Some(format!("it started over with a new {name} on line {line}"));
        }
        let (RuleTally { event, .. }, GuardTally { last_line, .. }) = reset?;
        Some(format!("{event:?} reset it before it got there, last on line {last_line}"))
    }

    fn describe_remaining_work(&self) -> String {
        if let Some(requirement) = &self.context.state_rule {
            format!("it needs {requirement}")
        } else if self.rules.iter().any(|rule| rule.stat.is_none()) {
            self.describe_insufficient_progress()
        } else if self.detail.missing.is_empty() {
            "no event advances it: only the game's own calls do".to_owned()
        } else {
            format!("it waits for {}", json::to_string(&self.detail.missing))
        }
    }

    /// Returns the part that `rule` is or guards, or `None` if it or an enclosing part is met.
    fn get_unmet_part(&self, rule: &RuleTally) -> Option<&Detail> {
        rule.part.as_ref()?.iter().try_fold(&self.detail, |parent, index| {
            parent.parts.get(*index).filter(|part| !part.met)
        })
    }

    /// Describes why the counted events did not reach the target.
    fn describe_insufficient_progress(&self) -> String {
        let Self { detail, trigger: Some(rule), .. } = self else { return String::new() };
        let mut cause = match (rule.within, rule.kind()) {
            (Some(Amount(within)), _) => {
                let gap =
                    self.closest_gap.map(|gap| format!("; the closest events were {gap} ms apart"));
                let gap = gap.unwrap_or_default();
                format!("not enough happened within its limit of {within} ms{gap}")
            }
            (_, RuleVariant::Sequence(_)) => {
                let step = detail.current + 1.0;
                format!("it waits for step {step}, and events before a step's turn do not count")
            }
            (_, RuleVariant::Parts(_)) => "too few of its parts are met".to_owned(),
            _ if rule.streak_of.is_some() => format!("its longest streak was {}", self.best),
            _ if rule.max_of.is_some() => "no event had a value that reached the target".to_owned(),
            _ => "too few events counted".to_owned(),
        };
        if let (Some(path), Some(key)) = (&rule.by, &detail.key) {
            cause += &format!("; each {path:?} counts by itself, and the best is {key}");
        }
        cause
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Progress { current, target, unlocked, .. } = self.progress;
        let Self { id, best, best_on_line, .. } = self;
        let state = if unlocked { "unlocked" } else { "locked" };
        writeln!(f, "{id:?} is {state}, at {current} of {target}: {}", Escaped(&self.cause()))?;
        if !unlocked && *best > current && *best < target {
            writeln!(f, "It came closest on line {best_on_line}, with {best} of {target}.")?;
        }
        if let Some(repeats) = &self.context.repeats {
            writeln!(f, "{repeats}")?;
        }
        if self.progress.concealed {
            writeln!(f, "It is concealed from the player.")?;
        }
        for rule in &self.rules {
            write!(f, "\n{rule}")?;
        }
        if !self.detail.parts.is_empty() || !self.detail.missing.is_empty() {
            writeln!(f, "\nAt the end:")?;
            write_detail_tree(f, &self.detail, 1)?;
        }
        Ok(())
    }
}

fn write_detail_tree(f: &mut fmt::Formatter<'_>, detail: &Detail, depth: usize) -> fmt::Result {
    write!(f, "{:indent$}{} of {}", "", detail.current, detail.target, indent = 2 * depth)?;
    if let Some(event) = &detail.event {
        write!(f, " {event:?}")?;
    }
    if let Some(stat) = &detail.stat {
        write!(f, " stat {stat:?}")?;
    }
    if let Some(key) = &detail.key {
        write!(f, " for {}", Escaped(&key.to_string()))?;
    }
    if let Some(label) = &detail.label {
        write!(f, " ({})", Escaped(label))?;
    }
    if !detail.missing.is_empty() {
        write!(f, ", missing {}", Escaped(&json::to_string(&detail.missing)))?;
    }
    writeln!(f, "{}", if detail.failed { ", failed" } else { "" })?;
    for part in &detail.parts {
        write_detail_tree(f, part, depth + 1)?;
    }
    Ok(())
}

/// The match statistics of one event rule over a log. `Display` formats them as text.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RuleTally {
    /// The rule's path in the definition, such as `trigger.failOn`. Empty for a stat's root rule.
    pub field: String,
    /// The id of the stat that contains the rule, or `None` for a rule of the trigger.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stat: Option<String>,
    /// Whether the rule is inside a `resetOn` or `failOn`.
    pub is_guard: bool,
    /// The name of the rule's event.
    pub event: String,
    /// The number of events with that name.
    pub seen: u64,
    /// The number of those events that matched.
    pub matched: u64,
    /// The matches that were not counted because the achievement was inactive.
    pub while_inactive: GuardTally,
    /// A similar event name from the log, if `seen` is 0.
    pub similar_event: Option<String>,
    /// The reasons that events did not match, most frequent first.
    pub obstacles: Vec<Obstacle>,
    /// The matches that triggered a `resetOn` which cleared progress.
    pub resets: GuardTally,
    /// The matches that triggered a `failOn`.
    pub failures: GuardTally,
    /// The indices into nested [`Detail::parts`] of this rule, or of the rule that it guards.
    /// `None` for a guard of a guard, and for a rule of a stat.
    #[serde(skip)]
    pub(super) part: Option<Vec<usize>>,
}

/// A test, measure or condition that rejected events.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Obstacle {
    /// A description of the requirement.
    pub needs: String,
    /// The number of rejected events.
    pub events: u64,
    /// A description of the actual value in the first rejected event.
    pub sample: String,
}

/// An occurrence counter, such as for the triggering of a guard.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GuardTally {
    /// The number of occurrences.
    pub times: u64,
    /// The log line of the last occurrence.
    pub last_line: u64,
}

impl RuleTally {
    /// Returns the main reason that no event matched.
    pub(super) fn describe_no_match(&self) -> String {
        let event = &self.event;
        match self.obstacles.first() {
            None => format!(
                "no event is named {event:?}{}",
                format_suggestion(self.similar_event.as_deref())
            ),
            Some(Obstacle { needs, sample, .. }) => {
                format!("no {event:?} event counted: it needs {needs}, and got {sample}")
            }
        }
    }
}

impl GuardTally {
    pub(super) fn record(&mut self, line: u64) {
        self.times += 1;
        self.last_line = line;
    }
}

impl fmt::Display for RuleTally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { field, event, seen, matched, .. } = self;
        if let Some(stat) = &self.stat {
            write!(f, "stat {stat:?}{}", if field.is_empty() { "" } else { ", " })?;
        }
        writeln!(f, "{field}: {event:?}\n  {seen} had this name, and {matched} of them passed")?;
        if let Some(similar) = &self.similar_event {
            writeln!(f, "  the log has {similar:?}")?;
        }
        for Obstacle { needs, events, sample } in &self.obstacles {
            let (needs, sample) = (Escaped(needs), Escaped(sample));
            writeln!(f, "  {events} turned away: it needs {needs}, and got {sample}")?;
        }
        let tallies = [
            ("while not active", self.while_inactive),
            ("resets", self.resets),
            ("failures", self.failures),
        ];
        for (label, GuardTally { times, last_line }) in tallies {
            if times > 0 {
                writeln!(f, "  {label}: {times}, the last on line {last_line}")?;
            }
        }
        Ok(())
    }
}
