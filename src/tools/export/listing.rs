//! The achievements and stats that a platform has, with their names and texts resolved.

use std::borrow::Cow;
use std::path::Path;

use super::Export;
use super::diagnostics::{Diagnostics, Field};
use super::progress::ProgressSources;
use crate::definition::{DiagnosticSubject, Documents, quote_truncated};
use crate::fluent::{Language, Translations};
use crate::tools::translation_check::{TextField, list_targets};
use crate::util::{HashMap, LinkedHashMap};
use crate::{Definition, Fault, Position, Rule, Stat};

pub(super) struct Listing<'a> {
    /// The language tags, with the default language first.
    pub languages: Vec<&'a str>,
    /// The achievements that are not periodic.
    pub achievements: Vec<ListedAchievement<'a>>,
    /// The stats that a platform has, by platform name.
    pub stats: LinkedHashMap<Cow<'a, str>, ListedStat<'a>>,
    pub icon_directory: &'a Path,
    translations: Option<&'a Translations>,
}

pub(super) struct ListedAchievement<'a> {
    pub definition: &'a Definition,
    subject: DiagnosticSubject,
    /// Its platform name.
    pub name: &'a str,
    /// The platform name of its progress stat, which is a key of [`Listing::stats`].
    pub stat_name: Option<Cow<'a, str>>,
    /// The stat whose value is its progress.
    pub source_stat: Option<&'a Stat>,
    /// Whether a store may show its progress.
    pub is_progress_exportable: bool,
    pub target: f64,
    /// Whether it is a secret. A later tier is not, though the game conceals it.
    pub is_hidden: bool,
    /// Its texts in each of [`Listing::languages`].
    pub texts: Vec<Texts<'a>>,
}

pub(super) struct ListedStat<'a> {
    /// `None` if the stat only mirrors the progress of an achievement.
    pub definition: Option<&'a Stat>,
    /// The rule that updates it: its own, or that of the progress that it mirrors.
    pub rule: Option<&'a Rule>,
    /// The field that names it.
    pub field: Field,
}

pub(super) struct Texts<'a> {
    pub title: Option<Text<'a>>,
    pub description: Option<Text<'a>>,
    pub locked_description: Option<Text<'a>>,
}

/// A text in one language.
pub(super) struct Text<'a> {
    pub value: String,
    pub field: Field,
    /// The language and the key of its Fluent message, unless it is plain text.
    source: Option<(&'a Language, &'a str)>,
}

impl<'a> Listing<'a> {
    /// Lists valid `documents`, and reports each platform name that is not unique.
    pub fn new(
        export: &'a Export,
        documents: &'a Documents,
        diagnostics: &mut Diagnostics,
    ) -> Self {
        let translations = export.translations.as_ref();
        let languages = match translations {
            Some(translations) => translations.languages().collect(),
            None => vec![export.language.as_str()],
        };
        let mut listing = Self {
            languages,
            achievements: Vec::new(),
            stats: LinkedHashMap::default(),
            icon_directory: &export.icon_directory,
            translations,
        };
        listing.add_stats(&documents.stats, diagnostics);
        listing.add_achievements(documents, diagnostics);
        listing
    }

    fn add_stats(&mut self, stats: &'a [Stat], diagnostics: &mut Diagnostics) {
        for (index, stat) in stats.iter().enumerate() {
            let Some(name) = stat.get_platform_name() else { continue };
            let field = Field { subject: DiagnosticSubject::Stat(index), name: "platformName" };
            if let Some(other) = self.stats.get(&name).and_then(|listed| listed.definition) {
                let fix = if stat.is_shared_by_tiers() { "platformStat" } else { "platformName" };
                diagnostics.errors.add(field, format_duplicate(&name, "stat", &other.id, fix));
                continue;
            }
            let (definition, rule) = (Some(stat), Some(stat.rule()));
            self.stats.insert(name, ListedStat { definition, rule, field });
        }
    }

    fn add_achievements(&mut self, documents: &'a Documents, diagnostics: &mut Diagnostics) {
        let sources = ProgressSources::new(documents);
        let mut ids_by_name = HashMap::default();
        let definitions = documents.definitions.iter().zip(list_targets(documents));
        for (index, (definition, target)) in definitions.enumerate() {
            let names = definition.list_platform_names();
            let Some(&name) = names.last() else { continue };
            let previous = index.checked_sub(1).map(|index| &documents.definitions[index]);
            let is_secret = definition.reveal_when.is_some()
                && !previous.is_some_and(|previous| definition.is_tier_after(previous));
            let fields = TextField::list_for_achievement(index, definition, target);
            let achievement = ListedAchievement {
                definition,
                subject: DiagnosticSubject::Achievement(index),
                name,
                stat_name: sources.get_platform_stat(definition),
                source_stat: sources.get_source_stat(definition),
                is_progress_exportable: sources.is_exportable(definition),
                target,
                is_hidden: definition.hidden || is_secret,
                texts: self.resolve_texts(&fields),
            };
            // The sync tries all of `names`, so none of them may be another achievement's.
            for name in names {
                if let Some(other_id) = ids_by_name.insert(name, &definition.id) {
                    let message = format_duplicate(name, "achievement", other_id, "platformName");
                    diagnostics.errors.add(achievement.get_name_field(), message);
                }
            }
            self.add_progress_stat(&achievement, diagnostics);
            self.achievements.push(achievement);
        }
    }

    /// Lists the progress stat of `achievement`. Reports a name that belongs to another counter.
    fn add_progress_stat(
        &mut self,
        achievement: &ListedAchievement<'a>,
        diagnostics: &mut Diagnostics,
    ) {
        let Some(name) = &achievement.stat_name else { return };
        let (definition, field) = (achievement.definition, achievement.get_field("platformStat"));
        let source = achievement.source_stat;
        let rule = source.map(Stat::rule).or(definition.trigger.as_ref());
        let Some(listed) = self.stats.get(name) else {
            self.stats.insert(name.clone(), ListedStat { definition: None, rule, field });
            return;
        };
        // A duplicate among the stats themselves has been reported.
        let is_source_name = source.and_then(Stat::get_platform_name).as_ref() == Some(name);
        if !is_source_name && listed.rule.map(remove_target) != rule.map(remove_target) {
            let message = format!(
                "the platform's stat {} already counts something else; set a unique name, or make \
                 both read one stat",
                quote_truncated(name)
            );
            diagnostics.errors.add(field, message);
        }
    }

    /// Returns the title, the description and the locked description in each language.
    pub fn resolve_texts(&self, fields: &[Option<TextField<'a>>; 3]) -> Vec<Texts<'a>> {
        let resolve = |language_index, TextField { subject, name, key, arguments, .. }: &_| {
            let (value, language) = match self.translations {
                Some(translations) => translations.resolve(language_index, key, arguments),
                None => (key.to_string(), None),
            };
            let field = Field { subject: *subject, name };
            Text { value, field, source: language.map(|language| (language, *key)) }
        };
        let resolve_all = |index| {
            let [title, description, locked_description] =
                fields.each_ref().map(|field| field.as_ref().map(|field| resolve(index, field)));
            Texts { title, description, locked_description }
        };
        (0..self.languages.len()).map(resolve_all).collect()
    }
}

impl ListedAchievement<'_> {
    pub fn get_field(&self, name: &'static str) -> Field {
        Field { subject: self.subject, name }
    }

    /// Returns the field that `name` comes from.
    pub fn get_name_field(&self) -> Field {
        self.get_field(match self.definition {
            Definition { platform_name: Some(_), .. } => "platformName",
            Definition { id, .. } if id == self.name => "id",
            _ => "formerIds",
        })
    }

    /// Returns the title in the language at `language_index`, or the id if there is no title.
    pub fn get_title(&self, language_index: usize) -> &str {
        self.texts[language_index].title.as_ref().map_or(&self.definition.id, |text| &text.value)
    }

    /// Returns the description in the language at `language_index`, or an empty string.
    pub fn get_description(&self, language_index: usize) -> &str {
        self.texts[language_index].description.as_ref().map_or("", |text| &text.value)
    }
}

impl<'a> Texts<'a> {
    /// Returns the title, the description and the locked description.
    pub fn to_array(&self) -> [Option<&Text<'a>>; 3] {
        [self.title.as_ref(), self.description.as_ref(), self.locked_description.as_ref()]
    }
}

impl Text<'_> {
    /// Quotes the text for a diagnostic, with the file and the line of its Fluent message.
    pub fn describe(&self) -> String {
        let quoted = quote_truncated(&self.value);
        match self.source.map(|(language, key)| language.create_fault(key, String::new())) {
            Some(Fault { file: Some(file), position: Some(Position { line, .. }), .. }) => {
                format!("{quoted} ({file}:{line})")
            }
            _ => quoted,
        }
    }
}

/// Returns `rule` without the fields that have no effect on its value.
fn remove_target(rule: &Rule) -> Rule {
    Rule { count: None, manual: None, points: None, label: None, ..rule.clone() }
}

fn format_duplicate(name: &str, kind: &str, other_id: &str, fix: &str) -> String {
    let (name, other_id) = (quote_truncated(name), quote_truncated(other_id));
    format!("the {kind} {other_id} has the platform name {name} too; set a unique {fix:?}")
}
