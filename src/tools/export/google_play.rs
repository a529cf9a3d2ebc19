//! The archive for the achievement import of the Google Play Console.

use super::checks::{check_points, check_texts, list_texts, sum_points};
use super::diagnostics::Diagnostics;
use super::icons::{Icon, IconFormats};
use super::languages::{LanguageTable, map_languages};
use super::listing::{ListedAchievement, Listing, Text};
use super::notes::describe_missing_progress;
use super::output::{Content, Output, Table};
use crate::definition::quote_truncated;
use crate::util::HashMap;

const STORE: &str = "Google Play";
const LANGUAGES: LanguageTable = LanguageTable::Complete(
    "af am ar az-AZ be bg bn-BD ca cs-CZ da-DK de-DE el-GR en-US en-GB en-AU en-CA en-IN en-SG \
     en-ZA es-ES es-419 es-US et eu-ES fa fi-FI fil fr-FR fr-CA gl-ES gu hi-IN hr hu-HU hy-AM id \
     is-IS it-IT iw-IL ja-JP ka-GE kk km-KH kn-IN ko-KR ky-KG lo-LA lt lv mk-MK ml-IN mn-MN mr-IN \
     ms my-MM ne-NP nl-NL no-NO pa pl-PL pt-BR pt-PT rm ro ru-RU si-LK sk sl sq sr sv-SE sw ta-IN \
     te-IN th tr-TR uk ur vi zh-CN zh-TW zh-HK zu",
);
const MAX_ACHIEVEMENTS: usize = 400;
const MAX_TOTAL_POINTS: u64 = 2000;
const MAX_TITLE_CHARACTERS: usize = 100;
const MAX_DESCRIPTION_CHARACTERS: usize = 500;
const MAX_STEPS: f64 = 10_000.0;
const ICON_PIXELS: usize = 512;
const MAX_ICON_BYTES: u64 = 1 << 20;

pub(super) fn create_output(listing: &Listing<'_>, diagnostics: &mut Diagnostics) -> Output {
    let languages = map_languages(listing, STORE, LANGUAGES, diagnostics);
    check_totals(listing, diagnostics);

    let mut output = Output::with_archive("google-play.zip");
    let [mut metadata, mut localizations, mut icon_mappings] = <[Table; 3]>::default();
    let mut ids_by_title = HashMap::default();
    for (number, achievement) in (1..).zip(&listing.achievements) {
        let texts = list_texts(achievement, &languages, 2);
        check_texts(achievement, &texts, diagnostics);
        texts.iter().for_each(|text| check_text(text, diagnostics));
        check_points(achievement, STORE, diagnostics);
        // The title in the default language is the key of all three files.
        let title = achievement.get_title(0);
        check_key(
            achievement,
            ids_by_title.insert(title, &*achievement.definition.id),
            diagnostics,
        );

        let steps = format_steps(achievement, diagnostics);
        metadata.push([
            title,
            achievement.get_description(0),
            if steps.is_some() { "True" } else { "False" },
            &steps.unwrap_or_default(),
            if achievement.is_hidden { "Hidden" } else { "Revealed" },
            &achievement.definition.points.to_string(),
            &number.to_string(),
        ]);
        for language in languages.iter().filter(|language| language.index != 0) {
            let description = achievement.get_description(language.index);
            let localized_title = achievement.get_title(language.index);
            localizations.push([title, localized_title, description, language.code]);
        }
        let icon = Icon::find_unlocked(listing, achievement, IconFormats::PngOrJpeg, diagnostics);
        if let Some(icon) = icon {
            check_icon(&icon, diagnostics);
            let file_name = format!("achievement-{number}.{}", icon.extension);
            icon_mappings.push([title, &file_name]);
            output.add_file(file_name, Content::CopyOf(icon.path));
        }
    }

    output.add_file("AchievementsMetadata.csv", Content::Csv(metadata));
    let optional_tables = [
        ("AchievementsLocalizations.csv", localizations),
        ("AchievementsIconsMappings.csv", icon_mappings),
    ];
    for (name, table) in optional_tables.into_iter().filter(|(_, table)| !table.is_empty()) {
        output.add_file(name, Content::Csv(table));
    }
    output.notes.push(format!("{STORE} imports only new achievements, and assigns their ids"));
    let achievements = listing.achievements.iter();
    let without_steps = achievements.filter(|it| it.target > 1.0 && !it.is_progress_exportable);
    output.notes.extend(describe_missing_progress(without_steps));
    output
}

fn check_totals(listing: &Listing<'_>, diagnostics: &mut Diagnostics) {
    let (count, points) = (listing.achievements.len(), sum_points(listing));
    if count > MAX_ACHIEVEMENTS {
        diagnostics.errors.add_general(format!(
            "there are {count} achievements, and {STORE} allows {MAX_ACHIEVEMENTS}; export fewer"
        ));
    }
    if points > MAX_TOTAL_POINTS {
        diagnostics.errors.add_general(format!(
            "the points total {points}, and {STORE} allows {MAX_TOTAL_POINTS}; lower them"
        ));
    }
}

fn check_text(text: &Text<'_>, diagnostics: &mut Diagnostics) {
    let max_length =
        if text.field.name == "title" { MAX_TITLE_CHARACTERS } else { MAX_DESCRIPTION_CHARACTERS };
    if let Some(fault) = find_text_fault(&text.value, max_length) {
        diagnostics.errors.add(text.field, format!("{} {fault}", text.describe()));
    } else if text.value.contains('"') {
        let message = format!(
            "{} has a straight quotation mark, and {STORE} may show the CSV quoting that it needs; \
             use “ and ”",
            text.describe()
        );
        diagnostics.warnings.add(text.field, message);
    }
}

/// Describes all that makes the importer refuse `text`, with the fixes.
fn find_text_fault(text: &str, max_length: usize) -> Option<String> {
    let (mut faults, length) = (Vec::new(), text.chars().count());
    if text.contains(',') {
        faults.push(format!("has a comma, which {STORE} refuses; reword it"));
    }
    if text.contains(['\n', '\r']) {
        faults.push(format!("has a line break, which {STORE} refuses; join the lines"));
    }
    if length > max_length {
        faults.push(format!("has {length} characters; shorten it to {max_length} for {STORE}"));
    }
    (!faults.is_empty()).then(|| faults.join(". It also "))
}

/// Checks the title in the default language. `other_id` is an earlier achievement that has it too.
fn check_key(
    achievement: &ListedAchievement<'_>,
    other_id: Option<&str>,
    diagnostics: &mut Diagnostics,
) {
    let (title, field) = (achievement.get_title(0), achievement.get_field("title"));
    let message = if title.trim().is_empty() {
        format!("is blank, and {STORE} identifies an achievement by its title; write one")
    } else if let Some(other_id) = other_id {
        let (title, other_id) = (quote_truncated(title), quote_truncated(other_id));
        format!("{title} is also the title of {other_id}, which {STORE} refuses; make it unique")
    } else if achievement.definition.title.is_none()
        && find_text_fault(title, MAX_TITLE_CHARACTERS).is_some()
    {
        format!("is missing, and {STORE} would refuse the id as a title; add one")
    } else {
        return;
    };
    diagnostics.errors.add(field, message);
}

/// Returns the step count, if `achievement` is incremental.
fn format_steps(
    achievement: &ListedAchievement<'_>,
    diagnostics: &mut Diagnostics,
) -> Option<String> {
    let target = Some(achievement.target)
        .filter(|target| *target > 1.0 && achievement.is_progress_exportable)?;
    if target > MAX_STEPS || target.fract() != 0.0 {
        let message = format!(
            "{STORE} takes a whole number of steps up to {MAX_STEPS}, not {target}; count in \
             another unit, or wrap the trigger in {{ \"all\": [ … ] }} to have no steps"
        );
        diagnostics.errors.add(achievement.get_field("trigger"), message);
    }
    Some(target.to_string())
}

fn check_icon(icon: &Icon, diagnostics: &mut Diagnostics) {
    if let Some(message) = icon.describe_size_mismatch(ICON_PIXELS) {
        diagnostics.errors.add(icon.field, message);
    }
    if icon.byte_count > MAX_ICON_BYTES {
        let (path, byte_count) = (icon.describe(), icon.byte_count);
        let message = format!("{path} has {byte_count} bytes; compress it to {MAX_ICON_BYTES}");
        diagnostics.errors.add(icon.field, message);
    }
}
