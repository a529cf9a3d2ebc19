//! Each command, as a process, at one size and at ten times that.
//! `cargo bench --bench cli --features cli -- --check`

mod common;

use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use common::{Targets, fresh, workload};
use laurels::json;

const COMMANDS: [&str; 7] = [
    "check list.json",
    "check list.json --log log.jsonl",
    "replay list.json log.jsonl",
    "replay list.json log.jsonl --json --save save.json",
    "show list.json save.json",
    "explain list.json log.jsonl achievement-7",
    "schema",
];

/// Milliseconds for each command, with `size` definitions and ten times as many log lines.
fn measure(size: usize, folder: &Path) -> [f64; COMMANDS.len()] {
    let subjects = workload::subjects(size);
    let line = |s: &workload::Subject| {
        format!("{}\n", json!({ "event": s.name, "payload": { "id": s.item, "amount": 1 } }))
    };
    let log: String =
        workload::shuffled(&subjects).iter().cycle().take(10 * size).map(line).collect();
    std::fs::write(folder.join("log.jsonl"), log).expect("written");
    std::fs::write(
        folder.join("list.json"),
        format!("{:#}", json!(workload::definitions(&subjects, 12.0))),
    )
    .expect("written");
    COMMANDS.map(|arguments| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_laurels"));
        command.args(arguments.split(' ')).current_dir(folder).stdout(Stdio::null());
        fresh(|| (), |()| assert!(command.status().is_ok_and(|status| status.success()))) / 1e6
    })
}

fn main() -> ExitCode {
    let mut targets = Targets::default();
    let [small, large] =
        [5000, 50_000].map(|size| measure(size, tempfile::tempdir().expect("a folder").path()));
    for ((command, small), large) in COMMANDS.into_iter().zip(small).zip(large) {
        targets.at_most(
            &format!("{command}: {small:.0} ms at 5000, {large:.0} ms at 50,000, per item"),
            large / small / 10.0,
            common::LINEAR,
        );
    }
    targets.finish()
}
