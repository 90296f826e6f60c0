//! The ways to see an array's elements anew without a kernel.

use crate::shape::Dims;

/// A view in its logical form, which strides alone do not give back. The result's dims complete it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View {
    Reshape,
    /// Axis `n` of the result is axis `order[n]`.
    Permute {
        order: Dims,
    },
    Slice {
        axis: usize,
        start: usize,
        step: usize,
    },
    Broadcast,
    /// Any other layout of the same buffer.
    Strided,
}
