//! Everything around a training loop: batches, gradients, optimizers, schedules and the monitor.

mod batches;
mod custom;
mod gradients;
mod models;
mod monitor;
mod optimizers;
mod schedules;

use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe};

#[track_caller]
fn assert_close<A: Into<f64> + Copy>(actual: &[A], expected: &[f64], tolerance: f64) {
    let actual: Vec<f64> = actual.iter().map(|&value| value.into()).collect();
    let close = actual.iter().zip(expected).all(|(a, e)| (a - e).abs() <= tolerance * e.abs());
    assert!(close && actual.len() == expected.len(), "{actual:?} is not {expected:?}");
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, impl Display>, text: &str) {
    let message = outcome.err().expect("it is an error").to_string();
    assert!(message.contains(text), "{message}");
}

#[track_caller]
fn assert_panics<T>(code: impl FnOnce() -> T, text: &str) {
    let outcome = panic::catch_unwind(AssertUnwindSafe(code));
    assert_refused(outcome.map_err(|payload| *payload.downcast::<String>().unwrap()), text);
}
