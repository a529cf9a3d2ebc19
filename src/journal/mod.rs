//! The replay log: its lines, reading them, and recording them as a game runs.

mod line;
mod reader;
mod recorder;

pub(crate) use line::{LogCommand, LogLine, LogSettings};
pub use reader::LogError;
pub(crate) use reader::LogReader;
pub(crate) use recorder::{LogWriter, Recorder};
