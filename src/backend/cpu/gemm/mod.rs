//! The matrix product, of `f32`, `f64` or a half type.
//!
//! All the arithmetic is in one register tile (`panel.rs`), which convolution and attention use
//! too. `blocks.rs` has the loops that feed it from the right level of cache. A product with a
//! few rows reads each number of `b` too seldom to pack it, and goes to `dots.rs` or `stream.rs`.
//! A batch of tiny ones goes to `tiny.rs`.

mod blocks;
pub mod cost;
mod dots;
mod format;
mod halves;
mod kernels;
mod matrix;
mod narrow;
mod pack;
mod pack_halves;
mod packed;
mod panel;
mod stream;
#[cfg(test)]
mod tests;
mod tiny;

#[cfg(target_arch = "x86_64")]
pub use format::Paired;
pub use format::Single;
pub use kernels::Kernels;
pub use matrix::{Matrix, MatrixMut};
pub use pack::{pack_columns, transpose};
pub use packed::Packed;
pub use panel::{Depth, Epilogue, Panel, RowStarts, Segment, panel_width, panel_width_of};

use super::simd::Lane;
use crate::element::Float;
use std::ops::Range;

/// With no more rows than this in `a`, a large `b` is read where it lies.
pub const FEW_ROWS: usize = 16;

/// What a task does with the rows and the columns of `c` that it has finished, while they are in cache.
pub type Finish<'a> = &'a (dyn Fn(Range<usize>, Range<usize>) + Sync);

/// `c = a × b`, and then the epilogue. `a` is `[m, k]`, `b` is `[k, n]`, and `c` is `[m, n]`.
///
/// Whoever runs one vouches that the matrices and the bias have those sizes, that a whole vector may
/// be read at any element of `a` or `b`, and that no other thread touches `c`.
#[derive(Clone, Copy)]
pub struct Product<'a, A: Float = f32, B = A> {
    pub m: usize,
    pub k: usize,
    pub n: usize,
    pub a: Matrix<'a, A>,
    pub b: Matrix<'a, B>,
    pub c: MatrixMut<'a, A>,
    pub epilogue: Epilogue<'a, A::Working>,
}

impl<T: Lane> Product<'_, T> {
    /// With no packing or blocking, for a row-major `b` and operands that are in cache.
    ///
    /// # Safety
    /// See [`Product`].
    pub unsafe fn run_direct(&self) {
        let width = panel_width_of::<T>();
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
