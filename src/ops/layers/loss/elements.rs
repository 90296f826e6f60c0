//! The losses between two arrays of one shape.

use super::terms::{Reduce, equals, expected, require, total};
use crate::autodiff::{Var, share_tape};
use crate::error::{Error, Result};
use crate::ops::checks::same_device;

/// A loss that compares each element `x` of a prediction with the element `y` of a target.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let (x, y) = (dev.tensor([0.5f32, 3.0]), dev.tensor([0.0f32, 0.0]));
/// assert_eq!(ElementLoss::Huber(1.0).each(&x, &y).array(), [0.125, 2.5]);
/// assert_eq!(ElementLoss::Absolute.sum(x, &y).item(), 3.5);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum ElementLoss {
    /// `(x − y)²`
    Squared,
    /// `|x − y|`
    Absolute,
    /// `(x − y)² / 2` up to the distance `δ`, which is above 0, and `δ (|x − y| − δ / 2)` beyond.
    Huber(f64),
    /// `Huber(β)` divided by `β`. With `β = 0` it is `Absolute`.
    SmoothL1(f64),
    /// `−y ln σ(x) − (1 − y) ln(1 − σ(x))`, for a logit `x` and a probability `y`. It does not
    /// overflow.
    BceWithLogits,
    /// `y (ln y − x)`, for a log-probability `x` and a probability `y`. It is 0 where `y` is.
    KlDiv,
}

fn huber(difference: Var, delta: f64) -> Var {
    let limited = difference.clone().clamp(-delta, delta);
    (difference - limited.clone() * 0.5) * limited
}

impl ElementLoss {
    fn name(self) -> &'static str {
        match self {
            Self::Squared => "mse_loss",
            Self::Absolute => "l1_loss",
            Self::Huber(_) => "huber_loss",
            Self::SmoothL1(_) => "smooth_l1_loss",
            Self::BceWithLogits => "bce_with_logits",
            Self::KlDiv => "kl_div",
        }
    }

    /// The separate losses, in the working type of the float `x`.
    fn terms(self, x: Var, target: Var) -> Result<Var> {
        let op = self.name();
        same_device(op, &x, &target)?;
        if x.dims() != target.dims() {
            return Err(Error::mismatch(op, x.dims(), target.dims()));
        }
        let [x, y] = share_tape(op, [x, target.into_target(op)]);
        let x = x.widen();
        let y = y.cast(x.dtype());
        Ok(match self {
            Self::Squared => (x - y).square(),
            Self::Absolute | Self::SmoothL1(0.0) => (x - y).abs(),
            Self::Huber(delta) => {
                require(
                    delta > 0.0 && delta.is_finite(),
                    op,
                    "delta",
                    delta,
                    "finite and above 0",
                )?;
                huber(x - y, delta)
            }
            Self::SmoothL1(beta) => {
                require(beta > 0.0 && beta.is_finite(), op, "beta", beta, "finite and at least 0")?;
                huber(x - y, beta) / beta
            }
            Self::BceWithLogits => {
                let no = expected(-y.clone() + 1.0, (-x.clone()).log_sigmoid());
                -(expected(y, x.log_sigmoid()) + no)
            }
            Self::KlDiv => -expected(y.clone(), x - equals(&y, 0.0).fill_where(y, 1).ln()),
        })
    }

    /// `x` is a float, and the result has its type.
    pub(crate) fn run(self, x: Var, target: Var, reduce: Reduce) -> Result<Var> {
        let dtype = x.dtype();
        Ok(reduce.of(self.terms(x, target)?).cast(dtype))
    }
}

/// The divergence along the last axis, averaged over the others.
pub fn kl_div(x: Var, target: Var) -> Result<Var> {
    let (dtype, rows) = (x.dtype(), x.dims().iter().rev().skip(1).product::<usize>());
    Ok(total(ElementLoss::KlDiv.terms(x, target)?, rows as f64).cast(dtype))
}
