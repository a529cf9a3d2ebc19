//! Achievements that repeat: their announcements, rewards, saves, slots and renames.

use laurels::{Achievements, Effects, SaveData, Value, json, limits};

use crate::support::dates::DAY;
use crate::support::{
    Clock, EngineExt, SharedLog, assert_mentions, build_with_problem_log, create_builder,
    parse_definitions, with,
};

/// One achievement, `"a"`, that two fish complete.
fn define_bounty(repeat: &str) -> Value {
    json!([{ "id": "a", "repeat": repeat, "trigger": { "event": "fish", "count": 2 },
        "rewards": [{ "type": "gold", "params": 10 }] }])
}

fn set_field(mut list: Value, field: &str, value: Value) -> Value {
    list[0][field] = value;
    list
}

fn start_engine(list: Value) -> (Achievements, Clock) {
    let clock = Clock::default();
    (create_builder(list).clock(clock.reader()).build().unwrap(), clock)
}

fn restart(engine: &Achievements, list: Value, clock: &Clock) -> Achievements {
    let save = SaveData::from_json(engine.export().to_json()).unwrap();
    create_builder(list).clock(clock.reader()).restore(save).build().unwrap()
}

/// Pays what is owed, and returns the gold.
fn collect_gold(engine: &Achievements) -> u32 {
    let (mut effects, mut gold) = (Effects::new(), 0);
    effects.register("gold", |amount: u32, gold: &mut u32| *gold += amount);
    engine.grant_rewards(&effects, &mut gold);
    gold
}

fn get_times_and_current(engine: &Achievements) -> (u64, f64) {
    let progress = engine.progress("a").unwrap();
    (progress.times, progress.current)
}

/// Catches two fish on each of these days.
fn fish_on(engine: &Achievements, clock: &Clock, days: impl IntoIterator<Item = u64>) {
    for day in days {
        clock.set(day * DAY);
        engine.play(&["fish"; 2]);
    }
}

#[test]
fn each_announcement_says_which_completion_it_is_also_after_a_restart() {
    for repeat in ["always", "daily"] {
        let ((mut engine, clock), observed) =
            (start_engine(define_bounty(repeat)), SharedLog::new());
        for days in [0..2, 2..3] {
            let _toasts =
                engine.on_unlock(with!(observed => move |new| observed.push(new.times())));
            fish_on(&engine, &clock, days);
            engine = restart(&engine, define_bounty(repeat), &clock);
        }
        assert_eq!(observed.take(), [1, 2, 3], "{repeat}");
    }
}

#[test]
fn each_completion_stays_owed_through_new_periods_restarts_and_patches() {
    for repeat in ["always", "daily"] {
        let (engine, clock) = start_engine(define_bounty(repeat));
        fish_on(&engine, &clock, 0..200);
        let richer =
            set_field(define_bounty(repeat), "rewards", json!([{ "type": "gold", "params": 7 }]));
        let engine = restart(&engine, richer.clone(), &clock);
        fish_on(&engine, &clock, [300]);
        assert_eq!(engine.owed_rewards().len(), 201, "{repeat}");
        assert_eq!(collect_gold(&engine), 2007, "{repeat}");
        assert_eq!(collect_gold(&restart(&engine, richer, &clock)), 0, "{repeat}");
    }
}

#[test]
fn a_save_does_not_grow_with_the_completions_that_were_paid() {
    for repeat in ["always", "daily"] {
        let (engine, clock) = start_engine(define_bounty(repeat));
        let sizes = [20_000..20_000 + limits::PERIODS as u64, 21_000..21_800].map(|days| {
            fish_on(&engine, &clock, days);
            assert!(collect_gold(&engine) > 0);
            engine.export().to_json().len()
        });
        assert!(sizes[1] <= sizes[0] + 4, "{repeat}: only a few numbers gain a digit");
    }
}

#[test]
fn reset_forgets_the_completions_and_keeps_what_they_owe() {
    for repeat in ["always", "daily"] {
        let (engine, clock) = start_engine(define_bounty(repeat));
        fish_on(&engine, &clock, 0..2);
        engine.reset("a");
        assert_eq!((get_times_and_current(&engine), engine.is_unlocked("a")), ((0, 0.0), false));
        fish_on(&engine, &clock, [1]);
        assert_eq!((get_times_and_current(&engine).0, collect_gold(&engine)), (1, 30), "{repeat}");
    }
}

#[test]
fn unlock_is_one_more_completion_of_a_bounty_and_advance_to_is_refused() {
    let list = set_field(define_bounty("always"), "trigger", json!({ "manual": 10 }));
    let (engine, problems) = build_with_problem_log(create_builder(list));
    engine.advance("a", 25);
    assert!(engine.unlock("a") && !engine.advance_to("a", 9));
    assert_eq!(get_times_and_current(&engine), (3, 5.0));
    assert_eq!(engine.progress("a").unwrap().fraction(), 0.5);
    assert_mentions(&problems.take()[0], &["advance_to", "repeats"]);
}

#[test]
fn a_rounding_error_is_no_surplus() {
    let (engine, _) =
        start_engine(set_field(define_bounty("always"), "trigger", json!({ "manual": 0.1 })));
    engine.advance("a", 0.3);
    engine.advance("a", 0.7);
    assert_eq!(get_times_and_current(&engine), (10, 0.0));
}

#[test]
fn a_renamed_daily_keeps_its_completions_and_its_debts_and_does_not_pay_today_again() {
    let (engine, clock) = start_engine(set_field(define_bounty("daily"), "id", json!("old")));
    fish_on(&engine, &clock, 0..2);
    let renamed = set_field(define_bounty("daily"), "formerIds", json!(["old"]));
    let restarted = restart(&engine, renamed.clone(), &clock);
    engine.replace_achievements(parse_definitions(renamed)).unwrap();
    for engine in [engine, restarted] {
        fish_on(&engine, &clock, [1]);
        assert_eq!((get_times_and_current(&engine).0, collect_gold(&engine)), (2, 20));
    }
}

#[test]
fn a_daily_that_becomes_a_weekly_is_completed_for_that_week() {
    let (engine, clock) = start_engine(define_bounty("daily"));
    // Day 4 is a Monday.
    fish_on(&engine, &clock, [4, 5]);
    engine.register_achievements(parse_definitions(define_bounty("weekly"))).unwrap();
    fish_on(&engine, &clock, [6, 10]);
    assert_eq!(collect_gold(&engine), 20);
    fish_on(&engine, &clock, [11]);
    assert_eq!(collect_gold(&engine), 10);
}

#[test]
fn a_slot_takes_back_the_round_under_way_and_no_completion() {
    let (engine, _) = start_engine(set_field(define_bounty("always"), "scope", json!("slot")));
    engine.play(&["fish"]);
    let slot = engine.export_slot();
    engine.play(&["fish"; 3]);
    assert_eq!(get_times_and_current(&engine), (2, 0.0));
    engine.restore_slot(slot).unwrap();
    assert_eq!(get_times_and_current(&engine), (2, 1.0));
}

#[test]
fn a_slot_cannot_reopen_a_daily_or_bring_its_progress_into_another_day() {
    let (engine, clock) = start_engine(set_field(define_bounty("daily"), "scope", json!("slot")));
    engine.play(&["fish"]);
    let slot = engine.export_slot();
    engine.play(&["fish"]);
    engine.restore_slot(slot.clone()).unwrap();
    engine.play(&["fish"]);
    assert_eq!(collect_gold(&engine), 10);
    clock.set(DAY);
    engine.restore_slot(slot).unwrap();
    assert_eq!(get_times_and_current(&engine), (1, 0.0));
}

#[test]
fn session_scope_forgets_the_round_under_way_and_keeps_the_completions() {
    for repeat in ["always", "daily"] {
        let list = set_field(define_bounty(repeat), "scope", json!("session"));
        let (engine, clock) = start_engine(list.clone());
        fish_on(&engine, &clock, [0]);
        clock.set(DAY);
        engine.play(&["fish"]);
        assert_eq!(get_times_and_current(&engine), (1, 1.0), "{repeat}");
        assert_eq!(get_times_and_current(&restart(&engine, list, &clock)), (1, 0.0), "{repeat}");
    }
}

#[test]
fn a_day_that_two_devices_completed_counts_once_and_is_not_paid_again() {
    let [(local, clock), (remote, their_clock)] =
        [(); 2].map(|()| start_engine(define_bounty("daily")));
    fish_on(&local, &clock, [0, 2]);
    fish_on(&remote, &their_clock, [1, 2]);
    assert_eq!(collect_gold(&remote), 20);
    local.merge(remote.export()).unwrap();
    fish_on(&local, &clock, [2]);
    assert_eq!((get_times_and_current(&local).0, collect_gold(&local)), (3, 10));
}

#[test]
fn a_daily_that_is_removed_and_comes_back_does_not_pay_today_again() {
    let (engine, clock) = start_engine(define_bounty("daily"));
    fish_on(&engine, &clock, [3]);
    let without = restart(&engine, json!([{ "id": "other" }]), &clock);
    let engine = restart(&without, define_bounty("daily"), &clock);
    fish_on(&engine, &clock, [3, 4]);
    assert_eq!(collect_gold(&engine), 20);
}

#[test]
fn a_streak_that_repeats_uses_each_day_once() {
    let [by_date, by_payload] = ["calendar:day", "day"]
        .map(|path| json!({ "event": "fish", "streakOf": path, "count": 3 }));
    for trigger in [json!({ "all": [by_date] }), by_date, by_payload] {
        let list = set_field(define_bounty("always"), "trigger", trigger.clone());
        let (mut engine, clock) = start_engine(list.clone());
        let paid_days = Vec::from_iter((1..=9).filter(|day| {
            clock.set(day * DAY);
            for _ in 0..2 {
                engine = restart(&engine, list.clone(), &clock);
                engine.emit("fish", json!({ "day": day }));
            }
            collect_gold(&engine) > 0
        }));
        assert_eq!(paid_days, [3, 6, 9], "{trigger}");
    }
}

#[test]
fn what_one_event_brings_past_the_limit_of_rounds_is_reported() {
    let list = set_field(define_bounty("always"), "trigger", json!({ "manual": 10 }));
    let (engine, problems) = build_with_problem_log(create_builder(list));
    engine.advance("a", 10_005);
    assert_eq!((get_times_and_current(&engine), problems.len()), ((1000, 5.0), 0));
    engine.advance("a", 24_995);
    assert_eq!(get_times_and_current(&engine), (2000, 0.0));
    assert_mentions(&problems.take()[0], &["\"a\"", "1000 times", "15000"]);
}
