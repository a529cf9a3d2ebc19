//! Exports definitions as the files that a store's back office imports.
//!
//! `listing` resolves names and texts, whatever the format. Each store's module checks the listing
//! against the store's limits and lays out its files, and `output` writes them.

mod checks;
mod diagnostics;
mod epic;
mod google_play;
mod icons;
mod json;
mod languages;
mod listing;
mod notes;
mod output;
mod progress;
mod steam;

use std::path::{Path, PathBuf};
use std::{fmt, io};

use super::{Escaped, Report, translation_check};
use crate::Fault;
use crate::definition::Documents;
use crate::fluent::Translations;
use diagnostics::Diagnostics;
use listing::Listing;
use output::Output;

/// The destination of an [`Export`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExportFormat {
    /// Steamworks: two CSV files and the icons.
    Steam,
    /// Epic Online Services: one ZIP archive.
    Epic,
    /// Google Play Games: one ZIP archive.
    GooglePlay,
    /// The expanded list, for a wiki or another tool.
    Json,
}

/// Converts definition files to what a store imports. See `docs/export.md`.
///
/// ```no_run
/// use laurels::tools::{Export, ExportFormat};
///
/// Export::new(["achievements.json"], ExportFormat::Steam).icons("art").check().assert_clean();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Export {
    files: Vec<PathBuf>,
    format: ExportFormat,
    icon_directory: PathBuf,
    language: String,
    translations: Option<Translations>,
}

impl Export {
    /// Exports the JSON `files` as one list of definitions.
    pub fn new(files: impl IntoIterator<Item = impl AsRef<Path>>, format: ExportFormat) -> Self {
        let files = Vec::from_iter(files.into_iter().map(|file| file.as_ref().to_owned()));
        let icon_directory = files.first().and_then(|file| file.parent()).unwrap_or(Path::new(""));
        let (icon_directory, language) = (icon_directory.to_owned(), "en".into());
        Self { files, format, icon_directory, language, translations: None }
    }

    /// Sets the directory that `icon` and `lockedIcon` are relative to. The default is that of the
    /// first file.
    pub fn icons(self, directory: impl Into<PathBuf>) -> Self {
        Self { icon_directory: directory.into(), ..self }
    }

    /// Sets the language of the definitions' own texts, for an export without
    /// [`translations`](Self::translations). The default is `en`.
    pub fn language(self, language: impl Into<String>) -> Self {
        Self { language: language.into(), ..self }
    }

    /// Exports every language of `translations`, with its fallback language as the store's default.
    /// The report then includes that of [`check_translations`](super::check_translations).
    pub fn translations(self, translations: &Translations) -> Self {
        Self { translations: Some(translations.clone()), ..self }
    }

    /// Reports what the store would refuse as errors, and writes nothing.
    #[must_use = "a report does nothing until it is read; in a test, call `assert_clean`"]
    pub fn check(&self) -> Report {
        self.prepare().0
    }

    /// Writes the files into `output_directory`, which is created if necessary. Replaces the files
    /// of the same names, and leaves any others.
    ///
    /// # Errors
    ///
    /// If [`check`](Self::check) reports an error, in which case nothing is written, or if a file
    /// cannot be written.
    pub fn write(&self, output_directory: impl AsRef<Path>) -> Result<Exported, ExportError> {
        let (report, output) = self.prepare();
        if !report.errors.is_empty() {
            return Err(ExportError::Refused(report));
        }
        let files = output.write(output_directory.as_ref())?;
        Ok(Exported { report, files, notes: output.notes })
    }

    fn prepare(&self) -> (Report, Output) {
        let mut documents = Documents::from_files(&self.files);
        let (achievements, stats) = (documents.definitions.len(), documents.stats.len());
        let mut report = Report { achievements, stats, ..Report::default() };
        if let Err(error) = documents.validate() {
            return (Report { errors: error.0, ..report }, Output::default());
        }
        if let Some(translations) = &self.translations {
            (report.errors, report.warnings) =
                translation_check::find_faults(&mut documents, translations);
            if translation_check::is_fallback_unloaded(translations) {
                return (report, Output::default());
            }
        }
        // The empty path is the working directory.
        if !Path::new(".").join(&self.icon_directory).is_dir() {
            let file = Some(self.icon_directory.display().to_string());
            let message = "is not a directory; correct --icons".into();
            report.errors.push(Fault { file, message, ..Fault::default() });
            return (report, Output::default());
        }
        let mut diagnostics = Diagnostics::default();
        let listing = Listing::new(self, &documents, &mut diagnostics);
        if self.translations.is_none() {
            checks::check_message_keys(&listing, &mut diagnostics);
        }
        let mut output = match self.format {
            ExportFormat::Steam => steam::create_output(&listing, &mut diagnostics),
            ExportFormat::Epic => epic::create_output(&listing, &mut diagnostics),
            ExportFormat::GooglePlay => google_play::create_output(&listing, &mut diagnostics),
            ExportFormat::Json => json::create_output(&listing, &documents.stats),
        };
        let periodic_count = achievements - listing.achievements.len();
        if periodic_count > 0 {
            output.notes.push(format!("periodic achievements left out: {periodic_count}"));
        }
        drop(listing);
        diagnostics.append_to(&mut report, &mut documents);
        (report, output)
    }
}

/// The result of [`Export::write`]. `Display` writes the report, the files and the notes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Exported {
    /// The warnings. It has no errors.
    pub report: Report,
    /// The paths of the files that were written.
    pub files: Vec<PathBuf>,
    /// What the files omit, such as the stats that must be created in the back office.
    pub notes: Vec<String>,
}

impl fmt::Display for Exported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.fmt(f)?;
        for path in &self.files {
            writeln!(f, "wrote {}", Escaped(&path.to_string_lossy()))?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "note: {}", Escaped(note)))
    }
}

/// The error of [`Export::write`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    /// The definitions or translations are invalid, or the store would refuse them.
    #[error("{0}")]
    Refused(Report),
    /// A file or a directory could not be written.
    #[error("{}: cannot be written: {source}", Escaped(&path.to_string_lossy()))]
    Io {
        /// Its path.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
}
