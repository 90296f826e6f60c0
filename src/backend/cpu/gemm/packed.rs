//! A right operand that is packed once, for many products with a few rows each.

use super::{Finish, Matrix, Product, pack_columns, panel_width};
use crate::array::Array;
use crate::backend::cpu::{memory, threads};

/// Numbers to a task.
const PIECE: usize = 1 << 14;

pub struct Packed {
    panels: Array,
    size: [usize; 2],
}

impl Packed {
    /// `b` is an `f32` matrix that is not empty, with any strides.
    pub fn new(b: &Array) -> Self {
        let (width, strides) = (panel_width(), b.layout().strides);
        let size @ [rows, columns] = [b.dims()[0], b.dims()[1]];
        let mut panels = memory::scratch::<f32>(&[columns.next_multiple_of(width), rows]);
        let b = Matrix::of(b.host(), [strides[0], strides[1]]);
        let piece = PIECE.next_multiple_of(rows * width);
        threads::for_pieces(panels.elements_mut(), piece, |start, panels| {
            let (first, len) = (start / rows, panels.len() / rows);
            // SAFETY: these columns are inside `b`.
            unsafe { pack_columns(b.from(0, first), [rows, len.min(columns - first)], panels) };
        });
        Self { panels, size }
    }

    /// `c = a × self`, then `finish`.
    ///
    /// # Safety
    /// As for a [`Product`] with these `rows`.
    pub unsafe fn multiply(&self, rows: usize, [a, c]: [Matrix; 2], finish: Finish) {
        let ([depth, columns], width) = (self.size, panel_width());
        for first in (0..columns).step_by(width) {
            let sizes = [rows, depth, width.min(columns - first)];
            let b = Matrix::of(&self.panels.host()[first * depth..], [width, 1]);
            let (c, finish) = (c.from(0, first), finish.from(first));
            // SAFETY: the caller's promise, and `b` is a whole panel.
            unsafe { Product { sizes, a, b, c, finish }.run_direct() };
        }
    }
}
