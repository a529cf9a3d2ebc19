//! What the random tests do not reach: conditions, detail, limits and slots.

use laurels::{Achievements, SaveData, Value, json};

use crate::support::*;

#[test]
fn a_condition_gets_its_params_and_the_payload_and_is_asked_only_when_it_matters() {
    let rule = json!({ "event": "e", "filter": { "ok": true }, "conditions": [{ "type": "above", "params": 5 }] });
    let asked = SharedLog::new();
    let above = with!(asked => move |limit: u64, payload: &Value| (asked.push(()), payload["n"].as_u64() > Some(limit)).1);
    let engine = create_builder(define_single(rule)).condition("above", above).build().unwrap();
    let tries = [(false, 9), (true, 5), (true, 6), (true, 7)];
    assert_eq!(
        tries.map(|(ok, n)| (
            engine.emit("e", json!({ "ok": ok, "n": n })),
            engine.is_unlocked("a")
        )
            .1),
        [false, false, true, true]
    );
    assert_eq!(asked.len(), 2);
}

#[test]
fn an_unregistered_condition_fails_even_negated_and_is_reported_once() {
    let (engine, problems) = build_with_problem_log(create_builder(define_single(
        json!({ "event": "e", "conditions": [{ "type": "night", "negate": true }] }),
    )));
    engine.play(&["e", "e"]);
    assert!(!engine.is_unlocked("a"));
    assert_eq!(problems.take(), ["the condition \"night\" cannot be asked: it is not registered"]);
    engine.register_condition("night", |(), _| false);
    engine.play(&["e"]);
    assert!(engine.is_unlocked("a"));
}

#[test]
fn detail_shows_each_part_and_what_a_set_lacks_and_subscribers_are_notified() {
    let engine = create_engine(define_single(json!({ "all": [
        { "event": "kill", "count": 50, "failOn": { "event": "hurt", "count": 2 } },
        { "event": "visit", "distinct": "biome", "count": 3, "by": "world", "filter": { "biome": { "in": ["ice", "sand", "moss"] } } },
    ] })));
    engine.play(&["kill"; 48]);
    [(1, "ice"), (2, "sand"), (2, "moss")]
        .iter()
        .for_each(|(world, biome)| engine.emit("visit", json!({ "world": world, "biome": biome })));
    let mut watcher = engine.store().watcher();
    engine.play(&["hurt"]);
    assert!(watcher.poll().is_some(), "detail shows a guard's count");
    engine.play(&["kill"]);
    let change = watcher.poll().unwrap();
    assert_eq!(Vec::from_iter(change.next.changed(&change.previous)), ["a"]);

    let detail = engine.detail("a").unwrap();
    let [kills, biomes] = &detail.parts[..] else { panic!("there are two") };
    assert_eq!(
        (detail.current, kills.current, kills.target, kills.event.as_deref()),
        (0.0, 49.0, 50.0, Some("kill"))
    );
    assert_eq!(
        json!([biomes.key, biomes.members, biomes.missing]),
        json!([2, ["moss", "sand"], ["ice"]])
    );
    engine.play(&["hurt"]);
    assert!(engine.progress("a").unwrap().failed && engine.detail("a").unwrap().parts[0].failed);
}

#[test]
fn detail_follows_a_sequence_and_an_unlocked_list() {
    let step = json!({ "event": "e", "count": 2 });
    let engine = create_engine(
        json!([{ "id": "a", "trigger": { "sequence": [step, step, step] } }, { "id": "b" }, { "id": "all", "trigger": { "unlocked": ["a", "b"] } }]),
    );
    engine.play(&["e"; 3]);
    engine.unlock("b");
    assert_eq!(
        Vec::from_iter(
            engine.detail("a").unwrap().parts.iter().map(|step| (step.current, step.met))
        ),
        [(2.0, true), (1.0, false), (0.0, false)]
    );
    let all = engine.detail("all").unwrap();
    assert_eq!(json!([all.members, all.missing]), json!([["b"], ["a"]]));
}

#[test]
fn a_crowded_window_stays_small_and_expires_a_little_early_but_never_late() {
    let clock = Clock::default();
    let engine =
        create_builder(define_single(json!({ "event": "e", "count": 1e9, "within": 20_000 })))
            .clock(clock.reader())
            .build()
            .unwrap();
    for now in 0..50_000 {
        clock.set(now);
        engine.play(&["e"]);
        let exact = (now + 1).min(20_001) as f64;
        assert!((exact - 20.0..=exact).contains(&engine.get_current("a")), "at {now}");
    }
    assert!(engine.export().to_json().len() < 30_000);
}

#[test]
fn within_runs_on_the_play_clock_and_unlocks_are_dated_by_the_other() {
    let wall = Clock::default();
    let engine = create_builder(define_single(json!({ "event": "e", "count": 2, "within": 10 })))
        .clock(wall.reader())
        .play_clock(|| 3)
        .build()
        .unwrap();
    [100, 9000].into_iter().for_each(|now| (wall.set(now), engine.play(&["e"])).1);
    assert_eq!(engine.progress("a").unwrap().unlocked_at, Some(9000));
}

#[test]
fn restoring_a_slot_rolls_back_only_slot_progress_and_never_an_unlock() {
    let counter = |id: &str, scope: &str, count: u8| json!({ "id": id, "scope": scope, "trigger": { "event": "e", "count": count } });
    let engine = create_engine(json!([
        counter("slot", "slot", 9),
        counter("profile", "profile", 9),
        counter("won", "slot", 3)
    ]));
    engine.play(&["e"]);
    let quicksave = engine.export_slot();
    assert_eq!(Vec::from_iter(quicksave.ids()), ["slot", "won"]);
    engine.play(&["e", "e"]);
    engine.restore_slot(quicksave).unwrap();
    assert_eq!(
        (engine.get_current("slot"), engine.get_current("profile"), engine.is_unlocked("won")),
        (1.0, 3.0, true)
    );
    engine.restore_slot(SaveData::default()).unwrap();
    assert_eq!((engine.get_current("slot"), engine.get_current("profile")), (0.0, 3.0));
}

#[test]
fn a_restored_deadline_has_the_time_that_it_had_left() {
    let finishes_at = |now: u64| {
        let (clock, rule) = (
            Clock::default(),
            json!({ "sequence": [{ "event": "start" }, { "event": "end" }], "within": 100 }),
        );
        let engine = create_builder(json!([{ "id": "a", "scope": "slot", "trigger": rule }]))
            .play_clock(clock.reader())
            .build()
            .unwrap();
        engine.play(&["start"]);
        clock.set(60);
        let quicksave = engine.export_slot();
        clock.set(5000);
        engine.play(&["end"]);
        clock.set(10);
        engine.restore_slot(quicksave).unwrap();
        clock.set(now);
        engine.play(&["end"]);
        engine.is_unlocked("a")
    };
    assert!(finishes_at(50) && !finishes_at(51));
}

#[test]
fn a_slot_restored_before_its_definitions_are_registered_is_kept_and_inherits_nothing() {
    let counter =
        |id: &str| json!({ "id": id, "scope": "slot", "trigger": { "event": id, "count": 9 } });
    let (list, played) =
        (json!([counter("a"), counter("b")]), create_engine(json!([counter("a"), counter("b")])));
    played.play(&["a"]);
    let slot = played.export_slot();
    played.play(&["a", "b"]);

    let early = create_builder(json!([]))
        .restore(SaveData::from_json(played.export().to_json()).unwrap())
        .build()
        .unwrap();
    early.restore_slot(slot.clone()).unwrap();
    assert_eq!(early.export_slot(), slot);
    early.register_achievements(parse_definitions(list)).unwrap();
    assert_eq!((early.get_current("a"), early.get_current("b")), (1.0, 0.0));
}

/// Returns an engine that saved with its play clock at one hour, relaunched with that clock at 0.
fn relaunch_after(list: Value, before: &[&str]) -> (Achievements, Clock) {
    let (first, clock) =
        (create_builder(list.clone()).play_clock(|| 3_600_000).build().unwrap(), Clock::default());
    first.play(before);
    (
        create_builder(list).play_clock(clock.reader()).restore(first.export()).build().unwrap(),
        clock,
    )
}

#[test]
fn time_played_since_a_relaunch_counts_even_before_the_first_timed_event() {
    for (now, in_time) in [(5000, true), (5001, false)] {
        let rule =
            json!({ "sequence": [{ "event": "spot" }, { "event": "kill" }], "within": 5000 });
        let (engine, clock) = relaunch_after(define_single(rule), &["spot"]);
        clock.set(now);
        engine.play(&["kill"]);
        assert_eq!(engine.is_unlocked("a"), in_time);
    }
}

#[test]
fn announcements_are_timed_by_their_unlocks_after_a_relaunch() {
    let spree = json!({ "id": "a", "trigger": { "event": "achievement:unlocked", "count": 2, "within": 5000 } });
    let (engine, clock) = relaunch_after(
        json!([spree, { "id": "x", "trigger": { "event": "x" } }, { "id": "y" }, { "id": "z" }]),
        &["x"],
    );
    let unlock = |(now, id)| (clock.set(now), engine.unlock(id), engine.is_unlocked("a")).2;
    assert_eq!([(600_000, "y"), (605_000, "z")].map(unlock), [false, true]);
}

#[test]
fn merging_a_save_whose_play_clock_is_far_ahead_leaves_a_live_window() {
    let list = json!([
        { "id": "a", "trigger": { "event": "a", "count": 2, "within": 100 } },
        { "id": "b", "trigger": { "event": "b", "count": 2, "within": 100 } },
    ]);
    let [here, there] = [5000, 3_600_000]
        .map(|now| create_builder(list.clone()).play_clock(move || now).build().unwrap());
    here.play(&["a"]);
    there.play(&["b"]);
    here.merge(there.export()).unwrap();
    here.play(&["a", "b"]);
    assert_eq!(here.unlocked_ids(), ["a", "b"]);
}

#[test]
fn a_collection_counts_only_its_listed_members_even_out_of_a_list() {
    let engine = create_engine(define_single(
        json!({ "event": "e", "distinct": "k", "count": 2, "filter": { "k": { "in": ["ice", "sand"] } } }),
    ));
    engine.emit("e", json!({ "k": ["cave", "ice", "swamp"] }));
    assert_eq!(engine.detail("a").unwrap().members, ["ice"]);
}

#[test]
fn has_needs_every_value_of_a_long_list() {
    let values = Vec::from_iter(0..40);
    let engine =
        create_engine(define_single(json!({ "event": "e", "filter": { "k": { "has": values } } })));
    engine.emit("e", json!({ "k": values[..39] }));
    assert!(!engine.is_unlocked("a"));
    engine.emit("e", json!({ "k": Vec::from_iter((0..50).rev()) }));
    assert!(engine.is_unlocked("a"));
}
