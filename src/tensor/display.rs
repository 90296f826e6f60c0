//! Printing.

use super::{Tensor, print};
use std::fmt;

/// As NumPy's `str`. Past 1,000 elements, each axis shows three positions at either end. `{:.3}`
/// limits the digits after the point.
///
/// ```
/// # use shapegrad::prelude::*;
/// let x = Cpu::default().tensor([[1.0f32, 2.5], [-3.0, 4.0]]);
/// assert_eq!(x.to_string(), "[[ 1.   2.5]\n [-3.   4. ]]");
/// ```
impl<S, E, D, T> fmt::Display for Tensor<S, E, D, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::display(self.var.array(), f)
    }
}

/// As NumPy's `repr`, with the shape and the element type.
impl<S, E, D, T> fmt::Debug for Tensor<S, E, D, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        print::debug("Tensor", self.var.array(), f)
    }
}
