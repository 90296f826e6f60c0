//! Mistakes that must not compile, and what the compiler says about them.
//!
//! `cargo check` sees those in `check/` and `linalg/`, and `cargo build` those in `build/`. Each `// expect:`
//! line of a program is something that the first line of its error must say.

mod parity;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;
use std::{env, fs};

/// The compiler that wrote the `.stderr` files. To move on, change this and run the tests with
/// `SHAPEGRAD_RECORD=1`.
const RECORDED_WITH: &str = "rustc 1.95.";

fn rustc() -> Command {
    Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect()
}

fn compile(program: &Path, library: &Path, emit: &str) -> Output {
    let scratch = tempfile::tempdir().unwrap();
    rustc()
        .args(["--edition=2024", "--color=never", "-Awarnings", emit])
        .arg("--diagnostic-width=1000") // a narrower one would put long types in files
        .arg(format!("--extern=shapegrad={}", library.display()))
        .arg(format!("-Ldependency={}", library.with_file_name("").display()))
        .arg("--out-dir")
        .args([scratch.path(), program])
        .output()
        .expect("rustc starts")
}

/// The newest build of the library that this compiler can use. Other compilers leave theirs in the
/// same folder.
static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut libraries = files(&env::current_exe().unwrap().with_file_name(""), "rlib");
    libraries
        .retain(|path| path.file_name().unwrap().to_string_lossy().starts_with("libshapegrad-"));
    libraries.sort_by_key(|path| path.metadata().unwrap().modified().unwrap());

    let scratch = tempfile::tempdir().unwrap();
    let trivial = scratch.path().join("trivial.rs");
    let needed = if cfg!(feature = "linalg") { "shapegrad::linalg" } else { "shapegrad" };
    fs::write(&trivial, format!("use {needed} as _; fn main() {{}}")).unwrap();
    let usable = |library: &PathBuf| compile(&trivial, library, "--emit=metadata").status.success();
    libraries.into_iter().rfind(usable).expect("a library that rustc can use lies beside its tests")
});

fn diagnostics(program: &Path, emit: &str) -> String {
    String::from_utf8_lossy(&compile(program, &LIBRARY, emit).stderr).into_owned()
}

fn fault(program: &Path, emit: &str, most_lines: usize) -> Option<String> {
    let (source, text) = (fs::read_to_string(program).unwrap(), diagnostics(program, emit));
    let report: Vec<&str> =
        text.lines().take_while(|line| !line.starts_with("error: aborting")).collect();
    let errors: Vec<_> = report.iter().filter(|line| line.starts_with("error")).collect();
    let mut expected =
        source.lines().filter_map(|line| line.strip_prefix("// expect: ")).peekable();
    let fault = match errors[..] {
        _ if expected.peek().is_none() => "it expects nothing".into(),
        [_] if report.len() > most_lines => format!("the error takes {} lines", report.len()),
        [first] => {
            format!("the first line lacks {:?}", expected.find(|words| !first.contains(words))?)
        }
        _ => format!("{} errors", errors.len()),
    };
    Some(format!("{}: {fault}\n{text}", program.display()))
}

fn assert_each_gives_one_short_error(folder: &str, emit: &str, most_lines: usize) {
    let programs = files(&Path::new("tests/compile_fail").join(folder), "rs");
    let faults: Vec<String> =
        programs.iter().filter_map(|program| fault(program, emit, most_lines)).collect();
    assert!(!programs.is_empty() && faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_mistake_gives_one_short_error_at_check() {
    assert_each_gives_one_short_error("check", "--emit=metadata", 26);
}

#[test]
#[cfg(feature = "linalg")]
fn a_mistake_in_linalg_gives_one_short_error_at_check() {
    assert_each_gives_one_short_error("linalg", "--emit=metadata", 26);
}

/// The compiler quotes a failed const assertion twice, so these are longer.
#[test]
fn a_calculated_mismatch_gives_one_short_error_at_build() {
    assert_each_gives_one_short_error("build", "--emit=llvm-bc", 40);
}

/// `text` without what changes when code moves: folders, line numbers, the margin that they take,
/// and the count of a trait's other impls.
fn without_places(text: &str) -> String {
    let plain = |line: &str| match line.trim_start().split_once(' ') {
        Some((arrow @ ("-->" | ":::"), place)) => {
            format!("{arrow} {}\n", place.rsplit('/').next().unwrap().split(':').next().unwrap())
        }
        _ => format!("{}\n", line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit())),
    };
    let lines = text.lines().take_while(|line| !line.starts_with("error: aborting"));
    lines.filter(|line| !line.is_empty() && !line.ends_with(" others")).map(plain).collect()
}

/// Each compiler words its notes differently, so only one can be held to the whole text.
#[test]
fn the_errors_read_as_recorded() {
    let version = rustc().arg("--version").output().expect("rustc starts").stdout;
    if !version.starts_with(RECORDED_WITH.as_bytes()) {
        // The harness would hide what `eprintln!` says in a test that passes.
        let notice = format!("SKIPPED the_errors_read_as_recorded: it needs {RECORDED_WITH}x");
        return writeln!(io::stderr(), "{notice}").unwrap();
    }
    for program in files(Path::new("tests/compile_fail/check"), "rs") {
        let found = without_places(&diagnostics(&program, "--emit=metadata"));
        let record = program.with_extension("stderr");
        if env::var_os("SHAPEGRAD_RECORD").is_some() {
            fs::write(&record, &found).unwrap();
        }
        assert!(found == fs::read_to_string(&record).unwrap(), "{record:?} is now:\n{found}");
    }
}
