//! Reductions: over everything, over one axis, or over one axis that stays as [`One`].

use super::{Device, Tape, Tensor};
use crate::element::{Element, Float, Number};
use crate::ops::reduce;
use crate::shape::{Axes, HasAxis, One, Shape, With};

macro_rules! reductions {
    ($($(#[$doc:meta])* $all:ident $axis:ident $keep:ident for $Bound:ident;)*) => {
        impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $all(self) -> Tensor<(), E, D, T>
            where
                E: $Bound,
            {
                let axes = Axes::all(S::SIZES.len());
                self.apply(|x| Ok(reduce::$all(x, axes)?.squeeze(axes)))
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along axis `I`, which goes.")]
            #[track_caller]
            pub fn $axis<const I: isize>(self) -> Tensor<S::Without, E, D, T>
            where
                S: HasAxis<I>,
                E: $Bound,
            {
                let axes = Axes::one(S::INDEX);
                self.apply(|x| Ok(reduce::$all(x, axes)?.squeeze(axes)))
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along axis `I`, which becomes [`One`] and so broadcasts back.")]
            #[track_caller]
            pub fn $keep<const I: isize>(self) -> Tensor<With<S, I, One>, E, D, T>
            where
                S: HasAxis<I>,
                E: $Bound,
            {
                self.apply(|x| reduce::$all(x, Axes::one(S::INDEX)))
            }
        )*}
    };
}

reductions! {
    /// The sum. It is taken in blocks, so it stays accurate at any length. An empty sum is 0.
    sum sum_axis sum_keep for Number;
    /// The mean. An empty mean is NaN.
    mean mean_axis mean_keep for Float;
    /// The largest element. NaN wins, and ties share the gradient. Panics if there is none.
    max max_axis max_keep for Number;
    /// The smallest element. NaN wins, and ties share the gradient. Panics if there is none.
    min min_axis min_keep for Number;
}

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// The position of the first largest element along axis `I`, as a constant. NaN wins.
    #[track_caller]
    pub fn argmax<const I: isize>(self) -> Tensor<S::Without, i64, D>
    where
        S: HasAxis<I>,
    {
        self.apply(|x| reduce::arg_extreme(&x, S::INDEX, true))
    }

    /// The position of the first smallest element along axis `I`, as a constant. NaN wins.
    #[track_caller]
    pub fn argmin<const I: isize>(self) -> Tensor<S::Without, i64, D>
    where
        S: HasAxis<I>,
    {
        self.apply(|x| reduce::arg_extreme(&x, S::INDEX, false))
    }

    /// `eˣ / Σ eˣ` along axis `I`. It does not overflow, and an element of −∞ gives 0.
    pub fn softmax<const I: isize>(self) -> Self
    where
        S: HasAxis<I>,
        E: Float,
    {
        self.apply(|x| Ok(x.softmax(S::INDEX, false)))
    }

    /// `x − ln Σ eˣ` along axis `I`. It does not overflow.
    pub fn log_softmax<const I: isize>(self) -> Self
    where
        S: HasAxis<I>,
        E: Float,
    {
        self.apply(|x| Ok(x.softmax(S::INDEX, true)))
    }
}
