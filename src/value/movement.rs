//! Ops that rearrange, cut and join tensors.

use super::promotion::{require, unify, with_room_for};
use super::{Value, ValueKind};
use crate::autodiff::Var;
use crate::element::Element;
use crate::error::{Error, Result};
use crate::ops::{index, movement, slicing};
use crate::shape::resolve_axis;
use std::ops::RangeBounds;

/// The position of a new axis, which is to have the number `axis`.
fn resolve_gap(op: &str, axis: isize, x: &Var) -> Result<usize> {
    resolve_axis(op, axis, &vec![1; x.rank() + 1]).map_err(|_| {
        Error::Index(format!("{op}: cannot insert an axis at {axis} in shape {:?}", x.dims()))
    })
}

impl Value {
    /// The same elements, in row-major order, under the shape `dims`.
    #[track_caller]
    pub fn reshape(self, dims: &[usize]) -> Value {
        self.map(|x| movement::reshape(x, dims))
    }

    /// Stretches to the shape `dims`, without a copy.
    #[track_caller]
    pub fn broadcast(self, dims: &[usize]) -> Value {
        self.map(|x| movement::broadcast(x, dims))
    }

    /// Swaps two axes.
    #[track_caller]
    pub fn transpose(self, a: isize, b: isize) -> Value {
        self.along("transpose", a, |x, a| {
            resolve_axis("transpose", b, x.dims()).map(|b| x.transpose(a, b))
        })
    }

    /// Removes `axis`, which must have size 1.
    #[track_caller]
    pub fn squeeze(self, axis: isize) -> Value {
        self.along("squeeze", axis, movement::squeeze)
    }

    /// Inserts an axis of size 1, which then has the number `axis`.
    #[track_caller]
    pub fn unsqueeze(self, axis: isize) -> Value {
        self.map(|x| {
            resolve_gap("unsqueeze", axis, &x).and_then(|axis| movement::unsqueeze(x, axis))
        })
    }

    /// The positions `range` of `axis`.
    #[track_caller]
    pub fn slice(self, axis: isize, range: impl RangeBounds<usize>) -> Value {
        let range = (range.start_bound().cloned(), range.end_bound().cloned());
        self.along("slice", axis, |x, axis| slicing::slice(x, axis, range, 1))
    }

    /// Moves each element `by` positions toward the end of `axis`. `value` fills those left behind.
    #[track_caller]
    pub fn shift<E: Element>(self, axis: isize, by: isize, value: E) -> Value {
        self.along("shift", axis, |x, axis| {
            Ok(slicing::shift(with_room_for(x, E::DTYPE), axis, by, value.into()))
        })
    }

    /// `y[.., i, ..] = self[.., index[.., i, ..], ..]`, for integers that match this shape off `axis`.
    #[track_caller]
    pub fn gather(self, axis: isize, index: impl Into<Value>) -> Value {
        self.indexed("gather", axis, index.into(), |x, at, axis| index::gather(x, &at, axis))
    }

    /// Whole slices: the axes of the integers `index` take the place of `axis`.
    #[track_caller]
    pub fn index_select(self, axis: isize, index: impl Into<Value>) -> Value {
        self.indexed("index_select", axis, index.into(), index::index_select)
    }

    #[track_caller]
    fn indexed(
        self,
        op: &str,
        axis: isize,
        index: Value,
        apply: fn(Var, Var, usize) -> Result<Var>,
    ) -> Value {
        Self::combine(op, [self, index], |[x, index]| {
            require(op, "index", ValueKind::Int, &index.var)?;
            let axis = resolve_axis(op, axis, x.var.dims())?;
            apply(x.var, index.var, axis)
        })
    }

    /// A list of the parts of these `sizes`, which must add up to `axis`.
    #[track_caller]
    pub fn split(self, axis: isize, sizes: &[usize]) -> Value {
        self.map_leaves(|leaf| {
            let axis = resolve_axis("split", axis, leaf.var.dims())?;
            let parts = slicing::split(leaf.var.clone(), axis, sizes)?;
            parts.into_iter().map(|part| leaf.with(part)).collect()
        })
    }

    /// Joins the items of a list that is not empty along `axis`.
    #[track_caller]
    pub fn concat(self, axis: isize) -> Value {
        Self::combine_all("concat", self.into_iter().collect(), |leaves| {
            let axis = resolve_axis("concat", axis, leaves[0].var.dims())?;
            movement::concat(unify("concat", leaves)?, axis)
        })
    }

    /// Joins the items of a list that is not empty along a new `axis`. They have one shape.
    #[track_caller]
    pub fn stack(self, axis: isize) -> Value {
        Self::combine_all("stack", self.into_iter().collect(), |leaves| {
            let axis = resolve_gap("stack", axis, &leaves[0].var)?;
            movement::stack(unify("stack", leaves)?, axis)
        })
    }
}
