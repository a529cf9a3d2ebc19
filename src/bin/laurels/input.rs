//! Loads the input files of the subcommands.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use laurels::tools::{Escaped, GameTypes, inspect_save};
use laurels::{BoxError, Catalog, Definitions, SaveData, SaveError};

use crate::{CommonArgs, print_diagnostic};

/// The delay before the progress bar appears, so that it does not flicker for a short log.
const PROGRESS_BAR_DELAY: Duration = Duration::from_millis(300);

pub fn to_file_error(path: &Path, cause: impl Display) -> BoxError {
    format!("{}: {cause}", Escaped(&path.to_string_lossy())).into()
}

pub fn load_catalog(common: &CommonArgs) -> Result<Catalog, BoxError> {
    Ok(Catalog::new(Definitions::load_all([&common.definitions].into_iter().chain(&common.with))?)?)
}

pub fn load_types(path: &Path) -> Result<GameTypes, BoxError> {
    GameTypes::load(path).map_err(|error| to_file_error(path, error))
}

/// Returns the data that an engine would load from `path`, and prints each recovery note as a
/// warning on standard error.
pub fn load_save(path: &Path) -> Result<SaveData, BoxError> {
    let inspected = inspect_save(path).map_err(|error| to_save_error(path, error))?;
    for note in &inspected.notes {
        print_diagnostic("warning", &format!("{}: {note}", path.display()));
    }
    Ok(inspected.save)
}

pub fn to_save_error(path: &Path, error: SaveError) -> BoxError {
    match error {
        // The library's message recommends API calls, which do not apply on the command line.
        SaveError::Damaged { reason, .. } => {
            to_file_error(path, format!("not a valid save: {reason}; it has no good backup either"))
        }
        SaveError::Storage { cause, .. } => to_file_error(path, cause),
        other => to_file_error(path, other),
    }
}

/// Passes the log at `path` to `read`. Shows a progress bar after [`PROGRESS_BAR_DELAY`] if
/// standard error is a terminal.
pub fn with_log<T, E: Display>(
    path: &Path,
    read: impl FnOnce(ProgressReader) -> Result<T, E>,
) -> Result<T, BoxError> {
    let (input, length, name): (Box<dyn Read>, _, _) = if path == Path::new("-") {
        (Box::new(io::stdin()), None, Path::new("standard input"))
    } else {
        let file = File::open(path).map_err(|error| to_file_error(path, error))?;
        let length =
            file.metadata().ok().map(|metadata| metadata.len()).filter(|length| *length > 0);
        (Box::new(file), length, path)
    };
    let template = if length.is_some() {
        "{wide_bar} {bytes} of {total_bytes}, {eta} left"
    } else {
        "{spinner} {bytes}"
    };
    let bar = ProgressBar::with_draw_target(length, ProgressDrawTarget::hidden())
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear);
    let show_at = io::stderr().is_terminal().then(|| Instant::now() + PROGRESS_BAR_DELAY);
    read(ProgressReader { input, bar, show_at }).map_err(|error| to_file_error(name, error))
}

pub struct ProgressReader {
    input: Box<dyn Read>,
    bar: ProgressBar,
    show_at: Option<Instant>,
}

impl Read for ProgressReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.show_at.is_some_and(|at| at <= Instant::now()) {
            self.show_at = None;
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        let length = self.input.read(buffer)?;
        self.bar.inc(length as u64);
        Ok(length)
    }
}
