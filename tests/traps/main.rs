//! Faults that users of other frameworks have met, each with the right answer.

#[path = "../common/mod.rs"]
mod common;
mod gradients;
mod no_silent_gradients;
mod refused_memory;
mod resources;
mod values;
mod warnings;

use common::{assert_close, assert_fails, assert_panics};
use shapegrad::prelude::*;

/// The gradient of `sum(f(x))`.
fn slope<S: Shape, R: Shape>(
    x: &Tensor<S>,
    f: impl FnOnce(Tensor<S, f32, Cpu, OwnedTape>) -> Tensor<R, f32, Cpu, OwnedTape>,
) -> Vec<f32> {
    f(x.trace()).sum().backward().get(x).to_vec()
}
