//! The background threads that write the saves of all engines.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, RwLock};
use std::time::Duration;

use laurels::{MemoryStorage, Persist, Storage, StorageError};

use crate::support::*;

/// A storage whose writes block while the test holds `gate`.
#[derive(Clone, Default)]
struct BlockingStorage {
    gate: Arc<RwLock<()>>,
    writes: Arc<AtomicUsize>,
}

impl Storage for BlockingStorage {
    fn read(&mut self, _: &str) -> Result<Option<Vec<u8>>, StorageError> {
        Ok(None)
    }

    fn write(&mut self, _: &str, _: &[u8]) -> Result<(), StorageError> {
        self.writes.fetch_add(1, Ordering::SeqCst);
        drop(self.gate.read());
        Ok(())
    }
}

fn create_persistent_engine(storage: impl Storage) -> laurels::Achievements {
    let persist = Persist::new(storage).interval(Duration::ZERO);
    create_builder(define_counters(&["a"], 2)).persist(persist).build().unwrap()
}

#[test]
fn any_number_of_storages_that_hang_do_not_stop_another_engine_from_saving() {
    let hanging = BlockingStorage::default();
    let stuck = Vec::from_iter((0..20).map(|_| create_persistent_engine(hanging.clone())));
    let _closed = hanging.gate.write().unwrap();
    for engine in &stuck {
        engine.play(&["a"]);
    }
    wait_until(|| hanging.writes.load(Ordering::SeqCst) == stuck.len());
    // Each of these starts a second save, which waits behind the one that hangs.
    for engine in &stuck {
        engine.play(&["a"]);
    }

    let storage = MemoryStorage::new();
    let healthy = create_persistent_engine(storage.clone());
    healthy.unlock("a");
    wait_until(|| storage.get("overworld:achievements").is_some());
}
