//! Warns about an `unlocked` list that stood for a whole set of achievements, and leaves out one
//! that a patch adds to the set.

use crate::catalog::{Catalog, Index};
use crate::definition::{
    Definition, DiagnosticSubject, FieldLocation, RawDiagnostics, Selector, quote_truncated,
};
use crate::util::{HashMap, HashSet};

/// The share of a set that a list must have to stand for it. A platinum often omits a few.
const MIN_COVERAGE: f64 = 0.8;
/// The maximum number of omitted ids in one message.
const MAX_NAMED_IDS: usize = 5;

pub(super) fn find_omissions(old: &Catalog, new: &Catalog, diagnostics: &mut RawDiagnostics) {
    let is_added =
        |definition: &Definition| definition.iter_ids().all(|id| old.get_index(id).is_none());
    // For each set, how many released achievements it has, and the added ones.
    let mut sets = HashMap::<Selector, (usize, Vec<Index>)>::default();
    for (index, definition) in (0..).zip(new.definitions()) {
        for selector in Selector::list_matching(definition) {
            let (released_count, added) = sets.entry(selector).or_default();
            if is_added(definition) { added.push(index) } else { *released_count += 1 }
        }
    }
    for (index, platinum) in (0..).zip(new.definitions()) {
        let has_count = platinum.trigger.as_ref().is_some_and(|rule| rule.count.is_some());
        if platinum.prerequisites().len() < 2
            || has_count
            || is_added(platinum)
            || diagnostics.is_full()
        {
            continue;
        }
        let listed = platinum.prerequisites().iter().filter_map(|id| new.resolve_id(id));
        let listed = HashSet::<_>::from_iter(listed);
        let mut listed_counts = HashMap::<Selector, usize>::default();
        for definition in listed.iter().map(|i| new.definition(*i)).filter(|d| !is_added(d)) {
            Selector::list_matching(definition)
                .for_each(|s| *listed_counts.entry(s).or_default() += 1);
        }
        let own_sets = Vec::from_iter(Selector::list_matching(platinum));
        let waiting = HashSet::<_>::from_iter(new.list_dependents(index).map(|d| d.index));
        let omissions = listed_counts.into_iter().filter_map(|(selector, listed_count)| {
            let (released_count, added) = &sets[&selector];
            let other_count = released_count - usize::from(own_sets.contains(&selector));
            if listed_count < 2 || (listed_count as f64) < MIN_COVERAGE * other_count as f64 {
                return None;
            }
            let mut omitted = added.clone();
            omitted.retain(|index| !listed.contains(index) && !waiting.contains(index));
            (!omitted.is_empty()).then(|| (listed_count, omitted, selector.to_string()))
        });
        // The set that explains most of the list is the one that its author meant.
        let Some((_, omitted, selector)) = omissions
            .max_by_key(|(count, omitted, selector)| (*count, omitted.len(), selector.clone()))
        else {
            continue;
        };
        let ids =
            omitted.iter().take(MAX_NAMED_IDS).map(|i| quote_truncated(&new.definition(*i).id));
        let mut ids = Vec::from_iter(ids).join(", ");
        if omitted.len() > MAX_NAMED_IDS {
            ids += &format!(" and {} more", omitted.len() - MAX_NAMED_IDS);
        }
        let message = format!(
            "this list leaves out the new {ids}; extend it, or write \"unlocked\": {selector} to \
             follow patches"
        );
        let subject = DiagnosticSubject::Achievement(index as usize);
        diagnostics.add(subject, &FieldLocation::ROOT.key("trigger").key("unlocked"), &message);
    }
}
