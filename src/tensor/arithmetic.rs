//! The operators, on tensors and plain numbers, owned or borrowed.

use super::operand::{Erased, check_broadcast};
use super::{Device, IntoTensor, Merge, Merged, Tape, Tensor, TensorOrNumber};
use crate::element::{Element, Float, Number};
use crate::kernel::Binary;
use crate::ops::arithmetic;
use crate::shape::{Broadcast, Broadcasted, Expands, Shape};
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};
use std::ops::{AddAssign, DivAssign, MulAssign, RemAssign, SubAssign};

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// `self op other`, with broadcasting.
    #[track_caller]
    pub(crate) fn binary<Y: TensorOrNumber<E, D>, R: Shape, U: Tape>(
        self,
        op: Binary,
        other: Y,
    ) -> Tensor<R, E, D, U> {
        self.apply(|x| match other.erase() {
            Erased::Number(number) => arithmetic::binary_scalar(op, x, number),
            Erased::Tensor(y) => {
                check_broadcast::<S, Y::Shape>(arithmetic::name(op), &x, &y)?;
                arithmetic::binary(op, x, y)
            }
        })
    }
}

macro_rules! methods {
    ($($(#[$doc:meta])* $method:ident $Op:ident for $Bound:ident;)*) => {
        impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method<Y: TensorOrNumber<E, D>>(
                self,
                other: Y,
            ) -> Tensor<Broadcasted<S, Y::Shape>, E, D, Merged<T, Y::Tape>>
            where
                S: Broadcast<Y::Shape>,
                E: $Bound,
                T: Merge<Y::Tape>,
            {
                self.binary(Binary::$Op, other)
            }
        )*}
    };
}

methods! {
    /// Each element to the power of `other`'s. Where the base is 0, the exponent gets no gradient.
    pow Pow for Float;
    /// The larger of each pair. NaN wins, and a tie shares the gradient.
    maximum Maximum for Number;
    /// The smaller of each pair. NaN wins, and a tie shares the gradient.
    minimum Minimum for Number;
}

macro_rules! operator {
    ($Op:ident $method:ident: $This:ty) => {
        // With one impl for all operands, a mistake gets the message of the bound that it breaks.
        impl<S, E: Number, D: Device, T, Y: TensorOrNumber<E, D>> $Op<Y> for $This
        where
            S: Shape + Broadcast<Y::Shape>,
            T: Tape + Merge<Y::Tape>,
        {
            type Output = Tensor<Broadcasted<S, Y::Shape>, E, D, Merged<T, Y::Tape>>;

            #[track_caller]
            fn $method(self, other: Y) -> Self::Output {
                self.into_tensor().binary(Binary::$Op, other)
            }
        }

        // Only `f64` stands on the left, so that a literal there needs no suffix.
        impl<S: Shape, E: Float, D: Device, T: Tape> $Op<$This> for f64 {
            type Output = Tensor<S, E, D, T>;

            #[track_caller]
            fn $method(self, x: $This) -> Self::Output {
                x.into_tensor().apply(|x| arithmetic::scalar_binary(Binary::$Op, self.into(), x))
            }
        }
    };
}

macro_rules! operators {
    ($($Op:ident $method:ident $Assign:ident $assign:ident;)*) => {$(
        operator!($Op $method: Tensor<S, E, D, T>);
        operator!($Op $method: &Tensor<S, E, D, T>);

        /// Short for `x = x op y`, so `x` gets a new id. To change a parameter, use `assign`.
        impl<S: Shape, E: Number, D: Device, T, Y> $Assign<Y> for Tensor<S, E, D, T>
        where
            T: Tape + Merge<Y::Tape, Output = T>,
            Y: TensorOrNumber<E, D, Shape: Expands<S>>,
        {
            #[track_caller]
            fn $assign(&mut self, other: Y) {
                *self = self.clone().binary(Binary::$Op, other);
            }
        }
    )*};
}

operators! {
    Add add AddAssign add_assign;
    Sub sub SubAssign sub_assign;
    Mul mul MulAssign mul_assign;
    Div div DivAssign div_assign;
    Rem rem RemAssign rem_assign;
}

impl<S: Shape, E: Number, D: Device, T: Tape> Neg for Tensor<S, E, D, T> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.apply(|x| Ok(-x))
    }
}

impl<S: Shape, E: Number, D: Device, T: Tape> Neg for &Tensor<S, E, D, T> {
    type Output = Tensor<S, E, D, T>;

    #[track_caller]
    fn neg(self) -> Self::Output {
        -self.clone()
    }
}
