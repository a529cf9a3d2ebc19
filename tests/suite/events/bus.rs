//! The bus and typed events.

use laurels::{BY_VARIANT, Event, Events, json};
use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moved {
    pub distance: f32,
}

impl Event for Moved {
    const NAME: &str = "player:moved";
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Game {
    #[serde(rename = "enemy:killed")]
    Killed {
        kind: String,
    },
    Walked(Moved),
    Started,
}

impl Event for Game {
    const NAME: &str = BY_VARIANT;
}

#[test]
fn typed_events_trigger_json_definitions() {
    let engine = create_engine(json!([
        { "id": "struct", "trigger": { "event": "player:moved", "amountFrom": "distance", "count": 9 } },
        { "id": "fields", "trigger": { "event": "enemy:killed", "filter": { "kind": "bat" }, "count": 9 } },
        { "id": "newtype", "trigger": { "event": "Walked", "amountFrom": "distance", "count": 9 } },
        { "id": "unit", "trigger": { "event": "Started", "count": 9 } },
    ]));
    engine.events().send(&Moved { distance: 2.5 });
    let killed = |kind: &str| Game::Killed { kind: kind.to_owned() };
    for event in
        [killed("bat"), killed("rat"), Game::Walked(Moved { distance: 3.0 }), Game::Started]
    {
        engine.events().send(&event);
    }
    assert_eq!(
        ["struct", "fields", "newtype", "unit"].map(|id| engine.get_current(id)),
        [2.5, 1.0, 3.0, 1.0]
    );
}

#[test]
fn named_and_typed_events_reach_each_others_listeners() {
    let (events, typed, named) = (Events::new(), SharedLog::new(), SharedLog::new());
    let _typed = events.on(with!(typed => move |event: &Game| typed.push(event.clone())));
    let _any =
        events.on_any(with!(named => move |name, payload| named.push(format!("{name} {payload}"))));
    events.emit("enemy:killed", &json!({ "kind": "bat" }));
    events.emit("Started", &json!({}));
    events.send(&Game::Walked(Moved { distance: 1.5 }));
    events.send(&Game::Started);
    assert_eq!(
        typed.take(),
        [
            Game::Killed { kind: "bat".into() },
            Game::Started,
            Game::Walked(Moved { distance: 1.5 }),
            Game::Started
        ]
    );
    assert_eq!(
        named.take(),
        [
            r#"enemy:killed {"kind":"bat"}"#,
            "Started {}",
            r#"Walked {"distance":1.5}"#,
            "Started null"
        ]
    );
}

#[test]
fn a_payload_that_does_not_fit_a_typed_listener_is_reported() {
    #[derive(Serialize)]
    #[serde(tag = "type")]
    enum Tagged {
        One,
    }
    impl Event for Tagged {
        const NAME: &str = BY_VARIANT;
    }
    let (engine, problems) = build_with_problem_log(create_builder(json!([])));
    let _subscription_guard = engine.events().on(|_: &Moved| panic!("it cannot have been read"));
    engine.emit("player:moved", json!({ "distance": "far" }));
    engine.events().send(&Tagged::One);
    let problems = problems.take();
    assert_mentions(&problems[0], &["player:moved", "far"]);
    assert_mentions(&problems[1], &["Tagged", "give it a `NAME`"]);
}

#[test]
fn listeners_run_in_order_and_can_be_counted_and_removed() {
    let (events, received) = (Events::new(), SharedLog::new());
    let listen =
        |name| events.on_named("player:moved", with!(received => move |_| received.push(name)));
    let (gone, _first) = (listen("gone"), listen("first"));
    drop(gone);
    let _second = listen("second");
    let _once = events.once(with!(received, events => move |_: &Moved| {
        received.push("once");
        events.send(&Moved { distance: 0.0 });
    }));
    drop(events.once_named("player:moved", |_| panic!("it was dropped")));
    assert_eq!((events.listener_count("player:moved"), events.listener_count("other")), (3, 0));
    events.send(&Moved { distance: 1.0 });
    assert_eq!(received.take(), ["first", "second", "once", "first", "second"]);
    assert_eq!(events.listener_count("player:moved"), 2);
}

#[test]
fn every_listener_receives_a_cause_before_its_unlock_even_if_one_emits() {
    let (engine, received) = (create_engine(define_counters(&["a", "b"], 1)), SharedLog::new());
    let _emitting = engine.events().on_named(
        "a",
        with!(engine, received => move |_| {
            received.push(format!("unlocked: {}", engine.is_unlocked("a")));
            engine.play(&["b"]);
        }),
    );
    let _any =
        engine.events().on_any(with!(received => move |name, _| received.push(name.to_owned())));
    engine.play(&["a"]);
    assert_eq!(
        received.take(),
        ["unlocked: true", "b", "a", "achievement:unlocked", "achievement:unlocked"]
    );
}

#[test]
fn engines_share_a_bus_only_when_asked_and_each_toasts_its_own_unlocks() {
    let on_global = |id| {
        create_builder(json!([{ "id": id, "trigger": { "event": "global" } }]))
            .events(Events::global())
            .build()
            .unwrap()
    };
    let (one, two, apart) =
        (on_global("one"), on_global("two"), create_engine(define_counters(&["global"], 1)));
    let (toasts, _subscription_guard) = record_announcements(&one);
    Events::global().emit("global", &());
    assert!(two.is_unlocked("two") && !apart.is_unlocked("global"));
    assert_eq!(toasts.take(), ["one"]);
}

#[test]
fn a_type_that_borrows_can_be_sent() {
    #[derive(serde::Serialize)]
    struct Kill<'a> {
        kind: &'a str,
    }
    impl laurels::BorrowedEvent for Kill<'_> {
        const NAME: &'static str = "kill";
    }
    let engine = create_engine(define_single(
        json!({ "event": "kill", "filter": { "kind": "rat" }, "count": 9 }),
    ));
    let kind = String::from("rat");
    engine.events().send_borrowed(&Kill { kind: &kind });
    engine.events().batch(|frame| frame.send_borrowed(&Kill { kind: &kind }));
    engine.events().send_borrowed(&Kill { kind: &kind[1..] });
    assert_eq!(engine.get_current("a"), 2.0);
}

#[test]
fn a_batch_that_panics_counts_nothing() {
    let engine = create_engine(define_counters(&["a"], 9));
    let batch = || {
        engine.events().batch(|frame| {
            frame.emit("a", &());
            panic_silently()
        })
    };
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(batch)).is_err());
    engine.play(&["a"]);
    assert_eq!(engine.get_current("a"), 1.0);
}

#[test]
fn typed_events_find_their_own_rules_also_those_that_are_registered_after_they_were_first_sent() {
    /// Every name is a prefix of the same text, so they all begin at one address.
    const NAMES: &str = "door:opened";
    #[derive(serde::Serialize)]
    struct Prefix<const LENGTH: usize>;
    impl<const LENGTH: usize> laurels::Event for Prefix<LENGTH> {
        const NAME: &str = NAMES.split_at(LENGTH).0;
    }
    let counter = |name: &str| json!([{ "id": name, "trigger": { "event": name, "count": 9 } }]);

    let engine = create_engine(counter("door:open"));
    let send_each = || {
        engine.events().send(&Prefix::<4>);
        engine.events().send(&Prefix::<9>);
        engine.events().send(&Prefix::<11>);
    };
    send_each();
    // Catalogs are reused, so the later ones have already handled events.
    for name in ["a", "b", "c", "door", "door:opened"] {
        engine.register_achievements(crate::support::parse_definitions(counter(name))).unwrap();
        send_each();
    }
    assert_eq!(
        ["door", "door:open", "door:opened"].map(|id| engine.get_current(id)),
        [2.0, 6.0, 1.0]
    );
}
