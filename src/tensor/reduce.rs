//! Reductions: over everything, over one axis, or over one axis that stays as [`One`].

use super::{Device, Tape, Tensor};
use crate::element::{BoolKind, Element, Float, Number};
use crate::ops::{logic, reduce, scan};
use crate::shape::{Axes, HasAxis, One, Shape, With};

macro_rules! reductions {
    ($($(#[$doc:meta])* $all:ident $axis:ident $keep:ident($($setting:ident),*) for $Bound:path, in $family:ident;)*) => {
        impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $all(self $(, $setting: usize)*) -> Tensor<(), E, D, T>
            where
                E: $Bound,
            {
                let axes = Axes::all(S::SIZES.len());
                self.apply(|x| Ok($family::$all(x, axes $(, $setting)*)?.squeeze(axes)))
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along axis `I`, which goes.")]
            #[track_caller]
            pub fn $axis<const I: isize>(self $(, $setting: usize)*) -> Tensor<S::Without, E, D, T>
            where
                S: HasAxis<I>,
                E: $Bound,
            {
                let axes = Axes::one(S::INDEX);
                self.apply(|x| Ok($family::$all(x, axes $(, $setting)*)?.squeeze(axes)))
            }

            #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") along axis `I`, which becomes [`One`] and so broadcasts back.")]
            #[track_caller]
            pub fn $keep<const I: isize>(self $(, $setting: usize)*) -> Tensor<With<S, I, One>, E, D, T>
            where
                S: HasAxis<I>,
                E: $Bound,
            {
                self.apply(|x| $family::$all(x, Axes::one(S::INDEX) $(, $setting)*))
            }
        )*}
    };
}

reductions! {
    /// The sum. It is taken in blocks, so it stays accurate at any length. An empty sum is 0.
    sum sum_axis sum_keep() for Number, in reduce;
    /// The mean. An empty mean is NaN.
    mean mean_axis mean_keep() for Float, in reduce;
    /// The largest element. NaN wins, and ties share the gradient. Panics if there is none.
    max max_axis max_keep() for Number, in reduce;
    /// The smallest element. NaN wins, and ties share the gradient. Panics if there is none.
    min min_axis min_keep() for Number, in reduce;
    /// The product. Its gradient is exact at zeros. An empty product is 1.
    prod prod_axis prod_keep() for Number, in reduce;
    /// `ln Σ eˣ`. It does not overflow. Of no elements it is −∞.
    logsumexp logsumexp_axis logsumexp_keep() for Float, in reduce;
    /// The variance `Σ (x − mean)² / (n − correction)`. A `correction` of 0 gives that of these
    /// elements, and 1 the unbiased estimate from a sample.
    var var_axis var_keep(correction) for Float, in reduce;
    /// The square root of [`var`](Self::var). Where it is 0, so is its gradient.
    std std_axis std_keep(correction) for Float, in reduce;
    /// The Euclidean length, `√Σx²`. Where it is 0, so is its gradient.
    norm norm_axis norm_keep() for Float, in reduce;
    /// Whether every element is true. It is true of no elements.
    all all_axis all_keep() for Element<Kind = BoolKind>, in logic;
    /// Whether some element is true.
    any any_axis any_keep() for Element<Kind = BoolKind>, in logic;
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

    /// The running sum along axis `I`: `y[i] = x[0] + .. + x[i]`.
    #[track_caller]
    pub fn cumsum<const I: isize>(self) -> Self
    where
        S: HasAxis<I>,
        E: Number,
    {
        self.apply(|x| Ok(x.cumsum(S::INDEX)))
    }

    /// The return at each step of these rewards, along axis `I`: `y[i] = x[i] + gamma · y[i + 1]`.
    /// Panics unless `gamma` is from 0 to 1.
    #[track_caller]
    pub fn discounted_sum<const I: isize>(self, gamma: f64) -> Self
    where
        S: HasAxis<I>,
        E: Float,
    {
        self.apply(|x| scan::discounted_sum(x, S::INDEX, gamma))
    }

    /// `eˣ / Σ eˣ` along axis `I`. It does not overflow, and an element of −∞ gives 0.
    #[track_caller]
    pub fn softmax<const I: isize>(self) -> Self
    where
        S: HasAxis<I>,
        E: Float,
    {
        self.apply(|x| Ok(x.softmax(S::INDEX, false)))
    }

    /// `x − ln Σ eˣ` along axis `I`. It does not overflow.
    #[track_caller]
    pub fn log_softmax<const I: isize>(self) -> Self
    where
        S: HasAxis<I>,
        E: Float,
    {
        self.apply(|x| Ok(x.softmax(S::INDEX, true)))
    }
}
