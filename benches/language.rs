//! Stats, families, formulas, state rules, pools and the calendar, mostly as ratios within one run.
//! `cargo bench --bench language -- --check`

mod common;

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use common::workload::{NEVER, send_all, shuffled, subscribed};
use common::{LINEAR, Targets, allocator, race};
use laurels::{Achievements, Builder, Definitions, Event, Value, json};

#[global_allocator]
static ALLOCATOR: allocator::Counting = allocator::Counting;

const DAY: u64 = 86_400_000;
/// How much two jobs that do the same work may differ on a noisy machine.
const SAME: f64 = 1.2;

#[derive(Clone, Copy, serde::Serialize)]
struct Shot {
    key: u32,
    hits: u32,
    misses: u32,
}

impl Event for Shot {
    const NAME: &str = "shot";
}

#[derive(serde::Serialize)]
struct Bag {
    slots: Vec<Shot>,
}

impl Event for Bag {
    const NAME: &str = "bag";
}

fn builder(file: Value) -> Builder {
    let definitions = Definitions::from_json(file.to_string()).expect("the file is valid");
    Achievements::builder().definitions(definitions)
}

fn shot(key: u32) -> Shot {
    Shot { key, hits: 3, misses: 1 }
}

fn shots(keys: u32) -> Vec<Shot> {
    shuffled(&Vec::from_iter((0..keys).map(shot)))
}

/// A job that sends shots with this many different keys, and says how many it sent.
fn shooting(file: Value, keys: u32) -> impl FnMut() -> usize {
    shooting_among(file, keys, keys)
}

/// As `shooting`, for an engine that has already seen `known` different keys.
fn shooting_among(file: Value, known: u32, keys: u32) -> impl FnMut() -> usize {
    let (engine, events) = (subscribed(builder(file)), shots(keys));
    send_all(&engine, &Vec::from_iter((0..known).map(shot)), 1);
    move || send_all(&engine, &events, 1)
}

/// Rows for a family. Each has a `key`, and a target `n` that is never reached.
fn rows(size: u32) -> Value {
    (0..size).map(|key| json!({ "key": key, "n": NEVER + f64::from(key) })).collect()
}

fn plain_count() -> Value {
    json!({ "id": "plain", "trigger": { "event": "shot", "count": NEVER } })
}

fn tiers(size: u32) -> Value {
    json!([{ "id": "t{key}", "trigger": { "event": "shot", "count": "{n}" }, "tiers": rows(size) }])
}

fn stat_with_keys(_: u32) -> Value {
    json!({ "stats": [{ "id": "shots", "event": "shot", "by": "key" }] })
}

fn formulas(size: u32) -> Value {
    let filter = json!({ "key": "{key}", "hits / (hits + misses)": { "gt": 0.5 } });
    let trigger =
        json!({ "event": "shot", "filter": filter, "amountFrom": "hits * 2", "count": "{n}" });
    json!([{ "id": "f{key}", "trigger": trigger, "each": rows(size) }])
}

fn formula_of_stats() -> Value {
    let filter = json!({ "stat:hits / stat:shots": { "gt": "misses - 1" } });
    json!({
        "stats": [
            { "id": "shots", "event": "shot" },
            { "id": "hits", "event": "shot", "amountFrom": "hits" },
        ],
        "achievements": [
            { "id": "f", "trigger": { "event": "shot", "filter": filter, "count": NEVER } },
        ],
    })
}

fn family_of_counts(size: u32) -> Value {
    let trigger = json!({ "event": "shot", "filter": { "key": "{key}" }, "count": "{n}" });
    json!([{ "id": "c{key}", "trigger": trigger, "each": rows(size) }])
}

fn state_rules(size: u32) -> Value {
    let parts = json!([
        { "stat": "shots", "key": "{key}", "count": "{n}" },
        { "stat": "shots", "count": "{n}" },
    ]);
    json!({
        "stats": [{ "id": "shots", "event": "shot", "by": "key" }],
        "achievements": [{ "id": "s{key}", "trigger": { "all": parts }, "each": rows(size) }],
    })
}

fn dailies(size: u32) -> Value {
    let trigger = json!({ "event": "chore", "count": "{n}" });
    json!({ "id": "d{key}", "repeat": "daily", "trigger": trigger, "each": rows(size) })
}

/// Races two jobs, and judges the time of the second against that of the first.
fn compare(
    targets: &mut Targets,
    what: &str,
    at_most: f64,
    mut first: impl FnMut() -> usize,
    mut second: impl FnMut() -> usize,
) {
    if common::is_selected(what) {
        let [first, second] = race([&mut first, &mut second]);
        targets.at_most(&format!("{what}, {second:.0} and {first:.0} ns"), second / first, at_most);
    }
}

fn costs(targets: &mut Targets) {
    let [few, many] = [10, 1000].map(|size| shooting(tiers(size), 1));
    compare(targets, "1,000 tiers against 10", 1.5, few, many);

    let plain = || shooting(json!([plain_count()]), 1);
    let stat = shooting(json!({ "stats": [{ "id": "shots", "event": "shot" }] }), 1);
    compare(targets, "a stat against a plain count", SAME, plain(), stat);

    let streak = json!({ "event": "played", "streakOf": "calendar:day", "count": 7 });
    let season = json!({ "id": "season", "trigger": { "event": "chore" },
        "available": { "from": "2027-10-25" } });
    let list = json!([plain_count(), dailies(100), { "id": "streak", "trigger": streak }, season]);
    let what = "an event that no calendar rule hears, with such rules against without";
    compare(targets, what, SAME, plain(), shooting(list, 1));
}

fn allocations(targets: &mut Targets) {
    for (terms, file) in [("fields", formulas(1)), ("stats", formula_of_stats())] {
        let what = format!("allocations in 20,000 events on a formula of {terms}");
        if common::is_selected(&what) {
            let mut send = shooting(file, 1);
            send();
            let before = allocator::allocations();
            send();
            targets.at_most(&what, (allocator::allocations() - before) as f64, 0.0);
        }
    }
}

/// A job that sends a bag whose last slot is the one that a `where` looks for. An item is a slot.
fn searching(size: u32) -> impl FnMut() -> usize {
    let filter = json!({ "slots": { "where": { "key": size - 1, "hits": { "gte": 2 } } } });
    let trigger = json!({ "event": "bag", "filter": filter, "count": NEVER });
    let engine = subscribed(builder(json!([{ "id": "carry", "trigger": trigger }])));
    let bag = Bag { slots: (0..size).map(shot).collect() };
    move || {
        engine.events().send(&bag);
        bag.slots.len()
    }
}

/// A job that loads a family. An item is a copy.
fn loading(size: u32) -> impl FnMut() -> usize {
    let file = tiers(size).to_string();
    move || Definitions::from_json(&file).expect("the file is valid").len()
}

/// A job that lets midnight pass, since each reading of its clock is a day later. An item is a
/// daily.
fn turning_days(size: u32) -> impl FnMut() -> usize {
    let now = AtomicU64::new(0);
    let engine =
        subscribed(builder(json!([dailies(size)])).clock(move || now.fetch_add(DAY, Relaxed)));
    move || {
        engine.pump();
        size as usize
    }
}

fn growth(targets: &mut Targets) {
    type MakeFile = fn(u32) -> Value;
    let kinds: [(&str, MakeFile); 4] = [
        ("keys of a stat", stat_with_keys),
        ("rules with formulas", formulas),
        ("counts of a family", family_of_counts),
        ("state rules", state_rules),
    ];
    for (kind, file) in kinds {
        // With as many in use at both sizes, what is left is the cost of the list's length alone.
        for in_use in [10_000, 1000] {
            let what = format!("an event, 10,000 {kind} with {in_use} in use against 1,000");
            let large = shooting_among(file(10_000), 10_000, in_use);
            compare(targets, &what, LINEAR, shooting(file(1000), 1000), large);
        }
    }
    let what = "a slot that `where` tests, 1,000 against 100";
    compare(targets, what, LINEAR, searching(100), searching(1000));
    compare(
        targets,
        "loading a tier, 10,000 against 1,000",
        LINEAR,
        loading(1000),
        loading(10_000),
    );
    let what = "a daily at midnight, 10,000 against 1,000";
    compare(targets, what, LINEAR, turning_days(1000), turning_days(10_000));
}

/// A pool of `size` dailies that all count every shot, of which three are selected.
fn define_pool(size: u32) -> Value {
    let member = json!({ "id": "m{key}", "repeat": "daily", "pool": "p", "each": rows(size),
        "trigger": { "event": "shot", "filter": { "hits": { "gte": 1 } }, "count": "{n}" } });
    json!({ "achievementPools": [{ "id": "p", "pick": 3 }], "achievements": [member] })
}

/// A job that lets midnight pass for a pool of 10,000, from the day `first_day` on.
fn create_selection_job(first_day: u64) -> impl FnMut() -> usize {
    let now = AtomicU64::new(first_day * DAY);
    let clock = move || now.fetch_add(DAY, Relaxed);
    let engine = subscribed(builder(define_pool(10_000)).clock(clock));
    move || {
        engine.pump();
        1
    }
}

fn measure_pools(targets: &mut Targets) {
    let what = "ms of a midnight that selects from a pool of 10,000";
    if common::is_selected(what) {
        let [time] = race([&mut create_selection_job(20_000)]);
        targets.at_most(what, time / 1e6, 5.0);
    }
    let what = "selecting from a pool, after 1,000,000 periods against none";
    compare(targets, what, SAME, create_selection_job(0), create_selection_job(1_000_000));
    let [few, many] = [3, 10_000].map(|size| shooting(define_pool(size), 1));
    compare(targets, "an event, a pool of 10,000 against one of 3", SAME, few, many);
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    costs(&mut targets);
    allocations(&mut targets);
    growth(&mut targets);
    measure_pools(&mut targets);
    targets.finish()
}
