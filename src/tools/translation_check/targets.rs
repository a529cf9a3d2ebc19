//! The target of each achievement, which for a selector depends on the other definitions.

use crate::definition::Documents;
use crate::rules::SelectorUse;
use crate::{Catalog, Rule, Selector};

/// Returns the target of each definition of valid `documents`. That of a pool's selector assumes
/// that every member is eligible.
pub(in crate::tools) fn list_targets(documents: &Documents) -> Vec<f64> {
    let catalog = std::cell::LazyCell::new(|| Catalog::new(documents.to_definitions()).ok());
    let count_selected = |owner, trigger: &Rule| {
        let selector = trigger.selector().filter(|_| trigger.count.is_none())?.clone();
        let (catalog, usage) =
            (catalog.as_ref()?, SelectorUse { selector, owner, is_reveal: false });
        let max_count = match &usage.selector {
            Selector::Pool(id) => {
                catalog.pool(catalog.get_pool_index(id)?).definition.pick as usize
            }
            _ => usize::MAX,
        };
        Some(catalog.get_selector_matches(&usage).len().min(max_count).max(1) as f64)
    };
    let triggers = documents.definitions.iter().map(|definition| definition.trigger.as_ref());
    let targets = (0..).zip(triggers).map(|(index, trigger)| {
        trigger.map_or(1.0, |rule| count_selected(index, rule).unwrap_or_else(|| rule.target()))
    });
    targets.collect()
}
