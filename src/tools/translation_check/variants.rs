//! Finds the variants of a numeric selector that no number selects.

use fluent_syntax::ast::{InlineExpression, Variant, VariantKey};

use super::outline::{LanguageOutline, Select};
use super::{ArgumentTypes, MessageReport};
use crate::Argument;
use crate::definition::{find_closest_match, quote_truncated};
use crate::fluent::Translations;
use crate::util::HashSet;

const PLURAL_CATEGORIES: [&str; 6] = ["zero", "one", "two", "few", "many", "other"];

pub(super) fn check_variants(
    outlines: &[LanguageOutline<'_>],
    argument_types: &ArgumentTypes,
    report: &mut MessageReport,
) {
    // The type of an argument that the game passes is inferred from the variants of every language.
    let mut inferred_numbers = HashSet::default();
    for (key, select) in outlines.iter().flat_map(iter_selects) {
        if let InlineExpression::VariableReference { id } = select.selector
            && has_numeric_keys(select.variants)
        {
            inferred_numbers.insert((key, id.name));
        }
    }
    for outline in outlines {
        let (language, categories) = (outline.language, list_categories(&outline.language.name));
        for (key, select) in iter_selects(outline) {
            // The options of `NUMBER` can select the ordinal categories.
            let (faults, has_options) = match select.selector {
                InlineExpression::FunctionReference { id, arguments } if id.name == "NUMBER" => {
                    (&mut report.errors, !arguments.named.is_empty())
                }
                InlineExpression::VariableReference { id } => {
                    match argument_types.is_number(key, id.name) {
                        Some(true) => (&mut report.errors, false),
                        None if inferred_numbers.contains(&(key, id.name)) => {
                            (&mut report.warnings, false)
                        }
                        _ => continue,
                    }
                }
                _ => continue,
            };
            let variants = select.variants.iter().filter(|variant| !variant.default);
            let (known, unknown): (Vec<_>, Vec<_>) =
                variants.filter_map(get_identifier).partition(|it| PLURAL_CATEGORIES.contains(it));
            for name in unknown {
                let (name, expected) = (quote_truncated(name), categories.join(", "));
                let message = format!(
                    "no number selects the variant {name}; expected a number or a plural \
                     category: {expected}"
                );
                faults.add(language.create_fault(key, message));
            }
            for name in known.iter().filter(|name| !has_options && !categories.contains(name)) {
                let message = format!(
                    "no number has the plural category {name:?} in {}; remove the variant, or \
                     use a number as its key",
                    language.name
                );
                report.warnings.add(language.create_fault(key, message));
            }
        }
    }
}

fn iter_selects<'a, 'b>(
    outline: &'b LanguageOutline<'a>,
) -> impl Iterator<Item = (&'b str, &'b Select<'a>)> {
    let patterns = outline.patterns.iter();
    patterns.flat_map(|(key, pattern)| pattern.selects.iter().map(|it| (key.as_str(), it)))
}

/// Returns the key of `variant`, unless it is a number.
fn get_identifier<'a>(variant: &Variant<&'a str>) -> Option<&'a str> {
    if let VariantKey::Identifier { name } = variant.key { Some(name) } else { None }
}

/// Returns `true` if one key is a number or a plural category, or if all resemble a category.
/// `other` is ignored, since string selectors have it too.
fn has_numeric_keys(variants: &[Variant<&str>]) -> bool {
    let mut keys = variants.iter().map(get_identifier).filter(|key| *key != Some("other"));
    keys.clone().any(|key| key.is_none_or(|name| PLURAL_CATEGORIES.contains(&name)))
        || keys.clone().next().is_some()
            && keys
                .all(|key| key.and_then(|it| find_closest_match(it, PLURAL_CATEGORIES)).is_some())
}

/// Returns the cardinal plural categories of `language`. Fluent does not expose its rules, so this
/// formats sample numbers.
fn list_categories(language: &str) -> Vec<&'static str> {
    let variants = PLURAL_CATEGORIES.map(|name| format!(" [{name}] {name}\n")).concat();
    let source = format!("category = {{ $n ->\n{variants} *[unknown] other\n}}");
    let probe = Translations::from_sources([(language, source)], language);
    let samples = (0..=20).map(f64::from).chain([0.1, 1.5, 21.0, 100.0, 1e6]);
    let format = |number| probe.format("category", [("n", Argument::Number(number))]);
    let selected = HashSet::from_iter(samples.map(format));
    PLURAL_CATEGORIES.into_iter().filter(|name| selected.contains(*name)).collect()
}
