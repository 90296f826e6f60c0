//! Pools over a sliding window or over whole images, as layers and as methods.

use super::{ConstWindow, Image, Sides, SlidesOver, SquareWindow};
use crate::autodiff::Var;
use crate::element::Float;
use crate::error::{Error, OrPanic};
use crate::module::Module;
use crate::ops::layers::pool::Pooling;
use crate::shape::Shape;
use crate::tensor::{Device, Tape, Tensor};

macro_rules! sliding_pool {
    ($(#[$doc:meta])* $Layer:ident $Layer1d:ident $Layer2d:ident $method:ident = $pool:expr) => {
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

        crate::non_trainable_module!(impl<W> $Layer<W>);

        impl<W: Sides> $Layer<W> {
            /// A layer with these windows, which may have run-time settings.
            pub fn new(windows: W) -> Self {
                Self { windows }
            }

            pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
                $pool.slide(x, &self.windows.erased(), W::SIDES)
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
    MaxPool MaxPool1d MaxPool2d max_pool = Pooling::Max
);
sliding_pool!(
    /// The smallest element of each window. NaN wins, and padding never does. The first of equal
    /// elements gets the whole gradient.
    MinPool MinPool1d MinPool2d min_pool = Pooling::Min
);
sliding_pool!(
    /// The mean of each window, in which padding counts as zeros.
    AvgPool AvgPool1d AvgPool2d avg_pool = Pooling::Mean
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
