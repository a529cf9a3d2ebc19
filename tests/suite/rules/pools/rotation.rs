//! Which members a pool selects in each period.

use std::collections::BTreeSet;

use super::{MONDAY, POOL, create_ids, define_pool, iterate_members};
use crate::support::dates::DAY;
use crate::support::game::{Game, GameSettings};
use crate::support::generate::iterate_seeds;

/// Returns the selections of `day_count` consecutive days.
fn list_selections(mut game: Game, day_count: usize) -> Vec<Vec<String>> {
    let select = |_| {
        let selected = game.list_selected(POOL);
        game.wait_days(1);
        selected
    };
    (0..day_count).map(select).collect()
}

/// Players on different releases and platforms share their dailies. Never change this table.
#[test]
fn the_selection_is_the_same_in_every_release() {
    // The member count, `pick`, the seed, the first day, and the selections from that day on.
    let table = [
        (20, 3, 0, "2027-10-18", "3 8 13, 10 19 11, 18 15 1, 7 8 2, 5 10 3, 18 1 0, 6 14 12"),
        (20, 3, 1, "2027-10-18", "3 8 4, 19 14 1, 9 2 18, 5 4 10, 18 16 13, 12 14 1, 2 8 17"),
        (
            20,
            3,
            u64::MAX,
            "2999-12-30",
            "5 13 2, 15 6 10, 17 9 1, 8 19 10, 12 0 7, 15 3 11, 18 1 14",
        ),
        (9, 3, 0, "1970-01-01", "2 7 3, 6 8 0, 4 1 5, 7 6 8, 2 0 5, 1 3 4, 6 8 2"),
        (5, 4, 0, "2027-10-18", "0 2 4 1, 0 2 4 3, 2 4 3 1, 2 4 0 3, 4 0 3 1, 4 1 2 3, 1 2 3 0"),
        (4, 1, 0, "2027-10-18", "1, 0, 2, 0, 3, 2, 1"),
        (1000, 2, 0, "2027-10-18", "631 663, 304 671, 639 499, 394 674, 321 121, 854 429, 825 830"),
    ];
    let actual = table.map(|(member_count, pick, pool_seed, date, _)| {
        let settings = GameSettings::new(define_pool(&create_ids(member_count), pick, 0), date);
        let selections = list_selections(GameSettings { pool_seed, ..settings }.launch(), 7);
        Vec::from_iter(selections.iter().map(|ids| ids.join(" ").replace('m', ""))).join(", ")
    });
    assert_eq!(actual, table.map(|row| row.4));
}

/// As above, for the numbers of longer periods and for the replacement of a reroll.
#[test]
fn longer_periods_and_rerolls_are_the_same_in_every_release() {
    let table = [
        ("daily", "m3 m8 m13, then m6"),
        ("weekly", "m9 m13 m16, then m10"),
        ("monthly", "m11 m19 m6, then m4"),
        ("yearly", "m13 m1 m12, then m3"),
    ];
    let actual = table.map(|(repeat, _)| {
        let mut file = define_pool(&create_ids(20), 3, 1);
        iterate_members(&mut file).for_each(|member| member["repeat"] = repeat.into());
        let game = Game::new(file, MONDAY);
        let selected = game.list_selected(POOL);
        game.reroll(&selected[0]);
        format!("{}, then {}", selected.join(" "), game.list_selected(POOL)[0])
    });
    assert_eq!(actual, table.map(|row| row.1));
}

#[test]
fn each_member_appears_within_two_rounds_and_none_twice_in_a_row() {
    for (seed, mut random) in iterate_seeds(150) {
        let (member_count, pick) = (random.usize(1..25), random.usize(1..8));
        let mut settings =
            GameSettings::new(define_pool(&create_ids(member_count), pick, 0), "1970-01-01");
        (settings.pool_seed, settings.now) = (random.u64(..), random.u64(..50_000) * DAY);
        let window = 2 * member_count.div_ceil(pick);
        let selections = list_selections(settings.launch(), 3 * window);
        for selection in &selections {
            let distinct_count = BTreeSet::from_iter(selection).len();
            assert_eq!(
                [selection.len(), distinct_count],
                [pick.min(member_count); 2],
                "seed {seed}"
            );
        }
        for periods in selections.windows(window) {
            let seen = BTreeSet::from_iter(periods.iter().flatten());
            assert_eq!(seen.len(), member_count, "seed {seed}");
        }
        for [old, new] in selections.array_windows() {
            let has_repeat = new.iter().any(|id| old.contains(id));
            assert!(!has_repeat || member_count < 3 * pick, "seed {seed}: {old:?}, {new:?}");
        }
    }
}

#[test]
fn the_selection_depends_on_the_eligible_ids_and_not_on_their_order_or_on_earlier_days() {
    for (seed, mut random) in iterate_seeds(60) {
        let (mut ids, pick) = (create_ids(random.usize(1..25)), random.usize(1..5));
        let mut veteran = Game::new(define_pool(&ids, pick, 1), MONDAY);
        for _ in 0..random.u8(1..9) {
            veteran.reroll(&veteran.list_selected(POOL)[0]);
            veteran.wait_days(random.u64(1..4));
        }
        ids.push("ineligible".to_owned());
        random.shuffle(&mut ids);
        let mut file = define_pool(&ids, pick, 0);
        let member = iterate_members(&mut file).find(|member| member["id"] == "ineligible");
        member.unwrap()["requires"] = laurels::json!({ "points": 1 });
        let newcomer = GameSettings { file, ..veteran.settings.clone() }.launch();
        assert_eq!(newcomer.list_selected(POOL), veteran.list_selected(POOL), "seed {seed}");
    }
}

#[test]
fn the_seed_and_the_id_of_the_pool_each_change_the_selection() {
    let settings = GameSettings::new(define_pool(&create_ids(100), 3, 0), MONDAY);
    let select = |pool_seed| GameSettings { pool_seed, ..settings.clone() }.launch();
    let mut selections = BTreeSet::from_iter((0..20).map(|seed| select(seed).list_selected(POOL)));
    let renamed = settings.file.to_string().replace(POOL, "chores").parse().unwrap();
    selections.insert(Game::new(renamed, MONDAY).list_selected("chores"));
    assert_eq!(selections.len(), 21);
}
