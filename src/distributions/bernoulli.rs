//! The Bernoulli distribution.

use crate::element::Float;
use crate::ops::distributions::discrete::bernoulli;
use crate::shape::{Broadcast, Broadcasted, Shape};
use crate::tensor::{Cpu, Device, IntoTensor, Merge, Merged, NoneTape, Tape};
use crate::tensor::{Tensor, TensorOrNumber, check_dims};

/// A choice between 0 and 1 at each position of the shape `S`.
#[derive(Clone)]
pub struct Bernoulli<S, E = f32, D = Cpu, T = NoneTape> {
    logits: Tensor<S, E, D, T>,
}

impl<S: Shape, E: Float, D: Device, T: Tape> Bernoulli<S, E, D, T> {
    /// The probability of 1 is `sigmoid(logits)`. An infinite logit makes the choice certain.
    pub fn from_logits(
        logits: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
    ) -> Self {
        Self { logits: logits.into_tensor() }
    }

    /// Zeros and ones, as a constant. Panics if a logit is NaN.
    #[track_caller]
    pub fn sample(&self) -> Tensor<S, E, D> {
        let generator = self.logits.device.generator();
        self.logits.clone().apply(|logits| bernoulli::sample(&logits, generator))
    }

    /// A relaxed draw between 0 and 1, through which the logits get gradients. It is above ½ as often
    /// as `sample` gives 1, and nears 0 or 1 as `temperature` nears 0.
    ///
    /// # Panics
    /// Unless `temperature` is positive and finite.
    #[track_caller]
    pub fn rsample(&self, temperature: f64) -> Tensor<S, E, D, T> {
        let generator = self.logits.device.generator();
        self.logits.clone().apply(|logits| bernoulli::rsample(logits, temperature, generator))
    }

    /// `value · ln p + (1 − value) · ln(1 − p)`, which for 0 or 1 is the logarithm of its probability.
    /// `value` broadcasts with this shape.
    #[track_caller]
    pub fn log_prob<Y: TensorOrNumber<E, D>>(
        &self,
        value: Y,
    ) -> Tensor<Broadcasted<S, Y::Shape>, E, D, Merged<T, Y::Tape>>
    where
        S: Broadcast<Y::Shape>,
        T: Merge<Y::Tape>,
    {
        self.logits.clone().apply(|logits| {
            let value = value.erase().beside(&logits);
            check_dims::<S, Y::Shape>("log_prob", logits.dims(), value.dims())?;
            bernoulli::log_prob(logits, value)
        })
    }

    /// The entropy, in nats.
    #[track_caller]
    pub fn entropy(&self) -> Tensor<S, E, D, T> {
        self.logits.clone().apply(|logits| Ok(bernoulli::entropy(logits)))
    }

    /// The Kullback-Leibler divergence `KL(self ‖ other)`. It is ∞ if `other` rules out a choice that
    /// this does not. The shapes broadcast.
    #[track_caller]
    pub fn kl<R: Shape, U: Tape>(
        &self,
        other: &Bernoulli<R, E, D, U>,
    ) -> Tensor<Broadcasted<S, R>, E, D, Merged<T, U>>
    where
        S: Broadcast<R>,
        T: Merge<U>,
    {
        self.logits.clone().apply(|p| {
            check_dims::<S, R>("kl", p.dims(), other.logits.dims())?;
            bernoulli::kl(p, other.logits.var.clone())
        })
    }
}
