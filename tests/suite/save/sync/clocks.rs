//! Streaks and last-writer-wins state, under wrong clocks and across devices.

use laurels::{Achievements, SaveData, Value, json};

use super::device::*;
use crate::support::dates::{DAY, HOUR};
use crate::support::{Clock, EngineExt, create_builder};

const FIRST_DAY: u64 = 20_000;

fn create_streak_list() -> Value {
    json!({
        "stats": [
            { "id": "days", "event": "played", "streakOf": "calendar:day" },
            { "id": "best", "event": "played", "maxOf": "stat:days" },
        ],
        "achievements": [
            { "id": "by-rule", "trigger": { "event": "played", "streakOf": "calendar:day", "count": 23 } },
            { "id": "by-stat", "trigger": { "stat": "days", "count": 23 } },
        ],
    })
}

fn get_noon(day: u64) -> u64 {
    (FIRST_DAY + day) * DAY + 12 * HOUR
}

fn launch_on(save: &SaveData, day: u64) -> Achievements {
    create_builder(create_streak_list())
        .clock(move || get_noon(day))
        .restore(save.clone())
        .build()
        .unwrap()
}

fn play_days(save: &SaveData, days: impl IntoIterator<Item = u64>) -> SaveData {
    days.into_iter().fold(save.clone(), |save, day| {
        let engine = launch_on(&save, day);
        engine.play(&["played"]);
        export_through_json(&engine)
    })
}

#[test]
fn streak_days_of_two_devices_join_whenever_they_are_merged() {
    let shared = play_days(&SaveData::default(), 1..=20);
    for (here, there) in [(vec![21], vec![22, 23]), (vec![21, 23], vec![22])] {
        let saves = [here, there].map(|days| play_days(&shared, days));
        for (merge_day, length) in [(23, 23.0), (24, 23.0), (30, 0.0)] {
            let mut merged = saves[0].clone();
            merged.merge(&saves[1]);
            let engines = [(0, 1), (1, 0)].map(|(local, remote)| {
                let engine = launch_on(&saves[local], merge_day);
                engine.merge(saves[remote].clone()).unwrap();
                engine
            });
            let restored = launch_on(&SaveData::from_json(merged.to_json()).unwrap(), merge_day);
            for engine in engines.iter().chain([&restored]) {
                assert_eq!(["days", "best"].map(|id| engine.stat(id)), [Some(length), Some(23.0)]);
                assert_eq!(engine.snapshot().unlocked_count(), 2);
            }
        }
    }
}

#[test]
fn a_launch_with_a_wrong_date_and_no_play_does_not_end_a_streak() {
    let (list, evening) = (create_streak_list(), get_noon(6) + 11 * HOUR);
    for (wrong_now, offset) in [(evening + 365 * DAY, 0), (evening, 13 * 60), (0, 0)] {
        let device = Device::new();
        for day in 1..=5 {
            device.launch_at(&list, get_noon(day)).play(&["played"]);
        }
        let builder = create_device_builder(&list).clock(move || wrong_now).utc_offset(offset);
        let idle = device.try_launch(builder).unwrap();
        // This makes the launch write the date that it has seen.
        idle.set_account("store", "me");
        drop(idle);
        for (now, expected) in [(evening, 6.0), (get_noon(7), 7.0), (get_noon(8), 8.0)] {
            let launch = device.launch_at(&list, now);
            assert_eq!(launch.stat("days"), Some(expected - 1.0));
            launch.play(&["played"]);
            assert_eq!(
                (launch.stat("days"), launch.get_current("by-rule")),
                (Some(expected), expected)
            );
        }
    }
}

#[test]
fn the_later_change_wins_even_if_its_launch_began_earlier() {
    let list = json!([
        { "id": "slot", "scope": "slot", "trigger": { "event": "win", "count": 99 } },
        { "id": "run", "trigger": { "event": "win", "count": 99, "resetOn": { "event": "loss" } } },
    ]);
    let (handheld, desktop, clock) = (Device::new(), Device::new(), Clock::default());
    clock.set(get_noon(1));
    let sleeping = handheld.try_launch(create_device_builder(&list).clock(clock.reader())).unwrap();
    sleeping.play(&["win"]);
    desktop.launch_at(&list, get_noon(2)).play(&["win"; 9]);
    clock.set(get_noon(3));
    sleeping.play(&["win"]);
    drop(sleeping);
    desktop.sync_save_from(&handheld);
    let launch = desktop.launch_at(&list, get_noon(4));
    assert_eq!(["slot", "run"].map(|id| launch.get_current(id)), [2.0, 2.0]);
}

#[test]
fn a_clock_far_ahead_skews_only_what_was_changed_under_it() {
    let list = json!([
        { "id": "run", "trigger": { "event": "win", "count": 99, "resetOn": { "event": "loss" } } },
        { "id": "other" },
    ]);
    let (here, there) = (Device::new(), Device::new());
    here.launch_at(&list, get_noon(400)).unlock("other");
    here.launch_at(&list, get_noon(1)).play(&["win"; 5]);
    there.launch_at(&list, get_noon(2)).play(&["win"]);
    here.sync_save_from(&there);
    assert_eq!(here.launch_at(&list, get_noon(3)).get_current("run"), 1.0);
}

#[test]
fn each_key_of_a_latest_stat_takes_its_own_last_write() {
    let list = json!({ "stats": [{ "id": "level", "event": "e", "latest": "n", "by": "hero" }] });
    let (here, there) = (Device::new(), Device::new());
    let write = |device: &Device, day, hero, n| {
        device.launch_at(&list, get_noon(day)).emit("e", json!({ "hero": hero, "n": n }));
    };
    write(&here, 1, "a", 5);
    write(&there, 2, "a", 7);
    write(&there, 3, "b", 1);
    write(&here, 4, "b", 2);
    write(&there, 5, "b", 1);
    write(&here, 6, "c", 3);
    here.sync_save_from(&there);
    let keys = here.launch_at(&list, get_noon(7)).export().stat_keys("level");
    assert_eq!(keys, [(json!("a"), 7.0), (json!("b"), 1.0), (json!("c"), 3.0)]);
}
