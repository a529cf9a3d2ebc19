//! Time zones that come from the system, or that it lacks.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use laurels::{Achievements, Builder, Definition, Repeat};

use crate::run_in_child;

const HOUR_MS: u64 = 3_600_000;
/// 2027-07-01T00:00Z, when Berlin is two hours east of UTC.
const SUMMER_DAY_MS: u64 = 1_814_400_000_000;

/// Returns the hour, in UTC, at which a daily achievement locks again.
fn find_rollover_hour(builder: Builder) -> Option<u64> {
    let now = Arc::new(AtomicU64::new(SUMMER_DAY_MS));
    let clock = Arc::clone(&now);
    let engine = builder
        .definitions([Definition::new("daily").repeat(Repeat::Daily)])
        .clock(move || clock.load(Ordering::SeqCst))
        .build()
        .unwrap();
    engine.unlock("daily");
    (1..=24).find(|hour| {
        now.store(SUMMER_DAY_MS + hour * HOUR_MS, Ordering::SeqCst);
        engine.pump();
        !engine.is_unlocked("daily")
    })
}

#[test]
fn a_named_zone_works_if_the_system_database_lacks_it() {
    let configure = |command: &mut Command, directory: &Path| {
        // An empty directory would be skipped in favour of the default one.
        std::fs::write(directory.join("Placeholder"), "TZif").unwrap();
        command.env("TZDIR", directory);
    };
    run_in_child(configure, || {
        let builder = Achievements::builder().time_zone("Europe/Berlin");
        assert_eq!(find_rollover_hour(builder), Some(22));
        let error = Achievements::builder().time_zone("Europe/Atlantis").build().unwrap_err();
        assert!(error.to_string().contains("Europe/Atlantis"), "{error}");
    });
}

#[test]
fn a_game_with_its_own_clock_can_ask_for_the_system_zone() {
    let configure = |command: &mut Command, _: &Path| _ = command.env("TZ", "America/New_York");
    run_in_child(configure, || {
        assert_eq!(find_rollover_hour(Achievements::builder()), Some(24));
        assert_eq!(find_rollover_hour(Achievements::builder().system_time_zone()), Some(4));
    });
}
