//! Static checks of definitions: alone, or against game types, a log or an earlier release.

mod lint;
pub(super) mod log_check;
mod patch;
mod selectors;
mod type_check;

use std::fmt;
use std::io::Read;
use std::path::Path;

use serde::Serialize;

use super::types::collect_expectations;
use super::{GameTypes, LogError};
use crate::Catalog;
use crate::catalog::find_impossible_tests;
use crate::definition::{
    DiagnosticSubject, Documents, Fault, IntoDefinitions, RawDiagnostics, RuleVisit,
};
use crate::util::json::is_default;
use log_check::LogChecker;

/// The result of a [`Check`]. `Display` writes one line per fault, followed by the counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The number of achievement definitions parsed.
    pub achievements: usize,
    /// The number of stats parsed.
    #[serde(skip_serializing_if = "is_default")]
    pub stats: usize,
    /// The faults that make loading or registration fail or, if there are none, the calendar tests
    /// that can never pass and the mismatches with the game's types.
    pub errors: Vec<Fault>,
    /// Valid but almost certainly unintended constructs. Empty if the definitions do not load.
    pub warnings: Vec<Fault>,
}

impl Report {
    /// Asserts that `errors` and `warnings` are empty.
    ///
    /// # Panics
    ///
    /// If either is non-empty, with the report as the message.
    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.errors.is_empty() && self.warnings.is_empty(), "\n{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (level, faults) in [("error", &self.errors), ("warning", &self.warnings)] {
            for fault in faults {
                writeln!(f, "{level}: {fault}")?;
            }
        }
        let pluralize =
            |count: usize, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        write!(f, "{}, ", pluralize(self.achievements, "achievement"))?;
        if self.stats > 0 {
            write!(f, "{}, ", pluralize(self.stats, "stat"))?;
        }
        writeln!(
            f,
            "{}, {}",
            pluralize(self.errors.len(), "error"),
            pluralize(self.warnings.len(), "warning")
        )
    }
}

/// Validates and lints definitions, optionally against game types, an earlier release or a log.
///
/// ```
/// use laurels::tools::Check;
///
/// let report = Check::json(r#"[{ "id": "all", "trigger": { "unlocked": ["boss"] } }]"#).run();
/// assert_eq!(report.warnings[0].message, r#"no achievement has the id "boss""#);
/// ```
#[must_use]
pub struct Check {
    documents: Documents,
    types: Option<GameTypes>,
    released: Option<Catalog>,
}

impl Check {
    /// Checks JSON files as one list of definitions.
    pub fn files(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        Self::from_documents(Documents::from_files(files))
    }

    /// Checks JSON text or bytes, such as those of `include_str!`.
    pub fn json(json: impl AsRef<[u8]>) -> Self {
        let mut documents = Documents::default();
        documents.add_bytes(None, json.as_ref());
        Self::from_documents(documents)
    }

    /// Checks definitions that were built in Rust or already parsed. Their faults have no position.
    pub fn definitions<Via>(definitions: impl IntoDefinitions<Via>) -> Self {
        Self::from_documents(Documents::from_definitions(definitions.into_definitions()))
    }

    fn from_documents(documents: Documents) -> Self {
        Self { documents, types: None, released: None }
    }

    /// Also reports an error for each event, field, value, reward and condition not in `types`.
    pub fn types(self, types: &GameTypes) -> Self {
        Self { types: Some(types.clone()), ..self }
    }

    /// Also warns about the changes from `released` that affect existing players.
    pub fn since(self, released: &Catalog) -> Self {
        Self { released: Some(released.clone()), ..self }
    }

    /// Runs the check.
    #[must_use = "a report does nothing until it is read; in a test, call `assert_clean`"]
    pub fn run(mut self) -> Report {
        self.validate_documents().unwrap_or_else(|| self.build_report(RawDiagnostics::default()))
    }

    /// Runs the check, and also warns about events, fields and values that never occur in `log`,
    /// and about fields that occur with the wrong type.
    ///
    /// # Errors
    ///
    /// If `log` cannot be read, or has an invalid line.
    pub fn run_with_log(mut self, log: impl Read) -> Result<Report, LogError> {
        if let Some(report) = self.validate_documents() {
            return Ok(report);
        }
        let expected =
            collect_expectations(self.documents.stats.iter(), self.documents.definitions.iter());
        let warnings = LogChecker::new(&expected).read_log(log)?.into_warnings(true);
        Ok(self.build_report(warnings))
    }

    fn create_empty_report(&self) -> Report {
        let Documents { stats, definitions, .. } = &self.documents;
        Report { achievements: definitions.len(), stats: stats.len(), ..Report::default() }
    }

    /// Returns the error report if validation fails.
    fn validate_documents(&mut self) -> Option<Report> {
        let errors = self.documents.validate().err()?.0;
        Some(Report { errors, ..self.create_empty_report() })
    }

    fn build_report(mut self, mut warnings: RawDiagnostics) -> Report {
        let (documents, mut errors) = (&self.documents, RawDiagnostics::default());
        let expected = collect_expectations(documents.stats.iter(), documents.definitions.iter());
        lint::add_warnings(documents, &expected, &mut warnings);
        selectors::add_warnings(documents, &mut warnings);
        check_calendar_tests(documents, &mut errors);
        if let Some(types) = &self.types {
            type_check::check_events(types, &expected, &mut errors, &mut warnings);
            type_check::check_handlers(types, documents, &mut errors);
        }
        let removed = match &self.released {
            Some(released) => patch::compare_releases(released, documents, &mut warnings),
            None => Vec::new(),
        };
        let [errors, mut warnings] = [errors, warnings].map(|diagnostics| {
            let mut faults = self.documents.locate(diagnostics);
            // Duplicates come from the log and the types, or from the event rules under a `by`.
            faults.dedup();
            faults
        });
        warnings.extend(removed);
        Report { errors, warnings, ..self.create_empty_report() }
    }
}

/// Adds an error for each test of a calendar value that can never pass.
fn check_calendar_tests(documents: &Documents, errors: &mut RawDiagnostics) {
    let mut check = |subject, RuleVisit { rule, location, .. }: RuleVisit<'_, '_>| {
        find_impossible_tests(rule, location, &mut |at, message| errors.add(subject, at, message));
    };
    for (index, stat) in documents.stats.iter().enumerate() {
        stat.walk(&mut |visit| check(DiagnosticSubject::Stat(index), visit));
    }
    for (index, definition) in documents.definitions.iter().enumerate() {
        definition.walk(&mut |visit| check(DiagnosticSubject::Achievement(index), visit));
    }
}

crate::util::opaque_debug!(Check);

/// Checks JSON files as one list of definitions. [`Check`] has more options.
pub fn check(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Report {
    Check::files(files).run()
}

/// As [`check`], and also compares the definitions with `log`.
///
/// # Errors
///
/// As [`Check::run_with_log`].
pub fn check_with_log(
    files: impl IntoIterator<Item = impl AsRef<Path>>,
    log: impl Read,
) -> Result<Report, LogError> {
    Check::files(files).run_with_log(log)
}
