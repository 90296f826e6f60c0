//! The `f32` matrix product on one thread.
//!
//! All the arithmetic is in one register tile (`panel.rs`), which convolution and attention use
//! too. This file is the loop nest that feeds it from the right level of cache.

mod dots;
mod pack;
mod panel;

pub use pack::{pack_columns, transpose};
pub use panel::{Depth, Finish, Panel, Rows, panel_width};

use super::scratch::with_scratch;
use panel::TILE_ROWS;

/// The depth of one pass: a panel this deep stays in the first-level cache.
const DEPTH: usize = 256;
/// The rows that meet a panel at a time: that much of `a` stays in the second-level cache.
const ROWS: usize = 24 * TILE_ROWS;
/// The columns of `b` that are packed at a time.
const COLUMNS: usize = 1024;
/// An operand that spans no more numbers than this is used where it lies.
const SMALL: usize = 6 << 10;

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

/// `0..len` in the fewest equal steps of at most `most`, which are multiples of `unit`.
fn blocks(len: usize, most: usize, unit: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    let step = len.div_ceil(len.div_ceil(most).max(1)).next_multiple_of(unit).max(1);
    (0..len).step_by(step).map(move |start| (start, step.min(len - start)))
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

    /// Each element is summed in an order that depends on `k` alone. So a product may be cut into
    /// any rectangles, for any number of threads, and give the same bits.
    ///
    /// # Safety
    /// See [`Product`]. `k` is not 0.
    pub unsafe fn run(&self) {
        let ([m, k, n], width) = (self.sizes, panel_width());
        let depth = k.min(DEPTH);
        let packs_a = self.a.strides[1] != 1 && n > width && depth * self.a.strides[1] > SMALL;
        let packs_b =
            self.b.strides[1] != 1 || (m > TILE_ROWS && depth * self.b.strides[0] > SMALL);
        if !packs_a && !packs_b && k <= DEPTH && m <= ROWS {
            // SAFETY: the caller's promise.
            return unsafe { self.run_direct() };
        }
        // A row-major `b` is best read in long runs. A transposed one is packed a panel at a time,
        // just before its use. With one block of rows, nothing need be kept after that use.
        let batch = if self.b.strides[1] == 1 { 256 } else { width };
        let kept = n.min(if m > ROWS { COLUMNS } else { batch }).next_multiple_of(width);
        let a_len = if packs_a { m.min(ROWS).next_multiple_of(TILE_ROWS) * depth } else { 0 };
        with_scratch([a_len, if packs_b { kept * depth } else { 0 }], |[packed_a, packed_b]| {
            for (first_column, columns) in blocks(n, COLUMNS, width) {
                for (deep, len) in blocks(k, DEPTH, 8) {
                    for (row, rows) in blocks(m, ROWS, TILE_ROWS) {
                        let a = self.a.from(row, deep);
                        let (a, a_step) = match packs_a {
                            // SAFETY: this block is inside `a`.
                            true => unsafe {
                                pack::pack_rows(a, [rows, len], packed_a);
                                ((packed_a.as_ptr(), Rows::Tiled(len)), TILE_ROWS)
                            },
                            false => {
                                ((a.start.cast_const(), Rows::Every(a.strides[0])), a.strides[1])
                            }
                        };
                        for offset in (0..columns).step_by(width) {
                            let (column, size) =
                                (first_column + offset, width.min(columns - offset));
                            let mut b = self.b.from(deep, column);
                            if packs_b {
                                let place = &mut packed_b[offset % kept * len..];
                                if row == 0 && offset % batch == 0 {
                                    // SAFETY: these panels are inside `b`.
                                    unsafe {
                                        pack_columns(b, [len, batch.min(columns - offset)], place)
                                    };
                                }
                                b = Matrix::rows(place, width);
                            }
                            let panel = Panel {
                                size: [rows, size],
                                a,
                                b: b.start,
                                c: (self.c.from(row, column).start, Rows::Every(self.c.strides[0])),
                                depth: Depth {
                                    segments: &[[0, 0]],
                                    len,
                                    steps: [a_step, b.strides[0]],
                                },
                                finish: if deep == 0 {
                                    self.finish.from(column)
                                } else {
                                    Finish::Add
                                },
                            };
                            // SAFETY: the panel is a part of this product, or a packed copy of one.
                            unsafe { panel.run() };
                        }
                    }
                }
            }
        });
    }
}
