//! A fortnight of dailies, a pool, a weekly, a streak and a season, on a clock that the example moves.
//!
//! `cargo run --example calendar`

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use laurels::{Achievements, BoxError, Definitions, Effects, json};

const DEFINITIONS: &str = r#"{ "achievementPools": [{ "id": "orders", "pick": 2, "rerolls": 1 }], "achievements": [
  { "id": "angler", "title": "Catch two fish", "repeat": "daily",
    "trigger": { "event": "fish:caught", "count": 2 },
    "rewards": [{ "type": "gold", "params": 10 }] },
  { "id": "{dish}", "title": "Cook the {dish}", "repeat": "daily", "pool": "orders",
    "trigger": { "event": "cooked", "filter": { "dish": "{dish}" } },
    "each": [{ "dish": "stew" }, { "dish": "pie" }, { "dish": "soup" },
             { "dish": "roast" }, { "dish": "curry" }, { "dish": "eel" }] },
  { "id": "chef", "title": "Fill both of today's orders", "repeat": "daily",
    "trigger": { "unlocked": { "pool": "orders" } } },
  { "id": "regular", "title": "Play on five days of a week", "repeat": "weekly",
    "trigger": { "event": "played", "distinct": "calendar:day", "count": 5 },
    "rewards": [{ "type": "gold", "params": 100 }] },
  { "id": "streak", "title": "Play seven days running",
    "trigger": { "event": "played", "streakOf": "calendar:day", "count": 7 } },
  { "id": "festival", "title": "Catch ten fish at the autumn festival", "repeat": "yearly",
    "available": { "from": "10-25", "until": "10-29" },
    "trigger": { "event": "fish:caught", "count": 10 } }
] }"#;

const HOUR: u64 = 3_600_000;
/// Monday 18 October 2027 at 18:00, two hours east of UTC.
const FIRST_EVENING: u64 = 1_823_875_200_000;
/// The fish caught on each day. On the first Thursday the player stays away.
const CATCHES: [u32; 14] = [2, 3, 1, 0, 2, 2, 1, 3, 2, 4, 2, 1, 2, 2];
const WEEKDAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

fn main() -> Result<(), BoxError> {
    // A real game sets neither the clock nor the zone, and gets the system's.
    let now = Arc::new(AtomicU64::new(FIRST_EVENING));
    let clock = Arc::clone(&now);
    let achievements = Achievements::builder()
        .definitions(Definitions::from_json(DEFINITIONS)?)
        .clock(move || clock.load(Ordering::Relaxed))
        .utc_offset(120)
        .build()?;
    let _toasts = achievements.on_unlock(|unlocked| {
        println!("  Completed: {} (#{})", unlocked.title(), unlocked.times())
    });
    let mut effects = Effects::new();
    effects.register("gold", |amount: u32, gold: &mut u32| *gold += amount);
    let mut gold = 0;

    for (day, fish) in CATCHES.into_iter().enumerate() {
        let evening = FIRST_EVENING + day as u64 * 24 * HOUR;
        now.store(evening, Ordering::Relaxed);
        // A game calls this every frame. It is what lets midnight pass when no event comes.
        achievements.pump();
        println!("{} {} October: {}", WEEKDAYS[day % 7], 18 + day, status(&achievements, evening));

        if fish > 0 {
            achievements.events().emit("played", &());
        }
        for _ in 0..fish {
            achievements.events().emit("fish:caught", &());
        }
        cook_orders(&achievements, fish as usize);
        achievements.grant_rewards(&effects, &mut gold);
    }
    println!("The fortnight paid {gold} gold.");
    Ok(())
}

/// Cooks up to `fish_count` of the dishes that the pool has selected. The player rerolls the eel.
fn cook_orders(achievements: &Achievements, fish_count: usize) {
    if fish_count > 0 && achievements.reroll("eel") {
        println!("  Rerolled the eel");
    }
    let snapshot = achievements.snapshot();
    let dishes = snapshot.pool("orders").into_iter().flat_map(|orders| orders.member_ids());
    for dish in dishes.take(fish_count) {
        achievements.events().emit("cooked", &json!({ "dish": dish }));
    }
}

/// What a panel would show of each achievement that is active and not yet completed.
fn status(achievements: &Achievements, now: u64) -> String {
    let mut open = Vec::new();
    for entry in achievements.snapshot().entries() {
        let Some(progress) = entry.progress.filter(|p| p.active && !p.unlocked) else { continue };
        let left = progress.ends_at.map(|end| format!(" ({} h left)", (end - now) / HOUR));
        let (current, target) = (progress.current, progress.target);
        open.push(format!("{} {current}/{target}{}", entry.id, left.unwrap_or_default()));
    }
    open.join(", ")
}
