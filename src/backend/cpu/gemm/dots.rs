//! A few rows times a transposed matrix, as dot products. This is a linear layer on a few tokens.
//! Each weight comes from memory once, in order, and nothing is packed. So one row runs at the speed
//! of memory, and each further row costs only its multiply-adds.

use super::blocks::blocks;
use super::format::{Format, Lanes, Single};
use super::{Epilogue, Product};
use crate::backend::cpu::simd::{Lane, Simd, Storable, Vector, with_simd_of};
use std::ops::Range;

/// The columns of `b` that meet the rows of `a` together.
const COLUMNS: usize = 4;
/// The lanes of each that are taken at a time. They stay in cache for all the rows.
const DEPTH: usize = 1024;
/// With more rows, the tile is so much faster that it repays any packing.
const MOST_ROWS: usize = 24;

impl Product<'_> {
    /// Whether to use `run_dots`: `a` and `b` both step by 1 along the sums, and there are too few
    /// rows to repay transposing `b`. Each sum ends by adding up a vector's lanes, so with more rows
    /// the sums must be longer.
    pub fn suits_dots(rows: usize, k: usize, a_step: usize, b_step: usize) -> bool {
        a_step == 1 && b_step == 1 && rows <= (k / 8).clamp(4, MOST_ROWS)
    }
}

impl<T: Lane> Product<'_, T> {
    /// # Safety
    /// See [`Product`]. The rows of `a` and the columns of `b` are contiguous.
    pub unsafe fn run_dots(&self) {
        // SAFETY: the caller's promise.
        with_simd_of!(T, token simd => unsafe { self.dots(Single::new(simd)) });
    }
}

impl<T: Lane, E: Storable<T>> Product<'_, T, E> {
    /// # Safety
    /// As for `run_dots`, and so for the methods below. `a` holds lanes of the format.
    pub(super) unsafe fn dots<F: Format<T, Element = E>>(&self, format: F) {
        format.enable(
            #[inline(always)]
            // SAFETY: the caller's promise.
            || unsafe { self.all_dots(format) },
        );
    }

    #[inline(always)]
    unsafe fn all_dots<F: Format<T, Element = E>>(&self, format: F) {
        // As many rows as leave their sums in registers, shared out evenly.
        let tiles = self.m.div_ceil(if F::TILE_VECTORS > 2 { 6 } else { 3 });
        let (height, taller) = (self.m / tiles, self.m % tiles);
        let depths = blocks(self.k, DEPTH * F::TERMS, F::LANES * F::TERMS);
        if self.m == 1 {
            // One row waits for memory, so it has more columns in flight.
            for column in (0..self.n).step_by(2 * COLUMNS) {
                for terms in depths.clone() {
                    // SAFETY: the caller's promise.
                    unsafe { self.dot_tile::<F, 1, { 2 * COLUMNS }>(format, 0, column, &terms) };
                }
            }
            return;
        }
        for column in (0..self.n).step_by(COLUMNS) {
            for terms in depths.clone() {
                for tile in 0..tiles {
                    let row = tile * height + tile.min(taller);
                    // SAFETY: the caller's promise; the tiles cover each row once.
                    unsafe {
                        match height + usize::from(tile < taller) {
                            2 => self.dot_tile::<F, 2, COLUMNS>(format, row, column, &terms),
                            3 => self.dot_tile::<F, 3, COLUMNS>(format, row, column, &terms),
                            4 if const { F::TILE_VECTORS > 2 } => {
                                self.dot_tile::<F, 4, COLUMNS>(format, row, column, &terms)
                            }
                            5 if const { F::TILE_VECTORS > 2 } => {
                                self.dot_tile::<F, 5, COLUMNS>(format, row, column, &terms)
                            }
                            6 if const { F::TILE_VECTORS > 2 } => {
                                self.dot_tile::<F, 6, COLUMNS>(format, row, column, &terms)
                            }
                            _ => unreachable!("no tile has another height"),
                        }
                    }
                }
            }
        }
    }

    /// Some `terms` of `R` rows of `a` from `row` on, times `C` columns of `b` from `column` on. Past
    /// the last column, that one is done again.
    #[inline(always)]
    unsafe fn dot_tile<F: Format<T, Element = E>, const R: usize, const C: usize>(
        &self,
        format: F,
        row: usize,
        column: usize,
        terms: &Range<usize>,
    ) {
        let simd = format.simd();
        let mut a = [self.a.as_ptr(); R];
        for r in 0..R {
            a[r] = self.a.skip(row + r, 0).offset(terms.start / F::TERMS).as_ptr();
        }
        let mut b = [self.b.as_ptr(); C];
        for j in 0..C {
            b[j] = self.b.skip(0, (column + j).min(self.n - 1)).offset(terms.start).as_ptr();
        }
        let each = F::LANES * F::TERMS;
        let (whole, rest) = (terms.len() / each, terms.len() % each);
        let mut sums = [[simd.zeros(); C]; R];
        // SAFETY: the rows and the columns have these terms.
        unsafe {
            // The odd terms go first, since reading them may take a call, which would spill the sums.
            if rest > 0 {
                let right = read_columns(format, &b, whole, rest);
                for r in 0..R {
                    let left = simd.read_first(a[r].add(whole * F::LANES), rest.div_ceil(F::TERMS));
                    for j in 0..C {
                        sums[r][j] = format.mul_add(left, right[j], sums[r][j]);
                    }
                }
            }
            for n in 0..whole {
                let mut left = [simd.zeros(); R];
                for r in 0..R {
                    left[r] = simd.read(a[r].add(n * F::LANES));
                }
                for j in 0..C {
                    let right = format.read_along(b[j].add(n * each), each);
                    for r in 0..R {
                        sums[r][j] = format.mul_add(left[r], right, sums[r][j]);
                    }
                }
            }
        }
        let epilogue = if terms.start == 0 { self.epilogue } else { Epilogue::Add };
        for four in 0..C / 4 {
            let (j, column) = (4 * four, column + 4 * four);
            if column >= self.n {
                break;
            }
            for r in 0..R {
                let totals =
                    Vector::sums([sums[r][j], sums[r][j + 1], sums[r][j + 2], sums[r][j + 3]]);
                let c = self.c.skip(row + r, column).as_mut_ptr();
                // SAFETY: these columns are inside `c`.
                unsafe { epilogue.apply(simd, totals, column, c, 4.min(self.n - column)) };
            }
        }
    }
}

/// The `len` terms in each column's `n`th vector.
///
/// # Safety
/// They are readable.
#[inline(always)]
unsafe fn read_columns<T: Lane, F: Format<T>, const C: usize>(
    format: F,
    b: &[*const F::Element; C],
    n: usize,
    len: usize,
) -> [Lanes<F, T>; C] {
    let mut lanes = [format.simd().zeros(); C];
    for j in 0..C {
        // SAFETY: the caller's promise.
        lanes[j] = unsafe { format.read_along(b[j].add(n * F::LANES * F::TERMS), len) };
    }
    lanes
}
