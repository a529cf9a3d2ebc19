//! One player on many devices: the counts that a merge adds, and the state that it must not
//! restore.

use laurels::{Achievements, Effects, MemoryStorage, Persist, SaveData, Value, json, limits};

use crate::support::{
    Clock, EngineExt, build_with_problem_log, create_builder, define_counters, define_single,
    parse_definitions,
};

/// A launch on the system's clock, from a save that has been through its JSON.
fn launch(list: &Value, save: &SaveData) -> Achievements {
    let save = SaveData::from_json(save.to_json()).unwrap();
    Achievements::builder()
        .definitions(parse_definitions(list.clone()))
        .restore(save)
        .build()
        .unwrap()
}

/// Runs `play` in one launch from `save`, and returns the export.
fn run_launch(list: &Value, save: &SaveData, play: impl FnOnce(&Achievements)) -> SaveData {
    let engine = launch(list, save);
    play(&engine);
    engine.dispose().unwrap();
    engine.export()
}

fn merge_saves(list: &Value, a: &SaveData, b: &SaveData) -> Achievements {
    let [engine, other_way] = [(a, b), (b, a)].map(|(local, remote)| {
        let engine = launch(list, local);
        engine.merge(SaveData::from_json(remote.to_json()).unwrap()).unwrap();
        engine
    });
    assert_eq!(engine.export().progress("a"), other_way.export().progress("a"));
    assert_eq!(engine.unlocked_ids(), other_way.unlocked_ids());
    engine
}

fn play(name: &str, times: usize) -> impl FnOnce(&Achievements) {
    move |engine| engine.play(&vec![name; times])
}

fn collect_paid_keys(engine: &Achievements) -> Vec<String> {
    let (mut effects, mut keys) = (Effects::<Vec<String>>::new(), Vec::new());
    effects.try_register_with_owed("gold", |(), owed, keys| {
        keys.push(owed.key.clone());
        Ok(())
    });
    engine.grant_rewards(&effects, &mut keys);
    keys
}

#[test]
fn play_on_two_devices_adds_up_also_from_a_save_of_format_1() {
    let list = define_counters(&["a"], 1000);
    let old = r#"{"state":{"progress":{"a":100},"unlocked":{},"format":1},"version":0}"#;
    for start in
        [run_launch(&list, &SaveData::default(), play("a", 100)), SaveData::from_json(old).unwrap()]
    {
        let [laptop, desktop] = [50, 30].map(|kills| run_launch(&list, &start, play("a", kills)));
        assert_eq!(merge_saves(&list, &laptop, &desktop).get_current("a"), 180.0);
    }
}

#[test]
fn a_save_with_no_history_is_never_counted_twice() {
    let list = define_counters(&["a"], 1000);
    let played = run_launch(&list, &SaveData::default(), play("a", 100));
    let stripped =
        SaveData::from_json(r#"{"state":{"progress":{"a":100},"unlocked":{}}}"#).unwrap();
    assert_eq!(
        merge_saves(&list, &played, &run_launch(&list, &stripped, play("a", 5))).get_current("a"),
        105.0
    );
}

#[test]
fn yesterdays_copy_does_not_bring_back_a_broken_streak() {
    let list = define_single(json!({ "event": "win", "count": 5, "resetOn": { "event": "loss" } }));
    let yesterday = run_launch(&list, &SaveData::default(), play("win", 4));
    let today = run_launch(&list, &yesterday, play("loss", 1));
    for other in [yesterday.clone(), run_launch(&list, &yesterday, play("unmatched", 1))] {
        let engine = merge_saves(&list, &today, &other);
        engine.play(&["win"]);
        assert_eq!((engine.get_current("a"), engine.is_unlocked("a")), (1.0, false));
    }
}

#[test]
fn each_key_takes_the_side_that_changed_it() {
    let part =
        json!({ "event": "won", "failOn": { "event": "meat" }, "resetOn": { "event": "new" } });
    let list = define_single(json!({ "by": "world", "all": [part] }));
    let in_world =
        |event, world| move |engine: &Achievements| engine.emit(event, json!({ "world": world }));
    let start = run_launch(&list, &SaveData::default(), in_world("meat", "c"));
    let laptop =
        run_launch(&list, &run_launch(&list, &start, in_world("meat", "a")), in_world("new", "c"));
    let desktop = run_launch(&list, &start, in_world("meat", "b"));
    for (world, unlocks) in [("a", false), ("b", false), ("c", true)] {
        let engine = merge_saves(&list, &laptop, &desktop);
        in_world("won", world)(&engine);
        assert_eq!(engine.is_unlocked("a"), unlocks, "{world}");
    }
}

#[test]
fn a_reset_stays_but_takes_no_unlock_that_it_did_not_know_of() {
    let list = json!({
        "stats": [{ "id": "s", "event": "a" }],
        "achievements": [
            { "id": "a", "trigger": { "event": "a", "count": 2 }, "rewards": [{ "type": "gold" }] },
            { "id": "b", "trigger": { "event": "b" } },
        ],
    });
    let idle = run_launch(&list, &SaveData::default(), play("a", 2));
    let one_by_one = |engine: &Achievements| {
        collect_paid_keys(engine);
        engine.reset("a");
        engine.reset("b");
        engine.reset_stat("s");
    };
    for reset in
        [run_launch(&list, &idle, one_by_one), run_launch(&list, &idle, Achievements::reset_all)]
    {
        let engine = merge_saves(&list, &reset, &idle);
        assert_eq!((engine.get_current("a"), engine.stat("s")), (0.0, Some(0.0)));
        assert_eq!((engine.unlocked_ids().len(), engine.owed_rewards().len()), (0, 0));
        assert_eq!(
            merge_saves(&list, &reset, &run_launch(&list, &idle, play("b", 1))).unlocked_ids(),
            ["b"]
        );
    }
}

#[test]
fn counts_are_exact_up_to_the_stated_launches_and_never_too_high_past_them() {
    let list = define_counters(&["a"], 100_000);
    let launches = |start: &SaveData, count| {
        (0..count).fold(start.clone(), |save, _| run_launch(&list, &save, play("a", 1)))
    };
    let start = launches(&SaveData::default(), 300);
    let long = launches(&start, 200);
    assert_eq!(
        merge_saves(&list, &long, &launches(&start, limits::EXACT_LAUNCHES)).get_current("a"),
        516.0
    );
    assert_eq!(merge_saves(&list, &long, &launches(&start, 20)).get_current("a"), 516.0);
    let longer = launches(&long, 100);
    assert_eq!(merge_saves(&list, &longer, &start).get_current("a"), 600.0);
    assert!(
        (600.0..=601.0)
            .contains(&merge_saves(&list, &longer, &launches(&start, 1)).get_current("a"))
    );
    assert!(longer.to_json().len() < 16_000, "{}", longer.to_json().len());
}

#[test]
fn a_copy_that_was_taken_during_a_launch_adds_up() {
    let list = define_counters(&["a"], 100_000);
    let running = launch(&list, &SaveData::default());
    running.play(&["a"; 10]);
    let copy = (0..200).fold(running.export(), |save, _| run_launch(&list, &save, play("a", 1)));
    running.play(&["a"; 5]);
    assert_eq!(merge_saves(&list, &running.export(), &copy).get_current("a"), 215.0);
}

#[test]
fn a_stat_that_both_devices_start_from_a_count_is_not_doubled() {
    let (old, event) = (define_single(json!({ "event": "e", "count": 1000 })), "e");
    let new = json!({ "stats": [{ "id": "s", "event": event }], "achievements": define_single(json!({ "stat": "s", "count": 1000 })) });
    let start = run_launch(&old, &SaveData::default(), play(event, 100));
    let restarted = run_launch(&new, &start, play(event, 5));
    let reloaded = run_launch(&old, &start, |engine| {
        engine.register_achievements(parse_definitions(new.clone())).unwrap();
        engine.play(&[event; 3]);
    });
    assert_eq!(merge_saves(&new, &restarted, &reloaded).stat("s"), Some(108.0));
}

#[test]
fn play_from_before_a_rename_or_a_move_to_a_stat_adds_up() {
    let count = json!({ "event": "e", "count": 1000 });
    let old = json!([{ "id": "old", "trigger": count }]);
    let start = run_launch(&old, &SaveData::default(), play("e", 100));
    let saves = [50, 30].map(|times| run_launch(&old, &start, play("e", times)));

    let renamed = json!([{ "id": "a", "formerIds": ["old"], "trigger": count }]);
    let [laptop, desktop] = saves.each_ref().map(|save| {
        run_launch(&json!([]), save, |engine| {
            engine.register_achievements(parse_definitions(renamed.clone())).unwrap();
            engine.play(&["e"]);
        })
    });
    assert_eq!(merge_saves(&renamed, &laptop, &desktop).get_current("a"), 182.0);

    let stat = json!({ "stats": [{ "id": "s", "event": "e" }], "achievements": [{ "id": "old", "trigger": { "stat": "s", "count": 1000 } }] });
    assert_eq!(merge_saves(&stat, &saves[0], &saves[1]).stat("s"), Some(180.0));
}

#[test]
fn a_level_that_both_devices_reach_is_not_added() {
    let list = define_single(json!({ "manual": 50 }));
    let [laptop, desktop] = [30, 28].map(|level| {
        run_launch(&list, &SaveData::default(), |engine| assert!(engine.advance_to("a", level)))
    });
    assert_eq!(merge_saves(&list, &laptop, &desktop).get_current("a"), 30.0);
}

#[test]
fn a_merge_leaves_this_sessions_progress_alone() {
    let rule = json!({ "event": "e", "count": 9, "failOn": { "event": "hit" } });
    let list = json!([{ "id": "a", "scope": "session", "trigger": rule }]);
    let engine = launch(&list, &SaveData::default());
    engine.play(&["e", "e", "hit"]);
    engine.merge(run_launch(&list, &engine.export(), play("e", 1))).unwrap();
    assert_eq!((engine.get_current("a"), engine.progress("a").unwrap().failed), (2.0, true));
}

#[test]
fn an_unlock_and_its_reward_outlast_a_reset_and_a_slot_that_never_knew_of_them() {
    let list = json!([
        { "id": "a", "trigger": { "event": "a" }, "rewards": [{ "type": "gold", "scope": "slot" }] },
        { "id": "b", "trigger": { "event": "b", "count": 99 } },
    ]);
    let earned = run_launch(&list, &SaveData::default(), play("a", 1));
    let earned = (0..20).fold(earned, |save, _| run_launch(&list, &save, play("b", 1)));
    let other = run_launch(&list, &SaveData::default(), |engine| {
        engine.reset("a");
        engine.restore_slot(SaveData::default()).unwrap();
    });
    let engine = merge_saves(&list, &earned, &other);
    assert_eq!((engine.is_unlocked("a"), collect_paid_keys(&engine).len()), (true, 1));
}

#[test]
fn a_slot_and_a_disqualification_take_the_side_that_changed_them() {
    let list = json!([{ "id": "a", "scope": "slot", "trigger": { "event": "a", "count": 99 } }]);
    let start = run_launch(&list, &SaveData::default(), |engine| {
        engine.play(&["a"; 9]);
        engine.disqualify("cheats");
    });
    let new_game = run_launch(&list, &start, |engine| {
        engine.requalify();
        engine.restore_slot(SaveData::default()).unwrap();
        engine.play(&["a"]);
    });
    let engine = merge_saves(&list, &start, &new_game);
    assert_eq!((engine.get_current("a"), engine.snapshot().disqualification()), (1.0, None));
}

#[test]
fn latest_takes_the_later_and_a_streak_of_days_joins() {
    let list = json!({ "stats": [
        { "id": "level", "event": "e", "latest": "level" },
        { "id": "days", "event": "e", "streakOf": "calendar:day" },
    ], "achievements": [] });
    let clock = Clock::default();
    let on_days = |save: &SaveData, days: &[u64]| {
        let engine = create_builder(list.clone())
            .clock(clock.reader())
            .restore(save.clone())
            .build()
            .unwrap();
        for day in days {
            clock.set(day * 86_400_000);
            engine.emit("e", json!({ "level": 10 - day }));
        }
        engine
    };
    let start = on_days(&SaveData::default(), &[1]).export();
    let laptop = on_days(&start, &[2, 3]).export();
    let desktop = on_days(&start, &[4]);
    desktop.merge(laptop).unwrap();
    assert_eq!((desktop.stat("level"), desktop.stat("days")), (Some(6.0), Some(4.0)));
}

#[test]
fn bounties_of_two_devices_are_each_paid_once_under_keys_of_their_own() {
    let list = json!([{ "id": "a", "repeat": "always", "trigger": { "event": "a", "count": 10 }, "rewards": [{ "type": "gold" }] }]);
    let start = run_launch(&list, &SaveData::default(), play("a", 2));
    let (laptop, desktop) = (launch(&list, &start), run_launch(&list, &start, play("a", 13)));
    laptop.play(&["a"; 24]);
    let unpaid = laptop.export();
    let mut keys = collect_paid_keys(&laptop);
    assert_eq!(collect_paid_keys(&launch(&list, &unpaid)), keys, "a key outlives a restart");

    let engine = merge_saves(&list, &laptop.export(), &desktop);
    engine.merge(unpaid).unwrap();
    assert_eq!((engine.progress("a").unwrap().times, engine.get_current("a")), (3, 9.0));
    keys.extend(collect_paid_keys(&engine));
    keys.sort();
    assert!(keys.len() == 3 && keys.is_sorted_by(|a, b| a < b), "{keys:?}");
}

#[test]
fn events_that_completed_a_bounty_on_both_devices_are_one_round() {
    let list = define_bounty(10);
    let start = run_launch(&list, &SaveData::default(), play("a", 9));
    let [laptop, desktop] = [(); 2].map(|()| run_launch(&list, &start, play("a", 1)));
    let engine = merge_saves(&list, &laptop, &desktop);
    assert_eq!((engine.progress("a").unwrap().times, engine.get_current("a")), (1, 1.0));
    assert_eq!(count_events_to_next_round(&engine), Some(9));
}

/// A save of format 2 in which two devices have each been paid a round from the same events.
fn create_save_with_deficit(deficit: u64) -> SaveData {
    let state = json!({ "progress": {}, "unlocked": { "a": 1 }, "format": 2,
        "repeats": { "a": { "times": 2 } }, "deficit": { "a": deficit } });
    SaveData::from_json(json!({ "state": state }).to_string()).unwrap()
}

#[test]
fn a_deficit_is_made_up_before_the_next_round() {
    let round =
        |engine: &Achievements| (engine.progress("a").unwrap().times, engine.get_current("a"));
    let save = create_save_with_deficit(9);
    assert_eq!(save.progress("a"), 0.0);

    // Two rounds have come from 11 events, and the third must wait for the 30th.
    let engine = launch(&define_bounty(10), &save);
    engine.play(&["a"; 4]);
    assert_eq!((round(&engine), engine.detail("a").unwrap().current), ((2, 0.0), 0.0));
    engine.merge(save.clone()).unwrap();
    engine.play(&["a"; 14]);
    assert_eq!(round(&engine), (2, 9.0));
    engine.play(&["a"]);
    assert_eq!(round(&engine), (3, 0.0));

    // A rule of another kind has no deficit, and does not restart.
    let set = json!({ "event": "a", "distinct": "k", "count": 10 });
    let list = json!([{ "id": "a", "repeat": "always", "trigger": set }]);
    let (engine, problems) = build_with_problem_log(create_builder(list).restore(save));
    engine.emit("a", json!({ "k": 1 }));
    assert_eq!((round(&engine), problems.take()), ((2, 1.0), vec![]));
}

fn define_bounty(count: u64) -> Value {
    json!([{ "id": "a", "repeat": "always", "trigger": { "event": "a", "count": count } }])
}

/// How many more events it takes to complete a round of "a".
fn count_events_to_next_round(engine: &Achievements) -> Option<u32> {
    let times = || engine.progress("a").unwrap().times;
    let before = times();
    (1..100).find(|_| (engine.play(&["a"]), times() > before).1)
}

/// A launch with these definitions from the start, and one that registers them later.
fn apply_patch(list: &Value, save: &SaveData) -> [Achievements; 2] {
    let late = launch(&json!([]), save);
    late.register_achievements(parse_definitions(list.clone())).unwrap();
    [launch(list, save), late]
}

#[test]
fn a_deficit_shrinks_with_a_target_that_a_patch_lowers() {
    for engine in apply_patch(&define_bounty(10), &create_save_with_deficit(499)) {
        assert_eq!(count_events_to_next_round(&engine), Some(20));
    }
}

#[test]
fn what_was_counted_before_an_achievement_repeated_is_not_counted_again_by_a_merge() {
    let once = define_counters(&["a"], 10);
    for (shared, there, since, times, to_go) in
        [(0, 10, 0, 2, 10), (0, 10, 1, 2, 9), (5, 3, 0, 1, 7)]
    {
        let start = run_launch(&once, &SaveData::default(), play("a", shared));
        let [laptop, desktop] =
            [10 - shared, there].map(|n| run_launch(&once, &start, play("a", n)));
        for engine in apply_patch(&define_bounty(10), &laptop) {
            play("a", since)(&engine);
            engine.merge(desktop.clone()).unwrap();
            assert_eq!(engine.progress("a").unwrap().times, times);
            assert_eq!(count_events_to_next_round(&engine), Some(to_go));
        }
    }
}

#[test]
fn counts_that_move_to_a_stat_still_add_up_if_its_definition_is_registered_late() {
    let plain = define_counters(&["a"], 1000);
    let with_stat = json!({ "stats": [{ "id": "s", "event": "a" }],
        "achievements": [{ "id": "a", "trigger": { "stat": "s", "count": 1000 } }] });
    let start = run_launch(&plain, &SaveData::default(), play("a", 100));
    let [laptop, desktop] = [50, 30].map(|kills| run_launch(&plain, &start, play("a", kills)));
    for (here, there) in
        apply_patch(&with_stat, &laptop).iter().zip(apply_patch(&with_stat, &desktop))
    {
        here.merge(there.export()).unwrap();
        assert_eq!(here.stat("s"), Some(180.0));
    }
}

#[test]
fn counts_and_stats_that_are_renamed_still_add_up_if_they_are_registered_late() {
    let list = |id: &str, former: &[&str]| {
        json!({
            "stats": [{ "id": id, "formerIds": former, "event": "a" }],
            "achievements": [{ "id": id, "formerIds": former, "trigger": { "event": "a", "count": 1000 } }],
        })
    };
    let (old, new) = (list("a", &[]), list("b", &["a"]));
    let start = run_launch(&old, &SaveData::default(), play("a", 100));
    let [laptop, desktop] = [50, 30].map(|kills| run_launch(&old, &start, play("a", kills)));
    for (here, there) in apply_patch(&new, &laptop).iter().zip(apply_patch(&new, &desktop)) {
        here.merge(there.export()).unwrap();
        assert_eq!((here.get_current("b"), here.stat("b")), (180.0, Some(180.0)));
    }
}

#[test]
fn a_bounty_with_session_scope_takes_nothing_from_another_session() {
    let mut list = define_bounty(10);
    list[0]["scope"] = json!("session");
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (engines, mut events) = ([(); 2].map(|()| launch(&list, &SaveData::default())), [0; 2]);
        for _ in 0..8 {
            let (side, more) = (random.usize(..2), random.usize(1..11));
            play("a", more)(&engines[side]);
            events[side] += more;
            engines[side].merge(engines[1 - side].export()).unwrap();
        }
        for (engine, events) in engines.iter().zip(events) {
            assert_eq!(
                count_events_to_next_round(engine),
                Some(10 - events as u32 % 10),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_key_is_never_that_of_an_achievement_that_was_folded_into_its_own() {
    let gold = json!([{ "type": "gold" }]);
    let old = json!([{ "id": "a", "rewards": gold }, { "id": "b", "rewards": gold }]);
    let engine = launch(&old, &SaveData::default());
    engine.unlock("a");
    let paid = collect_paid_keys(&engine);
    engine.reset("a");
    engine.unlock("b");
    let new = json!([{ "id": "b", "formerIds": ["a"], "rewards": gold }]);
    let keys = collect_paid_keys(&launch(&new, &engine.export()));
    assert_ne!(keys, paid);
    assert_eq!(keys, collect_paid_keys(&engine));
}

#[test]
fn a_key_is_the_same_on_two_devices_and_new_after_a_reset() {
    let list = json!([{ "id": "a", "rewards": [{ "type": "gold" }] }]);
    let [laptop, desktop] = [(); 2].map(|()| launch(&list, &SaveData::default()));
    let earn = |engine: &Achievements| (engine.unlock("a"), collect_paid_keys(engine)).1;
    let first = earn(&laptop);
    assert_eq!((first.len(), &earn(&desktop)), (1, &first));
    laptop.reset("a");
    assert_ne!(earn(&laptop), first);
}

#[test]
fn launches_that_a_clock_cannot_tell_apart_lose_no_unlock() {
    let [a, b] = ["a", "b"].map(|id| {
        let engine = create_builder(define_counters(&["a", "b"], 1)).build().unwrap();
        engine.play(&[id]);
        engine
    });
    a.merge(b.export()).unwrap();
    assert_eq!(a.unlocked_ids(), ["a", "b"]);
}

#[test]
fn merging_saves_of_two_versions_skips_no_migration() {
    let at_version = |version, save: SaveData| {
        let mut builder = create_builder(define_counters(&["old", "new"], 99));
        if version == 1 {
            builder = builder.migrate(1, |save| {
                save.rename("old", "new");
                Ok(())
            });
        }
        builder.restore(save).build().unwrap()
    };
    let (old, new) = (at_version(0, SaveData::default()), at_version(1, SaveData::default()));
    old.play(&["old"; 7]);
    new.unlock("old");
    for (mut local, remote) in [(old.export(), new.export()), (new.export(), old.export())] {
        local.merge(&remote);
        let engine = at_version(1, SaveData::from_json(local.to_json()).unwrap());
        assert_eq!(
            (engine.get_current("new"), engine.unlocked_ids()),
            (7.0, vec!["old".to_owned()])
        );
    }
}

#[test]
fn two_engines_on_one_storage_count_each_event_once() {
    let storage = MemoryStorage::new();
    let open = || {
        let builder =
            Achievements::builder().definitions(parse_definitions(define_counters(&["a"], 1000)));
        builder.persist(Persist::new(storage.clone())).build().unwrap()
    };
    let tabs = [open(), open()];
    for round in 0..40 {
        tabs[round % 2].play(&["a"; 3]);
        tabs[round % 2].flush().unwrap();
    }
    assert_eq!(open().get_current("a"), 120.0);
}

#[test]
fn what_is_played_while_a_conflict_is_merged_counts_once() {
    let ids = Vec::from_iter((0..300).map(|number| number.to_string()));
    let mut list = define_counters(&Vec::from_iter(ids.iter().map(String::as_str)), 1 << 40);
    list[299]["trigger"] = json!({ "manual": 1e12 });
    let storage = MemoryStorage::new();
    let open = || {
        let builder = Achievements::builder().definitions(parse_definitions(list.clone()));
        builder.persist(Persist::new(storage.clone())).build().unwrap()
    };
    let (busy, other, mut emitted) = (open(), open(), 0.0);
    let (announced, _subscription_guard) = crate::support::record_announcements(&busy);
    for (round, id) in (1..=20).zip(&ids[2..]) {
        other.play(&["0"]);
        other.flush().unwrap();
        std::thread::scope(|scope| {
            busy.play(&["1"]);
            let saving = scope.spawn(|| busy.flush().unwrap());
            // In every other round, a change that cannot be replayed happens in between.
            if round % 2 == 0 {
                busy.unlock(id);
            }
            while !saving.is_finished() {
                busy.play(&["0"]);
                busy.advance("299", 1);
                emitted += 1.0;
                std::thread::sleep(std::time::Duration::from_micros(50));
            }
        });
        assert_eq!(busy.get_current("0"), emitted + f64::from(round));
        assert_eq!(busy.get_current("299"), emitted);
    }
    assert_eq!(announced.len(), 10);
}

#[test]
fn a_conflict_tells_subscribers_what_changed_and_announces_what_it_completes() {
    let storage = MemoryStorage::new();
    let [here, there] = [(); 2].map(|()| {
        let builder = Achievements::builder()
            .definitions(parse_definitions(define_counters(&["a", "b", "c"], 2)));
        builder
            .persist(Persist::new(storage.clone()).interval(std::time::Duration::MAX))
            .build()
            .unwrap()
    });
    there.play(&["a", "b"]);
    there.flush().unwrap();
    here.play(&["a", "c"]);
    let ((announced, _subscription_guard), mut watcher) =
        (crate::support::record_announcements(&here), here.store().watcher());
    here.flush().unwrap();
    let change = watcher.poll().unwrap();
    assert_eq!(Vec::from_iter(change.next.changed(&change.previous)), ["a", "b"]);
    assert_eq!(announced.take(), ["a"]);
}

#[test]
fn sums_that_together_are_within_rounding_of_the_target_reach_it() {
    let list = define_single(json!({ "event": "walk", "amountFrom": "km", "count": 0.8 }));
    let [laptop, desktop] = [0.7, 0.1].map(|km| {
        run_launch(&list, &SaveData::default(), |engine| engine.emit("walk", json!({ "km": km })))
    });
    assert!(merge_saves(&list, &laptop, &desktop).is_unlocked("a"));
}
