//! Adaptive pools and upsampling, as layers and as methods.

use super::Image;
use crate::autodiff::Var;
use crate::element::Float;
use crate::error::{Error, OrPanic};
use crate::kernel::Curve;
use crate::module::Module;
use crate::ops::layers::resize::Resize;
use crate::shape::{Axis, Const, Extent, Shape, StaticAxis, Times};
use crate::tensor::{Device, Tape, Tensor};
use std::{fmt::Debug, marker::PhantomData};

/// The images `S` at the size `H` × `W`.
type Resized<S, H, W> = <S as Image>::With<<S as Image>::Channels, H, W>;

macro_rules! adaptive_pool {
    ($(#[$doc:meta])* $Layer:ident $Layer2d:ident $method:ident = $resize:expr) => {
        #[doc = concat!("[`Tensor::", stringify!($method), "`] as a layer, to the size `H` × `W`.")]
        #[derive(Clone, Copy, Debug)]
        #[non_exhaustive]
        pub struct $Layer<H, W> {
            /// The height and width of the result.
            pub size: (H, W),
        }

        #[doc = concat!("An [`", stringify!($Layer), "`] to a static size.")]
        pub type $Layer2d<const H: usize, const W: usize = H> = $Layer<Const<H>, Const<W>>;

        crate::non_trainable_module!(impl<H, W> $Layer<H, W>);

        impl<H: Axis, W: Axis> $Layer<H, W> {
            /// A layer for this size, which may be a run-time one.
            pub fn new(size: (H, W)) -> Self {
                Self { size }
            }
        }

        impl<H: StaticAxis, W: StaticAxis> Default for $Layer<H, W> {
            fn default() -> Self {
                Self::new(Default::default())
            }
        }

        impl<H: Axis, W: Axis, S: Image, E: Float, D: Device, T: Tape> Module<Tensor<S, E, D, T>>
            for $Layer<H, W>
        {
            type Output = Tensor<Resized<S, H, W>, E, D, T>;

            fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
                x.try_apply(|x| $resize.run(x, [self.size.0.size(), self.size.1.size()]))
            }
        }

        impl<S: Shape, E: Float, D: Device, T: Tape> Tensor<S, E, D, T> {
            $(#[$doc])*
            ///
            /// From `n` positions to `m`, position `i` overlaps `⌊i·n/m⌋..⌈(i + 1)·n/m⌉`. Panics
            /// if either size is 0.
            #[track_caller]
            pub fn $method<H: Axis, W: Axis>(self, size: (H, W)) -> Tensor<Resized<S, H, W>, E, D, T>
            where
                S: Image,
            {
                $Layer::new(size).try_forward(self).or_panic()
            }
        }
    };
}

adaptive_pool!(
    /// Images of this `size`, where each pixel is the mean of those that it overlaps.
    AdaptiveAvgPool AdaptiveAvgPool2d adaptive_avg_pool = Resize::Mean
);
adaptive_pool!(
    /// Images of this `size`, where each pixel is the first largest of those that it overlaps.
    AdaptiveMaxPool AdaptiveMaxPool2d adaptive_max_pool = Resize::Max
);

mod sealed {
    pub trait Method {
        const RESIZE: super::Resize;
    }
}

/// How an image gets new pixels: [`Nearest`], [`Bilinear`], [`Bicubic`], or one of the last two in
/// [`AlignCorners`].
pub trait Interpolation: sealed::Method + Copy + Debug + Default {}

/// From `n` positions to `m`, position `i` copies position `⌊i·n/m⌋`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Nearest;

/// Each pixel is interpolated between the four around its centre, as in PyTorch with
/// `align_corners=False`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bilinear;

/// Each pixel is interpolated between the sixteen around its centre, as in PyTorch with
/// `align_corners=False`. It may overshoot them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bicubic;

/// [`Bilinear`] or [`Bicubic`] with PyTorch's `align_corners=True`: the centres of the corner pixels
/// stay in place, and not their outer corners.
#[derive(Clone, Copy, Debug, Default)]
pub struct AlignCorners<M>(pub M);

macro_rules! interpolations {
    ($($Method:ty = $resize:expr;)*) => {$(
        impl Interpolation for $Method {}
        impl sealed::Method for $Method {
            const RESIZE: Resize = $resize;
        }
    )*};
}

interpolations! {
    Nearest = Resize::Nearest;
    Bilinear = Resize::Interpolate(Curve { cubic: false, align_corners: false });
    Bicubic = Resize::Interpolate(Curve { cubic: true, align_corners: false });
    AlignCorners<Bilinear> = Resize::Interpolate(Curve { cubic: false, align_corners: true });
    AlignCorners<Bicubic> = Resize::Interpolate(Curve { cubic: true, align_corners: true });
}

impl<S: Shape, E: Float, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// Images of this `size`, which may also be smaller. Panics if either size has no pixels.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let image = Cpu::default().tensor([[[0.0f32, 4.0]]]);
    /// let wide = image.upsample((Const::<1>, Const::<4>), Bilinear);
    /// assert_eq!(wide.array(), [[[0.0, 1.0, 3.0, 4.0]]]);
    /// ```
    #[track_caller]
    pub fn upsample<H: Axis, W: Axis, M: Interpolation>(
        self,
        size: (H, W),
        _interpolation: M,
    ) -> Tensor<Resized<S, H, W>, E, D, T>
    where
        S: Image,
    {
        self.apply(|x| M::RESIZE.run(x, [size.0.size(), size.1.size()]))
    }
}

/// [`Tensor::upsample`] as a layer, to `FACTOR` times the height and width.
#[derive(Clone, Copy, Debug, Default)]
pub struct Upsample<const FACTOR: usize = 2, M: Interpolation = Nearest>(PhantomData<M>);

crate::non_trainable_module!(impl<const FACTOR: usize, M: Interpolation> Upsample<FACTOR, M>);

impl<const FACTOR: usize, M: Interpolation> Upsample<FACTOR, M> {
    pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
        // A shape that lacks these axes is refused by `run`.
        let side =
            |from_end| x.dims().iter().rev().nth(from_end).map_or(0, |n| n.saturating_mul(FACTOR));
        let size = [1, 0].map(side);
        M::RESIZE.run(x, size)
    }
}

impl<const FACTOR: usize, M, S, E, D, T> Module<Tensor<S, E, D, T>> for Upsample<FACTOR, M>
where
    Const<FACTOR>: Extent,
    M: Interpolation,
    S: Image<Height: Extent, Width: Extent>,
    E: Float,
    D: Device,
    T: Tape,
{
    type Output = Tensor<
        Resized<S, Times<S::Height, Const<FACTOR>>, Times<S::Width, Const<FACTOR>>>,
        E,
        D,
        T,
    >;

    fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
        x.try_apply(|x| self.run(x))
    }
}
