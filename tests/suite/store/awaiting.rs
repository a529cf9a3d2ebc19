//! Awaiting a watcher, a selector and a reader.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use laurels::store::{State, Store};
use laurels::{Events, Snapshot, Unlocked, json};

use crate::support::*;

/// Counts its wakes, and unparks the thread that created it.
struct Task {
    thread: Thread,
    wake_count: AtomicUsize,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.wake_count.fetch_add(1, Ordering::SeqCst);
        self.thread.unpark();
    }
}

impl Task {
    fn new() -> Arc<Self> {
        Arc::new(Self { thread: thread::current(), wake_count: AtomicUsize::new(0) })
    }

    /// Polls `future` once, and then cancels it.
    fn poll_once<F: Future>(self: &Arc<Self>, future: F) -> Poll<F::Output> {
        pin!(future).poll(&mut Context::from_waker(&Waker::from(Arc::clone(self))))
    }

    fn take_wake_count(&self) -> usize {
        self.wake_count.swap(0, Ordering::SeqCst)
    }
}

/// Polls `future` only when it is woken, so that a lost wake-up fails the test.
fn block_on<F: Future>(future: F) -> F::Output {
    let (task, mut future) = (Task::new(), pin!(future));
    loop {
        if let Poll::Ready(output) = task.poll_once(future.as_mut()) {
            return output;
        }
        let start = Instant::now();
        while task.take_wake_count() == 0 {
            assert!(start.elapsed() < Duration::from_mins(2), "the task was never woken");
            thread::park_timeout(Duration::from_secs(1));
        }
    }
}

#[test]
fn a_task_on_another_thread_sees_the_last_of_a_million_changes() {
    let engine = create_engine(define_counters(&["a"], 1_000_001));
    let mut watcher = engine.store().watcher();
    let mut selector = engine.store().select(|s| s.progress("a").unwrap().current).watcher();
    thread::scope(|scope| {
        // Neither task can end by the engine's disposal, so each needs the last wake-up.
        scope.spawn(move || {
            block_on(async {
                let mut last = 0.0;
                while last < 1e6 {
                    let change = watcher.changed().await.unwrap();
                    assert_eq!(change.previous.progress("a").unwrap().current, last);
                    last = change.next.progress("a").unwrap().current;
                }
            });
        });
        scope.spawn(move || block_on(async { while selector.changed().await != Some(&1e6) {} }));
        for _ in 0..2 {
            scope.spawn(|| (0..500_000).for_each(|_| engine.play(&["a"])));
        }
    });
    assert_eq!(engine.get_current("a"), 1e6);
}

#[test]
fn a_reader_on_another_thread_misses_no_unlock_and_ends_with_the_engine() {
    let engine =
        create_engine(json!([{ "id": "a", "repeat": "always", "trigger": { "event": "a" } }]));
    let mut unlocks = engine.events().reader::<Unlocked>();
    let task = thread::spawn(move || {
        block_on(async {
            let mut times = Vec::new();
            while let Some(unlocked) = unlocks.recv().await {
                times.push(unlocked.times());
            }
            times
        })
    });
    (0..5000).for_each(|_| engine.play(&["a"]));
    drop(engine);
    assert_eq!(task.join().unwrap(), Vec::from_iter(1..=5000));
}

#[test]
fn a_cancelled_wait_loses_nothing_and_leaves_one_waker() {
    let (engine, task) = (create_engine(define_counters(&["a", "b"], 1)), Task::new());
    let mut watcher = engine.store().watcher();
    let mut selector = engine.store().select(Snapshot::unlocked_count).watcher();
    let mut reader = engine.events().reader::<Unlocked>();
    for _ in 0..100 {
        assert!(task.poll_once(watcher.changed()).is_pending());
        assert!(task.poll_once(selector.changed()).is_pending());
        assert!(task.poll_once(reader.recv()).is_pending());
    }
    assert_eq!((Arc::strong_count(&task), task.take_wake_count()), (4, 0));
    engine.play(&["a", "b"]);
    assert_eq!(task.take_wake_count(), 3);
    assert_eq!(block_on(watcher.changed()).unwrap().previous.unlocked_count(), 0);
    assert_eq!(block_on(selector.changed()), Some(&2));
    assert_eq!([(); 2].map(|()| block_on(reader.recv()).unwrap().achievement_id), ["a", "b"]);

    assert!(task.poll_once(watcher.changed()).is_pending());
    assert!(task.poll_once(reader.recv()).is_pending());
    drop((watcher, reader));
    assert_eq!(Arc::strong_count(&task), 1);
}

#[test]
fn a_selector_waits_through_other_changes_and_can_begin_with_its_value() {
    let (engine, task) = (create_engine(define_counters(&["a"], 2)), Task::new());
    let mut count = engine.store().select(Snapshot::unlocked_count).fire_immediately().watcher();
    assert_eq!(task.poll_once(count.changed()), Poll::Ready(Some(&0)));
    engine.play(&["a"]);
    assert_eq!(task.poll_once(count.changed()), Poll::Pending);
    engine.play(&["a"]);
    assert_eq!(count.poll(), Some(&1));
    assert_eq!((count.poll().copied(), *count.seen()), (None, 1));
}

#[test]
fn waiting_ends_after_the_last_change_even_if_a_callback_disposes_the_engine() {
    let (engine, task) = (
        create_engine(json!([{ "id": "a" }, { "id": "all", "trigger": { "unlocked": ["a"] } }])),
        Task::new(),
    );
    let (mut watcher, mut reader) =
        (engine.store().watcher(), engine.events().reader::<Unlocked>());
    let (weak, mut early_reader) = (engine.downgrade(), engine.events().reader::<Unlocked>());
    let polls = SharedLog::new();
    let _disposer = engine.on_unlock(with!(polls => move |_| {
        weak.upgrade().unwrap().dispose().unwrap();
        polls.push(Task::new().poll_once(early_reader.recv()).map(|event| event.is_some()));
    }));
    assert!(task.poll_once(reader.recv()).is_pending());
    engine.unlock("a");
    assert_eq!(polls.take(), [Poll::Pending, Poll::Ready(true)]);
    assert_eq!([(); 3].map(|()| block_on(reader.recv()).is_some()), [true, true, false]);
    assert_eq!([(); 2].map(|()| block_on(watcher.changed()).is_some()), [true, false]);
}

#[test]
fn a_reader_of_a_shared_bus_ends_with_its_last_engine() {
    let (bus, task) = (Events::new(), Task::new());
    let mut reader = bus.reader::<Unlocked>();
    assert!(task.poll_once(reader.recv()).is_pending(), "the bus has had no engine");
    let [first, second] = [(); 2].map(|()| create_builder(json!([])).events(&bus).build().unwrap());
    drop(first);
    assert!(task.poll_once(reader.recv()).is_pending());
    drop(second);
    assert_eq!((task.take_wake_count(), task.poll_once(reader.recv())), (1, Poll::Ready(None)));
    let _third = create_builder(json!([])).events(&bus).build().unwrap();
    assert!(task.poll_once(reader.recv()).is_pending());
}

#[test]
fn a_watcher_of_a_plain_store_ends_with_its_last_clone() {
    #[derive(Clone)]
    struct Empty;
    impl State for Empty {
        type Action = ();
        fn reduce(&mut self, (): &()) -> bool {
            true
        }
    }
    let (store, task) = (Store::new(Empty), Task::new());
    let mut watcher = store.watcher();
    drop(store.clone());
    assert!(task.poll_once(watcher.changed()).is_pending());
    drop(store);
    assert_eq!(task.take_wake_count(), 1);
    assert!(block_on(watcher.changed()).is_none());
}
