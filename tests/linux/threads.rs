//! A process that has reached its limit of threads.

use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use laurels::{Achievements, Definition, MemoryStorage, Persist, SaveData};

use crate::{run_with_shim, set_faults};

const EAGAIN: i32 = 11;
const KEY: &str = "overworld:achievements";

#[test]
fn a_failure_to_spawn_the_saver_thread_is_reported_and_pump_retries_it() {
    run_with_shim(|| {
        set_faults(&[("pthread_create", EAGAIN)]);
        // The first engine asks for a write in `unlock`, and the second one in `build`.
        let engines = [None, Some(SaveData::default())].map(|restored| {
            let (storage, (sender, problems)) = (MemoryStorage::new(), channel());
            let mut builder = Achievements::builder()
                .definitions([Definition::new("a")])
                .persist(Persist::new(storage.clone()))
                .on_error(move |problem| sender.send(problem.to_string()).unwrap());
            if let Some(save) = restored {
                builder = builder.restore(save);
            }
            let engine = builder.build().unwrap();
            assert_eq!(problems.try_recv().ok(), None, "`build` runs no callback");
            engine.unlock("a");
            let problem = problems.try_recv().expect("the hook was not called");
            assert!(problem.contains("cannot spawn a thread"), "{problem}");
            assert_eq!(storage.get(KEY), None);
            (engine, storage, problems)
        });

        set_faults(&[]);
        let start = Instant::now();
        for (engine, storage, _) in &engines {
            while storage.get(KEY).is_none() {
                assert!(start.elapsed() < Duration::from_secs(60), "the save was never written");
                engine.pump();
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    });
}
