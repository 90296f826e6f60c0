//! The categorical distribution.

use crate::element::{Float, Int};
use crate::ops::distributions::discrete::categorical;
use crate::shape::{Broadcast, Broadcasted, HasAxis, SameShape, Shape};
use crate::tensor::{Cpu, Device, IntoTensor, Merge, Merged, NoneTape, Tape, Tensor, check_dims};

/// A choice among the classes along the last axis of `S`, at each position of the other axes.
#[derive(Clone)]
pub struct Categorical<S, E = f32, D = Cpu, T = NoneTape> {
    logits: Tensor<S, E, D, T>,
}

impl<S: HasAxis<-1>, E: Float, D: Device, T: Tape> Categorical<S, E, D, T> {
    /// The probabilities are `softmax(logits)`. A logit of −∞ rules its class out; each choice needs
    /// one that is finite.
    pub fn from_logits(
        logits: impl IntoTensor<Shape = S, Element = E, Device = D, Tape = T>,
    ) -> Self {
        Self { logits: logits.into_tensor() }
    }

    /// A class, as a constant. It panics as [`Tensor::sample_logits`] does.
    #[track_caller]
    pub fn sample(&self) -> Tensor<S::Without, i64, D> {
        self.logits.sample_logits::<-1>(1.0)
    }

    /// The Gumbel-softmax: weights that add up to 1, through which the logits get gradients. The
    /// largest is at a class drawn as by `sample`, and nears 1 as `temperature` nears 0.
    ///
    /// # Panics
    /// Unless `temperature` is positive and finite.
    #[track_caller]
    pub fn rsample(&self, temperature: f64) -> Tensor<S, E, D, T> {
        let generator = self.logits.device.generator();
        self.logits.clone().apply(|logits| categorical::rsample(logits, temperature, generator))
    }

    /// The logarithm of the probability of each of `classes`. Panics if one is out of range.
    #[track_caller]
    pub fn log_prob<Y: IntoTensor<Element: Int, Device = D>>(
        &self,
        classes: Y,
    ) -> Tensor<S::Without, E, D, Merged<T, Y::Tape>>
    where
        S::Without: SameShape<Y::Shape>,
        T: Merge<Y::Tape>,
    {
        self.logits.clone().apply(|logits| categorical::log_prob(logits, classes.into_tensor().var))
    }

    /// The entropy, in nats.
    #[track_caller]
    pub fn entropy(&self) -> Tensor<S::Without, E, D, T> {
        self.logits.clone().apply(|logits| Ok(categorical::entropy(logits)))
    }

    /// The Kullback-Leibler divergence `KL(self ‖ other)`. It is ∞ if `other` rules out a class that
    /// this does not. The axes before the classes broadcast.
    #[track_caller]
    pub fn kl<R: Shape, U: Tape>(
        &self,
        other: &Categorical<R, E, D, U>,
    ) -> Tensor<<Broadcasted<S, R> as HasAxis<-1>>::Without, E, D, Merged<T, U>>
    where
        S: Broadcast<R, Output: HasAxis<-1>>,
        T: Merge<U>,
    {
        self.logits.clone().apply(|p| {
            check_dims::<S, R>("kl", p.dims(), other.logits.dims())?;
            categorical::kl(p, other.logits.var.clone())
        })
    }
}
