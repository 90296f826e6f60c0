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

/// The two innermost axes of a copy that turns columns into rows.
struct Transposition {
    rows: usize,
    columns: usize,
    /// Between the rows of the target,
    row_stride: usize,
    /// and between the columns of the source.
    column_stride: usize,
    /// Over the other axes.
    planes: Walk<2>,
}

impl Transposition {
    fn of(walk: Walk<2>) -> Option<Self> {
        let ([(columns, [1, column_stride]), (rows, [row_stride, 1])], planes) = walk.planes()
        else {
            return None;
        };
        let suits = rows >= 8 && columns >= 8 && column_stride > 1;
        suits.then_some(Self { rows, columns, row_stride, column_stride, planes })
    }

    /// Copies a strip of rows at a time. An element at a time, it would take a cache miss for each.
    fn run(&self, target: &mut Array, region: &Layout, source: &Array) {
        match (source.dtype() == target.dtype(), source.dtype().size()) {
            (true, 4) => self.in_registers::<f32>(target, region, source),
            (true, 8) => self.in_registers::<f64>(target, region, source),
            _ => self.by_casts(target, region, source),
        }
    }

    /// Calls `task` with each strip's offsets in the target and in the source, and its rows.
    fn for_strips(&self, region: &Layout, task: &(dyn Fn([usize; 2], usize) + Sync)) {
        const STRIP_ROWS: usize = 32;
        let Self { rows, columns, row_stride, planes, .. } = *self;
        let strips = rows.div_ceil(STRIP_ROWS);
        let units = region.dims.count() / (rows * columns) * strips;
        threads::for_ranges(units, PIECE.div_ceil(STRIP_ROWS.min(rows) * columns), |units| {
            for unit in units {
                let (plane, row) = (unit / strips, unit % strips * STRIP_ROWS);
                let [to, from] = planes.offsets(plane);
                task([to + row * row_stride, from + row], STRIP_ROWS.min(rows - row));
            }
        });
    }

    /// For elements that are as long as a `T`.
    fn in_registers<T: Lane>(&self, target: &mut Array, region: &Layout, source: &Array) {
        let first = target.layout().offset;
        let source = Matrix::strided(source.host::<T>(), 1, self.column_stride);
        let target = &mut target.host_mut()[region.offset - first..region.end() - first];
        let target = MatrixMut::new(target, self.row_stride);
        // SAFETY: the strip is inside both layouts, and is this task's alone.
        self.for_strips(region, &|[to, from], rows| unsafe {
            gemm::transpose(source.offset(from), target.offset(to), rows, self.columns);
        });
    }

    /// By blocks that are narrow enough to keep their source in cache.
    fn by_casts(&self, target: &mut Array, region: &Layout, source: &Array) {
        const BLOCK_COLUMNS: usize = 32;
        let Self { columns, row_stride, column_stride, .. } = *self;
        let cast = cast::between(source.dtype(), target.dtype());
        let (source_size, target_size) = (source.dtype().size(), target.dtype().size());
        let (source, target) = (source.host::<u8>(), bytes_of(target, region));
        self.for_strips(region, &|[to, from], rows| {
            for column in (0..columns).step_by(BLOCK_COLUMNS) {
                let len = BLOCK_COLUMNS.min(columns - column);
                for row in 0..rows {
                    let to = target.at((to + row * row_stride + column) * target_size);
                    let from = &source[(from + row + column * column_stride) * source_size..];
                    let from = Run { start: from.as_ptr(), step: column_stride };
                    // SAFETY: the strip is inside both layouts, and is this task's alone.
                    unsafe { cast(Run::contiguous(to), from, len) };
                }
            }
        });
    }
}

/// Whether a copy between these layouts, of the same dims, turns columns into rows.
pub fn transposes(source: &Layout, target: &Layout) -> bool {
    !source.steps_like(target) && Transposition::of(Walk::new([target, source])).is_some()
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
            if let Some(transposition) = Transposition::of(reader.transfer.walk) {
                return transposition.run(target, region, source);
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
