//! What can be done to gradients between the backward pass and the update.
//!
//! The gradient of a half-type tensor becomes `f32` when it is changed, so that scaling it down or
//! adding to it rounds nothing away.

use crate::array::{Array, Place};
use crate::autodiff::{Gradients, Id, Var};
use crate::element::{DType, Float};
use crate::error::{Error, OrPanic, Result};
use crate::kernel::Binary;
use crate::module::{Params, Paths, trainables};
use crate::shape::{Axes, Dims, SameShape, Shape};
use crate::tensor::{Device, IntoTensor, Tensor};
use crate::user_line::note_caller;

impl Gradients {
    /// The ids of `model`'s trainable tensors that have a gradient: each once, in the model's order.
    pub(crate) fn ids_in(&self, model: &dyn Params) -> Vec<Id> {
        let ids = trainables(model, Paths::Unnamed).map(|(_, var)| var.id());
        ids.filter(|id| self.arrays.contains_key(id)).collect()
    }

    /// Replaces a gradient. It is taken out first, so that `change` can reuse its buffer.
    pub(crate) fn change(&mut self, id: Id, change: impl FnOnce(Var) -> Var) {
        if let Some(array) = self.arrays.remove(&id) {
            self.arrays.insert(id, change(Var::from(array).widen()).into_array());
        }
    }

    /// The sum of `term` over all elements of these gradients, as an `f64` scalar on their device.
    pub(super) fn total(&self, ids: &[Id], term: impl Fn(Var) -> Var) -> Result<Var> {
        let place = ids.first().map_or(Place::Cpu, |id| self.arrays[id].place());
        let zero = Array::full(place, Dims::default(), DType::F64, 0.into())?;
        ids.iter().try_fold(zero.into(), |total: Var, id| {
            let terms = term(Var::from(self.arrays[id].clone()).widen());
            let axes = Axes::all(terms.rank());
            let sum = terms.sum(axes).squeeze(axes).cast(DType::F64);
            Ok(total + Var::from(sum.array().to_place(place)?))
        })
    }

    /// The L2 norm of the gradients of `model`'s trainable tensors, taken as one vector. A tied
    /// tensor counts once.
    #[track_caller]
    pub fn norm(&self, model: &(impl Params + ?Sized)) -> f64 {
        let _line = note_caller();
        let squares = self.total(&self.ids_in(&model), Var::square).or_panic();
        squares.array().item::<f64>().or_panic().sqrt()
    }

    /// Multiplies the gradients of `model` by `min(1, limit / (norm + 1e-6))`, as PyTorch's
    /// `clip_grad_norm_` does. It does not wait for a GPU, so it returns no [`norm`](Self::norm).
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let weight = Cpu::default().tensor([3.0f32, 4.0]).trainable();
    /// let mut gradients = weight.trace().square().sum().backward();
    /// assert_eq!(gradients.norm(&weight), 10.0);
    /// gradients.clip_norm(&weight, 1.0);
    /// assert!((gradients.norm(&weight) - 1.0).abs() < 1e-6);
    /// ```
    ///
    /// # Panics
    /// If `limit` is negative or NaN.
    #[track_caller]
    pub fn clip_norm(&mut self, model: &(impl Params + ?Sized), limit: f64) {
        let _line = note_caller();
        self.try_clip_norm(&model, limit).or_panic();
    }

    fn try_clip_norm(&mut self, model: &dyn Params, limit: f64) -> Result<()> {
        let (limit, ids) = (checked("clip_norm", limit)?, self.ids_in(model));
        let norm = self.total(&ids, Var::square)?.sqrt();
        let factor = ((norm + 1e-6).recip() * limit).with_scalar(Binary::Minimum, 1.into());
        // On the host a look costs nothing, and most steps need no clipping.
        if factor.array().place() == Place::Cpu && factor.array().item::<f64>()? == 1.0 {
            return Ok(());
        }
        for id in ids {
            let gradient = &self.arrays[&id];
            let factor =
                factor.array().to_place(gradient.place())?.cast(gradient.dtype().working());
            self.change(id, |gradient| gradient * Var::from(factor));
        }
        Ok(())
    }

    /// Clamps each element of the gradients of `model` to `-limit..=limit`.
    ///
    /// # Panics
    /// If `limit` is negative or NaN.
    #[track_caller]
    pub fn clip_value(&mut self, model: &(impl Params + ?Sized), limit: f64) {
        let limit = checked("clip_value", limit).or_panic();
        for id in self.ids_in(&model) {
            self.change(id, |gradient| gradient.clamp(-limit, limit));
        }
    }

    /// Multiplies every gradient by `factor`.
    pub fn scale(&mut self, factor: f64) {
        for id in self.arrays.keys().copied().collect::<Vec<_>>() {
            self.change(id, |gradient| gradient * factor);
        }
    }

    /// Adds the gradients of another backward pass. A tensor that has one in only one of the two
    /// keeps that. The gradient of a tensor that has been dropped is dropped too.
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
    pub fn accumulate(&mut self, other: Gradients) {
        for (id, array) in self.absorb(other) {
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
        self.incomplete.retain(|&id| id != x.id());
        self.arrays.insert(x.id(), checked.var.into_array());
    }
}

fn checked(op: &str, limit: f64) -> Result<f64> {
    match limit >= 0.0 {
        true => Ok(limit),
        false => Err(Error::Argument(format!("{op}: the limit is {limit}, and not 0 or more"))),
    }
}
