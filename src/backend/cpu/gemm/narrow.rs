//! A product with a few columns, such as the last layer of a small network.
//!
//! The tile's vectors run along a row of `c`, so most lanes would be idle. This computes `bᵀ aᵀ`, whose
//! vectors run down a column. Each sum has the same terms in the same order.

use super::blocks::DEPTH;
use super::{Epilogue, Matrix, MatrixMut, Product, panel_width_of, transpose};
use crate::backend::cpu::{scratch::with_scratch_of, simd::Lane};

impl<T: Lane> Product<'_, T> {
    #[inline]
    pub(super) fn is_narrow(&self) -> bool {
        let Self { m, k, n, a, .. } = *self;
        // Rows of `a` must first be transposed, which a very small product does not repay.
        let repays = || a.row_stride == 1 || a.column_stride == 1 && m * k >= 1024;
        n <= 4 && m >= 16 && (8..=DEPTH).contains(&k) && 16 * n <= panel_width_of::<T>() && repays()
    }

    /// # Safety
    /// See [`Product`]. It [`is_narrow`](Self::is_narrow).
    #[inline(never)]
    pub(super) unsafe fn run_narrow(&self) {
        let (Self { m, k, n, .. }, width) = (*self, panel_width_of::<T>());
        let packed_len = if self.a.row_stride == 1 { 0 } else { k * width };
        with_scratch_of([packed_len, n * width], |[packed, sums]| {
            for first in (0..m).step_by(width) {
                let rows = width.min(m - first);
                let mut b = self.a.skip(first, 0).transposed();
                if packed_len > 0 {
                    let stride = rows.next_multiple_of(width / 4);
                    if rows < stride {
                        // What lay in the idle lanes might be subnormal, and slow.
                        packed.fill(T::ZERO);
                    }
                    // SAFETY: these rows are inside `a`, and `packed` has room for them.
                    unsafe { transpose(b, MatrixMut::new(packed, stride), k, rows) };
                    b = Matrix::row_major(packed, stride);
                }
                let (a, c) = (self.b.transposed(), MatrixMut::new(sums, width));
                let turned = Product { m: n, k, n: rows, a, b, c, epilogue: Epilogue::Store };
                // SAFETY: the caller's promise, and the rows of `b` are contiguous.
                unsafe { turned.run_direct() };
                for (column, sums) in sums.chunks_exact(width).enumerate() {
                    // SAFETY: these rows of the column are inside `c`.
                    unsafe { self.store_column(first, column, &sums[..rows]) };
                }
            }
        });
    }

    /// Runs the epilogue into a column of `c`, from row `first` on.
    ///
    /// # Safety
    /// Those elements are inside `c`.
    #[inline(always)]
    unsafe fn store_column(&self, first: usize, column: usize, sums: &[T]) {
        let start = self.c.skip(first, column).as_mut_ptr();
        let targets = sums
            .iter()
            .enumerate()
            .map(|(row, &sum)| (start.wrapping_add(row * self.c.row_stride), sum));
        // SAFETY: the caller's promise.
        unsafe {
            match self.epilogue {
                Epilogue::Store => targets.for_each(|(target, sum)| *target = sum),
                Epilogue::Bias(bias) => {
                    targets.for_each(|(target, sum)| *target = sum + bias[column])
                }
                Epilogue::Add => targets.for_each(|(target, sum)| *target += sum),
            }
        }
    }
}
