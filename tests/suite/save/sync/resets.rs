//! A reset removes what it had observed, and nothing else.

use laurels::{Achievements, Value, json, limits};

use super::device::*;
use crate::support::EngineExt;

fn create_list() -> Value {
    json!({
        "stats": [
            { "id": "kills", "event": "kill", "by": "kind" },
            { "id": "record", "event": "kill", "maxOf": "kind" },
            { "id": "gold", "event": "trade", "netOf": "change" },
        ],
        "achievements": [
            { "id": "count", "trigger": { "event": "kill", "count": 10_000 } },
            { "id": "set", "trigger": { "event": "kill", "distinct": "kind", "count": 99 } },
            { "id": "run", "trigger": { "event": "kill", "count": 10_000, "resetOn": { "event": "died" } } },
            { "id": "bounty", "repeat": "always", "trigger": { "event": "kill", "count": 100 } },
        ],
    })
}

fn kill(engine: &Achievements, count: usize, kind: u32) {
    (0..count).for_each(|_| engine.emit("kill", json!({ "kind": kind })));
}

/// Syncs both ways, and returns a launch of the first.
fn converge(here: &Device, there: &Device) -> Launch {
    let (own, other) = (here.read_save(), there.read_save());
    here.write_save(other);
    there.write_save(own);
    let launch = here.launch(&create_list());
    assert_eq!(launch.export(), there.launch(&create_list()).export());
    launch
}

#[test]
fn a_reset_on_a_new_device_leaves_the_play_that_it_never_saw() {
    for own_kills in [0, 5] {
        let (new, old) = (Device::new(), Device::new());
        kill(&old.launch(&create_list()), 900, 1);
        let launch = new.launch(&create_list());
        kill(&launch, own_kills, 9);
        launch.reset_all();
        drop(launch);
        let launch = converge(&new, &old);
        assert_eq!(["count", "set"].map(|id| launch.get_current(id)), [900.0, 1.0]);
        assert_eq!(["kills", "record"].map(|id| launch.stat(id)), [Some(900.0), Some(1.0)]);
        assert_eq!(launch.progress("bounty").unwrap().times, 9);
        assert_eq!(launch.get_current("run"), if own_kills == 0 { 900.0 } else { 0.0 });
    }
}

#[test]
fn a_reset_removes_shared_play_and_leaves_concurrent_play() {
    let (here, there) = (Device::new(), Device::new());
    kill(&here.launch(&create_list()), 250, 5);
    there.sync_save_from(&here);
    kill(&there.launch(&create_list()), 200, 7);
    here.launch(&create_list()).reset_all();
    kill(&here.launch(&create_list()), 3, 1);
    let launch = converge(&here, &there);
    assert_eq!(["count", "set", "bounty"].map(|id| launch.get_current(id)), [203.0, 2.0, 3.0]);
    assert_eq!(launch.export().stat_keys("kills"), [(json!(1), 3.0), (json!(7), 200.0)]);
    assert_eq!(launch.progress("bounty").unwrap().times, 2);
}

#[test]
fn concurrent_resets_remove_shared_play_once() {
    let (here, there) = (Device::new(), Device::new());
    let trade = |engine: &Achievements, change| engine.emit("trade", json!({ "change": change }));
    let launch = here.launch(&create_list());
    kill(&launch, 100, 1);
    trade(&launch, 50);
    drop(launch);
    there.sync_save_from(&here);
    for (device, before, after) in [(&here, 30, 4), (&there, 50, 3)] {
        let launch = device.launch(&create_list());
        kill(&launch, before, 1);
        trade(&launch, -(before as i32));
        launch.reset_all();
        kill(&launch, after, 1);
        trade(&launch, -1);
    }
    let launch = converge(&here, &there);
    assert_eq!((launch.get_current("count"), launch.stat("gold")), (7.0, Some(-2.0)));
}

#[test]
fn what_resets_remember_is_bounded_and_old_keys_still_stay_removed() {
    let list = json!({ "stats": [{ "id": "kills", "event": "kill", "by": "kind" }] });
    let engine = create_device_builder(&list).build().unwrap();
    let (mut first, key_count) = (None, limits::KEYS as u32);
    for round in 0..2 {
        (0..key_count).for_each(|kind| kill(&engine, 1, round * key_count + kind));
        first.get_or_insert_with(|| engine.export());
        engine.reset_stat("kills");
    }
    engine.merge(first.unwrap()).unwrap();
    assert_eq!(engine.stat("kills"), Some(0.0));
    assert!(engine.export().to_json().len() < 1000);
}
