//! What the plugin adds to a frame. `cargo bench --bench bevy --features bevy -- --check`

mod common;

use std::process::ExitCode;

use bevy_app::App;
use bevy_ecs::message::Message;
use bevy_time::TimePlugin;
use common::workload::{self, GameEvent, NEVER};
use common::{Targets, race};
use laurels::Achievements;
use laurels::bevy::{LaurelsApp, LaurelsPlugin};

impl Message for GameEvent {}

/// Runs frames of an app with this many achievements, or with no plugin for 0.
fn frames(achievements: usize, events_per_frame: usize) -> impl FnMut() -> usize {
    let subjects = workload::subjects(achievements.max(1));
    let (mut app, events) = (App::new(), workload::events(&subjects));
    app.add_plugins(TimePlugin).add_message::<GameEvent>();
    if achievements > 0 {
        let builder = Achievements::builder().definitions(workload::definitions(&subjects, NEVER));
        app.add_plugins(LaurelsPlugin::new(builder).expect("valid"))
            .forward_to_achievements::<GameEvent>();
    }
    move || {
        for frame in events.chunks(100) {
            app.world_mut().write_message_batch(frame[..events_per_frame].iter().copied());
            app.update();
        }
        events.chunks(100).len()
    }
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    for (events, most) in [(0, 1.1), (100, common::LINEAR)] {
        let [bare, small, large] =
            race([&mut frames(0, events), &mut frames(500, events), &mut frames(5000, events)]);
        let (small, large) = (small - bare, large - bare);
        let what = format!(
            "a frame of {events} events, {small:.0} ns at 500 and {large:.0} ns at 5000 over a bare {bare:.0} ns"
        );
        targets.at_most(&what, large / small, most);
    }
    targets.finish()
}
