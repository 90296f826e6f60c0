//! The behaviour of the norms and the sequence layers that no single reference case shows.

mod attention;
#[path = "../common/mod.rs"]
mod common;
mod generation;
mod norms;
mod options;
mod recurrent;
mod stacked;

use common::{assert_close, assert_fails, assert_panics, paths};
use shapegrad::prelude::*;

/// For two routes to one `f64` result.
#[track_caller]
fn assert_same(found: &[f64], expected: &[f64]) {
    assert_close(found, expected, 1e-10);
}

/// `[batch, length, C]`, with one type for every batch and length.
type Steps<const C: usize, T = NoneTape> = Tensor<(usize, usize, Const<C>), f64, Cpu, T>;

fn steps<const C: usize>(dev: &Cpu, batch: usize, length: usize) -> Steps<C> {
    dev.sample_shaped((batch, length, Const), Distribution::Normal { mean: 0.0, std: 1.0 }).unwrap()
}
