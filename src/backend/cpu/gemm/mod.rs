//! The `f32` matrix product.
//!
//! All the arithmetic is in one register tile (`panel.rs`), which convolution and attention use
//! too. `blocks.rs` has the loops that feed it from the right level of cache.

mod blocks;
mod dots;
mod matrix;
mod narrow;
mod pack;
mod packed;
mod panel;

pub use matrix::{Matrix, MatrixMut};
pub use pack::{pack_columns, transpose};
pub use packed::Packed;
pub use panel::{Depth, Epilogue, Panel, RowStarts, Segment, panel_width};

use std::ops::Range;

/// What a task does with the rows and the columns of `c` that it has finished, while they are in cache.
pub type Finish<'a> = &'a (dyn Fn(Range<usize>, Range<usize>) + Sync);

/// `c = a × b`, and then the epilogue. `a` is `[m, k]`, `b` is `[k, n]`, and `c` is `[m, n]`.
///
/// Whoever runs one vouches that the matrices and the bias have those sizes, that a whole vector may
/// be read at any element of `a` or `b`, and that no other thread touches `c`.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub m: usize,
    pub k: usize,
    pub n: usize,
    pub a: Matrix<'a>,
    pub b: Matrix<'a>,
    pub c: MatrixMut<'a>,
    pub epilogue: Epilogue<'a>,
}

impl Product<'_> {
    /// Whether to use `run_dots`: `a` and `b` both step by 1 along the sum, and there are too few
    /// rows to repay transposing `b`.
    pub fn suits_dots(rows: usize, a_step: usize, b_step: usize) -> bool {
        rows <= dots::MOST_ROWS && a_step == 1 && b_step == 1
    }

    /// With no packing or blocking, for a row-major `b` and operands that are in cache.
    ///
    /// # Safety
    /// See [`Product`].
    pub unsafe fn run_direct(&self) {
        let width = panel_width();
        for column in (0..self.n).step_by(width) {
            let panel = Panel {
                rows: self.m,
                columns: width.min(self.n - column),
                a: self.a,
                a_rows: RowStarts::Strided,
                b: self.b.skip(0, column),
                c: self.c.skip(0, column),
                c_rows: RowStarts::Strided,
                depth: Depth::plain(self.k),
                epilogue: self.epilogue.skip(column),
            };
            // SAFETY: the panel is a part of this product.
            unsafe { panel.run() };
        }
    }
}
