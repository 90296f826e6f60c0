//! Products of a half type, on the same kernels as those of `f32`.
//!
//! The operands become lanes a block at a time, as they are packed, or in registers if `a` has only a
//! few rows. The sums are `f32`s in a task's working memory, and each is rounded once, when it is whole.

use super::blocks::{DEPTH, ROWS, blocks, depths};
use super::kernels::Kernels;
use super::pack::pack_rows;
use super::pack_halves::pitch;
use super::panel::TILE_ROWS;
use super::{Depth, Epilogue, Matrix, MatrixMut, Panel, Product, RowStarts, transpose};
use crate::backend::cpu::cast::{self, Run};
use crate::backend::cpu::scratch::with_scratch;
use crate::backend::cpu::simd::Storable;
use crate::element::DType;
use std::ops::Range;

/// The columns whose sums are kept at a time,
const COLUMNS: usize = 512;
/// and the rows, if the sums take more than one pass.
const KEPT_ROWS: usize = 8 * ROWS;
/// The columns of `b` that are transposed at a time.
const STAGED_COLUMNS: usize = 8;

/// A task's working memory for the tile.
struct Buffers<'a> {
    a: &'a mut [f32],
    b: &'a mut [f32],
    /// For what is packed in two steps.
    stage: &'a mut [f32],
    sums: MatrixMut<'a>,
}

impl<H: Storable> Product<'_, H> {
    /// On this thread.
    ///
    /// # Safety
    /// See [`Product`], and so for the methods below. `k` is not 0, and the epilogue does not add to `c`.
    /// If it `takes_dots`, the columns of `b` are contiguous.
    pub unsafe fn run_as(&self, kernels: &dyn Kernels<H>, takes_dots: bool) {
        // SAFETY: the caller's promise.
        unsafe {
            match takes_dots || self.can_stream(kernels.width()) {
                true => self.run_few_rows(kernels, takes_dots),
                false => self.run_tiles(kernels),
            }
        }
    }

    /// `a` is packed whole, and `b` is read where it lies.
    unsafe fn run_few_rows(&self, kernels: &dyn Kernels<H>, takes_dots: bool) {
        let Self { m, k, n, b, epilogue, .. } = *self;
        let a_pitch = pitch(k.div_ceil(kernels.terms()));
        with_scratch([m * a_pitch, m * pitch(n)], |[a, sums]| {
            let c = MatrixMut::new(sums, pitch(n));
            // SAFETY: the caller's promise, and the buffers have the sizes of `a` and `c`.
            unsafe {
                kernels.pack_along(self.a, m, k, a);
                let product = Product { m, k, n, a: Matrix::row_major(a, a_pitch), b, c, epilogue };
                if takes_dots {
                    kernels.dots(&product)
                } else {
                    kernels.stream(&product)
                }
                self.round(c.read_only(), &(0..m), &(0..n));
            }
        });
    }

    unsafe fn run_tiles(&self, kernels: &dyn Kernels<H>) {
        let Self { m, k, n, .. } = *self;
        let width = kernels.width();
        // With one block of rows nothing packed is used twice, so a little of `b` at a time will do.
        let most_columns = if m > ROWS { COLUMNS } else { COLUMNS / 2 };
        let (depth, rows) = (k.div_ceil(kernels.terms()).min(DEPTH), m.min(ROWS));
        let columns = n.min(most_columns).next_multiple_of(width);
        let a_len = rows.next_multiple_of(TILE_ROWS) * pitch(depth);
        let stage_len = (STAGED_COLUMNS * pitch(depth)).max(depth * pitch(rows));
        let (most_rows, kept_rows) = match k <= DEPTH * kernels.terms() {
            true => (m, rows),
            false => (KEPT_ROWS, m.min(KEPT_ROWS)),
        };
        with_scratch([kept_rows * pitch(columns)], |[sums]| {
            with_scratch([a_len, depth * columns, stage_len], |[a, b, stage]| {
                let sums = MatrixMut::new(sums, pitch(columns));
                let mut buffers = Buffers { a, b, stage, sums };
                for rows in blocks(m, most_rows, TILE_ROWS) {
                    for columns in blocks(n, most_columns, width) {
                        // SAFETY: the caller's promise, and the buffers fit any such rectangle.
                        unsafe { self.rectangle(kernels, &rows, &columns, &mut buffers) };
                    }
                }
            })
        });
    }

    /// Finishes a rectangle of `c`.
    unsafe fn rectangle(
        &self,
        kernels: &dyn Kernels<H>,
        all_rows: &Range<usize>,
        columns: &Range<usize>,
        buffers: &mut Buffers<'_>,
    ) {
        let width = kernels.width();
        for terms in depths(self.k, kernels.terms()) {
            let depth = terms.len().div_ceil(kernels.terms());
            let (b, size) = (self.b.skip(terms.start, columns.start), [terms.len(), columns.len()]);
            // SAFETY: the block is inside `b`.
            unsafe { pack_panels(kernels, b, size, buffers.stage, buffers.b) };
            let epilogue = if terms.start == 0 { self.epilogue } else { Epilogue::Add };
            for block in blocks(all_rows.len(), ROWS, TILE_ROWS) {
                let rows = all_rows.start + block.start..all_rows.start + block.end;
                // Sums that take one pass need not be kept, so each block has the same memory.
                let sums =
                    buffers.sums.skip(if terms.len() == self.k { 0 } else { block.start }, 0);
                // SAFETY: the block is inside `a`.
                let (a, a_rows) =
                    unsafe { self.pack_block(kernels, &rows, &terms, buffers.stage, buffers.a) };
                for column in (0..columns.len()).step_by(width) {
                    let panel = Panel {
                        rows: rows.len(),
                        columns: width.min(columns.len() - column),
                        a,
                        a_rows,
                        b: Matrix::row_major(&buffers.b[column * depth..], width),
                        c: sums.skip(0, column),
                        c_rows: RowStarts::Strided,
                        depth: Depth::plain(depth),
                        epilogue: epilogue.skip(columns.start + column),
                    };
                    // SAFETY: the panel is made of this task's buffers.
                    unsafe { kernels.panel(&panel) };
                }
                if terms.end == self.k {
                    // SAFETY: the caller's promise, and these sums are whole.
                    unsafe { self.round(sums.read_only(), &rows, columns) };
                }
            }
        }
    }

    /// Packs a block of `a`, and says how the tile is to read it.
    unsafe fn pack_block<'p>(
        &self,
        kernels: &dyn Kernels<H>,
        rows: &Range<usize>,
        terms: &Range<usize>,
        stage: &mut [f32],
        packed: &'p mut [f32],
    ) -> (Matrix<'p>, RowStarts<'p>) {
        let a = self.a.skip(rows.start, terms.start);
        let (rows, terms) = (rows.len(), terms.len());
        let depth = terms.div_ceil(kernels.terms());
        // SAFETY: the caller's promise.
        unsafe {
            if a.column_stride == 1 || a.row_stride != 1 {
                kernels.pack_along(a, rows, terms, packed);
                return (Matrix::row_major(packed, pitch(depth)), RowStarts::Strided);
            }
            kernels.pack_across(a.transposed(), [terms, rows], pitch(rows), stage);
            pack_rows(Matrix::strided(stage, 1, pitch(rows)), rows, depth, packed);
        }
        (Matrix::strided(packed, 1, TILE_ROWS), RowStarts::Tiled { len: depth })
    }

    /// Rounds `sums` into a rectangle of `c` that has their size.
    unsafe fn round(&self, sums: Matrix<'_>, rows: &Range<usize>, columns: &Range<usize>) {
        let cast = cast::between(DType::F32, H::DTYPE);
        for (n, row) in rows.clone().enumerate() {
            let to = Run::contiguous(self.c.skip(row, columns.start).as_mut_ptr().cast());
            // SAFETY: the caller's promise.
            unsafe { cast(to, Run::contiguous(sums.skip(n, 0).as_ptr().cast()), columns.len()) };
        }
    }
}

/// Cuts `b` into the tile's panels, and stores them one after another. `stage` has room for
/// [`STAGED_COLUMNS`] as [`Kernels::pack_along`] leaves them.
///
/// # Safety
/// `b` has `terms` and `columns`.
unsafe fn pack_panels<H: Storable>(
    kernels: &dyn Kernels<H>,
    b: Matrix<'_, H>,
    [terms, columns]: [usize; 2],
    stage: &mut [f32],
    packed: &mut [f32],
) {
    let (depth, width) = (terms.div_ceil(kernels.terms()), kernels.width());
    if b.column_stride == 1 {
        // SAFETY: the caller's promise.
        return unsafe { kernels.pack_across(b, [terms, columns], width, packed) };
    }
    for (first, panel) in (0..columns).step_by(width).zip(packed.chunks_exact_mut(depth * width)) {
        let columns = width.min(columns - first);
        if !columns.is_multiple_of(kernels.lanes()) {
            // What lay here before might be subnormal, and slow, even in lanes that are thrown away.
            panel.fill(0.0);
        }
        for column in (0..columns).step_by(STAGED_COLUMNS) {
            let count = STAGED_COLUMNS.min(columns - column);
            let to = MatrixMut::new(panel, width).skip(0, column);
            // SAFETY: these columns are inside `b`, and the panel has room for them.
            unsafe {
                kernels.pack_along(b.skip(0, first + column).transposed(), count, terms, stage);
                transpose(Matrix::strided(stage, 1, pitch(depth)), to, depth, count);
            }
        }
    }
}
