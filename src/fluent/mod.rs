//! Translates titles and descriptions with [Fluent](https://projectfluent.org).
//!
//! A `title`, `description` or `lockedDescription` is the key of a message: `id` or `id.attribute`.
//! The message's arguments are the family's values and `$target`. See `docs/translations.md`.

mod language;
mod loader;
mod syntax_error;
mod tag;
mod translatable;

use std::fmt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use fluent_bundle::FluentArgs;

use crate::limits::FAULTS;
use crate::util::{LinkedHashMap, lock};
use crate::{Argument, Fault};
use loader::Loader;

pub(crate) use language::{Language, is_message_key};
#[cfg(feature = "cli")]
pub(crate) use loader::format_tag_error;
pub(crate) use tag::{is_regional_variant, parse_tag, rank_matches};
pub(crate) use translatable::convert_arguments;
pub use translatable::{Translatable, Translated};

/// The maximum size of an FTL file.
pub const FILE_BYTES: usize = 16 << 20;
/// The maximum number of `{` and `(` characters in one message, with its attributes.
pub const MESSAGE_BRACKETS: usize = 200;

/// The Fluent messages of a game's languages, and the selected language.
///
/// Nothing here fails: a missing or broken message yields to the next language, and finally to its
/// key. Cloning is O(1), and clones share the selected language. With the `bevy` feature, this is a
/// `Resource`.
///
/// ```
/// use laurels::fluent::Translations;
/// use laurels::{Achievements, Definition, Rule};
///
/// let sources = [("en", "rats = Slay { $target } rats"), ("de", "rats = Töte { $target } Ratten")];
/// let translations = Translations::from_sources(sources, "en");
/// let slayer = Definition::new("slayer").title("rats").trigger(Rule::event("kill").count(10));
/// let snapshot = Achievements::builder().definitions([slayer]).build()?.snapshot();
///
/// translations.set_language("de-AT");
/// let entry = snapshot.entry("slayer").unwrap();
/// assert_eq!(translations.translate(&entry).title, "Töte 10 Ratten");
/// # Ok::<(), laurels::BuildError>(())
/// ```
#[derive(Clone)]
#[cfg_attr(feature = "bevy", derive(bevy_ecs::resource::Resource))]
pub struct Translations {
    shared: Arc<Shared>,
    /// An index into `shared.languages`.
    selected_index: Arc<AtomicUsize>,
}

struct Shared {
    /// The first is the fallback language, which is empty if it has no source.
    languages: Vec<Language>,
    /// For each language, the indices of the languages in which to look for a message, in order.
    fallback_chains: Vec<Vec<usize>>,
    load_faults: Vec<Fault>,
    /// The first formatting fault of each language index and key.
    format_faults: Mutex<LinkedHashMap<(usize, String), Fault>>,
}

impl Translations {
    /// Reads `directory/<language>.ftl` and `directory/<language>/*.ftl`, and selects
    /// `fallback_language`. What cannot be read is skipped, and listed in [`faults`](Self::faults).
    pub fn load(directory: impl AsRef<Path>, fallback_language: &str) -> Self {
        let mut loader = Loader::default();
        loader.add_directory(directory.as_ref());
        Self::from_loader(loader, fallback_language)
    }

    /// As [`load`](Self::load), from pairs of a name and FTL text, such as that of `include_str!`.
    /// A name starts with its language, as in `de`, `de.ftl` or `de/items.ftl`.
    pub fn from_sources(
        sources: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>,
        fallback_language: &str,
    ) -> Self {
        let mut loader = Loader::default();
        for (name, source) in sources {
            let file = name.as_ref();
            loader.add_source(
                file.split(['/', '\\']).next().unwrap_or(file),
                file,
                source.as_ref(),
            );
        }
        Self::from_loader(loader, fallback_language)
    }

    fn from_loader(loader: Loader, fallback_language: &str) -> Self {
        let (languages, load_faults) = loader.finish(fallback_language);
        load_faults.iter().for_each(log_fault);
        let list_chain = |language: &Language| {
            let mut chain = rank_matches(&language.tag, languages.iter().map(|other| &other.tag));
            if !chain.contains(&0) {
                chain.push(0);
            }
            chain
        };
        let fallback_chains = languages.iter().map(list_chain).collect();
        let shared =
            Shared { languages, fallback_chains, load_faults, format_faults: Mutex::default() };
        Self { shared: Arc::new(shared), selected_index: Arc::default() }
    }

    /// Returns the language tags: the fallback language, then the others in alphabetical order.
    pub fn languages(&self) -> impl ExactSizeIterator<Item = &str> {
        self.shared.languages.iter().map(|language| language.name.as_str())
    }

    /// Returns the selected language, which is one of [`languages`](Self::languages).
    pub fn language(&self) -> &str {
        &self.shared.languages[self.selected_index.load(Ordering::Relaxed)].name
    }

    /// Selects the best match for `language`, such as `de` for `de-AT` or `de_AT.UTF-8`, in this
    /// value and its clones. If none matches, selects the fallback language and returns `false`.
    pub fn set_language(&self, language: &str) -> bool {
        let tags = self.shared.languages.iter().map(|language| &language.tag);
        let index = parse_tag(language).and_then(|tag| rank_matches(&tag, tags).first().copied());
        self.selected_index.store(index.unwrap_or(0), Ordering::Relaxed);
        index.is_some()
    }

    /// Returns the same messages with an independent selection of `language`, such as one player's
    /// on a server.
    #[must_use]
    pub fn with_language(&self, language: &str) -> Self {
        let translations =
            Self { shared: Arc::clone(&self.shared), selected_index: Arc::default() };
        translations.set_language(language);
        translations
    }

    /// Returns the title and the description of a row or an unlock in the selected language.
    pub fn translate(&self, item: &impl Translatable) -> Translated {
        let (texts, index) = (item.get_texts(), self.selected_index.load(Ordering::Relaxed));
        let format = |key| self.resolve(index, key, &texts.arguments).0;
        Translated {
            title: texts.title.map_or_else(|| texts.default_title.into(), format),
            description: texts.description.map(format).unwrap_or_default(),
        }
    }

    /// Formats any message in the selected language, such as a group's name or a heading. Returns
    /// `key` itself if no language has that message.
    ///
    /// ```
    /// # use laurels::fluent::Translations;
    /// let translations = Translations::from_sources([("en", "left = { $count } left")], "en");
    /// assert_eq!(translations.format("left", [("count", 3.into())]), "3 left");
    /// ```
    pub fn format<'a>(
        &self,
        key: &str,
        arguments: impl IntoIterator<Item = (&'a str, Argument<'a>)>,
    ) -> String {
        let index = self.selected_index.load(Ordering::Relaxed);
        self.resolve(index, key, &convert_arguments(arguments)).0
    }

    /// Returns the faults from loading, followed by those of the messages formatted so far, up to
    /// [`FAULTS`] of each kind. Each is also written to `log`, once.
    pub fn faults(&self) -> Vec<Fault> {
        let format_faults = lock(&self.shared.format_faults);
        self.shared.load_faults.iter().chain(format_faults.values()).cloned().collect()
    }

    /// Returns the languages, with the fallback language first.
    pub(crate) fn get_languages(&self) -> &[Language] {
        &self.shared.languages
    }

    pub(crate) fn get_load_faults(&self) -> &[Fault] {
        &self.shared.load_faults
    }

    /// Formats `key` for the language at `language_index`. Returns the text and the language that
    /// supplied it, or `key` and `None`.
    pub(crate) fn resolve(
        &self,
        language_index: usize,
        key: &str,
        arguments: &FluentArgs<'_>,
    ) -> (String, Option<&Language>) {
        let mut partial = None;
        for &index in &self.shared.fallback_chains[language_index] {
            let language = &self.shared.languages[index];
            let Some(formatted) = language.format(key, arguments) else { continue };
            let Some(message) = formatted.describe_failures(arguments) else {
                return (formatted.text, Some(language));
            };
            self.record_fault(index, language.create_fault(key, message));
            partial.get_or_insert((formatted.text, Some(language)));
        }
        partial.unwrap_or_else(|| (key.into(), None))
    }

    fn record_fault(&self, language_index: usize, fault: Fault) {
        let (mut faults, key) =
            (lock(&self.shared.format_faults), (language_index, fault.field.clone()));
        if faults.len() < FAULTS && !faults.contains_key(&key) {
            faults.insert(key, fault.clone());
            // The logger is the game's code, which may translate.
            drop(faults);
            log_fault(&fault);
        }
    }
}

impl fmt::Debug for Translations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Translations").field("language", &self.language()).finish_non_exhaustive()
    }
}

fn log_fault(fault: &Fault) {
    log::warn!(target: "laurels", "{fault}");
}
