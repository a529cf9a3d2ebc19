//! An engine that a host program shares with a dynamic library, as hot reloading does.

#![cfg(target_os = "linux")]

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use std::{fs, io, process, thread};

use game::Command;
use laurels::{Achievements, Builder, Definition, Definitions, Persist, SaveData};
use laurels::{Storage, StorageError, WeakAchievements, json};

const DEFINITIONS: &str = r#"{
    "stats": [{ "id": "kills", "event": "killed", "by": "kind" }],
    "achievements": [
        { "id": "manual", "rewards": [{ "type": "gold" }] },
        { "id": "steps", "trigger": { "manual": 100 } },
        { "id": "jumps", "trigger": { "event": "jumps", "count": 100 } },
        { "id": "bats", "trigger": { "event": "bat:killed", "count": 100 } },
        { "id": "rats", "trigger": { "event": "rat:killed", "count": 100 } },
        { "id": "kinds", "trigger": { "event": "killed", "distinct": "kind", "count": 100 } }
    ]
}"#;

/// A private copy of the library, so that each load starts with fresh statics.
struct Library {
    handle: libloading::Library,
    file: tempfile::NamedTempFile,
}

impl Library {
    fn load() -> Self {
        Self::load_with_event_name(b"bat:killed")
    }

    /// Loads the library as if it were recompiled with another name for its typed event.
    fn load_with_event_name(name: &[u8; 10]) -> Self {
        let mut bytes = fs::read(find_library()).unwrap();
        while name != b"bat:killed"
            && let Some(offset) = bytes.windows(name.len()).position(|text| text == b"bat:killed")
        {
            bytes[offset..][..name.len()].copy_from_slice(name);
        }
        let file = tempfile::NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::write(&file, bytes).unwrap();
        // SAFETY: the file is this crate's library, which has no initialisation routines.
        Self { handle: unsafe { libloading::Library::new(file.path()) }.unwrap(), file }
    }

    fn run(&self, engine: &Achievements, command: Command<'_>) {
        // SAFETY: this is the type of `game::run_command`, and one compiler built both sides.
        let run = unsafe { self.handle.get::<fn(&Achievements, Command<'_>)>(b"run_command") };
        run.unwrap()(engine, command);
    }

    fn build_engine(&self, builder: Builder) -> Achievements {
        // SAFETY: this is the type of `game::build_engine`, and one compiler built both sides.
        let build = unsafe { self.handle.get::<fn(Builder) -> Achievements>(b"build_engine") };
        build.unwrap()(builder)
    }

    /// Calls `body` and unloads the library. `body` gets a thread of its own, since glibc keeps a
    /// library loaded while a live thread has one of its thread-local destructors.
    fn use_and_unload(self, body: impl FnOnce(&Self) + Send) {
        thread::scope(|scope| scope.spawn(|| body(&self)).join().unwrap());
        self.handle.close().unwrap();
        let mappings = fs::read_to_string("/proc/self/maps").unwrap();
        assert!(!mappings.contains(self.file.path().to_str().unwrap()), "it is still mapped");
    }
}

/// Asks Cargo for the path of the `cdylib` that it built together with this test.
fn find_library() -> PathBuf {
    let target_directory = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let output = process::Command::new(env!("CARGO"))
        .args(["test", "--no-run", "--message-format=json", "--target-dir"])
        .arg(target_directory)
        .output()
        .unwrap();
    let messages = String::from_utf8(output.stdout).unwrap();
    messages.split('"').find(|text| text.ends_with("/libgame.so")).unwrap().into()
}

/// Serialises the tests, so that no other library is mapped at the address of an unloaded one.
fn lock_address_space() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

fn create_builder() -> Builder {
    Achievements::builder().definitions(Definitions::from_json(DEFINITIONS).unwrap())
}

fn get_progress(engine: &Achievements, id: &str) -> f64 {
    engine.progress(id).unwrap().current
}

#[test]
fn the_library_finds_the_ids_and_keys_that_the_host_inserted() {
    let (_lock, library) = (lock_address_space(), Library::load());
    let engine = create_builder().build().unwrap();
    for number in 0..20 {
        let kind = format!("kind-{number}");
        engine.events().emit("killed", &json!({ "kind": kind }));
        library.run(&engine, Command::Emit("killed", json!({ "kind": kind })));
        let mut value = None;
        library.run(&engine, Command::ReadStatKey("kills", &kind, &mut value));
        assert_eq!(value, Some(2.0), "{kind}");
    }
    assert_eq!(get_progress(&engine, "kinds"), 20.0);
    library.run(&engine, Command::Unlock("manual"));
    assert!(engine.is_unlocked("manual"));
}

#[test]
fn an_event_that_is_renamed_by_a_reload_counts_under_its_new_name() {
    let _lock = lock_address_space();
    let engine = create_builder().build().unwrap();
    // The loader usually reuses an address, and so both names get the same one.
    for name in [b"bat:killed", b"rat:killed", b"rat:killed"].repeat(3) {
        Library::load_with_event_name(name)
            .use_and_unload(|library| library.run(&engine, Command::SendKill));
    }
    assert_eq!(["bats", "rats"].map(|id| get_progress(&engine, id)), [3.0, 6.0]);
}

#[test]
fn a_read_inside_a_batch_sees_the_events_so_far_on_either_side() {
    let (_lock, library) = (lock_address_space(), Library::load());
    let engine = create_builder().build().unwrap();
    let mut current = None;
    library.run(&engine, Command::ReadInBatch("jumps", &mut current));
    assert_eq!(current, Some(1.0));

    library.run(&engine, Command::RegisterCondition);
    engine.events().batch(|batch| {
        batch.emit("jumps", &());
        assert_eq!(get_progress(&engine, "jumps"), 2.0);
    });
}

#[test]
fn a_chain_of_callbacks_through_the_library_ends_before_the_outermost_call_returns() {
    let (_lock, library) = (lock_address_space(), Arc::new(Library::load()));
    let definitions = (0..20).map(|number| Definition::new(number.to_string()));
    let engine = Achievements::builder().definitions(definitions).build().unwrap();
    let (weak_engine, callee) = (engine.downgrade(), Arc::clone(&library));
    let _subscription = engine.on_unlock(move |unlocked| {
        let next = unlocked.achievement_id.parse::<u32>().unwrap() + 1;
        if next < 20 {
            callee.run(&weak_engine.upgrade().unwrap(), Command::Unlock(&next.to_string()));
        }
    });
    engine.unlock("0");
    assert_eq!(engine.unlocked_ids().len(), 20);
}

#[test]
fn the_library_can_subscribe_while_the_host_is_calling_listeners() {
    let (_lock, library) = (lock_address_space(), Arc::new(Library::load()));
    let engine = create_builder().build().unwrap();
    let (sender, calls) = channel();
    let _subscriptions = [0, 1, 2].map(|index| {
        let (weak_engine, library, sender) = (engine.downgrade(), library.clone(), sender.clone());
        engine.events().on_named("jumps", move |_| {
            library.run(&weak_engine.upgrade().unwrap(), Command::Listen(&mut None));
            sender.send(index).unwrap();
        })
    });
    for _ in 0..10 {
        // This rebuilds the bus's routes, so that the next event only borrows them.
        engine.events().emit("other", &());
        engine.events().emit("jumps", &());
        assert_eq!(Vec::from_iter(calls.try_iter()), [0, 1, 2]);
    }
}

#[test]
fn the_error_hook_is_not_reentered_through_the_library() {
    let (_lock, library) = (lock_address_space(), Arc::new(Library::load()));
    let weak_engine = Arc::new(OnceLock::<WeakAchievements>::new());
    let (sender, problems) = channel();
    let (hook_engine, callee) = (Arc::clone(&weak_engine), Arc::clone(&library));
    let builder = create_builder().on_error(move |problem| {
        sender.send(problem.to_string()).unwrap();
        callee.run(&hook_engine.get().unwrap().upgrade().unwrap(), Command::Report);
    });
    let engine = builder.build().unwrap();
    weak_engine.set(engine.downgrade()).unwrap();
    engine.report("from the host");
    assert_eq!(Vec::from_iter(problems.try_iter()), ["from the host"]);
}

#[test]
fn snapshots_of_engines_from_two_libraries_are_compared_by_id() {
    let (_lock, libraries) = (lock_address_space(), [Library::load(), Library::load()]);
    let [old, new] = [(&libraries[0], "old"), (&libraries[1], "new")].map(|(library, id)| {
        library.build_engine(Achievements::builder().definitions([Definition::new(id)]))
    });
    assert_eq!(Vec::from_iter(new.snapshot().changed(&old.snapshot())), ["new", "old"]);
}

#[test]
fn the_engine_works_after_the_library_that_called_it_is_unloaded() {
    let _lock = lock_address_space();
    let engine = create_builder().build().unwrap();
    let (sender, unlocks) = channel();
    let mut reward_count = 0;
    Library::load().use_and_unload(|library| {
        let (mut listener, mut unlock_listener) = (None, None);
        library.run(&engine, Command::ResetAll);
        library.run(&engine, Command::Listen(&mut listener));
        library.run(&engine, Command::OnUnlock(sender.clone(), &mut unlock_listener));
        library.run(&engine, Command::Emit("killed", json!({ "kind": "bat" })));
        library.run(&engine, Command::Unlock("manual"));
        library.run(&engine, Command::Advance("steps"));
        library.run(&engine, Command::GrantRewards(&mut reward_count));
        library.run(&engine, Command::Replace(DEFINITIONS));
        library.run(&engine, Command::Emit("killed", json!({ "kind": "bat" })));
        library.run(&engine, Command::ReadStatKey("kills", "bat", &mut None));
    });
    assert_eq!((unlocks.try_recv().unwrap().as_str(), reward_count), ("manual", 1));

    let _subscription =
        engine.on_unlock(move |unlocked| sender.send(unlocked.achievement_id.clone()).unwrap());
    engine.events().emit("killed", &json!({ "kind": "rat" }));
    engine.advance("steps", 99);
    assert_eq!(unlocks.try_recv().unwrap(), "steps");
    assert_eq!((engine.stat("kills"), get_progress(&engine, "kinds")), (Some(3.0), 2.0));
    assert_eq!(engine.export().progress("kinds"), 2.0);
}

/// Fails while `is_offline` is set, and otherwise sends each save.
struct FlakyStorage {
    is_offline: Arc<AtomicBool>,
    saves: Sender<SaveData>,
}

impl Storage for FlakyStorage {
    fn read(&mut self, _: &str) -> Result<Option<Vec<u8>>, StorageError> {
        Ok(None)
    }

    fn write(&mut self, _: &str, save: &[u8]) -> Result<(), StorageError> {
        if self.is_offline.load(Ordering::SeqCst) {
            return Err(io::Error::from(io::ErrorKind::NotConnected).into());
        }
        Ok(self.saves.send(SaveData::from_json(save).unwrap()).map_err(io::Error::other)?)
    }
}

#[test]
fn a_save_that_the_library_caused_is_written_after_it_is_unloaded() {
    let _lock = lock_address_space();
    let (is_offline, (sender, saves)) = (Arc::new(AtomicBool::new(true)), channel());
    let storage = FlakyStorage { is_offline: Arc::clone(&is_offline), saves: sender };
    let engine = create_builder().persist(Persist::new(storage)).on_error(|_| {}).build().unwrap();
    Library::load().use_and_unload(|library| {
        library.run(&engine, Command::Unlock("manual"));
        library.run(&engine, Command::GrantRewards(&mut 0));
        library.run(&engine, Command::Flush);
    });
    is_offline.store(false, Ordering::SeqCst);
    let save = saves.recv_timeout(Duration::from_secs(60)).unwrap();
    assert!(save.unlocked_at("manual").is_some());
}
