use eframe::egui::accesskit::{Role, Toggled};
use eframe::egui::{Key, Modifiers};
use egui_kittest::Harness;
use egui_kittest::kittest::{NodeT, Queryable};

use crate::scene::Happening;
use crate::{App, WINDOW, languages};

fn harness() -> Harness<'static, Option<App>> {
    let show = |ui: &mut eframe::egui::Ui, app: &mut Option<App>| {
        app.get_or_insert_with(|| App::new(ui.ctx()).unwrap()).show(ui);
    };
    Harness::builder().with_size(WINDOW).with_step_dt(0.05).build_ui_state(show, None)
}

fn click(harness: &mut Harness<'_, Option<App>>, label: &str) {
    harness.get_by_label(label).click();
    harness.run_steps(2);
}

/// Types `value` into the debug window's field for `id`.
fn enter_number(harness: &mut Harness<'_, Option<App>>, id: &str, value: &str) {
    harness.get_by_role_and_label(Role::SpinButton, id).focus();
    harness.run_steps(2);
    harness.key_press_modifiers(Modifiers::COMMAND, Key::A);
    harness.get_by(|node| node.is_focused()).type_text(value);
    harness.key_press(Key::Enter);
    harness.run_steps(3);
}

#[test]
fn clicking_a_slime_unlocks_pays_and_shows_a_toast() {
    let mut harness = harness();
    assert!(harness.query_by_label_contains("Unlocked").is_none());
    click(&mut harness, "Slime at (0, 3)");
    harness.get_by_label_contains("Unlocked: First Blood");
    harness.get_by_label_contains("25 gold");
    harness.get_by_label("1 of 8");
    harness.get_by_label("5 of 100 points");
}

#[test]
fn toasts_queue_and_a_hidden_achievement_is_revealed() {
    let mut harness = harness();
    harness.get_by_label("3 more to discover");
    click(&mut harness, "Slime at (0, 3)");
    (0..3).for_each(|_| click(&mut harness, "Thorns at (1, 2)"));
    harness.get_by_label("Slow Learner");
    harness.get_by_label_contains("Unlocked: First Blood");
    harness.run_steps(60);
    harness.get_by_label_contains("Unlocked: Slow Learner");
    harness.run_steps(60);
    assert!(harness.query_by_label_contains("Unlocked:").is_none());
}

#[test]
fn the_panel_shows_a_failed_conduct_and_a_checklist() {
    let mut harness = harness();
    click(&mut harness, "Thorns at (1, 2)");
    click(&mut harness, "Gem { kind: \"jade\" } at (2, 4)");
    harness.get_by_label("Failed this run");
    let ticked = ["jade", "ruby"].map(|gem| harness.get_by_label(gem).accesskit_node().toggled());
    assert_eq!(ticked, [Some(Toggled::True), Some(Toggled::False)]);
    click(&mut harness, "New run");
    assert!(harness.query_by_label("Failed this run").is_none());
}

#[test]
fn it_repaints_when_progress_changes_and_not_otherwise() {
    let mut harness = harness();
    harness.run();
    let events = harness.state().as_ref().unwrap().achievements.events().clone();
    events.emit("nobody listens", &());
    assert!(!harness.ctx.has_requested_repaint());
    std::thread::spawn(move || events.send(&Happening::Coin)).join().unwrap();
    assert!(harness.ctx.has_requested_repaint());
}

#[test]
fn a_tier_appears_when_the_one_before_is_unlocked() {
    let mut harness = harness();
    for coin in ["Coin at (0, 0)", "Coin at (0, 5)", "Coin at (1, 6)"] {
        assert!(harness.query_by_label("Prospector II").is_none());
        click(&mut harness, coin);
    }
    harness.get_by_label("Prospector II");
    harness.get_by_label("3 / 12");
}

#[test]
fn the_statistics_page_shows_values_and_keys() {
    let mut harness = harness();
    click(&mut harness, "Statistics");
    harness.get_by_label("none yet");
    for label in ["Coin at (0, 0)", "Coin at (0, 5)", "New run", "Gem { kind: \"jade\" } at (2, 4)"]
    {
        click(&mut harness, label);
    }
    harness.get_by_label("jade");
    // The coins picked up, and the most in a run.
    assert_eq!(harness.query_all_by_label("2").count(), 2);
}

#[test]
fn a_milestone_shows_a_toast_once_and_an_unlock_replaces_it() {
    let mut harness = harness();
    click(&mut harness, "Gem { kind: \"jade\" } at (2, 4)");
    assert!(harness.query_by_label_contains("Jeweller:").is_none());
    click(&mut harness, "Gem { kind: \"ruby\" } at (0, 7)");
    harness.get_by_label("Jeweller: 2 of 4");
    click(&mut harness, "Slime at (0, 3)");
    harness.get_by_label("Unlocked: First Blood");

    click(&mut harness, "Slime at (2, 0)");
    harness.run_steps(60);
    harness.get_by_label("Untouchable: 2 of 4");
    harness.run_steps(60);
    for label in ["New run", "Slime at (0, 3)", "Slime at (2, 0)"] {
        click(&mut harness, label);
    }
    assert_eq!(harness.query_all_by_label("2 / 4").count(), 2);
    assert!(harness.query_by_label_contains("Untouchable:").is_none());
}

#[test]
fn the_language_switch_translates_rows_stats_and_the_visible_toast() {
    let mut harness = harness();
    click(&mut harness, "Slime at (0, 3)");
    click(&mut harness, "Deutsch");
    for label in ["Goldgräber I", "Sammle 3 Münzen.", "Rubin", "Freigeschaltet: Erster Sieg"] {
        harness.get_by_label(label);
    }
    assert!(harness.query_by_label_contains("First Blood").is_none());
    click(&mut harness, "Statistik");
    harness.get_by_label("Besiegte Schleime");
    click(&mut harness, "English");
    harness.get_by_label("Slimes defeated");
    harness.get_by_label("Unlocked: First Blood");
}

#[test]
fn a_count_selects_its_plural_form() {
    let mut harness = harness();
    click(&mut harness, "Deutsch");
    harness.get_by_label("Noch 3 Erfolge zu entdecken");
    click(&mut harness, "Debug");
    enter_number(&mut harness, "coins", "12");
    harness.get_by_label("Noch ein Erfolg zu entdecken");
}

#[test]
fn every_definition_is_translated_in_every_language() {
    let definitions = concat!(env!("CARGO_MANIFEST_DIR"), "/achievements.json");
    laurels::tools::check_translations([definitions], &languages::load_translations())
        .assert_clean();
}

#[test]
fn the_debug_window_sets_progress_unlocks_and_locks_again() {
    let mut harness = harness();
    click(&mut harness, "Debug");
    enter_number(&mut harness, "untouchable", "3");
    harness.get_by_label("3 / 4");
    enter_number(&mut harness, "untouchable", "4");
    harness.get_by_label("Unlocked: Untouchable");
    harness.get_by_label("1 of 8");
    enter_number(&mut harness, "untouchable", "0");
    harness.get_by_label("0 of 8");
}

#[test]
fn the_debug_window_sets_a_stat_and_its_tiers_follow() {
    let mut harness = harness();
    click(&mut harness, "Debug");
    enter_number(&mut harness, "coins", "20");
    harness.get_by_label("20 / 30");
    harness.get_by_label("110 gold");
}

#[test]
fn the_debug_window_explains_why_an_achievement_is_locked() {
    let mut harness = harness();
    click(&mut harness, "Thorns at (1, 2)");
    assert!(harness.query_by_label_contains("has failed on").is_none());
    click(&mut harness, "Debug");
    harness.get_by_label_contains("has failed on 1 of 1 \"Thorns\"");
}

#[test]
fn the_debug_window_shows_why_a_value_is_rejected() {
    let mut harness = harness();
    click(&mut harness, "Debug");
    enter_number(&mut harness, "frenzy", "2");
    harness.get_by_label_contains("set 0 or its target");
    assert!(harness.query_by_label("2 / 4").is_none());
}
