//! A headless Bevy game. `cargo run --example bevy --features bevy`
//!
//! With the `bevy` crate, use `DefaultPlugins` in place of the first four plugins.

use std::time::Duration;

use bevy_app::{ScheduleRunnerPlugin, prelude::*};
use bevy_asset::AssetPlugin;
use bevy_ecs::prelude::*;
use bevy_time::TimePlugin;
use laurels::bevy::{AchievementUnlocked, Laurels, LaurelsApp, LaurelsPlugin};
use laurels::{Achievements, BuildError};
use serde::{Deserialize, Serialize};

#[derive(Serialize)]
struct PlayerMoved {
    distance: f32,
}

impl laurels::Event for PlayerMoved {
    const NAME: &str = "player:moved";
}

#[derive(Serialize)]
struct EnemyKilled {
    kind: &'static str,
}

impl laurels::Event for EnemyKilled {
    const NAME: &str = "enemy:killed";
}

#[derive(Resource, Default)]
struct Gold(u32);

#[derive(Deserialize)]
struct AddGold {
    amount: u32,
}

fn main() -> Result<AppExit, BuildError> {
    let engine = Achievements::builder().on_error(|problem| eprintln!("{problem}"));
    let exit = App::new()
        .add_plugins((TaskPoolPlugin::default(), TimePlugin))
        .add_plugins(ScheduleRunnerPlugin::run_loop(Duration::from_millis(16)))
        .add_plugins(AssetPlugin { file_path: "examples".into(), ..AssetPlugin::default() })
        .add_plugins(LaurelsPlugin::new(engine)?.asset("achievements.json"))
        .add_reward("wallet.addGold", |add: AddGold, world| {
            world.resource_mut::<Gold>().0 += add.amount
        })
        .init_resource::<Gold>()
        .add_systems(Update, (play, panel.run_if(resource_changed::<Laurels>)))
        .add_observer(toast)
        .run();
    Ok(exit)
}

fn play(mut frame: Local<u32>, laurels: Res<Laurels>, mut exit: MessageWriter<AppExit>) {
    // Earlier events would be kept, but this game is so short that it could end before they count.
    if !laurels.is_ready() {
        return;
    }
    *frame += 1;
    if frame.is_multiple_of(10) {
        laurels.send(PlayerMoved { distance: 125.0 });
        laurels.send(EnemyKilled { kind: "bat" });
    }
    if *frame == 85 {
        exit.write(AppExit::Success);
    }
}

fn panel(laurels: Res<Laurels>) {
    if let Some(progress) = laurels.progress("marathon") {
        println!("Marathon: {} / {}", progress.current, progress.target);
    }
}

fn toast(unlocked: On<AchievementUnlocked>, gold: Res<Gold>) {
    println!("* Unlocked: {} (you have {} gold)", unlocked.title(), gold.0);
}
