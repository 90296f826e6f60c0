//! Cuts a product into blocks that stay in cache, and packs those that need it.
//!
//! Each element is summed in an order that depends on `k` alone. So a product may be cut into any
//! rectangles, for any number of threads, and give the same bits.

use super::pack::{pack_columns, pack_rows};
use super::panel::{Depth, Epilogue, Panel, RowStarts, TILE_ROWS, panel_width_of};
use super::{FEW_ROWS, Finish, Matrix, Product};
use crate::backend::cpu::{scratch::with_scratch_of, simd::Lane, threads};
use std::ops::Range;

/// The depth of one pass: a panel this deep stays in the first-level cache.
pub(super) const DEPTH: usize = 256;
/// The rows that meet a panel at a time: that much of `a` stays in the second-level cache.
pub(super) const ROWS: usize = 24 * TILE_ROWS;
/// The fewest multiply-adds in a strip.
const STRIP: usize = 1 << 19;

/// `0..len` in the fewest equal steps of at most `most`, which are multiples of `unit`.
#[inline]
pub(super) fn blocks(
    len: usize,
    most: usize,
    unit: usize,
) -> impl Iterator<Item = Range<usize>> + Clone {
    let step = len.div_ceil(len.div_ceil(most).max(1)).next_multiple_of(unit).max(1);
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

/// The terms of each pass over sums of `k`, where a lane holds `per_lane` of them.
pub(super) fn depths(k: usize, per_lane: usize) -> impl Iterator<Item = Range<usize>> {
    blocks(k, DEPTH * per_lane, 8 * per_lane)
}

/// A part of a product: some rows of `a`, some columns of `b`, and some terms of their sums.
struct Subproduct<'a> {
    rows: &'a Range<usize>,
    terms: &'a Range<usize>,
    columns: &'a Range<usize>,
}

impl<T: Lane> Product<'_, T> {
    /// The columns of `b` that are packed at a time.
    const COLUMNS: usize = 64 * T::LINE;
    /// An operand that spans no more numbers than this is used where it lies.
    const SMALL: usize = (24 << 10) / size_of::<T>();
    /// The most numbers in an operand of which each thread keeps a whole packed copy.
    const RESIDENT: usize = (640 << 10) / size_of::<T>();

    fn depths(&self) -> impl Iterator<Item = Range<usize>> {
        depths(self.k, 1)
    }

    /// Whether `a` repays packing.
    fn packs_a(&self) -> bool {
        match self.a.column_stride {
            // Rows a page apart compete for a few cache sets and use up the TLB.
            1 => self.a.row_stride * size_of::<T>() >= 4000 && self.m.min(self.n) >= 500,
            step => {
                // The widest tile fetches `a` ahead, so for a few panels it may stay where it is.
                let panels = if panel_width_of::<T>() == 4 * T::LINE { 4 } else { 1 };
                self.n > panels * panel_width_of::<T>() && self.k.min(DEPTH) * step > Self::SMALL
            }
        }
    }

    /// Whether `b` needs packing, or repays it.
    fn packs_b(&self) -> bool {
        let spread_out = self.k.min(DEPTH) * self.b.row_stride > Self::SMALL;
        self.b.column_stride != 1 || (self.m > FEW_ROWS && spread_out)
    }

    /// Packs a block of `a` into `buffer`, unless that is empty because `a` is used where it lies.
    ///
    /// # Safety
    /// The block is inside `a`.
    unsafe fn pack_a(&self, rows: &Range<usize>, terms: &Range<usize>, buffer: &mut [T]) {
        if !buffer.is_empty() {
            let block = self.a.skip(rows.start, terms.start);
            // SAFETY: the caller's promise.
            unsafe { pack_rows(block, rows.len(), terms.len(), buffer) }
        }
    }

    /// Packs a block of `b` into `buffer`, unless that is empty because `b` is used where it lies.
    ///
    /// # Safety
    /// The block is inside `b`.
    unsafe fn pack_b(&self, terms: &Range<usize>, columns: &Range<usize>, buffer: &mut [T]) {
        if !buffer.is_empty() {
            let block = self.b.skip(terms.start, columns.start);
            // SAFETY: the caller's promise.
            unsafe { pack_columns(block, terms.len(), columns.len(), buffer) }
        }
    }

    /// # Safety
    /// `part` is inside the product, no other thread has its rectangle of `c`, and the buffers are
    /// what `pack_a` and `pack_b` left for it.
    #[inline(never)]
    unsafe fn multiply(&self, part: Subproduct<'_>, packed_a: &[T], packed_b: &[T]) {
        let Subproduct { rows, terms, columns } = part;
        let width = panel_width_of::<T>();
        let len = terms.len();
        let (a, a_rows) = match packed_a {
            [] => (self.a.skip(rows.start, terms.start), RowStarts::Strided),
            tiles => (Matrix::strided(tiles, 1, TILE_ROWS), RowStarts::Tiled { len }),
        };
        for column in columns.clone().step_by(width) {
            let b = match packed_b {
                [] => self.b.skip(terms.start, column),
                panels => Matrix::row_major(&panels[(column - columns.start) * len..], width),
            };
            let panel = Panel {
                rows: rows.len(),
                columns: width.min(columns.end - column),
                a,
                a_rows,
                b,
                c: self.c.skip(rows.start, column),
                c_rows: RowStarts::Strided,
                depth: Depth::plain(len),
                epilogue: if terms.start == 0 { self.epilogue.skip(column) } else { Epilogue::Add },
            };
            // SAFETY: the panel is a part of this product, or a packed copy of one.
            unsafe { panel.run() };
        }
    }

    /// On this thread.
    ///
    /// # Safety
    /// See [`Product`]. `k` is not 0.
    pub unsafe fn run(&self) {
        let Self { m, k, n, .. } = *self;
        if self.is_narrow() {
            // SAFETY: the caller's promise.
            return unsafe { self.run_narrow() };
        }
        if self.suits_streaming() {
            // SAFETY: the caller's promise.
            return unsafe { self.run_streaming() };
        }
        let (packs_a, packs_b) = (self.packs_a(), self.packs_b());
        if !packs_a && !packs_b && k <= DEPTH && m <= ROWS {
            // SAFETY: the caller's promise.
            return unsafe { self.run_direct() };
        }
        let width = panel_width_of::<T>();
        // With one block of rows nothing packed is used twice, so a little of `b` at a time will do.
        let most_columns = if m > ROWS { Self::COLUMNS } else { Self::COLUMNS / 4 };
        let a_rows = if packs_a { m.min(ROWS).next_multiple_of(TILE_ROWS) } else { 0 };
        let b_columns = if packs_b { n.min(most_columns).next_multiple_of(width) } else { 0 };
        with_scratch_of([a_rows * k.min(DEPTH), b_columns * k.min(DEPTH)], |[a, b]| {
            for columns in blocks(n, most_columns, width) {
                let columns = &columns;
                for terms in self.depths() {
                    let terms = &terms;
                    // SAFETY: the block is inside `b`.
                    unsafe { self.pack_b(terms, columns, b) };
                    for rows in blocks(m, ROWS, TILE_ROWS) {
                        let rows = &rows;
                        // SAFETY: the blocks are inside the product, which is this thread's.
                        unsafe {
                            self.pack_a(rows, terms, a);
                            self.multiply(Subproduct { rows, terms, columns }, a, b);
                        }
                    }
                }
            }
        });
    }

    /// Whether to use `run_strips`: one operand is small, and the other is long enough to give each
    /// of `threads` several strips. The products of a linear layer are mostly like that.
    pub fn suits_strips(m: usize, k: usize, n: usize, threads: usize) -> bool {
        let long = m.max(n) >= 2 * threads * panel_width_of::<T>().max(4 * TILE_ROWS);
        long && m > FEW_ROWS
            && k * m.min(n) <= Self::RESIDENT
            && (m * n).saturating_mul(k) >= 4 * threads * STRIP
    }

    /// On all threads. Each packs the smaller operand once, and takes strips of the larger until
    /// none is left. Strips are cheap, so a slow thread does not keep the others waiting.
    ///
    /// # Safety
    /// See [`Product`]. `k` is not 0.
    pub unsafe fn run_strips(&self, finish: Finish<'_>) {
        let Self { m, k, n, .. } = *self;
        let width = panel_width_of::<T>();
        let by_rows = m >= n;
        let (long, short) = (m.max(n), m.min(n));
        let strip = (long / (8 * threads::count()))
            .clamp(32, 96)
            .max(STRIP / (k * short))
            .next_multiple_of(if by_rows { 2 * TILE_ROWS } else { width });
        // The packed numbers for each term of the sum: of the whole smaller operand, and of a strip.
        let (resident_width, strip_width) = match (by_rows, self.packs_a(), self.packs_b()) {
            (true, a, b) => (usize::from(b) * n.next_multiple_of(width), usize::from(a) * strip),
            (false, a, b) => {
                (usize::from(a) * m.next_multiple_of(TILE_ROWS), usize::from(b) * strip)
            }
        };
        threads::share(long.div_ceil(strip), &|claims| {
            let mut strips = claims.map(|n| n * strip..long.min((n + 1) * strip)).peekable();
            if strips.peek().is_none() {
                return;
            }
            with_scratch_of(
                [resident_width * k, strip_width * k.min(DEPTH)],
                |[resident, buffer]| {
                    // SAFETY: the caller's promise, and each strip of `c` goes to one thread.
                    unsafe { self.strips(&mut strips, resident, buffer, finish) }
                },
            );
        });
    }

    /// One thread's part in `run_strips`. It packs the smaller operand into `resident`, and each
    /// block of a strip into `buffer`.
    ///
    /// # Safety
    /// See [`Product`]. The strips are ranges of the longer side of `c` that no other thread has.
    unsafe fn strips(
        &self,
        strips: impl Iterator<Item = Range<usize>>,
        resident: &mut [T],
        buffer: &mut [T],
        finish: Finish<'_>,
    ) {
        let by_rows = self.m >= self.n;
        let whole = &(0..self.m.min(self.n));
        let width = resident.len() / self.k;
        for terms in self.depths() {
            let terms = &terms;
            let resident = &mut resident[width * terms.start..width * terms.end];
            // SAFETY: the block is inside the smaller operand.
            unsafe {
                match by_rows {
                    true => self.pack_b(terms, whole, resident),
                    false => self.pack_a(whole, terms, resident),
                }
            }
        }
        for strip in strips {
            let strip = &strip;
            for terms in self.depths() {
                let terms = &terms;
                let resident = &resident[width * terms.start..width * terms.end];
                // SAFETY: the caller's promise.
                unsafe {
                    if by_rows {
                        self.pack_a(strip, terms, buffer);
                        self.multiply(
                            Subproduct { rows: strip, terms, columns: whole },
                            buffer,
                            resident,
                        );
                    } else {
                        self.pack_b(terms, strip, buffer);
                        self.multiply(
                            Subproduct { rows: whole, terms, columns: strip },
                            resident,
                            buffer,
                        );
                    }
                }
            }
            match by_rows {
                true => finish(strip.clone(), whole.clone()),
                false => finish(whole.clone(), strip.clone()),
            }
        }
    }
}
