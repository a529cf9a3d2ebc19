//! Seeded random play: against the model, through saves and merges, and through the recorder.

mod against_model;

use fastrand::Rng;
use laurels::tools::Replay;
use laurels::{Achievements, Catalog, Effects, SaveData, Value, json};

use crate::support::generate::{self, IDS, iterate_seeds, pick};
use crate::support::{
    Clock, EngineExt, SharedBytes, allow_problems, create_builder, parse_definitions,
    record_announcements,
};

/// A builder that allows the problems which generated events, ids and patches cause.
fn create_random_builder(list: Value) -> laurels::Builder {
    create_builder(list).on_error(allow_problems(&[
        "cannot count the event",
        "starts over in whole or in part",
        "no achievement has that id",
        "its pool has not selected it",
    ]))
}

/// Plays with a clock that also jumps back. Rewards stay owed, unless the play happens to pay them.
fn play(engine: &Achievements, clock: &Clock, random: &mut Rng, steps: usize) {
    let mut effects = Effects::new();
    effects.register("gold", |(), (): &mut ()| {});
    let mut now = random.u64(0..1000);
    for _ in 0..steps {
        now = if random.u8(0..20) == 0 { now / 2 } else { now + pick(random, &[0, 50, 200]) };
        clock.set(now);
        match random.u8(0..50) {
            0 => _ = engine.unlock(pick(random, &IDS)),
            1 => _ = engine.grant_rewards(&effects, &mut ()),
            _ => {
                let (name, payload) = generate::generate_event(random);
                engine.emit(name, payload);
            }
        }
    }
}

fn create_device(list: &Value) -> (Achievements, Clock) {
    let clock = Clock::default();
    (create_random_builder(list.clone()).clock(clock.reader()).build().unwrap(), clock)
}

#[test]
fn a_save_and_load_changes_nothing_even_when_the_clock_jumps_back() {
    for (seed, mut random) in iterate_seeds(100) {
        let mut list = generate::generate_definitions(&mut random);
        // A load reads the clock, so the engine that is not reloaded must too, to observe the same
        // jumps.
        list[7]["trigger"] = json!({ "event": "look", "count": 1e9, "within": 1 });
        list[7]["id"] = json!("watch");
        let ((steady, clock), (mut restarted, other_clock)) =
            (create_device(&list), create_device(&list));
        for _ in 0..15 {
            let mut same = random.fork();
            play(&steady, &clock, &mut same.clone(), 6);
            play(&restarted, &other_clock, &mut same, 6);
            [&steady, &restarted].iter().for_each(|engine| engine.play(&["look"]));
            let save = SaveData::from_json(restarted.export().to_json()).unwrap();
            restarted = create_random_builder(list.clone())
                .clock(other_clock.reader())
                .restore(save)
                .build()
                .unwrap();
            assert_eq!(restarted.export(), steady.export(), "seed {seed}");
            assert_eq!(
                IDS.map(|id| restarted.detail(id)),
                IDS.map(|id| steady.detail(id)),
                "seed {seed}"
            );
        }
    }
}

fn merge_saves(a: &SaveData, b: &SaveData) -> SaveData {
    let mut merged = a.clone();
    merged.merge(b);
    merged
}

/// The order of changes to `by` keys only breaks ties, and is lost for a key that a merge evicts.
fn remove_key_order(value: &mut Value) {
    if let Some(keys) = value.get_mut("keys").and_then(Value::as_array_mut) {
        keys.iter_mut().for_each(|key| key[1] = Value::Null);
        keys.sort_by_key(|key| key[0].to_string());
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_key_order),
        Value::Object(members) => members.values_mut().for_each(remove_key_order),
        _ => {}
    }
}

#[test]
fn merging_is_commutative_associative_and_idempotent_and_loses_no_unlock() {
    for (seed, mut random) in iterate_seeds(150) {
        let list = generate::generate_definitions(&mut random);
        // Every fourth time, one device has other definitions under the same ids.
        let other_list =
            if seed % 4 == 0 { generate::generate_definitions(&mut random) } else { list.clone() };
        let [a, b, c] = [&list, &other_list, &list].map(|list| {
            let (engine, clock) = create_device(list);
            play(&engine, &clock, &mut random, 25);
            engine.export()
        });
        let both = merge_saves(&a, &b);
        assert_eq!(both, merge_saves(&b, &a), "seed {seed}");
        assert_eq!(merge_saves(&a, &a), a, "seed {seed}");
        assert_eq!(merge_saves(&both, &b), both, "seed {seed}");
        if list == other_list {
            let [left, right] = [merge_saves(&both, &c), merge_saves(&a, &merge_saves(&b, &c))]
                .map(|save| {
                    let mut save = json!(save);
                    remove_key_order(&mut save);
                    save
                });
            assert_eq!(left, right, "seed {seed}");
        }

        let engine = create_random_builder(list).restore(a.clone()).build().unwrap();
        let (announced, _subscription_guard) = record_announcements(&engine);
        engine.merge(b.clone()).unwrap();
        let announced = announced.take();
        for id in IDS {
            let earliest = a.unlocked_at(id).into_iter().chain(b.unlocked_at(id)).min();
            assert_eq!(both.unlocked_at(id), earliest, "seed {seed}");
            if earliest.is_some() {
                assert_eq!(engine.progress(id).unwrap().unlocked_at, earliest, "seed {seed}");
                assert!(!announced.contains(&id.to_owned()), "seed {seed}");
            }
        }
    }
}

#[test]
fn replaying_a_recording_gives_the_same_state() {
    for (seed, mut random) in iterate_seeds(100) {
        let mut list = generate::generate_definitions(&mut random);
        list[0]["scope"] = json!("slot");
        let moods = json!([{ "type": "mood", "params": 1 }, { "type": "mood", "params": 2, "negate": true }]);
        list[1]["trigger"] = json!({ "event": "hit", "count": 4, "conditions": moods });
        // Both clocks move at every reading, and the conditions answer at random.
        let jitter = |seed| {
            let random = std::sync::Mutex::new((Rng::with_seed(seed), 0));
            move || {
                let (random, now) = &mut *random.lock().unwrap();
                *now += random.u64(0..60);
                *now
            }
        };
        let mood = jitter(seed);
        let mut effects = Effects::new();
        effects.register("gold", |(), (): &mut ()| {});
        let builder = create_random_builder(list.clone())
            .clock(jitter(seed + 1))
            .play_clock(jitter(seed + 2))
            .effects(effects, ());
        let engine = builder.condition("mood", move |_: u8, _| mood() % 2 == 0).build().unwrap();

        play(&engine, &Clock::default(), &mut random, seed as usize % 20);
        let (log, mut slot, mut whole) =
            (SharedBytes::default(), SaveData::default(), SaveData::default());
        let recording = engine.record(log.clone());
        for _ in 0..40 {
            let id = pick(&mut random, &IDS);
            match random.u8(0..24) {
                0 => engine.reset(id),
                1 => _ = engine.adopt([id]),
                2 => _ = engine.advance_to("manual", random.u8(0..7)),
                3 => (slot, whole) = (engine.export_slot(), engine.export()),
                4 => engine.restore_slot(slot.clone()).unwrap(),
                5 => engine.merge(whole.clone()).unwrap(),
                6 => engine.suspend(),
                7..=9 => engine.resume(),
                10 => engine
                    .register_achievements(parse_definitions(
                        json!([{ "id": "a2", "trigger": generate::generate_trigger(&mut random) }]),
                    ))
                    .unwrap(),
                11..=14 => engine.events().batch(|frame| {
                    (0..5)
                        .map(|_| generate::generate_event(&mut random))
                        .for_each(|(name, payload)| frame.emit(name, &payload));
                }),
                _ => play(&engine, &Clock::default(), &mut random, 2),
            }
        }
        recording.finish().unwrap();

        let log = log.0.lock().unwrap().clone();
        let played =
            Replay::new(&Catalog::new(parse_definitions(list)).unwrap()).run(&log[..]).unwrap();
        // An export records its time, and the game's clock has advanced since the last line.
        let [replayed, live] = [&played.achievements, &engine].map(|engine| {
            let mut save = json!(engine.export());
            save["state"]["clock"].take();
            save["state"]["history"].take();
            save
        });
        assert_eq!(replayed, live, "seed {seed}");
    }
}

#[test]
fn changed_names_exactly_what_differs_between_any_two_snapshots() {
    for (seed, mut random) in iterate_seeds(20) {
        let ids = Vec::from_iter((0..random.usize(1..5000)).map(|number| number.to_string()));
        let engine = create_builder(
            ids.iter().map(|id| json!({ "id": id, "trigger": { "manual": 9 } })).collect(),
        )
        .build()
        .unwrap();
        let mut held = vec![engine.snapshot()];
        for _ in 0..200 {
            engine.advance(&pick(&mut random, &ids), random.u8(0..6));
            // Holding some snapshots and not others makes the store both copy and recycle.
            if random.u8(0..25) == 0 {
                held.push(engine.snapshot());
            }
        }
        for _ in 0..4 {
            let (a, b) = (pick(&mut random, &held), pick(&mut random, &held));
            let differing = ids.iter().filter(|id| a.progress(id) != b.progress(id));
            assert_eq!(Vec::from_iter(a.changed(&b)), Vec::from_iter(differing), "seed {seed}");
        }
    }
}
