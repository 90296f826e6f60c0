//! Ops that cut, extend or reorder one axis.

use super::Value;
use super::promotion::with_room_for;
use crate::autodiff::Var;
use crate::element::Element;
use crate::error::Result;
use crate::ops::slicing;
use crate::shape::resolve_axis;
use std::ops::RangeBounds;

impl Value {
    /// The slice at `position` of `axis`, which is removed.
    #[track_caller]
    pub fn select(self, axis: isize, position: usize) -> Value {
        self.along("select", axis, |x, axis| slicing::select(x, axis, position))
    }

    /// `len` positions of `axis`, from `start`.
    #[track_caller]
    pub fn narrow(self, axis: isize, start: usize, len: usize) -> Value {
        self.along("narrow", axis, |x, axis| slicing::narrow(x, axis, start, len))
    }

    /// The positions `range` of `axis`.
    #[track_caller]
    pub fn slice(self, axis: isize, range: impl RangeBounds<usize>) -> Value {
        self.slice_step(axis, range, 1)
    }

    /// Every `step`th position of [`slice`](Self::slice).
    #[track_caller]
    pub fn slice_step(self, axis: isize, range: impl RangeBounds<usize>, step: usize) -> Value {
        let range = (range.start_bound().cloned(), range.end_bound().cloned());
        self.along("slice", axis, |x, axis| slicing::slice(x, axis, range, step))
    }

    /// An op that makes a list of each tensor.
    #[track_caller]
    fn parts(self, op: &str, axis: isize, cut: &dyn Fn(Var, usize) -> Result<Vec<Var>>) -> Value {
        self.map_leaves(|leaf| {
            let axis = resolve_axis(op, axis, leaf.var.dims())?;
            cut(leaf.var.clone(), axis)?.into_iter().map(|part| leaf.with(part)).collect()
        })
    }

    /// A list of the parts of these `sizes`, which must add up to `axis`.
    #[track_caller]
    pub fn split(self, axis: isize, sizes: &[usize]) -> Value {
        self.parts("split", axis, &|x, axis| slicing::split(x, axis, sizes))
    }

    /// The positions of `axis` before `middle`, and the rest.
    #[track_caller]
    pub fn split_at(self, axis: isize, middle: usize) -> (Value, Value) {
        self.along_to_pair("split_at", axis, &|x, axis| {
            slicing::split_at(x, axis, middle).map(Into::into)
        })
    }

    /// A list of `parts` equal parts of `axis`.
    #[track_caller]
    pub fn chunk(self, axis: isize, parts: usize) -> Value {
        self.parts("chunk", axis, &|x, axis| slicing::chunk(x, axis, parts))
    }

    /// A list of the slices at each position of `axis`, which is removed: the inverse of `stack`.
    #[track_caller]
    pub fn unstack(self, axis: isize) -> Value {
        self.parts("unstack", axis, &slicing::unstack)
    }

    /// Extends `axis` with `value`, by `before` positions at its start and `after` at its end.
    #[track_caller]
    pub fn pad<E: Element>(self, axis: isize, before: usize, after: usize, value: E) -> Value {
        self.along("pad", axis, |x, axis| {
            slicing::pad(with_room_for(x, E::DTYPE), axis, before, after, value.into())
        })
    }

    /// Reverses `axis`.
    #[track_caller]
    pub fn flip(self, axis: isize) -> Value {
        self.along("flip", axis, slicing::flip)
    }

    /// Moves each element `by` positions toward the end of `axis`. What leaves one end comes in at
    /// the other.
    #[track_caller]
    pub fn roll(self, axis: isize, by: isize) -> Value {
        self.along("roll", axis, |x, axis| Ok(slicing::roll(x, axis, by)))
    }

    /// Moves each element `by` positions toward the end of `axis`. `value` fills those left behind.
    #[track_caller]
    pub fn shift<E: Element>(self, axis: isize, by: isize, value: E) -> Value {
        self.along("shift", axis, |x, axis| {
            Ok(slicing::shift(with_room_for(x, E::DTYPE), axis, by, value.into()))
        })
    }

    /// The lower triangle of the last two axes: zero where `column - row > diagonal`.
    #[track_caller]
    pub fn tril(self, diagonal: isize) -> Value {
        self.map(|x| slicing::tril(x, diagonal))
    }

    /// The upper triangle of the last two axes: zero where `column - row < diagonal`.
    #[track_caller]
    pub fn triu(self, diagonal: isize) -> Value {
        self.map(|x| slicing::triu(x, diagonal))
    }
}
