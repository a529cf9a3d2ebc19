//! Failures that have no caller to return to reach the error hook.

use std::io::{self, Write};

use laurels::{Persist, Storage, StorageError, json};

use crate::support::{
    assert_mentions, build_with_problem_log, create_builder, panic_silently, wait_until,
};

struct FullDisk;

impl Write for FullDisk {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        Err(io::Error::other("the disk is full"))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_dropped_recording_reports_its_failure_even_if_it_outlives_the_engine() {
    let (engine, problems) = build_with_problem_log(create_builder(json!([{ "id": "a" }])));
    let recording = engine.record(FullDisk);
    engine.unlock("a");
    drop((engine, recording));
    assert_mentions(problems.take().concat(), &["recording is incomplete", "the disk is full"]);
}

/// Its first write fails, and `describe` then panics while the error is being built.
struct PanickingStorage {
    write_count: usize,
}

impl Storage for PanickingStorage {
    fn read(&mut self, _: &str) -> Result<Option<Vec<u8>>, StorageError> {
        Ok(None)
    }

    fn write(&mut self, _: &str, _: &[u8]) -> Result<(), StorageError> {
        self.write_count += 1;
        if self.write_count == 1 { Err(io::Error::other("offline").into()) } else { Ok(()) }
    }

    fn describe(&self, key: &str) -> String {
        if self.write_count == 1 { panic_silently() } else { key.to_owned() }
    }
}

#[test]
fn a_panic_during_a_background_save_is_reported() {
    let persist = Persist::new(PanickingStorage { write_count: 0 });
    let (engine, problems) =
        build_with_problem_log(create_builder(json!([{ "id": "a" }])).persist(persist));
    engine.unlock("a");
    wait_until(|| problems.len() > 0);
    assert_mentions(problems.take().concat(), &["a background save panicked"]);
}
