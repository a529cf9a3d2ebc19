//! The store, with a state that has nothing to do with achievements.

mod awaiting;
mod rows;
mod snapshots;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use laurels::store::{Keyed, State, Store};

use crate::support::{SharedLog, panic_silently, with};

#[derive(Default)]
struct Words {
    words: Vec<&'static str>,
    clones: Arc<AtomicUsize>,
    lookups: Arc<AtomicUsize>,
}

impl Clone for Words {
    fn clone(&self) -> Self {
        self.clones.fetch_add(1, SeqCst);
        Self {
            words: self.words.clone(),
            clones: self.clones.clone(),
            lookups: self.lookups.clone(),
        }
    }
}

impl State for Words {
    type Action = &'static str;

    fn reduce(&mut self, word: &&'static str) -> bool {
        self.words.extend(Some(*word).filter(|word| !word.is_empty()));
        if *word == "panic" { panic_silently() } else { !word.is_empty() }
    }
}

impl Keyed for Words {
    type Value = usize;

    fn value(&self, id: &str) -> usize {
        self.lookups.fetch_add(1, SeqCst);
        self.words.iter().filter(|word| **word == id).count()
    }

    fn for_each_changed(&self, previous: &Self, visit: &mut dyn FnMut(&str)) {
        self.words[previous.words.len()..].iter().for_each(|word| visit(word));
    }
}

#[test]
fn dispatching_publishes_a_snapshot_only_if_something_changed() {
    let (store, calls) = (Store::new(Words::default()), SharedLog::new());
    let _watch_guard = store.subscribe(
        with!(calls => move |next, previous| calls.push((next.words.len(), previous.words.len()))),
    );
    assert!(store.dispatch("a") && !store.dispatch("") && store.dispatch_all(["b", "", "c"]));
    assert_eq!(calls.take(), [(1, 0), (3, 1)]);
    assert_eq!(
        (&store.snapshot().words[..], store.initial().words.len()),
        (&["a", "b", "c"][..], 0)
    );
}

#[test]
fn a_dispatch_clones_the_state_once_and_once_more_for_all_subscribers() {
    let store = Store::new(Words::default());
    let count_clones = || {
        (0..100).for_each(|_| _ = store.dispatch("a"));
        store.snapshot().clones.swap(0, SeqCst)
    };
    assert_eq!(count_clones(), 101, "one is the initial snapshot");
    let _subscriptions = [(); 3].map(|()| store.subscribe(|_, _| {}));
    assert_eq!(count_clones(), 200);
}

#[test]
fn a_reducer_that_allocates_ids_shows_subscribers_and_readers_the_same_state() {
    #[derive(Clone, Default)]
    struct Entities {
        ids: Vec<usize>,
        next_id: Arc<AtomicUsize>,
    }
    impl State for Entities {
        type Action = ();

        fn reduce(&mut self, (): &()) -> bool {
            self.ids.push(self.next_id.fetch_add(1, SeqCst));
            true
        }
    }
    let (store, calls) = (Store::new(Entities::default()), SharedLog::new());
    let _subscription =
        store.subscribe(with!(calls => move |next, _| calls.push(next.ids.clone())));
    let mut watcher = store.watcher();
    for count in 1..10 {
        store.dispatch(());
        let expected = Vec::from_iter(0..count);
        assert_eq!(watcher.poll().unwrap().next.ids, expected);
        assert_eq!(calls.take(), [expected]);
    }
}

#[test]
fn set_state_publishes_one_snapshot_and_may_read_the_one_before() {
    let (store, calls) = (Store::new(Words::default()), SharedLog::new());
    store.dispatch("a");
    let _subscription = store.subscribe(
        with!(calls => move |next, previous| calls.push((next.words.len(), previous.words.len()))),
    );
    store.set_state(|state| {
        state.words.push("b");
        state.words.extend(&store.snapshot().words);
    });
    assert_eq!((&store.snapshot().words[..], calls.take()), (&["a", "b", "a"][..], vec![(3, 1)]));
}

#[test]
fn a_reducer_that_panics_publishes_nothing_of_its_batch() {
    let store = Store::new(Words::default());
    store.dispatch("a");
    assert!(
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(
            || store.dispatch_all(["b", "panic"])
        ))
        .is_err()
    );
    ["c", "d", "e"].into_iter().for_each(|word| _ = store.dispatch(word));
    assert_eq!(store.snapshot().words, ["a", "c", "d", "e"]);
}

#[test]
fn a_reducer_that_returns_false_changes_nothing() {
    #[derive(Clone)]
    struct Gold(i32);
    impl State for Gold {
        type Action = i32;

        fn reduce(&mut self, cost: &i32) -> bool {
            self.0 -= cost;
            self.0 >= 0
        }
    }
    let store = Store::new(Gold(10));
    assert!(!store.dispatch(15) && store.dispatch(4));
    assert_eq!(store.snapshot().0, 6);
}

#[test]
fn a_watcher_of_one_id_is_not_even_asked_when_others_change() {
    let (store, calls) = (Store::new(Words::default()), SharedLog::new());
    let _watch_guard =
        store.watch("a", with!(calls => move |next, previous| calls.push((*next, *previous))));
    store.dispatch("a");
    let lookups = store.snapshot().lookups.load(SeqCst);
    (0..100).for_each(|_| _ = store.dispatch("b"));
    assert_eq!(store.snapshot().lookups.load(SeqCst), lookups);
    store.dispatch("a");
    assert_eq!(calls.take(), [(1, 0), (2, 1)]);
}

#[test]
fn a_subscriber_added_during_a_round_starts_from_the_state_it_joined_at() {
    let (store, calls) = (Store::new(Words::default()), SharedLog::new());
    let _adding = store.subscribe(with!(store, calls => move |next, _| {
        if next.words.len() == 1 {
            store.dispatch("b");
            store.subscribe(with!(calls => move |next, previous| calls.push((next.words.len(), previous.words.len())))).detach();
            store.dispatch("c");
        }
    }));
    store.dispatch("a");
    assert_eq!(calls.take(), [(3, 2)]);
}

#[test]
fn a_change_made_by_the_immediate_call_is_not_missed() {
    let (store, calls) = (Store::new(Words::default()), SharedLog::new());
    let _watch_guard = store.select(|state| state.words.len()).fire_immediately().subscribe(
        with!(store, calls => move |length, _| {
            calls.push(*length);
            store.dispatch(if *length == 0 { "a" } else { "" });
        }),
    );
    assert_eq!(calls.take(), [0, 1]);
}

#[test]
fn unsubscribing_releases_what_the_callback_held() {
    let (store, held) = (Store::new(Words::default()), Arc::new(()));
    for dispatches in 0..2 {
        let subscription = store.subscribe(with!(held => move |_, _| _ = &held));
        (0..dispatches).for_each(|_| _ = store.dispatch("a"));
        drop(subscription);
        assert_eq!(Arc::strong_count(&held), 1);
    }
}
