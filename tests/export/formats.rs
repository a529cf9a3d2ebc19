//! What each format contains.

use std::fs;

use laurels::{Value, json};

use crate::readers::{Files, read_csv};
use crate::{Project, STORES, create_png};

const DEFINITIONS: &str = r#"{
  "stats": [
    { "id": "fastest", "title": "fastest", "event": "won", "minOf": "seconds", "platformName": "FASTEST" },
    { "id": "helper", "event": "jumped" }
  ],
  "achievements": [
    { "id": "slayer-{n}", "title": "slayer", "description": "slayer.description", "icon": "slayer-{n}", "points": 10,
      "trigger": { "event": "killed", "count": "{n}" }, "tiers": [{ "n": 1 }, { "n": 50 }] },
    { "id": "daily", "repeat": "daily", "title": "daily", "trigger": { "event": "killed" } },
    { "id": "ghost", "formerIds": ["spook", "phantom"], "hidden": true, "points": 5, "icon": "ghost.png",
      "title": "ghost", "description": "ghost.description", "lockedDescription": "ghost.hint", "lockedIcon": "locked" },
    { "id": "walk", "platformName": "WALK", "platformStat": "METRES", "points": 200, "title": "walk",
      "description": "walk.description", "trigger": { "event": "moved", "amountFrom": "m", "count": 10000 } }
  ]
}"#;
const ENGLISH: &str = "
fastest = Fastest
daily = Daily
slayer = Slayer { $n }
    .description = Defeat { $n ->
        [one] an enemy
       *[other] { $n } enemies
    }
ghost = Ghost
    .description = Die
    .hint = Be careless
walk = Walker
    .description = Walk { $target } m
";
const KOREAN: &str = "
fastest = 최고 기록
daily = 일일
slayer = 학살자 { $n }
    .description = 적 { $n }명 처치
ghost = 유령
    .description = 사망
    .hint = 방심
walk = 산책
    .description = { $target } m 걷기
";

fn create_project(icon_pixels: u32) -> Project {
    let project = Project::new(DEFINITIONS);
    project.write_file("locales/en.ftl", ENGLISH);
    project.write_file("locales/ko/achievements.ftl", KOREAN);
    for name in ["slayer-1", "slayer-50", "ghost", "locked"] {
        project.write_file(&format!("art/{name}.png"), create_png(icon_pixels, icon_pixels, name));
    }
    project
}

/// Returns the records of a CSV file, each with its cells joined by `|`.
fn list_records(files: &Files, name: &str) -> Vec<String> {
    read_csv(&files[name]).iter().map(|record| record.join("|")).collect()
}

#[test]
fn steam_gets_definitions_texts_icons_and_a_list_of_stats() {
    let (files, result) = create_project(256).export_files("steam --locales locales --icons art");
    let expected = [
        "api_name|setid|permission|spoiler|archived|progress_stat_name|progress_stat_min|progress_stat_max",
        "slayer-1||Client|false|false|slayer|0|1",
        "slayer-50||Client|false|false|slayer|0|50",
        "spook||Client|true|false|||",
        "WALK||Client|false|false|METRES|0|10000",
    ];
    assert_eq!(list_records(&files, "definitions.csv"), expected);
    let expected = [
        "api_name|field|english|koreana",
        "slayer-1|name|Slayer 1|학살자 1",
        "slayer-1|description|Defeat an enemy|적 1명 처치",
        "slayer-50|name|Slayer 50|학살자 50",
        "slayer-50|description|Defeat 50 enemies|적 50명 처치",
        "spook|name|Ghost|유령",
        "spook|description|Die|사망",
        "WALK|name|Walker|산책",
        "WALK|description|Walk 10000 m|10000 m 걷기",
    ];
    assert_eq!(list_records(&files, "localization.csv"), expected);
    let icons = [
        ("slayer-1_ACHIEVED.png", "slayer-1"),
        ("slayer-50_ACHIEVED.png", "slayer-50"),
        ("spook_ACHIEVED.png", "ghost"),
        ("spook_UNACHIEVED.png", "locked"),
    ];
    for (name, source) in icons {
        assert_eq!(files[name], create_png(256, 256, source));
    }
    assert_eq!(files.len(), 2 + icons.len());
    result.assert_lines("warning", &[r#"game.json:12:5: achievement "walk", icon: is missing"#]);
    let expected = [
        r#""FASTEST" in Steamworks before the import, as INT, or FLOAT"#,
        r#""slayer" in Steamworks before the import, as INT"#,
        r#""METRES""#,
        "periodic achievements left out: 1",
    ];
    result.assert_lines("note", &expected);
}

#[test]
fn epic_gets_one_archive_with_stats_thresholds_and_locked_texts() {
    let (files, result) = create_project(256).export_files("epic --locales locales --icons art");
    let expected = ["name|aggregationType", "FASTEST|MIN", "slayer|MAX", "METRES|MAX"];
    assert_eq!(list_records(&files, "stats.csv"), expected);
    let expected = [
        "name|hidden|statThresholds",
        "slayer-1|FALSE|slayer:1",
        "slayer-50|FALSE|slayer:50",
        "spook|TRUE|",
        "WALK|FALSE|METRES:10000",
    ];
    assert_eq!(list_records(&files, "achievementDefinitions.csv"), expected);
    let records = list_records(&files, "achievementLocalizations.csv");
    let expected = [
        "name|locale|lockedTitle|lockedDescription|unlockedTitle|unlockedDescription|flavorText|lockedIcon|unlockedIcon",
        "slayer-1||Slayer 1|Defeat an enemy|Slayer 1|Defeat an enemy||achievement-1.png|achievement-1.png",
        "spook||???|Be careless|Ghost|Die||achievement-3-locked.png|achievement-3.png",
        "spook|ko|???|방심|유령|사망||achievement-3-locked.png|achievement-3.png",
    ];
    assert_eq!([0, 1, 5, 6].map(|index| &records[index]), expected);
    assert_eq!(files["achievement-3-locked.png"], create_png(256, 256, "locked"));
    assert_eq!((records.len(), files.len()), (9, 7));
    result.assert_lines("warning", &["the points total 225, so they are left out", "icon"]);
}

#[test]
fn epic_gets_the_points_as_xp_if_they_total_1000() {
    let create_project = |points: [u32; 6]| {
        let rows = Vec::from_iter((0..).zip(points).map(|(n, xp)| json!({ "n": n, "xp": xp })));
        Project::new(json!([{ "id": "a{n}", "points": "{xp}", "each": rows }]))
    };
    let (files, _) = create_project([200, 200, 200, 200, 195, 5]).export_files("epic");
    let records = list_records(&files, "achievementDefinitions.csv");
    assert_eq!(records[0], "name|hidden|statThresholds|user_epic_achievements_xp");
    assert_eq!(records[6], "a5|FALSE||5");
    let expected = ["not 193; use 195", "not 7; use 5"];
    create_project([200, 200, 200, 200, 193, 7]).assert_refused("epic", &expected);
}

#[test]
fn google_play_gets_one_archive_without_header_rows() {
    let (files, _) = create_project(512).export_files("google-play --locales locales --icons art");
    let expected = [
        "Slayer 1|Defeat an enemy|False||Revealed|10|1",
        "Slayer 50|Defeat 50 enemies|True|50|Revealed|10|2",
        "Ghost|Die|False||Hidden|5|3",
        "Walker|Walk 10000 m|True|10000|Revealed|200|4",
    ];
    assert_eq!(list_records(&files, "AchievementsMetadata.csv"), expected);
    let records = list_records(&files, "AchievementsLocalizations.csv");
    assert_eq!((records.len(), &*records[2]), (4, "Ghost|유령|사망|ko-KR"));
    let expected =
        ["Slayer 1|achievement-1.png", "Slayer 50|achievement-2.png", "Ghost|achievement-3.png"];
    assert_eq!(list_records(&files, "AchievementsIconsMappings.csv"), expected);
    assert_eq!((files.len(), &files["achievement-3.png"]), (6, &create_png(512, 512, "ghost")));
}

#[test]
fn json_is_the_expanded_list() {
    let (files, result) = create_project(1).export_files("json --locales locales");
    let list: Value = serde_json::from_slice(&files["export.json"]).unwrap();
    let expected = json!({
        "id": "slayer-50", "platformName": "slayer-50", "platformStat": "slayer", "target": 50,
        "title": "Slayer 50", "description": "Defeat 50 enemies", "icon": "slayer-50", "points": 10,
        "trigger": { "stat": "slayer-{n}", "count": 50 }, "revealWhen": { "unlocked": ["slayer-1"] },
        "family": { "id": "slayer-{n}", "values": { "n": 50 } },
        "translations": { "ko": { "title": "학살자 50", "description": "적 50명 처치" } },
    });
    assert_eq!(list["achievements"][1], expected);
    assert_eq!(list["languages"], json!(["en", "ko"]));
    assert_eq!(list["stats"][0]["translations"]["ko"]["title"], "최고 기록");
    assert_eq!(["achievements", "stats"].map(|key| list[key].as_array().unwrap().len()), [4, 3]);
    result.assert_lines("warning", &[]);
}

#[test]
fn random_text_survives_byte_for_byte() {
    let pieces =
        ["\"", "'", " ", ";", "\\", "\t", "é", "e\u{301}", "行", "שלום", "🏆", "\u{feff}", "#"];
    let mut random = fastrand::Rng::with_seed(25);
    for store in STORES {
        let separators = if store == "google-play" { &[][..] } else { &[",", "\n", "\r\n", "\r"] };
        let pieces = [&pieces[..], separators].concat();
        let mut create_text =
            || String::from_iter((0..8).map(|_| *random.choice(&pieces).unwrap()));
        let texts = Vec::from_iter((0..200).map(|_| [create_text(), create_text()]));
        let definitions = texts.iter().enumerate().map(|(index, [title, description])| {
            json!({ "id": format!("a{index}"), "title": title, "description": description, "points": 5 })
        });
        let (files, _) = Project::new(Value::from_iter(definitions)).export_files(store);
        let (name, header_count, columns) = match store {
            "steam" => ("localization.csv", 1, 2..3),
            "epic" => ("achievementLocalizations.csv", 1, 4..6),
            _ => ("AchievementsMetadata.csv", 0, 0..2),
        };
        let records = read_csv(&files[name]);
        let cells = records[header_count..].iter().flat_map(|record| &record[columns.clone()]);
        assert!(cells.eq(texts.as_flattened()), "{store}");
    }
}

#[test]
fn a_formula_is_reported_and_written_unchanged() {
    for (store, text) in STORES.into_iter().flat_map(|store| {
        ["=1+1", "+A1", "-A1", "@SUM(A1)", "\tx", " =A1", "＝A1"].map(|text| (store, text))
    }) {
        let project = Project::new(json!([
            { "id": "a", "title": text, "description": "1+1=2", "points": 5 },
            { "id": "b", "title": "B", "description": text, "points": 5, "platformName": "=B" },
        ]));
        let (files, result) = project.export_files(store);
        let warnings = result.list_lines("warning");
        let formula_count = warnings.iter().filter(|line| line.contains("as a formula")).count();
        assert_eq!(formula_count, if store == "google-play" { 2 } else { 3 }, "{}", result.text);
        let mut cells = files.values().flat_map(|file| read_csv(file)).flatten();
        assert!(cells.any(|cell| cell == text));
    }
}

#[test]
fn each_language_gets_the_stores_nearest_code() {
    let project = Project::new(json!([{ "id": "a", "title": "a", "points": 5 }]));
    let tags = ["de", "en-GB", "en-US", "eo", "es", "es-MX", "fr", "nb", "pt", "zh-CN", "zh_TW"];
    for tag in tags {
        project.write_file(&format!("locales/{tag}.ftl"), format!("a = {tag}"));
    }
    let options = "--locales locales --fallback-language en-US";
    let (files, result) = project.export_files(&format!("steam {options}"));
    let expected = [
        "api_name|field|english|german|spanish|latam|french|norwegian|brazilian|schinese|tchinese",
        "a|name|en-US|de|es|es-MX|fr|nb|pt|zh-CN|zh_TW",
    ];
    assert_eq!(list_records(&files, "localization.csv")[..2], expected);
    let expected = [r#""en-GB" is left out"#, r#"matches "eo""#, "description", "icon"];
    result.assert_lines("warning", &expected);

    let list_codes = |store, name, column: usize| {
        let (files, _) = project.export_files(&format!("{store} {options}"));
        Vec::from_iter(read_csv(&files[name]).iter().map(|record| &*record[column])).join(" ")
    };
    let expected = "de-DE en-GB es-ES es-419 fr-FR no-NO pt-BR zh-CN zh-TW";
    assert_eq!(list_codes("google-play", "AchievementsLocalizations.csv", 3), expected);
    let expected = "locale  de eo es-ES es-MX fr nb pt-BR zh-Hans zh-Hant";
    assert_eq!(list_codes("epic", "achievementLocalizations.csv", 1), expected);

    let (files, _) = project.export_files("steam --fallback-language ja");
    assert_eq!(list_records(&files, "localization.csv")[0], "api_name|field|japanese");
    project.assert_refused("steam --fallback-language english", &["is not a language tag"]);
}

#[test]
fn a_progress_stat_that_would_unlock_at_the_wrong_time_is_reported() {
    let create_project = |trigger: Value| {
        let platform_stat = trigger.get("stat").map(|_| "V");
        let stats =
            json!([{ "id": "speed", "event": "moved", "latest": "v", "platformName": "V" }]);
        let achievement = json!({
            "id": "a", "title": "A", "description": "A", "trigger": trigger, "requires": { "points": 1 },
            "platformStat": platform_stat,
        });
        Project::new(json!({ "stats": stats, "achievements": [achievement] }))
    };
    let trigger = json!({ "stat": "speed", "count": 9.5 });
    let (_, result) = create_project(trigger.clone()).export_files("steam");
    result.assert_lines("warning", &["icon", "requires: Steam ignores this"]);
    result.assert_lines("note", &["as FLOAT"]);
    let (files, result) = create_project(trigger.clone()).export_files("epic");
    result.assert_lines("warning", &["icon", "the LATEST stat \"V\" is at least 9.5"]);
    assert_eq!(list_records(&files, "achievementDefinitions.csv")[1], "a|FALSE|");
    let (_, result) = create_project(json!({ "all": [trigger] })).export_files("steam");
    result.assert_lines("warning", &["icon"]);
}

#[test]
fn an_export_is_reproducible_and_changes_only_its_own_files() {
    let project = Project::new(json!([{ "id": "a", "icon": "out/a_ACHIEVED.png" }]));
    let icon = create_png(256, 256, "its own destination");
    project.write_file("out/a_ACHIEVED.png", &icon);
    project.write_file("other.txt", "other");
    #[cfg(unix)]
    std::os::unix::fs::symlink("../other.txt", project.get_path("out/definitions.csv")).unwrap();
    let read_file = |name| fs::read(project.get_path(name)).unwrap();
    let archives = ["epic", "steam", "epic"].map(|store| {
        let result =
            project.run_command(&format!("export game.json --output out --format {store}"));
        assert_eq!(result.status, Some(0), "{}", result.text);
        read_file("out/epic.zip")
    });
    assert_eq!(archives[0], archives[2]);
    assert_eq!([read_file("out/a_ACHIEVED.png"), read_file("other.txt")], [icon, b"other".into()]);
    assert_eq!(fs::read_dir(project.get_path("out")).unwrap().count(), 4);

    let result = project.run_command("export game.json --output other.txt --format json");
    assert_eq!(result.status, Some(1));
    result.assert_lines("error", &["other.txt: cannot be written"]);
}
