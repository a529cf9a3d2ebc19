//! A Leptos page that is driven by the store, with achievements that survive a reload.

mod bridge;
mod panel;
mod toasts;

use laurels::{Achievements, BoxError, Definition, Definitions, LocalStorage, Persist};
use laurels::{Repeat, Rule, Value, json};
use leptos::prelude::*;
use wasm_bindgen::prelude::wasm_bindgen;

use crate::panel::Panel;
use crate::toasts::Toasts;

#[wasm_bindgen(start)]
fn start() {
    mount_to_body(App);
}

#[component]
fn App() -> impl IntoView {
    let (problem, set_problem) = signal(String::new());
    let game = create_engine(set_problem)
        .inspect_err(|error| set_problem.set(error.to_string()))
        .map(|achievements| view! { <Game achievements /> });
    view! {
        {game.ok()}
        <p id="problem" role="alert">{problem}</p>
    }
}

#[component]
fn Game(achievements: Achievements) -> impl IntoView {
    // Each click handler holds a handle, which keeps the engine alive until the game is unmounted.
    let create_handler = |event: &'static str, payload: Value| {
        let achievements = achievements.clone();
        move |_| achievements.events().emit(event, &payload)
    };
    let walk = create_handler("player:moved", json!({ "distance": 250 }));
    let fight = create_handler("enemy:killed", json!({ "kind": "bat" }));
    view! {
        <button id="walk" on:click=walk>"Walk 250 metres"</button>
        <button id="fight" on:click=fight>"Defeat a bat"</button>
        <Panel achievements=achievements.clone() />
        <Toasts achievements />
    }
}

fn create_engine(set_problem: WriteSignal<String>) -> Result<Achievements, BoxError> {
    let walk = Rule::event("player:moved").amount_from("distance").count(5000);
    let daily_walk =
        Definition::new("daily-walk").title("Daily walk").trigger(walk).repeat(Repeat::Daily);
    Ok(Achievements::builder()
        .definitions(Definitions::from_json(include_str!("../../achievements.json"))?)
        .definitions([daily_walk])
        .persist(Persist::new(create_storage()?))
        .on_error(move |problem| set_problem.set(problem.to_string()))
        .build()?)
}

/// The page names the game, as in `<html data-game="ada.itch.io/moon-miner">`. A game that was
/// released with the shared save also has `data-migrate`.
fn create_storage() -> Result<LocalStorage, BoxError> {
    let page = document().document_element().ok_or("the document has no root element")?;
    let game = page.get_attribute("data-game").ok_or("<html> has no `data-game` attribute")?;
    let storage = LocalStorage::for_game(&game);
    Ok(if page.has_attribute("data-migrate") { storage.migrate_shared_save() } else { storage })
}
