//! How rules read a payload, whatever its Rust type.

use std::collections::BTreeMap;

use laurels::{Definition, Rule, Value, json};
use serde::Serialize;

use crate::support::*;

#[track_caller]
fn matches_filter(filter: Value, payload: &impl Serialize) -> bool {
    let (engine, problems) = build_with_problem_log(create_builder(define_single(
        json!({ "event": "e", "filter": filter }),
    )));
    engine.events().emit("e", payload);
    assert_eq!(problems.take(), [""; 0]);
    engine.is_unlocked("a")
}

fn wrap_field<T>(value: T) -> BTreeMap<&'static str, T> {
    BTreeMap::from([("x", value)])
}

#[test]
fn numbers_are_equal_by_value_and_never_equal_to_other_types() {
    assert!(
        matches_filter(json!({ "x": 1 }), &wrap_field(1.0))
            && matches_filter(json!({ "x": 1.0 }), &wrap_field(1_u8))
            && matches_filter(json!({ "x": 0 }), &wrap_field(-0.0))
    );
    assert!(
        !matches_filter(json!({ "x": 1 }), &wrap_field("1"))
            && !matches_filter(json!({ "x": 1 }), &wrap_field(true))
            && !matches_filter(json!({ "x": false }), &wrap_field(0))
    );
    assert!(
        matches_filter(json!({ "x": u64::MAX }), &wrap_field(u128::from(u64::MAX)))
            && !matches_filter(json!({ "x": u64::MAX }), &wrap_field(u64::MAX - 1))
    );
    assert!(matches_filter(json!({ "x": { "gt": 1_u64 << 60 } }), &wrap_field((1_u64 << 60) + 1)));
    assert!(matches_filter(json!({ "x": { "lt": -0.5, "gte": -2 } }), &wrap_field(-2)));
}

#[test]
fn an_f32_equals_the_decimal_that_it_was_typed_as() {
    for decimal in ["0.1", "0.7", "-3.3", "99999.9", "0.000123456", "12.3456"] {
        let (narrow, wide): (f32, f64) = (decimal.parse().unwrap(), decimal.parse().unwrap());
        assert!(matches_filter(json!({ "x": wide }), &wrap_field(narrow)), "{decimal}");
        assert!(
            matches_filter(json!({ "x": { "gte": wide, "lte": wide } }), &json!({ "x": narrow })),
            "{decimal}"
        );
    }
    assert!(!matches_filter(json!({ "x": 0.1 }), &wrap_field(0.100_000_001_f64)));

    let engine = create_builder(json!([]))
        .definitions([Definition::new("a").trigger(Rule::event("e").max_of("x").count(0.1_f32))])
        .build()
        .unwrap();
    engine.events().emit("e", &wrap_field(0.1_f32));
    assert!(engine.is_unlocked("a"));
}

#[test]
fn texts_that_differ_in_any_one_byte_are_distinguished() {
    let texts = Vec::from_iter((0..40).flat_map(|length| {
        (0..=length).map(move |at| {
            String::from_iter((0..length).map(|position| if position == at { 'b' } else { 'a' }))
        })
    }));
    let define = |text: &String| {
        let rule = Rule::any([
            Rule::event(format!("e{text}")).count(9),
            Rule::event("x").filter(text, text.as_str()).count(9),
        ]);
        Definition::new(format!("i{text}")).trigger(rule)
    };
    let engine = create_builder(json!([])).definitions(texts.iter().map(define)).build().unwrap();
    for text in &texts {
        engine.play(&[&format!("e{text}")]);
        engine.emit("x", json!({ text: text }));
    }
    for text in &texts {
        assert!(
            engine
                .detail(&format!("i{text}"))
                .unwrap()
                .parts
                .iter()
                .all(|part| part.current == 1.0),
            "{text}"
        );
    }
}

#[test]
fn a_key_with_dots_wins_over_nesting_and_lists_are_flattened() {
    let both = json!({ "a": { "b": 1 }, "a.b": 2 });
    assert!(
        matches_filter(json!({ "a.b": 2 }), &both) && !matches_filter(json!({ "a.b": 1 }), &both)
    );
    let bags = json!({ "bags": [{ "items": [{ "id": 1 }, { "id": 2 }] }, 7, { "items": [{ "id": [3] }] }] });
    assert!(matches_filter(
        json!({ "bags.items.id": { "has": [1, 2, 3] }, "bags": { "has": 7 } }),
        &bags
    ));
    assert!(!matches_filter(json!({ "bags.items.id": 1 }), &bags));
    assert!(!matches_filter(json!({ "x": { "exists": true } }), &json!([{ "x": 1 }])));
}

#[test]
fn rust_types_look_as_they_would_in_json() {
    #[derive(Serialize)]
    enum Weapon {
        Fist,
        Bow { range: u8 },
        Spell(&'static str),
        Pair(u8, u8),
    }
    #[derive(Serialize)]
    struct Id(u32);
    #[derive(Serialize)]
    struct Everything {
        weapons: (Weapon, Weapon, Weapon, Weapon),
        id: Id,
        none: Option<u8>,
        some: Option<char>,
        nan: f32,
        by_number: BTreeMap<u8, bool>,
        address: std::net::Ipv4Addr,
        raw: Box<serde_json::value::RawValue>,
        #[serde(flatten)]
        rest: BTreeMap<&'static str, u8>,
    }
    let payload = Everything {
        weapons: (Weapon::Fist, Weapon::Bow { range: 9 }, Weapon::Spell("ice"), Weapon::Pair(4, 5)),
        id: Id(7),
        none: None,
        some: Some('é'),
        nan: f32::NAN,
        by_number: BTreeMap::from([(3, true)]),
        address: std::net::Ipv4Addr::LOCALHOST,
        raw: serde_json::value::RawValue::from_string(r#"{"deep":1.5}"#.to_owned()).unwrap(),
        rest: wrap_field(1),
    };
    let filter = json!({
        "weapons": { "has": "Fist" }, "weapons.Bow.range": { "has": 9 }, "weapons.Spell": { "has": "ice" },
        "weapons.Pair": { "has": [4, 5] }, "id": 7, "none": null, "some": "é", "nan": null,
        "by_number.3": true, "by_number": { "exists": true }, "address": "127.0.0.1", "raw.deep": 1.5, "x": 1,
    });
    assert!(matches_filter(filter.clone(), &payload) && matches_filter(filter, &json!(payload)));
}

#[test]
fn no_payload_corrupts_a_sum() {
    let engine = create_builder(define_single(
        json!({ "event": "e", "amountFrom": "x", "count": f64::MAX }),
    ))
    .on_error(allow_problems(&["\"x\" is missing"]))
    .build()
    .unwrap();
    [f64::NAN, f64::INFINITY, -1.0, 0.0]
        .iter()
        .for_each(|amount| engine.events().emit("e", &wrap_field(amount)));
    let deep = (0..500).fold(json!(1), |inner, _| json!([inner]));
    for payload in [
        json!(null),
        json!(3),
        json!("x"),
        json!([3]),
        json!({ "x": "3" }),
        json!({ "x": { "x": 3 } }),
        json!({ "x": deep }),
    ] {
        engine.emit("e", payload);
    }
    engine.events().emit("e", &BTreeMap::from([(("x", 1), 3)]));
    assert_eq!(engine.get_current("a"), 0.0);
    (0..2).for_each(|_| engine.events().emit("e", &wrap_field(f64::MAX * 0.75)));
    assert_eq!(engine.get_current("a"), f64::MAX);
}

#[test]
fn a_payload_that_fails_to_serialise_is_reported_and_counts_for_nothing() {
    struct Broken;
    impl Serialize for Broken {
        fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            Err(serde::ser::Error::custom("it is locked"))
        }
    }
    let (engine, problems) = build_with_problem_log(create_builder(define_single(
        json!({ "event": "e", "filter": { "x": { "not": 1 } } }),
    )));
    engine.events().emit("e", &wrap_field(Broken));
    assert!(!engine.is_unlocked("a"));
    assert_mentions(&problems.take()[0], &["\"e\"", "it is locked"]);
}

#[test]
fn ids_wider_than_64_bits_stay_apart_through_a_save() {
    let list = define_single(json!({ "event": "e", "distinct": "x", "count": 9 }));
    let first = create_engine(list.clone());
    (0..2).for_each(|low| first.events().emit("e", &wrap_field((1_u128 << 100) + low)));
    let second = create_builder(list)
        .restore(laurels::SaveData::from_json(first.export().to_json()).unwrap())
        .build()
        .unwrap();
    (1..3).for_each(|low| second.events().emit("e", &wrap_field((1_u128 << 100) + low)));
    assert_eq!(second.get_current("a"), 3.0);
}
