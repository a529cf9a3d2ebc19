//! The handle's calls, and what a UI reads.

use laurels::{Catalog, Definition, Rule, SaveData, json};

use crate::support::*;

#[test]
fn unlock_is_true_once_and_dated_by_the_clock() {
    let clock = Clock::default();
    let engine = create_builder(json!([{ "id": "z" }, { "id": "m" }, { "id": "a" }]))
        .clock(clock.reader())
        .on_error(allow_problems(&["unlock(\"nobody\")"]))
        .build()
        .unwrap();
    for (id, at) in [("m", 70), ("z", 70), ("a", 5)] {
        clock.set(at);
        assert!(engine.unlock(id) && !engine.unlock(id));
        assert_eq!(engine.progress(id).unwrap().unlocked_at, Some(at));
    }
    assert!(
        !engine.unlock("nobody")
            && engine.progress("nobody").is_none()
            && engine.definition("nobody").is_none()
    );
    // Through a `Value` the keys are sorted, and the order must survive that too.
    let save: SaveData = serde_json::from_value(json!(engine.export())).unwrap();
    let reloaded = create_strict_builder().restore(save).build().unwrap();
    assert_eq!([engine.unlocked_ids(), reloaded.unlocked_ids()], [["m", "z", "a"]; 2]);
}

#[test]
fn the_default_clock_is_wall_time_and_is_read_only_when_needed() {
    let engine = create_strict_builder().definitions([Definition::new("a")]).build().unwrap();
    engine.unlock("a");
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    assert!(now.abs_diff(engine.progress("a").unwrap().unlocked_at.unwrap()) < 600_000);

    let readings = SharedLog::new();
    let engine = create_builder(define_counters(&["a"], 3))
        .clock(with!(readings => move || (readings.push(()), 0).1))
        .build()
        .unwrap();
    engine.play(&["a", "a"]);
    assert_eq!(readings.len(), 1, "a launch is dated at its first change");
    engine.play(&["a"]);
    assert_eq!(readings.len(), 2);
}

#[test]
fn the_list_conceals_a_hidden_achievement_until_it_is_unlocked() {
    let engine = create_engine(json!([
        { "id": "open", "title": "Open" },
        { "id": "secret", "title": "T", "description": "D", "icon": "I", "hidden": true, "meta": 5, "trigger": { "event": "e", "count": 2 } },
    ]));
    engine.play(&["e"]);
    let before = engine.snapshot();
    let [open, secret] = Vec::from_iter(before.entries())[..] else { panic!("there are two") };
    assert_eq!((open.title, open.concealed), (Some("Open"), false));
    assert_eq!(
        (secret.concealed, secret.title, secret.description, secret.icon, secret.progress),
        (true, None, None, None, None)
    );

    engine.play(&["e"]);
    let after = engine.snapshot();
    let secret = after.entry("secret").unwrap();
    assert_eq!(
        (secret.title, secret.description, secret.icon, secret.meta),
        (Some("T"), Some("D"), Some("I"), &json!(5))
    );
    assert!(secret.is_unlocked() && !secret.concealed);
    assert_eq!((before.unlocked_count(), after.unlocked_count(), after.total()), (0, 1, 2));
}

#[test]
fn the_fraction_is_one_only_when_unlocked() {
    let engine = create_engine(define_single(json!({ "manual": 1e12 })));
    let fraction_at =
        |value: f64| (engine.advance_to("a", value), engine.progress("a").unwrap().fraction()).1;
    assert_eq!(fraction_at(25e10), 0.25);
    assert!(fraction_at(1e12 - 1.0) < 1.0);
    assert_eq!(fraction_at(2e12), 1.0);
}

#[test]
fn advancing_only_raises_and_only_a_manual_rule() {
    let engine = create_builder(
        json!([{ "id": "a", "trigger": { "manual": 10 } }, { "id": "b", "trigger": { "event": "e" } }]),
    ).on_error(allow_problems(&["advance(\"b\")", "advance(\"nobody\")"])).build().unwrap();
    assert!(
        engine.advance("a", 4)
            && engine.advance_to("a", 2)
            && !engine.advance("b", 1)
            && !engine.advance("nobody", 1)
    );
    [f64::NAN, f64::INFINITY, -3.0]
        .into_iter()
        .for_each(|amount| _ = (engine.advance("a", amount), engine.advance_to("a", amount)));
    assert_eq!((engine.get_current("a"), engine.get_current("b")), (4.0, 0.0));
}

#[test]
fn nothing_is_earned_or_lost_while_suspended() {
    let engine = create_engine(json!([
        { "id": "a", "trigger": { "event": "win", "count": 2, "resetOn": { "event": "loss" } } },
        { "id": "b", "trigger": { "manual": 1 } },
    ]));
    engine.play(&["win"]);
    engine.suspend();
    engine.play(&["loss", "win"]);
    engine.events().batch(|frame| frame.emit("win", &()));
    assert!(engine.is_suspended() && !engine.unlock("b") && !engine.advance("b", 1));
    assert_eq!((engine.get_current("a"), engine.get_current("b")), (1.0, 0.0));
    engine.resume();
    engine.play(&["win"]);
    assert!(engine.is_unlocked("a"));
}

#[test]
fn what_is_reset_can_be_earned_again() {
    let engine = create_engine(json!([
        { "id": "a", "trigger": { "event": "e", "distinct": "k" }, "rewards": [{ "type": "gold" }] },
        { "id": "b" },
        { "id": "both", "trigger": { "unlocked": ["a", "b"] } },
    ]));
    let (announced, _subscription_guard) = record_announcements(&engine);
    engine.emit("e", json!({ "k": 1 }));
    engine.reset("a");
    assert_eq!(
        (engine.get_current("a"), engine.get_current("both"), engine.owed_rewards().len()),
        (0.0, 0.0, 1)
    );
    engine.emit("e", json!({ "k": 1 }));
    engine.unlock("b");
    assert_eq!(announced.take(), ["a", "a", "b", "both"]);
    engine.reset_all();
    assert_eq!((engine.export(), engine.snapshot().unlocked_count()), (SaveData::default(), 0));
}

#[test]
fn a_disposed_engine_can_be_read_but_no_longer_changes() {
    let engine = create_engine(define_counters(&["a"], 2));
    engine.events().batch(|frame| {
        frame.emit("a", &());
        engine.dispose().unwrap();
        frame.emit("a", &());
    });
    engine.play(&["a"]);
    assert!(!engine.unlock("a") && engine.dispose().is_ok());
    assert_eq!(engine.get_current("a"), 1.0);
}

#[test]
fn players_who_share_a_catalog_share_nothing_else() {
    let catalog = Catalog::new(parse_definitions(define_counters(&["a"], 1))).unwrap();
    let [one, two] = [(); 2].map(|()| create_strict_builder().catalog(&catalog).build().unwrap());
    one.register_achievements([Definition::new("own").trigger(Rule::event("a"))]).unwrap();
    one.play(&["a"]);
    assert_eq!((one.unlocked_ids().len(), two.unlocked_ids().len()), (2, 0));
    two.play(&["a"]);
    assert_eq!((two.unlocked_ids(), catalog.definitions().len()), (vec!["a".to_owned()], 1));
}

#[test]
fn an_adopted_unlock_is_neither_paid_nor_announced_but_counts_for_a_platinum() {
    let engine = create_engine(
        json!([{ "id": "a", "rewards": [{ "type": "gold" }] }, { "id": "all", "trigger": { "unlocked": ["a"] } }]),
    );
    let (announced, _subscription_guard) = record_announcements(&engine);
    assert!(
        engine.adopt(["a"]) && !engine.adopt(["a", "nobody"]) && engine.snapshot().is_imported("a")
    );
    assert_eq!((announced.take(), engine.owed_rewards()), (vec!["all".to_owned()], vec![]));
}
