//! Parsing, building and validating stats, state rules, seasons and repeats.

use std::collections::VecDeque;
use std::time::Duration;

use laurels::{
    Available, Catalog, Condition, Definition, Definitions, IntoDefinitions, Position, Repeat,
    Rule, Scope, Stat, Test, Value, json,
};

use crate::support::*;

fn define_all_keywords() -> Value {
    json!({
        "stats": [
            { "id": "kills", "title": "T", "description": "D", "icon": "I", "group": "G", "meta": 1, "formerIds": ["slain"], "scope": "slot",
              "event": "kill", "by": "kind", "filter": { "boss": false }, "conditions": [{ "type": "night" }], "resetOn": { "event": "run" } },
            { "id": "gold", "event": "gold", "netOf": "n", "scope": "session" },
            { "id": "fastest", "event": "won", "min_of": "seconds" },
            { "id": "old", "event": "won", "latest": "stat:fastest" } ],
        "achievements": [
            { "id": "a", "points": 5, "group": "G",
              "trigger": { "any": [{ "stat": "slain", "key": 1.0, "count": 50, "label": "L" }, { "stat": "fastest", "atMost": -0.5 }] },
              "requires": { "points": 10 }, "reveal_when": { "unlocked": ["b"] } },
            { "id": "b", "repeat": "weekly", "available": { "from": "2028-02-29", "until": "2028-02-29" },
              "rewards": [{ "type": "gold", "scope": "slot" }],
              "trigger": { "event": "bag", "streakOf": "calendar:day", "count": 7, "filter": {
                  "slots": { "size": { "gte": 2 }, "exists": true, "where": { "n": { "gte": "par * 2" }, "item": "moth" } },
                  "tags": { "size": 0 }, "name": { "suffix": "!" } } } } ]
    })
}

#[test]
fn the_new_words_built_in_rust_equal_their_json() {
    let kill = Rule::event("kill")
        .by("kind")
        .filter("boss", false)
        .condition("night")
        .reset_on(Rule::event("run"));
    let stats = [
        Stat::new("kills", kill)
            .title("T")
            .description("D")
            .icon("I")
            .group("G")
            .meta(json!(1))
            .former_id("slain")
            .scope(Scope::Slot),
        Stat::new("gold", Rule::event("gold").net_of("n")).scope(Scope::Session),
        Stat::new("fastest", Rule::event("won").min_of("seconds")),
        Stat::new("old", Rule::event("won").latest("stat:fastest")),
    ];
    let either = Rule::any([
        Rule::stat("slain").key(1).count(50).label("L"),
        Rule::stat("fastest").at_most(-0.5),
    ]);
    let moths = Test::has_where("n", Test::gte("par * 2")).and_where("item", "moth");
    let bag = Rule::event("bag")
        .streak_of("calendar:day")
        .count(7)
        .filter("slots", moths.and(Test::exists(true)).and(Test::size(Test::gte(2))))
        .filter("tags", Test::size(0))
        .filter("name", Test::suffix("!"));
    let achievements = [
        Definition::new("a")
            .points(5)
            .group("G")
            .trigger(either)
            .requires(Rule::points(10))
            .reveal_when(Rule::unlocked(["b"])),
        Definition::new("b")
            .repeat(Repeat::Weekly)
            .available(Available::between("2028-02-29", "2028-02-29"))
            .slot_reward("gold", json!({}))
            .trigger(bag),
    ];
    assert_eq!(Definitions::new(stats, achievements), parse_definitions(define_all_keywords()));
}

#[test]
fn definitions_survive_being_written_and_read_in_any_format() {
    let all = parse_definitions(define_all_keywords());
    assert_eq!(parse_definitions(json!(all)), all);
    assert_eq!(ron::from_str::<Definitions>(&ron::to_string(&all).unwrap()).unwrap(), all);
    assert_eq!(toml::from_str::<Definitions>(&toml::to_string(&all).unwrap()).unwrap(), all);
    let plain = json!([{ "id": "a", "rewards": [{ "type": "gold", "params": {} }] }]);
    assert_eq!(json!(parse_definitions(plain.clone())), plain);
}

#[test]
fn a_packs_own_stats_are_left_to_the_game() {
    for own in [json!({ "hp": 3 }), json!(["hp"]), json!([{ "id": "hp", "max": 9 }]), json!(7)] {
        let pack = parse_definitions(json!({ "stats": own, "achievements": [{ "id": "a" }] }));
        assert_eq!((pack.stats().len(), pack.len()), (0, 1));
    }
    let alone = parse_definitions(json!({ "stats": [{ "id": "hp", "event": "hurt" }] }));
    assert_eq!((alone.stats()[0].id.as_str(), alone.len()), ("hp", 0));
    let misspelt = json!({ "stats": [{ "id": "hp", "event": "hurt" }], "achievments": [] });
    assert_mentions(Definitions::from_json(misspelt.to_string()).unwrap_err(), &["rename"]);
}

/// The one fault that loading or registering finds, without its position.
pub fn get_single_fault(file: Value) -> String {
    let error = Definitions::from_json(file.to_string()).and_then(Catalog::new).unwrap_err();
    assert_eq!(error.faults().len(), 1, "{error}");
    error.to_string().split_once(": ").unwrap().1.to_owned()
}

#[test]
fn each_refusal_of_an_achievement_names_its_field_and_the_fix() {
    let (e, s) = (json!({ "event": "e" }), json!({ "stat": "kills" }));
    let filtered = |filter: Value| json!({ "trigger": { "event": "e", "filter": filter } });
    let cases = [
        (json!({ "trigger": { "stat": "kils" } }), "trigger.stat", "did you mean \"kills\""),
        (filtered(json!({ "1 + stat:kils": 1 })), "trigger.filter.1 + stat:kils", "\"kills\""),
        (json!({ "requires": { "stat": "kills", "key": "rat" } }), "requires.key", "\"by\""),
        (json!({ "trigger": { "all": [s, e] } }), "trigger.all[0].stat", "requires"),
        (
            json!({ "trigger": { "sequence": [e, { "any": [s] }] } }),
            "trigger.sequence[1].any",
            "requires",
        ),
        (
            json!({ "trigger": { "event": "e", "failOn": { "points": 1 } } }),
            "trigger.failOn.points",
            "requires",
        ),
        (json!({ "trigger": { "all": [s], "by": "k" } }), "trigger.by", "requires"),
        (json!({ "requires": e }), "requires.event", "only a state rule"),
        (
            json!({ "revealWhen": { "any": [s, e] } }),
            "revealWhen.any[1].event",
            "only a state rule",
        ),
        (json!({ "hidden": true, "revealWhen": s }), "revealWhen", "keep one"),
        (json!({ "trigger": { "stat": "kills", "atMost": 0 } }), "trigger", "new player"),
        (
            json!({ "trigger": { "any": [s, { "stat": "kills", "atMost": 3 }] } }),
            "trigger",
            "new player",
        ),
        (json!({ "trigger": s, "repeat": "daily" }), "repeat", "count events"),
        (json!({ "trigger": { "unlocked": ["b"] }, "repeat": "always" }), "repeat", "count events"),
        (json!({ "repeat": "hourly" }), "repeat", "\"monthly\""),
        (json!({ "points": 1.5 }), "points", "whole number"),
        (json!({ "points": -1 }), "points", "whole number"),
        (
            json!({ "rewards": [{ "type": "t", "scope": "session" }] }),
            "rewards[0].scope",
            "\"slot\"",
        ),
        (json!({ "requires": { "unlocked": ["b", "b"] } }), "requires.unlocked", "listed twice"),
        (
            json!({ "available": { "from": "2027-02-29" } }),
            "available.from",
            "\"2027-02-29\" is not a date",
        ),
        (json!({ "available": { "until": "2027-02-01T10:00" } }), "available.until", "not a date"),
        (
            json!({ "available": { "from": "2027-02-02", "until": "2027-02-01" } }),
            "available.until",
            "swap",
        ),
        (filtered(json!({ "calendar:dya": 1 })), "trigger.filter.calendar:dya", "\"calendar:day\""),
        (
            filtered(json!({ "l": { "where": { "n": { "gt": "calendar:year - 1" } } } })),
            "trigger.filter.l.where.n.gt",
            "weekday",
        ),
    ];
    for (mut achievement, field, fix) in cases {
        achievement["id"] = json!("a");
        let file =
            json!({ "stats": [{ "id": "kills", "event": "kill" }], "achievements": [achievement] });
        assert_mentions(get_single_fault(file), &[&format!("achievement \"a\", {field}: "), fix]);
    }
}

#[test]
fn each_refusal_of_a_stat_names_its_field_and_the_fix() {
    let cases = [
        (json!({ "count": 3 }), "count", "move it to an achievement"),
        (json!({ "distinct": "d", "by": "k" }), "by", "distinct"),
        (json!({ "streakOf": "d", "by": "k" }), "by", "streakOf"),
        (json!({ "minOf": "d", "latest": "k" }), "latest", "one measure"),
        (json!({ "resetOn": { "points": 1 } }), "resetOn.points", "state rule"),
        (json!({ "resetOn": { "event": "r", "netOf": "n" } }), "resetOn.netOf", "only a stat"),
        (json!({ "latest": "stat:other" }), "latest", "no stat has the id \"other\""),
        (json!({ "formerIds": ["s"] }), "formerIds[0]", "live id"),
        (json!({ "tiers": [{}] }), "tiers", "\"each\""),
    ];
    for (mut stat, field, fix) in cases {
        (stat["id"], stat["event"]) = (json!("s"), json!("e"));
        assert_mentions(
            get_single_fault(json!({ "stats": [stat] })),
            &[&format!("stat \"s\", {field}: "), fix],
        );
    }
    assert_mentions(
        get_single_fault(json!({ "stats": [{ "id": "s" }] })),
        &["stat \"s\": ", "\"event\""],
    );
    assert_mentions(get_single_fault(json!({ "stats": [{ "event": "e" }] })), &["stats[0].id"]);

    let built = |rule| Catalog::new(Definitions::new([Stat::new("s", rule)], [])).unwrap_err();
    assert_mentions(built(Rule::event("e").count(2)), &["stat \"s\", count"]);
    let error = built(Rule::manual(1));
    let fault = &error.faults()[0];
    assert_eq!((fault.stat.as_deref(), fault.achievement.as_deref()), (Some("s"), None));
}

#[test]
fn a_trigger_that_takes_play_may_have_an_upper_limit() {
    let file = json!({
        "stats": [{ "id": "deaths", "event": "died" }, { "id": "best", "event": "won", "maxOf": "n" }],
        "achievements": [
            { "id": "deaths", "trigger": { "all": [{ "stat": "deaths", "atMost": 0 }, { "points": 5 }] } },
            { "id": "low", "trigger": { "stat": "best", "atMost": 9 } } ] });
    assert_eq!(Catalog::new(parse_definitions(file)).unwrap().definitions().len(), 2);
}

#[test]
fn an_unknown_stat_is_refused_at_registration_with_its_position() {
    let text = "[{ \"id\": \"a\",\n  \"trigger\": { \"stat\": \"kills\" } }]";
    let from_a_mod = Definitions::from_json(text).unwrap();
    let error = Catalog::new(from_a_mod.clone()).unwrap_err();
    assert_eq!(error.faults()[0].position, Some(Position { line: 2, column: 16 }));
    assert_mentions(error, &["no stat has the id \"kills\""]);

    let of_the_game = Definitions::new([Stat::new("kills", Rule::event("kill"))], []);
    assert_eq!(Catalog::new(of_the_game.join(from_a_mod)).unwrap().definitions().len(), 1);
}

#[test]
fn a_file_without_stats_may_still_read_a_payload_key_that_starts_with_stat() {
    let engine = create_engine(define_single(json!({ "event": "e", "filter": { "stat:hp": 3 } })));
    engine.emit("e", json!({ "stat:hp": 3 }));
    assert!(engine.is_unlocked("a"));
}

#[test]
fn a_cycle_is_refused_only_if_nothing_leads_out_of_it() {
    let waiting = |b: Value| json!([{ "id": "a", "trigger": { "event": "e" }, "requires": { "unlocked": ["b"] } }, { "id": "b", "trigger": b }]);
    let parts = json!([{ "unlocked": ["a"] }, { "points": 5 }]);
    assert_mentions(
        get_single_fault(waiting(json!({ "all": parts }))),
        &["\"a\", requires: ", "\"a\" → \"b\" → \"a\""],
    );
    assert_eq!(parse_definitions(waiting(json!({ "any": parts }))).len(), 2);
    assert_eq!(parse_definitions(waiting(json!({ "unlocked": ["a", "c"], "count": 1 }))).len(), 2);
}

#[test]
fn a_definition_a_stat_and_a_rule_deserialise_inside_a_games_own_type() {
    #[derive(Debug, serde::Deserialize)]
    struct Quest {
        badge: Definition,
        tally: Stat,
        goal: Rule,
    }
    let text = "badge = { id = 'b', points = 3 }\ntally = { id = 't', event = 'e', min_of = 'n' }\ngoal = { event = 'e', count = 2 }";
    let quest: Quest = toml::from_str(text).unwrap();
    assert_eq!(quest.badge, Definition::new("b").points(3));
    assert_eq!(quest.tally, Stat::new("t", Rule::event("e").min_of("n")));
    assert_eq!(quest.goal, Rule::event("e").count(2));
    assert_eq!(
        &serde_json::from_value::<Rule>(json!(quest.tally.rule())).unwrap(),
        quest.tally.rule()
    );

    let get_single_fault = |from, to| toml::from_str::<Quest>(&text.replace(from, to)).unwrap_err();
    assert_mentions(
        get_single_fault("count = 2", "count = 0"),
        &["count: must be a finite number above 0"],
    );
    assert_mentions(get_single_fault("min_of", "minof"), &["stat \"t\", minof", "\"minOf\""]);
    assert_mentions(
        get_single_fault("points = 3", "each = [{}]"),
        &["achievement \"b\", each", "Definitions"],
    );
}

#[test]
fn an_editor_can_read_every_part_of_a_rule() {
    let hit = Rule::event("hit")
        .filter("n", Test::gt(1))
        .condition(Condition::new("near").negate())
        .distinct("id");
    let rule = Rule::sequence([hit, Rule::event("won")])
        .by("who")
        .within(Duration::from_millis(1500))
        .label("L")
        .fail_on(Rule::event("died"));
    assert_eq!((rule.kind_name(), rule.target(), rule.is_state_rule()), ("sequence", 2.0, false));
    assert_eq!((rule.by_path(), rule.label_text()), (Some("who"), Some("L")));
    assert_eq!(rule.time_limit(), Some(Duration::from_millis(1500)));
    assert_eq!((rule.reset_rule(), rule.fail_rule()), (None, Some(&Rule::event("died"))));

    let hit = &rule.parts()[0];
    assert_eq!((hit.event_name(), hit.measured()), (Some("hit"), Some(("distinct", "id"))));
    let tests = Vec::from_iter(hit.filter_tests().map(|(path, test)| (path, test.to_json())));
    assert_eq!(tests, [("n", json!({ "gt": 1 }))]);
    let near = &hit.conditions()[0];
    assert_eq!((near.name(), near.given_params(), near.is_negated()), ("near", &json!({}), true));

    let swift = Rule::stat("best").key("cave").at_most(60);
    assert_eq!((swift.stat_id(), swift.stat_key()), (Some("best"), Some(&json!("cave"))));
    assert_eq!(
        (swift.upper_limit(), swift.target(), swift.is_state_rule()),
        (Some(60.0), 1.0, true)
    );
    assert_eq!(Rule::unlocked(["a"]).unlocked_ids(), ["a"]);
    assert_eq!(Rule::points(30).target(), 30.0);
}

#[test]
fn a_count_can_be_any_kind_of_number() {
    struct Metres(f64);
    impl From<Metres> for f64 {
        fn from(metres: Metres) -> Self {
            metres.0
        }
    }
    fn create_generic_rule(target: impl Into<f64>) -> Rule {
        Rule::manual(target)
    }
    let rules = [
        Rule::manual(3),
        Rule::manual(3.0),
        Rule::manual(3_u64),
        Rule::manual(3_i64),
        Rule::manual(3_usize),
        Rule::manual(Metres(3.0)),
        create_generic_rule(3_u8),
    ];
    assert_eq!(rules.map(|rule| rule.target()), [3.0; 7]);
    assert_eq!(Rule::event("e").count(0.1_f32).target(), 0.1);
}

#[test]
fn any_usual_collection_or_iterator_is_a_list_of_definitions() {
    let a = || Definition::new("a");
    let lists = [
        [a()].into_definitions(),
        vec![a()].into_definitions(),
        VecDeque::from([a()]).into_definitions(),
        Some(a()).into_definitions(),
        std::iter::once(a()).into_definitions(),
    ];
    assert!(lists.iter().all(|list| **list == [a()]));
    assert_eq!(Catalog::new([]).unwrap().definitions().len(), 0);
    assert_eq!(Catalog::new(Vec::new()).unwrap().definitions().len(), 0);
    assert_eq!(parse_definitions(define_all_keywords()).into_definitions().stats().len(), 4);
}

#[cfg(feature = "schema")]
#[test]
fn the_schema_knows_the_new_words() {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:laurels", Definitions::json_schema()).unwrap();
    let schema = compiler.compile("urn:laurels", &mut schemas).unwrap();
    let stat = |field: &str, value: Value| json!({ "achievements": [], "stats": [{ "id": "s", "event": "e", "distinct": "d", field: value }] });
    let accepted = [
        define_all_keywords(),
        crate::definition::families::define_slayers(),
        stat("each", json!([{ "n": 1 }])),
        json!({ "stats": [{ "id": "s", "event": "e" }] }),
        json!({ "stats": { "hp": 3 }, "achievements": [] }),
    ];
    for file in accepted {
        schemas.validate(&file, schema).unwrap();
    }
    let rejected = [
        stat("by", json!("k")),
        stat("count", json!(2)),
        stat("minOf", json!("n")),
        stat("titel", json!("T")),
        json!([{ "id": "a", "each": [] }]),
        json!([{ "id": "a", "each": [{}], "tiers": [{}] }]),
        json!([{ "id": "a", "points": "many" }]),
        json!([{ "id": "a", "available": { "from": "tomorrow" } }]),
        json!([{ "id": "a", "rewards": [{ "type": "t", "scope": "session" }] }]),
    ];
    for file in rejected {
        assert!(schemas.validate(&file, schema).is_err(), "{file}");
    }
}
