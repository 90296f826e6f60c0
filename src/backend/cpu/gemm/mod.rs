//! The `f32` matrix product.
//!
//! All the arithmetic is in one register tile (`panel.rs`), which convolution and attention use
//! too. `blocks.rs` has the loops that feed it from the right level of cache.

mod blocks;
mod dots;
mod pack;
mod packed;
mod panel;

pub use pack::{pack_columns, transpose};
pub use packed::Packed;
pub use panel::{Depth, Finish, Panel, Rows, panel_width};

/// A strided matrix, whose size its user knows.
#[derive(Clone, Copy)]
pub struct Matrix<T = f32> {
    pub start: *mut T,
    /// From one row to the next, and from one column to the next.
    pub strides: [usize; 2],
}

// SAFETY: it is only an address. Whoever writes through it says why no two tasks conflict.
unsafe impl<T: Sync> Sync for Matrix<T> {}

impl<T> Matrix<T> {
    /// For reading only.
    pub fn of(values: &[T], strides: [usize; 2]) -> Self {
        Self { start: values.as_ptr().cast_mut(), strides }
    }

    /// Row-major, with `stride` from one row to the next.
    pub fn rows(values: &mut [T], stride: usize) -> Self {
        Self { start: values.as_mut_ptr(), strides: [stride, 1] }
    }

    /// The part from this element on.
    #[inline]
    pub fn from(self, row: usize, column: usize) -> Self {
        let [down, across] = self.strides;
        self.offset(row * down + column * across)
    }

    #[inline]
    pub fn offset(self, elements: usize) -> Self {
        Self { start: self.start.wrapping_add(elements), strides: self.strides }
    }

    /// The first `len` elements of a row of a row-major matrix.
    ///
    /// # Safety
    /// They exist, and nothing writes them while the slice lives.
    #[inline]
    pub unsafe fn row<'a>(self, row: usize, len: usize) -> &'a [T] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.from(row, 0).start, len) }
    }

    /// # Safety
    /// As for `row`, and nothing reads them either.
    #[inline]
    pub unsafe fn row_mut<'a>(self, row: usize, len: usize) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.from(row, 0).start, len) }
    }

    #[inline]
    pub fn transposed(self) -> Self {
        Self { start: self.start, strides: [self.strides[1], self.strides[0]] }
    }
}

/// `c = a × b`, then `finish`, for `[m, k, n]`.
///
/// Whoever makes one vouches that the matrices have those sizes, that a whole vector may be read at
/// any element of `b` or the bias, and that `c` is row-major and this thread's alone.
#[derive(Clone, Copy)]
pub struct Product {
    pub sizes: [usize; 3],
    pub a: Matrix,
    pub b: Matrix,
    pub c: Matrix,
    pub finish: Finish,
}

impl Product {
    /// Whether `run_dots` is the way: `a` and `b` both step by 1 along the sum, and there are too
    /// few rows to repay transposing `b`.
    pub fn suits_dots(rows: usize, a_step: usize, b_step: usize) -> bool {
        rows <= dots::MOST_ROWS && a_step == 1 && b_step == 1
    }

    /// With no packing or blocking, for a row-major `b` and operands that are in cache.
    ///
    /// # Safety
    /// See [`Product`].
    pub unsafe fn run_direct(&self) {
        let ([m, k, n], Self { a, b, c, .. }) = (self.sizes, self);
        let depth = Depth { segments: &[[0, 0]], len: k, steps: [a.strides[1], b.strides[0]] };
        let width = panel_width();
        for column in (0..n).step_by(width) {
            let panel = Panel {
                size: [m, width.min(n - column)],
                a: (a.start, Rows::Every(a.strides[0])),
                b: b.from(0, column).start,
                c: (c.from(0, column).start, Rows::Every(c.strides[0])),
                depth,
                finish: self.finish.from(column),
            };
            // SAFETY: the panel is a part of this product.
            unsafe { panel.run() };
        }
    }
}
