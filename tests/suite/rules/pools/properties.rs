//! Seeded random play: the promises of a pool across relaunches, patches, clocks and merges.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use laurels::tools::Replay;
use laurels::{Catalog, SaveData, Value, Weekday, json};

use super::{MONDAY, POOL, complete_members, create_ids, define_pool, iterate_members};
use crate::support::dates::{DAY, HOUR};
use crate::support::game::{Game, GameSettings};
use crate::support::generate::{iterate_seeds, pick};
use crate::support::{EngineExt, SharedBytes, parse_definitions};

const ID_COUNT: usize = 12;

/// Returns a pool of a random subset of the ids, in a random order.
fn generate_pool(random: &mut Rng, pick: usize, rerolls: usize) -> Value {
    let mut ids = create_ids(ID_COUNT);
    random.shuffle(&mut ids);
    ids.truncate(random.usize(1..=ID_COUNT));
    define_pool(&ids, pick, rerolls)
}

fn generate_settings(random: &mut Rng, pick: usize, rerolls: usize) -> GameSettings {
    let settings = GameSettings::new(generate_pool(random, pick, rerolls), MONDAY);
    GameSettings { pool_seed: random.u64(..), ..settings }
}

/// Sends events for random members, whether or not they are selected.
fn play_members(game: &Game, random: &mut Rng) {
    let ids = create_ids(ID_COUNT);
    let names = Vec::from_iter((0..random.u8(1..20)).map(|_| pick(random, &ids)));
    match random.bool() {
        true => game.events().batch(|frame| names.iter().for_each(|name| frame.emit(name, &()))),
        false => names.iter().for_each(|name| game.play(&[name])),
    }
}

/// Rerolls a random selected member, if there is one. Returns it if that succeeds.
fn reroll_member(game: &Game, random: &mut Rng) -> Option<String> {
    random.choice(game.list_selected(POOL)).filter(|id| game.reroll(id))
}

/// Returns the end of the current period, which identifies it.
fn get_period(game: &Game) -> u64 {
    game.snapshot().pool(POOL).unwrap().ends_at.unwrap()
}

#[derive(Default)]
struct PeriodRecord {
    selected: Vec<String>,
    paid: Vec<String>,
    reroll_count: usize,
}

#[test]
fn one_device_keeps_its_selection_and_stays_within_pick_and_rerolls() {
    let (mut payment_count, mut revisit_count) = (0, 0);
    for (seed, mut random) in iterate_seeds(100) {
        let (pick_count, rerolls) = (random.usize(1..5), random.usize(0..3));
        let mut game = generate_settings(&mut random, pick_count, rerolls).launch();
        let (start, mut periods) = (game.settings.now, BTreeMap::<u64, PeriodRecord>::new());
        for step in 0..80 {
            let (mut rerolled, old_period) = (None, get_period(&game));
            match random.u8(0..12) {
                0 => game.relaunch(),
                1 => game.patch(generate_pool(&mut random, pick_count, rerolls)),
                2 => {
                    game.settings.file = generate_pool(&mut random, pick_count, rerolls);
                    game.settings.pool_seed = random.u64(..);
                    game.relaunch();
                }
                3 => game.merge_from(&game),
                // The clock goes forwards and back, over as many periods as a save remembers.
                4..=6 => {
                    game.set_clock(start + random.u64(0..7 * 24) * HOUR);
                    game.pump();
                }
                7 | 8 => rerolled = reroll_member(&game, &mut random),
                _ => play_members(&game, &mut random),
            }
            let (period, selected) = (get_period(&game), game.list_selected(POOL));
            revisit_count += usize::from(period != old_period && periods.contains_key(&period));
            let record = periods.entry(period).or_default();
            record.reroll_count += usize::from(rerolled.is_some());
            record.paid.extend(game.pay_rewards());
            let context = format!("seed {seed}, step {step}: {selected:?}, paid {:?}", record.paid);

            let is_defined = |id: &&String| game.progress(id).is_some();
            for id in record.selected.iter().filter(is_defined) {
                assert_eq!(
                    selected.contains(id),
                    Some(id) != rerolled.as_ref(),
                    "{id} at {context}"
                );
            }
            assert_eq!(BTreeSet::from_iter(&record.paid).len(), record.paid.len(), "{context}");
            let completed = Vec::from_iter(record.paid.iter().filter(|id| *id != "sweep"));
            assert!(completed.len() <= pick_count, "{context}");
            let removed_count = completed.iter().filter(|id| !is_defined(id)).count();
            let member_count = game.definitions().len() - 1;
            assert_eq!(selected.len(), member_count.min(pick_count - removed_count), "{context}");
            let snapshot = game.snapshot();
            let pool = snapshot.pool(POOL).unwrap();
            assert_eq!(pool.completed, completed.len() - removed_count, "{context}");
            assert_eq!(pool.rerolls_left as usize + record.reroll_count, rerolls, "{context}");
            record.selected = selected;
        }
        payment_count += periods.values().map(|record| record.paid.len()).sum::<usize>();
    }
    assert!(payment_count > 300 && revisit_count > 20, "{payment_count}, {revisit_count}");
}

#[test]
fn two_devices_that_played_offline_merge_without_paying_a_member_twice() {
    let mut shared_count = 0;
    for (seed, mut random) in iterate_seeds(150) {
        let pick_count = random.usize(1..5);
        let settings = generate_settings(&mut random, pick_count, 1);
        let mut devices = [settings.clone().launch(), settings.launch()];
        if random.bool() {
            devices[1].settings.file = generate_pool(&mut random, pick_count, 1);
            devices[1] = devices[1].settings.clone().launch();
        }
        // Only the first device pays before the merge, since no merge can undo a payment.
        let (mut completed, mut paid) = (Vec::new(), Vec::new());
        for (index, device) in devices.iter().enumerate() {
            play_members(device, &mut random);
            if random.u8(0..3) == 0 {
                reroll_member(device, &mut random);
            }
            (0..2).for_each(|_| play_members(device, &mut random));
            completed.extend(device.unlocked_ids());
            if index == 0 && random.bool() {
                paid.extend(device.pay_rewards());
            }
        }
        let distinct = BTreeSet::from_iter(&completed);
        shared_count += completed.len() - distinct.len();
        for (own, other) in [(1, 0), (0, 1), (1, 0)] {
            devices[own].merge_from(&devices[other]);
            paid.extend(devices[own].pay_rewards());
            devices[own].relaunch();
        }
        let distinct_paid = BTreeSet::from_iter(&paid);
        assert_eq!(distinct_paid.len(), paid.len(), "seed {seed}: {paid:?}");
        assert!(distinct_paid.is_superset(&distinct), "seed {seed}: {paid:?}, {completed:?}");

        // What the other device has completed counts towards `pick`, if it is a member here.
        let is_member = |id: &str| id != "sweep" && devices[0].progress(id).is_some();
        let member_count = distinct.iter().filter(|id| is_member(id)).count();
        complete_members(&devices[0], &create_ids(ID_COUNT));
        let later_count = devices[0].pay_rewards().iter().filter(|id| *id != "sweep").count();
        assert!(later_count <= pick_count.saturating_sub(member_count), "seed {seed}");
    }
    assert!(shared_count > 50, "{shared_count}");
}

#[test]
fn a_merge_keeps_the_selection_of_a_device_that_has_played() {
    for (seed, mut random) in iterate_seeds(100) {
        let [game, other] = [(); 2].map(|()| generate_settings(&mut random, 3, 0).launch());
        for device in [&game, &other] {
            device.play(&[&device.list_selected(POOL)[0]]);
        }
        let selected = game.list_selected(POOL);
        game.merge_from(&other);
        assert_eq!(game.list_selected(POOL), selected, "seed {seed}");
    }
}

#[test]
fn saves_with_selections_merge_to_the_same_in_any_order() {
    for (seed, mut random) in iterate_seeds(60) {
        let [a, b, c] = [(); 3].map(|()| {
            let mut game = generate_settings(&mut random, 2, 2).launch();
            for _ in 0..random.u8(0..12) {
                match random.u8(0..3) {
                    0 => game.wait_days(1),
                    1 => _ = reroll_member(&game, &mut random),
                    _ => play_members(&game, &mut random),
                }
            }
            game.export_save()
        });
        let merge = |saves: &[&SaveData]| {
            let mut merged = SaveData::default();
            saves.iter().for_each(|save| merged.merge(save));
            json!(merged)["state"]["pools"].take()
        };
        let expected = merge(&[&a, &b, &c]);
        assert!(expected.is_array());
        for order in [&[&c, &b, &a][..], &[&b, &c, &a], &[&a, &c, &a, &b, &b]] {
            assert_eq!(merge(order), expected, "seed {seed}");
        }
    }
}

#[test]
fn a_recording_replays_to_the_same_selections_and_completions() {
    for (seed, mut random) in iterate_seeds(40) {
        let mut settings = generate_settings(&mut random, 2, 2);
        let repeat = pick(&mut random, &["daily", "weekly"]);
        iterate_members(&mut settings.file).for_each(|member| member["repeat"] = json!(repeat));
        settings.week_begins = Weekday::from_number(random.u8(1..=7)).unwrap();
        let (mut game, log) = (settings.launch(), SharedBytes::default());
        (0..seed % 3).for_each(|_| play_members(&game, &mut random));
        let recording = game.record(log.clone());
        for _ in 0..30 {
            match random.u8(0..4) {
                0 => game.set_clock(game.settings.now + random.u64(0..3 * DAY)),
                1 => _ = reroll_member(&game, &mut random),
                _ => play_members(&game, &mut random),
            }
        }
        game.pump();
        recording.finish().unwrap();
        let catalog = Catalog::new(parse_definitions(game.settings.file.clone())).unwrap();
        let played = Replay::new(&catalog).run(&log.0.lock().unwrap()[..]).unwrap();
        let [replayed, live] = [&played.achievements, &game].map(|engine| {
            let snapshot = engine.snapshot();
            json!([snapshot.pool(POOL), Vec::from_iter(snapshot.entries())])
        });
        assert_eq!(replayed, live, "seed {seed}");
    }
}
