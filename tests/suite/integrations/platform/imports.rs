//! Imported progress is not sent to a platform, and a save keeps its account.

use laurels::{SaveData, Value};

use super::*;

const IDS: [&str; 7] = ["a", "b", "count", "tier", "all", "rich", "gated"];

fn define_pack() -> Value {
    json!({
        "stats": [{ "id": "kills", "event": "kill" }],
        "achievements": [
            { "id": "a", "points": 10 },
            { "id": "b", "points": 10 },
            { "id": "count", "trigger": { "event": "step", "count": 3 } },
            { "id": "tier", "trigger": { "stat": "kills", "count": 3 } },
            { "id": "all", "trigger": { "unlocked": ["a", "b"] } },
            { "id": "rich", "trigger": { "points": 20 } },
            { "id": "gated", "requires": { "unlocked": ["a"] }, "trigger": { "event": "open" } },
        ],
    })
}

fn restart(engine: &Achievements) -> Achievements {
    let save = SaveData::from_json(engine.export().to_json()).unwrap();
    create_builder(define_pack()).restore(save).build().unwrap()
}

fn create_sync(engine: &Achievements) -> PlatformSync<ScriptedPlatform> {
    PlatformSync::new(engine, create_platform(&IDS.map(|id| (id, false)), &[]))
}

fn collect_sent(mut sync: PlatformSync<ScriptedPlatform>) -> String {
    run_updates(&mut sync, 0..3, |_| {}).concat()
}

fn create_played_engine(events: &[&str]) -> Achievements {
    let engine = create_engine(define_pack());
    engine.play(events);
    engine
}

#[test]
fn imported_progress_and_the_unlocks_that_it_leads_to_are_held_back_until_a_reset() {
    for bring in [Achievements::import, Achievements::merge] {
        let engine = create_played_engine(&[]);
        bring(&engine, create_played_engine(&["step", "step", "kill", "kill"]).export()).unwrap();
        let engine = restart(&engine);
        assert_eq!(collect_sent(create_sync(&engine)), "");
        assert_eq!(collect_sent(create_sync(&engine).send_imported()), "0: count=2 tier=2");

        engine.play(&["step", "kill"]);
        let engine = restart(&engine);
        assert_eq!(collect_sent(create_sync(&engine)), "");
        assert_eq!(collect_sent(create_sync(&engine).send_imported()), "0: count tier");

        engine.reset("count");
        engine.reset_stat("kills");
        engine.reset("tier");
        engine.play(&["step", "kill"]);
        assert_eq!(collect_sent(create_sync(&engine)), "0: count=1 tier=1");
    }
}

#[test]
fn what_an_imported_unlock_completes_is_held_back_but_not_what_a_pulled_one_does() {
    let (earner, adopter) = (create_played_engine(&[]), create_played_engine(&[]));
    earner.unlock("a");
    adopter.adopt(["a"]);
    for friend in [&earner, &adopter] {
        let engine = create_played_engine(&[]);
        engine.unlock("b");
        engine.merge(friend.export()).unwrap();
        let engine = restart(&engine);
        engine.play(&["open"]);
        assert_eq!(collect_sent(create_sync(&engine)), "0: b");
        assert_eq!(collect_sent(create_sync(&engine).send_imported()), "0: a all b gated rich");
    }
    adopter.merge(adopter.export()).unwrap();
    adopter.unlock("b");
    assert_eq!(collect_sent(create_sync(&adopter)), "0: all b rich");
}

#[test]
fn what_counts_the_announcement_of_an_imported_unlock_is_imported_too() {
    let unlocked = "achievement:unlocked";
    let of_steps = json!({ "event": unlocked, "filter": { "achievementId": "steps" } });
    let list = json!({
        "stats": [{ "id": "unlocks", "event": unlocked }],
        "achievements": [
            { "id": "steps", "trigger": { "event": "step", "count": 2 } },
            { "id": "first", "trigger": of_steps },
            { "id": "next", "trigger": { "event": unlocked, "filter": { "achievementId": "first" } } },
            { "id": "many", "trigger": { "event": unlocked, "count": 50 } },
            { "id": "more", "trigger": { "event": unlocked, "count": 60 } },
            { "id": "tier", "trigger": { "stat": "unlocks", "count": 1 } },
            { "id": "guarded", "trigger": { "all": [{ "event": "e", "resetOn": of_steps }] } },
        ],
    });
    let friend = create_engine(list.clone());
    friend.play(&["step"]);
    for is_imported in [false, true] {
        let engine = create_engine(list.clone());
        match is_imported {
            true => engine.merge(friend.export()).unwrap(),
            false => engine.play(&["step"]),
        }
        engine.play(&["step", "e"]);
        let save = SaveData::from_json(engine.export().to_json()).unwrap();
        let snapshot = create_builder(list.clone()).restore(save).build().unwrap().snapshot();
        assert_eq!(snapshot.unlocked_count(), 5);
        assert_eq!(["first", "next", "tier"].map(|id| snapshot.is_imported(id)), [is_imported; 3]);
        assert_eq!(["many", "more"].map(|id| snapshot.is_progress_imported(id)), [is_imported; 2]);
        assert_eq!(snapshot.is_stat_imported("unlocks"), is_imported);
        assert!(!snapshot.is_imported("guarded"));
    }
}

#[test]
fn an_imported_unlock_marks_only_what_it_counts_for_even_as_a_season_begins() {
    let unlocked = "achievement:unlocked";
    let later = json!({ "event": unlocked, "filter": { "stat:level": { "gte": 1 } } });
    let list = json!({
        "stats": [{ "id": "level", "event": "boss" }],
        "achievements": [
            { "id": "steps", "trigger": { "event": "step", "count": 2 } },
            { "id": "own" },
            { "id": "ordered", "trigger": { "sequence": [{ "event": "boss" }, { "event": unlocked }] } },
            { "id": "filtered", "trigger": later },
            { "id": "season", "available": { "from": "1970-01-02" }, "trigger": { "event": unlocked } },
        ],
    });
    let (friend, clock) = (create_engine(list.clone()), crate::support::Clock::default());
    friend.play(&["step"]);
    let engine = create_builder(list).clock(clock.reader()).build().unwrap();
    engine.merge(friend.export()).unwrap();
    clock.set(86_400_000);
    engine.play(&["step", "boss"]);
    engine.unlock("own");
    let snapshot = engine.snapshot();
    assert_eq!(snapshot.unlocked_count(), 5);
    assert_eq!(
        ["ordered", "filtered", "season"].map(|id| snapshot.is_imported(id)),
        [false, false, true]
    );
}

#[test]
fn the_players_own_earlier_save_holds_nothing_back() {
    for (bring, expected) in [
        (Achievements::import as fn(&_, _) -> _, "0: count=1 tier=1"),
        (Achievements::merge, "0: count=2 tier=2"),
    ] {
        let engine = create_played_engine(&["step", "kill"]);
        let earlier = engine.export();
        engine.play(&["step", "kill"]);
        bring(&engine, earlier).unwrap();
        assert_eq!(collect_sent(create_sync(&engine)), expected);
    }
}

#[test]
fn progress_stays_imported_through_a_rename_a_move_to_a_stat_and_a_slot() {
    let engine = create_played_engine(&[]);
    engine.import(create_played_engine(&["step", "step"]).export()).unwrap();
    let patched = json!({
        "stats": [{ "id": "steps", "event": "step", "scope": "slot" }],
        "achievements": [
            { "id": "walk", "formerIds": ["count"], "trigger": { "stat": "steps", "count": 3 } },
        ],
    });
    engine.replace_achievements(parse_definitions(patched)).unwrap();
    let state = || (engine.stat("steps"), engine.snapshot().is_stat_imported("steps"));
    assert_eq!(state(), (Some(2.0), true));
    let slot = engine.export_slot();
    engine.restore_slot(SaveData::default()).unwrap();
    assert_eq!(state(), (Some(0.0), false));
    engine.restore_slot(slot).unwrap();
    assert_eq!(state(), (Some(2.0), true));
}

#[test]
fn a_save_keeps_its_account_and_never_takes_that_of_an_import_or_a_merge() {
    let (friend, engine) = (create_played_engine(&["step"]), create_played_engine(&[]));
    friend.set_account("store", "friend");
    friend.set_account("console", "friend");
    engine.set_account("store", "me");
    engine.import(friend.export()).unwrap();
    engine.merge(friend.export()).unwrap();
    engine.reset_all();
    engine.replace_achievements(parse_definitions(define_counters(&["x"], 1))).unwrap();
    let snapshot = restart(&engine).snapshot();
    assert_eq!([snapshot.account("store"), snapshot.account("console")], [Some("me"), None]);
}

#[cfg(feature = "tools")]
#[test]
fn a_replay_keeps_the_account_the_dates_of_adopted_unlocks_and_what_was_imported() {
    let (engine, log) = (create_played_engine(&[]), SharedBytes::default());
    let recording = engine.record(log.clone());
    engine.set_account("store", "me");
    engine.adopt_at([("a", Some(5)), ("b", None)]);
    engine.merge(create_played_engine(&["kill"]).export()).unwrap();
    recording.finish().unwrap();

    let catalog = laurels::Catalog::new(parse_definitions(define_pack())).unwrap();
    let replay = |log: &[u8]| laurels::tools::Replay::new(&catalog).run(log);
    let snapshot = replay(&log.0.lock().unwrap()).unwrap().achievements.snapshot();
    assert_eq!(snapshot.progress("a").unwrap().unlocked_at, Some(5));
    assert_eq!(snapshot.progress("b"), engine.progress("b"));
    assert_eq!(snapshot.account("store"), Some("me"));
    assert!(snapshot.is_stat_imported("kills"));

    let stray = replay(br#"{ "adopt": ["a"], "unlockedAt": { "b": 1 } }"#);
    assert_mentions(stray.err().unwrap(), &["does not list"]);
}
