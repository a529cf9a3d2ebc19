//! Tests that need a second process. The child is this program, running only [`child`].

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use fastrand::Rng;
use laurels::{Achievements, BuildError, Definition, FileStorage, Persist, Rule, SaveData};

use crate::support::generate;
use crate::support::{Clock, EngineExt, allow_problems, assert_mentions, create_builder};

fn spawn_child(role: &str, directory: &Path) -> Child {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["persist::processes::child", "--exact", "--ignored", "--nocapture"]);
    command
        .env("LAURELS_ROLE", role)
        .env("LAURELS_DIRECTORY", directory)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

#[test]
#[ignore = "the other tests run this as their child process"]
fn child() {
    let directory = std::env::var("LAURELS_DIRECTORY").unwrap_or_default();
    match std::env::var("LAURELS_ROLE").as_deref() {
        Ok("seeded") => play_seeded_games(Path::new(&directory)),
        Ok("endless") => save_until_killed(Path::new(&directory)),
        Ok("command") => take_one_step(Path::new(&directory)),
        _ => {}
    }
}

fn play_seeded_games(directory: &Path) {
    for seed in 0..20 {
        let (mut random, clock) = (Rng::with_seed(seed), Clock::default());
        let persist = Persist::new(FileStorage::new(directory)).name(seed.to_string());
        let engine = create_builder(generate::generate_definitions(&mut random))
            .clock(clock.reader())
            .persist(persist)
            .on_error(allow_problems(&["cannot count the event"]))
            .build()
            .unwrap();
        for step in 0..40 {
            clock.set(step * 40);
            let (name, payload) = generate::generate_event(&mut random);
            engine.emit(name, payload);
        }
    }
}

pub fn collect_seeded_saves() -> Vec<u8> {
    let directory = tempfile::tempdir().unwrap();
    assert!(spawn_child("seeded", directory.path()).wait_with_output().unwrap().status.success());
    (0..20)
        .flat_map(|seed| {
            std::fs::read(directory.path().join(format!("overworld+{seed}.json"))).unwrap()
        })
        .collect()
}

fn open_engine(directory: &Path) -> Result<Achievements, BuildError> {
    open_storage(FileStorage::new(directory))
}

fn open_storage(storage: FileStorage) -> Result<Achievements, BuildError> {
    let steps = Definition::new("steps").trigger(Rule::event("step").count(1e15));
    // A short interval keeps the background saver writing too.
    let persist = Persist::new(storage).interval(Duration::from_micros(200));
    Achievements::builder()
        .definitions([steps])
        .persist(persist)
        .on_error(|problem| println!("problem {problem}"))
        .build()
}

fn save_until_killed(directory: &Path) {
    let engine = open_engine(directory).unwrap();
    // The bound ends the loop if the parent has died instead.
    for number in (engine.unlocked_ids().len()..).take(10_000) {
        engine.register_achievements([Definition::new(number.to_string())]).unwrap();
        engine.unlock(&number.to_string());
        engine.play(&["step"; 20]);
        engine.flush().unwrap();
        println!("\nflushed {number}");
    }
}

/// The local copy's name varies, so only its extension is listed.
const FILES_AT_REST: [&str; 4] = [
    "copy",
    "overworld+achievements.json",
    "overworld+achievements.json.bak",
    "overworld+achievements.json.lock",
];

fn list_file_names(directory: &Path) -> Vec<OsString> {
    let paths = directory.read_dir().unwrap().map(|file| file.unwrap().path());
    let mut names = Vec::from_iter(paths.map(|path| {
        path.extension()
            .filter(|extension| *extension == "copy")
            .or(path.file_name())
            .unwrap()
            .into()
    }));
    names.sort();
    names
}

/// Returns the unlocks that `child` reports as flushed.
fn read_flushed_unlocks(child: &mut Child) -> impl Iterator<Item = usize> + use<> {
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines
        .inspect(|line| assert!(!line.contains("problem"), "{line}"))
        .filter_map(|line| line.strip_prefix("flushed ")?.parse().ok())
}

#[test]
fn a_process_killed_at_any_moment_leaves_a_whole_save_that_is_never_older() {
    let (directory, mut random) = (tempfile::tempdir().unwrap(), Rng::with_seed(9));
    let (mut steps, mut unlocks) = (0.0, 0);
    for round in 0..200 {
        let mut child = spawn_child("endless", directory.path());
        let mut reports = read_flushed_unlocks(&mut child);
        // Most are killed while saving, and some while starting up.
        let first = if round % 5 == 4 { None } else { reports.next() };
        std::thread::sleep(Duration::from_micros(random.u64(0..8000)));
        child.kill().unwrap();
        child.wait().unwrap();

        // Read directly, so that the backup cannot hide a torn save.
        let save = SaveData::from_json(
            std::fs::read(directory.path().join("overworld+achievements.json")).unwrap(),
        )
        .unwrap();
        let promised = first.into_iter().chain(reports).max().map_or(0, |last| last + 1);
        let held = (0..)
            .take_while(|number: &usize| save.unlocked_at(&number.to_string()).is_some())
            .count();
        assert!(held >= promised.max(unlocks) && save.progress("steps") >= steps, "round {round}");
        (steps, unlocks) = (save.progress("steps"), held);
    }
    assert!(unlocks >= 160);
    // The recovery log may hold unlocks that the save does not.
    assert!(open_engine(directory.path()).unwrap().unlocked_ids().len() >= unlocks);
    assert_eq!(list_file_names(directory.path()), FILES_AT_REST);
}

#[test]
fn whatever_a_kill_can_leave_beside_the_save_is_gone_after_the_next_launch() {
    let directory = tempfile::tempdir().unwrap();
    let mut child = spawn_child("endless", directory.path());
    let mut reports = read_flushed_unlocks(&mut child);
    reports.nth(1).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    for stale_file in [
        "overworld+achievements.json.recent",
        "overworld+achievements.json.recent-new",
        "overworld+achievements.json.copy-new",
        ".overworld+achievements.json.copy-new.a1B2c3",
        ".overworld+achievements.json.a1B2c3",
        ".overworld+achievements.json.bak.a1B2c3",
    ] {
        std::fs::write(directory.path().join(stale_file), "").unwrap();
    }

    assert!(open_engine(directory.path()).unwrap().is_unlocked("1"));
    assert_eq!(list_file_names(directory.path()), FILES_AT_REST);
}

#[test]
fn a_second_process_is_refused_until_the_first_is_gone() {
    let directory = tempfile::tempdir().unwrap();
    let mut child = spawn_child("endless", directory.path());
    let mut reports = read_flushed_unlocks(&mut child);
    reports.next().unwrap();
    let rejection = open_engine(directory.path());
    child.kill().unwrap();
    child.wait().unwrap();
    assert_mentions(
        rejection.unwrap_err(),
        &["overworld+achievements.json", "another engine or process"],
    );
    assert!(open_engine(directory.path()).unwrap().is_unlocked("0"));
}

fn take_one_step(directory: &Path) {
    let engine = open_storage(FileStorage::new(directory).wait_for_lock(Duration::MAX)).unwrap();
    engine.play(&["step"]);
    engine.dispose().unwrap();
}

#[test]
fn processes_that_wait_for_the_lock_take_turns_and_lose_nothing() {
    let directory = tempfile::tempdir().unwrap();
    let first = open_engine(directory.path()).unwrap();
    let commands = [(); 6].map(|()| spawn_child("command", directory.path()));
    let short_timeout =
        FileStorage::new(directory.path()).wait_for_lock(Duration::from_millis(300));
    assert_mentions(open_storage(short_timeout).unwrap_err(), &["another engine or process"]);
    first.play(&["step"]);
    first.dispose().unwrap();
    for command in commands {
        assert!(command.wait_with_output().unwrap().status.success());
    }
    assert_eq!(open_engine(directory.path()).unwrap().get_current("steps"), 7.0);
}
