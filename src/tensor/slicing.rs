//! Cutting, extending and reordering one axis. A cut is a view, and copies nothing.

use super::{Device, Tape, Tensor};
use crate::autodiff::Var;
use crate::element::Element;
use crate::error::{OrPanic, Result};
use crate::ops::slicing;
use crate::shape::{At, Const, Divides, Extent, HasAxis, Minus, Plus, Shape, With, assertions};
use crate::user_line::note_caller;
use std::ops::RangeBounds;

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// The slice at `position` of axis `I`, which goes. Panics if there is no such position.
    #[track_caller]
    pub fn select<const I: isize>(self, position: usize) -> Tensor<S::Without, E, D, T>
    where
        S: HasAxis<I>,
    {
        self.apply(|x| slicing::select(x, S::INDEX, position))
    }

    /// `LEN` positions of axis `I`, from `start`. Panics if they pass its end.
    #[track_caller]
    pub fn narrow<const I: isize, const LEN: usize>(
        self,
        start: usize,
    ) -> Tensor<With<S, I, Const<LEN>>, E, D, T>
    where
        S: HasAxis<I>,
    {
        const { assertions::at_most("cannot take # from an axis of size #", LEN, S::SIZES[S::INDEX]) };
        self.apply(|x| slicing::narrow(x, S::INDEX, start, LEN))
    }

    /// The positions of axis `I` in `range`. Panics where slicing a `Vec` would.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let x = Cpu::default().tensor([[1, 2, 3], [4, 5, 6]]);
    /// assert_eq!(x.slice::<0>(1..).slice::<1>(..=1).to_vec(), [4, 5]);
    /// ```
    #[track_caller]
    pub fn slice<const I: isize>(
        self,
        range: impl RangeBounds<usize>,
    ) -> Tensor<With<S, I, usize>, E, D, T>
    where
        S: HasAxis<I>,
    {
        self.slice_step(range, 1)
    }

    /// Every `step`th position of [`slice`](Self::slice). Panics if `step` is 0.
    #[track_caller]
    pub fn slice_step<const I: isize>(
        self,
        range: impl RangeBounds<usize>,
        step: usize,
    ) -> Tensor<With<S, I, usize>, E, D, T>
    where
        S: HasAxis<I>,
    {
        let range = (range.start_bound().cloned(), range.end_bound().cloned());
        self.apply(|x| slicing::slice(x, S::INDEX, range, step))
    }

    #[track_caller]
    fn parts<R: Shape>(self, op: impl FnOnce(Var) -> Result<Vec<Var>>) -> Vec<Tensor<R, E, D, T>> {
        let _line = note_caller();
        let wrap = |part| Tensor::try_wrap(Ok(part), self.device.clone());
        op(self.var).and_then(|parts| parts.into_iter().map(wrap).collect()).or_panic()
    }

    /// Cuts axis `I` into parts of these `sizes`. Panics unless they add up to it.
    #[track_caller]
    pub fn split<const I: isize>(self, sizes: &[usize]) -> Vec<Tensor<With<S, I, usize>, E, D, T>>
    where
        S: HasAxis<I>,
    {
        self.parts(|x| slicing::split(x, S::INDEX, sizes))
    }

    /// The first `N` positions of axis `I`, and the rest.
    #[track_caller]
    pub fn split_at<const I: isize, const N: usize>(
        self,
    ) -> (
        Tensor<With<S, I, Const<N>>, E, D, T>,
        Tensor<With<S, I, Minus<At<S, I>, Const<N>>>, E, D, T>,
    )
    where
        S: HasAxis<I, At: Extent>,
        Const<N>: Extent,
    {
        let _line = note_caller();
        const { assertions::at_most("cannot take # from an axis of size #", N, S::SIZES[S::INDEX]) };
        let [head, tail] = slicing::split_at(self.var, S::INDEX, N).or_panic();
        (Tensor::wrap(Ok(head), self.device.clone()), Tensor::wrap(Ok(tail), self.device))
    }

    /// Cuts axis `I` into `N` equal parts. `Scaled<N, C>` gives `Const<C>`, also in generic code.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let [mean, spread] = Cpu::default().tensor([1, 2, 3, 4]).chunk::<-1, 2>();
    /// assert_eq!((mean.array(), spread.array()), ([1, 2], [3, 4]));
    /// ```
    #[track_caller]
    pub fn chunk<const I: isize, const N: usize>(
        self,
    ) -> [Tensor<With<S, I, <At<S, I> as Divides<N>>::Part>, E, D, T>; N]
    where
        S: HasAxis<I, At: Divides<N>>,
    {
        const {
            let message = "an axis of size # does not divide into # parts";
            assertions::divisible(message, S::SIZES[S::INDEX], N);
        }
        let mut parts = self.parts(|x| slicing::chunk(x, S::INDEX, N)).into_iter();
        std::array::from_fn(|_| parts.next().expect("there are `N` parts"))
    }

    /// The slice at each position of axis `I`, which goes: the inverse of `stack`.
    #[track_caller]
    pub fn unstack<const I: isize>(self) -> Vec<Tensor<S::Without, E, D, T>>
    where
        S: HasAxis<I>,
    {
        self.parts(|x| slicing::unstack(x, S::INDEX))
    }

    /// Extends axis `I` with `value`, by `BEFORE` positions at its start and `AFTER` at its end.
    #[track_caller]
    pub fn pad<const I: isize, const BEFORE: usize, const AFTER: usize>(
        self,
        value: impl Element<Kind = E::Kind>,
    ) -> Tensor<With<S, I, Plus<Plus<At<S, I>, Const<BEFORE>>, Const<AFTER>>>, E, D, T>
    where
        S: HasAxis<I, At: Extent>,
        Const<BEFORE>: Extent,
        Const<AFTER>: Extent,
    {
        self.apply(|x| slicing::pad(x, S::INDEX, BEFORE, AFTER, value.into()))
    }

    /// [`pad`](Self::pad) by run-time amounts.
    #[track_caller]
    pub fn pad_shaped<const I: isize>(
        self,
        before: usize,
        after: usize,
        value: impl Element<Kind = E::Kind>,
    ) -> Tensor<With<S, I, usize>, E, D, T>
    where
        S: HasAxis<I>,
    {
        self.apply(|x| slicing::pad(x, S::INDEX, before, after, value.into()))
    }

    /// Reverses axis `I`.
    #[track_caller]
    pub fn flip<const I: isize>(self) -> Self
    where
        S: HasAxis<I>,
    {
        self.apply(|x| slicing::flip(x, S::INDEX))
    }

    /// Moves each element `by` positions toward the end of axis `I`, or toward its start if `by`
    /// is negative. What leaves one end comes in at the other.
    #[track_caller]
    pub fn roll<const I: isize>(self, by: isize) -> Self
    where
        S: HasAxis<I>,
    {
        self.apply(|x| Ok(slicing::roll(x, S::INDEX, by)))
    }

    /// As [`roll`](Self::roll), but what leaves is lost, and `value` comes in.
    #[track_caller]
    pub fn shift<const I: isize>(self, by: isize, value: impl Element<Kind = E::Kind>) -> Self
    where
        S: HasAxis<I>,
    {
        self.apply(|x| Ok(slicing::shift(x, S::INDEX, by, value.into())))
    }

    /// The lower triangle of the last two axes: zero where `column - row > diagonal`.
    #[track_caller]
    pub fn tril(self, diagonal: isize) -> Self
    where
        S: HasAxis<-2>,
    {
        self.apply(|x| slicing::tril(x, diagonal))
    }

    /// The upper triangle of the last two axes: zero where `column - row < diagonal`.
    #[track_caller]
    pub fn triu(self, diagonal: isize) -> Self
    where
        S: HasAxis<-2>,
    {
        self.apply(|x| slicing::triu(x, diagonal))
    }
}
