//! The default clocks when the system's clock is stepped or the machine is suspended. It is a
//! program of its own because it replaces the C library's `clock_gettime`, which `std` calls.

#![cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]

mod error_hook;

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};

use laurels::tools::Replay;
use laurels::{Achievements, Catalog, Definition, MemoryStorage, Persist, Rule, SaveData};

const CLOCK_REALTIME: c_int = 0;
const RTLD_NEXT: isize = -1;
const HOUR: i64 = 3_600_000;

thread_local! {
    /// This thread's realtime and monotonic clocks in milliseconds, or `None` for the real ones.
    static FAKE_TIME: Cell<Option<(i64, i64)>> = const { Cell::new(None) };
}

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, symbol: *const c_char) -> *mut c_void;
}

/// # Safety
///
/// `time` must point to a writable `timespec`, which is two `i64`s on these targets.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock_id: c_int, time: *mut [i64; 2]) -> c_int {
    let Some((realtime, monotonic)) = FAKE_TIME.get() else {
        // SAFETY: the next definition of the symbol is the C library's, which has this signature.
        return unsafe {
            let symbol = dlsym(RTLD_NEXT as *mut c_void, c"clock_gettime".as_ptr());
            let original: unsafe extern "C" fn(c_int, *mut [i64; 2]) -> c_int =
                std::mem::transmute(symbol);
            original(clock_id, time)
        };
    };
    let millis = if clock_id == CLOCK_REALTIME { realtime } else { monotonic };
    // SAFETY: the caller guarantees that `time` is writable.
    unsafe { time.write([millis / 1000, millis % 1000 * 1_000_000]) };
    0
}

/// Replaces this thread's clocks until it is dropped.
struct FakeClock;

impl FakeClock {
    fn install() -> Self {
        FAKE_TIME.set(Some((500_000 * HOUR, HOUR)));
        Self
    }

    fn advance(&self, millis: i64) {
        FAKE_TIME.set(FAKE_TIME.get().map(|(real, monotonic)| (real + millis, monotonic + millis)));
    }

    /// Moves only the realtime clock, as setting the time does, or resuming from a suspension.
    fn step_realtime(&self, millis: i64) {
        FAKE_TIME.set(FAKE_TIME.get().map(|(real, monotonic)| (real + millis, monotonic)));
    }
}

impl Drop for FakeClock {
    fn drop(&mut self) {
        FAKE_TIME.set(None);
    }
}

fn compile_catalog() -> Catalog {
    let rule = Rule::event("kill").count(2).within(std::time::Duration::from_millis(500));
    Catalog::new([Definition::new("double").trigger(rule)]).unwrap()
}

fn create_builder() -> laurels::Builder {
    error_hook::create_strict_builder().catalog(&compile_catalog())
}

/// Emits a kill. Returns `true` if `"double"` is unlocked afterwards.
fn emit_kill(engine: &Achievements) -> bool {
    engine.events().emit("kill", &());
    engine.is_unlocked("double")
}

#[test]
fn a_backward_step_neither_shortens_nor_lengthens_the_time_between_events() {
    let (clock, engine) = (FakeClock::install(), create_builder().build().unwrap());
    emit_kill(&engine);
    for (elapsed, step) in [(3 * HOUR, 3 * HOUR), (3 * HOUR, 5 * HOUR), (501, HOUR)] {
        clock.advance(elapsed);
        clock.step_realtime(-step);
        assert!(!emit_kill(&engine), "{elapsed} ms apart, with a step of {step} ms");
    }
    clock.advance(499);
    clock.step_realtime(-HOUR);
    assert!(emit_kill(&engine));
}

#[test]
fn time_in_suspension_counts_before_and_after_a_backward_step() {
    let (clock, engine) = (FakeClock::install(), create_builder().build().unwrap());
    emit_kill(&engine);
    clock.step_realtime(HOUR);
    assert!(!emit_kill(&engine));
    clock.advance(1000);
    clock.step_realtime(-5 * HOUR);
    assert!(!emit_kill(&engine));
    clock.step_realtime(HOUR);
    assert!(!emit_kill(&engine));
}

#[test]
fn time_between_launches_counts_whether_or_not_the_clock_was_stepped() {
    for step in [0, 3 * HOUR] {
        for (downtime, expected) in [(300, true), (500, false), (3 * HOUR, false)] {
            let (clock, storage) = (FakeClock::install(), MemoryStorage::new());
            let persist = || Persist::new(storage.clone()).interval(std::time::Duration::MAX);
            let engine = create_builder().persist(persist()).build().unwrap();
            emit_kill(&engine);
            clock.advance(100);
            clock.step_realtime(-step);
            let export = SaveData::from_json(engine.export().to_json()).unwrap();
            drop(engine);

            clock.advance(downtime);
            for builder in [create_builder().persist(persist()), create_builder().restore(export)] {
                let is_unlocked = emit_kill(&builder.build().unwrap());
                assert_eq!(is_unlocked, expected, "step {step} ms, downtime {downtime} ms");
            }
        }
    }
}

#[test]
fn a_replay_agrees_with_a_game_whose_clock_was_stepped() {
    let (clock, engine) = (FakeClock::install(), create_builder().build().unwrap());
    let log = tempfile::NamedTempFile::new().unwrap();
    let recording = engine.record(log.reopen().unwrap());
    emit_kill(&engine);
    clock.advance(HOUR);
    clock.step_realtime(-HOUR);
    emit_kill(&engine);
    recording.finish().unwrap();

    let catalog = compile_catalog();
    let replayed = Replay::new(&catalog).run(log).unwrap();
    assert_eq!(replayed.achievements.progress("double").unwrap().current, 1.0);
    assert_eq!(engine.progress("double").unwrap().current, 1.0);
}
