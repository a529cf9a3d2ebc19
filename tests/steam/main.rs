//! The real Steam adapter and `steamworks`, against the stand-in library in `stand_in.rs`.

#![cfg(target_os = "linux")]

mod names;
mod saves;
mod stats;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use laurels::platform::{Platform, PlatformSync, Update};
use laurels::steam::Steam;
use laurels::{Achievements, Definitions, SaveData};
use steamworks::{Client, UserStatsStored};

const LOG: &str = "STEAM_STAND_IN_LOG";
const USER: &str = "STEAM_STAND_IN_USER";
const WIN: &str = "ACH_WIN_ONE_GAME";
const TRAVEL: &str = "ACH_TRAVEL_FAR_ACCUM";

/// The folder that holds the stand-in, which is built on first use.
static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("steam");
    let build = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "--crate-name=steam_api", "--out-dir"]);
    rustc.arg(build.path()).arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/steam/stand_in.rs"));
    assert!(rustc.status().unwrap().success());
    // The rename is atomic, for test runners that give each test a process of its own.
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::rename(build.path().join("libsteam_api.so"), folder.join("libsteam_api.so")).unwrap();
    folder
});

/// Runs the calling test again in a process that loads the stand-in, and there calls `test`.
fn with_steam(app_id: u32, test: impl FnOnce(Game)) {
    if std::env::var_os(LOG).is_some() {
        return test(Game::new());
    }
    let log = tempfile::NamedTempFile::new().unwrap();
    let user = tempfile::NamedTempFile::new().unwrap();
    let child = Command::new(std::env::current_exe().unwrap())
        .args([std::thread::current().name().unwrap(), "--exact"])
        .env("LD_LIBRARY_PATH", &*LIBRARY)
        .env("SteamAppId", app_id.to_string())
        .env(LOG, log.path())
        .env(USER, user.path())
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&[child.stdout, child.stderr].concat()).into_owned();
    assert!(child.status.success() && said.contains("1 passed"), "{said}");
}

/// Returns what Steam has logged since the last call.
fn take_log() -> Vec<String> {
    let path = std::env::var_os(LOG).unwrap();
    let log = std::fs::read_to_string(&path).unwrap();
    std::fs::write(path, "").unwrap();
    log.lines().map(str::to_owned).collect()
}

struct Game {
    client: Client,
    engine: Achievements,
    problems: Receiver<String>,
    now: Duration,
}

impl Drop for Game {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.problems(), [""; 0], "the test did not check these problems");
        }
    }
}

impl Game {
    fn new() -> Self {
        let (engine, problems) = Self::launch(SaveData::default());
        Self { client: Client::init().unwrap(), engine, problems, now: Duration::ZERO }
    }

    fn launch(save: SaveData) -> (Achievements, Receiver<String>) {
        let definitions = r#"{ "stats": [
            { "id": "feet", "event": "moved", "amountFrom": "feet" },
            { "id": "fastest", "event": "lap", "minOf": "seconds" },
            { "id": "last", "event": "lap", "latest": "seconds" }
        ], "achievements": [
            { "id": "ACH_WIN_ONE_GAME" },
            { "id": "ACH_TRAVEL_FAR_ACCUM",
              "trigger": { "event": "moved", "amountFrom": "feet", "count": 1000 } }
        ]}"#;
        let (sender, problems) = channel();
        let engine = Achievements::builder()
            .definitions(Definitions::from_json(definitions).unwrap())
            .on_error(move |problem| sender.send(problem.to_string()).unwrap())
            .restore(save)
            .build()
            .unwrap();
        (engine, problems)
    }

    fn restart(&mut self) {
        let save = SaveData::from_json(self.engine.export().to_json()).unwrap();
        (self.engine, self.problems) = Self::launch(save);
    }

    fn sync(&self) -> PlatformSync<Steam> {
        PlatformSync::new(&self.engine, Steam::new(self.client.clone()))
    }

    fn sync_with_stat(&self, stat: &str) -> PlatformSync<Steam> {
        PlatformSync::new(&self.engine, Steam::new(self.client.clone()).stat(TRAVEL, stat))
    }

    fn travel(&self, feet: f64) {
        self.engine.events().emit("moved", &laurels::json!({ "feet": feet }));
    }

    /// Plays a frame a second until the sync is settled, and returns what Steam logged meanwhile.
    #[track_caller]
    fn settle(&mut self, sync: &mut PlatformSync<Steam>) -> Vec<String> {
        for _ in 0..100_000 {
            self.now += Duration::from_secs(1);
            self.client.run_callbacks();
            sync.update_at(self.now);
            if sync.is_settled() {
                return take_log();
            }
        }
        panic!("it never settled: {:?}", self.problems.try_recv());
    }

    fn problems(&self) -> Vec<String> {
        self.problems.try_iter().collect()
    }
}

#[test]
fn unlocks_and_both_kinds_of_stat_are_stored() {
    with_steam(1000, |mut game| {
        game.travel(12.5);
        game.engine.unlock(WIN);
        assert_eq!(game.settle(&mut game.sync_with_stat("NumWins")), ["NumWins=12", WIN]);
        assert_eq!(game.settle(&mut game.sync_with_stat("FeetTraveled")), ["FeetTraveled=12.5"]);

        game.engine.reset(TRAVEL);
        game.travel(3.0);
        assert_eq!(game.settle(&mut game.sync_with_stat("NumWins")), [""; 0], "it is only raised");
        assert_eq!(game.problems(), [""; 0]);
    });
}

#[test]
fn an_app_whose_achievements_cannot_be_listed_is_synced_by_name() {
    with_steam(480, |mut game| {
        game.engine.unlock(WIN);
        assert_eq!(game.settle(&mut game.sync()), [WIN]);
        assert_eq!(game.problems(), [""; 0]);
    });
}

#[test]
fn stores_are_confirmed_after_an_older_adapter_or_the_games_own_callback_is_dropped() {
    with_steam(1000, |mut game| {
        let (old, mut sync) = (game.sync(), game.sync());
        game.engine.unlock(WIN);
        sync.update_at(game.now);
        drop(old);
        assert_eq!(game.settle(&mut sync), [WIN]);

        drop(game.client.register_callback(|_: UserStatsStored| {}));
        game.engine.unlock(TRAVEL);
        assert_eq!(game.settle(&mut sync), [TRAVEL]);
        assert_eq!(game.problems(), [""; 0]);
    });
}

#[test]
fn a_stat_with_a_maximum_change_per_set_reaches_its_value_in_one_store() {
    with_steam(1000, |mut game| {
        game.travel(100.25);
        assert_eq!(game.settle(&mut game.sync_with_stat("IntPerSet")), ["IntPerSet=100"]);
        assert_eq!(game.settle(&mut game.sync_with_stat("FloatPerSet")), ["FloatPerSet=100.25"]);
        assert_eq!(game.problems(), [""; 0]);
    });
}

#[test]
fn a_stat_that_the_server_puts_back_is_raised_in_steps_even_after_its_unlock() {
    with_steam(1000, |mut game| {
        let mut sync = game.sync_with_stat("PerStore");
        game.travel(100.0);
        assert_eq!(
            game.settle(&mut sync),
            ["PerStore=25", "PerStore=50", "PerStore=75", "PerStore=100"]
        );
        assert_eq!(game.problems().len(), 2, "100 and 50 were put back");

        game.travel(900.0);
        let stored = game.settle(&mut sync);
        assert_eq!(stored[..2], ["PerStore=125", TRAVEL]);
        assert_eq!(stored.last().unwrap(), "PerStore=1000");
        assert_eq!(game.problems(), [""; 0]);
    });
}

#[test]
fn a_stat_that_steam_will_not_raise_is_reported_once_and_holds_up_no_unlock() {
    with_steam(1000, |mut game| {
        game.travel(80.0);
        game.engine.unlock(WIN);
        let stored = game.settle(&mut game.sync_with_stat("Capped"));
        assert_eq!(stored, [WIN, "Capped=40", "Capped=50"]);
        let stuck = "Steam keeps the stat \"Capped\" at 50 instead of 80; check its limits";
        assert_eq!(game.problems().last().unwrap(), stuck);

        for name in ["Typo", "Nul\0"] {
            let mut sync = game.sync_with_stat(name);
            for _ in 0..3 {
                game.travel(1.0);
                game.settle(&mut sync);
            }
            let unknown =
                format!("Steam has no INT or FLOAT stat named {name:?}; check its API name");
            assert_eq!(game.problems(), [unknown]);
        }
    });
}

#[test]
fn the_adapter_can_be_driven_by_hand_and_a_wrong_name_does_not_panic() {
    with_steam(1000, |game| {
        let mut steam = Steam::new(game.client.clone());
        let refusal = steam.send(&[Update::unlock("a\0", 1.0), Update::unlock(WIN, 1.0)]);
        assert_eq!(
            refusal.unwrap_err().to_string(),
            r#"the platform failed: Steam refused ["a\0"]"#
        );
        assert_eq!(
            [WIN, TRAVEL, "a\0"].map(|name| steam.look_up(name)),
            [Some(true), Some(false), None]
        );
    });
}

#[test]
fn the_sync_can_be_shared_between_threads_as_a_bevy_resource_must() {
    with_steam(1000, |mut game| {
        let mut sync = game.sync();
        game.settle(&mut sync);
        std::thread::scope(|scope| assert!(scope.spawn(|| sync.is_settled()).join().unwrap()));
    });
}
