//! Unusual Linux environments. Each test runs in a child process that is set up as one.

#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod file_systems;
mod threads;
mod time_zones;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs, thread};

const IS_CHILD: &str = "LAURELS_IS_CHILD";
const FAULTS: &str = "SHIM_FAULTS";

/// The path of `shim.rs` as a shared library, which is built on first use.
static SHIM: LazyLock<PathBuf> = LazyLock::new(|| {
    let output_directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=cdylib", "--out-dir"]).arg(output_directory.path());
    rustc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/linux/shim.rs"));
    assert!(rustc.status().unwrap().success());
    // The rename is atomic, for test runners that give each test a process of its own.
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libshim.so");
    fs::rename(output_directory.path().join("libshim.so"), &path).unwrap();
    path
});

/// Reruns the calling test in a child process, and calls `test` there. `configure` gets the child's
/// command and a temporary directory.
fn run_in_child(configure: impl FnOnce(&mut Command, &Path), test: impl FnOnce()) {
    if env::var_os(IS_CHILD).is_some() {
        return test();
    }
    let directory = tempfile::tempdir().unwrap();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([thread::current().name().unwrap(), "--exact"]).env(IS_CHILD, "1");
    configure(&mut command, directory.path());
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
}

/// Calls `test` in a child process in which [`set_faults`] works.
fn run_with_shim(test: impl FnOnce()) {
    let configure = |command: &mut Command, directory: &Path| {
        command.env("LD_PRELOAD", &*SHIM).env(FAULTS, directory.join("faults"));
    };
    run_in_child(configure, test);
}

/// Makes each of these calls fail with its error number, and all others succeed.
fn set_faults(faults: &[(&str, i32)]) {
    let lines = String::from_iter(faults.iter().map(|(call, errno)| format!("{call} {errno}\n")));
    fs::write(env::var_os(FAULTS).unwrap(), lines).unwrap();
}
