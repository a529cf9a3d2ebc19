//! The fingerprints by which a save recognises parts, guards and steps.

use laurels::{Value, json};

use crate::support::*;

fn hash_fnv(text: &str) -> String {
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    format!("{:016x}", text.bytes().fold(0xcbf2_9ce4_8422_2325, mix))
}

fn save_after_one_event(trigger: Value) -> String {
    let engine = create_strict_builder()
        .definitions(parse_definitions(define_single(trigger)))
        .build()
        .unwrap();
    engine.emit("first", json!({}));
    engine.export().to_json()
}

/// Every field of the first release's rules, in the order and spelling that it hashed.
const STEP: &str = concat!(
    r#"{"any":[{"event":"é\n\"{","count":2.5,"filter":{"a":{"gt":-1,"lte":18446744073709551615},"#,
    r#""b":{"has":[1],"not":{"in":["x",null,true]}},"c":0.1,"#,
    r#""d":{"exists":true,"prefix":"p","sameAs":"a"}},"#,
    r#""conditions":[{"type":"t","params":{"a":[],"b":{}},"negate":true},{"type":"u","params":{}}],"#,
    r#""amountFrom":"n","resetOn":{"event":"r","count":3,"maxOf":"m"},"#,
    r#""failOn":{"all":[{"event":"f","distinct":"d"}]},"by":"k","within":1500}]}"#,
);

#[test]
fn a_rule_has_the_fingerprint_that_the_first_release_gave_it() {
    let step: Value = serde_json::from_str(STEP).unwrap();
    let of_steps = hash_fnv(&format!(r#"[{{"event":"first"}},{STEP}]"#));
    let save = save_after_one_event(json!({ "sequence": [{ "event": "first" }, step] }));
    assert_mentions(save, &[&of_steps]);

    let of_part = hash_fnv(&STEP.replace(r#""count":2.5,"#, "").replace(r#""count":3,"#, ""));
    let save = save_after_one_event(json!({ "all": [{ "event": "first" }, step] }));
    assert_mentions(save, &[&of_part]);
}
