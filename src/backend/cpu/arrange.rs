//! Brings operands to the type and layout that the fused kernels take: `f32`, which also serves the
//! half types. Each function copies only what is not so already.

use crate::array::Array;
use crate::element::DType::{self, F32};
use crate::error::OrPanic;
use crate::shape::{Dims, Layout};

/// In its own type, for a kernel that widens each task's share.
pub fn contiguous(x: &Array) -> Array {
    x.clone().contiguous()
}

/// Contiguous.
pub fn rows(x: &Array) -> Array {
    x.clone().contiguous_as(F32)
}

/// With the channels innermost.
pub fn image(x: &Array) -> Array {
    x.clone().arranged(Layout::channels_last(*x.dims()), F32)
}

/// In any layout whose last axis is contiguous.
pub fn heads(x: &Array) -> Array {
    if x.dtype() == F32 && x.layout().strides[3] == 1 { x.clone() } else { rows(x) }
}

/// The weight of a norm along the last axis of `x`.
pub fn weight_or_ones(x: &Array, weight: Option<&Array>) -> Array {
    weight.map_or_else(|| x.full_like(Dims::new(&x.dims()[x.rank() - 1..]), 1).cast(F32), rows)
}

/// As `dtype` with the packed `layout`, in a buffer that may be overwritten.
pub fn overwritable(x: Array, layout: Layout, dtype: DType) -> Array {
    if x.is_unique() { x.arranged(layout, dtype) } else { x.try_copy(layout, dtype).or_panic() }
}
