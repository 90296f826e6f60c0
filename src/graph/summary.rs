//! What an op means, where its kernel calls would show that for one size only.

use crate::kernel::{Curve, Recurrence, Window};
use crate::shape::Axes;

/// An op that takes other calls or other host-made tables for each size, or that a file format has
/// a name for. Each variant's doc starts with its operands.
#[derive(Clone, Debug, PartialEq)]
pub enum Summary {
    /// `x`: the product over these axes, which stay.
    Product(Axes),
    /// `images`: the mean of each window, with the padding as zeros.
    AveragePool(Window),
    /// `images`: at the result's size, from the pixel that holds each new one's top left corner.
    Nearest,
    /// `images`: at the result's size, from the pixels around each new one's centre.
    Interpolate(Curve),
    /// `x, weight, bias, mean, variance`: batch norm by given statistics.
    BatchNorm { epsilon: f64 },
    /// As for `Op::GroupNorm`, which a backend may decline at some sizes. There are no statistics.
    GroupNorm { groups: usize, epsilon: f64 },
    /// The same for `Op::Recurrence`. There is no history.
    Recurrence(Recurrence),
}
