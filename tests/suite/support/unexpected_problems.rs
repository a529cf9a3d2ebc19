//! The helpers in `support` let no unexpected `Problem` pass.

use std::process::Command;

use laurels::{MemoryStorage, Persist, json};

use crate::support::*;

#[test]
#[ignore = "the next test runs this as its child process"]
fn report_a_problem_on_the_savers_thread() {
    if std::env::var_os("LAURELS_ROLE").is_none() {
        return;
    }
    let storage = MemoryStorage::new();
    let engine = create_builder(json!([{ "id": "a" }])).persist(Persist::new(storage.clone()));
    let engine = engine.build().unwrap();
    storage.insert("overworld:achievements", "damaged");
    engine.unlock("a");
    // The hook ends the process during this wait.
    wait_until(|| false);
}

#[test]
fn a_problem_on_the_savers_thread_fails_the_run_and_names_the_test() {
    let test_name = "support::unexpected_problems::report_a_problem_on_the_savers_thread";
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = child
        .env("LAURELS_ROLE", "problem")
        .args([test_name, "--exact", "--ignored"])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(101));
    let expected = format!("unexpected problem in {test_name}: the save was damaged during play");
    assert_mentions(String::from_utf8_lossy(&output.stderr), &[&expected]);
    assert!(!String::from_utf8_lossy(&output.stdout).contains("test result"));
}

#[test]
#[should_panic = "the test did not check these problems"]
fn a_watched_problem_that_is_never_checked_fails_the_test() {
    let (engine, _problems) = build_with_problem_log(create_builder(json!([])));
    engine.unlock("unknown");
}
