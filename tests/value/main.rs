//! The run-time `Value`.

#[path = "../common/mod.rs"]
mod common;
#[cfg(feature = "fft")]
mod fft;
mod layers;
#[cfg(feature = "linalg")]
mod linalg;
mod lists;
mod ops;
mod parity;
mod random;
#[cfg(feature = "serde")]
mod serial;

use shapegrad::prelude::*;

fn list<const N: usize>(items: [Value; N]) -> Value {
    items.into_iter().collect()
}

fn floats<const N: usize>(values: [f32; N]) -> Value {
    values.to_vec().into()
}

fn ones(dims: &[usize]) -> Value {
    Value::from(1.0f32).broadcast(dims)
}

/// A scalar inside `depth` lists.
fn nested(depth: usize) -> Value {
    (0..depth).fold(ones(&[]), |value, _| list([value]))
}

#[track_caller]
fn assert_carries(words: &[&str], value: Value) {
    common::assert_fails(words, value.into_result());
}
