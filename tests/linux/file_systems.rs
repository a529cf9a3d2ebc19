//! `FileStorage` on mounts that lack locks, permissions or syncing, as network and FUSE mounts can.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use laurels::{Achievements, Definition, FileStorage, Persist, Storage};

use crate::{run_with_shim, set_faults};

const EPERM: i32 = 1;
const EIO: i32 = 5;
const EINVAL: i32 = 22;
const ENOLCK: i32 = 37;
const ENOSYS: i32 = 38;
const EOPNOTSUPP: i32 = 95;

fn list_files(directory: &Path) -> Vec<String> {
    let entries = directory.read_dir().unwrap();
    let mut names = Vec::from_iter(entries.map(|e| e.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

/// Unlocks one achievement in each of three launches, with `faults` in force.
fn assert_saves_work(faults: &[(&str, i32)]) {
    let directory = tempfile::tempdir().unwrap();
    set_faults(faults);
    let ids = ["a", "b", "c"];
    for (index, id) in ids.into_iter().enumerate() {
        let (sender, problems) = std::sync::mpsc::channel();
        let engine = Achievements::builder()
            .definitions(ids.map(Definition::new))
            .persist(Persist::new(FileStorage::at(directory.path().join("save"))))
            .on_error(move |problem| sender.send(problem.to_string()).unwrap())
            .build()
            .unwrap_or_else(|error| panic!("{faults:?}: {error}"));
        assert_eq!(engine.unlocked_ids(), ids[..index], "{faults:?}");
        engine.unlock(id);
        engine.dispose().unwrap_or_else(|error| panic!("{faults:?}: {error}"));
        assert_eq!(problems.try_recv().ok(), None, "{faults:?}");
    }
    let mut files = list_files(directory.path());
    assert_eq!(files.extract_if(.., |name| name.ends_with(".copy")).count(), 1, "{faults:?}");
    assert_eq!(files, ["save", "save.bak", "save.lock"], "{faults:?}");
}

#[test]
fn saves_work_without_locks() {
    run_with_shim(|| {
        for errno in [ENOLCK, ENOSYS, EOPNOTSUPP, EINVAL] {
            assert_saves_work(&[("flock", errno)]);
        }
    });
}

#[test]
fn saves_work_without_permissions_and_owners() {
    run_with_shim(|| {
        for errno in [EPERM, ENOSYS, EOPNOTSUPP] {
            assert_saves_work(&[("fchmod", errno), ("fchown", errno)]);
        }
    });
}

#[test]
fn saves_work_without_fsync() {
    run_with_shim(|| {
        for errno in [EINVAL, ENOSYS, EOPNOTSUPP] {
            assert_saves_work(&[("fsync-directory", errno)]);
            assert_saves_work(&[("fsync-file", errno)]);
        }
    });
}

#[test]
fn a_failed_write_is_an_error_that_keeps_the_old_content_and_leaves_no_temporary_file() {
    run_with_shim(|| {
        let directory = tempfile::tempdir().unwrap();
        let mut storage = FileStorage::at(directory.path().join("save"));
        storage.write("key", b"old").unwrap();
        for call in ["fsync-file", "rename"] {
            set_faults(&[(call, EIO)]);
            assert!(storage.write("key", b"new").is_err(), "{call}");
            assert!(storage.set_aside("key", b"damaged").is_err(), "{call}");
            assert_eq!(storage.read("key").unwrap().unwrap(), b"old", "{call}");
            assert_eq!(list_files(directory.path()), ["save", "save.lock"], "{call}");
        }
        assert!(storage.recovery_log("key").unwrap().unwrap().replace(b"line\n").is_err());
        assert_eq!(list_files(directory.path()), ["save", "save.lock"]);

        set_faults(&[("fsync-directory", EIO)]);
        assert!(storage.write("key", b"new").is_err(), "the rename may not be durable");
    });
}

#[test]
fn temporary_files_of_a_killed_process_are_removed_where_the_lock_file_cannot_be_resized() {
    run_with_shim(|| {
        let directory = tempfile::tempdir().unwrap();
        for name in
            [".save.a1B2c3", ".save.bak.a1B2c3", ".save.damaged-12.a1B2c3", ".save.2.a1B2c3"]
        {
            fs::write(directory.path().join(name), "").unwrap();
        }
        set_faults(&[("ftruncate", EOPNOTSUPP)]);
        FileStorage::at(directory.path().join("save")).read("key").unwrap();
        // The remaining one belongs to the save `save.2`.
        assert_eq!(list_files(directory.path()), [".save.2.a1B2c3", "save.lock"]);
    });
}

#[test]
fn temporary_files_of_a_killed_process_are_removed_beside_the_target_of_a_symlink() {
    let [local, mount] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    for name in ["target", ".target.a1B2c3"] {
        fs::write(mount.path().join(name), "").unwrap();
    }
    symlink(mount.path().join("target"), local.path().join("save")).unwrap();
    // A lock file that is not empty is what a killed process leaves.
    fs::write(local.path().join("save.lock"), [0]).unwrap();
    FileStorage::at(local.path().join("save")).read("key").unwrap();
    assert_eq!(list_files(mount.path()), ["target"]);
}

#[test]
fn a_write_keeps_the_permissions_of_the_save() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("save");
    let mut storage = FileStorage::at(&path);
    storage.write("key", b"old").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    storage.write("key", b"new").unwrap();
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}
