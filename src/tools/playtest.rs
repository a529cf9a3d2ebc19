//! A test harness for achievements, with a manually advanced clock.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use serde::Serialize;
use serde_json::Value;

use super::types::{format_suggestion, suggest_closest};
use super::{Explanation, Replay};
use crate::limits::QUOTED_CHARACTERS;
use crate::time::parse_day;
use crate::util::json::{self, restore_f32_decimal};
use crate::util::lock;
use crate::util::text::Escaped;
use crate::{
    Achievements, BorrowedEvent, Builder, Date, Definition, Definitions, Event, IntoDefinitions,
    Number, Progress, Recording, Reward, Rule, SaveData, Unlocked,
};

const DAY_MILLISECONDS: u64 = 86_400_000;
/// Noon UTC on Monday 2001-01-01, which precedes any game's season.
const START_TIME: u64 = 11_323 * DAY_MILLISECONDS + DAY_MILLISECONDS / 2;
/// The number of trailing log lines that a failed assertion prints.
const MAX_SHOWN_LINES: usize = 20;

/// An engine for tests. A failed assertion prints the cause, as `laurels explain` does.
///
/// The clock starts at noon UTC on Monday 2001-01-01, and advances only through the `wait` methods.
///
/// ```
/// use laurels::tools::Playtest;
/// use laurels::{Definition, Rule};
///
/// let play = Playtest::new([Definition::new("hop").trigger(Rule::event("jumped").count(2))]);
/// play.emit("jumped", &()).assert_progress("hop", 1).assert_locked("hop");
/// play.emit("jumped", &()).assert_unlocked("hop");
/// ```
///
/// # Panics
///
/// Each assertion panics if it fails, if its `id` is not defined, or if the engine has reported a
/// [problem](Self::take_problems), such as an unregistered condition.
pub struct Playtest {
    achievements: Achievements,
    /// The game's settings, for the next launch.
    settings: Builder,
    environment: Arc<Environment>,
    recording: Mutex<Option<Recording>>,
    log: SharedLog,
    /// A replay with the catalog from the start of `log`.
    replay: Replay,
}

/// What outlives a launch.
#[derive(Default)]
struct Environment {
    /// The milliseconds since [`START_TIME`].
    elapsed: AtomicU64,
    /// How many of those passed while the play clock was paused.
    paused_time: AtomicU64,
    is_paused: AtomicBool,
    problems: Mutex<Vec<String>>,
    rewards: Mutex<Vec<Reward>>,
}

impl Environment {
    fn read_clock(&self) -> u64 {
        START_TIME + self.elapsed.load(Ordering::Relaxed)
    }

    fn read_play_clock(&self) -> u64 {
        self.read_clock() - self.paused_time.load(Ordering::Relaxed)
    }
}

/// Setup and input.
impl Playtest {
    /// Creates an engine with `definitions` and an empty save.
    ///
    /// # Panics
    ///
    /// If the definitions are invalid.
    #[track_caller]
    pub fn new<Via>(definitions: impl IntoDefinitions<Via>) -> Self {
        Self::from_builder(Achievements::builder().definitions(definitions))
    }

    /// Creates an engine from the game's `builder`, with its conditions, rewards and time zone. The
    /// clocks and the error hook are replaced.
    ///
    /// # Panics
    ///
    /// If the engine cannot be built.
    #[track_caller]
    pub fn from_builder(builder: Builder) -> Self {
        Self::launch(builder, Arc::default())
    }

    #[track_caller]
    fn launch(builder: Builder, environment: Arc<Environment>) -> Self {
        let settings = builder.clone_settings();
        let [for_clock, for_play_clock, for_problems, for_rewards] =
            std::array::from_fn(|_| Arc::clone(&environment));
        let builder = builder
            .clock(move || for_clock.read_clock())
            .play_clock(move || for_play_clock.read_play_clock())
            .on_error(move |problem| lock(&for_problems.problems).push(problem.to_string()));
        let achievements = match builder.build() {
            Ok(achievements) => achievements,
            Err(error) => panic!("the engine cannot be built:\n{error}"),
        };
        let record_rewards = move |unlocked: &Unlocked| {
            let rewards = unlocked.definition().map_or(&[][..], |definition| &definition.rewards);
            lock(&for_rewards.rewards).extend_from_slice(rewards);
        };
        achievements.on_unlock(record_rewards).detach();
        let (log, replay) = (SharedLog::default(), Replay::new(&achievements.snapshot().catalog));
        let recording = Mutex::new(Some(achievements.record(log.clone())));
        achievements.pump();
        Self { achievements, settings, environment, recording, log, replay }
    }

    /// Quits, and starts a new engine from the JSON of the save, with the builder's definitions.
    /// The clocks keep their time.
    ///
    /// # Panics
    ///
    /// If the save cannot be written or opened.
    #[track_caller]
    pub fn relaunch(&mut self) -> &Self {
        let save = self
            .achievements
            .dispose()
            .and_then(|()| SaveData::from_json(self.achievements.export().to_json()));
        let save = match save {
            Ok(save) => save,
            Err(error) => panic!("the game cannot be relaunched: {error}"),
        };
        let builder = self.settings.clone_settings().version(save.version()).restore(save);
        *self = Self::launch(builder, Arc::clone(&self.environment));
        self
    }

    /// Returns the engine, to pass to game code or for calls such as `advance`.
    pub fn achievements(&self) -> &Achievements {
        &self.achievements
    }

    /// Sends a typed event.
    pub fn send<E: Event>(&self, event: &E) -> &Self {
        self.achievements.events().send(event);
        self
    }

    /// Sends a typed event with borrowed fields.
    pub fn send_borrowed<E: BorrowedEvent>(&self, event: &E) -> &Self {
        self.achievements.events().send_borrowed(event);
        self
    }

    /// Emits an event by name. Pass `&()` for no payload.
    pub fn emit<T: Serialize + ?Sized>(&self, name: &str, payload: &T) -> &Self {
        self.achievements.events().emit(name, payload);
        self
    }

    /// Stops the play clock, as a pause menu does. Waiting then passes days, but no time limit.
    pub fn pause(&self) -> &Self {
        self.environment.is_paused.store(true, Ordering::Relaxed);
        self
    }

    /// Ends a [`pause`](Self::pause).
    pub fn unpause(&self) -> &Self {
        self.environment.is_paused.store(false, Ordering::Relaxed);
        self
    }

    /// [Rerolls](Achievements::reroll) the pool member `id`.
    ///
    /// # Panics
    ///
    /// If it cannot be rerolled.
    #[track_caller]
    pub fn reroll(&self, id: &str) -> &Self {
        let has_rerolled = self.achievements.reroll(id);
        self.assert_no_problems();
        let snapshot = self.achievements.snapshot();
        let pool = snapshot.definition(id).and_then(|d| snapshot.pool(d.pool.as_ref()?));
        assert!(has_rerolled, "{id:?} cannot be rerolled in {pool:?}");
        self
    }

    /// Returns the ids of the members that the pool `id` has selected.
    ///
    /// # Panics
    ///
    /// If no pool has that id.
    #[track_caller]
    pub fn list_selected(&self, id: &str) -> Vec<String> {
        let snapshot = self.achievements.snapshot();
        let Some(pool) = snapshot.pool(id) else {
            let ids = snapshot.catalog.pools().map(|pool| pool.id.as_str());
            panic!("no pool has the id {id:?}{}", suggest_closest(id, ids))
        };
        pool.member_ids().map(str::to_owned).collect()
    }

    /// Returns the [player's date](crate::Snapshot::today).
    pub fn today(&self) -> Option<Date> {
        self.achievements.snapshot().today()
    }

    /// Advances the clock by `time`.
    pub fn wait(&self, time: Duration) -> &Self {
        self.wait_milliseconds(u64::try_from(time.as_millis()).unwrap_or(u64::MAX))
    }

    /// Advances the clock by `days` days.
    pub fn wait_days(&self, days: u32) -> &Self {
        self.wait_milliseconds(u64::from(days) * DAY_MILLISECONDS)
    }

    /// Advances the clock to noon UTC on `date`, such as `"2027-10-25"`.
    ///
    /// # Panics
    ///
    /// If `date` is invalid, or the clock is past noon on it.
    #[track_caller]
    pub fn wait_until(&self, date: &str) -> &Self {
        let Some(day) = parse_day(date) else {
            panic!("{date:?} is not a date such as \"2027-10-25\"")
        };
        let noon =
            u64::try_from(day).map_or(0, |day| day * DAY_MILLISECONDS + DAY_MILLISECONDS / 2);
        let Some(time) = noon.checked_sub(self.environment.read_clock()) else {
            panic!("the clock is already past noon on {date}")
        };
        self.wait_milliseconds(time)
    }

    fn wait_milliseconds(&self, time: u64) -> &Self {
        let Environment { elapsed, paused_time, is_paused, .. } = &*self.environment;
        let time = time.min(u64::MAX - self.environment.read_clock());
        elapsed.fetch_add(time, Ordering::Relaxed);
        if is_paused.load(Ordering::Relaxed) {
            paused_time.fetch_add(time, Ordering::Relaxed);
        }
        self.achievements.pump();
        self
    }

    /// Removes and returns the messages passed to the error hook, for a test that expects them.
    pub fn take_problems(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.environment.problems))
    }
}

/// Assertions.
impl Playtest {
    /// Asserts that an achievement is unlocked.
    #[track_caller]
    pub fn assert_unlocked(&self, id: &str) -> &Self {
        self.assert_or_explain(id, self.expect_progress(id).unlocked, format_args!("unlocked"))
    }

    /// Asserts that an achievement is locked.
    #[track_caller]
    pub fn assert_locked(&self, id: &str) -> &Self {
        self.assert_or_explain(id, !self.expect_progress(id).unlocked, format_args!("locked"))
    }

    /// Asserts that an achievement has [failed](Progress::failed).
    #[track_caller]
    pub fn assert_failed(&self, id: &str) -> &Self {
        self.assert_or_explain(id, self.expect_progress(id).failed, format_args!("failed"))
    }

    /// Asserts that unlocks in this test have earned the reward of the type `kind` with `params`
    /// exactly `times` times, whether or not it has been paid. For no params, pass `json!({})`.
    #[track_caller]
    pub fn assert_reward(&self, kind: &str, params: impl Into<Value>, times: usize) -> &Self {
        self.assert_no_problems();
        let (params, rewards) = (params.into(), lock(&self.environment.rewards).clone());
        let count = rewards.iter().filter(|r| r.kind == kind && r.params == params).count();
        assert!(
            count == times,
            "expected the reward {kind:?} with {params} {times} times, not {count}; the rewards are {}\n\n{}",
            Escaped(&json::to_string(&rewards)),
            format_log_tail(&self.finish_log())
        );
        self
    }

    /// Asserts an achievement's [`current`](Progress::current), allowing for rounding.
    #[track_caller]
    pub fn assert_progress<Via>(&self, id: &str, current: impl Number<Via>) -> &Self {
        let current = restore_f32_decimal(current.to_f64());
        self.assert_or_explain(
            id,
            is_close(self.expect_progress(id).current, current),
            format_args!("at {current}"),
        )
    }

    /// Asserts an achievement's completion count.
    #[track_caller]
    pub fn assert_times(&self, id: &str, times: u64) -> &Self {
        let actual = self.expect_progress(id).times;
        self.assert_or_explain(
            id,
            actual == times,
            format_args!("completed {times} times, not {actual}"),
        )
    }

    /// Asserts a stat's value, allowing for rounding.
    #[track_caller]
    pub fn assert_stat<Via>(&self, id: &str, value: impl Number<Via>) -> &Self {
        self.assert_stat_value(id, None, value.to_f64())
    }

    /// Asserts the value of one key of a stat's `by`, allowing for rounding.
    #[track_caller]
    pub fn assert_stat_key<Via>(
        &self,
        id: &str,
        key: impl Into<Value>,
        value: impl Number<Via>,
    ) -> &Self {
        self.assert_stat_value(id, Some(key.into()), value.to_f64())
    }

    #[track_caller]
    fn expect_progress(&self, id: &str) -> Progress {
        self.assert_no_problems();
        let snapshot = self.achievements.snapshot();
        let Some(progress) = snapshot.progress(id) else {
            let hint = format_suggestion(snapshot.catalog.similar_id(id));
            panic!("no achievement has the id {id:?}{hint}")
        };
        progress
    }

    #[track_caller]
    fn assert_or_explain(&self, id: &str, condition: bool, expected: fmt::Arguments<'_>) -> &Self {
        if !condition {
            let log = self.finish_log();
            let explanation = try_explain(self.replay.clone(), &log, id);
            let cause = explanation.as_ref().map(ToString::to_string).unwrap_or_default();
            panic!("expected {id:?} to be {expected}\n\n{cause}\n{}", format_log_tail(&log));
        }
        self
    }

    #[track_caller]
    fn assert_stat_value(&self, id: &str, key: Option<Value>, expected: f64) -> &Self {
        self.assert_no_problems();
        let (snapshot, expected) = (self.achievements.snapshot(), restore_f32_decimal(expected));
        let Some(stat) = snapshot.stat(id) else {
            let ids = snapshot.stats().map(|stat| stat.definition.id.as_str());
            panic!("no stat has the id {id:?}{}", suggest_closest(id, ids))
        };
        assert!(
            key.is_none() || stat.definition.rule.by.is_some(),
            "the stat {id:?} has no \"by\", so no keys"
        );
        let value = key.clone().map_or(stat.value, |key| stat.key(key));
        if value.is_some_and(|value| is_close(value, expected)) {
            return self;
        }
        // `explain` accepts only achievements, so add one that reads the stat.
        let reader =
            Definition::new(format!("reader of {id}")).trigger(Rule::stat(id).count(f64::MAX));
        let (log, reader_id) = (self.finish_log(), reader.id.clone());
        let catalog =
            snapshot.catalog.clone().with_definitions(Definitions::new([], [reader])).ok();
        let explanation =
            catalog.and_then(|catalog| try_explain(Replay::new(&catalog), &log, &reader_id));
        let rules = String::from_iter(
            explanation
                .iter()
                .flat_map(|explanation| &explanation.rules)
                .map(|rule| format!("\n{rule}")),
        );
        let key = key.map_or(String::new(), |key| format!(" for {}", Escaped(&key.to_string())));
        let value = value.map_or("has no value".to_owned(), |value| format!("is {value}"));
        panic!(
            "expected the stat {id:?}{key} to be {expected}, and it {value}\n{rules}\n{}",
            format_log_tail(&log)
        );
    }

    #[track_caller]
    fn assert_no_problems(&self) {
        if let Some(problem) = self.take_problems().first() {
            panic!("the engine reported a problem: {}", Escaped(problem));
        }
    }

    /// Stops recording and returns the log.
    fn finish_log(&self) -> String {
        let recording = lock(&self.recording).take();
        let finished = recording.map_or(Ok(()), Recording::finish);
        let mut log = String::from_utf8_lossy(&lock(&self.log.0)).into_owned();
        if let Err(error) = finished {
            log += &format!("// {error}\n");
        }
        log
    }
}

fn is_close(actual: f64, expected: f64) -> bool {
    // The absolute cap makes an off-by-one fail for large counts too.
    (actual - expected).abs() <= (expected.abs() / 1e6).min(0.001)
}

fn try_explain(replay: Replay, log: &str, id: &str) -> Option<Explanation> {
    replay.explain(log.as_bytes(), id).ok().flatten()
}

/// Formats the last [`MAX_SHOWN_LINES`] lines of `log`, numbered as in explanations.
fn format_log_tail(log: &str) -> String {
    let mut text = "What was played:\n".to_owned();
    for (number, line) in
        (1..).zip(log.lines()).skip(log.lines().count().saturating_sub(MAX_SHOWN_LINES))
    {
        let prefix = String::from_iter(line.chars().take(QUOTED_CHARACTERS));
        text += &format!("{number:>4}  {}\n", Escaped(&prefix));
    }
    text
}

#[derive(Clone, Default)]
struct SharedLog(Arc<Mutex<Vec<u8>>>);

impl io::Write for SharedLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        lock(&self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for Playtest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Playtest").field(&self.achievements).finish()
    }
}
