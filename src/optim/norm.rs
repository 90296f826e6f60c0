//! Sums over all the elements of several gradients.

use crate::array::{Array, Place};
use crate::autodiff::{Gradients, Id, Var};
use crate::element::DType;
use crate::error::Result;
use crate::kernel::{Formula, Unary};
use crate::shape::{Axes, Dims};

/// 2⁻⁶⁰⁰. Any finite `f64` times this has a finite square.
const SHRINK: f64 = f64::from_bits((1023 - 600) << 52);

impl Gradients {
    /// The sum of `term` over all elements of these gradients, as an `f64` scalar on their device.
    fn total(&self, ids: &[Id], term: impl Fn(&Array) -> Var) -> Result<Var> {
        let place = ids.first().map_or(Place::Cpu, |id| self.arrays[id].place());
        let zero = Array::full(place, Dims::default(), DType::F64, 0.into())?;
        ids.iter().try_fold(zero.into(), |total: Var, id| {
            let terms = term(&self.arrays[id]);
            let axes = Axes::all(terms.rank());
            let sum = terms.sum(axes).squeeze(axes).cast(DType::F64);
            Ok(total + Var::from(sum.array().to_place(place)?))
        })
    }

    /// The norm of these gradients, as an `f64` scalar on their device. It reads no value.
    ///
    /// The squares are taken in `f64`, where those of a narrower type neither overflow nor vanish.
    pub(super) fn l2_norm(&self, ids: &[Id]) -> Result<Var> {
        let square = |gradient: &Array| -> Var {
            let formula = Formula::Unary(Unary::Square);
            Array::map(formula, &mut [gradient.into()], DType::F64, DType::F64).into()
        };
        let norm = self.total(ids, square)?.sqrt();
        if ids.iter().all(|id| self.arrays[id].dtype() != DType::F64) {
            return Ok(norm);
        }
        let shrunk =
            |gradient: &Array| (Var::from(gradient.clone()).cast(DType::F64) * SHRINK).square();
        let huge_norm = self.total(ids, shrunk)?.sqrt() / SHRINK;
        Ok(norm.is_finite().select(norm, huge_norm))
    }

    /// Whether none of these gradients has an infinity or a NaN. That waits for a GPU.
    pub(super) fn are_finite(&self, ids: &[Id]) -> Result<bool> {
        // Zero times a number is zero, unless that is not finite.
        let zero = self.total(ids, |gradient| Var::from(gradient.clone()).widen() * 0.0)?;
        Ok(zero.array().item::<f64>()? == 0.0)
    }
}
