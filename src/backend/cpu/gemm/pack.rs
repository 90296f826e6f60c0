//! Copies parts of an operand into the order in which the tile reads them.

use super::Matrix;
use super::panel::{TILE_ROWS, panel_width};
use crate::backend::cpu::simd::{Simd, with_simd};

/// # Safety
/// Both matrices have `[rows, columns]` elements, and do not overlap.
#[inline(always)]
unsafe fn copy_each(from: Matrix, to: Matrix, [rows, columns]: [usize; 2]) {
    for row in 0..rows {
        for column in 0..columns {
            // SAFETY: the caller's promise.
            unsafe { *to.from(row, column).start = *from.from(row, column).start };
        }
    }
}

/// Copies a column-major matrix to a row-major one.
///
/// # Safety
/// Both matrices have `[rows, columns]` elements, and do not overlap.
pub unsafe fn transpose(from: Matrix, to: Matrix, [rows, columns]: [usize; 2]) {
    if rows < 8 || columns < 8 {
        // SAFETY: the caller's promise.
        return unsafe { copy_each(from, to, [rows, columns]) };
    }
    // A last block that would stick out is moved back, over its neighbour.
    with_simd!(simd => for column in (0..columns).step_by(8) {
        for row in (0..rows).step_by(8) {
            let (row, column) = (row.min(rows - 8), column.min(columns - 8));
            let source = from.start.wrapping_add(column * from.strides[1] + row);
            let target = to.start.wrapping_add(row * to.strides[0] + column);
            // SAFETY: the block is inside both matrices.
            unsafe { simd.transpose8((source, from.strides[1]), (target, to.strides[0])) };
        }
    });
}

/// Deals whole panels' worth of each row out to `panels` panels, reading memory in order.
#[inline(always)]
unsafe fn deal_rows<S: Simd>(simd: S, from: Matrix, to: *mut f32, rows: usize, panels: usize) {
    let width = S::TILE_VECTORS * S::LANES;
    for first in (0..rows).step_by(4) {
        for panel in 0..panels {
            for row in first..rows.min(first + 4) {
                for v in 0..S::TILE_VECTORS {
                    // SAFETY: the caller's promise.
                    unsafe {
                        let vector = simd.read(
                            from.start.add(row * from.strides[0] + panel * width + v * S::LANES),
                        );
                        vector.write(to.add((panel * rows + row) * width + v * S::LANES));
                    }
                }
            }
        }
    }
}

/// Cuts `b` into panels of `panel_width` columns, and stores them one after another.
///
/// # Safety
/// `b` has `[rows, columns]` elements.
pub unsafe fn pack_columns(b: Matrix, [rows, columns]: [usize; 2], packed: &mut [f32]) {
    let width = panel_width();
    let packed = &mut packed[..rows * columns.next_multiple_of(width)];
    let dealt = if b.strides[1] == 1 { columns / width } else { 0 };
    if dealt > 0 {
        // SAFETY: the caller's promise, and the slicing above.
        with_simd!(simd => unsafe { deal_rows(simd, b, packed.as_mut_ptr(), rows, dealt) });
    }
    for (n, panel) in packed.chunks_exact_mut(rows * width).enumerate().skip(dealt) {
        let (from, size) = (b.from(0, n * width), [rows, width.min(columns - n * width)]);
        if size[1] < width {
            // What lay here before might be subnormal, and slow, even in lanes that are thrown away.
            panel.fill(0.0);
        }
        let to = Matrix::rows(panel, width);
        // SAFETY: as above.
        unsafe {
            match b.strides {
                [_, 1] => (0..rows).for_each(|row| {
                    to.from(row, 0)
                        .start
                        .copy_from_nonoverlapping(from.from(row, 0).start, size[1]);
                }),
                [1, _] => transpose(from, to, size),
                _ => copy_each(from, to, size),
            }
        }
    }
}

/// Stores each tile's rows of `a` interleaved, so that the tile reads them as one stream.
///
/// # Safety
/// `a` has `[rows, columns]` elements.
pub unsafe fn pack_rows(a: Matrix, [rows, columns]: [usize; 2], packed: &mut [f32]) {
    let packed = Matrix::rows(&mut packed[..rows.next_multiple_of(TILE_ROWS) * columns], TILE_ROWS);
    let whole = if a.strides[0] == 1 { rows / TILE_ROWS } else { 0 };
    // SAFETY: the caller's promise, and the slicing above.
    unsafe {
        // A few columns at a time, so that each line of `a` is used up while it is in cache.
        for first in (0..columns).step_by(8) {
            for tile in 0..whole {
                for column in first..columns.min(first + 8) {
                    let from = a.start.add(column * a.strides[1] + tile * TILE_ROWS);
                    from.copy_to_nonoverlapping(
                        packed.start.add((tile * columns + column) * TILE_ROWS),
                        TILE_ROWS,
                    );
                }
            }
        }
        for row in (whole * TILE_ROWS..rows).step_by(TILE_ROWS) {
            let size = [columns, TILE_ROWS.min(rows - row)];
            copy_each(a.from(row, 0).transposed(), packed.offset(row * columns), size);
        }
    }
}
