//! What a rule keeps when it has too many keys or attempts.

use laurels::{json, limits};

use crate::support::{
    Clock, EngineExt, assert_mentions, build_with_problem_log, create_builder, define_single,
};

#[test]
fn making_room_keeps_the_furthest_attempts() {
    for step in [0, 100] {
        let steps = json!([{ "event": "shot" }, { "event": "hit", "count": 200 }]);
        let (rule, clock) = (json!({ "sequence": steps, "within": 60_000 }), Clock::default());
        let engine = create_builder(define_single(rule)).clock(clock.reader()).build().unwrap();
        for hit in 0..200 {
            assert!(!engine.is_unlocked("a"));
            clock.set(hit * step);
            engine.play(&["shot", "hit"]);
        }
        assert!(engine.is_unlocked("a"));
    }
}

#[test]
fn the_keys_that_matter_least_go_first_and_the_hook_is_called_once() {
    let part = json!({ "event": "hit", "count": 100, "failOn": { "event": "heal" } });
    let (engine, problems) =
        build_with_problem_log(create_builder(define_single(json!({ "by": "k", "all": [part] }))));
    let hit = |key: &str, times| (0..times).for_each(|_| engine.emit("hit", json!({ "k": key })));
    hit("nearly", 99);
    engine.emit("heal", json!({ "k": "failed" }));
    for key in 0..limits::KEYS * 5 / 4 {
        hit(&key.to_string(), 1);
    }
    let [problem] = &problems.take()[..] else { panic!("it is reported once") };
    assert_mentions(problem, &["\"a\" has more than 10000 keys"]);
    hit("failed", 100);
    assert!(!engine.is_unlocked("a"));
    hit("nearly", 1);
    assert!(engine.is_unlocked("a"));
}

#[test]
fn expired_and_finished_keys_are_not_saved() {
    let steps = json!([{ "event": "spawn" }, { "event": "kill" }]);
    let (rule, clock) = (json!({ "by": "k", "sequence": steps, "within": 5000 }), Clock::default());
    let (engine, problems) =
        build_with_problem_log(create_builder(define_single(rule)).clock(clock.reader()));
    for enemy in 0..12_000 {
        clock.set(enemy * 1000);
        engine.emit("spawn", json!({ "k": enemy }));
    }
    assert!(engine.export().to_json().len() < 8000);
    engine.emit("kill", json!({ "k": 11_999 }));
    assert!(engine.is_unlocked("a") && engine.export().to_json().len() < 1000);
    assert_eq!(problems.len(), 0);
}
