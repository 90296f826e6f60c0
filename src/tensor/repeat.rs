//! Repeating elements, and grids of coordinates.

use super::{Device, IntoTensor, Tape, Tensor, sealed::Sealed};
use crate::element::{Element, Int};
use crate::ops::{repeat, search};
use crate::shape::{At, Axis, Const, HasAxis, Repeats, SameShape, Shape, With};
use crate::user_line::note_caller;

/// `S` with axis `I` made `N` times as long.
type Longer<S, const I: isize, const N: usize> = With<S, I, <Const<N> as Repeats<At<S, I>>>::Total>;

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// The whole of axis `I`, `N` times over.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let dev = Cpu::default();
    /// assert_eq!(dev.tensor([1, 2]).tile::<0, 2>().array(), [1, 2, 1, 2]);
    /// assert_eq!(dev.tensor([1, 2]).repeat_interleave::<0, 2>().array(), [1, 1, 2, 2]);
    /// ```
    #[track_caller]
    pub fn tile<const I: isize, const N: usize>(self) -> Tensor<Longer<S, I, N>, E, D, T>
    where
        S: HasAxis<I>,
        Const<N>: Repeats<At<S, I>>,
    {
        self.apply(|x| repeat::tile(x, S::INDEX, N))
    }

    /// [`tile`](Self::tile) a run-time number of `times`.
    #[track_caller]
    pub fn tile_shaped<const I: isize>(self, times: usize) -> Tensor<With<S, I, usize>, E, D, T>
    where
        S: HasAxis<I>,
    {
        self.apply(|x| repeat::tile(x, S::INDEX, times))
    }

    /// Each position of axis `I`, `N` times in a row.
    #[track_caller]
    pub fn repeat_interleave<const I: isize, const N: usize>(
        self,
    ) -> Tensor<Longer<S, I, N>, E, D, T>
    where
        S: HasAxis<I>,
        Const<N>: Repeats<At<S, I>>,
    {
        self.apply(|x| repeat::repeat_interleave(x, S::INDEX, N))
    }

    /// [`repeat_interleave`](Self::repeat_interleave) a run-time number of `times`.
    #[track_caller]
    pub fn repeat_interleave_shaped<const I: isize>(
        self,
        times: usize,
    ) -> Tensor<With<S, I, usize>, E, D, T>
    where
        S: HasAxis<I>,
    {
        self.apply(|x| repeat::repeat_interleave(x, S::INDEX, times))
    }

    /// Position `i` of axis `I`, `counts[i]` times in a row. Panics if a count is negative.
    ///
    /// The result's size depends on the data, so `compile`, `vmap` and export need
    /// [`repeat_interleave_by_static`](Self::repeat_interleave_by_static).
    #[track_caller]
    pub fn repeat_interleave_by<const I: isize>(
        self,
        counts: impl IntoTensor<Shape: SameShape<(At<S, I>,)>, Element: Int, Device = D>,
    ) -> Tensor<With<S, I, usize>, E, D, T>
    where
        S: HasAxis<I>,
    {
        self.apply(|x| search::repeat_interleave_by(x, &counts.into_tensor().var, S::INDEX, None))
    }

    /// [`repeat_interleave_by`](Self::repeat_interleave_by) for counts that add up to `size`. Panics
    /// if they do not.
    #[track_caller]
    pub fn repeat_interleave_by_static<const I: isize>(
        self,
        counts: impl IntoTensor<Shape: SameShape<(At<S, I>,)>, Element: Int, Device = D>,
        size: usize,
    ) -> Tensor<With<S, I, usize>, E, D, T>
    where
        S: HasAxis<I>,
    {
        let counts = counts.into_tensor().var;
        self.apply(|x| search::repeat_interleave_by(x, &counts, S::INDEX, Some(size)))
    }
}

/// A tuple of two to four vectors, owned or borrowed.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a tuple of two to four vectors")]
pub trait Meshgrid: Sealed {
    /// A tensor for each vector, with an axis for each vector.
    type Output;

    /// The coordinates of each point of the grid that these vectors span. Vector `n` runs along axis
    /// `n`, as with PyTorch's `indexing="ij"`. The results are views, and copy nothing.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let dev = Cpu::default();
    /// let (t, x) = (dev.tensor([0.0f32, 9.0]), dev.linspace::<3, f32>(0.0, 1.0)).meshgrid();
    /// assert_eq!((t + x).array(), [[0.0, 0.5, 1.0], [9.0, 9.5, 10.0]]);
    /// ```
    fn meshgrid(self) -> Self::Output;
}

macro_rules! meshgrid {
    ($Grid:ty: $($n:tt $X:ident $A:ident),*) => {
        impl<$($X: IntoTensor),*> Sealed for ($($X,)*) {}

        impl<D: Device, $($A: Axis, $X: IntoTensor<Shape = ($A,), Device = D>),*> Meshgrid for ($($X,)*) {
            type Output = ($(Tensor<$Grid, $X::Element, D, $X::Tape>,)*);

            #[track_caller]
            fn meshgrid(self) -> Self::Output {
                let _line = note_caller();
                let vectors = ($(self.$n.into_tensor(),)*);
                let lines = [$(vectors.$n.var),*];
                ($(Tensor::wrap(repeat::meshgrid(&lines, $n), vectors.$n.device),)*)
            }
        }
    };
}
meshgrid!((A, B): 0 W A, 1 X B);
meshgrid!((A, B, C): 0 W A, 1 X B, 2 Y C);
meshgrid!((A, B, C, F): 0 W A, 1 X B, 2 Y C, 3 Z F);
