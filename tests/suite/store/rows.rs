//! Rows, bars, details and milestones, as a UI reads them.

use laurels::{Achievements, Argument, Milestones, Restriction, Row, Value, json};

use crate::support::generate::iterate_seeds;
use crate::support::generate_language::{generate_event, generate_file};
use crate::support::*;

const DAY: u64 = 86_400_000;

fn get_fraction(engine: &Achievements) -> f32 {
    engine.progress("a").unwrap().fraction()
}

fn define_sprint(count: u32) -> Value {
    json!({ "sequence": [{ "event": "start" }, { "event": "line", "count": count }], "resetOn": { "event": "start" } })
}

#[test]
fn a_row_says_why_it_is_concealed_or_inactive() {
    let engine = create_engine(json!([
        { "id": "open" },
        { "id": "secret", "hidden": true, "available": { "from": "2030-01-01" } },
        { "id": "tier-{n}", "trigger": { "event": "e", "count": "{n}" }, "tiers": [{ "n": 1 }, { "n": 2 }] },
        { "id": "unrevealed", "revealWhen": { "unlocked": ["tier-2"] } },
        { "id": "gated", "requires": { "unlocked": ["tier-1"] } },
        { "id": "seasonal", "available": { "from": "2030-01-01" }, "requires": { "points": 1 } },
    ]));
    let list_restrictions =
        || Vec::from_iter(engine.snapshot().rows().iter().map(Row::restriction));
    use Restriction::*;
    let (secret, prerequisite, season) = (Some(Secret), Some(Prerequisite), Some(OutOfSeason));
    assert_eq!(
        list_restrictions(),
        [None, secret, None, Some(LaterTier), prerequisite, prerequisite, season]
    );
    engine.play(&["e"]);
    engine.unlock("secret");
    assert_eq!(list_restrictions(), [None, None, None, None, prerequisite, None, season]);
}

#[test]
fn a_concealed_row_reveals_nothing_in_any_form() {
    let engine = create_engine(
        json!([{ "id": "a", "hidden": true, "title": "SPOILER", "description": "SPOILER",
        "icon": "SPOILER", "trigger": { "event": "SPOILER", "count": 777 }, "each": [{ "boss": "SPOILER" }] }]),
    );
    let before = engine.snapshot().rows();
    engine.play(&["SPOILER"]);
    let rows = engine.snapshot().rows();
    for text in [json!(rows).to_string(), format!("{rows:?}")] {
        assert!(!text.contains("SPOILER") && !text.contains("777"), "{text}");
    }
    assert_eq!((rows[0].arguments().count(), &rows), (0, &before));
}

#[test]
fn locked_texts_show_until_the_unlock_even_while_concealed() {
    let engine = create_engine(
        json!([{ "id": "a", "hidden": true, "description": "You found it", "icon": "gold",
        "lockedDescription": "Look up", "locked_icon": "grey", "trigger": { "manual": 777 } }]),
    );
    let row = engine.snapshot().row("a").unwrap();
    assert_eq!(Vec::from_iter(row.arguments()), [("target", Argument::Number(777.0))]);
    assert!(!format!("{row:?} {}", json!(row)).contains("777"));
    assert_eq!((row.description(), row.icon()), (Some("Look up"), Some("grey")));
    engine.unlock("a");
    let row = engine.snapshot().row("a").unwrap();
    assert_eq!((row.description(), row.icon()), (Some("You found it"), Some("gold")));
}

#[test]
fn rows_serialise_with_their_arguments() {
    let engine = create_engine(json!({
        "stats": [{ "id": "kills-{zone}", "event": "kill", "by": "kind", "each": [{ "zone": "cave" }] }],
        "achievements": [{ "id": "hunt-{kind}", "title": "hunt", "points": 5, "group": "hunts",
            "trigger": { "event": "kill", "count": 4 }, "each": [{ "kind": "rat", "rank": 2.5, "list": [1] }] }] }));
    let mut unlocks = engine.events().reader::<laurels::Unlocked>();
    engine.emit("kill", json!({ "kind": "rat" }));
    let snapshot = engine.snapshot();
    let expected = json!([{ "id": "hunt-rat", "title": "hunt", "description": null, "icon": null,
        "unlocked": false, "concealed": false, "restriction": null, "fraction": 0.25,
        "progress": snapshot.progress("hunt-rat"), "points": 5, "group": "hunts",
        "arguments": { "kind": "rat", "rank": 2.5, "target": 4 }, "meta": null }]);
    assert_eq!(json!(snapshot.rows()), expected);
    let expected = json!([{ "id": "kills-cave", "title": null, "description": null, "icon": null, "value": 1,
        "keys": [["rat", 1]], "group": null, "arguments": { "zone": "cave" }, "meta": null }]);
    assert_eq!(json!(snapshot.stat_rows()), expected);

    engine.unlock("hunt-rat");
    let expected = [
        ("kind", Argument::String("rat")),
        ("rank", Argument::Number(2.5)),
        ("target", Argument::Number(4.0)),
    ];
    assert_eq!(Vec::from_iter(unlocks.read().next().unwrap().arguments()), expected);
    assert_eq!(Vec::from_iter(snapshot.arguments("hunt-rat")), expected);
}

#[test]
fn rows_and_snapshots_are_equal_until_they_change() {
    let engine = create_engine(json!({ "achievements": define_counters(&["a", "b"], 3),
        "stats": [{ "id": "last", "event": "a", "maxOf": "n", "by": "kind" }] }));
    engine.emit("a", json!({ "n": 5, "kind": "x" }));
    let before = engine.snapshot();
    engine.play(&["unused"]);
    assert_eq!(before, engine.snapshot());
    engine.emit("a", json!({ "n": 1, "kind": "y" }));
    let after = engine.snapshot();
    assert_ne!(before, after);
    assert_ne!(before.row("a"), after.row("a"));
    assert_eq!(before.row("b"), after.row("b"));
    assert_ne!(before.stat_row("last"), after.stat_row("last"), "only a key has changed");
}

#[test]
fn a_detailed_snapshot_keeps_the_details_of_its_instant() {
    let engine = create_engine(define_single(json!({ "event": "e", "distinct": "n", "count": 5 })));
    engine.emit("e", json!({ "n": 1 }));
    let (detailed, plain) = (engine.detailed_snapshot(), engine.snapshot());
    engine.emit("e", json!({ "n": 2 }));
    assert_eq!((&*detailed, detailed.detail("a").unwrap().members), (&*plain, vec![json!(1)]));
    assert_eq!(engine.detail("a").unwrap().members, [1, 2]);
}

#[test]
fn the_bar_includes_the_current_step_and_unfinished_parts() {
    let count = |event: &str, count: u32| json!({ "event": event, "count": count });
    let (start, lines, gems) = (count("start", 1), count("line", 40), count("gem", 10));
    let cases = [
        (define_sprint(40), 0.975),
        (json!({ "sequence": [start, lines] }), 0.975),
        (json!({ "sequence": [start, lines], "within": 1000 }), 0.975),
        (json!({ "sequence": [start, lines], "by": "player" }), 0.975),
        (json!({ "sequence": [start, count("end", 1)], "within": 1000 }), 0.0),
        (json!({ "sequence": [count("gem", 5), lines] }), 0.9875),
        (json!({ "all": [lines, gems] }), 0.7375),
        (json!({ "all": [lines, gems], "by": "player" }), 0.7375),
        (json!({ "all": [define_sprint(40), gems] }), 0.7375),
        (json!({ "any": [gems, lines] }), 0.975),
        (
            json!({ "any": [{ "event": "line", "count": 40, "failOn": count("line", 39) }, gems] }),
            0.5,
        ),
        (json!({ "any": [start, gems, lines], "count": 2 }), 0.9875),
        (
            json!({ "all": [{ "stat": "lines", "count": 40 }, { "stat": "lines", "count": 78 }] }),
            0.7375,
        ),
        (
            json!({ "any": [{ "stat": "lines", "count": 78 }, { "stat": "lines", "count": 40 }] }),
            0.975,
        ),
    ];
    for (trigger, expected) in cases {
        let file = json!({ "achievements": define_single(trigger.clone()), "stats": [{ "id": "lines", "event": "line" }] });
        let (engine, fractions) = (create_engine(file.clone()), SharedLog::new());
        let _watch = (engine.store()).watch(
            "a",
            with!(fractions => move |next, _| fractions.push(next.unwrap().fraction())),
        );
        for name in ["start"].into_iter().chain(["gem"; 5]).chain(["line"; 39]) {
            engine.emit(name, json!({ "player": 1 }));
        }
        assert_eq!(get_fraction(&engine), expected, "{trigger}");
        assert_eq!(fractions.take().pop(), Some(expected), "{trigger}");
        let relaunched = create_builder(file).restore(engine.export()).build().unwrap();
        assert_eq!(get_fraction(&relaunched), expected, "{trigger}");
    }
}

#[test]
fn a_bar_is_the_same_after_any_play_as_after_a_reload() {
    let mut partial_count = 0;
    for (seed, mut random) in iterate_seeds(30) {
        let (file, clock) = (generate_file(&mut random), Clock::default());
        let create = || create_builder(file.clone()).clock(clock.reader()).on_error(|_| {});
        let engine = create().build().unwrap();
        for step in 0..60 {
            clock.set(step * 500);
            let (name, payload) = generate_event(&mut random);
            engine.events().emit(name, &payload);
            engine.pump();
            let reloaded = create().restore(engine.export()).build().unwrap();
            for entry in engine.snapshot().entries() {
                let (Some(progress), true) = (entry.progress, step % 6 == 0) else { continue };
                let expected = reloaded.progress(entry.id).unwrap();
                // Session-scoped progress is not saved.
                if reloaded.detail(entry.id) == engine.detail(entry.id) {
                    assert_eq!(
                        progress.fraction(),
                        expected.fraction(),
                        "seed {seed}, {}",
                        entry.id
                    );
                }
                let whole_fraction = (progress.current / progress.target) as f32;
                partial_count +=
                    usize::from(!progress.unlocked && progress.fraction() > whole_fraction);
            }
        }
    }
    assert!(partial_count > 0, "no seed had progress inside a step or a part");
}

fn record_milestones(engine: &Achievements, part_count: u32) -> SharedLog<(String, u32)> {
    let log = SharedLog::new();
    let listener =
        with!(log => move |m: &laurels::Milestone| log.push((m.row.id().to_owned(), m.part)));
    engine.on_milestone(part_count, listener).detach();
    log
}

#[test]
fn a_milestone_follows_the_bar_and_does_not_repeat_after_a_reset() {
    let engine = create_engine(define_single(define_sprint(40)));
    let log = record_milestones(&engine, 4);
    let mut parts_by_run = Vec::new();
    for line_count in [0, 25, 29, 30, 40] {
        engine.play(&["start"]);
        engine.play(&vec!["line"; line_count]);
        parts_by_run.push(Vec::from_iter(log.take().into_iter().map(|(_, part)| part)));
    }
    assert_eq!(parts_by_run, [vec![], vec![1, 2], vec![], vec![3], vec![]]);
}

#[test]
fn every_exact_fraction_reaches_its_milestone() {
    for count in 2..60 {
        let engine = create_engine(define_counters(&["a"], count.into()));
        let log = record_milestones(&engine, count);
        for part in 1..count {
            engine.play(&["a"]);
            assert_eq!(log.take(), [("a".to_owned(), part)], "of {count}");
        }
    }
}

#[test]
fn milestones_skip_what_is_concealed_and_restart_with_each_period() {
    let clock = Clock::default();
    let builder = create_builder(json!([
        { "id": "secret", "hidden": true, "trigger": { "event": "e", "count": 4 } },
        { "id": "daily", "repeat": "daily", "trigger": { "event": "e", "count": 4 } },
        { "id": "tier-{n}", "trigger": { "event": "e", "count": "{n}" }, "tiers": [{ "n": 1 }, { "n": 2 }] },
    ]));
    let engine = builder.clock(clock.reader()).build().unwrap();
    let (mut watcher, mut milestones) = (engine.store().watcher(), Milestones::new(2));
    for day in 0..2 {
        clock.set(day * DAY);
        let mut crossed = Vec::new();
        for _ in 0..2 {
            engine.play(&["e"]);
            let change = watcher.poll().unwrap();
            crossed.extend(milestones.update(&change.next, &change.previous));
        }
        assert_eq!(Vec::from_iter(crossed.iter().map(|m| m.row.id())), ["daily"], "day {day}");
    }
}

#[test]
fn progress_since_lists_what_a_run_has_changed() {
    let engine = create_engine(json!([
        { "id": "done", "trigger": { "event": "line", "count": 2 } },
        { "id": "idle", "trigger": { "event": "other" } },
        { "id": "secret", "hidden": true, "trigger": { "event": "line", "count": 9 } },
        { "id": "sprint", "trigger": define_sprint(4) },
    ]));
    engine.play(&["start", "line"]);
    let start = engine.snapshot();
    engine.play(&["line", "line"]);
    let end = engine.snapshot();
    let changes = end
        .progress_since(&start)
        .map(|c| (c.row.id().to_owned(), c.previous.fraction(), c.row.fraction()));
    assert_eq!(Vec::from_iter(changes), [("done".into(), 0.5, 1.0), ("sprint".into(), 0.25, 0.75)]);
}
