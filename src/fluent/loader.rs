//! Collects FTL sources by language, from a directory or from memory.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use unic_langid::LanguageIdentifier;

use super::FILE_BYTES;
use super::language::Language;
use super::tag::{parse_tag, rank_matches};
use crate::Fault;
use crate::definition::quote_truncated;
use crate::limits::FAULTS;
use crate::util::text;

#[derive(Default)]
pub(super) struct Loader {
    languages: BTreeMap<LanguageIdentifier, Language>,
    faults: Vec<Fault>,
    /// Whether the directory cannot be listed, which also explains a missing fallback language.
    is_directory_unreadable: bool,
}

impl Loader {
    /// Adds `directory/<language>.ftl` and `directory/<language>/*.ftl`.
    pub fn add_directory(&mut self, directory: &Path) {
        let entries = self.list_entries(directory);
        self.is_directory_unreadable = entries.is_empty() && !self.faults.is_empty();
        for entry in entries {
            let name = entry.file_name().unwrap_or_default().to_string_lossy();
            let files =
                if entry.is_dir() { self.list_entries(&entry) } else { vec![entry.clone()] };
            for path in files.iter().filter(|path| is_ftl_file(path)) {
                match text::read_up_to(path, FILE_BYTES) {
                    Ok(bytes) => self.add_source(&name, &path.to_string_lossy(), &bytes),
                    Err(error) => self.report(path, format!("cannot be read: {error}")),
                }
            }
        }
    }

    /// Adds `bytes` to the language that `name` starts with, as in `de` or `de.ftl`.
    pub fn add_source(&mut self, name: &str, file: &str, bytes: &[u8]) {
        let Some(tag) = parse_tag(name) else {
            return self.report(Path::new(file), format_tag_error(name));
        };
        let language =
            self.languages.entry(tag).or_insert_with_key(|tag| Language::new(tag.clone()));
        let capacity = FAULTS.saturating_sub(self.faults.len());
        self.faults.extend(language.add_source(file, bytes).into_iter().take(capacity));
    }

    /// Returns the languages, with the best match for `fallback_language` first, and the faults.
    pub fn finish(mut self, fallback_language: &str) -> (Vec<Language>, Vec<Fault>) {
        let tag = parse_tag(fallback_language);
        let mut languages = Vec::from_iter(self.languages.into_values());
        let tags = languages.iter().map(|language| &language.tag);
        let index = tag.as_ref().and_then(|tag| rank_matches(tag, tags).first().copied());
        let fallback = index.map(|index| languages.remove(index));
        let fallback = fallback.unwrap_or_else(|| {
            let names = Vec::from_iter(languages.iter().map(|language| &language.name));
            let message = match tag {
                Some(_) => format!(
                    "no .ftl file has the fallback language {fallback_language:?}; found {names:?}"
                ),
                None => format!("the fallback language {}", format_tag_error(fallback_language)),
            };
            if !self.is_directory_unreadable {
                self.faults.push(Fault { message, ..Fault::default() });
            }
            Language::new(tag.unwrap_or_default())
        });
        (std::iter::once(fallback).chain(languages).collect(), self.faults)
    }

    /// Returns the sorted paths in `directory`, without hidden ones such as macOS's `._en.ftl`.
    fn list_entries(&mut self, directory: &Path) -> Vec<PathBuf> {
        let entries = fs::read_dir(directory).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let mut entries = entries.unwrap_or_else(|error| {
            self.report(directory, format!("cannot be read as a directory: {error}"));
            Vec::new()
        });
        entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        entries.iter().map(fs::DirEntry::path).collect()
    }

    fn report(&mut self, path: &Path, message: String) {
        let file = Some(path.display().to_string());
        self.faults.push(Fault { file, message, ..Fault::default() });
    }
}

fn is_ftl_file(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ftl"))
}

pub(crate) fn format_tag_error(name: &str) -> String {
    format!(
        "{} is not a language tag; expected one such as \"de\" or \"pt-BR\"",
        quote_truncated(name)
    )
}
