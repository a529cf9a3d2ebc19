//! `laurels check --locales`.

use laurels::{Value, json};

use crate::{CommandResult, Project, STORES};

#[test]
fn missing_messages_and_arguments_are_named() {
    let project = Project::new(
        r#"{ "stats": [{ "id": "kills", "event": "e", "title": "kills" }], "achievements": [
  { "id": "a{n}", "title": "a", "description": "a.description", "lockedDescription": "a.hint",
    "trigger": { "event": "e", "count": "{n}" }, "tiers": [{ "n": 2 }, { "n": 3 }] },
  { "id": "b", "title": "b", "description": "Plain text." }
] }"#,
    );
    let english = "a = A { $n }\n  .description = Do { $n }\n  .hint = { $n } more\nkills = Kills";
    project.write_file("locales/en.ftl", english);
    project.write_file(
        "locales/de.ftl",
        "\na = A\n  .description = Tu { $count }\n  .hint = { -brand }",
    );
    project.write_file("locales/fr.ftl", "a = A { $target }\nb = B\nkills = {");
    let result = project.run_command("check game.json --locales locales");
    assert_eq!(result.status, Some(1));
    let expected = [
        "fr.ftl:3:10: syntax error in the entry at `kills = {`",
        r#"de.ftl:2:1: achievement "a2", a.description: unknown argument $count; expected $n or $target"#,
        r#"de.ftl:2:1: achievement "a2", a.hint: Unknown term: -brand"#,
        r#"game.json:4:16: achievement "b", title: the message "b" is missing in en, de; the fallback"#,
    ];
    result.assert_lines("error", &expected);
    let expected = [
        r#"de.ftl:2:1: achievement "a2", a: omits the argument $n, which en shows"#,
        r#"stat "kills", title: the message "kills" is missing in de, fr"#,
        r#"the message "a.description" is missing in fr"#,
        r#"the message "a.hint" is missing in fr"#,
        r#"achievement "b", description: is plain text"#,
    ];
    result.assert_lines("warning", &expected);
}

#[test]
fn complete_translations_pass_and_an_incomplete_language_only_warns() {
    let project = Project::new(json!([{ "id": "a", "title": "a" }]));
    project.write_file("locales/de/a.ftl", "a = Eins");
    let check =
        |options| project.run_command(&format!("check game.json --locales locales {options}"));
    project.write_file("locales/de-AT.ftl", "# Only what differs from de.");
    let result = check("--fallback-language de --deny-warnings");
    assert_eq!((result.status, &*result.text), (Some(0), "1 achievement, 0 errors, 0 warnings\n"));
    check("").assert_lines("error", &[r#"the fallback language "en"; found ["de", "de-AT"]"#]);

    project.write_file("locales/fr.ftl", "");
    let result = check("--fallback-language de --json");
    let report: Value = serde_json::from_str(&result.text).unwrap();
    assert_eq!(result.status, Some(0));
    assert_eq!(report["warnings"][0]["message"], r#"the message "a" is missing in fr"#);
}

/// Checks `definitions` against `sources`, which are pairs of a language and FTL text.
fn check_sources(definitions: Value, sources: &[(&str, &str)]) -> CommandResult {
    let project = Project::new(definitions);
    for (language, source) in sources {
        project.write_file(&format!("locales/{language}.ftl"), source);
    }
    project.run_command("check game.json --locales locales")
}

/// Returns a select expression with a variant for each of `keys`, and a default variant.
fn format_select(selector: &str, keys: &[&str]) -> String {
    let variants = String::from_iter(keys.iter().map(|key| format!("  [{key}] x\n")));
    format!("{{ {selector} ->\n{variants} *[other] y\n }}")
}

#[test]
fn a_variant_that_no_number_selects_is_an_error() {
    let definitions = json!([{ "id": "a{n}", "title": "a", "each": [
        { "n": 1, "kind": "rat", "limit": 3 }, { "n": 2, "kind": "bat", "limit": "none" },
    ] }]);
    let check = |source: String| check_sources(definitions.clone(), &[("en", &source)]);
    let misspelt = format_select("$n", &["onw"]);
    for source in [
        format!("a = {misspelt}"),
        format!("a = {}", format_select("$target", &["single"])),
        format!("a = {{ b.c }}\nb =\n .c = {misspelt}"),
        format!("a = {{ $kind ->\n [unused] {misspelt}\n *[other] y\n }}"),
        format!("a = A\nui = {}", format_select("NUMBER($count)", &["One"])),
    ] {
        check(source)
            .assert_lines("error", &["expected a number or a plural category: one, other"]);
    }
    for select in [
        format_select("$n", &["0", "1.5", "one"]),
        format_select("NUMBER($n, type: \"ordinal\")", &["two", "few"]),
        format_select("$kind", &["rat", "one"]),
        format_select("$limit", &["none", "one"]),
        "{ $n ->\n [one] x\n *[rest] y\n }".into(),
    ] {
        assert_eq!(check(format!("a = {select}")).text, "2 achievements, 0 errors, 0 warnings\n");
    }
}

#[test]
fn a_plural_category_that_the_language_lacks_is_a_warning() {
    let source = format!("a = {}", format_select("$target", &["zero", "one", "few", "many"]));
    let sources = ["ar", "en", "ru"].map(|language| (language, &*source));
    let expected = [r#""zero" in en"#, r#""few" in en"#, r#""many" in en"#, r#""zero" in ru"#];
    check_sources(json!([{ "id": "a", "title": "a" }]), &sources)
        .assert_lines("warning", &expected);
}

#[test]
fn the_type_of_a_games_own_selector_is_inferred_from_its_keys() {
    let cases: [(&[&str], &[&str], &[&str]); 5] = [
        (&["onw"], &[], &[r#"en.ftl:1:1: ui: no number selects the variant "onw""#]),
        (&["single"], &["one"], &[r#"the variant "single""#]),
        (&["0", "single"], &[], &[r#"the variant "single""#]),
        (&["man", "woman"], &[], &[]),
        (&[], &["female"], &[]),
    ];
    for (english, german, expected) in cases {
        let [english, german] =
            [english, german].map(|keys| format!("ui = {}", format_select("$x", keys)));
        let result = check_sources(json!([{ "id": "a" }]), &[("en", &english), ("de", &german)]);
        result.assert_lines("warning", expected);
        result.assert_lines("error", &[]);
    }
}

#[test]
fn a_label_is_checked_as_a_key() {
    let part = |label| json!({ "event": label, "label": label });
    let definitions = json!([{
        "id": "a", "requires": { "points": 1, "label": "Plain text" },
        "trigger": { "all": [part("bats"), part("rats")], "resetOn": part("died") },
    }]);
    let sources =
        [("en", "rats = { $count } rats\ndied = Died"), ("de", "rats = { $count } Ratten")];
    let result = check_sources(definitions, &sources);
    result.assert_lines(
        "error",
        &[r#"trigger.all[0].label: the message "bats" is missing in en, de"#],
    );
    let expected = [
        "requires.label: is plain text",
        r#"trigger.resetOn.label: the message "died" is missing in de"#,
    ];
    result.assert_lines("warning", &expected);
}

#[test]
fn the_games_own_messages_are_compared_with_the_fallback_language() {
    let english = "toast = Unlocked: { $title }
menu = Menu
    .hint = Press
score = { $points } points
heading = { score }
left = { $count ->
    [one] { -unknown }
   *[other] Some
}
cycle = { cycle }";
    let german = "toast = { -brand }: { $titel }
menu = Menü
score = Punkte
heading = { $points } Punkte
left = Einige
cycle = Kreis
stale = Alt
-brand = Spiel";
    let sources = [("en", english), ("de", german), ("de-AT", "menu = { $name }")];
    let result = check_sources(json!([{ "id": "a" }]), &sources);
    result.assert_lines("error", &["en.ftl:6:1: left: Unknown term: -unknown", "cycle: Cyclical"]);
    let expected = [
        r#"en.ftl:2:1: menu.hint: the message "menu.hint" is missing in de"#,
        "de.ftl:1:1: toast: uses the argument $titel, and en uses $title",
        "de.ftl:3:1: score: omits the argument $points, which en shows",
        r#"de.ftl:7:1: stale: the message "stale" is missing in en"#,
        "de-AT.ftl:1:1: menu: uses the argument $name, and en uses none",
    ];
    result.assert_lines("warning", &expected);
}

#[test]
fn a_wrong_directory_or_fallback_language_is_one_error() {
    let project = Project::new(json!([
        { "id": "a{n}", "title": "a", "icon": "a", "points": 5, "each": [{ "n": 1 }, { "n": 2 }] },
    ]));
    project.write_file("locales/en.ftl", "a = A { $n }");
    project.write_file("latin1/en.ftl", b"a = \xe9");
    project.write_file("empty/README.md", "");
    for (options, expected) in [
        ("--locales locale", "locale: cannot be read as a directory"),
        ("--locales locales/en.ftl", "en.ftl: cannot be read as a directory"),
        ("--locales empty", "no .ftl file has the fallback language"),
        ("--locales locales --fallback-language de", "no .ftl file has the fallback language"),
        ("--locales latin1", "is not UTF-8"),
    ] {
        project
            .run_command(&format!("check game.json {options}"))
            .assert_lines("error", &[expected]);
        project.assert_refused(&format!("google-play {options}"), &[expected]);
    }
    project.assert_refused("steam --icons art", &["art: is not a directory"]);
}

#[test]
fn an_export_of_message_keys_warns_once() {
    for (title, description, expected_count) in [
        ("slayer", "slayer.description", 1),
        ("slayer-title", "Plain text.", 1),
        ("SLAYER_TITLE", "SLAYER_TEXT", 1),
        ("slayer", "slayerText", 1),
        ("X-Ray", "Win.", 0),
        ("oops", "Fall off a cliff", 0),
    ] {
        let project = Project::new(json!([{
            "id": "a{n}", "title": format!("{title}{{n}}"), "description": description, "points": 5,
            "each": [{ "n": 1 }, { "n": 2 }],
        }]));
        for format in STORES.into_iter().chain(["json"]) {
            let text = project.export_files(format).1.text;
            assert_eq!(text.matches("with --locales DIR").count(), expected_count, "{text}");
        }
    }
}
