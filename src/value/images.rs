//! Ops on images and signals.

use super::Value;
use super::promotion::as_floats;
use crate::ops::layers::grid_sample::GridSample;
use crate::ops::padding::{PadMode, pad_with};

impl Value {
    /// Extends `axis` with its own elements, by `before` positions at its start and `after` at its
    /// end.
    #[track_caller]
    pub fn pad_with(self, axis: isize, before: usize, after: usize, mode: PadMode) -> Value {
        self.along("pad", axis, |x, axis| pad_with(x, axis, before, after, mode))
    }

    /// [`Tensor::grid_sample`](crate::Tensor::grid_sample), as floats.
    #[track_caller]
    pub fn grid_sample(self, grid: impl Into<Value>, options: GridSample) -> Value {
        Self::combine("grid_sample", [self, grid.into()], |leaves| {
            let [x, grid] = as_floats("grid_sample", leaves)?;
            options.run(x, grid)
        })
    }
}
