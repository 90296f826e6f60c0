//! A right operand that is packed once, for many products.

use super::{Depth, Epilogue, Matrix, MatrixMut, Panel, Product, RowStarts};
use super::{pack_columns, panel_width};
use crate::array::Array;
use crate::backend::cpu::memory;
use crate::backend::cpu::threads::{self, PIECE};
use std::ops::Range;

/// The most terms that `stream` sums at a time, so that their part of a panel stays in cache.
const DEPTH: usize = 512;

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
        let b = Matrix::strided(b.host::<f32>(), b.layout().strides[0], b.layout().strides[1]);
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

    pub fn read_column(&self, column: usize, to: &mut [f32]) {
        let width = panel_width();
        let from = &self.panels.elements()[column / width * width * self.rows + column % width..];
        to.iter_mut().zip(from.iter().step_by(width)).for_each(|(to, from)| *to = *from);
    }

    /// Those `columns` of `c = a × self`, and then the epilogue, for panels that may not be in cache. The
    /// columns start and end where panels do.
    ///
    /// # Safety
    /// As for a [`Product`] in which `a` and `c` have `m` rows.
    pub unsafe fn stream(
        &self,
        m: usize,
        a: Matrix<'_>,
        c: MatrixMut<'_>,
        columns: Range<usize>,
        epilogue: Epilogue<'_>,
    ) {
        if self.panels.count() <= PIECE {
            // SAFETY: the caller's promise.
            return unsafe {
                self.multiply_panels(m, a, c, columns.step_by(panel_width()), epilogue)
            };
        }
        let (width, depth) = (panel_width(), self.rows.div_ceil(self.rows.div_ceil(DEPTH)));
        for first in columns.clone().step_by(width) {
            for term in (0..self.rows).step_by(depth) {
                let len = depth.min(self.rows - term);
                let b = &self.panels.elements()[first * self.rows + term * width..];
                let panel = Panel {
                    rows: m,
                    columns: width.min(columns.end - first),
                    a: a.skip(0, term),
                    a_rows: RowStarts::Strided,
                    b: Matrix::row_major(b, width),
                    c: c.skip(0, first),
                    c_rows: RowStarts::Strided,
                    depth: Depth::plain(len),
                    epilogue: if term == 0 { epilogue.skip(first) } else { Epilogue::Add },
                };
                // SAFETY: the caller's promise, and `b` is a part of a whole panel.
                unsafe { panel.run_and_fetch(b.as_ptr().wrapping_add(len * width)) };
            }
        }
    }

    /// `c = a × self`, and then the epilogue, for a few rows.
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
        let (width, count) = (panel_width(), self.columns.div_ceil(panel_width()));
        let first = |panel| width * if turn.is_multiple_of(2) { panel } else { count - 1 - panel };
        // SAFETY: the caller's promise.
        unsafe { self.multiply_panels(m, a, c, (0..count).map(first), epilogue) }
    }

    /// The panels that start at the columns `firsts`, which are in cache.
    ///
    /// # Safety
    /// As for `multiply`.
    #[inline]
    unsafe fn multiply_panels(
        &self,
        m: usize,
        a: Matrix<'_>,
        c: MatrixMut<'_>,
        firsts: impl Iterator<Item = usize>,
        epilogue: Epilogue<'_>,
    ) {
        let (width, panels) = (panel_width(), self.panels.elements());
        for first in firsts {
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
