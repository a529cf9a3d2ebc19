//! Maps a game's languages to a store's language codes.

use super::diagnostics::Diagnostics;
use super::listing::Listing;
use crate::fluent::{format_tag_error, parse_tag, rank_matches};

/// A language of the listing, as a store names it.
pub(super) struct StoreLanguage<'a> {
    /// An index into [`Listing::languages`].
    pub index: usize,
    pub code: &'a str,
}

/// The languages of a store, separated by spaces. Each is a language tag, or `tag=code` if the
/// store's code differs from the tag. Among equally good matches, the first is chosen.
#[derive(Clone, Copy)]
pub(super) enum LanguageTable {
    /// The store has no other language.
    Complete(&'static str),
    /// Any other language is exported under its own tag.
    Partial(&'static str),
}

/// Returns the languages of `listing` that the store has, in order, and warns about the others.
pub(super) fn map_languages<'a>(
    listing: &Listing<'a>,
    store: &str,
    table: LanguageTable,
    diagnostics: &mut Diagnostics,
) -> Vec<StoreLanguage<'a>> {
    let (LanguageTable::Complete(entries) | LanguageTable::Partial(entries)) = table;
    let entries = entries.split_whitespace().map(|it| it.split_once('=').unwrap_or((it, it)));
    let (store_tags, codes): (Vec<_>, Vec<_>) =
        entries.filter_map(|(tag, code)| Some((parse_tag(tag)?, code))).unzip();
    let tags = Vec::from_iter(listing.languages.iter().map_while(|name| parse_tag(name)));
    if tags.is_empty() {
        diagnostics.errors.add_general(format_tag_error(listing.languages[0]));
    }
    let best_matches =
        Vec::from_iter(tags.iter().map(|tag| rank_matches(tag, &store_tags).first().copied()));

    let mut languages = Vec::new();
    for (index, (name, best_match)) in listing.languages.iter().zip(&best_matches).enumerate() {
        let Some(store_index) = *best_match else {
            let message = format!("{store} has no language that matches {name:?}");
            match table {
                LanguageTable::Partial(_) => languages.push(StoreLanguage { index, code: name }),
                _ if index == 0 => {
                    diagnostics.errors.add_general(message + "; use another fallback language")
                }
                _ => diagnostics.warnings.add_general(message + ", so it is left out"),
            }
            continue;
        };
        // Of the languages that share a code, the default language or else the closest one gets it.
        let ranked = rank_matches(&store_tags[store_index], &tags);
        let owner = [0].into_iter().chain(ranked).find(|other| best_matches[*other] == *best_match);
        let code = codes[store_index];
        match owner.filter(|owner| *owner != index) {
            None => languages.push(StoreLanguage { index, code }),
            Some(owner) => diagnostics.warnings.add_general(format!(
                "{:?} and {name:?} are both {code:?} on {store}, so {name:?} is left out",
                listing.languages[owner]
            )),
        }
    }
    languages
}
