//! What several test programs share.

#![allow(dead_code)] // each program uses a part

pub mod memory;

use shapegrad::prelude::*;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{env, process::Command};

/// A machine that has one of these has all that follow it.
const INSTRUCTION_SETS: [&str; 3] = ["avx512", "avx2", "portable"];

/// Runs `body` on each instruction set that this machine has, or only on `SHAPEGRAD_ISA`.
///
/// A process chooses its set once, so this program runs again for each further one, with only the
/// calling test selected. `test_name` is that test's full name, as `cargo test` prints it.
pub fn on_each_instruction_set(test_name: &str, body: impl FnOnce()) {
    body();
    if env::var_os("SHAPEGRAD_ISA").is_some_and(|name| !name.is_empty()) {
        return;
    }
    for name in
        INSTRUCTION_SETS.into_iter().skip_while(|&name| name != Cpu::instruction_set()).skip(1)
    {
        let run = Command::new(env::current_exe().expect("the test program's path"))
            .args([test_name, "--exact", "--include-ignored", "--color=never"])
            .env("SHAPEGRAD_ISA", name)
            .output()
            .expect("the test program starts");
        let (stdout, stderr) =
            (String::from_utf8_lossy(&run.stdout), String::from_utf8_lossy(&run.stderr));
        let passed = run.status.success() && stdout.contains(" 1 passed;");
        assert!(passed, "`{test_name}` with SHAPEGRAD_ISA={name}:\n{stdout}\n{stderr}");
    }
}

/// The result of `body`, or the message of its panic.
pub fn attempt<T>(body: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(body)).map_err(|payload| match payload.downcast::<String>() {
        Ok(message) => *message,
        Err(payload) => payload.downcast_ref::<&str>().unwrap_or(&"a panic").to_string(),
    })
}

/// Asserts that `body` panics with a message that has each of `words`.
#[track_caller]
pub fn assert_panics<T>(words: &[&str], body: impl FnOnce() -> T) {
    let Err(message) = attempt(body) else { panic!("no panic; expected one with {words:?}") };
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

/// Asserts that `result` is an error whose message has each of `words`.
#[track_caller]
pub fn assert_fails<T>(words: &[&str], result: Result<T, Error>) {
    assert_panics(words, || result.unwrap_or_else(|error| panic!("{error}")));
}

/// Each finite value must be within `tolerance * max(1, largest finite expected magnitude)`, and
/// the others must match exactly.
pub fn compare(found: &[f64], expected: &[f64], tolerance: f64) -> Result<(), String> {
    if found.len() != expected.len() {
        return Err(format!("{} values, not {}", found.len(), expected.len()));
    }
    let scale = expected.iter().filter(|x| x.is_finite()).fold(1.0, |scale, x| x.abs().max(scale));
    let agree = |(a, b): (&f64, &f64)| {
        a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * scale
    };
    match found.iter().zip(expected).position(|pair| !agree(pair)) {
        Some(n) => Err(format!("element {n} is {}, not {}", found[n], expected[n])),
        None => Ok(()),
    }
}

/// Asserts what [`compare`] checks.
#[track_caller]
pub fn assert_close<E: Element>(found: &[E], expected: &[f64], tolerance: f64) {
    let found: Vec<f64> = found.iter().map(|x| x.to()).collect();
    if let Err(difference) = compare(&found, expected, tolerance) {
        panic!("{difference}");
    }
}
