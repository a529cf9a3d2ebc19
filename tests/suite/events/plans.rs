//! Which operations an event selects: indexed limits, and the pruning of unlocked achievements.

use laurels::{Value, json};

use crate::support::{EngineExt, create_engine, define_counters, parse_definitions};

/// `not` cannot be indexed, so a doubly negated limit is evaluated without the index.
#[test]
fn an_indexed_limit_counts_what_the_same_test_counts_unindexed() {
    const LARGE: i64 = 1 << 53;
    let limits = [json!(0), json!(-3), json!(0.1), json!(5), json!(LARGE - 1), json!(LARGE + 1)];
    for operator in ["gt", "gte", "lt", "lte"] {
        for limit in &limits {
            let define = |id: &str, test: Value| json!({ "id": id, "trigger": { "event": id, "filter": { "n": test }, "count": 99 } });
            let engine = create_engine(json!([
                define("indexed", json!({ operator: limit })),
                define("unindexed", json!({ "not": { "not": { operator: limit } } })),
            ]));
            fn emit_both<T: serde::Serialize>(engine: &laurels::Achievements, number: T) {
                let payload = std::collections::BTreeMap::from([("n", number)]);
                engine.events().emit("indexed", &payload);
                engine.events().emit("unindexed", &payload);
                let context = (json!(payload), engine.definition("indexed"));
                assert_eq!(
                    engine.get_current("indexed"),
                    engine.get_current("unindexed"),
                    "{context:?}"
                );
            }
            for integer in [-4, -3, 0, 4, 5, 6, LARGE - 1, LARGE, LARGE + 1, LARGE + 2] {
                emit_both(&engine, integer);
            }
            for float in
                [0.1, 0.1_f32.next_up(), 0.1_f32.next_down(), -0.0, 5.0, f32::INFINITY, f32::NAN]
            {
                emit_both(&engine, float);
            }
            assert!(engine.get_current("indexed") > 0.0);
        }
    }
}

#[test]
fn an_unlocked_achievement_counts_again_once_it_is_locked_or_repeats() {
    let many_ids = Vec::from_iter((0..200).map(|number| format!("other-{number}")));
    let many = define_counters(&Vec::from_iter(many_ids.iter().map(String::as_str)), 2);
    let repeating =
        json!([{ "id": "a", "repeat": "always", "trigger": { "event": "a", "count": 2 } }]);
    for scenario in 0..5 {
        let engine = create_engine(define_counters(&["a"], 2));
        engine.play(&["a"]);
        let started = engine.export();
        engine.play(&["a", "a"]);
        match scenario {
            0 => engine.reset("a"),
            1 => {
                engine.register_achievements(parse_definitions(many.clone())).unwrap();
                engine.reset("a");
            }
            2 => engine.reset_all(),
            3 => engine.import(started).unwrap(),
            _ => engine.register_achievements(parse_definitions(repeating.clone())).unwrap(),
        }
        let before = engine.get_current("a");
        engine.play(&["a"]);
        assert_eq!(engine.get_current("a"), before + 1.0, "scenario {scenario}");
    }
}

#[test]
fn a_new_list_does_not_inherit_the_pruned_indices_of_the_old() {
    let engine = create_engine(define_counters(&["a", "b"], 2));
    engine.play(&["a", "a"]);
    engine.replace_achievements(parse_definitions(define_counters(&["b", "a"], 2))).unwrap();
    engine.play(&["b"]);
    assert_eq!(engine.get_current("b"), 1.0);
}
