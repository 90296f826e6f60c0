//! Everything around a training loop: batches, gradients, optimizers, schedules and the monitor.

#[path = "../common/mod.rs"]
mod common;

mod batches;
mod custom;
mod gradients;
mod memory;
mod metrics;
mod models;
mod modes;
mod monitor;
mod optimizers;
mod schedules;
mod slips;

use common::{assert_fails, assert_panics};

/// Each value must be within `tolerance` times its own size, however small that is.
#[track_caller]
fn assert_relative<A: Into<f64> + Copy>(actual: &[A], expected: &[f64], tolerance: f64) {
    let actual: Vec<f64> = actual.iter().map(|&value| value.into()).collect();
    let close = actual.iter().zip(expected).all(|(a, e)| (a - e).abs() <= tolerance * e.abs());
    assert!(close && actual.len() == expected.len(), "{actual:?} is not {expected:?}");
}
