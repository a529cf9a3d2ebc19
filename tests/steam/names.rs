//! The names that the definitions give, and the share of players.

use super::*;

const DEFINITIONS: &str = r#"{
    "stats": [{ "id": "feet", "event": "moved", "amountFrom": "feet", "platformName": "FeetTraveled" }],
    "achievements": [
        { "id": "winner", "formerIds": ["ACH_WIN_ONE_GAME"], "trigger": { "event": "won" } },
        { "id": "champion", "platformName": "ACH_WIN_100_GAMES", "platformStat": "NumWins",
          "trigger": { "event": "won", "count": 100 } },
        { "id": "far-{n}", "platformName": "{name}", "trigger": { "event": "moved", "count": "{n}" },
          "tiers": [{ "n": 5, "name": "ACH_TRAVEL_FAR_ACCUM" }] }
    ]
}"#;

#[test]
fn the_definitions_name_everything_and_a_derived_name_that_steam_lacks_is_no_problem() {
    for app_id in [480, 1000] {
        with_steam(app_id, |mut game| {
            game.engine.replace_achievements(Definitions::from_json(DEFINITIONS).unwrap()).unwrap();
            game.engine.events().emit("won", &());
            game.travel(2.5);
            assert_eq!(game.settle(&mut game.sync()), ["NumWins=1", "FeetTraveled=2.5", WIN]);
        });
        // The child process has run the test once, with its own app id.
        if std::env::var_os(LOG).is_some() {
            return;
        }
    }
}

#[test]
fn the_share_of_players_is_requested_once_and_then_known() {
    with_steam(1000, |mut game| {
        let mut sync = game.sync();
        game.settle(&mut sync);
        assert_eq!([WIN, TRAVEL].map(|id| sync.unlock_share(id)), [None; 2]);
        game.client.run_callbacks();
        assert_eq!([WIN, "unknown"].map(|id| sync.unlock_share(id)), [Some(0.125), None]);
        assert_eq!(take_log(), ["percentages requested"]);
    });
}
