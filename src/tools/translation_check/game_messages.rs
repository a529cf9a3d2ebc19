//! Checks the messages whose arguments only the game knows, by comparing the languages.

use fluent_bundle::FluentArgs;

use super::outline::{LanguageOutline, is_term};
use super::{ArgumentTypes, MessageReport, format_missing, list_missing_languages};
use crate::fluent::Language;
use crate::util::HashSet;

/// Checks each message that is not in `argument_types`. A missing one of `labels` is not reported,
/// since that is a fault of its rule.
pub(super) fn check_game_messages(
    languages: &[Language],
    outlines: &[LanguageOutline<'_>],
    argument_types: &ArgumentTypes,
    labels: HashSet<&str>,
    report: &mut MessageReport,
) {
    let mut visited_keys = labels;
    for (index, outline) in outlines.iter().enumerate() {
        let language = outline.language;
        for key in outline.patterns.keys().filter(|key| !argument_types.has_message(key)) {
            let mut add_warning =
                |message| report.warnings.add(language.create_fault(key, message));
            if !is_term(key) && visited_keys.insert(key) {
                let missing = list_missing_languages(languages, key);
                if !missing.is_empty() {
                    add_warning(format_missing(key, &missing));
                }
            }
            if index > 0 && !is_term(key) && outlines[0].patterns.contains_key(key) {
                compare_variables(key, outline, &outlines[0]).into_iter().for_each(add_warning);
            }
            for message in list_errors(key, outline) {
                report.errors.add(language.create_fault(key, message));
            }
        }
    }
}

/// Describes the unknown references of the pattern `key`, or else its other formatting errors.
fn list_errors(key: &str, outline: &LanguageOutline<'_>) -> Vec<String> {
    let references = outline.patterns[key].references.iter();
    let unknown = references.filter(|reference| !outline.patterns.contains_key(*reference));
    let errors = Vec::from_iter(unknown.map(|reference| {
        format!("Unknown {}: {reference}", if is_term(reference) { "term" } else { "message" })
    }));
    if !errors.is_empty() {
        return errors;
    }
    outline.language.format(key, &FluentArgs::new()).map(|it| it.errors).unwrap_or_default()
}

/// Describes the variables of the message `key` that only `translation` reads, or else those that
/// it omits.
fn compare_variables(
    key: &str,
    translation: &LanguageOutline<'_>,
    fallback: &LanguageOutline<'_>,
) -> Vec<String> {
    let (actual, expected) = (translation.list_variables(key), fallback.list_variables(key));
    let fallback_name = &fallback.language.name;
    let unknown = actual.iter().filter(|name| expected.binary_search(name).is_err());
    let messages = Vec::from_iter(unknown.map(|name| match expected.as_slice() {
        [] => format!("uses the argument ${name}, and {fallback_name} uses none"),
        _ => {
            format!("uses the argument ${name}, and {fallback_name} uses ${}", expected.join(", $"))
        }
    }));
    if !messages.is_empty() {
        return messages;
    }
    // With no arguments, each variable that is displayed is written as `{$name}`.
    let text =
        fallback.language.format(key, &FluentArgs::new()).map(|it| it.text).unwrap_or_default();
    let omitted = expected.iter().filter(|name| actual.binary_search(name).is_err());
    let displayed = omitted.filter(|name| text.contains(&format!("{{${name}}}")));
    displayed.map(|name| super::format_omitted(name, fallback.language)).collect()
}
