//! The losses between two arrays of one shape.

use super::fused::Fused;
use super::terms::{Reduce, require, total};
use crate::autodiff::{Var, share_tape};
use crate::error::{Error, Result};
use crate::kernel::Loss;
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
    /// `BceWithLogits` times `(1 − p)ᵞ`, where `p` is the probability that `x` gives the target. So
    /// easy examples count for little. It is torchvision's `sigmoid_focal_loss`.
    SigmoidFocal {
        /// If given, the weight of a positive target, from 0 to 1. A negative one has `1 − alpha`.
        alpha: Option<f64>,
        /// `γ`, which is at least 0.
        gamma: f64,
    },
}

/// What a focal loss multiplies the cross-entropy of the logit `x` and the probability `y` by.
fn focus(op: &str, x: Var, y: Var, alpha: Option<f64>, gamma: f64) -> Result<Var> {
    require(gamma >= 0.0 && gamma.is_finite(), op, "gamma", gamma, "finite and at least 0")?;
    let no = -y.clone() + 1.0;
    let miss = (-x.clone()).sigmoid().mul_add(y.clone(), x.sigmoid() * no);
    let mut factor = if gamma == 2.0 {
        miss.square()
    } else {
        // At 0 a derivative of the power may be infinite, and would meet a slope of 0.
        let is_certain = miss.is_zero();
        is_certain.clone().fill_where(is_certain.fill_where(miss, 1).powf(gamma), 0f64.powf(gamma))
    };
    if let Some(alpha) = alpha {
        require((0.0..=1.0).contains(&alpha), op, "alpha", alpha, "from 0 to 1")?;
        factor = factor * (y * (2.0 * alpha - 1.0) + (1.0 - alpha));
    }
    Ok(factor)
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
            Self::SigmoidFocal { .. } => "sigmoid_focal_loss",
        }
    }

    /// The formula, and what to divide its values by.
    fn fused(self) -> Result<(Fused, f64)> {
        let name = self.name();
        let (loss, delta, scale) = match self {
            Self::Squared => (Loss::Squared, None, 1.0),
            Self::Absolute | Self::SmoothL1(0.0) => (Loss::Absolute, None, 1.0),
            Self::Huber(delta) => {
                let is_valid = delta > 0.0 && delta.is_finite();
                require(is_valid, name, "delta", delta, "finite and above 0")?;
                (Loss::Huber, Some(delta), 1.0)
            }
            Self::SmoothL1(beta) => {
                let is_valid = beta > 0.0 && beta.is_finite();
                require(is_valid, name, "beta", beta, "finite and at least 0")?;
                (Loss::Huber, Some(beta), beta)
            }
            Self::BceWithLogits | Self::SigmoidFocal { .. } => (Loss::BceWithLogits, None, 1.0),
            Self::KlDiv => (Loss::KlDiv, None, 1.0),
        };
        Ok((Fused { name, loss, delta }, scale))
    }

    /// The sum of the losses over `divisor`, or with none the separate losses, in the working type of
    /// the float `x`.
    fn over(self, x: Var, target: Var, divisor: Option<f64>) -> Result<Var> {
        let op = self.name();
        same_device(op, &x, &target)?;
        if x.dims() != target.dims() {
            return Err(Error::mismatch(op, x.dims(), target.dims()));
        }
        let [x, y] = share_tape(op, [x, target.into_target(op)]);
        let (fused, scale) = self.fused()?;
        if let Self::SigmoidFocal { alpha, gamma } = self {
            let x = x.widen();
            let factor = focus(op, x.clone(), y.clone().cast(x.dtype()), alpha, gamma)?;
            let losses = fused.each(x, y) * factor;
            return Ok(if let Some(divisor) = divisor { total(losses, divisor) } else { losses });
        }
        Ok(match divisor {
            Some(divisor) => fused.total(x, y, divisor * scale),
            None if scale == 1.0 => fused.each(x, y),
            None => fused.each(x, y) / scale,
        })
    }

    /// `x` is a float, and the result has its type.
    pub(crate) fn run(self, x: Var, target: Var, reduce: Reduce) -> Result<Var> {
        let (dtype, divisor) = (x.dtype(), reduce.divisor(x.dims().count()));
        Ok(self.over(x, target, divisor)?.cast(dtype))
    }
}

/// The divergence along the last axis, averaged over the others.
pub fn kl_div(x: Var, target: Var) -> Result<Var> {
    let (dtype, rows) = (x.dtype(), x.dims().iter().rev().skip(1).product::<usize>());
    Ok(ElementLoss::KlDiv.over(x, target, Some(rows as f64))?.cast(dtype))
}
