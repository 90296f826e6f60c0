//! Convolution, as a layer and as a method.

use super::window::sealed::Geometry;
use super::{ConstWindow, CubeWindow, Sides, SlidesOver, SquareWindow};
use crate::autodiff::Var;
use crate::element::Float;
use crate::error::{Error, OrPanic};
use crate::module::{Build, Module};
use crate::nn::linear::fan_in_uniform;
use crate::nn::{Bias, NoBias};
use crate::ops::{checks::check_groups, layers::conv::Filter};
use crate::shape::{
    At, Axis, Const, Dim, Dims, Feeds, HasAxis, Per, Shape, StaticAxis, assertions,
};
use crate::tensor::{Cpu, Device, IntoTensor, Merge, Merged, Tape, Tensor};
use shapegrad_derive::{Convert, Params};
use std::marker::PhantomData;

/// A convolution from `I` channels to `O`, with the [`Window`](super::Window)s `W`: one for a
/// signal, two for an image, or three for a volume. It takes one item or a batch.
///
/// The channels form groups of `G` inputs, and each output sees only its own group. By default
/// there is one group; `Const<1>` makes the layer depthwise.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// // 1 × 5 taps, dilated across the image.
/// let layer: Convolution<Const<3>, Const<8>, (ConstWindow<1>, ConstWindow<5, 1, 0, 2>)> = dev.build();
/// let y: Tensor<Rank3<8, 6, 12>> = layer.forward(dev.zeros::<Rank3<3, 6, 20>, f32>());
///
/// // Widths that are known only at run time.
/// let layer = Convolution::<usize, usize, SquareWindow<3>>::new(&dev, (8, 2))?;
/// assert_eq!(layer.forward(y).dims(), [2, 4, 10]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Params, Convert)]
#[non_exhaustive]
pub struct Convolution<
    I: Dim,
    O: Dim,
    W: Sides,
    E: Float = f32,
    D: Device = Cpu,
    B = Tensor<(O,), E, D>,
    G: Dim = I,
> {
    /// `[outputs, inputs / groups, kernel..]`
    pub weight: Tensor<W::Weight<O, G>, E, D>,
    /// `[outputs]`, or [`NoBias`].
    pub bias: B,
    #[shapegrad(skip)]
    windows: W,
    #[shapegrad(skip)]
    groups: usize,
    #[shapegrad(skip)]
    inputs: PhantomData<I>,
}

/// A [`Convolution`] of signals from `I` channels to `O`, with kernel `K`, stride `S` and padding `P`.
pub type Conv1d<
    const I: usize,
    const O: usize,
    const K: usize,
    const S: usize = 1,
    const P: usize = 0,
    E = f32,
    D = Cpu,
> = Convolution<Const<I>, Const<O>, (ConstWindow<K, S, P>,), E, D>;

/// A [`Convolution`] of images from `I` channels to `O`, with a `K` × `K` kernel, stride `S` and
/// padding `P`.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let layer: Conv2d<3, 16, 3, 2, 1> = dev.build();
/// let y: Tensor<Rank4<4, 16, 14, 14>> = layer.forward(dev.zeros::<Rank4<4, 3, 28, 28>, f32>());
/// ```
pub type Conv2d<
    const I: usize,
    const O: usize,
    const K: usize,
    const S: usize = 1,
    const P: usize = 0,
    E = f32,
    D = Cpu,
> = Convolution<Const<I>, Const<O>, SquareWindow<K, S, P>, E, D>;

/// A [`Convolution`] of volumes, `[channels, depth, height, width]`, from `I` channels to `O`, with
/// a `K` × `K` × `K` kernel, stride `S` and padding `P`.
pub type Conv3d<
    const I: usize,
    const O: usize,
    const K: usize,
    const S: usize = 1,
    const P: usize = 0,
    E = f32,
    D = Cpu,
> = Convolution<Const<I>, Const<O>, CubeWindow<K, S, P>, E, D>;

/// A [`Conv2d`] without a bias, as before a batch norm.
pub type Conv2dNoBias<
    const I: usize,
    const O: usize,
    const K: usize,
    const S: usize = 1,
    const P: usize = 0,
    E = f32,
    D = Cpu,
> = Convolution<Const<I>, Const<O>, SquareWindow<K, S, P>, E, D, NoBias>;

/// A [`Conv2d`] whose channels form `GROUPS` groups. With `GROUPS = I` it is depthwise.
pub type GroupedConv2d<
    const I: usize,
    const O: usize,
    const GROUPS: usize,
    const K: usize,
    const S: usize = 1,
    const P: usize = 0,
    E = f32,
    D = Cpu,
> = Convolution<
    Const<I>,
    Const<O>,
    SquareWindow<K, S, P>,
    E,
    D,
    Tensor<(Const<O>,), E, D>,
    Per<I, GROUPS>,
>;

/// A fresh weight of `[whole, divided / groups, kernel..]`, and a bias for `outputs`.
pub(super) fn parameters<S: Shape, O: Dim, E: Float, D: Device, B: Bias<O, E, D>, W: Geometry>(
    device: &D,
    [whole, divided]: [usize; 2],
    outputs: O,
    windows: W,
    groups: usize,
) -> Result<(Tensor<S, E, D>, B), Error> {
    check_groups("conv", whole, groups).and(check_groups("conv", divided, groups))?;
    let [height, width] = windows.erased().kernel;
    let depth = windows.depth().map_or(1, |window| window.kernel[0]);
    let kernel = &[depth, height, width][3 - W::SIDES..];
    let dims = Dims::checked(&[&[whole, divided / groups], kernel].concat())?;
    if let Some(size) = S::SIZES[1].filter(|&size| size != dims[1]) {
        let message = format!("conv: {divided} channels are not {groups} groups of {size}");
        return Err(Error::Shape(message));
    }
    let fan_in = dims[1..].iter().product();
    let weight = fan_in_uniform(device, S::from_dims(&dims), fan_in)?;
    Ok((weight, B::create(|| fan_in_uniform(device, (outputs,), fan_in))?))
}

/// How many groups of `G` the channels `Divided` form. `Whole` must form as many.
pub(super) const fn static_groups<Divided: Axis, G: Axis, Whole: Axis>() -> usize {
    let (Some(channels @ 1..), Some(size)) = (Divided::SIZE, G::SIZE) else { return 1 };
    assertions::divisible("# channels do not divide into groups of #", Some(channels), size);
    assertions::divisible("# channels do not divide into # groups", Whole::SIZE, channels / size);
    channels / size
}

pub(crate) fn filter<'a, W: Geometry>(
    weight: &'a Var,
    bias: Option<&'a Var>,
    windows: W,
    groups: usize,
) -> Filter<'a> {
    let (window, depth) = (windows.erased(), windows.depth());
    Filter { weight, bias, window, sides: W::SIDES.min(2), depth, groups }
}

impl<I: Dim, O: Dim, W: Sides + Default, E: Float, D: Device, B: Bias<O, E, D>>
    Convolution<I, O, W, E, D, B>
{
    /// A layer of one group with these numbers of channels, which may be run-time ones.
    pub fn new(device: &D, channels: (I, O)) -> Result<Self, Error> {
        Self::with_windows(device, channels, W::default(), 1)
    }
}

impl<I: Dim, O: Dim, W: Sides, E: Float, D: Device, B: Bias<O, E, D>, G: Dim>
    Convolution<I, O, W, E, D, B, G>
{
    /// A layer whose windows and number of groups may be run-time ones too. Both numbers of
    /// channels must divide by `groups`.
    pub fn with_windows(
        device: &D,
        (inputs, outputs): (I, O),
        windows: W,
        groups: usize,
    ) -> Result<Self, Error> {
        let (weight, bias) =
            parameters(device, [outputs.size(), inputs.size()], outputs, windows, groups)?;
        Ok(Self { weight, bias, windows, groups, inputs: PhantomData })
    }

    pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
        filter(&self.weight.var, self.bias.var(), self.windows, self.groups).conv(x)
    }
}

impl<I, O, W, E, D, B, G> Build<D> for Convolution<I, O, W, E, D, B, G>
where
    I: Dim + StaticAxis,
    O: Dim + StaticAxis,
    W: Sides + Default,
    E: Float,
    D: Device,
    B: Bias<O, E, D>,
    G: Dim + StaticAxis,
{
    fn build(device: &D) -> Self {
        let groups = const { static_groups::<I, G, O>() };
        Self::with_windows(device, Default::default(), W::default(), groups).or_panic()
    }
}

impl<I, O, W, E, D, B, G, S, T> Module<Tensor<S, E, D, T>> for Convolution<I, O, W, E, D, B, G>
where
    I: Dim,
    O: Dim,
    W: SlidesOver<S, Channels: Feeds<I>>,
    E: Float,
    D: Device,
    B: Bias<O, E, D>,
    G: Dim,
    S: Shape,
    T: Tape,
{
    type Output = Tensor<W::Output<O>, E, D, T>;

    fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
        const { assertions::feeds(<W::Channels as Axis>::SIZE, I::SIZE) };
        const { W::FITS };
        x.try_apply(|x| self.run(x))
    }
}

impl<S: Shape, E: Float, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// What a [`Convolution`] computes, for a `weight` of `[outputs, inputs / groups, kernel..]`.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let dev = Cpu::default();
    /// let (signal, slope) = (dev.tensor([[1.0f32, 4.0, 9.0]]), dev.tensor([[[-1.0, 1.0]]]));
    /// assert_eq!(signal.conv(slope, None, (Window::new(Const::<2>),), 1).array(), [[3.0, 5.0]]);
    /// ```
    ///
    /// # Panics
    /// If the channels or the kernel do not fit the weight, or the kernel is larger than the image.
    #[track_caller]
    pub fn conv<Y, W: SlidesOver<S>>(
        self,
        weight: Y,
        bias: Option<&Tensor<(At<Y::Shape, 0>,), E, D, Y::Tape>>,
        windows: W,
        groups: usize,
    ) -> Tensor<W::Output<At<Y::Shape, 0>>, E, D, Merged<T, Y::Tape>>
    where
        Y: IntoTensor<Shape: HasAxis<0>, Element = E, Device = D>,
        T: Merge<Y::Tape>,
    {
        const { W::FITS };
        let weight = weight.into_tensor().var;
        let bias = bias.map(|bias| &bias.var);
        self.apply(|x| filter(&weight, bias, windows, groups).conv(x))
    }
}
