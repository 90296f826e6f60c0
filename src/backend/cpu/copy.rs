//! Strided copies between any two element types.

use super::gemm::{self, Matrix};
use super::threads::{self, Shared};
use crate::array::Array;
use crate::element::{DType, Element, Scalar, bf16, f16, with_element};
use crate::kernel::Operand;
use crate::shape::{Layout, Walk};
use half::slice::HalfFloatSliceExt;
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// Elements to a task. Below this, a pass over memory is done before a second thread could join.
pub const PIECE: usize = 1 << 14;

/// Casts `len` elements. Each side is a pointer and a step in elements.
pub type CastRun = unsafe fn((*mut u8, usize), (*const u8, usize), usize);

/// # Safety
/// Both runs are inside their buffers, and do not overlap.
unsafe fn cast_run<A: Element, B: Element>(
    to: (*mut u8, usize),
    from: (*const u8, usize),
    len: usize,
) {
    let (target, source) = (to.0.cast::<B>(), from.0.cast::<A>());
    // SAFETY: the caller's promise covers every access. A `bool` is read as a byte, which is valid
    // whatever a pooled buffer held before.
    unsafe {
        let read = |n: usize| match (A::DTYPE, B::DTYPE) {
            (DType::Bool, _) => (*source.add(n).cast::<u8>() != 0).to::<B>(),
            (from, to) if from == to => *source.add(n).cast::<B>(),
            _ => (*source.add(n)).to::<B>(),
        };
        match (to.1, from.1) {
            (1, 1) if const { A::DTYPE as u8 == B::DTYPE as u8 } => {
                target.copy_from_nonoverlapping(source.cast(), len);
            }
            (1, 1) => (0..len).for_each(|n| target.add(n).write(read(n))),
            (1, 0) => repeat(target, read(0), len),
            _ => (0..len).for_each(|n| target.add(n * to.1).write(read(n * from.1))),
        }
    }
}

/// # Safety
/// `len` elements are writable at `target`.
#[inline(never)] // one copy for each target type, and not one for each pair of types
unsafe fn repeat<B: Element>(target: *mut B, value: B, len: usize) {
    // SAFETY: the caller's promise.
    (0..len).for_each(|n| unsafe { target.add(n).write(value) });
}

/// Between `f32` and the half type `H`, which `half` converts with vector instructions.
///
/// # Safety
/// As for `cast_run`, and the target's bytes are initialised.
unsafe fn half_run<H: Element, const WIDENS: bool>(
    to: (*mut u8, usize),
    from: (*const u8, usize),
    len: usize,
) where
    [H]: HalfFloatSliceExt,
{
    // SAFETY: the caller's promise.
    unsafe {
        match ((to.1, from.1), WIDENS) {
            ((1, 1), true) => from_raw_parts(from.0.cast::<H>(), len)
                .convert_to_f32_slice(from_raw_parts_mut(to.0.cast(), len)),
            ((1, 1), false) => from_raw_parts_mut(to.0.cast::<H>(), len)
                .convert_from_f32_slice(from_raw_parts(from.0.cast(), len)),
            (_, true) => cast_run::<H, f32>(to, from, len),
            (_, false) => cast_run::<f32, H>(to, from, len),
        }
    }
}

pub fn caster(from: DType, to: DType) -> CastRun {
    match (from, to) {
        (DType::F16, DType::F32) => half_run::<f16, true>,
        (DType::BF16, DType::F32) => half_run::<bf16, true>,
        (DType::F32, DType::F16) => half_run::<f16, false>,
        (DType::F32, DType::BF16) => half_run::<bf16, false>,
        _ => with_element!(from, A => with_element!(to, B => cast_run::<A, B>)),
    }
}

/// Reads an operand, broadcast to a target layout, in that layout's memory order.
pub struct Reader<'a> {
    source: &'a [u8],
    walk: Walk<2>,
    cast: CastRun,
    sizes: [usize; 2],
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a Array, target: &Layout, dtype: DType) -> Self {
        Self {
            source: source.host(),
            walk: Walk::new([target, &source.layout().broadcast(target.dims)]),
            cast: caster(source.dtype(), dtype),
            sizes: [dtype.size(), source.dtype().size()],
        }
    }

    /// Writes all `count` elements by blocks, if the copy turns rows of four-byte elements into
    /// columns. An element at a time, that would take a cache miss for each.
    ///
    /// # Safety
    /// As for `read`, with the same type on both sides.
    unsafe fn transpose(&self, count: usize, target: &Shared<u8>) -> bool {
        const ROWS: usize = 32;
        let ([(columns, [1, across]), (rows, [down, 1])], planes) = self.walk.planes() else {
            return false;
        };
        if self.sizes != [4, 4] || rows < 8 || columns < 8 {
            return false;
        }
        let strips = rows.div_ceil(ROWS);
        threads::for_ranges(
            count / (rows * columns) * strips,
            PIECE.div_ceil(ROWS.min(rows) * columns),
            |units| {
                for (plane, row) in units.map(|unit| (unit / strips, unit % strips * ROWS)) {
                    planes.runs(plane..plane + 1, |[to, from], _| {
                        let source = Matrix {
                            start: self.source.as_ptr().cast_mut().cast(),
                            strides: [1, across],
                        };
                        let target = Matrix { start: target.at(0).cast(), strides: [down, 1] };
                        let size = [ROWS.min(rows - row), columns];
                        // SAFETY: the strip is inside both layouts, and is this task's alone.
                        unsafe {
                            gemm::transpose(
                                source.offset(from).from(row, 0),
                                target.offset(to).from(row, 0),
                                size,
                            )
                        };
                    });
                }
            },
        );
        true
    }

    /// Writes the elements at the positions in `range`.
    ///
    /// # Safety
    /// `target` is where the target layout's first element would be, and the elements in `range`
    /// are writable there.
    pub unsafe fn read(&self, range: Range<usize>, target: *mut u8) {
        let steps = self.walk.steps();
        self.walk.runs(range, |[to, from], len| {
            let to = target.wrapping_add(to * self.sizes[0]);
            let from = self.source.as_ptr().wrapping_add(from * self.sizes[1]);
            // SAFETY: the source run is inside its array, and the caller vouches for the target.
            unsafe { (self.cast)((to, steps[0]), (from, steps[1]), len) };
        });
    }
}

/// Writes `len` copies of `value`, cast to `dtype`.
///
/// # Safety
/// The run is writable.
pub unsafe fn fill(target: (*mut u8, usize), len: usize, dtype: DType, value: Scalar) {
    let (from, source): (_, *const u8) = match &value {
        Scalar::Float(value) => (DType::F64, std::ptr::from_ref(value).cast()),
        Scalar::Int(value) => (DType::I64, std::ptr::from_ref(value).cast()),
    };
    // SAFETY: with a step of 0 only `value` is read.
    unsafe { caster(from, dtype)(target, (source, 0), len) };
}

pub fn write(target: &mut Array, region: &Layout, source: &Operand) {
    let (dtype, count) = (target.dtype(), region.dims.count());
    if count == 0 {
        return;
    }
    let first = target.layout().offset;
    let bytes = &mut target.host_mut::<u8>()[..(region.end() - first) * dtype.size()];
    let start = Shared::of(&mut bytes[(region.offset - first) * dtype.size()..]);
    assert!(!region.repeats());
    match source {
        Operand::Array(source) => {
            let reader = Reader::new(source, region, dtype);
            // SAFETY: the slicing above showed that the region is inside the unique buffer, and
            // different positions are different elements.
            unsafe {
                if !(source.dtype() == dtype && reader.transpose(count, &start)) {
                    threads::for_ranges(count, PIECE, |range| reader.read(range, start.at(0)));
                }
            }
        }
        Operand::Scalar(value) => {
            let walk = Walk::new([region]);
            threads::for_ranges(count, PIECE, |range| {
                walk.runs(range, |[offset], len| {
                    let run = (start.at(offset * dtype.size()), walk.steps()[0]);
                    // SAFETY: as above.
                    unsafe { fill(run, len, dtype, *value) };
                });
            });
        }
    }
}
