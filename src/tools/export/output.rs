//! The files of an export, and how they are written.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::ExportError;

#[derive(Default)]
pub(super) struct Output {
    /// The name and the content of each file. A name is a single path component.
    files: Vec<(String, Content)>,
    /// The name of the ZIP archive that holds `files`, if they are not written separately.
    archive_name: Option<&'static str>,
    pub notes: Vec<String>,
}

pub(super) enum Content {
    Bytes(Vec<u8>),
    Csv(Table),
    CopyOf(PathBuf),
}

/// The records of an RFC 4180 file.
#[derive(Default)]
pub(super) struct Table(Vec<csv::StringRecord>);

impl Table {
    /// Creates a table whose first record has the comma-separated names in `header`.
    pub fn with_header(header: &str) -> Self {
        Self(vec![header.split(',').collect()])
    }

    pub fn push<'a>(&mut self, cells: impl IntoIterator<Item = &'a str>) {
        self.0.push(cells.into_iter().collect());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Output {
    /// Creates an output whose files are written into one ZIP archive.
    pub fn with_archive(name: &'static str) -> Self {
        Self { archive_name: Some(name), ..Self::default() }
    }

    pub fn add_file(&mut self, name: impl Into<String>, content: Content) {
        self.files.push((name.into(), content));
    }

    /// Writes the files into `directory`, and returns their paths.
    ///
    /// All are written to a temporary directory and then renamed. So a failed write replaces no
    /// file, no symbolic link is followed, and an icon can be its own destination.
    pub fn write(&self, directory: &Path) -> Result<Vec<PathBuf>, ExportError> {
        let add_path = |path: &Path| {
            let path = path.to_owned();
            |source| ExportError::Io { path, source }
        };
        fs::create_dir_all(directory).map_err(add_path(directory))?;
        let staging = tempfile::tempdir_in(directory).map_err(add_path(directory))?;
        let mut names = Vec::new();
        let mut stage = |name, write: &dyn Fn(&mut BufWriter<File>) -> io::Result<()>| {
            names.push(name);
            let file = File::create_new(staging.path().join(name)).map(BufWriter::new);
            file.and_then(|mut file| write(&mut file).and_then(|()| file.flush()))
                .map_err(add_path(&directory.join(name)))
        };
        if let Some(name) = self.archive_name {
            stage(name, &|file| write_archive(&self.files, file))?;
        } else {
            for (name, content) in &self.files {
                stage(name, &|file| content.write_to(file))?;
            }
        }
        let commit = |name| {
            let path = directory.join(name);
            fs::rename(staging.path().join(name), &path).map_err(add_path(&path))?;
            Ok(path)
        };
        names.into_iter().map(commit).collect()
    }
}

impl Content {
    fn write_to(&self, writer: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Bytes(bytes) => writer.write_all(bytes),
            Self::Csv(Table(records)) => {
                let mut writer =
                    csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(writer);
                records.iter().try_for_each(|record| writer.write_record(record))?;
                writer.flush()
            }
            Self::CopyOf(path) => io::copy(&mut File::open(path)?, writer).map(drop),
        }
    }
}

/// Writes an uncompressed archive, since nearly all of its bytes are compressed images.
fn write_archive(files: &[(String, Content)], writer: &mut BufWriter<File>) -> io::Result<()> {
    let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
    let mut archive = ZipWriter::new(writer);
    for (name, content) in files {
        archive.start_file(name, options)?;
        content.write_to(&mut archive)?;
    }
    archive.finish()?;
    Ok(())
}
