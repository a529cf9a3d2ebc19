//! Shared test helpers, generators and the reference model.

pub mod dates;
pub mod game;
pub mod generate;
pub mod generate_language;
pub mod model;
mod unexpected_problems;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use laurels::{Achievements, Builder, Definitions, Subscription, Value, json};

pub use crate::error_hook::{allow_problems, create_strict_builder};

pub fn parse_definitions(list: Value) -> Definitions {
    Definitions::from_json(list.to_string()).unwrap()
}

/// Returns a builder whose clock is fixed at 0, and whose error hook fails on any problem. A test
/// that expects one uses [`allow_problems`] or [`build_with_problem_log`].
pub fn create_builder(list: Value) -> Builder {
    create_strict_builder().definitions(parse_definitions(list)).clock(|| 0)
}

pub fn create_engine(list: Value) -> Achievements {
    create_builder(list).build().unwrap()
}

/// Returns a list of one achievement, `"a"`, with `trigger`.
pub fn define_single(trigger: Value) -> Value {
    json!([{ "id": "a", "trigger": trigger }])
}

/// Returns one achievement per id, which counts `count` events named like its id.
pub fn define_counters(ids: &[&str], count: u64) -> Value {
    ids.iter().map(|id| json!({ "id": id, "trigger": { "event": id, "count": count } })).collect()
}

pub trait EngineExt {
    fn emit(&self, name: &str, payload: Value);
    /// Emits each of `names` with no payload.
    fn play(&self, names: &[&str]);
    fn get_current(&self, id: &str) -> f64;
}

impl EngineExt for Achievements {
    fn emit(&self, name: &str, payload: Value) {
        self.events().emit(name, &payload);
    }

    fn play(&self, names: &[&str]) {
        names.iter().for_each(|name| self.events().emit(name, &()));
    }

    fn get_current(&self, id: &str) -> f64 {
        self.progress(id).unwrap().current
    }
}

/// A shared list that callbacks append to.
pub struct SharedLog<T>(Arc<Mutex<Vec<T>>>);

impl<T> SharedLog<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, item: T) {
        self.0.lock().unwrap().push(item);
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }

    pub fn len(&self) -> usize {
        self.0.lock().unwrap().len()
    }
}

impl<T> Clone for SharedLog<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// A `move` closure with its own clones of some variables.
macro_rules! with {
    ($($name:ident),+ => $closure:expr) => {{
        $(let $name = $name.clone();)+
        $closure
    }};
}
pub(crate) use with;

pub fn record_announcements(engine: &Achievements) -> (SharedLog<String>, Subscription) {
    let ids = SharedLog::new();
    let subscription =
        engine.on_unlock(with!(ids => move |unlocked| ids.push(unlocked.achievement_id.clone())));
    (ids, subscription)
}

/// The messages of an engine's problems. Dropping it fails the test unless each has been taken.
pub struct Problems(SharedLog<String>);

impl std::ops::Deref for Problems {
    type Target = SharedLog<String>;

    fn deref(&self) -> &SharedLog<String> {
        &self.0
    }
}

impl Drop for Problems {
    fn drop(&mut self) {
        let unchecked = self.take();
        if !unchecked.is_empty() && !std::thread::panicking() {
            panic!("the test did not check these problems: {unchecked:#?}");
        }
    }
}

/// Builds an engine whose problems are collected. One that comes after the collection has been
/// dropped is unexpected.
pub fn build_with_problem_log(builder: Builder) -> (Achievements, Problems) {
    let (problems, fail) = (Problems(SharedLog::new()), allow_problems(&[]));
    let messages = Arc::downgrade(&problems.0.0);
    let hook = move |problem: &laurels::Problem| match messages.upgrade() {
        Some(messages) => messages.lock().unwrap().push(problem.to_string()),
        None => fail(problem),
    };
    (builder.on_error(hook).build().unwrap(), problems)
}

/// Builds an engine that collects problems which the saver's thread repeats an unknown number of
/// times. Each must contain one of `allowed`.
pub fn watch_repeated_problems(
    builder: Builder,
    allowed: &[&str],
) -> (Achievements, SharedLog<String>) {
    let (messages, check) = (SharedLog::new(), allow_problems(allowed));
    let hook = with!(messages => move |problem: &laurels::Problem| {
        check(problem);
        messages.push(problem.to_string());
    });
    (builder.on_error(hook).build().unwrap(), messages)
}

#[derive(Clone, Default)]
pub struct Clock(Arc<AtomicU64>);

impl Clock {
    pub fn set(&self, now: u64) {
        self.0.store(now, Ordering::SeqCst);
    }

    pub fn reader(&self) -> impl Fn() -> u64 + Send + Sync + use<> {
        let now = Arc::clone(&self.0);
        move || now.load(Ordering::SeqCst)
    }
}

/// Polls `condition` until it is true. The timeout only turns a hang into a failure.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(30),
            "the condition was still false after 30 s"
        );
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, substrings: &[&str]) {
    let text = text.to_string();
    for substring in substrings {
        assert!(text.contains(substring), "{substring:?} is not in: {text}");
    }
}

/// Unwinds as a panic does, without printing.
pub fn panic_silently() -> ! {
    std::panic::resume_unwind(Box::new("on purpose"))
}

/// A writer whose bytes can be read while something else owns it.
#[derive(Clone, Default)]
pub struct SharedBytes(pub Arc<Mutex<Vec<u8>>>);

impl std::io::Write for SharedBytes {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// Takes the problems reported so far, and asserts that each contains its entry in `expected`.
#[track_caller]
pub fn assert_problems(problems: &Problems, expected: &[&str]) {
    let problems = problems.take();
    assert_eq!(problems.len(), expected.len(), "{problems:#?}");
    for (problem, text) in problems.iter().zip(expected) {
        assert_mentions(problem, &[text]);
    }
}

/// Returns the files in `directory` that have `extension`.
pub fn list_files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|other| other == extension)).collect()
}

/// Leaves `directory` as a storage with no local copies would.
pub fn remove_local_copies(directory: &Path) {
    list_files(directory, "copy").into_iter().for_each(|path| std::fs::remove_file(path).unwrap());
}
