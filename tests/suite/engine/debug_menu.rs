//! Setting progress and stats on a live engine, and asking it why something is locked.

use laurels::{Achievements, MemoryStorage, Persist, Value, json};

use crate::support::*;

fn define_pack(trigger: &Value) -> Value {
    let stats = json!([{ "id": "es", "event": "e", "by": "n" }, { "id": "best", "event": "e", "maxOf": "n" },
        { "id": "kinds", "event": "e", "distinct": "n" }]);
    json!({ "stats": stats, "achievements": define_single(trigger.clone()) })
}

fn emit_number(engine: &Achievements, n: u32) {
    engine.emit("e", json!({ "n": n }));
}

#[test]
fn progress_is_set_either_way_survives_a_relaunch_and_a_merge_and_counts_on() {
    let one = json!({ "event": "e", "filter": { "n": 3 } });
    let triggers = [
        json!({ "event": "e", "count": 3 }),
        json!({ "event": "e", "count": 3, "resetOn": { "event": "died" } }),
        json!({ "event": "e", "maxOf": "n", "count": 3 }),
        json!({ "event": "e", "distinct": "n", "count": 3 }),
        json!({ "event": "e", "distinct": "n", "filter": { "n": { "in": [1, 2, 3] } }, "count": 3 }),
        json!({ "sequence": [{ "event": "e" }, { "event": "e" }, one] }),
        json!({ "all": [{ "event": "e" }, { "event": "e", "distinct": "n", "count": 2 }, one] }),
        json!({ "stat": "es", "count": 3 }),
        json!({ "stat": "es", "key": 3, "count": 3 }),
        json!({ "stat": "best", "count": 3 }),
        json!({ "stat": "kinds", "count": 3 }),
    ];
    for trigger in triggers {
        let storage = MemoryStorage::new();
        let launch = || {
            create_builder(define_pack(&trigger))
                .persist(Persist::new(storage.clone()))
                .build()
                .unwrap()
        };
        let engine = launch();
        [1, 2, 3, 3, 3].into_iter().for_each(|n| emit_number(&engine, n));
        let unlocked = engine.export();
        assert!(engine.is_unlocked("a") && engine.set_progress("a", 1), "{trigger}");
        assert_eq!((engine.get_current("a"), engine.is_unlocked("a")), (1.0, false), "{trigger}");
        assert!(engine.set_progress("a", 2));
        drop(engine);

        let engine = launch();
        engine.merge(unlocked).unwrap();
        assert_eq!((engine.get_current("a"), engine.is_unlocked("a")), (2.0, false), "{trigger}");
        assert!(engine.snapshot().is_progress_imported("a"), "{trigger}");
        emit_number(&engine, 3);
        assert!(engine.snapshot().is_imported("a"), "{trigger}");
    }
}

#[test]
fn a_fraction_is_progress_in_the_next_step() {
    let engine = create_engine(define_single(
        json!({ "sequence": [{ "event": "start" }, { "event": "line", "count": 40 }] }),
    ));
    assert!(engine.set_progress("a", 1.975));
    assert_eq!(engine.detail("a").unwrap().parts[1].current, 39.0);
}

#[test]
fn the_target_unlocks_any_rule_with_its_reward_and_zero_resets_it() {
    let triggers = [
        json!(null),
        json!({ "event": "e", "count": 2, "within": 10 }),
        json!({ "event": "e", "count": 2, "by": "n" }),
        json!({ "event": "e", "count": 2, "streakOf": "n" }),
        json!({ "points": 2 }),
    ];
    for trigger in triggers {
        let list = json!([{ "id": "a", "trigger": trigger, "rewards": [{ "type": "gold" }] }]);
        let (engine, problems) = build_with_problem_log(create_builder(list));
        let (announced, _subscription) = record_announcements(&engine);
        assert!(engine.set_progress("a", 2) && engine.snapshot().is_imported("a"), "{trigger}");
        assert_eq!((announced.len(), engine.owed_rewards().len()), (1, 1));
        assert!(!engine.set_progress("a", 0.5) && engine.is_unlocked("a"), "{trigger}");
        assert_problems(&problems, &["set 0 or its target"]);
        assert!(engine.set_progress("a", 0) && !engine.is_unlocked("a"), "{trigger}");
    }
}

#[test]
fn setting_a_stat_keeps_its_keys_and_unlocks_what_it_reaches_as_imported() {
    let pack = define_pack(&json!({ "stat": "es", "count": 50 }));
    let (engine, problems) = build_with_problem_log(create_builder(pack));
    emit_number(&engine, 7);
    assert!(engine.set_stat("es", 50));
    let snapshot = engine.snapshot();
    assert_eq!(snapshot.stat("es").unwrap().keys(), [(json!(7), 1.0)]);
    assert!(
        snapshot.is_imported("a")
            && snapshot.is_stat_imported("es")
            && !snapshot.is_stat_imported("best")
    );
    assert!(!engine.set_stat("bets", 1) && !engine.set_stat("es", -1));
    assert_problems(&problems, &["did you mean \"best\"", "no state with that value"]);
}

#[cfg(feature = "tools")]
mod explanations {
    use laurels::tools::{Inspector, Replay};

    use super::*;

    #[test]
    fn a_recording_replays_what_was_set() {
        let (pack, log) =
            (define_pack(&json!({ "event": "e", "count": 9 })), SharedBytes::default());
        let engine = create_engine(pack.clone());
        let recording = engine.record(log.clone());
        assert!(engine.set_progress("a", 4) && engine.set_stat("best", 2.5));
        recording.finish().unwrap();
        let catalog = laurels::Catalog::new(parse_definitions(pack)).unwrap();
        let replayed = Replay::new(&catalog).run(&log.0.lock().unwrap()[..]).unwrap().achievements;
        assert_eq!((replayed.get_current("a"), replayed.stat("best")), (4.0, Some(2.5)));
    }

    #[test]
    fn a_live_engine_says_why_an_achievement_is_locked() {
        let run = json!({ "sequence": [{ "event": "start" }, { "event": "e", "count": 40 }], "failOn": { "event": "hurt" } });
        let engine =
            create_engine(json!({ "stats": [{ "id": "es", "event": "e" }], "achievements": [
            { "id": "manual" },
            { "id": "run", "trigger": run },
            { "id": "tier", "trigger": { "stat": "es", "count": 5 } },
            { "id": "gated", "requires": { "unlocked": ["manual"] }, "trigger": { "event": "e" } },
            { "id": "season", "available": { "from": "2030-01-01" }, "trigger": { "event": "e" } },
        ] }));
        engine.play(&["start", "e", "e"]);
        let explain = |id| engine.why_locked(id).unwrap();
        assert_mentions(explain("manual"), &["no trigger"]);
        assert_eq!(explain("run"), "it is at 1 of 2, waiting for [2 of 40 \"e\"]");
        assert_eq!(explain("tier"), "it needs the stat \"es\" to be at least 5 (it is 2)");
        assert_mentions(explain("gated"), &["not active", "[\"manual\"]"]);
        assert_mentions(explain("season"), &["2030-01-01", "today is 1970-01-01"]);
        engine.play(&["hurt"]);
        engine.unlock("manual");
        engine.disqualify("god mode");
        engine.suspend();
        assert_mentions(explain("run"), &["failed on 1 of 1 \"hurt\"", "god mode", "suspended"]);
        assert_eq!(engine.why_locked("manual"), None);
        assert_mentions(explain("manuel"), &["did you mean \"manual\""]);
    }

    #[test]
    fn an_inspector_says_why_events_did_not_count() {
        let builder = create_builder(
            json!({ "stats": [{ "id": "deep", "event": "dug", "conditions": [{ "type": "isDeep" }] }],
            "achievements": [
                { "id": "typo", "trigger": { "event": "enemy:kiled" } },
                { "id": "filter", "trigger": { "event": "enemy:killed", "filter": { "kind": "bat" }, "count": 2 } },
                { "id": "tier", "trigger": { "stat": "deep", "count": 1 } },
            ] }),
        );
        let engine = builder.condition("isDeep", |(), _| false).build().unwrap();
        let inspector = Inspector::new(&engine);
        engine.emit("enemy:killed", json!({ "kind": "Bat" }));
        engine.play(&["dug"]);
        let explain = |id| inspector.why_locked(id).unwrap();
        assert_mentions(explain("typo"), &["did you mean \"enemy:killed\""]);
        assert_mentions(explain("filter"), &["\"kind\" to be \"bat\"", "\"Bat\""]);
        assert_mentions(explain("tier"), &["the condition \"isDeep\" to be true"]);
        engine.emit("enemy:killed", json!({ "kind": "bat" }));
        assert_eq!(explain("filter"), "it is at 1 of 2 \"enemy:killed\"");
    }
}
