//! The norm of a model's gradients, and clipping them.

use crate::array::{Array, Place};
use crate::autodiff::{Gradients, Id, Var};
use crate::error::{Error, OrPanic, Result};
use crate::graph::hooks;
use crate::kernel::Binary;
use crate::module::{Params, Paths, trainables};
use crate::user_line::note_caller;
use crate::warnings::warn;

impl Gradients {
    /// The ids of `model`'s trainable tensors that have a gradient: each once, in the model's order.
    /// It warns of a gradient that lacks a part.
    pub(crate) fn ids_in(&self, model: &dyn Params) -> Vec<Id> {
        let vars = trainables(model, Paths::Unnamed).map(|(_, var)| var);
        vars.filter(|var| self.has(var) && self.find(var).is_ok()).map(Var::id).collect()
    }

    /// The L2 norm of the gradients of `model`'s trainable tensors, taken as one vector. A tied
    /// tensor counts once.
    #[track_caller]
    pub fn norm(&self, model: &(impl Params + ?Sized)) -> f64 {
        let _line = note_caller();
        let norm = self.l2_norm(&self.ids_in(&model)).or_panic();
        norm.array().item().or_panic()
    }

    /// Multiplies the gradients of `model` by `min(1, limit / (norm + 1e-6))`, as PyTorch's
    /// `clip_grad_norm_` does. It does not wait for a GPU, so it returns no [`norm`](Self::norm).
    ///
    /// A gradient that is infinite or NaN spoils them all. On the CPU that gets a
    /// [warning](crate::warnings), unless they come from a [`LossScaler`](super::LossScaler).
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
        let limit = checked("clip_norm", limit)?;
        let ids = self.ids_in(model);
        let norm = self.l2_norm(&ids)?;
        let factor = ((norm.clone() + 1e-6).recip() * limit).with_scalar(Binary::Minimum, 1.into());
        if self.is_seen_to_need_no_clipping(model, &norm, &factor)? {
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

    /// The only look that `clip_norm` takes at a value. On the host that costs nothing, and most
    /// steps need no clipping. To multiply by the `factor` of 1 would give the same bits.
    fn is_seen_to_need_no_clipping(
        &self,
        model: &dyn Params,
        norm: &Var,
        factor: &Var,
    ) -> Result<bool> {
        if norm.array().place() != Place::Cpu {
            return Ok(false);
        }
        let may_overflow = self.may_overflow;
        if hooks::is_recording() {
            hooks::check("clip_norm's check", norm.array(), move |norm| {
                warn_unless_finite(norm, may_overflow, || None)
            })?;
            return Ok(false);
        }
        warn_unless_finite(norm.array(), may_overflow, || self.first_not_finite(model))?;
        Ok(factor.array().item::<f64>()? == 1.0)
    }

    fn first_not_finite(&self, model: &dyn Params) -> Option<String> {
        let is_bad =
            |id| self.arrays.contains_key(&id) && matches!(self.are_finite(&[id]), Ok(false));
        trainables(model, Paths::Named).find(|(_, var)| is_bad(var.id())).map(|(path, _)| path)
    }

    /// Clamps each element of the gradients of `model` to `-limit..=limit`.
    ///
    /// # Panics
    /// If `limit` is negative or NaN.
    #[track_caller]
    pub fn clip_value(&mut self, model: &(impl Params + ?Sized), limit: f64) {
        let _line = note_caller();
        let limit = checked("clip_value", limit).or_panic();
        for id in self.ids_in(&model) {
            self.change(id, |gradient| gradient.clamp(-limit, limit));
        }
    }
}

fn warn_unless_finite(
    norm: &Array,
    may_overflow: bool,
    culprit: impl Fn() -> Option<String>,
) -> Result<()> {
    let norm = norm.item::<f64>()?;
    if !norm.is_finite() && !may_overflow {
        warn(|| {
            format!(
                "clip_norm: the norm is {norm}{}, so clipping spoils all the gradients. Find the \
                 cause with `detect_anomaly`, or skip the step unless `norm` is finite",
                culprit().map_or(String::new(), |path| format!(", from the gradient of `{path}`"))
            )
        });
    }
    Ok(())
}

fn checked(op: &str, limit: f64) -> Result<f64> {
    match limit >= 0.0 {
        true => Ok(limit),
        false => Err(Error::Argument(format!("{op}: the limit is {limit}, and not 0 or more"))),
    }
}
