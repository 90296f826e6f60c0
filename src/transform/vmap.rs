//! A function of one sample, applied to a whole batch.

use super::batches::{Batched, Stackable};
use super::mapped::Mapped;
use crate::error::Result;
use crate::graph::Join;
use crate::user_line::note_caller;

/// `f` of each slice of `inputs` along their first axis, with the results stacked along a new one.
///
/// It gives what a loop would, but `f` is called only once, and each of its ops runs on the whole
/// batch. `f` may differentiate, so this is the way to each sample's gradient:
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let (weight, x) = (dev.tensor([1.0f32, 1.0]), dev.tensor([[1.0, 2.0], [3.0, 0.0]]));
/// let each = vmap(&x, |x| grad(&weight, |weight| (weight * &x).sum().square()));
/// assert_eq!(each.array(), [[6.0, 12.0], [18.0, 0.0]]);
/// ```
///
/// A result is traced if `f` returns it so. Its gradients, of any order, reach the inputs and all that
/// `f` captured; the backward pass computes again what it needs of the forward one. Each sample gets
/// its own random draws. `vmap` nests, and runs in a compiled step.
///
/// # Panics
/// If the first axes differ or are empty, or if any sample has bad data, such as a label out of range.
/// If `f` reads a value that depends on the sample, takes an optimizer's step, or changes the running
/// statistics of a model that it captured. Where `f` returns a `Result`, `vmap`'s own errors come back
/// in it instead.
///
/// A tensor that depends on the sample, and that leaves `f` in any way but as its result, is refused
/// by whatever uses it next.
#[track_caller]
pub fn vmap<X: Batched, Y: Stackable>(
    inputs: X,
    f: impl Fn(X::Sample) -> Y,
) -> Y::Stacked<X::Axis> {
    let _line = note_caller();
    match try_vmap(inputs, f) {
        Ok(results) => results,
        Err(error) => Y::fail(error),
    }
}

fn try_vmap<X: Batched, Y: Stackable>(
    inputs: X,
    f: impl Fn(X::Sample) -> Y,
) -> Result<Y::Stacked<X::Axis>> {
    let mut mapped = Mapped::new();
    let sample = inputs.sample(&mut mapped)?;
    let results = mapped.run(|| f(sample))?;
    let mut tensors = Vec::new();
    results.list(&mut tensors)?;
    let batches = mapped.finish(tensors.into_iter().map(|y| (y, Join::Stack)).collect())?;
    results.stack(&mut batches.into_iter())
}
