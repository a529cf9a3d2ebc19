//! Opening any save takes less than 1 GiB. It is a program of its own for the allocator that
//! enforces that.

mod capped;
mod error_hook;

use std::fs;

use capped::{CAP, PEAK, joined, peak_mebibytes};
use laurels::{BuildError, FileStorage, Persist, SaveData, SaveError, json};

/// A save with these keys in its state.
fn save(progress: &str, more: &str) -> String {
    format!(r#"{{"state":{{"progress":{{{progress}}},"unlocked":{{}},"format":2{more}}}}}"#)
}

fn with_rules(rules: &str) -> String {
    save("", &format!(r#","rules":{{{rules}}}"#))
}

/// One rule of this form, which has kept this.
fn rule(form: &str, kept: &str) -> String {
    format!(r#"{{"shape":{{"form":{form},"target":1e9}},"memory":{{"current":1,"kept":{kept}}}}}"#)
}

fn with_params(params: &str) -> String {
    save("", &format!(r#","owed":{{"a":[[0,{{"type":"t","params":{params}}}]]}}"#))
}

/// Opens the save from a file, as a game does.
fn open(save: String) -> Result<(), BuildError> {
    let folder = tempfile::tempdir().unwrap();
    let storage = FileStorage::new(folder.path());
    fs::write(storage.path("overworld:achievements"), save).unwrap();
    PEAK.set(0);
    error_hook::create_strict_builder().persist(Persist::new(storage)).build().map(drop)
}

fn ids(count: usize) -> String {
    save(&joined(count, |n| format!(r#""{n}":1"#)), "")
}

#[test]
fn fifty_thousand_achievements_with_ordinary_state_fit() {
    let members = json!({ "set": ["bat", "rat", "slime", "ghoul", "lich", "wolf", "imp", "orc"] });
    let set = rule(r#"{"distinct":"victim.kind"}"#, &members.to_string());
    let rules = joined(50_000, |n| format!(r#""slayer-{n}":{set}"#));
    let gold = r#"[[0,{"type":"wallet.addGold","params":{"amount":500}}]]"#;
    let owed = joined(50_000, |n| format!(r#""slayer-{n}":{gold}"#));
    let numbers = joined(50_000, |n| format!(r#""slayer-{n}":8"#));
    let more = format!(r#","rules":{{{rules}}},"owed":{{{owed}}}"#);
    let unlocked = format!(r#""unlocked":{{{numbers}}}"#);
    open(save(&numbers, &more).replace(r#""unlocked":{}"#, &unlocked)).unwrap();
    assert!(peak_mebibytes() < 256, "{} MiB", peak_mebibytes());
}

#[test]
fn the_longest_list_fits_when_each_achievement_has_counted_an_announcement_and_is_unlocked() {
    let count = laurels::limits::DEFINITIONS_ENTRIES;
    let numbers = joined(count, |n| format!(r#""{n}":1"#));
    let entry = r#"{"announcements":{"":{"a":{"sum":1}}},"completed":[[1,1]]}"#;
    let entries = joined(count, |n| format!(r#""{n}":{entry}"#));
    let more = format!(r#","order":{{{numbers}}},"history":{{"achievements":{{{entries}}}}}"#);
    let unlocked = format!(r#""unlocked":{{{numbers}}}"#);
    open(save(&numbers, &more).replace(r#""unlocked":{}"#, &unlocked)).unwrap();
}

#[test]
fn a_million_ids_open_under_the_cap() {
    open(ids(1_000_000)).unwrap();
}

#[test]
fn a_save_that_is_too_costly_is_refused_before_anything_is_built() {
    let ids = joined(2_000_000, |n| format!(r#""{n:0124}":1"#));
    let file = save(&ids, "");
    drop(ids);
    assert!(file.len() > 258_000_000);
    let error = open(file).unwrap_err();
    assert!(error.to_string().contains("within the limit of 960 MiB"), "{error}");
    assert!(peak_mebibytes() < 512, "{} MiB", peak_mebibytes());
}

/// Measures a small save of this shape, and checks that one large enough to pass the cap is refused.
#[track_caller]
fn assert_refused_before_the_cap(shape: impl Fn(usize) -> String) {
    // Just past a power of two, where collections have the most room to spare.
    const SAMPLE: usize = 33_000;
    open(shape(SAMPLE)).unwrap();
    let too_many = CAP as usize / (PEAK.get() as usize / SAMPLE);
    assert!(matches!(SaveData::from_json(shape(too_many)), Err(SaveError::TooComplex)));
}

fn repeated(count: usize, item: &str) -> String {
    vec![item; count].join(",")
}

#[test]
fn members_are_limited() {
    assert_refused_before_the_cap(|count| {
        let members = format!(r#"{{"set":[{}]}}"#, joined(count, |n| n.to_string()));
        with_rules(&format!(r#""a":{}"#, rule(r#"{"distinct":"k"}"#, &members)))
    });
}

#[test]
fn keys_are_limited() {
    let parts = r#"{"parts":[{"form":"sum","target":9}]}"#;
    let in_a_part = r#"{"kept":{"parts":{"0":{"current":1}}}}"#;
    for (form, state) in [(r#""sum""#, r#"{"current":1}"#), (parts, in_a_part)] {
        let keys = joined(8250, |n| format!("[{n},{n},{state}]"));
        let by = format!(r#"{{"by":["k",{{"form":{form},"target":9}}]}}"#);
        let rule = rule(&by, &format!(r#"{{"keys":[{keys}]}}"#));
        assert_refused_before_the_cap(|count| {
            with_rules(&joined(count / 8250, |n| format!(r#""{n}":{rule}"#)))
        });
    }
}

#[test]
fn the_nodes_of_a_rule_are_limited_however_they_are_spelt() {
    assert_refused_before_the_cap(|count| {
        let nodes = repeated(count, r#"{"form":"sum"}"#);
        with_rules(&format!(r#""a":{{"shape":{{"form":{{"parts":[{nodes}]}}}}}}"#))
    });
    assert_refused_before_the_cap(|count| {
        with_rules(&format!(r#""a":[[{{"parts":[{}]}}]]"#, repeated(count, r#"["sum"]"#)))
    });
    let state_as_a_list = SaveData::from_json(r#"{"state":[{},{}]}"#);
    assert!(matches!(state_as_a_list, Err(SaveError::Invalid(_))));
}

#[test]
fn stats_are_limited() {
    let with_stats = |stats: String| save("", &format!(r#","stats":{{{stats}}}"#));
    assert_refused_before_the_cap(|count| {
        with_stats(joined(count, |n| format!(r#""{n}":{{"keys":[[1,1]]}}"#)))
    });
    assert_refused_before_the_cap(|count| {
        with_stats(format!(r#""a":{{"keys":[{}]}}"#, joined(count, |n| format!("[{n},1]"))))
    });
}

#[test]
fn merge_metadata_is_limited() {
    let with_entries = |entries: String| {
        save("", &format!(r#","history":{{"replicas":[[1,1,1,2,0]],"stats":{{{entries}}}}}"#))
    };
    for entry in [
        r#"{"epoch":1}"#,
        r#"{"totals":{"":[1]}}"#,
        r#"{"announcements":{"":{"a":{"sum":1}}}}"#,
        r#"{"writes":[[0,1]],"keyWrites":[[0,1]],"absorbed":[1],"resets":[{"at":[1,1]}]}"#,
    ] {
        assert_refused_before_the_cap(|count| {
            with_entries(joined(count, |n| format!(r#""{n}":{entry}"#)))
        });
    }
    assert_refused_before_the_cap(|count| {
        let totals = joined(count, |n| format!(r#""/{n}":[1]"#));
        with_entries(format!(r#""a":{{"totals":{{{totals}}}}}"#))
    });
}

#[test]
fn owed_rewards_and_their_params_are_limited() {
    assert_refused_before_the_cap(|count| {
        let owed = joined(count, |n| format!(r#""{n}":[[0,{{"type":"t"}}]]"#));
        save("", &format!(r#","owed":{{{owed}}}"#))
    });
    for item in [r#"{"a":0}"#, "[[0]]"] {
        assert_refused_before_the_cap(|count| with_params(&format!("[{}]", repeated(count, item))));
    }
}
