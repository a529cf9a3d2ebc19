//! Rules that are made of events.

use std::collections::BTreeMap;

use laurels::{Value, json};

use super::values::{Event, aggregate, is_streak_expired, to_key};

#[derive(Clone, Default)]
pub struct State {
    failed: bool,
    guards: [Option<Box<State>>; 2],
    keys: BTreeMap<String, State>,
    parts: Vec<State>,
    /// Each entry is a timestamp, and an amount or member.
    counted: Vec<(u64, Value)>,
    done: usize,
    attempts: Vec<(u64, State)>,
}

pub fn get_parts(rule: &Value) -> &[Value] {
    ["all", "any", "sequence"]
        .iter()
        .find_map(|kind| rule[kind].as_array())
        .map_or(&[], Vec::as_slice)
}

pub fn get_target(rule: &Value) -> f64 {
    let needed = if rule.get("any").is_some() { 1 } else { get_parts(rule).len().max(1) };
    rule["count"].as_f64().or(rule["manual"].as_f64()).unwrap_or(needed as f64)
}

impl State {
    pub fn get_current(&self, rule: &Value) -> f64 {
        match rule.get("by") {
            Some(_) => self.keys.values().map(|key| key.get_own_current(rule)).fold(0.0, f64::max),
            None => self.get_own_current(rule),
        }
    }

    fn get_own_current(&self, rule: &Value) -> f64 {
        if rule.get("sequence").is_some() {
            self.attempts.iter().map(|(_, attempt)| attempt.done).fold(self.done, usize::max) as f64
        } else if !get_parts(rule).is_empty() {
            self.parts.iter().zip(get_parts(rule)).filter(|(part, rule)| part.is_met(rule)).count()
                as f64
        } else {
            aggregate(rule, self.counted.iter().map(|(_, item)| item)).unwrap_or(0.0).max(0.0)
        }
    }

    pub fn is_met(&self, rule: &Value) -> bool {
        !self.failed && self.get_current(rule) >= get_target(rule)
    }

    pub fn has_failed(&self, rule: &Value) -> bool {
        if self.failed
            || self.is_met(rule)
            || rule.get("by").is_some()
            || rule.get("within").is_some()
        {
            return self.failed;
        }
        if rule.get("sequence").is_some() {
            return self
                .parts
                .first()
                .is_some_and(|step| step.has_failed(&get_parts(rule)[self.done]));
        }
        let lost = self
            .parts
            .iter()
            .zip(get_parts(rule))
            .filter(|(part, rule)| part.has_failed(rule))
            .count();
        lost > 0 && ((get_parts(rule).len() - lost) as f64) < get_target(rule)
    }

    fn guard_fires(&mut self, which: usize, guard: Option<&Value>, event: &Event) -> bool {
        let Some(guard) = guard else { return false };
        let state = self.guards[which].get_or_insert_default();
        state.handle_event(guard, &Event { counts: true, ..*event });
        state.is_met(guard)
    }

    pub fn handle_event(&mut self, rule: &Value, event: &Event) {
        if self.guard_fires(0, rule.get("resetOn"), event) {
            *self = Self::default();
        }
        if self.failed || self.is_met(rule) {
            return;
        }
        self.failed = self.guard_fires(1, rule.get("failOn"), event);
        match rule["by"].as_str() {
            _ if self.failed => {}
            None => self.count(rule, event),
            Some(path) => {
                if let Some(key) = to_key(&event.read_field(path)) {
                    self.keys.entry(key).or_default().count(rule, event);
                }
            }
        }
    }

    fn count(&mut self, rule: &Value, event: &Event) {
        let alive =
            |then: u64| rule["within"].as_u64().is_none_or(|within| event.now - then <= within);
        if rule.get("sequence").is_some() {
            self.attempts.retain(|(began, _)| alive(*began));
            self.attempts.iter_mut().for_each(|(_, attempt)| attempt.step(rule, event));
            self.step(rule, event);
            if rule.get("within").is_some() && self.done == 1 {
                self.done = 0;
                self.attempts.push((event.now, Self { done: 1, ..Self::default() }));
            }
            return;
        }
        self.parts.resize_with(get_parts(rule).len(), Self::default);
        self.parts
            .iter_mut()
            .zip(get_parts(rule))
            .for_each(|(part, rule)| part.handle_event(rule, event));

        let new = event.extract_values(rule);
        if event.counts && !new.is_empty() {
            self.counted.retain(|(then, _)| alive(*then));
            self.counted.extend(new.into_iter().map(|value| (event.now, value)));
        }
    }

    /// Adds to a count, a sum or a `manual` rule.
    pub fn add(&mut self, amount: f64) {
        self.counted.push((0, json!(amount)));
    }

    /// Ends a streak of days, weeks or months that today can no longer continue.
    pub fn expire_streak(&mut self, rule: &Value, variables: &Value) {
        if is_streak_expired(rule, self.counted.last().map(|(_, number)| number), variables) {
            self.counted.clear();
        }
    }

    fn step(&mut self, rule: &Value, event: &Event) {
        let step = &get_parts(rule)[self.done];
        self.parts.resize_with(1, Self::default);
        self.parts[0].handle_event(step, event);
        if self.parts[0].is_met(step) {
            (self.done, self.parts) = (self.done + 1, Vec::new());
        }
    }
}
