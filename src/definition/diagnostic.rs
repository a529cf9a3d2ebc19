//! Diagnostics for definition authors: their raw and public forms, and spelling suggestions.

use std::borrow::{Borrow, Cow};
use std::fmt::{self, Write};

use serde::Serialize;

use super::{Definition, Stat};
use crate::limits::{FAULTS, QUOTED_CHARACTERS};

/// An error or a warning about an achievement, a stat or a whole file.
///
/// An id or a key longer than [`QUOTED_CHARACTERS`] is truncated.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Fault {
    /// The file's path, if the definitions came from a file.
    pub file: Option<String>,
    /// The position in the source text, if the definitions came from JSON.
    pub position: Option<Position>,
    /// The id of the affected achievement, if there is one and its id is not empty.
    pub achievement: Option<String>,
    /// The id of the affected stat, if there is one and its id is not empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stat: Option<String>,
    /// The 1-based row number, if `each` or `tiers` generated the entry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<usize>,
    /// The field's path, such as `trigger.all[1].count`. Empty for a whole file.
    pub field: String,
    /// What is wrong and how to fix it.
    pub message: String,
}

impl Fault {
    pub(crate) fn with_achievement_id(self, id: &str) -> Self {
        Self { achievement: (!id.is_empty()).then(|| truncate(id).into()), ..self }
    }

    pub(crate) fn with_stat_id(self, id: &str) -> Self {
        Self { stat: (!id.is_empty()).then(|| truncate(id).into()), ..self }
    }
}

/// Truncates `text` to [`QUOTED_CHARACTERS`], since many faults may repeat it.
pub(super) fn truncate(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(QUOTED_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Returns `text` truncated and in double quotes.
pub(crate) fn quote_truncated(text: &str) -> String {
    format!("{:?}", truncate(text))
}

/// A position in source text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Position {
    /// The 1-based line number.
    pub line: usize,
    /// The 1-based column, in characters.
    pub column: usize,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = match (&self.file, self.position) {
            (Some(file), Some(Position { line, column })) => format!("{file}:{line}:{column}: "),
            (Some(file), None) => format!("{file}: "),
            (None, Some(Position { line, column })) => format!("line {line}, column {column}: "),
            (None, None) => String::new(),
        };
        let mut subject = Vec::new();
        subject.extend(self.achievement.as_ref().map(|id| format!("achievement {id:?}")));
        subject.extend(self.stat.as_ref().map(|id| format!("stat {id:?}")));
        subject.extend(self.row.map(|row| format!("(row {row})")));
        if !subject.is_empty() {
            let separator = if self.field.is_empty() { ":" } else { "," };
            write!(line, "{}{separator} ", subject.join(" "))?;
        }
        if !self.field.is_empty() {
            write!(line, "{}: ", self.field)?;
        }
        line.push_str(&self.message);
        crate::util::text::Escaped(&line).fmt(f)
    }
}

/// The error for invalid definitions. It displays one fault per line.
#[derive(Clone, PartialEq, Eq)]
pub struct DefinitionError(pub(crate) Vec<Fault>);

impl DefinitionError {
    pub(super) fn from_faults(faults: Vec<Fault>) -> Result<(), Self> {
        if faults.is_empty() { Ok(()) } else { Err(Self(faults)) }
    }

    /// Returns the faults in source order. There is at least one. If there are more than
    /// [`limits::FAULTS`](crate::limits::FAULTS), the last entry says that the list is truncated.
    pub fn faults(&self) -> &[Fault] {
        &self.0
    }
}

impl fmt::Display for DefinitionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, fault) in self.0.iter().enumerate() {
            write!(f, "{}{fault}", if index == 0 { "" } else { "\n" })?;
        }
        Ok(())
    }
}

/// Delegates to `Display`, because `unwrap` and `?` in `main` print `Debug`, and most authors first
/// see this error there.
impl fmt::Debug for DefinitionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for DefinitionError {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum LocationSegment<Key> {
    Key(Key),
    Index(usize),
}

/// The path from a definition to one of its fields, as a linked list on the stack. Nothing is
/// allocated until a diagnostic needs the path.
pub(crate) struct FieldLocation<'a>(Option<(&'a FieldLocation<'a>, LocationSegment<&'a str>)>);

impl<'a> FieldLocation<'a> {
    pub const ROOT: FieldLocation<'static> = FieldLocation(None);

    pub const fn key(&'a self, key: &'a str) -> Self {
        Self(Some((self, LocationSegment::Key(key))))
    }

    pub fn index(&'a self, index: usize) -> Self {
        Self(Some((self, LocationSegment::Index(index))))
    }

    pub fn steps(&self) -> OwnedLocation {
        let Some((parent, step)) = &self.0 else { return OwnedLocation::default() };
        let mut steps = parent.steps();
        steps.0.push(match step {
            LocationSegment::Key(key) => LocationSegment::Key(truncate(key).into()),
            LocationSegment::Index(index) => LocationSegment::Index(*index),
        });
        steps
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct OwnedLocation(pub Vec<LocationSegment<String>>);

impl LocationSegment<String> {
    pub fn enters_guard(&self) -> bool {
        matches!(self, Self::Key(key) if key == "resetOn" || key == "failOn")
    }
}

impl OwnedLocation {
    /// Returns the number of `resetOn` and `failOn` segments.
    pub fn guards(&self) -> usize {
        self.0.iter().filter(|step| step.enters_guard()).count()
    }
}

impl fmt::Display for OwnedLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, step) in self.0.iter().enumerate() {
            match step {
                LocationSegment::Key(key) => {
                    write!(f, "{}{key}", if depth == 0 { "" } else { "." })?
                }
                LocationSegment::Index(index) => write!(f, "[{index}]")?,
            }
        }
        Ok(())
    }
}

/// The stat, achievement or pool that a diagnostic refers to, by list index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum DiagnosticSubject {
    Stat(usize),
    Achievement(usize),
    Pool(usize),
}

/// A diagnostic whose file and position are not resolved yet.
pub(crate) struct RawDiagnostic {
    pub subject: DiagnosticSubject,
    pub steps: OwnedLocation,
    pub message: String,
    /// The byte offset, if the decoder reported it. Otherwise it is resolved from `steps`.
    pub offset: Option<usize>,
}

impl RawDiagnostic {
    pub fn new(
        subject: DiagnosticSubject,
        location: &FieldLocation<'_>,
        message: impl Into<String>,
    ) -> Self {
        Self { subject, steps: location.steps(), message: message.into(), offset: None }
    }

    /// Converts to a fault with the subject's id, looked up in `stats` or `definitions`.
    pub fn into_fault(
        self,
        stats: &[impl Borrow<Stat>],
        definitions: &[impl Borrow<Definition>],
    ) -> Fault {
        let subject = self.subject;
        let fault = self.into_fault_without_id();
        let (mut fault, list_path) = match subject {
            DiagnosticSubject::Stat(index) => {
                (fault.with_stat_id(&stats[index].borrow().id), format!("stats[{index}]"))
            }
            DiagnosticSubject::Achievement(index) => {
                (fault.with_achievement_id(&definitions[index].borrow().id), format!("[{index}]"))
            }
            DiagnosticSubject::Pool(index) => (fault, format!("achievementPools[{index}]")),
        };
        if fault.stat.is_none() && fault.achievement.is_none() {
            let dot = if fault.field.is_empty() { "" } else { "." };
            fault.field = format!("{list_path}{dot}{}", fault.field);
        }
        fault
    }

    pub(super) fn into_fault_without_id(self) -> Fault {
        Fault { field: self.steps.to_string(), message: self.message, ..Fault::default() }
    }
}

/// The first [`FAULTS`] diagnostics that were reported.
#[derive(Default)]
pub(crate) struct RawDiagnostics {
    pub(super) items: Vec<RawDiagnostic>,
    is_truncated: bool,
}

impl RawDiagnostics {
    pub fn add(&mut self, subject: DiagnosticSubject, location: &FieldLocation<'_>, message: &str) {
        self.add_with(|| RawDiagnostic::new(subject, location, message));
    }

    /// Adds a diagnostic. Calls `create` only if the limit has not been reached.
    pub fn add_with(&mut self, create: impl FnOnce() -> RawDiagnostic) {
        if self.items.len() < FAULTS {
            self.items.push(create());
        } else {
            self.is_truncated = true;
        }
    }

    pub fn append(&mut self, other: Self) {
        self.is_truncated |= other.is_truncated;
        for diagnostic in other.items {
            self.add_with(|| diagnostic);
        }
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Returns `true` if a diagnostic has been dropped, so that the caller can stop searching.
    pub fn is_full(&self) -> bool {
        self.is_truncated
    }

    /// Applies `convert`, and appends a truncation notice if any diagnostic was dropped.
    pub fn into_faults(self, convert: impl FnOnce(Vec<RawDiagnostic>) -> Vec<Fault>) -> Vec<Fault> {
        let mut faults = convert(self.items);
        if self.is_truncated {
            let message = format!("stopped after {FAULTS} faults; fix those above to see the rest");
            faults.push(Fault { message, ..Fault::default() });
        }
        faults
    }
}

/// The byte length from which a word gets no suggestion, since edit distance takes quadratic time.
pub(crate) const LONG_WORD_BYTES: usize = 200;

/// Returns the candidate with the smallest edit distance to `word`, if one is close enough.
pub(crate) fn find_closest_match<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    if word.len() >= LONG_WORD_BYTES {
        return None;
    }
    let word: String = word.trim().to_lowercase().chars().map(to_half_width).collect();
    let max_distance = (word.chars().count() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= 3 * max_distance)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= max_distance)
        .min()
        .map(|(_, candidate)| candidate)
}

/// Maps a full-width character, as typed on an East Asian keyboard, to its ASCII equivalent.
fn to_half_width(c: char) -> char {
    if ('！'..='～').contains(&c) { char::from((c as u32 - 0xfee0) as u8) } else { c }
}
