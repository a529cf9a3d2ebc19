//! `check`, `explain` and logs.

use laurels::tools::{self, Explanation, Replay};
use laurels::{Catalog, Value, json, limits};

use crate::support::*;

fn create_log(events: &[(&str, Value)]) -> String {
    events
        .iter()
        .map(|(name, payload)| format!("{}\n", json!({ "event": name, "payload": payload })))
        .collect()
}

fn create_replay(trigger: Value) -> Replay {
    Replay::new(&Catalog::new(parse_definitions(define_single(trigger))).unwrap())
}

fn explain_log(trigger: Value, events: &[(&str, Value)]) -> Explanation {
    create_replay(trigger).explain(create_log(events).as_bytes(), "a").unwrap().unwrap()
}

#[test]
fn explain_names_a_misspelt_event() {
    let explanation =
        explain_log(json!({ "event": "enemy:kiled" }), &[("enemy:killed", json!({}))]);
    assert_eq!(
        explanation.cause(),
        "no event is named \"enemy:kiled\"; did you mean \"enemy:killed\"?"
    );
}

#[test]
fn explain_names_a_number_sent_as_text_and_a_misspelt_field() {
    let events = [("e", json!({ "level": "7", "victim": { "kind": "bat" } }))];
    let cause = |rule| explain_log(rule, &events).cause();
    assert_mentions(
        cause(json!({ "event": "e", "filter": { "level": { "gte": 5 } } })),
        &["\"level\" to be {\"gte\":5}", "the text \"7\" (a number sent as text)"],
    );
    assert_mentions(
        cause(json!({ "event": "e", "amountFrom": "level" })),
        &["a number above 0", "a number sent as text"],
    );
    assert_mentions(
        cause(json!({ "event": "e", "by": "kind" })),
        &["no such field; did you mean \"victim.kind\"?"],
    );
    assert_mentions(
        cause(json!({ "event": "e", "conditions": [{ "type": "night" }] })),
        &["\"night\" to be true", "no answer"],
    );
}

#[test]
fn explain_names_the_line_that_failed_a_conduct() {
    let rule = json!({ "sequence": [{ "event": "start" }, { "event": "boss" }], "failOn": { "event": "hurt" }, "resetOn": { "event": "start" } });
    let events = ["start", "hurt", "start", "hurt", "hurt", "boss", "start", "boss", "hurt"]
        .map(|name| (name, json!(null)));
    let failed = explain_log(rule.clone(), &events[..6]);
    assert_eq!(failed.cause(), "\"hurt\" failed it on line 4 (trigger.failOn)");
    assert_mentions(failed, &["failures: 2, the last on line 4", "resets: 1, the last on line 3"]);
    let won = explain_log(rule, &events);
    assert_eq!((won.cause(), won.rules[1].seen), ("it unlocked on line 8".to_owned(), 3));
}

#[test]
fn explain_tallies_each_test_and_says_how_close_it_came() {
    let rule = json!({ "event": "e", "count": 3, "filter": { "a": 1, "b": true }, "resetOn": { "event": "r" } });
    let event = |a: u8, b: bool| ("e", json!({ "a": a, "b": b }));
    let explanation = explain_log(
        rule,
        &[
            event(1, true),
            event(2, true),
            event(1, false),
            event(1, true),
            event(1, false),
            ("r", json!(null)),
        ],
    );
    let rule = &explanation.rules[1];
    let obstacles = Vec::from_iter(
        rule.obstacles
            .iter()
            .map(|obstacle| (&*obstacle.needs, obstacle.events, &*obstacle.sample)),
    );
    assert_eq!((rule.seen, rule.matched), (5, 2));
    assert_eq!(obstacles, [("\"b\" to be true", 2, "false"), ("\"a\" to be 1", 1, "the number 2")]);
    assert_mentions(explanation, &["\"r\" reset it", "closest on line 4, with 2 of 3"]);
    assert!(create_replay(json!(null)).explain(&b""[..], "nobody").unwrap().is_none());
}

fn collect_warnings(trigger: Value, log: Option<String>) -> Vec<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        json!([{ "id": "a", "trigger": trigger, "scope": "slot" }, { "id": "other" }]).to_string(),
    )
    .unwrap();
    let report = log.map_or_else(
        || tools::check([&file]),
        |log| tools::check_with_log([&file], log.as_bytes()).unwrap(),
    );
    assert_eq!(report.errors, []);
    assert!(report.warnings.iter().all(|fault| fault.position.is_some()));
    report.warnings.iter().map(|fault| format!("{}: {}", fault.field, fault.message)).collect()
}

#[test]
fn check_warns_about_what_is_surely_wrong_and_not_about_its_sound_twin() {
    let range = |test| json!({ "event": "e", "filter": { "n": test } });
    let guarded = |guard: &str, filter| json!({ "event": "e", "count": 2, "filter": { "won": true }, guard: { "event": "e", "filter": filter } });
    let set = |count, by| json!({ "event": "e", "distinct": "k", "count": count, "by": by, "filter": { "k": { "in": [1, 2] } } });
    let steps = |guard: &str, event| json!({ "sequence": [{ "event": "x" }, { "event": "y" }], guard: { "event": event } });
    let two = json!({ "event": "e", "count": 2 });
    let all = |key: &str, guard: Value| json!({ "all": [two, { "event": "y" }], key: guard });
    let twins = [
        (
            range(json!({ "gt": 5, "lte": 5 })),
            range(json!({ "gte": 5, "lte": 5 })),
            "trigger.filter.n: no number",
        ),
        (
            guarded("failOn", json!({ "won": true })),
            guarded("failOn", json!({ "won": false })),
            "trigger.failOn",
        ),
        (
            json!({ "event": "e", "count": 2, "failOn": two }),
            json!({ "event": "e", "failOn": two }),
            "trigger.failOn",
        ),
        (
            guarded("resetOn", json!({})),
            guarded("resetOn", json!({ "won": false })),
            "trigger.resetOn",
        ),
        (
            json!({ "event": "e", "maxOf": "n " }),
            json!({ "event": "e e", "maxOf": "n" }),
            "\"n \" has space",
        ),
        (set(json!(2), "k"), set(json!(2), "who"), "trigger.distinct"),
        (set(json!(3), "who"), set(json!(2), "who"), "only 2"),
        (set(json!(null), "who"), set(json!(1), "who"), "add \"count\": 2"),
        (range(json!(">=10")), range(json!(">_<")), "that very text"),
        (steps("failOn", "x"), steps("failOn", "z"), "fails it first"),
        (
            all("failOn", json!({ "event": "y" })),
            all("resetOn", json!({ "event": "y" })),
            "fails it",
        ),
        (
            all("resetOn", json!({ "any": [{ "event": "z" }, { "event": "e" }] })),
            all("resetOn", json!({ "all": [{ "event": "z" }, { "event": "e" }] })),
            "resets it first",
        ),
        (
            guarded("failOn", json!({ "won": { "in": [true, 1] } })),
            guarded("failOn", json!({ "won": { "in": [false, 1] } })),
            "fails it first",
        ),
        (range(json!({ "sameAs": "m " })), range(json!({ "sameAs": "m" })), "has space"),
        (steps("resetOn", "y"), steps("resetOn", "x"), "resets it first"),
        (
            json!({ "unlocked": ["othre"] }),
            json!({ "unlocked": ["other"] }),
            "did you mean \"other\"",
        ),
    ];
    for (wrong, sound, words) in twins {
        let [warning] = &collect_warnings(wrong, None)[..] else {
            panic!("expected one warning about {words}")
        };
        assert_mentions(warning, &[words]);
        assert_eq!(collect_warnings(sound, None), [""; 0]);
    }
}

#[test]
fn with_a_log_check_warns_about_what_never_occurs_or_has_the_wrong_type() {
    let played = create_log(&[
        ("kill", json!({ "level": 3, "gold": 1, "boss": true })),
        ("kill", json!({ "gold": "2" })),
    ]);
    let parts = json!([
        { "event": "kil", "filter": { "level": 1 } },
        { "event": "kill", "filter": { "levle": 1, "boss": "true" }, "amountFrom": "gold" },
        { "event": "kill", "filter": { "level": { "gt": 99 }, "boss": { "in": [false] } } },
        { "event": "achievement:unlocked", "distinct": "achievementId" },
    ]);
    let mut found = collect_warnings(json!({ "all": parts }), Some(played));
    found.sort();
    let expected = [
        "trigger.all[0].event: the log has no \"kil\" event; did you mean \"kill\"?",
        "trigger.all[1].amountFrom: the rule needs \"gold\" as number, and the log has the text \"2\" (a number sent as text)",
        "trigger.all[1].filter.boss: the rule needs \"boss\" as text, and the log has true",
        "trigger.all[1].filter.levle: no \"kill\" event has \"levle\"; did you mean \"level\"?",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_log_reads_the_same_however_it_was_saved() {
    let typed = "\u{feff}\r\n{\"at\":5.0,\"event\":\"é\"}\r\n  \r\n// again\r\n\t{\"event\":\"é\",\"payload\":null}";
    for bytes in [typed.into(), Vec::from_iter(typed.encode_utf16().flat_map(u16::to_le_bytes))] {
        let played = create_replay(json!({ "event": "é", "count": 2 })).run(&bytes[..]).unwrap();
        assert_eq!(played.achievements.progress("a").unwrap().unlocked_at, Some(5));
    }
}

#[test]
fn a_bad_line_is_refused_with_its_number_and_cause() {
    let (deep, long) = (
        format!("{{\"event\":\"e\",\"payload\":{}", "[".repeat(100_000)),
        "x".repeat(limits::LOG_LINE_BYTES + 1),
    );
    let lines = [
        ("{\"evnt\":\"e\"}", "unknown field `evnt`"),
        ("{\"event\":\"e\",\"event\":\"f\"}", "duplicate field"),
        ("{\"event\":\"e\",\"unlock\":\"a\"}", "one thing"),
        ("{\"payload\":1}", "needs \"event\""),
        ("{\"advance\":\"a\"}", "needs an \"amount\""),
        ("{\"event\":\"e\",\"at\":-1}", "from 0 up"),
        ("{\"register\":[{\"id\":\"b\",\"formerIds\":[\"a\"]}]}", "live id"),
        ("[\"e\"]", "one object per line"),
        ("{\"event\":\"e\",\"won\":true}", "go inside \"payload\""),
        ("{", "one object per line"),
        ("{\"event\":", "EOF"),
        ("{\"event\":\"e\",\"payload\":NaN}", "at `NaN}`"),
        (&deep, "recursion limit"),
        (&long, "64 MiB"),
    ];
    for (line, cause) in lines {
        let error = create_replay(json!(null))
            .run(format!("{{\"event\":\"e\"}}\n\n{line}\n").as_bytes())
            .unwrap_err();
        assert_mentions(error, &["line 3: ", cause]);
    }
}

#[test]
fn a_recording_reports_a_writer_that_fails_and_the_game_plays_on() {
    let (engine, full) =
        (create_engine(define_counters(&["a"], 9999)), std::io::Cursor::new([0; 8]));
    let recording = engine.record(full);
    engine.play(&["a"; 1000]);
    assert_eq!(
        (recording.finish().unwrap_err().kind(), engine.get_current("a")),
        (std::io::ErrorKind::WriteZero, 1000.0)
    );
}

#[test]
fn a_replay_warns_of_a_likely_misspelling_but_not_of_what_merely_did_not_happen() {
    let played = create_log(&[("moved", json!({ "distance": 3 }))]);
    let collect_warnings = |event, path| {
        create_replay(json!({ "event": event, "amountFrom": path }))
            .run(played.as_bytes())
            .unwrap()
            .warnings
    };
    for path in ["Distance", "distance.", " distance ", "ｄｉｓｔａｎｃｅ"] {
        assert_mentions(
            &collect_warnings("moved", path)[0],
            &["trigger.amountFrom", "did you mean \"distance\"?"],
        );
    }
    assert_mentions(&collect_warnings("Moved", "distance")[0], &["did you mean \"moved\"?"]);
    assert_eq!(
        [collect_warnings("jumped", "height"), collect_warnings("moved", "height")],
        [[], []]
    );
    for (defined, logged) in [("match:lost", "match:won"), ("level2:cleared", "level1:cleared")] {
        let played = create_replay(json!({ "event": defined }))
            .run(create_log(&[(logged, json!({}))]).as_bytes());
        assert_eq!(played.unwrap().warnings, []);
    }
}

#[test]
fn explain_tells_a_missed_time_limit_from_a_wrong_order_and_from_split_keys() {
    let cause = |rule, lines: &[(u64, &str, Value)]| {
        let line = |(at, name, id): &(u64, &str, Value)| {
            format!("{}\n", json!({ "at": at, "event": name, "payload": { "id": id } }))
        };
        create_replay(rule)
            .explain(String::from_iter(lines.iter().map(line)).as_bytes(), "a")
            .unwrap()
            .unwrap()
            .cause()
    };
    let steps = json!([{ "event": "x" }, { "event": "y" }]);
    let late = cause(
        json!({ "sequence": steps, "within": 5000 }),
        &[(0, "x", json!(1)), (6000, "y", json!(1))],
    );
    assert_mentions(late, &["limit of 5000 ms", "6000 ms apart"]);
    assert_mentions(
        cause(json!({ "sequence": steps }), &[(0, "y", json!(1)), (0, "x", json!(1))]),
        &["waits for step 2"],
    );
    let twice = [(0, "x", json!(1)), (1000, "x", json!("1"))];
    assert_mentions(
        cause(json!({ "event": "x", "count": 2, "within": 5 }), &twice),
        &["limit of 5 ms", "1000 ms apart"],
    );
    assert_mentions(
        cause(json!({ "event": "x", "count": 2, "by": "id" }), &twice),
        &["each \"id\" counts by itself"],
    );
    assert_eq!(cause(json!({ "event": "x", "count": 3 }), &twice), "too few events counted");
}

#[test]
fn a_replay_reports_calls_that_can_do_nothing() {
    let played = create_replay(json!(null))
        .run(&b"{\"unlock\":\"b\"}\n{\"advance\":\"a\",\"amount\":1}\n{\"reset\":\"c\"}"[..])
        .unwrap();
    assert_eq!(played.problems.len(), 3, "{:?}", played.problems);
    assert_mentions(played.problems.join("\n"), &["unlock(\"b\")", "no \"manual\" rule", "\"c\""]);
}

#[test]
fn a_recording_leaves_waiting_announcements_and_takes_nothing_from_a_save_it_is_replayed_over() {
    let list = json!([
        { "id": "a", "trigger": { "manual": 5 } },
        { "id": "meta", "trigger": { "event": "achievement:unlocked", "count": 9 } },
    ]);
    let mut save = laurels::SaveData::default();
    save.set_progress("a", 7.0);
    let (engine, log) = (
        create_builder(list.clone()).restore(save.clone()).build().unwrap(),
        SharedBytes::default(),
    );
    let recording = engine.record(log.clone());
    let (announced, _subscription_guard) = record_announcements(&engine);
    engine.play(&["anything"]);
    recording.finish().unwrap();
    assert_eq!(announced.take(), ["a"]);

    let (replay, log) = (
        Replay::new(&Catalog::new(parse_definitions(list)).unwrap()),
        log.0.lock().unwrap().clone(),
    );
    assert_eq!(replay.clone().run(&log[..]).unwrap().achievements.export(), engine.export());
    save.set_unlocked("later", 9);
    assert!(replay.restore(save).run(&log[..]).unwrap().achievements.is_unlocked("later"));
}

#[test]
fn explain_blames_only_a_part_that_is_not_met() {
    let cause = |parts: Value, names: &[&'static str]| {
        let events = Vec::from_iter(names.iter().map(|name| (*name, json!({ "world": 1 }))));
        explain_log(json!({ "all": parts, "by": "world" }), &events).cause()
    };
    let conduct = json!([{ "event": "start" }, { "event": "win", "failOn": { "event": "meat" } }]);
    assert_mentions(cause(conduct, &["start", "meat", "win"]), &["failed a part of it on line 2"]);
    let streak = json!({ "event": "x", "count": 2, "resetOn": { "event": "r" } });
    let short = json!({ "event": "y", "count": 9 });
    let events = ["x", "r", "x", "x", "y"];
    assert_mentions(cause(json!([streak, short]), &events), &["too few of its parts"]);
    let forgiven = json!({ "event": "y", "count": 9, "failOn": streak });
    assert_mentions(cause(json!([forgiven]), &["x", "r", "y"]), &["too few of its parts"]);
}

#[test]
fn explain_measures_a_gap_within_one_key() {
    let rule = json!({ "sequence": [{ "event": "x" }, { "event": "y" }], "by": "k", "within": 50 });
    let line =
        |(at, event, k)| json!({ "at": at, "event": event, "payload": { "k": k } }).to_string();
    let lines = [(0, "x", 1), (899, "x", 2), (900, "y", 1)].map(line).join("\n");
    assert_eq!(
        create_replay(rule).explain(lines.as_bytes(), "a").unwrap().unwrap().closest_gap,
        Some(900)
    );
}

#[test]
fn a_misspelt_path_through_a_list_and_members_of_the_wrong_type_are_found() {
    let events = [("e", json!({ "bag": [{ "item": "key" }], "ids": ["3"], "none": [] }))];
    let rule = |path: &str, test: Value| json!({ "event": "e", "filter": { path: test } });
    let found =
        |path, test| collect_warnings(rule(path, test), Some(create_log(&events))).join("\n");
    let meant = "did you mean \"bag.item\"?";
    assert_mentions(found("bag.itme", json!({ "has": "key" })), &[meant]);
    assert_mentions(
        explain_log(rule("bag.itme", json!({ "has": "key" })), &events).cause(),
        &[meant],
    );
    assert_mentions(found("ids", json!({ "has": 3 })), &["a list of numbers", "[\"3\"]"]);
    for (path, test) in [
        ("bag.item", json!({ "has": "axe" })),
        ("none", json!({ "has": 1 })),
        ("bag", json!({ "exists": true })),
    ] {
        assert_eq!(found(path, test), "");
    }
}

#[test]
fn a_condition_whose_params_the_log_never_answered_fails_even_if_negated() {
    let rule =
        json!({ "event": "e", "conditions": [{ "type": "in", "params": "cave", "negate": true }] });
    let lines = "{\"condition\":\"in\",\"params\":\"sea\",\"holds\":false}\n{\"event\":\"e\"}";
    let played = create_replay(rule).run(lines.as_bytes()).unwrap();
    assert_eq!(played.unlocks, [""; 0]);
    assert_mentions(&played.problems[0], &["no answer for the params \"cave\""]);
}

#[test]
fn a_recording_that_lacks_an_event_says_so() {
    let engine = create_builder(define_counters(&["e"], 9))
        .on_error(allow_problems(&["key must be a string"]))
        .build()
        .unwrap();
    let recording = engine.record(std::io::sink());
    engine.events().emit("e", &std::collections::BTreeMap::from([((1, 2), "not a JSON key")]));
    assert_mentions(recording.finish().unwrap_err(), &["lacks an event", "\"e\""]);
}

#[test]
fn a_log_check_accepts_a_key_with_a_percent_sign_inside_a_formula() {
    let list = json!([{ "id": "a", "trigger": { "event": "e", "amountFrom": "crit%dmg * 2" } }]);
    let count_warnings = |payload: Value| {
        let log = create_log(&[("e", payload)]);
        let report = tools::Check::json(list.to_string()).run_with_log(log.as_bytes());
        report.unwrap().warnings.len()
    };
    assert_eq!(count_warnings(json!({ "crit%dmg": 5 })), 0);
    assert_eq!(count_warnings(json!({ "crit": 5, "dmg": 2 })), 0);
    assert_eq!(count_warnings(json!({ "crit": 5 })), 1);
}
