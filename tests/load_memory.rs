//! Loading any definitions file takes less than 1 GiB. It is a program of its own for the allocator
//! that enforces that.

mod capped;

use capped::{PEAK, joined, peak_mebibytes};
use laurels::limits::{
    DEFINITIONS_BYTES, DEFINITIONS_ENTRIES, DEFINITIONS_OBJECTS, DEFINITIONS_VALUES, FAULTS,
};
use laurels::{Definitions, json};

#[test]
fn fifty_thousand_ordinary_achievements_fit() {
    let achievement = |n| {
        let written = json!({
            "id": format!("slayer-{n}"), "title": "Slayer", "points": 5, "icon": "icons/slayer.png",
            "description": "Defeat ten strong, angry enemies. Bosses do not count.",
            "trigger": { "event": "enemy:killed", "count": 10, "filter": { "victim.kind": "bat", "level": { "gte": 5 } } },
            "rewards": [{ "type": "wallet.addGold", "params": { "amount": 500 } }], "meta": { "steam": "SLAYER" } });
        format!("{written:#}")
    };
    let file = format!("[{}]", joined(50_000, achievement));
    assert_eq!(Definitions::from_json(file).unwrap().len(), 50_000);
    assert!(peak_mebibytes() < 512, "{} MiB", peak_mebibytes());
}

/// A file that is at all the limits at once: the most entries, and a last one whose `meta` has the
/// objects that are left, then `filler` for the values that are left, then text.
fn file_at_the_limits(filler: &str) -> String {
    let entries = joined(DEFINITIONS_ENTRIES - 1, |n| format!(r#"{{"id":"{n}"}}"#));
    let chain = r#"{"a":"#.repeat(50) + "0" + &"}".repeat(50);
    let objects = joined((DEFINITIONS_OBJECTS - DEFINITIONS_ENTRIES) / 50, |_| chain.clone());
    let mut file = format!(r#"[{entries},{{"id":"last","meta":[{objects},"#);
    let values = |text: &str| text.matches([',', '[', '{']).count();
    file += &filler.repeat((DEFINITIONS_VALUES - values(&file)) / values(filler));
    let text = "x".repeat(DEFINITIONS_BYTES - file.len() - 5);
    format!(r#"{file}"{text}"]}}]"#)
}

#[test]
fn a_file_at_every_limit_loads_under_the_cap() {
    let file = file_at_the_limits(&("[".repeat(50) + "0" + &"]".repeat(50) + ","));
    assert_eq!(Definitions::from_json(file).unwrap().len(), DEFINITIONS_ENTRIES);
}

#[test]
fn the_most_rules_and_tests_load_under_the_cap() {
    let entries = joined(DEFINITIONS_ENTRIES - 1, |n| format!(r#"{{"id":"{n}"}}"#));
    let rules =
        joined(DEFINITIONS_OBJECTS - DEFINITIONS_ENTRIES - 3, |_| r#"{"event":"e"}"#.into());
    let tests =
        joined(DEFINITIONS_VALUES - 2 * DEFINITIONS_OBJECTS, |n| format!(r#""{n:050}":"a""#));
    let file = format!(
        r#"[{entries},{{"id":"last","trigger":{{"all":[{rules},{{"event":"e","filter":{{{tests}}}}}]}}}}]"#
    );
    drop((entries, rules, tests));
    assert_eq!(Definitions::from_json(file).unwrap().len(), DEFINITIONS_ENTRIES);
}

#[test]
fn a_long_id_with_many_faults_takes_little_memory() {
    let (long, faults) = ("x".repeat(500_000), joined(10_000, |_| "[]".into()));
    let file = format!(
        r#"[{{"id":"{long}","trigger":{{"event":"e","filter":{{"{long}":{{"in":[{faults}]}}}}}}}}]"#
    );
    let error = Definitions::from_json(file).unwrap_err();
    assert_eq!(error.faults().len(), FAULTS + 1);
    assert_eq!(error.faults()[0].achievement, Some(format!("{}…", &long[..200])));
    assert!(error.to_string().ends_with("fix those above to see the rest"));
    assert!(peak_mebibytes() < 16, "{} MiB", peak_mebibytes());
}

#[test]
fn millions_of_things_that_are_not_rules_are_refused_under_the_cap() {
    let parts = "0,".repeat(DEFINITIONS_VALUES - 10);
    let error = Definitions::from_json(format!(r#"[{{"id":"a","trigger":{{"all":[{parts}]}}}}]"#));
    assert_eq!(error.unwrap_err().faults()[0].field, "trigger.all[0]");
}

#[test]
fn deserialising_stops_at_the_limits_too() {
    let file = format!("[{}0]", "0,".repeat(DEFINITIONS_BYTES / 2 - 2));
    let error = serde_json::from_str::<Definitions>(&file).unwrap_err().to_string();
    assert!(error.contains("limit of 2000000"), "{error}");
}

#[cfg(feature = "tools")]
mod logs {
    use laurels::limits::{LOG_LINE_BYTES, LOG_LINE_OBJECTS, LOG_LINE_VALUES};
    use laurels::tools::Replay;
    use laurels::{Catalog, Definition, Rule};

    use super::*;

    fn replay() -> Replay {
        let rule = Rule::event("e").distinct("a").condition("c");
        Replay::new(&Catalog::new([Definition::new("a").trigger(rule)]).unwrap())
    }

    /// A line at every limit, whose bulk is one list between `start` and `end`.
    fn line_at_the_limits(start: &str, end: &str) -> String {
        let chain = r#"{"a":"#.repeat(50) + "0" + &"}".repeat(50);
        let mut line = format!("{start}[{},", joined(LOG_LINE_OBJECTS / 50 - 1, |_| chain.clone()));
        let filler = "[".repeat(50) + "0" + &"]".repeat(50) + ",";
        let values = |text: &str| text.matches([',', '[', '{']).count();
        line += &filler.repeat((LOG_LINE_VALUES - values(&line)) / values(&filler));
        let text = "x".repeat(LOG_LINE_BYTES - line.len() - end.len() - 3);
        format!(r#"{line}"{text}"]{end}"#)
    }

    #[test]
    fn an_event_at_every_limit_is_replayed_and_explained_under_the_cap() {
        let line = line_at_the_limits(r#"{"event":"e","payload":{"a":"#, "}}");
        assert!(replay().run(line.as_bytes()).unwrap().unlocks.is_empty());
        assert_eq!(replay().explain(line.as_bytes(), "a").unwrap().unwrap().rules[0].seen, 1);
    }

    #[test]
    fn definitions_at_every_limit_are_registered_under_the_cap() {
        let entries = joined(DEFINITIONS_ENTRIES / 2, |n| {
            format!(r#"{{"id":"{n}","trigger":{{"event":"{n}","filter":{{"{n}":1}}}}}}"#)
        });
        let many = format!(r#"{{"register":[{entries}]}}"#);
        let large = line_at_the_limits(r#"{"register":[{"id":"b","meta":"#, "}]}");
        for (line, total) in [(many, DEFINITIONS_ENTRIES / 2 + 1), (large, 2)] {
            assert_eq!(
                replay().run(line.as_bytes()).unwrap().achievements.snapshot().total(),
                total
            );
        }
    }

    #[test]
    fn a_short_line_that_expands_past_the_limits_is_refused_under_the_cap() {
        let (rows, path) = (joined(15_000, |n| format!(r#"{{"n":{n}}}"#)), "a.".repeat(100));
        let family = format!(
            r#"[{{"id":"{{n}}","trigger":{{"event":"e{{n}}","maxOf":"{path}z"}},"each":[{rows}]}}]"#
        );
        let refusal = |line: String| replay().run(line.as_bytes()).unwrap_err().message;
        let message = refusal(format!(r#"{{"register":{family}}}"#));
        assert!(message.contains("written out"), "{message}");
        PEAK.set(0);
        assert!(
            refusal(format!(r#"{{"register":{family},"replace":{family}}}"#)).contains("one thing")
        );
        assert!(peak_mebibytes() < 4, "{} MiB", peak_mebibytes());
    }

    #[test]
    fn a_line_with_too_many_values_or_objects_is_refused_under_the_cap() {
        for (item, words) in
            [("[0],", "limit of 1000000 values"), (r#"{"":0},"#, "limit of 200000 objects")]
        {
            let items = item.repeat(LOG_LINE_BYTES / item.len() - 10);
            let line = format!("\n{{\"event\":\"e\",\"payload\":[{items}0]}}");
            let error = replay().run(line.as_bytes()).unwrap_err();
            assert!(error.line == 2 && error.message.contains(words), "{error}");
        }
        let text = format!(r#"{{"event":"e","payload":"\"{}"}}"#, "{,".repeat(LOG_LINE_VALUES));
        assert!(replay().run(text.as_bytes()).is_ok());
    }
}
