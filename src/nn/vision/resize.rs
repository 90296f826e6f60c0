//! Adaptive pools and upsampling, as layers and as methods.

use super::Image;
use crate::element::Float;
use crate::error::{Error, OrPanic};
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

/// How an image gets new pixels: [`Nearest`] or [`Bilinear`].
pub trait Interpolation: sealed::Method + Copy + Debug + Default {}

/// From `n` positions to `m`, position `i` copies position `⌊i·n/m⌋`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Nearest;

/// Each pixel is interpolated between the four around its centre, as in PyTorch with
/// `align_corners=False`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bilinear;

impl Interpolation for Nearest {}
impl sealed::Method for Nearest {
    const RESIZE: Resize = Resize::Nearest;
}

impl Interpolation for Bilinear {}
impl sealed::Method for Bilinear {
    const RESIZE: Resize = Resize::Bilinear;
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
        let size =
            [2, 1].map(|from_end| x.dims()[x.dims().len() - from_end].saturating_mul(FACTOR));
        x.try_apply(|x| M::RESIZE.run(x, size))
    }
}
