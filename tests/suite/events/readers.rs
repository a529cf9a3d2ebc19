//! Per-frame event readers.

use laurels::{Events, Reader, Unlocked, json, limits};

use super::bus::{Game, Moved};
use crate::support::*;

fn emit_moves(events: &Events, distances: std::ops::Range<u32>) {
    distances.for_each(|distance| events.send(&Moved { distance: distance as f32 }));
}

fn read_distances(reader: &mut Reader<Moved>) -> Vec<u32> {
    reader.read().map(|moved| moved.distance as u32).collect()
}

#[test]
fn each_reader_sees_each_later_event_once() {
    let events = Events::new();
    let mut early = events.reader();
    emit_moves(&events, 0..2);
    let mut late = events.reader();
    events.emit("player:moved", &json!({ "distance": 2 }));
    assert_eq!((read_distances(&mut early), read_distances(&mut early)), (vec![0, 1, 2], vec![]));
    events.batch(|frame| frame.send(&Moved { distance: 3.0 }));
    assert_eq!((read_distances(&mut early), read_distances(&mut late)), (vec![3], vec![2, 3]));
    drop((early, late));
    assert_eq!(events.listener_count("player:moved"), 0);
}

#[test]
fn what_is_not_taken_or_is_emitted_during_a_read_waits_for_the_next_read() {
    let events = Events::new();
    let mut reader = events.reader();
    emit_moves(&events, 0..3);
    assert_eq!(
        reader.read().inspect(|_| emit_moves(&events, 3..4)).next(),
        Some(Moved { distance: 0.0 })
    );
    assert_eq!(read_distances(&mut reader), [1, 2, 3]);
}

#[test]
fn a_merged_reader_keeps_the_order_of_emission_with_causes_before_unlocks() {
    let engine = create_engine(define_single(json!({ "event": "Started" })));
    let mut reader = Reader::new(engine.events())
        .with(|unlocked: Unlocked| unlocked.title().to_owned())
        .with(|game: Game| format!("{game:?}"))
        .with(|moved: Moved| moved.distance.to_string());
    emit_moves(engine.events(), 1..2);
    engine.events().send(&Game::Started);
    emit_moves(engine.events(), 2..3);
    assert_eq!(Vec::from_iter(reader.read()), ["1", "Started", "a", "2"]);
}

#[test]
fn a_cause_comes_before_its_unlock_whichever_thread_announces_it() {
    let ids = Vec::from_iter((0..400).map(|n| json!({ "id": n.to_string(), "trigger": { "event": "player:moved", "filter": { "distance": n } } })));
    let engine = create_engine(json!(ids));
    let mut reader = Reader::new(engine.events())
        .with(|moved: Moved| (moved.distance as usize, 1))
        .with(|unlocked: Unlocked| (unlocked.achievement_id.parse().unwrap(), 2));
    let events = engine.events();
    std::thread::scope(|scope| {
        (0..4).for_each(|n| _ = scope.spawn(move || emit_moves(events, n * 100..n * 100 + 100)))
    });
    engine.pump();
    let mut stage = [0; 400];
    reader.read().for_each(|(number, step)| {
        assert_eq!(std::mem::replace(&mut stage[number], step), step - 1)
    });
    assert_eq!(stage, [2; 400]);
}

#[test]
fn a_reader_that_is_never_drained_keeps_the_newest_and_counts_the_rest() {
    let (engine, problems) =
        crate::support::build_with_problem_log(laurels::Achievements::builder());
    let events = engine.events().clone();
    let (mut small, mut usual) = (events.reader().capacity(2), events.reader());
    let sent = limits::READER_EVENTS as u32 + 5;
    emit_moves(&events, 0..sent);
    assert_eq!(
        (small.missed(), read_distances(&mut small)),
        (u64::from(sent) - 2, vec![sent - 2, sent - 1])
    );
    assert_eq!((usual.missed(), read_distances(&mut usual)), (5, Vec::from_iter(5..sent)));
    // Only the reader with the default capacity is reported.
    crate::support::assert_problems(&problems, &["is full"]);
}
