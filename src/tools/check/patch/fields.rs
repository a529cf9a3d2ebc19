//! Compares the fields of a definition other than its trigger: `available`, `repeat`, `requires`,
//! `pool`, `scope` and `rewards`.

use super::Warning;
use super::triggers::{are_equivalent, can_have_partial_progress};
use crate::catalog::Catalog;
use crate::definition::{Definition, FieldLocation, Repeat, Reward, Rule, Scope, quote_truncated};
use crate::effects::find_replacement;
use crate::limits;
use crate::time::{Day, Season};
use crate::util::{HashMap, json};

/// Returns the warnings for changes of `available`, `repeat`, `requires`, `scope` and `pool`.
pub(super) fn compare_constraints(
    old: &Definition,
    new: &Definition,
    catalog: &Catalog,
) -> impl Iterator<Item = Warning> + use<> {
    let has_progress = [old, new].iter().all(|d| d.trigger.as_ref().is_some_and(stores_progress));
    let scope = compare_scopes(old.scope, new.scope).filter(|_| has_progress);
    [
        ("available", compare_seasons(old, new)),
        ("repeat", compare_repeats(old.repeat, new.repeat).map(str::to_owned)),
        ("requires", compare_requirements(old, new, catalog).map(str::to_owned)),
        ("scope", scope.map(str::to_owned)),
        ("pool", compare_pools(old, new).map(str::to_owned)),
    ]
    .into_iter()
    .filter_map(|(field, message)| Some((FieldLocation::ROOT.key(field).steps(), message?)))
}

/// Returns `true` if a locked achievement can have a count or a failure of its own under `rule`.
fn stores_progress(rule: &Rule) -> bool {
    !rule.is_state_rule()
        && (can_have_partial_progress(rule)
            || rule.fail_on.is_some()
            || rule.parts().iter().any(stores_progress))
}

fn compare_seasons(old: &Definition, new: &Definition) -> Option<String> {
    let [old_season, season] = [old, new].map(|d| d.available.clone().unwrap_or_default());
    let (Season::Once(old_days), Season::Once(days)) = (old_season.to_season(), season.to_season())
    else {
        return compare_recurring_seasons(old, new);
    };
    if let Some(old_until) = old_season.until.filter(|_| days.end() > old_days.end()) {
        // A periodic achievement resets in each period, and therefore in each season.
        return (!new.is_periodic()).then(|| {
            let unlocks = if new.repeat.is_none() { ", and old unlocks stay" } else { "" };
            format!(
                "this is active again after {old_until}: old progress still counts{unlocks}; for \
                 a new season, use a new id"
            )
        });
    }
    let lost_days = [
        season.from.filter(|_| days.start() > old_days.start()).map(|day| format!("before {day}")),
        season.until.filter(|_| days.end() < old_days.end()).map(|day| format!("after {day}")),
    ];
    let lost_days = Vec::from_iter(lost_days.into_iter().flatten()).join(" or ");
    (!lost_days.is_empty()).then(|| {
        format!(
            "this is no longer active {lost_days}: players cannot earn it then, but keep what \
             they have counted on those days"
        )
    })
}

/// Compares two `available` fields, at least one of which recurs.
fn compare_recurring_seasons(old: &Definition, new: &Definition) -> Option<String> {
    let [old_season, season] =
        [old, new].map(|d| d.available.clone().unwrap_or_default().to_season());
    let message = match (&old_season, &season) {
        (Season::Once(days), _) if *days.end() < Day::MAX => (!new.is_periodic()).then_some(
            "this is active again every year, and old progress and unlocks stay; to start each \
             season from 0, add \"repeat\": \"yearly\"",
        ),
        (_, Season::Once(days)) => (*days != (Day::MIN..=Day::MAX))
            .then_some("this no longer recurs: players cannot earn it outside these dates"),
        // The days from 1972-01-01 are those of a leap year.
        _ => (730..730 + 366).any(|day| !season.contains(day) && (old_season.contains(day) || matches!(old_season, Season::Once(_)))).then_some(
            "this is active on fewer dates: players cannot earn it on the others, but keep what \
             they have counted on those",
        ),
    };
    message.map(str::to_owned)
}

fn compare_repeats(old: Option<Repeat>, new: Option<Repeat>) -> Option<&'static str> {
    Some(match (old, new) {
        _ if old == new => return None,
        (_, None) => {
            "players who have ever completed this keep it unlocked, and cannot earn it again"
        }
        (None, Some(Repeat::Always)) => {
            "players who have unlocked this can earn it and its rewards again"
        }
        (_, Some(Repeat::Always)) => {
            "players can earn this and its rewards again without waiting for a new period"
        }
        (None | Some(Repeat::Always), _) => {
            "players lose this unlock and its points: it counts as unlocked only in the period of \
             a completion, and pays again in each period"
        }
        _ => "a past completion now counts for the whole period that contains its first day",
    })
}

fn compare_pools(old: &Definition, new: &Definition) -> Option<&'static str> {
    match (&old.pool, &new.pool) {
        (None, Some(_)) => {
            Some("players can earn this only in the periods in which it is selected")
        }
        (Some(_), None) => {
            Some("players can earn this in every period, beside the pool's selection")
        }
        _ => None,
    }
}

fn compare_requirements(
    old: &Definition,
    new: &Definition,
    catalog: &Catalog,
) -> Option<&'static str> {
    let has_state_trigger = new.trigger.as_ref().is_some_and(Rule::is_state_rule);
    match (&old.requires, &new.requires) {
        (None, None) => None,
        (Some(old), Some(new)) if are_equivalent(old, new, catalog) => None,
        (Some(_), None) => has_state_trigger
            .then_some("\"requires\" is removed, so players whose trigger holds unlock it at once"),
        (Some(_), Some(_)) if has_state_trigger => Some(
            "players who meet this and whose trigger holds unlock it at once; the others cannot \
             unlock it until they do",
        ),
        (_, Some(_)) => Some(
            "players who do not meet this keep their progress or unlock, but count nothing until \
             they do",
        ),
    }
}

/// Returns the warning for a stat, or an achievement with progress, whose `scope` changes.
pub(super) fn compare_scopes(old: Scope, new: Scope) -> Option<&'static str> {
    match (old, new) {
        (Scope::Profile | Scope::Slot, Scope::Session) => {
            Some("this is no longer saved, so players lose what it has counted")
        }
        (Scope::Profile, Scope::Slot) => Some(
            "existing save slots do not hold this, so players lose what it has counted when they \
             load one",
        ),
        (Scope::Slot, Scope::Profile) => {
            Some("players keep only the progress of the slot that they played last")
        }
        _ => None,
    }
}

/// Returns a warning for each reward that is added, removed or changed. Order is ignored.
pub(super) fn compare_rewards(old: &[Reward], new: &[Reward]) -> Vec<Warning> {
    let list_path = FieldLocation::ROOT.key("rewards");
    let (mut warnings, mut added) = (Vec::new(), list_unmatched(new, old));
    let was_listed = |kind: &str| old.iter().any(|reward| reward.kind == kind);
    for old_index in list_unmatched(old, new).into_iter().take(limits::FAULTS) {
        let (reward, kind) = (&old[old_index], quote_truncated(&old[old_index].kind));
        let differs_only_in_scope =
            |index: &usize| new[*index].kind == reward.kind && new[*index].params == reward.params;
        let (index, message) = if let Some(index) =
            added.iter().copied().find(differs_only_in_scope)
        {
            let message = match new[index].scope {
                Scope::Slot => "this is paid again in each save slot from before a player's unlock",
                _ => "save slots that have not had this no longer get it",
            };
            (index, message.to_owned())
        } else if find_replacement(reward, old_index, new, was_listed).is_some() {
            let message = format!(
                "players who are still owed the old {kind} get this instead if that has no \
                 handler or its params do not fit; players who were paid get nothing more"
            );
            (old_index, message)
        } else {
            let message = format!(
                "{kind} is removed, but it stays owed to players who have earned it and were not \
                 paid; keep its handler"
            );
            warnings.push((list_path.steps(), message));
            continue;
        };
        added.retain(|other| *other != index);
        warnings.push((list_path.index(index).steps(), message));
    }
    for index in added {
        let exception = match new[index].scope {
            Scope::Slot => ", except in save slots from before the unlock",
            _ => "",
        };
        let message = format!("players who have already unlocked it are not paid this{exception}");
        warnings.push((list_path.index(index).steps(), message));
    }
    warnings
}

/// Returns the indices of the multiset difference of `rewards` and `others`.
fn list_unmatched(rewards: &[Reward], others: &[Reward]) -> Vec<usize> {
    let mut counts = HashMap::<String, isize>::default();
    for other in others {
        *counts.entry(json::to_string(other)).or_default() += 1;
    }
    let is_unmatched = |index: &usize| {
        let count = counts.entry(json::to_string(&rewards[*index])).or_default();
        *count -= 1;
        *count < 0
    };
    (0..rewards.len()).filter(is_unmatched).collect()
}
