//! Pools: what a selection means for its members, the snapshot and the saves.

mod properties;
mod rotation;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use laurels::{MemoryStorage, Persist, Restriction, Value, json};

use crate::support::dates::{DAY, parse_utc};
use crate::support::game::{Game, GameSettings};
use crate::support::*;

const POOL: &str = "dailies";
const MONDAY: &str = "2027-10-18";

fn create_ids(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("m{number}")).collect()
}

/// Returns a pool whose members each count two events named like their id, and its `sweep`.
fn define_pool(ids: &[String], pick: usize, rerolls: usize) -> Value {
    let define = |id| {
        json!({ "id": id, "repeat": "daily", "pool": POOL, "trigger": { "event": id, "count": 2 },
            "rewards": [{ "type": "gold" }] })
    };
    let sweep = json!({ "id": "sweep", "repeat": "daily", "rewards": [{ "type": "gold" }],
        "trigger": { "unlocked": { "pool": POOL } } });
    json!({ "achievementPools": [{ "id": POOL, "pick": pick, "rerolls": rerolls }],
        "achievements": Vec::from_iter(ids.iter().map(define).chain([sweep])) })
}

fn iterate_members(file: &mut Value) -> impl Iterator<Item = &mut Value> {
    let list = file["achievements"].as_array_mut().unwrap();
    list.iter_mut().filter(|definition| definition.get("pool").is_some())
}

fn complete_members(game: &Game, ids: &[String]) {
    ids.iter().for_each(|id| game.play(&[id, id]));
}

fn find_unselected(game: &Game) -> String {
    let selected = game.list_selected(POOL);
    create_ids(100).into_iter().find(|id| !selected.contains(id)).unwrap()
}

#[test]
fn a_member_that_is_not_selected_is_inactive_and_concealed() {
    let ids = create_ids(9);
    let game = Game::new(define_pool(&ids, 3, 0), MONDAY);
    let selected = game.list_selected(POOL);
    ids.iter().for_each(|id| game.play(&[id]));
    let snapshot = game.snapshot();
    for id in &ids {
        let (progress, is_selected) = (snapshot.progress(id).unwrap(), selected.contains(id));
        assert_eq!(
            (progress.active, progress.concealed, progress.current),
            (is_selected, !is_selected, f64::from(is_selected))
        );
        let expected = (!is_selected).then_some(Restriction::NotSelected);
        assert_eq!(snapshot.entry(id).unwrap().restriction, expected);
    }
}

#[test]
fn no_call_completes_a_member_that_is_not_selected() {
    let mut file = define_pool(&create_ids(2), 1, 0);
    iterate_members(&mut file).for_each(|member| member["trigger"] = json!({ "manual": 2 }));
    let (engine, problems) = build_with_problem_log(create_builder(file));
    let snapshot = engine.snapshot();
    let id = snapshot.entries().find(|entry| entry.restriction.is_some()).unwrap().id;
    engine.advance(id, 5);
    assert!(!engine.unlock(id) && !engine.set_progress(id, 2) && !engine.is_unlocked(id));
    assert_problems(&problems, &["its pool has not selected it"; 2]);
    assert_mentions(engine.why_locked(id).unwrap(), &["its pool has not selected it"]);
    assert!(!engine.reroll("sweep") && !engine.reroll("swep"));
    assert_problems(&problems, &["it has no \"pool\"", "did you mean \"sweep\"?"]);
}

#[test]
fn a_snapshot_describes_the_pool_and_names_what_changed() {
    let mut game = Game::new(define_pool(&create_ids(9), 3, 2), MONDAY);
    let (old, before) = (game.list_selected(POOL), game.snapshot());
    assert!(game.reroll(&old[1]));
    let new = game.list_selected(POOL);
    assert_eq!([&new[0], &new[2]], [&old[0], &old[2]]);
    let after = game.snapshot();
    for id in [&old[1], &new[1], "sweep"] {
        assert!(after.changed(&before).any(|changed| changed == id), "{id}");
    }
    complete_members(&game, &new[..1]);
    let snapshot = game.snapshot();
    let midnight = parse_utc("2027-10-19 00:00");
    assert_eq!(
        json!(Vec::from_iter(snapshot.pools())),
        json!([{ "id": POOL, "members": new, "completed": 1, "rerollsLeft": 1, "endsAt": midnight }])
    );
    assert!(snapshot.pool(POOL).unwrap().members().map(|entry| entry.id).eq(&new));
    assert!(snapshot.pool("weeklies").is_none());
    game.wait_days(1);
    let snapshot = game.snapshot();
    let pool = snapshot.pool(POOL).unwrap();
    assert_eq!((pool.completed, pool.rerolls_left, pool.ends_at), (0, 2, Some(midnight + DAY)));
}

#[test]
fn a_reroll_needs_a_selected_uncompleted_member_a_replacement_and_an_allowance() {
    let game = Game::new(define_pool(&create_ids(4), 2, 3), MONDAY);
    let first = game.list_selected(POOL);
    complete_members(&game, &first[..1]);
    assert!(!game.reroll(&first[0]) && !game.reroll(&find_unselected(&game)));
    let mut offered = first;
    for _ in 0..3 {
        assert!(game.reroll(offered.last().unwrap()));
        offered.push(game.list_selected(POOL).remove(1));
    }
    assert!(!game.reroll(&offered[4]));
    // A member that was rerolled returns only once every other has been offered.
    offered[..4].sort();
    assert_eq!(offered[..4], create_ids(4));

    for (member_count, rerolls) in [(2, 1), (4, 0)] {
        let game = Game::new(define_pool(&create_ids(member_count), 2, rerolls), MONDAY);
        assert!(!game.reroll(&game.list_selected(POOL)[0]));
        assert_eq!(game.snapshot().pool(POOL).unwrap().rerolls_left as usize, rerolls);
    }
}

#[test]
fn the_sweep_follows_a_reroll_and_is_paid_in_each_period() {
    let mut game = Game::new(define_pool(&create_ids(9), 3, 1), MONDAY);
    for times in 1..=3 {
        let selected = game.list_selected(POOL);
        complete_members(&game, &selected[..2]);
        assert!(game.reroll(&selected[2]));
        complete_members(&game, &selected[2..]);
        let sweep = game.progress("sweep").unwrap();
        assert_eq!((sweep.current, sweep.target, sweep.unlocked), (2.0, 3.0, false));
        complete_members(&game, &game.list_selected(POOL));
        assert_eq!((game.progress("sweep").unwrap().times, game.pay_rewards().len()), (times, 4));
        game.wait_days(1);
    }
}

#[test]
fn only_members_whose_requires_and_available_hold_are_selected() {
    let mut file = define_pool(&create_ids(4), 3, 0);
    file["achievements"][0]["requires"] = json!({ "unlocked": ["gate"] });
    file["achievements"][1]["available"] = json!({ "from": "12-01", "until": "12-31" });
    file["achievements"][4] = json!({ "id": "gate", "trigger": { "event": "gate" } });
    let game = Game::new(file, MONDAY);
    let mut selected = game.list_selected(POOL);
    selected.sort();
    assert_eq!(selected, ["m2", "m3"]);
    // It fills the vacancy at once, and counts the rest of the batch.
    game.events().batch(|frame| ["m0", "gate", "m0"].iter().for_each(|name| frame.emit(name, &())));
    assert_eq!((&*game.list_selected(POOL)[2], game.get_current("m0")), ("m0", 1.0));
}

#[test]
fn the_first_event_of_a_day_counts_for_that_days_selection() {
    let ids = create_ids(9);
    let mut expected = Game::new(define_pool(&ids, 3, 0), MONDAY);
    let mut game = expected.settings.clone().launch();
    for _ in 0..5 {
        expected.wait_days(1);
        game.set_clock(expected.settings.now);
        let id = expected.list_selected(POOL).remove(0);
        game.play(&[&id]);
        assert_eq!(game.get_current(&id), 1.0);
    }
}

#[test]
fn the_conditions_of_a_member_that_is_not_selected_are_not_evaluated() {
    let mut file = define_pool(&create_ids(50), 3, 0);
    for (number, member) in iterate_members(&mut file).enumerate() {
        let conditions = json!([{ "type": "night", "params": number }]);
        member["trigger"] = json!({ "event": "e", "conditions": conditions });
    }
    // This pool has a vacancy, which a batch might fill.
    file["achievementPools"].as_array_mut().unwrap().push(json!({ "id": "other", "pick": 1 }));
    let waiting =
        json!({ "id": "w", "repeat": "daily", "pool": "other", "requires": { "points": 1 } });
    file["achievements"].as_array_mut().unwrap().push(waiting);
    let call_count = Arc::new(AtomicUsize::new(0));
    let condition =
        with!(call_count => move |_: u8, _: &Value| call_count.fetch_add(1, Ordering::SeqCst) < 99);
    let game = GameSettings::new(file, MONDAY).launch_with(|b| b.condition("night", condition));
    game.events().batch(|frame| frame.emit("e", &()));
    assert_eq!((call_count.load(Ordering::SeqCst), game.is_unlocked("sweep")), (3, true));
}

#[test]
fn a_launch_without_play_saves_its_selection() {
    let storage = MemoryStorage::new();
    let launch = |member_count| {
        let settings = GameSettings::new(define_pool(&create_ids(member_count), 3, 0), MONDAY);
        let game = settings.launch_with(|builder| builder.persist(Persist::new(storage.clone())));
        game.dispose().unwrap();
        game.list_selected(POOL)
    };
    let first = launch(9);
    assert_ne!(Game::new(define_pool(&create_ids(90), 3, 0), MONDAY).list_selected(POOL), first);
    assert_eq!(launch(90), first);
}

#[test]
fn a_renamed_member_stays_selected_and_a_removed_one_is_replaced_unless_it_is_completed() {
    let mut game = Game::new(define_pool(&create_ids(9), 3, 0), MONDAY);
    let old = game.list_selected(POOL);
    complete_members(&game, &old[..1]);
    game.play(&[&old[2]]);
    let mut ids = create_ids(9);
    ids.retain(|id| !old.contains(id));
    ids.insert(0, "renamed".to_owned());
    let mut file = define_pool(&ids, 3, 0);
    file["achievements"][0]["formerIds"] = json!([old[2]]);
    game.patch(file);
    for _ in 0..2 {
        let new = game.list_selected(POOL);
        assert_eq!((new.len(), &*new[0], game.get_current("renamed")), (2, "renamed", 1.0));
        game.relaunch();
    }
}

#[test]
fn a_lower_pick_keeps_the_completed_and_the_started_members() {
    let mut game = Game::new(define_pool(&create_ids(9), 4, 0), MONDAY);
    let old = game.list_selected(POOL);
    complete_members(&game, &old[3..]);
    game.play(&[&old[2]]);
    game.patch(define_pool(&create_ids(9), 2, 0));
    assert_eq!(game.list_selected(POOL), old[2..]);
}

#[test]
fn a_new_device_takes_the_selection_and_the_used_rerolls_of_the_save_that_it_merges() {
    let game = Game::new(define_pool(&create_ids(30), 3, 1), MONDAY);
    assert!(game.reroll(&game.list_selected(POOL)[0]));
    let other = GameSettings { pool_seed: 7, ..game.settings.clone() }.launch();
    other.merge_from(&game);
    assert_eq!(other.list_selected(POOL), game.list_selected(POOL));
    assert!(!other.reroll(&other.list_selected(POOL)[1]));
}

#[test]
fn a_pool_rotates_by_the_repeat_of_its_members() {
    let periods = [
        ("weekly", "2027-10-24", "2027-10-25"),
        ("monthly", "2027-10-31", "2027-11-01"),
        ("yearly", "2027-12-31", "2028-01-01"),
    ];
    for (repeat, last_day, next_day) in periods {
        let mut file = define_pool(&create_ids(9), 3, 0);
        iterate_members(&mut file).for_each(|member| member["repeat"] = json!(repeat));
        let mut game = Game::new(file.clone(), MONDAY);
        let first = game.list_selected(POOL);
        assert_eq!(Game::new(file, last_day).list_selected(POOL), first);
        let ends_at = game.snapshot().pool(POOL).unwrap().ends_at;
        assert_eq!(ends_at, Some(parse_utc(&format!("{next_day} 00:00"))));
        game.wait_until(next_day);
        assert!(game.list_selected(POOL).iter().all(|id| !first.contains(id)), "{repeat}");
    }
}

#[test]
fn a_save_keeps_only_the_latest_selections() {
    let mut game = Game::new(define_pool(&create_ids(9), 3, 0), MONDAY);
    (0..30).for_each(|_| game.wait_days(1));
    let selections = json!(game.export())["state"]["pools"].as_array().unwrap().len();
    assert_eq!(selections, laurels::limits::POOL_PERIODS);
}

#[test]
fn a_removed_completed_member_still_counts_after_a_merge_with_another_selection() {
    let (mut ids, mut game) = (create_ids(9), Game::new(define_pool(&create_ids(9), 3, 1), MONDAY));
    let selected = game.list_selected(POOL);
    complete_members(&game, &selected);
    ids.retain(|id| *id != selected[0]);
    game.patch(define_pool(&ids, 3, 1));
    let other = game.settings.clone().launch();
    assert!(other.reroll(&other.list_selected(POOL)[0]));
    let mut merged = game.export_save();
    merged.merge(&other.export_save());
    let game = game.settings.clone().launch_with(|builder| builder.restore(merged));
    complete_members(&game, &ids);
    assert_eq!(game.pay_rewards().iter().filter(|id| *id != "sweep").count(), 3);
}

#[test]
fn a_merge_applies_the_other_devices_reroll_and_keeps_the_rest() {
    let mut game = Game::new(define_pool(&create_ids(9), 3, 1), MONDAY);
    let selected = game.list_selected(POOL);
    game.play(&[&selected[0]]);
    game.patch(define_pool(&create_ids(90), 3, 1));
    let other = game.settings.clone().launch();
    let rerolled = other.list_selected(POOL).into_iter().find(|id| !selected.contains(id)).unwrap();
    assert!(other.reroll(&rerolled));
    game.merge_from(&other);
    assert_eq!(
        (game.list_selected(POOL), game.snapshot().pool(POOL).unwrap().rerolls_left),
        (selected, 0)
    );
}

#[test]
fn a_batch_across_midnight_counts_for_the_new_selection() {
    let mut file = define_pool(&create_ids(9), 1, 0);
    iterate_members(&mut file).for_each(|member| member["trigger"]["event"] = json!("e"));
    let (mut game, midnight) = (Game::new(file, MONDAY), parse_utc("2027-10-19 00:00"));
    game.set_clock(midnight - 1);
    game.events().clone().batch(|frame| {
        frame.emit("e", &());
        game.set_clock(midnight + 1);
    });
    assert_eq!(game.get_current(&game.list_selected(POOL)[0]), 1.0);
}

#[test]
fn a_requirement_on_another_pool_holds_at_a_launch_as_it_does_at_midnight() {
    let mut file = define_pool(&create_ids(9), 3, 0);
    for member in iterate_members(&mut file).skip(3) {
        member["requires"] = json!({ "unlocked": { "pool": "weeklies" } });
    }
    file["achievementPools"].as_array_mut().unwrap().push(json!({ "id": "weeklies", "pick": 1 }));
    file["achievements"][9] = json!({ "id": "weekly", "repeat": "weekly", "pool": "weeklies" });
    let mut game = Game::new(file, MONDAY);
    assert!(game.unlock("weekly"));
    let save = game.export_save();
    game.wait_days(1);
    let relaunched = game.settings.clone().launch_with(|builder| builder.restore(save));
    assert_eq!(relaunched.list_selected(POOL), game.list_selected(POOL));
    assert!(game.list_selected(POOL).iter().any(|id| !create_ids(3).contains(id)));
}

#[test]
fn a_new_first_day_of_the_week_keeps_the_selection_and_the_used_rerolls() {
    let mut file = define_pool(&create_ids(9), 3, 1);
    iterate_members(&mut file).for_each(|member| member["repeat"] = json!("weekly"));
    let mut game = Game::new(file, "2027-10-20");
    assert!(game.reroll(&game.list_selected(POOL)[0]));
    let selected = game.list_selected(POOL);
    game.settings.week_begins = laurels::Weekday::Sunday;
    game.relaunch();
    assert_eq!(
        (game.list_selected(POOL), game.snapshot().pool(POOL).unwrap().rerolls_left),
        (selected, 0)
    );
}

#[test]
fn the_years_of_a_pools_members_must_begin_on_one_date() {
    let mut file = define_pool(&create_ids(2), 1, 0);
    iterate_members(&mut file).for_each(|member| member["repeat"] = json!("yearly"));
    file["achievements"][1]["available"] = json!({ "from": "11-02", "until": "12-31" });
    let error = laurels::Definitions::from_json(file.to_string()).unwrap_err();
    assert_mentions(error, &["\"m1\"", "available", "the same \"from\""]);
}
