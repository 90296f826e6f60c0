//! Transposed convolution, as a layer and as a method.

use super::conv::{filter, parameters, static_groups};
use super::{ConstWindow, Image, Sides, Signal, Slides, SquareWindow};
use crate::autodiff::Var;
use crate::element::Float;
use crate::error::{Error, OrPanic};
use crate::module::{Build, Module};
use crate::nn::Bias;
use crate::shape::{At, Axis, Const, Dim, Extent, Feeds, HasAxis, Rank1, Rank2, Shape};
use crate::shape::{StaticAxis, StaticShape, Times, assertions};
use crate::tensor::{Cpu, Device, IntoTensor, Merge, Merged, Tape, Tensor};
use shapegrad_derive::{Convert, Params};
use std::marker::PhantomData;

/// The transpose of a [`Convolution`](super::Convolution) of signals or images, from `I` channels
/// to `O`. A stride makes the image larger.
///
/// On each side, `n` positions become `(n − 1)·stride − 2·padding + dilation·(kernel − 1) + 1`,
/// plus that side's output padding in the tuple `X`, which must be below the stride. The channels
/// form groups of `G` outputs.
#[derive(Clone, Debug, Params, Convert)]
#[non_exhaustive]
pub struct TransposedConvolution<
    I: Dim,
    O: Dim,
    W: Sides,
    X: Shape = Rank2<0, 0>,
    E: Float = f32,
    D: Device = Cpu,
    B = Tensor<(O,), E, D>,
    G: Dim = O,
> {
    /// `[inputs, outputs / groups, kernel..]`
    pub weight: Tensor<W::Weight<I, G>, E, D>,
    /// `[outputs]`, or [`NoBias`](crate::nn::NoBias).
    pub bias: B,
    #[shapegrad(skip)]
    windows: W,
    #[shapegrad(skip)]
    output_padding: X,
    #[shapegrad(skip)]
    groups: usize,
    #[shapegrad(skip)]
    outputs: PhantomData<O>,
}

/// A [`TransposedConvolution`] of signals from `I` channels to `O`, with kernel `K`, stride `S`,
/// padding `P` and output padding `X`.
pub type ConvTranspose1d<
    const I: usize,
    const O: usize,
    const K: usize,
    const S: usize = 1,
    const P: usize = 0,
    const X: usize = 0,
    E = f32,
    D = Cpu,
> = TransposedConvolution<Const<I>, Const<O>, (ConstWindow<K, S, P>,), Rank1<X>, E, D>;

/// A [`TransposedConvolution`] from `I` channels to `O`, with a `K` × `K` kernel, stride `S`,
/// padding `P` and output padding `X`.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let layer: ConvTranspose2d<8, 3, 3, 2, 1, 1> = dev.build();
/// let y: Tensor<Rank3<3, 14, 14>> = layer.forward(dev.zeros::<Rank3<8, 7, 7>, f32>());
/// ```
pub type ConvTranspose2d<
    const I: usize,
    const O: usize,
    const K: usize,
    const S: usize = 1,
    const P: usize = 0,
    const X: usize = 0,
    E = f32,
    D = Cpu,
> = TransposedConvolution<Const<I>, Const<O>, SquareWindow<K, S, P>, Rank2<X, X>, E, D>;

/// The images `S` with `C` channels, spread by the windows `(V, A)` and output padding `(M, N)`.
type Spread<S, C, V, A, M, N> = <S as Image>::With<
    C,
    <V as Slides>::Spread<<S as Image>::Height, M>,
    <A as Slides>::Spread<<S as Image>::Width, N>,
>;

impl<I: Dim, O: Dim, W: Sides + Default, X: StaticShape, E: Float, D: Device, B: Bias<O, E, D>>
    TransposedConvolution<I, O, W, X, E, D, B>
{
    /// A layer of one group with these numbers of channels, which may be run-time ones.
    pub fn new(device: &D, channels: (I, O)) -> Result<Self, Error> {
        Self::with_windows(device, channels, W::default(), X::default(), 1)
    }
}

impl<I: Dim, O: Dim, W: Sides, X: Shape, E: Float, D: Device, B: Bias<O, E, D>, G: Dim>
    TransposedConvolution<I, O, W, X, E, D, B, G>
{
    /// A layer whose other settings may be run-time ones too. Both numbers of channels must divide
    /// by `groups`.
    pub fn with_windows(
        device: &D,
        (inputs, outputs): (I, O),
        windows: W,
        output_padding: X,
        groups: usize,
    ) -> Result<Self, Error> {
        let (weight, bias) =
            parameters(device, [inputs.size(), outputs.size()], outputs, windows, groups)?;
        Ok(Self { weight, bias, windows, output_padding, groups, outputs: PhantomData })
    }

    pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
        let extra = match (W::SIDES, &self.output_padding.to_dims()[..]) {
            (1, &[along]) => [0, along],
            (2, &[down, across]) => [down, across],
            (sides, extra) => {
                return Err(Error::Argument(format!(
                    "conv_transpose: takes 1 or 2 windows and an output padding for each, not \
                     {sides} and {extra:?}"
                )));
            }
        };
        filter(&self.weight.var, self.bias.var(), self.windows, self.groups)
            .conv_transpose(x, extra)
    }
}

impl<I, O, W, X, E, D, B, G> Build<D> for TransposedConvolution<I, O, W, X, E, D, B, G>
where
    I: Dim + StaticAxis,
    O: Dim + StaticAxis,
    W: Sides + Default,
    X: StaticShape,
    E: Float,
    D: Device,
    B: Bias<O, E, D>,
    G: Dim + StaticAxis,
{
    fn build(device: &D) -> Self {
        let groups = const { static_groups::<O, G, I>() };
        Self::with_windows(device, Default::default(), W::default(), X::default(), groups)
            .or_panic()
    }
}

impl<I, O, V, A, M, N, E, D, B, G, S, T> Module<Tensor<S, E, D, T>>
    for TransposedConvolution<I, O, (V, A), (M, N), E, D, B, G>
where
    I: Dim,
    O: Dim,
    V: Slides,
    A: Slides,
    M: Extent,
    N: Extent,
    E: Float,
    D: Device,
    B: Bias<O, E, D>,
    G: Dim,
    S: Image<Channels: Feeds<I>, Height: Extent, Width: Extent>,
    T: Tape,
{
    type Output = Tensor<Spread<S, O, V, A, M, N>, E, D, T>;

    fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
        const { assertions::feeds(<S::Channels as Axis>::SIZE, I::SIZE) };
        x.try_apply(|x| self.run(x))
    }
}

impl<I, O, A, N, E, D, B, G, S, T> Module<Tensor<S, E, D, T>>
    for TransposedConvolution<I, O, (A,), (N,), E, D, B, G>
where
    I: Dim,
    O: Dim,
    A: Slides,
    N: Extent,
    E: Float,
    D: Device,
    B: Bias<O, E, D>,
    G: Dim,
    S: Signal<Channels: Feeds<I>, Length: Extent>,
    T: Tape,
{
    type Output = Tensor<S::With<O, A::Spread<S::Length, N>>, E, D, T>;

    fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
        const { assertions::feeds(<S::Channels as Axis>::SIZE, I::SIZE) };
        x.try_apply(|x| self.run(x))
    }
}

impl<S: Shape, E: Float, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// What a [`TransposedConvolution`] computes, for a `weight` of
    /// `[inputs, outputs / groups, kernel..]`. `groups` is an axis, since it sets the result's size.
    ///
    /// # Panics
    /// If the channels or the kernel do not fit the weight, or the result would have no pixels.
    #[track_caller]
    pub fn conv_transpose<Y, V: Slides, A: Slides, M: Extent, N: Extent, G: Extent>(
        self,
        weight: Y,
        bias: Option<&Tensor<(Times<At<Y::Shape, 1>, G>,), E, D, Y::Tape>>,
        windows: (V, A),
        output_padding: (M, N),
        groups: G,
    ) -> Tensor<Spread<S, Times<At<Y::Shape, 1>, G>, V, A, M, N>, E, D, Merged<T, Y::Tape>>
    where
        S: Image<Height: Extent, Width: Extent>,
        Y: IntoTensor<Shape: HasAxis<1, At: Extent>, Element = E, Device = D>,
        T: Merge<Y::Tape>,
    {
        let weight = weight.into_tensor().var;
        let bias = bias.map(|bias| &bias.var);
        let extra = [output_padding.0.size(), output_padding.1.size()];
        self.apply(|x| filter(&weight, bias, windows, groups.size()).conv_transpose(x, extra))
    }
}
