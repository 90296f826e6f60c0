//! Reducing rows by an id, and counting and looking up elements.

use super::operand::check_broadcast;
use super::{Device, IntoTensor, Tape, Tensor};
use crate::autodiff::Var;
use crate::element::{Element, Float, Int, Number};
use crate::error::Result;
use crate::ops::{search, segments};
use crate::shape::{At, Dim, Expands, HasAxis, SameShape, Shape, Split, With, assertions};
use crate::user_line::note_caller;

macro_rules! segment_ops {
    ($($(#[$doc:meta])* $method:ident = $op:ident for $Bound:ident -> $Out:ty;)*) => {
        impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method<N: Dim>(
                self,
                ids: impl IntoTensor<Shape: SameShape<(At<S, 0>,)>, Element: Int, Device = D>,
                segments: N,
            ) -> Tensor<$Out, E, D, T>
            where
                S: HasAxis<0>,
                E: $Bound,
            {
                self.apply(|x| segments::$op(x, &ids.into_tensor().var, segments.size()))
            }
        )*}
    };
}

segment_ops! {
    /// Row `n` of the result is the sum of the rows whose id is `n`, or zeros if there are none. The
    /// rows are the positions of axis 0, and their ids may come in any order.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let dev = Cpu::default();
    /// let sums = dev.tensor([1.0f32, 2.0, 4.0]).segment_sum(dev.tensor([2, 0, 2]), Const::<3>);
    /// assert_eq!(sums.array(), [2.0, 0.0, 5.0]);
    /// ```
    ///
    /// # Panics
    /// If an id is negative, or not below `segments`.
    segment_sum = sum for Number -> With<S, 0, N>;
    /// As [`segment_sum`](Self::segment_sum), for the mean. An empty segment gives 0.
    segment_mean = mean for Float -> With<S, 0, N>;
    /// As [`segment_sum`](Self::segment_sum), for the largest element. An empty segment gives 0. NaN
    /// wins, and ties share the gradient.
    segment_max = max for Number -> With<S, 0, N>;
    /// The softmax over the rows that share an id, for each position of the other axes apart. The ids
    /// are as for [`segment_sum`](Self::segment_sum). It does not overflow, and an element of −∞ gives
    /// 0 beside a finite one.
    segment_softmax = softmax for Float -> S;
}

/// The build-time half of `searchsorted`'s check.
const fn check_lines<S: Shape, R: Shape>() {
    let (sorted, values) = (S::SIZES, R::SIZES);
    if sorted.len() > 1 {
        let message = "sorted lines in rank # cannot be searched for values of rank #";
        assertions::equal(message, Some(sorted.len()), Some(values.len()));
    }
    let mut axis = 0;
    while axis + 1 < sorted.len() {
        assertions::equal("axes of sizes # and # must be equal", sorted[axis], values[axis]);
        axis += 1;
    }
}

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// The constant integers that `op` finds in this tensor.
    #[track_caller]
    fn found<R: Shape>(&self, op: impl FnOnce(&Var) -> Result<Var>) -> Tensor<R, i64, D> {
        let _line = note_caller();
        Tensor::wrap(op(&self.var), self.device.clone())
    }

    /// The index of each element that is not zero or `false`, in row-major order, as a constant of
    /// `[count, rank]`.
    ///
    /// The count depends on the data, so `compile`, `vmap` and export need
    /// [`nonzero_static`](Self::nonzero_static).
    #[track_caller]
    pub fn nonzero(&self) -> Tensor<(usize, usize), i64, D> {
        self.found(|x| search::nonzero(x, None))
    }

    /// The first `size` rows of [`nonzero`](Self::nonzero), and then rows of −1 if there are fewer.
    #[track_caller]
    pub fn nonzero_static<N: Dim>(&self, size: N) -> Tensor<(N, usize), i64, D> {
        self.found(|x| search::nonzero(x, Some(size.size())))
    }

    /// The elements where `mask`, which broadcasts to this shape, is true, in row-major order.
    ///
    /// Their number depends on the data, so `compile`, `vmap` and export need
    /// [`masked_select_static`](Self::masked_select_static).
    #[track_caller]
    pub fn masked_select<Y>(self, mask: Y) -> Tensor<(usize,), E, D, T>
    where
        Y: IntoTensor<Shape: Expands<S>, Element = bool, Device = D>,
    {
        let mask = mask.into_tensor().var;
        self.apply(|x| {
            check_broadcast::<S, Y::Shape>("masked_select", &x, &mask)?;
            search::masked_select(x, &mask, None, 0.into())
        })
    }

    /// The first `size` of [`masked_select`](Self::masked_select), and then `fill` if there are fewer.
    #[track_caller]
    pub fn masked_select_static<Y, N: Dim>(
        self,
        mask: Y,
        size: N,
        fill: impl Element<Kind = E::Kind>,
    ) -> Tensor<(N,), E, D, T>
    where
        Y: IntoTensor<Shape: Expands<S>, Element = bool, Device = D>,
    {
        let mask = mask.into_tensor().var;
        self.apply(|x| {
            check_broadcast::<S, Y::Shape>("masked_select", &x, &mask)?;
            search::masked_select(x, &mask, Some(size.size()), fill.into())
        })
    }

    /// How often each number from 0 to the largest occurs. Panics if one is negative. For weights, use
    /// [`segment_sum`](Self::segment_sum).
    ///
    /// The length depends on the data, so `compile`, `vmap` and export need
    /// [`bincount_static`](Self::bincount_static).
    #[track_caller]
    pub fn bincount(&self) -> Tensor<(usize,), i64, D>
    where
        E: Int,
    {
        self.found(|x| search::bincount(x, None))
    }

    /// How often each number in `0..bins` occurs. Panics if there is any other.
    #[track_caller]
    pub fn bincount_static<N: Dim>(&self, bins: N) -> Tensor<(N,), i64, D>
    where
        E: Int,
    {
        self.found(|x| search::bincount(x, Some(bins.size())))
    }

    /// For each of `values`, the first position at which it could be inserted into this tensor's last
    /// axis, which must ascend. NaN goes at the end.
    ///
    /// One sorted vector serves values of any shape. Otherwise each line of `values` is looked up in
    /// its own line, and the leading axes must be equal.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let dev = Cpu::default();
    /// let (bounds, values) = (dev.tensor([1, 3, 5]), dev.tensor([3, 9]));
    /// assert_eq!(bounds.searchsorted(&values).array(), [1, 3]);
    /// assert_eq!(bounds.searchsorted_right(&values).array(), [2, 3]);
    /// ```
    #[track_caller]
    pub fn searchsorted<Y>(&self, values: Y) -> Tensor<Y::Shape, i64, D>
    where
        S: Split,
        E: Number,
        Y: IntoTensor<Element = E, Device = D>,
    {
        const { check_lines::<S, Y::Shape>() };
        self.found(|sorted| search::searchsorted(sorted, &values.into_tensor().var, false))
    }

    /// [`searchsorted`](Self::searchsorted) for the last such position, after any equal elements.
    #[track_caller]
    pub fn searchsorted_right<Y>(&self, values: Y) -> Tensor<Y::Shape, i64, D>
    where
        S: Split,
        E: Number,
        Y: IntoTensor<Element = E, Device = D>,
    {
        const { check_lines::<S, Y::Shape>() };
        self.found(|sorted| search::searchsorted(sorted, &values.into_tensor().var, true))
    }
}
