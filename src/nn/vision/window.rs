//! Sliding windows as types, and the shapes that they make of images.

use crate::kernel;
use crate::shape::extent::{Slide, SlideUp, Spread};
use crate::shape::{Axis, Const, Dim, Extent, Shape, StaticAxis, assertions};
use std::fmt::Debug;

/// How a convolution or a pool moves along one side of an image. Each setting is an axis type:
/// with [`Const`]s the compiler works out the size of the result, and a `usize` makes that `usize`.
///
/// `n` positions become `(n + 2·padding − dilation·(kernel − 1) − 1) / stride + 1`, rounded down.
///
/// ```
/// # use shapegrad::prelude::*;
/// let x: Tensor<Rank3<2, 9, 9>> = Cpu::default().zeros();
/// let tall = Window::new(Const::<3>).stride(Const::<2>);
/// let y: Tensor<(Const<2>, Const<4>, usize)> = x.max_pool((tall, Window::new(5).padding(2)));
/// assert_eq!(y.dims(), [2, 4, 9]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window<K, S = Const<1>, P = Const<0>, L = Const<1>> {
    kernel: K,
    stride: S,
    padding: P,
    dilation: L,
}

/// The [`Window`] of kernel `K`, stride `S`, padding `P` and dilation `L`.
pub type ConstWindow<const K: usize, const S: usize = 1, const P: usize = 0, const L: usize = 1> =
    Window<Const<K>, Const<S>, Const<P>, Const<L>>;

/// The same [`ConstWindow`] down an image and across it.
pub type SquareWindow<const K: usize, const S: usize = 1, const P: usize = 0, const L: usize = 1> =
    (ConstWindow<K, S, P, L>, ConstWindow<K, S, P, L>);

/// The same [`ConstWindow`] along the three sides of a volume.
pub type CubeWindow<const K: usize, const S: usize = 1, const P: usize = 0, const L: usize = 1> =
    (ConstWindow<K, S, P, L>, ConstWindow<K, S, P, L>, ConstWindow<K, S, P, L>);

impl<K: Dim> Window<K> {
    /// A window of `kernel` taps, with stride 1, no padding and dilation 1.
    pub fn new(kernel: K) -> Self {
        Self { kernel, stride: Const, padding: Const, dilation: Const }
    }
}

impl<K: Dim, S: Dim, P: Dim, L: Dim> Window<K, S, P, L> {
    /// Sets the distance from one position of the window to the next.
    pub fn stride<N: Dim>(self, stride: N) -> Window<K, N, P, L> {
        Window { kernel: self.kernel, stride, padding: self.padding, dilation: self.dilation }
    }

    /// Sets the number of positions that are added at each end of the image.
    pub fn padding<N: Dim>(self, padding: N) -> Window<K, S, N, L> {
        Window { kernel: self.kernel, stride: self.stride, padding, dilation: self.dilation }
    }

    /// Sets the distance from one tap to the next.
    pub fn dilation<N: Dim>(self, dilation: N) -> Window<K, S, P, N> {
        Window { kernel: self.kernel, stride: self.stride, padding: self.padding, dilation }
    }

    /// This window down an image and across it.
    pub fn square(self) -> (Self, Self) {
        (self, self)
    }

    /// This window along the three sides of a volume.
    pub fn cube(self) -> (Self, Self, Self) {
        (self, self, self)
    }
}

impl<K: StaticAxis, S: StaticAxis, P: StaticAxis, L: StaticAxis> Default for Window<K, S, P, L> {
    fn default() -> Self {
        let (kernel, stride, padding, dilation) = Default::default();
        Self { kernel, stride, padding, dilation }
    }
}

pub(super) mod sealed {
    use super::{Debug, kernel};

    pub trait Settings: Copy + Debug + Send + Sync + 'static {
        /// The kernel, stride, padding and dilation, where the type fixes them.
        const FIXED: [Option<usize>; 4];
        fn settings(&self) -> [usize; 4];
    }

    pub trait Geometry: Copy + Debug + Send + Sync + 'static {
        const SIDES: usize;
        /// The last two sides. With one side, the vertical one is a single tap.
        fn erased(&self) -> kernel::Window;
        /// The first of three sides, as the vertical one of a window that is one tap wide.
        fn depth(&self) -> Option<kernel::Window> {
            None
        }
    }
}
use sealed::{Geometry, Settings};

/// Any [`Window`].
pub trait Side: Settings {
    /// The axis that it gives a convolution's weight.
    type Kernel: Dim;
}

/// A [`Window`] that the compiler can calculate with, because each setting is an [`Extent`].
pub trait Slides: Side {
    /// The axis that a convolution or a pool makes of `N`. A window that keeps the size gives `N`
    /// itself, even when that is generic.
    type Slide<N: Extent>: Extent;
    /// The axis that a pool in [`CeilMode`](super::CeilMode) makes of `N`.
    type SlideUp<N: Extent>: Extent;
    /// The axis that a transposed convolution with the output padding `X` makes of `N`.
    type Spread<N: Extent, X: Extent>: Extent;
}

impl<K: Dim, S: Dim, P: Dim, L: Dim> Settings for Window<K, S, P, L> {
    const FIXED: [Option<usize>; 4] = [K::SIZE, S::SIZE, P::SIZE, L::SIZE];

    fn settings(&self) -> [usize; 4] {
        [self.kernel.size(), self.stride.size(), self.padding.size(), self.dilation.size()]
    }
}

impl<K: Dim, S: Dim, P: Dim, L: Dim> Side for Window<K, S, P, L> {
    type Kernel = K;
}

impl<K: Extent, S: Extent, P: Extent, L: Extent> Slides for Window<K, S, P, L> {
    type Slide<N: Extent> =
        K::IfStatic<S::IfStatic<P::IfStatic<L::IfStatic<Slide<N, K, S, P, L>>>>>;
    type SlideUp<N: Extent> =
        K::IfStatic<S::IfStatic<P::IfStatic<L::IfStatic<SlideUp<N, K, S, P, L>>>>>;
    type Spread<N: Extent, X: Extent> =
        K::IfStatic<S::IfStatic<P::IfStatic<L::IfStatic<X::IfStatic<Spread<N, K, S, P, L, X>>>>>>;
}

/// A [`Window`] for each side: `(along,)` for a signal, `(down, across)` for an image, or
/// `(through, down, across)` for a volume.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tuple of one, two or three windows",
    note = "`window.square()` gives the same window for both sides of an image"
)]
pub trait Sides: Geometry {
    /// `A`, `B`, and then the kernel's axes.
    type Weight<A: Dim, B: Dim>: Shape;
}

fn erase(sides: [[usize; 4]; 2]) -> kernel::Window {
    let [kernel, stride, padding, dilation] = [0, 1, 2, 3].map(|n| sides.map(|side| side[n]));
    kernel::Window { kernel, stride, padding, dilation }
}

impl<A: Side> Geometry for (A,) {
    const SIDES: usize = 1;

    fn erased(&self) -> kernel::Window {
        erase([Window::new(1).settings(), self.0.settings()])
    }
}

impl<V: Side, A: Side> Geometry for (V, A) {
    const SIDES: usize = 2;

    fn erased(&self) -> kernel::Window {
        let (down, across) = self;
        erase([down.settings(), across.settings()])
    }
}

impl<Z: Side, V: Side, A: Side> Geometry for (Z, V, A) {
    const SIDES: usize = 3;

    fn erased(&self) -> kernel::Window {
        let (_, down, across) = *self;
        (down, across).erased()
    }

    fn depth(&self) -> Option<kernel::Window> {
        let (through, ..) = *self;
        Some((through, Window::new(1)).erased())
    }
}

impl<A: Side> Sides for (A,) {
    type Weight<M: Dim, N: Dim> = (M, N, A::Kernel);
}

impl<V: Side, A: Side> Sides for (V, A) {
    type Weight<M: Dim, N: Dim> = (M, N, V::Kernel, A::Kernel);
}

impl<Z: Side, V: Side, A: Side> Sides for (Z, V, A) {
    type Weight<M: Dim, N: Dim> = (M, N, Z::Kernel, V::Kernel, A::Kernel);
}

/// The shape of one signal, `(C, L)`, or of a batch of them, `(B, C, L)`.
#[diagnostic::on_unimplemented(
    message = "shape `{Self}` is not a signal",
    label = "expected `[channels, length]`, with or without a batch axis"
)]
pub trait Signal: Shape {
    /// `C`
    type Channels: Axis;
    /// `L`
    type Length: Axis;
    /// The shape with these axes in place of its own.
    type With<C: Axis, L: Axis>: Shape;
}

/// The shape of one image, `(C, H, W)`, or of a batch of them, `(B, C, H, W)`.
#[diagnostic::on_unimplemented(
    message = "shape `{Self}` is not an image",
    label = "expected `[channels, height, width]`, with or without a batch axis"
)]
pub trait Image: Shape {
    /// `C`
    type Channels: Axis;
    /// `H`
    type Height: Axis;
    /// `W`
    type Width: Axis;
    /// The shape without `H` and `W`.
    type Pooled: Shape;
    /// The shape with these axes in place of its own.
    type With<C: Axis, H: Axis, W: Axis>: Shape;
}

/// [`Sides`] that can slide over signals, images or volumes of the shape `S`.
#[diagnostic::on_unimplemented(
    message = "this window cannot slide over shape `{S}`",
    label = "expected a batch axis or none, the channels, and one axis for each side of the window",
    note = "a generic height or width needs the bound `Extent`"
)]
pub trait SlidesOver<S>: Sides {
    /// The channel axis of `S`.
    type Channels: Axis;
    /// The shape of the result, with `C` channels.
    type Output<C: Axis>: Shape;
    /// The shape of the result of a pool in [`CeilMode`](super::CeilMode).
    type RoundedUp: Shape;
    /// Fails the build if a static kernel is larger than its static image.
    #[doc(hidden)]
    const FITS: ();
}

const fn fits<A: Side, N: Axis>() {
    if let ([Some(kernel @ 1..), _, Some(padding), Some(dilation)], Some(size)) =
        (A::FIXED, N::SIZE)
    {
        let span = dilation * (kernel - 1) + 1;
        if span > size + 2 * padding {
            let message = "a kernel that spans # is larger than its image of # with padding #";
            assertions::fail(message, &[span, size, padding]);
        }
    }
}

/// The impls for shapes with the batch axis `$B`, or without one.
macro_rules! images {
    ($($B:ident)?) => {
        impl<$($B: Axis,)? C: Axis, L: Axis> Signal for ($($B,)? C, L) {
            type Channels = C;
            type Length = L;
            type With<M: Axis, N: Axis> = ($($B,)? M, N);
        }

        impl<$($B: Axis,)? C: Axis, H: Axis, W: Axis> Image for ($($B,)? C, H, W) {
            type Channels = C;
            type Height = H;
            type Width = W;
            type Pooled = ($($B,)? C,);
            type With<M: Axis, N: Axis, O: Axis> = ($($B,)? M, N, O);
        }

        #[diagnostic::do_not_recommend]
        impl<A: Slides, $($B: Axis,)? C: Axis, W: Extent> SlidesOver<($($B,)? C, W)> for (A,) {
            type Channels = C;
            type Output<O: Axis> = ($($B,)? O, A::Slide<W>);
            type RoundedUp = ($($B,)? C, A::SlideUp<W>);
            const FITS: () = fits::<A, W>();
        }

        #[diagnostic::do_not_recommend]
        impl<V: Slides, A: Slides, $($B: Axis,)? C: Axis, H: Extent, W: Extent>
            SlidesOver<($($B,)? C, H, W)> for (V, A)
        {
            type Channels = C;
            type Output<O: Axis> = ($($B,)? O, V::Slide<H>, A::Slide<W>);
            type RoundedUp = ($($B,)? C, V::SlideUp<H>, A::SlideUp<W>);
            const FITS: () = {
                fits::<V, H>();
                fits::<A, W>();
            };
        }

        #[diagnostic::do_not_recommend]
        impl<Z: Slides, V: Slides, A: Slides, $($B: Axis,)? C: Axis, D: Extent, H: Extent, W: Extent>
            SlidesOver<($($B,)? C, D, H, W)> for (Z, V, A)
        {
            type Channels = C;
            type Output<O: Axis> = ($($B,)? O, Z::Slide<D>, V::Slide<H>, A::Slide<W>);
            type RoundedUp = ($($B,)? C, Z::SlideUp<D>, V::SlideUp<H>, A::SlideUp<W>);
            const FITS: () = {
                fits::<Z, D>();
                fits::<V, H>();
                fits::<A, W>();
            };
        }
    };
}
images!();
images!(B);
