//! Collects the errors and warnings of an export.

use crate::Fault;
use crate::definition::{DiagnosticSubject, Documents, FieldLocation, RawDiagnostics};
use crate::tools::Report;

/// A field of an achievement or a stat.
#[derive(Clone, Copy)]
pub(super) struct Field {
    pub subject: DiagnosticSubject,
    pub name: &'static str,
}

#[derive(Default)]
pub(super) struct Diagnostics {
    pub errors: DiagnosticList,
    pub warnings: DiagnosticList,
}

#[derive(Default)]
pub(super) struct DiagnosticList {
    for_fields: RawDiagnostics,
    for_list: Vec<Fault>,
}

impl DiagnosticList {
    pub fn add(&mut self, field: Field, message: impl AsRef<str>) {
        self.for_fields.add(field.subject, &FieldLocation::ROOT.key(field.name), message.as_ref());
    }

    /// Adds a diagnostic that concerns no single achievement or stat.
    pub fn add_general(&mut self, message: String) {
        self.for_list.push(Fault { message, ..Fault::default() });
    }
}

impl Diagnostics {
    /// Appends the diagnostics to `report`, with their positions in `documents`.
    pub fn append_to(self, report: &mut Report, documents: &mut Documents) {
        for (list, faults) in
            [(self.errors, &mut report.errors), (self.warnings, &mut report.warnings)]
        {
            faults.extend(list.for_list);
            faults.extend(documents.locate(list.for_fields));
        }
    }
}
