//! Copies parts of an operand into the order in which the tile reads them.

use super::panel::{TILE_ROWS, panel_width_of};
use super::{Matrix, MatrixMut};
use crate::backend::cpu::simd::{Lane, Simd, with_simd_of};

/// # Safety
/// Both matrices have `rows` and `columns`, and do not overlap.
#[inline(always)]
unsafe fn copy_each<T: Lane>(
    from: Matrix<'_, T>,
    to: MatrixMut<'_, T>,
    rows: usize,
    columns: usize,
) {
    let stride = from.column_stride;
    for row in 0..rows {
        let from = from.skip(row, 0).as_ptr();
        // SAFETY: the caller's promise.
        for (column, to) in unsafe { to.row_mut(row, columns) }.iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            *to = unsafe { *from.add(column * stride) };
        }
    }
}

/// Copies a column-major matrix to a row-major one.
///
/// # Safety
/// Both matrices have `rows` and `columns`, and do not overlap.
pub unsafe fn transpose<T: Lane>(
    from: Matrix<'_, T>,
    to: MatrixMut<'_, T>,
    rows: usize,
    columns: usize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        match rows < 8 || columns < 8 {
            true => copy_each(from, to, rows, columns),
            false => with_simd_of!(T, simd => transpose_blocks(simd, from, to, rows, columns)),
        }
    }
}

/// # Safety
/// As for `transpose`, with at least 8 rows and 8 columns.
#[inline(always)]
unsafe fn transpose_blocks<T: Lane, S: Simd<T>>(
    simd: S,
    from: Matrix<'_, T>,
    to: MatrixMut<'_, T>,
    rows: usize,
    columns: usize,
) {
    for column in (0..columns).step_by(8) {
        for row in (0..rows).step_by(8) {
            // A last block that would stick out is moved back, over its neighbour.
            let (row, column) = (row.min(rows - 8), column.min(columns - 8));
            let source = from.offset(column * from.column_stride + row).as_ptr();
            let target = to.offset(row * to.row_stride + column).as_mut_ptr();
            // SAFETY: the block is inside both matrices.
            unsafe { simd.transpose8(source, from.column_stride, target, to.row_stride) };
        }
    }
}

/// Deals whole panels' worth of each row out to `panels` panels, reading memory in order.
///
/// # Safety
/// `from` is row-major, and both it and `to` hold `panels` panels of `rows`.
#[inline(always)]
unsafe fn deal_rows<T: Lane, S: Simd<T>>(
    simd: S,
    from: Matrix<'_, T>,
    to: &mut [T],
    rows: usize,
    panels: usize,
) {
    let width = S::TILE_VECTORS * S::LANES;
    for first in (0..rows).step_by(4) {
        for panel in 0..panels {
            for row in first..rows.min(first + 4) {
                let source = from.offset(row * from.row_stride + panel * width).as_ptr();
                let target = to.as_mut_ptr().wrapping_add((panel * rows + row) * width);
                for v in 0..S::TILE_VECTORS {
                    // SAFETY: the caller's promise.
                    unsafe { simd.read(source.add(v * S::LANES)).write(target.add(v * S::LANES)) };
                }
            }
        }
    }
}

/// Cuts `b` into panels of `panel_width` columns, and stores them one after another.
///
/// # Safety
/// `b` has `rows` and `columns`.
#[inline(never)]
pub unsafe fn pack_columns<T: Lane>(
    b: Matrix<'_, T>,
    rows: usize,
    columns: usize,
    packed: &mut [T],
) {
    let width = panel_width_of::<T>();
    let packed = &mut packed[..rows * columns.next_multiple_of(width)];
    let dealt = if b.column_stride == 1 { columns / width } else { 0 };
    if dealt > 0 {
        // SAFETY: the caller's promise, and `packed` has been cut to hold every panel.
        with_simd_of!(widest T, simd => unsafe { deal_rows(simd, b, packed, rows, dealt) });
    }
    for (n, panel) in packed.chunks_exact_mut(rows * width).enumerate().skip(dealt) {
        let columns = width.min(columns - n * width);
        if columns < width {
            // What lay here before might be subnormal, and slow, even in lanes that are thrown away.
            panel.fill(T::ZERO);
        }
        let from = b.skip(0, n * width);
        let to = MatrixMut::new(panel, width);
        // SAFETY: these columns are inside `b`, and the panel has room for them.
        unsafe {
            if b.column_stride == 1 {
                for row in 0..rows {
                    to.row_mut(row, columns).copy_from_slice(from.row(row, columns));
                }
            } else if b.row_stride == 1 {
                transpose(from, to, rows, columns);
            } else {
                copy_each(from, to, rows, columns);
            }
        }
    }
}

/// Stores each tile's rows of `a` interleaved, so that the tile reads them as one stream.
///
/// # Safety
/// `a` has `rows` and `columns`.
#[inline(never)]
pub unsafe fn pack_rows<T: Lane>(a: Matrix<'_, T>, rows: usize, columns: usize, packed: &mut [T]) {
    let packed = &mut packed[..rows.next_multiple_of(TILE_ROWS) * columns];
    let packed = MatrixMut::new(packed, TILE_ROWS);
    let whole = if a.row_stride == 1 { rows / TILE_ROWS } else { 0 };
    // A few columns at a time, so that each line of `a` is used up while it is in cache.
    for first in (0..columns).step_by(8) {
        for tile in 0..whole {
            for column in first..columns.min(first + 8) {
                let from = a.offset(column * a.column_stride + tile * TILE_ROWS).as_ptr();
                let to = packed.skip(tile * columns + column, 0).as_mut_ptr();
                // SAFETY: the tile is inside `a`, and `packed` has been cut to hold every tile.
                unsafe { from.copy_to_nonoverlapping(to, TILE_ROWS) };
            }
        }
    }
    for row in (whole * TILE_ROWS..rows).step_by(TILE_ROWS) {
        let from = a.skip(row, 0).transposed();
        // SAFETY: these rows are inside `a`, and `packed` has been cut to hold every tile.
        unsafe {
            copy_each(from, packed.offset(row * columns), columns, TILE_ROWS.min(rows - row))
        };
    }
}
