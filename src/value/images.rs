//! Ops on images and signals.

use super::Value;
use crate::ops::padding::{PadMode, pad_with};

impl Value {
    /// Extends `axis` with its own elements, by `before` positions at its start and `after` at its
    /// end.
    #[track_caller]
    pub fn pad_with(self, axis: isize, before: usize, after: usize, mode: PadMode) -> Value {
        self.along("pad", axis, |x, axis| pad_with(x, axis, before, after, mode))
    }
}
