//! Lets a kernel for `f32` work on a half type, one task's share at a time. That share stays in cache,
//! and no array is widened whole. The arrays are contiguous, and one of a working type is
//! lent as it is.

use super::scratch::with_scratch_of;
use super::simd::Lane;
use super::{cast, threads};
use crate::array::Array;
use std::ops::Range;

/// Lends `body` the elements of `x` that are in `range`.
#[inline]
pub fn read<T: Lane, R>(x: &Array, range: Range<usize>, body: impl FnOnce(&[T]) -> R) -> R {
    if const { T::IS_DOUBLE } || x.dtype() == T::DTYPE {
        return body(&x.elements()[range]);
    }
    let size = x.dtype().size();
    with_scratch_of([range.len()], |[values]| {
        cast::widen(&x.host()[range.start * size..range.end * size], x.dtype(), values);
        body(values)
    })
}

/// What a task is given to write over.
#[derive(Clone, Copy, PartialEq)]
pub enum Contents {
    Unspecified,
    Kept,
}

/// Calls `task` with each `piece` elements of the unique `y` and the position that they start at, and
/// rounds what it leaves there into `y`.
#[inline]
pub fn write<T: Lane>(
    y: &mut Array,
    contents: Contents,
    piece: usize,
    task: &(dyn Fn(usize, &mut [T]) + Sync),
) {
    let (dtype, size, count) = (y.dtype(), y.dtype().size(), y.count());
    if const { T::IS_DOUBLE } || dtype == T::DTYPE {
        return threads::for_pieces(y.elements_mut(), piece, task);
    }
    threads::for_pieces(&mut y.host_mut()[..count * size], piece * size, |start, bytes| {
        with_scratch_of([bytes.len() / size], |[values]| {
            if contents == Contents::Kept {
                cast::widen(bytes, dtype, values);
            }
            task(start / size, values);
            cast::narrow(values, dtype, bytes);
        })
    });
}
