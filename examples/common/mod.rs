//! What several examples share: two data sets with their networks, and the `--device` option.

#![allow(dead_code)] // each example uses a part

pub mod device;
pub mod digits;
pub mod fashion;

use shapegrad::prelude::*;

/// The share of `samples` whose label is the class that `classify` scores highest.
pub fn accuracy<S: HasAxis<0>, C: Axis, E: Float, D: Device>(
    samples: &(Tensor<S, E, D>, Tensor<(usize,), i64, D>),
    classify: impl Fn(Tensor<With<S, 0, usize>, E, D>) -> Tensor<(usize, C), E, D>,
) -> Result<f64, Error> {
    let mut correct = 0;
    for batch in Batches::new(samples, 250)? {
        let (inputs, labels) = batch?;
        correct += classify(inputs).argmax::<-1>().eq(&labels).cast::<i64>().sum().item();
    }
    Ok(correct as f64 / samples.num_samples()? as f64)
}
