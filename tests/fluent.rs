//! Translating rows and unlocks with Fluent.

use std::fs;
use std::sync::mpsc;

use laurels::fluent::{FILE_BYTES, MESSAGE_BRACKETS, Translatable, Translations};
use laurels::{Achievements, Argument, Definitions, json};

const DEFINITIONS: &str = r#"{
  "stats": [{ "id": "kills-{kind}", "title": "kills", "event": "killed", "each": [{ "kind": "rat" }] }],
  "achievements": [
    { "id": "slayer-{n}", "title": "slayer", "description": "slayer.description",
      "trigger": { "event": "killed", "count": "{n}" }, "each": [{ "n": 1 }, { "n": 3 }, { "n": 5 }] },
    { "id": "ghost", "hidden": true, "title": "ghost", "description": "ghost.description", "lockedDescription": "ghost.hint" },
    { "id": "plain", "title": "Plain. { text }" },
    { "id": "untitled" }
  ]
}"#;
const ENGLISH: &str = "
kills = Kills: { $kind }
slayer = Slayer { $n }
    .description = Defeat { $target }
ghost = Ghost
    .description = Die
    .hint = Be careless
";
const POLISH: &str = "
kills = Zabite: { $kind ->
    [rat] szczury
   *[other] inne
}
slayer = { $n } { $n ->
    [one] szczur
    [few] szczury
   *[many] szczurów
}
ghost = Duch
";

fn create_engine() -> Achievements {
    Achievements::builder()
        .definitions(Definitions::from_json(DEFINITIONS).unwrap())
        .build()
        .unwrap()
}

fn load_polish() -> Translations {
    Translations::from_sources([("en", ENGLISH), ("pl", POLISH)], "en").with_language("pl")
}

/// Returns the title and the description, joined by `|`.
fn join_texts(translations: &Translations, item: &impl Translatable) -> String {
    let texts = translations.translate(item);
    format!("{}|{}", texts.title, texts.description)
}

fn list_faults(translations: &Translations) -> Vec<String> {
    translations.faults().iter().map(ToString::to_string).collect()
}

#[test]
fn rows_have_plurals_and_fall_back_message_by_message() {
    let (translations, snapshot) = (load_polish(), create_engine().snapshot());
    let expected = [
        "1 szczur|Defeat 1",
        "3 szczury|Defeat 3",
        "5 szczurów|Defeat 5",
        "|Be careless",
        "Plain. { text }|",
        "untitled|",
    ];
    assert_eq!(
        Vec::from_iter(snapshot.rows().iter().map(|row| join_texts(&translations, row))),
        expected
    );
    assert_eq!(
        Vec::from_iter(snapshot.entries().map(|entry| join_texts(&translations, &entry))),
        expected
    );
    assert_eq!(join_texts(&translations, &snapshot.stat_rows()[0]), "Zabite: szczury|");
    assert_eq!(join_texts(&translations, &snapshot.stat("kills-rat").unwrap()), "Zabite: szczury|");
    assert_eq!(translations.faults(), []);
}

#[test]
fn a_toast_follows_the_language_that_a_clone_selects() {
    let (translations, engine, (sender, toasts)) =
        (load_polish(), create_engine(), mpsc::channel());
    let (clone, independent) = (translations.clone(), translations.with_language("pl"));
    let _toasts =
        engine.on_unlock(move |unlocked| sender.send(join_texts(&clone, unlocked)).unwrap());
    assert!(engine.unlock("ghost"));
    std::thread::scope(|scope| drop(scope.spawn(|| translations.set_language("en"))));
    engine.events().emit("killed", &json!({}));
    assert_eq!(Vec::from_iter(toasts.try_iter()), ["Duch|Die", "Slayer 1|Defeat 1"]);
    assert_eq!([translations.language(), independent.language()], ["en", "pl"]);
}

#[test]
fn the_nearest_language_is_selected() {
    let tags = ["de", "de-AT", "en", "es", "es-419", "pt-BR", "pt-PT", "zh-CN", "zh-Hant"];
    let sources = tags.map(|tag| (tag, format!("tag = {tag}\nonly-{tag} = {tag}")));
    let translations = Translations::from_sources(sources, "en");
    let cases = [
        ("de-CH", "de"),
        ("de_AT.UTF-8", "de-AT"),
        ("EN-gb", "en"),
        ("es-ES", "es"),
        ("es-MX", "es-419"),
        ("pt", "pt-BR"),
        ("pt-AO", "pt-PT"),
        ("zh-Hans", "zh-CN"),
        ("zh-TW", "zh-Hant"),
    ];
    for (requested, expected) in cases {
        assert!(translations.set_language(requested));
        assert_eq!([translations.language(), &translations.format("tag", [])], [expected; 2]);
    }
    let austrian = translations.with_language("de-AT");
    assert_eq!(
        ["only-de", "only-en", "only-es"].map(|key| austrian.format(key, [])),
        ["de", "en", "only-es"]
    );
    for unknown in ["fr", "german", "", "C"] {
        assert_eq!((translations.set_language(unknown), translations.language()), (false, "en"));
    }
    assert!(translations.languages().take(3).eq(["en", "de", "de-AT"]));
    let translations = Translations::from_sources([("de", ""), ("en-US", "a = A")], "en");
    assert_eq!(translations.with_language("de").format("a", []), "A");
}

#[test]
fn a_broken_message_gives_its_file_and_line_and_yields_to_the_fallback() {
    let german =
        "a = ä { $\n# Comment\nb = { $unknown }\nc = { c }\nd = Vier\nd = Fünf\ne = { $n }";
    let sources = [("en.ftl", "a = A\nb = B\nc = C"), ("de/main.ftl", german)];
    let translations = Translations::from_sources(sources, "en").with_language("de");
    for _ in 0..2 {
        let texts = ["a", "b", "c", "d", "e"].map(|key| translations.format(key, []));
        assert_eq!(texts, ["A", "B", "C", "Vier", "{$n}"]);
    }
    let expected = [
        r#"de/main.ftl:1:10: syntax error in the entry at `a = ä { $`: expected an identifier, which starts with an ASCII letter"#,
        r#"de/main.ftl:6:1: "d" is already defined at de/main.ftl:5; rename one"#,
        "de/main.ftl:3:1: b: unknown argument $unknown; this text has no arguments",
        "de/main.ftl:4:1: c: Cyclical dependency detected",
        "de/main.ftl:7:1: e: unknown argument $n; this text has no arguments",
    ];
    assert_eq!(list_faults(&translations), expected);
}

#[test]
fn a_directory_has_a_file_or_a_directory_for_each_language() {
    let directory = tempfile::tempdir().unwrap();
    let utf16 = Vec::from_iter("\u{feff}b = Zwei\r\n".encode_utf16().flat_map(u16::to_le_bytes));
    let files: [(&str, &[u8]); 9] = [
        ("en.ftl", b"a = One"),
        ("de/a.ftl", b"\xef\xbb\xbfa =\r\n  Eins\r\n  und\r\n"),
        ("de/b.FTL", &utf16),
        ("de/._a.ftl", b"\0"),
        ("README.md", b"{"),
        ("fonts/a.ttf", b"\0"),
        ("fr.ftl", b"a = \xe9"),
        ("german.ftl", b"a = Eins"),
        ("it.ftl", b"# Italian\ra = Uno\r"),
    ];
    for (name, content) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let translations = Translations::load(&directory, "en").with_language("de");
    assert_eq!(["a", "b"].map(|key| translations.format(key, [])), ["Eins\nund", "Zwei"]);
    let faults = list_faults(&translations);
    assert!(faults.len() == 3 && faults[0].contains("fr.ftl: is not UTF-8"), "{faults:?}");
    assert!(faults[1].contains(r#""german.ftl" is not a language tag"#), "{faults:?}");
    assert!(faults[2].contains("it.ftl:1:1: the file is skipped, since a line ends with CR"));

    let translations = Translations::load(directory.path().join("absent"), "en");
    assert_eq!([translations.language(), &translations.format("a", [])], ["en", "a"]);
    let faults = list_faults(&translations);
    assert!(faults.len() == 1 && faults[0].contains("absent: cannot be read"), "{faults:?}");
}

#[test]
fn a_syntax_error_in_an_attribute_is_reported_as_in_a_value() {
    for (pattern, line, cause) in [
        ("{ $n ->\n  [one] x\n  [other] y\n }", 5, "no default variant; mark one with *"),
        ("{ $n ->\n  *[one] x\n  *[other] y\n }", 4, "only have one default variant"),
        ("{ $n ->\n  [один] x\n  *[other] y\n }", 3, "expected an identifier"),
        ("ż { $n", 2, r#"starting with "}""#),
    ] {
        for prefix in ["a = A\nb", "a = A\n    .b", "-a = A\r\n .b", "a = A\n.b"] {
            let source = format!("{prefix} = {pattern}\nc = C");
            let faults = Translations::from_sources([("en", &source)], "en").faults();
            assert!(faults.len() == 1 && faults[0].message.contains(cause), "{source}: {faults:?}");
            assert_eq!(faults[0].position.unwrap().line, line, "{source}");
        }
    }
}

#[test]
fn input_past_a_limit_is_skipped() {
    let nest = |depth| format!("\na = {}1{}", "{".repeat(depth), "}".repeat(depth));
    let load = |source: String| Translations::from_sources([("en", source)], "en");
    assert_eq!(load(nest(MESSAGE_BRACKETS)).format("a", []), "1");
    for source in [nest(MESSAGE_BRACKETS + 1), format!("\na = {{{}", "F(\n".repeat(100_000))] {
        assert!(
            list_faults(&load(source))[0].starts_with("en:2:1: the file is skipped, since this")
        );
    }
    assert_eq!(
        list_faults(&load(" ".repeat(FILE_BYTES + 1))),
        ["en: is larger than 16 MiB; split it"]
    );
}

#[test]
fn an_incomplete_escape_gives_its_line() {
    for escape in ["\\u", "\\u00e", "\\U01F3C"] {
        for next in ["x", "ż", "🏆"] {
            let source = format!("a = {{ \"\\u00e9ż\" }}\nb = {{ \"{escape}{next}\" }}");
            let faults = list_faults(&Translations::from_sources([("en", source)], "en"));
            assert!(faults.len() == 1 && faults[0].starts_with("en:2:"), "{faults:?}");
        }
    }
}

#[test]
fn any_number_can_select_a_variant() {
    let source = "
a = { $n ->
    [one] one
   *[other] { $n }
}
b = { NUMBER($n, minimumFractionDigits: 99999999999) ->
    [one] one
   *[other] other
}";
    let translations = Translations::from_sources([("en", source)], "en");
    for number in [0.0, -2.5, 0.1 + 0.2, 1e-30 / 3.0, 0.01 / 0.7, 9.9e18, 1e300, f64::NAN] {
        let format = |key| translations.format(key, [("n", Argument::Number(number))]);
        assert_eq!([format("a"), format("b")], [number.to_string(), "other".into()]);
    }
    assert_eq!(translations.faults(), []);
}

#[test]
fn random_damage_affects_no_other_file() {
    let pieces = [
        "{", "}", "(", "\"", "\\u", "\\", "*", "[", "$", "-", ".", "=", "\n", "\r", "\t", "ż", "🏆",
    ];
    let (snapshot, mut random) = (create_engine().snapshot(), fastrand::Rng::with_seed(24));
    for _ in 0..2000 {
        let mut source = POLISH.to_owned();
        for _ in 0..random.usize(1..6) {
            let offset = source.floor_char_boundary(random.usize(..=source.len()));
            source.insert_str(offset, random.choice(pieces).unwrap());
        }
        let translations = Translations::from_sources([("en", ENGLISH), ("pl", &source)], "en");
        let text = translations.with_language("pl").translate(&snapshot.rows()[1]);
        assert_eq!(text.description, "Defeat 3", "{source}");
        let is_located = |fault: &laurels::Fault| {
            fault.file.as_deref() == Some("pl") && fault.position.is_some()
        };
        assert!(translations.faults().iter().all(is_located), "{source}");
    }
}

#[cfg(feature = "bevy")]
#[test]
fn translations_are_a_bevy_resource() {
    let mut world = bevy_ecs::world::World::new();
    world.insert_resource(load_polish());
    assert_eq!(world.resource::<Translations>().format("ghost", []), "Duch");
}
