//! Reading, watching, resetting and migrating stats, and the totals of a list.

use laurels::{Achievements, MemoryStorage, Persist, SaveData, Totals, Value, json, limits};

use crate::support::{
    EngineExt, SharedLog, allow_problems, assert_mentions, build_with_problem_log, create_builder,
    create_engine, parse_definitions, with,
};

fn define_pack() -> Value {
    json!({
        "stats": [
            { "id": "kills", "title": "Enemies defeated", "event": "kill", "by": "kind" },
            { "id": "fastest", "event": "won", "minOf": "seconds", "by": "track" },
            { "id": "places", "event": "visit", "distinct": "place" },
        ],
        "achievements": [
            { "id": "slayer", "trigger": { "stat": "kills", "count": 3 } },
            { "id": "rats", "trigger": { "stat": "kills", "key": "rat", "count": 5 } },
        ],
    })
}

fn kill(engine: &Achievements, kinds: &[&str]) {
    for kind in kinds {
        engine.emit("kill", json!({ "kind": kind }));
    }
}

#[test]
fn a_snapshot_lists_each_stat_in_order_and_a_record_starts_with_no_value() {
    let snapshot = create_engine(define_pack()).snapshot();
    assert_eq!(
        Vec::from_iter(snapshot.stats().map(|stat| (stat.title(), stat.value))),
        [("Enemies defeated", Some(0.0)), ("fastest", None), ("places", Some(0.0))]
    );
    assert!(snapshot.stat("slayer").is_none());
}

#[test]
fn keys_are_sorted_and_one_that_has_counted_nothing_reads_as_before_any_event() {
    let engine = create_builder(define_pack())
        .on_error(allow_problems(&["\"seconds\" is missing"]))
        .build()
        .unwrap();
    kill(&engine, &["rat", "bat", "rat"]);
    engine.play(&["kill"]);
    engine.emit("won", json!({ "track": 1.0, "seconds": 70 }));
    engine.emit("won", json!({ "track": 2 }));
    let snapshot = engine.snapshot();
    let [kills, fastest] = ["kills", "fastest"].map(|id| snapshot.stat(id).unwrap());
    assert_eq!(kills.keys(), [(json!("bat"), 1.0), (json!("rat"), 2.0)]);
    assert_eq!((kills.value, kills.key("elk")), (Some(4.0), Some(0.0)));
    assert_eq!([fastest.key(1), fastest.key("1"), fastest.key(2)], [Some(70.0), None, None]);
}

#[test]
fn a_held_snapshot_keeps_its_values_and_keys() {
    let engine = create_engine(define_pack());
    kill(&engine, &["rat"]);
    let held = engine.snapshot();
    kill(&engine, &["rat", "bat", "bat"]);
    engine.reset_stat("kills");
    let kills = held.stat("kills").unwrap();
    assert_eq!((kills.value, kills.keys()), (Some(1.0), vec![(json!("rat"), 1.0)]));
}

#[test]
fn past_the_limit_new_keys_count_only_in_the_whole_and_the_hook_is_called_once() {
    let (engine, problems) = build_with_problem_log(create_builder(define_pack()));
    for kind in (0..limits::KEYS + 2).chain([0]) {
        engine.emit("kill", json!({ "kind": kind }));
    }
    let snapshot = engine.snapshot();
    let kills = snapshot.stat("kills").unwrap();
    assert_eq!((kills.keys().len(), kills.key(0)), (limits::KEYS, Some(2.0)));
    assert_eq!(kills.value, Some(limits::KEYS as f64 + 3.0));
    assert_eq!(problems.len(), 1);
    assert_mentions(&problems.take()[0], &["kills", "keys"]);
}

#[test]
fn changed_names_a_stat_whose_key_moved_and_only_the_achievements_that_show_it() {
    let engine = create_engine(define_pack());
    let changes = |name, payload| {
        let before = engine.snapshot();
        engine.emit(name, payload);
        let after = engine.snapshot();
        let stats = Vec::from_iter(after.changed_stats(&before)).join(" ");
        [stats, Vec::from_iter(after.changed(&before)).join(" ")]
    };
    assert_eq!(changes("kill", json!({ "kind": "bat" })), ["kills", "slayer"]);
    assert_eq!(changes("kill", json!({ "kind": "rat" })), ["kills", "slayer rats"]);
    assert_eq!(changes("won", json!({ "track": 1, "seconds": 50 })), ["fastest", ""]);
    assert_eq!(changes("won", json!({ "track": 2, "seconds": 90 })), ["fastest", ""]);
    assert_eq!(changes("won", json!({ "track": 2, "seconds": 99 })), ["", ""]);
}

#[test]
fn watch_stat_receives_each_new_value_until_it_is_dropped() {
    let (engine, observed) = (create_engine(define_pack()), SharedLog::new());
    let watching = engine
        .store()
        .watch_stat("fastest", with!(observed => move |new, old| observed.push((new, old))));
    for (track, seconds) in [(1, 70), (2, 80), (1, 60)] {
        engine.emit("won", json!({ "track": track, "seconds": seconds }));
        kill(&engine, &["rat"]);
    }
    engine.reset_stat("fastest");
    drop(watching);
    engine.emit("won", json!({ "seconds": 1 }));
    assert_eq!(observed.take(), [(Some(70.0), None), (Some(60.0), Some(70.0)), (None, Some(60.0))]);
}

#[test]
fn reset_stat_clears_the_value_and_the_keys_and_takes_back_no_unlock() {
    let engine = create_engine(define_pack());
    kill(&engine, &["rat"; 4]);
    engine.reset_stat("kills");
    assert_eq!((engine.stat("kills"), engine.get_current("rats")), (Some(0.0), 0.0));
    assert_eq!(engine.snapshot().stat("kills").unwrap().keys(), []);
    assert_eq!(engine.unlocked_ids(), ["slayer"]);
    assert_eq!(engine.export().stat_ids().count(), 0);
}

#[test]
fn reset_leaves_the_stat_and_the_achievement_counts_from_its_value() {
    let engine = create_engine(define_pack());
    kill(&engine, &["bat"; 4]);
    engine.reset("slayer");
    engine.pump();
    engine.emit("won", json!({ "seconds": 1 }));
    assert_eq!((engine.is_unlocked("slayer"), engine.stat("kills")), (false, Some(4.0)));
    kill(&engine, &["bat"; 2]);
    assert_eq!((engine.is_unlocked("slayer"), engine.get_current("slayer")), (false, 2.0));
    kill(&engine, &["bat"]);
    assert!(engine.is_unlocked("slayer"));
}

#[test]
fn restoring_a_slot_does_not_unlock_a_reset_achievement() {
    let engine = create_engine(define_pack());
    kill(&engine, &["bat"; 4]);
    engine.reset("slayer");
    engine.restore_slot(SaveData::default()).unwrap();
    assert!(!engine.is_unlocked("slayer"));
}

#[test]
fn a_migration_reads_stats_and_brings_along_those_that_the_game_kept() {
    let storage = MemoryStorage::new();
    let old = create_builder(define_pack()).persist(Persist::new(storage.clone())).build().unwrap();
    kill(&old, &["rat", "bat"]);
    old.dispose().unwrap();

    let persist = Persist::new(storage).migrate(1, |save| {
        assert_eq!(Vec::from_iter(save.stat_ids()), ["kills"]);
        assert_eq!(save.stat_keys("kills"), [(json!("bat"), 1.0), (json!("rat"), 1.0)]);
        save.set_stat("kills", save.stat("kills").unwrap() + 3360.0);
        save.set_stat_key("kills", "rat", 40.0);
        save.set_stat("fastest", 61.5);
        save.set_stat("fastest", f64::NAN);
        save.set_stat_members("places", ["fen", "peak"]);
        Ok(())
    });
    let engine = create_builder(define_pack()).persist(persist).build().unwrap();
    assert_eq!(engine.unlocked_ids(), ["slayer", "rats"]);
    kill(&engine, &["rat"]);
    engine.emit("won", json!({ "seconds": 70 }));
    engine.emit("visit", json!({ "place": ["fen", "dune"] }));
    let values = ["kills", "fastest", "places"].map(|id| engine.stat(id).unwrap());
    assert_eq!(values, [3363.0, 61.5, 3.0]);
    assert_eq!(engine.snapshot().stat("kills").unwrap().key("rat"), Some(41.0));
}

#[test]
fn a_migration_can_rename_and_remove_a_stat() {
    let mut save = SaveData::default();
    save.set_stat("slain", 2.0);
    save.set_stat("fastest", 9.0);
    save.rename_stat("slain", "kills");
    save.remove_stat("fastest");
    let engine = create_builder(define_pack()).restore(save).build().unwrap();
    assert_eq!([engine.stat("kills"), engine.stat("fastest")], [Some(2.0), None]);
}

/// Plays under `old`, and then gets to `new` by a restart, a registration and a replacement.
fn apply_patch(old: &Value, play: impl Fn(&Achievements), new: &Value) -> [Achievements; 3] {
    let [saved, registered, replaced] = [(); 3].map(|()| create_engine(old.clone()));
    for engine in [&saved, &registered, &replaced] {
        play(engine);
    }
    registered.register_achievements(parse_definitions(new.clone())).unwrap();
    replaced.replace_achievements(parse_definitions(new.clone())).unwrap();
    let save = SaveData::from_json(saved.export().to_json()).unwrap();
    [create_builder(new.clone()).restore(save).build().unwrap(), registered, replaced]
}

#[test]
fn a_count_that_moves_to_a_stat_and_back_loses_nothing() {
    let counting = json!([{ "id": "a", "trigger": { "event": "kill", "count": 9 } }]);
    let reading = json!({ "stats": [{ "id": "kills", "event": "kill" }],
        "achievements": [{ "id": "a", "trigger": { "stat": "kills", "count": 9 } }] });
    for (old, new) in [(&counting, &reading), (&reading, &counting)] {
        for engine in apply_patch(old, |engine| engine.play(&["kill"; 4]), new) {
            engine.play(&["kill"]);
            assert_eq!(engine.get_current("a"), 5.0);
        }
    }
}

#[test]
fn a_renamed_stat_keeps_its_value_and_keys_and_answers_to_both_ids() {
    let old = create_engine(define_pack());
    kill(&old, &["rat", "bat"]);
    let new = json!({ "stats": [
        { "id": "slain", "formerIds": ["kills"], "event": "kill", "by": "kind" }] });
    let restarted = create_builder(new.clone()).restore(old.export()).build().unwrap();
    old.replace_achievements(parse_definitions(new)).unwrap();
    for engine in [restarted, old] {
        kill(&engine, &["rat"]);
        assert_eq!([engine.stat("slain"), engine.stat("kills")], [Some(3.0); 2]);
        assert_eq!(engine.snapshot().stat("slain").unwrap().key("rat"), Some(2.0));
        assert_eq!(Vec::from_iter(engine.export().stat_ids()), ["slain"]);
    }
}

#[test]
fn a_stat_that_is_no_longer_defined_stays_in_the_save_for_its_return() {
    let first = create_engine(define_pack());
    kill(&first, &["rat", "rat"]);
    let without =
        create_builder(json!([{ "id": "other" }])).restore(first.export()).build().unwrap();
    kill(&without, &["rat"]);
    assert_eq!(without.stat("kills"), None);
    let save = SaveData::from_json(without.export().to_json()).unwrap();
    assert_eq!(
        create_builder(define_pack()).restore(save).build().unwrap().get_current("rats"),
        2.0
    );
}

#[test]
fn a_slot_stat_follows_its_slot_and_a_session_stat_is_not_saved() {
    let scopes = ["profile", "slot", "session"];
    let stats = scopes.map(|id| json!({ "id": id, "scope": id, "event": "kill", "by": "kind" }));
    let values = |engine: &Achievements| {
        let snapshot = engine.snapshot();
        scopes.map(|id| snapshot.stat(id).unwrap()).map(|stat| {
            assert_eq!(stat.value, stat.key("rat"));
            stat.value.unwrap()
        })
    };
    let engine = create_engine(json!({ "stats": stats }));
    kill(&engine, &["rat"]);
    let slot = engine.export_slot();
    assert_eq!(Vec::from_iter(slot.stat_ids()), ["slot"]);
    kill(&engine, &["rat", "rat"]);
    engine.restore_slot(slot).unwrap();
    assert_eq!(values(&engine), [3.0, 1.0, 3.0]);
    let restarted =
        create_builder(json!({ "stats": stats })).restore(engine.export()).build().unwrap();
    assert_eq!(values(&restarted), [3.0, 1.0, 0.0]);
    engine.restore_slot(SaveData::default()).unwrap();
    assert_eq!(values(&engine), [3.0, 0.0, 3.0]);
}

#[test]
fn a_merge_keeps_the_better_of_each_value_and_key_and_unites_sets() {
    let [local, remote] = [(["rat", "rat"], 70, "fen"), (["bat", "rat"], 60, "peak")].map(
        |(kinds, seconds, location)| {
            let engine = create_engine(define_pack());
            kill(&engine, &kinds);
            engine.emit("won", json!({ "seconds": seconds }));
            engine.emit("visit", json!({ "place": location }));
            engine
        },
    );
    local.merge(remote.export()).unwrap();
    assert_eq!([local.stat("fastest"), local.stat("places")], [Some(60.0), Some(2.0)]);
    let keys = local.snapshot().stat("kills").unwrap().keys();
    assert_eq!(keys, [(json!("bat"), 1.0), (json!("rat"), 2.0)]);
}

#[test]
fn a_sum_within_rounding_of_its_target_unlocks() {
    let engine =
        create_engine(json!({ "stats": [{ "id": "km", "event": "walk", "amountFrom": "km" }],
        "achievements": [{ "id": "a", "trigger": { "stat": "km", "count": 1 } }] }));
    for _ in 0..10 {
        assert!(!engine.is_unlocked("a"));
        engine.emit("walk", json!({ "km": 0.1 }));
    }
    assert!(engine.is_unlocked("a"));
}

#[test]
fn totals_follow_unlocks_resets_and_patches_for_all_and_for_each_group() {
    let engine = create_engine(json!([
        { "id": "a", "points": 10, "group": "story" },
        { "id": "b", "points": 5, "group": "combat" },
        { "id": "c", "points": 20, "group": "story" },
        { "id": "d", "points": 1 },
        { "id": "chore", "points": 99, "group": "chores", "repeat": "daily" },
    ]));
    let text = |t: Totals| format!("{}/{} {}/{}", t.unlocked, t.total, t.points, t.max_points);
    let totals = || {
        let snapshot = engine.snapshot();
        let groups = snapshot.groups().map(|(name, totals)| format!(", {name} {}", text(totals)));
        text(snapshot.totals()) + &String::from_iter(groups)
    };
    for id in ["a", "b", "chore"] {
        engine.unlock(id);
    }
    assert_eq!(totals(), "2/4 15/36, story 1/2 10/30, combat 1/1 5/5");
    assert_eq!(engine.snapshot().group("chores"), None);
    let moved = json!([{ "id": "b", "points": 7, "group": "story" }]);
    engine.register_achievements(parse_definitions(moved)).unwrap();
    assert_eq!(totals(), "2/4 17/38, story 2/3 17/37");
    engine.reset("a");
    assert_eq!(engine.snapshot().group("story").map(text).unwrap(), "1/3 7/37");
}

#[test]
fn a_threshold_that_is_registered_between_two_others_is_not_passed_unnoticed() {
    let at =
        |count: u32| json!({ "id": count.to_string(), "trigger": { "stat": "n", "count": count } });
    let stats = json!([{ "id": "n", "event": "step" }]);
    let engine = create_engine(json!({ "stats": stats, "achievements": [at(2), at(9)] }));
    engine.play(&["step"; 4]);
    engine.register_achievements(parse_definitions(json!([at(1), at(6)]))).unwrap();
    let unlocked = [(); 5].map(|()| {
        engine.play(&["step"]);
        engine.snapshot().unlocked_count()
    });
    assert_eq!(unlocked, [2, 3, 3, 3, 4]);
}

#[test]
fn a_stat_cannot_lose_its_keys_while_a_registered_rule_reads_one() {
    let engine = create_engine(define_pack());
    kill(&engine, &["rat"]);
    let without_keys = |achievements: Value| {
        let stats = json!([{ "id": "kills", "event": "kill" }]);
        parse_definitions(json!({ "stats": stats, "achievements": achievements }))
    };
    let rejection = engine.register_achievements(without_keys(json!([]))).unwrap_err();
    assert_mentions(rejection, &["kills", "\"rats\"", "by"]);
    assert_eq!(engine.get_current("rats"), 1.0);

    let patched = json!([{ "id": "rats", "trigger": { "stat": "kills", "count": 5 } }]);
    engine.register_achievements(without_keys(patched)).unwrap();
}
