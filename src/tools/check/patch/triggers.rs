//! Compares two versions of a rule: the events that it counts, its target and its guards.

use super::Warning;
use crate::catalog::Catalog;
use crate::definition::{
    AchievementSet, Definition, FieldLocation, LocationSegment, Measure, OwnedLocation, Rule,
    Scope, Test, quote_truncated,
};
use crate::tools::check::lint::subsumes;
use crate::util::{HashSet, json};
use crate::{limits, rules};

/// Compares each event rule of `old_trigger` with the one in `new_trigger` that inherits its state.
pub(super) fn compare_event_rules(
    old_trigger: &Rule,
    new_trigger: &Rule,
    catalog: &Catalog,
) -> Vec<Warning> {
    let [(old_node, old_leaves), (node, leaves)] = [old_trigger, new_trigger].map(|root| {
        let mut leaves = Vec::new();
        (rules::compile(root, &mut |leaf| leaves.push((leaf.rule, leaf.location.steps()))), leaves)
    });
    let (mut warnings, mut visited_rules) = (Vec::new(), HashSet::default());
    for (leaf_index, (old, old_steps)) in (0..).zip(old_leaves) {
        if old_steps.guards() > 0 {
            continue;
        }
        let new_index = node.migrate_leaf(&old_node, leaf_index);
        let Some((new, steps)) = new_index.and_then(|index| leaves.get(index as usize)) else {
            if new_trigger.event.is_none() && new_trigger.manual.is_none() {
                let events = describe_events(old);
                let message =
                    format!("players lose what the old {old_steps} has counted of {events}");
                warnings.push((FieldLocation::ROOT.key("trigger").steps(), message));
            }
            continue;
        };
        let old_ancestors = list_ancestors(old_trigger, &old_steps);
        for ((from, _), (to, depth)) in old_ancestors.zip(list_ancestors(new_trigger, steps)) {
            if visited_rules.insert(std::ptr::from_ref(from)) {
                let path = OwnedLocation(steps.0[..depth].to_vec());
                let has_progress = depth > 1 || can_have_partial_progress(from);
                warnings.extend(compare_guards(from, to, &path, has_progress, catalog));
            }
        }
        let is_nested = !std::ptr::eq(old, old_trigger);
        if is_nested || can_have_partial_progress(old) {
            warnings.extend(describe_carryover(old, new).map(|message| (steps.clone(), message)));
        }
        let (old_count, new_count) = (old.target(), new.target());
        if is_nested && new_count < old_count {
            let message = format!(
                "the count falls from {old_count} to {new_count}, so players who are past that \
                 meet this at once"
            );
            warnings.push((steps.clone(), message));
        }
    }
    warnings
}

/// Returns `trigger` and each nested part along `path`, each with the length of its own path.
fn list_ancestors<'a>(
    trigger: &'a Rule,
    path: &OwnedLocation,
) -> impl Iterator<Item = (&'a Rule, usize)> {
    let indices = path.0.iter().zip(1..).filter_map(|(step, depth)| match step {
        LocationSegment::Index(index) => Some((*index, depth)),
        LocationSegment::Key(_) => None,
    });
    let parts = indices.scan(trigger, |rule, (index, depth)| {
        *rule = rule.parts().get(index)?;
        Some((*rule, depth))
    });
    [(trigger, 1)].into_iter().chain(parts)
}

/// Returns `true` if a locked achievement can have non-zero progress under `rule`.
pub(super) fn can_have_partial_progress(rule: &Rule) -> bool {
    let accepts_amounts =
        rule.manual.is_some() || matches!(rule.measure(), Measure::Sum(_) | Measure::Max(_));
    accepts_amounts || rule.target() > 1.0 || rule.parts().iter().any(can_have_partial_progress)
}

/// Returns a warning if the target decreases or the upper limit increases.
pub(super) fn describe_lowered_target(old_trigger: &Rule, new_trigger: &Rule) -> Option<String> {
    match (old_trigger.upper_limit(), new_trigger.upper_limit()) {
        (Some(old), Some(new)) if new > old => Some(format!(
            "the limit rises from {old} to {new}, so players who are within that unlock it at once"
        )),
        // The target of a selector is not in its rule.
        _ if new_trigger.selector().is_some() && new_trigger.count.is_none() => None,
        (None, None) if new_trigger.target() < old_trigger.target() => {
            let (old, new) = (old_trigger.target(), new_trigger.target());
            Some(format!(
                "the target falls from {old} to {new}, so players who have {new} or more unlock it at once"
            ))
        }
        _ => None,
    }
}

/// Returns a warning if the progress kept from `old` can include events that `new` would reject.
pub(super) fn describe_carryover(old: &Rule, new: &Rule) -> Option<String> {
    if let Some(path) = new.distinct.as_ref().filter(|_| new.get_listed_members().is_some()) {
        let mut unfiltered = new.clone();
        unfiltered.filter.retain(|(filter_path, _)| filter_path != path);
        if old.distinct == new.distinct && subsumes(&unfiltered, old) && !subsumes(new, old) {
            let message =
                "players lose the values they have collected that are not in this \"in\" list";
            return Some(message.to_owned());
        }
    }
    let is_same_count = subsumes(new, old) && old.measure() == new.measure();
    (!is_same_count).then(|| {
        format!(
            "what players have counted of {} is kept, and now stands for {}; to start over, use a new id",
            describe_events(old),
            describe_events(new)
        )
    })
}

/// Returns `trigger` if it is an event rule, or else its stat's rule with `key` as a filter.
pub(super) fn resolve_event_rule(catalog: &Catalog, trigger: &Rule) -> Option<Rule> {
    let Some(id) = trigger.stat_id() else {
        return trigger.event.is_some().then(|| trigger.clone());
    };
    let mut rule = catalog.stat(catalog.resolve_stat_id(id)?).definition.rule.clone();
    Some(match rule.by.take().zip(trigger.key.clone()) {
        Some((by, key)) => rule.filter(by, Test::equals(key)),
        None => rule,
    })
}

/// Returns the event rule of `definition` without its count and label, if it accumulates over the
/// player's entire history.
pub(super) fn get_lifetime_counter(catalog: &Catalog, definition: &Definition) -> Option<Rule> {
    let trigger = definition.trigger.as_ref().filter(|rule| rule.at_most.is_none())?;
    let rule = resolve_event_rule(catalog, trigger)?;
    let is_lifetime = rule.guards().count() == 0 && rule.within.is_none() && rule.by.is_none();
    // Keyed triggers are excluded: the sample save has no value for a new key, so inherited
    // progress would be undetectable.
    (definition.is_unconstrained()
        && is_lifetime
        && trigger.key.is_none()
        && definition.scope != Scope::Session)
        .then_some(Rule { count: None, label: None, ..rule })
}

/// Formats the events that `rule` counts, as in `"kill" (kind "rat")`.
pub(super) fn describe_events(rule: &Rule) -> String {
    let mut text = quote_truncated(rule.event_name().unwrap_or_default());
    let tests = rule.filter_tests().map(|(path, test)| format!("{path} {}", json::to_string(test)));
    let conditions =
        rule.conditions.iter().map(|condition| format!("condition {}", json::to_string(condition)));
    let measure = rule.measured().map(|(name, path)| format!("{name} {}", quote_truncated(path)));
    let details = Vec::from_iter(tests.chain(conditions).chain(measure)).join(", ");
    if !details.is_empty() {
        text +=
            &format!(" ({})", String::from_iter(details.chars().take(limits::QUOTED_CHARACTERS)));
    }
    text
}

/// Returns a warning for each changed `resetOn` and `failOn`. `new`, at `path`, inherits the state
/// of `old`. `has_progress` is whether `old` can have partial progress.
pub(super) fn compare_guards(
    old: &Rule,
    new: &Rule,
    path: &OwnedLocation,
    has_progress: bool,
    catalog: &Catalog,
) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let guards =
        [("resetOn", &old.reset_on, &new.reset_on), ("failOn", &old.fail_on, &new.fail_on)];
    for (name, old_guard, guard) in guards {
        let is_reset = name == "resetOn";
        if is_reset && !has_progress && old.fail_on.is_none() {
            continue;
        }
        let mut path = path.clone();
        let message = match (old_guard, guard) {
            (None, None) => continue,
            (Some(old), Some(new)) if are_equivalent(old, new, catalog) => continue,
            (Some(_), None) if is_reset => {
                "\"resetOn\" is removed, so what players have at present never starts over".into()
            }
            (Some(_), None) => {
                "\"failOn\" is removed, so players who have failed it are no longer failed".into()
            }
            (old_guard, Some(guard)) => {
                path.0.push(LocationSegment::Key(name.into()));
                describe_new_guard(old_guard.as_deref(), guard, is_reset)
            }
        };
        warnings.push((path, message));
    }
    warnings
}

fn describe_new_guard(old: Option<&Rule>, new: &Rule, is_reset: bool) -> String {
    let count = new.target();
    // A guard's count is preserved if its event is unchanged, or if both versions are compound.
    let kept_guard = old.filter(|old| old.event == new.event);
    if let Some(old_count) = kept_guard.map(Rule::target).filter(|old_count| count < *old_count) {
        let result = if is_reset { "start over" } else { "fail" };
        return format!(
            "the count falls from {old_count} to {count}, so players who have {count} or more \
             {result} at once"
        );
    }
    let result = match old {
        _ if is_reset => "players keep progress that it would have reset",
        Some(_) => "players who have failed it stay failed, and the others do not fail",
        None => "players who would have failed can still unlock it",
    };
    format!("this does not apply to earlier play: {result}")
}

/// Returns `true` if the rules differ at most in labels, default counts, the order of unordered
/// lists, and ids that `catalog` has renamed.
pub(super) fn are_equivalent(old: &Rule, new: &Rule, catalog: &Catalog) -> bool {
    let [old, new] = [old, new].map(|rule| {
        let mut rule = rule.clone();
        normalize_rule(&mut rule, catalog);
        rule
    });
    old == new
}

fn normalize_rule(rule: &mut Rule, catalog: &Catalog) {
    (rule.label, rule.count) = (None, Some(json::Amount(rule.target())));
    if let Some(index) = rule.stat_id().and_then(|id| catalog.resolve_stat_id(id)) {
        rule.stat = Some(catalog.stat(index).definition.id.clone());
    }
    if let Some(AchievementSet::Ids(ids)) = &mut rule.unlocked {
        for id in ids.iter_mut() {
            if let Some(index) = catalog.resolve_id(id) {
                id.clone_from(&catalog.definition(index).id);
            }
        }
        ids.sort_unstable();
    }
    for guard in [&mut rule.reset_on, &mut rule.fail_on].into_iter().flatten() {
        normalize_rule(guard, catalog);
    }
    for part in [&mut rule.all, &mut rule.any, &mut rule.sequence].into_iter().flatten().flatten() {
        normalize_rule(part, catalog);
    }
    for parts in [&mut rule.all, &mut rule.any].into_iter().flatten() {
        parts.sort_by_cached_key(json::to_string);
    }
}
