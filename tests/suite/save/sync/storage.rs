//! What a launch finds in its directory after a sync or a crash.

use std::fs;

use laurels::{MemoryStorage, Persist, SaveData, Value, json};

use super::device::*;
use crate::error_hook::allow_problems;
use crate::support::{EngineExt, assert_mentions, create_builder};

fn create_list() -> Value {
    json!({
        "stats": [{ "id": "kills", "event": "kill" }],
        "achievements": [
            { "id": "slayer", "trigger": { "stat": "kills", "count": 100_000 } },
            { "id": "here" },
            { "id": "there" },
        ],
    })
}

fn play_kills(device: &Device, count: usize) -> Launch {
    let launch = device.launch(&create_list());
    launch.play(&vec!["kill"; count]);
    launch
}

fn read_state(device: &Device) -> (f64, Vec<String>) {
    let launch = device.launch(&create_list());
    let mut unlocked = launch.unlocked_ids();
    unlocked.sort();
    (launch.stat("kills").unwrap(), unlocked)
}

const SYNCS: [fn(&Device, &Device); 3] = [
    Device::sync_save_from,
    |target, source| target.sync_directory_from(source, false),
    |target, source| target.sync_directory_from(source, true),
];

#[test]
fn a_sync_between_launches_loses_no_play() {
    for sync in SYNCS {
        let (here, there) = (Device::new(), Device::new());
        play_kills(&here, 100);
        sync(&there, &here);
        play_kills(&here, 30).unlock("here");
        play_kills(&there, 50);
        sync(&here, &there);
        assert_eq!(read_state(&here), (180.0, vec!["here".to_owned()]));
        sync(&there, &here);
        assert_eq!(read_state(&there), read_state(&here));
    }
}

#[test]
fn a_stale_copy_of_the_devices_own_files_changes_nothing() {
    for sync in SYNCS {
        let (here, cloud) = (Device::new(), Device::new());
        play_kills(&here, 100);
        sync(&cloud, &here);
        play_kills(&here, 30).unlock("here");
        sync(&here, &cloud);
        play_kills(&here, 1);
        assert_eq!(read_state(&here), (131.0, vec!["here".to_owned()]));
    }
}

#[test]
fn any_number_of_launches_on_two_devices_adds_up_whether_they_exit_or_crash() {
    let (here, there) = (Device::new(), Device::new());
    play_kills(&here, 100);
    there.sync_directory_from(&here, false);
    for _ in 0..60 {
        play_kills(&here, 1);
        let crashing = play_kills(&there, 2);
        crashing.flush().unwrap();
        crashing.kill();
    }
    here.sync_save_from(&there);
    assert_eq!(read_state(&here).0, 280.0);
}

#[test]
fn a_crash_and_then_a_sync_keep_both_unlocks() {
    for (sync, launch_count) in SYNCS.into_iter().flat_map(|sync| [(sync, 1), (sync, 5)]) {
        let (here, there) = (Device::new(), Device::new());
        play_kills(&here, 100);
        sync(&there, &here);
        let crashing = play_kills(&here, 30);
        crashing.unlock("here");
        crashing.kill();
        for _ in 0..launch_count {
            play_kills(&there, 50 / launch_count).unlock("there");
        }
        sync(&here, &there);
        assert_eq!(read_state(&here), (180.0, vec!["here".to_owned(), "there".to_owned()]));
    }
}

#[test]
fn the_logs_of_two_crashed_devices_do_not_overwrite_each_other() {
    let (here, there) = (Device::new(), Device::new());
    play_kills(&here, 1);
    there.sync_save_from(&here);
    for (device, id) in [(&here, "here"), (&there, "there")] {
        let crashing = play_kills(device, 10);
        crashing.unlock(id);
        crashing.kill();
    }
    here.sync_directory_from(&there, false);
    assert_eq!(read_state(&here), (21.0, vec!["here".to_owned(), "there".to_owned()]));
}

#[test]
fn a_crash_just_after_an_unlock_keeps_what_led_to_it_and_what_follows() {
    let list = json!([
        { "id": "tier-{n}", "trigger": { "event": "kill", "count": "{n}" }, "tiers": [{ "n": 10 }, { "n": 99 }] },
        { "id": "collector", "trigger": { "event": "achievement:unlocked", "count": 50 } },
    ]);
    // With one write left, the process dies between logging the unlock and counting its announcement.
    for remaining_writes in [1, 2] {
        let device = Device::new();
        let crashing = device.launch(&list);
        crashing.activity.lock().unwrap().remaining_writes = remaining_writes;
        crashing.play(&["kill"; 10]);
        crashing.kill();
        for _ in 0..2 {
            let launch = device.launch(&list);
            let _silent = launch.on_unlock(|unlocked| panic!("{unlocked:?} is announced again"));
            launch.pump();
            assert_eq!(["tier-99", "collector"].map(|id| launch.get_current(id)), [10.0, 1.0]);
        }
    }
}

#[test]
fn an_unlock_does_not_log_a_rule_with_many_keys_unless_it_has_a_guard() {
    let rule = json!({ "event": "kill", "by": "kind", "count": 99 });
    let mut guarded = rule.clone();
    guarded["resetOn"] = json!({ "event": "died" });
    let list = json!([
        { "id": "plain", "trigger": rule }, { "id": "guarded", "trigger": guarded }, { "id": "secret" },
    ]);
    let device = Device::new();
    let crashing = device.launch(&list);
    let kill_each_kind = |launch: &Launch| {
        (0..300).for_each(|kind| launch.emit("kill", json!({ "kind": kind })));
    };
    kill_each_kind(&crashing);
    crashing.flush().unwrap();
    kill_each_kind(&crashing);
    crashing.unlock("secret");
    crashing.kill();

    let launch = device.launch(&list);
    kill_each_kind(&launch);
    assert!(launch.is_unlocked("secret"));
    assert_eq!(["plain", "guarded"].map(|id| launch.get_current(id)), [2.0, 3.0]);
}

#[test]
fn an_import_or_a_change_of_account_that_a_crash_interrupts_still_replaces_the_state() {
    let (device, friend) = (Device::new(), Device::new());
    play_kills(&device, 100).set_account("store", "first");
    let crashing = device.launch(&create_list());
    crashing.import(play_kills(&friend, 7).export()).unwrap();
    crashing.set_account("store", "second");
    crashing.kill();
    assert_eq!(read_state(&device).0, 7.0);
    assert_eq!(device.launch(&create_list()).snapshot().account("store"), Some("second"));
}

#[test]
fn play_is_kept_beside_a_newer_versions_save_and_merged_after_the_update() {
    let build = |version| {
        create_device_builder(&create_list())
            .version(version)
            .on_error(allow_problems(&[SUPPRESSED, "game version 2"]))
    };
    let (here, there) = (Device::new(), Device::new());
    here.try_launch(build(1)).unwrap().play(&["kill"; 100]);
    there.sync_save_from(&here);
    there.try_launch(build(2)).unwrap().play(&["kill"; 50]);

    let outdated = here.try_launch(build(1)).unwrap();
    here.sync_save_from(&there);
    outdated.play(&["kill"; 20]);
    assert_mentions(outdated.flush().unwrap_err(), &["game version 2"]);
    outdated.play(&["kill"; 10]);
    drop(outdated);
    assert_eq!(here.read_save(), there.read_save());
    assert_eq!(here.try_launch(build(2)).unwrap().stat("kills"), Some(180.0));
}

#[test]
fn a_storage_without_local_copies_keeps_that_play_too() {
    let storage = MemoryStorage::new();
    let launch = |version| {
        let builder =
            create_device_builder(&create_list()).on_error(allow_problems(&["game version 2"]));
        builder.persist(Persist::new(storage.clone()).version(version)).build().unwrap()
    };
    launch(1).play(&["kill"; 100]);
    let outdated = [launch(1), launch(1)];
    launch(2).play(&["kill"; 50]);
    for engine in outdated {
        engine.play(&["kill"; 15]);
    }
    assert_eq!(launch(2).stat("kills"), Some(180.0));

    // Once it is merged, it does not come back.
    launch(2)
        .import(SaveData::from_json(r#"{"state":{"progress":{},"unlocked":{"here":1}}}"#).unwrap())
        .unwrap();
    assert_eq!(launch(2).stat("kills"), Some(0.0));
}

#[test]
fn another_accounts_save_is_neither_mixed_in_nor_overwritten() {
    let (here, there) = (Device::new(), Device::new());
    play_kills(&here, 100).set_account("store", "me");
    play_kills(&there, 7).set_account("store", "sibling");
    let own_save = here.read_save();
    let problems = crate::support::SharedLog::new();
    let launch = || {
        let problems = problems.clone();
        let hook = move |problem: &laurels::Problem| problems.push(problem.to_string());
        here.try_launch(create_device_builder(&create_list()).on_error(hook)).unwrap()
    };

    let interrupted = launch();
    here.sync_save_from(&there);
    interrupted.play(&["kill"; 30]);
    assert_mentions(interrupted.flush().unwrap_err(), &["another account"]);
    drop(interrupted);
    assert_eq!(here.read_save(), there.read_save());

    problems.take();
    let sibling = launch();
    sibling.play(&["kill"]);
    assert_eq!(sibling.stat("kills"), Some(8.0));
    drop(sibling);
    assert_mentions(problems.take().concat(), &["another account's play", ".copy"]);
    here.write_save(own_save);
    assert_eq!(launch().stat("kills"), Some(130.0));
}

#[test]
fn deleting_the_save_starts_over_and_later_play_still_adds_up() {
    let (here, there) = (Device::new(), Device::new());
    play_kills(&here, 100).unlock("here");
    there.sync_save_from(&here);
    fs::remove_file(here.get_save_path()).unwrap();
    let builder =
        create_device_builder(&create_list()).on_error(allow_problems(&["the save is missing"]));
    here.try_launch(builder).unwrap().play(&["kill"; 5]);
    assert_eq!(read_state(&here), (5.0, vec![]));
    here.sync_save_from(&there);
    assert_eq!(read_state(&here).0, 105.0);
}

#[test]
fn an_edit_of_the_save_is_not_undone_by_the_local_copy() {
    let device = Device::new();
    play_kills(&device, 100).unlock("here");
    let mut save = SaveData::from_json(device.read_save()).unwrap();
    save.set_stat("kills", 3.0);
    save.remove("here");
    device.write_save(save.to_json());
    play_kills(&device, 1);
    assert_eq!(read_state(&device), (4.0, vec![]));
}

#[test]
fn a_save_with_many_keys_does_not_grow_with_its_launches() {
    let list = json!({ "stats": [{ "id": "kills", "event": "kill", "by": "kind" }] });
    let play = |engine: &laurels::Achievements| {
        (0..500).for_each(|kind| engine.emit("kill", json!({ "kind": format!("enemy-{kind}") })));
    };
    let device = Device::new();
    let sizes = Vec::from_iter((0..40).map(|_| {
        play(&device.launch(&list));
        device.read_save().len()
    }));
    assert!(sizes[39] * 10 <= sizes[0] * 11, "{sizes:?}");

    // With no storage, the totals of the last launches are kept apart.
    let mut save = SaveData::default();
    for launch_number in 0..20 {
        let engine = create_builder(list.clone())
            .clock(move || launch_number)
            .restore(save)
            .build()
            .unwrap();
        play(&engine);
        save = export_through_json(&engine);
    }
    assert!(save.to_json().len() <= 2 * sizes[0]);
}
