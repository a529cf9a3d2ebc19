//! Time limits and rewards that belong to one of the game's save slots.

use laurels::{Achievements, Effects, SaveData, json};

use crate::support::{Clock, EngineExt, create_builder, create_engine, parse_definitions};

const MINUTE: u64 = 60_000;

fn quicksave(engine: &Achievements) -> SaveData {
    SaveData::from_json(engine.export_slot().to_json()).unwrap()
}

/// The types of the rewards that it paid.
fn pay(engine: &Achievements) -> Vec<String> {
    let (mut effects, mut paid) = (Effects::<Vec<String>>::new(), Vec::new());
    effects.fallback(|owed, paid| {
        paid.push(owed.reward.kind.clone());
        Ok(())
    });
    engine.grant_rewards(&effects, &mut paid);
    paid
}

#[test]
fn a_slots_deadline_stands_still_while_another_slot_is_played() {
    let deadline =
        json!({ "sequence": [{ "event": "start" }, { "event": "end" }], "within": 10 * MINUTE });
    let (list, clock) =
        (json!([{ "id": "a", "scope": "slot", "trigger": deadline }]), Clock::default());
    let engine = create_builder(list).clock(clock.reader()).build().unwrap();
    engine.play(&["start"]);
    clock.set(100_000);
    let slot = quicksave(&engine);
    engine.restore_slot(SaveData::default()).unwrap();
    clock.set(80 * MINUTE);
    engine.restore_slot(slot).unwrap();
    assert_eq!(engine.detail("a").unwrap().time_left, Some(10 * MINUTE - 100_000));
    engine.play(&["end"]);
    assert!(engine.is_unlocked("a"));
}

#[test]
fn a_slot_scoped_reward_is_owed_to_any_slot_that_has_not_had_it() {
    let rewards = json!([{ "type": "title" }, { "type": "gold", "scope": "slot" }]);
    let engine = create_engine(json!([{ "id": "a", "rewards": rewards }]));
    let before = quicksave(&engine);
    engine.unlock("a");
    let unpaid = quicksave(&engine);
    assert_eq!(pay(&engine), ["title", "gold"]);
    let paid = quicksave(&engine);
    for (slot, expected) in [(&before, 1), (&unpaid, 1), (&paid, 0), (&SaveData::default(), 1)] {
        engine.restore_slot(slot.clone()).unwrap();
        assert_eq!(pay(&engine), vec!["gold"; expected]);
    }
    engine.restore_slot(before).unwrap();
    engine.restore_slot(paid).unwrap();
    assert!(pay(&engine).is_empty(), "what another slot was owed is not this one's");
}

#[test]
fn a_slot_is_owed_each_completion_that_it_missed() {
    for repeat in ["always", "daily"] {
        let rewards = json!([{ "type": "gold", "scope": "slot" }]);
        let list = json!([{ "id": "a", "repeat": repeat, "trigger": { "event": "e" }, "rewards": rewards }]);
        let clock = Clock::default();
        let engine = create_builder(list).clock(clock.reader()).build().unwrap();
        let play_on = |day: u64| {
            clock.set(day * 24 * 60 * MINUTE);
            engine.play(&["e"]);
            pay(&engine);
        };
        play_on(1);
        let slot = quicksave(&engine);
        play_on(2);
        play_on(3);
        engine.restore_slot(slot).unwrap();
        assert_eq!(pay(&engine).len(), 2, "{repeat}");
    }
}

#[test]
fn a_quickload_pays_each_slot_once_also_before_its_definitions_are_registered() {
    let rewards = json!([{ "type": "gold", "scope": "slot" }]);
    let bounty = json!({ "id": "a", "scope": "slot", "repeat": "always", "rewards": rewards,
        "trigger": { "event": "kill", "count": 10 } });
    let once = json!({ "id": "a", "scope": "slot", "rewards": rewards, "trigger": { "event": "kill", "count": 10 } });
    for (definition, is_registered_late) in
        [(&bounty, false), (&bounty, true), (&once, false), (&once, true)]
    {
        let list = json!([definition]);
        let mut engine = create_engine(list.clone());
        engine.play(&["kill"; 9]);
        let slot = quicksave(&engine);
        for quickload_number in 0..5 {
            if is_registered_late {
                engine = create_builder(json!([])).restore(engine.export()).build().unwrap();
            }
            engine.restore_slot(slot.clone()).unwrap();
            engine.register_achievements(parse_definitions(list.clone())).unwrap();
            engine.play(&["kill"]);
            // A reward that one playthrough has left unpaid is not the next one's.
            if quickload_number != 2 {
                assert_eq!(pay(&engine), ["gold"], "{definition}, {is_registered_late}");
            }
        }
    }
}
