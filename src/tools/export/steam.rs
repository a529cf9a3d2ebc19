//! The files for the bulk import of Steamworks' achievement editor.

use super::checks::{check_automatic_unlock, check_names, check_texts, list_texts};
use super::diagnostics::Diagnostics;
use super::icons::{Icon, IconFormats};
use super::languages::{LanguageTable, map_languages};
use super::listing::{ListedAchievement, Listing};
use super::notes::describe_missing_stats;
use super::output::{Content, Output, Table};
use crate::definition::{Measure, quote_truncated};
use crate::util::{HashMap, HashSet};

const STORE: &str = "Steam";
const LANGUAGES: LanguageTable = LanguageTable::Complete(
    "ar=arabic bg=bulgarian cs=czech da=danish de=german el=greek en=english es=spanish \
     es-419=latam fi=finnish fr=french hu=hungarian id=indonesian it=italian ja=japanese \
     ko=koreana nl=dutch no=norwegian pl=polish pt-BR=brazilian pt-PT=portuguese ro=romanian \
     ru=russian sv=swedish th=thai tr=turkish uk=ukrainian vi=vietnamese zh-Hans=schinese \
     zh-Hant=tchinese",
);
/// `k_cchStatNameMax`, without the terminating NUL.
const MAX_NAME_BYTES: usize = 127;
const MAX_UNVETTED_ACHIEVEMENTS: usize = 100;
const ICON_PIXELS: usize = 256;

pub(super) fn create_output(listing: &Listing<'_>, diagnostics: &mut Diagnostics) -> Output {
    let languages = map_languages(listing, STORE, LANGUAGES, diagnostics);
    check_names(listing, diagnostics, |name| {
        (name.len() > MAX_NAME_BYTES).then(|| format!("is longer than {MAX_NAME_BYTES} bytes"))
    });
    let count = listing.achievements.len();
    if count > MAX_UNVETTED_ACHIEVEMENTS {
        diagnostics.warnings.add_general(format!(
            "there are {count} achievements, and {STORE} allows {MAX_UNVETTED_ACHIEVEMENTS} until \
             Valve has vetted the app"
        ));
    }

    let mut definitions = Table::with_header(
        "api_name,setid,permission,spoiler,archived,\
         progress_stat_name,progress_stat_min,progress_stat_max",
    );
    let mut localization = Table::default();
    localization.push(["api_name", "field"].into_iter().chain(languages.iter().map(|it| it.code)));
    for achievement in &listing.achievements {
        check_texts(achievement, &list_texts(achievement, &languages, 2), diagnostics);
        let (name, target) = (achievement.name, achievement.target.to_string());
        let [stat, min, max] = achievement.stat_name.as_ref().map_or([""; 3], |stat| {
            check_automatic_unlock(achievement, STORE, diagnostics);
            [stat, "0", &target]
        });
        let spoiler = if achievement.is_hidden { "true" } else { "false" };
        definitions.push([name, "", "Client", spoiler, "false", stat, min, max]);
        let titles = languages.iter().map(|language| achievement.get_title(language.index));
        localization.push([name, "name"].into_iter().chain(titles));
        let descriptions = languages.iter().map(|it| achievement.get_description(it.index));
        localization.push([name, "description"].into_iter().chain(descriptions));
    }

    let mut output = Output::default();
    output.add_file("definitions.csv", Content::Csv(definitions));
    output.add_file("localization.csv", Content::Csv(localization));
    add_icons(listing, &mut output, diagnostics);
    output.notes = list_stats_to_create(listing);
    output.notes.extend(describe_missing_stats(listing));
    output
}

fn add_icons(listing: &Listing<'_>, output: &mut Output, diagnostics: &mut Diagnostics) {
    let mut names_by_lowercase = HashMap::default();
    for achievement in &listing.achievements {
        let icons = [
            ("ACHIEVED", Icon::find_unlocked(listing, achievement, IconFormats::Png, diagnostics)),
            ("UNACHIEVED", Icon::find_locked(listing, achievement, IconFormats::Png, diagnostics)),
        ];
        if icons.iter().any(|(_, icon)| icon.is_some()) {
            check_file_name(achievement, &mut names_by_lowercase, diagnostics);
        }
        for (suffix, icon) in icons {
            let Some(icon) = icon else { continue };
            match icon.describe_size_mismatch(ICON_PIXELS) {
                // Steam scales a square icon.
                Some(message) if icon.size.width == icon.size.height => {
                    diagnostics.warnings.add(icon.field, message);
                }
                Some(message) => diagnostics.errors.add(icon.field, message),
                None => {}
            }
            let file_name = format!("{}_{suffix}.png", achievement.name);
            output.add_file(file_name, Content::CopyOf(icon.path));
        }
    }
}

/// Reports a platform name that cannot start a unique file name on every operating system.
fn check_file_name<'a>(
    achievement: &ListedAchievement<'a>,
    names_by_lowercase: &mut HashMap<String, &'a str>,
    diagnostics: &mut Diagnostics,
) {
    let (name, lowercase) = (achievement.name, achievement.name.to_lowercase());
    let fault = if let Some(character) = name.chars().find(|c| r#"/\:*?"<>|"#.contains(*c)) {
        format!("it has the character {character:?}")
    } else if lowercase.split_once('.').is_some_and(|(stem, _)| is_windows_device(stem)) {
        "Windows reserves it for a device".into()
    } else if let Some(other) = names_by_lowercase.insert(lowercase, name).filter(|it| *it != name)
    {
        format!("it differs from {} only in case", quote_truncated(other))
    } else {
        return;
    };
    let message = format!(
        "{STORE} names icon files after {}, but {fault}; set another \"platformName\"",
        quote_truncated(name)
    );
    diagnostics.errors.add(achievement.get_name_field(), message);
}

fn is_windows_device(lowercase_stem: &str) -> bool {
    matches!(
        lowercase_stem.trim_end().as_bytes(),
        b"con"
            | b"prn"
            | b"aux"
            | b"nul"
            | [b'c', b'o', b'm', b'0'..=b'9']
            | [b'l', b'p', b't', b'0'..=b'9']
    )
}

/// Returns a note for each stat, since the bulk import creates none.
fn list_stats_to_create(listing: &Listing<'_>) -> Vec<String> {
    let has_float_target = |it: &&ListedAchievement<'_>| f64::from(it.target as i32) != it.target;
    let achievements = listing.achievements.iter().filter(has_float_target);
    let float_stats = HashSet::from_iter(achievements.filter_map(|it| it.stat_name.as_ref()));
    let notes = listing.stats.iter().map(|(name, stat)| {
        let kind = match stat.rule.map(|rule| rule.measure()) {
            _ if float_stats.contains(name) => "FLOAT",
            None | Some(Measure::Count | Measure::Distinct(_) | Measure::Streak(_)) => "INT",
            Some(_) => "INT, or FLOAT if its values have fractions",
        };
        format!("create the stat {name:?} in Steamworks before the import, as {kind}")
    });
    notes.collect()
}
