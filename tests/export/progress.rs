//! Which achievements have progress on a store.

use laurels::{Value, json};

use crate::Project;
use crate::readers::read_csv;

/// Creates a project whose first achievement is `a`, with the members of `fields`.
fn create_project(mut fields: Value) -> Project {
    (fields["id"], fields["points"]) = (json!("a"), json!(5));
    Project::new(json!({
        "stats": [
            { "id": "total", "event": "e", "by": "kind", "platformName": "TOTAL" },
            { "id": "record", "event": "e", "maxOf": "n", "platformName": "RECORD" },
            { "id": "best", "event": "e", "minOf": "n", "platformName": "BEST" },
            { "id": "net", "event": "e", "netOf": "n", "platformName": "NET" },
            { "id": "last", "event": "e", "latest": "n", "platformName": "LAST" },
            { "id": "streak", "event": "e", "streakOf": "n", "platformName": "STREAK" },
            { "id": "run", "event": "e", "resetOn": { "event": "r" }, "platformName": "RUN" },
            { "id": "session", "event": "e", "scope": "session", "platformName": "SESSION" },
        ],
        "achievements": [fields, { "id": "b", "points": 5 }, { "id": "daily", "repeat": "daily" }],
    }))
}

/// Returns the step count of the first achievement on Google Play, or an empty string.
fn export_steps(project: &Project) -> String {
    let (files, _) = project.export_files("google-play");
    let record = read_csv(&files["AchievementsMetadata.csv"]).remove(0);
    assert_eq!(record[2] == "False", record[3].is_empty());
    record[3].clone()
}

/// Returns the progress stat of the first achievement on Steam, and its threshold on Epic.
fn export_thresholds(project: &Project) -> [String; 2] {
    [("steam", "definitions.csv", 5), ("epic", "achievementDefinitions.csv", 2)].map(
        |(store, name, column)| read_csv(&project.export_files(store).0[name])[1][column].clone(),
    )
}

#[test]
fn cumulative_progress_is_incremental() {
    for trigger in [
        json!({ "event": "e", "count": 2, "by": "kind" }),
        json!({ "event": "e", "count": 2, "distinct": "kind" }),
        json!({ "all": [{ "event": "e", "streakOf": "n", "count": 3 }, { "event": "f" }] }),
        json!({ "all": [{ "stat": "best", "atMost": 9 }, { "stat": "record", "count": 9 }] }),
        json!({ "stat": "total", "key": "rat", "count": 2 }),
        json!({ "points": 2 }),
    ] {
        assert_eq!(export_steps(&create_project(json!({ "trigger": trigger }))), "2", "{trigger}");
    }
    let project = create_project(json!({ "trigger": { "stat": "record", "count": 2 } }));
    assert_eq!(export_thresholds(&project), ["RECORD", "RECORD:2"]);
}

#[test]
fn progress_that_can_decrease_or_counts_steps_needs_a_platform_stat() {
    let guard = json!({ "event": "r" });
    let triggers = [
        json!({ "sequence": [{ "event": "e" }, { "event": "f" }] }),
        json!({ "event": "e", "count": 2, "resetOn": guard }),
        json!({ "event": "e", "count": 2, "failOn": guard }),
        json!({ "event": "e", "count": 2, "within": 1000 }),
        json!({ "event": "e", "count": 2, "streakOf": "n" }),
        json!({ "all": [{ "event": "e", "resetOn": guard }, { "event": "f" }] }),
        json!({ "all": [{ "stat": "last", "atMost": 9 }, { "stat": "total" }] }),
        json!({ "unlocked": ["b", "daily"] }),
    ];
    let stat_ids = ["best", "net", "last", "streak", "run", "session"];
    let triggers = triggers.into_iter().chain(stat_ids.map(|id| json!({ "stat": id, "count": 2 })));
    let scoped = ["session", "slot"].map(|it| json!({ "scope": it, "trigger": { "manual": 2 } }));
    for mut fields in triggers.map(|trigger| json!({ "trigger": trigger })).chain(scoped) {
        let project = create_project(fields.clone());
        assert_eq!(export_steps(&project), "", "{fields}");
        assert_eq!(export_thresholds(&project), [""; 2], "{fields}");
        let (_, result) = project.export_files("google-play");
        result.assert_lines("note", &["only new", r#"these achievements: "a"; "#, "periodic"]);

        fields["platformStat"] = json!("S");
        let project = create_project(fields.clone());
        assert_eq!(export_steps(&project), "2", "{fields}");
        assert_eq!(export_thresholds(&project), ["S", "S:2"], "{fields}");
    }
}

#[test]
fn a_note_names_the_stats_that_have_no_platform_name() {
    let project = Project::new(json!({
        "stats": [
            { "id": "kills", "event": "e", "by": "kind" },
            { "id": "gold", "event": "f" },
            { "id": "towns", "event": "g", "netOf": "n" },
            { "id": "fastest", "event": "h", "minOf": "n" },
        ],
        "achievements": [
            { "id": "a{n}", "trigger": { "stat": "kills", "count": "{n}" }, "tiers": [{ "n": 2 }, { "n": 3 }] },
            { "id": "rich", "trigger": { "stat": "gold", "count": 9 } },
            { "id": "rats", "trigger": { "stat": "kills", "key": "rat", "count": 9 } },
            { "id": "warlord", "trigger": { "stat": "towns", "count": 9 } },
            { "id": "swift", "trigger": { "stat": "fastest", "atMost": 9 } },
        ],
    }));
    let expected = [
        "replaces every stat",
        r#"these stats: "gold", "kills"; to export it, set each stat's "platformName""#,
        r#"these achievements: "rats", "warlord"; "#,
    ];
    project.export_files("epic").1.assert_lines("note", &expected);
    project.export_files("steam").1.assert_lines("note", &expected[1..]);
}

#[test]
fn a_selectors_target_is_the_number_that_it_selects() {
    let create_platinum = |id, selector| json!({ "id": id, "title": id, "description": "goal", "points": 5, "trigger": { "unlocked": selector } });
    let rows = json!([{ "n": 1 }, { "n": 2 }, { "n": 3 }]);
    let project = Project::new(json!({
        "achievementPools": [{ "id": "hunts", "pick": 2 }],
        "achievements": [
            create_platinum("all", json!("all")),
            create_platinum("group", json!({ "group": "forest" })),
            create_platinum("pool", json!({ "pool": "hunts" })),
            { "id": "a{n}", "group": "forest", "points": 5, "each": rows },
            { "id": "hunt{n}", "repeat": "daily", "pool": "hunts", "each": rows },
            { "id": "season", "repeat": "yearly", "group": "forest" },
        ],
    }));
    project.write_file("locales/en.ftl", "all = A\ngroup = G\npool = P\ngoal = Earn { $target }");
    project.run_command("check game.json --locales locales").assert_lines("error", &[]);
    let (files, result) = project.export_files("google-play --locales locales");
    let records = read_csv(&files["AchievementsMetadata.csv"]);
    let records = Vec::from_iter(records.iter().map(|record| record[..4].join("|")));
    assert_eq!(records[..3], ["A|Earn 5|True|5", "G|Earn 3|True|3", "P|Earn 2|False|"]);
    assert_eq!(records.len(), 6);
    result.assert_lines("note", &["only new", r#""pool""#, "periodic achievements left out: 4"]);
}
