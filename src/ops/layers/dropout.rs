//! Dropout, of elements and of whole samples.

use crate::array::Array;
use crate::autodiff::Var;
use crate::element::{Distribution, Generator};
use crate::error::{Error, Result};
use crate::shape::Dims;

/// Refuses a probability of being dropped that is not one.
pub fn check_rate(rate: f64) -> Result<()> {
    match (0.0..=1.0).contains(&rate) {
        true => Ok(()),
        false => Err(Error::Argument(format!("dropout: the rate {rate} is outside 0 to 1"))),
    }
}

/// Zeroes each element with the probability `rate`, and divides the others by `1 - rate`. It takes one
/// draw from `generator`, unless the rate is 0.
pub fn dropout(x: Var, rate: f64, generator: &Generator) -> Result<Var> {
    let dims = *x.dims();
    dropped(x, dims, rate, generator)
}

/// The same for whole samples, which lie along the first axis.
pub fn drop_path(x: Var, rate: f64, generator: &Generator) -> Result<Var> {
    if x.rank() == 0 {
        return Err(Error::Shape("drop_path: shape [] has no batch axis".into()));
    }
    let samples = x.dims().reduced((1..x.rank()).collect());
    dropped(x, samples, rate, generator)
}

/// `x` times a mask of `dims`.
fn dropped(x: Var, dims: Dims, rate: f64, generator: &Generator) -> Result<Var> {
    check_rate(rate)?;
    if rate == 0.0 {
        return Ok(x);
    }
    let (dtype, x) = (x.dtype(), x.widen());
    let kept = Distribution::Bernoulli(1.0 - rate);
    let mask = Array::random(x.array().place(), dims, x.dtype(), kept, generator)?;
    let scale = if rate < 1.0 { (1.0 - rate).recip() } else { 0.0 };
    Ok((x * (Var::from(mask) * scale)).cast(dtype))
}
