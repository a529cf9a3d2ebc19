//! A game on wasm without `wasm-bindgen`, as with macroquad: no imports, threads, timers or clock.
//!
//! `.ci/plain-wasm` builds it and calls each export in Node. A failed assertion traps.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use laurels::{Achievements, BuildError, Builder, Definition, Effects, Rule};
use laurels::{MemoryStorage, Persist, Problem, SaveData, Storage, StorageError};

fn builder(clock: &Arc<AtomicU64>, storage: impl Storage) -> Builder {
    let clock = Arc::clone(clock);
    Achievements::builder()
        .definitions([Definition::new("steps").trigger(Rule::event("step").count(2))])
        .clock(move || clock.load(Ordering::Relaxed))
        .persist(Persist::new(storage))
        .on_error(|problem| panic!("unexpected problem: {problem}"))
}

fn saved(storage: &MemoryStorage) -> Option<SaveData> {
    storage.get("overworld:achievements").map(|save| SaveData::from_json(save).unwrap())
}

#[unsafe(no_mangle)]
pub extern "C" fn building_without_a_clock_is_an_error() {
    assert!(matches!(Achievements::builder().build(), Err(BuildError::NoClock)));
}

#[unsafe(no_mangle)]
pub extern "C" fn pump_writes_progress_once_the_interval_has_passed() {
    let (clock, storage) = (Arc::default(), MemoryStorage::new());
    let engine = builder(&clock, storage.clone()).build().unwrap();
    engine.events().emit("step", &());
    let progress = [0, 2999, 3000].map(|now| {
        clock.store(now, Ordering::Relaxed);
        engine.pump();
        saved(&storage).map(|save| save.progress("steps"))
    });
    assert_eq!(progress, [None, None, Some(1.0)]);
}

#[unsafe(no_mangle)]
pub extern "C" fn grant_rewards_writes_an_unlock_while_the_clock_stands_still() {
    let (clock, storage) = (Arc::new(AtomicU64::new(77)), MemoryStorage::new());
    let engine = builder(&clock, storage.clone()).build().unwrap();
    engine.unlock("steps");
    engine.grant_rewards(&Effects::new(), &mut ());
    assert_eq!(saved(&storage).unwrap().unlocked_at("steps"), Some(77));
}

/// A storage that counts its writes, and fails each of them.
struct Full(Arc<AtomicUsize>);

impl Storage for Full {
    fn read(&mut self, _: &str) -> Result<Option<Vec<u8>>, StorageError> {
        Ok(None)
    }

    fn write(&mut self, _: &str, _: &[u8]) -> Result<(), StorageError> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Err(std::io::Error::other("full").into())
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn a_failed_write_is_retried_after_a_pause_and_not_each_frame() {
    let (clock, writes) = (Arc::default(), Arc::new(AtomicUsize::new(0)));
    let check_problem = |problem: &Problem| assert!(problem.to_string().ends_with("full"));
    let engine =
        builder(&clock, Full(Arc::clone(&writes))).on_error(check_problem).build().unwrap();
    engine.unlock("steps");
    let counts = [0, 0, 100, 250].map(|now| {
        clock.store(now, Ordering::Relaxed);
        engine.pump();
        writes.load(Ordering::Relaxed)
    });
    assert_eq!(counts, [1, 1, 1, 2]);
}
