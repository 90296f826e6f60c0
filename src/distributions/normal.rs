//! The normal distribution.

use crate::autodiff::Var;
use crate::element::{Float, Generator};
use crate::error::{OrPanic, Result};
use crate::ops::distributions::normal;
use crate::shape::{Broadcast, Broadcasted, Expands, Shape};
use crate::tensor::{Cpu, Device, IntoTensor, Merge, Merged, NoneTape, Tape};
use crate::tensor::{Tensor, TensorOrNumber, check_dims};
use crate::user_line::note_caller;
use std::marker::PhantomData;

/// A normal distribution at each position of the shape `S`.
#[derive(Clone)]
pub struct Normal<S, E = f32, D = Cpu, T = NoneTape> {
    pub(super) erased: normal::Normal,
    pub(super) device: D,
    types: PhantomData<fn() -> (S, E, T)>,
}

impl<S: Shape, E: Float, D: Device, T: Tape> Normal<S, E, D, T> {
    /// `std` is a number, or a tensor that broadcasts to `mean`.
    ///
    /// # Panics
    /// Unless each `std` is above 0. On a GPU that check waits for the device.
    #[track_caller]
    pub fn new<X, Y>(mean: X, std: Y) -> Self
    where
        X: IntoTensor<Shape = S, Element = E, Device = D, Tape: Merge<Y::Tape, Output = T>>,
        Y: TensorOrNumber<E, D, Shape: Expands<S>>,
    {
        Self::of(mean.into_tensor(), std, false)
    }

    /// The same from the logarithm of `std`, which may be a model's parameter as it stands.
    #[track_caller]
    pub fn from_log_std<X, Y>(mean: X, log_std: Y) -> Self
    where
        X: IntoTensor<Shape = S, Element = E, Device = D, Tape: Merge<Y::Tape, Output = T>>,
        Y: TensorOrNumber<E, D, Shape: Expands<S>>,
    {
        Self::of(mean.into_tensor(), log_std, true)
    }

    #[track_caller]
    fn of<U, Y: TensorOrNumber<E, D>>(mean: Tensor<S, E, D, U>, spread: Y, is_log: bool) -> Self {
        let _line = note_caller();
        let spread = spread.erase().beside(&mean.var);
        let erased = check_dims::<S, Y::Shape>("Normal", mean.var.dims(), spread.dims())
            .and_then(|()| normal::Normal::new(mean.var, spread, is_log));
        Self { erased: erased.or_panic(), device: mean.device, types: PhantomData }
    }

    /// The result of `op`, with its type.
    #[track_caller]
    pub(super) fn apply<R: Shape, U: Tape>(
        &self,
        op: impl FnOnce(&normal::Normal, &Generator) -> Result<Var>,
    ) -> Tensor<R, E, D, U> {
        let _line = note_caller();
        Tensor::wrap(op(&self.erased, self.device.generator()), self.device.clone())
    }

    /// The result of `log_prob` for a `value` that broadcasts with this shape.
    #[track_caller]
    pub(super) fn apply_to<Y: TensorOrNumber<E, D>, R: Shape, U: Tape>(
        &self,
        value: Y,
        log_prob: fn(&normal::Normal, Var) -> Result<Var>,
    ) -> Tensor<R, E, D, U> {
        self.apply(|p, _| {
            let value = value.erase().beside(p.mean());
            check_dims::<S, Y::Shape>("log_prob", p.mean().dims(), value.dims())?;
            log_prob(p, value)
        })
    }

    /// A draw, as a constant.
    #[track_caller]
    pub fn sample(&self) -> Tensor<S, E, D> {
        self.apply(|p, generator| p.detach().rsample(generator))
    }

    /// The draw `mean + std · noise`, through which both get gradients.
    #[track_caller]
    pub fn rsample(&self) -> Tensor<S, E, D, T> {
        self.apply(normal::Normal::rsample)
    }

    /// The logarithm of the density at `value`, which broadcasts with this shape.
    #[track_caller]
    pub fn log_prob<Y: TensorOrNumber<E, D>>(
        &self,
        value: Y,
    ) -> Tensor<Broadcasted<S, Y::Shape>, E, D, Merged<T, Y::Tape>>
    where
        S: Broadcast<Y::Shape>,
        T: Merge<Y::Tape>,
    {
        self.apply_to(value, normal::Normal::log_prob)
    }

    /// The entropy, in nats.
    #[track_caller]
    pub fn entropy(&self) -> Tensor<S, E, D, T> {
        self.apply(|p, _| Ok(p.entropy()))
    }

    /// The Kullback-Leibler divergence `KL(self ‖ other)`. The shapes broadcast.
    #[track_caller]
    pub fn kl<R: Shape, U: Tape>(
        &self,
        other: &Normal<R, E, D, U>,
    ) -> Tensor<Broadcasted<S, R>, E, D, Merged<T, U>>
    where
        S: Broadcast<R>,
        T: Merge<U>,
    {
        self.apply(|p, _| {
            check_dims::<S, R>("kl", p.mean().dims(), other.erased.mean().dims())?;
            p.kl(&other.erased)
        })
    }
}
