//! Replays a log through an engine, with a fake game for its clocks, conditions and callbacks.

use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::check::log_check::LogChecker;
use super::types::collect_expectations;
use crate::definition::{Fault, RawDiagnostic};
use crate::effects::Conditions;
use crate::journal::{LogCommand, LogError, LogLine, LogReader, LogSettings};
use crate::time::{Day, Zone};
use crate::util::{HashMap, lock};
use crate::{Achievements, Batch, BuildError, Catalog, Condition, Effects, OwedReward, SaveData};

#[cfg(not(target_family = "wasm"))]
pub(super) mod save_file;

/// Replays a JSON Lines log through an engine, one line at a time.
///
/// ```
/// use laurels::tools::Replay;
/// use laurels::{Catalog, Definition, Rule};
///
/// let catalog = Catalog::new([Definition::new("hop").trigger(Rule::event("jumped"))])?;
/// let log = r#"{ "at": 1500, "event": "jumped" }"#;
/// let played = Replay::new(&catalog).run(log.as_bytes())?;
/// assert_eq!(played.unlocks, ["hop"]);
/// # Ok::<(), laurels::BoxError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Replay {
    catalog: Catalog,
    initial_save: SaveData,
}

/// The result of a replay.
#[derive(Debug)]
#[non_exhaustive]
pub struct Played {
    /// The engine, in its state at the end of the log.
    pub achievements: Achievements,
    /// The ids of the announced unlocks, in order.
    pub unlocks: Vec<String>,
    /// The paid rewards, in order. A replay accepts every reward type.
    pub rewards: Vec<OwedReward>,
    /// The first 100 distinct messages of the error hook, including calls that had no effect.
    pub problems: Vec<String>,
    /// The probable typos and type mismatches that the log reveals in the definitions.
    pub warnings: Vec<Fault>,
    /// The settings at the end of the log.
    settings: LogSettings,
}

impl Played {
    /// Returns the last day of the period or season of `id`, such as `2027-10-31`, in the log's
    /// time zone. Returns `None` if it has no future end date.
    pub fn last_day(&self, id: &str) -> Option<String> {
        let end = self.achievements.progress(id)?.ends_at?;
        Some(
            crate::time::to_date(get_zone(self.settings).to_local_time(end.saturating_sub(1)).day)
                .to_string(),
        )
    }
}

/// Hooks that a replay calls at each step.
pub(super) trait ReplayObserver {
    fn on_start(&mut self, _: &Achievements, _: &Arc<FakeGame>) {}
    /// Called before a line or batch, after the calendar has advanced to its time.
    fn before_line(&mut self, _: &Achievements, _line: u64) {}
    /// Called for each event in the log.
    fn on_event(&mut self, _name: &str, _payload: &Value) {}
    /// Called after a line or batch and all of its effects.
    fn after_line(&mut self, _: &Achievements, _line: u64) {}
}

impl ReplayObserver for LogChecker<'_> {
    fn on_event(&mut self, name: &str, payload: &Value) {
        self.record_event(name, payload);
    }
}

impl Replay {
    /// Creates a replay that starts from an empty save.
    pub fn new(catalog: &Catalog) -> Self {
        Self { catalog: catalog.clone(), initial_save: SaveData::default() }
    }

    /// Sets the save that the replay starts from.
    pub fn restore(self, initial_save: SaveData) -> Self {
        Self { initial_save, ..self }
    }

    /// Replays all of `log`. Memory use is independent of its length.
    ///
    /// # Errors
    ///
    /// If `log` is unreadable, a line is invalid or rejected, or the engine cannot be built.
    pub fn run(self, log: impl Read) -> Result<Played, LogError> {
        let catalog = self.catalog.clone();
        let (stats, definitions) = (Vec::from_iter(catalog.stats()), catalog.definitions());
        let expected = collect_expectations(catalog.stats(), definitions.iter().map(|d| &**d));
        let mut checker = LogChecker::new(&expected);
        let played = self.run_with_observer(log, &mut checker)?;
        let into_fault = |item: RawDiagnostic| item.into_fault(&stats, definitions);
        let warnings = checker
            .into_warnings(false)
            .into_faults(|items| items.into_iter().map(into_fault).collect());
        Ok(Played { warnings, ..played })
    }

    pub(super) fn run_with_observer(
        self,
        log: impl Read,
        observer: &mut impl ReplayObserver,
    ) -> Result<Played, LogError> {
        let (mut log, game) = (LogReader::new(log), Arc::new(FakeGame::default()));
        let mut next = log.next_line()?;
        if let Some(first) = &next {
            game.set_clocks(first);
        } else {
            // A log omits `weekBegins` for Monday, so the save's applies only to an empty log.
            lock(&game.settings).week_begins = self.initial_save.today.map(|day| day.week_begins);
        }
        let achievements = game
            .build_engine(&self.catalog, self.initial_save)
            .map_err(|error| log.error(error))?;
        observer.on_start(&achievements, &game);
        achievements.begin_line();
        observer.after_line(&achievements, 0);

        while let Some(line) = next {
            game.set_clocks(&line);
            game.begin_line(&achievements);
            observer.before_line(&achievements, log.line);
            achievements
                .events()
                .batch(|batch| play_batch(&mut log, &game, &achievements, line, batch, observer))?;
            observer.after_line(&achievements, log.line);
            next = log.next_line()?;
        }
        let CallbackOutput { unlocks, rewards, problems } =
            std::mem::take(&mut *lock(&game.output));
        let settings = game.get_settings();
        Ok(Played { achievements, unlocks, rewards, problems, warnings: Vec::new(), settings })
    }
}

/// Applies `line` and the remaining lines of its batch.
fn play_batch(
    log: &mut LogReader<impl Read>,
    game: &Arc<FakeGame>,
    achievements: &Achievements,
    mut line: LogLine,
    batch: &mut Batch<'_>,
    observer: &mut impl ReplayObserver,
) -> Result<(), LogError> {
    loop {
        match line.command {
            LogCommand::Event { name, payload } => {
                observer.on_event(&name, &payload);
                batch.emit(&name, &payload);
            }
            LogCommand::Answer { kind, params, holds } => {
                game.set_condition_result(achievements, kind, params, holds);
            }
            LogCommand::Call(call) => {
                achievements.execute_registration(call).map_err(|error| log.error(error))?;
            }
            LogCommand::Wait => {}
        }
        let next = if line.batch { log.next_line()? } else { None };
        let Some(next) = next else { return Ok(()) };
        line = next;
        if game.set_clocks(&line) {
            game.begin_line(achievements);
        }
    }
}

/// The maximum number of distinct problems retained, since every log line can cause one.
const MAX_PROBLEMS: usize = 100;

/// The clocks, condition results and callbacks that replace the game in a replay.
#[derive(Default)]
pub(super) struct FakeGame {
    clock: AtomicU64,
    play_clock: AtomicU64,
    settings: Mutex<LogSettings>,
    /// Condition results by type, then by params. The key `None` matches any params.
    results: Mutex<HashMap<String, HashMap<Option<Value>, bool>>>,
    output: Mutex<CallbackOutput>,
}

/// The values that the engine passed to the game's callbacks, in order.
#[derive(Default)]
struct CallbackOutput {
    unlocks: Vec<String>,
    rewards: Vec<OwedReward>,
    problems: Vec<String>,
}

/// Returns the zone of `settings`, which the log's reader has validated.
fn get_zone(settings: LogSettings) -> Zone {
    settings.to_zone().unwrap_or(Zone::UTC)
}

impl FakeGame {
    /// Builds an engine that uses this game's clocks and callbacks.
    fn build_engine(
        self: &Arc<Self>,
        catalog: &Catalog,
        initial_save: SaveData,
    ) -> Result<Achievements, BuildError> {
        let [for_clock, for_play_clock, for_zone, for_rewards, for_problems, for_unlocks] =
            std::array::from_fn(|_| Arc::clone(self));
        let mut effects = Effects::<Arc<Self>>::new();
        effects.fallback(|owed, game| {
            lock(&game.output).rewards.push(owed.clone());
            Ok(())
        });
        let achievements = Achievements::builder()
            .catalog(catalog)
            .restore(initial_save)
            .clock(move || for_clock.clock.load(Ordering::Relaxed))
            .play_clock(move || for_play_clock.play_time())
            .zone_source(Box::new(move || get_zone(for_zone.get_settings())))
            .pool_seed(self.get_settings().pool_seed.unwrap_or(0))
            .effects(effects, for_rewards)
            .on_error(move |problem| for_problems.record_problem(problem.to_string()))
            .build()?;
        achievements
            .on_unlock(move |unlocked| {
                lock(&for_unlocks.output).unlocks.push(unlocked.achievement_id.clone())
            })
            .detach();
        Ok(achievements)
    }

    fn record_problem(&self, problem: String) {
        let problems = &mut lock(&self.output).problems;
        if problems.len() < MAX_PROBLEMS && !problems.contains(&problem) {
            problems.push(problem);
        }
    }

    fn get_settings(&self) -> LogSettings {
        *lock(&self.settings)
    }

    /// Brings `engine` up to the clocks and the settings.
    fn begin_line(&self, engine: &Achievements) {
        if let Some(seed) = self.get_settings().pool_seed {
            engine.set_pool_seed(seed);
        }
        engine.begin_line();
    }

    /// Returns the date of the log's wall clock.
    pub fn get_current_day(&self) -> Day {
        get_zone(self.get_settings()).to_local_time(self.clock.load(Ordering::Relaxed)).day
    }

    pub fn play_time(&self) -> u64 {
        self.play_clock.load(Ordering::Relaxed)
    }

    /// Sets the clocks and settings from `line`. Returns `true` if the wall clock or a setting changed.
    fn set_clocks(&self, line: &LogLine) -> bool {
        let changed_settings = lock(&self.settings).update(line.settings);
        let previous_time = self.clock.load(Ordering::Relaxed);
        let time = line.at.unwrap_or(previous_time);
        self.clock.store(time, Ordering::Relaxed);
        if let Some(play_time) = line.play_at.or(line.at) {
            self.play_clock.store(play_time, Ordering::Relaxed);
        }
        changed_settings != LogSettings::default() || time != previous_time
    }

    /// Returns the result that the log has set for a condition, if any.
    pub fn get_condition_result(&self, Condition { kind, params, .. }: &Condition) -> Option<bool> {
        let results = lock(&self.results);
        let results = results.get(kind)?;
        results.get(&Some(params.clone())).or(results.get(&None)).copied()
    }

    /// Sets the result of the condition `kind` for `params`, or for all params if it is `None`.
    fn set_condition_result(
        self: &Arc<Self>,
        engine: &Achievements,
        kind: String,
        params: Option<Value>,
        result: bool,
    ) {
        let mut results_by_type = lock(&self.results);
        let results = results_by_type.entry(kind.clone()).or_default();
        let is_new = results.is_empty();
        if params.is_none() {
            results.clear();
        }
        results.insert(params, result);
        drop(results_by_type);
        if is_new {
            let (game, mut conditions) = (Arc::clone(self), Conditions::default());
            conditions.try_register(kind.clone(), move |params, _| {
                let result =
                    game.get_condition_result(&Condition::new(&kind).params(params.clone()));
                result.ok_or_else(|| format!("the log has no answer for the params {params}"))
            });
            engine.add_conditions(conditions);
        }
    }
}
