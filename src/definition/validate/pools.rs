//! Validation of pools, their members and the references to them.

use super::references::{IdIndex, MAX_SUGGESTIONS};
use super::{DefinitionLookup, EntryValidator};
use crate::definition::{
    Definition, DiagnosticSubject, FieldLocation, Pool, RawDiagnostics, Selector,
    find_closest_match, quote_truncated,
};
use crate::util::{HashMap, HashSet, json};

/// `unresolved` receives the references to pools that are neither in `pools` nor registered.
pub(super) fn check_pools(
    pools: &[Pool],
    achievements: &IdIndex<'_, Definition>,
    registry: &impl DefinitionLookup,
    diagnostics: &mut RawDiagnostics,
    unresolved: &mut RawDiagnostics,
) {
    let mut ids = HashSet::default();
    for (index, pool) in pools.iter().enumerate() {
        let mut validator = EntryValidator { subject: DiagnosticSubject::Pool(index), diagnostics };
        validator.check_pool(pool);
        if !ids.insert(pool.id.as_str()) {
            let message = format!("{} is used twice; give each its own", quote_truncated(&pool.id));
            validator.report(&FieldLocation::ROOT.key("id"), &message);
        }
    }
    ids.extend(registry.list_pool_ids());
    for (index, definition) in achievements.list.iter().enumerate() {
        let mut check_reference = |id: &str, location: &FieldLocation<'_>| {
            if ids.contains(id) {
                return;
            }
            let candidates = ids.iter().copied().take_while(|_| unresolved.len() < MAX_SUGGESTIONS);
            let fix = match find_closest_match(id, candidates) {
                Some(suggestion) => format!("did you mean {suggestion:?}?"),
                None => "define it in \"achievementPools\"".to_owned(),
            };
            let message = format!("no pool has the id {}; {fix}", quote_truncated(id));
            unresolved.add(DiagnosticSubject::Achievement(index), location, &message);
        };
        if let Some(id) = &definition.pool {
            check_reference(id, &FieldLocation::ROOT.key("pool"));
        }
        definition.walk(&mut |visit| {
            if let Some(Selector::Pool(id)) = visit.rule.selector() {
                check_reference(id, &visit.location.key("unlocked").key("pool"));
            }
        });
    }
    check_repeats(achievements, registry, diagnostics);
}

/// Reports each member whose `repeat`, or the first day of whose year, differs from that of its pool's first member.
fn check_repeats(
    achievements: &IdIndex<'_, Definition>,
    registry: &impl DefinitionLookup,
    diagnostics: &mut RawDiagnostics,
) {
    let mut first_members = HashMap::default();
    for (index, member) in achievements.list.iter().enumerate() {
        let Some(pool) = member.pool.as_deref().filter(|_| member.is_periodic()) else { continue };
        let first = *first_members.entry(pool).or_insert_with(|| {
            let mut registered = registry.list_pool_members(pool).into_iter();
            registered.find(|other| achievements.find_index(other).is_none()).unwrap_or(member)
        });
        if member.repeat != first.repeat {
            let message = format!(
                "{} in the pool {} repeats {}; give all its members the same \"repeat\"",
                quote_truncated(&first.id),
                quote_truncated(pool),
                json::to_string(&first.repeat)
            );
            let location = FieldLocation::ROOT.key("repeat");
            diagnostics.add(DiagnosticSubject::Achievement(index), &location, &message);
        } else if member.get_cycle() != first.get_cycle() {
            let message = format!(
                "the year of {} in the pool {} begins on another date; give all its members the same \"from\"",
                quote_truncated(&first.id),
                quote_truncated(pool)
            );
            let location = FieldLocation::ROOT.key("available");
            diagnostics.add(DiagnosticSubject::Achievement(index), &location, &message);
        }
    }
}
