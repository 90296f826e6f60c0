//! The backward pass for one model's parameters.

use super::{Params, trainable_ids};
use crate::autodiff::{Goal, Gradients};
use crate::element::{Element, Float};
use crate::error::{Error, OrPanic};
use crate::shape::{IsScalar, Shape};
use crate::tensor::{Device, IsTraced, Tape, Tensor};
use crate::user_line::note_caller;
use crate::value::Value;

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// [`backward`](Self::backward) for the trainable parameters of `model` alone. No work is spent
    /// on the gradient of an input, or of another model.
    #[track_caller]
    pub fn backward_for(self, model: &(impl Params + ?Sized)) -> Gradients
    where
        S: IsScalar,
        E: Float,
        T: IsTraced,
    {
        let _line = note_caller();
        Gradients::of(self.var, Goal::Only(&trainable_ids(model))).or_panic()
    }
}

impl Value {
    /// [`backward`](Self::backward) for the trainable parameters of `model` alone.
    #[track_caller]
    pub fn backward_for(self, model: &(impl Params + ?Sized)) -> Result<Gradients, Error> {
        self.backward_to(Goal::Only(&trainable_ids(model)))
    }
}
