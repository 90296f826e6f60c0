//! Joining tensors. These are traits so that the axis is the only generic argument to write.

use super::{Device, IntoTensor, Merge, Merged, Tape, Tensor, sealed::Sealed};
use crate::autodiff::Var;
use crate::element::Element;
use crate::error::Error;
use crate::ops::movement;
use crate::shape::{
    At, Const, Dim, Extent, HasAxis, HasGap, Plus, Repeats, SameShape, Shape, With,
};
use crate::user_line::note_caller;

/// Gives tensors [`concat`](Self::concat).
pub trait Concat<S: Shape, E, D, T: Merge<Y::Tape>, Y: IntoTensor>: Sealed + Sized {
    /// This tensor and then `other`, along axis `I`. The other axes must be equal.
    fn concat<const I: isize>(
        self,
        other: Y,
    ) -> Tensor<With<S, I, Plus<At<S, I>, At<Y::Shape, I>>>, E, D, Merged<T, Y::Tape>>
    where
        S: HasAxis<I, At: Extent, Without: SameShape<<Y::Shape as HasAxis<I>>::Without>>,
        Y::Shape: HasAxis<I, At: Extent>;
}

impl<S: Shape, E: Element, D: Device, T, Y> Concat<S, E, D, T, Y> for Tensor<S, E, D, T>
where
    T: Tape + Merge<Y::Tape>,
    Y: IntoTensor<Element = E, Device = D>,
{
    #[track_caller]
    fn concat<const I: isize>(
        self,
        other: Y,
    ) -> Tensor<With<S, I, Plus<At<S, I>, At<Y::Shape, I>>>, E, D, Merged<T, Y::Tape>>
    where
        S: HasAxis<I, At: Extent>,
        Y::Shape: HasAxis<I, At: Extent>,
    {
        self.apply(|x| movement::concat(vec![x, other.into_tensor().var], S::INDEX))
    }
}

/// An array or a `Vec` of tensors of one type, owned or borrowed. Joining none of them panics.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let (a, b) = (dev.tensor([1, 2]), dev.tensor([3, 4]));
/// assert_eq!([&a, &b].stack::<-1>().array(), [[1, 3], [2, 4]]);
/// assert_eq!(vec![a, b].concat::<0>().to_vec(), [1, 2, 3, 4]);
/// ```
pub trait Stack<X: IntoTensor>: Sealed + IntoIterator<Item = X> + Sized {
    /// How many there are: `Const<N>` for an array, and `usize` for a `Vec`.
    type Count: Dim;

    /// Joins them along a new axis `I`. Their shapes must be equal.
    #[track_caller]
    fn stack<const I: isize>(
        self,
    ) -> Tensor<<X::Shape as HasGap<I>>::Insert<Self::Count>, X::Element, X::Device, X::Tape>
    where
        X::Shape: HasGap<I>,
    {
        let _line = note_caller();
        let (parts, device) = erase("stack", self);
        Tensor::wrap(movement::stack(parts, <X::Shape as HasGap<I>>::INDEX), device)
    }

    /// Joins them along axis `I`. The other axes must be equal.
    #[track_caller]
    fn concat<const I: isize>(
        self,
    ) -> Tensor<
        With<X::Shape, I, <Self::Count as Repeats<At<X::Shape, I>>>::Total>,
        X::Element,
        X::Device,
        X::Tape,
    >
    where
        X::Shape: HasAxis<I>,
        Self::Count: Repeats<At<X::Shape, I>>,
    {
        let _line = note_caller();
        let (parts, device) = erase("concat", self);
        Tensor::wrap(movement::concat(parts, <X::Shape as HasAxis<I>>::INDEX), device)
    }
}

impl<X: IntoTensor, const N: usize> Stack<X> for [X; N] {
    type Count = Const<N>;
}

impl<X: IntoTensor> Stack<X> for Vec<X> {
    type Count = usize;
}

/// The values, and the first one's device.
#[track_caller]
fn erase<X: IntoTensor>(op: &str, parts: impl IntoIterator<Item = X>) -> (Vec<Var>, X::Device) {
    let mut parts = parts.into_iter().map(X::into_tensor).peekable();
    let Some(device) = parts.peek().map(|first| first.device.clone()) else {
        Error::Shape(format!("{op} of no tensors")).panic()
    };
    (parts.map(|part| part.var).collect(), device)
}
