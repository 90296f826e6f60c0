//! What several test programs share.

#![allow(dead_code)] // each program uses a part

pub mod child;
#[cfg(target_arch = "wasm32")]
pub mod host;
pub mod memory;

use shapegrad::prelude::*;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{env, thread};

/// What a test returns when its errors are of several types.
pub type Outcome = Result<(), Box<dyn std::error::Error>>;

/// A machine that has one of these has all that follow it.
const INSTRUCTION_SETS: &[&str] = match cfg!(target_arch = "aarch64") {
    true => &["neon", "portable"],
    false => &["avx512", "avx2", "portable"],
};

/// Runs `body` on each instruction set that this machine has, or only on `SHAPEGRAD_ISA`.
///
/// A process chooses its set once, so this program runs again for each further one, with only the
/// calling test selected. `test_name` is that test's full name, as `cargo test` prints it.
pub fn on_each_instruction_set(test_name: &str, body: impl FnOnce()) {
    body();
    #[cfg(target_arch = "wasm32")]
    host::print(&format!("test {test_name} ... ok, on {}", Cpu::instruction_set()));
    if env::var_os("SHAPEGRAD_ISA").is_some_and(|name| !name.is_empty()) {
        return;
    }
    for name in INSTRUCTION_SETS.iter().skip_while(|&&name| name != Cpu::instruction_set()).skip(1)
    {
        println!("with SHAPEGRAD_ISA={name}:");
        let run = child::only(test_name, None).env("SHAPEGRAD_ISA", name).output();
        child::assert_passed(run.expect("the test program starts"));
    }
}

/// Runs `body` where the kernels have `threads` threads.
pub fn on_threads<R: Send>(threads: usize, body: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(body)
}

/// Runs `body` on a thread whose stack has `bytes` bytes.
pub fn on_a_stack_of(bytes: usize, body: impl FnOnce() + Send + 'static) {
    thread::Builder::new().stack_size(bytes).spawn(body).unwrap().join().unwrap();
}

/// The path of each of `model`'s tensors, in order.
pub fn paths(model: &impl Params) -> Vec<String> {
    model.params().into_iter().map(|param| param.path).collect()
}

/// Gradient descent, with the default settings but for the rate.
pub fn sgd(model: &impl Params, lr: f64) -> Sgd {
    Sgd::new(model, SgdConfig { lr, ..Default::default() })
}

/// The result of `body`, for which each of `kernels` must have run. A backend that declined them
/// would otherwise pass a test of them, by way of their composed definitions.
#[track_caller]
pub fn assert_runs<T>(kernels: &[&str], body: impl FnOnce() -> T) -> T {
    let (result, ran) = shapegrad::kernels_run(body);
    for kernel in kernels {
        assert!(ran.iter().any(|name| name == kernel), "{kernel} did not run, only {ran:?}");
    }
    result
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
    assert_has(words, &message);
}

/// Asserts that `result` is an error whose message has each of `words`.
#[track_caller]
pub fn assert_fails<T>(words: &[&str], result: Result<T, Error>) {
    let Err(error) = result else { panic!("no error; expected one with {words:?}") };
    assert_has(words, &error.to_string());
}

#[track_caller]
fn assert_has(words: &[&str], message: &str) {
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

/// Each finite value must be within `tolerance * max(1, largest finite expected magnitude)`, and
/// the others must match exactly.
pub fn compare(found: &[f64], expected: &[f64], tolerance: f64) -> Result<(), String> {
    compare_with_floor(found, expected, tolerance, 1.0)
}

/// [`compare`], with `floor` in place of its 1.
pub fn compare_with_floor(
    found: &[f64],
    expected: &[f64],
    tolerance: f64,
    floor: f64,
) -> Result<(), String> {
    if found.len() != expected.len() {
        return Err(format!("{} values, not {}", found.len(), expected.len()));
    }
    let scale =
        expected.iter().filter(|x| x.is_finite()).fold(floor, |scale, x| x.abs().max(scale));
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
