//! One test for each guarantee in `docs/architecture.md`.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::thread;

use laurels::{
    Achievements, Definition, Effects, Events, MemoryStorage, Persist, Rule, SaveData, Storage,
    StorageError, Subscription, Unlocked, WeakAchievements, json,
};

use crate::support::*;

const KEY: &str = "overworld:achievements";

/// Blocks the first thread that calls `pass`, until the test releases it.
#[derive(Clone)]
struct Gate(Arc<(AtomicBool, Barrier)>);

impl Gate {
    fn new() -> Self {
        Self(Arc::new((AtomicBool::new(false), Barrier::new(2))))
    }

    fn pass(&self) {
        if !self.0.0.swap(true, SeqCst) {
            self.0.1.wait();
            self.0.1.wait();
        }
    }

    /// Runs `concurrent_action` while `stopped` is blocked in `pass`.
    fn hold(&self, stopped: impl FnOnce() + Send, concurrent_action: impl FnOnce()) {
        thread::scope(|scope| {
            scope.spawn(stopped);
            self.0.1.wait();
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(concurrent_action));
            self.0.1.wait();
            outcome.unwrap();
        });
    }
}

#[test]
fn g01_a_snapshot_never_changes_and_has_every_change_that_has_returned() {
    let gate = Gate::new();
    let slow_clock = with!(gate => move || (gate.pass(), 0).1);
    let engine =
        create_builder(define_counters(&["a", "b"], 1_000_000)).clock(slow_clock).build().unwrap();
    // The clock runs under the lock, so the writer is stopped while it holds it.
    gate.hold(
        || assert!(engine.unlock("b")),
        || assert!(!engine.snapshot().is_unlocked("b") && !engine.is_unlocked("b")),
    );

    let returned_count = AtomicUsize::new(0);
    let take_checked_snapshot = || {
        let expected = returned_count.load(SeqCst) as f64;
        let snapshot = engine.snapshot();
        let current = snapshot.progress("a").unwrap().current;
        assert!(current >= expected, "{expected} calls had returned; the snapshot has {current}");
        (snapshot, current)
    };
    let write_and_read = || {
        for _ in 0..20_000 {
            engine.play(&["a"]);
            returned_count.fetch_add(1, SeqCst);
            take_checked_snapshot();
        }
    };
    thread::scope(|scope| {
        let writers = [(); 2].map(|()| scope.spawn(write_and_read));
        while !writers.iter().all(|writer| writer.is_finished()) {
            let (snapshot, current) = take_checked_snapshot();
            // Publishing a later snapshot must not reuse the buffer of one that is still held.
            take_checked_snapshot();
            assert_eq!(snapshot.progress("a").unwrap().current, current);
        }
    });
    assert_eq!(engine.get_current("a"), 40_000.0);
    assert_eq!(engine.store().initial().progress("a").unwrap().current, 0.0);
}

#[test]
fn g02_one_event_or_batch_is_one_consistent_snapshot_that_says_what_changed() {
    let engine = create_engine(json!([
        { "id": "x", "trigger": { "event": "e" } },
        { "id": "idle", "trigger": { "event": "other", "count": 9 } },
        { "id": "y", "trigger": { "event": "e" } },
        { "id": "z", "trigger": { "event": "e", "count": 9 } },
    ]));
    let calls = SharedLog::new();
    let _watch_guard = engine.store().subscribe(with!(calls => move |next, previous| {
        let agree = next.entries().filter_map(|entry| entry.progress).all(|p| p.unlocked == (p.current >= p.target));
        calls.push((Vec::from_iter(next.changed(previous)).join(" "), agree));
    }));
    engine.play(&["e"]);
    engine
        .events()
        .batch(|frame| ["e", "other", "e"].iter().for_each(|name| frame.emit(name, &())));
    engine.play(&["nobody listens"]);
    engine.unlock("x");
    engine.events().batch(|_| {});
    assert_eq!(calls.take(), [("x y z".to_owned(), true), ("idle z".to_owned(), true)]);
}

#[test]
fn g03_subscribers_run_in_order_and_each_previous_is_their_last_next() {
    let engine = create_engine(
        json!([{ "id": "a", "trigger": { "event": "a", "count": 1e9 } }, { "id": "b", "trigger": { "event": "a", "count": 777 } }]),
    );
    let calls = SharedLog::new();
    let subscribe = |name: usize| {
        engine.store().subscribe(with!(calls => move |next, previous| {
            let [now, before] = [next, previous].map(|snapshot| snapshot.progress("a").unwrap().current);
            calls.push((name, now, before, next.is_unlocked("b") && !previous.is_unlocked("b")));
        }))
    };
    // The last subscriber reuses the slot of a dropped one.
    let (left, _first, _second) = (subscribe(9), subscribe(0), subscribe(1));
    drop(left);
    let _third = subscribe(2);
    thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(|| (0..5000).for_each(|_| engine.play(&["a"]))))
    });
    engine.pump();

    let (calls, mut last) = (calls.take(), [0.0; 3]);
    for (number, &(name, now, before, _)) in calls.iter().enumerate() {
        assert_eq!((name, before), (number % 3, last[name]));
        last[name] = now;
    }
    assert_eq!(last, [20_000.0; 3]);
    assert_eq!(calls.iter().filter(|call| call.3).count(), 3);
}

#[test]
fn g04_selectors_fire_only_when_their_value_changes() {
    let engine = create_engine(define_counters(&["a", "b"], 100));
    let (store, calls) = (engine.store(), SharedLog::new());
    let of_a = || store.select(|snapshot| snapshot.progress("a").unwrap().current);
    let note = |name| with!(calls => move |next: &f64, previous: &f64| calls.push((name, *next, *previous)));
    let _plain = of_a().subscribe(note("plain"));
    let watched = note("watched");
    let _watched = store.watch("a", move |next, previous| {
        watched(&next.unwrap().current, &previous.unwrap().current)
    });
    let _coarse = of_a().fire_immediately().subscribe_with(|a, b| a - b < 2.0, note("coarse"));
    engine.play(&["b", "a", "b", "a"]);
    let expected = [
        ("coarse", 0.0, 0.0),
        ("plain", 1.0, 0.0),
        ("watched", 1.0, 0.0),
        ("plain", 2.0, 1.0),
        ("watched", 2.0, 1.0),
        ("coarse", 2.0, 0.0),
    ];
    assert_eq!(calls.take(), expected);
}

#[test]
fn g05_dropping_a_subscription_ends_it_even_in_the_middle_of_a_round() {
    let engine = create_engine(define_counters(&["a"], 100));
    let (calls, victim) = (SharedLog::new(), Arc::new(Mutex::new(None::<Subscription>)));
    let _first =
        engine.store().subscribe(with!(victim => move |_, _| drop(victim.lock().unwrap().take())));
    *victim.lock().unwrap() =
        Some(engine.store().subscribe(with!(calls => move |_, _| calls.push("dropped"))));
    engine.store().subscribe(with!(calls => move |_, _| calls.push("detached"))).detach();
    let mut watcher = engine.store().watcher();
    engine.play(&["a", "a"]);
    assert_eq!(calls.take(), ["detached", "detached"]);

    let change = watcher.poll().unwrap();
    assert_eq!(
        [change.next, change.previous].map(|snapshot| snapshot.progress("a").unwrap().current),
        [2.0, 0.0]
    );
    assert!(watcher.poll().is_none());
}

#[test]
fn g06_any_callback_may_call_anything_and_long_chains_need_no_deep_stack() {
    fn assert_shareable<T: Clone + Send + Sync>() {}
    let _ = (
        assert_shareable::<Achievements>,
        assert_shareable::<WeakAchievements>,
        assert_shareable::<Events>,
    );

    /// Uses the engine's lock from a condition, a `Serialize` impl or a destructor.
    #[derive(Clone)]
    struct ReentrantCaller(WeakAchievements, Arc<AtomicUsize>);
    impl ReentrantCaller {
        fn reenter(&self) {
            let Some(engine) = self.0.upgrade() else { return };
            let id = format!("added-{}", self.1.fetch_add(1, SeqCst));
            engine.register_achievements([Definition::new(&id)]).unwrap();
            engine.store().subscribe(|_, _| {}).unsubscribe();
            engine.play(&["b"]);
            engine.flush().unwrap();
        }
    }
    impl Drop for ReentrantCaller {
        fn drop(&mut self) {
            self.reenter();
        }
    }
    impl serde::Serialize for ReentrantCaller {
        fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
            self.reenter();
            json!({ "k": 1 }).serialize(to)
        }
    }
    let list = json!([
        { "id": "a", "trigger": { "event": "a", "filter": { "k": 1 }, "conditions": [{ "type": "c" }] } },
        { "id": "b", "trigger": { "event": "b", "count": 1e9 } },
    ]);
    let (engine, problems) =
        build_with_problem_log(create_builder(list).persist(Persist::new(MemoryStorage::new())));
    let reentrant_caller = ReentrantCaller(engine.downgrade(), Arc::default());
    engine.register_condition(
        "c",
        with!(reentrant_caller => move |(), _| (reentrant_caller.reenter(), true).1),
    );
    let once = AtomicBool::new(true);
    let subscriptions = [
        engine.on_unlock(with!(reentrant_caller => move |_| reentrant_caller.reenter())),
        engine.events().on_named("a", with!(reentrant_caller => move |_| reentrant_caller.reenter())),
        engine.store().subscribe(
            with!(reentrant_caller => move |_, _| _ = once.swap(false, SeqCst).then(|| reentrant_caller.reenter())),
        ),
    ];
    engine.events().emit("a", &reentrant_caller);
    engine.register_condition("c", |(), _| true);
    drop(subscriptions);
    assert!(engine.is_unlocked("a"));
    // Twice serialised, four callbacks, four destructors.
    assert_eq!(
        (reentrant_caller.1.load(SeqCst), engine.get_current("b"), problems.take()),
        (10, 10.0, vec![])
    );

    drop(reentrant_caller);
    let _disposing = engine.on_unlock(with!(engine => move |_| engine.dispose().unwrap()));
    assert!(engine.unlock("added-0") && !engine.unlock("added-1"));

    let link = |number: usize| {
        let before = (number - 1).to_string();
        Definition::new(number.to_string()).trigger(match number {
            ..30_000 => Rule::unlocked([before]),
            30_000..60_000 => Rule::event("achievement:unlocked").filter("achievementId", before),
            _ => Rule::manual(1),
        })
    };
    let chain = create_strict_builder()
        .definitions([Definition::new("0")])
        .definitions((1..100_000).map(link))
        .on_error(allow_problems(&["it has no \"manual\" rule", "advance(\"100000\")"]))
        .build()
        .unwrap();
    let _calling = chain.on_unlock(with!(chain => move |unlocked| {
        chain.advance(&(unlocked.achievement_id.parse::<usize>().unwrap() + 1).to_string(), 1);
    }));
    thread::scope(|scope| {
        _ = thread::Builder::new()
            .stack_size(128 << 10)
            .spawn_scoped(scope, || chain.unlock("0"))
            .unwrap()
    });
    assert_eq!(chain.snapshot().unlocked_count(), 100_000);
}

#[test]
fn g07_no_thread_waits_for_anothers_callback_and_none_is_trapped_delivering() {
    let (engine, gate, observed) =
        (create_engine(define_counters(&["a", "b"], 1_000_000)), Gate::new(), SharedLog::new());
    let stalling = engine.store().subscribe(with!(gate, observed => move |next, _| {
        gate.pass();
        observed.push(next.progress("a").unwrap().current);
    }));
    gate.hold(|| engine.play(&["a"]), || engine.play(&["a", "a"]));
    assert_eq!(observed.take(), [1.0, 3.0]);
    drop(stalling);

    // During every call of this subscriber another thread emits, and so does the subscriber itself.
    let feeding = Arc::new(AtomicBool::new(true));
    let _fed = engine.store().subscribe(with!(engine, observed, feeding => move |next, _| {
        observed.push(next.progress("a").unwrap().current);
        if feeding.load(SeqCst) {
            thread::scope(|scope| _ = scope.spawn(|| engine.play(&["a"])));
            engine.play(&["b"]);
        }
    }));
    engine.play(&["a"]);
    assert!(observed.take().last() < Some(&engine.get_current("a")));
    feeding.store(false, SeqCst);
    engine.play(&["nobody listens"]);
    assert_eq!(observed.take(), [engine.get_current("a")]);
}

#[test]
fn g08_no_event_is_lost_and_each_unlock_is_true_paid_and_announced_once() {
    let racing =
        (0..200).map(|number| Definition::new(number.to_string()).reward("gold", json!({})));
    let mut effects = Effects::<Arc<AtomicUsize>>::new();
    effects.register("gold", |(), gold| _ = gold.fetch_add(1, SeqCst));
    let (gold, wins, start) = (Arc::new(AtomicUsize::new(0)), AtomicUsize::new(0), Barrier::new(8));
    let engine = create_builder(define_counters(&["a"], 1_000_000))
        .definitions(racing)
        .effects(effects.clone(), gold.clone())
        .build()
        .unwrap();
    let (announced, _subscription_guard) = record_announcements(&engine);
    let race = || {
        start.wait();
        for number in 0..200 {
            engine.play(&["a"; 10]);
            engine.events().batch(|frame| (0..10).for_each(|_| frame.emit("a", &())));
            wins.fetch_add(engine.unlock(&number.to_string()).into(), SeqCst);
            engine.grant_rewards(&effects, &mut gold.clone());
        }
    };
    thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(race)));
    engine.pump();
    assert_eq!(
        (engine.get_current("a"), wins.load(SeqCst), gold.load(SeqCst)),
        (32_000.0, 200, 200)
    );
    assert_eq!(announced.take(), engine.unlocked_ids());
}

#[test]
fn g09_a_panic_is_reported_and_the_other_callbacks_still_run() {
    let list = json!([
        { "id": "a", "trigger": { "event": "e" }, "rewards": [{ "type": "bad" }, { "type": "good" }] },
        { "id": "b", "trigger": { "event": "e", "conditions": [{ "type": "bad", "negate": true }] } },
    ]);
    let (ran, mut effects) = (SharedLog::new(), Effects::<SharedLog<&str>>::new());
    effects
        .register("bad", |(), _| panic_silently())
        .register("good", |(), ran| ran.push("reward"));
    let builder = create_builder(list)
        .effects(effects, ran.clone())
        .condition("bad", |(), _| panic_silently())
        .clock(|| panic_silently());
    let (engine, problems) = build_with_problem_log(builder);
    let _subscriptions = [
        engine.events().on_named("e", |_| panic_silently()),
        engine.events().on_named("e", with!(ran => move |_| ran.push("listener"))),
        engine.store().subscribe(|_, _| panic_silently()),
        engine.store().subscribe(with!(ran => move |_, _| ran.push("subscriber"))),
        engine.on_unlock(|_| panic_silently()),
        engine.on_unlock(with!(ran => move |_| ran.push("toast"))),
    ];
    engine.play(&["e"]);
    assert_eq!(ran.take(), ["listener", "subscriber", "reward", "toast"]);
    let source_ids = [
        "a condition",
        "a listener",
        "a subscriber",
        "the clock",
        "a reward handler",
        "an unlock listener",
    ];
    assert_eq!(
        problems.take(),
        source_ids.map(|source_id| format!("{source_id} panicked: on purpose"))
    );
    assert!(engine.unlock("b"));
    assert_eq!(ran.take(), ["subscriber", "toast"]);
    assert_problems(&problems, &["a subscriber", "the clock", "an unlock listener"]);
}

struct UnwritableStorage;

impl Storage for UnwritableStorage {
    fn read(&mut self, _: &str) -> Result<Option<Vec<u8>>, StorageError> {
        Ok(None)
    }

    fn write(&mut self, _: &str, _: &[u8]) -> Result<(), StorageError> {
        Err(std::io::Error::other("the disk is full").into())
    }
}

#[test]
fn g10_problems_with_no_caller_go_to_the_hook_or_by_default_to_log() {
    struct TestLogger(Mutex<Vec<String>>);
    impl log::Log for TestLogger {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }
        fn log(&self, record: &log::Record) {
            self.0.lock().unwrap().push(record.args().to_string());
        }
        fn flush(&self) {}
    }
    static LOGGER: TestLogger = TestLogger(Mutex::new(Vec::new()));
    log::set_logger(&LOGGER).unwrap();
    log::set_max_level(log::LevelFilter::Error);

    let set_up = || {
        Achievements::builder()
            .definitions([Definition::new("a").reward("no-such-reward", json!({}))])
            .effects(Effects::new(), ())
    };
    set_up().build().unwrap().unlock("a");
    assert_mentions(LOGGER.0.lock().unwrap().join("\n"), &["no-such-reward"]);

    let (engine, problems) = watch_repeated_problems(
        set_up().persist(Persist::new(UnwritableStorage)),
        &["no-such-reward", "the disk is full"],
    );
    engine.unlock("a");
    wait_until(|| problems.len() >= 2);
    assert_mentions(problems.take().join("\n"), &["no-such-reward", "the disk is full"]);
}

#[test]
fn g11_only_handles_keep_the_engine_alive_and_dropping_the_last_flushes() {
    let (events, storage, (alive, dropped)) =
        (Events::new(), MemoryStorage::new(), mpsc::channel::<()>());
    let persist = Persist::new(storage.clone()).interval(std::time::Duration::from_secs(3600));
    let engine = create_builder(define_counters(&["a"], 9))
        .events(&events)
        .persist(persist)
        .build()
        .unwrap();
    let weak = engine.downgrade();
    engine.store().subscribe(with!(weak => move |_, _| _ = (&alive, weak.upgrade()))).detach();
    events.emit("a", &());
    assert_eq!(storage.get(KEY), None);
    drop(engine);
    assert!(weak.upgrade().is_none());
    assert_eq!(dropped.try_recv(), Err(mpsc::TryRecvError::Disconnected));
    assert_eq!(SaveData::from_json(storage.get(KEY).unwrap()).unwrap().progress("a"), 1.0);

    let engine = create_builder(define_counters(&["a"], 9))
        .persist(Persist::new(UnwritableStorage))
        .on_error(allow_problems(&["the disk is full"]))
        .build()
        .unwrap();
    engine.play(&["a"]);
    assert_mentions(engine.flush().unwrap_err(), &["the disk is full"]);
    assert_mentions(engine.dispose().unwrap_err(), &["the disk is full"]);
}

#[test]
fn g12_an_unlock_is_published_then_paid_then_announced_and_causes_come_first() {
    let define = |id: &str, trigger| json!({ "id": id, "trigger": trigger, "rewards": [{ "type": "pay", "params": id }] });
    let list = json!([
        define(
            "effect",
            json!({ "event": "achievement:unlocked", "filter": { "achievementId": "first" } })
        ),
        define("first", json!({ "event": "e", "count": 5 })),
        define("second", json!({ "event": "e", "count": 5 })),
    ]);
    let (steps, mut effects) = (SharedLog::new(), Effects::<SharedLog<String>>::new());
    effects.register("pay", |id: String, steps| steps.push(format!("pay {id}")));
    let expected = [
        "pay first",
        "tell first",
        "pay second",
        "tell second",
        "see effect",
        "pay effect",
        "tell effect",
    ];
    let observe = |engine: &Achievements| {
        engine
            .store()
            .subscribe(with!(steps => move |next, previous| {
                next.changed(previous).for_each(|id| steps.push(format!("see {id}")));
            }))
            .detach();
        engine.events().on(with!(steps => move |new: &Unlocked| steps.push(format!("tell {}", new.achievement_id)))).detach();
    };

    let engine =
        create_builder(list.clone()).effects(effects.clone(), steps.clone()).build().unwrap();
    engine.play(&["e"; 4]);
    let mut almost = engine.export();
    observe(&engine);
    engine.play(&["e"]);
    assert_eq!(steps.take(), [&["see first", "see second"], &expected[..]].concat());

    ["first", "second"].iter().for_each(|id| almost.set_progress(id, 5.0));
    let engine =
        create_builder(list).effects(effects, steps.clone()).restore(almost).build().unwrap();
    observe(&engine);
    assert!(engine.is_unlocked("first") && steps.len() == 0);
    engine.pump();
    assert_eq!(steps.take(), expected);
}

#[test]
fn g13_a_reward_is_owed_until_it_is_paid_and_loading_repeats_nothing() {
    let list =
        json!([{ "id": "a", "rewards": [{ "type": "gold", "params": 5 }, { "type": "hat" }] }]);
    let (storage, paid) = (MemoryStorage::new(), SharedLog::new());
    let launch = |effects: &Effects<SharedLog<String>>| {
        let builder = create_builder(list.clone()).persist(Persist::new(storage.clone()));
        let engine = builder
            .effects(effects.clone(), paid.clone())
            .on_error(allow_problems(&["the wallet is full", "\"hat\", which has no handler"]))
            .build()
            .unwrap();
        let (announced, _subscription_guard) = record_announcements(&engine);
        engine.unlock("a");
        (paid.take().join(" "), announced.len(), engine.owed_rewards().len())
    };
    let mut effects = Effects::<SharedLog<String>>::new();
    effects.try_register("gold", |_: u8, _| Err("the wallet is full".into()));
    assert_eq!(launch(&effects), (String::new(), 1, 2));
    effects.register("gold", |gold: u8, paid| paid.push(format!("{gold} gold")));
    assert_eq!(launch(&effects), ("5 gold".to_owned(), 0, 1));
    effects.register("hat", |(), paid| paid.push("hat".to_owned()));
    assert_eq!(launch(&effects), ("hat".to_owned(), 0, 0));
    assert_eq!(launch(&effects), (String::new(), 0, 0));
}

#[test]
fn g14_the_same_definitions_events_and_clock_give_the_same_bytes_in_any_process() {
    let [first, second] = [(); 2].map(|()| crate::persist::processes::collect_seeded_saves());
    assert!(first.len() > 10_000);
    assert!(first == second);
}

#[test]
fn g14_the_last_save_is_the_same_whenever_the_earlier_ones_were_written() {
    let [first, second] = [false, true].map(|is_saved_already| {
        let storage = MemoryStorage::new();
        let persist = Persist::new(storage.clone());
        let engine = create_builder(define_counters(&["a"], 9)).persist(persist).build().unwrap();
        engine.play(&["a"]);
        if is_saved_already {
            engine.flush().unwrap();
        }
        drop(engine);
        String::from_utf8(storage.get(KEY).unwrap()).unwrap()
    });
    assert_eq!(first, second);
}
