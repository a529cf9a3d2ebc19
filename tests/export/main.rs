//! `laurels export`, `laurels check --store` and `laurels check --locales`, as a process.

mod formats;
mod locales;
mod progress;
mod readers;
mod refusals;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use readers::{Files, read_zip};

const STORES: [&str; 3] = ["steam", "epic", "google-play"];

/// A temporary working directory, whose definitions are in `game.json`.
struct Project(tempfile::TempDir);

#[derive(Debug)]
struct CommandResult {
    status: Option<i32>,
    /// Standard output followed by standard error.
    text: String,
}

impl Project {
    fn new(definitions: impl ToString) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        project.write_file("game.json", definitions.to_string());
        project
    }

    fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.get_path(name).parent().unwrap()).unwrap();
        fs::write(self.get_path(name), content).unwrap();
    }

    fn run_command(&self, arguments: &str) -> CommandResult {
        let mut command = Command::new(env!("CARGO_BIN_EXE_laurels"));
        let output =
            command.args(arguments.split_whitespace()).current_dir(&self.0).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        CommandResult { status: output.status.code(), text }
    }

    /// Exports into `out`, and returns the files, with those of an archive unpacked. `options`
    /// starts with the format.
    #[track_caller]
    fn export_files(&self, options: &str) -> (Files, CommandResult) {
        let _may_not_exist = fs::remove_dir_all(self.get_path("out"));
        let result = self.run_command(&format!("export game.json --output out --format {options}"));
        assert_eq!(result.status, Some(0), "{}", result.text);
        let mut files = BTreeMap::new();
        for entry in fs::read_dir(self.get_path("out")).unwrap().map(Result::unwrap) {
            let (name, bytes) =
                (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap());
            files.extend(if name.ends_with(".zip") {
                read_zip(&bytes)
            } else {
                [(name, bytes)].into()
            });
        }
        (files, result)
    }

    /// Asserts that the export fails and writes nothing, and that `check --store` reports the same
    /// errors. Each error must contain its item of `expected`.
    #[track_caller]
    fn assert_refused(&self, options: &str, expected: &[&str]) {
        let export =
            self.run_command(&format!("export game.json --output refused --format {options}"));
        let check = self.run_command(&format!("check game.json --store {options}"));
        assert_eq!([export.status, check.status], [Some(1); 2], "{}", export.text);
        assert!(!self.get_path("refused").exists());
        assert_eq!(export.list_lines("error"), check.list_lines("error"));
        export.assert_lines("error", expected);
    }
}

impl CommandResult {
    fn list_lines(&self, level: &str) -> Vec<&str> {
        self.text.lines().filter_map(|line| line.strip_prefix(level)?.strip_prefix(": ")).collect()
    }

    /// Asserts that each line of `level` contains its item of `expected`.
    #[track_caller]
    fn assert_lines(&self, level: &str, expected: &[&str]) {
        let lines = self.list_lines(level);
        let is_match = lines.len() == expected.len()
            && lines.iter().zip(expected).all(|(line, part)| line.contains(part));
        assert!(is_match, "expected {expected:#?} in\n{}", self.text);
    }
}

/// Returns the header of a PNG image, followed by `content`.
fn create_png(width: u32, height: u32, content: &str) -> Vec<u8> {
    let [width, height] = [width, height].map(u32::to_be_bytes);
    let signature = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
    [&signature[..], &width, &height, b"\x08\x06\0\0\0", content.as_bytes()].concat()
}
