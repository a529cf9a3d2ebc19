//! Several accounts on one device, one account on several, and a reinstall.

use laurels::{Builder, SaveData, Value};

use super::store::Store;
use super::*;
use crate::support::generate::iterate_seeds;

fn define_game() -> Value {
    json!([
        { "id": "first", "trigger": { "event": "kill" }, "rewards": [{ "type": "gold" }] },
        { "id": "slayer-{n}", "trigger": { "event": "kill", "count": "{n}" }, "tiers": [{ "n": 100 }, { "n": 2000 }] },
        { "id": "walk", "platformName": "WALK", "platformStat": "STEPS", "trigger": { "event": "step", "count": 10 } },
        { "id": "new-name", "formerIds": ["old-name", "unshipped-name"] },
    ])
}

/// Each engine gets its own replica id from the system's clock.
fn prepare_game() -> Builder {
    let builder = Achievements::builder().definitions(parse_definitions(define_game()));
    builder.on_error(allow_problems(&["belongs to the account"]))
}

fn launch(save: SaveData) -> Achievements {
    prepare_game().restore(SaveData::from_json(save.to_json()).unwrap()).build().unwrap()
}

fn kill(engine: &Achievements, count: usize) {
    engine.play(&vec!["kill"; count]);
}

fn count_kills(engine: &Achievements) -> f64 {
    engine.stat("slayer-{n}").unwrap()
}

#[test]
fn quitting_hands_over_what_is_unsent_in_any_order() {
    let quits: [fn(Achievements, PlatformSync<Store>); 4] = [
        |_engine, sync| drop(sync),
        |engine, sync| drop((engine.dispose(), sync)),
        |engine, sync| drop((engine, sync)),
        |_, mut sync| {
            sync.flush();
            std::mem::forget(sync);
        },
    ];
    for (quit, is_silent) in quits.into_iter().flat_map(|quit| [(quit, false), (quit, true)]) {
        let (store, engine) = (Store::new("me"), launch(SaveData::default()));
        store.lock().is_silent = is_silent;
        kill(&engine, 1);
        let mut sync = store.connect(&engine);
        assert_eq!(store.describe(), "first slayer=1");
        kill(&engine, 50);
        sync.update_at(Duration::from_secs(1));
        kill(&engine, 239);
        engine.play(&["step"]);
        quit(engine, sync);
        assert_eq!(store.describe(), "first slayer-100 STEPS=1 slayer=290");
    }
}

#[test]
fn what_a_guest_earns_on_a_shared_save_goes_only_to_the_guest() {
    for (is_offline, plays_before_sign_in) in [(false, false), (true, false), (false, true)] {
        let (owner, guest, engine) =
            (Store::new("owner"), Store::new("guest"), launch(SaveData::default()));
        drop(owner.connect(&engine));

        let engine = launch(engine.export());
        guest.lock().is_offline = is_offline;
        let mut sync = PlatformSync::new(&engine, guest.clone());
        if !plays_before_sign_in {
            sync.update_at(Duration::ZERO);
        }
        kill(&engine, 99);
        engine.unlock("new-name");
        if plays_before_sign_in {
            sync.update_at(Duration::ZERO);
        }
        engine.dispose().unwrap();
        drop(sync);
        let shared_save = engine.export();

        let engine = launch(shared_save.clone());
        let sync = owner.connect(&engine);
        kill(&engine, 1);
        engine.play(&["step"]);
        drop(sync);
        assert_eq!([owner.describe(), guest.describe()], ["STEPS=1", ""]);

        guest.lock().is_offline = false;
        let engine = launch(shared_save);
        let mut sync = guest.connect(&engine);
        sync.claim_save();
        sync.update_at(Duration::from_secs(1));
        kill(&engine, 1);
        drop(sync);
        assert_eq!(guest.describe(), "first old-name slayer-100 slayer=100");
    }
}

#[test]
fn each_account_gets_a_save_and_an_existing_one_goes_to_its_owner() {
    for owner in [None, Some("b")] {
        let storage = MemoryStorage::new();
        let launch = |account: Option<&str>| {
            let persist = Persist::new(storage.clone());
            let persist =
                account.into_iter().fold(persist, |persist, id| persist.account("store", id));
            prepare_game().persist(persist).build().unwrap()
        };
        let engine = launch(None);
        owner.inspect(|owner| engine.set_account("store", owner));
        kill(&engine, 50);
        drop(engine);
        let [mut a, mut b] = if owner.is_some() { [0.0, 50.0] } else { [50.0, 0.0] };
        for _ in 0..2 {
            for (account, expected) in [("a", &mut a), ("b", &mut b)] {
                let engine = launch(Some(account));
                assert_eq!(
                    (count_kills(&engine), engine.snapshot().account("store")),
                    (*expected, Some(account))
                );
                kill(&engine, 1);
                *expected += 1.0;
            }
        }
        assert_eq!(count_kills(&launch(None)), 52.0);
    }
}

#[test]
fn a_save_of_the_same_account_is_no_import_even_before_sign_in() {
    for bring in [Achievements::merge, Achievements::import] {
        for (account, signs_in_first) in
            [("me", true), ("me", false), ("friend", true), ("friend", false)]
        {
            let other_device = launch(SaveData::default());
            other_device.set_account("store", account);
            kill(&other_device, 1);

            let (store, engine) = (Store::new("me"), launch(SaveData::default()));
            drop(signs_in_first.then(|| store.connect(&engine)));
            bring(&engine, other_device.export()).unwrap();
            kill(&engine, 100);
            let engine = launch(engine.export());
            let sync = store.connect(&engine);
            kill(&engine, 1899);
            drop(sync);
            let expected =
                if account == "me" { "first slayer-100 slayer-2000 slayer=2000" } else { "" };
            assert_eq!(store.describe(), expected, "{account}, {signs_in_first}");
        }
    }
}

#[test]
fn a_debug_value_is_never_sent_even_through_the_accounts_own_save() {
    let (store, engine) = (Store::new("me"), launch(SaveData::default()));
    let mut sync = store.connect(&engine);
    assert!(engine.set_progress("slayer-100", 99) && engine.set_progress("walk", 9));
    assert!(engine.set_progress("first", 1));
    sync.flush();
    engine.play(&["kill", "step"]);
    drop(sync);
    let other_device = launch(SaveData::default());
    other_device.merge(engine.export()).unwrap();
    drop(store.connect(&other_device));
    assert_eq!((other_device.snapshot().unlocked_count(), store.describe().as_str()), (3, ""));
}

#[test]
fn a_renamed_achievement_is_sent_under_the_name_that_the_platform_has() {
    for maps_names in [false, true] {
        let (store, engine) = (Store::new("me"), launch(SaveData::default()));
        let mut sync = PlatformSync::new(&engine, store.clone());
        if maps_names {
            sync = sync
                .names(|definition| definition.id.contains("name").then(|| definition.id.clone()));
        }
        engine.unlock("new-name");
        sync.update_at(Duration::ZERO);
        assert_eq!((store.describe().as_str(), sync.is_settled()), ("old-name", true));
        assert_eq!([sync.unlock_share("new-name"), sync.unlock_share("first")], [Some(0.25), None]);
    }
}

/// Returns a platform with 90 kills and 4 steps, and the save that sent them.
fn play_before_reinstall() -> (Store, SaveData) {
    let (store, engine) = (Store::new("me"), launch(SaveData::default()));
    let sync = store.connect(&engine);
    kill(&engine, 90);
    engine.play(&["step"; 4]);
    drop(sync);
    (store, engine.export())
}

#[test]
fn a_reinstall_reads_back_stats_and_unlocks_and_counts_them_once() {
    let (store, cloud_save) = play_before_reinstall();
    let engine = launch(SaveData::default());
    let (announced, _subscription) = record_announcements(&engine);
    let mut sync = PlatformSync::new(&engine, store.clone());
    engine.play(&["step"]);
    sync.update_at(Duration::ZERO);
    assert_eq!((count_kills(&engine), engine.get_current("walk")), (90.0, 5.0));
    assert!(
        engine.is_unlocked("first") && announced.len() == 0 && engine.owed_rewards().is_empty()
    );
    kill(&engine, 5);
    drop(sync);

    let engine = launch(engine.export());
    let mut sync = PlatformSync::new(&engine, store.clone()).pull_unlocks();
    for _ in 0..2 {
        sync.update_at(Duration::ZERO);
        assert_eq!((count_kills(&engine), engine.get_current("walk")), (95.0, 5.0));
        engine.merge(cloud_save.clone()).unwrap();
    }
    kill(&engine, 5);
    drop(sync);
    assert_eq!(store.describe(), "first slayer-100 STEPS=5 slayer=100");
}

#[test]
fn a_reset_is_not_undone_by_the_platform_or_by_an_older_save() {
    let ((store, _), engine) = (play_before_reinstall(), launch(SaveData::default()));
    drop(store.connect(&engine));
    let earlier = engine.export();
    engine.reset_all();
    let engine = launch(engine.export());
    drop(store.connect(&engine));
    engine.merge(earlier).unwrap();
    kill(&engine, 1);
    assert_eq!((count_kills(&engine), engine.get_current("walk")), (1.0, 0.0));
}

#[test]
fn read_back_progress_merges_in_any_order_and_never_exceeds_what_was_played() {
    for (seed, mut random) in iterate_seeds(10) {
        let (store, first_save) = play_before_reinstall();
        let (mut saves, mut played) = (vec![first_save], 90.0);
        for _ in 0..3 {
            let (engine, count) = (launch(SaveData::default()), random.usize(..9));
            let sync = store.connect(&engine);
            kill(&engine, count);
            played += count as f64;
            // Either the device sends its play, or it goes offline first.
            if random.bool() {
                drop(sync)
            } else {
                std::mem::forget(sync)
            }
            saves.push(engine.export());
        }
        for _ in 0..4 {
            random.shuffle(&mut saves);
            let mut merged = SaveData::default();
            for save in saves.iter().chain(&saves) {
                merged.merge(save);
                let kills = merged.stat("slayer-{n}").unwrap();
                assert!(
                    (save.stat("slayer-{n}").unwrap()..=played).contains(&kills),
                    "seed {seed}"
                );
            }
            assert_eq!(merged.stat("slayer-{n}"), Some(played), "seed {seed}");
        }
    }
}

#[test]
fn a_tier_familys_stat_is_named_without_its_placeholders() {
    let cases = [
        ("score-{n}", "score"),
        ("{rank}_hunter", "hunter"),
        ("kill-{n}-rats", "kill-rats"),
        ("{rank}{n}", "rankn"),
    ];
    for (id, expected) in cases {
        let list = json!([{ "id": id, "trigger": { "event": "e", "count": "{n}" }, "tiers": [{ "n": 5, "rank": "a" }] }]);
        let (store, engine) = (Store::new("me"), create_engine(list));
        store.lock().unlocks.insert(engine.definitions()[0].id.clone(), false);
        engine.play(&["e"]);
        drop(PlatformSync::new(&engine, store.clone()).names(|_| None));
        assert_eq!(store.describe(), "", "a game with its own names has not chosen this one");
        drop(store.connect(&engine));
        assert_eq!(store.describe(), format!("{expected}=1"));
    }
}

#[test]
fn a_platforms_pop_up_follows_the_bar_in_percent() {
    let run = json!({ "sequence": [{ "event": "start" }, { "event": "line", "count": 4 }], "resetOn": { "event": "start" } });
    let (engine, shown) =
        (create_engine(json!([{ "id": "first", "trigger": run }])), SharedLog::new());
    let show = with!(shown => move |update: &Update| shown.push((update.current, update.target)));
    let mut sync = PlatformSync::new(&engine, Store::new("me")).on_milestone(2, show);
    for event in ["start", "line", "line", "start", "line", "line"] {
        sync.update_at(Duration::ZERO);
        engine.play(&[event]);
    }
    sync.update_at(Duration::ZERO);
    assert_eq!(shown.take(), [(50.0, 100.0)]);
}
