//! The autosave schedule, and the timer that runs saves, with one backend per platform.

use std::time::Duration;

use crate::reducer::SavePriority;
use crate::time::compute_backoff;

pub(crate) use backend::{run_due_jobs, run_later};

/// Long enough for an unlock and its rewards to share a write.
const IMMEDIATE_SAVE_DELAY: Duration = Duration::from_millis(10);
const INITIAL_RETRY_DELAY: Duration = Duration::from_millis(250);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(30);

/// The priority of the unsaved changes, and their timer. The store's lock guards it.
pub(crate) struct Schedule {
    /// The maximum delay of a deferred save.
    interval: Duration,
    priority: SavePriority,
    timer_id: u32,
    failure_count: u32,
}

impl Schedule {
    pub fn new(interval: Duration) -> Self {
        Self { interval, priority: SavePriority::None, timer_id: 0, failure_count: 0 }
    }

    /// Returns the id of the latest timer. Earlier timers do nothing when they fire.
    pub fn get_timer_id(&self) -> u32 {
        self.timer_id
    }

    /// Records a change. Returns the delay of a new timer if `priority` exceeds the pending one.
    #[inline]
    pub fn raise_priority(&mut self, priority: SavePriority) -> Option<Duration> {
        if priority <= self.priority {
            return None;
        }
        (self.priority, self.timer_id) = (priority, self.timer_id.wrapping_add(1));
        let is_immediate = priority == SavePriority::Immediate;
        Some(if is_immediate { IMMEDIATE_SAVE_DELAY.min(self.interval) } else { self.interval })
    }

    /// Clears the pending priority. Returns `true` if there are unsaved changes.
    pub fn begin_save(&mut self) -> bool {
        std::mem::take(&mut self.priority) != SavePriority::None
    }

    /// Records the result of a save. Returns the retry delay if it failed.
    pub fn finish_save(&mut self, succeeded: bool) -> Option<Duration> {
        if succeeded {
            self.failure_count = 0;
            return None;
        }
        self.failure_count = self.failure_count.saturating_add(1);
        // This is the highest priority, so further changes cannot shorten the backoff.
        (self.priority, self.timer_id) = (SavePriority::Immediate, self.timer_id.wrapping_add(1));
        Some(compute_backoff(self.failure_count, INITIAL_RETRY_DELAY, MAX_RETRY_DELAY))
    }
}

/// A thread pool that all engines share.
#[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
mod backend {
    use std::collections::BTreeMap;
    use std::io;
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
    use std::time::{Duration, Instant};

    use crate::util::Reporter;
    use crate::util::lock;

    /// The maximum number of concurrent jobs, excluding stalled ones.
    const MAX_ACTIVE_JOBS: usize = 8;
    /// A job that has run this long is stalled, and no longer counts towards `MAX_ACTIVE_JOBS`. So
    /// blocked storages cannot starve the others, and threads are spawned at a bounded rate.
    const STALL_TIMEOUT: Duration = Duration::from_millis(100);
    /// The time after which an idle thread exits.
    const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

    type Job = Box<dyn FnOnce() + Send>;

    struct TimerPool {
        /// The jobs that have not started, by due time and id.
        queue: BTreeMap<(Instant, u64), Job>,
        /// The start time and id of each running job that has not stalled, oldest first.
        active: Vec<(Instant, u64)>,
        job_id: u64,
        /// The number of threads that are not running a job.
        idle_thread_count: usize,
    }

    static POOL: Mutex<TimerPool> = Mutex::new(TimerPool {
        queue: BTreeMap::new(),
        active: Vec::new(),
        job_id: 0,
        idle_thread_count: 0,
    });
    static WAKEUP: Condvar = Condvar::new();
    /// Whether the last attempt to spawn a thread failed. It is written under the lock of `POOL`.
    static HAS_SPAWN_FAILED: AtomicBool = AtomicBool::new(false);

    /// Queues `job` to run after `delay`. If no thread can be spawned, it fails but stays queued.
    pub fn run_later(delay: Duration, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        // A `delay` that overflows `Instant` never expires.
        let Some(due) = Instant::now().checked_add(delay) else { return Ok(()) };
        let mut pool = lock(&POOL);
        pool.job_id += 1;
        let key = (due, pool.job_id);
        pool.queue.insert(key, Box::new(job));
        let is_next = pool.queue.first_key_value().is_some_and(|(first, _)| *first == key);
        if is_next || pool.idle_thread_count == 0 {
            pool.wake_worker()?;
        }
        Ok(())
    }

    /// Retries a failed spawn, and nothing else: the threads run each job when it is due.
    #[inline]
    pub fn run_due_jobs(_clock: &dyn Fn() -> u64) {
        if HAS_SPAWN_FAILED.load(Ordering::Relaxed) {
            // `run_later` has returned this error to each engine that is waiting for a thread.
            _ = lock(&POOL).wake_worker();
        }
    }

    impl TimerPool {
        /// Wakes an idle thread to wait for the next job, spawning one if there is none.
        fn wake_worker(&mut self) -> io::Result<()> {
            if self.idle_thread_count == 0 {
                let thread = std::thread::Builder::new().name("laurels-saver".to_owned());
                let spawned = thread.spawn(|| run_worker(lock(&POOL)));
                spawned.inspect_err(|_| HAS_SPAWN_FAILED.store(true, Ordering::Relaxed))?;
                self.idle_thread_count += 1;
            }
            HAS_SPAWN_FAILED.store(false, Ordering::Relaxed);
            WAKEUP.notify_one();
            Ok(())
        }

        /// Returns the time until the next job is due and may start, or `None` if `queue` is empty.
        fn get_next_delay(&mut self, now: Instant) -> Option<Duration> {
            self.active.retain(|(started, _)| now < *started + STALL_TIMEOUT);
            let (&(due, _), _) = self.queue.first_key_value()?;
            let start = match self.active.first() {
                Some(&(oldest, _)) if self.active.len() >= MAX_ACTIVE_JOBS => {
                    due.max(oldest + STALL_TIMEOUT)
                }
                _ => due,
            };
            Some(start.saturating_duration_since(now))
        }
    }

    fn run_worker(mut pool: MutexGuard<'static, TimerPool>) {
        let mut idle_since = Instant::now();
        loop {
            let now = Instant::now();
            let next = pool.get_next_delay(now);
            if next == Some(Duration::ZERO)
                && let Some(((_, job_id), job)) = pool.queue.pop_first()
            {
                pool.active.push((now, job_id));
                pool.idle_thread_count -= 1;
                if !pool.queue.is_empty() {
                    // If this fails, this thread takes the next job once it has finished this one.
                    _ = pool.wake_worker();
                }
                drop(pool);
                // A job reports its own panics. This only keeps the pool's counts right if that
                // fails.
                Reporter::default().run_guarded("a background save", job);
                pool = lock(&POOL);
                pool.active.retain(|(_, active)| *active != job_id);
                pool.idle_thread_count += 1;
                idle_since = Instant::now();
                continue;
            }
            // One thread stays for as long as a job is waiting.
            if now - idle_since >= IDLE_TIMEOUT && (next.is_none() || pool.idle_thread_count > 1) {
                pool.idle_thread_count -= 1;
                // This thread may have been the one waiting for the next job's deadline.
                WAKEUP.notify_one();
                return;
            }
            let timeout = next.unwrap_or(IDLE_TIMEOUT).min(IDLE_TIMEOUT);
            pool = WAKEUP.wait_timeout(pool, timeout).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

/// JavaScript's event loop, where there are no threads.
#[cfg(all(target_family = "wasm", target_os = "unknown", feature = "js"))]
mod backend {
    use std::io;
    use std::time::Duration;

    use wasm_bindgen::prelude::{Closure, JsValue, wasm_bindgen};

    #[wasm_bindgen]
    extern "C" {
        #[wasm_bindgen(js_name = setTimeout)]
        fn set_timeout(job: &JsValue, milliseconds: i32) -> JsValue;
    }

    pub fn run_later(delay: Duration, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        // `setTimeout` would wrap a longer delay around, and fire at once.
        if let Ok(milliseconds) = delay.as_millis().try_into() {
            set_timeout(&Closure::once_into_js(job), milliseconds);
        }
        Ok(())
    }

    /// Does nothing, since the event loop runs each job when it is due.
    #[inline]
    pub fn run_due_jobs(_clock: &dyn Fn() -> u64) {}
}

/// A queue that the game polls, where there are neither threads nor timers.
#[cfg(all(target_family = "wasm", target_os = "unknown", not(feature = "js")))]
mod backend {
    use std::io;
    use std::sync::Mutex;
    use std::time::Duration;

    use crate::util::lock;

    /// A delay shorter than a frame expires at the next poll, so that an unlock is written even
    /// while the game's clock is paused.
    const FRAME_MS: u64 = 16;

    struct QueuedJob {
        job: Box<dyn FnOnce() + Send>,
        delay_ms: u64,
        /// The clock's reading at the first poll that saw the job.
        start_ms: Option<u64>,
    }

    static QUEUE: Mutex<Vec<QueuedJob>> = Mutex::new(Vec::new());

    pub fn run_later(delay: Duration, job: impl FnOnce() + Send + 'static) -> io::Result<()> {
        // A `delay` that overflows `u64` milliseconds never expires.
        if let Ok(delay_ms) = delay.as_millis().try_into() {
            lock(&QUEUE).push(QueuedJob { job: Box::new(job), delay_ms, start_ms: None });
        }
        Ok(())
    }

    /// Runs the jobs whose delay has passed on `clock`, which gives milliseconds.
    ///
    /// A jump of the clock in either direction counts as time passing, so a clock that restarts
    /// makes a save early rather than late.
    pub fn run_due_jobs(clock: &dyn Fn() -> u64) {
        if lock(&QUEUE).is_empty() {
            return;
        }
        let now = clock();
        let is_due = |queued: &mut QueuedJob| {
            let start_ms = *queued.start_ms.get_or_insert(now);
            queued.delay_ms < FRAME_MS || now.abs_diff(start_ms) >= queued.delay_ms
        };
        // The lock is released before the jobs run, since a job may schedule another.
        let due = Vec::from_iter(lock(&QUEUE).extract_if(.., is_due));
        for queued in due {
            (queued.job)();
        }
    }
}
