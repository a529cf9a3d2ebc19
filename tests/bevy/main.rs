//! The plugin's tests, in a real headless `App`.

#[path = "../error_hook/mod.rs"]
mod error_hook;
mod stats;

use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use bevy_app::prelude::*;
use bevy_asset::io::Reader;
use bevy_asset::processor::{AssetProcessor, FileTransactionLogFactory};
use bevy_asset::{Asset, AssetApp, AssetLoader, AssetMode, AssetPlugin, AssetServer, LoadContext};
use bevy_ecs::prelude::*;
use bevy_reflect::TypePath;
use bevy_time::{Time, TimePlugin, TimeUpdateStrategy, Virtual};
use bevy_window::{AppLifecycle, WindowPlugin};
use laurels::Definitions;
use laurels::bevy::{AchievementUnlocked, Laurels, LaurelsApp, LaurelsPlugin, LaurelsSystems};
use laurels::{Achievements, Builder, Definition, MemoryStorage, Persist, Rule, SaveData, json};

use self::error_hook::{allow_problems, create_strict_builder};
#[derive(Message, serde::Serialize)]
struct Jumped;

impl laurels::Event for Jumped {
    const NAME: &str = "jumped";
}

#[derive(Resource, Default)]
struct Log(Vec<String>);

fn jumps(count: u32) -> Definition {
    Definition::new("jumps").trigger(Rule::event("jumped").count(count))
}

fn app(builder: Builder) -> App {
    let mut app = App::new();
    app.add_plugins((TimePlugin, LaurelsPlugin::new(builder).unwrap()));
    app.forward_to_achievements::<Jumped>().init_resource::<Log>();
    app
}

fn frame(app: &mut App, jumps: usize) {
    app.world_mut().write_message_batch((0..jumps).map(|_| Jumped));
    app.update();
}

fn idle(app: &mut App, frames: usize) {
    for _ in 0..frames {
        app.update();
    }
}

fn engine(app: &App) -> &Laurels {
    app.world().resource()
}

fn log(app: &mut App) -> Vec<String> {
    std::mem::take(&mut app.world_mut().resource_mut::<Log>().0)
}

#[test]
fn a_frames_messages_are_one_snapshot_and_each_counts_once() {
    let mut app = app(create_strict_builder().definitions([jumps(99)]));
    app.forward_to_achievements::<Jumped>();
    let (sender, snapshots) = channel();
    let _watching = engine(&app)
        .store()
        .watch("jumps", move |next, _| sender.send(next.unwrap().current).unwrap());
    for jumps in [3, 0, 0, 2] {
        frame(&mut app, jumps);
    }
    assert_eq!(Vec::from_iter(snapshots.try_iter()), [3.0, 5.0]);
}

#[test]
fn the_resource_is_changed_only_when_the_snapshot_is() {
    let mut app = app(create_strict_builder().definitions([jumps(99)]));
    let note = |mut log: ResMut<Log>| log.0.push(String::new());
    app.add_systems(Last, note.run_if(resource_changed::<Laurels>));
    frame(&mut app, 0);
    log(&mut app);
    assert_eq!(
        [0, 2, 0, 0, 1].map(|jumps| (frame(&mut app, jumps), log(&mut app).len()).1),
        [0, 1, 0, 0, 1]
    );
}

#[test]
fn an_unlock_is_paid_into_the_world_and_then_reaches_observers_and_readers() {
    let mut app =
        app(create_strict_builder()
            .definitions([jumps(1).title("Hop").reward("say", json!("paid"))]));
    app.add_reward("say", |word: String, world| world.resource_mut::<Log>().0.push(word))
        .add_observer(|new: On<AchievementUnlocked>, mut log: ResMut<Log>| {
            log.0.push(format!("observed {}", new.title()))
        })
        .add_systems(
            Last,
            |mut unlocks: MessageReader<AchievementUnlocked>, mut log: ResMut<Log>| {
                log.0.extend(unlocks.read().map(|new| format!("read {}", new.achievement_id)));
            },
        );
    frame(&mut app, 2);
    assert_eq!(log(&mut app), ["paid", "observed Hop", "read jumps"]);
    frame(&mut app, 1);
    assert_eq!(log(&mut app), [""; 0]);
}

#[test]
fn within_pauses_with_virtual_time() {
    let unlocks = |paused: bool| {
        let rule = Rule::event("jumped").count(2).within(Duration::from_secs(1));
        let mut app =
            app(create_strict_builder().definitions([Definition::new("quick").trigger(rule)]));
        app.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_millis(100)));
        frame(&mut app, 1);
        if paused {
            app.world_mut().resource_mut::<Time<Virtual>>().pause();
        }
        idle(&mut app, 20);
        frame(&mut app, 1);
        engine(&app).is_unlocked("quick")
    };
    assert!(unlocks(true) && !unlocks(false));
}

#[test]
fn the_save_is_flushed_on_exit() {
    let storage = MemoryStorage::new();
    let persist = Persist::new(storage.clone()).interval(Duration::MAX);
    let mut app = app(create_strict_builder().definitions([jumps(99)]).persist(persist));
    let saved = || {
        storage
            .get("overworld:achievements")
            .map(|save| SaveData::from_json(save).unwrap().progress("jumps"))
    };
    frame(&mut app, 2);
    assert_eq!(saved(), None);
    app.world_mut().write_message(AppExit::Success);
    frame(&mut app, 1);
    assert_eq!(saved(), Some(3.0));

    let _held_elsewhere = Achievements::clone(engine(&app));
    frame(&mut app, 1);
    drop(app);
    assert_eq!(saved(), Some(4.0));
}

#[test]
fn the_save_is_flushed_when_the_last_window_closes() {
    // Without an ordering constraint, the order in which plugins are added decides the schedule.
    for is_window_plugin_first in [true, false] {
        let storage = MemoryStorage::new();
        let persist = Persist::new(storage.clone()).interval(Duration::MAX);
        let builder = Achievements::builder().definitions([jumps(99)]).persist(persist);
        let laurels = LaurelsPlugin::new(builder).unwrap();
        // With no window, this plugin writes `AppExit` during `Last` of the first frame.
        let window = WindowPlugin { primary_window: None, ..Default::default() };
        let mut app = App::new();
        if is_window_plugin_first {
            app.add_plugins((window, laurels));
        } else {
            app.add_plugins((laurels, window));
        }
        engine(&app).send(Jumped);
        app.update();
        assert!(app.should_exit().is_some());
        let save = SaveData::from_json(storage.get("overworld:achievements").unwrap()).unwrap();
        assert_eq!(save.progress("jumps"), 1.0);
    }
}

fn with_asset(folder: &Path) -> (App, Receiver<String>) {
    let (sender, problems) = channel();
    let builder = Achievements::builder().definitions([Definition::new("in-code")]);
    let plugin =
        LaurelsPlugin::new(builder.on_error(move |problem| _ = sender.send(problem.to_string())))
            .unwrap();
    let assets = AssetPlugin { file_path: folder.display().to_string(), ..AssetPlugin::default() };
    let mut app = App::new();
    app.add_plugins((TaskPoolPlugin::default(), TimePlugin, assets, plugin.asset("list.json")));
    app.forward_to_achievements::<Jumped>();
    (app, problems)
}

/// With `--features bevy_asset/file_watcher`, it is the real watcher that notices.
fn edit(app: &App, folder: &Path, text: &str) {
    std::fs::write(folder.join("list.json"), text).unwrap();
    let server = app.world().resource::<AssetServer>();
    if !server.watching_for_changes() {
        server.reload("list.json");
    }
}

#[track_caller]
fn run_until(app: &mut App, mut happened: impl FnMut(&Laurels) -> bool) {
    let start = Instant::now();
    while !happened(engine(app)) {
        assert!(start.elapsed() < Duration::from_secs(30), "it never happened");
        std::thread::sleep(Duration::from_millis(1));
        app.update();
    }
}

fn list(count: u32, other: &str) -> String {
    json!([jumps(count), { "id": other }]).to_string()
}

#[test]
fn definitions_hot_reload_keeping_progress_and_a_broken_edit_keeps_the_old_ones() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("list.json"), list(10, "first")).unwrap();
    let (mut app, problems) = with_asset(folder.path());
    let ids = |app: &App| {
        Vec::from_iter(engine(app).definitions().iter().map(|definition| definition.id.clone()))
    };
    run_until(&mut app, Laurels::is_ready);
    frame(&mut app, 7);

    edit(&app, folder.path(), &list(10, "first").replace("count", "cuont"));
    run_until(&mut app, |_| {
        problems
            .try_recv()
            .is_ok_and(|problem| problem.contains("list.json") && problem.contains("cuont"))
    });
    frame(&mut app, 1);
    assert_eq!(ids(&app), ["in-code", "jumps", "first"]);

    edit(&app, folder.path(), &list(5, "second"));
    run_until(&mut app, |engine| engine.is_unlocked("jumps"));
    assert_eq!(ids(&app), ["in-code", "jumps", "second"]);
    assert_eq!(engine(&app).progress("jumps").unwrap().current, 8.0);
}

#[test]
fn messages_sent_before_the_definitions_load_are_not_lost() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("list.json"), "broken").unwrap();
    let (mut app, problems) = with_asset(folder.path());
    for _ in 0..5 {
        frame(&mut app, 1);
    }
    run_until(&mut app, |_| problems.try_recv().is_ok());
    assert!(!engine(&app).is_ready());
    edit(&app, folder.path(), &list(10, "other"));
    run_until(&mut app, Laurels::is_ready);
    assert_eq!(engine(&app).progress("jumps").unwrap().current, 5.0);
}

#[test]
fn a_reward_that_cannot_be_paid_yet_waits_for_a_later_frame() {
    #[derive(Resource)]
    struct Gold(u32);
    let builder = create_strict_builder().definitions([jumps(1).reward("gold", json!(5))]);
    let mut app = app(builder.on_error(allow_problems(&["no purse yet"])));
    app.try_add_reward("gold", |amount: u32, world| {
        world.get_resource_mut::<Gold>().ok_or("no purse yet")?.0 += amount;
        Ok(())
    });
    frame(&mut app, 1);
    app.insert_resource(Gold(0));
    idle(&mut app, 3);
    assert_eq!(app.world().resource::<Gold>().0, 5);
}

#[test]
fn a_system_after_the_rewards_sees_the_frames_messages_counted() {
    let mut app = app(create_strict_builder().definitions([jumps(99)]));
    let autosave = |laurels: Res<Laurels>, mut log: ResMut<Log>| {
        log.0.push(laurels.export().progress("jumps").to_string());
    };
    app.add_systems(PostUpdate, autosave.after(LaurelsSystems::Reward));
    frame(&mut app, 2);
    assert_eq!(log(&mut app), ["2"]);
}

#[test]
fn the_save_is_flushed_when_the_app_is_suspended() {
    let storage = MemoryStorage::new();
    let persist = Persist::new(storage.clone()).interval(Duration::MAX);
    let mut app = app(create_strict_builder().definitions([jumps(99)]).persist(persist));
    let states = [AppLifecycle::Running, AppLifecycle::WillSuspend, AppLifecycle::Suspended];
    let saved = states.map(|state| {
        app.world_mut().write_message(state);
        frame(&mut app, 1);
        let save = storage.get("overworld:achievements")?;
        Some(SaveData::from_json(save).unwrap().progress("jumps"))
    });
    assert_eq!(saved, [None, Some(2.0), Some(3.0)]);
}

#[derive(serde::Serialize)]
struct Hurt;

impl laurels::Event for Hurt {
    const NAME: &str = "hurt";
}

#[derive(serde::Serialize)]
struct BossKilled;

impl laurels::Event for BossKilled {
    const NAME: &str = "boss:killed";
}

const ORDERED: &str = r#"[
    { "id": "unhurt", "trigger": { "event": "boss:killed", "failOn": { "event": "hurt" } } },
    { "id": "jumps", "trigger": { "event": "jumped", "count": 99 } },
    { "id": "quick", "trigger": { "event": "dashed", "count": 2, "within": 1000 } },
    { "id": "secret" }
]"#;

/// An app whose definitions do not load until `load` is called.
fn not_loaded(folder: &Path) -> (App, Receiver<String>) {
    std::fs::write(folder.join("list.json"), "broken").unwrap();
    let (mut app, problems) = with_asset(folder);
    run_until(&mut app, |_| problems.try_recv().is_ok());
    (app, problems)
}

fn load(app: &mut App, folder: &Path) {
    edit(app, folder, ORDERED);
    run_until(app, Laurels::is_ready);
}

/// Runs `play` in one frame, both after the definitions have loaded and before.
fn play_after_and_before_loading(play: fn(&Laurels)) -> [SaveData; 2] {
    let loaded = app(create_strict_builder().definitions(Definitions::from_json(ORDERED).unwrap()));
    let folder = tempfile::tempdir().unwrap();
    [loaded, not_loaded(folder.path()).0].map(|mut app| {
        app.add_systems(Update, (move |laurels: Res<Laurels>| play(&laurels)).run_if(run_once));
        app.update();
        if !engine(&app).is_ready() {
            load(&mut app, folder.path());
        }
        engine(&app).export()
    })
}

#[test]
fn events_of_two_types_count_in_the_order_they_were_sent() {
    let unhurt =
        |play| play_after_and_before_loading(play).map(|save| save.unlocked_at("unhurt").is_some());
    let hurt_first = unhurt(|laurels| {
        laurels.send(Hurt);
        laurels.send(BossKilled);
    });
    let hurt_last = unhurt(|laurels| {
        laurels.send(BossKilled);
        laurels.send(Hurt);
    });
    assert_eq!((hurt_first, hurt_last), ([false, false], [true, true]));
}

#[test]
fn direct_calls_keep_their_place_among_events() {
    let saves = play_after_and_before_loading(|laurels| {
        laurels.unlock("secret");
        laurels.send(Jumped);
        laurels.reset("jumps");
        laurels.send(Jumped);
        laurels.suspend();
        laurels.send(Jumped);
        laurels.resume();
        laurels.disqualify("cheats");
        laurels.send(Jumped);
        laurels.requalify();
        laurels.emit("jumped", ());
    });
    for save in saves {
        assert_eq!((save.progress("jumps"), save.unlocked_at("secret").is_some()), (2.0, true));
    }
    let saves = play_after_and_before_loading(|laurels| {
        laurels.send(Jumped);
        laurels.import(SaveData::default()).unwrap();
        laurels.send(Jumped);
    });
    assert_eq!(saves.map(|save| save.progress("jumps")), [1.0, 1.0]);
}

#[test]
fn a_call_that_needs_no_asset_and_overtakes_nothing_acts_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let (app, _) = not_loaded(folder.path());
    assert!(engine(&app).unlock("in-code"));
}

#[test]
fn events_that_waited_for_the_definitions_keep_the_time_between_them() {
    let unlocks = |frames_apart| {
        let folder = tempfile::tempdir().unwrap();
        let (mut app, _) = not_loaded(folder.path());
        app.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_millis(100)));
        engine(&app).emit("dashed", ());
        idle(&mut app, frames_apart);
        engine(&app).emit("dashed", ());
        load(&mut app, folder.path());
        engine(&app).is_unlocked("quick")
    };
    assert_eq!([5, 20].map(unlocks), [true, false]);
}

#[test]
fn the_hook_hears_of_events_that_are_lost_because_the_definitions_never_load() {
    let folder = tempfile::tempdir().unwrap();
    let (app, problems) = not_loaded(folder.path());
    for _ in 0..laurels::limits::READER_EVENTS + 5 {
        engine(&app).send(Jumped);
    }
    drop(app);
    assert_eq!(
        Vec::from_iter(problems.try_iter()),
        [
            "65536 events are waiting for the definitions to load, so later ones are dropped",
            "the definitions never loaded, so 65536 events were not counted"
        ]
    );
}

#[derive(Asset, TypePath)]
struct Level;

/// A loader of the game's own that has the extension `json`.
#[derive(TypePath)]
struct LevelLoader;

impl AssetLoader for LevelLoader {
    type Asset = Level;
    type Settings = ();
    type Error = BevyError;

    async fn load(&self, _: &mut dyn Reader, (): &(), _: &mut LoadContext<'_>) -> Result<Level> {
        Ok(Level)
    }

    fn extensions(&self) -> &[&str] {
        &["json"]
    }
}

/// An app in `AssetMode::Processed`, with the processor as in development or without as shipped.
fn processed(folder: &Path, file: &str, with_processor: bool) -> (App, Receiver<String>) {
    std::fs::create_dir_all(folder.join("source")).unwrap();
    std::fs::write(folder.join("source").join(file), list(10, "other")).unwrap();
    let assets = AssetPlugin {
        mode: AssetMode::Processed,
        file_path: folder.join("source").display().to_string(),
        processed_file_path: folder.join("processed").display().to_string(),
        use_asset_processor_override: Some(with_processor),
        watch_for_changes_override: Some(false),
        ..AssetPlugin::default()
    };
    let (sender, problems) = channel();
    let builder = Achievements::builder().on_error(move |problem| {
        let _ = sender.send(problem.to_string());
    });
    let plugin = LaurelsPlugin::new(builder).unwrap().asset(file);
    let mut app = App::new();
    app.add_plugins((TaskPoolPlugin::default(), TimePlugin, assets, plugin));
    if let Some(processor) = app.world().get_resource::<AssetProcessor>() {
        // By default the processor writes its log into the checkout.
        let log = FileTransactionLogFactory { file_path: folder.join("log") };
        processor.data().set_log_factory(Box::new(log)).unwrap();
    }
    (app, problems)
}

#[test]
fn definitions_load_as_a_processed_asset_in_development_and_as_shipped() {
    let folder = tempfile::tempdir().unwrap();
    for with_processor in [true, false] {
        let (mut app, _) = processed(folder.path(), "list.json", with_processor);
        run_until(&mut app, Laurels::is_ready);
        assert_eq!(engine(&app).progress("jumps").unwrap().target, 10.0);
    }
}

#[test]
fn an_extension_that_the_game_has_a_loader_for_is_left_to_it() {
    let with_levels = |folder: &Path, file| {
        let (mut app, problems) = processed(folder, file, true);
        app.init_asset::<Level>().register_asset_loader(LevelLoader);
        (app, problems)
    };
    let folder = tempfile::tempdir().unwrap();
    let (mut app, problems) = with_levels(folder.path(), "list.json");
    run_until(&mut app, |_| {
        problems.try_recv().is_ok_and(|problem| problem.contains("game.achievements.json"))
    });

    let folder = tempfile::tempdir().unwrap();
    let (mut app, _) = with_levels(folder.path(), "game.achievements.json");
    run_until(&mut app, Laurels::is_ready);
}
