//! The median and other quantiles, in the three forms of a reduction.

use super::{Device, Tape, Tensor};
use crate::element::{Element, Float, Number};
use crate::ops::{movement, quantile};
use crate::shape::{Axes, HasAxis, One, Shape, With};

macro_rules! quantiles {
    ($($(#[$doc:meta])* $all:ident $axis:ident $keep:ident($($q:ident)?) for $Bound:ident;)*) => {
        impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $all(self $(, $q: f64)?) -> Tensor<(), E, D, T>
            where
                E: $Bound,
            {
                self.apply(|x| Ok(quantile::$all(movement::flatten(x, 0), 0 $(, $q)?)?.squeeze(Axes::one(0))))
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along axis `I`, which goes.")]
            #[track_caller]
            pub fn $axis<const I: isize>(self $(, $q: f64)?) -> Tensor<S::Without, E, D, T>
            where
                S: HasAxis<I>,
                E: $Bound,
            {
                self.apply(|x| Ok(quantile::$all(x, S::INDEX $(, $q)?)?.squeeze(Axes::one(S::INDEX))))
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along axis `I`, which becomes [`One`] and so broadcasts back.")]
            #[track_caller]
            pub fn $keep<const I: isize>(self $(, $q: f64)?) -> Tensor<With<S, I, One>, E, D, T>
            where
                S: HasAxis<I>,
                E: $Bound,
            {
                self.apply(|x| quantile::$all(x, S::INDEX $(, $q)?))
            }
        )*}
    };
}

quantiles! {
    /// The middle element, or the lower of the two. NaN wins. Of equal elements, the one that `sort`
    /// puts in the middle has the gradient. Panics if there is none.
    median median_axis median_keep() for Number;
    /// The number that a share `q` of the elements lie below, by linear interpolation between the two
    /// nearest. NaN wins. Panics if there is no element, or `q` is outside 0 to 1.
    quantile quantile_axis quantile_keep(q) for Float;
}
