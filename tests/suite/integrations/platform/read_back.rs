//! Reading stats back from a platform, and counting that play once.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::store::*;
use super::*;

#[test]
fn credit_keeps_concurrent_play_after_a_reinstall() {
    let (definitions, platform) = (define_slayers(), create_platform_with_90_kills());
    let engine = launch_new_game(&definitions);
    drop(platform.connect(&engine));
    let shared = engine.export();
    let [mut laptop, desktop] = [50, 30].map(|count| {
        let engine = launch_game(&definitions, &shared);
        emit_events(&engine, "kill", count);
        engine.export()
    });
    laptop.merge(&desktop);
    assert_eq!(laptop.stat("slayer-{n}"), Some(170.0));
}

#[test]
fn read_back_runs_after_an_offline_first_launch() {
    let (definitions, platform) = (define_slayers(), create_platform_with_90_kills());
    let storage = MemoryStorage::new();
    let mut kills = 0.0;
    for is_offline in [true, false] {
        platform.lock().is_offline = is_offline;
        let persist = Persist::new(storage.clone()).account("store", "me");
        let engine = prepare_builder(&definitions).persist(persist).build().unwrap();
        let _sync = platform.connect(&engine);
        emit_events(&engine, "kill", is_offline.into());
        kills = get_kills(&engine);
    }
    assert!(kills >= 90.0, "kills = {kills}");
}

#[test]
fn read_back_runs_for_an_unowned_save_with_persist_account() {
    let (definitions, platform) = (define_slayers(), create_platform_with_90_kills());
    let storage = MemoryStorage::new();
    let launch = |persist| prepare_builder(&definitions).persist(persist).build().unwrap();
    emit_events(&launch(Persist::new(storage.clone())), "kill", 1);
    let engine = launch(Persist::new(storage).account("store", "me"));
    drop(platform.connect(&engine));
    assert!(get_kills(&engine) >= 90.0, "kills = {}", get_kills(&engine));
}

#[test]
fn read_back_of_a_truncated_minimum_unlocks_nothing() {
    let definitions = json!({
        "stats": [{ "id": "lap", "event": "lap", "minOf": "seconds", "platformName": "LAP" }],
        "achievements": [{ "id": "swift", "trigger": { "stat": "lap", "atMost": 60 } }] });
    let (platform, engine) = (Store::with_every_name("me"), launch_new_game(&definitions));
    engine.events().emit("lap", &json!({ "seconds": 60.9 }));
    drop(platform.connect(&engine));
    drop(platform.connect(&launch_new_game(&definitions)));
    assert!(!platform.is_unlocked("swift"));
}

#[test]
fn credit_counts_once_after_a_count_moves_to_a_stat() {
    let original = json!([{ "id": "slayer-100", "platformStat": "slayer", "trigger": { "event": "kill", "count": 100 } }]);
    let (platform, lost_device) = (Store::with_every_name("me"), launch_new_game(&original));
    emit_events(&lost_device, "kill", 90);
    drop(platform.connect(&lost_device));
    let engine = launch_new_game(&original);
    drop(platform.connect(&engine));
    let engine = launch_game(&define_slayers(), &engine.export());
    assert_eq!(get_kills(&engine), 90.0);
    engine.merge(lost_device.export()).unwrap();
    assert_eq!(get_kills(&engine), 90.0);
}

#[test]
fn read_back_shows_no_milestone() {
    let (engine, count) = (launch_new_game(&define_slayers()), Arc::new(AtomicU64::new(0)));
    let shared = Arc::clone(&count);
    let _subscription = engine.on_milestone(4, move |_| _ = shared.fetch_add(1, Ordering::Relaxed));
    drop(create_platform_with_90_kills().connect(&engine));
    assert_eq!(count.load(Ordering::Relaxed), 0);
}

#[test]
fn a_save_reads_back_only_at_its_first_sync_unless_the_game_chooses_otherwise() {
    let (definitions, platform) = (define_slayers(), create_platform_with_90_kills());
    let engine = launch_new_game(&definitions);
    drop(PlatformSync::new(&engine, platform.clone()).skip_read_back());
    let engine = launch_game(&definitions, &engine.export());
    drop(platform.connect(&engine));
    assert_eq!(get_kills(&engine), 0.0);
    drop(PlatformSync::new(&engine, platform).pull_unlocks());
    assert_eq!(get_kills(&engine), 90.0);
}

#[test]
fn reading_back_adopts_no_unlock_that_the_game_has_reset() {
    let definitions = json!([define_slayers()[0], { "id": "first" }]);
    let (platform, engine) = (create_platform_with_90_kills(), launch_new_game(&definitions));
    platform.lock().unlocks.insert("first".into(), true);
    engine.unlock("first");
    engine.reset("first");
    drop(platform.connect(&engine));
    assert_eq!((get_kills(&engine), engine.is_unlocked("first")), (90.0, false));
}

#[test]
fn a_credit_survives_more_launches_than_it_has_totals_for() {
    let (definitions, platform) = (define_slayers(), create_platform_with_90_kills());
    let engine = launch_new_game(&definitions);
    drop(platform.connect(&engine));
    let mut saves = vec![engine.export()];
    for launch_count in 1..=40 {
        let engine = launch_game(&definitions, &saves[launch_count - 1]);
        emit_events(&engine, "kill", 1);
        engine.merge(saves[launch_count / 2].clone()).unwrap();
        assert_eq!(get_kills(&engine), 90.0 + launch_count as f64);
        saves.push(engine.export());
    }
}
