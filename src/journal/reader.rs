//! Reads a replay log one line at a time, within the size limits of a line.

use std::fmt;
use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use serde::de::IgnoredAny;

use super::line::{LogCommand, LogLine, MULTIPLE_COMMANDS};
use crate::limits::{LOG_LINE_BYTES, LOG_LINE_OBJECTS, LOG_LINE_VALUES};
use crate::reducer::Command;
use crate::util::text::Escaped;

const BUFFER_BYTES: usize = 1 << 16;

/// An error in a replay log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {}", Escaped(.message))]
#[non_exhaustive]
pub struct LogError {
    /// The line number, starting at 1.
    pub line: u64,
    /// The description of the error.
    pub message: String,
}

pub(crate) struct LogReader<R> {
    input: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    text: String,
    /// The number of the line last read.
    pub line: u64,
}

impl<R: Read> LogReader<R> {
    pub fn new(input: R) -> Self {
        let decoded =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let input = BufReader::with_capacity(BUFFER_BYTES, decoded);
        Self { input, text: String::new(), line: 0 }
    }

    pub fn error(&self, message: impl fmt::Display) -> LogError {
        LogError { line: self.line, message: message.to_string() }
    }

    /// Returns the next line that is not blank or a comment.
    pub fn next_line(&mut self) -> Result<Option<LogLine>, LogError> {
        loop {
            self.text.clear();
            self.line += 1;
            let read =
                self.input.by_ref().take(LOG_LINE_BYTES as u64 + 1).read_line(&mut self.text);
            match read.map_err(|error| self.error(error))? {
                0 => return Ok(None),
                length if length > LOG_LINE_BYTES => {
                    let limit = LOG_LINE_BYTES >> 20;
                    return Err(self.error(format!("it is longer than the limit of {limit} MiB")));
                }
                _ if self.text.trim().is_empty() || self.text.trim().starts_with("//") => {}
                _ => {
                    let text = self.text.trim_end();
                    let line = parse_within_limits(text);
                    // Release the buffer of a long line before it is replayed.
                    self.text.clear();
                    self.text.shrink_to(BUFFER_BYTES);
                    return line.map(Some).map_err(|message| self.error(message));
                }
            }
        }
    }
}

/// Parses a line, and fails if replaying it could exceed the memory limits.
fn parse_within_limits(text: &str) -> Result<LogLine, String> {
    check_size(text, DotMode::Ignore)?;
    if has_register_and_replace(text) {
        return Err(MULTIPLE_COMMANDS.to_owned());
    }
    let line = LogLine::parse(text)?;
    if let LogCommand::Call(Command::Register(definitions) | Command::Replace(definitions)) =
        &line.command
    {
        check_size(&crate::util::json::to_string(definitions), DotMode::CountAsValue).map_err(
            |reason| format!("with its families and dotted paths written out, {reason}"),
        )?;
    }
    Ok(line)
}

/// Returns `true` if `text` has both `register` and `replace`. Parsing would reject it too, but
/// only after expanding the families of both lists.
fn has_register_and_replace(text: &str) -> bool {
    #[derive(serde::Deserialize)]
    struct DefinitionLists {
        register: Option<IgnoredAny>,
        replace: Option<IgnoredAny>,
    }
    // A key may be written with `\u` escapes.
    let may_have_both = text.contains("\"replace\"") || text.contains("\\u");
    may_have_both
        && match serde_json::from_str(text) {
            Ok(DefinitionLists { register, replace }) => register.is_some() && replace.is_some(),
            // The line is invalid either way, but both lists may precede the syntax error.
            Err(_) => text.contains("\"register\"") && text.contains("\"replace\""),
        }
}

/// Whether a dot in a string counts as a value. In a rule's path, each dot adds a key to store.
#[derive(PartialEq)]
enum DotMode {
    Ignore,
    CountAsValue,
}

/// Fails if `json` exceeds `LOG_LINE_OBJECTS` or `LOG_LINE_VALUES`. It does not allocate for
/// `json`.
fn check_size(json: &str, dots: DotMode) -> Result<(), String> {
    if json.len() <= LOG_LINE_OBJECTS {
        return Ok(());
    }
    let (mut values, mut objects, mut is_in_string) = (0, 0, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => {
                bytes.next();
            }
            (b'.', true) if dots == DotMode::CountAsValue => values += 1,
            (b',' | b'[', false) => values += 1,
            (b'{', false) => (values, objects) = (values + 1, objects + 1),
            _ => {}
        }
    }
    if objects > LOG_LINE_OBJECTS {
        Err(format!("it has more than the limit of {LOG_LINE_OBJECTS} objects; split it"))
    } else if values > LOG_LINE_VALUES {
        Err(format!("it has more than the limit of {LOG_LINE_VALUES} values; split it"))
    } else {
        Ok(())
    }
}
