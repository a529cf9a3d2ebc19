//! Each rule kind with 100 and with 10,000 members, keys or window entries.
//! `cargo bench --bench rules -- --check`

mod common;

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use common::workload::{NEVER, send_all, shuffled, subscribed};
use common::{Targets, allocator, race};
use laurels::{Achievements, Definition, Event, Rule, Test};

#[global_allocator]
static ALLOCATOR: allocator::Counting = allocator::Counting;

#[derive(Clone, Copy, serde::Serialize)]
struct Seen {
    key: u32,
    amount: f64,
}

impl Event for Seen {
    const NAME: &str = "seen";
}

/// Its play clock steps once per timed event, so a window of `n` ms holds `n` events.
fn engine(rule: Rule) -> Achievements {
    let ticks = AtomicU64::new(0);
    let builder =
        Achievements::builder().definitions([Definition::new("a").trigger(rule)]).on_error(|_| {});
    subscribed(builder.play_clock(move || ticks.fetch_add(1, Relaxed)))
}

fn seen() -> Rule {
    Rule::event("seen").count(NEVER)
}

fn window(size: u32) -> Duration {
    Duration::from_millis(size.into())
}

fn parts(size: u32) -> impl Iterator<Item = Rule> {
    (0..size).map(|key| seen().filter("key", key))
}

type MakeRule = fn(u32) -> Rule;

const KINDS: [(&str, MakeRule); 13] = [
    ("count", |_| seen()),
    ("in", |size| seen().filter("key", Test::one_of(0..size))),
    ("distinct", |_| seen().distinct("key")),
    // The count of a small, full window never changes, so only the large one publishes snapshots.
    ("within", |size| seen().within(window(size))),
    ("within, summing", |size| seen().amount_from("amount").within(window(size))),
    ("distinct within", |size| seen().distinct("key").within(window(size))),
    ("by, counting", |_| seen().by("key")),
    ("by, summing", |_| seen().amount_from("amount").by("key")),
    ("by with resetOn", |_| {
        Rule::all([seen().reset_on(Rule::event("seen").filter("amount", Test::gt(9)))]).by("key")
    }),
    ("all", |size| Rule::all(parts(size))),
    ("any", |size| Rule::any(parts(size))),
    ("sequence by", |_| Rule::sequence([Rule::event("seen"), seen()]).by("key")),
    // The window is in proportion, so that an attempt is as likely to have expired at either size.
    ("timed sequence by", |size| {
        Rule::sequence([Rule::event("seen"), seen()]).within(window(size)).by("key")
    }),
];

fn main() -> ExitCode {
    let mut targets = Targets::default();
    for (kind, rule) in KINDS.into_iter().filter(|(kind, _)| common::is_selected(kind)) {
        let [mut small, mut large] = [100, 10_000].map(|size| {
            let mut random = fastrand::Rng::with_seed(1);
            let keys = shuffled(&Vec::from_iter(0..size));
            let events = Vec::from_iter(
                keys.into_iter().map(|key| Seen { key, amount: random.f64() * 10.0 }),
            );
            let engine = engine(rule(size));
            move || send_all(&engine, &events, 1)
        });
        let [small, large] = race([&mut small, &mut large]);
        targets.at_most(
            &format!("{kind}, {small:.0} ns at 100 and {large:.0} ns at 10,000"),
            large / small,
            2.0,
        );
    }

    let (engine, start) = (engine(seen().by("key")), allocator::live_bytes());
    let [early, late] = [0..100_000, 100_000..1_000_000].map(|keys| {
        for key in keys {
            engine.events().send(&Seen { key, amount: 1.0 });
        }
        (allocator::live_bytes() - start) as f64
    });
    let what = format!(
        "by, {:.0} KiB after 100,000 keys and {:.0} KiB after a million",
        early / 1024.0,
        late / 1024.0
    );
    targets.at_most(&what, late / early, 1.0);
    targets.finish()
}
