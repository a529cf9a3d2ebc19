//! A reset achievement stays locked until it is earned again, also if its trigger is a state rule.

use laurels::{Achievements, SaveData, Value, json};

use crate::support::{EngineExt, create_builder, create_engine};

fn relaunch(engine: &Achievements, list: &Value) -> Achievements {
    let save = SaveData::from_json(engine.export().to_json()).unwrap();
    create_builder(list.clone()).clock(|| 1).restore(save).build().unwrap()
}

fn create_family(trigger: Value) -> Value {
    json!([{ "id": "tier-{n}", "trigger": trigger, "rewards": [{ "type": "gold" }],
        "tiers": [{ "n": 2 }, { "n": 4 }, { "n": 9 }] }])
}

fn catch_fish(engine: &Achievements, numbers: std::ops::Range<u32>) {
    numbers.for_each(|number| engine.emit("fish", json!({ "n": number })));
}

#[test]
fn resetting_every_tier_starts_the_family_from_0() {
    for measure in [None, Some("distinct"), Some("maxOf")] {
        let mut trigger = json!({ "event": "fish", "count": "{n}" });
        if let Some(measure) = measure {
            trigger[measure] = json!("n");
        }
        let list = create_family(trigger);
        let engine = create_engine(list.clone());
        catch_fish(&engine, 1..6);
        let before = engine.export();
        ["tier-2", "tier-4", "tier-9"].iter().for_each(|id| engine.reset(id));
        engine.merge(before).unwrap();
        for engine in [relaunch(&engine, &list), engine] {
            catch_fish(&engine, 1..2);
            assert_eq!(
                (engine.stat("tier-{n}"), engine.unlocked_ids().len()),
                (Some(1.0), 0),
                "{measure:?}"
            );
            catch_fish(&engine, 2..3);
            assert_eq!(
                (engine.unlocked_ids(), engine.owed_rewards().len()),
                (vec!["tier-2".to_owned()], 3)
            );
        }
    }
}

#[test]
fn one_reset_tier_counts_again_from_the_reset_and_leaves_the_others() {
    let list = create_family(json!({ "event": "fish", "count": "{n}" }));
    let engine = create_engine(list.clone());
    catch_fish(&engine, 0..5);
    let before = engine.export();
    engine.reset("tier-4");
    catch_fish(&engine, 0..1);
    let engine = relaunch(&engine, &list);
    engine.merge(before).unwrap();
    catch_fish(&engine, 0..2);
    assert_eq!(["tier-4", "tier-9"].map(|id| engine.get_current(id)), [3.0, 8.0]);
    assert_eq!(engine.unlocked_ids(), ["tier-2"]);
    catch_fish(&engine, 0..1);
    assert_eq!(engine.snapshot().unlocked_count(), 3);
}

#[test]
fn any_other_state_rule_waits_until_it_has_stopped_holding_or_has_a_new_record() {
    let list = json!({
        "stats": [
            { "id": "towns", "event": "change", "netOf": "n" },
            { "id": "fastest", "event": "race", "minOf": "n" },
        ],
        "achievements": [
            { "id": "a", "points": 5 },
            { "id": "b", "points": 5 },
            { "id": "hold", "trigger": { "stat": "towns", "count": 2 } },
            { "id": "both", "trigger": { "all": [{ "stat": "towns" }, { "unlocked": ["a"] }] } },
            { "id": "listed", "trigger": { "unlocked": ["a", "b"], "count": 1 } },
            { "id": "rich", "trigger": { "points": 5 } },
            { "id": "swift", "trigger": { "stat": "fastest", "atMost": 60 } },
        ],
    });
    let ids = ["hold", "both", "listed", "rich", "swift"];
    let send = |engine: &Achievements, event, n: i32| engine.emit(event, json!({ "n": n }));
    let engine = create_engine(list.clone());
    engine.unlock("a");
    send(&engine, "change", 2);
    send(&engine, "race", 50);
    ids.iter().for_each(|id| engine.reset(id));
    for engine in [relaunch(&engine, &list), engine] {
        engine.unlock("b");
        send(&engine, "change", 1);
        send(&engine, "race", 55);
        assert_eq!(engine.unlocked_ids(), ["a", "b"]);
        assert_eq!(ids.map(|id| engine.get_current(id)), [0.0; 5]);

        ["a", "b"].iter().for_each(|id| engine.reset(id));
        engine.unlock("a");
        [-2, 1].into_iter().for_each(|change| send(&engine, "change", change));
        send(&engine, "race", 45);
        assert_eq!(ids.map(|id| engine.is_unlocked(id)), [true; 5]);
    }
}
