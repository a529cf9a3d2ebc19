//! The warnings of `check` for stats, formulas, seasons and repeats.

use laurels::tools::{Check, Report, check, check_with_log};
use laurels::{Definition, Fault, Rule, Value, json};

use crate::support::*;

fn create_report(file: &Value, log: Option<&str>) -> Report {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("list.json");
    std::fs::write(&path, file.to_string()).unwrap();
    match log {
        Some(log) => check_with_log([path], log.as_bytes()).unwrap(),
        None => check([path]),
    }
}

pub fn assert_warnings(report: &Report, expected: &[&str]) {
    let warnings = Vec::from_iter(report.warnings.iter().map(Fault::to_string));
    assert_eq!((&report.errors[..], warnings.len()), (&[][..], expected.len()), "{warnings:#?}");
    for words in expected {
        assert_mentions(warnings.join("\n"), &[words]);
    }
}

#[test]
fn a_stat_that_no_checked_file_defines_is_an_error() {
    let errors = create_report(&define_single(json!({ "stat": "kills" })), None).errors;
    assert_mentions(&errors[0], &["list.json:1:", "trigger.stat: no stat has the id \"kills\""]);
}

#[test]
fn a_path_that_looks_like_a_formula_is_warned_about() {
    let with = |path: &str| {
        create_report(&define_single(json!({ "event": "e", "amountFrom": path })), None)
    };
    for path in ["hits / (hits + misses", "a b * 2", "(1-ratio) * 9", "calendar:day of week"] {
        assert_warnings(&with(path), &["looks like a formula"]);
    }
    for path in ["hit-points", "km/h", "damage (fire)", " hits + 1 ", "calendar:day", "2-handed"] {
        assert_warnings(&with(path), &[]);
    }
    assert_warnings(&with("stat:hp"), &["no stat has the id \"hp\""]);
}

#[test]
fn a_period_or_a_season_that_pays_for_nothing_is_warned_about() {
    let season = json!({ "from": "2027-10-25" });
    let file = json!({
        "stats": [{ "id": "kills", "event": "kill" }, { "id": "level", "event": "level", "latest": "n" },
            { "id": "seen", "event": "see", "distinct": "b", "filter": { "b": { "in": [1, 2] } } }],
        "achievements": [
            { "id": "once" },
            { "id": "daily", "repeat": "daily" },
            { "id": "free", "repeat": "weekly", "trigger": { "unlocked": ["once", "daily"], "count": 1 } },
            { "id": "earned", "repeat": "daily", "trigger": { "unlocked": ["once", "daily"] } },
            { "id": "past", "available": season, "trigger": { "stat": "kills" } },
            { "id": "present", "available": season, "trigger": { "stat": "level" }, "requires": { "unlocked": ["onec"] } } ] });
    assert_warnings(
        &create_report(&file, None),
        &[
            "\"free\", trigger.unlocked: these stay unlocked",
            "\"past\", trigger.stat: \"kills\" also counts outside",
            "requires.unlocked[0]: no achievement has the id \"onec\"; did you mean \"once\"?",
        ],
    );
}

#[test]
fn a_log_is_compared_with_stats_formulas_and_lists() {
    let log = json!({ "event": "e", "payload": { "hits": 3, "par": 9, "name": "x", "km/h": 5, "slots": [{ "item": "moth", "n": 1 }] } });
    let file = |measure: &str, filter: Value| json!({ "stats": [{ "id": "s", "event": "e", "netOf": measure, "filter": filter }] });
    let sound = file(
        "hits / (stat:s + misses?)",
        json!({
        "km/h": 5, "calendar:date": "12-25", "hits": { "lt": "par" }, "name": { "suffix": "x" },
        "slots": { "where": { "item": "moth", "n * 2": { "gt": 1 } }, "size": 1 } }),
    );
    assert_warnings(&create_report(&sound, Some(&log.to_string())), &[]);

    let faulty =
        file("hitz * 2", json!({ "hits": { "lt": "name" }, "slots": { "where": { "itme": 1 } } }));
    assert_warnings(
        &create_report(&faulty, Some(&log.to_string())),
        &[
            "stat \"s\", netOf: no \"e\" event has \"hitz\"; did you mean \"hits\"?",
            "filter.hits.lt: the rule needs \"name\" as number",
            "filter.slots.where.itme: no \"e\" event has \"slots.itme\"; did you mean \"slots.item\"?",
        ],
    );
}

#[test]
fn the_recipes_and_the_example_get_no_warning() {
    let blocks =
        crate::rules::recipes::PAGES.iter().flat_map(|page| page.split("```jsonc").skip(1));
    let directory = tempfile::tempdir().unwrap();
    let recipes = Vec::from_iter(blocks.enumerate().map(|(number, block)| {
        let path = directory.path().join(format!("{number}.jsonc"));
        std::fs::write(&path, block.split_once("```").unwrap().0).unwrap();
        path
    }));
    assert!(!recipes.is_empty());
    assert_warnings(&check(recipes), &[]);
    assert_warnings(&Check::json(include_str!("../../../examples/achievements.json")).run(), &[]);
}

#[test]
fn each_slip_is_warned_about_and_its_sound_twin_is_not() {
    let announced = |id| {
        define_single(
            json!({ "event": "achievement:unlocked", "filter": { "achievementId": { "in": [id] } } }),
        )
    };
    let counted = |count: Value| define_single(json!({ "event": "e", "count": count }));
    let conduct = |scope| json!([{ "id": "a", "scope": scope, "trigger": { "all": [{ "event": "won", "failOn": { "event": "hurt" } }] } }]);
    let ladder = |counts: &[u32]| {
        Value::from_iter(
            counts
                .iter()
                .map(|n| json!({ "id": format!("t{n}"), "trigger": { "event": "e", "count": n } })),
        )
    };
    let with_hits = |reset, definition: Value| json!({ "stats": [{ "id": "hits", "event": "hit", "resetOn": { "event": reset } }], "achievements": [definition] });
    let reads =
        json!({ "id": "a", "trigger": { "event": "won", "filter": { "stat:hits": { "gt": 5 } } } });
    let requires =
        json!({ "id": "a", "trigger": { "event": "won" }, "requires": { "stat": "hits" } });
    let bag = |list: &str| {
        define_single(
            json!({ "event": "bag", "filter": { "slots.item": { "has": "moth" }, "slots.n": { "has": 10 }, list: { "size": 2 } } }),
        )
    };
    let twins = [
        (announced("b"), announced("a"), "filter.achievementId: no achievement has the id \"b\""),
        (counted(json!(null)), counted(json!(1)), "trigger.count: null is read as no count"),
        (conduct("profile"), conduct("slot"), "trigger.all[0].failOn: nothing resets this"),
        (ladder(&[1, 10, 100]), ladder(&[1, 10]), "write them as \"tiers\""),
        (with_hits("won", reads.clone()), with_hits("began", reads), "resets the stat \"hits\""),
        (
            with_hits("won", requires.clone()),
            with_hits("began", requires),
            "requires.stat: the event resets",
        ),
        (bag("slots"), bag("pockets"), "put them in a \"where\""),
    ];
    for (wrong, sound, words) in twins {
        assert_warnings(&create_report(&wrong, None), &[words]);
        assert_warnings(&create_report(&sound, None), &[]);
    }
}

#[test]
fn a_value_that_a_log_nearly_has_is_warned_about() {
    let payload = json!({ "kind": "dragon", "rarity": "rare", "pet": "rat", "at": { "x": 1, "y": 2 }, "slots": [{ "item": "moth", "n": 1 }] });
    let log = json!({ "event": "e", "payload": payload }).to_string();
    let with = |filter: Value| {
        create_report(&define_single(json!({ "event": "e", "filter": filter })), Some(&log))
    };
    assert_warnings(
        &with(
            json!({ "kind": "dragn", "rarity": { "in": ["Rare", "epic"] }, "slots.item": { "has": "moth" }, "slots.n": { "has": 1 } }),
        ),
        &[
            "\"kind\" is never \"dragn\" in the log; did you mean \"dragon\"?",
            "did you mean \"rare\"?",
            "\"slots\" is a list",
        ],
    );
    assert_warnings(&with(json!({ "kind": "lich", "pet": "bat", "at.x": 1, "at.y": 2 })), &[]);
}

#[test]
fn a_warning_about_by_names_its_location() {
    let trigger = json!({ "by": "id", "sequence": [{ "event": "saw" }, { "event": "slew" }] });
    let log = "{ \"event\": \"saw\", \"payload\": { \"id\": 1 } }\n{ \"event\": \"slew\" }";
    assert_warnings(
        &create_report(&define_single(trigger), Some(log)),
        &["trigger.by: no \"slew\" event has \"id\""],
    );
}

#[test]
fn definitions_and_rules_can_be_built_read_and_deserialised_by_an_editor() {
    #[derive(serde::Deserialize)]
    struct Quest {
        achievement: Definition,
        goal: Rule,
    }
    let goal = json!({ "event": "kill", "amountFrom": "n", "count": 5, "by": "kind" });
    let quest: Quest = serde_json::from_value(
        json!({ "achievement": { "id": "a", "trigger": goal }, "goal": goal }),
    )
    .unwrap();
    let built = Rule::event("kill").amount_from("n").by("kind");
    for same in [built.clone().count(5_u64), built.clone().count(5_i64), built.count(5_usize)] {
        assert_eq!(quest.achievement, Definition::new("a").trigger(same));
    }
    let Quest { goal, .. } = quest;
    assert_eq!(
        (goal.event_name(), goal.measured(), goal.by_path(), goal.target()),
        (Some("kill"), Some(("amountFrom", "n")), Some("kind"), 5.0)
    );
    assert!(serde_json::from_value::<Rule>(json!({ "event": "kill", "cuont": 5 })).is_err());

    let engine = create_engine(define_single(json!({ "manual": 9 })));
    assert!(
        engine.advance("a", 1_u64) && engine.advance("a", 1_i64) && engine.advance("a", 1_usize)
    );
    assert_eq!(engine.get_current("a"), 3.0);
}

#[test]
fn a_placeholder_that_a_family_leaves_unfilled_is_warned_about_once() {
    let with = |field: &str, text: &str, rows: &Value| {
        let family = json!({ "id": "slayer-{n}", field: text, "tiers": rows,
            "trigger": { "event": "kill", "count": "{n}" } });
        create_report(&json!([{ "id": "first" }, family]), None)
    };
    let ranks = &json!([{ "n": 1, "rank": "Bronze" }, { "n": 5, "rank": "Gold" }]);
    assert_warnings(
        &with("title", "{rank} {rnak} {rnak}", ranks),
        &[
            r#"(row 1), title: no row has "rnak", so "{rnak}" stays as written; did you mean "{rank}"?"#,
        ],
    );
    assert_warnings(&with("description", "Kill {N}", ranks), &[r#"did you mean "{n}"?"#]);
    assert_warnings(&with("title", "{medal} slayer", ranks), &[r#"did you mean "{rank}"?"#]);

    for second in [json!({ "n": 5, "rnak": "Gold" }), json!({ "n": 5, "rank": ["Gold"] })] {
        let rows = json!([{ "n": 1, "rank": "Bronze" }, second]);
        let expected = r#""slayer-5" (row 2), title: this row has no text or number for "{rank}""#;
        assert_warnings(&with("title", "{rank} slayer", &rows), &[expected]);
    }

    let stats = json!({ "stats": [{ "id": "{kind}", "title": "{knid}s", "event": "e", "each": [{ "kind": "bat" }] }] });
    assert_warnings(
        &create_report(&stats, None),
        &[r#"stat "bat" (row 1), title: no row has "knid""#],
    );

    // The game may fill in placeholders of its own.
    assert_warnings(&with("title", "{player} is {rank}: {0} of {{n}} {} {n", ranks), &[]);
    assert_warnings(&create_report(&json!([{ "id": "a", "title": "{rank}" }]), None), &[]);
}
