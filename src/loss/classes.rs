//! The losses of a classifier.

use super::CrossEntropy;
use crate::element::{Element, Float, FloatKind, IntKind};
use crate::ops::layers::loss::{Reduce, Scores};
use crate::shape::{SameShape, Split};
use crate::tensor::{Device, IntoTensor, Merge, Merged, Tape, Tensor};

mod sealed {
    /// A kind of element whose tensors of shape `R` are targets for scores of shape `S`.
    pub trait Fits<S, R> {}
}

impl<S: Split<Lead: SameShape<R>>, R> sealed::Fits<S, R> for IntKind {}
impl<S: SameShape<R>, R> sealed::Fits<S, R> for FloatKind {}

/// An element type whose tensors of shape `R` are targets for scores of shape `S`: integer labels
/// with the shape `S` less its last axis, or float probabilities with the shape `S`.
#[diagnostic::on_unimplemented(
    message = "scores of shape `{S}` do not fit `{Self}` targets of shape `{R}`",
    label = "expected an integer label for each row, or a probability for each score"
)]
pub trait ClassTarget<S, R>: Element {}

#[diagnostic::do_not_recommend]
impl<S, R, E: Element<Kind: sealed::Fits<S, R>>> ClassTarget<S, R> for E {}

/// Gives each function scores `x`, whose last axis is the classes, and a target `y`, after its
/// receiver. The body sees both erased.
macro_rules! losses {
    ($($(#[$doc:meta])* fn $name:ident([$($receiver:tt)*] $x:ident, $y:ident) -> $Out:ty = $body:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<S, E, D, T, Y>(
            $($receiver)*
            $x: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
            $y: Y,
        ) -> Tensor<$Out, E, D, Merged<T, Y::Tape>>
        where
            S: Split,
            E: Float,
            D: Device,
            T: Tape + Merge<Y::Tape>,
            Y: IntoTensor<Element: ClassTarget<S, <Y as IntoTensor>::Shape>, Device = D>,
        {
            let $y = $y.into_tensor().var;
            $x.into_tensor().apply(|$x| $body)
        }
    )*};
}

impl CrossEntropy {
    /// For logits, with no options.
    pub fn new() -> Self {
        Self::default()
    }

    /// For scores that are already the logarithms of probabilities.
    pub fn from_log_probabilities() -> Self {
        Self { scores: Scores::LogProbabilities, ..Self::default() }
    }

    /// For scores that are probabilities. One below 2⁻¹²⁶ counts as that, and has no gradient.
    pub fn from_probabilities() -> Self {
        Self { scores: Scores::Probabilities, ..Self::default() }
    }

    /// Divides the logits by `temperature`, which is above 0.
    #[must_use]
    pub fn temperature(self, temperature: f64) -> Self {
        Self { temperature, ..self }
    }

    /// Spreads this share of each target, from 0 to 1, evenly over all classes.
    #[must_use]
    pub fn smoothing(self, smoothing: f64) -> Self {
        Self { smoothing, ..self }
    }

    /// Rows with this label, such as padding, have no loss and do not count in the mean.
    #[must_use]
    pub fn ignore(self, label: i64) -> Self {
        Self { ignore: Some(label), ..self }
    }

    /// Multiplies each class's term by its weight.
    #[must_use]
    pub fn class_weights(self, weights: &[f64]) -> Self {
        Self { weights: Some(weights.to_vec()), ..self }
    }

    losses! {
        /// The mean over the rows. With labels, a row counts by its label's weight, as in PyTorch.
        /// It is NaN if no row counts.
        fn mean([&self,] scores, target) -> () = self.run(scores, target, Reduce::Mean);
        /// The sum over the rows.
        fn sum([&self,] scores, target) -> () = self.run(scores, target, Reduce::Sum);
        /// Each row's loss.
        fn each([&self,] scores, target) -> S::Lead = self.run(scores, target, Reduce::Each);
    }
}

losses! {
    /// The mean over the rows of `−ln softmax(logits)[label]`, where the classes are the last axis.
    /// A float `target` holds probabilities, which weight the classes' terms.
    ///
    /// It does not overflow, and a logit of −∞ is harmless in a class that the target rules out.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let dev = Cpu::default();
    /// let logits = dev.tensor([[0.0, f32::NEG_INFINITY, 0.0]]);
    /// let by_label = cross_entropy(&logits, dev.tensor([0i64]));
    /// let by_chance = cross_entropy(logits, dev.tensor([[0.5f32, 0.0, 0.5]]));
    /// assert!((by_label.item() - 2f32.ln()).abs() < 1e-6);
    /// assert!((by_chance.item() - 2f32.ln()).abs() < 1e-6);
    /// ```
    fn cross_entropy([] logits, target) -> () = CrossEntropy::new().run(logits, target, Reduce::Mean);
    /// The negative log-likelihood: [`cross_entropy`] for the output of a log-softmax.
    fn nll_loss([] log_probabilities, target) -> () =
        CrossEntropy::from_log_probabilities().run(log_probabilities, target, Reduce::Mean);
}
