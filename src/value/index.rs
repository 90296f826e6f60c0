//! Reading and writing at the positions that integers name, and finding such positions.

use super::promotion::{common_type, require, unify_pair};
use super::{Value, ValueKind};
use crate::autodiff::Var;
use crate::element::DType;
use crate::error::Result;
use crate::ops::{index, scan};
use crate::shape::resolve_axis;

impl Value {
    /// `y[.., i, ..] = self[.., index[.., i, ..], ..]`, for integers that match this shape off `axis`.
    #[track_caller]
    pub fn gather(self, axis: isize, index: impl Into<Value>) -> Value {
        self.indexed("gather", axis, index.into(), &|x, at, axis| index::gather(x, &at, axis))
    }

    /// Whole slices: the axes of the integers `index` take the place of `axis`.
    #[track_caller]
    pub fn index_select(self, axis: isize, index: impl Into<Value>) -> Value {
        self.indexed("index_select", axis, index.into(), &index::index_select)
    }

    /// One element from each line along `axis`. The integers `index` and the result lack that axis.
    #[track_caller]
    pub fn pick(self, axis: isize, index: impl Into<Value>) -> Value {
        self.indexed("pick", axis, index.into(), &index::pick)
    }

    /// This, with `source[.., i, ..]` added at `[.., index[.., i, ..], ..]` along `axis`. The
    /// integers `index` have the shape of `source`.
    #[track_caller]
    pub fn scatter_add(
        self,
        axis: isize,
        index: impl Into<Value>,
        source: impl Into<Value>,
    ) -> Value {
        self.written("scatter_add", axis, [index.into(), source.into()], index::scatter_add)
    }

    /// As [`scatter_add`](Self::scatter_add), but it overwrites. Of several elements that go to one
    /// place, the last along `axis` stays.
    #[track_caller]
    pub fn scatter(self, axis: isize, index: impl Into<Value>, source: impl Into<Value>) -> Value {
        self.written("scatter", axis, [index.into(), source.into()], index::scatter)
    }

    /// This, with slice `i` of `source` added to its slice `index[i]`, along `axis`.
    #[track_caller]
    pub fn index_add(
        self,
        axis: isize,
        index: impl Into<Value>,
        source: impl Into<Value>,
    ) -> Value {
        self.written("index_add", axis, [index.into(), source.into()], index::index_add)
    }

    /// An op of this value and an integer `index`.
    #[track_caller]
    pub(super) fn indexed(
        self,
        op: &str,
        axis: isize,
        index: Value,
        apply: &dyn Fn(Var, Var, usize) -> Result<Var>,
    ) -> Value {
        Self::combine(op, [self, index], |[x, index]| {
            require(op, "index", ValueKind::Int, &index.var)?;
            let axis = resolve_axis(op, axis, x.var.dims())?;
            apply(x.var, index.var, axis)
        })
    }

    /// An op that writes a `source` into this value at an integer `index`.
    #[track_caller]
    pub(super) fn written(
        self,
        op: &str,
        axis: isize,
        [index, source]: [Value; 2],
        apply: fn(Var, &Var, Var, usize) -> Result<Var>,
    ) -> Value {
        Self::combine(op, [self, index, source], |[x, index, source]| {
            require(op, "index", ValueKind::Int, &index.var)?;
            let axis = resolve_axis(op, axis, x.var.dims())?;
            let leaves = [x, source];
            let dtype = common_type(&leaves);
            let [x, source] = unify_pair(op, leaves, dtype)?;
            apply(x, &index.var.detach(), source, axis)
        })
    }

    /// The values along `axis` from the smallest up, and the `i64` position that each came from.
    /// Ties keep their order, and NaN counts as the largest.
    #[track_caller]
    pub fn sort(self, axis: isize) -> (Value, Value) {
        self.along_to_pair("sort", axis, &|x, axis| scan::sort(x, axis, false))
    }

    /// [`sort`](Self::sort) from the largest down. Ties still keep their order.
    #[track_caller]
    pub fn sort_descending(self, axis: isize) -> (Value, Value) {
        self.along_to_pair("sort_descending", axis, &|x, axis| scan::sort(x, axis, true))
    }

    /// The first `k` of [`sort_descending`](Self::sort_descending).
    #[track_caller]
    pub fn topk(self, axis: isize, k: usize) -> (Value, Value) {
        self.along_to_pair("topk", axis, &|x, axis| scan::topk(x, axis, k))
    }

    /// An `i64` constant with a new last axis of `classes`: 1 at each of these integers, and 0
    /// elsewhere.
    #[track_caller]
    pub fn one_hot(&self, classes: usize) -> Value {
        self.clone().map(|index| {
            require("one_hot", "index", ValueKind::Int, &index)?;
            index::one_hot(&index, classes, DType::I64)
        })
    }
}
