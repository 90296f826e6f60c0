//! A batch of tiny products, such as rotations of points. Choosing a tile for each would take longer
//! than its arithmetic. Each sum has the same terms in the same order as on the tile.

use super::Product;
use crate::backend::cpu::simd::{Lane, Simd, with_simd_of};

/// The sums that are made side by side.
const COLUMNS: usize = 4;

impl<T: Lane> Product<'_, T> {
    pub fn is_tiny(m: usize, k: usize, n: usize) -> bool {
        m.saturating_mul(k).saturating_mul(n.div_ceil(COLUMNS)) <= 32
    }

    /// Runs `count` products like this one, without the epilogue. `steps` lead from each one's `c`,
    /// `a` and `b` to the next one's.
    ///
    /// # Safety
    /// See [`Product`], for each of them.
    pub unsafe fn run_tiny_batch(&self, count: usize, steps: [usize; 3]) {
        // SAFETY: the caller's promise.
        with_simd_of!(T, simd => unsafe { self.tiny_batch(simd, count, steps) })
    }

    /// # Safety
    /// As for `run_tiny_batch`.
    #[inline(always)]
    unsafe fn tiny_batch<S: Simd<T>>(self, _: S, count: usize, steps: [usize; 3]) {
        let Self { m, k, n, .. } = self;
        let [c_step, a_step, b_step] = steps;
        for first in (0..n).step_by(COLUMNS) {
            // Past the last column, that one is done again.
            let columns: [usize; COLUMNS] = std::array::from_fn(|j| (first + j).min(n - 1));
            for product in 0..count {
                let (a, b) = (self.a.offset(product * a_step), self.b.offset(product * b_step));
                let c = self.c.offset(product * c_step);
                for row in 0..m {
                    let mut sums = [T::ZERO; COLUMNS];
                    // SAFETY: the caller's promise.
                    unsafe {
                        for term in 0..k {
                            let left = *a.skip(row, term).as_ptr();
                            for j in 0..COLUMNS {
                                let right = *b.skip(term, columns[j]).as_ptr();
                                sums[j] = match S::FUSES {
                                    true => left.mul_add(right, sums[j]),
                                    false => left * right + sums[j],
                                };
                            }
                        }
                        for j in 0..COLUMNS {
                            *c.skip(row, 0).offset(columns[j]).as_mut_ptr() = sums[j];
                        }
                    }
                }
            }
        }
    }
}
