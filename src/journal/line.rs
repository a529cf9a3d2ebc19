//! One line of a replay log, which `docs/tools.md` describes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use crate::definition::Definitions;
use crate::reducer::{Command, Guest, PlatformState};
use crate::save::SaveData;
use crate::time::{Weekday, Zone};
use crate::util::json::{Amount, Milliseconds, sparse_struct};
use crate::util::text::format_excerpt;

pub(crate) struct LogLine {
    pub at: Option<u64>,
    /// The play clock, where it differs from `at`.
    pub play_at: Option<u64>,
    pub settings: LogSettings,
    pub command: LogCommand,
    /// Whether the next line is in the same batch.
    pub batch: bool,
}

/// The builder's settings. On a line, each one that is set holds from there on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LogSettings {
    /// Minutes east of UTC.
    pub utc_offset: Option<i32>,
    /// The hour at which a day begins.
    pub day_begins: Option<u8>,
    pub week_begins: Option<Weekday>,
    pub pool_seed: Option<u64>,
}

impl LogSettings {
    /// Applies the settings of a `line`, and returns those that have changed.
    pub fn update(&mut self, line: Self) -> Self {
        fn update_field<T: Copy + Default + PartialEq>(
            own: &mut Option<T>,
            new: Option<T>,
        ) -> Option<T> {
            new.filter(|new| own.replace(*new).unwrap_or_default() != *new)
        }
        Self {
            utc_offset: update_field(&mut self.utc_offset, line.utc_offset),
            day_begins: update_field(&mut self.day_begins, line.day_begins),
            week_begins: update_field(&mut self.week_begins, line.week_begins),
            pool_seed: update_field(&mut self.pool_seed, line.pool_seed),
        }
    }

    /// Returns a message if the offset or the hour is out of range.
    pub fn to_zone(self) -> Result<Zone, String> {
        let (utc_offset, day_begins) = (self.utc_offset.unwrap_or(0), self.day_begins.unwrap_or(0));
        Zone::fixed(utc_offset, day_begins, self.week_begins.unwrap_or_default())
    }
}

/// The operation of one line.
#[allow(clippy::large_enum_variant, reason = "a line is held only until it is run or written")]
pub(crate) enum LogCommand {
    Event {
        name: String,
        payload: Value,
    },
    /// Sets a condition's result for `params`, or for any params if `None`.
    Answer {
        kind: String,
        params: Option<Value>,
        holds: bool,
    },
    Call(Command),
    /// A line with only a time.
    Wait,
}

sparse_struct! {
    /// The serialised fields of a line. The errors of an untagged enum would name no field.
    #[derive(Default, Serialize, Deserialize)]
    #[serde(default, rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
    pub(super) struct LineFields omit_defaults {
        at: Option<Milliseconds>,
        #[serde(alias = "play_at")]
        play_at: Option<Milliseconds>,
        #[serde(alias = "utc_offset")]
        utc_offset: Option<i32>,
        #[serde(alias = "day_begins")]
        day_begins: Option<u8>,
        #[serde(alias = "week_begins")]
        week_begins: Option<Weekday>,
        #[serde(alias = "pool_seed")]
        pool_seed: Option<u64>,
        event: Option<String>,
        payload: Option<Value>,
        condition: Option<String>,
        params: Option<Value>,
        holds: Option<bool>,
        unlock: Option<SmolStr>,
        adopt: Option<Vec<String>>,
        #[serde(alias = "unlocked_at")]
        unlocked_at: Option<BTreeMap<String, Milliseconds>>,
        platform: Option<SmolStr>,
        account: Option<SmolStr>,
        guest: Option<Box<Guest>>,
        read_back: Option<Box<PlatformState>>,
        advance: Option<SmolStr>,
        amount: Option<Amount>,
        to: Option<Amount>,
        #[serde(alias = "set_progress")]
        set_progress: Option<SmolStr>,
        #[serde(alias = "set_stat")]
        set_stat: Option<SmolStr>,
        reset: Option<SmolStr>,
        #[serde(alias = "reset_stat")]
        reset_stat: Option<SmolStr>,
        reroll: Option<SmolStr>,
        disqualify: Option<SmolStr>,
        requalify: Option<bool>,
        #[serde(alias = "lift_disqualification")]
        lift_disqualification: Option<SmolStr>,
        pump: Option<bool>,
        register: Option<Definitions>,
        replace: Option<Definitions>,
        load: Option<SaveData>,
        merge: Option<SaveData>,
        #[serde(alias = "restore_slot")]
        restore_slot: Option<SaveData>,
        batch: bool,
    }
}

impl LogLine {
    pub(super) fn into_fields(self) -> LineFields {
        let (at, play_at) = (self.at.map(Milliseconds), self.play_at.map(Milliseconds));
        let LogSettings { utc_offset, day_begins, week_begins, pool_seed } = self.settings;
        let mut line = LineFields {
            at,
            play_at,
            utc_offset,
            day_begins,
            week_begins,
            pool_seed,
            batch: self.batch,
            ..LineFields::default()
        };
        match self.command {
            LogCommand::Event { name, payload } => {
                (line.event, line.payload) = (Some(name), Some(payload).filter(|p| !p.is_null()));
            }
            LogCommand::Answer { kind, params, holds } => {
                (line.condition, line.params, line.holds) = (Some(kind), params, Some(holds));
            }
            LogCommand::Call(call) => line.set_call(call),
            LogCommand::Wait => {}
        }
        line
    }

    /// Parses one line. The error is a message for the log's author.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        // Serde would also read a list as a struct, field by field.
        if !text.trim_start().starts_with('{') {
            return Err(EXPECTED_OBJECT.to_owned());
        }
        let mut line: LineFields =
            serde_json::from_str(text).map_err(|error| describe_error(&error, text))?;
        let command = line.take_command()?;
        if !matches!(line.take_command(), Ok(LogCommand::Wait)) {
            return Err(MULTIPLE_COMMANDS.to_owned());
        }
        let unused_fields = [
            (line.payload.is_some(), "\"payload\" needs \"event\""),
            (line.unlocked_at.is_some(), "\"unlockedAt\" needs \"adopt\""),
            (line.platform.is_some(), "\"platform\" needs \"account\""),
            (line.amount.or(line.to).is_some(), "\"advance\" takes one of \"amount\" and \"to\""),
            (
                line.holds.is_some() || line.params.is_some(),
                "\"holds\" and \"params\" need \"condition\"",
            ),
        ];
        if let Some((_, message)) = unused_fields.into_iter().find(|(is_unused, _)| *is_unused) {
            return Err(message.to_owned());
        }
        let LineFields { utc_offset, day_begins, week_begins, pool_seed, .. } = line;
        let settings = LogSettings { utc_offset, day_begins, week_begins, pool_seed };
        settings.to_zone()?;
        Ok(Self {
            settings,
            at: line.at.map(|at| at.0),
            play_at: line.play_at.map(|at| at.0),
            command,
            batch: line.batch,
        })
    }
}

pub(super) const MULTIPLE_COMMANDS: &str = "a line can do one thing; split it";
const EXPECTED_OBJECT: &str =
    "expected one object per line, such as { \"event\": \"player:moved\" }";

fn describe_error(error: &serde_json::Error, text: &str) -> String {
    let (message, column) = (error.to_string(), error.column());
    let cause = message.strip_suffix(&format!(" at line 1 column {column}")).unwrap_or(&message);
    match cause.split_once(", expected one of `at`") {
        Some((unknown, _)) => format!("{unknown}; an event's own fields go inside \"payload\""),
        None if error.is_eof() => format!("{cause}; {EXPECTED_OBJECT}"),
        None if error.is_syntax() => {
            format!("{cause}{} (column {column})", format_excerpt(text, column.saturating_sub(1)))
        }
        None => format!("{cause} (column {column})"),
    }
}

impl LineFields {
    fn set_call(&mut self, call: Command) {
        match call {
            Command::Unlock(id) => self.unlock = Some(id),
            Command::Adopt(unlocks) => {
                // If an id is listed twice, the first occurrence wins.
                let first_unlocks = BTreeMap::from_iter(unlocks.iter().rev().cloned());
                let times =
                    first_unlocks.into_iter().filter_map(|(id, at)| Some((id, Milliseconds(at?))));
                self.unlocked_at =
                    Some(BTreeMap::from_iter(times)).filter(|times| !times.is_empty());
                self.adopt = Some(unlocks.into_iter().map(|(id, _)| id).collect());
            }
            Command::SetAccount(platform, account) => {
                (self.platform, self.account) = (Some(platform), Some(account));
            }
            Command::BeginGuestPlay(guest) => self.guest = Some(guest),
            Command::ReadBack(remote) => self.read_back = Some(remote),
            Command::Advance(id, by) => (self.advance, self.amount) = (Some(id), Some(Amount(by))),
            Command::AdvanceTo(id, to) => (self.advance, self.to) = (Some(id), Some(Amount(to))),
            Command::SetProgress(id, to) => {
                (self.set_progress, self.to) = (Some(id), Some(Amount(to)))
            }
            Command::SetStat(id, to) => (self.set_stat, self.to) = (Some(id), Some(Amount(to))),
            Command::Reset(id) => self.reset = Some(id),
            Command::ResetStat(id) => self.reset_stat = Some(id),
            Command::Reroll(id) => self.reroll = Some(id),
            Command::Disqualify(reason) => self.disqualify = Some(reason),
            Command::Requalify(None) => self.requalify = Some(true),
            Command::Requalify(reason) => self.lift_disqualification = reason,
            Command::Pump => self.pump = Some(true),
            Command::Register(definitions) => self.register = Some(*definitions),
            Command::Replace(definitions) => self.replace = Some(*definitions),
            Command::Load(save) => self.load = Some(*save),
            Command::Merge(save) => self.merge = Some(*save),
            Command::RestoreSlot(slot) => self.restore_slot = Some(*slot),
        }
    }

    /// Removes the fields of one command and returns it, or returns `Wait` if there is none.
    fn take_command(&mut self) -> Result<LogCommand, &'static str> {
        if let Some(name) = self.event.take() {
            let payload = self.payload.take().unwrap_or_default();
            return Ok(LogCommand::Event { name, payload });
        }
        if let Some(kind) = self.condition.take() {
            let holds = self.holds.take().ok_or("\"condition\" needs \"holds\": true or false")?;
            return Ok(LogCommand::Answer { kind, params: self.params.take(), holds });
        }
        if let Some(id) = self.advance.take() {
            if let Some(Amount(amount)) = self.amount.take() {
                return Ok(LogCommand::Call(Command::Advance(id, amount)));
            }
            let Amount(to) = self.to.take().ok_or("\"advance\" needs an \"amount\"")?;
            return Ok(LogCommand::Call(Command::AdvanceTo(id, to)));
        }
        if let Some(id) = self.set_progress.take() {
            let Amount(to) = self.to.take().ok_or("\"setProgress\" needs \"to\"")?;
            return Ok(LogCommand::Call(Command::SetProgress(id, to)));
        }
        if let Some(id) = self.set_stat.take() {
            let Amount(to) = self.to.take().ok_or("\"setStat\" needs \"to\"")?;
            return Ok(LogCommand::Call(Command::SetStat(id, to)));
        }
        if let Some(ids) = self.adopt.take() {
            let mut times = self.unlocked_at.take().unwrap_or_default();
            let attach_time = |id| {
                let at = times.remove(&id).map(|at| at.0);
                (id, at)
            };
            let unlocks = ids.into_iter().map(attach_time).collect();
            if !times.is_empty() {
                return Err("\"unlockedAt\" has an id that \"adopt\" does not list");
            }
            return Ok(LogCommand::Call(Command::Adopt(unlocks)));
        }
        if let Some(account) = self.account.take() {
            let platform = self.platform.take().ok_or("\"account\" needs a \"platform\"")?;
            return Ok(LogCommand::Call(Command::SetAccount(platform, account)));
        }
        let call = (self.unlock.take().map(Command::Unlock))
            .or_else(|| self.guest.take().map(Command::BeginGuestPlay))
            .or_else(|| self.read_back.take().map(Command::ReadBack))
            .or_else(|| self.reset.take().map(Command::Reset))
            .or_else(|| self.reset_stat.take().map(Command::ResetStat))
            .or_else(|| self.reroll.take().map(Command::Reroll))
            .or_else(|| self.disqualify.take().map(Command::Disqualify))
            .or_else(|| {
                self.lift_disqualification.take().map(|reason| Command::Requalify(Some(reason)))
            })
            .or_else(|| self.requalify.take().filter(|yes| *yes).map(|_| Command::Requalify(None)))
            .or_else(|| self.pump.take().filter(|pump| *pump).map(|_| Command::Pump))
            .or_else(|| self.register.take().map(Box::new).map(Command::Register))
            .or_else(|| self.replace.take().map(Box::new).map(Command::Replace))
            .or_else(|| self.load.take().map(Box::new).map(Command::Load))
            .or_else(|| self.merge.take().map(Box::new).map(Command::Merge))
            .or_else(|| self.restore_slot.take().map(Box::new).map(Command::RestoreSlot));
        Ok(call.map_or(LogCommand::Wait, LogCommand::Call))
    }
}
