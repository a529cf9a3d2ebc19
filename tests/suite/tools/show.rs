//! The table of `laurels show`.

use std::process::Command;

use laurels::{Value, Weekday, json};

use super::pools_and_seasons::define_pool;
use crate::support::game::GameSettings;
use crate::support::*;

#[test]
fn show_prints_the_selection_and_the_week_of_the_save() {
    let settings = GameSettings::new(define_pool(), "2027-10-24");
    let game = GameSettings { pool_seed: 7, week_begins: Weekday::Sunday, ..settings }.launch();
    assert!(game.reroll(&game.list_selected("hunts")[0]));
    let selected = game.list_selected("hunts");
    game.unlock(&selected[0]);

    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("a.json"), define_pool().to_string()).unwrap();
    std::fs::write(directory.path().join("save.json"), game.export().to_json()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_laurels"));
    let output = command.current_dir(&directory).args(["show", "a.json", "save.json"]).output();
    let table = String::from_utf8(output.unwrap().stdout).unwrap();
    let summary = format!("pool hunts: 1 of 2 completed, 0 rerolls left ({})", selected.join(", "));
    assert_mentions(&table, &[&summary, "2027-10-30"]);
    assert_eq!(table.matches("not selected").count(), 1, "{table}");

    let output = command.arg("--json").output().unwrap();
    let state: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(state["pools"][0]["members"], json!(selected));
    assert_eq!(state["pools"][0]["completed"], 1);
}
