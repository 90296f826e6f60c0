//! The ordinary layers, given a [`Value`]. Each runs the pass that it has for typed tensors.

use crate::autodiff::Var;
use crate::element::{DType, Float};
use crate::error::{Error, Result};
use crate::module::Module;
use crate::nn::{
    Addend, BatchNorm, Bias, Convolution, Dense, Dropout, Flatten, GroupedNorm, Lookup,
};
use crate::nn::{AvgPool, MaxPool, MinPool, PReLU, Reshape, Rotary, RowNorm, Sides};
use crate::nn::{CeilMode, DropPath, InstanceNorm, Interpolation, TransposedConvolution, Upsample};
use crate::nn::{CircularPad1d, CircularPad2d, ReflectionPad1d, ReflectionPad2d};
use crate::nn::{Elu, Gelu, GeluTanh, LeakyReLU, LogSigmoid, ReLU, Sigmoid, Silu, Softplus, Tanh};
use crate::nn::{LogSoftmax, Softmax};
use crate::nn::{PixelShuffle, PixelUnshuffle, ReplicationPad1d, ReplicationPad2d};
use crate::nn::{Recurrent, RecurrentCell, StackedRecurrent};
use crate::ops::{matmul::linear, movement::reshape};
use crate::shape::{Dim, Shape};
use crate::tensor::Device;
use crate::value::{Value, as_float};

/// A layer with parameters of the type `dtype` computes in that.
fn in_type(x: Value, dtype: DType, run: &dyn Fn(Var) -> Result<Var>) -> Value {
    x.map(|x| run(x.cast(dtype)))
}

/// A layer without parameters computes in its input's type, if that is a float.
#[track_caller]
pub(super) fn in_floats(x: Value, run: &dyn Fn(Var) -> Result<Var>) -> Value {
    x.map(|x| run(as_float(x)))
}

/// Runs a layer for `[batch, channels, sides..]` on any number of batch axes.
pub(super) fn batched(x: Var, sides: usize, run: &dyn Fn(Var) -> Result<Var>) -> Result<Var> {
    let dims = *x.dims();
    let (batch, item) = dims.split_at(dims.len().saturating_sub(sides + 1));
    if batch.len() < 2 {
        return run(x);
    }
    let y = run(reshape(x, &[&[batch.iter().product()], item].concat())?)?;
    let dims = [batch, &y.dims()[1..]].concat();
    reshape(y, &dims)
}

takes_values! {
    [I: Dim, O: Dim, E: Float, D: Device, B: Bias<O, E, D>] Dense<I, O, E, D, B> =
        |layer, x| in_type(x, E::DTYPE, &|x| linear(x, &layer.weight.var, layer.bias.var()));
    [I: Dim, O: Dim, W: Sides, E: Float, D: Device, B: Bias<O, E, D>, G: Dim] Convolution<I, O, W, E, D, B, G> =
        |layer, x| in_type(x, E::DTYPE, &|x| batched(x, W::SIDES, &|x| layer.run(x)));
    [I: Dim, O: Dim, W: Sides, X: Shape, E: Float, D: Device, B: Bias<O, E, D>, G: Dim] TransposedConvolution<I, O, W, X, E, D, B, G> =
        |layer, x| in_type(x, E::DTYPE, &|x| batched(x, W::SIDES, &|x| layer.run(x)));
    [K: RecurrentCell, I: Dim, H: Dim, E: Float, D: Device] Recurrent<K, I, H, E, D> =
        |layer, x| in_type(x, E::DTYPE, &|x| layer.run(x, None, None).map(|(y, _)| y));
    [K: RecurrentCell, I: Dim, H: Dim, N: Dim, R: Dim, E: Float, D: Device] StackedRecurrent<K, I, H, N, R, E, D> =
        |layer, x| in_type(x, E::DTYPE, &|x| layer.run(x, None, None).map(|(y, _)| y));
    [const FACTOR: usize, M: Interpolation] Upsample<FACTOR, M> =
        |layer, x| in_floats(x, &|x| batched(x, 2, &|x| layer.run(x)));
    [const SIDES: usize] InstanceNorm<SIDES> =
        |layer, x| in_floats(x, &|x| batched(x, SIDES, &|x| layer.run(x)));
    [V: Dim, C: Dim, E: Float, D: Device] Lookup<V, C, E, D> = |layer, x| x.map(|x| layer.run(x));
    [] Flatten = |layer, x| x.map(|x| layer.run(x));
    [R: Shape] Reshape<R> = |layer, x| x.map(|x| layer.run(x));
}

macro_rules! with_parameters {
    ($([$($generics:tt)*] $Layer:ty;)*) => {
        takes_values!($(
            [$($generics)*, E: Float, D: Device] $Layer = |layer, x| in_type(x, E::DTYPE, &|x| layer.run(x));
        )*);
    };
}
with_parameters! {
    [C: Dim, const AXIS: isize] BatchNorm<C, AXIS, E, D>;
    [C: Dim, const CENTRE: bool, B: Bias<C, E, D>] RowNorm<C, CENTRE, E, D, B>;
    [G: Dim, C: Dim] GroupedNorm<G, C, E, D>;
    [const C: usize] PReLU<C, E, D>;
}

macro_rules! without_parameters {
    ($([$($generics:tt)*] $Layer:ty),*) => {
        takes_values!($([$($generics)*] $Layer = |layer, x| in_floats(x, &|x| layer.run(x));)*);
    };
}
without_parameters! {
    [] ReLU, [] LeakyReLU, [] Tanh, [] Sigmoid, [] LogSigmoid, [] Softplus, [] Elu, [] Silu, [] Gelu,
    [] GeluTanh, [] Rotary, [const PERCENT: usize] Dropout<PERCENT>,
    [const PERCENT: usize] DropPath<PERCENT>,
    [const AXIS: isize] Softmax<AXIS>, [const AXIS: isize] LogSoftmax<AXIS>
}

macro_rules! pools {
    ($($Pool:ident)*) => {
        takes_values!($(
            [W: Sides] $Pool<W> = |layer, x| in_floats(x, &|x| batched(x, W::SIDES, &|x| layer.run(x)));
            [W: Sides] CeilMode<$Pool<W>> =
                |layer, x| in_floats(x, &|x| batched(x, W::SIDES, &|x| layer.run(x)));
        )*);
    };
}
pools!(MaxPool MinPool AvgPool);

/// The layers that only move the pixels of `$sides` axes, and so take any element type.
macro_rules! rearrangements {
    ($($sides:literal: $($Layer:ident)*;)*) => {
        takes_values!($($(
            [const N: usize] $Layer<N> = |layer, x| x.map(|x| batched(x, $sides, &|x| layer.run(x)));
        )*)*);
    };
}
rearrangements! {
    1: ReflectionPad1d ReplicationPad1d CircularPad1d;
    2: ReflectionPad2d ReplicationPad2d CircularPad2d PixelShuffle PixelUnshuffle;
}

#[diagnostic::do_not_recommend]
impl Addend<Value> for Value {
    type Output = Value;

    fn try_add(self, other: Value) -> Result<Value> {
        const OP: &str = "the sum of two branches";
        let checked = Value::combine(OP, [self, other.clone()], |[a, b]| {
            let left = *a.var.dims();
            let right = *b.var.dims();
            (left == right).then_some(a.var).ok_or_else(|| Error::mismatch(OP, &left, &right))
        });
        Ok(checked + other)
    }
}

/// Both branches carry the same target.
#[diagnostic::do_not_recommend]
impl Addend<(Value, Value)> for (Value, Value) {
    type Output = Self;

    fn try_add(self, (other, _): Self) -> Result<Self> {
        let (value, rest) = self;
        Ok((value.try_add(other)?, rest))
    }
}
