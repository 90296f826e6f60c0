//! The special functions.

use super::operand::check_broadcast;
use super::{Device, Merge, Merged, Tape, Tensor, TensorOrNumber};
use crate::element::{Element, Float};
use crate::ops::special::{self, with_special_functions};
use crate::shape::{Broadcast, Broadcasted, Shape};

macro_rules! unary {
    ($($(#[$doc:meta])* $method:ident;)*) => {
        impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self) -> Self
            where
                E: Float,
            {
                self.apply(|x| Ok(x.$method()))
            }
        )*}
    };
}
with_special_functions!(unary);

macro_rules! binary {
    ($($(#[$doc:meta])* $method:ident($other:ident);)*) => {
        impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method<Y: TensorOrNumber<E, D>>(
                self,
                $other: Y,
            ) -> Tensor<Broadcasted<S, Y::Shape>, E, D, Merged<T, Y::Tape>>
            where
                S: Broadcast<Y::Shape>,
                E: Float,
                T: Merge<Y::Tape>,
            {
                self.apply(|own| {
                    let other = $other.erase().beside(&own);
                    check_broadcast::<S, Y::Shape>(stringify!($method), &own, &other)?;
                    special::$method(own, other)
                })
            }
        )*}
    };
}

binary! {
    /// The angle from −π to π of the point `(x, self)`. The sign of a zero counts, as in
    /// [`f64::atan2`]. At the origin neither operand gets a gradient.
    atan2(x);
    /// `ln(e^self + e^other)`. It does not overflow. Of two −∞ it is −∞, and neither gets a gradient.
    logaddexp(other);
}

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// `self + weight · (end − self)`, which is exactly `end` at a weight of 1. All three broadcast.
    #[track_caller]
    pub fn lerp<Y: TensorOrNumber<E, D>, W: TensorOrNumber<E, D>>(
        self,
        end: Y,
        weight: W,
    ) -> Tensor<
        Broadcasted<Broadcasted<S, Y::Shape>, W::Shape>,
        E,
        D,
        Merged<Merged<T, Y::Tape>, W::Tape>,
    >
    where
        S: Broadcast<Y::Shape, Output: Broadcast<W::Shape>>,
        E: Float,
        T: Merge<Y::Tape, Output: Merge<W::Tape>>,
    {
        self.apply(|start| {
            let (end, weight) = (end.erase().beside(&start), weight.erase().beside(&start));
            check_broadcast::<S, Y::Shape>("lerp", &start, &end)?;
            check_broadcast::<S, W::Shape>("lerp", &start, &weight)?;
            check_broadcast::<Y::Shape, W::Shape>("lerp", &end, &weight)?;
            special::lerp(start, end, weight)
        })
    }
}
