//! The rules by which shapes combine, each with the message that a mistake gets.
//!
//! `build/ranks.rs` writes the impls for each rank.

use super::axis::Calculated;
use super::{Axis, Const, Dim, Extent, One, Shape, Times, sealed::Sealed};

/// A shape with an axis number `I`; negative numbers count from the end.
#[diagnostic::on_unimplemented(
    message = "axis {I} is out of range for shape `{Self}`",
    label = "no such axis"
)]
pub trait HasAxis<const I: isize>: Shape {
    /// The axis's position, counted from 0.
    const INDEX: usize;
    /// The axis itself.
    type At: Axis;
    /// The axes before it.
    type Before: Shape;
    /// The axes after it.
    type After: Shape;
    /// The shape without it.
    type Without: Shape;
    /// The shape with `N` in its place.
    type With<N: Axis>: Shape;
}

/// Axis `I` of `S`.
pub type At<S, const I: isize> = <S as HasAxis<I>>::At;
/// `S` with `N` in place of axis `I`.
pub type With<S, const I: isize, N> = <S as HasAxis<I>>::With<N>;

/// A shape that can take a new axis, which then has the number `I`.
#[diagnostic::on_unimplemented(
    message = "cannot insert an axis at {I} in shape `{Self}`",
    label = "no such position, or the rank would pass 8"
)]
pub trait HasGap<const I: isize>: Shape {
    /// The new axis's position, counted from 0.
    const INDEX: usize;
    /// The shape with `N` inserted.
    type Insert<N: Axis>: Shape;
}

/// A shape of rank 1 or more, seen as its leading axes and its last one. Code that is generic
/// over the rank can replace the last axis, put it back, and have `Self` again.
#[diagnostic::on_unimplemented(message = "shape `{Self}` has no last axis")]
pub trait Split: Shape {
    /// The last axis.
    type Last: Axis;
    /// The axes before it.
    type Lead: Lead<Then<<Self as Split>::Last> = Self>;
}

/// A shape of rank 7 or less, to which an axis can be appended.
#[diagnostic::on_unimplemented(message = "shape `{Self}` has no room for another axis")]
pub trait Lead: Shape {
    /// The shape with `N` at its end.
    type Then<N: Axis>: Split<Lead = Self, Last = N>;
}

/// `S` with `N` as its last axis.
pub type WithLast<S, N> = <<S as Split>::Lead as Lead>::Then<N>;

/// Two axes that pair up in a broadcast.
pub trait Meet<R> {
    type Output: Axis;
}

/// Two axes that may have the same size. What the types leave open is compared later.
pub trait Same<R> {}

/// Relates two different kinds of axis, in both orders. The first kind says more, so it wins.
macro_rules! comparable {
    ($([$($generics:tt)*] $Strong:ty, $Weak:ty;)*) => {$(
        impl<$($generics)*> Same<$Weak> for $Strong {}
        impl<$($generics)*> Same<$Strong> for $Weak {}
        impl<$($generics)*> Meet<$Weak> for $Strong {
            type Output = $Strong;
        }
        impl<$($generics)*> Meet<$Strong> for $Weak {
            type Output = $Strong;
        }
    )*};
}

comparable! {
    [const N: usize] Const<N>, usize;
    [A: Calculated] A, usize;
    [A: Calculated, const N: usize] Const<N>, A;
}

impl<A: Axis> Same<A> for A {}
impl Same<One> for Const<1> {}
impl Same<Const<1>> for One {}
impl Same<One> for usize {}
impl Same<usize> for One {}

impl<A: Axis> Meet<A> for A {
    type Output = A;
}
impl<A: Dim> Meet<One> for A {
    type Output = A;
}
impl<A: Dim> Meet<A> for One {
    type Output = A;
}

/// Two shapes that combine elementwise. They align from the right, and only [`One`] stretches.
#[diagnostic::on_unimplemented(
    message = "shapes `{Self}` and `{R}` do not broadcast",
    label = "aligned from the right, axes must be equal or `One`, which `unsqueeze` makes"
)]
pub trait Broadcast<R>: Sealed {
    /// The shape of the result.
    type Output: Shape;
}

/// The shape that `S` and `R` broadcast to.
pub type Broadcasted<S, R> = <S as Broadcast<R>>::Output;

/// Two shapes whose ranks and batch axes allow a matrix product.
#[diagnostic::on_unimplemented(
    message = "cannot matmul shapes `{Self}` and `{R}`",
    label = "one is a scalar, or the batch axes differ"
)]
pub trait MatMul<R>: Sealed {
    /// The axis that is summed over, on the left.
    type Left: Axis;
    /// The axis that is summed over, on the right.
    type Right: Axis;
    /// The shape of the product.
    type Output: Shape;
}

/// The axes of `Self`, then those of `R`.
#[diagnostic::on_unimplemented(message = "shapes `{Self}` and `{R}` have over 8 axes together")]
pub trait Join<R>: Sealed {
    /// The joined shape.
    type Output: Shape;
}

/// A shape whose axes from `I` on can be merged into one.
#[diagnostic::on_unimplemented(
    message = "cannot flatten shape `{Self}` from axis {I}",
    label = "no such axis, or one of those to merge is not an `Extent`"
)]
pub trait Flattens<const I: isize>: HasAxis<I> {
    /// The shape with the merged axis at its end.
    type Output: Shape;
}

/// Two shapes that are [`Same`] on every axis.
pub trait Alike<R> {}

/// With only one impl for its rank, rustc would infer that rank for `R` and report a clash of
/// tuples, in place of [`SameShape`]'s message. No shape is this type.
#[diagnostic::do_not_recommend]
impl<S> Alike<std::convert::Infallible> for S {}

// Each trait below has one hidden blanket impl, so rustc prints its message and suggests nothing.

/// The two axes that a matrix product sums over.
#[diagnostic::on_unimplemented(
    message = "matmul inner sizes differ: `{Self}` on the left, `{R}` on the right",
    label = "inner sizes must be equal"
)]
pub trait Inner<R>: Sealed {}
#[diagnostic::do_not_recommend]
impl<A: Sealed + Same<R>, R> Inner<R> for A {}

/// An axis that a layer of input size `I` accepts.
#[diagnostic::on_unimplemented(
    message = "a layer that takes `{I}` inputs is given `{Self}`",
    label = "size mismatch"
)]
pub trait Feeds<I>: Axis {}
#[diagnostic::do_not_recommend]
impl<A: Axis + Same<I>, I> Feeds<I> for A {}

/// Two shapes with the same sizes, where nothing stretches.
#[diagnostic::on_unimplemented(
    message = "shapes `{Self}` and `{R}` differ",
    label = "size mismatch"
)]
pub trait SameShape<R>: Sealed {}
#[diagnostic::do_not_recommend]
impl<S: Sealed + Alike<R>, R> SameShape<R> for S {}

/// A shape that broadcasts to exactly `R`.
#[diagnostic::on_unimplemented(
    message = "shape `{Self}` does not broadcast to `{R}`",
    label = "aligned from the right, axes must be equal or `One`"
)]
pub trait Expands<R>: Sealed {}
#[diagnostic::do_not_recommend]
impl<S: Sealed, R: Broadcast<S, Output: Alike<R>>> Expands<R> for S {}

/// An axis that may have size 1.
#[diagnostic::on_unimplemented(message = "an axis of size 1 is needed, but it is `{Self}`")]
pub trait Unit: Sealed {}
#[diagnostic::do_not_recommend]
impl<A: Sealed + Same<One>> Unit for A {}

/// The shape of a single number.
#[diagnostic::on_unimplemented(
    message = "a scalar is needed, but the shape is `{Self}`",
    label = "reduce it first, with `.sum()` or `.mean()`"
)]
pub trait IsScalar: Sealed {}
#[diagnostic::do_not_recommend]
impl IsScalar for () {}

include!(concat!(env!("OUT_DIR"), "/ranks.rs"));
