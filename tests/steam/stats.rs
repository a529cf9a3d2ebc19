//! The engine's own stats as Steam's.

use super::*;

fn sync(game: &Game, id: &'static str, name: &'static str) -> PlatformSync<Steam> {
    game.sync().stat_names(move |stat| (stat.id == id).then(|| name.to_owned()))
}

fn lap(game: &Game, seconds: f64) {
    game.engine.events().emit("lap", &laurels::json!({ "seconds": seconds }));
}

#[test]
fn a_sum_is_sent_as_it_grows_and_never_lowers_steams() {
    with_steam(1000, |mut game| {
        let mut sync = sync(&game, "feet", "FeetTraveled");
        game.travel(2.5);
        assert_eq!(game.settle(&mut sync), ["FeetTraveled=2.5"]);
        game.travel(4.0);
        assert_eq!(game.settle(&mut sync), ["FeetTraveled=6.5"]);
        game.engine.reset_stat("feet");
        game.travel(1.0);
        assert_eq!(game.settle(&mut sync), [""; 0]);
        assert_eq!(game.problems(), [""; 0]);
    });
}

#[test]
fn a_best_time_only_falls_and_a_latest_value_moves_both_ways_in_steps() {
    with_steam(1000, |mut game| {
        let mut fastest = sync(&game, "fastest", "IntPerSet");
        for (seconds, stored) in
            [(60.0, &["IntPerSet=60"][..]), (20.0, &["IntPerSet=20"]), (30.0, &[])]
        {
            game.engine.reset_stat("fastest");
            lap(&game, seconds);
            assert_eq!(game.settle(&mut fastest), stored);
        }
        let mut last = sync(&game, "last", "PerStore");
        assert_eq!(game.settle(&mut last), ["PerStore=30"]);
        lap(&game, 50.0);
        assert_eq!(game.settle(&mut last), ["PerStore=50"]);
        lap(&game, 10.0);
        assert_eq!(game.settle(&mut last), ["PerStore=30", "PerStore=10"]);
        let [problem] = &game.problems()[..] else { panic!("expected one problem") };
        assert!(problem.contains("Steam put back a stat"), "{problem}");
    });
}

#[test]
fn a_name_that_steam_lacks_is_reported_once() {
    with_steam(1000, |mut game| {
        let mut sync = sync(&game, "feet", "Typo");
        for _ in 0..3 {
            game.travel(1.0);
            game.settle(&mut sync);
        }
        let unknown = "Steam has no INT or FLOAT stat named \"Typo\"; check its API name";
        assert_eq!(game.problems(), [unknown]);
    });
}
