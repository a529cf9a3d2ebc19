//! What is saved and when, versions, export and merge.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use laurels::{
    Achievements, BuildError, Definitions, Effects, MemoryStorage, Persist, SaveData, Storage,
    StorageError, Value, json,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::support::*;

const KEY: &str = "overworld:achievements";
const NEVER: Duration = Duration::MAX;

fn read_stored(storage: &MemoryStorage) -> SaveData {
    storage.get(KEY).map_or_else(SaveData::default, |bytes| SaveData::from_json(bytes).unwrap())
}

/// Counts writes, and fails a configured number of them.
#[derive(Clone, Default)]
struct CountingStorage {
    inner: MemoryStorage,
    writes: Arc<AtomicUsize>,
    failures: Arc<AtomicUsize>,
}

impl Storage for CountingStorage {
    fn read(&mut self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        self.inner.read(key)
    }

    fn write(&mut self, key: &str, save: &[u8]) -> Result<(), StorageError> {
        match self.failures.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)) {
            Ok(1) => panic_silently(),
            Ok(_) => Err(std::io::Error::from(std::io::ErrorKind::PermissionDenied).into()),
            Err(_) => {
                self.inner.write(key, save).inspect(|()| _ = self.writes.fetch_add(1, SeqCst))
            }
        }
    }
}

#[test]
fn the_save_has_the_originals_envelope_under_prefix_and_name() {
    let storage = MemoryStorage::new();
    let persist = Persist::new(storage.clone()).prefix("game").name("p1").version(3);
    let engine = create_builder(define_counters(&["a", "b"], 2))
        .clock(|| 17)
        .persist(persist)
        .build()
        .unwrap();
    engine.play(&["a", "b", "b"]);
    engine.flush().unwrap();
    let expected = concat!(
        r#"{"state":{"progress":{"a":1,"b":2},"unlocked":{"b":17},"format":3,"history":{"replicas":"#,
        r#"[[157485756354483,17001,3,1,0]],"achievements":{"a":{"totals":{"":[1]}},"b":{"totals":"#,
        r#"{"":[2]},"completed":[[17003,157485756354483]]}}}},"version":3,"revision":3,"#,
        r#""checksum":"ef6a906961d1e3fb"}"#
    );
    assert_eq!(String::from_utf8(storage.get("game:p1").unwrap()).unwrap(), expected);
}

#[test]
fn unlocks_are_written_without_waiting_for_the_interval_and_progress_coalesces() {
    let storage = CountingStorage::default();
    let engine = create_builder(define_counters(&["a", "b"], 5000))
        .persist(Persist::new(storage.clone()).interval(NEVER))
        .build()
        .unwrap();
    engine.play(&["a"; 1000]);
    assert_eq!(storage.writes.load(SeqCst), 0);
    engine.unlock("b");
    wait_until(|| storage.writes.load(SeqCst) > 0);
    assert_eq!(
        (read_stored(&storage.inner).progress("a"), read_stored(&storage.inner).unlocked_at("b")),
        (1000.0, Some(0))
    );
    engine.flush().unwrap();
    assert_eq!(storage.writes.load(SeqCst), 1);
    drop(engine);
    assert_eq!(storage.writes.load(SeqCst), 2, "the end of the launch");
}

#[test]
fn progress_is_written_in_the_background_also_when_only_a_guard_has_moved() {
    let storage = MemoryStorage::new();
    let persist = Persist::new(storage.clone()).interval(Duration::from_millis(5));
    let engine = create_builder(define_single(
        json!({ "event": "e", "failOn": { "event": "f", "count": 9 } }),
    ))
    .persist(persist)
    .build()
    .unwrap();
    for _ in 0..3 {
        engine.play(&["f"]);
        wait_until(|| read_stored(&storage) == engine.export());
    }
    assert_ne!(read_stored(&storage), SaveData::default());
}

#[test]
fn an_idle_game_writes_nothing() {
    let storage = CountingStorage::default();
    let launch = || {
        create_builder(define_counters(&["a", "b"], 2))
            .persist(Persist::new(storage.clone()))
            .build()
            .unwrap()
    };
    launch().play(&["a", "b", "b"]);
    let (writes, engine) = (storage.writes.load(SeqCst), launch());
    engine.play(&["b", "nobody listens"]);
    engine.pump();
    engine.grant_rewards(&Effects::new(), &mut ());
    engine.flush().unwrap();
    drop(engine);
    assert_eq!(storage.writes.load(SeqCst), writes);
}

#[test]
fn a_failed_write_is_reported_and_retried_until_it_works() {
    let storage = CountingStorage::default();
    storage.failures.store(2, SeqCst);
    let (engine, problems) = build_with_problem_log(
        create_builder(define_counters(&["a"], 1)).persist(Persist::new(storage.clone())),
    );
    engine.play(&["a"]);
    wait_until(|| read_stored(&storage.inner).unlocked_at("a").is_some() && problems.len() == 2);
    assert_mentions(
        problems.take().join("\n"),
        &[KEY, "permission denied", "the storage panicked"],
    );
}

#[test]
fn a_storage_that_rolls_back_does_not_bring_back_what_an_import_replaced() {
    let (mut storage, list) = (MemoryStorage::new(), define_counters(&["a", "b"], 9));
    let persist = Persist::new(storage.clone()).interval(NEVER);
    let engine = create_builder(list.clone()).persist(persist).build().unwrap();
    engine.play(&["a"]);
    engine.flush().unwrap();
    let earlier = storage.get(KEY).unwrap();

    let other = create_builder(list).clock(|| 5).build().unwrap();
    other.play(&["b"]);
    engine.import(other.export()).unwrap();
    engine.flush().unwrap();
    storage.read(KEY).unwrap();
    storage.write(KEY, &earlier).unwrap();

    engine.play(&["b"]);
    engine.flush().unwrap();
    assert_eq!(["a", "b"].map(|id| read_stored(&storage).progress(id)), [0.0, 2.0]);
}

#[test]
fn two_writers_merge_instead_of_overwriting() {
    let storage = MemoryStorage::new();
    let list = json!([{ "id": "a" }, { "id": "b" }, { "id": "both", "trigger": { "unlocked": ["a", "b"] } }]);
    let [one, two] = [(); 2].map(|()| {
        create_builder(list.clone()).persist(Persist::new(storage.clone())).build().unwrap()
    });
    let (announced, _subscription_guard) = record_announcements(&two);
    one.unlock("a");
    one.flush().unwrap();
    two.unlock("b");
    two.flush().unwrap();
    assert_eq!(Vec::from_iter(read_stored(&storage).ids()), ["a", "b", "both"]);
    assert_eq!(announced.take(), ["b", "both"]);
}

#[test]
fn a_newer_save_from_another_writer_is_never_overwritten() {
    let storage = MemoryStorage::new();
    let engine = create_builder(define_counters(&["a"], 9))
        .persist(Persist::new(storage.clone()))
        .on_error(allow_problems(&["game version 1"]))
        .build()
        .unwrap();
    let newer = r#"{"state":{"progress":{},"unlocked":{}},"version":1}"#;
    storage.insert(KEY, newer);
    engine.play(&["a"]);
    (0..3).for_each(|_| assert_mentions(engine.flush().unwrap_err(), &["game version 1"]));
    drop(engine);
    assert_eq!(storage.get(KEY).unwrap(), newer.as_bytes());
}

fn open_engine(
    save: &str,
    configure: impl FnOnce(Persist) -> Persist,
) -> (Result<Achievements, BuildError>, MemoryStorage) {
    let storage = MemoryStorage::new();
    storage.insert(KEY, save);
    (
        create_builder(define_counters(&["a", "b"], 1000))
            .persist(configure(Persist::new(storage.clone())))
            .on_error(allow_problems(&["was damaged"]))
            .build(),
        storage,
    )
}

const VERSION_1: &str = r#"{"state":{"progress":{"a":2},"unlocked":{"x":5.5}},"version":1}"#;

#[test]
fn migration_steps_run_in_order_from_the_saves_version_and_only_once() {
    let steps = |persist: Persist| {
        let change = |change: fn(f64) -> f64| {
            move |save: &mut SaveData| {
                save.set_progress("a", change(save.progress("a")));
                Ok(())
            }
        };
        let persist = persist
            .migrate(4, change(|a| a + 1.0))
            .migrate(1, change(|_| 0.0))
            .migrate(2, change(|a| a * 10.0));
        persist.version(5).migrate(5, |save| {
            save.rename("x", "b");
            Ok(())
        })
    };
    let (engine, storage) = open_engine(VERSION_1, steps);
    engine.unwrap().play(&["a"]);
    assert_eq!(read_stored(&storage).version(), 5);
    let engine = open_engine(&read_stored(&storage).to_json(), steps).0.unwrap();
    assert_eq!(
        (engine.get_current("a"), engine.progress("b").unwrap().unlocked_at),
        (22.0, Some(5))
    );
    engine.import(SaveData::from_json(VERSION_1).unwrap()).unwrap();
    assert_eq!(engine.get_current("a"), 21.0);

    assert_eq!(
        open_engine(VERSION_1, |persist| persist.version(9)).0.unwrap().get_current("a"),
        2.0
    );
}

#[test]
fn a_save_that_is_refused_is_left_as_it_is() {
    let newer_format = r#"{"state":{"format":4,"progress":"moved elsewhere"},"version":0}"#;
    type Configure = fn(Persist) -> Persist;
    let rejections: [(_, Configure, _); 5] = [
        (VERSION_1, |persist| persist.start_fresh_if_damaged(), "from game version 1"),
        (newer_format, |persist| persist.start_fresh_if_damaged(), "has format 4"),
        (
            VERSION_1,
            |persist| persist.migrate(2, |_| Err("no way".into())),
            "to version 2 failed: no way",
        ),
        (VERSION_1, |persist| persist.migrate(2, |_| panic_silently()), "panicked"),
        ("{", |persist| persist, "start_fresh_if_damaged"),
    ];
    for (save, configure, reason) in rejections {
        let (engine, storage) = open_engine(save, configure);
        assert_mentions(engine.unwrap_err(), &[reason]);
        assert_eq!(storage.get(KEY).unwrap(), save.as_bytes());
    }
    let (engine, storage) = open_engine("{", Persist::start_fresh_if_damaged);
    engine.unwrap().dispose().unwrap();
    assert_eq!(
        (read_stored(&storage), storage.get(&format!("{KEY}.damaged-1"))),
        (SaveData::default(), Some(b"{".to_vec()))
    );
}

fn load_fixture() -> (Definitions, &'static str) {
    (
        Definitions::from_json(include_str!("../../fixtures/format-1.definitions.json")).unwrap(),
        include_str!("../../fixtures/format-1.save.json"),
    )
}

/// The fixture stands for the saves of release 0.1, and must never be regenerated.
#[test]
fn a_save_of_format_1_with_every_kind_of_memory_opens_whole() {
    let (definitions, save) = load_fixture();
    for kind in [
        "set", "window", "seen", "parts", "step", "attempts", "keys", "resetOn", "failOn",
        "failed", "owed", "order", "imported", "adopted", "slot", "clock",
    ] {
        assert_mentions(save, &[&format!("\"{kind}\":")]);
    }
    let clock = Clock::default();
    clock.set(1200);
    let engine = Achievements::builder()
        .definitions(definitions)
        .restore(SaveData::from_json(save).unwrap())
        .clock(clock.reader())
        .build()
        .unwrap();
    let mut exported = json!(engine.export());
    exported["state"].as_object_mut().unwrap().remove("history");
    exported["state"]["format"] = json!(1);
    assert_eq!(exported, serde_json::from_str::<serde_json::Value>(save).unwrap());
    assert_eq!(engine.unlocked_ids(), ["owing", "adopted"]);
    assert_eq!(engine.owed_rewards()[0].reward.params, json!({ "amount": 5 }));

    // Each rule is one event from its target, which only its saved state records.
    clock.set(1500);
    engine.emit("e", json!({ "n": 3, "who": "ann" }));
    let locked = Vec::from_iter(
        engine
            .snapshot()
            .entries()
            .filter(|entry| !entry.is_unlocked())
            .map(|entry| entry.id.to_owned()),
    );
    assert_eq!(locked, ["failed", "allowance"]);
    engine.play(&["f"]);
    assert!(
        engine.progress("failed").unwrap().failed && engine.progress("allowance").unwrap().failed
    );
}

#[test]
fn an_export_lives_inside_the_games_own_save_in_any_format() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct GameSave {
        gold: u32,
        achievements: SaveData,
        level: u8,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "version")]
    enum Tagged {
        First(GameSave),
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Flattened {
        #[serde(flatten)]
        game: GameSave,
    }
    fn assert_round_trip<T: std::fmt::Debug + PartialEq + Serialize + DeserializeOwned>(save: T) {
        let json = serde_json::to_string(&save).unwrap();
        assert_eq!(serde_json::from_str::<T>(&json).unwrap(), save);
        assert_eq!(serde_json::from_value::<T>(json!(save)).unwrap(), save);
        assert_eq!(ron::from_str::<T>(&ron::to_string(&save).unwrap()).unwrap(), save);
        assert_eq!(toml::from_str::<T>(&toml::to_string(&save).unwrap()).unwrap(), save);
        let packed = rmp_serde::to_vec_named(&save).unwrap();
        assert_eq!(rmp_serde::from_slice::<T>(&packed).unwrap(), save);
    }
    let game = || GameSave {
        gold: 5,
        achievements: SaveData::from_json(load_fixture().1).unwrap(),
        level: 2,
    };
    assert_round_trip(game());
    assert_round_trip(Tagged::First(game()));
    assert_round_trip(Flattened { game: game() });
    let bytes = postcard::to_vec(&game()).unwrap();
    assert_eq!(postcard::from_bytes::<GameSave>(&bytes).unwrap(), game());
}

#[test]
fn merging_joins_what_adds_up_and_takes_a_run_whole() {
    let set = json!({ "event": "e", "distinct": "k", "count": 4 });
    let list = json!([
        { "id": "sum", "trigger": { "event": "e", "count": 9 } },
        { "id": "set", "trigger": set },
        { "id": "run", "trigger": { "all": [set], "resetOn": { "event": "died" } } },
        { "id": "paid", "rewards": [{ "type": "gold" }] },
        { "id": "unpaid", "rewards": [{ "type": "hat" }] },
    ]);
    let device = |members: Value, times: usize| {
        let engine = create_builder(list.clone())
            .on_error(allow_problems(&["\"hat\", which has no handler"]))
            .build()
            .unwrap();
        (0..times).for_each(|_| engine.emit("e", json!({ "k": members })));
        ["paid", "unpaid"].iter().for_each(|id| _ = engine.unlock(id));
        engine
    };
    let (here, there) = (device(json!([1, 2]), 1), device(json!([3, 4]), 3));
    there.grant_rewards(Effects::new().register("gold", |(), (): &mut ()| {}), &mut ());
    let (announced, _subscription_guard) = record_announcements(&here);
    (0..2).for_each(|_| here.merge(there.export()).unwrap());
    assert_eq!((here.get_current("sum"), here.detail("run").unwrap().parts[0].current), (3.0, 2.0));
    assert_eq!(announced.take(), ["set"]);
    assert_eq!(
        Vec::from_iter(here.owed_rewards().into_iter().map(|owed| owed.reward.kind)),
        ["hat"]
    );
}

#[test]
fn a_restored_export_is_merged_with_the_stored_save() {
    let storage = MemoryStorage::new();
    let set_up = || {
        create_builder(define_counters(&["a", "b"], 1))
            .persist(Persist::new(storage.clone()).version(2))
    };
    set_up().build().unwrap().play(&["a"]);
    let mut export = SaveData::default();
    export.set_unlocked("b", 9);
    let engine = set_up().restore(export).build().unwrap();
    engine.flush().unwrap();
    assert_eq!(Vec::from_iter(read_stored(&storage).ids()), ["a", "b"]);
    assert!(!engine.snapshot().is_imported("b"));
}

#[test]
fn a_save_past_a_limit_is_refused() {
    assert_mentions(
        SaveData::from_json(vec![0; laurels::limits::SAVE_BYTES + 1]).unwrap_err(),
        &["256 MiB"],
    );
    let deep =
        format!(r#"{{"state":{{"rules":{{"a":{{"memory":{}"#, r#"{"resetOn":"#.repeat(100_000));
    assert_mentions(SaveData::from_json(deep).unwrap_err(), &["recursion limit"]);
}

#[test]
fn an_engines_own_earlier_save_does_not_undo_a_loss_when_it_comes_back() {
    let streak = json!({ "event": "won", "count": 5, "resetOn": { "event": "lost" } });
    let storage = MemoryStorage::new();
    let launch = || {
        create_builder(define_single(streak.clone()))
            .persist(Persist::new(storage.clone()))
            .build()
            .unwrap()
    };
    launch().play(&["won"; 2]);
    let (loaded, engine) = (storage.get(KEY).unwrap(), launch());
    engine.play(&["won"; 2]);
    engine.flush().unwrap();
    let written = storage.get(KEY).unwrap();
    engine.play(&["lost"]);
    engine.flush().unwrap();
    for rolled_back in [written, loaded] {
        storage.insert(KEY, rolled_back);
        engine.play(&["lost", "won"]);
        engine.flush().unwrap();
        assert_eq!((engine.get_current("a"), read_stored(&storage).progress("a")), (1.0, 1.0));
    }
}

#[test]
fn a_launch_writes_nothing_when_its_definitions_arrive_late() {
    let storage = CountingStorage::default();
    let persist = || Persist::new(storage.clone()).interval(NEVER);
    let launch = || Achievements::builder().persist(persist()).build().unwrap();
    let list = |count| parse_definitions(define_counters(&["a", "b"], count));
    let writes = || storage.writes.load(SeqCst);
    let first = launch();
    first.register_achievements(list(9)).unwrap();
    first.flush().unwrap();
    assert_eq!(writes(), 0);
    first.play(&["a"; 2]);
    drop(first);
    launch().register_achievements(list(9)).unwrap();
    launch().replace_achievements(list(9)).unwrap();
    assert_eq!(writes(), 1);
    launch().replace_achievements(list(2)).unwrap();
    assert!(read_stored(&storage.inner).unlocked_at("a").is_some());
}

#[test]
fn an_adopted_unlock_does_not_cancel_a_debt_in_a_merge() {
    let [earner, adopter] =
        [(); 2].map(|()| create_engine(json!([{ "id": "a", "rewards": [{ "type": "gold" }] }])));
    earner.unlock("a");
    adopter.adopt(["a"]);
    let [owing, adopted] =
        [&earner, &adopter].map(|engine| SaveData::from_json(engine.export().to_json()).unwrap());
    assert!(owing.owes("a") && !adopted.owes("a"));
    earner.merge(adopted).unwrap();
    adopter.merge(owing).unwrap();
    assert_eq!([&earner, &adopter].map(|engine| engine.owed_rewards().len()), [1, 1]);

    adopter.grant_rewards(Effects::new().register("gold", |(), (): &mut ()| {}), &mut ());
    earner.merge(adopter.export()).unwrap();
    assert_eq!(earner.owed_rewards(), []);
}

#[test]
fn a_new_players_state_is_not_migrated() {
    let persist = Persist::new(MemoryStorage::new()).migrate(1, |save| {
        save.set_unlocked("veteran", 1);
        Ok(())
    });
    let engine = Achievements::builder().persist(persist).restore(SaveData::default());
    assert!(!engine.build().unwrap().is_unlocked("veteran"));
}

#[test]
fn a_deadline_does_not_get_back_the_time_between_its_last_event_and_quitting() {
    let speedrun =
        json!({ "sequence": [{ "event": "start" }, { "event": "win" }], "within": 5000 });
    for (quits_at, wins) in [(2000, true), (4001, false)] {
        let (storage, clock) = (MemoryStorage::new(), Clock::default());
        let set_up = || create_builder(define_single(speedrun.clone())).play_clock(clock.reader());
        let launch = || set_up().persist(Persist::new(storage.clone())).build().unwrap();
        let first = launch();
        first.play(&["start"]);
        first.flush().unwrap();
        clock.set(quits_at);
        let export = first.export();
        drop(first);

        clock.set(0);
        let resumed = [launch(), set_up().restore(export).build().unwrap()];
        clock.set(1000);
        for engine in resumed {
            engine.play(&["win"]);
            assert_eq!(engine.is_unlocked("a"), wins);
        }
    }
}

#[test]
fn a_save_of_format_2_with_every_key_opens_whole() {
    let (list, save) = (
        Definitions::from_json(include_str!("../../fixtures/format-2.definitions.json")).unwrap(),
        include_str!("../../fixtures/format-2.save.json"),
    );
    for key in [
        "stats",
        "keys",
        "reads",
        "repeats",
        "period",
        "today",
        "disqualified",
        "launches",
        "added",
        "marks",
        "resets",
        "changes",
        "launch",
        "slot",
    ] {
        assert_mentions(save, &[&format!("\"{key}\":")]);
    }
    let builder = Achievements::builder().definitions(list).clock(|| 3 * 86_400_000);
    let engine = builder.restore(SaveData::from_json(save).unwrap()).build().unwrap();
    let (mut exported, mut expected) =
        (json!(engine.export()), serde_json::from_str::<Value>(save).unwrap());
    // Format 3 differs only in the history, and in how it holds a streak.
    expected["state"]["format"] = json!(3);
    expected["state"]["stats"]["days"]["rule"]["memory"]["kept"] =
        json!({ "runs": { "played": [[1, 3]], "at": 3 } });
    let [history, _] = [&mut exported, &mut expected].map(|save| save["state"]["history"].take());
    assert_eq!(exported, expected);
    assert_eq!(
        history["achievements"]["again"],
        json!({ "totals": { "": [3] }, "epoch": 1, "generation": 1 })
    );
    assert_eq!(
        history["stats"]["kills"]["totals"],
        json!({ "": [4], "/\"bat\"": [1], "/\"rat\"": [3] })
    );
    assert_eq!((engine.stat("kills"), engine.stat("days")), (Some(4.0), Some(3.0)));
    assert_eq!(["bounty", "daily"].map(|id| engine.progress(id).unwrap().times), [1, 3]);
    assert_eq!(
        (engine.snapshot().disqualification(), engine.owed_rewards().len()),
        (Some("cheats"), 4)
    );
}
