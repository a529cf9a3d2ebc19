//! Saves in real files: damage, failure, locks and names.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use laurels::{Achievements, Builder, FileStorage, Persist, SaveData, Storage, StorageError};

use crate::support::*;

fn create_builder_on(storage: impl Storage) -> Builder {
    create_builder(define_counters(&["a"], 100)).persist(Persist::new(storage))
}

fn launch(directory: &Path) -> Achievements {
    create_builder_on(FileStorage::new(directory))
        .on_error(allow_problems(&["was damaged", "is missing"]))
        .build()
        .unwrap()
}

/// Returns a directory whose save and backup have counted `launches`.
fn create_played_directory(launches: usize) -> (tempfile::TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    for _ in 0..launches {
        launch(directory.path()).play(&["a"]);
    }
    let save = directory.path().join("overworld+achievements.json");
    (directory, save)
}

fn read_contents(directory: &Path) -> BTreeMap<String, Vec<u8>> {
    let files = fs::read_dir(directory).unwrap().map(Result::unwrap);
    files
        .map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap()))
        .collect()
}

fn list_damaged_variants(whole: &[u8]) -> Vec<Vec<u8>> {
    let corrupted = String::from_utf8_lossy(whole).replace("unlocked", "unlockfd").into_bytes();
    (0..whole.len())
        .map(|length| whole[..length].to_vec())
        .chain([vec![0; whole.len()], vec![0xff; 9], corrupted])
        .collect()
}

#[test]
fn every_damaged_save_falls_back_to_the_previous_one_and_is_kept() {
    let (directory, save) = create_played_directory(2);
    for (number, damaged) in (1..).zip(list_damaged_variants(&fs::read(&save).unwrap())) {
        fs::write(&save, &damaged).unwrap();
        let (engine, problems) =
            build_with_problem_log(create_builder_on(FileStorage::new(directory.path())));
        assert_eq!(engine.get_current("a"), 2.0);
        engine.dispose().unwrap();
        assert_mentions(
            &problems.take()[0],
            &["previous copy was loaded", &format!(".damaged-{number}")],
        );
        assert_eq!(
            fs::read(save.with_extension(format!("json.damaged-{number}"))).unwrap(),
            damaged
        );
        assert_eq!(SaveData::from_json(fs::read(&save).unwrap()).unwrap().progress("a"), 2.0);
    }
}

#[test]
fn a_damaged_save_with_a_damaged_backup_is_recovered_from_the_local_copy() {
    let (directory, save) = create_played_directory(2);
    for path in [save.with_extension("json.bak"), save] {
        fs::write(path, "damaged").unwrap();
    }
    let (engine, problems) =
        build_with_problem_log(create_builder_on(FileStorage::new(directory.path())));
    engine.pump();
    assert_eq!(engine.get_current("a"), 2.0);
    assert_mentions(&problems.take()[0], &["previous copy was loaded"]);
}

#[test]
fn with_no_good_copy_nothing_is_touched_until_the_game_asks_to_start_fresh() {
    let (directory, save) = create_played_directory(2);
    for path in
        list_files(directory.path(), "copy").into_iter().chain([save.with_extension("json.bak")])
    {
        fs::write(path, "also damaged").unwrap();
    }
    for damaged in list_damaged_variants(&fs::read(&save).unwrap()) {
        fs::write(&save, &damaged).unwrap();
        let before = read_contents(directory.path());
        assert_mentions(
            create_builder_on(FileStorage::new(directory.path())).build().unwrap_err(),
            &["achievements.json", "no good copy"],
        );
        assert_eq!(read_contents(directory.path()), before);
    }
    let damaged = fs::read(&save).unwrap();
    let fresh = Persist::new(FileStorage::new(directory.path())).start_fresh_if_damaged();
    create_builder(define_counters(&["a"], 100))
        .persist(fresh)
        .on_error(allow_problems(&["was damaged"]))
        .build()
        .unwrap()
        .play(&["a"; 5]);
    assert_eq!(launch(directory.path()).get_current("a"), 5.0);
    assert_eq!(fs::read(save.with_extension("json.damaged-1")).unwrap(), damaged);
}

/// Fails the call with the given index.
struct FailingStorage(FileStorage, usize);

impl FailingStorage {
    fn call(&mut self) -> Result<&mut FileStorage, StorageError> {
        self.1 = self.1.wrapping_sub(1);
        if self.1 == 0 { Err(std::io::Error::other("injected").into()) } else { Ok(&mut self.0) }
    }
}

impl Storage for FailingStorage {
    fn read(&mut self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        self.call()?.read(key)
    }

    fn write(&mut self, key: &str, save: &[u8]) -> Result<(), StorageError> {
        self.call()?.write(key, save)
    }

    fn read_backup(&mut self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        self.call()?.read_backup(key)
    }

    fn set_aside(&mut self, key: &str, damaged: &[u8]) -> Result<String, StorageError> {
        self.call()?.set_aside(key, damaged)
    }
}

#[test]
fn a_failure_at_any_storage_call_ends_in_a_clear_error_or_in_recovery() {
    // A damaged save takes the most calls: read, read_backup, set_aside, and then the writes.
    for failing in 1..=5 {
        let (directory, save) = create_played_directory(3);
        fs::write(&save, "damaged").unwrap();
        let before = read_contents(directory.path());
        let expected =
            match create_builder_on(FailingStorage(FileStorage::new(directory.path()), failing))
                .on_error(allow_problems(&["was damaged", "injected"]))
                .build()
            {
                Err(error) => {
                    assert_mentions(error, &["injected"]);
                    assert_eq!(read_contents(directory.path()), before);
                    3.0
                }
                Ok(engine) => {
                    for _ in 0..2 {
                        engine.play(&["a"]);
                        engine.flush().or_else(|_| engine.flush()).unwrap();
                    }
                    5.0
                }
            };
        assert_eq!(
            (launch(directory.path()).get_current("a"), expected == 3.0),
            (expected, failing <= 3)
        );
        assert_eq!(fs::read(save.with_extension("json.damaged-1")).unwrap(), b"damaged");
    }
}

#[test]
fn a_save_that_cannot_be_read_is_not_taken_for_no_save() {
    let (directory, save) = create_played_directory(0);
    fs::create_dir(&save).unwrap();
    assert_mentions(
        create_builder_on(FileStorage::new(directory.path())).build().unwrap_err(),
        &["cannot use the save"],
    );
}

#[test]
fn a_write_that_the_file_system_refuses_loses_nothing() {
    let (directory, save) = create_played_directory(1);
    let engine = create_builder_on(FileStorage::new(directory.path()))
        .on_error(allow_problems(&["cannot use the save"]))
        .build()
        .unwrap();
    fs::remove_file(&save).unwrap();
    fs::create_dir(&save).unwrap();
    engine.play(&["a"]);
    assert!(engine.flush().is_err() && engine.dispose().is_err());
    fs::remove_dir(&save).unwrap();
    engine.dispose().unwrap();
    assert_eq!(launch(directory.path()).get_current("a"), 2.0);
}

#[test]
fn deleting_the_save_starts_over_but_keeps_its_backup() {
    let (directory, save) = create_played_directory(3);
    let backup = fs::read(save.with_extension("json.bak")).unwrap();
    fs::remove_file(&save).unwrap();
    for _ in 0..2 {
        launch(directory.path()).play(&["a"]);
    }
    assert_eq!(launch(directory.path()).get_current("a"), 2.0);
    assert_eq!(fs::read(save.with_extension("json.orphan-1")).unwrap(), backup);
}

#[test]
fn a_second_engine_is_refused_until_the_first_is_disposed() {
    let (directory, _) = create_played_directory(1);
    let first = launch(directory.path());
    first.play(&["a"]);
    first.flush().unwrap();
    assert_mentions(
        create_builder_on(FileStorage::new(directory.path())).build().unwrap_err(),
        &["another engine or process"],
    );
    first.dispose().unwrap();
    assert_eq!(launch(directory.path()).get_current("a"), 2.0);
}

#[test]
fn any_key_gets_a_file_of_its_own_that_is_legal_everywhere() {
    let directory = tempfile::tempdir().unwrap();
    let keys = [
        "a:b",
        "a+b",
        "A:b",
        "a/b",
        "a\\b",
        "..",
        "../up",
        "a%2Fb",
        "con",
        "NUL",
        "com1",
        "a.",
        "a ",
        "",
        "é",
        "a:b.json.bak",
    ];
    let mut storage = FileStorage::new(directory.path().join("made/on/demand"));
    for key in keys {
        storage.write(key, key.as_bytes()).unwrap();
    }
    let mut names = Vec::new();
    for key in keys {
        assert_eq!(storage.read(key).unwrap().unwrap(), key.as_bytes());
        let path = storage.path(key);
        assert_eq!(path.parent().unwrap(), directory.path().join("made/on/demand"));
        let stem = path
            .file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .strip_suffix(".json")
            .unwrap()
            .to_lowercase();
        assert!(stem.chars().all(|c| c.is_ascii_alphanumeric() || "%+-_".contains(c)), "{stem}");
        assert!(!names.contains(&stem) && !["con", "nul", "com1"].contains(&&*stem), "{stem}");
        names.push(stem);
    }
}

#[test]
fn a_profile_name_of_any_length_has_a_save_of_its_own() {
    let directory = tempfile::tempdir().unwrap();
    let launch = |name: &str| {
        let persist = Persist::new(FileStorage::new(directory.path())).name(name);
        create_builder(define_counters(&["a"], 100)).persist(persist).build().unwrap()
    };
    let long = "x".repeat(5000);
    let names = ["あ".repeat(21), "あ".repeat(22), format!("{long}a"), format!("{long}A"), long];
    for (events, name) in (1..).zip(&names) {
        launch(name).play(&vec!["a"; events]);
    }
    assert_eq!(names.map(|name| launch(&name).get_current("a")), [1.0, 2.0, 3.0, 4.0, 5.0]);
}

/// Changing these names would make existing saves unreachable.
#[test]
fn file_names_on_either_side_of_the_length_limit_never_change() {
    let name = |length| {
        let path = FileStorage::new("saves").path(&"x".repeat(length));
        path.file_name().unwrap().to_str().unwrap().to_owned()
    };
    assert_eq!(name(195), "x".repeat(195) + ".json");
    assert_eq!(name(196), "x".repeat(64) + "~e7c86cfe5a6720e86e500235b758b4f9ec93335f.json");
}

/// Opens `file` as a virus scanner does, so that no other handle can open, replace or delete it.
#[cfg(windows)]
fn lock_file(file: &Path) -> fs::File {
    use std::os::windows::fs::OpenOptionsExt;
    fs::File::options().read(true).share_mode(0).open(file).unwrap()
}

#[cfg(windows)]
fn lock_file_briefly(file: &Path) -> std::thread::JoinHandle<()> {
    let held = lock_file(file);
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(300));
        drop(held);
    })
}

#[cfg(windows)]
#[test]
fn a_file_that_a_scanner_holds_briefly_fails_neither_the_launch_nor_the_last_write() {
    for extension in ["json", "json.bak", "json.lock"] {
        let (directory, save) = create_played_directory(2);
        let scanner = lock_file_briefly(&save.with_extension(extension));
        let engine = launch(directory.path());
        scanner.join().unwrap();

        // The engine has the lock file open by now, so a scanner cannot hold that one alone.
        let scanner =
            (extension != "json.lock").then(|| lock_file_briefly(&save.with_extension(extension)));
        engine.play(&["a"]);
        engine.dispose().unwrap();
        if let Some(scanner) = scanner {
            scanner.join().unwrap();
        }
        assert_eq!(launch(directory.path()).get_current("a"), 3.0);
        assert_eq!(
            read_contents(directory.path()).len(),
            4,
            "the save, its backup, its copy and its lock"
        );
    }
}

#[cfg(windows)]
#[test]
fn a_file_that_is_never_released_is_an_error_and_not_an_empty_save() {
    let (directory, save) = create_played_directory(1);
    let _held = lock_file(&save);
    assert_mentions(
        create_builder_on(FileStorage::new(directory.path())).build().unwrap_err(),
        &["cannot use the save"],
    );
}

#[cfg(unix)]
#[test]
fn a_save_that_is_a_link_stays_one() {
    let ((directory, link), (_elsewhere, target)) =
        (create_played_directory(0), create_played_directory(1));
    std::os::unix::fs::symlink(&target, &link).unwrap();
    launch(directory.path()).play(&["a"]);
    assert_eq!(SaveData::from_json(fs::read(&target).unwrap()).unwrap().progress("a"), 2.0);
    fs::remove_file(&target).unwrap();
    assert!(create_builder_on(FileStorage::new(directory.path())).build().is_err());
}

#[test]
fn a_save_that_is_replaced_during_play_is_merged_or_set_aside() {
    let (directory, save) = create_played_directory(1);
    let engine = launch(directory.path());
    fs::write(&save, r#"{"state":{"progress":{},"unlocked":{"synced":1}}}"#).unwrap();
    engine.play(&["a"]);
    engine.flush().unwrap();
    fs::write(&save, "damaged").unwrap();
    engine.play(&["a"]);
    engine.dispose().unwrap();

    let engine = launch(directory.path());
    assert!(engine.is_unlocked("synced") && engine.get_current("a") == 3.0);
    assert_eq!(fs::read(save.with_extension("json.damaged-1")).unwrap(), b"damaged");
    assert!(SaveData::from_json(fs::read(save.with_extension("json.bak")).unwrap()).is_ok());
}

/// Windows cannot remove a directory while a file in it is open.
#[cfg(unix)]
#[test]
fn saving_goes_on_after_the_directory_is_removed() {
    let (directory, _) = create_played_directory(1);
    let engine = launch(directory.path());
    fs::remove_dir_all(directory.path()).unwrap();
    engine.play(&["a"]);
    engine.dispose().unwrap();
    assert_eq!(launch(directory.path()).get_current("a"), 2.0);
}

#[test]
fn a_failed_rename_leaves_no_temporary_file() {
    let (directory, save) = create_played_directory(1);
    let engine = create_builder_on(FileStorage::new(directory.path()))
        .on_error(allow_problems(&["cannot use the save"]))
        .build()
        .unwrap();
    fs::remove_file(save.with_extension("json.bak")).unwrap();
    fs::create_dir(save.with_extension("json.bak")).unwrap();
    engine.play(&["a"]);
    assert_mentions(engine.flush().unwrap_err(), &["not its backup"]);
    fs::remove_dir(save.with_extension("json.bak")).unwrap();
    engine.dispose().unwrap();
    assert_eq!(read_contents(directory.path()).keys().find(|name| name.starts_with('.')), None);
}
