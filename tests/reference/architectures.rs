//! The cases for padding.

use super::Call;
use crate::erased::{Any, Dyn3};
use shapegrad::prelude::*;

/// The result of `call`, if its op is one of these.
pub fn apply<E: Float>(call: &Call<E>) -> Option<Any> {
    Some(match call.op {
        "pad_with" => {
            let (x, before, after) = (call.get::<Dyn3>(0), call.size("before"), call.size("after"));
            match call.integer("axis") {
                1 => x.pad_with_shaped::<1>(before, after, pad_mode(call)).into(),
                _ => x.pad_with_shaped::<-1>(before, after, pad_mode(call)).into(),
            }
        }
        _ => return None,
    })
}

/// The same through `Value`.
pub fn of_values<E: Float>(call: &Call<E>, inputs: &[Value]) -> Option<Value> {
    let x = inputs[0].clone();
    Some(match call.op {
        "pad_with" => x.pad_with(
            call.integer("axis"),
            call.size("before"),
            call.size("after"),
            pad_mode(call),
        ),
        _ => return None,
    })
}

fn pad_mode<E: Float>(call: &Call<E>) -> PadMode {
    match call.args["mode"].as_str() {
        Some("reflect") => PadMode::Reflect,
        Some("replicate") => PadMode::Replicate,
        _ => PadMode::Circular,
    }
}
