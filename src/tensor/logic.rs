//! Comparisons, boolean logic, and choosing elements by a mask.

use super::operand::{Erased, check_broadcast};
use super::{Device, IntoTensor, Merge, Merged, Tape, Tensor, TensorOrNumber};
use crate::element::{Element, Float};
use crate::ops::arithmetic;
use crate::ops::logic::{self, Comparison, Logic};
use crate::shape::{Broadcast, Broadcasted, Expands, Shape};
use crate::user_line::note_caller;
use std::ops::{BitAnd, BitOr, BitXor, Not};

macro_rules! comparisons {
    ($($(#[$doc:meta])* $method:ident $Comparison:ident;)*) => {
        impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method<Y: TensorOrNumber<E, D>>(
                &self,
                other: Y,
            ) -> Tensor<Broadcasted<S, Y::Shape>, bool, D>
            where
                S: Broadcast<Y::Shape>,
            {
                let _line = note_caller();
                let op = Comparison::$Comparison;
                let x = &self.var;
                let truth = match other.erase() {
                    Erased::Number(number) => Ok(logic::compare_scalar(op, x, number)),
                    Erased::Tensor(y) => check_broadcast::<S, Y::Shape>(stringify!($method), x, &y)
                        .and_then(|()| logic::compare(op, x, &y)),
                };
                Tensor::wrap(truth, self.device.clone())
            }
        )*}
    };
}

comparisons! {
    /// `self == other` elementwise, as a constant. NaN equals nothing.
    ///
    /// In every comparison a plain float is first rounded to `E`, so a tensor made from 0.1 equals
    /// 0.1. A plain integer keeps its value, so every `u8` is less than 300.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let x = Cpu::default().tensor([1, 2, 3]);
    /// assert_eq!((x.eq(1) | x.gt(2)).array(), [true, false, true]);
    /// ```
    eq Equal;
    /// `self != other` elementwise, as a constant.
    ne NotEqual;
    /// `self < other` elementwise, as a constant.
    lt Less;
    /// `self <= other` elementwise, as a constant.
    le LessOrEqual;
    /// `self > other` elementwise, as a constant.
    gt Greater;
    /// `self >= other` elementwise, as a constant.
    ge GreaterOrEqual;
}

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// Which elements are NaN, as a constant.
    #[track_caller]
    pub fn is_nan(&self) -> Tensor<S, bool, D>
    where
        E: Float,
    {
        let _line = note_caller();
        Tensor::wrap(Ok(self.var.is_nan()), self.device.clone())
    }

    /// Which elements are neither NaN nor infinite, as a constant.
    #[track_caller]
    pub fn is_finite(&self) -> Tensor<S, bool, D>
    where
        E: Float,
    {
        let _line = note_caller();
        Tensor::wrap(Ok(self.var.is_finite()), self.device.clone())
    }

    /// Puts `value` where `mask` is true. The mask broadcasts to this shape, and the elements that
    /// it covers get no gradient.
    #[track_caller]
    pub fn mask_fill<Y: IntoTensor<Element = bool, Device = D>>(
        self,
        mask: Y,
        value: impl Element<Kind = E::Kind>,
    ) -> Self
    where
        Y::Shape: Expands<S>,
    {
        let mask = mask.into_tensor().var;
        self.apply(|x| {
            check_broadcast::<S, Y::Shape>("mask_fill", &x, &mask)?;
            arithmetic::mask_fill(x, &mask, value.into())
        })
    }
}

impl<S: Shape, D: Device, T: Tape> Tensor<S, bool, D, T> {
    /// `then` where this mask is true, and `otherwise` elsewhere: NumPy's `where`. All three
    /// broadcast, and each element's gradient goes to the side that was chosen.
    ///
    /// The other side gets a gradient of 0, which does not cancel a slope that is NaN or infinite:
    /// `x.gt(0.0).choose(x.sqrt(), 0.0)` has a NaN gradient wherever `x` is 0 or less. So make that
    /// side's input harmless first, as the second example does.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let x = Cpu::default().tensor([-1.0f32, 2.0]);
    /// assert_eq!(x.gt(0.0).choose(&x * 10.0, &x).array(), [-1.0, 20.0]);
    ///
    /// let x = Cpu::default().tensor([-1.0f32, 4.0]);
    /// let harmless = x.gt(0.0).choose(x.trace(), 1.0);
    /// let root = x.gt(0.0).choose(harmless.sqrt(), 0.0);
    /// assert_eq!(root.sum().backward().get(&x).array(), [0.0, 0.25]);
    /// ```
    #[track_caller]
    pub fn choose<X: IntoTensor<Device = D>, Y: TensorOrNumber<X::Element, D>>(
        &self,
        then: X,
        otherwise: Y,
    ) -> Tensor<
        Broadcasted<Broadcasted<X::Shape, Y::Shape>, S>,
        X::Element,
        D,
        Merged<X::Tape, Y::Tape>,
    >
    where
        X::Shape: Broadcast<Y::Shape, Output: Broadcast<S>>,
        X::Tape: Merge<Y::Tape>,
    {
        let mask = self.var.detach();
        then.into_tensor().apply(|then| {
            let otherwise = match otherwise.erase() {
                Erased::Tensor(otherwise) => otherwise,
                Erased::Number(number) => then.scalar_like(number),
            };
            check_broadcast::<X::Shape, Y::Shape>("choose", &then, &otherwise)?;
            check_broadcast::<S, X::Shape>("choose", &mask, &then)?;
            check_broadcast::<S, Y::Shape>("choose", &mask, &otherwise)?;
            arithmetic::select(mask, then, otherwise)
        })
    }
}

macro_rules! operators {
    ($This:ty: $($Op:ident $method:ident $Logic:ident),*) => {
        $(impl<S, D, T, Y> $Op<Y> for $This
        where
            S: Shape + Broadcast<Y::Shape>,
            D: Device,
            T: Tape,
            Y: IntoTensor<Element = bool, Device = D>,
        {
            type Output = Tensor<Broadcasted<S, Y::Shape>, bool, D>;

            #[track_caller]
            fn $method(self, other: Y) -> Self::Output {
                let _line = note_caller();
                let other = other.into_tensor();
                let x = &self.var;
                let y = &other.var;
                let checked = check_broadcast::<S, Y::Shape>(stringify!($method), x, y);
                Tensor::wrap(checked.and_then(|()| logic::logic(Logic::$Logic, x, y)), other.device)
            }
        })*

        impl<S: Shape, D: Device, T: Tape> Not for $This {
            type Output = Tensor<S, bool, D>;

            #[track_caller]
            fn not(self) -> Self::Output {
                let _line = note_caller();
                Tensor::wrap(Ok(self.var.is_zero()), self.device.clone())
            }
        }
    };
}
operators!(Tensor<S, bool, D, T>: BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);
operators!(&Tensor<S, bool, D, T>: BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);
