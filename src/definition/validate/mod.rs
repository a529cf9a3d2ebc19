//! Validation of achievements, stats and whole lists, whether parsed or built in Rust.

mod pools;
mod references;
mod rule;

use super::{
    Available, Definition, DefinitionError, Definitions, DiagnosticSubject, FieldLocation, Pool,
    RawDiagnostic, RawDiagnostics, RuleVariant, Scope, Stat, quote_truncated,
};
use crate::time::{MonthDay, Season, parse_day};
use references::{IdIndex, StatReferenceValidator, check_cycles};

pub(crate) use references::DefinitionLookup;
pub(super) use rule::{EntryValidator, RuleUsage, is_valid_trigger};

/// Validates `definitions` against each other and against `registry`.
pub(crate) fn validate(
    definitions: &Definitions,
    registry: &impl DefinitionLookup,
) -> Result<(), DefinitionError> {
    let ValidationReport { mut diagnostics, unresolved } =
        validate_entries(definitions.stats(), definitions, definitions.pools(), registry);
    diagnostics.append(unresolved);
    let into_fault = |item: RawDiagnostic| item.into_fault(definitions.stats(), definitions);
    let mut faults = diagnostics.into_faults(|items| items.into_iter().map(into_fault).collect());
    for fault in &mut faults {
        definitions.restore_position(fault);
    }
    DefinitionError::from_faults(faults)
}

#[derive(Default)]
pub(super) struct ValidationReport {
    pub diagnostics: RawDiagnostics,
    /// References to stats and pools that are neither in the list nor registered. They are separate
    /// because a file may refer to one that is registered after the file is loaded.
    pub unresolved: RawDiagnostics,
}

pub(super) fn validate_entries(
    stats: &[Stat],
    definitions: &[Definition],
    pools: &[Pool],
    registry: &impl DefinitionLookup,
) -> ValidationReport {
    let mut report = ValidationReport::default();
    let ValidationReport { diagnostics, unresolved } = &mut report;
    for (index, stat) in stats.iter().enumerate() {
        EntryValidator { subject: DiagnosticSubject::Stat(index), diagnostics }.check_stat(stat);
    }
    for (index, definition) in definitions.iter().enumerate() {
        EntryValidator { subject: DiagnosticSubject::Achievement(index), diagnostics }
            .check_definition(definition);
    }

    let registered_achievement = |id: &str| registry.owner(id);
    let achievements = IdIndex::new(definitions, &registered_achievement, diagnostics);
    achievements.check_unlocked_lists(diagnostics);
    check_cycles(&achievements, registry, diagnostics);
    pools::check_pools(pools, &achievements, registry, diagnostics, unresolved);

    let registered_stat = |id: &str| registry.stat_owner(id);
    let id_index = IdIndex::new(stats, &registered_stat, diagnostics);
    let mut validator = StatReferenceValidator {
        stats: &id_index,
        registry,
        diagnostics,
        unknown_stats: unresolved,
    };
    validator.check(definitions);
    validator.check_removed_keys(&achievements);
    report
}

impl EntryValidator<'_> {
    pub(super) fn check_stat(&mut self, stat: &Stat) {
        self.check_id(&stat.id);
        self.check_platform_name("platformName", stat.platform_name.as_deref());
        self.check_root_rule(&stat.rule, &FieldLocation::ROOT, RuleUsage::Stat);
    }

    pub(super) fn check_definition(&mut self, definition: &Definition) {
        let root = &FieldLocation::ROOT;
        self.check_id(&definition.id);
        self.check_platform_name("platformName", definition.platform_name.as_deref());
        self.check_platform_name("platformStat", definition.platform_stat.as_deref());
        for (index, reward) in definition.rewards.iter().enumerate() {
            let rewards = root.key("rewards");
            let location = rewards.index(index);
            self.check_type_and_params(&reward.kind, &reward.params, &location);
            let message =
                "a reward goes to the \"profile\" or to each \"slot\"; choose one of those";
            self.report_if(reward.scope == Scope::Session, &location.key("scope"), message);
        }
        if let Some(trigger) = &definition.trigger {
            self.check_root_rule(trigger, &root.key("trigger"), RuleUsage::Trigger);
        }
        if let Some(requires) = &definition.requires {
            self.check_root_rule(requires, &root.key("requires"), RuleUsage::State);
        }
        if let Some(reveal_when) = &definition.reveal_when {
            let location = root.key("revealWhen");
            self.check_root_rule(reveal_when, &location, RuleUsage::State);
            let message =
                "\"hidden\" conceals it until it is unlocked, whatever this says; keep one";
            self.report_if(definition.hidden, &location, message);
        }
        if let Some(available) = &definition.available {
            self.check_available(available, &root.key("available"));
        }
        let message = "a pool selects its members for a period; give this a \"repeat\" of \"daily\", \
            \"weekly\", \"monthly\" or \"yearly\"";
        let lacks_period = definition.pool.is_some() && !definition.is_periodic();
        self.report_if(lacks_period, &root.key("repeat"), message);
        if let (Some(repeat), Some(trigger)) = (definition.repeat, &definition.trigger) {
            // An `unlocked` trigger over periodic achievements does reset with each period.
            let resets_each_period =
                repeat.is_periodic() && matches!(trigger.kind(), RuleVariant::Unlocked);
            let message =
                "a state rule does not start over, so it cannot repeat; count events instead";
            let is_invalid = trigger.is_state_rule() && !resets_each_period;
            self.report_if(is_invalid, &root.key("repeat"), message);
        }
    }

    pub(super) fn check_pool(&mut self, pool: &Pool) {
        self.check_id(&pool.id);
        if pool.pick == 0 {
            let id = quote_truncated(&pool.id);
            let message =
                format!("the pool {id} selects no member; give it a \"pick\" of 1 or more");
            self.report(&FieldLocation::ROOT.key("pick"), &message);
        }
    }

    fn check_id(&mut self, id: &str) {
        self.report_if(
            id.is_empty(),
            &FieldLocation::ROOT.key("id"),
            "give it an id that is not empty",
        );
    }

    fn check_platform_name(&mut self, field: &str, name: Option<&str>) {
        let message = "the name is empty; give the name that the platform has, or remove the field";
        self.report_if(name == Some(""), &FieldLocation::ROOT.key(field), message);
    }

    fn check_available(&mut self, available: &Available, location: &FieldLocation<'_>) {
        let mut has_year = Vec::new();
        for (name, date) in [("from", &available.from), ("until", &available.until)] {
            let Some(date) = date else { continue };
            if parse_day(date).is_some() || MonthDay::parse(date).is_some() {
                has_year.push(parse_day(date).is_some());
                continue;
            }
            let message = format!(
                "{} is not a date; write year, month and day, as in \"2027-10-25\", or \"10-25\" \
                 for every year",
                quote_truncated(date)
            );
            self.report(&location.key(name), &message);
        }
        let message = "only one of the dates has a year; give both one, or neither for every year";
        self.report_if(matches!(has_year[..], [from, until] if from != until), location, message);
        let is_reversed = matches!(available.to_season(), Season::Once(days) if days.is_empty());
        self.report_if(is_reversed, &location.key("until"), "this is before \"from\"; swap them");
    }
}
