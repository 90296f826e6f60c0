//! Reflected, replicated and circular padding as layers.

use super::{Image, Signal};
use crate::autodiff::Var;
use crate::element::Element;
use crate::error::Error;
use crate::module::Module;
use crate::ops::padding::{PadMode, pad_with};
use crate::shape::{Axis, Const, Extent, Plus, assertions, resolve_axis};
use crate::tensor::{Device, Tape, Tensor};

/// The axis `N` with `P` more positions at each end.
type Padded<N, const P: usize> = Plus<Plus<N, Const<P>>, Const<P>>;

/// Fails the build if the static axis `N` is too short for this padding.
const fn fits<N: Axis>(mode: PadMode, width: usize) {
    let message = "this padding needs an axis of at least #, not #";
    assertions::at_most(message, mode.shortest(width), N::SIZE);
}

/// Pads each of the last `sides` axes by `width` at both ends.
fn pad_sides(x: Var, sides: isize, width: usize, mode: PadMode) -> Result<Var, Error> {
    (-sides..0).try_fold(x, |x, side| {
        let axis = resolve_axis("pad", side, x.dims())?;
        pad_with(x, axis, width, width, mode)
    })
}

macro_rules! paddings {
    ($($mode:ident: $Layer1d:ident $Layer2d:ident;)*) => {$(
        paddings!(@layer $Layer1d $mode 1 "a signal" Signal [Length]);
        paddings!(@layer $Layer2d $mode 2 "both sides of an image" Image [Height Width]);
    )*};
    (@layer $Layer:ident $mode:ident $sides:literal $what:literal $Kind:ident [$($Side:ident)*]) => {
        #[doc = concat!("Pads ", $what, " by `P` at each end, with [`PadMode::", stringify!($mode), "`].")]
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $Layer<const P: usize>;

        crate::non_trainable_module!(impl<const P: usize> $Layer<P>);

        impl<const P: usize> $Layer<P> {
            pub(crate) fn run(&self, x: Var) -> Result<Var, Error> {
                pad_sides(x, $sides, P, PadMode::$mode)
            }
        }

        impl<const P: usize, S, E, D, T> Module<Tensor<S, E, D, T>> for $Layer<P>
        where
            Const<P>: Extent,
            S: $Kind<$($Side: Extent),*>,
            E: Element,
            D: Device,
            T: Tape,
        {
            type Output = Tensor<S::With<S::Channels, $(Padded<S::$Side, P>),*>, E, D, T>;

            fn try_forward(&self, x: Tensor<S, E, D, T>) -> Result<Self::Output, Error> {
                $(const { fits::<S::$Side>(PadMode::$mode, P) };)*
                x.try_apply(|x| self.run(x))
            }
        }
    };
}

paddings! {
    Reflect: ReflectionPad1d ReflectionPad2d;
    Replicate: ReplicationPad1d ReplicationPad2d;
    Circular: CircularPad1d CircularPad2d;
}
