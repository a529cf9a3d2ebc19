//! Resolves diagnostics to a file, a line and a column.

use std::rc::Rc;

use super::family::find_unresolved_placeholders;
use super::node::{JsonNode, NodeValue};
use crate::definition::model::grammar::resolve_alias;
use crate::definition::{
    Definition, DiagnosticSubject, Fault, FieldLocation, LocationSegment, Position, RawDiagnostic,
    RawDiagnostics, Stat,
};
use crate::util::{HashMap, HashSet};

/// Maps each entry to its source file and node. New entries belong to the most recently added file.
#[derive(Default)]
pub(crate) struct SourceMap {
    files: Vec<SourceFile>,
    /// The file index and origin of each stat.
    stats: Vec<(usize, EntryOrigin)>,
    /// The file index and origin of each achievement.
    achievements: Vec<(usize, EntryOrigin)>,
    /// The file index and origin of each pool.
    pools: Vec<(usize, EntryOrigin)>,
    /// The faults that apply to a whole file.
    file_faults: Vec<LocatedFault>,
}

struct SourceFile {
    file: Option<String>,
    text: Option<String>,
}

/// The source entry that produced a stat or an achievement.
pub(super) struct EntryOrigin {
    /// Shared by all entries of a family.
    node: Rc<JsonNode>,
    kind: OriginKind,
}

impl EntryOrigin {
    pub fn new(node: &Rc<JsonNode>, kind: OriginKind) -> Self {
        Self { node: Rc::clone(node), kind }
    }

    fn get_row(&self) -> Option<usize> {
        match self.kind {
            OriginKind::Row(row) => Some(row),
            OriginKind::Literal | OriginKind::SharedStat => None,
        }
    }

    /// Returns the byte offset of the field that `diagnostic` refers to, or of its nearest existing
    /// ancestor.
    fn find_offset<'a>(&'a self, diagnostic: &RawDiagnostic, finder: &mut NodeFinder<'a>) -> usize {
        let start = match self.kind {
            OriginKind::SharedStat => self.node.member("trigger").unwrap_or(&self.node),
            OriginKind::Literal | OriginKind::Row(_) => &self.node,
        };
        diagnostic.offset.unwrap_or_else(|| {
            let (Ok(nearest) | Err(nearest)) = finder.find_node(start, &diagnostic.steps.0);
            nearest.offset
        })
    }
}

#[derive(Clone, Copy)]
pub(super) enum OriginKind {
    Literal,
    /// Generated from the row with this 1-based number.
    Row(usize),
    /// The stat that tiers share. Its source is their trigger.
    SharedStat,
}

/// A fault whose byte offset is not converted to a line and a column yet.
struct LocatedFault {
    file_index: usize,
    offset: Option<usize>,
    fault: Fault,
}

impl SourceMap {
    pub(super) fn add_file(&mut self, file: Option<String>) {
        self.files.push(SourceFile { file, text: None });
    }

    /// Stores the current file's text. Without it, the file's faults have no position.
    pub(super) fn set_text(&mut self, text: String) {
        let current = self.get_current_index();
        self.files[current].text = Some(text);
    }

    pub(super) fn add_stat(&mut self, origin: EntryOrigin) {
        self.stats.push((self.get_current_index(), origin));
    }

    pub(super) fn add_achievement(&mut self, origin: EntryOrigin) {
        self.achievements.push((self.get_current_index(), origin));
    }

    pub(super) fn add_pool(&mut self, origin: EntryOrigin) {
        self.pools.push((self.get_current_index(), origin));
    }

    /// Reports a fault that applies to the whole current file.
    pub(super) fn reject_file(&mut self, offset: Option<usize>, message: String) {
        let fault = Fault { message, ..Fault::default() };
        self.file_faults.push(LocatedFault { file_index: self.get_current_index(), offset, fault });
    }

    fn get_current_index(&self) -> usize {
        self.files.len() - 1
    }

    fn get_origin(&self, subject: DiagnosticSubject) -> &(usize, EntryOrigin) {
        match subject {
            DiagnosticSubject::Stat(index) => &self.stats[index],
            DiagnosticSubject::Achievement(index) => &self.achievements[index],
            DiagnosticSubject::Pool(index) => &self.pools[index],
        }
    }

    /// Returns `true` if the source has `null` at `location`, which decodes as an absent field.
    pub fn is_explicit_null(
        &self,
        subject: DiagnosticSubject,
        location: &FieldLocation<'_>,
    ) -> bool {
        let (_, origin) = self.get_origin(subject);
        let found = NodeFinder::default().find_node(&origin.node, &location.steps().0);
        found.is_ok_and(|node| matches!(node.value, NodeValue::Null))
    }

    /// Returns `true` if `each` or `tiers` generated `subject`.
    pub fn is_generated(&self, subject: DiagnosticSubject) -> bool {
        let (_, origin) = self.get_origin(subject);
        !matches!(origin.kind, OriginKind::Literal)
    }

    /// Reports each `{name}` that appears to refer to a family's rows, but is not substituted.
    pub fn report_unresolved_placeholders(&self, diagnostics: &mut RawDiagnostics) {
        let mut add = |origins: &[(usize, EntryOrigin)],
                       subject: fn(usize) -> DiagnosticSubject| {
            for (index, (_, origin)) in origins.iter().enumerate() {
                // Check each family once, at its first row. The entries of its other rows follow in
                // order.
                if matches!(origin.kind, OriginKind::Row(1)) {
                    find_unresolved_placeholders(&origin.node, |row, field, message| {
                        let location = FieldLocation::ROOT.key(field);
                        diagnostics.add(subject(index + row), &location, message);
                    });
                }
            }
        };
        add(&self.stats, DiagnosticSubject::Stat);
        add(&self.achievements, DiagnosticSubject::Achievement);
    }

    /// Returns `diagnostics` and the whole-file faults, with positions, in source order.
    pub(super) fn locate(
        &mut self,
        diagnostics: RawDiagnostics,
        stats: &[Stat],
        definitions: &[Definition],
    ) -> Vec<Fault> {
        let mut located = std::mem::take(&mut self.file_faults);
        diagnostics.into_faults(|diagnostics| {
            let mut finder = NodeFinder::default();
            // An error in a family's template recurs in every row. Report it once.
            let mut seen_in_rows = HashSet::default();
            for diagnostic in diagnostics {
                let (file_index, origin) = self.get_origin(diagnostic.subject);
                let offset = Some(origin.find_offset(&diagnostic, &mut finder));
                let fault =
                    Fault { row: origin.get_row(), ..diagnostic.into_fault(stats, definitions) };
                let key = (Rc::as_ptr(&origin.node), fault.field.clone(), fault.message.clone());
                if fault.row.is_none() || seen_in_rows.insert(key) {
                    located.push(LocatedFault { file_index: *file_index, offset, fault });
                }
            }
            self.resolve_positions(located)
        })
    }

    fn resolve_positions(&self, mut located: Vec<LocatedFault>) -> Vec<Fault> {
        located.sort_by_key(|located| (located.file_index, located.offset));
        for same_file in located.chunk_by_mut(|a, b| a.file_index == b.file_index) {
            let SourceFile { file, text } = &self.files[same_file[0].file_index];
            let mut cursor = text.as_deref().map(PositionCursor::new);
            for LocatedFault { offset, fault, .. } in same_file {
                fault.file.clone_from(file);
                if let (Some(cursor), Some(offset)) = (&mut cursor, *offset) {
                    fault.position = Some(cursor.advance(offset));
                }
            }
        }
        located.into_iter().map(|located| located.fault).collect()
    }
}

/// Resolves field paths to nodes. Indexes each object once, however many faults are in it.
#[derive(Default)]
pub(super) struct NodeFinder<'a>(HashMap<*const JsonNode, HashMap<&'a str, &'a JsonNode>>);

impl<'a> NodeFinder<'a> {
    /// Returns the node at `steps`. If it is absent, the error is its nearest existing ancestor.
    pub fn find_node(
        &mut self,
        mut node: &'a JsonNode,
        steps: &[LocationSegment<String>],
    ) -> Result<&'a JsonNode, &'a JsonNode> {
        for step in steps {
            let child = match (step, &node.value) {
                (LocationSegment::Index(index), NodeValue::Array(items)) => items.get(*index),
                (LocationSegment::Key(key), NodeValue::Object(members)) => {
                    let index =
                        || members.iter().map(|(key, node)| (resolve_alias(key), node)).collect();
                    self.0.entry(node).or_insert_with(index).get(resolve_alias(key)).copied()
                }
                _ => None,
            };
            node = child.ok_or(node)?;
        }
        Ok(node)
    }
}

/// Converts ascending byte offsets to positions in one pass over the text.
pub(super) struct PositionCursor<'a> {
    rest: std::iter::Peekable<std::str::CharIndices<'a>>,
    position: Position,
}

impl<'a> PositionCursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text.char_indices().peekable(), position: Position { line: 1, column: 1 } }
    }

    pub fn advance(&mut self, end_offset: usize) -> Position {
        while let Some((_, c)) = self.rest.next_if(|(offset, _)| *offset < end_offset) {
            let Position { line, column } = self.position;
            self.position = match c {
                '\n' => Position { line: line + 1, column: 1 },
                _ => Position { line, column: column + 1 },
            };
        }
        self.position
    }
}
