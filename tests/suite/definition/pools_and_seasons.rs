//! Parsing, building and validating pools, selectors, recurring seasons and `grace`.

use laurels::{
    Available, Catalog, Definition, Definitions, Pool, Repeat, Rule, Selector, Value, json,
};

use super::language::get_single_fault;
use crate::support::*;

fn define_all_keywords() -> Value {
    let sets = json!([{ "unlocked": "all" }, { "unlocked": { "group": "g" }, "count": 2 },
        { "unlocked": { "family": "f-{n}" } }, { "unlocked": { "pool": "p" } }]);
    json!({
        "achievementPools": [{ "id": "p", "pick": 2, "rerolls": 1 }],
        "achievements": [
            { "id": "a", "pool": "p", "repeat": "yearly", "available": { "from": "12-20", "until": "01-06" },
              "trigger": { "event": "e", "streakOf": "calendar:day", "grace": 2, "count": 5 } },
            { "id": "b", "trigger": { "any": sets } } ] })
}

#[test]
fn definitions_built_in_rust_equal_their_json_and_survive_any_format() {
    let member = Definition::new("a")
        .pool("p")
        .repeat(Repeat::Yearly)
        .available(Available::between("12-20", "01-06"))
        .trigger(Rule::event("e").streak_of("calendar:day").grace(2).count(5));
    let sets = Rule::any([
        Rule::unlocked_in(Selector::All),
        Rule::unlocked_in(Selector::group("g")).count(2),
        Rule::unlocked_in(Selector::family("f-{n}")),
        Rule::unlocked_in(Selector::pool("p")),
    ]);
    let all = Definitions::from_iter([member, Definition::new("b").trigger(sets)])
        .with_pools([Pool::new("p", 2).rerolls(1)]);
    assert_eq!(all, parse_definitions(define_all_keywords()));
    assert_eq!(parse_definitions(json!(all)), all);
    assert_eq!(ron::from_str::<Definitions>(&ron::to_string(&all).unwrap()).unwrap(), all);
    assert_eq!(toml::from_str::<Definitions>(&toml::to_string(&all).unwrap()).unwrap(), all);
}

#[test]
fn a_pool_and_its_members_may_be_in_different_files_and_the_key_pools_is_the_games() {
    let pools = json!({ "achievement_pools": [{ "id": "p", "pick": 1 }], "pools": ["deep"] });
    let members = json!([{ "id": "a", "pool": "p", "repeat": "daily" }]);
    let joined = parse_definitions(members.clone()).join(parse_definitions(pools.clone()));
    assert_eq!(Catalog::new(joined).unwrap().pools().len(), 1);

    let engine = create_engine(pools);
    assert_eq!(engine.snapshot().pool("p").unwrap().member_ids().len(), 0);
    engine.register_achievements(parse_definitions(members)).unwrap();
    assert!(engine.snapshot().pool("p").unwrap().member_ids().eq(["a"]));
    let weekly = parse_definitions(json!([{ "id": "b", "pool": "p", "repeat": "weekly" }]));
    assert_mentions(engine.register_achievements(weekly).unwrap_err(), &["the same \"repeat\""]);
}

#[test]
fn each_refusal_names_the_achievement_the_field_and_the_fix() {
    let trigger = |rule: Value| json!({ "trigger": rule });
    let season = |from, until| json!({ "available": { "from": from, "until": until } });
    let cases = [
        (json!({ "pool": "dailys", "repeat": "daily" }), "pool", "did you mean \"dailies\"?"),
        (json!({ "pool": "x", "repeat": "daily" }), "pool", "define it in \"achievementPools\""),
        (json!({ "pool": "dailies" }), "repeat", "give this a \"repeat\""),
        (json!({ "pool": "dailies", "repeat": "always" }), "repeat", "give this a \"repeat\""),
        (json!({ "pool": "dailies", "repeat": "weekly" }), "repeat", "the same \"repeat\""),
        (trigger(json!({ "unlocked": { "pool": "x" } })), "trigger.unlocked.pool", "no pool has"),
        (trigger(json!({ "unlocked": "every" })), "trigger.unlocked", "\"all\""),
        (trigger(json!({ "unlocked": {} })), "trigger.unlocked", "one of \"group\""),
        (trigger(json!({ "unlocked": { "grup": "g" } })), "trigger.unlocked.grup", "\"group\""),
        (season("2027-10-25", "11-01"), "available", "give both one, or neither"),
        (season("10-25", "2027-11-01"), "available", "give both one, or neither"),
        (season("25-10", "11-01"), "available.from", "\"10-25\""),
        (season("02-01", "02-30"), "available.until", "not a date"),
        (trigger(json!({ "event": "e", "grace": 1 })), "trigger.grace", "remove it"),
        (trigger(json!({ "event": "e", "streakOf": "n", "grace": 1 })), "trigger.grace", "remove"),
        (trigger(json!({ "manual": 2, "grace": 1 })), "trigger.grace", "an event rule"),
        (
            trigger(json!({ "event": "e", "streakOf": "calendar:day", "grace": -1 })),
            "trigger.grace",
            "whole number",
        ),
    ];
    for (mut achievement, field, fix) in cases {
        achievement["id"] = json!("a");
        let file = json!({ "achievementPools": [{ "id": "dailies", "pick": 1 }],
            "achievements": [{ "id": "member", "pool": "dailies", "repeat": "daily" }, achievement] });
        assert_mentions(get_single_fault(file), &[&format!("achievement \"a\", {field}: "), fix]);
    }
}

#[test]
fn each_refusal_of_a_pool_names_its_field_and_the_fix() {
    let cases = [
        (json!([{ "id": "p", "pick": 0 }]), "pick", "1 or more"),
        (json!([{ "id": "p" }]), "pick", "1 or more"),
        (json!([{ "id": "p", "pick": -1 }]), "pick", "whole number from 1"),
        (json!([{ "id": "p", "pick": 1, "rerolls": 0.5 }]), "rerolls", "whole number from 0"),
        (json!([{ "id": "p", "pick": 1, "reroll": 1 }]), "reroll", "\"rerolls\""),
        (json!([{ "id": "p", "pick": 1 }, { "id": "p", "pick": 2 }]), "id", "used twice"),
    ];
    for (pools, field, fix) in cases {
        let fault = get_single_fault(json!({ "achievementPools": pools }));
        assert_mentions(fault, &[&format!("{field}: "), fix]);
    }
}

#[cfg(feature = "schema")]
#[test]
fn the_schema_knows_pools_selectors_seasons_and_grace() {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:laurels", Definitions::json_schema()).unwrap();
    let schema = compiler.compile("urn:laurels", &mut schemas).unwrap();
    let generated = generate_language::generate_file(&mut fastrand::Rng::with_seed(0));
    let pools_only = json!({ "achievementPools": [{ "id": "p", "pick": 1 }] });
    for file in [define_all_keywords(), generated, pools_only] {
        schemas.validate(&file, schema).unwrap();
    }
    let rejected = [
        json!({ "achievementPools": [{ "id": "p", "pick": 0 }], "achievements": [] }),
        json!({ "achievementPools": [{ "id": "p", "pick": 1, "reroll": 1 }] }),
        define_single(json!({ "unlocked": "every" })),
        define_single(json!({ "unlocked": { "group": "g", "pool": "p" } })),
        define_single(json!({ "event": "e", "grace": 1 })),
    ];
    for file in rejected {
        assert!(schemas.validate(&file, schema).is_err(), "{file}");
    }
}
