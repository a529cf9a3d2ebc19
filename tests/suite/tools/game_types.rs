//! Checking definitions against the game's own types.

use std::collections::BTreeMap;

use laurels::tools::{Check, GameTypes, Playtest, Report};
use laurels::{BY_VARIANT, Definition, Event, Rule, Value, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::*;

const EXAMPLE: &str = include_str!("../../../examples/achievements.json");

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[expect(dead_code, reason = "only its schema is used")]
enum Kind {
    Bat,
    /// A doc comment gives a variant a schema of its own.
    Dragon,
}

#[derive(Serialize, JsonSchema)]
struct Slot {
    item: Kind,
    n: u32,
    inside: Vec<Slot>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Killed {
    kind: Kind,
    hit_points: Option<u32>,
    boss: bool,
    tags: Vec<Kind>,
    held: Slot,
    loot: Vec<Slot>,
    scores: BTreeMap<String, f32>,
    at: (f32, f32),
    extra: Value,
}

impl Event for Killed {
    const NAME: &str = "enemy:killed";
}

#[derive(Serialize, JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
enum Player {
    #[serde(rename = "player:moved")]
    Moved { distance: f32 },
    #[serde(rename = "player:slept")]
    Slept,
}

impl Event for Player {
    const NAME: &str = BY_VARIANT;
}

#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct AddGold {
    amount: u32,
    purse: Option<Purse>,
}

#[derive(Deserialize, JsonSchema)]
enum Purse {
    Pocket,
    Bank,
}

#[derive(Deserialize, JsonSchema)]
#[serde(tag = "kind")]
#[expect(dead_code, reason = "only its schema is used")]
enum Gift {
    Gold { amount: u32 },
    Move { to: Purse },
}

#[test]
fn params_of_a_tagged_enum_are_compared_with_the_variant_that_they_name() {
    let types = GameTypes::new().reward::<Gift>("give");
    let run_check = |params: Value| {
        let list = json!([{ "id": "a", "rewards": [{ "type": "give", "params": params }] }]);
        Check::json(list.to_string()).types(&types).run()
    };
    run_check(json!({ "kind": "Move", "to": "Bank" })).assert_clean();
    assert_mentions(
        run_check(json!({ "kind": "Move", "to": "bank" })),
        &["params.to: ", "mean \"Bank\""],
    );
    assert_mentions(
        run_check(json!({ "kind": "Moev", "to": "Bank" })),
        &["params.kind: ", "mean \"Move\""],
    );
}

fn create_game_types() -> GameTypes {
    (GameTypes::new().event::<Killed>().event::<Player>().named_event::<()>("run:started"))
        .reward::<AddGold>("wallet.addGold")
        .condition::<()>("night")
}

fn run_check(list: &Value) -> Report {
    Check::json(list.to_string()).types(&create_game_types()).run()
}

#[test]
fn each_mistake_planted_in_the_example_is_named_with_its_position() {
    Check::json(EXAMPLE).types(&create_game_types()).run().assert_clean();
    let bat = r#"{ "kind": "bat" }"#;
    let mistakes = [
        ("player:moved", "player:moevd", "did you mean \"player:moved\"?"),
        ("\"distance\"", "\"distnace\"", "has no \"distnace\"; did you mean \"distance\"?"),
        (bat, r#"{ "kind": "dragn" }"#, "never \"dragn\"; did you mean \"dragon\"?"),
        (bat, r#"{ "at.2": 1 }"#, "has no \"at.2\""),
        (bat, r#"{ "at.1": "up" }"#, "needs \"at.1\" as text"),
        (bat, r#"{ "loot.0.item": "dragn" }"#, "did you mean \"dragon\"?"),
        ("\"distance\"", "\"metres\"", "it has [\"distance\"]"),
        (bat, r#"{ "kind": "ogre" }"#, "it is one of"),
        (bat, r#"{ "tags": { "has": "Bat" } }"#, "did you mean \"bat\"?"),
        (bat, r#"{ "hit_points": 3 }"#, "did you mean \"hitPoints\"?"),
        (bat, r#"{ "boss": "true" }"#, "needs \"boss\" as text, and the game sends boolean"),
        (bat, r#"{ "tags": "bat" }"#, "the game sends a list of text"),
        (bat, r#"{ "kind * 2": { "gt": 1 } }"#, "needs \"kind\" as number"),
        (bat, r#"{ "loot": { "where": { "itme": "bat" } } }"#, "did you mean \"item\"?"),
        (bat, r#"{ "held": { "size": 1 } }"#, "needs \"held\" as a list"),
        ("\"count\": 6", r#""conditions": [{ "type": "nihgt" }]"#, "did you mean \"night\"?"),
        ("\"count\": 6", r#""conditions": [{ "type": "night", "params": 1 }]"#, "takes nothing"),
        ("wallet.addGold", "wallet.addgold", "no \"wallet.addgold\" reward; did you mean"),
        ("\"amount\": 50 ", "\"amuont\": 50 ", "params.amuont: the game takes no such field; did"),
        ("\"amount\": 50 ", "\"amount\": \"50\" ", "takes integer here, not \"50\""),
        ("\"amount\": 50 ", "\"amount\": -50 ", "takes 0 or more"),
        ("\"amount\": 50 ", "", "needs \"amount\""),
        ("\"amount\": 50 ", "\"amount\": 5, \"purse\": \"bank\"", "did you mean \"Bank\"?"),
    ];
    for (sound, wrong, words) in mistakes {
        let report =
            Check::json(EXAMPLE.replacen(sound, wrong, 1)).types(&create_game_types()).run();
        let [error] = &report.errors[..] else { panic!("{wrong}: {report}") };
        assert_mentions(error, &[words]);
        let line = EXAMPLE.lines().position(|line| line.contains(sound)).unwrap() + 1;
        assert_eq!(error.position.unwrap().line, line, "{error}");
    }
}

#[test]
fn what_the_game_can_send_is_accepted() {
    let filter = json!({
        "hitPoints": null, "tags": { "in": ["bat"] }, "held.item": "dragon", "held.n": { "gt": "hitPoints" },
        "loot.item": { "has": "bat" }, "loot": { "where": { "n * 2": { "gt": 1 }, "item": "bat" }, "size": 2 },
        "held.inside.inside.n": { "has": 1 }, "scores.any": { "gt": 1 }, "extra.what.ever": "x", "calendar:date": "12-25" });
    run_check(&json!({
        "stats": [{ "id": "kills", "event": "enemy:killed", "by": "kind" }],
        "achievements": [
            { "id": "a", "trigger": { "event": "enemy:killed", "filter": filter, "amountFrom": "stat:kills + hitPoints?" } },
            { "id": "b", "trigger": { "event": "player:slept", "conditions": [{ "type": "night" }] } },
            { "id": "c", "trigger": { "stat": "kills", "key": "dragon" } },
            { "id": "d", "trigger": { "event": "achievement:unlocked", "distinct": "achievementId", "count": 2 },
              "rewards": [{ "type": "wallet.addGold", "params": { "amount": 1, "purse": null } }] } ] }))
    .assert_clean();
}

#[test]
fn a_stats_key_and_a_by_that_an_event_lacks_are_checked() {
    let report = run_check(&json!({
        "stats": [{ "id": "kills", "event": "enemy:killed", "by": "kind" }],
        "achievements": [
            { "id": "a", "trigger": { "stat": "kills", "key": "dragn" } },
            { "id": "b", "trigger": { "by": "kind", "sequence": [{ "event": "enemy:killed" }, { "event": "run:started" }] } },
            { "id": "c", "trigger": { "event": "enemy:killed", "filter": { "loot.item": { "has": "bat" }, "loot.n": { "has": 3 } } } } ] }));
    assert_eq!((report.errors.len(), report.warnings.len()), (2, 1), "{report}");
    assert_mentions(
        report,
        &[
            "trigger.key: \"kind\" is never \"dragn\"",
            "trigger.by: the game's \"run:started\" event has no",
            "in a \"where\"",
        ],
    );
}

#[test]
#[should_panic(expected = "achievement \"a\", trigger.event: the game has no \"jumped\" event")]
fn definitions_built_in_rust_are_checked_too() {
    let definitions = [Definition::new("a").trigger(Rule::event("jumped"))];
    Check::definitions(definitions).types(&create_game_types()).run().assert_clean();
}

#[test]
fn the_types_survive_their_file_and_a_bad_file_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    create_game_types().write(&file).unwrap();
    assert_eq!(GameTypes::load(&file).unwrap(), create_game_types());
    std::fs::write(&file, EXAMPLE).unwrap();
    assert_mentions(GameTypes::load(&file).unwrap_err(), &["not a file of game types"]);
}

#[test]
fn the_games_schema_knows_its_names_and_suggests_its_values() {
    let (schema, mut schemas) = (create_game_types().definitions_schema(), boon::Schemas::new());
    let events = schema["definitions"]["GameEvent"].to_string();
    assert_mentions(events, &[r#""enum":["bat","dragon"]"#, "held.item", r#""enum":["distance"]"#]);
    let mut compiler = boon::Compiler::new();
    compiler.add_resource("schema.json", schema).unwrap();
    let index = compiler.compile("schema.json", &mut schemas).unwrap();
    let accepts =
        |text: &str| schemas.validate(&serde_json::from_str(text).unwrap(), index).is_ok();
    assert!(accepts(EXAMPLE));
    assert!(accepts(
        r#"[{ "id": "{e}", "trigger": { "event": "player:{e}" }, "each": [{ "e": "slept" }] }]"#
    ));
    assert!(!accepts(&EXAMPLE.replace("player:moved", "player:moevd")));
    assert!(!accepts(&EXAMPLE.replace("addGold", "addGlod")));
    assert!(!accepts(r#"{ "stats": [{ "id": "s", "event": "nothing" }] }"#));
}

#[test]
fn an_event_that_borrows_is_described_and_played_like_any_other() {
    #[derive(Serialize, JsonSchema)]
    struct Said<'a> {
        word: &'a str,
    }
    impl laurels::BorrowedEvent for Said<'_> {
        const NAME: &'static str = "said";
    }
    let list = || [Definition::new("a").trigger(Rule::event("said").filter("word", "hi"))];
    Check::definitions(list())
        .types(&GameTypes::new().borrowed_event::<Said>())
        .run()
        .assert_clean();
    Playtest::new(list()).send_borrowed(&Said { word: &String::from("hi") }).assert_unlocked("a");
}

#[test]
fn each_slip_and_each_harmful_patch_planted_in_the_example_is_named() {
    let released =
        laurels::Catalog::new(laurels::Definitions::from_json(EXAMPLE).unwrap()).unwrap();
    let log = r#"{ "event": "enemy:killed", "payload": { "kind": "bat" } }"#;
    let (six, first) = ("\"count\": 6", "\"id\": \"first-blood\",");
    let before_first = |entries: &str| format!("{entries} }}, {{ {first}");
    let tier =
        |n: u32| format!(r#""id": "t{n}", "trigger": {{ "event": "enemy:killed", "count": {n} }}"#);
    let announced = r#""id": "x", "trigger": { "event": "achievement:unlocked", "filter": { "achievementId": "marathn" } }"#;
    let plants = [
        ("\"kind\": \"bat\"", "\"kind\": \"Bat\"".to_owned(), "is never \"Bat\" in the log"),
        (first, before_first(announced), "did you mean \"marathon\"?"),
        (six, "\"count\": null".into(), "null is read as no count"),
        (six, format!(r#"{six}, "failOn": {{ "event": "player:slept" }}"#), "nothing resets this"),
        (
            first,
            before_first(&format!("{} }}, {{ {}", tier(10), tier(99))),
            "count this separately",
        ),
        (
            "\"kind\": \"bat\"",
            r#""loot.n": { "has": 1 }, "loot.item": { "has": "bat" }"#.into(),
            "in a \"where\"",
        ),
        ("\"distance\"", "\"(distance * 2\"".into(), "looks like a formula"),
        ("\"id\": \"platinum\"", "\"id\": \"diamond\"".into(), "looks like \"platinum\" renamed"),
        ("\"amountFrom\"", "\"maxOf\"".into(), "this starts over"),
        ("\"kind\": \"bat\"", "\"kind\": \"dragon\"".into(), "now stands for"),
        (six, "\"count\": 3".into(), "unlock it at once"),
        (first, before_first(&tier(10)), "this starts from 0"),
    ];
    for (sound, wrong, words) in plants {
        let check = Check::json(EXAMPLE.replacen(sound, &wrong, 1))
            .types(&create_game_types())
            .since(&released);
        assert_mentions(check.run_with_log(log.as_bytes()).unwrap(), &[words]);
    }
}
