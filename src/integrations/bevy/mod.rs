//! A plugin for Bevy 0.20. See `docs/bevy.md`.

mod asset;
mod resource;
mod systems;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use bevy_app::{App, First, Last, OnAppExitSystems, Plugin, PostUpdate};
use bevy_ecs::prelude::*;
use bevy_time::TimeSystems;
use bevy_window::AppLifecycle;
use serde::de::DeserializeOwned;

use crate::{Achievements, BoxError, BuildError, Builder};
use systems::{Forwarders, Notifications, RewardHandlers};

pub use asset::AchievementList;
pub use resource::Laurels;
pub use systems::AchievementUnlocked;

/// Runs an engine in an app.
#[derive(Debug)]
pub struct LaurelsPlugin {
    /// The engine, until it is moved into the app so that dropping the app drops it.
    engine: Mutex<Option<Achievements>>,
    play_clock: Arc<AtomicU64>,
    assets: Vec<String>,
}

/// The plugin's system sets. All but `Clock` and `Flush` run in this order in `PostUpdate`.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LaurelsSystems {
    /// In `First`: sets the play clock to `Time<Virtual>`.
    Clock,
    /// Applies loaded and modified definitions, and then runs the deferred calls.
    Load,
    /// Sends the frame's forwarded messages to the triggers, as one batch.
    Forward,
    /// Pays owed rewards.
    Reward,
    /// Marks [`Laurels`] as changed if its snapshot has changed, and sends [`AchievementUnlocked`].
    Announce,
    /// In `Last`: flushes the save when the app is exiting or being suspended.
    Flush,
}

impl LaurelsPlugin {
    /// Builds the engine, with Bevy's virtual time as its play clock.
    ///
    /// # Errors
    ///
    /// As [`Builder::build`].
    pub fn new(builder: Builder) -> Result<Self, BuildError> {
        let play_clock = Arc::new(AtomicU64::new(0));
        let clock = Arc::clone(&play_clock);
        let engine = builder.play_clock(move || clock.load(Ordering::Relaxed)).build()?;
        Ok(Self { engine: Mutex::new(Some(engine)), play_clock, assets: Vec::new() })
    }

    /// Loads definitions from the asset at `path`, and reloads them when it changes. Add
    /// `AssetPlugin` first.
    #[must_use]
    pub fn asset(mut self, path: impl Into<String>) -> Self {
        self.assets.push(path.into());
        self
    }
}

impl Plugin for LaurelsPlugin {
    fn build(&self, app: &mut App) {
        use LaurelsSystems::{Announce, Clock, Flush, Forward, Load, Reward};

        let Some(engine) = self.engine.lock().ok().and_then(|mut engine| engine.take()) else {
            return;
        };
        let is_ready = self.assets.is_empty();
        app.insert_resource(Notifications::new(&engine))
            .insert_resource(Laurels::new(engine, is_ready, Arc::clone(&self.play_clock)))
            .init_resource::<Forwarders>()
            .init_resource::<RewardHandlers>()
            .add_message::<AchievementUnlocked>()
            // An app with no window has not added this message.
            .add_message::<AppLifecycle>()
            .configure_sets(PostUpdate, (Load, Forward, Reward, Announce).chain())
            .add_systems(First, systems::update_play_clock.in_set(Clock).after(TimeSystems))
            .add_systems(PostUpdate, systems::forward_messages.in_set(Forward))
            .add_systems(PostUpdate, systems::grant_rewards.in_set(Reward))
            .add_systems(PostUpdate, systems::publish_changes.in_set(Announce))
            .add_systems(Last, systems::flush_on_exit.in_set(Flush).in_set(OnAppExitSystems));
        if !is_ready {
            asset::add_asset_systems(app, &self.assets);
        }
    }
}

/// Extension methods on `App` that register the game's types with the plugin.
pub trait LaurelsApp {
    /// Sends every message of this type to the triggers, in `PostUpdate`.
    ///
    /// Bevy does not order messages across types, so a frame's messages are sent type by type,
    /// after that frame's direct calls. Use this for events that are only counted. For an event
    /// that starts, resets or fails a rule, use [`Laurels::send`], which preserves order.
    fn forward_to_achievements<M: Message + crate::Event>(&mut self) -> &mut Self;

    /// Sets the handler of one reward type, as [`Effects::register`](crate::Effects::register)
    /// does.
    fn add_reward<P: DeserializeOwned>(
        &mut self,
        kind: &str,
        handler: impl Fn(P, &mut World) + Send + Sync + 'static,
    ) -> &mut Self;

    /// As [`add_reward`](Self::add_reward), for a fallible handler, such as one that needs the
    /// player to be spawned. After an error the reward stays owed, and is retried each frame.
    fn try_add_reward<P: DeserializeOwned>(
        &mut self,
        kind: &str,
        handler: impl Fn(P, &mut World) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> &mut Self;
}

impl LaurelsApp for App {
    fn forward_to_achievements<M: Message + crate::Event>(&mut self) -> &mut Self {
        self.add_message::<M>().world_mut().get_resource_or_init::<Forwarders>().register::<M>();
        self
    }

    fn add_reward<P: DeserializeOwned>(
        &mut self,
        kind: &str,
        handler: impl Fn(P, &mut World) + Send + Sync + 'static,
    ) -> &mut Self {
        self.try_add_reward(kind, move |params, world| {
            handler(params, world);
            Ok(())
        })
    }

    fn try_add_reward<P: DeserializeOwned>(
        &mut self,
        kind: &str,
        handler: impl Fn(P, &mut World) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> &mut Self {
        Arc::make_mut(&mut self.world_mut().get_resource_or_init::<RewardHandlers>().0)
            .try_register(kind, handler);
        self
    }
}
