//! Copies between any two layouts, with a cast on the way.

use super::cast::{self, Cast, Run};
use super::gemm::{self, Matrix, MatrixMut};
use super::simd::Lane;
use super::threads::{self, PIECE, Shared};
use crate::array::Array;
use crate::element::{DType, Number};
use crate::kernel::{Input, Operand};
use crate::shape::{Layout, Walk};
use std::ops::Range;

/// A cast from one layout, broadcast, to another, in the second's memory order.
pub struct Transfer {
    walk: Walk<2>,
    cast: Cast,
    /// The bytes in an element of the source,
    source_size: usize,
    /// and of the target.
    target_size: usize,
}

impl Transfer {
    pub fn new(source: &Layout, from: DType, target: &Layout, to: DType) -> Self {
        Self {
            walk: Walk::new([target, &source.broadcast(target.dims)]),
            cast: cast::between(from, to),
            source_size: from.size(),
            target_size: to.size(),
        }
    }

    /// Writes the elements at the positions in `range`.
    ///
    /// # Safety
    /// `source` is the source layout's first element. `target` is where the target layout's first
    /// would be, and the elements in `range` are writable.
    pub unsafe fn run(&self, range: Range<usize>, source: *const u8, target: *mut u8) {
        let [target_step, source_step] = self.walk.steps();
        self.walk.runs(range, |[to, from], len| {
            let to = Run { start: target.wrapping_add(to * self.target_size), step: target_step };
            let start = source.wrapping_add(from * self.source_size);
            // SAFETY: the caller's promise.
            unsafe { (self.cast)(to, Run { start, step: source_step }, len) };
        });
    }
}

/// A [`Transfer`] from an array.
pub struct Reader<'a> {
    source: &'a [u8],
    transfer: Transfer,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a Array, target: &Layout, dtype: DType) -> Self {
        let transfer = Transfer::new(source.layout(), source.dtype(), target, dtype);
        Self { source: source.host(), transfer }
    }

    /// # Safety
    /// As for the target of [`Transfer::run`].
    pub unsafe fn read(&self, range: Range<usize>, target: *mut u8) {
        // SAFETY: the source is an array, and the caller vouches for the target.
        unsafe { self.transfer.run(range, self.source.as_ptr(), target) };
    }

    /// Fills `values` with the elements from position `start` on.
    ///
    /// # Safety
    /// The target layout is packed and has these positions, and `T` is the target's type.
    pub unsafe fn read_into<T: Number>(&self, start: usize, values: &mut [T]) {
        let origin = values.as_mut_ptr().wrapping_sub(start);
        // SAFETY: in a packed layout, these positions land in `values`.
        unsafe { self.read(start..start + values.len(), origin.cast()) };
    }
}

/// Copies by blocks and returns `true`, if the copy turns rows of elements as long as a `T` into
/// columns. An element at a time, that would take a cache miss for each.
fn try_transpose<T: Lane>(
    target: &mut Array,
    region: &Layout,
    source: &Array,
    walk: Walk<2>,
) -> bool {
    const STRIP_ROWS: usize = 32;
    let ([(columns, [1, column_stride]), (rows, [row_stride, 1])], planes) = walk.planes() else {
        return false;
    };
    if source.dtype() != target.dtype()
        || source.dtype().size() != size_of::<T>()
        || rows < 8
        || columns < 8
    {
        return false;
    }
    let first = target.layout().offset;
    let source = Matrix::strided(source.host::<T>(), 1, column_stride);
    let target = &mut target.host_mut()[region.offset - first..region.end() - first];
    let target = MatrixMut::new(target, row_stride);
    let strips = rows.div_ceil(STRIP_ROWS);
    let units = region.dims.count() / (rows * columns) * strips;
    threads::for_ranges(units, PIECE.div_ceil(STRIP_ROWS.min(rows) * columns), |units| {
        for unit in units {
            let (plane, row) = (unit / strips, unit % strips * STRIP_ROWS);
            planes.runs(plane..plane + 1, |[to, from], _| {
                let from = source.offset(from).skip(row, 0);
                let to = target.offset(to).skip(row, 0);
                // SAFETY: the strip is inside both layouts, and is this task's alone.
                unsafe { gemm::transpose(from, to, STRIP_ROWS.min(rows - row), columns) };
            });
        }
    });
    true
}

/// The bytes of the unique `target`, from the first element of `region` to its last.
fn bytes_of<'a>(target: &'a mut Array, region: &Layout) -> Shared<'a, u8> {
    let size = target.dtype().size();
    let first = target.layout().offset;
    Shared::of(
        &mut target.host_mut()[(region.offset - first) * size..(region.end() - first) * size],
    )
}

/// Sets the elements of `target`'s buffer that `region` covers.
pub fn write(target: &mut Array, region: &Layout, source: &Operand<'_>) {
    let dtype = target.dtype();
    let count = region.dims.count();
    if count == 0 {
        return;
    }
    match source.read() {
        Input::Array(source) => {
            let reader = Reader::new(source, region, dtype);
            let walk = reader.transfer.walk;
            if try_transpose::<f32>(target, region, source, walk)
                || try_transpose::<f64>(target, region, source, walk)
            {
                return;
            }
            let bytes = bytes_of(target, region);
            // SAFETY: `bytes` covers the region, and different positions are different elements.
            threads::for_ranges(count, PIECE, |range| unsafe { reader.read(range, bytes.at(0)) });
        }
        Input::Scalar(value) => {
            let bytes = bytes_of(target, region);
            let walk = Walk::new([region]);
            let [step] = walk.steps();
            threads::for_ranges(count, PIECE, |range| {
                walk.runs(range, |[offset], len| {
                    let run = Run { start: bytes.at(offset * dtype.size()), step };
                    // SAFETY: `bytes` covers the region, and each task has its own positions.
                    unsafe { cast::fill(run, len, dtype, value) };
                });
            });
        }
    }
}
