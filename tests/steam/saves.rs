//! Whose save it is, what an import brings, and the dates of pulled unlocks.

use super::*;

fn sign_in(steam_id: u64) {
    std::fs::write(std::env::var_os(USER).unwrap(), steam_id.to_string()).unwrap();
}

#[test]
fn a_second_account_is_neither_sent_the_save_nor_pulled_into_it_until_the_game_asks() {
    with_steam(1000, |mut game| {
        sign_in(11);
        game.settle(&mut game.sync());
        game.engine.reset_all();
        game.engine.unlock(WIN);
        game.restart();

        sign_in(22);
        game.client.user_stats().achievement(TRAVEL).set().unwrap();
        let mut sync = game.sync().pull_unlocks();
        for second in 0..500 {
            game.client.run_callbacks();
            sync.update_at(Duration::from_secs(second));
        }
        assert_eq!(game.client.user_stats().achievement(WIN).get(), Ok(false));
        assert!(!game.engine.is_unlocked(TRAVEL));
        assert!(sync.is_other_account() && !sync.is_settled());
        let refusal = "the save belongs to the account 11, so nothing is synced with 22";
        assert_eq!(game.problems(), [refusal]);

        sync.claim_save();
        assert!(game.settle(&mut sync).contains(&WIN.to_owned()));
        assert!(game.engine.is_unlocked(TRAVEL));
        assert_eq!(game.engine.snapshot().account("steam"), Some("22"));
    });
}

#[test]
fn imported_progress_and_stats_reach_steam_only_if_the_game_asks() {
    with_steam(1000, |mut game| {
        game.travel(998.0);
        let friends = game.engine.export();
        (game.engine, game.problems) = Game::launch(SaveData::default());
        game.engine.import(friends).unwrap();
        game.restart();
        game.travel(1.0);
        let sync = |game: &Game| {
            let sync = game.sync_with_stat("NumWins");
            sync.stat_names(|stat| (stat.id == "feet").then(|| "FeetTraveled".to_owned()))
        };
        assert_eq!(game.settle(&mut sync(&game)), [""; 0]);
        let stored = game.settle(&mut sync(&game).send_imported());
        assert_eq!(stored, ["NumWins=999", "FeetTraveled=999"]);
    });
}

#[test]
fn a_pulled_unlock_keeps_steams_date_and_its_place_in_the_order() {
    with_steam(1000, |mut game| {
        game.engine.unlock(WIN);
        game.client.user_stats().achievement(TRAVEL).set().unwrap();
        game.settle(&mut game.sync().pull_unlocks());
        game.restart();
        assert_eq!(game.engine.progress(TRAVEL).unwrap().unlocked_at, Some(1_600_000_000_000));
        assert_eq!(game.engine.unlocked_ids(), [TRAVEL, WIN]);
    });
}

#[test]
fn what_a_second_account_earns_is_never_sent_to_the_first() {
    with_steam(1000, |mut game| {
        sign_in(11);
        game.settle(&mut game.sync());
        game.restart();

        sign_in(22);
        let mut sync = game.sync_with_stat("NumWins");
        sync.update_at(Duration::ZERO);
        game.engine.unlock(WIN);
        game.travel(500.0);
        drop(sync);
        assert_eq!(game.problems().len(), 1);
        game.restart();

        sign_in(11);
        assert_eq!(game.settle(&mut game.sync_with_stat("NumWins")), [""; 0]);
    });
}

#[test]
fn a_merged_save_of_the_same_account_withholds_nothing() {
    with_steam(1000, |mut game| {
        game.travel(1.0);
        game.settle(&mut game.sync());
        let cloud_save = game.engine.export();
        (game.engine, game.problems) = Game::launch(SaveData::default());
        game.engine.merge(cloud_save).unwrap();
        game.travel(2000.0);
        assert_eq!(game.settle(&mut game.sync()), [TRAVEL]);
    });
}

#[test]
fn a_reinstall_continues_from_steams_progress() {
    with_steam(1000, |mut game| {
        game.travel(900.0);
        game.engine.unlock(WIN);
        game.settle(&mut game.sync_with_stat("NumWins"));
        (game.engine, game.problems) = Game::launch(SaveData::default());
        for _ in 0..2 {
            game.settle(&mut game.sync_with_stat("NumWins"));
            assert_eq!(game.engine.progress(TRAVEL).unwrap().current, 900.0);
            assert!(game.engine.is_unlocked(WIN));
            game.restart();
        }
        game.travel(100.0);
        assert_eq!(game.settle(&mut game.sync_with_stat("NumWins")), ["NumWins=1000", TRAVEL]);
    });
}

#[test]
fn dropping_the_sync_stores_what_is_unsent_behind_an_unanswered_store() {
    with_steam(1000, |game| {
        let mut sync = game.sync_with_stat("NumWins");
        game.travel(1.0);
        sync.update_at(Duration::ZERO);
        game.travel(289.0);
        game.engine.unlock(WIN);
        sync.update_at(Duration::from_secs(1));
        assert_eq!(take_log(), ["NumWins=1"]);
        game.engine.dispose().unwrap();
        drop(sync);
        assert_eq!(take_log(), ["NumWins=290", WIN]);
    });
}
