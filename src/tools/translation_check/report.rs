//! Collects the faults in FTL files.

use super::TextField;
use crate::Fault;
use crate::definition::DiagnosticSubject;
use crate::fluent::Language;
use crate::limits::FAULTS;
use crate::util::HashSet;

#[derive(Default)]
pub(super) struct MessageReport {
    pub errors: MessageFaults,
    pub warnings: MessageFaults,
}

/// The first [`FAULTS`] distinct faults.
#[derive(Default)]
pub(super) struct MessageFaults {
    pub faults: Vec<Fault>,
    /// The file, key and message of each fault, since the rows of a family repeat them.
    seen: HashSet<(Option<String>, String, String)>,
}

impl MessageFaults {
    pub fn add(&mut self, fault: Fault) {
        if self.faults.len() < FAULTS
            && self.seen.insert((fault.file.clone(), fault.field.clone(), fault.message.clone()))
        {
            self.faults.push(fault);
        }
    }

    pub fn add_for_field(&mut self, language: &Language, field: &TextField<'_>, message: String) {
        let fault = language.create_fault(field.key, message);
        self.add(match field.subject {
            DiagnosticSubject::Achievement(_) => fault.with_achievement_id(field.id),
            DiagnosticSubject::Stat(_) => fault.with_stat_id(field.id),
            DiagnosticSubject::Pool(_) => fault,
        });
    }
}
