//! The effects of a patch on players, as `check` reports them.

use laurels::tools::Check;
use laurels::{Catalog, Value, json};

use crate::support::*;

#[track_caller]
pub fn assert_patch(old: Value, new: Value, expected: &[&str]) {
    let report =
        Check::json(new.to_string()).since(&Catalog::new(parse_definitions(old)).unwrap()).run();
    assert_eq!((report.errors.len(), report.warnings.len()), (0, expected.len()), "{report}");
    assert_mentions(report, expected);
}

fn define_kills(kind: &str, count: u32) -> Value {
    json!({ "event": "kill", "filter": { "kind": kind }, "count": count })
}

fn define_tiers(id: &str, counts: &[u32]) -> Value {
    let rows = Vec::from_iter(counts.iter().map(|n| json!({ "n": n })));
    json!([{ "id": id, "trigger": { "event": "kill", "count": "{n}" }, "tiers": rows }])
}

#[test]
fn the_same_definitions_change_nothing() {
    let (_, rest) = include_str!("../../../docs/rules.md").split_once("```jsonc").unwrap();
    let recipes =
        json!(laurels::Definitions::from_json(rest.split_once("```").unwrap().0).unwrap());
    assert_patch(recipes.clone(), recipes, &[]);
    let measures = ["amountFrom", "distinct", "streakOf", "netOf", "maxOf", "minOf", "latest"];
    let mut stats =
        Vec::from_iter(measures.map(|name| json!({ "id": name, "event": "e", name: "n" })));
    stats.push(json!({ "id": "days", "event": "e", "streakOf": "calendar:day" }));
    stats.push(json!({ "id": "keys", "event": "e", "by": "k", "scope": "slot", "resetOn": { "event": "r" } }));
    let file = json!({ "stats": stats, "achievements": define_tiers("t{n}", &[1, 5]) });
    assert_patch(file.clone(), file, &[]);
}

#[test]
fn an_id_that_vanishes_or_looks_renamed_is_named() {
    let named = |id| json!([{ "id": id, "trigger": define_kills("rat", 50) }]);
    assert_patch(
        named("rats"),
        json!([{ "id": "other" }]),
        &["achievement \"rats\": this is gone"],
    );
    assert_patch(
        named("rats"),
        named("vermin"),
        &["\"vermin\", id: this looks like \"rats\" renamed"],
    );
    let heir =
        json!([{ "id": "vermin", "formerIds": ["rats"], "trigger": define_kills("rat", 50) }]);
    assert_patch(named("rats"), heir, &[]);
    let stat = |id| json!({ "stats": [{ "id": id, "event": "kill" }] });
    assert_patch(stat("kills"), stat("slain"), &["stat \"slain\", id: this looks like \"kills\""]);
}

#[test]
fn a_rule_a_part_or_a_stat_that_starts_over_is_named() {
    let set = json!({ "event": "kill", "distinct": "kind", "count": 50 });
    assert_patch(
        define_single(define_kills("rat", 50)),
        define_single(set.clone()),
        &["trigger: this starts over"],
    );
    assert_patch(define_single(define_kills("rat", 1)), define_single(set), &[]);
    let listed = |kinds: Value| {
        define_single(
            json!({ "event": "kill", "distinct": "kind", "count": 2, "filter": { "kind": { "in": kinds } } }),
        )
    };
    assert_patch(listed(json!([1, 2, 3])), listed(json!([2, 3])), &["not in this \"in\" list"]);
    assert_patch(listed(json!([2, 3])), listed(json!([1, 2, 3])), &[]);
    let both = |second| {
        define_single(json!({ "all": [define_kills("rat", 5), { "event": second, "count": 5 }] }))
    };
    assert_patch(both("fish"), both("cook"), &["lose what the old trigger.all[1] has counted"]);
    let stat = |key: &str, path| json!({ "stats": [{ "id": "s", "event": "e", key: path }] });
    assert_patch(stat("maxOf", "n"), stat("minOf", "n"), &["minOf: this starts over"]);
    assert_patch(stat("by", "kind"), stat("by", "zone"), &["lose its keys"]);
}

#[test]
fn a_number_that_would_stand_for_other_events_is_named() {
    let words = r#"of "kill" (kind "rat") is kept, and now stands for "kill" (kind "dragon")"#;
    assert_patch(
        define_single(define_kills("rat", 100)),
        define_single(define_kills("dragon", 100)),
        &[words],
    );
    let by_kind = |key| {
        json!({ "stats": [{ "id": "s", "event": "kill", "by": "kind" }],
        "achievements": define_single(json!({ "stat": "s", "key": key, "count": 100 })) })
    };
    assert_patch(define_single(define_kills("rat", 100)), by_kind("dragon"), &[words]);
    assert_patch(define_single(define_kills("rat", 100)), by_kind("rat"), &[]);
    assert_patch(by_kind("rat"), by_kind("dragon"), &["progress is replaced"]);
    assert_patch(
        define_single(define_kills("rat", 100)),
        define_single(json!({ "event": "kill", "count": 200 })),
        &[],
    );
}

#[test]
fn a_target_that_now_unlocks_at_once_is_named() {
    assert_patch(
        define_single(define_kills("rat", 100)),
        define_single(define_kills("rat", 40)),
        &["who have 40 or more unlock"],
    );
    let swift = |limit| {
        json!({ "stats": [{ "id": "s", "event": "won", "minOf": "t" }],
        "achievements": define_single(json!({ "stat": "s", "atMost": limit })) })
    };
    assert_patch(swift(60), swift(90), &["the limit rises from 60 to 90"]);
    assert_patch(swift(90), swift(60), &[]);
}

#[test]
fn a_new_tier_is_named_only_if_it_credits_nothing() {
    let apart =
        |counts: &[u32]| {
            Value::from_iter(counts.iter().map(
                |n| json!({ "id": format!("t{n}"), "trigger": { "event": "kill", "count": n } }),
            ))
        };
    assert_patch(
        apart(&[10]),
        apart(&[10, 100]),
        &["\"t100\", trigger: this starts from 0, though \"t10\""],
    );
    assert_patch(apart(&[10]), define_tiers("t{n}", &[10, 100]), &[]);
    assert_patch(define_tiers("t{n}", &[10]), define_tiers("t{n}", &[10, 100]), &[]);
}

/// One achievement that counts ten rats, with `fields` added or replaced.
fn define_with(fields: Value) -> Value {
    let mut definition = json!({ "id": "a", "trigger": define_kills("rat", 10) });
    definition.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!([definition])
}

#[track_caller]
fn assert_field_patch(field: &str, old: Value, new: Value, expected: &[&str]) {
    let define = |value: Value| {
        define_with(if value.is_null() { json!({}) } else { json!({ field: value }) })
    };
    assert_patch(define(old), define(new), expected);
}

#[test]
fn a_season_that_reopens_or_loses_days_is_named() {
    let season = |from, until| json!({ "from": from, "until": until });
    let (old, next) = (season("2027-10-25", "2027-11-01"), season("2028-10-25", "2028-11-01"));
    let check = |new, expected| assert_field_patch("available", old.clone(), new, expected);
    let reopens = ["available: this is active again after 2027-11-01: old progress still counts"];
    check(next.clone(), &reopens);
    check(json!({ "until": "2028-11-01" }), &reopens);
    check(Value::Null, &["active again after 2027-11-01"]);
    check(season("2027-10-28", "2027-11-01"), &["no longer active before 2027-10-28"]);
    check(season("2027-10-25", "2027-10-30"), &["no longer active after 2027-10-30"]);
    check(season("2027-10-01", "2027-11-01"), &[]);
    assert_field_patch("available", Value::Null, old.clone(), &["before 2027-10-25 or after"]);

    let daily = |days| define_with(json!({ "repeat": "daily", "available": days }));
    assert_patch(daily(old), daily(next), &[]);
}

#[test]
fn a_change_of_repeat_is_named() {
    let check = |old, new, expected| assert_field_patch("repeat", old, new, expected);
    check(Value::Null, json!("always"), &["repeat: players who have unlocked this can earn it"]);
    check(Value::Null, json!("daily"), &["repeat: players lose this unlock and its points"]);
    check(json!("always"), json!("weekly"), &["lose this unlock and its points"]);
    check(json!("daily"), Value::Null, &["cannot earn it again"]);
    check(json!("daily"), json!("weekly"), &["counts for the whole period"]);
    check(json!("daily"), json!("always"), &["without waiting for a new period"]);
}

#[test]
fn a_change_of_requires_is_named_and_a_rename_in_it_is_not() {
    let define = |trigger: &Value, requires: Value| {
        let mut list = vec![json!({ "id": "a", "trigger": trigger })];
        list.extend(["b", "c"].map(|id| json!({ "id": id })));
        if !requires.is_null() {
            list[0]["requires"] = json!({ "unlocked": requires });
        }
        Value::from(list)
    };
    let (rats, state_rule) = (define_kills("rat", 10), json!({ "unlocked": ["c"] }));
    let blocked = ["requires: players who do not meet this keep their progress"];
    assert_patch(define(&rats, Value::Null), define(&rats, json!(["b"])), &blocked);
    assert_patch(define(&rats, json!(["b"])), define(&rats, json!(["c"])), &blocked);
    assert_patch(define(&rats, json!(["b", "c"])), define(&rats, json!(["c", "b"])), &[]);
    assert_patch(define(&rats, json!(["b"])), define(&rats, Value::Null), &[]);
    assert_patch(
        define(&state_rule, json!(["b"])),
        define(&state_rule, Value::Null),
        &["players whose trigger holds unlock it at once"],
    );
    let mut renamed = define(&rats, json!(["d"]));
    renamed[1] = json!({ "id": "d", "formerIds": ["b"] });
    assert_patch(define(&rats, json!(["b"])), renamed, &[]);
}

#[test]
fn a_guard_that_is_added_changed_or_removed_is_named() {
    let guard = |event, count| json!({ "event": event, "count": count });
    let unguarded = json!({ "event": "won", "count": 5 });
    let add = |rule: &Value, name: &str, guard| {
        let mut rule = rule.clone();
        rule[name] = guard;
        rule
    };
    let resets = add(&unguarded, "resetOn", guard("run", 1));
    let fails = |event, count| add(&resets, "failOn", guard(event, count));
    let check = |old: &Value, new: &Value, expected| {
        assert_patch(define_single(old.clone()), define_single(new.clone()), expected);
    };
    check(&unguarded, &resets, &["trigger.resetOn: this does not apply to earlier play"]);
    check(&resets, &unguarded, &["trigger: \"resetOn\" is removed"]);
    check(&resets, &fails("hurt", 3), &["trigger.failOn: this does not apply to earlier play"]);
    check(&fails("hurt", 3), &resets, &["players who have failed it are no longer failed"]);
    check(&fails("hurt", 3), &fails("hurt", 2), &["who have 2 or more fail at once"]);
    check(&fails("hurt", 3), &fails("hurt", 4), &["players who have failed it stay failed"]);
    check(&fails("hurt", 3), &fails("died", 3), &["does not apply to earlier play"]);
    let labelled = add(&guard("run", 1), "label", json!("A new run"));
    check(&resets, &add(&unguarded, "resetOn", labelled), &[]);

    let all = |parts: [&Value; 2]| json!({ "all": parts });
    let other = define_kills("rat", 5);
    check(&all([&resets, &other]), &all([&other, &resets]), &[]);
    check(&all([&unguarded, &other]), &all([&other, &resets]), &["trigger.all[1].resetOn: "]);

    let stat = |rule: Value| json!({ "stats": [add(&rule, "id", json!("s"))] });
    let counter = json!({ "event": "won" });
    assert_patch(
        stat(counter.clone()),
        stat(add(&counter, "resetOn", guard("run", 1))),
        &["stat \"s\", resetOn: this does not apply to earlier play"],
    );
    let mut moved = stat(counter);
    moved["achievements"] = define_single(json!({ "stat": "s", "count": 5 }));
    assert_patch(define_single(resets), moved, &["\"resetOn\" is removed"]);
}

#[test]
fn a_change_of_scope_that_loses_progress_is_named() {
    let cases = [
        ("profile", "slot", Some("scope: existing save slots do not hold this")),
        ("profile", "session", Some("scope: this is no longer saved")),
        ("slot", "session", Some("scope: this is no longer saved")),
        ("slot", "profile", Some("scope: players keep only the progress of the slot")),
        ("session", "profile", None),
    ];
    for (old, new, expected) in cases {
        assert_field_patch("scope", json!(old), json!(new), expected.as_slice());
        let stat = |scope| json!({ "stats": [{ "id": "s", "event": "e", "scope": scope }] });
        assert_patch(stat(old), stat(new), expected.as_slice());
    }
    let one_kill =
        |scope| define_with(json!({ "trigger": define_kills("rat", 1), "scope": scope }));
    assert_patch(one_kill("profile"), one_kill("slot"), &[]);
}

#[test]
fn a_change_of_rewards_is_named() {
    let reward = |kind, amount| json!({ "type": kind, "params": { "amount": amount } });
    let (gold, gems, hat) = (reward("gold", 5), reward("gems", 5), json!({ "type": "hat" }));
    let check = |old, new, expected: &[&str]| assert_field_patch("rewards", old, new, expected);
    check(json!([gold]), json!([gold, hat]), &["rewards[1]: players who have already unlocked"]);
    check(json!([gold]), json!([gold, gold]), &["rewards[1]: players who have already unlocked"]);
    check(json!([hat, gold]), json!([gold]), &["\"hat\" is removed, but it stays owed"]);
    check(json!([gold, hat]), json!([hat, gold]), &[]);
    let replaced = ["rewards[0]: players who are still owed the old \"gold\" get this instead"];
    check(json!([gold]), json!([reward("gold", 9)]), &replaced);
    check(json!([gold]), json!([gems]), &replaced);
    check(json!([gold, gems]), json!([gems]), &["\"gold\" is removed, but it stays owed"]);
    let per_slot = json!({ "type": "hat", "scope": "slot" });
    check(json!([hat]), json!([per_slot]), &["rewards[0]: this is paid again"]);
    check(json!([per_slot]), json!([hat]), &["rewards[0]: save slots that have not had this"]);
}
