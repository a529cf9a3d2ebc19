//! The notes that name the progress which an export omits, with the fix.

use std::collections::BTreeSet;

use super::listing::{ListedAchievement, Listing};
use crate::definition::quote_truncated;

/// Returns the notes for the achievements that need a stat to reach a count, and get no progress
/// stat.
pub(super) fn describe_missing_stats(listing: &Listing<'_>) -> impl Iterator<Item = String> {
    let (mut stat_ids, mut other_achievements) = (BTreeSet::new(), Vec::new());
    for achievement in listing.achievements.iter().filter(|it| it.stat_name.is_none()) {
        let Some(trigger) = &achievement.definition.trigger else { continue };
        if let Some(stat) = achievement.source_stat.filter(|_| achievement.is_progress_exportable) {
            stat_ids.insert(stat.id.as_str());
        } else if trigger.stat.is_some() && trigger.at_most.is_none() {
            other_achievements.push(achievement);
        }
    }
    let note = join_ids(stat_ids).map(|ids| {
        format!(
            "no progress is exported for the achievements that read these stats: {ids}; to export \
             it, set each stat's \"platformName\""
        )
    });
    note.into_iter().chain(describe_missing_progress(other_achievements))
}

/// Returns the note for `achievements`, which need a `platformStat` to have progress.
pub(super) fn describe_missing_progress<'a>(
    achievements: impl IntoIterator<Item = &'a ListedAchievement<'a>>,
) -> Option<String> {
    let ids = join_ids(achievements.into_iter().map(|it| it.definition.id.as_str()))?;
    Some(format!(
        "no progress is exported for these achievements: {ids}; to show the highest value that \
         one has reached, set its \"platformStat\""
    ))
}

/// Returns `None` if `ids` is empty.
fn join_ids<'a>(ids: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let quoted_ids = Vec::from_iter(ids.into_iter().map(quote_truncated));
    (!quoted_ids.is_empty()).then(|| quoted_ids.join(", "))
}
