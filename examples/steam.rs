//! Keeps Steam in step with the engine, and plays on without it.
//!
//! `cargo run --example steam --features steam`. It uses Spacewar, Valve's test app.

use std::ffi::CString;
use std::time::Duration;

use laurels::platform::{PlatformSync, Update};
use laurels::steam::Steam;
use laurels::{Achievements, BoxError, Definition, Rule};

const SPACEWAR: u32 = 480;

fn main() -> Result<(), BoxError> {
    let winner = Definition::new("winner")
        .trigger(Rule::event("game:won"))
        .platform_name("ACH_WIN_ONE_GAME");
    let champion = Definition::new("champion")
        .trigger(Rule::event("game:won").count(100))
        .platform_name("ACH_WIN_100_GAMES")
        .platform_stat("NumWins");
    let achievements = Achievements::builder()
        .definitions([winner, champion])
        .on_error(|problem| eprintln!("{problem}"))
        .build()?;
    let _toasts = achievements.on_unlock(|unlocked| println!("* Unlocked: {}", unlocked.title()));

    let client = steamworks::Client::init_app(SPACEWAR)
        .inspect_err(|error| println!("Playing without Steam: {error}"));
    let mut steam = client.ok().map(|client| {
        let sync = PlatformSync::new(&achievements, Steam::new(client.clone()));
        (client, sync.on_milestone(10, show_progress))
    });

    for frame in 0..120 {
        if frame < 10 {
            achievements.events().emit("game:won", &());
        }
        if let Some((client, sync)) = &mut steam {
            if frame == 60 {
                // The level is over, so its progress need not wait for the usual five minutes.
                sync.send_progress_soon();
            }
            client.run_callbacks();
            sync.update();
        }
        std::thread::sleep(Duration::from_millis(16));
    }
    if let Some((_, sync)) = &steam {
        println!("Steam has confirmed everything: {}", sync.is_settled());
    }
    Ok(())
}

/// Shows Steam's progress pop-up, which `steamworks` has no safe call for.
fn show_progress(update: &Update) {
    let Ok(name) = CString::new(update.name.as_str()) else { return };
    // SAFETY: the sync that calls this holds a `Client`, so Steam is running. `name` ends in a NUL.
    unsafe {
        steamworks::sys::SteamAPI_ISteamUserStats_IndicateAchievementProgress(
            steamworks::sys::SteamAPI_SteamUserStats_v013(),
            name.as_ptr(),
            update.current as u32,
            update.target.ceil() as u32,
        );
    }
}
