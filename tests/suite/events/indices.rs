//! List indices in paths, and paths that do not fit the shape of a payload.

use laurels::{Value, json};
use serde::Serialize;

use crate::support::*;

#[derive(Serialize)]
struct Vec3(f32, f32, f32);

#[derive(Serialize)]
struct Slot {
    item: &'static str,
    size: (u8, u8),
}

#[derive(Serialize)]
struct Moved {
    position: Vec3,
    pair: (&'static str, u8),
    cells: [[u8; 2]; 2],
    bag: Vec<Slot>,
    floors: std::collections::BTreeMap<u8, u8>,
    speed: f32,
}

fn create_payload() -> Moved {
    Moved {
        position: Vec3(1.5, 64.0, -3.0),
        pair: ("bat", 7),
        cells: [[1, 2], [3, 4]],
        bag: vec![Slot { item: "moth", size: (1, 2) }, Slot { item: "clay", size: (3, 4) }],
        floors: [(1, 9)].into(),
        speed: 2.0,
    }
}

/// Returns `true` if `payload` passes `filter`, and asserts that its JSON does the same.
fn passes_filter(payload: &impl Serialize, filter: &Value) -> bool {
    let [typed, untyped] = [(); 2].map(|()| {
        let list = define_single(json!({ "event": "e", "filter": filter }));
        create_builder(list).on_error(allow_problems(&["never matches"])).build().unwrap()
    });
    typed.events().emit("e", payload);
    untyped.emit("e", json!(payload));
    assert_eq!(typed.is_unlocked("a"), untyped.is_unlocked("a"), "{filter}");
    typed.is_unlocked("a")
}

#[test]
fn digits_are_an_index_into_a_list_a_tuple_or_a_tuple_struct() {
    let passing = [
        json!({ "position.1": 64 }),
        json!({ "position.0": 1.5, "position.2": { "lt": 0 }, "position": { "size": 3 } }),
        json!({ "position.1 + position.2": 61 }),
        json!({ "bag.1.size.0 * 2": { "gt": "bag.0.size.1 + 3" } }),
        json!({ "pair.0": "bat", "pair.1": { "gt": "position.0" } }),
        json!({ "cells.1.0": 3, "cells.0": { "has": 2 } }),
        json!({ "bag.1.item": "clay", "bag.item": { "has": "moth" } }),
        json!({ "bag.0.size.1": 2, "bag.size.1": { "has": [2, 4] } }),
        json!({ "bag": { "where": { "item": "clay", "size.0": 3 } } }),
        json!({ "cells": { "where": { "0": 3, "1": 4 } } }),
        json!({ "bag.2": { "exists": false } }),
        json!({ "floors.1": 9 }),
    ];
    let failing = [
        json!({ "position.0": 64 }),
        json!({ "position.3": { "exists": true } }),
        json!({ "bag.0.item": "clay" }),
        json!({ "bag.size.1": { "has": 3 } }),
        json!({ "cells": { "where": { "0": 3, "1": 2 } } }),
        json!({ "position.-1": -3 }),
        json!({ "position.99999999999999999999999": { "exists": true } }),
    ];
    for (filters, expected) in [(&passing[..], true), (&failing, false)] {
        for filter in filters {
            assert_eq!(passes_filter(&create_payload(), filter), expected, "{filter}");
        }
    }
    assert!(passes_filter(&Vec3(0.0, 5.0, 0.0), &json!({ "1": 5 })));
}

#[test]
fn digits_are_a_key_of_an_object_and_an_index_of_a_list() {
    let cases = [
        (json!({ "a.1.b": { "has": 5 } }), json!({ "a": { "1": [{ "b": 5 }] } })),
        (json!({ "a.b.1": { "has": 5 } }), json!({ "a": [{ "b": { "1": 5 } }] })),
        (json!({ "a": { "where": { "1": 5 } } }), json!({ "a": [{ "1": 5 }] })),
        (json!({ "a.1": { "exists": false } }), json!({ "a": [{ "1": 5 }] })),
    ];
    for (filter, payload) in cases {
        assert!(passes_filter(&payload, &filter), "{filter}");
    }
}

#[test]
fn a_formula_with_an_index_is_missing_if_it_has_no_number() {
    let payload = json!({ "a": [4, 5], "a.3 * 2": [] });
    let cases = [("a.2 * 2", false), ("a.1 % 0", false), ("a.1 % 2", true), ("a.3 * 2", true)];
    for (formula, exists) in cases {
        assert!(passes_filter(&payload, &json!({ formula: { "exists": exists } })), "{formula}");
    }
}

#[test]
fn an_index_works_in_a_measure_and_in_by() {
    let engine = create_engine(
        json!({ "stats": [{ "id": "s", "event": "e", "maxOf": "position.1", "by": "pair.0" }] }),
    );
    engine.events().emit("e", &create_payload());
    assert_eq!(engine.snapshot().stat("s").unwrap().keys(), [(json!("bat"), 64.0)]);
}

#[test]
fn a_path_that_can_never_match_the_shape_of_a_payload_is_reported_once() {
    let cases = [
        ("position.y", &["use an index from 0"][..]),
        ("position.y * 2", &["\"position.y\" never matches"]),
        ("position.3", &["the tuple is shorter"]),
        ("speed.0", &["continues past a number"]),
        ("position.1.x", &["continues past a number"]),
        // Another event may have a longer list, another key or another variant.
        ("bag.2.item", &[]),
        ("position.1 * 2", &[]),
        ("floors.2", &[]),
        ("pair.0.name", &[]),
    ];
    for (path, expected) in cases {
        let filtered = json!({ "event": "e", "filter": { path: 1 } });
        let compared = json!({ "event": "e", "filter": { path: { "gt": 1 } } });
        for trigger in [filtered, compared] {
            let (engine, problems) = build_with_problem_log(create_builder(define_single(trigger)));
            (0..3).for_each(|_| engine.events().emit("e", &create_payload()));
            assert_problems(&problems, expected);
        }
    }
}
