//! The output of `explain` for attempts, stats, seasons and periods, and their recording.

use laurels::tools::{Explanation, Replay};
use laurels::{Achievements, Catalog, Value, json};

use crate::support::*;

const DAY: u64 = 86_400_000;

fn explain_log(definition: Value, log: &[Value]) -> Explanation {
    let stats = json!([{ "id": "kills", "event": "kill", "by": "kind" }, { "id": "level", "event": "level", "latest": "n" }]);
    let catalog =
        Catalog::new(parse_definitions(json!({ "stats": stats, "achievements": [definition] })));
    let log = String::from_iter(log.iter().map(|line| format!("{line}\n")));
    Replay::new(&catalog.unwrap()).explain(log.as_bytes(), "a").unwrap().unwrap()
}

fn create_event(name: &str) -> Value {
    json!({ "event": name })
}

#[test]
fn the_failure_that_spoiled_an_attempt_is_blamed_and_not_the_next_start() {
    let trigger = json!({ "sequence": [create_event("start"), create_event("kill")], "failOn": create_event("hurt"), "resetOn": create_event("start") });
    let cause = |names: [&str; 4]| {
        explain_log(json!({ "id": "a", "trigger": trigger }), &names.map(create_event)).cause()
    };
    assert_eq!(
        cause(["start", "hurt", "kill", "start"]),
        "\"hurt\" failed it on line 2 (trigger.failOn), so the \"kill\" on line 3 did not count"
    );
    assert_mentions(cause(["kill", "start", "hurt", "start"]), &["\"start\" reset it"]);
}

#[test]
fn a_state_rule_is_explained_by_what_it_reads() {
    let log = [json!({ "event": "kill", "payload": { "kind": "dragon" } }), create_event("levle")];
    let of = |trigger| explain_log(json!({ "id": "a", "trigger": trigger }), &log);
    assert_eq!(
        of(json!({ "stat": "kills", "key": "dragon", "count": 5 })).cause(),
        "it needs the stat \"kills\" for \"dragon\" to be at least 5 (it is 1)"
    );
    assert_mentions(
        of(json!({ "stat": "kills", "key": "dragn" })),
        &["no such key; did you mean \"dragon\"?", "stat \"kills\": \"kill\""],
    );
    assert_mentions(
        of(json!({ "stat": "level", "atMost": 3 })).cause(),
        &["no value yet", "did you mean \"levle\"?"],
    );
    let both = of(json!({ "all": [{ "stat": "kills", "label": "First" }, { "points": 10 }] }));
    assert_mentions(both, &["10 points (there are 0)", "1 of 1 stat \"kills\" (First)"]);
}

#[test]
fn events_that_came_while_it_was_not_active_are_blamed() {
    let definition = json!({ "id": "a", "trigger": create_event("win"), "requires": { "stat": "level", "count": 5 } });
    let level = |n| json!({ "event": "level", "payload": { "n": n } });
    assert_eq!(
        explain_log(definition.clone(), &[level(3), create_event("win")]).cause(),
        "it is not active: it requires the stat \"level\" to be at least 5 (it is 3)"
    );
    assert_mentions(
        explain_log(definition, &[create_event("win"), level(5)]).cause(),
        &["1 of the \"win\" events came while it was not active, the last on line 1"],
    );
}

#[test]
fn a_new_period_is_blamed_and_dated_in_the_logs_zone() {
    let daily = json!({ "id": "a", "repeat": "daily", "trigger": { "event": "win", "count": 2 } });
    let win = |at: u64| json!({ "at": at, "utcOffset": 540, "event": "win" });
    let explanation = explain_log(daily, &[win(0), win(1), win(DAY), win(2 * DAY)]);
    assert_eq!(explanation.cause(), "it started over with a new day on line 4");
    assert_eq!(explanation.rules[0].matched, 4);
    assert_mentions(
        explanation,
        &["once a day. Completions so far: 1. This round's last day is 1970-01-03."],
    );
}

#[test]
fn a_recording_keeps_stats_the_zone_and_the_time_that_pump_lets_pass() {
    let catalog = Catalog::new(parse_definitions(json!({
        "stats": [{ "id": "kills", "event": "kill", "by": "kind" }, { "id": "hour", "event": "kill", "latest": "calendar:hour" },
            { "id": "days", "event": "kill", "streakOf": "calendar:day" }, { "id": "unused", "event": "kill" }],
        "achievements": [{ "id": "a", "repeat": "daily", "trigger": create_event("kill") }] })))
    .unwrap();
    let (clock, log) = (Clock::default(), SharedBytes::default());
    let builder = create_strict_builder().catalog(&catalog).clock(clock.reader());
    let engine = builder.utc_offset(-300).day_begins_at(4).build().unwrap();
    clock.set(100 * DAY);
    engine.emit("kill", json!({ "kind": "bat" }));
    let recording = engine.record(log.clone());
    // A new day in UTC, but not for this player.
    clock.set(100 * DAY + DAY / 3);
    engine.emit("kill", json!({ "kind": "rat" }));
    engine.reset_stat("unused");
    clock.set(104 * DAY);
    engine.pump();
    recording.finish().unwrap();

    let replayed = Replay::new(&catalog).run(&log.0.lock().unwrap()[..]).unwrap().achievements;
    let stats = |engine: &Achievements| {
        Vec::from_iter(engine.snapshot().stats().map(|stat| (stat.value, stat.keys())))
    };
    assert_eq!(stats(&replayed), stats(&engine));
    assert_eq!(
        ["kills", "hour", "days", "unused"].map(|id| replayed.stat(id).unwrap()),
        [2.0, 3.0, 0.0, 0.0]
    );
    let daily = replayed.progress("a").unwrap();
    assert_eq!((Some(daily), daily.times, daily.unlocked), (engine.progress("a"), 1, false));
}

#[test]
fn a_disqualification_is_blamed_for_the_events_that_it_kept_from_counting() {
    let log =
        [json!({ "disqualify": "god mode" }), create_event("kill"), json!({ "requalify": true })];
    for trigger in [create_event("kill"), json!({ "stat": "kills" })] {
        let cause = explain_log(json!({ "id": "a", "trigger": trigger }), &log).cause();
        assert_mentions(cause, &["disqualified (\"god mode\")", "line 2"]);
    }
}
