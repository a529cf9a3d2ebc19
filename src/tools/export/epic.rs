//! The archive for the bulk importer of Epic Online Services.

use super::checks::{
    check_automatic_unlock, check_names, check_points, check_texts, list_texts, sum_points,
};
use super::diagnostics::Diagnostics;
use super::icons::{Icon, IconFormats};
use super::languages::{LanguageTable, map_languages};
use super::listing::{ListedAchievement, ListedStat, Listing};
use super::notes::describe_missing_stats;
use super::output::{Content, Output, Table};
use crate::definition::{Measure, quote_truncated};

const STORE: &str = "Epic";
const LANGUAGES: LanguageTable =
    LanguageTable::Partial("ar de en es-ES es-MX fr it ja ko pl pt-BR ru th tr zh-Hans zh-Hant");
/// The XP that the achievements of a game on the Epic Games Store add up to.
const TOTAL_XP: u64 = 1000;

pub(super) fn create_output(listing: &Listing<'_>, diagnostics: &mut Diagnostics) -> Output {
    let languages = map_languages(listing, STORE, LANGUAGES, diagnostics);
    check_names(listing, diagnostics, |name| {
        name.contains('%').then(|| format!("has a '%', which {STORE} refuses"))
    });
    let has_xp = check_total_xp(listing, diagnostics);

    let mut output = Output::with_archive("epic.zip");
    let mut definitions = Table::with_header(match has_xp {
        true => "name,hidden,statThresholds,user_epic_achievements_xp",
        false => "name,hidden,statThresholds",
    });
    let mut localizations = Table::with_header(
        "name,locale,lockedTitle,lockedDescription,unlockedTitle,unlockedDescription,flavorText,\
         lockedIcon,unlockedIcon",
    );
    for (number, achievement) in (1..).zip(&listing.achievements) {
        check_texts(achievement, &list_texts(achievement, &languages, 3), diagnostics);
        if has_xp {
            check_points(achievement, "the Epic Games Store", diagnostics);
        }
        let (name, xp) = (achievement.name, achievement.definition.points.to_string());
        let hidden = if achievement.is_hidden { "TRUE" } else { "FALSE" };
        let threshold = format_threshold(listing, achievement, diagnostics).unwrap_or_default();
        definitions.push([name, hidden, &threshold].into_iter().chain(has_xp.then_some(&*xp)));

        let mut add_icon = |icon: Icon, suffix| {
            let file_name = format!("achievement-{number}{suffix}.png");
            output.add_file(&file_name, Content::CopyOf(icon.path));
            file_name
        };
        let icon = Icon::find_unlocked(listing, achievement, IconFormats::Png, diagnostics);
        let icon = icon.map(|icon| add_icon(icon, "")).unwrap_or_default();
        let locked_icon = Icon::find_locked(listing, achievement, IconFormats::Png, diagnostics);
        let locked_icon = locked_icon.map_or_else(|| icon.clone(), |it| add_icon(it, "-locked"));

        for language in &languages {
            let locale = if language.index == 0 { "" } else { language.code };
            let title = achievement.get_title(language.index);
            let description = achievement.get_description(language.index);
            let [locked_title, locked_description] = list_locked_texts(achievement, language.index);
            localizations.push([
                name,
                locale,
                locked_title,
                locked_description,
                title,
                description,
                "",
                &locked_icon,
                &icon,
            ]);
        }
    }

    let mut stats = Table::with_header("name,aggregationType");
    for (name, stat) in &listing.stats {
        stats.push([name, get_aggregation(stat)]);
    }
    output.add_file("stats.csv", Content::Csv(stats));
    output.add_file("achievementDefinitions.csv", Content::Csv(definitions));
    output.add_file("achievementLocalizations.csv", Content::Csv(localizations));
    output.notes.push("an import replaces every stat and achievement of the deployment".into());
    output.notes.extend(describe_missing_stats(listing));
    output
}

/// Returns `true` if the points can be the Epic Games Store's XP. Warns if there are points that
/// cannot.
fn check_total_xp(listing: &Listing<'_>, diagnostics: &mut Diagnostics) -> bool {
    let total = sum_points(listing);
    if total != 0 && total != TOTAL_XP {
        diagnostics.warnings.add_general(format!(
            "the points total {total}, so they are left out; as the Epic Games Store's XP, they \
             must total {TOTAL_XP}"
        ));
    }
    total == TOTAL_XP
}

/// Returns the title and the description to show while `achievement` is locked. A game can query
/// those of a hidden achievement, so they must not reveal it.
fn list_locked_texts<'a>(achievement: &'a ListedAchievement<'_>, index: usize) -> [&'a str; 2] {
    let [title, description] = match achievement.is_hidden {
        true => ["???"; 2],
        false => [achievement.get_title(index), achievement.get_description(index)],
    };
    let locked_description = achievement.texts[index].locked_description.as_ref();
    [title, locked_description.map_or(description, |text| &text.value)]
}

/// Returns `stat:target`, if `achievement` has a progress stat that Epic can compare with it.
fn format_threshold(
    listing: &Listing<'_>,
    achievement: &ListedAchievement<'_>,
    diagnostics: &mut Diagnostics,
) -> Option<String> {
    let (name, target) = (achievement.stat_name.as_ref()?, achievement.target);
    let (field, quoted_name) = (achievement.get_field("trigger"), quote_truncated(name));
    let aggregation = get_aggregation(&listing.stats[name]);
    if aggregation != "MAX" {
        let message = format!(
            "{STORE} cannot test whether the {aggregation} stat {quoted_name} is at least \
             {target}, so no threshold is exported; unlock the achievement from the game"
        );
        diagnostics.warnings.add(field, message);
        return None;
    }
    if f64::from(target as i32) != target {
        let message = format!(
            "a threshold on {STORE} is a 32-bit integer, not {target}; count in another unit"
        );
        diagnostics.errors.add(field, message);
    }
    if name.contains(':') {
        let message = format!(
            "the stat name {quoted_name} has a ':', which is the separator in {STORE}'s \
             thresholds; set another \"platformName\" or \"platformStat\""
        );
        diagnostics.errors.add(field, message);
    }
    check_automatic_unlock(achievement, STORE, diagnostics);
    Some(format!("{name}:{target}"))
}

/// Never `SUM`, since `PlatformSync` sends totals and not increments.
fn get_aggregation(stat: &ListedStat<'_>) -> &'static str {
    match stat.definition.map(|stat| stat.rule().measure()) {
        Some(Measure::Min(_)) => "MIN",
        Some(Measure::Latest(_)) => "LATEST",
        _ => "MAX",
    }
}
