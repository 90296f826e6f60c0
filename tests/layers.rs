//! The layers of src/ point one way, so do the files of each folder, and `unsafe` stays in the backends.

use std::collections::{BTreeMap, BTreeSet};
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
    let lines =
        text.lines().filter(|line| !line.starts_with("#[derive(") && !line.contains("#[doc = "));
    let code = lines.map(|line| line.split("//").next().unwrap_or(line));
    vec![(path, code.collect::<Vec<_>>().join("\n"))]
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The first segment of each path that starts at the crate's root, in a file `depth` modules
/// below it. A group gives each of its members', and a glob `*`.
fn roots(code: &str, depth: usize) -> Vec<String> {
    first_segments(&code.replace(&"super::".repeat(depth), "crate::"), "crate::")
}

/// The segment after `prefix` in each path that has it.
fn first_segments(code: &str, prefix: &str) -> Vec<String> {
    let word =
        |path: &str| path.trim_start().chars().take_while(|&c| is_word(c) || c == '*').collect();
    let mut found = Vec::new();
    for path in code.split(prefix).skip(1) {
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

/// For each module in a folder, the siblings that it imports from.
type Imports = BTreeMap<String, BTreeSet<String>>;

/// The imports that must point backwards, as (folder, from, to).
const MUTUAL: &[(&str, &str, &str)] = &[
    // A value points at a node, whose closure takes a context and values.
    ("src/autodiff", "graph", "context"),
    ("src/autodiff", "graph", "var"),
    // `Params` shows its fields to a visitor, which takes fields that are `Params`.
    ("src/module", "visitor", "params"),
    ("src/module", "visitor", "mode"),
    // A type of lane names its vectors and their functions, which are generic over the lane.
    ("src/backend/cpu/simd", "lane", "doubles"),
    ("src/backend/cpu/simd", "lane", "functions"),
    ("src/backend/cpu/simd", "lane", "power"),
    ("src/backend/cpu/simd", "lane", "vector"),
];

/// Here the traits name each other in their bounds.
const TYPE_LEVEL: &str = "src/shape";

fn sibling_imports(folder: &Path) -> Imports {
    let parent = &sources(&folder.join("mod"))[0].1;
    let declared = parent.lines().filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';'));
    let modules: Vec<&str> = declared.collect();
    // A name that `mod.rs` passes on stands for the module that it comes from.
    let mut owners: BTreeMap<&str, &str> = modules.iter().map(|&name| (name, name)).collect();
    for statement in parent.split(';').filter_map(|statement| statement.split_once("use ")) {
        let mut words =
            statement.1.split(|letter| !is_word(letter)).filter(|word| !word.is_empty());
        if let Some(owner) = words.next().filter(|first| modules.contains(first)) {
            let names = words.filter(|name| !parent.contains(&format!("mod {name} {{")));
            names.for_each(|name| _ = owners.entry(name).or_insert(owner));
        }
    }
    let segments: Vec<_> = folder.iter().skip(1).map(|part| part.to_str().unwrap()).collect();
    let prefix = format!("crate::{}::", segments.join("::"));
    let imports_of = |module: &str| {
        let mut imports = BTreeSet::new();
        for (path, code) in sources(&folder.join(module)) {
            let depth =
                path.iter().count() - folder.iter().count() - usize::from(path.ends_with("mod.rs"));
            let code = code.split("#[cfg(test)]\nmod ").next().unwrap_or(&code);
            // A path in a macro is an import of the macro's user.
            let code = code.replace("$crate::", "outside::");
            let code = code.replace(&"super::".repeat(depth + 1), "outside::");
            let names = first_segments(&code.replace(&"super::".repeat(depth), &prefix), &prefix);
            imports.extend(names.iter().filter_map(|name| Some(owners.get(&**name)?.to_string())));
        }
        imports.remove(module);
        imports
    };
    modules.iter().map(|&module| (module.to_string(), imports_of(module))).collect()
}

/// What is left of `imports` without the modules that are on no circle, nor between two.
fn circles(mut imports: Imports) -> Imports {
    loop {
        let is_imported = |name: &String| imports.values().any(|names| names.contains(name));
        let loose = imports.iter().find(|(name, names)| names.is_empty() || !is_imported(name));
        let Some(name) = loose.map(|(name, _)| name.clone()) else { return imports };
        imports.remove(&name);
        imports.values_mut().for_each(|names| _ = names.remove(&name));
    }
}

#[test]
fn sibling_modules_do_not_import_each_other_in_a_circle() {
    let mut faults = Vec::new();
    for (path, _) in sources(Path::new("src")).iter().filter(|(path, _)| path.ends_with("mod.rs")) {
        let folder = path.parent().unwrap();
        let mut imports = sibling_imports(folder);
        for (_, from, to) in MUTUAL.iter().filter(|(place, ..)| folder == Path::new(place)) {
            let was_seen = imports.get_mut(*from).is_some_and(|names| names.remove(*to));
            assert!(was_seen, "{from} does not import {to} in {}", folder.display());
        }
        let circles = circles(imports);
        if !circles.is_empty() && folder != Path::new(TYPE_LEVEL) {
            faults.push(format!("{}: {circles:?}", folder.display()));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_circle_is_found() {
    assert!(circles(sibling_imports(Path::new("src/module"))).contains_key("visitor"));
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
