//! Drawing classes, and narrowing the choice first. A draw is a constant of `i64`s, without the class
//! axis.

use super::index::gather;
use super::logic::{Comparison, compare_scalar, refuse_any};
use super::{reduce, scan};
use crate::array::Array;
use crate::autodiff::Var;
use crate::element::{DType, Distribution, Generator};
use crate::error::{Error, Result};
use crate::kernel::Binary;
use crate::shape::Axes;

fn has_classes(op: &str, x: &Var, axis: usize) -> Result<()> {
    match x.dims()[axis] {
        0 => Err(Error::Shape(format!("{op}: shape {:?} has no class to draw", x.dims()))),
        _ => Ok(()),
    }
}

pub fn check_temperature(temperature: f64) -> Result<()> {
    if !(0.0..f64::INFINITY).contains(&temperature) {
        let message = format!("sample_logits: temperature {temperature} is negative or not finite");
        return Err(Error::Argument(message));
    }
    Ok(())
}

/// Class `i` has the probability `softmax(logits / temperature)[i]`. Temperature 0 takes the largest.
pub fn from_logits(
    logits: &Var,
    axis: usize,
    temperature: f64,
    generator: &Generator,
) -> Result<Var> {
    check_temperature(temperature)?;
    has_classes("sample_logits", logits, axis)?;
    let logits = logits.detach().cast(DType::F64);
    let peak = reduce::max(logits.clone(), Axes::one(axis))?;
    let message = "sample_logits: a logit is NaN or +∞, or all of one draw's logits are −∞";
    refuse_any(peak.is_finite().is_zero(), message)?;
    if temperature == 0.0 {
        return reduce::arg_extreme(&logits, axis, true);
    }
    draw(((logits - peak) / temperature).exp(), axis, generator)
}

/// Class `i` has the probability `weights[i] / Σ weights`.
pub fn from_weights(weights: &Var, axis: usize, generator: &Generator) -> Result<Var> {
    has_classes("sample_weights", weights, axis)?;
    let weights = weights.detach().cast(DType::F64);
    let peak = reduce::max(weights.clone(), Axes::one(axis))?;
    let weights = weights / peak.abs();
    // The division has turned each of the other faults into NaN.
    let message = "sample_weights: weights must be finite, not negative, and not all 0";
    refuse_any(compare_scalar(Comparison::GreaterOrEqual, &weights, 0.into()).is_zero(), message)?;
    draw(weights, axis, generator)
}

/// Sets all but the `k` largest logits to −∞.
pub fn keep_top_k(logits: Var, axis: usize, k: usize) -> Result<Var> {
    if k == 0 {
        return Err(Error::Argument("keep_top_k: k is 0, which would leave no class".into()));
    }
    if k >= logits.dims()[axis] {
        return Ok(logits);
    }
    let (largest, _) = scan::topk(logits.detach(), axis, k)?;
    Ok(hide_below(logits, largest.slice(axis, k - 1, 1, 1)))
}

/// Sets to −∞ all but the fewest logits whose probabilities add up to `p`. The largest always stays.
pub fn keep_top_p(logits: Var, axis: usize, p: f64) -> Result<Var> {
    if !(0.0..=1.0).contains(&p) {
        return Err(Error::Argument(format!("keep_top_p: p is {p}, which is outside 0 to 1")));
    }
    let classes = logits.dims()[axis];
    if p == 1.0 || classes <= 1 {
        return Ok(logits);
    }
    let (sorted, _) = scan::sort(logits.detach(), axis, true)?;
    let running = sorted.clone().cast(DType::F64).softmax(axis, false).cumsum(axis);
    // Each running total that falls short of `p` calls for one more class, if there is one.
    let short = running.slice(axis, 0, classes - 1, 1).with_scalar(Binary::Less, p.into());
    let last = short.cast(DType::I64).sum(Axes::one(axis));
    Ok(hide_below(logits, gather(sorted, &last, axis)?))
}

/// A NaN stays, so that a draw still reports it.
fn hide_below(logits: Var, least: Var) -> Var {
    logits.detach().binary(Binary::Less, least).fill_where(logits, f64::NEG_INFINITY)
}

/// Counts the running totals that a uniform point has passed. A weight of 0 is never drawn.
fn draw(weights: Var, axis: usize, generator: &Generator) -> Result<Var> {
    let (last, axes) = (weights.dims()[axis] - 1, Axes::one(axis));
    let running = weights.cumsum(axis);
    let total = running.clone().slice(axis, last, 1, 1);
    let unit = Distribution::Uniform { low: 0.0, high: 1.0 };
    let point = Array::random(total.array().place(), *total.dims(), DType::F64, unit, generator)?;
    let passed = running.binary(Binary::LessOrEqual, total * Var::from(point));
    Ok(passed.cast(DType::I64).sum(axes).squeeze(axes))
}
