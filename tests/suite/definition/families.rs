//! `each` and `tiers`.

use laurels::{Catalog, Definition, Definitions, Rule, Scope, Stat, Value, json, limits};

use crate::support::*;

pub fn define_slayers() -> Value {
    json!([{ "id": "slayer-{n}", "title": "{rank} slayer", "points": "{points}", "scope": "slot",
        "trigger": { "event": "kill", "amountFrom": "xp", "count": "{n}", "label": "{rank}" },
        "tiers": [{ "n": 10, "rank": "Bronze", "points": 5 }, { "n": 1000, "rank": "Gold", "points": 50 }] }])
}

#[test]
fn each_makes_one_copy_for_each_row() {
    let file = json!({
        "stats": [{ "id": "{n}", "event": "got-{n}", "each": [{ "n": 1 }, { "n": 2.5 }] }],
        "achievements": [{ "id": "{n}", "title": "{{n}} {other} {n", "description": "{raw}", "hidden": "{secret}", "meta": ["{raw}", "{kinds}"],
            "trigger": { "event": "e", "filter": { "slot{n}": { "in": "{kinds}" } } },
            "each": [{ "n": 7, "kinds": ["a", "{n}"], "secret": true, "raw": "{n}" }] }] });
    let expanded = json!({
        "stats": [{ "id": "1", "event": "got-1", "family": { "id": "{n}", "values": { "n": 1 } } },
            { "id": "2.5", "event": "got-2.5", "family": { "id": "{n}", "values": { "n": 2.5 } } }],
        "achievements": [{ "id": "7", "title": "{7} {other} {n", "description": "{n}", "hidden": true, "meta": ["{n}", ["a", "{n}"]],
            "family": { "id": "{n}", "values": { "n": 7, "raw": "{n}" } },
            "trigger": { "event": "e", "filter": { "slot7": { "in": ["a", "{n}"] } } } }] });
    assert_eq!(json!(parse_definitions(file)), expanded);
}

#[test]
fn tiers_share_a_stat_and_each_is_concealed_until_the_one_before() {
    let file =
        json!({ "achievements": define_slayers(), "stats": [{ "id": "own", "event": "e" }] });
    let tier = |n: u32, rank: &str, points: u32| {
        Definition::new(format!("slayer-{n}"))
            .title(format!("{rank} slayer"))
            .points(points)
            .scope(Scope::Slot)
            .family("slayer-{n}", json!({ "n": n, "rank": rank, "points": points }))
            .trigger(Rule::stat("slayer-{n}").count(n).label(rank))
    };
    let stats = [
        Stat::new("own", Rule::event("e")),
        Stat::new("slayer-{n}", Rule::event("kill").amount_from("xp")).scope(Scope::Slot),
    ];
    let tiers =
        [tier(10, "Bronze", 5), tier(1000, "Gold", 50).reveal_when(Rule::unlocked(["slayer-10"]))];
    assert_eq!(parse_definitions(file), Definitions::new(stats, tiers));
}

#[test]
fn tiers_built_in_rust_equal_their_json() {
    let tiers = [(10, "Bronze", 5), (1000, "Gold", 50)].map(|(n, rank, points)| {
        Definition::new(format!("slayer-{n}"))
            .title(format!("{rank} slayer"))
            .points(points)
            .scope(Scope::Slot)
            .family("slayer-{n}", json!({ "n": n, "rank": rank, "points": points }))
            .trigger(Rule::event("kill").amount_from("xp").count(n).label(rank))
    });
    assert_eq!(Definitions::tiers("slayer-{n}", tiers), parse_definitions(define_slayers()));
    assert_eq!(Definitions::tiers("none", []), Definitions::default());
}

#[test]
fn tiers_count_separately_when_a_stat_would_change_their_meaning() {
    let changes = [
        ("repeat", json!("daily")),
        ("requires", json!({ "points": 1 })),
        ("available", json!({ "from": "2027-01-01" })),
        ("trigger", json!({ "event": "kill-{rank}" })),
        ("trigger", json!({ "event": "kill", "by": "kind" })),
        ("trigger", json!({ "event": "kill", "resetOn": { "event": "died" } })),
        ("trigger", json!({ "manual": "{n}" })),
    ];
    for (field, value) in changes {
        let mut file = define_slayers();
        file[0][field] = value;
        let tiers = parse_definitions(file);
        assert_eq!((tiers.stats(), tiers[1].trigger.as_ref().unwrap().stat_id()), (&[][..], None));
        assert_eq!(tiers[1].reveal_when, Some(Rule::unlocked(["slayer-10"])));
    }
}

#[test]
fn tiers_keep_a_concealment_of_their_own() {
    let with = |field: &str, value| {
        let mut file = define_slayers();
        file[0][field] = value;
        parse_definitions(file)[1].reveal_when.clone()
    };
    assert_eq!(with("hidden", json!(true)), None);
    assert_eq!(with("revealWhen", json!({ "points": "{points}" })), Some(Rule::points(50)));
}

#[test]
fn a_fault_in_a_copy_points_at_the_written_line_and_names_the_row() {
    let rejection = |trigger: &str| {
        let text = format!(
            "[{{ \"id\": \"t{{n}}\", \"tiers\": [{{ \"n\": 1 }}, {{ \"n\": 0 }}, {{ \"n\": \"x\" }}],\n\"trigger\": {{ \"event\": \"e\",\n{trigger} }} }}]"
        );
        Definitions::from_json(text).unwrap_err().to_string()
    };
    assert_eq!(
        rejection(r#""count": "{n}""#),
        "line 3, column 1: achievement \"tx\" (row 3), trigger.count: expected a number above 0, without quotes, found the text \"x\"\n\
         line 3, column 1: achievement \"t0\" (row 2), trigger.count: must be a finite number above 0"
    );
    let in_every_copy = rejection(r#""minOf": "n""#);
    assert_eq!(in_every_copy.lines().count(), 1);
    assert_mentions(
        in_every_copy,
        &["line 3, column 1: achievement \"t1\" (row 1), trigger.minOf"],
    );

    let reads_no_stat = "[{ \"id\": \"t{n}\", \"tiers\": [{ \"n\": 1 }], \"trigger\": { \"event\": \"e\",\n\"maxOf\": \"stat:x\" } }]";
    let error = Catalog::new(Definitions::from_json(reads_no_stat).unwrap()).unwrap_err();
    assert_mentions(error, &["line 2, column 1: stat \"t{n}\", maxOf: no stat has the id \"x\""]);
}

#[test]
fn a_faulty_family_is_refused() {
    let tiers = |n| json!({ "id": "t{n}", "trigger": { "event": "e" }, "tiers": [{ "n": n }] });
    let cases = [
        (
            json!([{ "id": "a", "each": [{}], "tiers": [{}] }]),
            "achievement \"a\", tiers: a family has one list",
        ),
        (json!([{ "id": "a", "each": [] }]), "each: there are no rows"),
        (json!([{ "id": "a", "each": 3 }]), "each: expected a list of rows"),
        (json!([{ "id": "a", "each": [1] }]), "each[0]: expected an object"),
        (json!([{ "id": "a", "each": [{}, {}] }]), "(row 2), id: this id is used twice"),
        (json!([tiers(1), tiers(2)]), "stat \"t{n}\", id: this id is used twice"),
    ];
    for (file, expected) in cases {
        let error = Definitions::from_json(file.to_string()).unwrap_err();
        assert_eq!(error.faults().len(), 1, "{error}");
        assert_mentions(error, &[expected]);
    }
}

#[test]
fn the_limits_apply_to_what_a_file_expands_to() {
    let nested = |inner| (0..60).fold(inner, |inner, _| json!([inner]));
    let cases = [
        (json!("{v}".repeat(10_000)), json!("x".repeat(10_000)), 1, "64 MiB"),
        (json!(vec!["{v}"; 2000]), json!(vec![0; 2000]), 1, "commas"),
        (json!(vec![json!({}); 1000]), json!(0), 1000, "braces"),
        (json!(0), json!(0), limits::DEFINITIONS_ENTRIES + 1, "achievements and stats"),
        (nested(json!("{v}")), nested(json!(0)), 1, "nest"),
    ];
    for (meta, value, rows, limit) in cases {
        let file = json!([{ "id": "a", "meta": meta, "each": vec![json!({ "v": value }); rows] }]);
        assert_mentions(Definitions::from_json(file.to_string()).unwrap_err(), &[limit]);
    }
}
