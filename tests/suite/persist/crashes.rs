//! What survives a process that ends without saving. The child is this program, running only
//! [`child`].

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, exit};
use std::sync::{Arc, OnceLock, RwLock, mpsc};

use laurels::{
    Achievements, Builder, Effects, FileStorage, MemoryStorage, Persist, RecoveryLog, SaveData,
    Storage, StorageError, json,
};

use crate::support::*;

/// The exit code of a child that has completed its role.
const SUCCESS_EXIT_CODE: i32 = 42;

fn create_game() -> Builder {
    create_builder(json!([
        { "id": "a", "trigger": { "event": "a", "count": 3 },
          "rewards": [{ "type": "gold" }, { "type": "hat" }] },
        { "id": "b", "trigger": { "event": "b", "count": 100 } },
        { "id": "again", "repeat": "always", "trigger": { "event": "again", "count": 2 },
          "rewards": [{ "type": "gold" }] },
        { "id": "careful", "trigger": { "event": "win", "failOn": { "event": "hit" } } },
        { "id": "hurt", "trigger": { "event": "hit" } },
    ]))
}

/// Pays gold, and has no handler for hats.
fn create_gold_effects() -> Effects<()> {
    let mut effects = Effects::new();
    effects.register("gold", |(), (): &mut ()| {});
    effects
}

fn launch(builder: Builder, storage: impl Storage) -> Achievements {
    builder
        .persist(Persist::new(storage))
        .on_error(allow_problems(&["was damaged", "is missing", "\"hat\", which has no handler"]))
        .build()
        .unwrap()
}

fn relaunch(directory: &Path) -> Achievements {
    launch(create_game(), FileStorage::new(directory))
}

/// A file storage whose writes block while a test holds `gate`, as they would for a slow fsync.
struct BlockingStorage {
    files: FileStorage,
    gate: Arc<RwLock<()>>,
}

impl Storage for BlockingStorage {
    fn read(&mut self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        self.files.read(key)
    }

    fn write(&mut self, key: &str, save: &[u8]) -> Result<(), StorageError> {
        drop(self.gate.read());
        self.files.write(key, save)
    }

    fn recovery_log(&mut self, key: &str) -> Result<Option<Box<dyn RecoveryLog>>, StorageError> {
        self.files.recovery_log(key)
    }
}

#[test]
#[ignore = "the other tests run this as their child process"]
fn child() {
    let (Ok(role), Ok(directory)) =
        (std::env::var("LAURELS_ROLE"), std::env::var("LAURELS_DIRECTORY"))
    else {
        return;
    };
    let builder = match &*role {
        "exit in a listener" => create_game().effects(create_gold_effects(), ()),
        "patched" => create_game().migrate(1, double_progress),
        "lowered" => create_builder(define_counters(&["b"], 1)),
        _ => create_game(),
    };
    let (files, gate) = (FileStorage::new(directory), Arc::new(RwLock::new(())));
    // No save completes, so only the log preserves changes, and it does not wait for a write.
    let _closed = gate.write().unwrap();
    let engine = match &*role {
        "plain" => launch(builder, files),
        _ => launch(builder, BlockingStorage { files, gate: Arc::clone(&gate) }),
    };
    match &*role {
        "plain" => engine.play(&["a"; 3]),
        "exit in a listener" | "lowered" => {
            let _subscription_guard = engine.on_unlock(|_| exit(SUCCESS_EXIT_CODE));
            engine.play(&["a"; 3]);
            engine.pump();
            panic!("nothing was announced");
        }
        "grant" => {
            engine.play(&["again"; 4]);
            engine.grant_rewards(&create_gold_effects(), &mut ());
            engine.play(&["again"; 2]);
        }
        "reset" => {
            engine.play(&["a", "a", "a", "hit"]);
            engine.reset("a");
        }
        "reset all in a listener" => {
            let _subscription_guard = engine.on_unlock(with!(engine => move |_| {
                engine.reset_all();
                exit(SUCCESS_EXIT_CODE);
            }));
            engine.play(&["a"; 3]);
            panic!("nothing was announced");
        }
        "patched" => assert!(engine.unlock("b")),
        "fail" => engine.play(&["hit"]),
        "cheat" => engine.disqualify("cheats"),
        _ => engine.play(&["a", "a", "a", "hit"]),
    }
    exit(SUCCESS_EXIT_CODE);
}

fn double_progress(save: &mut SaveData) -> Result<(), laurels::BoxError> {
    for id in ["a", "b"] {
        save.set_progress(id, save.progress(id) * 2.0);
    }
    Ok(())
}

fn run_crashing_child(role: &str, directory: &Path) {
    let child = Command::new(std::env::current_exe().unwrap())
        .args(["persist::crashes::child", "--exact", "--ignored"])
        .env("LAURELS_ROLE", role)
        .env("LAURELS_DIRECTORY", directory)
        .output()
        .unwrap();
    assert_eq!(child.status.code(), Some(SUCCESS_EXIT_CODE), "{child:?}");
}

/// Returns a directory in which one launch has emitted `before` and exited cleanly, and the next
/// has crashed.
fn create_crashed_directory(before: &[&str], role: &str) -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    relaunch(directory.path()).play(before);
    run_crashing_child(role, directory.path());
    directory
}

fn get_file_path(directory: &Path, suffix: &str) -> PathBuf {
    directory.join(format!("overworld+achievements.json{suffix}"))
}

/// Returns the recovery log, which is empty if it has no file.
fn read_log(directory: &Path) -> Vec<u8> {
    list_files(directory, "recent").into_iter().flat_map(|path| fs::read(path).unwrap()).collect()
}

fn list_owed(engine: &Achievements) -> Vec<String> {
    engine.owed_rewards().into_iter().map(|owed| owed.reward.kind).collect()
}

#[test]
fn an_unlock_survives_an_exit_on_the_next_line_with_what_it_owes() {
    for (before, count) in [(&[][..], 0.0), (&["b"], 1.0)] {
        let directory = create_crashed_directory(before, "plain");
        for _ in 0..2 {
            let engine = relaunch(directory.path());
            let (announced, _subscription_guard) = record_announcements(&engine);
            engine.pump();
            assert_eq!((engine.unlocked_ids(), announced.len()), (vec!["a".to_owned()], 0));
            assert_eq!(list_owed(&engine), ["gold", "hat"]);
            assert_eq!(engine.get_current("b"), count);
        }
        assert!(list_files(directory.path(), "recent").is_empty());
    }
}

#[test]
fn a_reward_that_was_paid_before_the_announcement_stays_paid() {
    let directory = create_crashed_directory(&[], "exit in a listener");
    assert_eq!(list_owed(&relaunch(directory.path())), ["hat"]);
}

#[test]
fn each_completion_survives_and_only_the_unpaid_one_is_owed() {
    let directory = create_crashed_directory(&["again"; 2], "grant");
    let engine = relaunch(directory.path());
    assert_eq!(engine.progress("again").unwrap().times, 4);
    assert_eq!(list_owed(&engine), ["gold"]);
}

#[test]
fn what_is_recovered_is_not_counted_or_paid_again_after_a_merge() {
    let directory = tempfile::tempdir().unwrap();
    relaunch(directory.path()).play(&["again"]);
    let before = relaunch(directory.path()).export();
    run_crashing_child("grant", directory.path());
    let engine = relaunch(directory.path());
    let unpaid = engine.export();
    assert_eq!(engine.grant_rewards(&create_gold_effects(), &mut ()), 1);
    let elsewhere = create_game().clock(|| 1).restore(before).build().unwrap();
    elsewhere.play(&["b"]);
    for save in [elsewhere.export(), unpaid] {
        engine.merge(save).unwrap();
    }
    let progress = engine.progress("again").unwrap();
    assert_eq!((progress.times, progress.current, list_owed(&engine).len()), (3, 0.0, 0));
}

#[test]
fn an_unlock_that_a_launch_finds_survives() {
    let directory = create_crashed_directory(&["b"], "lowered");
    assert!(relaunch(directory.path()).is_unlocked("b"));
}

#[test]
fn a_failure_survives() {
    let directory = tempfile::tempdir().unwrap();
    relaunch(directory.path()).unlock("hurt");
    let before = relaunch(directory.path()).export();
    run_crashing_child("fail", directory.path());
    let engine = relaunch(directory.path());
    engine.merge(before).unwrap();
    assert!(engine.progress("careful").unwrap().failed);
}

#[test]
fn a_disqualification_survives() {
    let directory = create_crashed_directory(&["b"], "cheat");
    assert_eq!(relaunch(directory.path()).snapshot().disqualification(), Some("cheats"));
}

#[test]
fn a_reset_before_the_crash_is_not_undone() {
    let directory = create_crashed_directory(&["a"], "reset");
    let engine = relaunch(directory.path());
    assert_eq!((engine.unlocked_ids(), engine.get_current("a")), (vec!["hurt".to_owned()], 0.0));

    let directory = create_crashed_directory(&["b"], "reset all in a listener");
    assert_eq!(relaunch(directory.path()).export().ids().count(), 0);
}

#[test]
fn a_log_that_outlives_a_later_reset_does_not_undo_it() {
    let directory = create_crashed_directory(&[], "unlock twice");
    let log = read_log(directory.path());
    relaunch(directory.path()).reset("a");
    fs::write(get_file_path(directory.path(), ".recent"), log).unwrap();
    assert_eq!(relaunch(directory.path()).unlocked_ids(), ["hurt"]);
}

#[test]
fn deleting_the_save_after_a_crash_starts_over() {
    let directory = create_crashed_directory(&["b"], "unlock twice");
    fs::remove_file(get_file_path(directory.path(), "")).unwrap();
    relaunch(directory.path()).play(&["b"]);
    assert_eq!(relaunch(directory.path()).unlocked_ids(), [""; 0]);
}

#[test]
fn crashes_in_a_row_lose_nothing_also_if_the_save_is_damaged() {
    let directory = create_crashed_directory(&["b"], "unlock twice");
    run_crashing_child("grant", directory.path());
    fs::write(get_file_path(directory.path(), ""), "damaged").unwrap();
    let engine = relaunch(directory.path());
    assert_eq!(engine.unlocked_ids(), ["a", "hurt", "again"]);
    assert_eq!(list_owed(&engine), ["hat", "gold"]);
}

#[test]
fn a_log_that_is_truncated_anywhere_gives_its_complete_records() {
    let log = read_log(create_crashed_directory(&[], "unlock twice").path());
    let end_of_first = log.iter().rposition(|byte| *byte == b'\n').unwrap();
    for length in (0..log.len()).step_by(23).chain([end_of_first, log.len() - 1]) {
        let directory = tempfile::tempdir().unwrap();
        fs::write(get_file_path(directory.path(), ".recent"), &log[..length]).unwrap();
        let unlocks = relaunch(directory.path()).unlocked_ids().len();
        assert_eq!(unlocks, usize::from(length >= end_of_first));
    }
}

#[test]
fn the_save_and_the_log_are_each_migrated_from_their_own_version() {
    let directory = create_crashed_directory(&["a", "b"], "patched");
    let too_old = create_game().persist(Persist::new(FileStorage::new(directory.path()))).build();
    assert_mentions(too_old.unwrap_err(), &["from game version 1"]);
    let patched_again = create_game().migrate(1, double_progress).migrate(2, |save| {
        assert_eq!([save.progress("a"), save.progress("b")], [2.0, 2.0]);
        save.remove("a");
        Ok(())
    });
    let engine = launch(patched_again, FileStorage::new(directory.path()));
    assert_eq!((engine.unlocked_ids(), engine.get_current("a")), (vec!["b".to_owned()], 0.0));
}

#[test]
fn the_log_of_an_unlock_does_not_grow_with_the_save_or_with_what_is_owed() {
    let (directory, gate) = (tempfile::tempdir().unwrap(), Arc::new(RwLock::new(())));
    let mut large = SaveData::default();
    for number in 0..5000 {
        large.set_progress(&number.to_string(), 1.0);
    }
    let slow =
        BlockingStorage { files: FileStorage::new(directory.path()), gate: Arc::clone(&gate) };
    let engine = launch(create_game().restore(large), slow);
    let _closed = gate.write().unwrap();
    engine.play(&["again"; 2000]);
    let bytes = read_log(directory.path()).len();
    assert!((1000..700_000).contains(&bytes), "{bytes}");
}

/// A storage in memory whose recovery log fails at `append`, or else at `replace`.
#[derive(Clone)]
struct BrokenLog {
    saves: MemoryStorage,
    fails_to_append: bool,
    has_appended: Arc<OnceLock<()>>,
}

impl Storage for BrokenLog {
    fn read(&mut self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        self.saves.read(key)
    }

    fn write(&mut self, key: &str, save: &[u8]) -> Result<(), StorageError> {
        // Waiting for the append keeps the save from making it unnecessary.
        self.has_appended.wait();
        self.saves.write(key, save)
    }

    fn recovery_log(&mut self, _: &str) -> Result<Option<Box<dyn RecoveryLog>>, StorageError> {
        Ok(Some(Box::new(self.clone())))
    }
}

impl RecoveryLog for BrokenLog {
    fn read(&mut self) -> Result<Vec<u8>, StorageError> {
        Ok(Vec::new())
    }

    fn append(&mut self, _: &[u8]) -> Result<(), StorageError> {
        self.has_appended.get_or_init(|| ());
        if self.fails_to_append { self.replace(&[]) } else { Ok(()) }
    }

    fn replace(&mut self, _: &[u8]) -> Result<(), StorageError> {
        Err(std::io::Error::other("the disk is full").into())
    }
}

#[test]
fn a_log_that_cannot_be_written_or_shortened_is_reported_once_and_saving_goes_on() {
    for (fails_to_append, operation) in [(true, "written"), (false, "shortened")] {
        let storage = BrokenLog {
            saves: MemoryStorage::new(),
            fails_to_append,
            has_appended: Arc::default(),
        };
        let (engine, problems) =
            build_with_problem_log(create_game().persist(Persist::new(storage.clone())));
        engine.play(&["a"; 3]);
        engine.flush().unwrap();
        engine.play(&["b"]);
        engine.dispose().unwrap();
        wait_until(|| problems.len() > 0);
        let problems = problems.take();
        assert_eq!(problems.len(), 1);
        assert_mentions(&problems[0], &["recovery log", operation, "the disk is full"]);
        assert_eq!(launch(create_game(), storage.saves).unlocked_ids(), ["a"]);
    }
}

/// A file storage whose every write signals its start, and then blocks until it is released.
struct SteppedStorage {
    files: FileStorage,
    begun: mpsc::Sender<()>,
    allowed: mpsc::Receiver<()>,
}

impl Storage for SteppedStorage {
    fn read(&mut self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        self.files.read(key)
    }

    fn write(&mut self, key: &str, save: &[u8]) -> Result<(), StorageError> {
        // Once the test has dropped its channel ends, writes no longer block.
        if self.begun.send(()).is_ok() {
            self.allowed.recv().unwrap_or_default();
        }
        self.files.write(key, save)
    }

    fn recovery_log(&mut self, key: &str) -> Result<Option<Box<dyn RecoveryLog>>, StorageError> {
        self.files.recovery_log(key)
    }
}

#[test]
fn a_log_that_saves_never_catch_up_with_is_shortened_and_keeps_what_is_unsaved() {
    let (directory, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    // The engine is declared before the channels and so dropped after them, and its last write does
    // not block.
    let engine;
    let ((begun, has_begun), (allow, allowed)) = (mpsc::channel(), mpsc::channel());
    engine = launch(
        create_game(),
        SteppedStorage { files: FileStorage::new(directory.path()), begun, allowed },
    );
    engine.unlock("b");
    has_begun.recv().unwrap();
    let log_sizes = [vec!["again"; 5000], vec!["a"; 3]].map(|events| {
        engine.play(&events);
        allow.send(()).unwrap();
        has_begun.recv().unwrap();
        read_log(directory.path()).len()
    });
    assert!(log_sizes[0] > 1 << 20 && log_sizes[1] < 1500, "{log_sizes:?}");

    fs::copy(get_file_path(directory.path(), ""), get_file_path(copy.path(), "")).unwrap();
    fs::write(get_file_path(copy.path(), ".recent"), read_log(directory.path())).unwrap();
    assert_eq!(relaunch(copy.path()).export(), engine.export());
}
