//! Parses language tags, and ranks how well one substitutes for another.

use std::cmp::Reverse;

use unic_langid::LanguageIdentifier;

/// Parses a BCP 47 tag such as `pt-BR`, or a POSIX locale such as `pt_BR.UTF-8`.
pub(crate) fn parse_tag(text: &str) -> Option<LanguageIdentifier> {
    let tag: LanguageIdentifier = text.split(['.', '@']).next()?.parse().ok()?;
    // The grammar also allows 5 to 8 letters, which would accept "german" and "common".
    (tag.language.as_str().len() <= 3 && !tag.language.is_empty()).then_some(tag)
}

/// Returns the indices of the `candidates` that have the language of `requested`, best match first.
/// Equally good matches keep their order.
pub(crate) fn rank_matches<'a>(
    requested: &LanguageIdentifier,
    candidates: impl IntoIterator<Item = &'a LanguageIdentifier>,
) -> Vec<usize> {
    let mut matches = Vec::from_iter(candidates.into_iter().enumerate());
    matches.retain(|(_, candidate)| get_language(candidate) == get_language(requested));
    matches.sort_by_key(|(_, candidate)| {
        let region = get_region(candidate);
        Reverse([
            *candidate == requested,
            get_script(candidate) == get_script(requested),
            has_alternative_standard(candidate) == has_alternative_standard(requested),
            region == get_region(requested),
            region.is_none(),
            // Prefers `fr-FR` to `fr-CA`.
            region.is_some_and(|region| region.eq_ignore_ascii_case(get_language(candidate))),
        ])
    });
    matches.into_iter().map(|(index, _)| index).collect()
}

/// Returns `true` if `tag` is `base` with a region, as `de-AT` is to `de`.
pub(crate) fn is_regional_variant(tag: &LanguageIdentifier, base: &LanguageIdentifier) -> bool {
    (get_language(tag), get_script(tag)) == (get_language(base), get_script(base))
        && tag.region.is_some()
        && base.region.is_none()
}

/// Returns the language subtag, with aliases resolved.
fn get_language(tag: &LanguageIdentifier) -> &str {
    match tag.language.as_str() {
        "iw" => "he",
        "nb" => "no",
        language => language,
    }
}

fn get_region(tag: &LanguageIdentifier) -> Option<&str> {
    tag.region.as_ref().map(|region| region.as_str())
}

/// Returns the script, unless it is the language's default.
fn get_script(tag: &LanguageIdentifier) -> Option<&str> {
    match (get_language(tag), tag.script.as_ref().map(|script| script.as_str()), get_region(tag)) {
        ("zh", Some("Hans"), _) => None,
        ("zh", None, Some("TW" | "HK" | "MO")) => Some("Hant"),
        (_, script, _) => script,
    }
}

/// Returns `true` if the region follows another written standard than the language's default:
/// international English, Latin American Spanish or European Portuguese.
fn has_alternative_standard(tag: &LanguageIdentifier) -> bool {
    let default_region = match get_language(tag) {
        "en" => "US",
        "es" => "ES",
        "pt" => "BR",
        _ => return false,
    };
    get_region(tag).is_some_and(|region| region != default_region)
}
