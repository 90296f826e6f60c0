//! Reading and writing at the positions that an integer tensor holds, and finding such positions.

use super::{Device, IntoTensor, Merge, Merged, Tape, Tensor};
use crate::autodiff::Var;
use crate::element::{Element, Float, Int, Number};
use crate::error::{OrPanic, Result};
use crate::ops::{index, sample, scan};
use crate::shape::{At, Const, Dim, HasAxis, Join, Lead, SameShape, Shape, With, assertions};
use crate::user_line::note_caller;

/// `S` with the axes of `R` in place of axis `I`.
type Spliced<S, const I: isize, R> =
    <<<S as HasAxis<I>>::Before as Join<R>>::Output as Join<<S as HasAxis<I>>::After>>::Output;

/// The ops that take a second tensor `Y`. They are a trait so that the axis is the only generic
/// argument to write.
///
/// An index has any integer type. One that is negative, or not below the size of the axis, panics
/// with both numbers. The gradients of a position that is read twice add up.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let x = dev.tensor([[1, 2, 3], [4, 5, 6]]);
/// assert_eq!(x.clone().index_select::<1>(dev.tensor([2, 0])).array(), [[3, 1], [6, 4]]);
/// assert_eq!(x.clone().gather::<1>(dev.tensor([[2, 2], [0, 1]])).array(), [[3, 3], [4, 5]]);
/// assert_eq!(x.pick::<1>(dev.tensor([2, 0])).array(), [3, 4]);
/// ```
pub trait Indexing<S: Shape, E: Element, D: Device, T: Tape + Merge<Y::Tape>, Y: IntoTensor>:
    IntoTensor<Shape = S, Element = E, Device = D, Tape = T> + Sized
{
    /// The whole slices that `index` names. Its axes take the place of axis `I`.
    #[track_caller]
    fn index_select<const I: isize>(
        self,
        index: Y,
    ) -> Tensor<Spliced<S, I, Y::Shape>, E, D, Merged<T, Y::Tape>>
    where
        S: HasAxis<I, Before: Join<Y::Shape, Output: Join<<S as HasAxis<I>>::After>>>,
        Y::Element: Int,
    {
        self.into_tensor().apply(|x| index::index_select(x, index.into_tensor().var, S::INDEX))
    }

    /// `y[.., i, ..] = x[.., index[.., i, ..], ..]` along axis `I`. The other axes must be equal.
    #[track_caller]
    fn gather<const I: isize>(self, index: Y) -> Tensor<Y::Shape, E, D, Merged<T, Y::Tape>>
    where
        S: HasAxis<I, Without: SameShape<<Y::Shape as HasAxis<I>>::Without>>,
        Y::Shape: HasAxis<I>,
        Y::Element: Int,
    {
        self.into_tensor().apply(|x| index::gather(x, &index.into_tensor().var, S::INDEX))
    }

    /// One element from each line along axis `I`, such as the value of the action taken. `index`
    /// and the result lack that axis, as the result of `argmax` does.
    #[track_caller]
    fn pick<const I: isize>(self, index: Y) -> Tensor<S::Without, E, D, Merged<T, Y::Tape>>
    where
        S: HasAxis<I, Without: SameShape<Y::Shape>>,
        Y::Element: Int,
    {
        self.into_tensor().apply(|x| index::pick(x, index.into_tensor().var, S::INDEX))
    }

    /// This tensor, with `source[.., i, ..]` added at `[.., index[.., i, ..], ..]` along axis `I`.
    /// `index` has the shape of `source`.
    #[track_caller]
    fn scatter_add<const I: isize>(
        self,
        index: impl IntoTensor<Shape: SameShape<Y::Shape>, Element: Int, Device = D>,
        source: Y,
    ) -> Tensor<S, E, D, Merged<T, Y::Tape>>
    where
        S: HasAxis<I, Without: SameShape<<Y::Shape as HasAxis<I>>::Without>>,
        E: Number,
        Y: IntoTensor<Shape: HasAxis<I>, Element = E>,
    {
        let index = index.into_tensor().var.detach();
        let source = source.into_tensor().var;
        self.into_tensor().apply(|x| index::scatter_add(x, &index, source, S::INDEX))
    }

    /// As [`scatter_add`](Self::scatter_add), but it overwrites. Of several elements that go to one
    /// place, the last along axis `I` stays, on every device. What is overwritten gets no gradient.
    #[track_caller]
    fn scatter<const I: isize>(
        self,
        index: impl IntoTensor<Shape: SameShape<Y::Shape>, Element: Int, Device = D>,
        source: Y,
    ) -> Tensor<S, E, D, Merged<T, Y::Tape>>
    where
        S: HasAxis<I, Without: SameShape<<Y::Shape as HasAxis<I>>::Without>>,
        Y: IntoTensor<Shape: HasAxis<I>, Element = E>,
    {
        let (index, source) = (index.into_tensor().var, source.into_tensor().var);
        self.into_tensor().apply(|x| index::scatter(x, &index, source, S::INDEX))
    }

    /// This tensor, with slice `i` of `source` added to its slice `index[i]`, along axis `I`. It is the
    /// transpose of [`index_select`](Self::index_select).
    #[track_caller]
    fn index_add<const I: isize>(
        self,
        index: impl IntoTensor<Shape: SameShape<(At<Y::Shape, I>,)>, Element: Int, Device = D>,
        source: Y,
    ) -> Tensor<S, E, D, Merged<T, Y::Tape>>
    where
        S: HasAxis<I, Without: SameShape<<Y::Shape as HasAxis<I>>::Without>>,
        E: Number,
        Y: IntoTensor<Shape: HasAxis<I>, Element = E>,
    {
        let (index, source) = (index.into_tensor().var, source.into_tensor().var);
        self.into_tensor().apply(|x| index::index_add(x, &index, source, S::INDEX))
    }
}

impl<S: Shape, E: Element, D: Device, T: Tape + Merge<Y::Tape>, Y: IntoTensor<Device = D>>
    Indexing<S, E, D, T, Y> for Tensor<S, E, D, T>
{
}

/// Values, and the constant position that each came from.
pub(super) type Ranked<S, E, D, T> = (Tensor<S, E, D, T>, Tensor<S, i64, D>);

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    #[track_caller]
    pub(super) fn ranked<R: Shape>(
        self,
        op: impl FnOnce(Var) -> Result<(Var, Var)>,
    ) -> Ranked<R, E, D, T> {
        let _line = note_caller();
        let (values, positions) = op(self.var).or_panic();
        (Tensor::wrap(Ok(values), self.device.clone()), Tensor::wrap(Ok(positions), self.device))
    }

    /// The values along axis `I` from the smallest up, and the position that each came from. Ties
    /// keep their order, and NaN counts as the largest.
    #[track_caller]
    pub fn sort<const I: isize>(self) -> Ranked<S, E, D, T>
    where
        S: HasAxis<I>,
    {
        self.ranked(|x| scan::sort(x, S::INDEX, false))
    }

    /// [`sort`](Self::sort) from the largest down. Ties still keep their order.
    #[track_caller]
    pub fn sort_descending<const I: isize>(self) -> Ranked<S, E, D, T>
    where
        S: HasAxis<I>,
    {
        self.ranked(|x| scan::sort(x, S::INDEX, true))
    }

    /// The first `K` of [`sort_descending`](Self::sort_descending).
    #[track_caller]
    pub fn topk<const I: isize, const K: usize>(self) -> Ranked<With<S, I, Const<K>>, E, D, T>
    where
        S: HasAxis<I>,
    {
        const { assertions::at_most("cannot take # from an axis of size #", K, S::SIZES[S::INDEX]) };
        self.ranked(|x| scan::topk(x, S::INDEX, K))
    }

    /// [`topk`](Self::topk) for a run-time `k`. Panics if the axis is shorter.
    #[track_caller]
    pub fn topk_shaped<const I: isize>(self, k: usize) -> Ranked<With<S, I, usize>, E, D, T>
    where
        S: HasAxis<I>,
    {
        self.ranked(|x| scan::topk(x, S::INDEX, k))
    }

    /// A constant with a new last axis of `N` classes, holding 1 at each element's class and 0
    /// elsewhere. Panics if an element is not in `0..N`.
    #[track_caller]
    pub fn one_hot<const N: usize, F: Element>(&self) -> Tensor<S::Then<Const<N>>, F, D>
    where
        S: Lead,
        E: Int,
    {
        self.one_hot_shaped(Const)
    }

    /// [`one_hot`](Self::one_hot) with the class axis as a value, which may be a run-time size.
    #[track_caller]
    pub fn one_hot_shaped<N: Dim, F: Element>(&self, classes: N) -> Tensor<S::Then<N>, F, D>
    where
        S: Lead,
        E: Int,
    {
        let _line = note_caller();
        Tensor::wrap(index::one_hot(&self.var, classes.size(), F::DTYPE), self.device.clone())
    }

    /// Draws a class along axis `I` with the probabilities `softmax(self / temperature)`, from the
    /// device's generator. Temperature 0 takes the largest, and a logit of −∞ is never drawn.
    ///
    /// # Panics
    /// If `temperature` is negative or not finite, or the largest logit of a draw is not finite.
    #[track_caller]
    pub fn sample_logits<const I: isize>(&self, temperature: f64) -> Tensor<S::Without, i64, D>
    where
        S: HasAxis<I>,
        E: Float,
    {
        let _line = note_caller();
        let classes =
            sample::from_logits(&self.var, S::INDEX, temperature, self.device.generator());
        Tensor::wrap(classes, self.device.clone())
    }

    /// For top-k sampling: sets to −∞ each logit that is below the `k`th largest along axis `I`.
    ///
    /// # Panics
    /// If `k` is 0.
    #[track_caller]
    pub fn keep_top_k<const I: isize>(self, k: usize) -> Self
    where
        S: HasAxis<I>,
        E: Float,
    {
        self.apply(|logits| sample::keep_top_k(logits, S::INDEX, k))
    }

    /// For top-p, or nucleus, sampling: keeps the fewest logits along axis `I` whose probabilities
    /// add up to at least `p`, and sets those below them to −∞. The largest always stays.
    ///
    /// The probabilities are `softmax(self)`, so divide by a temperature first.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let logits = Cpu::default().tensor([0.1f32, 0.6, 0.05, 0.25]).ln();
    /// let likely = (logits / 0.9).keep_top_k::<0>(3).keep_top_p::<0>(0.8);
    /// assert!([1, 3].contains(&likely.sample_logits::<0>(1.0).item()));
    /// ```
    ///
    /// # Panics
    /// If `p` is outside 0 to 1.
    #[track_caller]
    pub fn keep_top_p<const I: isize>(self, p: f64) -> Self
    where
        S: HasAxis<I>,
        E: Float,
    {
        self.apply(|logits| sample::keep_top_p(logits, S::INDEX, p))
    }

    /// Draws a class along axis `I` with probabilities in proportion to these weights, from the
    /// device's generator. A weight of 0 is never drawn.
    ///
    /// # Panics
    /// If a weight is negative or not finite, or all those of a draw are 0.
    #[track_caller]
    pub fn sample_weights<const I: isize>(&self) -> Tensor<S::Without, i64, D>
    where
        S: HasAxis<I>,
    {
        let _line = note_caller();
        let classes = sample::from_weights(&self.var, S::INDEX, self.device.generator());
        Tensor::wrap(classes, self.device.clone())
    }
}
