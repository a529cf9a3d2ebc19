//! What is kept when definitions change.

use laurels::{Definition, Rule, SaveData, Value, json};

use crate::support::*;

/// `current` and `failed` after a change, which must be the same at run time and across a save.
#[track_caller]
fn migrate_progress(old: Value, events: &[&str], new: Value) -> (f64, bool) {
    let create_builder = |rule| {
        create_builder(define_single(rule))
            .on_error(allow_problems(&["starts over in whole or in part"]))
    };
    let live = create_builder(old).build().unwrap();
    (1..).zip(events).for_each(|(n, name)| live.emit(name, json!({ "n": n, "k": 1 })));
    let loaded = create_builder(new.clone())
        .restore(SaveData::from_json(live.export().to_json()).unwrap())
        .build()
        .unwrap();
    live.register_achievements(parse_definitions(define_single(new))).unwrap();
    assert_eq!(live.detail("a"), loaded.detail("a"));
    (live.get_current("a"), live.progress("a").unwrap().failed)
}

fn define_count_of_nine(extra: Value) -> Value {
    let mut rule = json!({ "event": "e", "count": 9 });
    rule.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    rule
}

#[test]
fn a_number_is_kept_through_changes_that_leave_it_a_number() {
    let changes = [
        json!({ "event": "other" }),
        json!({ "filter": { "k": 2 } }),
        json!({ "amountFrom": "n" }),
        json!({ "resetOn": { "event": "r" } }),
    ];
    for change in changes {
        assert_eq!(
            migrate_progress(
                define_count_of_nine(json!({})),
                &["e"; 2],
                define_count_of_nine(change.clone())
            ),
            (2.0, false),
            "{change}"
        );
    }
    assert_eq!(
        migrate_progress(
            define_count_of_nine(json!({ "failOn": { "event": "f" } })),
            &["e"; 2],
            json!({ "manual": 5 })
        ),
        (2.0, false)
    );
    assert_eq!(
        migrate_progress(
            define_count_of_nine(json!({ "within": 5 })),
            &["e"; 2],
            define_count_of_nine(json!({ "within": 7 }))
        ),
        (2.0, false)
    );
}

#[test]
fn any_other_change_of_what_is_counted_starts_over() {
    let kinds = [
        json!({}),
        json!({ "maxOf": "n" }),
        json!({ "maxOf": "k" }),
        json!({ "distinct": "n" }),
        json!({ "by": "k" }),
        json!({ "by": "n" }),
        json!({ "within": 5 }),
    ];
    for (old, new) in kinds.iter().flat_map(|old| kinds.iter().map(move |new| (old, new))) {
        let (current, _) = migrate_progress(
            define_count_of_nine(old.clone()),
            &["e"; 2],
            define_count_of_nine(new.clone()),
        );
        assert_eq!(current > 0.0, old == new, "{old} to {new}");
    }
    let steps = |count| json!({ "sequence": [{ "event": "e" }, { "event": "f", "count": count }] });
    assert_eq!([2, 3].map(|count| migrate_progress(steps(2), &["e"], steps(count)).0), [1.0, 0.0]);
}

#[test]
fn a_failure_stays_while_there_is_a_fail_on_and_a_cut_allowance_fails() {
    let fails_on = |event: &str, count: u8| {
        define_count_of_nine(json!({ "failOn": { "event": event, "count": count } }))
    };
    assert_eq!(migrate_progress(fails_on("f", 1), &["e", "f"], fails_on("g", 1)), (1.0, true));
    assert_eq!(
        migrate_progress(fails_on("f", 1), &["e", "f"], define_count_of_nine(json!({}))),
        (1.0, false)
    );
    assert_eq!(migrate_progress(fails_on("f", 5), &["f"; 3], fails_on("f", 2)), (0.0, true));
    assert_eq!(migrate_progress(fails_on("f", 5), &["f"; 3], fails_on("g", 2)), (0.0, false));
    assert_eq!(
        migrate_progress(
            fails_on("f", 1),
            &["e", "f"],
            json!({ "event": "e", "failOn": { "event": "f" } })
        ),
        (1.0, true)
    );
}

#[test]
fn parts_are_matched_by_equality_and_then_by_a_name_that_is_theirs_alone() {
    let part = |k: u8| json!({ "event": "e", "filter": { "k": k } });
    let all =
        |parts: &[Value]| json!({ "all": ([parts, &[json!({ "event": "never" })]].concat()) });
    assert_eq!(migrate_progress(all(&[part(1), part(2)]), &["e"], all(&[part(3), part(1)])).0, 1.0);
    assert_eq!(migrate_progress(all(&[part(1)]), &["e"], all(&[part(3)])).0, 1.0);
    assert_eq!(migrate_progress(all(&[part(1), part(2)]), &["e"], all(&[part(3), part(4)])).0, 0.0);
}

#[test]
fn registering_rewires_one_trigger_and_leaves_its_neighbours() {
    let on = |id: &str, event| Definition::new(id).trigger(Rule::event(event).count(9));
    let engine =
        create_builder(json!([])).definitions([on("a", "old"), on("b", "old")]).build().unwrap();
    engine.play(&["old"]);
    let mut watcher = engine.store().watcher();
    engine.register_achievements([on("b", "old")]).unwrap();
    assert!(watcher.poll().is_none());
    engine.register_achievements([on("c", "old"), on("a", "new")]).unwrap();
    let change = watcher.poll().unwrap();
    assert_eq!(Vec::from_iter(change.next.changed(&change.previous)), ["a", "c"]);
    engine.play(&["old", "old", "new"]);
    assert_eq!(["a", "b", "c"].map(|id| engine.get_current(id)), [2.0, 3.0, 2.0]);
}

#[test]
fn definitions_registered_one_at_a_time_each_find_their_saved_state() {
    let define = |number: u32| {
        Definition::new(number.to_string()).trigger(Rule::event("e").filter("k", number).count(3))
    };
    let mut save = SaveData::default();
    (0..300).for_each(|number| {
        if number % 2 == 0 {
            save.set_progress(&number.to_string(), 2.0)
        } else {
            save.set_unlocked(&number.to_string(), 7)
        }
    });
    let engine = create_builder(json!([])).restore(save).build().unwrap();
    assert_eq!((engine.unlocked_ids().len(), engine.snapshot().unlocked_count()), (150, 0));
    for number in 0..300 {
        engine.register_achievements([define(number)]).unwrap();
        engine.emit("e", json!({ "k": number }));
    }
    assert_eq!((engine.unlocked_ids().len(), engine.snapshot().unlocked_count()), (300, 300));
}

#[test]
fn a_rename_brings_the_unlock_its_debts_and_the_lists_that_name_it() {
    let old = json!([{ "id": "old", "rewards": [{ "type": "gold" }] }]);
    let new = json!([{ "id": "new", "formerIds": ["old"] }, { "id": "list", "trigger": { "unlocked": ["new", "x"] } }, { "id": "stale", "trigger": { "unlocked": ["old", "x"] } }]);
    let replaced = create_engine(old);
    replaced.unlock("old");
    let registered = create_builder(json!([])).restore(replaced.export()).build().unwrap();
    replaced.replace_achievements(parse_definitions(new.clone())).unwrap();
    parse_definitions(new)
        .into_iter()
        .rev()
        .for_each(|definition| registered.register_achievements([definition]).unwrap());
    for engine in [replaced, registered] {
        assert_eq!(
            (engine.unlocked_ids(), engine.get_current("list"), engine.get_current("stale")),
            (vec!["new".to_owned()], 1.0, 1.0)
        );
        assert_eq!(
            Vec::from_iter(engine.owed_rewards().into_iter().map(|owed| owed.achievement_id)),
            ["new"]
        );
    }
}

#[test]
fn a_definition_that_is_removed_and_put_back_has_lost_nothing() {
    let list = define_single(json!({ "event": "e", "distinct": "k", "count": 3 }));
    let (engine, observed) = (create_engine(list.clone()), SharedLog::new());
    engine.emit("e", json!({ "k": [1, 2] }));
    let _watch_guard = engine.store().watch(
        "a",
        with!(observed => move |next, _| observed.push(next.map(|progress| progress.current))),
    );
    engine.replace_achievements([]).unwrap();
    engine.emit("e", json!({ "k": 3 }));
    engine.register_achievements(parse_definitions(list)).unwrap();
    assert_eq!(observed.take(), [None, Some(2.0)]);
}

#[test]
fn a_list_is_checked_against_what_is_registered_and_refused_whole() {
    let engine = create_engine(
        json!([{ "id": "hen", "formerIds": ["chick"], "trigger": { "unlocked": ["egg"] } }]),
    );
    let rejection = |bad| engine.register_achievements([Definition::new("fine"), bad]).unwrap_err();
    assert_mentions(
        rejection(Definition::new("egg").trigger(Rule::unlocked(["chick"]))),
        &["\"egg\" → \"hen\" → \"egg\""],
    );
    assert_mentions(rejection(Definition::new("chick")), &["former id of \"hen\""]);
    assert_mentions(rejection(Definition::new("x").former_id("hen")), &["\"hen\" is a live id"]);
    assert_eq!(engine.definitions().len(), 1);
}

#[test]
fn a_guard_keeps_its_count_when_it_gains_a_part_and_goes_off_when_it_is_cut() {
    let fails_on_any = |parts: Value| define_count_of_nine(json!({ "failOn": { "any": parts } }));
    let before = fails_on_any(json!([{ "event": "f", "count": 5 }, { "event": "g" }]));
    let after = fails_on_any(json!([{ "event": "h" }, { "event": "f", "count": 3 }]));
    assert_eq!(migrate_progress(before, &["e", "f", "f", "f"], after), (1.0, true));

    let resets_on =
        |count: u8| define_count_of_nine(json!({ "resetOn": { "event": "r", "count": count } }));
    assert_eq!(migrate_progress(resets_on(5), &["e", "r", "r"], resets_on(3)), (1.0, false));
    assert_eq!(migrate_progress(resets_on(5), &["e", "r", "r"], resets_on(2)), (0.0, false));
}

#[test]
fn a_shorter_window_keeps_only_what_fits_in_it() {
    for measure in [json!(null), json!("n")] {
        let rule = |count, within| {
            define_single(
                json!({ "event": "e", "distinct": measure, "count": count, "within": within }),
            )
        };
        let clock = Clock::default();
        let engine = create_builder(rule(10, 60_000)).clock(clock.reader()).build().unwrap();
        for n in 0..6 {
            clock.set(n * 1000);
            engine.emit("e", json!({ "n": n }));
        }
        engine.register_achievements(parse_definitions(rule(5, 2000))).unwrap();
        assert_eq!((engine.get_current("a"), engine.is_unlocked("a")), (3.0, false));
    }
}
