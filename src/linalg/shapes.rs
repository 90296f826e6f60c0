//! The shapes of batches of matrices, and the messages that a mistake gets.

use crate::shape::relations::Same;
use crate::shape::{Axis, MatMul, Minus, Shape};

/// A shape of rank 2 or more, seen as a batch of matrices.
#[diagnostic::on_unimplemented(
    message = "a matrix is needed, but the shape is `{Self}`",
    label = "it has fewer than two axes"
)]
pub trait Matrices: Shape {
    /// The axes before the last two.
    type Batch: Shape;
    /// The last axis but one.
    type Rows: Axis;
    /// The last axis.
    type Columns: Axis;
    /// The same batch, of vectors.
    type Vectors<N: Axis>: Shape;
    /// The same batch, of other matrices.
    type With<M: Axis, N: Axis>: Shape;
}

macro_rules! ranks {
    ($(($($B:ident)*))*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($B: Axis,)* R: Axis, C: Axis> Matrices for ($($B,)* R, C) {
            type Batch = ($($B,)*);
            type Rows = R;
            type Columns = C;
            type Vectors<N: Axis> = ($($B,)* N,);
            type With<M: Axis, N: Axis> = ($($B,)* M, N);
        }
    )*};
}
ranks!(()(B0)(B0 B1)(B0 B1 B2)(B0 B1 B2 B3)(B0 B1 B2 B3 B4)(B0 B1 B2 B3 B4 B5));

/// The rows of a matrix that may have as many columns `C`.
#[diagnostic::on_unimplemented(
    message = "a square matrix is needed, but it has `{Self}` rows and `{C}` columns",
    label = "not square"
)]
pub trait Square<C>: Axis {}
#[diagnostic::do_not_recommend]
impl<R: Axis + Same<C>, C> Square<C> for R {}

/// The rows of a matrix whose right-hand side has the rows `R`.
#[diagnostic::on_unimplemented(
    message = "the matrix has `{Self}` rows, but the right-hand side has `{R}`",
    label = "size mismatch"
)]
pub trait SameRows<R>: Axis {}
#[diagnostic::do_not_recommend]
impl<A: Axis + Same<R>, R> SameRows<R> for A {}

/// Matrices that can stand before the right-hand side `B`: a vector, or matrices whose batch
/// broadcasts with theirs.
#[diagnostic::on_unimplemented(
    message = "cannot solve with shape `{Self}` for the right-hand side `{B}`",
    label = "the first is no matrix, the second is a scalar, or the batch axes differ"
)]
pub trait Solves<B>: Matrices {
    /// The rows of `B`.
    type Given: Axis;
    /// The shape of the solution.
    type Solution: Shape;
}

type Transposed<S> = <S as Matrices>::With<<S as Matrices>::Columns, <S as Matrices>::Rows>;

#[diagnostic::do_not_recommend]
impl<S: Matrices, B> Solves<B> for S
where
    Transposed<S>: MatMul<B>,
{
    type Given = <Transposed<S> as MatMul<B>>::Right;
    type Solution = <Transposed<S> as MatMul<B>>::Output;
}

/// The shorter side of the matrices `S`.
pub type Shorter<S> =
    Minus<<S as Matrices>::Rows, Minus<<S as Matrices>::Rows, <S as Matrices>::Columns>>;
