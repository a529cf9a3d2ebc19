//! Values derived from the model's state: state rules, progress and totals.

use std::collections::BTreeMap;

use laurels::{Value, json};

use super::dates::{get_calendar_values, get_period, is_available};
use super::rules::{self, get_parts};
use super::values::{get_measure, to_key};
use super::{Model, get_id};

/// The fields of `laurels::Progress` that the model knows.
#[derive(Debug, PartialEq)]
pub struct Progress {
    /// `None` if a timed sequence makes it depend on the time of the last evaluation.
    pub current: Option<f64>,
    pub target: f64,
    pub unlocked_at: Option<u64>,
    pub failed: bool,
    pub times: u64,
    pub active: bool,
    pub concealed: bool,
}

pub fn is_state_rule(rule: &Value) -> bool {
    ["stat", "points", "unlocked"].iter().any(|kind| rule.get(kind).is_some())
        || get_parts(rule).first().is_some_and(is_state_rule)
}

pub fn get_target(rule: &Value) -> f64 {
    let listed = rule["unlocked"].as_array().map(|ids| ids.len().max(1) as f64);
    let given = rule["count"].as_f64().or(rule["points"].as_f64());
    given.or(listed).unwrap_or_else(|| rules::get_target(rule))
}

impl Model {
    pub fn ids(&self) -> Vec<&str> {
        self.definitions.iter().map(get_id).collect()
    }

    /// In the order of their unlocks. It is for lists without repeats.
    pub fn unlocked_ids(&self) -> Vec<&str> {
        self.completions.iter().map(|(id, _)| id.as_str()).collect()
    }

    /// Each stat's id, value and keys.
    pub fn stats(&self) -> Vec<(String, Option<f64>, BTreeMap<String, f64>)> {
        let row = |id: &String| (id.clone(), self.stats[id].value(None), self.stats[id].keys());
        self.stat_ids.iter().map(row).collect()
    }

    /// Returns `[unlocked count, total count, unlocked points, total points]`.
    pub fn totals(&self) -> [u64; 4] {
        let all = self.definitions.iter().filter(|d| get_period(d, self.now).is_none());
        let unlocked = all.clone().filter(|d| self.unlocked_at(get_id(d)).is_some());
        let points = |definition: &Value| definition["points"].as_u64().unwrap_or(0);
        let counts = [unlocked.clone().count(), all.clone().count()].map(|count| count as u64);
        [counts[0], counts[1], unlocked.map(points).sum(), all.map(points).sum()]
    }

    pub fn progress(&self, id: &str) -> Progress {
        let definition = self.get_definition(id);
        let (rule, state, is_open) = (&definition["trigger"], &self.states[id], self.is_open(id));
        let current = match is_state_rule(rule) {
            true if is_open || rule.get("unlocked").is_some() => self.get_current(rule),
            true => get_target(rule),
            false => state.get_current(rule),
        };
        let current = self.get_progress_since_reset(id).unwrap_or(current);
        let current = if is_open { current } else { current.max(get_target(rule)) };
        let is_timed_sequence = rule.get("sequence").is_some() && rule.get("within").is_some();
        let is_revealed = definition.get("revealWhen").is_none_or(|rule| self.is_satisfied(rule));
        Progress {
            current: (!is_open || !is_timed_sequence).then_some(current),
            target: get_target(rule),
            unlocked_at: self.unlocked_at(id),
            failed: is_open && state.has_failed(rule),
            times: self.completions.iter().filter(|(other, _)| other == id).count() as u64,
            active: self.is_active(definition),
            concealed: (!is_revealed && self.unlocked_at(id).is_none()) || self.is_unselected(id),
        }
    }

    /// Null if the id is not defined at present.
    pub(super) fn get_definition(&self, id: &str) -> &Value {
        self.definitions.iter().find(|d| get_id(d) == id).unwrap_or(&Value::Null)
    }

    pub(super) fn unlocked_at(&self, id: &str) -> Option<u64> {
        let get_period = |time| get_period(self.get_definition(id), time);
        let mut times = self.completions.iter().filter(|(other, _)| other == id).map(|(_, at)| *at);
        times.find(|at| get_period(*at) == get_period(self.now))
    }

    pub fn is_open(&self, id: &str) -> bool {
        self.unlocked_at(id).is_none() || self.get_definition(id)["repeat"] == "always"
    }

    pub(super) fn is_unselected(&self, id: &str) -> bool {
        self.get_definition(id)["pool"].is_string() && self.selected_members.iter().all(|s| s != id)
    }

    pub(super) fn is_active(&self, definition: &Value) -> bool {
        is_available(definition, self.now)
            && !self.is_unselected(get_id(definition))
            && definition.get("requires").is_none_or(|rule| self.is_satisfied(rule))
    }

    /// The `stat:`, `previous:` and `calendar:` values.
    pub(super) fn get_variables(&self) -> Value {
        let mut variables = get_calendar_values(self.now);
        for id in &self.stat_ids {
            variables[format!("stat:{id}")] = json!(self.stats[id].value(None));
        }
        self.previous_stats.iter().for_each(|(name, value)| variables[name] = json!(value));
        variables
    }

    pub(super) fn is_satisfied(&self, rule: &Value) -> bool {
        self.get_current(rule) >= get_target(rule)
    }

    pub(super) fn read_stat(&self, rule: &Value) -> Option<f64> {
        self.stats[rule["stat"].as_str()?].value(to_key(&rule["key"]).as_ref())
    }

    fn get_current(&self, rule: &Value) -> f64 {
        if let Some(limit) = rule["atMost"].as_f64() {
            f64::from(self.read_stat(rule).is_some_and(|value| value <= limit))
        } else if rule.get("stat").is_some() {
            self.read_stat(rule).unwrap_or(0.0).max(0.0)
        } else if rule.get("points").is_some() {
            self.totals()[2] as f64
        } else if let Some(ids) = rule["unlocked"].as_array() {
            ids.iter().filter_map(|id| self.unlocked_at(id.as_str().unwrap())).count() as f64
        } else {
            get_parts(rule).iter().filter(|part| self.is_satisfied(part)).count() as f64
        }
    }

    /// Returns the measure of the stat that `rule` reads, which is `"amountFrom"` for a count too.
    pub(super) fn get_stat_measure(&self, rule: &Value) -> Option<&str> {
        let definition = &self.stats[rule["stat"].as_str()?].definition;
        Some(get_measure(definition).map_or("amountFrom", |(measure, _)| measure))
    }

    /// Returns the count or sum that `rule` needs to reach its target.
    pub(super) fn read_sum(&self, rule: &Value) -> Option<f64> {
        let is_sum = self.get_stat_measure(rule)? == "amountFrom" && rule.get("atMost").is_none();
        self.read_stat(rule).filter(|_| is_sum)
    }

    pub(super) fn get_progress_since_reset(&self, id: &str) -> Option<f64> {
        let baseline = self.baselines.get(id)?;
        Some(self.read_sum(&self.get_definition(id)["trigger"]).map_or(0.0, |sum| sum - baseline))
    }
}
