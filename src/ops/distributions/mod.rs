//! The draws, densities, entropies and divergences of distributions.
//!
//! Each starts from the parameters as the user gave them. Anything computed from those beforehand
//! would be off the tape if a traced value came only later.

pub mod discrete;
pub mod normal;

use crate::array::Array;
use crate::autodiff::Var;
use crate::element::{DType, Distribution, Generator};
use crate::error::Result;

/// Constant draws with the shape and the device of `x`.
fn noise(x: &Var, dtype: DType, from: Distribution, generator: &Generator) -> Result<Var> {
    Array::random(x.array().place(), *x.dims(), dtype, from, generator).map(Var::from)
}
