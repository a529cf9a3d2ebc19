//! The copies of an engine's snapshot that readers and subscribers get.

use std::collections::VecDeque;

use laurels::{Achievements, Snapshot, json};

use crate::support::generate::{iterate_seeds, pick};
use crate::support::generate_language::{apply_random_patch, generate_event, generate_file};
use crate::support::{
    Clock, EngineExt, SharedLog, create_engine, define_counters, parse_definitions, with,
};

/// Returns all that a UI can read from `snapshot`.
fn describe(snapshot: &Snapshot) -> String {
    let stats = Vec::from_iter(snapshot.stats().map(|stat| (stat.value, stat.keys())));
    let (groups, reasons) = (Vec::from_iter(snapshot.groups()), snapshot.disqualification());
    let (ids, totals) = (snapshot.unlocked_ids(), snapshot.totals());
    format!(
        "{snapshot:?} {stats:?} {groups:?} {reasons:?} {ids:?} {totals:?} {}",
        snapshot.is_suspended()
    )
}

/// A copy that is never reused is a plain clone of the reducer's state, so it is the reference.
#[test]
fn a_refreshed_copy_equals_a_new_clone_however_far_it_lagged() {
    let mut comparison_count = 0;
    for (seed, mut random) in iterate_seeds(12) {
        let (mut file, clock) = (generate_file(&mut random), Clock::default());
        let engines = [(); 2].map(|()| {
            let builder = Achievements::builder().definitions(parse_definitions(file.clone()));
            builder.clock(clock.reader()).on_error(|_| {}).build().unwrap()
        });
        let [refreshed, cloned] = &engines;
        let notified = SharedLog::new();
        let _subscription = refreshed
            .store()
            .subscribe(with!(notified => move |next, _| notified.push(describe(next))));
        let (mut held, mut retained) = (VecDeque::new(), Vec::new());
        for step in 0..150 {
            clock.set(step * 3_600_000);
            let id = pick(&mut random, cloned.definitions().as_slice()).id.clone();
            let length = pick(&mut random, &[1, 1, 2, 40]);
            let events = Vec::from_iter((0..length).map(|_| generate_event(&mut random)));
            let choice = random.u8(..40);
            if choice < 2 {
                apply_random_patch(&mut random, &mut file);
            }
            for engine in &engines {
                match choice {
                    0 | 1 => engine.replace_achievements(parse_definitions(file.clone())).unwrap(),
                    2 => engine.reset(&id),
                    3 => _ = engine.unlock(&id),
                    4 => engine.disqualify("cheats"),
                    5..9 => engine.requalify(),
                    9 => engine.import(engine.export()).unwrap(),
                    _ => engine.events().batch(|batch| {
                        events.iter().for_each(|(name, payload)| batch.emit(name, payload));
                    }),
                }
            }
            retained.push(cloned.snapshot());
            let expected = describe(&retained[retained.len() - 1]);
            if let Some(last) = notified.take().pop() {
                assert_eq!(last, expected, "a subscriber, seed {seed}, step {step}");
                comparison_count += 1;
            }
            if random.bool() {
                assert_eq!(describe(&refreshed.snapshot()), expected, "seed {seed}, step {step}");
                held.push_back((refreshed.snapshot(), expected));
            }
            while held.len() > random.usize(..4) {
                let (snapshot, expected) = held.pop_front().unwrap();
                assert_eq!(describe(&snapshot), expected, "a held snapshot, seed {seed}");
            }
        }
    }
    assert!(comparison_count > 500, "only {comparison_count} steps changed anything");
}

#[test]
fn clone_from_takes_any_snapshot_older_newer_or_of_another_engine() {
    let engines = [(); 2].map(|()| create_engine(define_counters(&["a", "b"], 3)));
    let mut snapshots = Vec::new();
    for (index, name) in [(0, "a"), (0, "b"), (1, "b"), (0, "a"), (0, "a"), (1, "b")] {
        engines[index].play(&[name]);
        snapshots.push(engines[index].snapshot());
    }
    for start in &snapshots {
        for source in &snapshots {
            let mut copy = Snapshot::clone(start);
            copy.clone_from(source);
            assert_eq!(describe(&copy), describe(source));
        }
    }
}

#[test]
fn suspension_is_in_the_snapshot_and_survives_new_definitions() {
    let (engine, calls) = (create_engine(json!([])), SharedLog::new());
    let _subscription =
        engine.store().subscribe(with!(calls => move |next, _| calls.push(next.is_suspended())));
    engine.suspend();
    engine.suspend();
    engine.replace_achievements(parse_definitions(define_counters(&["a"], 3))).unwrap();
    assert!(engine.snapshot().is_suspended());
    engine.resume();
    assert_eq!(calls.take(), [true, true, false]);
}

#[test]
fn a_subscriber_that_suspends_and_resumes_is_not_called_again() {
    let (engine, calls) = (create_engine(define_counters(&["a"], 3)), SharedLog::new());
    let _subscription = engine.store().subscribe(with!(engine, calls => move |_, _| {
        engine.suspend();
        engine.play(&["a"]);
        calls.push(engine.snapshot().is_suspended());
        engine.resume();
    }));
    engine.play(&["a"]);
    assert_eq!((calls.take(), engine.get_current("a")), (vec![true], 1.0));
    assert!(!engine.snapshot().is_suspended());
}
