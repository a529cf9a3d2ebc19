//! Decides which achievements have progress on a store.
//!
//! A store's progress only increases, so it would misreport a rule whose `current` can decrease.

use std::borrow::Cow;

use crate::definition::{Documents, Measure, RuleVariant};
use crate::util::{HashMap, HashSet};
use crate::{Definition, Rule, Scope, Selector, Stat};

/// The stats and achievements that a trigger can read.
pub(super) struct ProgressSources<'a> {
    stats_by_id: HashMap<&'a str, &'a Stat>,
    /// The ids and former ids of the achievements that relock.
    periodic_ids: HashSet<&'a str>,
    /// The selectors that match any of those.
    periodic_selectors: HashSet<Selector>,
}

impl<'a> ProgressSources<'a> {
    pub fn new(documents: &'a Documents) -> Self {
        let stats = documents.stats.iter();
        let periodic = documents.definitions.iter().filter(|it| it.is_periodic());
        Self {
            stats_by_id: stats.flat_map(|stat| stat.iter_ids().map(move |id| (id, stat))).collect(),
            periodic_ids: periodic.clone().flat_map(Definition::iter_ids).collect(),
            periodic_selectors: periodic.flat_map(Selector::list_matching).collect(),
        }
    }

    /// Returns the stat whose value is the progress of `definition`.
    pub fn get_source_stat(&self, definition: &Definition) -> Option<&'a Stat> {
        self.stats_by_id.get(definition.get_progress_stat_id()?).copied()
    }

    /// Returns `true` if a store may show the progress of `definition`: it is cumulative, or the
    /// author has set `platform_stat`.
    pub fn is_exportable(&self, definition: &Definition) -> bool {
        definition.platform_stat.is_some()
            || definition.trigger.as_ref().is_some_and(|rule| {
                (rule.is_state_rule() || definition.scope == Scope::Profile)
                    && self.is_cumulative(rule)
            })
    }

    /// Returns the name of the platform's stat that shows the progress of `definition`: its
    /// `platform_stat`, or else the name of the cumulative stat that its trigger reads.
    pub fn get_platform_stat(&self, definition: &'a Definition) -> Option<Cow<'a, str>> {
        match &definition.platform_stat {
            Some(name) => Some(name.into()),
            None if !self.is_exportable(definition) => None,
            None => self.get_source_stat(definition)?.get_platform_name(),
        }
    }

    /// Returns `true` if the `current` of `rule` never decreases, and is not a sequence's step.
    fn is_cumulative(&self, rule: &Rule) -> bool {
        if rule.guards().next().is_some() || rule.within.is_some() {
            return false;
        }
        match rule.kind() {
            RuleVariant::Event(_) => matches!(
                rule.measure(),
                Measure::Count | Measure::Sum(_) | Measure::Max(_) | Measure::Distinct(_)
            ),
            // A part that counts events stays met, whatever it measures.
            RuleVariant::Parts(parts) => parts.iter().all(|part| match part.is_state_rule() {
                true => self.is_cumulative(part),
                false => part.guards().next().is_none(),
            }),
            RuleVariant::Stat { id, at_most, .. } => self.stats_by_id.get(id).is_some_and(|stat| {
                let rule = stat.rule();
                let is_minimum = rule.min_of.is_some() && rule.reset_on.is_none();
                stat.scope == Scope::Profile
                    && if at_most.is_some() { is_minimum } else { self.is_cumulative(rule) }
            }),
            RuleVariant::Unlocked => {
                !rule.unlocked_ids().iter().any(|id| self.periodic_ids.contains(id.as_str()))
                    && rule.selector().is_none_or(|it| !self.periodic_selectors.contains(it))
            }
            RuleVariant::Sequence(_) => false,
            RuleVariant::Manual | RuleVariant::Points => true,
        }
    }
}
