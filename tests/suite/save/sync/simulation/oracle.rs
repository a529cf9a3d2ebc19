//! The values that a device must show, given the set of events that have reached it.

use std::collections::BTreeSet;

use laurels::{Achievements, json};

use crate::support::EngineExt;
use crate::support::dates::DAY;

pub const RESETTABLE_IDS: [&str; 6] = ["count", "keyed", "parts", "net", "max", "guarded"];

/// Indices into the log.
pub type EventSet = BTreeSet<usize>;

pub enum EventKind {
    Hit { key: u8, amount: u32 },
    Death,
    Unlock,
    Reset(&'static str),
    Payment(String),
}

pub struct Event {
    pub kind: EventKind,
    /// On its device's clock.
    pub time: u64,
    /// The events that its device had.
    pub observed: EventSet,
}

/// The last-writer-wins registers: two achievements that count every hit, a guarded one and a stat.
const REGISTER_IDS: [&str; 5] = ["slot", "timed", "sequence", "guarded", "latest"];

pub struct Oracle {
    seed: u64,
    log: Vec<Event>,
    /// For each event and register, the timestamp and the value that it wrote.
    writes: Vec<[Option<(u64, u32)>; REGISTER_IDS.len()]>,
}

impl Oracle {
    pub fn new(seed: u64) -> Self {
        Self { seed, log: Vec::new(), writes: Vec::new() }
    }

    pub fn add_event(&mut self, event: Event) -> usize {
        self.writes.push(std::array::from_fn(|register| {
            let last = self.read_register(register, &event.observed);
            let (timestamp, value) = last.unwrap_or_default();
            let value = match (&event.kind, REGISTER_IDS[register]) {
                (EventKind::Hit { amount, .. }, "latest") => *amount,
                (EventKind::Hit { .. }, _) => value + 1,
                (EventKind::Death | EventKind::Reset("guarded"), "guarded") if value > 0 => 0,
                _ => return None,
            };
            Some(((event.time * 1000).max(timestamp + 1), value))
        }));
        self.log.push(event);
        self.log.len() - 1
    }

    /// Records a payment on a device that has `events`, none of which may have paid `key`.
    pub fn add_payment(&mut self, key: String, events: &EventSet) -> usize {
        assert!(
            !self.list_paid_keys(events).contains(&*key),
            "seed {}: {key} is paid again",
            self.seed
        );
        self.add_event(Event { kind: EventKind::Payment(key), time: 0, observed: EventSet::new() })
    }

    pub fn count_payments(&self) -> usize {
        self.list_paid_keys(&(0..self.log.len()).collect()).len()
    }

    fn list_paid_keys(&self, events: &EventSet) -> BTreeSet<&str> {
        let keys = events.iter().filter_map(|index| match &self.log[*index].kind {
            EventKind::Payment(key) => Some(key.as_str()),
            _ => None,
        });
        keys.collect()
    }

    fn read_register(&self, register: usize, events: &EventSet) -> Option<(u64, u32)> {
        // On equal timestamps, a rule takes the state that is further along.
        events.iter().filter_map(|index| self.writes[*index][register]).max()
    }

    /// Returns the key, amount and day of each hit that no reset of `id` has observed, and then
    /// the same of the others.
    fn list_hits(&self, events: &EventSet, id: &str) -> [Vec<(u8, u32, u64)>; 2] {
        let is_reset =
            |event: &&Event| matches!(event.kind, EventKind::Reset(other) if other == id);
        let resets = events.iter().map(|index| &self.log[*index]).filter(is_reset);
        let removed = EventSet::from_iter(resets.flat_map(|reset| reset.observed.iter().copied()));
        [events - &removed, events & &removed].map(|events| {
            let hits = events.iter().filter_map(|index| match self.log[*index] {
                Event { kind: EventKind::Hit { key, amount }, time, .. } => {
                    Some((key, amount, time / DAY))
                }
                _ => None,
            });
            hits.collect()
        })
    }

    pub fn check(&self, engine: &Achievements, events: &EventSet) {
        self.check_counters(engine, events);
        self.check_sets(engine, events);
        self.check_registers(engine, events);
        self.check_completions(engine, events);
    }

    fn check_counters(&self, engine: &Achievements, events: &EventSet) {
        let list = |id| self.list_hits(events, id)[0].clone();
        let sum = |id, key: Option<u8>| {
            list(id)
                .iter()
                .filter(|hit| key.is_none_or(|key| hit.0 == key))
                .map(|hit| f64::from(hit.1))
                .sum::<f64>()
        };
        let best_key =
            (0..3).map(|key| list("keyed").iter().filter(|hit| hit.0 == key).count()).max();
        let snapshot = engine.snapshot();
        let mut checks = vec![
            ("count", engine.get_current("count"), list("count").len() as f64),
            ("keyed", engine.get_current("keyed"), best_key.unwrap() as f64),
            ("parts", engine.detail("parts").unwrap().parts[0].current, list("parts").len() as f64),
            ("sum", engine.stat("sum").unwrap(), sum("sum", None)),
            ("key", snapshot.stat("sum").unwrap().key(1).unwrap(), sum("sum", Some(1))),
            ("net", engine.stat("net").unwrap(), sum("net", None) - 5.0 * list("net").len() as f64),
            ("bounty", engine.get_current("bounty"), sum("bounty", None) % 20.0),
        ];
        // An unpatched device does not know where a patched one has counted.
        if engine.stat("hits").is_some() {
            checks.extend(
                ["moved", "renamed"].map(|id| (id, engine.get_current(id), list(id).len() as f64)),
            );
        }
        for (name, actual, expected) in checks {
            assert_eq!(actual, expected, "seed {}: {name}", self.seed);
        }
    }

    /// An event that repeats a member or misses a record changes nothing, so a concurrent reset of
    /// that member or record may remove it.
    fn check_sets(&self, engine: &Achievements, events: &EventSet) {
        let list_amounts = |id| {
            self.list_hits(events, id).map(|hits| BTreeSet::from_iter(hits.iter().map(|hit| hit.1)))
        };
        let [retained, removed] = list_amounts("parts");
        let members = engine.detail("parts").unwrap().parts[1].members.clone();
        let members =
            BTreeSet::from_iter(members.iter().map(|member| member.as_u64().unwrap() as u32));
        assert!(
            members.is_subset(&retained) && (&retained - &removed).is_subset(&members),
            "seed {}: members",
            self.seed
        );

        let [retained, removed] = list_amounts("max");
        let record = engine.stat("max").map(|record| record as u32);
        let is_exact = retained.last() > removed.last();
        assert!(
            if is_exact {
                record == retained.last().copied()
            } else {
                record.is_none_or(|n| retained.contains(&n))
            },
            "seed {}: max",
            self.seed
        );

        let days = BTreeSet::from_iter(self.list_hits(events, "days")[0].iter().map(|hit| hit.2));
        let runs = Vec::from_iter(
            days.iter()
                .filter(|day| !days.contains(&(**day - 1)))
                .map(|first| (*first..).take_while(|day| days.contains(day)).count() as f64),
        );
        let length = engine.stat("days").unwrap();
        assert!(length == 0.0 || runs.contains(&length), "seed {}: streak", self.seed);
        assert_eq!(
            engine.stat("best"),
            runs.into_iter().reduce(f64::max),
            "seed {}: best streak",
            self.seed
        );
    }

    fn check_registers(&self, engine: &Achievements, events: &EventSet) {
        for (register, id) in REGISTER_IDS.into_iter().enumerate() {
            let actual = match id {
                "latest" => engine.stat(id).unwrap_or(0.0),
                "sequence" => engine.detail(id).unwrap().parts[0].current,
                _ => engine.get_current(id),
            };
            let expected = self.read_register(register, events).map_or(0, |(_, value)| value);
            assert_eq!(actual, f64::from(expected), "seed {}: {id}", self.seed);
        }
    }

    fn check_completions(&self, engine: &Achievements, events: &EventSet) {
        let total: u32 = self.list_hits(events, "bounty")[0].iter().map(|hit| hit.1).sum();
        let has_secret =
            events.iter().any(|index| matches!(self.log[*index].kind, EventKind::Unlock));
        let keys = self.list_paid_keys(events);
        let count_keys = |id: &str| keys.iter().filter(|key| key.starts_with(id)).count() as u64;
        let ids = ["bounty", "tier", "secret", "daily"];
        let expected =
            [(total / 20).into(), (total >= 60).into(), has_secret.into(), count_keys("daily")];
        let times = ids.map(|id| engine.progress(id).unwrap().times);
        let actual =
            json!([times, ids.map(count_keys), engine.stat("completions").unwrap() as u64]);
        assert_eq!(
            actual,
            json!([expected, expected, expected.iter().sum::<u64>()]),
            "seed {}",
            self.seed
        );
    }
}
