//! The methods for the table of pointwise ops, and casts.

use super::{Device, Tape, Tensor};
use crate::element::{Element, Float, Number};
use crate::kernel::Unary;
use crate::kernel::pointwise::with_pointwise_ops;
use crate::shape::Shape;

macro_rules! methods {
    ($($(#[$doc:meta])* fn $method:ident($($parameter:ident),*) for $Bound:ident as $Name:ident $body:tt)*) => {
        impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self $(, $parameter: impl Element<Kind = E::Kind>)*) -> Self
            where
                E: $Bound,
            {
                self.apply(|x| Ok(x.unary(Unary::$Name, &[$($parameter.into()),*])))
            }
        )*}
    };
}
with_pointwise_ops!(methods);

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// `x` to an integer power. `x⁰` is 1, with slope 0, for every `x`.
    #[track_caller]
    pub fn powi(self, exponent: i32) -> Self
    where
        E: Float,
    {
        self.apply(|x| Ok(x.powi(exponent)))
    }

    /// Replaces each NaN by `nan`, and each infinity by the nearest finite number. Those elements
    /// get no gradient.
    #[track_caller]
    pub fn nan_to_num(self, nan: impl Float) -> Self
    where
        E: Float,
    {
        self.apply(|x| Ok(x.nan_to_num(nan.into())))
    }

    /// Converts each element by the rules of [`Element::to`]. The gradient passes between float
    /// types; any other result is a constant.
    // By reference, so that `Convert::cast` never wins method lookup on a `&Tensor`.
    #[track_caller]
    pub fn cast<F: Element>(&self) -> Tensor<S, F, D, T> {
        self.clone().apply(|x| Ok(x.cast(F::DTYPE)))
    }
}
