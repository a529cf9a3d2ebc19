//! Devices that get a patch at different times.

use laurels::{SaveData, Value, json};

use super::device::*;
use crate::support::EngineExt;

fn create_count(id: &str, former_ids: &[&str]) -> Value {
    json!([{ "id": id, "formerIds": former_ids, "trigger": { "event": "kill", "count": 10_000 } }])
}

#[test]
fn an_unpatched_devices_play_counts_after_a_move_to_a_stat_or_a_rename() {
    let old = create_count("a", &[]);
    let moved = json!({
        "stats": [{ "id": "kills", "event": "kill" }],
        "achievements": [{ "id": "a", "trigger": { "stat": "kills", "count": 10_000 } }],
    });
    for new in [moved, create_count("b", &["a"])] {
        for (shared_kills, has_seen_patched_save) in
            [(0, false), (0, true), (100, false), (100, true)]
        {
            let (patched, unpatched) = (Device::new(), Device::new());
            patched.launch(&old).play(&vec!["kill"; shared_kills]);
            patched.launch(&old).set_account("store", "me");
            unpatched.sync_save_from(&patched);
            patched.launch(&new).play(&["kill"; 20]);
            if has_seen_patched_save {
                unpatched.sync_save_from(&patched);
            }
            unpatched.launch(&old).play(&["kill"; 500]);
            patched.launch(&new).play(&["kill"; 3]);

            let mut merged = SaveData::from_json(patched.read_save()).unwrap();
            merged.merge(&SaveData::from_json(unpatched.read_save()).unwrap());
            let restored = create_device_builder(&new).restore(merged).build().unwrap();
            patched.sync_save_from(&unpatched);
            let expected = (shared_kills + 523) as f64;
            assert_eq!(
                [patched.launch(&new).get_current("a"), restored.get_current("a")],
                [expected; 2]
            );
            unpatched.sync_save_from(&patched);
            assert_eq!(unpatched.launch(&new).get_current("a"), expected);
        }
    }
}

#[test]
fn a_migration_that_rescales_a_stats_keys_invents_nothing() {
    let list =
        json!({ "stats": [{ "id": "walked", "event": "walk", "amountFrom": "n", "by": "map" }] });
    let walk = |launch: Launch, n: u32| launch.emit("walk", json!({ "map": "cave", "n": n }));
    let launch_patched = |device: &Device| {
        let builder = create_device_builder(&list).migrate(1, |save| {
            for (key, metres) in save.stat_keys("walked") {
                save.set_stat_key("walked", key, metres / 1000.0);
            }
            Ok(())
        });
        device.try_launch(builder).unwrap()
    };
    let (here, there, fresh) = (Device::new(), Device::new(), Device::new());
    walk(here.launch(&list), 1000);
    there.sync_save_from(&here);
    walk(there.launch(&list), 5000);
    walk(launch_patched(&here), 2);
    walk(launch_patched(&fresh), 10);
    for (source, expected) in [(&there, 8.0), (&fresh, 18.0)] {
        here.sync_save_from(source);
        assert_eq!(launch_patched(&here).export().stat_keys("walked"), [(json!("cave"), expected)]);
    }
}
