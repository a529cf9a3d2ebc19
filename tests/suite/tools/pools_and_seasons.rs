//! Pools, selectors and calendar tests in `check`, `explain`, logs and the test kit.

use laurels::tools::{Check, Playtest, Replay, Report};
use laurels::{Catalog, Value, json};

use super::check_since::assert_patch;
use super::lints::assert_warnings;
use crate::support::dates::{DAY, parse_utc};
use crate::support::game::GameSettings;
use crate::support::*;

pub fn define_pool() -> Value {
    json!({ "achievementPools": [{ "id": "hunts", "pick": 2, "rerolls": 1 }],
        "achievements": [
            { "id": "{kind}", "repeat": "weekly", "pool": "hunts", "trigger": { "event": "kill" },
              "each": [{ "kind": "rat" }, { "kind": "bat" }, { "kind": "elk" }] },
            { "id": "sweep", "repeat": "weekly", "trigger": { "unlocked": { "pool": "hunts" } } } ] })
}

fn run_check(file: &Value) -> Report {
    Check::json(file.to_string()).run()
}

fn create_replay(file: Value) -> Replay {
    Replay::new(&Catalog::new(parse_definitions(file)).unwrap())
}

#[test]
fn a_calendar_test_that_can_never_pass_is_an_error_and_is_reported_to_the_hook() {
    let cases = [
        ("calendar:date", json!("6-6"), Some("two digits each")),
        ("calendar:date", json!("31-12"), Some("is never \"31-12\"")),
        ("calendar:date", json!({ "in": ["12-25", "02-30"] }), Some("is never \"02-30\"")),
        ("calendar:date", json!({ "prefix": "13-" }), Some("never passes")),
        ("calendar:hour", json!(24), Some("from 0 to 23")),
        ("calendar:hour", json!({ "gte": 22, "lt": 4 }), Some("never passes")),
        ("calendar:weekday", json!(0), Some("1 for Monday")),
        ("calendar:weekday", json!("Sunday"), Some("7 for Sunday")),
        ("calendar:weekday", json!({ "gt": 7 }), Some("never passes")),
        ("calendar:month", json!(12), Some("\"prefix\"")),
        ("calendar:date", json!("02-29"), None),
        ("calendar:hour", json!({ "gt": 22, "lt": 24 }), None),
        ("calendar:hour", json!({ "gt": "curfew" }), None),
        ("calendar:weekday", json!({ "not": 7 }), None),
    ];
    for (path, test, expected) in cases {
        let file = define_single(json!({ "event": "e", "filter": { path: test } }));
        let errors = run_check(&file).errors;
        assert_eq!(errors.len(), expected.iter().len(), "{file}: {errors:?}");
        for (error, fix) in errors.iter().zip(expected) {
            assert_mentions(error, &[&format!("achievement \"a\", trigger.filter.{path}"), fix]);
        }
        let (engine, problems) = build_with_problem_log(create_builder(file));
        engine.play(&["e", "e"]);
        assert_problems(&problems, expected.as_slice());
    }
}

#[test]
fn a_selector_that_never_holds_and_an_empty_pool_are_warned_about() {
    assert_warnings(&run_check(&define_pool()), &[]);
    let file = json!({ "achievementPools": [{ "id": "p", "pick": 1 }],
        "achievements": [
            { "id": "tree", "group": "forest" },
            { "id": "misspelt", "trigger": { "unlocked": { "group": "forrest" } } },
            { "id": "too-many", "trigger": { "unlocked": { "group": "forest" }, "count": 2 } },
            { "id": "free", "repeat": "daily", "trigger": { "unlocked": { "group": "forest" } } },
            { "id": "best", "trigger": { "event": "e", "filter": { "n": { "lt": "previous:best" } } } } ] });
    assert_warnings(
        &run_check(&file),
        &[
            "this pool has no member",
            "never holds; did you mean \"forest\"?",
            "selects at most 1",
            "these stay unlocked",
            "no stat has the id \"best\"",
        ],
    );
}

#[test]
fn a_patch_that_adds_what_a_listed_platinum_leaves_out_is_warned_about() {
    let define = |tiers: &[u8], unlocked: Value| {
        let rows = Vec::from_iter(tiers.iter().map(|n| json!({ "n": n })));
        json!([{ "id": "a" }, { "id": "b" }, { "id": "c" },
            { "id": "t{n}", "trigger": { "event": "e", "count": "{n}" }, "tiers": rows },
            { "id": "platinum", "trigger": { "unlocked": unlocked } }])
    };
    let cases = [
        (
            json!(["a", "b", "c", "t1", "t2"]),
            &["leaves out the new \"t3\"; extend it, or write \"unlocked\": \"all\""][..],
        ),
        (json!(["t1", "t2"]), &["\"unlocked\": { \"family\": \"t{n}\" }"]),
        (json!(["a", "b"]), &[]),
        (json!("all"), &[]),
    ];
    for (unlocked, expected) in cases {
        assert_patch(define(&[1, 2], unlocked.clone()), define(&[1, 2, 3], unlocked), expected);
    }
}

#[test]
fn a_patch_of_a_pool_or_of_a_recurring_season_is_warned_about() {
    assert_patch(define_pool(), define_pool(), &[]);
    let member = |pool: Value| {
        json!({ "achievementPools": [{ "id": "p", "pick": 1 }], "achievements": [
            { "id": "a", "repeat": "daily", "pool": pool }, { "id": "b", "repeat": "daily", "pool": "p" }] })
    };
    assert_patch(member(json!(null)), member(json!("p")), &["in which it is selected"]);
    assert_patch(member(json!("p")), member(json!(null)), &["in every period"]);
    let season =
        |from, until| json!([{ "id": "a", "available": { "from": from, "until": until } }]);
    let [once, recurring] = [season("2027-10-25", "2027-11-01"), season("10-25", "11-01")];
    assert_patch(once.clone(), recurring.clone(), &["active again every year"]);
    assert_patch(recurring.clone(), once, &["no longer recurs"]);
    assert_patch(recurring.clone(), season("10-26", "11-01"), &["fewer dates"]);
    assert_patch(recurring, season("10-01", "01-01"), &[]);
}

#[test]
fn explain_blames_the_selection_and_lists_what_a_selector_lacks() {
    let selected = GameSettings::new(define_pool(), "1970-01-01").launch().list_selected("hunts");
    let unselected = ["rat", "bat", "elk"].into_iter().find(|id| selected.iter().all(|s| s != id));
    let explain = |log: &str, id| {
        create_replay(define_pool()).explain(log.as_bytes(), id).unwrap().unwrap().cause()
    };
    let members = json!(selected).to_string();
    assert_mentions(
        explain(r#"{ "event": "kill" }"#, unselected.unwrap()),
        &["the pool \"hunts\" must select it", &members],
    );
    assert_mentions(
        explain(r#"{ "event": "miss" }"#, "sweep"),
        &["2 of the 2 unlocks of { \"pool\": \"hunts\" }", &members],
    );
}

#[test]
fn a_log_sets_the_first_day_of_the_week_and_rerolls() {
    let saturday = parse_utc("2027-10-23 12:00");
    let run_log = |lines: &[Value]| {
        let log = String::from_iter(lines.iter().map(|line| format!("{line}\n")));
        create_replay(define_pool()).run(log.as_bytes()).map(|played| played.achievements)
    };
    for (week_begins, expected) in [(1, 1), (7, 2)] {
        let first = json!({ "at": saturday, "weekBegins": week_begins, "event": "kill" });
        let engine = run_log(&[first, json!({ "at": saturday + DAY, "event": "kill" })]).unwrap();
        assert_eq!(engine.progress("sweep").unwrap().times, expected);
    }
    let first = json!({ "at": saturday, "event": "kill" });
    let engine = run_log(&[first, json!({ "weekBegins": 6, "event": "kill" })]).unwrap();
    assert_eq!(engine.progress("sweep").unwrap().times, 1);
    assert_mentions(run_log(&[json!({ "weekBegins": 0, "pump": true })]).unwrap_err(), &["Monday"]);

    let engine = run_log(&["rat", "bat", "elk"].map(|id| json!({ "reroll": id }))).unwrap();
    assert_eq!(engine.snapshot().pool("hunts").unwrap().rerolls_left, 0);
}

#[test]
fn a_playtest_plays_a_pool() {
    let mut play = Playtest::new(parse_definitions(define_pool()));
    assert_eq!(play.wait_days(1).today().unwrap().to_string(), "2001-01-02");
    let selected = play.list_selected("hunts");
    play.reroll(&selected[0]);
    play.relaunch().emit("kill", &());
    play.assert_locked(&selected[0]).assert_unlocked(&selected[1]).assert_unlocked("sweep");
    let reroll = std::panic::AssertUnwindSafe(|| _ = play.reroll(&selected[1]));
    let message: String = *std::panic::catch_unwind(reroll).unwrap_err().downcast().unwrap();
    assert_mentions(message, &["cannot be rerolled", "rerolls_left: 0"]);
}
