//! The checks that several stores have in common.

use std::ops::RangeInclusive;

use super::diagnostics::{Diagnostics, Field};
use super::languages::StoreLanguage;
use super::listing::{ListedAchievement, Listing, Text};
use crate::definition::quote_truncated;
use crate::fluent::is_message_key;

const POINTS: RangeInclusive<u32> = 5..=200;
const POINTS_STEP: u32 = 5;

/// Returns the distinct texts of `achievement` in `languages`. `field_count` selects a prefix of
/// title, description and locked description.
pub(super) fn list_texts<'a>(
    achievement: &'a ListedAchievement<'_>,
    languages: &[StoreLanguage<'_>],
    field_count: usize,
) -> Vec<&'a Text<'a>> {
    let mut texts = Vec::<&Text<'_>>::new();
    for field_index in 0..field_count {
        let start = texts.len();
        for language in languages {
            if let Some(text) = achievement.texts[language.index].to_array()[field_index]
                && !texts[start..].iter().any(|other| other.value == text.value)
            {
                texts.push(text);
            }
        }
    }
    texts
}

/// Warns about a missing title or description, and about each of `texts` that is a formula.
pub(super) fn check_texts(
    achievement: &ListedAchievement<'_>,
    texts: &[&Text<'_>],
    diagnostics: &mut Diagnostics,
) {
    if achievement.definition.title.is_none() {
        let message = "is missing, so the store would show the id; add one";
        diagnostics.warnings.add(achievement.get_field("title"), message);
    }
    if achievement.definition.description.is_none() {
        let message = "is missing, so the store would show none; add one";
        diagnostics.warnings.add(achievement.get_field("description"), message);
    }
    for text in texts.iter().filter(|text| is_formula(&text.value)) {
        warn_about_formula(text.field, &text.describe(), diagnostics);
    }
    if achievement.definition.title.is_none() && is_formula(&achievement.definition.id) {
        let id = quote_truncated(&achievement.definition.id);
        warn_about_formula(achievement.get_field("title"), &format!("the id {id}"), diagnostics);
    }
}

/// Warns once if the untranslated `listing` appears to have message keys as its texts.
pub(super) fn check_message_keys(listing: &Listing<'_>, diagnostics: &mut Diagnostics) {
    let texts = listing.achievements.iter().flat_map(|it| it.texts[0].to_array()).flatten();
    // A one-word title, such as "Ghost" or "X-Ray", has the syntax of a key too.
    let is_lowercase_key =
        |text: &str| is_message_key(text) && text.starts_with(char::is_lowercase);
    let is_compound_key = |text: &str| {
        is_message_key(text) && text.contains(['.', '_'])
            || is_lowercase_key(text) && text.contains('-')
    };
    let example = texts.clone().find(|text| is_compound_key(&text.value)).or_else(|| {
        texts.clone().next().filter(|_| texts.clone().all(|text| is_lowercase_key(&text.value)))
    });
    if let Some(text) = example {
        let message = format!(
            "{} looks like a message key, and every text is exported as written; give the \
             translations with --locales DIR",
            text.describe()
        );
        diagnostics.warnings.add(text.field, message);
    }
}

/// Checks the platform name of each achievement and stat. `find_fault` describes what else makes
/// the store refuse a name.
pub(super) fn check_names(
    listing: &Listing<'_>,
    diagnostics: &mut Diagnostics,
    find_fault: impl Fn(&str) -> Option<String>,
) {
    let achievements = listing.achievements.iter().map(|it| (it.name, it.get_name_field()));
    let stats = listing.stats.iter().map(|(name, stat)| (&**name, stat.field));
    for (name, field) in achievements.chain(stats) {
        let describe = || format!("the platform name {}", quote_truncated(name));
        let control_fault =
            name.contains(char::is_control).then(|| "has a control character".into());
        if let Some(fault) = control_fault.or_else(|| find_fault(name)) {
            let fix = if field.name == "platformStat" { "platformStat" } else { "platformName" };
            diagnostics.errors.add(field, format!("{} {fault}; set another {fix:?}", describe()));
        } else if is_formula(name) {
            warn_about_formula(field, &describe(), diagnostics);
        }
    }
}

/// Reports points that are not a multiple of [`POINTS_STEP`] in [`POINTS`].
pub(super) fn check_points(
    achievement: &ListedAchievement<'_>,
    store: &str,
    diagnostics: &mut Diagnostics,
) {
    let (points, (min, max)) = (achievement.definition.points, POINTS.into_inner());
    let nearest = (points.clamp(min, max) + POINTS_STEP / 2) / POINTS_STEP * POINTS_STEP;
    if points != nearest {
        let message = format!(
            "{store} takes {min} to {max} points in steps of {POINTS_STEP}, not {points}; \
             use {nearest}"
        );
        diagnostics.errors.add(achievement.get_field("points"), message);
    }
}

/// Warns if `store` would unlock `achievement` from its progress stat while it is inactive.
pub(super) fn check_automatic_unlock(
    achievement: &ListedAchievement<'_>,
    store: &str,
    diagnostics: &mut Diagnostics,
) {
    let definition = achievement.definition;
    // Any other trigger counts nothing while it is inactive, and so neither does its stat.
    let reads_stat = definition.get_progress_stat_id().is_some();
    let constraints = [
        ("requires", definition.requires.is_some()),
        ("available", definition.available.is_some()),
    ];
    for (field, _) in constraints.into_iter().filter(|(_, is_set)| *is_set && reads_stat) {
        let message = format!(
            "{store} ignores this, and unlocks the achievement when its progress stat reaches {}; \
             to export no progress stat, wrap the trigger in {{ \"all\": [ … ] }}",
            achievement.target
        );
        diagnostics.warnings.add(achievement.get_field(field), message);
    }
}

pub(super) fn sum_points(listing: &Listing<'_>) -> u64 {
    listing.achievements.iter().map(|achievement| u64::from(achievement.definition.points)).sum()
}

/// Returns `true` if a spreadsheet would evaluate `cell`.
fn is_formula(cell: &str) -> bool {
    cell.starts_with(['\t', '\r'])
        || cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

fn warn_about_formula(field: Field, description: &str, diagnostics: &mut Diagnostics) {
    let message = format!(
        "a spreadsheet would run {description} as a formula; change its first character, or \
         upload the export without opening it in one"
    );
    diagnostics.warnings.add(field, message);
}
