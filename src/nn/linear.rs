//! The fully connected layer.

use super::{Bias, NoBias};
use crate::element::{Distribution, Float};
use crate::error::{Error, OrPanic};
use crate::module::{Build, Module};
use crate::ops::matmul::linear;
use crate::shape::{Axis, Const, Dim, Feeds, Shape, Split, StaticAxis, WithLast, assertions};
use crate::tensor::{Cpu, Device, Tape, Tensor};
use shapegrad_derive::{Convert, Params};

/// `x · weightᵀ + bias` along the last axis, for any axis types: `[.., I]` to `[.., O]`.
#[derive(Clone, Debug, Params, Convert)]
#[non_exhaustive]
pub struct Dense<I: Dim, O: Dim, E: Float = f32, D: Device = Cpu, B = Tensor<(O,), E, D>> {
    /// `[outputs, inputs]`
    #[shapegrad(__by_rows)]
    pub weight: Tensor<(O, I), E, D>,
    /// `[outputs]`, or [`NoBias`].
    pub bias: B,
}

/// A [`Dense`] layer from `I` inputs to `O` outputs.
pub type Linear<const I: usize, const O: usize, E = f32, D = Cpu> = Dense<Const<I>, Const<O>, E, D>;

/// The same without a bias.
pub type LinearNoBias<const I: usize, const O: usize, E = f32, D = Cpu> =
    Dense<Const<I>, Const<O>, E, D, NoBias>;

/// A parameter drawn evenly from `±1 / √fan_in`.
pub(super) fn fan_in_uniform<S: Shape, E: Float, D: Device>(
    device: &D,
    shape: S,
    fan_in: usize,
) -> Result<Tensor<S, E, D>, Error> {
    let high = if fan_in == 0 { 0.0 } else { (fan_in as f64).sqrt().recip() };
    Ok(device.sample_shaped(shape, Distribution::Uniform { low: -high, high })?.trainable())
}

impl<I: Dim, O: Dim, E: Float, D: Device, B: Bias<O, E, D>> Dense<I, O, E, D, B> {
    /// A layer of these sizes, which may be run-time ones.
    pub fn new(device: &D, (inputs, outputs): (I, O)) -> Result<Self, Error> {
        let weight = fan_in_uniform(device, (outputs, inputs), inputs.size())?;
        Ok(Self { weight, bias: B::create(|| fan_in_uniform(device, (outputs,), inputs.size()))? })
    }
}

impl<I: Dim + StaticAxis, O: Dim + StaticAxis, E: Float, D: Device, B: Bias<O, E, D>> Build<D>
    for Dense<I, O, E, D, B>
{
    fn build(device: &D) -> Self {
        Self::new(device, Default::default()).or_panic()
    }
}

impl<I: Dim, O: Dim, E: Float, D: Device, B: Bias<O, E, D>, S: Split<Last: Feeds<I>>, T: Tape>
    Module<Tensor<S, E, D, T>> for Dense<I, O, E, D, B>
{
    type Output = Tensor<WithLast<S, O>, E, D, T>;

    fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
        const { assertions::feeds(<S::Last as Axis>::SIZE, I::SIZE) };
        x.try_apply(|x| linear(x, &self.weight.var, self.bias.var()))
    }
}
