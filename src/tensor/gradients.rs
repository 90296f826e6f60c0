//! Reading and changing the gradients of a backward pass. Those methods that take a model are in
//! `optim/clip.rs`.
//!
//! The gradient of a half-type tensor becomes `f32` when it is changed, so that scaling it down or
//! adding to it rounds nothing away.

use super::{Device, IntoTensor, Tape, Tensor};
use crate::autodiff::{Gradients, Id, Var, oldest_first};
use crate::element::Float;
use crate::error::OrPanic;
use crate::shape::{SameShape, Shape};
use crate::user_line::note_caller;

impl Gradients {
    /// The gradient of `x`. If the loss also depends on `x` through an untraced op, that part is
    /// missing, and there is a [warning](crate::warnings).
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

    /// Multiplies every gradient by `factor`.
    #[track_caller]
    pub fn scale(&mut self, factor: f64) {
        let _line = note_caller();
        for id in oldest_first(&self.arrays) {
            self.change(id, |gradient| gradient * factor);
        }
    }

    /// Adds the gradients of another backward pass. A tensor that has one in only one of the two
    /// keeps that; if the other pass used it untraced, to ask for it is a [warning](crate::warnings).
    /// The gradients of tensors that have been dropped do not pile up.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let weight = Cpu::default().tensor(1.0f32).trainable();
    /// let mut total = Gradients::default();
    /// for x in [2.0, 4.0] {
    ///     total.accumulate((weight.trace() * x).backward());
    /// }
    /// total.scale(0.5);
    /// assert_eq!(total.get(&weight).item(), 3.0);
    /// ```
    #[track_caller]
    pub fn accumulate(&mut self, other: Gradients) {
        let _line = note_caller();
        let mut terms = self.absorb(other);
        for id in oldest_first(&terms) {
            let array = terms.remove(&id).expect("it is one of the keys");
            match self.arrays.contains_key(&id) {
                true => self.change(id, |total| total + Var::from(array).widen()),
                false => drop(self.arrays.insert(id, array)),
            }
        }
    }

    /// Makes `gradient` the gradient of `x`.
    ///
    /// # Panics
    /// If their run-time sizes differ.
    #[track_caller]
    pub fn set<S, E: Float, D: Device, G>(&mut self, x: &Tensor<S, E, D>, gradient: G)
    where
        S: Shape + SameShape<G::Shape>,
        G: IntoTensor<Element = E, Device = D>,
    {
        let mut checked = x.detach();
        checked.assign(gradient.into_tensor().detach());
        self.replace(x.id(), checked.var.into_array());
    }

    /// Replaces a gradient. It is taken out first, so that `change` can reuse its buffer.
    pub(crate) fn change(&mut self, id: Id, change: impl FnOnce(Var) -> Var) {
        if let Some(array) = self.arrays.remove(&id) {
            self.arrays.insert(id, change(Var::from(array).widen()).into_array());
        }
    }
}
