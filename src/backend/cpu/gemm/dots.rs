//! A few rows times a transposed matrix, as dot products. This is a linear layer on one token, and
//! it runs at the speed of memory because each weight is read once, in order.

use super::{Epilogue, Product};
use crate::backend::cpu::simd::{Simd, with_simd};
use crate::kernel::Real;

pub const MOST_ROWS: usize = 4;
/// Sums in flight, and streams for the prefetcher.
const COLUMNS: usize = 8;

impl Product<'_> {
    /// # Safety
    /// See [`Product`]. The rows of `a` and the columns of `b` are contiguous.
    pub unsafe fn run_dots(&self) {
        // SAFETY: the caller's promise.
        with_simd!(simd => unsafe { self.all_dots(simd) });
    }

    /// # Safety
    /// As for `run_dots`.
    #[inline(always)]
    unsafe fn all_dots<S: Simd>(&self, simd: S) {
        for first in (0..self.n).step_by(COLUMNS) {
            for row in 0..self.m {
                // SAFETY: the caller's promise.
                let totals = unsafe { self.dots(simd, row, first) };
                // SAFETY: the caller's promise.
                let c = unsafe { self.c.row_mut(row, self.n) };
                for (column, total) in (first..self.n).zip(totals) {
                    c[column] = match self.epilogue {
                        Epilogue::Store => total,
                        Epilogue::Bias(bias) => total + bias[column],
                        Epilogue::Add => total + c[column],
                    };
                }
            }
        }
    }

    /// A row of `a` times each column of `b` from `first` on. Past the last column, that one is
    /// done again.
    ///
    /// # Safety
    /// As for `run_dots`.
    #[inline(always)]
    unsafe fn dots<S: Simd>(&self, simd: S, row: usize, first: usize) -> [f32; COLUMNS] {
        let a = self.a.skip(row, 0).as_ptr();
        let mut b = [a; COLUMNS];
        for j in 0..COLUMNS {
            b[j] = self.b.skip(0, (first + j).min(self.n - 1)).as_ptr();
        }
        let rest = self.k % S::LANES;
        let whole = self.k - rest;
        let mut sums = [simd.splat(0.0); COLUMNS];
        // SAFETY: the row and the columns have `k` numbers each.
        unsafe {
            for at in (0..whole).step_by(S::LANES) {
                let left = simd.read(a.add(at));
                for j in 0..COLUMNS {
                    sums[j] = left.mul_add(simd.read(b[j].add(at)), sums[j]);
                }
            }
            if rest > 0 {
                let left = simd.read_first(a.add(whole), rest);
                for j in 0..COLUMNS {
                    sums[j] = left.mul_add(simd.read_first(b[j].add(whole), rest), sums[j]);
                }
            }
        }
        let mut totals = [0.0; COLUMNS];
        for j in 0..COLUMNS {
            totals[j] = sums[j].sum();
        }
        totals
    }
}
