//! Diagonals, and the products, lengths, angles and distances of vectors.

use super::operand::{check_batches, check_broadcast};
use super::{Device, IntoTensor, Merge, Merged, Tape, Tensor};
use crate::element::{Element, Float, Number};
use crate::ops::{diagonal, geometry};
use crate::shape::{At, Axis, Broadcast, Broadcasted, Const, HasAxis, Join, Lead, SameShape};
use crate::shape::{Shape, Split, With, assertions};

/// The axes before a matrix's two.
type Batch<S> = <S as HasAxis<-2>>::Before;
/// `S` with the axis `A` in place of its last two.
type Diagonal<S, A> = <With<S, -2, A> as Split>::Lead;
/// The shape with an element for each row of `S` and each row of `R`.
type Pairs<S, R> = <Broadcasted<Batch<S>, Batch<R>> as Join<(At<S, -2>, At<R, -2>)>>::Output;

impl<N: Axis, E: Element, D: Device, T: Tape> Tensor<(N,), E, D, T> {
    /// The square matrix with this vector on its diagonal, and zeros elsewhere.
    #[track_caller]
    pub fn diag(self) -> Tensor<(N, N), E, D, T> {
        self.apply(diagonal::diag)
    }

    /// The matrix of each element of this vector times each of `other`.
    #[track_caller]
    pub fn outer<M: Axis, Y>(self, other: Y) -> Tensor<(N, M), E, D, Merged<T, Y::Tape>>
    where
        E: Number,
        Y: IntoTensor<Shape = (M,), Element = E, Device = D>,
        T: Merge<Y::Tape>,
    {
        self.apply(|x| geometry::outer(x, other.into_tensor().var))
    }
}

impl<M: Axis, N: Axis, E: Element, D: Device, T: Tape> Tensor<(M, N), E, D, T> {
    /// The [`diagonal`](Self::diagonal) of this square matrix.
    #[track_caller]
    pub fn diag(self) -> Tensor<(M,), E, D, T>
    where
        (M,): SameShape<(N,)>,
    {
        self.apply(diagonal::diagonal_of_square)
    }
}

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// The diagonal of each square matrix in the last two axes. For other matrices, use
    /// [`diagonal_at`](Self::diagonal_at).
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let x = Cpu::default().tensor([[1, 2], [3, 4]]);
    /// assert_eq!(x.clone().diagonal().diag().array(), [[1, 0], [0, 4]]);
    /// assert_eq!(x.diagonal_at(-1).to_vec(), [3]);
    /// ```
    #[track_caller]
    pub fn diagonal(self) -> Tensor<S::Lead, E, D, T>
    where
        S: Split + HasAxis<-2, After: SameShape<(At<S, -2>,)>>,
    {
        self.apply(diagonal::diagonal_of_square)
    }

    /// The elements of each matrix in the last two axes where `column - row = offset`. There are none
    /// if that misses the matrix.
    #[track_caller]
    pub fn diagonal_at(self, offset: isize) -> Tensor<Diagonal<S, usize>, E, D, T>
    where
        S: HasAxis<-2>,
        With<S, -2, usize>: Split,
    {
        self.apply(|x| diagonal::diagonal(x, offset))
    }

    /// For each vector along the last axis, the square matrix with that diagonal.
    #[track_caller]
    pub fn diag_embed(self) -> Tensor<<S as Lead>::Then<S::Last>, E, D, T>
    where
        S: Split + Lead,
    {
        self.apply(diagonal::diag_embed)
    }

    /// The cross product of vectors of 3, along the last axis. The other axes broadcast.
    #[track_caller]
    pub fn cross<Y>(self, other: Y) -> Tensor<Broadcasted<S, Y::Shape>, E, D, Merged<T, Y::Tape>>
    where
        S: Split + Broadcast<Y::Shape>,
        (S::Last,): SameShape<(Const<3>,)>,
        E: Number,
        Y: IntoTensor<Element = E, Device = D>,
        T: Merge<Y::Tape>,
    {
        let other = other.into_tensor().var;
        self.apply(|x| {
            check_broadcast::<S, Y::Shape>("cross", &x, &other)?;
            geometry::cross(x, other)
        })
    }

    /// Each vector along axis `I` divided by its length, or by 1e-12 if it is shorter. So zeros stay
    /// zeros.
    #[track_caller]
    pub fn normalize<const I: isize>(self) -> Self
    where
        S: HasAxis<I>,
        E: Float,
    {
        self.apply(|x| geometry::normalize(x, S::INDEX))
    }

    /// The cosine of the angle between vectors along the last axis, which goes. The other axes
    /// broadcast. A length counts as at least 1e-8, so a vector of zeros gives 0.
    #[track_caller]
    pub fn cosine_similarity<Y>(
        self,
        other: Y,
    ) -> Tensor<<Broadcasted<S, Y::Shape> as Split>::Lead, E, D, Merged<T, Y::Tape>>
    where
        S: Broadcast<Y::Shape, Output: Split>,
        E: Float,
        Y: IntoTensor<Element = E, Device = D>,
        T: Merge<Y::Tape>,
    {
        let other = other.into_tensor().var;
        self.apply(|x| {
            check_broadcast::<S, Y::Shape>("cosine_similarity", &x, &other)?;
            geometry::cosine_similarity(x, other)
        })
    }

    /// The Euclidean distance from each of these points `[.., m, d]` to each of `other`'s
    /// `[.., n, d]`, as `[.., m, n]`. The leading axes broadcast.
    ///
    /// The points are subtracted, so a short distance keeps its digits, and a point is exactly 0 from
    /// itself. There the gradient is 0. Memory does not grow with `m × n × d`, except for higher
    /// derivatives.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let points = Cpu::default().tensor([[1000.0f32, 0.0], [1003.0, 4.0]]);
    /// assert_eq!(points.clone().cdist(&points).array(), [[0.0, 5.0], [5.0, 0.0]]);
    /// ```
    #[track_caller]
    pub fn cdist<Y>(self, other: Y) -> Tensor<Pairs<S, Y::Shape>, E, D, Merged<T, Y::Tape>>
    where
        S: HasAxis<-2, After: SameShape<<Y::Shape as HasAxis<-2>>::After>>,
        Batch<S>: Broadcast<Batch<Y::Shape>, Output: Join<(At<S, -2>, At<Y::Shape, -2>)>>,
        E: Float,
        Y: IntoTensor<Shape: HasAxis<-2>, Element = E, Device = D>,
        T: Merge<Y::Tape>,
    {
        const { assertions::aligned::<S::After, <Y::Shape as HasAxis<-2>>::After>() };
        let other = other.into_tensor().var;
        self.apply(|x| {
            check_batches::<S, Y::Shape>("cdist", &x, &other)?;
            geometry::cdist(x, other)
        })
    }
}
