//! Whose play a platform is sent, through guests, slots, formulas and shared saves.

use std::path::Path;

use laurels::{FileStorage, SaveData};

use super::store::*;
use super::*;

#[test]
fn guest_unlock_that_needs_the_owners_progress_is_not_sent_to_the_guest() {
    let definitions = define_slayers();
    let (owner, guest) = (Store::with_every_name("owner"), Store::with_every_name("guest"));
    let engine = launch_new_game(&definitions);
    emit_events(&engine, "kill", 99);
    drop(owner.connect(&engine));
    let shared = launch_game(&definitions, &engine.export());
    let sync = guest.connect(&shared);
    emit_events(&shared, "kill", 1);
    drop(sync);

    let engine = launch_game(&definitions, &create_owned_save(&definitions, "guest"));
    engine.merge(shared.export()).unwrap();
    drop(guest.connect(&engine));
    assert!(!guest.is_unlocked("slayer-100"));
}

#[test]
fn guest_state_ends_when_the_owner_signs_in() {
    let (definitions, owner) = (define_slayers(), Store::with_every_name("owner"));
    let engine = launch_game(&definitions, &create_owned_save(&definitions, "owner"));
    drop(Store::with_every_name("guest").connect(&engine));
    let sync = owner.connect(&engine);
    emit_events(&engine, "kill", 100);
    drop(sync);
    assert!(owner.is_unlocked("slayer-100"));
}

#[test]
fn guest_mark_is_cleared_by_reset_on() {
    let definitions = json!([{ "id": "sprint", "trigger": {
        "sequence": [{ "event": "start" }, { "event": "line", "count": 40 }],
        "resetOn": { "event": "start" } } }]);
    let engine = launch_game(&definitions, &create_owned_save(&definitions, "owner"));
    let sync = Store::with_every_name("guest").connect(&engine);
    emit_events(&engine, "start", 1);
    drop(sync);
    let (owner, engine) =
        (Store::with_every_name("owner"), launch_game(&definitions, &engine.export()));
    emit_events(&engine, "start", 1);
    emit_events(&engine, "line", 40);
    drop(owner.connect(&engine));
    assert_eq!((engine.is_unlocked("sprint"), owner.is_unlocked("sprint")), (true, true));
}

#[test]
fn guest_repeats_before_sign_in_are_not_sent_to_the_owner() {
    let definitions = json!([{ "id": "again", "repeat": "always", "trigger": { "event": "win" } }]);
    let engine = launch_game(&definitions, &create_owned_save(&definitions, "owner"));
    let mut sync = PlatformSync::new(&engine, Store::with_every_name("guest"));
    emit_events(&engine, "win", 2);
    sync.update_at(Duration::ZERO);
    let owner = Store::with_every_name("owner");
    drop(owner.connect(&launch_game(&definitions, &engine.export())));
    assert!(!owner.is_unlocked("again"));
}

#[test]
fn guest_progress_on_a_lower_key_before_sign_in_is_marked() {
    let definitions =
        json!([{ "id": "hunter", "trigger": { "event": "kill", "by": "kind", "count": 10 } }]);
    let kill = |engine: &Achievements, kind: &str, count| {
        (0..count).for_each(|_| engine.events().emit("kill", &json!({ "kind": kind })));
    };
    let engine = launch_game(&definitions, &create_owned_save(&definitions, "owner"));
    kill(&engine, "bat", 9);
    let engine = launch_game(&definitions, &engine.export());
    let mut sync = PlatformSync::new(&engine, Store::with_every_name("guest"));
    kill(&engine, "rat", 9);
    sync.update_at(Duration::ZERO);
    let (owner, engine) =
        (Store::with_every_name("owner"), launch_game(&definitions, &engine.export()));
    kill(&engine, "rat", 1);
    drop(owner.connect(&engine));
    assert!(!owner.is_unlocked("hunter"));
}

#[test]
fn debug_stat_does_not_reach_a_platform_through_a_formula() {
    let definitions = json!({
        "stats": [{ "id": "gold", "event": "coin" },
            { "id": "richest", "event": "day", "maxOf": "stat:gold", "platformName": "RICHEST" }],
        "achievements": [{ "id": "rich", "trigger": { "event": "day", "filter": { "stat:gold": { "gte": 1000 } } } }] });
    let (platform, engine) = (Store::with_every_name("me"), launch_new_game(&definitions));
    let sync = platform.connect(&engine);
    assert!(engine.set_stat("gold", 9999));
    engine.events().emit("day", &json!({}));
    drop(sync);
    let richest = platform.lock().stats.get("RICHEST").copied();
    assert_eq!((richest, platform.is_unlocked("rich")), (None, false));
}

#[test]
fn debug_progress_of_a_set_replaces_its_earlier_members() {
    let definitions =
        json!([{ "id": "tour", "trigger": { "event": "visit", "distinct": "town", "count": 5 } }]);
    let engine = launch_new_game(&definitions);
    (0..3).for_each(|town| engine.emit("visit", json!({ "town": town })));
    let earlier = engine.export();
    assert!(engine.set_progress("tour", 4));
    engine.merge(earlier).unwrap();
    assert_eq!(engine.get_current("tour"), 4.0);
}

#[test]
fn account_keeps_its_shared_save_when_its_own_key_arrives() {
    let definitions = define_slayers();
    let [first_pc, second_pc] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let launch = |path: &Path, account| {
        let persist = Persist::new(FileStorage::new(path)).account("store", account);
        prepare_builder(&definitions).persist(persist).build().unwrap()
    };
    drop(launch(first_pc.path(), "a"));
    emit_events(&launch(first_pc.path(), "b"), "kill", 10);
    emit_events(&launch(second_pc.path(), "b"), "kill", 50);
    // The cloud sync copies the account's file from the first PC.
    let [source, destination] = [&first_pc, &second_pc]
        .map(|pc| FileStorage::new(pc.path()).path("overworld:achievements.store-b"));
    std::fs::copy(source, destination).unwrap();
    assert_eq!(get_kills(&launch(second_pc.path(), "b")), 60.0);
}

#[test]
fn the_account_is_in_the_save_as_soon_as_the_engine_is_built() {
    let storage = MemoryStorage::new();
    let persist = Persist::new(storage.clone()).account("store", "a");
    let _engine = prepare_builder(&define_slayers()).persist(persist).build().unwrap();
    assert_mentions(
        String::from_utf8(storage.get("overworld:achievements").unwrap()).unwrap(),
        &[r#""accounts":{"store":"a"}"#],
    );
}

#[test]
fn slot_of_another_account_is_withheld() {
    let definitions =
        json!([{ "id": "walk", "scope": "slot", "trigger": { "event": "step", "count": 100 } }]);
    let other = launch_game(&definitions, &create_owned_save(&definitions, "other"));
    emit_events(&other, "step", 99);
    let (platform, engine) = (Store::with_every_name("me"), launch_new_game(&definitions));
    let sync = platform.connect(&engine);
    engine.restore_slot(other.export_slot()).unwrap();
    emit_events(&engine, "step", 1);
    drop(sync);
    assert!(!platform.is_unlocked("walk"));
}

#[test]
fn own_save_with_two_platforms_is_no_import_before_sign_in() {
    let definitions = define_slayers();
    let other_device = launch_game(&definitions, &create_owned_save(&definitions, "me"));
    other_device.set_account("epic", "me-on-epic");
    emit_events(&other_device, "kill", 1);
    let (platform, engine) = (Store::with_every_name("me"), launch_new_game(&definitions));
    engine.merge(other_device.export()).unwrap();
    emit_events(&engine, "kill", 99);
    drop(platform.connect(&engine));
    assert!(platform.is_unlocked("slayer-100"));
}

#[test]
fn unlock_owner_merge_is_idempotent_through_json() {
    let definitions = json!([{ "id": "first" }]);
    let [a, b] = ["a", "b"].map(|guest| {
        let engine = launch_game(&definitions, &create_owned_save(&definitions, "owner"));
        let _sync = Store::with_every_name(guest).connect(&engine);
        engine.unlock("first");
        engine.export()
    });
    let mut merged = a.clone();
    merged.merge(&b);
    let mut reloaded = SaveData::from_json(merged.to_json()).unwrap();
    reloaded.merge(&a);
    assert_eq!(reloaded.to_json(), merged.to_json());
}

#[test]
fn names_callback_receives_only_current_ids() {
    let engine = launch_new_game(&json!([{ "id": "new-name", "formerIds": ["old-name"] }]));
    let table = BTreeMap::from([("new-name", "ACH_1")]);
    let mut sync = PlatformSync::new(&engine, Store::with_every_name("me"))
        .names(move |definition| Some(table[definition.id.as_str()].to_owned()));
    engine.unlock("new-name");
    sync.update_at(Duration::ZERO);
    assert!(sync.platform().is_unlocked("ACH_1"));
}

#[test]
fn a_second_account_is_a_guest_in_a_storage_with_one_file() {
    let (definitions, directory) = (define_slayers(), tempfile::tempdir().unwrap());
    for (account, is_imported) in [("a", false), ("b", true)] {
        let persist = Persist::new(FileStorage::at(directory.path().join("save.json")))
            .account("store", account);
        let engine = prepare_builder(&definitions).persist(persist).build().unwrap();
        emit_events(&engine, "kill", 1);
        assert_eq!(engine.snapshot().is_stat_imported("slayer-{n}"), is_imported);
    }
}
