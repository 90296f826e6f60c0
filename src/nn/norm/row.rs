//! Layer norm and RMS norm.

use crate::autodiff::Var;
use crate::element::Float;
use crate::error::{Error, OrPanic};
use crate::module::{Build, Module};
use crate::nn::{Bias, NoBias};
use crate::ops::layers::norm::row_norm;
use crate::shape::{Axis, Const, Dim, Feeds, Split, StaticAxis, assertions};
use crate::tensor::{Cpu, Device, Tape, Tensor};
use shapegrad_derive::{Convert, Params};

/// Normalises the last axis of `[.., C]`, for any axis type: a [`LayerNorm`] if `CENTRE`, and an
/// [`RmsNorm`] if not.
#[derive(Clone, Debug, Params, Convert)]
#[non_exhaustive]
pub struct RowNorm<
    C: Dim,
    const CENTRE: bool = true,
    E: Float = f32,
    D: Device = Cpu,
    B = Tensor<(C,), E, D>,
> {
    /// `[width]`
    pub weight: Tensor<(C,), E, D>,
    /// `[width]`, or [`NoBias`].
    pub bias: B,
    /// Added under the root. As in PyTorch, it starts as `1e-5` in a layer norm, and in an RMS norm
    /// as the machine epsilon of the type that it computes in.
    #[shapegrad(skip)]
    pub eps: f64,
}

/// `(x - mean) / √(variance + eps) * weight + bias` along the last axis of `[.., C]`.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let mut norm: LayerNorm<2> = dev.build();
/// norm.eps = 0.0;
/// let y = norm.forward(dev.tensor([3.0, 7.0])).array();
/// assert!((y[0] + 1.0).abs() < 1e-6 && (y[1] - 1.0).abs() < 1e-6);
/// ```
pub type LayerNorm<const C: usize, E = f32, D = Cpu> = RowNorm<Const<C>, true, E, D>;

/// A [`LayerNorm`] without a bias.
pub type LayerNormNoBias<const C: usize, E = f32, D = Cpu> = RowNorm<Const<C>, true, E, D, NoBias>;

/// `x / √(mean(x²) + eps) * weight` along the last axis of `[.., C]`.
pub type RmsNorm<const C: usize, E = f32, D = Cpu> = RowNorm<Const<C>, false, E, D, NoBias>;

impl<C: Dim, const CENTRE: bool, E: Float, D: Device, B: Bias<C, E, D>>
    RowNorm<C, CENTRE, E, D, B>
{
    /// A layer of this width, which may be a run-time one.
    pub fn new(device: &D, width: C) -> Result<Self, Error> {
        let eps = match CENTRE {
            true => super::EPSILON,
            // The gap between 1 and the next number of the working type.
            false => 0.5f64.powi(E::DTYPE.working().limits().digits as i32 - 1),
        };
        let bias = B::create(|| Ok(device.zeros_shaped((width,))?.trainable()))?;
        Ok(Self { weight: device.ones_shaped((width,))?.trainable(), bias, eps })
    }

    pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
        match self.bias.var() {
            Some(bias) => row_norm(x, &[&self.weight.var, bias], self.eps, CENTRE),
            None => row_norm(x, &[&self.weight.var], self.eps, CENTRE),
        }
    }
}

impl<C: Dim + StaticAxis, const CENTRE: bool, E: Float, D: Device, B: Bias<C, E, D>> Build<D>
    for RowNorm<C, CENTRE, E, D, B>
{
    fn build(device: &D) -> Self {
        Self::new(device, C::default()).or_panic()
    }
}

impl<
    C: Dim,
    const CENTRE: bool,
    E: Float,
    D: Device,
    B: Bias<C, E, D>,
    S: Split<Last: Feeds<C>>,
    T: Tape,
> Module<Tensor<S, E, D, T>> for RowNorm<C, CENTRE, E, D, B>
{
    type Output = Tensor<S, E, D, T>;

    fn try_forward(&self, x: Self::Output) -> Result<Self::Output, Error> {
        const { assertions::feeds(<S::Last as Axis>::SIZE, C::SIZE) };
        x.try_apply(|x| self.run(x))
    }
}
