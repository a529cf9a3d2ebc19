//! What allocates and what stays allocated. It is a program of its own for the counting allocator.

#[path = "../benches/common/allocator.rs"]
mod allocator;
mod error_hook;

use std::io::Read;

use allocator::{allocations, live_bytes};
use error_hook::{allow_problems, create_strict_builder};
use laurels::tools::Replay;
use laurels::{Achievements, Catalog, Definition, Effects, Event, Rule, json};

#[global_allocator]
static ALLOCATOR: allocator::Counting = allocator::Counting;

#[derive(serde::Serialize)]
struct Looted {
    item: &'static str,
    amount: u32,
}

impl Event for Looted {
    const NAME: &str = "looted";
}

const LONG_ITEM: &str = "an-item-with-a-name-too-long-to-be-kept-inline";

fn engine(rules: impl IntoIterator<Item = Rule>) -> Achievements {
    let definitions = (0..)
        .zip(rules)
        .map(|(id, rule): (u32, Rule)| Definition::new(id.to_string()).trigger(rule.count(1e15)));
    let builder = Achievements::builder().on_error(allow_problems(&["more than 10000 keys"]));
    builder.definitions(definitions).build().unwrap()
}

#[test]
fn a_steady_game_allocates_nothing() {
    let looted = || Rule::event("looted");
    let streak = looted().reset_on(looted().filter("amount", 3));
    let engine = engine([
        looted().filter("item", "gem"),
        looted().filter("item", LONG_ITEM).amount_from("amount"),
        looted().max_of("amount"),
        streak,
    ]);
    let _subscriptions = [
        engine.store().subscribe(|_, _| {}),
        engine.store().watch("1", |_, _| {}),
        engine.on_milestone(4, |_| {}),
    ];
    let mut watcher = engine.store().watcher();
    let mut play = || {
        for amount in 0..2000 {
            engine.events().send(&Looted { item: "gem", amount: amount % 7 });
            engine.events().batch(|frame| {
                (0..5).for_each(|_| frame.send(&Looted { item: LONG_ITEM, amount }))
            });
            watcher.poll();
        }
    };
    play();
    let before = allocations();
    play();
    assert_eq!(allocations() - before, 0);
    assert_eq!(engine.progress("0").unwrap().current, 4000.0);
}

#[test]
fn long_keys_stats_dailies_and_limits_allocate_nothing() {
    let file = json!({
        "stats": [{ "id": "loot", "event": "looted", "amountFrom": "amount", "by": "item" }],
        "achievements": [
            { "id": "hoard", "trigger": { "stat": "loot", "key": LONG_ITEM, "count": 1e15 } },
            { "id": "kinds", "trigger": { "event": "looted", "distinct": "item", "count": 3 } },
            { "id": "each", "trigger": { "event": "looted", "by": "item", "maxOf": "amount", "count": 1e15 } },
            { "id": "daily", "repeat": "daily", "trigger": { "event": "looted", "count": 1e15 } },
            { "id": "large", "trigger": { "event": "looted", "filter": { "amount": { "gt": 3 } }, "count": 1e15 } },
        ],
    });
    let definitions = laurels::Definitions::from_json(file.to_string()).unwrap();
    let engine = create_strict_builder().definitions(definitions).clock(|| 0).build().unwrap();
    let _subscription = engine.store().subscribe(|_, _| {});
    let play = || {
        for amount in 1..=100 {
            engine.events().send(&Looted { item: LONG_ITEM, amount });
            engine
                .events()
                .batch(|frame| (0..30).for_each(|_| frame.send(&Looted { item: "gem", amount })));
            engine.pump();
            engine.snapshot();
        }
    };
    play();
    let before = allocations();
    play();
    assert_eq!(allocations() - before, 0);
    assert_eq!(engine.progress("hoard").unwrap().current, 10_100.0);
}

#[test]
fn listing_5000_rows_allocates_only_the_list() {
    let rows = Vec::from_iter((1..=5000).map(|n| json!({ "n": n, "item": LONG_ITEM })));
    let file =
        json!([{ "id": "{item}-{n}", "title": "{item}", "description": "{item}", "each": rows }]);
    let definitions = laurels::Definitions::from_json(file.to_string()).unwrap();
    let snapshot = create_strict_builder().definitions(definitions).build().unwrap().snapshot();
    let before = allocations();
    let rows = snapshot.rows();
    let argument_count: usize = rows.iter().map(|row| row.clone().arguments().count()).sum();
    assert_eq!((allocations() - before, argument_count), (1, 15_000));
}

#[test]
fn a_million_keys_hold_memory_flat() {
    let engine = engine([Rule::event("looted").by("amount")]);
    let see = |keys: std::ops::Range<u32>| {
        keys.for_each(|amount| engine.events().send(&Looted { item: "gem", amount }))
    };
    // The table doubles once as evictions leave their marks, at a moment that depends on its seed.
    // That adds about 150 KB, and a leak of one byte for each key would add 500 KB.
    see(0..500_000);
    let early = live_bytes();
    see(500_000..1_000_000);
    assert!(live_bytes() <= early + 250_000, "{early} grew to {}", live_bytes());
}

#[test]
fn each_key_of_a_dotted_path_takes_little_memory() {
    let path = |number| format!("key{number}{}", ".a".repeat(99));
    let before = live_bytes();
    let _engine = engine((0..100).map(|number| Rule::event("looted").filter(path(number), 1)));
    let per_key = (live_bytes() - before) / (100 * 100);
    assert!(per_key < 300, "{per_key} bytes");
}

#[test]
fn subscriptions_and_engines_that_come_and_go_leave_nothing_behind() {
    let staying = engine([Rule::event("looted")]);
    let _subscribed = staying.store().subscribe(|_, _| {});
    let churn = || {
        for _ in 0..2000 {
            let passing = create_strict_builder().events(staying.events()).build().unwrap();
            passing.on_unlock(|_| {}).detach();
            let _subscriptions =
                [staying.store().subscribe(|_, _| {}), staying.store().watch("0", |_, _| {})];
            staying.events().once_named("once", |_| {}).detach();
            staying.events().emit("once", &());
        }
    };
    churn();
    let early = live_bytes();
    churn();
    assert!(live_bytes() <= early, "{early} grew to {}", live_bytes());
}

#[test]
fn a_replays_memory_does_not_grow_with_its_log() {
    /// Notes the memory in use each time more of the log is asked for.
    struct Log(std::io::Take<Cycle>, Vec<isize>);
    struct Cycle(std::iter::Cycle<std::str::Bytes<'static>>);
    impl Read for Cycle {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            Ok(buffer.iter_mut().zip(&mut self.0).map(|(to, byte)| *to = byte).count())
        }
    }
    impl Read for Log {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            self.1.push(live_bytes());
            self.0.read(buffer)
        }
    }
    let line = "{\"event\":\"e\",\"payload\":{\"k\":1}}\n";
    let mut log =
        Log(Cycle(line.bytes().cycle()).take(50_000 * line.len() as u64), Vec::with_capacity(1000));
    let catalog =
        Catalog::new([Definition::new("a").trigger(Rule::event("e").count(1e9))]).unwrap();
    let played = Replay::new(&catalog).run(&mut log).unwrap();
    assert_eq!(played.achievements.progress("a").unwrap().current, 50_000.0);
    assert!(log.1[log.1.len() - 1] <= log.1[5], "{:?}", log.1);
}

#[test]
fn a_long_game_holds_little_however_it_began_and_whatever_was_once_held() {
    let looted = Definition::new("looted").trigger(Rule::event("looted").count(1e15));
    let builder = || create_strict_builder().definitions([looted.clone()]);
    let loot = |engine: &Achievements| engine.events().send(&Looted { item: "gem", amount: 1 });
    let earlier = builder().build().unwrap();
    loot(&earlier);

    for (is_restored, holds_a_snapshot) in [(false, false), (true, false), (false, true)] {
        let before = live_bytes();
        let builder = if is_restored { builder().restore(earlier.export()) } else { builder() };
        let engine = builder.build().unwrap();
        for _ in 0..3 {
            let _held = holds_a_snapshot.then(|| engine.snapshot());
            loot(&engine);
            assert!(engine.progress("looted").is_some());
        }
        for _ in 0..10_000 {
            loot(&engine);
        }
        let held = live_bytes() - before;
        assert!(held < 50_000, "{held} bytes; restored {is_restored}, held {holds_a_snapshot}");
    }
}

/// Returns the allocation count of ten frames that each earn one more reward, with `owed_count`
/// rewards already owed that have no handler.
fn count_frame_allocations(owed_count: usize, is_automatic: bool) -> usize {
    let define = |index: usize| {
        Definition::new(index.to_string()).reward(format!("skin-{}", index / 2), json!({}))
    };
    let mut effects = Effects::<()>::new();
    let mut builder = create_strict_builder().definitions((0..owed_count + 10).map(define));
    if is_automatic {
        builder = builder.effects(effects.clone(), ());
    }
    let engine = builder.on_error(allow_problems(&["has no handler"])).build().unwrap();
    let run_frame = || {
        if is_automatic {
            engine.pump();
        } else {
            engine.grant_rewards(&effects, &mut ());
        }
    };
    (0..owed_count).for_each(|index| assert!(engine.unlock(&index.to_string())));
    run_frame();

    let mut allocation_count = 0;
    for index in owed_count..owed_count + 10 {
        engine.unlock(&index.to_string());
        let before = allocations();
        run_frame();
        allocation_count += allocations() - before;
    }
    effects.fallback(|_, ()| Ok(()));
    assert_eq!(engine.grant_rewards(&effects, &mut ()), owed_count + 10);
    allocation_count
}

#[test]
fn owed_rewards_with_no_handler_add_nothing_to_the_cost_of_a_frame() {
    for is_automatic in [false, true] {
        let [few, many] = [10, 10_000].map(|count| count_frame_allocations(count, is_automatic));
        // A hash table may grow in one run and not in the other.
        assert!(many <= few + 10, "{few} allocations grew to {many}");
    }
}
