//! A wrapper around the reducer that queues a log line for each action that a replay needs. Lines
//! are written outside the store's lock.

use std::io::{self, BufWriter, Write};
use std::sync::{Arc, Mutex, OnceLock};

use super::line::{LogCommand, LogLine, LogSettings};
use crate::catalog::RecordedInput;
use crate::reducer::{Action, Command, Effect, Origin, Outcome, Reducer, SavePriority};
use crate::save::SaveData;
use crate::util::{HashMap, catch_panic, json, lock};

pub(crate) struct Recorder {
    pub writer: Arc<LogWriter>,
    /// How many announcements were pending when the recording began. A replay will not make those
    /// itself, so they are recorded like any other event.
    earlier_announcement_count: usize,
}

impl Recorder {
    /// Begins a recording with the current progress. Returns the save priority of that action.
    pub fn begin(writer: Arc<LogWriter>, reducer: &mut Reducer) -> (Self, SavePriority) {
        let announcements = reducer.effects().iter().filter(|e| matches!(e, Effect::Announce(..)));
        let recorder = Self { writer, earlier_announcement_count: announcements.count() };
        reducer.get_next_time().detect_restart();
        let mut initial_state = reducer.player().to_data();
        initial_state.uncounted.clear();
        // It is not a load, so that replaying over another save removes nothing from that.
        let command = (initial_state != SaveData::default())
            .then_some(LogCommand::Call(Command::Merge(Box::new(initial_state))));
        let outcome =
            recorder.reduce_and_log(Vec::from_iter(command), Action::RecordingBegan, reducer);
        (recorder, outcome.priority)
    }

    #[inline(never)]
    pub fn reduce(&mut self, mut action: Action<'_>, reducer: &mut Reducer) -> Outcome {
        let commands = match &mut action {
            Action::Called(Command::Merge(other)) | Action::FoundInStorage(other) => {
                // A replay is a launch of its own, and a merge there could count the recorded
                // events twice. So it loads the result, and makes the announcements itself.
                let mut merged = reducer.preview_merge(SaveData::clone(other));
                merged.uncounted.clear();
                Vec::from_iter(
                    (!merged.is_new_player())
                        .then_some(LogCommand::Call(Command::Load(Box::new(merged)))),
                )
            }
            // Without its fork the merge is made under the lock, where it can be recorded.
            Action::MergedInBackground(_) => {
                reducer.cancel_fork();
                Vec::new()
            }
            Action::Called(call) => vec![LogCommand::Call(call.clone())],
            Action::Matched { matches, origin, .. } => {
                if *origin != Origin::Game && self.earlier_announcement_count > 0 {
                    self.earlier_announcement_count -= 1;
                    *origin = Origin::Game;
                }
                matches.inputs.iter().filter_map(|input| self.to_command(input, *origin)).collect()
            }
            _ => Vec::new(),
        };
        self.reduce_and_log(commands, action, reducer)
    }

    /// Applies `action`, and queues `commands` as its lines unless it did nothing.
    fn reduce_and_log(
        &self,
        commands: Vec<LogCommand>,
        action: Action<'_>,
        reducer: &mut Reducer,
    ) -> Outcome {
        if commands.is_empty() {
            return reducer.reduce(action);
        }
        let mut now = reducer.get_next_time();
        if matches!(action, Action::Matched { origin: Origin::Unlock { .. }, .. }) {
            now.rewind_to_last_unlock();
        }
        let (at, play_at) = (now.wall(), now.read_raw_play_time() as u64);
        let (zone, local) = now.read_local_time();
        // A replay reads the calendar before each line, and so must the game.
        let calendar_priority = reducer.reduce(Action::LineBegan).priority;
        reducer.get_next_time().pin(at, play_at);
        let is_pump = matches!(action, Action::Called(Command::Pump));
        let mut outcome = reducer.reduce(action);
        outcome.priority = outcome.priority.max(calendar_priority);

        let is_idle_pump = is_pump && outcome.priority == SavePriority::None;
        if !(is_idle_pump || outcome.result.is_err() || reducer.is_disposed()) {
            let settings = LogSettings {
                utc_offset: Some(local.offset_minutes),
                day_begins: Some(zone.day_begins()),
                week_begins: Some(zone.week_begins),
                pool_seed: Some(reducer.player().pool_seed),
            };
            let line_count = commands.len();
            let lines = (1..).zip(commands).map(|(line_number, command)| LogLine {
                at: Some(at),
                play_at: Some(play_at).filter(|play_at| *play_at != at),
                settings,
                command,
                batch: line_number < line_count,
            });
            lock(&self.writer.queue).extend(lines);
            // The game's writer must not be dropped under the lock, so the effect does not own it.
            let writer = Arc::downgrade(&self.writer);
            reducer.effects_mut().push(Effect::Run(Box::new(move || {
                if let Some(writer) = writer.upgrade() {
                    writer.write_queued();
                }
            })));
        }
        outcome
    }

    fn to_command(&self, input: &RecordedInput, origin: Origin) -> Option<LogCommand> {
        match input.clone() {
            // A replay makes the engine's own announcements itself.
            RecordedInput::Event { .. } if origin != Origin::Game => None,
            RecordedInput::Event { name, payload } => Some(LogCommand::Event { name, payload }),
            RecordedInput::Answer { condition, holds } => Some(LogCommand::Answer {
                kind: condition.kind,
                params: Some(condition.params),
                holds,
            }),
            RecordedInput::Unrecordable(reason) => {
                self.writer.missing_event.get_or_init(|| reason);
                None
            }
        }
    }
}

pub(crate) struct LogWriter {
    queue: Mutex<Vec<LogLine>>,
    /// Held while the queue is emptied, so that lines are written in order.
    output: Mutex<Output>,
    /// The serialisation error of the first event that could not be recorded.
    missing_event: OnceLock<String>,
}

struct Output {
    /// `None` once finished. The first error also ends the log, since one with a gap would replay
    /// incorrectly.
    writer: Option<io::Result<BufWriter<Box<dyn Write + Send>>>>,
    /// The last result of each condition, by type and params. Only a change is logged.
    condition_results: HashMap<(String, String), bool>,
    /// The settings as of the last line. Only a change is logged.
    settings: LogSettings,
}

impl LogWriter {
    pub fn new(writer: impl Write + Send + 'static) -> Self {
        let output = Output {
            writer: Some(Ok(BufWriter::new(Box::new(writer)))),
            condition_results: HashMap::default(),
            settings: LogSettings::default(),
        };
        Self { queue: Mutex::default(), output: Mutex::new(output), missing_event: OnceLock::new() }
    }

    fn write_queued(&self) {
        let mut output = lock(&self.output);
        let lines = std::mem::take(&mut *lock(&self.queue));
        let result = catch_panic("the recording's writer", || {
            lines.into_iter().try_for_each(|line| output.write(line))
        });
        if let Err(error) = result.unwrap_or_else(|panic| Err(io::Error::other(panic))) {
            output.writer = Some(Err(error));
        }
    }

    pub fn finish(&self) -> io::Result<()> {
        self.write_queued();
        let writer = lock(&self.output).writer.take();
        let Some(writer) = writer else { return Ok(()) };
        writer?.flush()?;
        match self.missing_event.get() {
            Some(reason) => Err(io::Error::other(format!("it lacks an event: {reason}"))),
            None => Ok(()),
        }
    }
}

impl Output {
    fn write(&mut self, mut line: LogLine) -> io::Result<()> {
        let Some(Ok(writer)) = &mut self.writer else { return Ok(()) };
        if let LogCommand::Answer { kind, params, holds } = &line.command {
            let previous =
                self.condition_results.insert((kind.clone(), json::to_string(params)), *holds);
            if previous == Some(*holds) {
                return Ok(());
            }
        }
        line.settings = self.settings.update(line.settings);
        serde_json::to_writer(&mut *writer, &line.into_fields())?;
        writer.write_all(b"\n")
    }
}
