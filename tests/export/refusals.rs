//! What a store would refuse.

use laurels::{Value, json};

use crate::{Project, STORES, create_png};

#[test]
fn every_refusal_has_a_position_and_a_fix() {
    let project = Project::new(
        r#"[
  { "id": "comma", "points": 5, "title": "Veni, vidi" },
  { "id": "seven", "points": 7 },
  { "id": "long", "points": 5, "trigger": { "event": "moved", "count": 50000 } },
  { "id": "plain", "points": 5, "icon": "absent.png" }
]"#,
    );
    let expected = [
        r#"game.json:2:33: achievement "comma", title: "Veni, vidi" has a comma, which Google Play refuses; reword it"#,
        r#"game.json:3:20: achievement "seven", points: Google Play takes 5 to 200 points in steps of 5, not 7; use 5"#,
        r#"game.json:4:32: achievement "long", trigger: Google Play takes a whole number of steps up to 10000, not 50000; count"#,
        r#"game.json:5:33: achievement "plain", icon: "absent.png" is not a file; correct it"#,
    ];
    project.assert_refused("google-play", &expected);
    project.assert_refused("steam", &expected[3..]);
    project.assert_refused("epic", &expected[3..]);
}

#[test]
fn each_limit_accepts_its_boundary_and_refuses_the_next_value() {
    let count = |count: f64| json!({ "manual": count });
    let long_text = |length| json!("行".repeat(length));
    let cases = [
        ("google-play", "points", json!(5), json!(0), "not 0; use 5"),
        ("google-play", "points", json!(200), json!(205), "not 205; use 200"),
        ("google-play", "title", long_text(100), long_text(101), "has 101 characters"),
        ("google-play", "description", long_text(500), long_text(501), "has 501 characters"),
        ("google-play", "description", json!("a b"), json!("a\nb"), "has a line break"),
        ("google-play", "title", json!("a"), json!(" "), "is blank"),
        ("google-play", "id", json!("a;b"), json!("a,b"), "would refuse the id as a title"),
        ("google-play", "trigger", count(10_000.0), count(10_001.0), "not 10001"),
        (
            "google-play",
            "trigger",
            json!({ "all": [{ "event": "e", "count": 50_000 }] }),
            count(2.5),
            "not 2.5",
        ),
        ("epic", "trigger", count(2_147_483_647.0), count(2_147_483_648.0), "32-bit integer"),
        ("epic", "trigger", count(2.0), count(2.5), "not 2.5"),
        ("epic", "platformName", json!("100"), json!("100%"), "has a '%'"),
        ("epic", "platformStat", json!("a-b"), json!("a:b"), "has a ':'"),
        ("steam", "id", json!("a".repeat(127)), json!("a".repeat(128)), "longer than 127 bytes"),
        ("steam", "platformStat", json!("a b"), json!("a\0b"), "has a control character"),
    ];
    for (store, field, accepted, refused, expected) in cases {
        let [accepted, refused] = [accepted, refused].map(|value| {
            let mut definition =
                json!({ "id": "a", "points": 5, "trigger": { "manual": 2 }, "platformStat": "S" });
            definition[field] = value;
            Project::new(json!([definition]))
        });
        accepted.export_files(store);
        refused.assert_refused(store, &[expected]);
    }
}

#[test]
fn the_limits_of_a_whole_list_are_checked() {
    let create_project = |count| {
        Project::new(Value::from_iter(
            (0..count).map(|n| json!({ "id": format!("a{n}"), "points": 5 })),
        ))
    };
    create_project(400).export_files("google-play");
    let project = create_project(401);
    project.assert_refused("google-play", &["there are 401 achievements", "the points total 2005"]);
    assert!(project.export_files("steam").1.list_lines("warning")[0].contains("Steam allows 100"));

    let project = Project::new(
        json!([{ "id": "a{n}", "title": "A", "points": 5, "each": [{ "n": 1 }, { "n": 2 }] }]),
    );
    project
        .assert_refused("google-play", &[r#""a2" (row 2), title: "A" is also the title of "a1""#]);
}

#[test]
fn a_platform_name_belongs_to_one_achievement_or_one_stat() {
    let project = Project::new(
        r#"{ "stats": [{ "id": "total", "event": "e", "platformName": "score" }], "achievements": [
  { "id": "score-{n}", "points": 5, "trigger": { "event": "e", "count": "{n}" }, "tiers": [{ "n": 2 }, { "n": 3 }] },
  { "id": "new", "points": 5, "formerIds": ["old"] },
  { "id": "a", "points": 5, "platformName": "old" },
  { "id": "b", "points": 5, "platformName": "new" },
  { "id": "c", "points": 5, "platformName": "score" },
  { "id": "d", "points": 5, "platformStat": "S", "trigger": { "event": "e", "count": 2 } },
  { "id": "e", "points": 5, "platformStat": "S", "trigger": { "event": "e", "count": 3 } },
  { "id": "f", "points": 5, "platformStat": "S", "trigger": { "event": "other", "count": 3 } }
] }"#,
    );
    let expected = [
        r#"the stat "total" has the platform name "score" too; set a unique "platformStat""#,
        r#"achievement "a", platformName: the achievement "new" has the platform name "old" too"#,
        r#"achievement "b", platformName: the achievement "new" has the platform name "new" too"#,
        r#"achievement "f", platformStat: the platform's stat "S" already counts something else"#,
    ];
    for format in STORES.into_iter().chain(["json"]) {
        project.assert_refused(format, &expected);
    }
}

#[test]
fn an_id_never_becomes_a_path() {
    for id in ["../a", "/a", "a/b", "..\\a", "C:a", "a?", "NUL.a", "com1.a"] {
        let project = Project::new(json!([{ "id": id, "icon": "icon", "points": 5 }]));
        project.write_file("icon.png", create_png(512, 512, ""));
        project.assert_refused("steam", &["id: Steam names icon files after"]);
        for store in ["epic", "google-play"] {
            let (files, _) = project.export_files(store);
            let icon_names = files.keys().filter(|name| !name.ends_with(".csv"));
            assert!(icon_names.eq(["achievement-1.png"]));
        }
        assert_eq!(std::fs::read_dir(&project.0).unwrap().count(), 3);
    }
    let project =
        Project::new(json!([{ "id": "a", "icon": "icon" }, { "id": "A", "icon": "icon" }]));
    project.write_file("icon.png", create_png(256, 256, ""));
    project.assert_refused("steam", &[r#"differs from "a" only in case"#]);
}

#[test]
fn an_icon_must_have_the_stores_format_and_size() {
    let project = Project::new(json!([{ "id": "a", "icon": "art\\a.png", "points": 5 }]));
    let jpeg = b"\xff\xd8\xff\xc0\0\x11\x08\x02\0\x02\0\x03\x01\x22\0\x02\x11\x01\x03\x11\x01";
    project.write_file("art/a.png", jpeg);
    assert_eq!(project.export_files("google-play").0["achievement-1.jpg"], jpeg);
    project.assert_refused("steam", &["is not a PNG image"]);

    let cases = [
        ("epic", Vec::new(), "is not a PNG image"),
        ("google-play", b"version https://git-lfs".into(), "is not a PNG or JPEG image"),
        ("steam", create_png(256, 128, ""), "is 256×128 pixels; resize it to 256×256"),
        ("google-play", create_png(256, 256, ""), "is 256×256 pixels; resize it to 512×512"),
        ("google-play", create_png(512, 512, &"x".repeat(1 << 20)), "compress it"),
    ];
    for (store, content, expected) in cases {
        project.write_file("art/a.png", content);
        project.assert_refused(store, &[expected]);
    }
    let (_, result) = project.export_files("steam");
    result.assert_lines("warning", &["title", "description", "resize it to 256×256"]);
}

#[test]
fn a_refused_translation_names_its_file_and_line() {
    let project = Project::new(json!([{ "id": "a", "title": "a", "points": 5 }]));
    project.write_file("locales/en.ftl", "a = Go");
    project.write_file("locales/de.ftl", "# German\na = Geh, los");
    project.assert_refused("google-play --locales locales", &["de.ftl:2) has a comma"]);
    project.write_file("locales/de.ftl", "a = { $n }");
    project
        .assert_refused("steam --locales locales", &["de.ftl:1:1: achievement \"a\", a: unknown"]);
}

#[test]
fn invalid_definitions_are_reported_once() {
    Project::new(r#"[{ "id": "a", "titel": "A" }]"#).assert_refused("steam", &["titel"]);
}
