//! What a player keeps when a patch changes a rule or a reward, and when the game resets.

use laurels::{Achievements, Effects, Value, json};

use crate::support::*;

/// Plays under one trigger, and then has another by a registration and by a restart.
fn apply_patch(old: Value, payloads: &[Value], new: Value) -> [(Achievements, Vec<String>); 2] {
    let (live, live_problems) = build_with_problem_log(create_builder(define_single(old)));
    for payload in payloads {
        live.emit("e", payload.clone());
    }
    let (restarted, problems) =
        build_with_problem_log(create_builder(define_single(new.clone())).restore(live.export()));
    restarted.pump();
    live.register_achievements(parse_definitions(define_single(new))).unwrap();
    [(live, live_problems.take()), (restarted, problems.take())]
}

#[test]
fn a_set_drops_the_members_that_are_no_longer_listed() {
    let observed = ["a", "b", "d"].map(|k| json!({ "k": k }));
    for within in [None, Some(1000)] {
        let set = |list: &[&str]| json!({ "event": "e", "distinct": "k", "count": list.len(), "filter": { "k": { "in": list } }, "within": within });
        for (engine, _) in apply_patch(set(&["a", "b", "c", "d"]), &observed, set(&["a", "b", "c"]))
        {
            assert_eq!((engine.get_current("a"), engine.is_unlocked("a")), (2.0, false));
            assert_eq!(engine.detail("a").unwrap().missing, ["c"]);
        }
    }
}

#[test]
fn a_renamed_path_keeps_its_set() {
    let set = |path| json!({ "event": "e", "distinct": path, "count": 100 });
    let observed = Vec::from_iter((0..99).map(|k| json!({ "old": k })));
    for (engine, problems) in apply_patch(set("old"), &observed, set("new")) {
        assert_eq!((engine.get_current("a"), problems.len()), (99.0, 0));
    }
}

#[test]
fn whatever_starts_over_is_reported() {
    let count = json!({ "event": "e", "count": 9 });
    let other = json!({ "event": "other" });
    let set = json!({ "event": "e", "distinct": "k", "count": 9 });
    let cases = [
        (count.clone(), set.clone(), true),
        (
            json!({ "event": "e", "by": "k", "count": 9 }),
            json!({ "event": "e", "by": "j", "count": 9 }),
            true,
        ),
        (json!({ "all": [count, other] }), json!({ "all": [set, other] }), true),
        (json!({ "all": [count, other] }), json!({ "all": [{ "event": "f" }, other] }), true),
        (json!({ "all": [count, other] }), json!({ "all": [other] }), false),
        (count, json!({ "event": "e", "count": 20 }), false),
    ];
    for (old, new, starts_over) in cases {
        for (_, problems) in apply_patch(old, &[json!({ "k": 1 })], new.clone()) {
            let reports =
                problems.iter().filter(|problem| problem.starts_with("\"a\" starts over"));
            assert_eq!(reports.count(), usize::from(starts_over), "{new}");
        }
    }
}

#[test]
fn a_removed_trigger_keeps_its_progress_for_its_return() {
    let count = json!({ "event": "e", "count": 10 });
    for (engine, _) in apply_patch(count.clone(), &vec![Value::Null; 7], Value::Null) {
        let progress = engine.progress("a").unwrap();
        assert_eq!((progress.current, progress.target, progress.unlocked), (0.0, 1.0, false));
        let returned =
            create_builder(define_single(count.clone())).restore(engine.export()).build().unwrap();
        assert_eq!(returned.get_current("a"), 7.0);
    }
}

fn create_gold_effects() -> Effects<u32> {
    #[derive(serde::Deserialize)]
    struct Gold {
        amount: u32,
    }
    let mut effects = Effects::new();
    effects.register("gold", |Gold { amount }, purse| *purse += amount);
    effects
}

#[test]
fn a_reward_that_cannot_be_paid_is_paid_as_a_patch_corrects_it() {
    let list = |kind: &str, params| json!([{ "id": "a", "rewards": [{ "type": kind, "params": params }] }]);
    let cases = [
        (list("gold", json!({ "amuont": 100 })), 70),
        (list("glod", json!({ "amount": 100 })), 70),
        (list("gold", json!({ "amount": 100 })), 100),
        (list("sword", json!({})), 0),
    ];
    for (old, expected) in cases {
        let ((engine, problems), mut purse) = (build_with_problem_log(create_builder(old)), 0);
        engine.unlock("a");
        engine
            .register_achievements(parse_definitions(list("gold", json!({ "amount": 70 }))))
            .unwrap();
        engine.grant_rewards(&create_gold_effects(), &mut purse);
        engine.grant_rewards(&create_gold_effects(), &mut purse);
        assert_eq!((purse, engine.owed_rewards().is_empty()), (expected, expected > 0));
        let unpaid = (expected == 0).then_some("\"sword\", which has no handler");
        assert_problems(&problems, unpaid.as_slice());
    }
}

fn define_rewards(rewards: &[(&str, u32)]) -> Value {
    let define = |&(kind, amount): &(&str, u32)| json!({ "type": kind, "params": amount });
    json!([{ "id": "a", "rewards": Vec::from_iter(rewards.iter().map(define)) }])
}

/// Handlers for `kinds` that log each payment.
fn create_logging_effects(kinds: &[&'static str]) -> Effects<Vec<(&'static str, u32)>> {
    let mut effects = Effects::<Vec<_>>::new();
    for &kind in kinds {
        effects.register(kind, move |amount, log| log.push((kind, amount)));
    }
    effects
}

#[test]
fn a_reward_whose_handler_fails_is_not_replaced() {
    for patched in [("addXp", 5), ("addHp", 9)] {
        let (engine, problems) =
            build_with_problem_log(create_builder(define_rewards(&[("addHp", 5)])));
        engine.unlock("a");
        engine.register_achievements(parse_definitions(define_rewards(&[patched]))).unwrap();
        let (mut effects, mut log) = (create_logging_effects(&["addXp"]), Vec::new());
        let has_failed = std::sync::atomic::AtomicBool::new(false);
        effects.try_register("addHp", move |amount, log| {
            if !has_failed.swap(true, std::sync::atomic::Ordering::SeqCst) {
                return Err("no player yet".into());
            }
            log.push(("addHp", amount));
            Ok(())
        });
        let paid_counts = [(); 2].map(|()| engine.grant_rewards(&effects, &mut log));
        assert_eq!((paid_counts, log), ([0, 1], vec![("addHp", 5)]));
        assert_problems(&problems, &["no player yet"]);
    }
}

#[test]
fn a_reward_that_only_the_automatic_effects_handle_is_not_replaced() {
    let mut automatic = Effects::new();
    automatic.try_register("addHp", |_: u32, (): &mut ()| Err("no player yet".into()));
    let (engine, problems) = build_with_problem_log(
        create_builder(define_rewards(&[("addHp", 5)])).effects(automatic, ()),
    );
    engine.unlock("a");
    engine.register_achievements(parse_definitions(define_rewards(&[("addXp", 5)]))).unwrap();
    assert_eq!(engine.grant_rewards(&create_logging_effects(&["addXp"]), &mut Vec::new()), 0);
    assert_problems(&problems, &["no player yet", "no handler"]);
}

#[test]
fn a_reward_with_no_handler_is_replaced_whatever_its_spelling_unless_it_only_moved() {
    let cases: [(&[_], &[_]); 5] = [
        (&[("addGold", 7), ("addXp", 1)], &[("addXp", 1), ("addGold", 7)]),
        (&[("addXp", 1), ("coins", 5)], &[("addXp", 1)]),
        (&[], &[("addXp", 1)]),
        (&[("addXp", 1)], &[("addXp", 1)]),
        (&[("addXp", 2), ("addGold", 7)], &[("addXp", 1)]),
    ];
    for (patched, expected) in cases {
        let (engine, problems) =
            build_with_problem_log(create_builder(define_rewards(&[("coins", 5), ("addXp", 1)])));
        let (effects, mut log) = (create_logging_effects(&["addGold", "addXp"]), Vec::new());
        engine.unlock("a");
        engine.grant_rewards(&effects, &mut log);
        engine.register_achievements(parse_definitions(define_rewards(patched))).unwrap();
        engine.grant_rewards(&effects, &mut log);
        assert_eq!(log, expected);
        assert_problems(&problems, &["\"coins\", which has no handler"]);
    }
}

#[test]
fn each_announced_completion_is_paid_though_it_is_reset_at_once() {
    let reward = json!({ "type": "gold", "params": { "amount": 100 } });
    let engine =
        create_engine(json!([{ "id": "a", "trigger": { "event": "e" }, "rewards": [reward] }]));
    let (weak, mut purse) = (engine.downgrade(), 0);
    let _resetting = engine.on_unlock(move |_| weak.upgrade().unwrap().reset("a"));
    engine.play(&["e"]);
    engine.grant_rewards(&create_gold_effects(), &mut purse);
    engine.play(&["e", "e"]);
    engine.grant_rewards(&create_gold_effects(), &mut purse);
    assert_eq!(purse, 300);
    engine.play(&["e"]);
    engine.reset_all();
    assert_eq!(engine.grant_rewards(&create_gold_effects(), &mut purse), 0);
}

#[test]
fn a_reset_unlocks_nothing() {
    let platinum = json!({ "id": "platinum", "trigger": { "unlocked": ["a", "b"] } });
    let engine = create_engine(json!([platinum, { "id": "a" }, { "id": "b" }]));
    engine.unlock("a");
    engine.unlock("b");
    let (announced, _subscription_guard) = record_announcements(&engine);
    for id in ["platinum", "a", "b"] {
        engine.reset(id);
    }
    assert_eq!((engine.unlocked_ids().len(), announced.len()), (0, 0));
}
