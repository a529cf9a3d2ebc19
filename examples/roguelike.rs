//! Rules built in Rust: a conduct that is failed in one run and earned in the next, and a quickload
//! that counts nothing twice.

use laurels::{Achievements, BY_VARIANT, BoxError, Definition, Event, Rule, SaveData, Scope, Test};
use serde::Serialize;

#[derive(Debug, Serialize)]
enum Dungeon {
    RunStarted,
    Ate { food: &'static str },
    Slew { monster: &'static str },
    Died,
    Ascended,
}

impl Event for Dungeon {
    const NAME: &str = BY_VARIANT;
}

fn definitions() -> [Definition; 3] {
    let new_run = || Rule::event("RunStarted");
    let vegetarian = Rule::sequence([new_run(), Rule::event("Ascended")])
        .fail_on(Rule::event("Ate").filter("food", Test::one_of(["jerky", "newt"])))
        .reset_on(new_run());
    let slayer = Rule::event("Slew").count(4).reset_on(new_run());
    let bestiary = Rule::event("Slew")
        .distinct("monster")
        .filter("monster", Test::one_of(["newt", "gnome", "lich", "dragon"]))
        .count(4);
    [
        // What belongs to a run is rolled back with that run's save slot.
        Definition::new("vegetarian").trigger(vegetarian).scope(Scope::Slot),
        Definition::new("slayer").trigger(slayer).scope(Scope::Slot),
        Definition::new("bestiary").trigger(bestiary),
    ]
}

fn play(achievements: &Achievements, events: &[Dungeon]) {
    for event in events {
        println!("  {event:?}");
        achievements.events().send(event);
    }
    let snapshot = achievements.snapshot();
    let standing = snapshot.entries().filter_map(|entry| {
        let progress = entry.progress?;
        let failed = if progress.failed { " (failed)" } else { "" };
        Some(format!("{} {}/{}{failed}", entry.id, progress.current, progress.target))
    });
    println!("  => {}", Vec::from_iter(standing).join(", "));
}

fn main() -> Result<(), BoxError> {
    use Dungeon::{Ascended, Ate, Died, RunStarted, Slew};

    let achievements = Achievements::builder().definitions(definitions()).build()?;
    let _toasts = achievements.on_unlock(|unlocked| println!("  * Unlocked: {}", unlocked.title()));

    println!("Run 1");
    play(&achievements, &[RunStarted, Slew { monster: "newt" }, Ate { food: "newt" }, Ascended]);

    println!("Run 2");
    play(&achievements, &[RunStarted, Slew { monster: "gnome" }, Ate { food: "apple" }]);

    println!("Quicksave");
    let quicksave = achievements.export_slot().to_json();
    let two_liches = || [Slew { monster: "lich" }, Slew { monster: "lich" }];
    play(&achievements, &two_liches());
    play(&achievements, &[Ate { food: "jerky" }, Died]);

    println!("Quickload");
    achievements.restore_slot(SaveData::from_json(quicksave)?)?;
    play(&achievements, &two_liches());
    play(&achievements, &[Ascended]);

    for monster in achievements.detail("bestiary").unwrap_or_default().missing {
        println!("Still to slay: {monster}");
    }
    Ok(())
}
