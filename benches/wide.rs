//! Every other public path, at one size and at ten times that.
//! `cargo bench --bench wide -- --check [NAME...]`

mod common;

use std::collections::BTreeSet;
use std::hint::black_box;
use std::process::ExitCode;
use std::task::{Context, Poll, Waker};

use common::workload::{self, NEVER, send_all, subscribed};
use common::{Targets, fresh, race};
use laurels::platform::{Platform, PlatformError, PlatformSync, Update};
use laurels::{
    Achievements, Catalog, Definition, Definitions, Effects, Event, Rule, SaveData, Test, Value,
    json,
};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Ping {
    level: u32,
}

impl Event for Ping {
    const NAME: &str = "ping";
}

fn ping() -> Rule {
    Rule::event("ping").count(NEVER)
}

fn defined(size: usize, rule: impl Fn(usize) -> Rule) -> Vec<Definition> {
    (0..size)
        .map(|number| {
            Definition::new(number.to_string()).trigger(rule(number)).reward("gold", json!({}))
        })
        .collect()
}

fn engine(size: usize, rule: impl Fn(usize) -> Rule) -> Achievements {
    subscribed(Achievements::builder().definitions(defined(size, rule)))
}

fn time(mut work: impl FnMut() -> usize) -> f64 {
    race([&mut work])[0]
}

fn pings(engine: &Achievements) -> f64 {
    let pings = vec![Ping { level: 0 }; 100];
    time(|| send_all(engine, &pings, 1))
}

fn emits(rule: Rule, payload: &impl Serialize) -> f64 {
    let engine = engine(1, |_| rule.clone());
    time(|| (0..20).map(|_| engine.events().emit("ping", payload)).count())
}

fn with_each<T>(size: usize, subscribe: impl Fn(&Achievements, usize) -> T) -> f64 {
    let engine = engine(size, |number| ping().filter("level", number));
    let _held = Vec::from_iter((0..size).map(|number| subscribe(&engine, number)));
    pings(&engine)
}

fn workload(size: usize, play: impl Fn(&Achievements, &[workload::GameEvent]) -> usize) -> f64 {
    let subjects = workload::subjects(size);
    let (engine, events) = (workload::engine(&subjects), workload::events(&subjects));
    time(|| play(&engine, &events))
}

fn threads(size: usize, frame: usize) -> f64 {
    workload(size, |engine, events| {
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| send_all(engine, events, frame));
            }
        });
        8 * events.len()
    })
}

fn register_each(engine: &Achievements, list: impl IntoIterator<Item = Definition>) {
    for definition in list {
        engine.register_achievements([definition]).expect("valid");
    }
}

fn one_at_a_time(size: usize, start: &SaveData, rule: impl Fn(usize) -> Rule) -> f64 {
    let set_up =
        || (subscribed(Achievements::builder().restore(start.clone())), defined(size, &rule));
    let register = |(engine, list): &mut (Achievements, Vec<_>)| {
        register_each(engine, list.drain(..));
    };
    fresh(set_up, register) / size as f64
}

fn own_level(number: usize) -> Rule {
    ping().filter("level", number)
}

/// The rule for even numbers only, since alike rules in a row are matched as one.
fn every_other(number: usize, rule: Rule) -> Rule {
    if number.is_multiple_of(2) { rule } else { Rule::event("other") }
}

/// Has every achievement locked at a progress of 1, and confirms everything.
struct NullPlatform;

impl Platform for NullPlatform {
    fn fetch(&mut self) -> Poll<Result<Vec<(String, bool)>, PlatformError>> {
        Poll::Ready(Ok(Vec::new()))
    }

    fn look_up(&mut self, _: &str) -> Option<bool> {
        Some(false)
    }

    fn get_progress(&mut self, _: &str) -> Option<f64> {
        Some(1.0)
    }

    fn send(&mut self, _: &[Update]) -> Result<(), PlatformError> {
        Ok(())
    }

    fn confirm(&mut self) -> Poll<Result<(), PlatformError>> {
        Poll::Ready(Ok(()))
    }
}

/// A name, with what the time is per; the smaller size; and nanoseconds at a size.
type Case = (&'static str, usize, fn(usize) -> f64);

const CASES: &[Case] = &[
    ("a JSON payload, by achievements", 500, |size| {
        let subjects = workload::subjects(size);
        let engine = workload::engine(&subjects);
        let events = Vec::from_iter(
            workload::shuffled(&subjects)
                .iter()
                .map(|s| (s.name, json!({ "id": s.item, "amount": 1 }))),
        );
        time(|| events.iter().map(|(name, payload)| engine.events().emit(name, payload)).count())
    }),
    ("a payload with a list that no rule reads, by its length", 1000, |size| {
        emits(ping().filter("level", 1), &json!({ "level": 1, "list": vec![0; size] }))
    }),
    ("a wide payload, per key", 100, |size| {
        emits(
            ping().filter("key-1", 1),
            &Value::from_iter((0..size).map(|key| (format!("key-{key}"), 1))),
        ) / size as f64
    }),
    ("a path through a nested list, per member", 100, |size| {
        let slots =
            Vec::from_iter((0..size).map(|id| json!({ "item": { "id": id, "name": "x" } })));
        emits(
            ping().filter("bag.slots.item.id", Test::has([7])),
            &json!({ "bag": { "slots": slots } }),
        ) / size as f64
    }),
    ("equality filters that match nothing, by rules", 1000, |size| {
        pings(&engine(size, |n| own_level(n + 1)))
    }),
    ("range filters that match nothing, by rules", 1000, |size| {
        pings(&engine(size, |n| ping().filter("level", Test::gt(n + 1))))
    }),
    ("resetOn rules that match nothing, by rules", 1000, |size| {
        pings(&engine(size, |n| {
            Rule::event("other").reset_on(Rule::event("ping").filter("level", n + 1))
        }))
    }),
    ("`not` filters that match nothing, per rule", 100, |size| {
        pings(&engine(size, |n| ping().filter("level", !Test::lte(n)))) / size as f64
    }),
    ("many achievements on one event, per achievement", 1000, |size| {
        pings(&engine(2 * size, |n| every_other(n, ping()))) / size as f64
    }),
    ("the same in a row, per achievement", 1000, |size| {
        pings(&engine(size, |_| ping())) / size as f64
    }),
    ("many unlocked achievements on one event, per achievement", 1000, |size| {
        pings(&engine(2 * size, |n| every_other(n, Rule::event("ping")))) / size as f64
    }),
    ("a condition, by achievements", 500, |size| {
        let engine = engine(size, |n| own_level(n).condition("night"));
        engine.register_condition("night", |(), _| true);
        pings(&engine)
    }),
    ("subscribers, per subscriber", 100, |size| {
        with_each(size, |engine, _| engine.store().subscribe(|_, _| {})) / size as f64
    }),
    ("watchers of other ids, by watchers", 100, |size| {
        with_each(size, |engine, n| engine.store().watch(&n.to_string(), |_, _| {}))
    }),
    ("listeners, per listener", 100, |size| {
        with_each(size, |engine, _| engine.events().on(|_: &Ping| {})) / size as f64
    }),
    ("readers, per reader and event", 100, |size| {
        let (engine, pings) = (engine(1, |_| ping()), vec![Ping { level: 0 }; 20]);
        let mut readers = Vec::from_iter((0..size).map(|_| engine.events().reader::<Ping>()));
        time(|| {
            send_all(&engine, &pings, 20);
            readers.iter_mut().map(|reader| reader.read().map(black_box).count()).sum()
        })
    }),
    ("subscribing and unsubscribing, per subscription", 1000, |size| {
        let engine = engine(1, |_| ping());
        let subscribe = |_| {
            [
                engine.store().subscribe(|_, _| {}),
                engine.store().watch("0", |_, _| {}),
                engine.events().on(|_: &Ping| {}),
            ]
        };
        time(|| Vec::from_iter((0..size).map(subscribe)).len() * 3)
    }),
    ("every snapshot retained, by achievements", 5000, |size| {
        workload(size, |engine, events| {
            Vec::from_iter(
                events[..10_000]
                    .iter()
                    .map(|event| (engine.events().send(event), engine.snapshot())),
            )
            .len()
        })
    }),
    ("listing entries, per entry", 5000, |size| {
        workload(size, |engine, _| engine.snapshot().entries().map(black_box).count())
    }),
    ("listing owned rows, per row", 5000, |size| {
        workload(size, |engine, _| black_box(engine.snapshot().rows()).len())
    }),
    ("listing rows as JSON, per row", 5000, |size| {
        workload(size, |engine, _| {
            black_box(serde_json::to_string(&engine.snapshot().rows()).expect("JSON"));
            size
        })
    }),
    ("an event with milestones, by achievements", 500, |size| {
        let engine = engine(size, own_level);
        let _subscription = engine.on_milestone(4, |_| {});
        pings(&engine)
    }),
    ("an event that wakes a task, by achievements", 500, |size| {
        let (engine, mut context) = (engine(size, own_level), Context::from_waker(Waker::noop()));
        let mut watcher = engine.store().watcher();
        time(|| {
            let await_event = |_: &u32| {
                assert!(watcher.poll_changed(&mut context).is_pending());
                engine.events().send(&Ping { level: 0 });
                watcher.poll_changed(&mut context).is_ready()
            };
            (0..100).filter(await_event).count()
        })
    }),
    ("an event and a detailed snapshot, by achievements", 500, |size| {
        let engine = engine(size, |n| Rule::all([own_level(n), Rule::event("other")]));
        let read_detail = |_: &u32| {
            engine.events().send(&Ping { level: 0 });
            engine.detailed_snapshot().detail("0").is_some()
        };
        time(|| (0..100).filter(read_detail).count())
    }),
    ("an event and a sync's update, by achievements", 500, |size| {
        let engine = engine(size, own_level);
        let mut sync = PlatformSync::new(&engine, NullPlatform);
        time(|| (0..100).map(|_| (engine.events().send(&Ping { level: 0 }), sync.update())).count())
    }),
    ("a sync's first update with reading back, per achievement", 500, |size| {
        let connect = |engine: &mut Achievements| PlatformSync::new(engine, NullPlatform).update();
        fresh(|| engine(size, own_level), connect) / size as f64
    }),
    ("advance, by achievements", 500, |size| {
        let engine = engine(size, |_| Rule::manual(NEVER));
        time(|| (0..100).filter(|_| engine.advance("7", 1)).count())
    }),
    ("an unlock storm with its rewards, per unlock", 5000, |size| {
        let mut effects = Effects::new();
        effects.register("gold", |(), gold: &mut usize| *gold += 1);
        let storm = |engine: &mut Achievements| {
            (engine.events().emit("ping", &()), engine.grant_rewards(&effects, &mut 0))
        };
        fresh(|| engine(size, |_| Rule::event("ping")), storm) / size as f64
    }),
    ("a chain of unlocks, per unlock", 5000, |size| {
        let link = |n: usize| {
            Rule::event("achievement:unlocked")
                .filter("achievementId", n.wrapping_sub(1).to_string())
        };
        fresh(|| engine(size, link), |engine| engine.unlock("0")) / size as f64
    }),
    ("registering one at a time, per definition", 5000, |size| {
        one_at_a_time(size, &SaveData::default(), own_level)
    }),
    ("registering one at a time over a save, per definition", 5000, |size| {
        let mut save = SaveData::default();
        for id in (0..size).map(|n| n.to_string()) {
            save.set_unlocked(&id, 1);
            save.set_progress(&id, 1.0);
        }
        one_at_a_time(size, &save, |n| Rule::unlocked([n.wrapping_sub(1).to_string()]))
    }),
    ("replacing one at a time, per definition", 500, |size| {
        let replace =
            |engine: &mut Achievements| register_each(engine, defined(size, |n| own_level(n + 1)));
        fresh(|| engine(size, own_level), replace) / size as f64
    }),
    ("reading and compiling definitions, per definition", 5000, |size| {
        let text = serde_json::to_string_pretty(&defined(size, |n| {
            own_level(n).reset_on(Rule::event("died"))
        }))
        .expect("JSON");
        fresh(|| (), |()| Catalog::new(Definitions::from_json(&text).expect("valid"))) / size as f64
    }),
    ("reporting faults, per fault", 5000, |size| {
        let text = json!(defined(size, own_level)).to_string().replace("count", "cuont");
        fresh(|| (), |()| Definitions::from_json(&text).expect_err("misspelt")) / size as f64
    }),
    ("eight threads, by achievements", 500, |size| threads(size, 1)),
    ("eight threads in batches of 20, by achievements", 500, |size| threads(size, 20)),
    ("one thread after those eight, by achievements", 500, |size| {
        workload(size, |engine, events| send_all(engine, events, 1))
    }),
];

/// `LAURELS_CASES` names a file of real lists and their play, in the form of `tests/cases`.
fn mixed_lists() {
    let default = || format!("{}/tests/cases/rules.jsonl", env!("CARGO_MANIFEST_DIR"));
    let text =
        std::fs::read_to_string(std::env::var("LAURELS_CASES").unwrap_or_else(|_| default()))
            .expect("a file");
    for case in text.lines().take(2).map(|line| serde_json::from_str::<Value>(line).expect("JSON"))
    {
        let catalog =
            Catalog::new(Definitions::from_json(case["definitions"].to_string()).expect("valid"))
                .expect("valid");
        let log = case["log"].as_array().expect("a log").iter();
        let events =
            log.clone().filter_map(|line| Some((line["event"].as_str()?, &line["payload"])));
        let events = Vec::from_iter(events);
        let conditions = BTreeSet::from_iter(log.filter_map(|line| line["condition"].as_str()));
        let each = time(|| {
            let engine = subscribed(Achievements::builder().catalog(&catalog).on_error(|_| {}));
            for condition in &conditions {
                engine.register_condition(*condition, |_: IgnoredAny, _| false);
            }
            events.iter().map(|(name, payload)| engine.events().emit(name, payload)).count()
        });
        println!(
            "       {}, {} rules from a fresh start: {each:.0} ns per event",
            case["name"],
            catalog.definitions().len()
        );
    }
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    if common::is_selected("mixed lists") {
        mixed_lists();
    }
    for &(name, size, measure) in CASES.iter().filter(|(name, ..)| common::is_selected(name)) {
        let [small, large] = [size, 10 * size].map(measure);
        targets.at_most(
            &format!("{name}: {small:.1} ns at {size}, {large:.1} ns at {}", 10 * size),
            large / small,
            common::LINEAR,
        );
    }
    targets.finish()
}
