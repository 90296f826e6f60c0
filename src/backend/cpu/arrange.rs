//! Brings operands to the type and layout that the fused kernels take: `f32`, which also serves the
//! half types, unless a function is told another. Each copies only what is not so already.

use super::simd::Lane;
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
    rows_of::<f32>(x)
}

pub fn rows_of<T: Lane>(x: &Array) -> Array {
    x.clone().contiguous_as(T::DTYPE)
}

/// With the channels innermost.
pub fn image(x: &Array) -> Array {
    image_of::<f32>(x)
}

pub fn image_of<T: Lane>(x: &Array) -> Array {
    x.clone().arranged(Layout::channels_last(*x.dims()), T::DTYPE)
}

/// In any layout whose last axis is contiguous.
pub fn heads(x: &Array) -> Array {
    if x.dtype() == F32 && x.layout().strides[3] == 1 { x.clone() } else { rows(x) }
}

/// The weight of a norm along the last axis of `x`.
pub fn weight_or_ones<T: Lane>(x: &Array, weight: Option<&Array>) -> Array {
    weight.map_or_else(
        || x.full_like(Dims::new(&x.dims()[x.rank() - 1..]), 1).cast(T::DTYPE),
        rows_of::<T>,
    )
}

/// As `dtype` with the packed `layout`, in a buffer that may be overwritten.
pub fn overwritable(x: Array, layout: Layout, dtype: DType) -> Array {
    if x.is_unique() { x.arranged(layout, dtype) } else { x.try_copy(layout, dtype).or_panic() }
}
