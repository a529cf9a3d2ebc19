//! Which day it is: time zones, midnight, seasons and wrong clocks.

use std::collections::BTreeSet;

use laurels::{Achievements, BuildError, Builder, SaveData, Value, json};

use crate::support::dates::{DAY, HOUR, parse_utc};
use crate::support::generate::{iterate_seeds, pick};
use crate::support::{Clock, EngineExt, SharedLog, assert_mentions, create_builder, with};

const PERIODS: [&str; 3] = ["daily", "weekly", "monthly"];

fn define_pack() -> Value {
    let mut list = Vec::from_iter(PERIODS.map(|id| {
        json!({ "id": id, "repeat": id, "trigger": { "event": "played" },
            "rewards": [{ "type": "gold" }] })
    }));
    list.push(json!({ "id": "streak",
        "trigger": { "event": "played", "streakOf": "calendar:day", "count": 1000 } }));
    list.push(json!({ "id": "season", "trigger": { "event": "played", "count": 1000 },
        "available": { "from": "2028-02-28", "until": "2028-02-29" } }));
    let stats = ["day", "week", "month", "weekday", "hour"]
        .map(|id| json!({ "id": id, "event": "played", "latest": format!("calendar:{id}") }));
    json!({ "stats": stats, "achievements": list })
}

struct Game {
    engine: Achievements,
    clock: Clock,
}

impl Game {
    fn new(now: u64, set_up: impl FnOnce(Builder) -> Builder) -> Self {
        let clock = Clock::default();
        clock.set(now);
        Self {
            engine: set_up(create_builder(define_pack()).clock(clock.reader())).build().unwrap(),
            clock,
        }
    }

    fn in_zone(zone: &str, time: &str) -> Self {
        Self::new(parse_utc(time), |builder| builder.time_zone(zone))
    }

    /// Closes the game, and opens it at another time in another zone.
    fn relaunch_in_zone(&self, zone: &str, now: u64) -> Self {
        let save = SaveData::from_json(self.engine.export().to_json()).unwrap();
        Self::new(now, |builder| builder.time_zone(zone).restore(save))
    }

    /// Plays, with no `pump` before it. Returns how often the daily has been completed.
    fn play_at(&self, now: u64) -> u64 {
        self.clock.set(now);
        self.engine.play(&["played"]);
        self.engine.progress("daily").unwrap().times
    }

    fn wait_until(&self, now: u64) {
        self.clock.set(now);
        self.engine.pump();
    }

    fn get_end_time(&self, id: &str) -> Option<u64> {
        self.engine.progress(id).unwrap().ends_at
    }

    /// Plays at the first and last millisecond of a day, and at the first of the next.
    #[track_caller]
    fn assert_day_lasts(&self, start: u64, hours: u64) {
        let (times, end) = (self.play_at(start), start + hours * HOUR);
        assert_eq!(self.get_end_time("daily"), Some(end));
        assert_eq!([self.play_at(end - 1), self.play_at(end)], [times, times + 1]);
    }
}

#[test]
fn the_day_on_which_summer_time_begins_has_23_hours_and_its_last_has_25() {
    for (start, hours) in [("2027-03-27 23:00", 23), ("2027-10-30 22:00", 25)] {
        let game = Game::in_zone("Europe/Berlin", start);
        game.assert_day_lasts(parse_utc(start), hours);
        assert_eq!(game.engine.get_current("streak"), 2.0);
    }
}

#[test]
fn the_hour_is_the_one_on_the_players_clock() {
    let game = Game::in_zone("Europe/Berlin", "2027-03-28 00:30");
    let times = ["2027-03-28 00:30", "2027-03-28 01:30", "2027-10-31 00:30", "2027-10-31 01:30"];
    let hours = times.map(|time| {
        game.play_at(parse_utc(time));
        game.engine.stat("hour").unwrap()
    });
    assert_eq!(hours, [1.0, 3.0, 2.0, 2.0]);
}

#[test]
fn a_day_can_begin_at_another_hour() {
    let game = Game::new(0, |builder| builder.utc_offset(-300).day_begins_at(4));
    game.assert_day_lasts(parse_utc("2027-05-03 09:00"), 24);
    // It is three in the morning of Monday, which still belongs to Sunday.
    game.play_at(parse_utc("2027-05-10 08:00"));
    assert_eq!(["weekday", "hour"].map(|id| game.engine.stat(id).unwrap()), [7.0, 3.0]);
    assert_eq!(game.get_end_time("weekly"), Some(parse_utc("2027-05-10 09:00")));
}

#[test]
fn a_day_that_begins_in_a_skipped_or_repeated_hour_begins_once() {
    let berlin = || Game::new(0, |builder| builder.time_zone("Europe/Berlin").day_begins_at(2));
    berlin().assert_day_lasts(parse_utc("2027-03-27 01:00"), 24);
    berlin().assert_day_lasts(parse_utc("2027-03-28 01:00"), 23);
    berlin().assert_day_lasts(parse_utc("2027-10-31 00:00"), 25);
}

#[test]
fn a_day_ends_when_the_clock_jumps_over_the_hour_at_which_the_next_begins() {
    // Here the clock goes from 02:45 to 03:45.
    let game = Game::new(0, |builder| builder.time_zone("Pacific/Chatham").day_begins_at(3));
    game.play_at(parse_utc("2021-09-25 12:00"));
    assert_eq!(game.get_end_time("daily"), Some(parse_utc("2021-09-25 14:00")));
    let times = ["2021-09-25 13:59", "2021-09-25 14:00"].map(|time| game.play_at(parse_utc(time)));
    assert_eq!(times, [1, 2]);
}

#[test]
fn flying_over_the_date_line_into_yesterday_pays_nothing_twice_and_keeps_the_streak() {
    let tuesday_noon = parse_utc("2027-05-04 00:00");
    let auckland = Game::new(tuesday_noon, |builder| builder.time_zone("Pacific/Auckland"));
    auckland.play_at(tuesday_noon);
    let honolulu = auckland.relaunch_in_zone("Pacific/Honolulu", tuesday_noon + 9 * HOUR);
    // Monday evening, Tuesday again, and then Wednesday.
    let times = [9, 22, 34].map(|hours| honolulu.play_at(tuesday_noon + hours * HOUR));
    assert_eq!((times, honolulu.engine.get_current("streak")), ([1, 1, 2], 3.0));
}

#[test]
fn flying_over_the_date_line_into_tomorrow_begins_a_new_day() {
    let monday_morning = parse_utc("2027-05-03 18:00");
    let honolulu = Game::new(monday_morning, |builder| builder.time_zone("Pacific/Honolulu"));
    honolulu.play_at(monday_morning);
    let auckland = honolulu.relaunch_in_zone("Pacific/Auckland", monday_morning + 9 * HOUR);
    assert!(!auckland.engine.is_unlocked("daily"));
    assert_eq!(auckland.play_at(monday_morning + 9 * HOUR), 2);
    assert_eq!(auckland.engine.get_current("streak"), 2.0);
}

#[test]
fn a_leap_day_is_a_day_of_a_streak_a_season_and_its_month() {
    let days = ["2028-02-27", "2028-02-28", "2028-02-29", "2028-03-01"];
    let game = Game::new(0, |builder| builder);
    let months = days.map(|day| {
        game.play_at(parse_utc(&format!("{day} 12:00")));
        game.engine.progress("monthly").unwrap().times
    });
    assert_eq!(months, [1, 1, 1, 2]);
    assert_eq!([game.engine.get_current("streak"), game.engine.get_current("season")], [4.0, 2.0]);

    let absent = Game::new(0, |builder| builder);
    absent.play_at(parse_utc("2028-02-28 12:00"));
    absent.play_at(parse_utc("2028-03-01 12:00"));
    assert_eq!(absent.engine.get_current("streak"), 1.0);
}

#[test]
fn midnight_changes_the_snapshot_with_no_event_and_no_other_frame_does() {
    let noon = parse_utc("2027-05-04 12:00");
    let (game, observed) = (Game::new(noon, |builder| builder), SharedLog::new());
    game.play_at(noon);
    let _panel = game.engine.store().subscribe(with!(observed => move |next, previous| {
        assert!(next.changed(previous).any(|id| id == "daily"));
        observed.push((next.is_unlocked("daily"), next.progress("streak").unwrap().current));
    }));
    for hours in [1, 11, 12, 13, 36] {
        game.wait_until(noon + hours * HOUR);
    }
    assert_eq!(observed.take(), [(false, 1.0), (false, 0.0)]);
    assert!(game.engine.is_unlocked("weekly"));
}

#[test]
fn ends_at_is_the_end_of_the_period_or_of_a_season_that_is_not_over() {
    let game = Game::in_zone("Asia/Kolkata", "2028-02-23 12:00");
    let ends = ["2028-02-23 18:30", "2028-02-27 18:30", "2028-02-29 18:30"].map(parse_utc);
    assert_eq!(PERIODS.map(|id| game.get_end_time(id).unwrap()), ends);
    assert_eq!(game.get_end_time("streak"), None);
    let season = [ends[1] - 1, ends[1], ends[2]].map(|now| {
        game.wait_until(now);
        (game.engine.progress("season").unwrap().active, game.get_end_time("season"))
    });
    assert_eq!(season, [(false, Some(ends[2])), (true, Some(ends[2])), (false, None)]);
}

#[test]
fn a_daily_has_no_end_ahead_once_its_season_is_over() {
    let list = json!([{ "id": "a", "repeat": "daily", "available": { "until": "1970-01-02" },
        "trigger": { "event": "played" } }]);
    let ends = [0, DAY, 2 * DAY].map(|now| {
        let engine = create_builder(list.clone()).clock(move || now).build().unwrap();
        engine.progress("a").unwrap().ends_at
    });
    assert_eq!(ends, [Some(DAY), Some(2 * DAY), None]);
}

#[test]
fn a_zone_offset_or_hour_that_does_not_exist_is_refused_by_name() {
    let builders = [
        ("Europe/Atlantis", create_builder(define_pack()).time_zone("Europe/Atlantis")),
        ("-2147483648", create_builder(define_pack()).utc_offset(i32::MIN)),
        ("24", create_builder(define_pack()).day_begins_at(24)),
    ];
    for (name, builder) in builders {
        let error = builder.build().unwrap_err();
        assert!(matches!(error, BuildError::TimeZone(_)));
        assert_mentions(error, &[name]);
    }
}

#[test]
fn the_first_and_the_last_clock_value_complete_once_and_leave_a_save_that_loads() {
    for now in [0, u64::MAX] {
        for (offset, hour) in [(0, 0), (-1440, 23), (1440, 0), (1440, 23)] {
            let zone = |builder: Builder| builder.utc_offset(offset).day_begins_at(hour);
            let game = Game::new(now, zone);
            game.play_at(now);
            let save = SaveData::from_json(game.engine.export().to_json()).unwrap();
            let again = Game::new(now, |builder| zone(builder).restore(save));
            again.play_at(now);
            let times = PERIODS.map(|id| again.engine.progress(id).unwrap().times);
            assert_eq!(times, [1; 3], "at {now}, offset {offset}");
        }
    }
}

#[test]
fn a_clock_that_showed_its_last_value_is_followed_again_a_day_later() {
    let noon = parse_utc("2027-05-04 12:00");
    let game = Game::new(noon, |builder| builder);
    let times = [noon, u64::MAX, noon, noon + DAY, 0, noon + 2 * DAY].map(|now| game.play_at(now));
    assert_eq!(times, [1, 2, 2, 3, 3, 4]);
}

#[test]
fn no_period_is_paid_twice_however_the_clock_and_the_zone_move() {
    let zones = ["Pacific/Kiritimati", "Pacific/Pago_Pago", "Europe/Berlin", "America/Santiago"];
    let (start, mut returns) = (parse_utc("2027-03-20 12:00"), 0);
    for (seed, mut random) in iterate_seeds(60) {
        let (mut game, mut now) = (Game::new(start, |builder| builder), start);
        let (mut paid, mut last_day) = (BTreeSet::new(), 0);
        for _ in 0..120 {
            now = match random.u8(0..12) {
                0 => pick(&mut random, &[0, u64::MAX, start + 4000 * DAY]),
                1 | 2 => start + random.u64(0..45 * DAY),
                3 => now.saturating_sub(random.u64(0..5 * DAY)),
                _ => now.saturating_add(random.u64(0..DAY)),
            };
            match random.u8(0..6) {
                0 => game = game.relaunch_in_zone(pick(&mut random, &zones), now),
                1 => game.wait_until(now),
                _ => {
                    let owed = game.engine.owed_rewards().len();
                    game.play_at(now);
                    let today = ["day", "week", "month"].map(|id| game.engine.stat(id).unwrap());
                    let played_in = PERIODS.into_iter().zip(today.map(|number| number as i64));
                    let new = played_in.filter(|period| paid.insert(*period)).count();
                    assert_eq!(game.engine.owed_rewards().len(), owed + new, "seed {seed}");
                    returns += usize::from(new == 0 && today[0] as i64 != last_day);
                    last_day = today[0] as i64;
                }
            }
        }
    }
    assert!(returns > 100, "the clock has stopped returning to days that were paid");
}

#[test]
fn a_season_that_began_sees_a_stat_before_an_event_lowers_it() {
    let file = json!({
        "stats": [{ "id": "gold", "event": "e", "netOf": "n" }],
        "achievements": [{ "id": "rich", "available": { "from": "1970-01-02" }, "trigger": { "stat": "gold", "count": 5 } }],
    });
    let clock = Clock::default();
    let engine = create_builder(file).clock(clock.reader()).build().unwrap();
    engine.emit("e", json!({ "n": 5 }));
    assert!(!engine.is_unlocked("rich"));
    clock.set(DAY);
    engine.emit("e", json!({ "n": -5 }));
    assert!(engine.is_unlocked("rich"));
}

#[test]
fn a_season_that_begins_during_a_suspension_unlocks_nothing_until_it_ends() {
    let clock = Clock::default();
    clock.set(parse_utc("2028-02-27T12:00"));
    let list = json!([
        { "id": "a" },
        { "id": "season", "trigger": { "unlocked": ["a"] }, "available": { "from": "2028-02-28" } },
    ]);
    let engine = create_builder(list).clock(clock.reader()).build().unwrap();
    engine.unlock("a");
    engine.suspend();
    clock.set(parse_utc("2028-02-28T12:00"));
    engine.pump();
    assert!(!engine.is_unlocked("season"));
    engine.resume();
    engine.pump();
    assert!(engine.is_unlocked("season"));
}

#[test]
fn while_recording_a_new_day_and_its_first_events_are_one_snapshot() {
    let clock = Clock::default();
    let daily =
        json!([{ "id": "d", "repeat": "daily", "trigger": { "event": "e", "count": 1e9 } }]);
    let engine = create_builder(daily).clock(clock.reader()).build().unwrap();
    let _recording = engine.record(std::io::sink());
    engine.play(&["e"]);
    std::thread::scope(|scope| {
        let player = scope.spawn(|| {
            for day in 1..=5 {
                clock.set(day * 24 * HOUR);
                engine.events().batch(|batch| {
                    for _ in 0..1000 {
                        batch.emit("e", &());
                    }
                });
            }
        });
        while !player.is_finished() {
            assert_ne!(engine.get_current("d"), 0.0);
        }
    });
}
