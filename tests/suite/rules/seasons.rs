//! Seasons that recur, yearly achievements, the first day of the week, and `grace` in streaks.

use std::collections::BTreeSet;

use laurels::tools::Replay;
use laurels::{Catalog, SaveData, Value, Weekday, json};

use crate::support::dates::parse_utc;
use crate::support::game::{Game, GameSettings};
use crate::support::generate::iterate_seeds;
use crate::support::*;

/// Returns an achievement, `"a"`, that counts two events `"e"` and pays a reward.
fn define_periodic(repeat: Value, available: Value) -> Value {
    json!([{ "id": "a", "repeat": repeat, "available": available,
        "trigger": { "event": "e", "count": 2 }, "rewards": [{ "type": "gold" }] }])
}

fn define_season(repeat: Value, from: &str, until: &str) -> Value {
    define_periodic(repeat, json!({ "from": from, "until": until }))
}

fn parse_midnight(date: &str) -> Option<u64> {
    Some(parse_utc(&format!("{date} 00:00")))
}

#[test]
fn dates_without_a_year_recur_and_may_span_the_new_year() {
    // The season, its first day, its last day and the day after, in one year.
    let seasons = [
        (json!({ "from": "10-25", "until": "11-01" }), "2031-10-25", "2031-11-01", "2031-11-02"),
        (json!({ "from": "12-20", "until": "01-06" }), "2027-12-20", "2028-01-06", "2028-01-07"),
        (json!({ "from": "02-29", "until": "02-29" }), "2028-02-29", "2028-02-29", "2028-03-01"),
        (json!({ "from": "02-01", "until": "02-29" }), "2027-02-01", "2027-02-28", "2027-03-01"),
        (json!({ "from": "02-29", "until": "03-02" }), "2027-03-01", "2027-03-02", "2027-03-03"),
        (json!({ "from": "12-01" }), "2027-12-01", "2027-12-31", "2028-01-01"),
        (json!({ "until": "01-31" }), "2027-01-01", "2027-01-31", "2027-02-01"),
    ];
    for (season, first, last, next) in seasons {
        let mut settings = GameSettings::new(define_periodic(json!(null), season.clone()), first);
        settings.now -= dates::DAY;
        let mut game = settings.launch();
        assert!(!game.progress("a").unwrap().active, "{season}");
        for date in [first, last] {
            game.wait_until(date);
            let progress = game.progress("a").unwrap();
            assert_eq!(
                (progress.active, progress.ends_at),
                (true, parse_midnight(next)),
                "{season}"
            );
        }
        game.wait_until(next);
        assert!(!game.progress("a").unwrap().active, "{season}");
    }
}

#[test]
fn progress_carries_over_to_the_next_season_unless_it_is_yearly() {
    for (repeat, expected) in [(json!(null), [1, 0, 0]), (json!("yearly"), [0, 1, 1])] {
        let mut game = Game::new(define_season(repeat, "12-20", "01-06"), "2027-01-06");
        game.play(&["e"]);
        let payment_counts = ["2027-12-31", "2028-01-01", "2028-12-20"].map(|date| {
            game.wait_until(date);
            game.relaunch();
            game.play(if date == "2027-12-31" { &["e"] } else { &["e", "e", "e"] });
            game.pay_rewards().len()
        });
        assert_eq!(payment_counts, expected);
    }
}

#[test]
fn a_yearly_is_completed_once_in_a_season_that_spans_the_new_year() {
    let mut game = Game::new(define_season(json!("yearly"), "12-20", "01-06"), "2027-12-31");
    let other = GameSettings::new(game.settings.file.clone(), "2028-01-02").launch();
    for device in [&game, &other] {
        device.play(&["e", "e"]);
    }
    game.wait_until("2028-01-02");
    game.merge_from(&other);
    game.play(&["e", "e"]);
    assert_eq!((game.pay_rewards().len(), game.progress("a").unwrap().times), (1, 1));
    assert_eq!(game.snapshot().totals().total, 0);
}

#[test]
fn a_yearly_without_a_season_follows_the_calendar_year() {
    let mut game = Game::new(define_periodic(json!("yearly"), json!(null)), "2027-01-01");
    let times = ["2027-01-01", "2027-12-31", "2028-01-01"].map(|date| {
        game.wait_until(date);
        game.play(&["e", "e"]);
        game.progress("a").unwrap().times
    });
    assert_eq!(times, [1, 1, 2]);
    assert_eq!(game.progress("a").unwrap().ends_at, parse_midnight("2029-01-01"));
}

#[test]
fn a_patch_that_moves_a_season_does_not_pay_it_again() {
    for from in ["10-01", "10-28", "01-01", "11-20"] {
        let mut game = Game::new(define_season(json!("yearly"), "10-25", "11-01"), "2027-10-26");
        game.play(&["e", "e"]);
        game.patch(define_season(json!("yearly"), from, "11-08"));
        let times = ["2027-10-30", "2028-10-30"].map(|date| {
            game.wait_until(date);
            game.play(&["e", "e"]);
            game.progress("a").unwrap().times
        });
        assert_eq!((times, game.pay_rewards().len()), ([1, 2], 2), "{from}");
    }
}

#[test]
fn a_snapshot_gives_the_players_date() {
    let settings = GameSettings::new(define_periodic(json!("daily"), json!(null)), "2027-12-31");
    let game = settings.launch_with(|builder| builder.utc_offset(13 * 60));
    let today = game.snapshot().today().unwrap();
    assert_eq!(
        (today.year, today.month, today.day, today.weekday),
        (2028, 1, 1, Weekday::Saturday)
    );
    assert_eq!(today.to_string(), "2028-01-01");
    assert_eq!(create_engine(json!([{ "id": "a" }])).snapshot().today(), None);
}

#[test]
fn weeklies_and_the_week_number_begin_on_the_first_day_of_the_week() {
    let stats = ["week", "weekday"]
        .map(|id| json!({ "id": id, "event": "e", "latest": format!("calendar:{id}") }));
    let file =
        json!({ "stats": stats, "achievements": define_periodic(json!("weekly"), json!(null)) });
    for number in 1..=7 {
        let week_begins = Weekday::from_number(number).unwrap();
        let mut game =
            GameSettings { week_begins, ..GameSettings::new(file.clone(), "2027-10-17") }.launch();
        let read_counters = |game: &Game| {
            game.play(&["e", "e"]);
            [game.progress("a").unwrap().times as f64, game.stat("week").unwrap()]
        };
        let mut previous = read_counters(&game);
        for _ in 0..15 {
            game.wait_days(1);
            let current = read_counters(&game);
            let step = f64::from(game.stat("weekday") == Some(number.into()));
            assert_eq!(current, previous.map(|counter| counter + step), "{week_begins:?}");
            previous = current;
        }
    }
}

#[test]
fn changing_the_first_day_of_the_week_pays_no_week_twice() {
    for (seed, mut random) in iterate_seeds(100) {
        let mut game = Game::new(define_periodic(json!("weekly"), json!(null)), "2027-10-18");
        let (mut paid_days, mut day, mut change_count) = (Vec::<u64>::new(), 0, 0);
        for _ in 0..30 {
            let day_count = random.u64(0..4);
            game.wait_days(day_count);
            day += day_count;
            let (stale, was_unlocked) = (game.export_save(), game.is_unlocked("a"));
            if random.u8(0..3) == 0 {
                game.settings.week_begins = Weekday::from_number(random.u8(1..=7)).unwrap();
                game.relaunch();
                change_count += 1;
                assert!(game.is_unlocked("a") || !was_unlocked, "seed {seed}, day {day}");
            }
            game.merge(stale).unwrap();
            game.play(&["e", "e"]);
            assert!(game.is_unlocked("a"));
            let week_start = (day + 8 - game.settings.week_begins as u64) % 7;
            for _ in game.pay_rewards() {
                let is_new_week = paid_days.last().is_none_or(|paid| paid + week_start < day);
                // After several changes, a week of an intermediate setting may have ended.
                let is_expected = !was_unlocked && (is_new_week || change_count > 1);
                assert!(is_expected, "seed {seed}, day {day}: {paid_days:?}");
                change_count = 0;
                paid_days.push(day);
            }
        }
        assert!(paid_days.len() as u64 >= day / 14, "seed {seed}: {paid_days:?}");
    }
}

#[test]
fn a_save_from_before_the_change_of_the_week_does_not_restore_a_paid_reward() {
    let mut game = Game::new(define_periodic(json!("weekly"), json!(null)), "2027-10-20");
    game.play(&["e", "e"]);
    let unpaid = game.export_save();
    assert_eq!(game.pay_rewards(), ["a"]);
    game.settings.week_begins = Weekday::Sunday;
    game.relaunch();
    game.merge(unpaid).unwrap();
    assert_eq!((game.pay_rewards().len(), game.progress("a").unwrap().times), (0, 1));
}

/// Completes a weekly on a Monday, and changes the first day to Sunday on the next Sunday. Returns
/// the game two days later, and a save and a slot from before the change.
fn change_week_after_completion() -> (Game, SaveData, SaveData) {
    let mut file = define_periodic(json!("weekly"), json!(null));
    file[0]["rewards"][0]["scope"] = json!("slot");
    let mut game = Game::new(file, "2027-10-18");
    game.play(&["e", "e"]);
    assert_eq!(game.pay_rewards(), ["a"]);
    let (save, slot) = (game.export_save(), game.export_slot());
    game.wait_days(6);
    game.settings.week_begins = Weekday::Sunday;
    game.relaunch();
    game.wait_days(2);
    game.relaunch();
    (game, save, slot)
}

#[test]
fn changing_the_first_day_of_the_week_pays_each_slot_once() {
    let (game, _, slot) = change_week_after_completion();
    for (slot, expected) in [(slot, 0), (SaveData::default(), 1)] {
        game.restore_slot(slot).unwrap();
        assert_eq!(game.pay_rewards().len(), expected);
    }
}

#[test]
fn a_save_from_before_the_change_of_the_week_adds_no_completion() {
    let (game, save, _) = change_week_after_completion();
    game.merge(save).unwrap();
    assert_eq!((game.pay_rewards().len(), game.progress("a").unwrap().times), (0, 1));
}

#[test]
fn changing_the_first_day_of_the_week_retains_progress() {
    let weekdays = || (1..=7).map(|number| Weekday::from_number(number).unwrap());
    let settings = GameSettings::new(define_periodic(json!("weekly"), json!(null)), "2027-10-20");
    for (old, new) in weekdays().flat_map(|old| weekdays().map(move |new| (old, new))) {
        let mut game = GameSettings { week_begins: old, ..settings.clone() }.launch();
        game.play(&["e"]);
        game.settings.week_begins = new;
        for (day_count, expected) in [(0, 1.0), (7, 0.0)] {
            game.set_clock(game.settings.now + day_count * dates::DAY);
            game.relaunch();
            assert_eq!(game.get_current("a"), expected, "{old:?} to {new:?}");
        }
    }
}

#[test]
fn a_replay_takes_the_first_day_of_the_week_from_the_log_and_not_from_the_save() {
    let file = define_periodic(json!("weekly"), json!(null));
    let settings = GameSettings::new(file.clone(), "2027-10-18");
    let save = GameSettings { week_begins: Weekday::Sunday, ..settings.clone() }.launch().export();
    let mut game = settings.launch_with(|builder| builder.restore(save.clone()));
    let log = SharedBytes::default();
    let recording = game.record(log.clone());
    for day_count in [0, 6] {
        game.wait_days(day_count);
        game.play(&["e", "e"]);
    }
    recording.finish().unwrap();
    let catalog = Catalog::new(parse_definitions(file)).unwrap();
    let replay = Replay::new(&catalog).restore(save);
    let played = replay.run(&log.0.lock().unwrap()[..]).unwrap();
    assert_eq!(played.achievements.progress("a").unwrap().times, 1);
}

/// Returns the same streak as a stat, `"days"`, and as a trigger that is never met.
fn define_streak(path: &str, grace: u64) -> Value {
    json!({ "stats": [{ "id": "days", "event": "e", "streakOf": path, "grace": grace }],
        "achievements": define_single(json!({ "event": "e", "streakOf": path, "grace": grace, "count": 9999 })) })
}

#[test]
fn missed_periods_within_the_grace_neither_end_nor_extend_a_streak() {
    for (path, period_days) in [("calendar:day", 1), ("calendar:week", 7), ("calendar:month", 31)] {
        let mut game = Game::new(define_streak(path, 2), "2027-01-04");
        // How many periods pass, and the length before and after the next event.
        for (period_count, expected) in
            [(0, [0, 1]), (3, [1, 2]), (1, [2, 3]), (2, [3, 4]), (4, [0, 1])]
        {
            game.wait_days(period_count * period_days);
            for length in expected.map(f64::from) {
                assert_eq!(
                    [game.get_current("a"), game.stat("days").unwrap()],
                    [length; 2],
                    "{path}"
                );
                game.play(&["e"]);
                game.relaunch();
            }
        }
    }
}

#[test]
fn a_streak_with_grace_may_have_any_number_of_gaps() {
    let mut game = Game::new(define_streak("calendar:day", 1), "2027-01-04");
    let day_count = 3 * laurels::limits::STREAK_RUNS;
    for _ in 0..day_count {
        game.wait_days(2);
        game.play(&["e"]);
    }
    game.relaunch();
    assert_eq!(game.stat("days"), Some(day_count as f64));
}

#[test]
fn a_merge_or_a_patch_of_the_grace_reads_the_streak_from_the_days_that_were_played() {
    for (seed, mut random) in iterate_seeds(100) {
        let file = define_streak("calendar:day", random.u64(0..3));
        let mut devices = [(); 2].map(|()| Game::new(file.clone(), "2027-01-04"));
        let mut played = BTreeSet::new();
        for day in 1..=20 {
            for device in &mut devices {
                device.wait_days(1);
                if random.u8(0..3) == 0 {
                    device.play(&["e"]);
                    played.insert(day);
                }
            }
        }
        let ([mut game, other], grace) = (devices, random.u64(0..3));
        game.merge_from(&other);
        game.patch(define_streak("calendar:day", grace));
        let mut next = 20;
        let is_continued = |day: &u64| std::mem::replace(&mut next, *day) - day <= grace + 1;
        let expected = played.into_iter().rev().take_while(is_continued).count() as f64;
        assert_eq!(
            [game.get_current("a"), game.stat("days").unwrap()],
            [expected; 2],
            "seed {seed}"
        );
    }
}
