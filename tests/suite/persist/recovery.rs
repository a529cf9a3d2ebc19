//! The problems reported and the files kept when a save and its backup disagree.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use laurels::{Achievements, Effects, FileStorage, MemoryStorage, Persist, SaveData, json};

use crate::support::*;

struct Game {
    directory: tempfile::TempDir,
    paid: SharedLog<()>,
}

impl Game {
    fn new() -> Self {
        Self { directory: tempfile::tempdir().unwrap(), paid: SharedLog::new() }
    }

    /// An engine, and the problems that it reports.
    fn launch(&self) -> (Achievements, Problems) {
        let rewards = json!([{ "type": "gold" }]);
        let list =
            json!([{ "id": "a", "trigger": { "event": "a", "count": 5 }, "rewards": rewards }]);
        let mut effects = Effects::new();
        effects.register("gold", |(), paid: &mut SharedLog<()>| paid.push(()));
        let persist = Persist::new(FileStorage::new(self.directory.path()));
        let (engine, problems) = build_with_problem_log(
            create_builder(list).effects(effects, self.paid.clone()).persist(persist),
        );
        engine.pump();
        (engine, problems)
    }

    fn play(&self, events: usize) {
        self.launch().0.play(&vec!["a"; events]);
    }

    fn get_file_path(&self, suffix: &str) -> PathBuf {
        self.directory.path().join(format!("overworld+achievements.json{suffix}"))
    }

    fn read(&self, suffix: &str) -> String {
        fs::read_to_string(self.get_file_path(suffix)).unwrap()
    }
}

#[test]
fn a_changed_digit_is_recovered_from_the_backup() {
    let game = Game::new();
    game.play(2);
    let changed = game.read("").replace(r#""a":2"#, r#""a":4"#);
    fs::write(game.get_file_path(""), &changed).unwrap();
    let (engine, problems) = game.launch();
    assert_eq!(engine.get_current("a"), 2.0);
    assert_mentions(&problems.take()[0], &["checksum", "previous copy was loaded"]);
    assert_eq!(game.read(".damaged-1"), changed);
}

#[test]
fn recovery_after_a_clean_exit_pays_nothing_twice() {
    let game = Game::new();
    game.play(4);
    game.play(1);
    fs::write(game.get_file_path(""), "damaged").unwrap();
    let (engine, problems) = game.launch();
    engine.play(&["a"; 5]);
    assert_problems(&problems, &["was damaged"]);
    assert_eq!(game.paid.len(), 1);
}

#[test]
fn a_missing_save_is_reported_once_and_its_backup_is_kept() {
    let game = Game::new();
    assert_eq!(game.launch().1.take(), [""; 0]);
    game.play(2);
    let backup = game.read(".bak");
    fs::remove_file(game.get_file_path("")).unwrap();
    let (engine, problems) = game.launch();
    assert_eq!(engine.get_current("a"), 0.0);
    assert_mentions(&problems.take()[0], &["missing", ".orphan-1"]);
    drop(engine);
    assert_eq!((game.launch().1.len(), game.read(".orphan-1")), (0, backup));
}

#[test]
fn with_no_local_copy_a_backup_that_is_newer_than_its_save_is_reported_and_never_overwritten() {
    let as_it_was = |old: String| old;
    let with_no_revision = |old: String| SaveData::from_json(old).unwrap().to_json();
    for put_back in [as_it_was, with_no_revision] {
        let game = Game::new();
        game.play(1);
        let old = put_back(game.read(""));
        game.play(3);
        let newer = game.read(".bak");
        fs::write(game.get_file_path(""), old).unwrap();
        remove_local_copies(game.directory.path());
        let (engine, problems) = game.launch();
        assert_eq!(engine.get_current("a"), 1.0);
        assert_mentions(&problems.take()[0], &["older than its backup", ".orphan-1"]);
        engine.play(&["a"]);
        drop(engine);
        assert_eq!((game.launch().1.len(), game.read(".orphan-1")), (0, newer));
    }
}

#[test]
fn a_save_that_is_ahead_of_its_backup_is_not_reported() {
    let game = Game::new();
    game.play(2);
    let backup = game.read(".bak");
    game.launch().0.reset_all();
    fs::write(game.get_file_path(".bak"), &backup).unwrap();
    assert_eq!(game.launch().1.take(), [""; 0]);

    fs::write(game.get_file_path(""), r#"{"state":{"progress":{"a":3},"unlocked":{}}}"#).unwrap();
    fs::write(game.get_file_path(".bak"), &backup).unwrap();
    assert_eq!(game.launch().1.take(), [""; 0]);
}

#[test]
fn a_backup_that_cannot_be_read_is_reported_and_the_save_opens() {
    let game = Game::new();
    game.play(2);
    fs::remove_file(game.get_file_path(".bak")).unwrap();
    fs::create_dir(game.get_file_path(".bak")).unwrap();
    let (engine, problems) = game.launch();
    assert_eq!(engine.get_current("a"), 2.0);
    assert_mentions(&problems.take()[0], &["its backup cannot be read"]);
}

#[test]
fn damage_during_play_is_reported() {
    let game = Game::new();
    game.play(1);
    let (engine, problems) = game.launch();
    fs::write(game.get_file_path(""), "damaged").unwrap();
    engine.play(&["a"]);
    engine.flush().unwrap();
    wait_until(|| problems.len() > 0);
    assert_mentions(&problems.take()[0], &["damaged during play", ".damaged-1"]);
    assert_eq!(SaveData::from_json(game.read("")).unwrap().progress("a"), 2.0);
}

#[test]
fn a_clock_that_panics_during_a_save_is_reported_and_the_save_is_written() {
    let (storage, is_broken) = (MemoryStorage::new(), Arc::new(AtomicBool::new(false)));
    let game = std::thread::current().id();
    let clock = with!(is_broken => move || {
        let is_saver = std::thread::current().id() != game;
        if is_saver || is_broken.load(SeqCst) { panic_silently() } else { 0 }
    });
    let persist = Persist::new(storage.clone()).interval(Duration::ZERO);
    let timed = define_single(json!({ "event": "e", "count": 9, "within": 1000 }));
    let (engine, problems) = watch_repeated_problems(
        create_builder(timed).play_clock(clock).persist(persist),
        &["the clock panicked"],
    );
    engine.play(&["e"]);
    wait_until(|| problems.len() > 0);
    assert_mentions(&problems.take()[0], &["the clock panicked"]);
    assert!(storage.get("overworld:achievements").is_some());

    is_broken.store(true, SeqCst);
    assert_eq!(engine.export().progress("a"), 1.0);
    assert_mentions(&problems.take()[0], &["the clock panicked"]);
}
