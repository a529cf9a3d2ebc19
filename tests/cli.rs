//! The `laurels` command, as a process.

mod error_hook;

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};

use error_hook::{allow_problems, create_strict_builder};
use laurels::{Definitions, FileStorage, Persist, RecoveryLog, Storage, StorageError, Value, json};

const DEFINITIONS: &str = r#"[
  { "id": "walk", "title": "行走", "trigger": { "event": "moved", "amountFrom": "m", "count": 10 }, "rewards": [{ "type": "gold" }] },
  { "id": "clean", "scope": "slot", "trigger": { "event": "won", "failOn": { "event": "hurt" } } }
]"#;

struct Folder(tempfile::TempDir);

struct Ran {
    status: Option<i32>,
    out: String,
    err: String,
}

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("a.json", DEFINITIONS);
        folder
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// The name and the content of each file.
    fn files(&self) -> BTreeMap<String, String> {
        let mut files = BTreeMap::new();
        for file in std::fs::read_dir(&self.0).unwrap() {
            let name = file.unwrap().file_name().into_string().unwrap();
            files.insert(name.clone(), self.read(&name));
        }
        files
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_laurels"));
        command.args(arguments.split(' ')).current_dir(&self.0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, arguments: &str, input: &str) -> Ran {
        let mut child = self.command(arguments).spawn().unwrap();
        let _may_have_exited = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { status: output.status.code(), out, err }
    }
}

impl Ran {
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

const WALK: &str =
    "{\"at\":61500,\"event\":\"moved\",\"payload\":{\"m\":6}}\n{\"event\":\"hurt\"}\n";

#[test]
fn replay_carries_on_from_a_save_and_reports_only_this_runs_unlocks() {
    let folder = Folder::new();
    let runs = [(); 3].map(|()| folder.run("replay a.json - --save save.json --json", WALK).json());
    assert_eq!(runs.each_ref().map(|run| run["unlocks"].as_array().unwrap().len()), [0, 1, 0]);
    let expected = json!({
        "progress": {
            "walk": {
                "current": 12, "target": 10, "unlocked": true, "unlockedAt": 61500, "failed": false,
                "times": 1, "active": true, "concealed": false,
            },
            "clean": {
                "current": 0, "target": 1, "unlocked": false, "failed": true,
                "times": 0, "active": true, "concealed": false,
            },
        },
        "stats": {},
        "totals": { "unlocked": 1, "total": 2, "points": 0, "maxPoints": 0 },
        "unlocks": ["walk"],
        "rewards": [{ "achievement": "walk", "type": "gold", "params": {} }],
    });
    assert_eq!(runs[1], expected);
}

#[test]
fn show_prints_replays_table_and_changes_nothing() {
    let folder = Folder::new();
    let table = folder.run("replay a.json - --save save.json", &WALK.repeat(2)).out;
    let expected = "\
walk   行走  ████████████████████  12 / 10  unlocked 0:01:01.500
clean        ░░░░░░░░░░░░░░░░░░░░  0 / 1    failed
1 of 2 unlocked
";
    assert_eq!(table, expected);
    let save = folder.read("save.json");
    assert_eq!(folder.run("show a.json save.json", "").out, expected);
    assert_eq!(folder.read("save.json"), save);

    folder.write(
        "old.json",
        r#"{"state":{"progress":{"walk":50},"unlocked":{"clean":1700000000000}},"version":7}"#,
    );
    let shown = folder.run("show a.json old.json", "").out;
    assert!(
        shown.contains("unlocks at the next launch")
            && shown.contains("unlocked 2023-11-14T22:13:20Z"),
        "{shown}"
    );
}

#[test]
fn bad_input_exits_with_1_names_the_place_and_leaves_the_save() {
    let folder = Folder::new();
    folder.run("replay a.json - --save save.json", WALK);
    folder.write("bad.jsonl", &format!("{WALK}oops\n"));
    folder.write("bad.json", "[\n{ \"id\": 1 }]");
    let save = folder.read("save.json");
    let cases = [
        ("replay a.json bad.jsonl --save save.json", "bad.jsonl: line 3"),
        ("replay bad.json - --save save.json", "bad.json:2:3"),
        ("replay a.json none.jsonl --save save.json", "none.jsonl"),
        ("replay a.json - --save bad.json", "bad.json: not a valid save"),
        ("replay a.json - --with a.json", "used twice"),
        ("show a.json none.json", "none.json"),
        ("explain a.json - wlak", "did you mean \"walk\""),
    ];
    for (arguments, words) in cases {
        let ran = folder.run(arguments, "");
        assert!(
            ran.status == Some(1) && ran.out.is_empty() && ran.err.contains(words),
            "{arguments}: {}",
            ran.err
        );
    }
    assert_eq!(folder.read("save.json"), save);
}

#[test]
fn a_running_games_save_can_be_shown_but_not_replaced() {
    let folder = Folder::new();
    folder.run("replay a.json - --save save.json", WALK);
    let _game = create_strict_builder()
        .persist(Persist::new(FileStorage::at(folder.0.path().join("save.json"))))
        .build()
        .unwrap();
    assert!(
        folder
            .run("replay a.json - --save save.json", WALK)
            .err
            .contains("another engine or process")
    );
    assert_eq!(
        folder.run("show a.json save.json --json", "").json()["progress"]["walk"]["current"],
        6
    );
}

#[test]
fn check_fails_on_errors_and_on_warnings_only_if_asked() {
    let folder = Folder::new();
    folder.write("odd.json", r#"[{ "id": "all", "trigger": { "unlocked": ["walk"] } }]"#);
    let status = |arguments| folder.run(arguments, WALK).status.unwrap();
    let runs = [
        "check odd.json",
        "check odd.json --deny-warnings",
        "check a.json odd.json --deny-warnings",
        "check a.json a.json",
        "check a.json --log - --deny-warnings",
    ];
    assert_eq!(runs.map(status), [0, 1, 0, 1, 1]);
    let expected = "warning: odd.json:1:43: achievement \"all\", trigger.unlocked[0]: no achievement has the id \"walk\"\n1 achievement, 0 errors, 1 warning\n";
    assert_eq!(folder.run("check odd.json", "").out, expected);
    assert_eq!(
        folder.run("check odd.json --json", "").json()["warnings"][0]["position"],
        json!({ "line": 1, "column": 43 })
    );
}

#[test]
fn explain_and_schema_print_their_answers() {
    let folder = Folder::new();
    assert!(
        folder
            .run("explain a.json - clean", WALK)
            .out
            .starts_with("\"clean\" is locked, at 0 of 1: \"hurt\" failed it on line 2")
    );
    assert_eq!(
        folder.run("explain a.json - clean --json", WALK).json()["rules"][0]["failures"]["times"],
        1
    );
    assert_eq!(folder.run("schema", "").json(), Definitions::json_schema());
}

#[test]
fn control_characters_reach_the_terminal_escaped() {
    let (folder, evil) = (Folder::new(), "\u{1b}[2J\u{9b}\r\u{7}");
    let rule = json!({ "event": "e", "filter": { evil: { "in": [evil] } }, "distinct": evil, "count": 2, "conditions": [{ "type": evil }] });
    folder.write("evil.json", &json!([{ "id": evil, "title": evil, "trigger": rule }]).to_string());
    let log = format!(
        "{}\n{}\n",
        json!({ "event": "e", "payload": { evil: evil } }),
        json!({ "event": "e", "payload": { evil: [1, format!("{evil}!")] } })
    );
    let explain = format!("explain evil.json - {evil}");
    let runs = [
        "replay evil.json -",
        "replay evil.json - --json",
        "check evil.json",
        &explain,
        &format!("show evil.json {evil}"),
    ];
    let bad_line = folder.run("replay a.json -", &json!({ evil: 1 }).to_string());
    for Ran { out, err, .. } in
        runs.iter().map(|arguments| folder.run(arguments, &log)).chain([bad_line])
    {
        let text = out + &err;
        assert!(
            text.contains("[2J") && !text.replace('\n', "").contains(char::is_control),
            "{text:?}"
        );
    }
}

#[test]
fn a_closed_pipe_is_not_a_panic() {
    let folder = Folder::new();
    let mut child = folder.command("replay a.json -").spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
}

/// Its `save.json` is cut off, and has a good backup of version 7.
fn folder_with_a_damaged_save() -> Folder {
    let folder = Folder::new();
    folder.write("save.json", r#"{"state":{"progress":{"walk":1},"unlocked":{}},"version":7}"#);
    folder.run("replay a.json - --save save.json", WALK);
    folder.write("save.json", "{ cut off");
    folder
}

#[test]
fn replay_recovers_a_damaged_save_from_its_backup_and_keeps_its_version() {
    let folder = folder_with_a_damaged_save();
    let ran = folder.run("replay a.json - --save save.json --json", WALK);
    assert_eq!(ran.json()["progress"]["walk"]["current"], 13);
    assert!(ran.err.starts_with("warning: ") && ran.err.contains("damaged"), "{}", ran.err);
    let save = laurels::SaveData::from_json(folder.read("save.json")).unwrap();
    assert_eq!((save.version(), save.progress("walk")), (7, 13.0));
    let mut files = std::fs::read_dir(&folder.0).unwrap();
    assert!(files.any(|file| std::fs::read(file.unwrap().path()).unwrap() == b"{ cut off"));
}

#[test]
fn show_and_explain_read_the_backup_of_a_damaged_save_and_write_nothing() {
    let folder = folder_with_a_damaged_save();
    let before = folder.files();
    let shown = folder.run("show a.json save.json --json", "");
    let explained = folder.run("explain a.json - walk --save save.json --json", "");
    for ran in [&shown, &explained] {
        assert!(ran.err.starts_with("warning: save.json: the save is damaged"), "{}", ran.err);
        assert!(ran.status == Some(0) && ran.err.contains("backup"), "{}", ran.err);
    }
    assert_eq!(shown.json()["progress"]["walk"]["current"], 7);
    assert_eq!(explained.json()["progress"]["current"], 7);
    assert_eq!(folder.files(), before);

    folder.write("save.json.bak", "{ cut off too");
    let ran = folder.run("show a.json save.json", "");
    assert!(ran.status == Some(1) && ran.err.contains("no good backup"), "{}", ran.err);

    std::fs::remove_file(folder.0.path().join("save.json")).unwrap();
    let before = folder.files();
    let ran = folder.run("show a.json save.json --json", "");
    assert_eq!(ran.json()["progress"]["walk"]["current"], 0);
    assert!(ran.err.contains("the save is missing"), "{}", ran.err);
    assert_eq!(folder.files(), before);
}

#[test]
fn show_has_the_unlocks_that_only_the_recovery_log_holds() {
    let folder = Folder::new();
    let storage = FileStorage::at(folder.0.path().join("save.json"));
    let game = create_strict_builder()
        .definitions(Definitions::from_json(DEFINITIONS).unwrap())
        .persist(Persist::new(RefusesWrites(storage)).version(3))
        .on_error(allow_problems(&["the disk is full"]))
        .build()
        .unwrap();
    game.unlock("clean");
    drop(game);
    let before = folder.files();
    let ran = folder.run("show a.json save.json --json", "");
    assert!(ran.err.contains("recovery log"), "{}", ran.err);
    assert_eq!(ran.json()["progress"]["clean"]["unlocked"], true);
    assert_eq!(folder.files(), before);
}

/// Leaves the files as a crash before the first write does.
struct RefusesWrites(FileStorage);

impl Storage for RefusesWrites {
    fn read(&mut self, key: &str) -> Result<Option<Vec<u8>>, StorageError> {
        self.0.read(key)
    }

    fn write(&mut self, _: &str, _: &[u8]) -> Result<(), StorageError> {
        Err(std::io::Error::other("the disk is full").into())
    }

    fn recovery_log(&mut self, key: &str) -> Result<Option<Box<dyn RecoveryLog>>, StorageError> {
        self.0.recovery_log(key)
    }
}

#[test]
fn the_table_shows_points_periods_seasons_and_stats() {
    let folder = Folder::new();
    let file = json!({
        "stats": [{ "id": "kills", "title": "Kills", "event": "kill", "by": "kind" }, { "id": "best", "event": "won", "minOf": "t" }],
        "achievements": [
            { "id": "first", "points": 5, "group": "War", "trigger": { "stat": "kills" } },
            { "id": "weekly", "repeat": "weekly", "trigger": { "event": "kill", "count": 4 } },
            { "id": "spooky", "points": 1, "hidden": true, "available": { "from": "2027-10-25" } } ] });
    folder.write("b.json", &file.to_string());
    let kill =
        |kind| json!({ "at": 1_700_000_000_000_u64, "event": "kill", "payload": { "kind": kind } });
    let log = format!("{}\n{}\n{}", kill("\u{9b}bat"), kill("rat"), kill("rat"));
    let expected = "\
first   ████████████████████  1 / 1  5 points  unlocked 2023-11-14T22:13:20Z
weekly  ███████████████░░░░░  3 / 4            weekly through 2023-11-19, completed 0 times
spooky  ░░░░░░░░░░░░░░░░░░░░  0 / 1  1 point   not active, concealed, available from 2027-10-25
War: 1 of 1 unlocked, 5 of 5 points
1 of 2 unlocked, 5 of 6 points

Stats
kills          Kills  3
  \"rat\"               2
  \"\\u{9b}bat\"         1
best                  no value
";
    assert_eq!(folder.run("replay b.json - --save save.json", &log).out, expected);
    assert_eq!(folder.run("show b.json save.json", "").out, expected);
}

#[test]
fn check_and_schema_take_the_games_types_and_check_takes_the_last_release() {
    let folder = Folder::new();
    let events = json!({ "moved": true, "won": true, "hurts": true });
    folder
        .write("types.json", &json!({ "events": events, "rewards": { "gold": true } }).to_string());
    let ran = folder.run("check a.json --types types.json", "");
    assert!(ran.status == Some(1) && ran.out.contains("did you mean \"hurts\"?"), "{}", ran.out);
    assert!(folder.run("schema --types types.json", "").out.contains("\"hurts\""));
    assert!(
        folder.run("schema --types a.json", "").err.contains("a.json: not a file of game types")
    );

    folder.write("new.json", &DEFINITIONS.replace("10", "5"));
    let ran = folder.run("check new.json --since a.json", "");
    assert!(ran.status == Some(0) && ran.out.contains("falls from 10 to 5"), "{}", ran.out);
    assert_eq!(folder.run("check new.json --since none.json", "").status, Some(1));
}
