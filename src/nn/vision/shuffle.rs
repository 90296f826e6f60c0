//! Pixel shuffle and its inverse, as layers.

use super::Image;
use crate::autodiff::Var;
use crate::element::Element;
use crate::error::Error;
use crate::module::Module;
use crate::ops::layers::shuffle::{pixel_shuffle, pixel_unshuffle};
use crate::shape::{Axis, Const, Extent, Over, Times, assertions};
use crate::tensor::{Device, Tape, Tensor};

/// Makes each run of `R²` channels one channel of `R` times the height and width:
/// `[C·R², H, W]` to `[C, H·R, W·R]`. A run is a block of the new pixels, row by row.
#[derive(Clone, Copy, Debug, Default)]
pub struct PixelShuffle<const R: usize>;

/// The inverse of [`PixelShuffle`]: `[C, H·R, W·R]` to `[C·R², H, W]`.
#[derive(Clone, Copy, Debug, Default)]
pub struct PixelUnshuffle<const R: usize>;

macro_rules! shuffle {
    ($Layer:ident = $op:ident, channels $Channels:ident, sides $Sides:ident, $fits:block) => {
        crate::non_trainable_module!(impl<const R: usize> $Layer<R>);

        impl<const R: usize> $Layer<R> {
            pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
                $op(x, R)
            }
        }

        impl<const R: usize, S, E, D, T> Module<Tensor<S, E, D, T>> for $Layer<R>
        where
            Const<R>: Extent,
            S: Image<Channels: Extent, Height: Extent, Width: Extent>,
            E: Element,
            D: Device,
            T: Tape,
        {
            type Output = Tensor<
                S::With<
                    $Channels<S::Channels, Times<Const<R>, Const<R>>>,
                    $Sides<S::Height, Const<R>>,
                    $Sides<S::Width, Const<R>>,
                >,
                E,
                D,
                T,
            >;

            fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
                const { $fits };
                x.try_apply(|x| self.run(x))
            }
        }
    };
}

shuffle!(PixelShuffle = pixel_shuffle, channels Over, sides Times, {
    let message = "# channels do not divide into blocks of # pixels";
    assertions::divisible(message, <S::Channels as Axis>::SIZE, R * R);
});
shuffle!(PixelUnshuffle = pixel_unshuffle, channels Times, sides Over, {
    let message = "a side of # pixels does not divide into blocks of #";
    assertions::divisible(message, <S::Height as Axis>::SIZE, R);
    assertions::divisible(message, <S::Width as Axis>::SIZE, R);
});
