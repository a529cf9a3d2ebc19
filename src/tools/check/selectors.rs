//! Lints for selectors and pools.

use crate::catalog::Catalog;
use crate::definition::{
    DiagnosticSubject, Documents, FieldLocation, RawDiagnostics, RuleVisit, Selector,
    quote_truncated,
};
use crate::rules::SelectorUse;
use crate::tools::types::{MAX_SUGGESTIONS, suggest_closest};

pub(super) fn add_warnings(documents: &Documents, diagnostics: &mut RawDiagnostics) {
    let mut is_relevant = !documents.pools.is_empty();
    for definition in &documents.definitions {
        definition.walk(&mut |visit| is_relevant |= visit.rule.selector().is_some());
    }
    let Some(Ok(catalog)) = is_relevant.then(|| Catalog::new(documents.to_definitions())) else {
        return;
    };
    for (index, pool) in (0..).zip(catalog.pools()) {
        if catalog.pool(index).members.is_empty() {
            let id = quote_truncated(&pool.id);
            let message = format!("this pool has no member; give achievements \"pool\": {id}");
            diagnostics.add(
                DiagnosticSubject::Pool(index as usize),
                &FieldLocation::ROOT,
                &message,
            );
        }
    }
    for &owner in catalog.get_all_selector_owners() {
        let definition = catalog.definition(owner);
        definition.walk(&mut |RuleVisit { rule, location, .. }| {
            let Some(selector) = rule.selector().cloned() else { return };
            let is_reveal = location.steps().to_string().starts_with("revealWhen");
            let usage = SelectorUse { selector, owner, is_reveal };
            let matches = catalog.get_selector_matches(&usage);
            let mut max_count = matches.len();
            if let Selector::Pool(id) = &usage.selector
                && let Some(pool) = catalog.get_pool_index(id)
            {
                max_count = max_count.min(catalog.pool(pool).definition.pick as usize);
            }
            let is_trigger = definition.trigger.as_ref().is_some_and(|t| std::ptr::eq(t, rule));
            let message = if matches.is_empty() {
                let may_suggest = diagnostics.len() < MAX_SUGGESTIONS;
                let hint = may_suggest.then(|| suggest_name(&catalog, &usage.selector));
                format!(
                    "this selects no achievement, so it never holds{}",
                    hint.unwrap_or_default()
                )
            } else if rule.target() > max_count as f64 {
                format!("this selects at most {max_count}, so it never holds; lower the count")
            } else if is_trigger
                && definition.is_periodic()
                && matches.iter().all(|index| !catalog.trigger(*index).is_periodic())
            {
                super::lint::PERMANENT_UNLOCKS_MESSAGE.to_owned()
            } else {
                return;
            };
            let subject = DiagnosticSubject::Achievement(owner as usize);
            diagnostics.add(subject, &location.key("unlocked"), &message);
        });
    }
}

/// Returns a hint with the group or family that `selector` is most likely a misspelling of.
fn suggest_name(catalog: &Catalog, selector: &Selector) -> String {
    let Some((key, name)) = selector.to_field() else { return String::new() };
    let names = catalog.definitions().iter().filter_map(|definition| match key {
        "group" => definition.group.as_deref(),
        "family" => definition.family.as_ref().map(|family| family.id.as_str()),
        _ => None,
    });
    suggest_closest(name, names.filter(|other| *other != name))
}
