//! Finds icon files, and reads their format and dimensions.

use std::fs::{self, File};
use std::io::{self, BufReader, Seek};
use std::path::{Path, PathBuf};

use imagesize::{ImageError, ImageSize, ImageType};

use super::diagnostics::{Diagnostics, Field};
use super::listing::{ListedAchievement, Listing};
use crate::definition::quote_truncated;

pub(super) struct Icon {
    pub path: PathBuf,
    pub field: Field,
    /// The extension that its content calls for: `png` or `jpg`.
    pub extension: &'static str,
    pub size: ImageSize,
    pub byte_count: u64,
}

/// The image formats that a store accepts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IconFormats {
    Png,
    PngOrJpeg,
}

impl Icon {
    /// Returns the `icon` of `achievement`. Warns if it has none.
    pub fn find_unlocked(
        listing: &Listing<'_>,
        achievement: &ListedAchievement<'_>,
        formats: IconFormats,
        diagnostics: &mut Diagnostics,
    ) -> Option<Self> {
        let field = achievement.get_field("icon");
        let Some(name) = &achievement.definition.icon else {
            diagnostics.warnings.add(field, "is missing; add one here or in the back office");
            return None;
        };
        Self::find(listing.icon_directory, name, field, formats, diagnostics)
    }

    /// Returns the `lockedIcon` of `achievement`, if it has one.
    pub fn find_locked(
        listing: &Listing<'_>,
        achievement: &ListedAchievement<'_>,
        formats: IconFormats,
        diagnostics: &mut Diagnostics,
    ) -> Option<Self> {
        let (name, field) =
            (achievement.definition.locked_icon.as_ref()?, achievement.get_field("lockedIcon"));
        Self::find(listing.icon_directory, name, field, formats, diagnostics)
    }

    /// Reads the header of the file `name` or `name.png`. Reports an error if that fails.
    fn find(
        directory: &Path,
        name: &str,
        field: Field,
        formats: IconFormats,
        diagnostics: &mut Diagnostics,
    ) -> Option<Self> {
        // A file that was written on Windows may separate directories with backslashes.
        let path = directory.join(name.replace('\\', "/"));
        let candidates = [path.clone(), path.with_added_extension("png")];
        let Some(path) = candidates.into_iter().find(|path| path.is_file()) else {
            let message = "is not a file; correct it, or give its directory with --icons";
            diagnostics.errors.add(field, format!("{} {message}", quote_path(&path)));
            return None;
        };
        let fault = match read_header(&path) {
            Ok((extension, size, byte_count))
                if extension == "png" || formats == IconFormats::PngOrJpeg =>
            {
                return Some(Self { path, field, extension, size, byte_count });
            }
            Err(ImageError::IoError(error)) if error.kind() != io::ErrorKind::UnexpectedEof => {
                format!("cannot be read: {error}")
            }
            _ if formats == IconFormats::Png => "is not a PNG image; convert it".into(),
            _ => "is not a PNG or JPEG image; convert it".into(),
        };
        diagnostics.errors.add(field, format!("{} {fault}", quote_path(&path)));
        None
    }

    /// Describes the icon's dimensions, if it is not `side` pixels square.
    pub fn describe_size_mismatch(&self, side: usize) -> Option<String> {
        let ImageSize { width, height } = self.size;
        ([width, height] != [side; 2]).then(|| {
            format!("{} is {width}×{height} pixels; resize it to {side}×{side}", self.describe())
        })
    }

    pub fn describe(&self) -> String {
        quote_path(&self.path)
    }
}

/// Returns the extension for the image's format, its dimensions and its size in bytes.
fn read_header(path: &Path) -> Result<(&'static str, ImageSize, u64), ImageError> {
    let mut reader = BufReader::new(File::open(path)?);
    let extension = match imagesize::reader_type(&mut reader)? {
        ImageType::Png => "png",
        ImageType::Jpeg => "jpg",
        _ => return Err(ImageError::NotSupported),
    };
    reader.rewind()?;
    Ok((extension, imagesize::reader_size(reader)?, fs::metadata(path)?.len()))
}

fn quote_path(path: &Path) -> String {
    quote_truncated(&path.to_string_lossy())
}
