//! Cross-entropy, against labels or probabilities.

use super::fused::Fused;
use super::terms::{Reduce, at_temperature, require, total};
use crate::array::Array;
use crate::autodiff::{Record, Save, Var, share_tape};
use crate::element::DType;
use crate::error::{Error, OrPanic, Result};
use crate::kernel::{Binary, Loss, Op, Outputs};
use crate::ops::{checks::same_device, index::gather};
use crate::shape::{Axes, Dims};

/// What the first operand of a cross-entropy holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scores {
    Logits,
    LogProbabilities,
    Probabilities,
}

/// Cross-entropy along the last axis, with options. For none, call `cross_entropy`.
///
/// The target is an integer label for each row, or a probability for each class of each row. The
/// rows may span any number of leading axes.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let logits: Tensor<Rank3<1, 2, 4>> = dev.zeros();
/// let labels = dev.tensor([[3i64, -100]]);
/// let loss = CrossEntropy::new().ignore(-100).smoothing(0.1).mean(logits, &labels);
/// assert!((loss.item() - 4f32.ln()).abs() < 1e-6);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct CrossEntropy {
    pub(crate) scores: Scores,
    pub(crate) temperature: f64,
    pub(crate) smoothing: f64,
    pub(crate) ignore: Option<i64>,
    pub(crate) weights: Option<Vec<f64>>,
}

/// Logits at temperature 1, with no smoothing, ignored label or weights.
impl Default for CrossEntropy {
    fn default() -> Self {
        let scores = Scores::Logits;
        Self { scores, temperature: 1.0, smoothing: 0.0, ignore: None, weights: None }
    }
}

/// Which rows are labelled `ignore`.
fn ignored(labels: &Array, ignore: i64) -> Var {
    labels.clone().binary(Binary::Equal, ignore).into()
}

/// `values`, with 0 in the rows that are labelled `ignore`.
fn without_ignored(values: Var, labels: &Array, ignore: Option<i64>) -> Var {
    match ignore {
        Some(ignore) => ignored(labels, ignore).fill_where(values, 0),
        None => values,
    }
}

fn bad_label(error: Error) -> Error {
    let Error::Index(cause) = error else { return error };
    Error::Index(format!(
        "cross_entropy: a label is not one of the classes ({cause}). To skip padding, use \
         `CrossEntropy::new().ignore(label)`"
    ))
}

/// From `[rows, classes]`, each row's element at its label, or 0 if that is `ignore`.
fn pick(table: Var, labels: &Array, ignore: Option<i64>) -> Result<Var> {
    let index = without_ignored(labels.clone().into(), labels, ignore).unsqueeze(1);
    let picked = gather(table, &index, 1).map_err(bad_label)?;
    Ok(without_ignored(picked.squeeze(Axes::one(1)), labels, ignore))
}

/// `−ln softmax(logits)[label]` for each of `[rows, classes]`, in the working type.
fn negative_log_likelihood(logits: Var, labels: &Array, ignore: Option<i64>) -> Result<Var> {
    let composed = move |logits: Var, labels: &Array| {
        pick(logits.widen().softmax(1, true), labels, ignore).map(|picked| -picked)
    };
    let fused = Op::CrossEntropy { ignore }.call(&mut [logits.array().into(), labels.into()]);
    let Some([losses, statistics]) = fused.map_err(bad_label)?.map(Outputs::into_arrays) else {
        return composed(logits, labels);
    };
    let labels = labels.clone();
    Ok(Record::of("cross_entropy", [&logits], Save::Inputs).finish(losses, move |cx, dy| {
        let operands = [dy.array(), cx.array(0), &labels, &statistics].map(Into::into);
        if !cx.is_recording()
            && let Some([dx]) = (Op::CrossEntropyGradient { ignore }).fused(operands)
        {
            return vec![Some(dx.into())];
        }
        cx.through(dy, |inputs| composed(inputs[0].clone(), &labels).or_panic())
    }))
}

impl CrossEntropy {
    /// The classes are the last axis of the float `x`. A float `target` is probabilities, and any
    /// other is labels. The result has the type of `x`.
    pub(crate) fn run(&self, x: Var, target: Var, reduce: Reduce) -> Result<Var> {
        const OP: &str = "cross_entropy";
        same_device(OP, &x, &target)?;
        require((0.0..=1.0).contains(&self.smoothing), OP, "smoothing", self.smoothing, "0 to 1")?;
        let (dtype, dims, soft) = (x.dtype(), *x.dims(), target.dtype().is_float());
        let lead = match dims.split_last() {
            Some((_, lead)) if target.dims()[..] == *(if soft { &dims[..] } else { lead }) => lead,
            _ => return Err(Error::mismatch(OP, &dims, target.dims())),
        };
        let weights = self.weights_for(&x)?;
        let [x, target] = share_tape(OP, [x, target.into_target(OP)]);
        let x = match self.scores {
            // The floor keeps the loss and its gradient finite where a probability is 0.
            Scores::Probabilities => x.widen().clamp(f32::MIN_POSITIVE, f32::INFINITY).ln(),
            _ => x,
        };
        let x = at_temperature(OP, x, self.temperature)?.into_rows();
        let (losses, shares) = match soft {
            true => (self.against_probabilities(x, target.into_rows(), weights)?, None),
            false => self.against_labels(x, target.into_array(), weights)?,
        };
        let loss = match (reduce, shares) {
            (Reduce::Each, _) => losses.reshape(Dims::new(lead)),
            (Reduce::Mean, Some(shares)) => total(losses, 1.0) / total(shares, 1.0),
            _ => reduce.of(losses),
        };
        Ok(loss.cast(dtype))
    }

    /// The `[classes]` weights, in the working type of `x`.
    fn weights_for(&self, x: &Var) -> Result<Option<Var>> {
        let Some(weights) = &self.weights else { return Ok(None) };
        let (given, classes) = (weights.len(), x.dims()[x.rank() - 1]);
        if given != classes {
            return Err(Error::Shape(format!(
                "cross_entropy: {given} weights for {classes} classes"
            )));
        }
        let weights = Array::from_slice(x.array().place(), &[classes], weights)?;
        Ok(Some(weights.cast(x.dtype().working()).into()))
    }

    /// Log-probabilities at a temperature no longer add up to 1, so they count as logits.
    fn normalizes(&self) -> bool {
        self.scores == Scores::Logits || self.temperature != 1.0
    }

    fn log_probabilities(&self, x: Var) -> Var {
        if self.normalizes() { x.widen().softmax(1, true) } else { x.widen() }
    }

    /// Each row's loss.
    fn against_probabilities(&self, x: Var, target: Var, weights: Option<Var>) -> Result<Var> {
        if let Some(label) = self.ignore {
            let message = format!("cross_entropy: cannot ignore label {label} in probabilities");
            return Err(Error::Argument(message));
        }
        let logarithms = self.log_probabilities(x);
        let mut probabilities = target.cast(logarithms.dtype());
        if self.smoothing > 0.0 {
            probabilities = probabilities * (1.0 - self.smoothing)
                + self.smoothing / logarithms.dims()[1] as f64;
        }
        Ok(weighted_nll(probabilities, logarithms, weights))
    }

    /// Each row's loss, and its share in the divisor of the mean unless those are all 1.
    fn against_labels(
        &self,
        x: Var,
        labels: Array,
        weights: Option<Var>,
    ) -> Result<(Var, Option<Var>)> {
        let (dims, ignore) = (*x.dims(), self.ignore);
        let labels = labels.cast(DType::I64).reshape(Dims::new(&dims[..1]));
        let spread = (self.smoothing > 0.0).then(|| {
            let logarithms = self.log_probabilities(x.clone());
            let even = logarithms.scalar_like(self.smoothing / dims[1] as f64);
            without_ignored(weighted_nll(even, logarithms, weights.clone()), &labels, ignore)
        });
        let mut losses = match self.normalizes() {
            true => negative_log_likelihood(x, &labels, ignore)?,
            false => -pick(x.widen(), &labels, ignore)?,
        };
        let shares = match weights {
            Some(weights) => {
                let shares = pick(weights.broadcast(dims), &labels, ignore)?;
                losses = losses * shares.clone();
                Some(shares)
            }
            None => ignore
                .map(|_| without_ignored(losses.full_like(*labels.dims(), 1), &labels, ignore)),
        };
        if let Some(spread) = spread {
            losses = losses * (1.0 - self.smoothing) + spread;
        }
        Ok((losses, shares))
    }
}

/// `−Σ weight · probability · logarithm` for each of `[rows, classes]`.
fn weighted_nll(probabilities: Var, logarithms: Var, weights: Option<Var>) -> Var {
    let probabilities =
        if let Some(weights) = weights { probabilities * weights } else { probabilities };
    let terms = Fused { name: "cross_entropy", loss: Loss::LogLikelihood, delta: None };
    terms.each(logarithms, probabilities).sum(Axes::one(1)).squeeze(Axes::one(1))
}
