//! Reducing rows by an id, and counting, looking up and repeating elements.
//!
//! Where the size of a result depends on the data, the twin whose name ends in `_static` is given it.

use super::promotion::{
    as_float, as_number, common_type, for_sum, require, unify_pair, with_room_for,
};
use super::{Leaf, Value, ValueKind};
use crate::element::{DType, Element, Scalar};
use crate::ops::{repeat, search, segments};

macro_rules! segment_ops {
    ($($method:ident = $op:ident of $prepare:ident;)*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($method), "`](crate::Tensor::", stringify!($method), ").")]
        #[track_caller]
        pub fn $method(self, ids: impl Into<Value>, segments: usize) -> Value {
            self.indexed(stringify!($method), 0, ids.into(), &|x, ids, _| {
                segments::$op($prepare(x), &ids, segments)
            })
        }
    )*};
}

impl Value {
    segment_ops! {
        segment_sum = sum of for_sum;
        segment_mean = mean of as_float;
        segment_max = max of as_number;
        segment_softmax = softmax of as_float;
    }

    /// The `i64` index of each element that is not zero or `false`, as `[count, rank]`.
    #[track_caller]
    pub fn nonzero(&self) -> Value {
        self.clone().map(|x| search::nonzero(&x, None))
    }

    /// The first `size` rows of [`nonzero`](Self::nonzero), and then rows of −1 if there are fewer.
    #[track_caller]
    pub fn nonzero_static(&self, size: usize) -> Value {
        self.clone().map(|x| search::nonzero(&x, Some(size)))
    }

    /// A vector of the elements where the `bool` `mask` is true. The two broadcast.
    #[track_caller]
    pub fn masked_select(self, mask: impl Into<Value>) -> Value {
        self.selected(mask.into(), None, DType::Bool, 0.into())
    }

    /// The first `size` of [`masked_select`](Self::masked_select), and then `fill` if there are fewer.
    #[track_caller]
    pub fn masked_select_static<E: Element>(
        self,
        mask: impl Into<Value>,
        size: usize,
        fill: E,
    ) -> Value {
        self.selected(mask.into(), Some(size), E::DTYPE, fill.into())
    }

    #[track_caller]
    fn selected(self, mask: Value, size: Option<usize>, fill_type: DType, fill: Scalar) -> Value {
        Self::combine("masked_select", [self, mask], |[x, mask]| {
            require("masked_select", "mask", ValueKind::Bool, &mask.var)?;
            search::masked_select(with_room_for(x.var, fill_type), &mask.var, size, fill)
        })
    }

    /// How often each number from 0 to the largest occurs among these integers.
    #[track_caller]
    pub fn bincount(&self) -> Value {
        self.counted(None)
    }

    /// How often each number in `0..bins` occurs among these integers. Any other is an error.
    #[track_caller]
    pub fn bincount_static(&self, bins: usize) -> Value {
        self.counted(Some(bins))
    }

    #[track_caller]
    fn counted(&self, bins: Option<usize>) -> Value {
        self.clone().map(|x| {
            require("bincount", "operand", ValueKind::Int, &x)?;
            search::bincount(&x, bins)
        })
    }

    /// [`Tensor::searchsorted`](crate::Tensor::searchsorted).
    #[track_caller]
    pub fn searchsorted(&self, values: impl Into<Value>) -> Value {
        self.searched(values.into(), false)
    }

    /// [`Tensor::searchsorted_right`](crate::Tensor::searchsorted_right).
    #[track_caller]
    pub fn searchsorted_right(&self, values: impl Into<Value>) -> Value {
        self.searched(values.into(), true)
    }

    #[track_caller]
    fn searched(&self, values: Value, right: bool) -> Value {
        Self::combine("searchsorted", [self.clone(), values], |leaves| {
            let leaves = leaves.map(|leaf| Leaf { var: leaf.var.detach(), ..leaf });
            // Promotion alone would wrap one number to the type of narrower integers.
            let dtype = match common_type(&leaves) {
                dtype if leaves.iter().all(|leaf| leaf.var.dtype() == dtype) => dtype,
                dtype if dtype.is_float() => dtype,
                _ => DType::I64,
            };
            let [sorted, values] = unify_pair("searchsorted", leaves, dtype)?;
            search::searchsorted(&sorted, &values, right)
        })
    }

    /// The whole of `axis`, `times` over.
    #[track_caller]
    pub fn tile(self, axis: isize, times: usize) -> Value {
        self.along("tile", axis, |x, axis| repeat::tile(x, axis, times))
    }

    /// Each position of `axis`, `times` in a row.
    #[track_caller]
    pub fn repeat_interleave(self, axis: isize, times: usize) -> Value {
        self.along("repeat_interleave", axis, |x, axis| repeat::repeat_interleave(x, axis, times))
    }

    /// Position `i` of `axis`, `counts[i]` times in a row.
    #[track_caller]
    pub fn repeat_interleave_by(self, axis: isize, counts: impl Into<Value>) -> Value {
        self.indexed("repeat_interleave_by", axis, counts.into(), &|x, counts, axis| {
            search::repeat_interleave_by(x, &counts, axis, None)
        })
    }

    /// [`repeat_interleave_by`](Self::repeat_interleave_by) for counts that must add up to `size`.
    #[track_caller]
    pub fn repeat_interleave_by_static(
        self,
        axis: isize,
        counts: impl Into<Value>,
        size: usize,
    ) -> Value {
        self.indexed("repeat_interleave_by", axis, counts.into(), &|x, counts, axis| {
            search::repeat_interleave_by(x, &counts, axis, Some(size))
        })
    }

    /// For a list of vectors, the list of their coordinates at each point of the grid that they span.
    /// Vector `n` runs along axis `n`.
    #[track_caller]
    pub fn meshgrid(self) -> Value {
        let lines: Vec<Value> = self.into_iter().collect();
        let mut grids = Vec::new();
        for axis in 0..lines.len() {
            grids.push(Self::combine_all("meshgrid", lines.clone(), |leaves| {
                repeat::meshgrid(&Vec::from_iter(leaves.into_iter().map(|leaf| leaf.var)), axis)
            }));
        }
        grids.into()
    }
}
