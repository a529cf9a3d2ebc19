//! Evaluates one event rule against each event of a log, using the engine's `Matcher`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::explanation::{Obstacle, RuleTally};
use crate::catalog::{Matcher, Operand, Rejection};
use crate::definition::{LocationSegment, Measure, Test};
use crate::events::EventEnvelope;
use crate::payload::{Field, Fields, Paths, Scalar, ScalarList};
use crate::rules::Leaf;
use crate::state::Player;
use crate::tools::types::{Vocabulary, describe_field, format_suggestion};
use crate::util::json;
use crate::{Condition, Rule};

/// Matches events against one rule, and counts the rejections by reason.
pub(super) struct RuleProbe {
    rule: Rule,
    pub by: Option<String>,
    paths: Paths,
    matcher: Matcher,
    obstacles: BTreeMap<Rejection, Obstacle>,
    pub tally: RuleTally,
}

/// An event that matched a probe's rule.
pub(super) struct ProbeMatch {
    /// The event's `by` key, if the rule has a `by`.
    pub key: Option<Scalar>,
}

impl RuleProbe {
    /// `stat` is the id of the stat that contains `leaf`, or `None` for a leaf of the trigger.
    pub fn new(leaf: &Leaf<'_, '_>, stat: Option<&str>) -> Self {
        let Leaf { event, rule, by, location, .. } = leaf;
        let (mut paths, steps) = (Paths::default(), location.steps());
        let guard_depth = steps.guards();
        let part = (steps.0.iter().take_while(|step| !step.enters_guard())).filter_map(|step| {
            if let LocationSegment::Index(index) = step { Some(*index) } else { None }
        });
        Self {
            matcher: Matcher::new(leaf, None, &mut paths),
            paths,
            rule: (*rule).clone(),
            by: by.map(str::to_owned),
            obstacles: BTreeMap::new(),
            tally: RuleTally {
                field: steps.to_string(),
                is_guard: guard_depth > 0,
                event: (*event).to_owned(),
                stat: stat.map(str::to_owned),
                part: (guard_depth < 2 && stat.is_none()).then(|| part.collect()),
                ..RuleTally::default()
            },
        }
    }

    /// Evaluates `payload` and updates the tally. Returns `None` if it does not match.
    pub fn evaluate_event(
        &mut self,
        payload: &Value,
        get_condition_result: &dyn Fn(&Condition) -> Option<bool>,
        player: &Player,
        fields: &mut Fields,
    ) -> Option<ProbeMatch> {
        self.tally.seen += 1;
        EventEnvelope::named("", payload).capture(&self.paths, fields).ok()?;
        let mut scalars = ScalarList::default();
        let match_result = self.matcher.evaluate(fields, player, &mut scalars);
        let result =
            match_result.and_then(|_| self.matcher.evaluate_conditions(get_condition_result));
        let Err(rejection) = result else {
            self.tally.matched += 1;
            let key = self.by.is_some().then(|| scalars.get(0).into_owned());
            return Some(ProbeMatch { key });
        };
        if let Some(obstacle) = self.obstacles.get_mut(&rejection) {
            obstacle.events += 1;
        } else {
            let obstacle =
                self.create_obstacle(rejection, payload, get_condition_result, player, fields);
            self.obstacles.insert(rejection, obstacle);
        }
        None
    }

    fn create_obstacle(
        &self,
        rejection: Rejection,
        payload: &Value,
        get_condition_result: &dyn Fn(&Condition) -> Option<bool>,
        player: &Player,
        fields: &Fields,
    ) -> Obstacle {
        let (path, operand, needs) = match rejection {
            Rejection::Test(index) => {
                let (path, operator) =
                    self.rule.operators().nth(index).expect("one test per operator");
                let test = json::to_string(&Test(vec![operator.clone()]));
                (Some(path), Some(&self.matcher.tests[index].field), format!("to be {test}"))
            }
            Rejection::NoKey => {
                (self.by.as_deref(), self.matcher.by.as_ref(), "to key \"by\" on".into())
            }
            Rejection::NothingToMeasure => {
                let needs = match self.rule.measure() {
                    Measure::Distinct(_) => "to hold a value to collect",
                    Measure::Streak(_) => "to be a whole number",
                    Measure::Sum(_) => "to be a number above 0",
                    Measure::Max(_) if self.tally.stat.is_none() => "to be a number above 0",
                    _ => "to be a number",
                };
                (self.rule.measure().path(), self.matcher.get_measured_operand(), needs.into())
            }
            Rejection::Condition(index) => {
                let condition = &self.rule.conditions[index];
                let needs =
                    format!("the condition {:?} to be {}", condition.kind, !condition.negate);
                let result = get_condition_result(condition);
                let sample = result.map_or("no answer from the log".into(), |r| r.to_string());
                return Obstacle { needs, events: 1, sample };
            }
        };
        let path = path.unwrap_or_default();
        let field = operand.map_or(Field::Missing, |operand| operand.read(fields, player));
        let mut sample = describe_field(field);
        if operand.is_some_and(Operand::is_formula) {
            // A formula has no single path to suggest a replacement for.
        } else if !payload.is_object() && matches!(field, Field::Missing) {
            sample = "a payload with no named fields".to_owned();
        } else if field.scalars().next().is_none() {
            let mut paths = Vocabulary::default();
            paths.add_paths(payload, &mut String::new());
            sample += &format_suggestion(paths.suggest(path).filter(|_| !paths.contains(path)));
        }
        Obstacle { needs: format!("{path:?} {needs}"), events: 1, sample }
    }

    pub fn into_tally(self, names: &Vocabulary) -> RuleTally {
        let mut obstacles = Vec::from_iter(self.obstacles.into_values());
        obstacles.sort_by_key(|obstacle| std::cmp::Reverse(obstacle.events));
        let similar_event =
            (self.tally.seen == 0).then(|| names.suggest(&self.tally.event)).flatten();
        RuleTally { obstacles, similar_event: similar_event.map(str::to_owned), ..self.tally }
    }
}
