//! The layers of src/ point one way, and `unsafe` stays in the backends.

use std::fs;
use std::path::{Path, PathBuf};

/// The code of each file of the module or folder at `path`, without comments and derives.
fn sources(path: &Path) -> Vec<(PathBuf, String)> {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.flat_map(|entry| sources(&entry.unwrap().path())).collect();
    }
    if path.extension().is_some_and(|extension| extension != "rs") {
        return Vec::new();
    }
    let path = path.with_extension("rs");
    let text = fs::read_to_string(&path).unwrap();
    let lines = text.lines().filter(|line| !line.starts_with("#[derive("));
    let code = lines.map(|line| line.split("//").next().unwrap_or(line));
    vec![(path, code.collect::<Vec<_>>().join("\n"))]
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The first segment of each path that starts at the crate's root, in a file `depth` modules
/// below it. A group gives each of its members', and a glob `*`.
fn roots(code: &str, depth: usize) -> Vec<String> {
    let code = code.replace(&"super::".repeat(depth), "crate::");
    let word =
        |path: &str| path.trim_start().chars().take_while(|&c| is_word(c) || c == '*').collect();
    let mut found = Vec::new();
    for path in code.split("crate::").skip(1) {
        let mut nesting = 0;
        for (at, letter) in path.char_indices().take_while(|_| path.starts_with('{')) {
            nesting += i32::from(letter == '{') - i32::from(letter == '}');
            match (nesting, letter) {
                (0, _) => break,
                (1, '{' | ',') => found.push(word(&path[at + 1..])),
                _ => {}
            }
        }
        found.push(word(path));
    }
    found.retain(|root: &String| !root.is_empty());
    found
}

#[test]
fn a_module_imports_only_from_those_above_it() {
    let root = &sources(Path::new("src/lib"))[0].1;
    let declared =
        root.lines().filter_map(|line| line.trim_start_matches("pub ").strip_prefix("mod "));
    let layers: Vec<&str> = declared.filter_map(|name| name.strip_suffix(';')).collect();
    assert!(layers.len() > 10, "{layers:?}");

    let (mut faults, mut macros) = (Vec::new(), Vec::new());
    for (height, layer) in layers.iter().enumerate() {
        for (path, code) in sources(&Path::new("src").join(layer)) {
            let depth = path.iter().count() - 1 - usize::from(path.ends_with("mod.rs"));
            let code = code.split("#[cfg(test)]\nmod ").next().unwrap_or(&code);
            // Exported macros live at the root. Any other item there would hide its layer.
            macros.extend(code.split("macro_rules! ").skip(1).map(|rest| {
                rest.chars().take_while(|&letter| is_word(letter)).collect::<String>()
            }));
            let allowed = |name: &String| {
                layers[..=height].contains(&name.as_str())
                    || macros.contains(name)
                    || code.contains(&format!("{name}!"))
            };
            let upward = roots(code, depth).into_iter().filter(|name| !allowed(name));
            faults.extend(upward.map(|name| format!("{} uses crate::{name}", path.display())));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_way_to_name_a_layer_is_seen() {
    let code = "use crate::{a::{b, c}, d}; use super::super::e::f; super::g(crate::h::i, crate::*)";
    assert_eq!(roots(code, 2), ["a", "d", "e", "h", "*"]);
}

#[test]
fn unsafe_code_stays_in_the_backends() {
    let all =
        [sources(Path::new("src")), sources(Path::new("derive/src")), sources(Path::new("build"))];
    let is_unsafe = |code: &str| code.split(|c| !is_word(c)).any(|word| word == "unsafe");
    let (inside, outside): (Vec<_>, Vec<_>) = (all.into_iter().flatten())
        .filter_map(|(path, code)| is_unsafe(&code).then_some(path))
        .partition(|path| path.starts_with("src/backend"));
    assert!(!inside.is_empty() && outside.is_empty(), "{outside:?}");
}
