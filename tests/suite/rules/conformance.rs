//! The cases in `tests/cases`, played whole and with a save and load after every third line.

use std::sync::Arc;

use laurels::tools::Replay;
use laurels::{BoxError, Catalog, Definitions, SaveData, Snapshot, Value, json};

use crate::support::assert_mentions;

/// The result of a case.
#[derive(Debug)]
struct Outcome {
    end: Arc<Snapshot>,
    unlocks: Vec<String>,
    rewards: Vec<Value>,
}

/// Returns the lines that give a new replay the clock, zone and conditions after `earlier`.
fn create_setup_lines(earlier: &[Value], first: &Value) -> Vec<Value> {
    let latest = |field: &'static str| {
        let mut lines = earlier.iter().chain([first]).rev();
        (field, lines.find_map(|line| line.get(field)).cloned().unwrap_or(json!(0)))
    };
    let answers = earlier.iter().filter(|line| line.get("condition").is_some());
    let answers =
        answers.map(|line| json!({ "condition": line["condition"], "holds": line["holds"] }));
    [Value::from_iter(["at", "utcOffset"].map(latest))].into_iter().chain(answers).collect()
}

fn run_case(case: &Value, lines_per_launch: usize) -> Result<Outcome, BoxError> {
    let mut definitions = case["definitions"].clone();
    let mut save =
        case["save"].as_str().map_or_else(|| SaveData::default().to_json(), str::to_owned);
    let (mut end, mut unlocks, mut rewards) = (None, Vec::new(), Vec::new());
    let whole_log = case["log"].as_array().unwrap();
    for (launch, lines) in whole_log.chunks(lines_per_launch).enumerate() {
        let opening = create_setup_lines(&whole_log[..launch * lines_per_launch], &lines[0]);
        let log: String = opening.iter().chain(lines).map(|line| format!("{line}\n")).collect();
        let catalog = Catalog::new(Definitions::from_json(definitions.to_string())?)?;
        let played =
            Replay::new(&catalog).restore(SaveData::from_json(&save)?).run(log.as_bytes())?;

        save = played.achievements.export().to_json();
        let snapshot = end.insert(played.achievements.snapshot());
        let stats = Vec::from_iter(snapshot.stats().map(|stat| stat.definition));
        definitions = json!({ "stats": stats, "achievements": snapshot.definitions() });
        unlocks.extend(played.unlocks);
        rewards.extend(played.rewards.iter().map(|paid| {
            json!({ "achievement": paid.achievement_id, "type": paid.reward.kind, "params": paid.reward.params })
        }));
    }
    for word in case["saveKeeps"].as_array().into_iter().flatten() {
        assert_mentions(&save, &[word.as_str().unwrap()]);
    }
    Ok(Outcome { end: end.unwrap(), unlocks, rewards })
}

/// Equal, or numbers that differ only by rounding.
fn is_same(actual: &Value, expected: &Value) -> bool {
    let numbers = actual.as_f64().zip(expected.as_f64());
    actual == expected || numbers.is_some_and(|(a, b)| (a - b).abs() <= b.abs() * 1e-12)
}

fn check_stats(case: &Value, end: &Snapshot) {
    for (id, expected) in case["stats"].as_object().into_iter().flatten() {
        let (stat, name) = (end.stat(id).unwrap(), &case["name"]);
        assert!(
            is_same(&json!(stat.value), &expected["value"]),
            "{name}: {stat:?} is not {expected}"
        );
        let pairs = expected["keys"].as_array().map_or(&[][..], Vec::as_slice);
        assert_eq!(stat.keys().len(), pairs.len(), "{name}: the keys of {id}");
        for pair in pairs {
            let actual = json!(stat.key(pair[0].clone()));
            assert!(is_same(&actual, &pair[1]), "{name}: {id} has {actual} for {pair}");
        }
    }
}

fn group_by_achievement(rewards: &Value) -> Vec<Value> {
    let mut rewards = rewards.as_array().unwrap().clone();
    rewards.sort_by_key(|reward| reward["achievement"].to_string());
    rewards
}

fn check_case(case: &Value, lines_per_launch: usize) {
    let (name, outcome) = (&case["name"], run_case(case, lines_per_launch));
    if let Some(words) = case["refused"].as_array() {
        // Only the command knows the file's name.
        let words = words.iter().map(|word| word.as_str().unwrap().trim_end_matches(".json"));
        return assert_mentions(outcome.unwrap_err(), &Vec::from_iter(words));
    }
    let Outcome { end, unlocks, rewards } = outcome.unwrap();
    let expected = case["progress"].as_object().unwrap();
    assert_eq!(end.definitions().len(), expected.len(), "{name}");
    for (id, fields) in expected {
        let progress = json!(end.progress(id));
        for (field, expected) in fields.as_object().unwrap() {
            let actual = &progress[field];
            assert!(is_same(actual, expected), "{name}: {id}.{field} is {actual}, not {expected}");
        }
    }
    check_stats(case, &end);
    if let Some(expected) = case.get("totals") {
        assert_eq!(&json!(end.totals()), expected, "{name}");
    }
    if let Some(expected) = case.get("unlocks") {
        assert_eq!(&json!(unlocks), expected, "{name}");
    } else {
        let times = |p: &Value| p["times"].as_u64().unwrap_or(u64::from(p["unlocked"] == true));
        assert_eq!(unlocks.len() as u64, expected.values().map(times).sum::<u64>(), "{name}");
    }
    if let Some(expected) = case.get("rewards") {
        assert_eq!(group_by_achievement(&json!(rewards)), group_by_achievement(expected), "{name}");
    }
}

fn check_file(file: &str, cases: usize) {
    let text =
        std::fs::read_to_string(format!("{}/tests/cases/{file}.jsonl", env!("CARGO_MANIFEST_DIR")))
            .unwrap();
    assert_eq!(text.lines().count(), cases);
    for case in text.lines().map(|line| serde_json::from_str(line).unwrap()) {
        check_case(&case, usize::MAX);
        check_case(&case, 3);
    }
}

#[test]
fn it_agrees_with_the_typescript_original() {
    check_file("original", 100);
}

#[test]
fn it_handles_the_edges_of_the_originals_schema() {
    check_file("original-edges", 20);
}

#[test]
fn it_agrees_on_random_rule_trees() {
    check_file("rules", 120);
}

#[test]
fn it_handles_the_edges_of_the_rules() {
    check_file("rules-edges", 29);
}

#[test]
fn it_agrees_on_random_stats_state_rules_and_families() {
    check_file("stats", 40);
}

#[test]
fn it_agrees_on_random_dates_and_repeats() {
    check_file("calendar", 40);
}

#[test]
fn it_handles_the_edges_of_stats_and_the_calendar() {
    check_file("language-edges", 35);
}

#[test]
fn it_plays_on_from_saves_of_format_1() {
    check_file("format-1", 20);
}

#[test]
fn it_plays_on_from_saves_of_format_2() {
    check_file("format-2", 20);
}
