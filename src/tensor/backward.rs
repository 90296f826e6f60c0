//! From a loss to its gradients.

use super::{Device, IsTraced, Tape, Tensor};
use crate::autodiff::{Goal, Gradients};
use crate::element::{Element, Float};
use crate::error::OrPanic;
use crate::shape::{IsScalar, Shape};
use crate::user_line::note_caller;

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// The gradient of this scalar for each traced tensor and trainable parameter that it depends
    /// on, and that somebody still holds.
    ///
    /// The tape is freed on the way, except for what another handle reaches; a second backward
    /// pass through that part works.
    ///
    /// # Panics
    /// If a tape that was split off never came back, or a parameter shares the tape with a clone
    /// from before its last update.
    #[track_caller]
    pub fn backward(self) -> Gradients
    where
        S: IsScalar,
        E: Float,
        T: IsTraced,
    {
        let _line = note_caller();
        Gradients::of(self.var, Goal::Held).or_panic()
    }
}
