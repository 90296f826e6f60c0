//! The losses between two tensors of one shape.

use super::ElementLoss;
use crate::element::Float;
use crate::ops::layers::loss::{self, Reduce};
use crate::shape::{SameShape, Shape, assertions};
use crate::tensor::{Device, IntoTensor, Merge, Merged, Tape, Tensor};

/// Gives each function a prediction `x` and a target `y` of the same shape, after its receiver and
/// before its other parameters. The body sees both erased.
macro_rules! losses {
    ($($(#[$doc:meta])* fn $name:ident([$($receiver:tt)*] $x:ident, $y:ident $(, $setting:ident: $Setting:ty)*) -> $Out:ty = $body:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<S, E, D, T, Y>(
            $($receiver)*
            $x: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
            $y: Y
            $(, $setting: $Setting)*
        ) -> Tensor<$Out, E, D, Merged<T, Y::Tape>>
        where
            S: Shape + SameShape<Y::Shape>,
            E: Float,
            D: Device,
            T: Tape + Merge<Y::Tape>,
            Y: IntoTensor<Element = E, Device = D>,
        {
            const { assertions::aligned::<S, Y::Shape>() };
            let $y = $y.into_tensor().var;
            $x.into_tensor().apply(|$x| $body)
        }
    )*};
}

impl ElementLoss {
    losses! {
        /// The mean over all elements. It is NaN if there are none.
        fn mean([self,] x, y) -> () = self.run(x, y, Reduce::Mean);
        /// The sum over all elements.
        fn sum([self,] x, y) -> () = self.run(x, y, Reduce::Sum);
        /// Each element's loss.
        fn each([self,] x, y) -> S = self.run(x, y, Reduce::Each);
    }
}

losses! {
    /// The mean of `(x − y)²`.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let dev = Cpu::default();
    /// assert_eq!(mse_loss(dev.tensor([1.0f32, 5.0]), dev.tensor([2.0, 2.0])).item(), 5.0);
    /// ```
    fn mse_loss([] x, y) -> () = ElementLoss::Squared.run(x, y, Reduce::Mean);
    /// The mean of `|x − y|`.
    fn l1_loss([] x, y) -> () = ElementLoss::Absolute.run(x, y, Reduce::Mean);
    /// The mean of [`ElementLoss::Huber`].
    fn huber_loss([] x, y, delta: f64) -> () = ElementLoss::Huber(delta).run(x, y, Reduce::Mean);
    /// The mean of [`ElementLoss::SmoothL1`].
    fn smooth_l1_loss([] x, y, beta: f64) -> () = ElementLoss::SmoothL1(beta).run(x, y, Reduce::Mean);
    /// The mean of [`ElementLoss::BceWithLogits`]: binary cross-entropy.
    fn bce_with_logits([] logits, probabilities) -> () =
        ElementLoss::BceWithLogits.run(logits, probabilities, Reduce::Mean);
    /// The mean of [`ElementLoss::SigmoidFocal`]. RetinaNet has `Some(0.25)` and `2.0`.
    fn sigmoid_focal_loss([] logits, probabilities, alpha: Option<f64>, gamma: f64) -> () =
        ElementLoss::SigmoidFocal { alpha, gamma }.run(logits, probabilities, Reduce::Mean);
    /// The Kullback-Leibler divergence: [`ElementLoss::KlDiv`] summed along the last axis, and
    /// averaged over the others. For a matrix, that is PyTorch's `batchmean`.
    fn kl_div([] log_probabilities, probabilities) -> () = loss::kl_div(log_probabilities, probabilities);
}
