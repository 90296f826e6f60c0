//! The packers for half types. They leave lanes of a [`Format`], in the orders of `pack.rs`.

use super::format::Format;
use super::{Matrix, MatrixMut};
use crate::backend::cpu::simd::{Simd, WIDEST, padded};

/// How many rows of lanes ahead the operand is fetched. A block's rows are too short for the processor
/// to do that itself.
const AHEAD: usize = 4;

/// From one row to the next, in a buffer whose rows are written in whole vectors and have `len`
/// lanes. An odd number of cache lines keeps the rows from competing for the cache's sets.
pub fn pitch(len: usize) -> usize {
    (len.div_ceil(WIDEST) | 1) * WIDEST
}

/// Makes a row of lanes of each row of `from`, whose columns are the terms. They are a [`pitch`] apart.
///
/// # Safety
/// `from` has `rows` and `terms`.
pub unsafe fn pack_along<F: Format>(
    format: F,
    from: Matrix<'_, F::Element>,
    rows: usize,
    terms: usize,
    packed: &mut [f32],
) {
    let pitch = pitch(terms.div_ceil(F::TERMS));
    let to = MatrixMut::new(&mut packed[..rows * pitch], pitch);
    format.enable(
        #[inline(always)]
        move || {
            for row in 0..rows {
                let to = to.skip(row, 0).as_mut_ptr();
                // SAFETY: the caller's promise, and `packed` has been cut to hold every row.
                unsafe { pack_row(format, from.skip(row, 0), terms, to) };
            }
        },
    );
}

/// # Safety
/// `from` has a row of `terms`, and their lanes are writable at `to` in whole vectors.
#[inline(always)]
unsafe fn pack_row<F: Format>(format: F, from: Matrix<'_, F::Element>, terms: usize, to: *mut f32) {
    let (step, each) = (from.column_stride, F::LANES * F::TERMS);
    let direct = if step == 1 { terms / each } else { 0 };
    // SAFETY: the caller's promise, and a padded copy holds a vector's terms.
    unsafe {
        for n in 0..direct {
            let source = from.offset(n * each);
            format.simd().prefetch(source.skip(AHEAD, 0).as_ptr().cast());
            format.read_along(source.as_ptr(), each).write(to.add(n * F::LANES));
        }
        for n in direct..terms.div_ceil(each) {
            let gathered =
                padded(from.skip(0, n * each).as_ptr(), step, each.min(terms - n * each));
            format.read_along(gathered.as_ptr(), each).write(to.add(n * F::LANES));
        }
    }
}

/// Cuts the row-major `from`, whose rows are the terms, into panels of `width` columns, and stores them
/// one after another. `width` is a multiple of the format's lanes.
///
/// # Safety
/// `from` has `terms` and `columns`.
pub unsafe fn pack_across<F: Format>(
    format: F,
    from: Matrix<'_, F::Element>,
    [terms, columns]: [usize; 2],
    width: usize,
    packed: &mut [f32],
) {
    let (depth, panels) = (terms.div_ceil(F::TERMS), columns.div_ceil(width));
    let to = MatrixMut::new(&mut packed[..panels * depth * width], width);
    format.enable(
        #[inline(always)]
        move || {
            // A few rows at a time, so that memory is both read and written in runs.
            for first in (0..depth).step_by(4) {
                for panel in 0..panels {
                    let len = width.min(columns - panel * width);
                    for lane in first..depth.min(first + 4) {
                        let from = from.skip(lane * F::TERMS, panel * width);
                        let to = to.skip(panel * depth + lane, 0).as_mut_ptr();
                        // SAFETY: the caller's promise, and `packed` has been cut to hold every panel.
                        unsafe { pack_lanes(format, from, terms - lane * F::TERMS, len, to) };
                    }
                }
            }
        },
    );
}

/// Writes the first lane of each of `len` columns.
///
/// # Safety
/// `from` is row-major and has `terms` and `len`, and the lanes are writable at `to` in whole vectors.
#[inline(always)]
unsafe fn pack_lanes<F: Format>(
    format: F,
    from: Matrix<'_, F::Element>,
    terms: usize,
    len: usize,
    to: *mut f32,
) {
    for n in 0..len.div_ceil(F::LANES) {
        let (at, stride) = (n * F::LANES, from.row_stride);
        for row in AHEAD * F::TERMS..(AHEAD + 1) * F::TERMS {
            format.simd().prefetch(from.offset(at).skip(row, 0).as_ptr().cast());
        }
        // SAFETY: the caller's promise.
        unsafe {
            format.read_across(from.offset(at).as_ptr(), len - at, terms, stride).write(to.add(at))
        };
    }
}
