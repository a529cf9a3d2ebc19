//! A batch has the same result as its calls made one by one, but defers announcements to its end.

use fastrand::Rng;
use laurels::{Achievements, Definition, Rule, Value, json};

use crate::support::{EngineExt, SharedLog, create_engine, record_announcements, with};

fn define_unhurt() -> Value {
    json!({ "id": "unhurt", "trigger": { "event": "boss", "resetOn": { "event": "start" }, "failOn": { "event": "hurt" } } })
}

/// A trap's listener emits `hurt`.
fn create_engine_with_traps(list: Value) -> Achievements {
    let engine = create_engine(list);
    let weak = engine.downgrade();
    engine.events().on_named("trap", move |_| weak.upgrade().unwrap().play(&["hurt"])).detach();
    engine
}

#[test]
fn what_a_listener_emits_comes_after_the_events_before_it() {
    let engine = create_engine_with_traps(json!([define_unhurt()]));
    engine.events().batch(|frame| {
        frame.emit("start", &());
        frame.emit("trap", &());
    });
    engine.play(&["boss"]);
    assert!(engine.progress("unhurt").unwrap().failed);
}

#[test]
fn subscribers_and_announcements_wait_for_the_end_whatever_is_called_inside() {
    let engine = create_engine(json!([{ "id": "a", "trigger": { "event": "e" } }, { "id": "b" }]));
    let ((announced, _subscription_guard), notifications) =
        (record_announcements(&engine), SharedLog::new());
    let _subscribed =
        engine.store().subscribe(with!(notifications => move |_, _| notifications.push(())));
    engine.events().batch(|frame| {
        frame.emit("e", &());
        assert!(engine.is_unlocked("a") && engine.unlock("b"));
        assert_eq!((announced.len(), notifications.len()), (0, 0));
    });
    assert_eq!((announced.take(), notifications.len()), (vec!["a".to_owned(), "b".to_owned()], 1));
}

/// Makes one random call, and returns its result.
fn make_random_call(engine: &Achievements, random: &mut Rng, emit: &mut dyn FnMut(&str)) -> f64 {
    let events = ["start", "trap", "boss", "x", "x", "y"];
    let id = ["unhurt", "order", "parts", "tier", "both"][random.usize(..5)];
    match random.u8(..20) {
        0 => return engine.unlock(id).into(),
        1 | 2 => engine.reset(id),
        3 if random.bool() => return engine.get_current(id),
        3 => return engine.export().stat("xs").unwrap_or(0.0),
        4 => engine.play(&[events[random.usize(..6)]]),
        5 => engine.events().batch(|inner| inner.emit(events[random.usize(..6)], &())),
        6 => engine.reset_stat("xs"),
        7 if random.u8(..4) == 0 => engine.disqualify("cheats"),
        7 => engine.requalify(),
        8 => {
            let part = |name| Rule::event(name).count(3);
            let parts = if random.bool() { [part("x"), part("y")] } else { [part("y"), part("x")] };
            let parts = Definition::new("parts").trigger(Rule::all(parts));
            engine.register_achievements([parts]).unwrap();
        }
        _ => emit(events[random.usize(..6)]),
    }
    0.0
}

#[test]
fn random_calls_give_the_same_in_a_batch_as_one_by_one() {
    let pack = json!({ "stats": [{ "id": "xs", "event": "x" }], "achievements": [
        define_unhurt(),
        { "id": "order", "trigger": { "sequence": [{ "event": "hurt" }, { "event": "x" }, { "event": "y" }] } },
        { "id": "parts", "trigger": { "all": [{ "event": "x", "count": 3 }, { "event": "y", "count": 3 }] } },
        { "id": "tier", "trigger": { "stat": "xs", "count": 4 } },
        { "id": "both", "requires": { "unlocked": ["order"] }, "trigger": { "event": "x", "count": 2 } },
    ] });
    for seed in 0..200 {
        let [single, batched] = [false, true].map(|is_batched| {
            let (engine, mut random) =
                (create_engine_with_traps(pack.clone()), Rng::with_seed(seed));
            let (announced, _subscription_guard) = record_announcements(&engine);
            let mut play = |emit: &mut dyn FnMut(&str)| {
                Vec::from_iter((0..60).map(|_| make_random_call(&engine, &mut random, emit)))
            };
            let answers = match is_batched {
                true => engine.events().batch(|frame| play(&mut |name| frame.emit(name, &()))),
                false => play(&mut |name| engine.play(&[name])),
            };
            (answers, announced.take(), engine.export())
        });
        assert_eq!(single, batched, "seed {seed}");
    }
}

#[test]
fn an_explanation_reads_a_stat_as_the_engine_does_with_the_event_in_it() {
    let trigger = json!({ "event": "e", "count": 2, "filter": { "stat:s": { "gte": 3 } } });
    let file = json!({ "stats": [{ "id": "s", "event": "e" }], "achievements": [{ "id": "a", "trigger": trigger }] });
    let catalog = laurels::Catalog::new(crate::support::parse_definitions(file)).unwrap();
    let log = "{\"event\":\"e\"}\n".repeat(3);
    let explanation = laurels::tools::Replay::new(&catalog).explain(log.as_bytes(), "a").unwrap();
    crate::support::assert_mentions(explanation.unwrap(), &["at 1 of 2", "1 of them passed"]);
}
