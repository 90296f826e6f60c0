//! The normal distribution, squashed by `tanh`.

use super::normal::Normal;
use crate::element::Float;
use crate::error::OrPanic;
use crate::ops::distributions::normal;
use crate::shape::{Broadcast, Broadcasted, Shape};
use crate::tensor::{Cpu, Device, Merge, Merged, NoneTape, Tape, Tensor, TensorOrNumber};
use crate::user_line::note_caller;

/// The `tanh` of a [`Normal`] draw: a bounded action, as soft actor-critic takes.
#[derive(Clone)]
pub struct TanhNormal<S, E = f32, D = Cpu, T = NoneTape> {
    base: Normal<S, E, D, T>,
}

impl<S: Shape, E: Float, D: Device, T: Tape> TanhNormal<S, E, D, T> {
    /// The distribution of the `tanh` of `base`'s draws.
    pub fn new(base: Normal<S, E, D, T>) -> Self {
        Self { base }
    }

    /// A draw from −1 to 1, as a constant.
    #[track_caller]
    pub fn sample(&self) -> Tensor<S, E, D> {
        self.base.apply(|p, generator| p.detach().tanh_rsample(generator))
    }

    /// A draw through which the parameters get gradients.
    #[track_caller]
    pub fn rsample(&self) -> Tensor<S, E, D, T> {
        self.base.apply(normal::Normal::tanh_rsample)
    }

    /// [`rsample`](Self::rsample), and the logarithm of that draw's density. It is worked out from the
    /// draw before `tanh`, so it is accurate even where the draw rounds to ±1.
    #[track_caller]
    pub fn rsample_with_log_prob(&self) -> (Tensor<S, E, D, T>, Tensor<S, E, D, T>) {
        let _line = note_caller();
        let Normal { erased, device, .. } = &self.base;
        let [draw, log_prob] = erased.tanh_rsample_with_log_prob(device.generator()).or_panic();
        (Tensor::wrap(Ok(draw), device.clone()), Tensor::wrap(Ok(log_prob), device.clone()))
    }

    /// The logarithm of the density at `value`, which broadcasts with this shape. A value of ±1 counts
    /// as the nearest `E` inside, and gets no gradient. One beyond gives −∞.
    #[track_caller]
    pub fn log_prob<Y: TensorOrNumber<E, D>>(
        &self,
        value: Y,
    ) -> Tensor<Broadcasted<S, Y::Shape>, E, D, Merged<T, Y::Tape>>
    where
        S: Broadcast<Y::Shape>,
        T: Merge<Y::Tape>,
    {
        self.base.apply_to(value, normal::Normal::tanh_log_prob)
    }

    /// An estimate of the entropy, which has no closed form: that of the normal distribution, plus
    /// `ln tanh′` at one new reparameterised draw. The estimate and its gradient are unbiased.
    #[track_caller]
    pub fn entropy(&self) -> Tensor<S, E, D, T> {
        self.base.apply(normal::Normal::tanh_entropy)
    }

    /// `KL(self ‖ other)`. It is exactly that of the two normal distributions.
    #[track_caller]
    pub fn kl<R: Shape, U: Tape>(
        &self,
        other: &TanhNormal<R, E, D, U>,
    ) -> Tensor<Broadcasted<S, R>, E, D, Merged<T, U>>
    where
        S: Broadcast<R>,
        T: Merge<U>,
    {
        self.base.kl(&other.base)
    }
}
