//! The losses.

use super::promotion::{as_float, common_type, unify_pair};
use super::{Leaf, Value};
use crate::autodiff::{Var, share_tape};
use crate::error::Error;
use crate::ops::layers::loss::{CrossEntropy, ElementLoss, Reduce, Scores};
use crate::shape::{Axes, resolve_axis};

/// What a model that ends in a loss gives.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LossOutput {
    /// The loss.
    pub loss: Value,
    /// The prediction that it was computed from.
    pub output: Value,
    /// What that was compared with.
    pub target: Value,
}

impl LossOutput {
    /// The three together.
    pub fn new(loss: Value, output: Value, target: Value) -> Self {
        Self { loss, output, target }
    }
}

/// Moves `axis` to the end, and keeps the order of the others.
fn classes_last(x: Var, axis: usize) -> Var {
    let order: Vec<usize> = (0..x.rank()).filter(|&other| other != axis).chain([axis]).collect();
    x.permute(&order)
}

/// Losses. None broadcasts its target, and an untraced target is a constant.
impl Value {
    /// `(self − target)²` for each element, as floats.
    #[track_caller]
    pub fn squared_error(self, target: impl Into<Value>) -> Value {
        self.compared("squared_error", target.into(), ElementLoss::Squared)
    }

    /// Any [`ElementLoss`], such as the Huber loss, for each element, as floats.
    #[track_caller]
    pub fn element_loss(self, target: impl Into<Value>, loss: ElementLoss) -> Value {
        self.compared("element_loss", target.into(), loss)
    }

    #[track_caller]
    fn compared(self, op: &str, target: Value, loss: ElementLoss) -> Value {
        Self::combine(op, [self, target], |[x, target]| {
            let leaves = [x, Leaf { var: target.var.into_target(op), ..target }];
            let dtype = common_type(&leaves);
            let [x, target] = unify_pair(op, leaves, dtype)?;
            loss.run(as_float(x), target, Reduce::Each)
        })
    }

    /// The cross-entropy of `softmax(self / temperature)` along `axis`, which is removed.
    ///
    /// An integer `target` holds labels, and lacks that axis. A float one holds probabilities.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let loss = Value::from(vec![0.0f32, 0.0]).cross_entropy(-1, 1, 1.0);
    /// assert!((loss.item::<f32>()? - 2f32.ln()).abs() < 1e-6);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn cross_entropy(self, axis: isize, target: impl Into<Value>, temperature: f64) -> Value {
        self.cross_entropy_with(axis, target, &CrossEntropy { temperature, ..Default::default() })
    }

    /// [`cross_entropy`](Self::cross_entropy) for scores that are probabilities already.
    #[track_caller]
    pub fn cross_entropy_of_probabilities(self, axis: isize, target: impl Into<Value>) -> Value {
        let options = CrossEntropy { scores: Scores::Probabilities, ..Default::default() };
        self.cross_entropy_with(axis, target, &options)
    }

    /// [`cross_entropy`](Self::cross_entropy) with `options`, such as smoothing, an ignored label
    /// or scores that are log-probabilities.
    #[track_caller]
    pub fn cross_entropy_with(
        self,
        axis: isize,
        target: impl Into<Value>,
        options: &CrossEntropy,
    ) -> Value {
        self.class_loss(target.into(), axis, options, Reduce::Each)
    }

    /// The mean of [`cross_entropy_with`](Self::cross_entropy_with), as [`CrossEntropy::mean`] takes
    /// it: a row counts by its label's weight, and an ignored row does not count.
    #[track_caller]
    pub fn mean_cross_entropy(
        self,
        axis: isize,
        target: impl Into<Value>,
        options: &CrossEntropy,
    ) -> Value {
        self.class_loss(target.into(), axis, options, Reduce::Mean)
    }

    #[track_caller]
    fn class_loss(
        self,
        target: Value,
        axis: isize,
        options: &CrossEntropy,
        reduce: Reduce,
    ) -> Value {
        Self::combine("cross_entropy", [self, target], |[x, target]| {
            let axis = resolve_axis("cross_entropy", axis, x.var.dims())?;
            let [x, mut target] =
                share_tape("cross_entropy", [x.var, target.var.into_target("cross_entropy")]);
            let dims = *x.dims();
            let soft = target.dtype().is_float();
            if *target.dims() != if soft { dims } else { dims.without(Axes::one(axis)) } {
                return Err(Error::mismatch(
                    &format!("cross_entropy on axis {axis}"),
                    &dims,
                    target.dims(),
                ));
            }
            if soft {
                target = classes_last(target, axis);
            }
            options.run(classes_last(as_float(x), axis), target, reduce)
        })
    }
}
