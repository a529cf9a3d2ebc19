//! A naive reference model of the rules, stats and calendar in `docs`: every rule handles and
//! stores every event, and every state rule is re-evaluated each time.

mod dates;
mod file;
mod reading;
mod rules;
mod selectors;
mod stats;
mod values;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use laurels::{Value, json};

pub use self::dates::DAY;
use self::dates::get_period;
pub use self::reading::Progress;
use self::reading::{get_target, is_state_rule};
use self::rules::State;
use self::stats::Stat;
pub use self::values::to_key;
use self::values::{Event, get_measure};

#[derive(Clone, Default)]
pub struct Model {
    /// The achievements with their selectors, which are lists in `definitions`.
    unresolved_definitions: Rc<Vec<Value>>,
    definitions: Rc<Vec<Value>>,
    selected_members: Vec<String>,
    stat_ids: Vec<String>,
    /// By id, also of the achievements that a patch has removed.
    states: BTreeMap<String, State>,
    /// By id, also of the stats that a patch has removed.
    stats: BTreeMap<String, Stat>,
    /// The `previous:` values of the last event.
    previous_stats: BTreeMap<String, Option<f64>>,
    /// The scope that each achievement had when it was last defined.
    scopes: BTreeMap<String, Value>,
    /// Each completion's id and time, in order.
    completions: Vec<(String, u64)>,
    /// The achievements with a state rule that have been reset, each with the number that it read.
    baselines: BTreeMap<String, f64>,
    /// The tiers that this launch has reset.
    reset_tiers: BTreeSet<String>,
    unannounced: VecDeque<String>,
    pub announced: Vec<String>,
    now: u64,
}

fn get_id(definition: &Value) -> &str {
    definition["id"].as_str().unwrap()
}

/// The operations that a game calls.
impl Model {
    pub fn new(file: &Value) -> Self {
        let mut model = Self::default();
        model.patch(file);
        model
    }

    /// Moves the clock forwards while the game runs.
    pub fn wait_until(&mut self, now: u64) {
        self.advance_calendar(now);
        self.process_unlocks();
    }

    /// Sets what the pools have selected. The model does not know how they choose.
    pub fn select_members(&mut self, ids: Vec<String>) {
        self.definitions = selectors::resolve_selectors(&self.unresolved_definitions, &ids).into();
        self.selected_members = ids;
    }

    pub fn batch(&mut self, events: &[(&str, Value)]) {
        for (name, payload) in events {
            self.handle_event(name, payload);
        }
        self.process_unlocks();
    }

    pub fn unlock(&mut self, id: &str) -> bool {
        let can_complete = self.is_open(id) && !self.is_unselected(id);
        if can_complete {
            self.complete(id);
        }
        self.process_unlocks();
        can_complete
    }

    pub fn advance(&mut self, id: &str, amount: f64) {
        if self.is_open(id) && self.is_active(self.get_definition(id)) {
            self.get_state_mut(id).add(amount);
        }
        self.process_unlocks();
    }

    pub fn reset(&mut self, id: &str) {
        *self.get_state_mut(id) = State::default();
        self.completions.retain(|(other, _)| other != id);
        let rule = self.get_definition(id)["trigger"].clone();
        if is_state_rule(&rule) {
            self.baselines.insert(id.into(), self.read_stat(&rule).unwrap_or(0.0));
        }
        self.update_state_rules();
        let Some(stat) = rule["stat"].as_str().filter(|stat| stat.contains('{')) else { return };
        self.reset_tiers.insert(id.into());
        let reads_stat = |definition: &&Value| {
            let rules =
                ["trigger", "requires", "revealWhen"].map(|key| definition[key].to_string());
            rules.iter().any(|rule| rule.contains(&format!(r#""stat":"{stat}""#)))
        };
        let tiers = Vec::from_iter(self.definitions.iter().filter(reads_stat).map(get_id));
        if tiers.iter().all(|id| self.reset_tiers.contains(*id) || self.baselines.contains_key(*id))
        {
            self.reset_tiers.retain(|id| !tiers.contains(&id.as_str()));
            self.reset_stat(stat);
        }
    }

    pub fn reset_stat(&mut self, id: &str) {
        self.get_stat_mut(id).clear();
        self.process_unlocks();
    }

    /// Clears the per-launch state, as a new engine or a new list does.
    pub fn clear_reset_tiers(&mut self) {
        self.reset_tiers.clear();
    }

    /// Saves, and loads that save at the time `now`.
    pub fn relaunch(&mut self, now: u64) {
        for (id, state) in &mut self.states {
            if self.scopes[id] == "session" {
                *state = State::default();
            }
        }
        for stat in self.stats.values_mut().filter(|stat| stat.definition["scope"] == "session") {
            stat.clear();
        }
        self.wait_until(now);
    }

    /// Replaces the definitions. Of an event rule, only the `count` may have changed.
    pub fn patch(&mut self, file: &Value) {
        let (stats, definitions) = file::expand(file);
        self.stat_ids = stats.iter().map(|stat| get_id(stat).to_owned()).collect();
        for stat in &stats {
            self.get_stat_mut(get_id(stat)).redefine(stat);
        }
        for definition in &definitions {
            self.states.entry(get_id(definition).into()).or_default();
            self.scopes.insert(get_id(definition).into(), definition["scope"].clone());
        }
        self.unresolved_definitions = Rc::new(definitions);
        self.select_members(self.selected_members.clone());
        self.wait_until(self.now);
    }

    /// Restores the slot-scoped progress from `slot`, an earlier copy of the model.
    pub fn restore_slot(&mut self, slot: &Self) {
        for (id, _) in self.scopes.clone().iter().filter(|(_, scope)| *scope == "slot") {
            let get_period = |time| get_period(self.get_definition(id), time);
            let saved =
                slot.states.get(id).filter(|_| get_period(slot.now) == get_period(self.now));
            if self.is_open(id) || self.get_definition(id).is_null() {
                *self.get_state_mut(id) = saved.cloned().unwrap_or_default();
            }
        }
        for (id, stat) in self.stats.iter_mut().filter(|(_, s)| s.definition["scope"] == "slot") {
            let mut saved = slot.stats.get(id).cloned().unwrap_or_default();
            saved.redefine(&stat.definition);
            *stat = saved;
        }
        self.wait_until(self.now);
    }
}

impl Model {
    fn get_state_mut(&mut self, id: &str) -> &mut State {
        self.states.get_mut(id).unwrap()
    }

    fn get_stat_mut(&mut self, id: &str) -> &mut Stat {
        self.stats.entry(id.to_owned()).or_default()
    }

    /// Ends the periods and streaks that are over at the time `now`.
    fn advance_calendar(&mut self, now: u64) {
        let before = std::mem::replace(&mut self.now, now);
        let variables = self.get_variables();
        for id in self.stat_ids.clone() {
            self.get_stat_mut(&id).expire_streak(&variables);
        }
        for definition in Rc::clone(&self.definitions).iter() {
            let id = get_id(definition);
            if get_period(definition, before) != get_period(definition, now) {
                *self.get_state_mut(id) = State::default();
                self.baselines.remove(id);
            } else if self.is_open(id) {
                self.get_state_mut(id).expire_streak(&definition["trigger"], &variables);
            }
        }
    }

    fn handle_event(&mut self, name: &str, payload: &Value) {
        let event = Event { name, payload, variables: &Value::Null, now: self.now, counts: true };
        let get_value = |id: &String| (format!("previous:{id}"), self.stats[id].value(None));
        self.previous_stats = self.stat_ids.iter().map(get_value).collect();
        for id in self.stat_ids.clone() {
            let variables = self.get_variables();
            self.get_stat_mut(&id).handle_guard_event(&Event { variables: &variables, ..event });
            self.update_state_rules();
            let variables = self.get_variables();
            self.get_stat_mut(&id).count(&Event { variables: &variables, ..event });
            self.update_state_rules();
        }
        let variables = self.get_variables();
        let announced = payload["achievementId"].as_str().map(|id| self.get_definition(id));
        let is_repeat_announcement =
            announced.is_some_and(|definition| definition["repeat"] == "always");
        for definition in Rc::clone(&self.definitions).iter() {
            let (id, rule) = (get_id(definition), &definition["trigger"]);
            let ignores_event = (is_repeat_announcement && definition["repeat"] == "always")
                || self.is_unselected(id);
            if self.is_open(id) && !is_state_rule(rule) && !ignores_event {
                let counts = self.is_active(definition);
                self.get_state_mut(id)
                    .handle_event(rule, &Event { variables: &variables, counts, ..event });
            }
        }
        self.unlock_satisfied();
    }

    /// Lowers each baseline of a sum to that sum, and drops any other that no longer blocks.
    fn update_state_rules(&mut self) {
        for (id, baseline) in self.baselines.clone() {
            let rule = &self.get_definition(&id)["trigger"];
            if rule.is_null() {
                continue;
            }
            let value = self.read_stat(rule);
            let is_record =
                matches!(self.get_stat_measure(rule), Some("maxOf" | "minOf" | "latest"));
            let next = match self.read_sum(rule) {
                Some(sum) => (sum.min(baseline) > 0.0).then(|| sum.min(baseline)),
                None => (self.is_satisfied(rule) && !(is_record && value != Some(baseline)))
                    .then_some(baseline),
            };
            self.baselines.remove(&id);
            self.baselines.extend(next.map(|baseline| (id, baseline)));
        }
    }

    fn list_satisfied(&self) -> Vec<Value> {
        let is_met = |definition: &&Value| {
            let (id, rule) = (get_id(definition), &definition["trigger"]);
            self.is_open(id)
                && !self.is_unselected(id)
                && match is_state_rule(rule) {
                    true => self.is_active(definition) && self.is_satisfied(rule),
                    false => self.states[id].is_met(rule),
                }
                && self
                    .get_progress_since_reset(id)
                    .is_none_or(|current| current >= get_target(rule))
        };
        self.definitions.iter().filter(is_met).cloned().collect()
    }

    fn unlock_satisfied(&mut self) {
        loop {
            self.update_state_rules();
            let pass = self.list_satisfied();
            if pass.is_empty() {
                return;
            }
            for definition in pass {
                self.earn(&definition);
            }
        }
    }

    fn earn(&mut self, definition: &Value) {
        let (id, rule) = (get_id(definition), &definition["trigger"]);
        if definition["repeat"] != "always" {
            return self.complete(id);
        }
        let is_sum = get_measure(rule).is_none_or(|(measure, _)| measure == "amountFrom");
        let keeps_surplus = is_sum && rules::get_parts(rule).is_empty() && rule.get("by").is_none();
        let mut left =
            if keeps_surplus { self.states[id].get_current(rule) } else { get_target(rule) };
        while left >= get_target(rule) {
            left -= get_target(rule);
            self.complete(id);
        }
        *self.get_state_mut(id) = State::default();
        if left > 0.0 {
            self.get_state_mut(id).add(left);
        }
    }

    fn complete(&mut self, id: &str) {
        self.baselines.remove(id);
        self.reset_tiers.remove(id);
        self.completions.push((id.to_owned(), self.now));
        self.unannounced.push_back(id.to_owned());
    }

    fn process_unlocks(&mut self) {
        self.unlock_satisfied();
        while let Some(id) = self.unannounced.pop_front() {
            self.handle_event("achievement:unlocked", &json!({ "achievementId": id }));
            self.announced.push(id);
        }
    }
}
