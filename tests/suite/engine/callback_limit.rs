//! Unbounded callback recursion stops at the limit, and long finite chains do not.

use laurels::{Achievements, Definition, Effects, MemoryStorage, Persist, SaveData, Unlocked};
use laurels::{json, limits};

use crate::support::{
    EngineExt, SharedLog, assert_mentions, assert_problems, build_with_problem_log, create_builder,
    define_counters, with,
};

/// Starts an unbounded recursion, and asserts that it is reported and that the engine still counts
/// and saves.
fn assert_survives_recursion(
    start: impl FnOnce(&Achievements) -> laurels::Subscription,
    words: &[&str],
) {
    let storage = MemoryStorage::new();
    let builder = create_builder(define_counters(&["e", "other"], 1 << 40));
    let (engine, problems) = build_with_problem_log(builder.persist(Persist::new(storage.clone())));
    let subscription = start(&engine);
    engine.play(&["e"]);
    drop(subscription);
    let [problem] = &problems.take()[..] else { panic!("one problem is reported") };
    assert_mentions(problem, words);

    engine.play(&["other"]);
    engine.flush().unwrap();
    let saved = SaveData::from_json(storage.get("overworld:achievements").unwrap()).unwrap();
    assert_eq!((saved.progress("e"), saved.progress("other")), (engine.get_current("e"), 1.0));
}

#[test]
fn a_listener_that_emits_its_own_event_twice_hits_the_limit() {
    let listen = |engine: &Achievements| {
        engine.events().on_named("e", with!(engine => move |_| engine.play(&["e", "e"])))
    };
    assert_survives_recursion(listen, &["listeners of \"e\"", "cut off"]);
}

#[test]
fn a_subscriber_that_emits_hits_the_limit() {
    let subscribe = |engine: &Achievements| {
        engine.store().subscribe(with!(engine => move |_, _| engine.play(&["e"])))
    };
    assert_survives_recursion(subscribe, &["subscribers", "cut off"]);
}

#[test]
fn a_reward_that_earns_itself_twice_hits_the_limit_and_each_announcement_is_paid() {
    let (handle, paid) = (SharedLog::<laurels::WeakAchievements>::new(), SharedLog::new());
    let mut effects = Effects::new();
    effects.register(
        "gold",
        with!(handle, paid => move |(), (): &mut ()| {
            let weak = handle.take().remove(0);
            let engine = weak.upgrade().unwrap();
            handle.push(weak);
            paid.push(());
            for _ in 0..2 {
                engine.reset("a");
                engine.unlock("a");
            }
        }),
    );
    let list = json!([{ "id": "a", "rewards": [{ "type": "gold" }] }]);
    let (engine, problems) = build_with_problem_log(create_builder(list).effects(effects, ()));
    let (announced, _subscription_guard) = crate::support::record_announcements(&engine);
    handle.push(engine.downgrade());
    engine.unlock("a");
    assert_eq!((announced.len(), engine.owed_rewards().len()), (paid.len(), 0));
    assert_problems(&problems, &["kept causing one another"]);
}

#[test]
fn a_chain_of_100_000_unlocks_does_not_hit_the_limit() {
    let chain = (0..100_000).map(|link| Definition::new(link.to_string()));
    let (engine, problems) = build_with_problem_log(Achievements::builder().definitions(chain));
    let _chained = engine.on_unlock(with!(engine => move |unlocked| {
        let next = unlocked.achievement_id.parse::<u32>().unwrap() + 1;
        engine.unlock(&next.min(99_999).to_string());
    }));
    engine.unlock("0");
    assert_eq!((engine.unlocked_ids().len(), problems.len()), (100_000, 0));
}

#[test]
fn an_unlock_at_or_after_the_listener_depth_limit_is_announced() {
    let list = json!([{ "id": "at-limit" }, { "id": "after-limit" }]);
    let (engine, problems) = build_with_problem_log(create_builder(list));
    let (announced, _subscription_guard) = crate::support::record_announcements(&engine);
    let mut reader = engine.events().reader::<Unlocked>();
    let calls = SharedLog::new();
    let _recursing = engine.events().on_named(
        "e",
        with!(engine => move |_| {
            calls.push(());
            if calls.len() == limits::LISTENER_DEPTH {
                engine.unlock("at-limit");
            }
            engine.play(&["e"]);
            engine.unlock("after-limit");
        }),
    );
    engine.play(&["e"]);
    let expected = ["at-limit", "after-limit"];
    assert_eq!(announced.take(), expected);
    assert_eq!(Vec::from_iter(reader.read().map(|unlocked| unlocked.achievement_id)), expected);
    let [problem] = &problems.take()[..] else { panic!("expected one problem") };
    assert_mentions(problem, &["listeners of \"e\""]);
}

#[test]
fn calls_that_return_a_result_fail_after_the_callback_chain_limit() {
    let (engine, problems) =
        build_with_problem_log(create_builder(define_counters(&["e"], 1 << 40)));
    let results = SharedLog::new();
    let subscription = engine.store().subscribe(with!(engine, results => move |next, _| {
        engine.play(&["e"]);
        if engine.progress("e") != next.progress("e") {
            return;
        }
        let added = || [Definition::new("added")];
        for result in [engine.register_achievements(added()), engine.replace_achievements(added())] {
            results.push(result.map_err(|error| error.to_string()));
        }
        for load in [Achievements::import, Achievements::merge, Achievements::restore_slot] {
            results.push(load(&engine, engine.export()).map_err(|error| error.to_string()));
        }
    }));
    engine.play(&["e"]);
    drop(subscription);
    let results = results.take();
    assert_eq!(results.len(), 5);
    for result in results {
        assert_mentions(result.unwrap_err(), &["recursion limit"]);
    }
    let [problem] = &problems.take()[..] else { panic!("expected one problem") };
    assert_mentions(problem, &["subscribers"]);

    assert!(engine.definition("added").is_none());
    engine.register_achievements([Definition::new("added")]).unwrap();
    assert!(engine.unlock("added"));
}
