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

impl Gradients {
    /// The gradient of `x`.
    ///
    /// # Panics
    /// If it has none; the message says why.
    #[track_caller]
    pub fn get<S: Shape, E: Float, D: Device, T: Tape>(
        &self,
        x: &Tensor<S, E, D, T>,
    ) -> Tensor<S, E, D> {
        let _line = note_caller();
        // A half type's gradient is kept in `f32` once it has been scaled or accumulated.
        let gradient = self.find(&x.var).map(|array| array.clone().cast(E::DTYPE));
        Tensor::from_array(gradient, &x.device).or_panic()
    }

    /// The gradient of `x`, if it has one.
    #[track_caller]
    pub fn try_get<S: Shape, E: Float, D: Device, T: Tape>(
        &self,
        x: &Tensor<S, E, D, T>,
    ) -> Option<Tensor<S, E, D>> {
        let _line = note_caller();
        self.has(&x.var).then(|| self.get(x))
    }
}
