//! Progress that a player can read: labels, guards, time left and the bar.

use laurels::{Achievements, Effects, Value, json};

use crate::support::{Clock, EngineExt, create_builder, create_engine, define_single};

#[test]
fn detail_gives_each_label_and_each_guards_count() {
    let engine = create_engine(define_single(json!({
        "label": "Win",
        "all": [{ "event": "boss", "label": "Beat the boss" }, { "event": "escape" }],
        "failOn": { "event": "battle", "count": 40, "label": "Battles used" },
        "resetOn": { "event": "death", "count": 3 },
    })));
    engine.play(&["battle"; 23]);
    let before = engine.snapshot();
    engine.play(&["death"]);
    assert_eq!(Vec::from_iter(engine.snapshot().changed(&before)), ["a"]);

    let detail = engine.detail("a").unwrap();
    let (fail_on, reset_on) = (detail.fail_on.unwrap(), detail.reset_on.unwrap());
    assert_eq!([fail_on.current, fail_on.target, reset_on.current], [23.0, 40.0, 1.0]);
    let labels = [&detail.label, &detail.parts[0].label, &detail.parts[1].label, &fail_on.label];
    assert_eq!(
        labels.map(Option::as_deref),
        [Some("Win"), Some("Beat the boss"), None, Some("Battles used")]
    );
}

#[test]
fn the_detail_of_a_state_rule_names_its_stat_and_key() {
    let rats = json!({ "stat": "kills", "key": "rat", "count": 5, "label": "Rats" });
    let engine =
        create_engine(json!({ "stats": [{ "id": "kills", "event": "kill", "by": "kind" }],
        "achievements": define_single(json!({ "all": [rats, { "stat": "kills" }] })) }));
    engine.emit("kill", json!({ "kind": "rat" }));
    let parts = engine.detail("a").unwrap().parts;
    let rats = &parts[0];
    assert_eq!((rats.stat.as_deref(), rats.label.as_deref()), (Some("kills"), Some("Rats")));
    assert_eq!((rats.key.clone(), rats.current, rats.target), (Some(json!("rat")), 1.0, 5.0));
    assert_eq!([rats.met, parts[1].met], [false, true]);
}

fn define_deadline() -> Value {
    json!({ "sequence": [{ "event": "spotted" }, { "event": "killed" }], "within": 5000 })
}

fn create_timed_engine(trigger: Value) -> (Achievements, Clock) {
    let clock = Clock::default();
    (create_builder(define_single(trigger)).clock(clock.reader()).build().unwrap(), clock)
}

#[test]
fn a_deadline_shows_its_time_left_only_while_it_runs() {
    let (engine, clock) = create_timed_engine(define_deadline());
    let time_left = |now| {
        clock.set(now);
        engine.pump();
        engine.detail("a").unwrap().time_left
    };
    assert_eq!(time_left(1000), None);
    engine.play(&["spotted"]);
    assert_eq!([1000, 2500, 6000, 6001].map(time_left), [Some(5000), Some(3500), Some(0), None]);
}

#[test]
fn a_deadline_that_has_passed_clears_at_pump_and_at_grant_rewards() {
    let grant: fn(&Achievements) = |engine| {
        engine.grant_rewards(&Effects::new(), &mut ());
    };
    let mut for_each_enemy = define_deadline();
    for_each_enemy["by"] = json!("enemy");
    for trigger in [define_deadline(), for_each_enemy] {
        for frame in [Achievements::pump, grant] {
            let (engine, clock) = create_timed_engine(trigger.clone());
            engine.emit("spotted", json!({ "enemy": 1 }));
            let shown = [5000, 5001].map(|now| {
                let before = engine.snapshot();
                clock.set(now);
                frame(&engine);
                (engine.get_current("a"), engine.snapshot().changed(&before).count())
            });
            assert_eq!(shown, [(1.0, 0), (0.0, 1)], "{trigger}");
        }
    }
}

#[test]
fn a_window_empties_event_by_event_at_pump_also_after_a_load() {
    let trigger = json!({ "event": "coin", "count": 9, "within": 1000 });
    let (engine, clock) = create_timed_engine(trigger.clone());
    for now in [0, 400] {
        clock.set(now);
        engine.play(&["coin"]);
    }
    let loaded =
        create_builder(define_single(trigger)).clock(clock.reader()).restore(engine.export());
    let engines = [loaded.build().unwrap(), engine];
    for (now, expected) in [(1000, 2.0), (1001, 1.0), (1401, 0.0)] {
        clock.set(now);
        for engine in &engines {
            engine.pump();
            assert_eq!(engine.get_current("a"), expected, "at {now}");
        }
    }
}

#[test]
fn a_conducts_bar_is_empty_when_a_run_begins_and_when_it_has_failed() {
    let engine = create_engine(define_single(json!({
        "sequence": [{ "event": "started" }, { "event": "gate" }, { "event": "boss" }],
        "failOn": { "event": "hurt" },
        "resetOn": { "event": "started" },
    })));
    let bar = ["started", "gate", "hurt", "started", "gate", "boss"].map(|name| {
        engine.play(&[name]);
        engine.progress("a").unwrap().fraction()
    });
    assert_eq!(bar, [0.0, 0.5, 0.0, 0.0, 0.5, 1.0]);
}
