//! A few rows times a row-major matrix that is large, or of a half type.
//!
//! The tile goes down a panel, and so would wait for memory at each row of `b`. This goes along a few
//! rows of `b` at a time, which it holds in registers, and keeps the sums in the first-level cache.
//! Each sum has the same terms in the same order as on the tile.

use super::blocks::depths;
use super::format::{Format, Lanes, Single};
use super::panel::TILE_ROWS;
use super::{Epilogue, FEW_ROWS, Matrix, Product, panel_width_of};
use crate::backend::cpu::scratch::with_scratch_of;
use crate::backend::cpu::simd::{Lane, Simd, Storable, with_simd_of};
use crate::element::Float;
use std::ops::Range;

/// The lanes of each column that are in registers together.
const STEPS: usize = 4;
/// The sums that are kept at a time.
const SUMS: usize = 4096;
/// The numbers that a matrix spans when it is no longer likely to be in cache.
const LARGE: usize = 1 << 21;
/// The most vectors across a panel.
const MOST_VECTORS: usize = 4;

impl<T: Lane> Product<'_, T> {
    /// Whether `b` is too large to be in cache, where the tile is the faster. A tile that reads `b` only
    /// once keeps its lead for longer, the more cache lines it takes from each row.
    #[inline]
    pub(super) fn suits_streaming(&self) -> bool {
        let span = self.k.saturating_mul(self.b.row_stride);
        let lines =
            || if self.m <= TILE_ROWS { panel_width_of::<T>().div_ceil(T::LINE) } else { 1 };
        span >= LARGE && span >= LARGE * lines() && self.can_stream(panel_width_of::<T>())
    }

    /// # Safety
    /// See [`Product`]. It [`suits_streaming`](Self::suits_streaming).
    #[inline(never)]
    pub(super) unsafe fn run_streaming(&self) {
        // SAFETY: the caller's promise.
        with_simd_of!(T, token simd => unsafe { self.stream(Single::new(simd)) });
    }
}

impl<A: Float, B> Product<'_, A, B> {
    /// Whether the product has the form for it, with panels of `width` columns.
    #[inline]
    pub(super) fn can_stream(&self, width: usize) -> bool {
        self.m <= FEW_ROWS && self.b.column_stride == 1 && self.n >= width
    }
}

impl<T: Lane, E: Storable<T>> Product<'_, T, E> {
    /// # Safety
    /// See [`Product`], and so for the methods below. It [`can_stream`](Self::can_stream), and `a` holds
    /// lanes of the format.
    pub(super) unsafe fn stream<F: Format<T, Element = E>>(&self, format: F) {
        let width = F::TILE_VECTORS * F::LANES;
        let panels = self.n.div_ceil(width);
        let together = (SUMS / (self.m * width)).clamp(1, panels);
        with_scratch_of([together * self.m * width], |[sums]| {
            for first in (0..panels).step_by(together) {
                let sums = &mut sums[..together.min(panels - first) * self.m * width];
                for terms in depths(self.k, F::TERMS) {
                    format.enable(
                        #[inline(always)]
                        // SAFETY: the caller's promise.
                        || unsafe { self.stream_block(format, first, &terms, sums) },
                    );
                }
            }
        });
    }

    /// Where a panel starts. A last one that would stick out is moved back, over its neighbour.
    #[inline(always)]
    fn panel_start(&self, panel: usize, width: usize) -> usize {
        (panel * width).min(self.n - width)
    }

    /// Does some `terms` of the panels from `first` on. `sums` has room for all the rows of each.
    #[inline(always)]
    unsafe fn stream_block<F: Format<T, Element = E>>(
        &self,
        format: F,
        first: usize,
        terms: &Range<usize>,
        sums: &mut [T],
    ) {
        let width = F::TILE_VECTORS * F::LANES;
        let whole = terms.end - terms.len() % (STEPS * F::TERMS);
        sums.fill(T::ZERO);
        // SAFETY: the caller's promise, and these terms are inside the product.
        unsafe {
            for term in (terms.start..whole).step_by(STEPS * F::TERMS) {
                self.sweep::<F, STEPS>(format, first, term, F::TERMS, sums);
            }
            for term in (whole..terms.end).step_by(F::TERMS) {
                self.sweep::<F, 1>(format, first, term, terms.end - term, sums);
            }
        }
        let (simd, epilogue) =
            (format.simd(), if terms.start == 0 { self.epilogue } else { Epilogue::Add });
        for (panel, sums) in (first..).zip(sums.chunks_exact(self.m * width)) {
            let column = panel * width;
            let repeated = column - self.panel_start(panel, width);
            for (row, sums) in sums.chunks_exact(width).enumerate() {
                for (sums, column) in
                    sums[repeated..].chunks(F::LANES).zip((column..).step_by(F::LANES))
                {
                    let c = self.c.skip(row, column).as_mut_ptr();
                    // SAFETY: these columns are inside `c`.
                    unsafe { epilogue.apply(simd, simd.take(sums), column, c, sums.len()) };
                }
            }
        }
    }

    /// Adds `D` lanes' terms, from `term` on, to all the sums. A lane has at most `filled` of them.
    #[inline(always)]
    unsafe fn sweep<F: Format<T, Element = E>, const D: usize>(
        &self,
        format: F,
        first: usize,
        term: usize,
        filled: usize,
        sums: &mut [T],
    ) {
        let (simd, width) = (format.simd(), F::TILE_VECTORS * F::LANES);
        let Self { m, n, a, b, .. } = *self;
        let (a, b) = (a.skip(0, term / F::TERMS), b.skip(term, 0));
        let (mut at, end) = (sums.as_mut_ptr(), sums.as_mut_ptr_range().end);
        let mut column = first * width;
        while at < end {
            let b = b.offset(column.min(n - width));
            let mut right = [[simd.zeros(); MOST_VECTORS]; D];
            for d in 0..D {
                for v in 0..F::TILE_VECTORS {
                    let from = b.skip(d * F::TERMS, 0).offset(v * F::LANES).as_ptr();
                    // SAFETY: the caller's promise, and the panel is inside `b`.
                    right[d][v] =
                        unsafe { format.read_across(from, F::LANES, filled, b.row_stride) };
                }
            }
            // The next sweep reads the rows below.
            for row in D * F::TERMS..2 * D * F::TERMS {
                for line in 0..(width * size_of::<E>()).div_ceil(64) {
                    simd.prefetch(b.skip(row, 0).as_ptr().wrapping_byte_add(64 * line).cast());
                }
            }
            // SAFETY: the lanes are inside `a`, and `sums` has each row of the panel.
            unsafe {
                // Two rows have enough sums to hide their latency.
                for pair in 0..m / 2 {
                    add_rows::<T, F, D, 2>(
                        format,
                        a.skip(2 * pair, 0),
                        &right,
                        at.add(2 * pair * width),
                    );
                }
                if m % 2 == 1 {
                    add_rows::<T, F, D, 1>(
                        format,
                        a.skip(m - 1, 0),
                        &right,
                        at.add((m - 1) * width),
                    );
                }
                at = at.add(m * width);
            }
            column += width;
        }
    }
}

/// Adds `a × right` to `R` rows of a panel's sums.
///
/// # Safety
/// `a` has `R` rows and `D` columns, and the sums are writable.
#[inline(always)]
unsafe fn add_rows<T: Lane, F: Format<T>, const D: usize, const R: usize>(
    format: F,
    a: Matrix<'_, T>,
    right: &[[Lanes<F, T>; MOST_VECTORS]; D],
    sums: *mut T,
) {
    let simd = format.simd();
    let mut totals = [[simd.zeros(); MOST_VECTORS]; R];
    // SAFETY: the caller's promise.
    unsafe {
        for r in 0..R {
            for v in 0..F::TILE_VECTORS {
                totals[r][v] = simd.read(sums.add((r * F::TILE_VECTORS + v) * F::LANES));
            }
        }
        for d in 0..D {
            for r in 0..R {
                let left = simd.splat(*a.skip(r, d).as_ptr());
                for v in 0..F::TILE_VECTORS {
                    totals[r][v] = format.mul_add(left, right[d][v], totals[r][v]);
                }
            }
        }
        for r in 0..R {
            for v in 0..F::TILE_VECTORS {
                totals[r][v].write(sums.add((r * F::TILE_VECTORS + v) * F::LANES));
            }
        }
    }
}
