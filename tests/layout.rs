//! Checks the layout of the source tree: the size of each directory, and the order of the layers.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const MAX_FILES_PER_DIRECTORY: usize = 16;

/// The top-level modules, lowest first. Each may name only itself and those before it.
const LAYERS: [&str; 19] = [
    "limits",
    "util",
    "time",
    "store",
    "payload",
    "events",
    "definition",
    "rules",
    "catalog",
    "effects",
    "save",
    "state",
    "reducer",
    "journal",
    "persist",
    "engine",
    "fluent",
    "tools",
    "integrations",
];

/// The modules that may also name the re-exports of the crate root.
const PUBLIC_API_CLIENTS: [&str; 3] = ["fluent", "tools", "integrations"];

fn resolve_path(relative_path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative_path)
}

/// Returns `directory` and its descendants, each with its files. Cargo's output is skipped.
fn list_directories(directory: PathBuf) -> Vec<(PathBuf, Vec<PathBuf>)> {
    let paths = fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path());
    let (mut children, files): (Vec<_>, Vec<_>) = paths.partition(|path| path.is_dir());
    children.retain(|child| !child.ends_with("target"));
    [(directory, files)]
        .into_iter()
        .chain(children.into_iter().flat_map(list_directories))
        .collect()
}

/// Returns the length in bytes of the comment, literal or single character that starts `source`.
fn measure_token(source: &str) -> usize {
    let find_end = |start: usize, terminator: &str| {
        source[start..].find(terminator).map_or(source.len(), |i| start + i + terminator.len())
    };
    let hash_count = source.bytes().skip(1).take_while(|byte| *byte == b'#').count();
    match source.as_bytes() {
        [b'/', b'/', ..] => find_end(2, "\n"),
        [b'/', b'*', ..] => find_end(2, "*/"),
        [b'\'', b'"', b'\'', ..] => 3,
        [b'\'', b'\\', _, b'\'', ..] => 4,
        [b'r', rest @ ..] if rest.get(hash_count) == Some(&b'"') => {
            find_end(hash_count + 2, &format!("\"{}", "#".repeat(hash_count)))
        }
        [b'"', ..] => {
            let mut index = 1;
            while source.as_bytes()[index] != b'"' {
                index += if source.as_bytes()[index] == b'\\' { 2 } else { 1 };
            }
            index + 1
        }
        _ => source.ceil_char_boundary(1),
    }
}

/// Removes the comments of `source`. Strings stay, since serde attributes have paths in them.
fn strip_comments(mut source: &str) -> String {
    let mut code = String::new();
    while !source.is_empty() {
        let (token, rest) = source.split_at(measure_token(source));
        code.push_str(if token.starts_with("//") || token.starts_with("/*") { " " } else { token });
        source = rest;
    }
    code
}

fn is_identifier_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Returns the first segment of each path in `code` that starts with `crate::` or `crate::{`.
fn collect_root_names(code: &str) -> BTreeSet<&str> {
    let mut paths = Vec::new();
    for (start, prefix) in code.match_indices("crate::") {
        if code[..start].ends_with(is_identifier_character) {
            continue;
        }
        let path = &code[start + prefix.len()..];
        let mut depth = 0;
        for (index, character) in path.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => paths.push(path[index + 1..].trim_start()),
                _ => {}
            }
        }
        paths.push(path);
    }
    let names = paths.into_iter().filter_map(|path| {
        if path.starts_with('*') {
            return Some("*");
        }
        path.split(|character| !is_identifier_character(character)).next()
    });
    names.filter(|name| !name.is_empty()).collect()
}

/// Returns a message for each name in `source` that the top-level `module` must not use.
fn find_violations(module: &str, source: &str) -> Vec<String> {
    let find_layer = |name: &str| LAYERS.iter().position(|layer| *layer == name);
    let Some(module_layer) = find_layer(module) else {
        return vec![format!("`{module}` is not in `LAYERS`")];
    };
    let check_name = |name: &str| match find_layer(name) {
        Some(layer) if layer > module_layer => {
            Some(format!("`{module}` names the higher layer `{name}`"))
        }
        None if !PUBLIC_API_CLIENTS.contains(&module) => {
            Some(format!("`{module}` names the re-export `{name}`"))
        }
        _ => None,
    };
    collect_root_names(&strip_comments(source)).into_iter().filter_map(check_name).collect()
}

#[test]
fn no_directory_exceeds_the_file_limit() {
    let directories = ["src", "tests"].map(resolve_path).into_iter().flat_map(list_directories);
    let file_counts = directories.map(|(directory, files)| (directory, files.len()));
    let oversized =
        Vec::from_iter(file_counts.filter(|(_, count)| *count > MAX_FILES_PER_DIRECTORY));
    assert!(oversized.is_empty(), "more than {MAX_FILES_PER_DIRECTORY} files in {oversized:#?}");
}

#[test]
fn each_module_names_only_lower_layers() {
    let source_directory = resolve_path("src");
    let (mut modules, mut violations) = (BTreeSet::new(), Vec::new());
    for file in list_directories(source_directory.clone()).into_iter().flat_map(|(_, files)| files)
    {
        let path = file.strip_prefix(&source_directory).unwrap();
        let module = path.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        // `lib.rs` is the crate root, and `bin` is a separate crate.
        if matches!(module, "lib" | "bin") || path.extension().is_none_or(|name| name != "rs") {
            continue;
        }
        let messages = find_violations(module, &fs::read_to_string(&file).unwrap());
        violations.extend(messages.iter().map(|message| format!("{}: {message}", path.display())));
        modules.insert(module.to_owned());
    }
    assert!(violations.is_empty(), "{violations:#?}");
    assert_eq!(modules, BTreeSet::from(LAYERS.map(str::to_owned)), "`LAYERS` has a stale entry");
}

#[test]
fn the_checker_reports_upward_imports() {
    let upward_imports = [
        "use crate::engine::Builder;",
        "use crate::{\n    util::{json, text},\n    engine::{Builder, Recording},\n};",
        r#"let (quote, url) = ('"', "https://example.com/\""); crate::engine::run();"#,
        r##"let text = r#"" // "#; crate::engine::run();"##,
    ];
    for source in upward_imports {
        let expected = ["`state` names the higher layer `engine`"];
        assert_eq!(find_violations("state", source), expected, "{source}");
    }

    let allowed = "/// [`crate::engine`]\nuse crate::{save::Unlock, state}; /* crate::tools */";
    assert!(find_violations("state", allowed).is_empty());

    let re_export = "use crate::Builder;";
    assert_eq!(find_violations("state", re_export), ["`state` names the re-export `Builder`"]);
    assert!(find_violations("tools", re_export).is_empty());
    assert_eq!(find_violations("network", ""), ["`network` is not in `LAYERS`"]);
}
