//! Plays a short game and saves it. Run it again, and it carries on from that save.
//!
//! `cargo run --example quickstart [SAVE_FOLDER]`

use laurels::{
    Achievements, BoxError, Definition, Definitions, Effects, Event, FileStorage, Persist,
    Snapshot, json,
};
use serde::{Deserialize, Serialize};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[derive(Serialize)]
struct PlayerMoved {
    distance: f32,
}

impl Event for PlayerMoved {
    const NAME: &str = "player:moved";
}

#[derive(Deserialize)]
struct AddGold {
    amount: u32,
}

#[derive(Default)]
struct Game {
    gold: u32,
}

fn main() -> Result<(), BoxError> {
    let saves = std::env::args().nth(1).unwrap_or(format!("{ROOT}/target/quickstart"));
    let achievements = Achievements::builder()
        .definitions(Definitions::load(format!("{ROOT}/examples/achievements.json"))?)
        .definitions([Definition::new("explorer").title("Explorer")])
        .persist(Persist::new(FileStorage::new(&saves)))
        .build()?;

    // The UI subscribes to the store, and is called when what it shows has changed.
    let score = achievements.store().select(|snapshot| snapshot.unlocked_count());
    let _score = score.subscribe(|count, _previous| println!("* Trophies: {count}"));
    let _toasts = achievements.on_unlock(|unlocked| println!("* Unlocked: {}", unlocked.title()));

    let mut effects = Effects::new();
    effects.register("wallet.addGold", |add: AddGold, game: &mut Game| {
        game.gold += add.amount;
        println!("* Paid {} gold", add.amount);
    });

    // Game logic sends events, unlocks what has no trigger, and reads progress.
    let (events, mut game) = (achievements.events(), Game::default());
    for enemy in ["bat", "rat", "bat", "slime"] {
        println!("You walk 125 metres and defeat a {enemy}.");
        events.send(&PlayerMoved { distance: 125.0 });
        events.emit("enemy:killed", &json!({ "kind": enemy }));
        achievements.grant_rewards(&effects, &mut game);
    }
    println!("You find a secret cave.");
    achievements.unlock("explorer");
    if let Some(marathon) = achievements.progress("marathon")
        && !marathon.unlocked
    {
        println!("A signpost says: {} metres to go.", marathon.target - marathon.current);
    }

    show(&achievements.snapshot());
    achievements.dispose()?;
    println!("You earned {} gold. Saved in {saves}; run this again to carry on.", game.gold);
    Ok(())
}

fn show(snapshot: &Snapshot) {
    println!("\n{} of {} unlocked", snapshot.unlocked_count(), snapshot.total());
    for entry in snapshot.entries() {
        let (Some(title), Some(progress)) = (entry.title, entry.progress) else {
            println!("  (a hidden achievement)");
            continue;
        };
        let bar = "#".repeat((progress.fraction() * 20.0) as usize);
        println!("  {title:12} [{bar:20}] {} / {}", progress.current, progress.target);
    }
    println!();
}
