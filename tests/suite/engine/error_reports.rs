//! Mistakes that would otherwise be silent reach the error hook, once each.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;

use laurels::{Achievements, Definition, Effects, Events, json};

use crate::support::{
    EngineExt, assert_mentions, build_with_problem_log, create_builder, create_engine,
    define_single, panic_silently, record_announcements,
};

#[test]
fn an_unknown_id_is_reported_once_with_the_nearest() {
    let pack = json!({
        "stats": [{ "id": "kills", "event": "kill" }],
        "achievements": [{ "id": "slayer", "trigger": { "event": "kill", "count": 9 } }],
    });
    let (engine, problems) = build_with_problem_log(create_builder(pack));
    for _ in 0..2 {
        assert!(!engine.unlock("slayr") && !engine.advance("slayr", 1));
        assert!(!engine.advance_to("slayer", 1));
        engine.reset("dragon");
        engine.reset_stat("kils");
    }
    let expected = [
        r#"unlock("slayr") did nothing: no achievement has that id; did you mean "slayer"?"#,
        r#"advance("slayr") did nothing: no achievement has that id; did you mean "slayer"?"#,
        r#"advance_to("slayer") did nothing: it has no "manual" rule"#,
        r#"reset("dragon") did nothing: no achievement has that id"#,
        r#"reset_stat("kils") did nothing: no stat has that id; did you mean "kills"?"#,
    ];
    assert_eq!(problems.take(), expected);
}

#[test]
fn every_call_follows_a_former_id() {
    let list = json!([{ "id": "new", "formerIds": ["old"], "trigger": { "manual": 9 } }]);
    let (engine, problems) = build_with_problem_log(create_builder(list));
    assert!(engine.advance("old", 2) && engine.advance_to("old", 5));
    assert_eq!(engine.get_current("new"), 5.0);
    assert!(engine.unlock("old") && engine.is_unlocked("new"));
    engine.reset("old");
    assert!(!engine.is_unlocked("new") && engine.adopt(["old"]) && engine.is_unlocked("new"));
    assert_eq!(problems.len(), 0);
}

#[test]
fn a_field_that_a_rule_cannot_use_is_reported_once() {
    let sum = |path| json!({ "event": "e", "amountFrom": path, "count": 99 });
    let guarded = json!({ "by": "enemy", "all": [{ "event": "x", "failOn": { "event": "e" } }] });
    let cases = [
        (sum("gold"), json!({ "glod": 1 }), Some(r#""gold" is missing; did you mean "glod"?"#)),
        (sum("gold"), json!({ "gold": "5" }), Some(r#""gold" is text, not a number"#)),
        (sum("gold * 2"), json!({ "gold": true }), Some(r#""gold" is not a number"#)),
        (json!({ "event": "e", "distinct": "biome" }), json!({}), Some(r#""biome" is missing"#)),
        (guarded, json!({}), Some(r#""enemy" is missing, so its guard cannot tell whose it is"#)),
        (sum("gold"), json!({ "gold": 0 }), None),
        (sum("gold"), json!({ "gold": null }), None),
        (sum("hits / shots"), json!({ "hits": 0, "shots": 0 }), None),
    ];
    for (rule, payload, reason) in cases {
        let (engine, problems) = build_with_problem_log(create_builder(define_single(rule)));
        engine.emit("e", payload.clone());
        engine.emit("e", payload);
        let expected = reason.map(|reason| format!(r#""a" cannot count the event "e": {reason}"#));
        assert_eq!(problems.take(), Vec::from_iter(expected));
    }
}

#[test]
fn registering_after_dispose_is_an_error() {
    let engine = create_engine(json!([]));
    engine.dispose().unwrap();
    assert_mentions(
        engine.register_achievements([Definition::new("a")]).unwrap_err(),
        &["disposed"],
    );
    assert_mentions(
        engine.replace_achievements([Definition::new("a")]).unwrap_err(),
        &["disposed"],
    );
}

#[test]
fn a_subscribers_destructor_that_panics_last_is_reported() {
    struct Panics;
    impl Drop for Panics {
        fn drop(&mut self) {
            crate::support::panic_silently();
        }
    }
    let (engine, problems) =
        build_with_problem_log(create_builder(define_single(json!({ "event": "e" }))));
    let (own, held) = (crate::support::SharedLog::new(), Panics);
    own.push(engine.store().subscribe(crate::support::with!(own => move |_, _| {
        let _held = &held;
        own.take();
    })));
    engine.play(&["e"]);
    assert_eq!(problems.take(), ["a subscriber's destructor panicked: on purpose"]);
}

#[test]
fn an_engines_rules_see_only_its_own_announcements() {
    let events = Events::new();
    let list =
        json!([{ "id": "a" }, { "id": "any", "trigger": { "event": "achievement:unlocked" } }]);
    let [busy, idle] =
        [(); 2].map(|()| create_builder(list.clone()).events(&events).build().unwrap());
    busy.unlock("a");
    assert!(busy.is_unlocked("any") && !idle.is_unlocked("any"));
}

#[test]
#[ignore = "the next test runs it in a process of its own"]
fn a_game_with_no_logger_and_no_hook() {
    let definition = Definition::new("a").reward("glod", json!({}));
    let engine = Achievements::builder().definitions([definition]).build().unwrap();
    engine.unlock("a");
    assert_eq!(engine.grant_rewards(&Effects::new(), &mut ()), 0);
    engine.report("an \u{1b}[2J escape");
}

#[test]
fn with_no_logger_problems_go_to_standard_error_as_text() {
    let mut game = Command::new(std::env::current_exe().unwrap());
    let output = game.args(["--ignored", "a_game_with_no_logger_and_no_hook"]).output().unwrap();
    let printed = String::from_utf8(output.stderr).unwrap();
    assert_mentions(&printed, &["laurels: \"a\" owes the reward \"glod\"", "[2J escape"]);
    assert!(!printed.contains('\u{1b}'));
}

#[test]
fn a_payload_that_panics_while_its_field_is_reported_leaves_the_callbacks_working() {
    struct Panics;
    impl serde::Serialize for Panics {
        fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            panic_silently()
        }
    }
    let engine = create_engine(json!([
        { "id": "damage", "trigger": { "event": "hit", "amountFrom": "damage", "count": 9 } },
        { "id": "hits", "trigger": { "event": "hit", "count": 9 } },
        { "id": "won" },
    ]));
    let (announced, _listener) = record_announcements(&engine);
    let _holds_callbacks_back = engine.events().on_named("hit", |_| {});
    let hit = || engine.events().emit("hit", &BTreeMap::from([("unread", Panics)]));
    assert!(catch_unwind(AssertUnwindSafe(hit)).is_err());

    engine.unlock("won");
    assert_eq!(announced.take(), ["won"]);
}
