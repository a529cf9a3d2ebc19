//! The test kit.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use laurels::tools::Playtest;
use laurels::{Value, json};

use crate::support::*;

fn define_list() -> Value {
    json!({
        "stats": [{ "id": "kills", "event": "kill", "by": "kind", "filter": { "level": { "gte": 2 } } }],
        "achievements": [
            { "id": "slayer", "trigger": { "stat": "kills", "count": 2 } },
            { "id": "quick", "trigger": { "event": "hit", "count": 2, "within": 1000 } },
            { "id": "daily", "repeat": "daily", "trigger": { "event": "played" } },
            { "id": "spooky", "available": { "from": "2027-10-25" }, "trigger": { "event": "played" } },
            { "id": "owl", "trigger": { "event": "woke", "conditions": [{ "type": "night" }] } } ] })
}

fn get_failure_message(test: impl FnOnce(&Playtest) -> &Playtest) -> String {
    let play = Playtest::new(parse_definitions(define_list()));
    let panic = catch_unwind(AssertUnwindSafe(|| test(&play).take_problems())).unwrap_err();
    *panic.downcast().unwrap()
}

#[test]
fn the_clock_moves_only_when_the_test_waits() {
    let play =
        Playtest::from_builder(create_builder(define_list()).condition("night", |(), _| true));
    play.emit("hit", &()).wait(Duration::from_millis(1001)).assert_progress("quick", 0);
    play.emit("hit", &()).emit("hit", &()).assert_unlocked("quick");
    play.emit("played", &()).assert_unlocked("daily").wait_days(1).assert_locked("daily");
    play.wait_until("2027-10-25")
        .emit("played", &())
        .assert_times("daily", 2)
        .assert_unlocked("spooky");
    play.emit("woke", &()).assert_unlocked("owl");
    play.emit("kill", &json!({ "kind": "bat", "level": 2 }))
        .assert_stat("kills", 1)
        .assert_stat_key("kills", "rat", 0);
}

#[test]
fn a_failure_says_why_and_shows_what_was_played() {
    let kill = json!({ "kind": "bat", "level": "3" });
    let message = get_failure_message(|play| play.emit("kill", &kill).assert_unlocked("slayer"));
    assert_mentions(
        message,
        &["expected \"slayer\" to be unlocked", "a number sent as text", "\"event\":\"kill\""],
    );
    let message =
        get_failure_message(|play| play.emit("kill", &kill).assert_stat_key("kills", "bat", 1));
    assert_mentions(message, &["for \"bat\" to be 1, and it is 0", "a number sent as text"]);
    assert_mentions(
        get_failure_message(|play| play.emit("played", &()).assert_locked("daily")),
        &["it unlocked on line"],
    );
    assert_mentions(
        get_failure_message(|play| play.emit("played", &()).assert_unlocked("spooky")),
        &["from 2027-10-25, and the log ends on 2001-01-01"],
    );
    assert_mentions(
        get_failure_message(|play| play.assert_progress("quick", 1)),
        &["to be at 1", "at 0 of 2"],
    );
}

#[test]
fn an_unknown_id_or_a_problem_fails_an_assertion_that_would_hold() {
    assert_mentions(
        get_failure_message(|play| play.assert_locked("slyer")),
        &["did you mean \"slayer\"?"],
    );
    assert_mentions(
        get_failure_message(|play| play.assert_stat("kils", 0)),
        &["did you mean \"kills\"?"],
    );
    assert_mentions(
        get_failure_message(|play| play.emit("woke", &()).assert_locked("owl")),
        &["\"night\""],
    );
    assert_mentions(get_failure_message(|play| play.wait_until("1999-01-01")), &["already past"]);
}

fn define_runs() -> Value {
    json!([
        { "id": "quick", "trigger": { "event": "hit", "count": 2, "within": 1000 } },
        { "id": "session", "scope": "session", "trigger": { "event": "hit", "count": 9 } },
        { "id": "flawless", "trigger": { "event": "won", "failOn": { "event": "hit" } } },
        { "id": "daily", "repeat": "daily", "trigger": { "event": "woke", "conditions": [{ "type": "night" }] },
          "rewards": [{ "type": "gold", "params": 5 }] },
    ])
}

#[test]
fn a_relaunch_keeps_what_is_saved_and_the_games_settings() {
    let (mut effects, paid) = (laurels::Effects::new(), SharedLog::new());
    effects.register("gold", |amount: u32, paid: &mut SharedLog<u32>| paid.push(amount));
    let builder = create_builder(define_runs()).condition("night", |(), _| true).version(3);
    // Noon UTC is 23:00 there.
    let mut play =
        Playtest::from_builder(builder.utc_offset(11 * 60).effects(effects, paid.clone()));
    play.emit("hit", &()).emit("woke", &()).assert_progress("session", 1);
    play.relaunch()
        .assert_progress("session", 0)
        .assert_progress("quick", 1)
        .assert_failed("flawless");
    play.relaunch().emit("woke", &()).assert_reward("gold", 5, 1);
    play.wait(Duration::from_hours(1)).emit("woke", &()).assert_reward("gold", 5, 2);
    assert_eq!((paid.take(), play.achievements().export().version()), (vec![5, 5], 3));
}

#[test]
fn a_pause_stops_time_limits_but_not_days() {
    let play =
        Playtest::from_builder(create_builder(define_runs()).condition("night", |(), _| true));
    play.emit("hit", &()).emit("woke", &()).pause().wait_days(1);
    play.assert_progress("quick", 1).assert_locked("daily");
    play.unpause().wait(Duration::from_millis(1001)).assert_progress("quick", 0);
}

#[test]
fn a_missing_failure_or_reward_fails_its_assertion() {
    assert_mentions(get_failure_message(|play| play.assert_failed("quick")), &["to be failed"]);
    assert_mentions(
        get_failure_message(|play| play.assert_reward("gold", 5, 1)),
        &["1 times, not 0"],
    );
}
