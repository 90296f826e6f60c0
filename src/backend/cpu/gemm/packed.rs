//! A right operand that is packed once, for many products with a few rows each.

use super::{Epilogue, Matrix, MatrixMut, Product, pack_columns, panel_width};
use crate::array::Array;
use crate::backend::cpu::memory;
use crate::backend::cpu::threads::{self, PIECE};

pub struct Packed {
    panels: Array,
    rows: usize,
    columns: usize,
}

impl Packed {
    /// `b` is an `f32` matrix that is not empty, with any strides.
    pub fn new(b: &Array) -> Self {
        let width = panel_width();
        let (rows, columns) = (b.dims()[0], b.dims()[1]);
        let b = Matrix::strided(b.host(), b.layout().strides[0], b.layout().strides[1]);
        let mut panels = memory::scratch::<f32>(&[columns.next_multiple_of(width), rows]);
        let piece = PIECE.next_multiple_of(rows * width);
        threads::for_pieces(panels.elements_mut(), piece, |start, panels| {
            let first = start / rows;
            let columns = (panels.len() / rows).min(columns - first);
            // SAFETY: these columns are inside `b`.
            unsafe { pack_columns(b.skip(0, first), rows, columns, panels) };
        });
        Self { panels, rows, columns }
    }

    /// `c = a × self`, and then the epilogue.
    ///
    /// A `turn` that is odd takes the panels backwards. So the next product starts with those that are
    /// still in cache, where one order would find each just gone.
    ///
    /// # Safety
    /// As for a [`Product`] in which `a` and `c` have `m` rows.
    pub unsafe fn multiply(
        &self,
        m: usize,
        a: Matrix<'_>,
        c: MatrixMut<'_>,
        epilogue: Epilogue<'_>,
        turn: usize,
    ) {
        let width = panel_width();
        let panels = self.panels.elements();
        let count = self.columns.div_ceil(width);
        for panel in 0..count {
            let first = width * if turn.is_multiple_of(2) { panel } else { count - 1 - panel };
            let product = Product {
                m,
                k: self.rows,
                n: width.min(self.columns - first),
                a,
                b: Matrix::row_major(&panels[first * self.rows..], width),
                c: c.skip(0, first),
                epilogue: epilogue.skip(first),
            };
            // SAFETY: the caller's promise, and `b` is a whole panel.
            unsafe { product.run_direct() };
        }
    }
}
