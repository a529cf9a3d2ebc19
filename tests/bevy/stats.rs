//! Stats and pools when a definitions asset reloads.

use laurels::bevy::Laurels;
use laurels::{Definition, Definitions, Rule, Stat, Value, json};

use super::{Jumped, edit, engine, frame, not_loaded, run_until};

/// A family of tiers, and a stat of this name. All count jumps.
fn file(stat: &str, tiers: &[u32]) -> String {
    let rows = Value::from_iter(tiers.iter().map(|n| json!({ "n": n })));
    let family =
        json!({ "id": "hop-{n}", "trigger": { "event": "jumped", "count": "{n}" }, "tiers": rows });
    json!({ "stats": [{ "id": stat, "event": "jumped" }], "achievements": [family] }).to_string()
}

fn stat_ids(laurels: &Laurels) -> Vec<String> {
    laurels.snapshot().stats().map(|stat| stat.definition.id.clone()).collect()
}

#[test]
fn a_reload_replaces_the_assets_stats_and_a_new_tier_credits_past_play() {
    let folder = tempfile::tempdir().unwrap();
    let (mut app, _) = not_loaded(folder.path());
    edit(&app, folder.path(), &file("first", &[2]));
    run_until(&mut app, Laurels::is_ready);
    frame(&mut app, 7);
    assert_eq!(engine(&app).stat("first"), Some(7.0));

    edit(&app, folder.path(), &file("second", &[2, 5, 50]));
    run_until(&mut app, |engine| engine.is_unlocked("hop-5"));
    assert_eq!(stat_ids(engine(&app)), ["second", "hop-{n}"]);
    assert_eq!(engine(&app).progress("hop-50").unwrap().current, 7.0);
}

#[test]
fn a_stat_that_the_game_registered_outlives_a_reload() {
    let folder = tempfile::tempdir().unwrap();
    let (mut app, _) = not_loaded(folder.path());
    // The asset has an achievement with the same id, which is no reason to drop the stat.
    let own = Stat::new("hop-2", Rule::event("jumped"));
    engine(&app).register_achievements(Definitions::new([own], [Definition::new("own")])).unwrap();
    edit(&app, folder.path(), &file("first", &[2]));
    run_until(&mut app, Laurels::is_ready);
    frame(&mut app, 3);

    edit(&app, folder.path(), &file("first", &[2, 3]));
    run_until(&mut app, |engine| engine.is_unlocked("hop-3"));
    assert_eq!(stat_ids(engine(&app)), ["hop-2", "first", "hop-{n}"]);
    assert_eq!(engine(&app).stat("hop-2"), Some(3.0));
}

#[test]
fn a_pool_registered_in_code_survives_an_asset_reload() {
    let directory = tempfile::tempdir().unwrap();
    let (mut app, _) = not_loaded(directory.path());
    let list = json!({ "achievementPools": [{ "id": "hunts", "pick": 1 }], "achievements": [
        { "id": "{kind}", "repeat": "daily", "pool": "hunts", "trigger": { "event": "kill" },
          "each": [{ "kind": "rat" }, { "kind": "bat" }] }] });
    engine(&app).register_achievements(Definitions::from_json(list.to_string()).unwrap()).unwrap();
    edit(&app, directory.path(), &file("first", &[2]));
    run_until(&mut app, Laurels::is_ready);
    edit(&app, directory.path(), &file("second", &[2]));
    run_until(&mut app, |engine| engine.stat("second").is_some());
    assert_eq!(engine(&app).snapshot().pool("hunts").unwrap().members().len(), 1);
}

#[test]
fn reset_stat_keeps_its_place_among_events_before_and_after_loading() {
    let play = |laurels: &Laurels| {
        laurels.send(Jumped);
        laurels.send(Jumped);
        laurels.reset_stat("first");
        laurels.send(Jumped);
    };
    let folder = tempfile::tempdir().unwrap();
    let (mut app, _) = not_loaded(folder.path());
    play(engine(&app));
    edit(&app, folder.path(), &file("first", &[2]));
    run_until(&mut app, Laurels::is_ready);
    assert_eq!(engine(&app).stat("first"), Some(1.0));
    play(engine(&app));
    assert_eq!(["first", "hop-{n}"].map(|id| engine(&app).stat(id)), [Some(1.0), Some(6.0)]);
}
