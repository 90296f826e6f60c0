//! Reflected, replicated and circular padding.

use super::{Device, Tape, Tensor};
use crate::element::Element;
use crate::ops::padding::{PadMode, pad_with};
use crate::shape::{At, Const, Extent, HasAxis, Plus, Shape, With};

impl<S: Shape, E: Element, D: Device, T: Tape> Tensor<S, E, D, T> {
    /// Extends axis `I` with its own elements, by `BEFORE` positions at its start and `AFTER` at
    /// its end. Panics if the axis is too short for `mode`.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let x = Cpu::default().tensor([1, 2, 3]);
    /// assert_eq!(x.pad_with::<0, 2, 1>(PadMode::Reflect).array(), [3, 2, 1, 2, 3, 2]);
    /// ```
    #[track_caller]
    pub fn pad_with<const I: isize, const BEFORE: usize, const AFTER: usize>(
        self,
        mode: PadMode,
    ) -> Tensor<With<S, I, Plus<Plus<At<S, I>, Const<BEFORE>>, Const<AFTER>>>, E, D, T>
    where
        S: HasAxis<I, At: Extent>,
        Const<BEFORE>: Extent,
        Const<AFTER>: Extent,
    {
        self.apply(|x| pad_with(x, S::INDEX, BEFORE, AFTER, mode))
    }

    /// [`pad_with`](Self::pad_with) by run-time amounts.
    #[track_caller]
    pub fn pad_with_shaped<const I: isize>(
        self,
        before: usize,
        after: usize,
        mode: PadMode,
    ) -> Tensor<With<S, I, usize>, E, D, T>
    where
        S: HasAxis<I>,
    {
        self.apply(|x| pad_with(x, S::INDEX, before, after, mode))
    }
}
