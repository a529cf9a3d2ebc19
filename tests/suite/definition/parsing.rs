//! Parsing definitions, and rejecting invalid ones.

use std::time::Duration;

use laurels::{
    Catalog, Condition, Definition, Definitions, Rule, Scope, Test, Value, json, limits,
};

use crate::support::*;

const CLEAN: &str = r#"[{"id":"é","trigger":{"event":"e","amountFrom":"n","count":10,"filter":{"k":{"gte":2}}},"rewards":[{"type":"gold","params":{"n":5}}]}]"#;

fn parse_clean() -> Definitions {
    Definitions::from_json(CLEAN).unwrap()
}

#[test]
fn a_file_reads_the_same_however_it_was_typed_or_saved() {
    let typed = "// mine\r\n{ \"$schema\": \"s.json\", \"achievements\": [ /* one */\r\n{ \"id\": \"é\", \"title\": null, \"trigger\": { \"event\": \"e\", \
        \"amount_from\": \"n\", \"count\": 10.0, \"filter\": { \"k\": { \"gte\": 2e0 }, }, },\r\n\"rewards\": [{ \"type\": \"gold\", \"params\": { \"n\": 5.0 } }] }, ] }\r\n";
    let with_bom = format!("\u{feff}{typed}");
    let utf16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(with_bom.encode_utf16().flat_map(bytes));
    for bytes in
        [typed.into(), with_bom.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)]
    {
        assert_eq!(Definitions::from_json(bytes).unwrap(), parse_clean());
    }
    assert_mentions(
        Definitions::from_json(b"[{\"id\":\"\xe9\"}]").unwrap_err(),
        &["save it as UTF-8"],
    );
}

#[test]
fn the_same_definitions_deserialise_from_ron_toml_and_json() {
    let ron = r#"[(id: "é", trigger: Some((event: "e", amount_from: "n", count: 10, filter: {"k": (gte: 2.0)})), rewards: [(type: "gold", params: {"n": 5})])]"#;
    let toml = "[[achievements]]\nid = 'é'\nrewards = [{ type = 'gold', params = { n = 5 } }]\n[achievements.trigger]\nevent = 'e'\namountFrom = 'n'\ncount = 10\nfilter.k.gte = 2";
    assert_eq!(ron::from_str::<Definitions>(ron).unwrap(), parse_clean());
    assert_eq!(toml::from_str::<Definitions>(toml).unwrap(), parse_clean());
    assert_eq!(
        serde_json::from_str::<Definitions>(&CLEAN.replace("10", "10.0")).unwrap(),
        parse_clean()
    );
    assert_mentions(
        toml::from_str::<Definitions>(&toml.replace("count", "cuont")).unwrap_err(),
        &["é", "cuont", "\"count\""],
    );
}

#[test]
fn a_bare_word_in_ron_is_refused_and_not_read_as_absent() {
    let cases = [
        (r#"[(id: "a", repeat: daily)]"#, "repeat"),
        (r#"[(id: "a", repeat: Some(Daily))]"#, "repeat"),
        (r#"[(id: "a", scope: slot)]"#, "scope"),
        (r#"[(id: "a", hidden: yes)]"#, "hidden"),
        (r#"[(id: "a", rewards: [(type: "gold", scope: slot)])]"#, "rewards[0].scope"),
        (r#"[(id: "a", trigger: (event: "e", amount_from: gold))]"#, "trigger.amountFrom"),
        (r#"[(id: "a", trigger: (unlocked: [boss]))]"#, "trigger.unlocked[0]"),
        (r#"[(id: "a", repeat: "{how}", each: [(how: daily)])]"#, "each[0].how"),
        (r#"[(id: "a-{kind}", each: [(kind: Dragon)])]"#, "each[0].kind"),
        (r#"[(id: "a", each: bosses)]"#, "each"),
        (r#"[(id: "a", trigger: (event: "e", filter: {"k": Dragon}))]"#, "filter.k"),
        (r#"[(id: "a", trigger: (event: "e", filter: {"k": (not: Rat)}))]"#, "filter.k.not"),
        (r#"[(id: "a", trigger: (event: "e", filter: {"k": (in: [Rat])}))]"#, "filter.k.in[0]"),
        (r#"[(id: "a", rewards: [(type: "item", params: {"kind": Sword})])]"#, "params.kind"),
        (r#"[(id: "a", meta: {"rarity": Rare})]"#, "meta.rarity"),
        (r#"(stats: [(id: "a", event: "e", scope: session)])"#, "scope"),
    ];
    for (ron, field) in cases {
        let error = ron::from_str::<Definitions>(ron).unwrap_err();
        assert_mentions(error, &[&format!("{field}: "), "bare word"]);
    }
    let alone = ron::from_str::<Definition>(r#"(id: "a", repeat: daily)"#).unwrap_err();
    assert_mentions(alone, &["repeat: ", "bare word", "double quotes"]);
}

#[test]
fn rons_none_and_unit_and_other_formats_null_are_not_bare_words() {
    let list = json!([{ "id": "a", "repeat": null, "scope": "slot", "rewards": [{ "type": "gold" }],
        "trigger": { "event": "e", "filter": { "k": null } } }]);
    let ron = r#"[(id: "a", repeat: None, scope: "slot", rewards: [(type: "gold", params: ())],
        trigger: (event: "e", filter: {"k": None}))]"#;
    let expected = Definitions::from_json(list.to_string()).unwrap();
    assert_eq!(ron::from_str::<Definitions>(ron).unwrap(), expected);
    assert_eq!(serde_json::from_value::<Definitions>(list).unwrap(), expected);
    let written = ron::to_string(&expected).unwrap();
    assert_eq!(ron::from_str::<Definitions>(&written).unwrap(), expected, "{written}");
}

#[test]
fn rules_built_in_rust_equal_their_json() {
    let kill = Rule::event("kill")
        .filter("a", Test::gt(1).and(Test::lte(2.5)))
        .filter("b", !Test::one_of(["x", "y"]))
        .filter("c", Test::has([1.0]).and(Test::exists(true)))
        .filter("d", Test::prefix("p").and(Test::same_as("e")))
        .filter("e", 3)
        .condition(Condition::new("near").params(json!({ "m": 2 })).negate())
        .condition("night");
    let timed = Rule::sequence([kill, Rule::event("loot").distinct("id").count(2)])
        .within(Duration::from_secs(2))
        .by("who");
    let rule = Rule::any([timed, Rule::all([Rule::event("hit").max_of("n")])])
        .reset_on(Rule::event("r"))
        .fail_on(Rule::event("f"));
    let built = Definition::new("a")
        .title("T")
        .description("D")
        .icon("I")
        .hidden()
        .former_id("b")
        .scope(Scope::Slot)
        .meta(json!(1));
    let built = built.trigger(rule).reward("gold", json!({}));
    let written = json!([{
        "id": "a", "title": "T", "description": "D", "icon": "I", "hidden": true, "formerIds": ["b"], "scope": "slot", "meta": 1,
        "rewards": [{ "type": "gold" }],
        "trigger": { "resetOn": { "event": "r" }, "failOn": { "event": "f" }, "any": [
            { "within": 2000, "by": "who", "sequence": [
                { "event": "kill", "conditions": [{ "type": "near", "params": { "m": 2 }, "negate": true }, { "type": "night" }], "filter": {
                    "a": { "gt": 1, "lte": 2.5 }, "b": { "not": { "in": ["x", "y"] } }, "c": { "has": 1, "exists": true },
                    "d": { "prefix": "p", "sameAs": "e" }, "e": 3 } },
                { "event": "loot", "distinct": "id", "count": 2 } ] },
            { "all": [{ "event": "hit", "maxOf": "n" }] } ] },
    }]);
    assert_eq!(parse_definitions(written)[0], built);
    assert_eq!(parse_definitions(json!([built]))[0], built);
}

/// Returns each trigger with the field that its one fault must name, and a substring of the fix.
pub fn list_malformed_triggers() -> Vec<(Value, &'static str, &'static str)> {
    let e = json!({ "event": "e" });
    let test = |test: Value| json!({ "event": "e", "filter": { "k": test } });
    vec![
        (json!({}), "trigger", "needs one of"),
        (json!("e"), "trigger", "expected an object"),
        (json!({ "event": "e", "resetOn": [e] }), "trigger.resetOn", "\"any\""),
        (json!({ "event": "e", "count": 2, "within": "5s" }), "trigger.within", "milliseconds"),
        (json!({ "evnt": "e" }), "trigger.evnt", "did you mean \"event\""),
        (json!({ "event": "" }), "trigger.event", "give the event's name"),
        (json!({ "event": "e", "all": [e] }), "trigger.all", "cannot be in one rule"),
        (json!({ "event": "e", "maxOf": "n", "distinct": "n" }), "trigger.distinct", "one measure"),
        (json!({ "event": "e", "count": "5" }), "trigger.count", "without quotes"),
        (json!({ "event": "e", "count": -1 }), "trigger.count", "above 0"),
        (json!({ "manual": 0 }), "trigger.manual", "above 0"),
        (json!({ "manual": 1, "resetOn": e }), "trigger.resetOn", "no modifiers"),
        (json!({ "event": "e", "minOf": "n" }), "trigger.minOf", "only a stat"),
        (json!({ "event": "e", "netOf": "n" }), "trigger.netOf", "only a stat"),
        (json!({ "event": "e", "latest": "n" }), "trigger.latest", "only a stat"),
        (json!({ "event": "e", "key": "k" }), "trigger.key", "only a \"stat\" rule"),
        (json!({ "event": "e", "streakOf": "n", "within": 5 }), "trigger.within", "streakOf"),
        (json!({ "stat": "s", "count": 1, "atMost": -2 }), "trigger.count", "atMost"),
        (json!({ "stat": "s", "key": [1] }), "trigger.key", "must be a text"),
        (json!({ "stat": "s", "resetOn": e }), "trigger.resetOn", "requires"),
        (json!({ "points": 0 }), "trigger.points", "above 0"),
        (json!({ "points": 5, "count": 2 }), "trigger.count", "remove the count"),
        (test(json!({ "where": {} })), "trigger.filter.k.where", "the filter is empty"),
        (test(json!({ "where": { "n": {} } })), "trigger.filter.k.where.n", "the test is empty"),
        (test(json!({ "where": { "n": 1 }, "size": [] })), "trigger.filter.k.size", "not a test"),
        (test(json!({ "lt": "" })), "trigger.filter.k.lt", "give a number"),
        (json!({ "all": [] }), "trigger.all", "add rules"),
        (json!({ "all": [e], "count": 1 }), "trigger.count", "remove the count"),
        (json!({ "all": [e], "filter": { "k": 1 } }), "trigger.filter", "only an event rule"),
        (json!({ "all": [e], "within": 5 }), "trigger.within", "move it"),
        (json!({ "sequence": [e] }), "trigger.sequence", "two or more"),
        (json!({ "unlocked": [] }), "trigger.unlocked", "add ids"),
        (json!({ "event": "e", "maxOf": "n", "within": 5 }), "trigger.within", "remove it"),
        (test(json!({})), "trigger.filter.k", "the test is empty"),
        (test(json!([1])), "trigger.filter.k", "\"in\""),
        (test(json!({ "kind": "bat" })), "trigger.filter.k.kind", "victim.kind"),
        (test(json!({ "in": [] })), "trigger.filter.k.in", "add values"),
        (test(json!({ "in": [[1]] })), "trigger.filter.k.in[0]", "must be a text"),
        (test(json!({ "not": { "gt": "1" } })), "trigger.filter.k.not.gt", "without quotes"),
        (test(json!({ "has": [1, 1] })), "trigger.filter.k.has[1]", "keep one"),
        (
            json!({ "event": "e", "conditions": [{}] }),
            "trigger.conditions[0].type",
            "give the name",
        ),
    ]
}

#[test]
fn each_refusal_names_the_achievement_the_field_and_the_fix() {
    let e = json!({ "event": "e" });
    let timed = |step: &Value| json!({ "sequence": [e, step], "within": 5 });
    let deep = |depth: usize| {
        (1..depth).fold(e.clone(), |inner, _| json!({ "event": "e", "failOn": inner }))
    };
    let too_deep = format!("trigger{}", ".failOn".repeat(limits::RULE_DEPTH));
    let beyond_a_schema = [
        (json!({ "any": [e], "count": 2 }), "trigger.count", "lower it"),
        (json!({ "unlocked": ["x", "x"] }), "trigger.unlocked", "listed twice"),
        (json!({ "unlocked": ["a"] }), "trigger.unlocked", "remove a link"),
        (json!({ "all": [{ "manual": 1 }] }), "trigger.all[0].manual", "whole trigger"),
        (json!({ "event": "e", "within": 5 }), "trigger.within", "raise the count"),
        (json!({ "event": "e", "maxOf": "n", "max_of": "n" }), "trigger.maxOf", "given twice"),
        (
            json!({ "by": "k", "all": [{ "event": "e", "resetOn": { "event": "e", "by": "k" } }] }),
            "trigger.all[0].resetOn.by",
            "inside another",
        ),
        (timed(&timed(&e)), "trigger.sequence[1].within", "inside another"),
        (deep(limits::RULE_DEPTH + 1), &too_deep, "flatten"),
    ];
    for (trigger, field, fix) in list_malformed_triggers().into_iter().chain(beyond_a_schema) {
        let error = Definitions::from_json(define_single(trigger).to_string()).unwrap_err();
        let [fault] = error.faults() else { panic!("expected one fault at {field}: {error}") };
        assert_eq!((fault.achievement.as_deref(), &*fault.field), (Some("a"), field));
        assert_mentions(&fault.message, &[fix]);
    }
    assert_eq!(parse_definitions(define_single(deep(limits::RULE_DEPTH))).len(), 1);
}

#[test]
fn rules_built_in_rust_are_refused_in_the_same_way() {
    let rejection = |rule| Catalog::new([Definition::new("a").trigger(rule)]).unwrap_err();
    assert_mentions(
        rejection(Rule::event("e").count(f64::NAN)),
        &["\"a\", trigger.count", "finite"],
    );
    assert_mentions(
        rejection(Rule::event("e").filter("k", 1).filter("k", 2)),
        &["trigger.filter.k", "given twice"],
    );
    assert_mentions(
        rejection(Rule::event("e").filter("k", Test::gt(1).and(Test::gt(2)))),
        &["filter.k.gt", "given twice"],
    );
    assert_mentions(
        rejection(Rule::event("e").filter("k", Test::lt(f64::INFINITY))),
        &["filter.k.lt", "finite"],
    );
}

#[test]
fn all_faults_of_several_files_are_reported_at_once_with_their_positions() {
    let directory = tempfile::tempdir().unwrap();
    let files = [
        (
            "one.json",
            "[\n  { \"id\": \"é\", \"titel\": \"x\",\n    \"trigger\": { \"event\": \"e\", \"count\": 0 } },\n  { \"count\": 1 }\n]",
        ),
        ("two.json", "[{ \"id\": \"é\", \"hidden\": true, \"hidden\": false }]"),
        ("three.json", "[1\n 2]"),
    ];
    files
        .iter()
        .for_each(|(name, text)| std::fs::write(directory.path().join(name), text).unwrap());
    let error = Definitions::load_all(
        ["one.json", "two.json", "three.json", "none.json"].map(|name| directory.path().join(name)),
    )
    .unwrap_err();
    let text = error
        .to_string()
        .replace(&format!("{}{}", directory.path().display(), std::path::MAIN_SEPARATOR), "");
    let expected = [
        "one.json:2:16: achievement \"é\", titel: unknown field; did you mean \"title\"?",
        "one.json:3:32: achievement \"é\", trigger.count: must be a finite number above 0",
        "one.json:4:3: [1].id: give it an id that is not empty",
        "one.json:4:5: [1].count: this field belongs inside \"trigger\"",
        "two.json:1:4: achievement \"é\", id: this id is used twice; give each its own",
        "two.json:1:31: achievement \"é\", hidden: this field is given twice; keep one",
        "three.json:1:3: Expected comma",
        "none.json: cannot be read",
    ];
    assert_eq!(text.lines().count(), expected.len(), "{text}");
    text.lines().zip(expected).for_each(|(line, start)| assert!(line.starts_with(start), "{line}"));
}

#[test]
fn a_file_of_the_wrong_shape_says_what_was_expected() {
    let rejection = |text: &str| Definitions::from_json(text).unwrap_err();
    assert_mentions(rejection(""), &["write []"]);
    assert_mentions(rejection(r#"{ "achievments": [] }"#), &["rename \"achievments\""]);
    assert_mentions(rejection(r#"{ "id": "a" }"#), &["expected a list of achievements"]);
    assert_mentions(rejection("[{ \"id\": \"a\", \"\\u001b[2J\": 1 }]"), &["\\u{1b}[2J"]);
}

#[test]
fn input_past_a_limit_is_refused_and_a_hundred_thousand_definitions_are_not() {
    for depth in [limits::DEFINITIONS_DEPTH + 2, 500, 1_000_000] {
        let nested = "[".repeat(depth) + &"]".repeat(depth);
        assert_mentions(
            Definitions::from_json(&nested).unwrap_err().to_string().to_lowercase(),
            &["nest"],
        );
        assert!(serde_json::from_str::<Definitions>(&nested).is_err());
    }
    assert_mentions(
        Definitions::from_json(vec![b' '; limits::DEFINITIONS_BYTES + 1]).unwrap_err(),
        &["64 MiB"],
    );
    let over = |text: &str| text.repeat(limits::DEFINITIONS_VALUES / 2 + 1);
    for crowded in [
        format!("[{}]", over("0,0,")),
        format!("[{}]", over("[0],")),
        format!(r#"[{{"id":"a","trigger":{{"event":"e","by":"{}z"}}}}]"#, over("a.b.")),
    ] {
        assert_mentions(Definitions::from_json(crowded).unwrap_err(), &["limit of 2000000"]);
    }
    let many = Vec::from_iter(
        (0..100_000).map(|n| format!(r#"{{"id":"{n}","trigger":{{"event":"e"}}}}"#)),
    );
    assert_eq!(Definitions::from_json(format!("[{}]", many.join(","))).unwrap().len(), 100_000);
}

#[cfg(feature = "schema")]
#[test]
fn the_schema_accepts_what_loads_and_refuses_malformed_rules() {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:laurels", Definitions::json_schema()).unwrap();
    let schema = compiler.compile("urn:laurels", &mut schemas).unwrap();
    let accepts = |file: &Value| schemas.validate(file, schema).is_ok();

    for example in [
        include_str!("../../../examples/achievements.json"),
        include_str!("../../../examples/egui/achievements.json"),
        CLEAN,
        &CLEAN.replace("amountFrom", "amount_from"),
    ] {
        let file: Value = serde_json::from_str(example).unwrap();
        assert!(accepts(&file), "{example}");
    }
    for seed in 0..50 {
        let list =
            crate::support::generate::generate_definitions(&mut fastrand::Rng::with_seed(seed));
        assert!(
            accepts(&list) && accepts(&json!({ "name": "a pack", "achievements": list })),
            "{list}"
        );
    }
    for (trigger, ..) in list_malformed_triggers() {
        assert!(!accepts(&define_single(trigger.clone())), "{trigger}");
    }
    assert!(!accepts(&json!([{ "id": "a", "reward": [] }])) && !accepts(&json!([{}])));
    assert_mentions(
        &Definitions::json_schema()["definitions"]["Rule"]["properties"]["resetOn"]["description"],
        &["starts over"],
    );
}
