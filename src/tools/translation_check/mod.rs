//! Checks that every language has the messages that definitions name, and can format them.

mod argument_types;
mod game_messages;
mod outline;
mod report;
mod targets;
mod variants;

use std::path::Path;

use fluent_bundle::{FluentArgs, FluentValue};

use super::Report;
use crate::definition::{
    DiagnosticSubject, Documents, FieldLocation, RawDiagnostics, RuleVisit, quote_truncated,
};
use crate::fluent::{
    Language, Translations, convert_arguments, is_message_key, is_regional_variant,
};
use crate::state::Arguments;
use crate::util::HashSet;
use crate::{Definition, Fault, Stat};
use argument_types::ArgumentTypes;
use outline::LanguageOutline;
use report::MessageReport;

pub(super) use targets::list_targets;

/// Checks `translations` against the definitions in the JSON `files`.
///
/// The errors are the files that do not load, the messages that cannot be formatted, and those that
/// a definition names and the fallback language lacks. The warnings are the texts that remain
/// untranslated, and the translations whose arguments differ. `docs/translations.md` lists them all.
pub fn check_translations(
    files: impl IntoIterator<Item = impl AsRef<Path>>,
    translations: &Translations,
) -> Report {
    let mut documents = Documents::from_files(files);
    let (errors, warnings) = match documents.validate() {
        Ok(()) => find_faults(&mut documents, translations),
        Err(error) => (error.0, Vec::new()),
    };
    let (achievements, stats) = (documents.definitions.len(), documents.stats.len());
    Report { achievements, stats, errors, warnings }
}

/// Returns the errors and the warnings of `translations` for valid `documents`.
pub(super) fn find_faults(
    documents: &mut Documents,
    translations: &Translations,
) -> (Vec<Fault>, Vec<Fault>) {
    let mut errors = translations.get_load_faults().to_vec();
    if is_fallback_unloaded(translations) {
        return (errors, Vec::new());
    }
    let (languages, mut checker) = (translations.get_languages(), Checker::default());
    let stats = documents.stats.iter().enumerate();
    let stat_fields = stats.flat_map(|(index, stat)| TextField::list_for_stat(index, stat));
    let achievements = documents.definitions.iter().zip(list_targets(documents)).enumerate();
    let fields = achievements.flat_map(|(index, (definition, target))| {
        TextField::list_for_achievement(index, definition, target)
    });
    let mut argument_types = ArgumentTypes::default();
    for field in fields.flatten().chain(stat_fields.flatten()) {
        let location = FieldLocation::ROOT.key(field.name);
        checker.check_key(field.subject, &location, field.key, languages);
        checker.check_formatting(&field, languages);
        argument_types.add_field(&field);
    }
    let labels = checker.check_labels(&documents.definitions, languages);

    let outlines = Vec::from_iter(languages.iter().map(LanguageOutline::new));
    argument_types.add_included_messages(&outlines);
    let report = &mut checker.messages;
    variants::check_variants(&outlines, &argument_types, report);
    game_messages::check_game_messages(languages, &outlines, &argument_types, labels, report);

    errors.extend(checker.messages.errors.faults);
    errors.extend(documents.locate(checker.definition_errors));
    let mut warnings = checker.messages.warnings.faults;
    warnings.extend(documents.locate(checker.definition_warnings));
    (errors, warnings)
}

/// Returns `true` if a load fault has left the fallback language empty. Any other fault would
/// follow from that one.
pub(super) fn is_fallback_unloaded(translations: &Translations) -> bool {
    !translations.get_load_faults().is_empty()
        && translations.get_languages()[0].iter_entries().next().is_none()
}

/// A translatable field of a definition, with the arguments that a game formats it with.
pub(super) struct TextField<'a> {
    pub subject: DiagnosticSubject,
    pub id: &'a str,
    pub name: &'static str,
    pub key: &'a str,
    pub arguments: FluentArgs<'a>,
}

impl<'a> TextField<'a> {
    /// Returns `title`, `description` and `lockedDescription`. `target` is from [`list_targets`].
    pub fn list_for_achievement(
        index: usize,
        definition: &'a Definition,
        target: f64,
    ) -> [Option<Self>; 3] {
        let Definition { id, title, description, locked_description, .. } = definition;
        let fields = [
            ("title", title),
            ("description", description),
            ("lockedDescription", locked_description),
        ];
        fields.map(|(name, key)| {
            let arguments = convert_arguments(Arguments::of(definition, target).iter());
            let subject = DiagnosticSubject::Achievement(index);
            Some(Self { subject, id, name, key: key.as_deref()?, arguments })
        })
    }

    /// Returns `title` and `description`.
    pub fn list_for_stat(index: usize, stat: &'a Stat) -> [Option<Self>; 2] {
        [("title", &stat.title), ("description", &stat.description)].map(|(name, key)| {
            let (subject, arguments) = (
                DiagnosticSubject::Stat(index),
                convert_arguments(Arguments::of_stat(stat).iter()),
            );
            Some(Self { subject, id: &stat.id, name, key: key.as_deref()?, arguments })
        })
    }
}

#[derive(Default)]
struct Checker {
    definition_errors: RawDiagnostics,
    definition_warnings: RawDiagnostics,
    messages: MessageReport,
}

impl Checker {
    /// Checks that `key`, the text at `location`, names a message of every language.
    fn check_key(
        &mut self,
        subject: DiagnosticSubject,
        location: &FieldLocation<'_>,
        key: &str,
        languages: &[Language],
    ) {
        if !is_message_key(key) {
            let message = "is plain text, so it is not translated; move it to an .ftl file, and \
                           put the id of its message here";
            return self.definition_warnings.add(subject, location, message);
        }
        let missing_languages = list_missing_languages(languages, key);
        let Some(first_missing) = missing_languages.first() else { return };
        let message = format_missing(key, &missing_languages);
        if *first_missing == languages[0].name {
            let message = format!("{message}; the fallback language {first_missing} must have it");
            self.definition_errors.add(subject, location, &message);
        } else {
            self.definition_warnings.add(subject, location, &message);
        }
    }

    /// Checks the `label` of each rule as a key, and returns the labels.
    fn check_labels<'a>(
        &mut self,
        definitions: &'a [Definition],
        languages: &[Language],
    ) -> HashSet<&'a str> {
        let mut labels = HashSet::default();
        for (index, definition) in definitions.iter().enumerate() {
            definition.walk(&mut |RuleVisit { rule, location, .. }| {
                let Some(label) = rule.label_text() else { return };
                let subject = DiagnosticSubject::Achievement(index);
                self.check_key(subject, &location.key("label"), label, languages);
                labels.insert(label);
            });
        }
        labels
    }

    /// Formats the message of `field` in each language that has it.
    fn check_formatting(&mut self, field: &TextField<'_>, languages: &[Language]) {
        let mut displayed_arguments = Vec::new();
        for (index, language) in languages.iter().enumerate() {
            let Some(formatted) = language.format(field.key, &field.arguments) else { continue };
            if let Some(message) = formatted.describe_failures(&field.arguments) {
                self.messages.errors.add_for_field(language, field, message);
            } else if index == 0 {
                displayed_arguments = list_used_arguments(language, field);
                displayed_arguments.retain(|(_, value)| formatted.text.contains(value));
            } else if !displayed_arguments.is_empty() {
                // Compares values, since `$n` and `$target` are often interchangeable.
                let used_arguments = list_used_arguments(language, field);
                for (name, value) in &displayed_arguments {
                    if !used_arguments.iter().any(|(_, used_value)| used_value == value) {
                        let message = format_omitted(name, &languages[0]);
                        self.messages.warnings.add_for_field(language, field, message);
                    }
                }
            }
        }
    }
}

/// Returns the names of the `languages` that lack the message `key`.
fn list_missing_languages<'a>(languages: &'a [Language], key: &str) -> Vec<&'a str> {
    // A regional variant needs only the messages that differ from those of its base.
    let has_base =
        |it: &Language| languages.iter().any(|base| is_regional_variant(&it.tag, &base.tag));
    let missing = languages.iter().enumerate().filter(|(index, language)| {
        language.get_pattern(key).is_none() && (*index == 0 || !has_base(language))
    });
    missing.map(|(_, language)| language.name.as_str()).collect()
}

fn format_missing(key: &str, languages: &[&str]) -> String {
    format!("the message {} is missing in {}", quote_truncated(key), languages.join(", "))
}

fn format_omitted(argument: &str, fallback: &Language) -> String {
    format!("omits the argument ${argument}, which {} shows", fallback.name)
}

/// Returns the name and the displayed value of each argument that the default variants of the
/// field's message read.
fn list_used_arguments(language: &Language, field: &TextField<'_>) -> Vec<(String, String)> {
    let formatted = language.format(field.key, &FluentArgs::new());
    let names = formatted.into_iter().flat_map(|formatted| formatted.missing_arguments);
    let get_value = |name: &str| match field.arguments.iter().find(|(key, _)| *key == name)?.1 {
        FluentValue::Number(number) => Some(number.as_string().into_owned()),
        FluentValue::String(text) => Some(text.to_string()),
        _ => None,
    };
    names.filter_map(|name| get_value(&name).map(|value| (name, value))).collect()
}
