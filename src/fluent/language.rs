//! The messages of one language, with the source position of each.

use std::sync::Arc;

use fluent_bundle::concurrent::FluentBundle;
use fluent_bundle::resolver::ResolverError;
use fluent_bundle::resolver::errors::ReferenceKind;
use fluent_bundle::{FluentArgs, FluentError, FluentResource, FluentValue};
use fluent_syntax::ast::{self, Entry};
use unic_langid::LanguageIdentifier;

use super::syntax_error::describe_syntax_error;
use super::{FILE_BYTES, MESSAGE_BRACKETS};
use crate::definition::quote_truncated;
use crate::util::{HashMap, catch_panic, text};
use crate::{Fault, Position};

/// The maximum `minimumFractionDigits`. With more, plural selection overflows a `u64`.
const MAX_FRACTION_DIGITS: usize = 18;

pub(crate) struct Language {
    pub tag: LanguageIdentifier,
    /// `tag` as a string.
    pub name: String,
    bundle: FluentBundle<Arc<FluentResource>>,
    /// The resources of `bundle`, which cannot list its entries.
    resources: Vec<Arc<FluentResource>>,
    /// The file and the position of each message and term, by id.
    origins: HashMap<String, (Arc<str>, Position)>,
}

/// The result of formatting a message.
pub(crate) struct Formatted {
    /// Has a placeholder for each expression that failed.
    pub text: String,
    /// The variables that the message reads and the arguments lack.
    pub missing_arguments: Vec<String>,
    /// A description of each other failure.
    pub errors: Vec<String>,
}

impl Language {
    pub(super) fn new(tag: LanguageIdentifier) -> Self {
        let mut bundle = FluentBundle::new_concurrent(vec![tag.clone()]);
        // Many game fonts draw Unicode's isolation marks as boxes.
        bundle.set_use_isolating(false);
        bundle.add_function("NUMBER", format_number).expect("the bundle is empty");
        Self {
            name: tag.to_string(),
            tag,
            bundle,
            resources: Vec::new(),
            origins: HashMap::default(),
        }
    }

    /// Adds the valid entries of the FTL source `bytes`, and returns a fault for each other entry.
    pub(super) fn add_source(&mut self, file: &str, bytes: &[u8]) -> Vec<Fault> {
        let create_fault = |position, message| Fault {
            file: Some(file.into()),
            position,
            message,
            ..Fault::default()
        };
        if bytes.len() > FILE_BYTES {
            let message = format!("is larger than {} MiB; split it", FILE_BYTES >> 20);
            return vec![create_fault(None, message)];
        }
        let Some(source) = text::decode(bytes) else {
            let message = "is not UTF-8, or UTF-16 with a byte order mark; save it as UTF-8";
            return vec![create_fault(None, message.into())];
        };
        if let Some((line, cause)) = find_unparsable_line(&source) {
            let message = format!("the file is skipped, since {cause}");
            return vec![create_fault(Some(Position { line, column: 1 }), message)];
        }
        let parse = || FluentResource::try_new(source.to_string());
        let (resource, errors) = match catch_panic("the Fluent parser", parse) {
            Ok(Ok(resource)) => (resource, Vec::new()),
            Ok(Err(partial)) => partial,
            Err(problem) => return vec![create_fault(None, problem.to_string())],
        };

        let (lines, mut faults) = (LineIndex::new(resource.source()), Vec::new());
        for error in errors {
            let (offset, message) = describe_syntax_error(&source, error);
            faults.push(create_fault(Some(lines.get_position(offset)), message));
        }
        let shared_file = Arc::<str>::from(file);
        for entry in resource.entries() {
            let (Entry::Message(ast::Message { id, .. }) | Entry::Term(ast::Term { id, .. })) =
                entry
            else {
                continue;
            };
            let offset = id.name.as_ptr().addr() - resource.source().as_ptr().addr();
            let position = lines.get_position(offset);
            if let Some((first_file, Position { line, .. })) = self.origins.get(id.name) {
                let id = quote_truncated(id.name);
                let message = format!("{id} is already defined at {first_file}:{line}; rename one");
                faults.push(create_fault(Some(position), message));
            } else {
                self.origins.insert(id.name.into(), (Arc::clone(&shared_file), position));
            }
        }
        let resource = Arc::new(resource);
        self.resources.push(Arc::clone(&resource));
        // The only errors are the duplicates above, of which the bundle keeps the first.
        let _ = self.bundle.add_resource(resource);
        faults.sort_by_key(|fault| fault.position);
        faults
    }

    /// Returns the entries of all sources, in order.
    pub fn iter_entries(&self) -> impl Iterator<Item = &Entry<&str>> {
        self.resources.iter().flat_map(|resource| resource.entries())
    }

    /// Returns the pattern of the message `key`, which is `id` or `id.attribute`.
    pub fn get_pattern(&self, key: &str) -> Option<&ast::Pattern<&str>> {
        let (id, attribute) = split_key(key);
        let message = self.bundle.get_message(id)?;
        match attribute {
            Some(attribute) => Some(message.get_attribute(attribute)?.value()),
            None => message.value(),
        }
    }

    /// Formats the message `key`. Returns `None` if it is absent.
    pub fn format(&self, key: &str, arguments: &FluentArgs<'_>) -> Option<Formatted> {
        let pattern = self.get_pattern(key)?;
        let (mut failures, mut missing_arguments, mut errors) = (vec![], vec![], vec![]);
        let format = || self.bundle.format_pattern(pattern, Some(arguments), &mut failures).into();
        let text = catch_panic("the Fluent resolver", format).unwrap_or_else(|problem| {
            errors.push(problem.to_string());
            key.to_owned()
        });
        for failure in failures {
            match failure {
                FluentError::ResolverError(ResolverError::Reference(ReferenceKind::Variable {
                    id,
                })) => missing_arguments.push(id),
                FluentError::ResolverError(error) => errors.push(error.to_string()),
                other => errors.push(other.to_string()),
            }
        }
        missing_arguments.sort_unstable();
        missing_arguments.dedup();
        Some(Formatted { text, missing_arguments, errors })
    }

    /// Returns a fault at the position of the message or term `key`.
    pub fn create_fault(&self, key: &str, message: String) -> Fault {
        let origin = self.origins.get(split_key(key).0.trim_start_matches('-'));
        Fault {
            file: origin.map(|(file, _)| file.to_string()),
            position: origin.map(|(_, position)| *position),
            field: key.into(),
            message,
            ..Fault::default()
        }
    }
}

impl Formatted {
    /// Describes the failures of formatting with `arguments`. Returns `None` if there were none.
    pub fn describe_failures(&self, arguments: &FluentArgs<'_>) -> Option<String> {
        let mut failures = self.errors.clone();
        if !self.missing_arguments.is_empty() {
            let missing = self.missing_arguments.join(", $");
            let names = Vec::from_iter(arguments.iter().map(|(name, _)| format!("${name}")));
            failures.push(match names.as_slice() {
                [] => format!("unknown argument ${missing}; this text has no arguments"),
                _ => format!("unknown argument ${missing}; expected {}", names.join(" or ")),
            });
        }
        (!failures.is_empty()).then(|| failures.join("; "))
    }
}

/// Returns `true` if `text` has the syntax `id` or `id.attribute`.
pub(crate) fn is_message_key(text: &str) -> bool {
    let (id, attribute) = split_key(text);
    is_identifier(id) && attribute.is_none_or(is_identifier)
}

fn split_key(key: &str) -> (&str, Option<&str>) {
    key.split_once('.').map_or((key, None), |(id, attribute)| (id, Some(attribute)))
}

fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
}

/// Returns the number of the first line that the parser would misread or crash on, with the cause.
/// On wasm, no panic can be caught.
fn find_unparsable_line(source: &str) -> Option<(usize, String)> {
    let (mut entry_line, mut bracket_count) = (1, 0);
    for (number, line) in (1..).zip(source.lines()) {
        if line.trim_end().contains('\r') {
            return Some((number, "a line ends with CR alone; save it with LF or CRLF".into()));
        } else if line.starts_with('#') {
            continue;
        }
        let id = line.split_once('=').map(|(id, _)| id.trim_start_matches('-').trim_end());
        if id.is_some_and(is_identifier) {
            (entry_line, bracket_count) = (number, 0);
        }
        // The count bounds the parser's recursion depth, which has no limit of its own.
        bracket_count += line.matches(['{', '(']).count();
        if bracket_count > MESSAGE_BRACKETS {
            let cause = format!("this message has over {MESSAGE_BRACKETS} opening brackets");
            return Some((entry_line, cause + "; split it"));
        }
        // fluent-syntax 0.12 slices inside a multi-byte character that ends an escape too early.
        for (escape, digit_count) in [("\\u", 4), ("\\U", 6)] {
            let is_truncated = |rest: &str| {
                let other = rest.bytes().take(digit_count).find(|byte| !byte.is_ascii_hexdigit());
                other.is_some_and(|byte| !byte.is_ascii())
            };
            if line.split(escape).skip(1).any(is_truncated) {
                return Some((number, format!("{escape} needs {digit_count} hexadecimal digits")));
            }
        }
    }
    None
}

/// Fluent's `NUMBER` function, limited to [`MAX_FRACTION_DIGITS`].
fn format_number<'a>(positional: &[FluentValue<'a>], named: &FluentArgs<'_>) -> FluentValue<'a> {
    let mut value = fluent_bundle::builtins::NUMBER(positional, named);
    if let FluentValue::Number(number) = &mut value
        && let Some(digit_count) = &mut number.options.minimum_fraction_digits
    {
        *digit_count = MAX_FRACTION_DIGITS.min(*digit_count);
    }
    value
}

/// Converts byte offsets to positions.
struct LineIndex<'a> {
    source: &'a str,
    line_offsets: Vec<usize>,
}

impl<'a> LineIndex<'a> {
    fn new(source: &'a str) -> Self {
        let later_offsets = source.match_indices('\n').map(|(offset, _)| offset + 1);
        Self { source, line_offsets: std::iter::once(0).chain(later_offsets).collect() }
    }

    fn get_position(&self, offset: usize) -> Position {
        let offset = self.source.floor_char_boundary(offset);
        let line = self.line_offsets.partition_point(|start| *start <= offset);
        let column = self.source[self.line_offsets[line - 1]..offset].chars().count() + 1;
        Position { line, column }
    }
}
