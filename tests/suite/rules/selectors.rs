//! Selectors in `unlocked`.

use laurels::{Value, json};

use crate::support::game::Game;
use crate::support::*;

/// Returns the trigger of `platinum` with one achievement of each kind that a selector tells apart.
fn define_pack(trigger: Value) -> Value {
    let season = json!({ "from": "10-01", "until": "10-31" });
    json!([
        { "id": "plain" },
        { "id": "forest", "group": "g" },
        { "id": "bounty", "group": "g", "repeat": "always" },
        { "id": "daily", "group": "g", "repeat": "daily" },
        { "id": "season", "group": "g", "available": season },
        { "id": "angler-{n}", "each": [{ "n": 1 }, { "n": 2 }] },
        { "id": "angler-3" },
        { "id": "platinum", "group": "g", "trigger": trigger },
    ])
}

/// Returns the ids whose unlock advances `id`, and asserts that those alone make up its target.
fn list_counted_ids(file: Value, id: &str) -> Vec<String> {
    let game = Game::new(file, "2027-10-18");
    let (target, snapshot) = (game.progress(id).unwrap().target, game.snapshot());
    let others = snapshot.definitions().iter().map(|d| d.id.clone()).filter(|other| other != id);
    let is_counted = |other: &String| {
        let game = game.settings.clone().launch();
        game.unlock(other);
        game.get_current(id) > 0.0
    };
    let counted = Vec::from_iter(others.filter(is_counted));
    assert_eq!(target, counted.len() as f64, "{counted:?}");
    for other in &counted {
        assert!(!game.is_unlocked(id));
        game.unlock(other);
    }
    assert!(game.is_unlocked(id));
    counted
}

#[test]
fn each_selector_selects_its_kind_of_achievement() {
    let select =
        |selector| list_counted_ids(define_pack(json!({ "unlocked": selector })), "platinum");
    assert_eq!(select(json!({ "group": "g" })), ["forest", "bounty", "season"]);
    assert_eq!(select(json!({ "family": "angler-{n}" })), ["angler-1", "angler-2"]);
    assert_eq!(
        select(json!("all")),
        ["plain", "forest", "bounty", "angler-1", "angler-2", "angler-3"]
    );
}

#[test]
fn count_works_as_with_a_list_and_an_empty_selector_never_holds() {
    let engine = create_engine(define_pack(json!({ "unlocked": "all", "count": 2 })));
    engine.unlock("plain");
    assert_eq!(engine.progress("platinum").map(|p| (p.current, p.target)), Some((1.0, 2.0)));
    engine.unlock("forest");
    assert!(engine.is_unlocked("platinum"));

    for selector in [json!("all"), json!({ "group": "g" }), json!({ "family": "f" })] {
        let engine = create_engine(define_single(json!({ "unlocked": selector })));
        assert_eq!(engine.progress("a").map(|p| (p.unlocked, p.fraction())), Some((false, 0.0)));
    }
}

#[test]
fn a_selector_leaves_out_whatever_waits_for_its_achievement() {
    let announcement = json!({ "achievementId": "platinum" });
    let file = json!([
        { "id": "plain" },
        { "id": "other" },
        { "id": "platinum", "trigger": { "unlocked": "all" } },
        { "id": "twin", "trigger": { "unlocked": "all" } },
        { "id": "listed", "trigger": { "unlocked": ["platinum"] } },
        { "id": "indirect", "trigger": { "all": [{ "unlocked": ["listed"] }, { "points": 1 }] } },
        { "id": "required", "requires": { "unlocked": ["platinum"] } },
        { "id": "announced", "trigger": { "event": "achievement:unlocked", "filter": announcement } },
        { "id": "revealed", "revealWhen": { "unlocked": ["platinum"] } },
    ]);
    for id in ["platinum", "twin"] {
        assert_eq!(list_counted_ids(file.clone(), id), ["plain", "other", "revealed"]);
    }
}

#[test]
fn a_platinum_counts_the_platinums_of_the_groups() {
    let file = json!([
        { "id": "plain", "group": "g" },
        { "id": "ranger", "group": "g", "trigger": { "unlocked": { "group": "g" } } },
        { "id": "platinum", "trigger": { "unlocked": "all" } },
    ]);
    let engine = create_engine(file);
    engine.unlock("plain");
    assert_eq!(engine.unlocked_ids(), ["plain", "ranger", "platinum"]);
    assert_eq!(engine.get_current("platinum"), 2.0);
}

#[test]
fn a_selector_follows_patches_and_takes_back_no_unlock() {
    let platinum = json!({ "id": "platinum", "trigger": { "unlocked": "all" } });
    let mut game = Game::new(json!([{ "id": "a" }, { "id": "b" }, platinum]), "2027-10-18");
    game.unlock("a");
    let before = game.snapshot();
    game.register_achievements(parse_definitions(json!([{ "id": "c" }]))).unwrap();
    assert!(game.snapshot().changed(&before).any(|id| id == "platinum"));
    game.unlock("b");
    assert_eq!(game.progress("platinum").map(|p| (p.current, p.target)), Some((2.0, 3.0)));
    assert_eq!(game.detail("platinum").unwrap().missing, [json!("c")]);

    game.patch(json!([{ "id": "a" }, { "id": "b" }, platinum]));
    assert!(game.is_unlocked("platinum"));
    game.settings.file = json!([{ "id": "a" }, { "id": "d" }, platinum]);
    game.relaunch();
    assert_eq!(game.progress("platinum").map(|p| (p.unlocked, p.fraction())), Some((true, 1.0)));
}

#[test]
fn a_selector_works_in_requires_in_reveal_when_and_as_a_part() {
    let forest = json!({ "unlocked": { "group": "forest" } });
    let engine = create_engine(json!([
        { "id": "tree-{n}", "group": "forest", "points": 1, "each": [{ "n": 1 }, { "n": 2 }] },
        { "id": "required", "requires": forest },
        { "id": "revealed", "revealWhen": forest },
        { "id": "part", "trigger": { "all": [forest, { "points": 1 }] } },
    ]));
    for (id, expected) in [("tree-1", false), ("tree-2", true)] {
        engine.unlock(id);
        let [required, revealed, part] =
            ["required", "revealed", "part"].map(|id| engine.progress(id).unwrap());
        assert_eq!([required.active, !revealed.concealed, part.unlocked], [expected; 3]);
    }
}

#[test]
fn a_debug_menu_completes_a_selector_only_at_its_real_target() {
    let builder = create_builder(define_pack(json!({ "unlocked": "all" })));
    let (engine, problems) = build_with_problem_log(builder);
    assert!(!engine.set_progress("platinum", 5) && !engine.is_unlocked("platinum"));
    assert_problems(&problems, &["set 0 or its target"]);
    assert!(engine.set_progress("platinum", 6) && engine.is_unlocked("platinum"));
}

#[test]
fn the_toast_of_a_platinum_has_its_target_as_an_argument() {
    let engine = create_engine(
        json!([{ "id": "a" }, { "id": "b" }, { "id": "all", "trigger": { "unlocked": "all" } }]),
    );
    let mut unlocks = engine.events().reader::<laurels::Unlocked>();
    assert!(engine.unlock("a") && engine.unlock("b"));
    assert_eq!(Vec::from_iter(unlocks.read().last().unwrap().arguments()), [("target", 2.into())]);
}
