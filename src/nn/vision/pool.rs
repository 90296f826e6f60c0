//! Pools over a sliding window or over whole images, as layers and as methods.

use super::window::sealed::Geometry;
use super::{ConstWindow, CubeWindow, Image, Sides, SlidesOver, SquareWindow};
use crate::autodiff::Var;
use crate::element::Float;
use crate::error::{Error, OrPanic};
use crate::kernel::Window;
use crate::module::Module;
use crate::ops::layers::{pool::Pooling, volumes};
use crate::shape::Shape;
use crate::tensor::{Device, Tape, Tensor};

/// The sliding pool `P` with PyTorch's `ceil_mode=True`, as in `CeilMode<MaxPool2d<3, 2>>`.
///
/// The size of the result rounds up, so a last window may hang over the end of the padded image,
/// though none starts in the padding there. What hangs over does not count in a mean.
#[derive(Clone, Copy, Debug, Default)]
pub struct CeilMode<P>(pub P);

crate::non_trainable_module!(impl<P> CeilMode<P>);

/// Pools `x` with `windows`, where `slide` does that for one or two sides.
fn pool<W: Geometry>(
    x: Var,
    windows: W,
    pooling: Pooling,
    slide: fn(Pooling, Var, &Window, usize) -> Result<Var, Error>,
) -> Result<Var, Error> {
    let plane = windows.erased();
    match windows.depth() {
        Some(depth) => volumes::pool(pooling.name(), x, [&depth, &plane], &|x, window| {
            slide(pooling, x, window, 2)
        }),
        None => slide(pooling, x, &plane, W::SIDES),
    }
}

/// Fails the build if one of the last `sides` axes of the result `S` is known to be empty.
const fn has_windows<S: Shape>(sides: usize) {
    let mut axis = S::SIZES.len() - sides;
    while axis < S::SIZES.len() {
        assert!(
            !matches!(S::SIZES[axis], Some(0)),
            "a kernel is a stride or more larger than its image"
        );
        axis += 1;
    }
}

macro_rules! sliding_pool {
    ($(#[$doc:meta])* $Layer:ident $Layer1d:ident $Layer2d:ident $Layer3d:ident $method:ident = $pool:expr) => {
        #[doc = concat!("[`Tensor::", stringify!($method), "`] as a layer, with the [`Window`](super::Window)s `W`.")]
        #[derive(Clone, Copy, Debug, Default)]
        #[non_exhaustive]
        pub struct $Layer<W> {
            /// One for each side.
            pub windows: W,
        }

        #[doc = concat!("A [`", stringify!($Layer), "`] of signals, with kernel `K`, stride `S` and padding `P`.")]
        pub type $Layer1d<const K: usize, const S: usize = K, const P: usize = 0> =
            $Layer<(ConstWindow<K, S, P>,)>;

        #[doc = concat!("A [`", stringify!($Layer), "`] of images, with a `K` × `K` kernel, stride `S` and padding `P`.")]
        pub type $Layer2d<const K: usize, const S: usize = K, const P: usize = 0> =
            $Layer<SquareWindow<K, S, P>>;

        #[doc = concat!("A [`", stringify!($Layer), "`] of volumes, with a `K` × `K` × `K` kernel, stride `S` and padding `P`.")]
        pub type $Layer3d<const K: usize, const S: usize = K, const P: usize = 0> =
            $Layer<CubeWindow<K, S, P>>;

        crate::non_trainable_module!(impl<W> $Layer<W>);

        impl<W: Sides> $Layer<W> {
            /// A layer with these windows, which may have run-time settings.
            pub fn new(windows: W) -> Self {
                Self { windows }
            }

            pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
                pool(x, self.windows, $pool, Pooling::slide)
            }
        }

        impl<W: Sides> CeilMode<$Layer<W>> {
            pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
                pool(x, self.0.windows, $pool, Pooling::slide_rounding_up)
            }
        }

        impl<W: SlidesOver<S>, S: Shape, E: Float, D: Device, T: Tape> Module<Tensor<S, E, D, T>>
            for CeilMode<$Layer<W>>
        {
            type Output = Tensor<W::RoundedUp, E, D, T>;

            fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
                const { has_windows::<W::RoundedUp>(W::SIDES) };
                x.try_apply(|x| self.run(x))
            }
        }

        impl<W: SlidesOver<S>, S: Shape, E: Float, D: Device, T: Tape> Module<Tensor<S, E, D, T>>
            for $Layer<W>
        {
            type Output = Tensor<W::Output<W::Channels>, E, D, T>;

            fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
                const { W::FITS };
                x.try_apply(|x| self.run(x))
            }
        }

        impl<S: Shape, E: Float, D: Device, T: Tape> Tensor<S, E, D, T> {
            $(#[$doc])*
            ///
            /// # Panics
            /// If the kernel is larger than the padded image, or the padding is over half of it.
            #[track_caller]
            pub fn $method<W: SlidesOver<S>>(self, windows: W) -> Tensor<W::Output<W::Channels>, E, D, T> {
                $Layer::new(windows).try_forward(self).or_panic()
            }
        }
    };
}

sliding_pool!(
    /// The largest element of each window. NaN wins, and padding never does. The first of equal
    /// elements gets the whole gradient.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let image = Cpu::default().tensor([[[1.0f32, 2.0, 0.0, 0.0], [3.0, 4.0, -1.0, 0.0]]]);
    /// assert_eq!(image.max_pool(SquareWindow::<2, 2>::default()).array(), [[[4.0, 0.0]]]);
    /// ```
    MaxPool MaxPool1d MaxPool2d MaxPool3d max_pool = Pooling::Max
);
sliding_pool!(
    /// The smallest element of each window. NaN wins, and padding never does. The first of equal
    /// elements gets the whole gradient.
    MinPool MinPool1d MinPool2d MinPool3d min_pool = Pooling::Min
);
sliding_pool!(
    /// The mean of each window, in which padding counts as zeros.
    AvgPool AvgPool1d AvgPool2d AvgPool3d avg_pool = Pooling::Mean
);

macro_rules! global_pool {
    ($(#[$doc:meta])* $Layer:ident $method:ident = $pool:expr) => {
        #[doc = concat!("[`Tensor::", stringify!($method), "`] as a layer: `[B, C, H, W]` to `[B, C]`.")]
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $Layer;

        crate::non_trainable_module!($Layer);

        impl<S: Image, E: Float, D: Device, T: Tape> Module<Tensor<S, E, D, T>> for $Layer {
            type Output = Tensor<S::Pooled, E, D, T>;

            fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
                x.try_apply(|x| $pool.global(x))
            }
        }

        impl<S: Shape, E: Float, D: Device, T: Tape> Tensor<S, E, D, T> {
            $(#[$doc])*
            /// The height and width go. Panics if either is 0.
            #[track_caller]
            pub fn $method(self) -> Tensor<S::Pooled, E, D, T>
            where
                S: Image,
            {
                $Layer.try_forward(self).or_panic()
            }
        }
    };
}

global_pool!(
    /// The largest element of each channel. Ties share the gradient.
    GlobalMaxPool global_max_pool = Pooling::Max
);
global_pool!(
    /// The smallest element of each channel. Ties share the gradient.
    GlobalMinPool global_min_pool = Pooling::Min
);
global_pool!(
    /// The mean of each channel.
    GlobalAvgPool global_avg_pool = Pooling::Mean
);
