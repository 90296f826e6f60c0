//! The loss of a sequence of labels whose alignment with the input is unknown.

use super::Ctc;
use crate::element::{Float, Int};
use crate::ops::layers::loss::Reduce;
use crate::shape::{Axis, SameShape, Split, assertions};
use crate::tensor::{Device, IntoTensor, Tape, Tensor};

/// Gives each function the four operands, after its receiver.
macro_rules! losses {
    ($($(#[$doc:meta])* fn $name:ident([$($receiver:tt)*]) -> $Out:ty = $options:expr, $reduce:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<B, L, C, E, D, T, Y, M, N>(
            $($receiver)*
            log_probabilities: impl IntoTensor<Shape = (B, L, C), Element = E, Device = D, Tape = T>,
            targets: Y,
            input_lengths: M,
            target_lengths: N,
        ) -> Tensor<$Out, E, D, T>
        where
            B: Axis,
            L: Axis,
            C: Axis,
            E: Float,
            D: Device,
            T: Tape,
            Y: IntoTensor<Shape: Split<Lead: SameShape<(B,)>>, Element: Int, Device = D>,
            M: IntoTensor<Shape: SameShape<(B,)>, Element: Int, Device = D>,
            N: IntoTensor<Shape: SameShape<(B,)>, Element: Int, Device = D>,
        {
            const { assertions::aligned::<<Y::Shape as Split>::Lead, (B,)>() };
            let integers =
                [targets.into_tensor().var, input_lengths.into_tensor().var, target_lengths.into_tensor().var];
            log_probabilities.into_tensor().apply(|x| $options.run(x, integers, Reduce::$reduce))
        }
    )*};
}

impl Ctc {
    /// With class 0 as the blank.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes this class the blank.
    #[must_use]
    pub fn blank(self, blank: usize) -> Self {
        Self { blank, ..self }
    }

    /// A target that no alignment gives has the loss 0, and not ∞.
    #[must_use]
    pub fn zero_infinity(self) -> Self {
        Self { zero_infinity: true, ..self }
    }

    losses! {
        /// The mean of each sequence's loss over its target's length, or over 1 if that is 0. It is
        /// NaN for an empty batch.
        fn mean([self,]) -> () = self, Mean;
        /// The sum over the sequences.
        fn sum([self,]) -> () = self, Sum;
        /// Each sequence's loss.
        fn each([self,]) -> (B,) = self, Each;
    }
}

losses! {
    /// Connectionist temporal classification: `−ln` of the probability that the steps spell their
    /// target, once repeats are merged and blanks removed. This is [`Ctc::mean`], with class 0 as
    /// the blank.
    ///
    /// `log_probabilities` is `[batch, steps, classes]` and `targets` is `[batch, labels]`. Past a
    /// sequence's length, either may hold anything. A target that no alignment gives, as one that is
    /// too long, has the loss ∞ and the gradient 0. A log-probability of −10³⁰ or less counts as −∞.
    ///
    /// The gradient is the true one, whether or not a log-softmax came before.
    ///
    /// # Panics
    /// If a length is out of range, or a label is the blank or no class.
    fn ctc_loss([]) -> () = Ctc::new(), Mean;
}
