//! Tuples of axes are shapes.

use super::relations::Alike;
use super::{Axis, Broadcast, Const, Dims, One, StaticAxis, sealed::Sealed};
use std::{array, fmt::Debug};

/// A tuple of up to eight axes. The supertraits are the laws that generic code relies on.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a shape",
    label = "expected a tuple of up to 8 axes, each `Const<N>` or `usize`"
)]
pub trait Shape:
    Sealed
    + Copy
    + Debug
    + Send
    + Sync
    + 'static
    + Broadcast<Self, Output = Self>
    + Broadcast<(), Output = Self>
    + Alike<Self>
{
    /// The size of each axis, where the type fixes it. Its length is the rank.
    const SIZES: &'static [Option<usize>];
    #[doc(hidden)]
    const STRETCHES: &'static [bool];

    #[doc(hidden)]
    fn to_dims(&self) -> Dims;
    #[doc(hidden)]
    fn from_dims(dims: &[usize]) -> Self;
}

/// A shape whose type fixes every size.
#[diagnostic::on_unimplemented(
    message = "the shape `{Self}` is not known at compile time",
    note = "give run-time sizes to the twin function whose name ends in `_shaped`"
)]
pub trait StaticShape: Shape + Default {}

/// A shape that a nested Rust array can have.
#[diagnostic::on_unimplemented(
    message = "no Rust array has the shape `{Self}`",
    label = "use `to_vec`"
)]
pub trait ArrayShape: StaticShape {
    /// `[[E; N]; M]` for `Rank2<M, N>`, and so on.
    type Array<E: Copy + Debug + PartialEq>: Copy + Debug + PartialEq;

    #[doc(hidden)]
    fn nest<E: Copy + Debug + PartialEq>(next: &mut impl FnMut() -> E) -> Self::Array<E>;
}

/// One level of a nested array.
pub trait ArrayAxis: StaticAxis {
    type Array<T: Copy + Debug + PartialEq>: Copy + Debug + PartialEq;
    fn fill<T: Copy + Debug + PartialEq>(next: impl FnMut() -> T) -> Self::Array<T>;
}

impl<const N: usize> ArrayAxis for Const<N> {
    type Array<T: Copy + Debug + PartialEq> = [T; N];
    fn fill<T: Copy + Debug + PartialEq>(mut next: impl FnMut() -> T) -> [T; N] {
        array::from_fn(|_| next())
    }
}

impl ArrayAxis for One {
    type Array<T: Copy + Debug + PartialEq> = [T; 1];
    fn fill<T: Copy + Debug + PartialEq>(mut next: impl FnMut() -> T) -> [T; 1] {
        [next()]
    }
}

macro_rules! nested {
    (type $E:ty;) => { $E };
    (type $E:ty; $A:ident $($rest:ident)*) => { $A::Array<nested!(type $E; $($rest)*)> };
    (value $next:ident;) => { $next() };
    (value $next:ident; $A:ident $($rest:ident)*) => { $A::fill(|| nested!(value $next; $($rest)*)) };
}

macro_rules! shapes {
    ($($Rank:ident $rank:literal: $($A:ident $index:tt)*;)*) => {$(
        #[doc = concat!("The static shape of rank ", $rank, ".")]
        pub type $Rank<$(const $A: usize),*> = ($(Const<$A>,)*);

        impl<$($A: Axis),*> Sealed for ($($A,)*) {}

        #[diagnostic::do_not_recommend]
        impl<$($A: Axis),*> Shape for ($($A,)*) {
            const SIZES: &'static [Option<usize>] = &[$($A::SIZE),*];
            const STRETCHES: &'static [bool] = &[$($A::STRETCHES),*];

            fn to_dims(&self) -> Dims {
                Dims::new(&[$(self.$index.size()),*])
            }

            #[allow(clippy::unused_unit)]
            fn from_dims(_dims: &[usize]) -> Self {
                ($($A::from_size(_dims[$index]),)*)
            }
        }

        #[diagnostic::do_not_recommend]
        impl<$($A: StaticAxis),*> StaticShape for ($($A,)*) {}

        #[diagnostic::do_not_recommend]
        impl<$($A: ArrayAxis),*> ArrayShape for ($($A,)*) {
            type Array<E: Copy + Debug + PartialEq> = nested!(type E; $($A)*);

            fn nest<E: Copy + Debug + PartialEq>(next: &mut impl FnMut() -> E) -> Self::Array<E> {
                nested!(value next; $($A)*)
            }
        }
    )*};
}

shapes! {
    Rank0 0: ;
    Rank1 1: M 0;
    Rank2 2: M 0 N 1;
    Rank3 3: M 0 N 1 O 2;
    Rank4 4: M 0 N 1 O 2 P 3;
    Rank5 5: M 0 N 1 O 2 P 3 Q 4;
    Rank6 6: M 0 N 1 O 2 P 3 Q 4 R 5;
    Rank7 7: M 0 N 1 O 2 P 3 Q 4 R 5 S 6;
    Rank8 8: M 0 N 1 O 2 P 3 Q 4 R 5 S 6 T 7;
}
