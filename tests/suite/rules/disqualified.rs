//! Disqualified play earns nothing, and still triggers guards.

use laurels::{Achievements, SaveData, Value, json};

use crate::support::{EngineExt, create_builder, create_engine, define_counters, define_single};

fn define_pack() -> Value {
    json!({
        "stats": [{ "id": "kills", "event": "kill", "resetOn": { "event": "died" } }],
        "achievements": [
            { "id": "unhurt", "trigger": { "event": "boss", "failOn": { "event": "hurt", "count": 20 } } },
            { "id": "count", "trigger": { "event": "kill", "count": 9 } },
            { "id": "parts", "trigger": { "all": [{ "event": "boss" }] } },
            { "id": "manual", "trigger": { "manual": 9 } },
        ],
    })
}

#[test]
fn nothing_is_earned_and_guards_still_fire() {
    let engine = create_engine(define_pack());
    engine.play(&["kill"]);
    engine.disqualify("god mode");
    engine.play(&["kill", "boss"]);
    engine.play(&["hurt"; 20]);
    assert!(!engine.unlock("manual") && !engine.advance("manual", 1));
    assert_eq!((engine.get_current("count"), engine.stat("kills")), (1.0, Some(1.0)));
    engine.play(&["died"]);
    assert_eq!((engine.unlocked_ids().len(), engine.stat("kills")), (0, Some(0.0)));

    engine.requalify();
    engine.play(&["boss"]);
    assert_eq!(engine.unlocked_ids(), ["parts"]);
}

#[test]
fn it_is_saved_with_its_reason_until_it_is_lifted() {
    let engine = create_engine(define_pack());
    let mut watcher = engine.store().watcher();
    engine.disqualify("god mode");
    assert_eq!(watcher.poll().unwrap().next.disqualification(), Some("god mode"));
    let saved = SaveData::from_json(engine.export().to_json()).unwrap();
    let engine = create_builder(define_pack()).restore(saved).build().unwrap();
    engine.replace_achievements(crate::support::parse_definitions(json!([{ "id": "a" }]))).unwrap();
    assert_eq!(
        (engine.snapshot().disqualification(), engine.unlock("a")),
        (Some("god mode"), false)
    );
    engine.requalify();
    assert_eq!((engine.snapshot().disqualification(), engine.unlock("a")), (None, true));
}

#[test]
fn disqualified_play_spoils_a_rule_that_reads_a_stat_and_never_helps_one() {
    let win_if = |filter| json!({ "event": "win", "filter": filter });
    let list = json!({
        "stats": [
            { "id": "towns", "event": "towns", "netOf": "n", "by": "land" },
            { "id": "hints", "event": "hint", "resetOn": { "event": "start" } },
            { "id": "kinds", "event": "hint", "distinct": "kind", "resetOn": { "event": "start" } },
            { "id": "level", "event": "level", "latest": "n" },
        ],
        "achievements": [
            { "id": "hold", "trigger": { "stat": "towns", "count": 5 } },
            { "id": "hold-north", "trigger": { "stat": "towns", "key": "north", "count": 5 } },
            { "id": "no-hints", "trigger": win_if(json!({ "stat:hints": 0 })) },
            { "id": "no-kinds", "trigger": win_if(json!({ "stat:kinds": 0 })) },
            { "id": "gated", "requires": { "stat": "hints", "atMost": 0 }, "trigger": { "event": "win" } },
            { "id": "hinted", "trigger": win_if(json!({ "stat:hints": 1 })) },
            { "id": "high", "trigger": win_if(json!({ "stat:level": { "gte": 9 } })) },
        ],
    });
    let change_towns =
        |engine: &Achievements, n: i32| engine.emit("towns", json!({ "n": n, "land": "north" }));
    let engine = create_engine(list.clone());
    change_towns(&engine, 4);
    let before = engine.export();
    engine.disqualify("cheats");
    change_towns(&engine, -4);
    engine.emit("hint", json!({ "kind": "map" }));
    engine.emit("level", json!({ "n": 9 }));
    engine.requalify();
    engine.merge(before).unwrap();
    let saved = SaveData::from_json(engine.export().to_json()).unwrap();
    for engine in [create_builder(list).restore(saved).build().unwrap(), engine] {
        change_towns(&engine, 1);
        engine.play(&["win"]);
        assert_eq!((engine.unlocked_ids().len(), engine.get_current("hold")), (0, 1.0));

        change_towns(&engine, 4);
        engine.emit("level", json!({ "n": 10 }));
        engine.play(&["start", "win"]);
        assert_eq!(
            engine.unlocked_ids(),
            ["hold", "hold-north", "no-hints", "no-kinds", "gated", "high"]
        );
    }
}

#[test]
fn a_disqualified_reset_undoes_neither_a_failure_nor_a_step_towards_one() {
    let (hurt, heal) = (json!({ "event": "hurt", "count": 2 }), json!({ "event": "heal" }));
    let triggers = [
        json!({ "event": "win", "failOn": hurt, "resetOn": heal }),
        json!({ "event": "win", "failOn": { "event": "hurt", "count": 2, "resetOn": heal } }),
    ];
    for (trigger, early_hurt_count) in
        triggers.iter().flat_map(|trigger| [(trigger, 1), (trigger, 2)])
    {
        let engine = create_engine(define_single(trigger.clone()));
        engine.play(&vec!["hurt"; early_hurt_count]);
        engine.disqualify("cheats");
        engine.play(&["heal"]);
        engine.requalify();
        engine.play(&["hurt", "win"]);
        assert!(engine.progress("a").unwrap().failed, "{trigger}");
    }
}

#[test]
fn nothing_unlocks_until_the_last_reason_is_lifted() {
    let engine = create_engine(define_counters(&["a"], 9));
    engine.play(&["a"; 5]);
    ["console", "mods", "console"].iter().for_each(|reason| engine.disqualify(reason));
    let saved = SaveData::from_json(engine.export().to_json()).unwrap();
    let engine = create_builder(define_counters(&["a"], 5)).restore(saved).build().unwrap();
    assert_eq!(Vec::from_iter(engine.snapshot().disqualifications()), ["mods", "console"]);
    engine.lift_disqualification("console");
    assert_eq!(
        (engine.snapshot().disqualification(), engine.is_unlocked("a")),
        (Some("mods"), false)
    );
    engine.lift_disqualification("mods");
    assert_eq!((engine.snapshot().disqualification(), engine.is_unlocked("a")), (None, true));
}
