//! Seeded mutations of the three kinds of file. Whatever is accepted is then played.

use fastrand::Rng;
use laurels::tools::Replay;
use laurels::{Achievements, Catalog, Definitions, SaveData, Value, json};

use crate::support::generate::{self, pick};
use crate::support::{EngineExt, SharedBytes, allow_problems, create_strict_builder};

const DEFINITIONS: &str = include_str!("../fixtures/format-1.definitions.json");
const SAVE: &str = include_str!("../fixtures/format-1.save.json");

fn collect_pointers(value: &Value, pointer: String, found: &mut Vec<String>) {
    match value {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(at, item)| collect_pointers(item, format!("{pointer}/{at}"), found)),
        Value::Object(members) => members
            .iter()
            .for_each(|(key, member)| collect_pointers(member, format!("{pointer}/{key}"), found)),
        _ => {}
    }
    found.push(pointer);
}

/// Either corrupts bytes, or swaps values so that the text still parses and reaches later stages.
fn mutate(text: &str, random: &mut Rng) -> Vec<u8> {
    if random.u8(0..4) == 0 {
        let (mut bytes, at) = (text.as_bytes().to_vec(), random.usize(..text.len()));
        let end = (at + random.usize(..4)).min(bytes.len());
        bytes.splice(
            at..end,
            pick(
                random,
                &[&b""[..], b"\"", b"[", b"}", b"-", b"\xff", b"\0", b"1e999", b"/*", b"\\u"],
            )
            .iter()
            .copied(),
        );
        return bytes;
    }
    let (mut document, mut pointers): (Value, _) =
        (serde_json::from_str(text).unwrap(), Vec::new());
    collect_pointers(&document, String::new(), &mut pointers);
    for _ in 0..random.u8(1..4) {
        let extremes = [
            json!(0),
            json!(-1),
            json!(2),
            json!(0.5),
            json!(1e308),
            json!(u64::MAX),
            json!(i64::MAX),
            json!(i64::MIN),
            json!(u32::MAX),
            json!(""),
            json!([]),
            json!({}),
            json!(null),
        ];
        let other = document.pointer(&pick(random, &pointers)).filter(|_| random.bool()).cloned();
        let replacement = other.unwrap_or_else(|| pick(random, &extremes));
        document
            .pointer_mut(&pick(random, &pointers))
            .into_iter()
            .for_each(|value| *value = replacement.clone());
    }
    document.to_string().into_bytes()
}

/// Every state that the engine reaches must survive a save and load.
fn exercise(definitions: Definitions, save: SaveData, random: &mut Rng) {
    let (now, problems) = (pick(random, &[0, 1500, u64::MAX]), crate::support::SharedLog::new());
    let hook = crate::support::with!(problems => move |problem: &laurels::Problem| problems.push(problem.to_string()));
    let engine = Achievements::builder()
        .definitions(definitions)
        .restore(save.clone())
        .clock(move || now)
        .on_error(hook)
        .build()
        .unwrap();
    for _ in 0..3 {
        engine.emit(
            pick(random, &["e", "e", "f", "start"]),
            json!({ "n": random.u8(0..4), "who": "ann" }),
        );
        let (name, payload) = generate::generate_event(random);
        engine.emit(name, payload);
    }
    engine
        .definitions()
        .iter()
        .for_each(|definition| assert!(engine.detail(&definition.id).unwrap().current >= 0.0));
    let mut both = SaveData::from_json(SAVE).unwrap();
    both.merge(&save);
    engine.merge(SaveData::from_json(both.to_json()).unwrap()).unwrap();
    engine.restore_slot(save).unwrap();
    SaveData::from_json(engine.export().to_json()).unwrap();
    assert!(!problems.take().iter().any(|problem| problem.contains("panicked")));
}

/// Runs the mutations, and asserts that some are accepted and some rejected.
fn run_mutations(mut accepted: impl FnMut(&mut Rng) -> bool) {
    let count = std::env::var("LAURELS_SEEDS").map_or(1500, |count| count.parse().unwrap());
    let accepted = (0..count).filter(|seed| accepted(&mut Rng::with_seed(*seed))).count() as u64;
    assert!((count / 50..count * 9 / 10).contains(&accepted), "{accepted} of {count}");
}

#[test]
fn no_definitions_file_panics() {
    run_mutations(|random| {
        let text = if random.bool() {
            DEFINITIONS.to_owned()
        } else {
            generate::generate_definitions(random).to_string()
        };
        let read = Definitions::from_json(mutate(&text, random))
            .map_err(|error| assert!(!error.to_string().is_empty()));
        read.map(|definitions| exercise(definitions, SaveData::from_json(SAVE).unwrap(), random))
            .is_ok()
    });
}

#[test]
fn no_save_panics() {
    let definitions = Definitions::from_json(DEFINITIONS).unwrap();
    run_mutations(|random| {
        SaveData::from_json(mutate(SAVE, random))
            .map(|save| exercise(definitions.clone(), save, random))
            .is_ok()
    });
}

#[test]
fn no_log_panics() {
    let catalog = Catalog::new(Definitions::from_json(DEFINITIONS).unwrap()).unwrap();
    let engine = create_strict_builder()
        .catalog(&catalog)
        .restore(SaveData::from_json(SAVE).unwrap())
        .clock(|| 1500)
        .on_error(allow_problems(&["advance(\"manual\")"]))
        .build()
        .unwrap();
    let log = SharedBytes::default();
    let recording = engine.record(log.clone());
    engine.events().batch(|frame| {
        ["start", "f"].iter().for_each(|name| frame.emit(name, &json!({ "who": "bob" })))
    });
    engine.advance("manual", 1);
    engine
        .register_achievements(Definitions::from_json(DEFINITIONS).unwrap().into_iter().take(3))
        .unwrap();
    engine.emit("e", json!({ "n": 3, "who": "ann" }));
    recording.finish().unwrap();
    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();

    run_mutations(|random| {
        let victim = random.usize(..log.lines().count());
        let lines = log
            .lines()
            .enumerate()
            .map(|(at, line)| if at == victim { mutate(line, random) } else { line.into() });
        let (log, id) =
            (Vec::from_iter(lines).join(&b'\n'), &pick(random, catalog.definitions()).id);
        Replay::new(&catalog)
            .explain(&log[..], id)
            .map(|found| found.map(|explanation| explanation.to_string()))
            .is_ok()
    });
}
