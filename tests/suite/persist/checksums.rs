//! Which changes to a stored save its checksum detects as corruption.

use laurels::{MemoryStorage, Persist, SaveData, SaveError, Value, json};

use crate::support::*;

const KEY: &str = "overworld:achievements";

/// A stored save with every kind of value in it.
fn create_stored_save() -> String {
    let params = json!({ "amount": 1.5, "name": "é/\"😀", "rare": true, "list": [-3, 7, 1e30] });
    let list = json!([
        { "id": "count", "trigger": { "event": "e", "count": 90 } },
        { "id": "set", "trigger": { "event": "e", "distinct": "k", "count": 9 } },
        { "id": "owing", "rewards": [{ "type": "gold", "params": params }] },
    ]);
    let storage = MemoryStorage::new();
    let persist = Persist::new(storage.clone()).version(4);
    let engine = create_builder(list).clock(|| 1_700_000_000_123).persist(persist).build().unwrap();
    engine.emit("e", json!({ "k": ["bat", 0.25, 12] }));
    engine.unlock("owing");
    engine.dispose().unwrap();
    String::from_utf8(storage.get(KEY).unwrap()).unwrap()
}

#[test]
fn every_changed_digit_is_damage() {
    let save = create_stored_save();
    let digits = Vec::from_iter(save.match_indices(|c: char| c.is_ascii_digit()));
    assert!(digits.len() > 30);
    for (position, digit) in digits {
        for other in ('0'..='9').filter(|other| !digit.starts_with(*other)) {
            let changed = format!("{}{other}{}", &save[..position], &save[position + 1..]);
            let read = SaveData::from_json(&changed);
            assert!(matches!(read, Err(SaveError::Invalid(_))), "{changed}");
        }
    }
}

#[test]
fn a_save_can_be_edited_by_deleting_its_checksum() {
    let mut save: Value = serde_json::from_str(&create_stored_save()).unwrap();
    save["state"]["progress"]["count"] = json!(80);
    let error = SaveData::from_json(save.to_string()).unwrap_err();
    assert_mentions(error, &["delete the key `checksum`"]);
    save.as_object_mut().unwrap().remove("checksum");
    assert_eq!(SaveData::from_json(save.to_string()).unwrap().progress("count"), 80.0);
}

#[test]
fn values_that_are_swapped_are_damage() {
    let save = create_stored_save();
    for (from, to) in [(r#""count":1,"set":3"#, r#""count":3,"set":1"#), ("[-3,7,", "[7,-3,")] {
        let changed = save.replace(from, to);
        assert_mentions(SaveData::from_json(changed).unwrap_err(), &["checksum"]);
    }
}

#[test]
fn a_save_that_was_only_reformatted_is_whole() {
    let save = create_stored_save();
    let value: Value = serde_json::from_str(&save).unwrap();
    let pretty = format!("{value:#}\n").replace('\n', "\r\n");
    let mut in_a_database = value.clone();
    in_a_database["_id"] = json!("player-1");
    let utf16 = |order: fn(u16) -> [u8; 2]| {
        Vec::from_iter(format!("\u{feff}{pretty}").encode_utf16().flat_map(order))
    };
    let through_toml: Value = toml::from_str(&toml::to_string(&value).unwrap()).unwrap();
    let forms: [Vec<u8>; _] = [
        pretty.clone().into(),
        format!("\u{feff}{save}").into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        in_a_database.to_string().into(),
        through_toml.to_string().into(),
        save.replace('é', "\\u00e9").replace('/', "\\/").into(),
        save.replace(r#""count":1,"#, r#""count":1.0,"#).replace("0.25", "25e-2").into(),
    ];
    let whole = SaveData::from_json(&save).unwrap();
    for form in forms {
        assert_ne!(form, save.as_bytes());
        assert_eq!(SaveData::from_json(form).unwrap(), whole);
    }
    assert_eq!(serde_json::from_value::<SaveData>(value).unwrap(), whole);
}
