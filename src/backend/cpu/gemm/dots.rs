//! A few rows times a transposed matrix, as dot products. This is a linear layer on one token, and
//! it runs at the speed of memory because each weight is read once, in order.

use super::{Finish, Product};
use crate::backend::cpu::simd::{Simd, Vector, with_simd};
use crate::kernel::Real;

pub const MOST_ROWS: usize = 4;
/// Sums in flight, and streams for the prefetcher.
const COLUMNS: usize = 8;

impl Product {
    /// # Safety
    /// See [`Product`]. The rows of `a` and the columns of `b` are contiguous.
    pub unsafe fn run_dots(&self) {
        let [m, _, n] = self.sizes;
        with_simd!(simd => for column in (0..n).step_by(COLUMNS) {
            for row in 0..m {
                // SAFETY: the caller's promise.
                unsafe { self.dots(simd, row, column) };
            }
        });
    }

    #[inline(always)]
    unsafe fn dots<S: Simd>(&self, simd: S, row: usize, first: usize) {
        let ([_, k, n], a) = (self.sizes, self.a.from(row, 0).start);
        // Past the last column, that one is done again and thrown away.
        let mut b = [a; COLUMNS];
        for (j, start) in b.iter_mut().enumerate() {
            *start = self.b.from(0, (first + j).min(n - 1)).start;
        }
        let (mut sums, whole) = ([simd.splat(0.0); COLUMNS], k - k % S::LANES);
        // SAFETY: the caller's promise.
        unsafe {
            for at in (0..whole).step_by(S::LANES) {
                let left = simd.read(a.add(at));
                for j in 0..COLUMNS {
                    sums[j] = left.mul_add(simd.read(b[j].add(at)), sums[j]);
                }
            }
            if whole < k {
                let left = Vector(simd, simd.load_first(a.add(whole), k - whole));
                for j in 0..COLUMNS {
                    sums[j] = left.mul_add(
                        Vector(simd, simd.load_first(b[j].add(whole), k - whole)),
                        sums[j],
                    );
                }
            }
            let mut totals = [0.0; COLUMNS];
            for j in 0..COLUMNS {
                totals[j] = sums[j].sum();
            }
            for (column, total) in (first..n).zip(totals) {
                let to = self.c.from(row, column).start;
                *to = match self.finish {
                    Finish::Store => total,
                    Finish::Bias(bias) => total + *bias.add(column),
                    Finish::Add => total + *to,
                };
            }
        }
    }
}
