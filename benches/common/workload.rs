//! Twenty event names. Each achievement filters on a text of its own, and each event advances one.

use std::hint::black_box;

use laurels::{Achievements, BY_VARIANT, Builder, Definition, Event, Rule};
use serde::Serialize;

/// More than any run emits, so that nothing unlocks and every event does the same work.
pub const NEVER: f64 = 1e15;

#[derive(Clone, Copy, Serialize)]
pub struct Item {
    pub id: &'static str,
    pub amount: u32,
}

macro_rules! game_events {
    ($($name:ident)+) => {
        #[derive(Clone, Copy, Serialize)]
        pub enum GameEvent { $($name(Item)),+ }
        const KINDS: [(&str, fn(Item) -> GameEvent); 20] =
            [$((stringify!($name), GameEvent::$name)),+];
    };
}

game_events!(Killed Crafted Mined Built Looted Sold Bought Eaten Fished Cooked Planted Harvested
    Tamed Visited Opened Read Learned Equipped Repaired Traded);

impl Event for GameEvent {
    const NAME: &str = BY_VARIANT;
}

/// One achievement, and the event that advances it.
#[derive(Clone, Copy)]
pub struct Subject {
    pub achievement: &'static str,
    pub name: &'static str,
    pub item: &'static str,
    pub event: GameEvent,
}

pub fn subjects(count: usize) -> Vec<Subject> {
    let subject = |number: usize| {
        let (name, wrap) = KINDS[number % KINDS.len()];
        let (achievement, item): (&str, &str) =
            (format!("achievement-{number}").leak(), format!("item-{number}").leak());
        Subject { achievement, name, item, event: wrap(Item { id: item, amount: 1 }) }
    };
    (0..count).map(subject).collect()
}

pub fn definitions(subjects: &[Subject], count: f64) -> Vec<Definition> {
    let define = |s: &Subject| {
        Definition::new(s.achievement)
            .trigger(Rule::event(s.name).filter("id", s.item).count(count))
    };
    subjects.iter().map(define).collect()
}

/// A seeded random walk over `items`, long enough to reach most and to defeat the branch predictor.
pub fn shuffled<T: Copy>(items: &[T]) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(7);
    (0..items.len().next_multiple_of(1000).max(10_000) * 2)
        .map(|_| items[random.usize(..items.len())])
        .collect()
}

pub fn events(subjects: &[Subject]) -> Vec<GameEvent> {
    shuffled(&Vec::from_iter(subjects.iter().map(|subject| subject.event)))
}

/// Builds the engine, and gives it one subscriber.
pub fn subscribed(builder: Builder) -> Achievements {
    let engine = builder.build().expect("the benchmark's definitions are valid");
    engine.store().subscribe(|next, previous| _ = black_box((next, previous))).detach();
    engine
}

pub fn engine(subjects: &[Subject]) -> Achievements {
    subscribed(Achievements::builder().definitions(definitions(subjects, NEVER)))
}

/// Sends all the events, `frame` at a time. A frame of 1 is no batch.
pub fn send_all<E: Event>(engine: &Achievements, events: &[E], frame: usize) -> usize {
    let bus = engine.events();
    if frame == 1 {
        for event in events {
            bus.send(event);
        }
    } else {
        for frame in events.chunks(frame) {
            bus.batch(|batch| {
                for event in frame {
                    batch.send(event);
                }
            });
        }
    }
    events.len()
}
