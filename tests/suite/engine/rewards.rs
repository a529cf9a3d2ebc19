//! Paying from the frame loop.

use laurels::{Achievements, Effects, json};

use crate::support::*;

#[derive(serde::Deserialize)]
struct Gold {
    amount: u32,
}

fn define_gold_reward(id: &str, amount: laurels::Value) -> laurels::Value {
    json!({ "id": id, "rewards": [{ "type": "gold", "params": { "amount": amount } }] })
}

#[test]
fn rewards_are_paid_into_borrowed_state_in_unlock_order_as_they_were_defined() {
    let engine = create_engine(json!([
        define_gold_reward("a", json!(1)),
        define_gold_reward("b", json!(2.0))
    ]));
    let (mut effects, mut purse) = (Effects::new(), Vec::new());
    effects.register("gold", |gold: Gold, purse: &mut Vec<u32>| purse.push(gold.amount));
    ["b", "a"].iter().for_each(|id| _ = engine.unlock(id));
    engine
        .register_achievements(parse_definitions(json!([define_gold_reward("a", json!(99))])))
        .unwrap();
    let engine = create_builder(json!([])).restore(engine.export()).build().unwrap();
    assert_eq!([(); 2].map(|()| engine.grant_rewards(&effects, &mut purse)), [2, 0]);
    assert_eq!(purse, [2, 1]);
}

#[test]
fn a_reward_that_cannot_be_paid_is_reported_once_and_holds_up_no_other() {
    let list = json!([define_gold_reward("typo", json!("ten")), { "id": "hat", "rewards": [{ "type": "hat" }] }, define_gold_reward("fine", json!(3))]);
    let (engine, problems) = build_with_problem_log(create_builder(list));
    let (mut effects, mut total) = (Effects::new(), 0);
    effects.register("gold", |gold: Gold, total: &mut u32| *total += gold.amount);
    ["typo", "hat", "fine"].iter().for_each(|id| _ = engine.unlock(id));
    (0..3).for_each(|_| _ = engine.grant_rewards(&effects, &mut total));
    let [mismatch, unknown] = &problems.take()[..] else { panic!("there are two") };
    assert_mentions(mismatch, &["typo", "params do not fit", "ten"]);
    assert_mentions(unknown, &["hat", "no handler"]);
    assert_eq!((total, engine.owed_rewards().len()), (3, 2));
}

#[test]
fn a_handler_that_panicked_is_not_run_again_until_the_next_launch() {
    let engine = create_builder(json!([define_gold_reward("a", json!(1))]))
        .on_error(allow_problems(&["a reward handler panicked"]))
        .build()
        .unwrap();
    let (mut effects, mut runs) = (Effects::new(), 0);
    effects.register("gold", |_: Gold, runs: &mut u32| {
        *runs += 1;
        panic_silently()
    });
    engine.unlock("a");
    (0..3).for_each(|_| _ = engine.grant_rewards(&effects, &mut runs));
    assert_eq!(runs, 1);
    create_builder(json!([]))
        .restore(engine.export())
        .on_error(allow_problems(&["a reward handler panicked"]))
        .build()
        .unwrap()
        .grant_rewards(&effects, &mut runs);
    assert_eq!(runs, 2);
}

#[test]
fn a_handler_that_grants_rewards_or_merges_is_not_paid_twice() {
    let engine = create_engine(json!([define_gold_reward("a", json!(1))]));
    let mut effects = Effects::new();
    effects.register("gold", |_: Gold, engine: &mut Achievements| {
        engine.merge(engine.export()).unwrap();
        let mut nested = Effects::new();
        nested.register("gold", |_: Gold, (): &mut ()| {});
        assert_eq!(engine.grant_rewards(&nested, &mut ()), 0);
    });
    engine.unlock("a");
    assert_eq!(
        (engine.grant_rewards(&effects, &mut engine.clone()), engine.owed_rewards()),
        (1, vec![])
    );
}

#[test]
fn pump_retries_an_automatic_reward_that_failed() {
    let mut effects = Effects::new();
    effects.try_register("gold", |_: Gold, tries: &mut u32| {
        *tries += 1;
        if *tries < 3 { Err("not yet".into()) } else { Ok(()) }
    });
    let (engine, problems) = build_with_problem_log(
        create_builder(json!([define_gold_reward("a", json!(1))])).effects(effects, 0),
    );
    engine.unlock("a");
    assert_eq!([(); 2].map(|()| (engine.pump(), engine.owed_rewards().len()).1), [1, 0]);
    assert_problems(&problems, &["not yet"]);
}

#[test]
fn a_failing_handler_that_pumps_is_not_run_for_ever() {
    let (weak, runs) = (
        std::sync::Arc::new(std::sync::OnceLock::<laurels::WeakAchievements>::new()),
        SharedLog::new(),
    );
    let mut effects = Effects::new();
    effects.try_register("gold", with!(weak, runs => move |_: Gold, (): &mut ()| {
        runs.push(());
        weak.get().and_then(|weak| weak.upgrade()).filter(|_| runs.len() < 9).inspect(Achievements::pump);
        Err("no".into())
    }));
    let engine = create_builder(json!([define_gold_reward("a", json!(1))]))
        .effects(effects, ())
        .on_error(allow_problems(&["was not paid: no"]))
        .build()
        .unwrap();
    weak.get_or_init(|| engine.downgrade());
    engine.unlock("a");
    assert_eq!(runs.len(), 1);
}

#[test]
fn a_payment_during_which_the_engine_is_disposed_is_saved() {
    let directory = tempfile::tempdir().unwrap();
    let persist = || laurels::Persist::new(laurels::FileStorage::new(directory.path()));
    let launch = || {
        create_builder(json!([define_gold_reward("a", json!(1))]))
            .persist(persist())
            .build()
            .unwrap()
    };
    let (engine, mut effects) = (launch(), Effects::new());
    effects.register("gold", |_: Gold, engine: &mut Achievements| engine.dispose().unwrap());
    engine.unlock("a");
    assert_eq!(engine.grant_rewards(&effects, &mut engine.clone()), 1);
    assert_eq!(launch().owed_rewards(), []);
}

#[test]
fn a_reward_earned_again_is_owed_again_whatever_became_of_the_first_payment() {
    for panics in [false, true] {
        let engine = create_builder(json!([define_gold_reward("a", json!(1))]))
            .on_error(allow_problems(&["a reward handler panicked"]))
            .build()
            .unwrap();
        let mut effects = Effects::new();
        effects.register("gold", move |_: Gold, engine: &mut Achievements| {
            engine.reset("a");
            engine.unlock("a");
            panics.then(panic_silently);
        });
        engine.unlock("a");
        engine.grant_rewards(&effects, &mut engine.clone());
        assert_eq!(
            engine
                .grant_rewards(Effects::new().register("gold", |_: Gold, (): &mut ()| {}), &mut ()),
            1
        );
    }
}

#[test]
fn a_reward_that_earns_another_is_followed_by_it_in_the_same_call() {
    let (engine, mut effects) = (
        create_engine(json!([
            define_gold_reward("a", json!(1)),
            define_gold_reward("rich", json!(2))
        ])),
        Effects::new(),
    );
    effects.register("gold", |_: Gold, engine: &mut Achievements| _ = engine.unlock("rich"));
    engine.unlock("a");
    assert_eq!(engine.grant_rewards(&effects, &mut engine.clone()), 2);
}

#[test]
fn each_kind_of_problem_is_reported_once_when_two_payers_take_turns() {
    let mut automatic = Effects::<()>::new();
    automatic.try_register("gold", |_: Gold, _| Err("offline".into()));
    let (engine, problems) = build_with_problem_log(
        create_builder(json!([define_gold_reward("a", json!(1))])).effects(automatic, ()),
    );
    engine.unlock("a");
    for _frame in 0..10 {
        engine.grant_rewards(&Effects::new(), &mut ());
        engine.pump();
    }
    assert_problems(&problems, &["offline", "has no handler"]);
}

#[test]
fn rewards_that_had_no_handler_are_paid_in_order_once_there_is_one() {
    let define = |id: &str, kind| json!({ "id": id, "repeat": "always", "trigger": { "manual": 1 }, "rewards": [{ "type": kind, "params": id }] });
    let list =
        json!([define("a", "hat"), define("b", "cape"), define("c", "hat"), define("d", "pet")]);
    let (engine, problems) = build_with_problem_log(create_builder(list));
    let (mut effects, mut paid) = (Effects::<Vec<String>>::new(), Vec::new());
    for id in ["c", "b", "d", "a", "c"] {
        engine.unlock(id);
        assert_eq!(engine.grant_rewards(&effects, &mut paid), 0);
    }
    assert_problems(&problems, &["which has no handler"; 5]);

    let owed_ids =
        Vec::from_iter(engine.owed_rewards().into_iter().map(|owed| owed.achievement_id));
    assert_eq!(owed_ids, ["b", "d", "a", "c", "c"]);
    effects.register("hat", |id, paid| paid.push(id)).register("cape", |id, paid| paid.push(id));
    engine.grant_rewards(&effects, &mut paid);
    assert_eq!(paid, ["b", "a", "c", "c"]);

    engine.unlock("c");
    effects.fallback(|owed, paid| {
        paid.push(owed.achievement_id.clone());
        Ok(())
    });
    engine.grant_rewards(&effects, &mut paid);
    assert_eq!(paid[4..], ["d", "c"]);
}

#[test]
fn rewards_that_a_merge_brings_are_paid_beside_one_with_no_handler() {
    let list =
        json!([{ "id": "hat", "rewards": [{ "type": "hat" }] }, define_gold_reward("a", json!(3))]);
    let (other_device, (engine, problems)) =
        (create_engine(list.clone()), build_with_problem_log(create_builder(list)));
    let (mut effects, mut total) = (Effects::new(), 0);
    effects.register("gold", |gold: Gold, total: &mut u32| *total += gold.amount);
    engine.unlock("hat");
    engine.grant_rewards(&effects, &mut total);
    other_device.unlock("a");
    engine.merge(other_device.export()).unwrap();
    engine.grant_rewards(&effects, &mut total);
    assert_eq!(total, 3);
    assert_problems(&problems, &["\"hat\", which has no handler"]);
}
