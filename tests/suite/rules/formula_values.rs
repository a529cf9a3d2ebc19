//! The values of formulas when an event is counted.

use laurels::json;

use crate::support::{EngineExt, allow_problems, create_builder, create_engine, define_single};

/// The formula's value for one payload, or `None` if no measure takes it.
fn evaluate_formula(formula: &str) -> Option<f64> {
    let engine = create_builder(json!({ "stats": [
        { "id": "count", "event": "e" },
        { "id": "best", "event": "never", "maxOf": "n" },
        { "id": "result", "event": "e", "latest": formula },
    ] }))
    .on_error(allow_problems(&["\"absent\" is missing", "\"text\" is text"]))
    .build()
    .unwrap();
    let payload = json!({ "a": 6, "b": 3, "a-b": 100, "zero": 0, "in": { "n": 2 }, "text": "4",
        "crit%": 7 });
    engine.emit("e", payload);
    engine.stat("result")
}

#[test]
fn operators_have_the_usual_precedence_and_group_from_the_left() {
    let cases = [
        ("a + b * 2", 12.0),
        ("(a + b) * 2", 18.0),
        ("a - b - 1", 2.0),
        ("a / b / 4", 0.5),
        ("a/(b+1)", 1.5),
        ("-a", -6.0),
        ("a * -b", -18.0),
        ("in.n * 0.25", 0.5),
        ("stat:count + 1", 2.0),
    ];
    for (formula, expected) in cases {
        assert_eq!(evaluate_formula(formula), Some(expected), "{formula}");
    }
}

#[test]
fn a_remainder_has_the_sign_of_its_divisor_and_the_precedence_of_a_product() {
    let cases = [
        ("a % 4", Some(2.0)),
        ("a%b", Some(0.0)),
        ("-a % 5", Some(4.0)),
        ("a % -5", Some(-4.0)),
        ("-a % -5", Some(-1.0)),
        ("a % 2.5", Some(1.0)),
        ("1 + a % 4 * 3", Some(7.0)),
        ("2 * a % 5", Some(2.0)),
        ("a % zero", None),
        ("(a % zero)? + 1", Some(1.0)),
        ("crit% + 1", Some(8.0)),
    ];
    for (formula, expected) in cases {
        assert_eq!(evaluate_formula(formula), expected, "{formula}");
    }
}

#[test]
fn a_key_or_a_stat_with_the_whole_text_of_a_term_takes_precedence() {
    let cases = [
        ("stat:top10%wins", 1.0),
        ("stat:top10%wins * 3 + previous:top10%wins", 3.0),
        ("stat:top10%2", 1.0),
        ("crit%dmg * 2", 10.0),
        ("2 * crit%dmg % 3", 1.0),
        ("2 * crit%5", 4.0),
        ("absent%key? + 1", 1.0),
        ("crit - previous:level", 3.0),
        ("previous:level + previous:top10", 4.0),
    ];
    for (formula, expected) in cases {
        let engine = create_engine(json!({ "stats": [
            { "id": "top10", "event": "e" },
            { "id": "top10%wins", "event": "e" },
            { "id": "result", "event": "e", "latest": formula },
        ] }));
        engine.emit("e", json!({ "crit%dmg": 5, "crit": 7, "dmg": 4, "previous:level": 4 }));
        assert_eq!(engine.stat("result"), Some(expected), "{formula}");
    }
}

#[test]
fn a_stat_id_with_a_percent_sign_needs_no_stat_for_its_prefix() {
    let trigger = json!({ "event": "e", "filter": { "stat:top10%wins": { "gte": 1 } } });
    let engine = create_engine(json!({ "stats": [{ "id": "top10%wins", "event": "e" }],
        "achievements": define_single(trigger) }));
    engine.play(&["e"]);
    assert!(engine.is_unlocked("a"));
}

#[test]
fn previous_is_the_value_before_the_event_whatever_the_order_of_the_stats() {
    let copy = |id| json!({ "id": id, "event": "e", "latest": "previous:total" });
    let total = json!({ "id": "total", "event": "e", "amountFrom": "n",
        "resetOn": { "event": "e", "filter": { "n": 9 } } });
    let engine = create_engine(json!({ "stats": [copy("above"), total, copy("below")],
        "achievements": define_single(json!({ "event": "e", "amountFrom": "previous:total", "count": 99 })) }));
    let get_copies = || ["above", "below"].map(|id| engine.stat(id).unwrap());
    engine.emit("e", json!({ "n": 1 }));
    assert_eq!(get_copies(), [0.0; 2]);
    engine.events().batch(|frame| [2, 4].iter().for_each(|n| frame.emit("e", &json!({ "n": n }))));
    assert_eq!(get_copies(), [3.0; 2]);
    engine.emit("e", json!({ "n": 9 }));
    assert_eq!((get_copies(), engine.get_current("a")), ([7.0; 2], 1.0 + 3.0 + 7.0));
}

#[test]
fn previous_is_the_current_value_of_a_stat_that_the_event_does_not_change() {
    let engine = create_engine(json!({ "stats": [
        { "id": "level", "event": "level", "latest": "n" },
        { "id": "copy", "event": "e", "latest": "previous:level" } ] }));
    for n in [1, 2] {
        engine.emit("level", json!({ "n": n }));
        engine.play(&["e"]);
        assert_eq!(engine.stat("copy"), Some(n.into()));
    }
}

#[test]
fn a_hyphen_inside_a_word_is_part_of_a_path() {
    assert_eq!(["a-b + 1", "a - b + 1"].map(evaluate_formula), [Some(101.0), Some(4.0)]);
}

#[test]
fn a_term_that_is_no_number_makes_the_formula_missing_unless_it_is_optional() {
    for term in ["absent", "text", "stat:best"] {
        assert_eq!(evaluate_formula(&format!("a + {term}")), None, "{term}");
        assert_eq!(evaluate_formula(&format!("a + {term}?")), Some(6.0), "{term}");
    }
}

#[test]
fn an_infinity_compares_but_is_not_counted_and_zero_over_zero_is_missing() {
    assert_eq!(["a / zero", "zero / zero"].map(evaluate_formula), [None, None]);
    let passes = |hits, test| {
        let engine = create_engine(define_single(
            json!({ "event": "e", "filter": { "hits / misses": test } }),
        ));
        engine.emit("e", json!({ "hits": hits, "misses": 0 }));
        engine.is_unlocked("a")
    };
    assert!(passes(1, json!({ "gt": 1e300 })) && passes(-1, json!({ "lt": -1e300 })));
    assert!(!passes(0, json!({ "gte": 0 })) && passes(0, json!({ "exists": false })));
}

#[test]
fn a_bound_that_is_no_number_fails_the_test() {
    let rule = json!({ "event": "e", "filter": { "seconds": { "lte": "par" } }, "count": 9 });
    let engine = create_engine(define_single(rule));
    for par in [json!(60), json!(59), json!("60"), json!(null)] {
        engine.emit("e", json!({ "seconds": 60, "par": par }));
    }
    assert_eq!(engine.get_current("a"), 1.0);
}
