//! Changes of shape.

use super::operand::check_dims;
use super::{Device, Tape, Tensor};
use crate::element::Element;
use crate::error::Error;
use crate::ops::movement;
use crate::shape::{At, Axis, Const, Expands, Flattens, HasAxis, HasGap, HasHeads, IsHead, One};
use crate::shape::{Dim, Shape, StaticShape, Unit, With, assertions};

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
    #[track_caller]
    pub fn transpose<const I: isize, const J: isize>(
        self,
    ) -> Tensor<With<With<S, I, At<S, J>>, J, At<S, I>>, E, D, T>
    where
        S: HasAxis<I> + HasAxis<J>,
        With<S, I, At<S, J>>: HasAxis<J>,
    {
        self.apply(|x| Ok(x.transpose(<S as HasAxis<I>>::INDEX, <S as HasAxis<J>>::INDEX)))
    }

    /// Repeats this tensor to fill `R`, as a view: leading axes are added, and [`One`] stretches.
    #[track_caller]
    pub fn broadcast<R: StaticShape>(self) -> Tensor<R, E, D, T>
    where
        S: Expands<R>,
    {
        self.broadcast_shaped(R::default())
    }

    /// The same for a `shape` with run-time sizes. Panics if one differs from this tensor's.
    #[track_caller]
    pub fn broadcast_shaped<R: Shape>(self, shape: R) -> Tensor<R, E, D, T>
    where
        S: Expands<R>,
    {
        self.apply(|x| {
            check_dims::<S, R>("broadcast", x.dims(), &shape.to_dims())?;
            movement::broadcast(x, &shape.to_dims())
        })
    }

    /// Inserts the axis [`One`], which then has the number `I`.
    #[track_caller]
    pub fn unsqueeze<const I: isize>(self) -> Tensor<S::Insert<One>, E, D, T>
    where
        S: HasGap<I>,
    {
        self.apply(|x| movement::unsqueeze(x, S::INDEX))
    }

    /// Removes axis `I`. Panics if it has a run-time size other than 1.
    #[track_caller]
    pub fn squeeze<const I: isize>(self) -> Tensor<S::Without, E, D, T>
    where
        S: HasAxis<I, At: Unit>,
    {
        self.apply(|x| movement::squeeze(x, S::INDEX))
    }

    /// Merges axis `I` and all that follow it into one, in row-major order.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let images: Tensor<Rank4<8, 3, 4, 5>> = Cpu::default().zeros();
    /// let rows: Tensor<Rank2<8, 60>> = images.flatten::<1>();
    /// ```
    #[track_caller]
    pub fn flatten<const I: isize>(self) -> Tensor<<S as Flattens<I>>::Output, E, D, T>
    where
        S: Flattens<I>,
    {
        self.apply(|x| Ok(movement::flatten(x, S::INDEX)))
    }

    /// The same tensor, with its id, under another type for the same sizes. It turns run-time
    /// axes into const ones and back. An error names the sizes if they differ.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let x = Cpu::default().tensor_from_vec(vec![0.0f32; 6], (2, 3))?;
    /// assert!(x.clone().realize::<Rank2<3, 2>>().is_err());
    /// let x: Tensor<(usize, Const<3>)> = x.realize()?;
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn realize<R: Shape>(self) -> Result<Tensor<R, E, D, T>, Error> {
        const { assertions::alike::<S, R>() };
        self.try_apply(Ok)
    }

    /// [`realize`](Self::realize) for axis `I` alone.
    pub fn realize_axis<const I: isize, A: Axis>(
        self,
    ) -> Result<Tensor<With<S, I, A>, E, D, T>, Error>
    where
        S: HasAxis<I>,
    {
        self.realize()
    }
}

macro_rules! permute {
    (@ $S:ty: $($A:ident $I:ident)*) => {
        impl<$($A: Axis,)* E: Element, D: Device, T: Tape> Tensor<$S, E, D, T> {
            /// Reorders the axes, as a view. Each argument names the old axis that comes next, so
            /// `permute::<2, 0, 1>()` turns `[a, b, c]` into `[c, a, b]`.
            #[track_caller]
            pub fn permute<$(const $I: isize),*>(self) -> Tensor<($(At<$S, $I>,)*), E, D, T>
            where
                $($S: HasAxis<$I>,)*
            {
                const { assertions::distinct(&[$(<$S as HasAxis<$I>>::INDEX),*]) };
                self.apply(|x| movement::permute(x, &[$(<$S as HasAxis<$I>>::INDEX),*]))
            }
        }
    };
    ($($A:ident $I:ident)*) => {
        permute!(@ ($($A,)*): $($A $I)*);
    };
}
permute!(A0 I0 A1 I1);
permute!(A0 I0 A1 I1 A2 I2);
permute!(A0 I0 A1 I1 A2 I2 A3 I3);
permute!(A0 I0 A1 I1 A2 I2 A3 I3 A4 I4);
permute!(A0 I0 A1 I1 A2 I2 A3 I3 A4 I4 A5 I5);
permute!(A0 I0 A1 I1 A2 I2 A3 I3 A4 I4 A5 I5 A6 I6);
permute!(A0 I0 A1 I1 A2 I2 A3 I3 A4 I4 A5 I5 A6 I6 A7 I7);

impl<B: Axis, L: Axis, C: Axis, E: Element, D: Device, T: Tape> Tensor<(B, L, C), E, D, T> {
    /// `[batch, length, HEADS * width]` as `[batch, HEADS, length, width]`. It is a view.
    #[track_caller]
    pub fn split_heads<const HEADS: usize>(self) -> Tensor<(B, Const<HEADS>, L, C::Head), E, D, T>
    where
        C: HasHeads<HEADS>,
    {
        const { assertions::divisible("a width of # does not divide into # heads", C::SIZE, HEADS) };
        self.apply(|x| movement::split_heads(x, HEADS))
    }

    /// The same for a count that may be a run-time one. The width of a head is then a `usize`, and
    /// so is the width that [`merge_heads`](Tensor::merge_heads) gives.
    #[track_caller]
    pub fn split_heads_shaped<H: Dim>(self, heads: H) -> Tensor<(B, H, L, usize), E, D, T> {
        self.apply(|x| movement::split_heads(x, heads.size()))
    }
}

impl<B: Axis, H: Axis, L: Axis, W: Axis, E: Element, D: Device, T: Tape>
    Tensor<(B, H, L, W), E, D, T>
{
    /// The inverse of [`split_heads`](Tensor::split_heads). It is a view if the heads lie side by
    /// side in memory.
    #[track_caller]
    pub fn merge_heads(self) -> Tensor<(B, L, W::Whole), E, D, T>
    where
        W: IsHead<H>,
    {
        self.apply(|x| Ok(movement::merge_heads(x)))
    }
}
