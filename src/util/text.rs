//! Reading and decoding text files, and escaping text for a terminal.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::io::{self, Read};
use std::path::Path;

/// Displays text with control characters escaped, which prevents terminal escape injection.
#[derive(Clone, Copy, Debug)]
pub struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for c in self.0.chars() {
            let is_layout_control = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c.is_control() || is_layout_control {
                write!(f, "{}", c.escape_default())?;
            } else {
                f.write_char(c)?;
            }
        }
        Ok(())
    }
}

/// Decodes UTF-8, or UTF-16 with a byte order mark. Returns `None` if `bytes` is malformed or
/// contains NUL.
pub(crate) fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    (!malformed && !text.contains('\0')).then_some(text)
}

/// Quotes up to 20 characters of `text` from the byte `offset`, for a parse error message.
pub(crate) fn format_excerpt(text: &str, offset: usize) -> String {
    let rest = text.get(offset..).and_then(|rest| rest.lines().next()).unwrap_or_default();
    if rest.is_empty() {
        String::new()
    } else {
        format!(" at `{}`", String::from_iter(rest.chars().take(20)))
    }
}

/// Reads at most `limit + 1` bytes of the file at `path`, so the caller can detect an oversized
/// file.
pub(crate) fn read_up_to(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let file = std::fs::File::open(path)?;
    let max_bytes = limit as u64 + 1;
    // Preallocate, since growth by doubling could take twice the file's size.
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(max_bytes) as usize);
    file.take(max_bytes).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Hashes a name that definitions use. The seed is fixed, so that the hash of a literal is computed
/// at compile time. That allows no collision attack, since only definitions insert such names.
#[inline(always)]
pub(crate) fn hash_name(name: &str) -> u64 {
    use std::hash::{BuildHasher, Hasher};

    let mut hasher = foldhash::fast::FixedState::default().build_hasher();
    hasher.write(name.as_bytes());
    hasher.finish()
}

/// Returns `a == b`. From 4 to 32 bytes, that takes two overlapping loads and no call of `memcmp`.
#[inline(always)]
pub(crate) fn are_equal(a: &str, b: &str) -> bool {
    #[inline(always)]
    fn have_equal_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    let (a, b) = (a.as_bytes(), b.as_bytes());
    a.len() == b.len()
        && match a.len() {
            16..=32 => have_equal_ends::<16>(a, b),
            8..16 => have_equal_ends::<8>(a, b),
            4..8 => have_equal_ends::<4>(a, b),
            _ => a == b,
        }
}
