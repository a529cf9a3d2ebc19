//! A device: a save directory, and launches that can be killed.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use laurels::{
    Achievements, BuildError, Builder, Effects, FileStorage, LocalCopies, LocalCopy, Persist,
    RecoveryLog, SaveData, Storage, StorageError, Value,
};

use crate::error_hook::allow_problems;
use crate::support::parse_definitions;

pub const SAVE_NAME: &str = "overworld+achievements.json";
pub const SUPPRESSED: &str = "this write is suppressed";

/// What a launch's storage has done, and how much more it may do.
#[derive(Default)]
pub struct Activity {
    /// How many more writes succeed before the process counts as killed.
    pub remaining_writes: usize,
    pub copy_count: usize,
    pub save_count: usize,
    /// How many appends to the recovery log held more than payments.
    pub state_record_count: usize,
}

/// Passes writes on to `inner` only from the test's thread, and only until the process is killed.
struct Gated<T> {
    inner: T,
    activity: Arc<Mutex<Activity>>,
    thread: ThreadId,
}

impl<T> Gated<T> {
    fn wrap<U>(&self, inner: U) -> Box<Gated<U>> {
        Box::new(Gated { inner, activity: Arc::clone(&self.activity), thread: self.thread })
    }

    fn run_write<R>(
        &mut self,
        write: impl FnOnce(&mut T) -> Result<R, StorageError>,
        record: impl FnOnce(&mut Activity),
    ) -> Result<R, StorageError> {
        let mut activity = self.activity.lock().unwrap();
        if thread::current().id() != self.thread || activity.remaining_writes == 0 {
            return Err(io::Error::other(SUPPRESSED).into());
        }
        activity.remaining_writes -= 1;
        write(&mut self.inner).inspect(|_| record(&mut activity))
    }
}

impl Storage for Gated<FileStorage> {
    fn read(&mut self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        // A read on the saver's thread would merge a synced save at a time that varies.
        match thread::current().id() == self.thread {
            true => self.inner.read(key),
            false => Err(io::Error::other(SUPPRESSED).into()),
        }
    }

    fn write(&mut self, key: &str, save: &[u8]) -> Result<(), StorageError> {
        self.run_write(|files| files.write(key, save), |activity| activity.save_count += 1)
    }

    fn read_backup(&mut self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        self.inner.read_backup(key)
    }

    fn set_backup_aside(&mut self, key: &str, backup: &[u8]) -> Result<String, StorageError> {
        self.inner.set_backup_aside(key, backup)
    }

    fn refresh_backup(&mut self, key: &str) -> Result<(), StorageError> {
        self.run_write(|files| files.refresh_backup(key), |_| {})
    }

    fn recovery_log(&mut self, key: &str) -> Result<Option<Box<dyn RecoveryLog>>, StorageError> {
        Ok(self.inner.recovery_log(key)?.map(|log| self.wrap(log) as _))
    }

    fn local_copies(&mut self, key: &str) -> Result<Option<Box<dyn LocalCopies>>, StorageError> {
        Ok(self.inner.local_copies(key)?.map(|copies| self.wrap(copies) as _))
    }
}

impl RecoveryLog for Gated<Box<dyn RecoveryLog>> {
    fn read(&mut self) -> Result<Vec<u8>, StorageError> {
        self.inner.read()
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), StorageError> {
        let mut lines = str::from_utf8(bytes).unwrap().lines();
        let has_state = lines.any(|line| !line.is_empty() && !line.contains(r#""paid""#));
        self.run_write(|log| log.append(bytes), |a| a.state_record_count += usize::from(has_state))
    }

    fn replace(&mut self, bytes: &[u8]) -> Result<(), StorageError> {
        self.run_write(|log| log.replace(bytes), |_| {})
    }
}

impl LocalCopies for Gated<Box<dyn LocalCopies>> {
    fn list(&mut self) -> Result<Vec<LocalCopy>, StorageError> {
        self.inner.list()
    }

    fn read(&mut self, name: &str) -> Result<Option<Vec<u8>>, StorageError> {
        self.inner.read(name)
    }

    fn write(&mut self, replica: Option<u64>, save: &[u8]) -> Result<String, StorageError> {
        self.run_write(|copies| copies.write(replica, save), |activity| activity.copy_count += 1)
    }

    fn remove(&mut self, name: &str) -> Result<(), StorageError> {
        self.run_write(|copies| copies.remove(name), |_| {})
    }
}

/// A running game, which writes its save only when it is flushed or dropped.
pub struct Launch {
    engine: Achievements,
    pub activity: Arc<Mutex<Activity>>,
}

impl Launch {
    /// Ends the launch with no further write.
    pub fn kill(self) {
        self.activity.lock().unwrap().remaining_writes = 0;
    }
}

impl std::ops::Deref for Launch {
    type Target = Achievements;

    fn deref(&self) -> &Achievements {
        &self.engine
    }
}

pub struct Device(tempfile::TempDir);

/// A builder on the system's clock, whose hook allows only suppressed writes.
pub fn create_device_builder(list: &Value) -> Builder {
    Achievements::builder()
        .definitions(parse_definitions(list.clone()))
        .on_error(allow_problems(&[SUPPRESSED]))
}

/// Returns the state as a game with no storage would keep it.
pub fn export_through_json(engine: &Achievements) -> SaveData {
    SaveData::from_json(engine.export().to_json()).unwrap()
}

/// Pays every reward, and returns their keys.
pub fn pay_all(engine: &Achievements) -> Vec<String> {
    let (mut effects, mut keys) = (Effects::<Vec<String>>::new(), Vec::new());
    effects.fallback(|owed, keys| {
        keys.push(owed.key.clone());
        Ok(())
    });
    engine.grant_rewards(&effects, &mut keys);
    keys
}

impl Device {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn get_save_path(&self) -> PathBuf {
        self.0.path().join(SAVE_NAME)
    }

    pub fn read_save(&self) -> Vec<u8> {
        fs::read(self.get_save_path()).unwrap()
    }

    pub fn write_save(&self, save: impl AsRef<[u8]>) {
        fs::write(self.get_save_path(), save).unwrap();
    }

    pub fn try_launch(&self, builder: Builder) -> Result<Launch, BuildError> {
        let activity =
            Arc::new(Mutex::new(Activity { remaining_writes: usize::MAX, ..Activity::default() }));
        let (inner, thread) = (FileStorage::new(self.0.path()), thread::current().id());
        let storage = Gated { inner, activity: Arc::clone(&activity), thread };
        Ok(Launch { engine: builder.persist(Persist::new(storage)).build()?, activity })
    }

    pub fn launch(&self, list: &Value) -> Launch {
        self.try_launch(create_device_builder(list)).unwrap()
    }

    /// A launch in UTC whose clock stands at `now`.
    pub fn launch_at(&self, list: &Value, now: u64) -> Launch {
        self.try_launch(create_device_builder(list).clock(move || now)).unwrap()
    }

    /// Replaces the save by that of `source`, as Steam Cloud does.
    pub fn sync_save_from(&self, source: &Self) {
        self.write_save(source.read_save());
    }

    /// Copies every file of `source` over this directory. With `recreates_files`, each one that
    /// exists here is deleted first, and so changes its identity.
    pub fn sync_directory_from(&self, source: &Self, recreates_files: bool) {
        for entry in source.0.path().read_dir().unwrap().map(Result::unwrap) {
            let target = self.0.path().join(entry.file_name());
            // Windows does not let a running game's lock file be copied or replaced.
            if cfg!(windows) && target.extension().is_some_and(|extension| extension == "lock") {
                continue;
            }
            // A log lasts milliseconds in a real launch, too short to come back from another device.
            let is_stale =
                target.metadata().is_ok_and(|own| own.len() >= entry.metadata().unwrap().len());
            if is_stale && target.extension().is_some_and(|extension| extension == "recent") {
                continue;
            }
            if recreates_files {
                _ = fs::remove_file(&target);
            }
            fs::copy(entry.path(), target).unwrap();
        }
    }
}
