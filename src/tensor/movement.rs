//! Changes of shape.

use super::{Device, Merge, Merged, Tape, Tensor};
use crate::element::Element;
use crate::ops::movement;
use crate::shape::{At, Extent, HasAxis, Plus, SameShape, Shape, StaticShape, With, assertions};

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// The same elements, in row-major order, under the shape `R`.
    ///
    /// Static element counts are compared by `cargo build`, though not by `cargo check`.
    #[track_caller]
    pub fn reshape<R: StaticShape>(self) -> Tensor<R, E, D, T> {
        const {
            let message = "cannot reshape # elements into #";
            assertions::equal(message, assertions::count::<S>(), assertions::count::<R>());
        }
        self.reshape_shaped(R::default())
    }

    /// The same for a `shape` with run-time sizes. Panics if the element counts differ.
    #[track_caller]
    pub fn reshape_shaped<R: Shape>(self, shape: R) -> Tensor<R, E, D, T> {
        self.apply(|x| movement::reshape(x, &shape.to_dims()))
    }

    /// Swaps axes `I` and `J`. It is a view, and copies nothing.
    pub fn transpose<const I: isize, const J: isize>(
        self,
    ) -> Tensor<With<With<S, I, At<S, J>>, J, At<S, I>>, E, D, T>
    where
        S: HasAxis<I> + HasAxis<J>,
        With<S, I, At<S, J>>: HasAxis<J>,
    {
        self.apply(|x| Ok(x.transpose(<S as HasAxis<I>>::INDEX, <S as HasAxis<J>>::INDEX)))
    }
}

/// Gives tensors [`concat`](Self::concat). It is a trait so that the axis is the only generic
/// argument that a caller writes.
pub trait Concat<S: Shape, R: Shape, E, D, T: Merge<U>, U>: Sized {
    /// This tensor and then `other`, along axis `I`. The other axes must be equal.
    fn concat<const I: isize>(
        self,
        other: Tensor<R, E, D, U>,
    ) -> Tensor<With<S, I, Plus<At<S, I>, At<R, I>>>, E, D, Merged<T, U>>
    where
        S: HasAxis<I, At: Extent, Without: SameShape<<R as HasAxis<I>>::Without>>,
        R: HasAxis<I, At: Extent>;
}

impl<S: Shape, R: Shape, E: Element, D: Device, T: Tape + Merge<U>, U: Tape>
    Concat<S, R, E, D, T, U> for Tensor<S, E, D, T>
{
    #[track_caller]
    fn concat<const I: isize>(
        self,
        other: Tensor<R, E, D, U>,
    ) -> Tensor<With<S, I, Plus<At<S, I>, At<R, I>>>, E, D, Merged<T, U>>
    where
        S: HasAxis<I, At: Extent>,
        R: HasAxis<I, At: Extent>,
    {
        self.apply(|x| movement::concat(vec![x, other.var], S::INDEX))
    }
}
