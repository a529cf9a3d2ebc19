//! Finds the cause and the offset of an error of the Fluent parser.

use fluent_syntax::parser::{ErrorKind, ParserError, parse_runtime};

use crate::util::{catch_panic, text};

/// Returns the byte offset in `source` of `error`, and its description.
pub(super) fn describe_syntax_error(source: &str, error: ParserError) -> (usize, String) {
    let entry = error.slice.clone().unwrap_or_else(|| error.pos.clone());
    // An unclosed brace is detected only at the next entry.
    let entry_text = source[..source.floor_char_boundary(entry.end)].trim_end();
    let (offset, kind) =
        find_attribute_error(entry_text, entry.start).unwrap_or((error.pos.start, error.kind));
    let cause = match kind {
        ErrorKind::MissingDefaultVariant => {
            "the selector has no default variant; mark one with *, as in *[other]".into()
        }
        ErrorKind::ExpectedCharRange { range } if range == "a-zA-Z" => {
            "expected an identifier, which starts with an ASCII letter".into()
        }
        kind => kind.to_string(),
    };
    let excerpt = text::format_excerpt(source, entry.start);
    let message = format!("syntax error in the entry{excerpt}: {cause}");
    (offset.min(entry_text.len()).max(entry.start), message)
}

/// Returns the offset and the kind of the error in `source[start..]`, if that is an attribute.
///
/// The parser discards an attribute's error, and then fails to read its line as a new entry.
/// Without its dot, the attribute has the syntax of a message, whose error is kept.
fn find_attribute_error(source: &str, start: usize) -> Option<(usize, ErrorKind)> {
    let message = source.get(start..)?.trim_start_matches(' ').strip_prefix('.')?;
    let errors = catch_panic("the Fluent parser", || parse_runtime(message)).ok()?.err()?.1;
    let error = errors.into_iter().next()?;
    Some((source.len() - message.len() + error.pos.start, error.kind))
}
