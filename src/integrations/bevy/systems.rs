//! The plugin's systems: the play clock, rewards, unlocks, flushing and message forwarding.

use std::any::TypeId;
use std::ops::Deref;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, PoisonError};

use bevy_app::AppExit;
use bevy_ecs::message::MessageCursor;
use bevy_ecs::prelude::*;
use bevy_time::{Time, Virtual};
use bevy_window::AppLifecycle;

use super::Laurels;
use crate::store::Watcher;
use crate::{Achievements, Batch, Effects, Events, Snapshot, Unlocked};

/// An unlock. It is written as a message and triggered for observers, after its rewards are paid.
#[derive(Message, Event, Clone, Debug)]
pub struct AchievementUnlocked(pub Unlocked);

impl Deref for AchievementUnlocked {
    type Target = Unlocked;

    fn deref(&self) -> &Unlocked {
        &self.0
    }
}

/// The reward handlers, in an `Arc` so that they can borrow the `World` that owns them mutably.
#[derive(Resource, Default)]
pub(super) struct RewardHandlers(pub Arc<Effects<World>>);

/// The snapshot changes and unlocks that have not been published to the app yet.
#[derive(Resource)]
pub(super) struct Notifications {
    watcher: Watcher<Snapshot>,
    unlocks: Mutex<Receiver<Unlocked>>,
}

impl Notifications {
    pub fn new(engine: &Achievements) -> Self {
        let (sender, unlocks) = channel();
        let subscription = engine.on_unlock(move |unlocked| {
            // Sending fails only after the app is dropped.
            let _ = sender.send(unlocked.clone());
        });
        subscription.detach();
        Self { watcher: engine.store().watcher(), unlocks: Mutex::new(unlocks) }
    }
}

pub(super) fn update_play_clock(laurels: Res<Laurels>, time: If<Res<Time<Virtual>>>) {
    laurels.set_time(time.elapsed().as_millis() as u64);
}

pub(super) fn grant_rewards(world: &mut World) {
    let engine = Achievements::clone(world.resource::<Laurels>());
    let effects = Arc::clone(&world.resource::<RewardHandlers>().0);
    engine.grant_rewards(&effects, world);
}

pub(super) fn publish_changes(
    mut laurels: ResMut<Laurels>,
    mut notifications: ResMut<Notifications>,
    mut messages: MessageWriter<AchievementUnlocked>,
    mut commands: Commands,
) {
    laurels.pump();
    if notifications.watcher.poll().is_some() {
        laurels.set_changed();
    }
    let unlocks = notifications.unlocks.get_mut().unwrap_or_else(PoisonError::into_inner);
    for unlocked in unlocks.try_iter() {
        messages.write(AchievementUnlocked(unlocked.clone()));
        commands.trigger(AchievementUnlocked(unlocked));
    }
}

/// Flushes on exit and on suspension. A mobile OS may kill a suspended app with no further frame.
pub(super) fn flush_on_exit(
    laurels: Res<Laurels>,
    mut exits: MessageReader<AppExit>,
    mut lifecycle: MessageReader<AppLifecycle>,
) {
    let suspensions = lifecycle
        .read()
        .filter(|state| matches!(state, AppLifecycle::WillSuspend | AppLifecycle::Suspended));
    if exits.read().count() + suspensions.count() > 0 {
        laurels.flush_or_report();
    }
}

/// Adds the unread messages of one type to a batch.
type ForwardFn = Box<dyn FnMut(&World, &mut Batch<'_>) + Send + Sync>;

/// One function per forwarded message type, in registration order.
#[derive(Resource, Default)]
pub(super) struct Forwarders(Vec<(TypeId, ForwardFn)>);

impl Forwarders {
    pub fn register<M: Message + crate::Event>(&mut self) {
        // Forwarding a type twice would count each of its messages twice.
        if self.0.iter().any(|(type_id, _)| *type_id == TypeId::of::<M>()) {
            return;
        }
        let mut cursor = MessageCursor::<M>::default();
        let forward = move |world: &World, batch: &mut Batch<'_>| {
            for message in cursor.read(world.resource::<Messages<M>>()) {
                batch.send(message);
            }
        };
        self.0.push((TypeId::of::<M>(), Box::new(forward)));
    }

    fn send_to(&mut self, events: &Events, world: &World) {
        events.batch(|batch| {
            for (_, forward) in &mut self.0 {
                forward(world, batch);
            }
        });
    }

    /// Queues the unread messages as pending events. A message need not be `Clone`, so each is
    /// copied as JSON by a listener on a temporary bus.
    fn defer_to(&mut self, laurels: &Laurels, world: &World) {
        let (events, (sender, copies)) = (Events::new(), channel());
        let _subscription = events.on_any(move |name, payload| {
            let _ = sender.send((name.to_owned(), payload.clone()));
        });
        self.send_to(&events, world);
        for (name, payload) in copies.try_iter() {
            laurels.emit(&name, payload);
        }
    }
}

pub(super) fn forward_messages(world: &mut World) {
    // The resource is moved out temporarily, since each forwarder borrows the whole world.
    let mut forwarders = std::mem::take(&mut *world.resource_mut::<Forwarders>());
    let laurels = world.resource::<Laurels>();
    if laurels.is_ready() {
        forwarders.send_to(laurels.events(), world);
    } else {
        forwarders.defer_to(laurels, world);
    }
    *world.resource_mut::<Forwarders>() = forwarders;
}
