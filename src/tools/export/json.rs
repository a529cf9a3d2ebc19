//! The expanded list as JSON, for a wiki or another tool.

use std::collections::BTreeMap;

use serde::Serialize;

use super::listing::{Listing, Texts};
use super::output::{Content, Output};
use crate::tools::translation_check::TextField;
use crate::util::json::from_f64;
use crate::{Stat, Value, json};

pub(super) fn create_output(listing: &Listing<'_>, stats: &[Stat]) -> Output {
    let achievements = listing.achievements.iter().map(|achievement| {
        let mut entry = create_entry(listing, achievement.definition, &achievement.texts);
        entry["platformName"] = json!(achievement.name);
        if let Some(name) = &achievement.stat_name {
            entry["platformStat"] = json!(name);
        }
        entry["target"] = from_f64(achievement.target);
        entry
    });
    let stats = stats.iter().enumerate().map(|(index, stat)| {
        let [title, description] = TextField::list_for_stat(index, stat);
        let texts = listing.resolve_texts(&[title, description, None]);
        let mut entry = create_entry(listing, stat, &texts);
        if let Some(name) = stat.get_platform_name() {
            entry["platformName"] = json!(name);
        }
        entry
    });
    let list = json!({
        "languages": listing.languages,
        "achievements": Value::from_iter(achievements),
        "stats": Value::from_iter(stats),
    });
    let mut output = Output::default();
    output.add_file("export.json", Content::Bytes(format!("{list:#}\n").into()));
    output
}

/// Serialises `definition` with its texts in the default language, and adds the `translations`.
fn create_entry(listing: &Listing<'_>, definition: impl Serialize, texts: &[Texts<'_>]) -> Value {
    let mut entry = json!(definition);
    for (name, text) in collect_fields(&texts[0]) {
        entry[name] = json!(text);
    }
    let translations = listing.languages.iter().zip(texts.iter().map(collect_fields)).skip(1);
    let translations = BTreeMap::from_iter(translations.filter(|(_, fields)| !fields.is_empty()));
    if !translations.is_empty() {
        entry["translations"] = json!(translations);
    }
    entry
}

fn collect_fields<'a>(texts: &'a Texts<'_>) -> BTreeMap<&'static str, &'a str> {
    texts.to_array().into_iter().flatten().map(|text| (text.field.name, &*text.value)).collect()
}
