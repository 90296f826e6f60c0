//! Products with a weight that is packed, and lookups in one.

use super::Packing;
use super::int8::{self, Int8Matrix};
use crate::array::Array;
use crate::backend::cpu::gemm::cost::is_worth_threads;
use crate::backend::cpu::gemm::{Epilogue, Finish, Matrix, MatrixMut, Packed, panel_width};
use crate::backend::cpu::threads::{self, PIECE};
use crate::backend::cpu::{arrange, memory};
use crate::element::DType;
use crate::error::Result;
use std::ops::Range;
use std::sync::Arc;

/// The rows of a task, if there are many: its part of `a` and of `c` stays in the second-level cache.
const ROWS: usize = 48;
/// Multiply-adds from which a thread's share of the columns is cut further.
const WORTH_SPLITTING: usize = 1 << 23;

/// The right operand of a product, `[k, n]`.
pub struct PackedMatrix {
    k: usize,
    n: usize,
    panels: Panels,
}

enum Panels {
    Floats(Packed),
    Int8(Int8Matrix),
}

impl PackedMatrix {
    pub(super) fn new(b: Array, packing: Packing) -> Self {
        let (k, n) = (b.dims()[0], b.dims()[1]);
        let panels = match packing == Packing::Int8 && int8::DEPTHS.contains(&k) {
            true => Panels::Int8(Int8Matrix::new(&arrange::rows(&b.transpose(0, 1)))),
            false => Panels::Floats(Packed::new(&b.cast(DType::F32))),
        };
        Self { k, n, panels }
    }

    /// The packed form of a matrix that is a weight.
    pub fn of(b: &Array) -> Arc<Self> {
        b.weight().matrix(b.layout())
    }

    /// An `f32` array of `[count, k]`, whose row `n` is column `which(n)`.
    pub(super) fn columns(&self, count: usize, which: &(dyn Fn(usize) -> usize + Sync)) -> Array {
        let (k, mut rows) = (self.k, memory::scratch::<f32>(&[count, self.k]));
        threads::for_pieces(rows.elements_mut(), PIECE.next_multiple_of(k), |start, piece| {
            for (row, n) in piece.chunks_exact_mut(k).zip(start / k..) {
                match &self.panels {
                    Panels::Floats(panels) => panels.read_column(which(n), row),
                    Panels::Int8(panels) => panels.read_column(which(n), row),
                }
            }
        });
        rows
    }

    /// `c = a × self + bias`, on as many threads as it is worth. `finish` gets either whole rows each
    /// time, or never.
    ///
    /// # Safety
    /// `a` is `[m, k]` and row-major, `c` is `[m, n]`, and no other thread touches it. The bias has `n`
    /// numbers.
    pub unsafe fn multiply(
        &self,
        m: usize,
        a: Matrix<'_>,
        c: MatrixMut<'_>,
        bias: Option<&[f32]>,
        finish: Finish<'_>,
    ) {
        let part = |rows: Range<usize>, columns: Range<usize>| {
            let (a, c, m) = (a.skip(rows.start, 0), c.skip(rows.start, 0), rows.len());
            // SAFETY: the caller's promise, and no other task has this rectangle.
            unsafe {
                match &self.panels {
                    Panels::Floats(b) => b.stream(m, a, c, columns.clone(), Epilogue::with(bias)),
                    Panels::Int8(b) => b.multiply(m, a, c, columns.clone(), bias),
                }
            }
            finish(rows, columns);
        };
        if m <= ROWS && !is_worth_threads(m, self.k, self.n) {
            return part(0..m, 0..self.n);
        }
        let [rows, columns] = self.rectangle(m);
        let across = self.n.div_ceil(columns);
        threads::run(m.div_ceil(rows) * across, &|task| {
            let (row, column) = (task / across * rows, task % across * columns);
            part(row..m.min(row + rows), column..self.n.min(column + columns));
        });
    }

    /// The rows and the columns of a task. With few rows, the time goes to reading the weight, so each
    /// thread takes its own columns. No sum is cut, so this may suit the number of threads.
    fn rectangle(&self, m: usize) -> [usize; 2] {
        let (threads, k, n) = (threads::count(), self.k, self.n);
        if m >= 2 * ROWS * threads {
            let down = m.div_ceil(ROWS).next_multiple_of(threads);
            return [m.div_ceil(down).next_multiple_of(6), n];
        }
        let down = m.div_ceil(2 * ROWS);
        let shares = (m.max(8).saturating_mul(k * n) / threads / WORTH_SPLITTING).clamp(1, 4);
        let width = match self.panels {
            Panels::Floats(_) => panel_width(),
            Panels::Int8(_) => int8::panel_width(),
        };
        [m.div_ceil(down), n.div_ceil((threads * shares).div_ceil(down)).next_multiple_of(width)]
    }
}

/// `a × b + bias`, for matrices of which `b` is a weight.
pub fn matmul(a: &Array, b: &Array, bias: Option<&Array>) -> Array {
    let matrix = PackedMatrix::of(b);
    let (rows, bias) = (arrange::rows(a), bias.map(arrange::rows));
    let (m, k, n) = (a.dims()[0], matrix.k, matrix.n);
    let mut c = memory::scratch::<f32>(&[m, n]);
    let (left, result) = (Matrix::row_major(rows.host(), k), MatrixMut::new(c.host_mut(), n));
    // SAFETY: these are whole arrays of those sizes, and `c` is new.
    unsafe { matrix.multiply(m, left, result, bias.as_ref().map(Array::elements), &|_, _| {}) };
    c.cast(a.dtype())
}

/// Gathers from the weight `x`, without pinning its plain elements. The index is in range. Where the
/// rows are not packed, `otherwise` does it on an ordinary array.
pub fn gather(
    x: &Array,
    index: &Array,
    axis: usize,
    otherwise: impl FnOnce(&Array) -> Result<Array>,
) -> Result<Array> {
    let weight = x.weight();
    let takes_rows = x.rank() == 2 && axis == 0 && index.layout().strides[1] == 0;
    let elements = weight.forms().elements.clone();
    match elements {
        Some(elements) if !takes_rows || weight.packing == Packing::Floats => {
            otherwise(&elements.view(*x.layout()))
        }
        None if !takes_rows => otherwise(x),
        _ => {
            let (rows, step) = (index.host::<i64>(), index.layout().strides[0]);
            let matrix = weight.matrix(&x.layout().transposed(0, 1));
            Ok(matrix.columns(index.dims()[0], &|n| rows[n * step] as usize).cast(x.dtype()))
        }
    }
}
