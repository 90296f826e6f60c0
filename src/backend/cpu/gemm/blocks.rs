//! Cuts a product into blocks that stay in cache, and packs those that need it.
//!
//! Each element is summed in an order that depends on `k` alone. So a product may be cut into any
//! rectangles, for any number of threads, and give the same bits.

use super::pack::{pack_columns, pack_rows};
use super::panel::{Depth, Finish, Panel, Rows, TILE_ROWS, panel_width};
use super::{Matrix, Product};
use crate::backend::cpu::{scratch::with_scratch, threads};
use std::ops::Range;

/// The depth of one pass: a panel this deep stays in the first-level cache.
const DEPTH: usize = 256;
/// The rows that meet a panel at a time: that much of `a` stays in the second-level cache.
const ROWS: usize = 24 * TILE_ROWS;
/// The columns of `b` that are packed at a time.
const COLUMNS: usize = 1024;
/// An operand that spans no more numbers than this is used where it lies.
const SMALL: usize = 6 << 10;
/// The most numbers in an operand of which each thread keeps a whole packed copy.
const RESIDENT: usize = 160 << 10;
/// The fewest multiply-adds in a strip.
const STRIP: usize = 1 << 19;

/// `0..len` in the fewest equal steps of at most `most`, which are multiples of `unit`.
fn blocks(len: usize, most: usize, unit: usize) -> impl Iterator<Item = Range<usize>> {
    let step = len.div_ceil(len.div_ceil(most).max(1)).next_multiple_of(unit).max(1);
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

impl Product {
    fn depths(&self) -> impl Iterator<Item = Range<usize>> {
        blocks(self.sizes[1], DEPTH, 8)
    }

    /// Whether `a` and `b` repay packing.
    fn packs(&self) -> [bool; 2] {
        let ([m, k, n], a, b) = (self.sizes, self.a.strides, self.b.strides);
        [
            match a[1] {
                // Rows a page apart compete for a few cache sets and use up the TLB.
                1 => a[0] >= 1000 && m.min(n) >= 500,
                step => n > panel_width() && k.min(DEPTH) * step > SMALL,
            },
            b[1] != 1 || (m > TILE_ROWS && k.min(DEPTH) * b[0] > SMALL),
        ]
    }

    /// Packs a block of `a` into `buffer`, unless that is empty because `a` is used where it lies.
    unsafe fn pack_a(&self, rows: &Range<usize>, deep: &Range<usize>, buffer: &mut [f32]) {
        if !buffer.is_empty() {
            // SAFETY: the caller names a block inside `a`.
            unsafe {
                pack_rows(self.a.from(rows.start, deep.start), [rows.len(), deep.len()], buffer)
            }
        }
    }

    /// The same for `b`.
    unsafe fn pack_b(&self, deep: &Range<usize>, columns: &Range<usize>, buffer: &mut [f32]) {
        if !buffer.is_empty() {
            let block = self.b.from(deep.start, columns.start);
            // SAFETY: the caller names a block inside `b`.
            unsafe { pack_columns(block, [deep.len(), columns.len()], buffer) }
        }
    }

    /// One block's share of the product, from what `pack_a` and `pack_b` left.
    unsafe fn multiply(&self, [rows, deep, columns]: [&Range<usize>; 3], packed: [&[f32]; 2]) {
        let (width, len) = (panel_width(), deep.len());
        let (a, a_step) = match packed[0] {
            [] => {
                let Matrix { start, strides } = self.a.from(rows.start, deep.start);
                ((start.cast_const(), Rows::Every(strides[0])), strides[1])
            }
            tiles => ((tiles.as_ptr(), Rows::Tiled(len)), TILE_ROWS),
        };
        for column in columns.clone().step_by(width) {
            let b = match packed[1] {
                [] => self.b.from(deep.start, column),
                panels => Matrix::of(&panels[(column - columns.start) * len..], [width, 1]),
            };
            let panel = Panel {
                size: [rows.len(), width.min(columns.end - column)],
                a,
                b: b.start,
                c: (self.c.from(rows.start, column).start, Rows::Every(self.c.strides[0])),
                depth: Depth { segments: &[[0, 0]], len, steps: [a_step, b.strides[0]] },
                finish: if deep.start == 0 { self.finish.from(column) } else { Finish::Add },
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
        let ([m, k, n], width, [packs_a, packs_b]) = (self.sizes, panel_width(), self.packs());
        if !packs_a && !packs_b && k <= DEPTH && m <= ROWS {
            // SAFETY: the caller's promise.
            return unsafe { self.run_direct() };
        }
        // With one block of rows nothing packed is used twice, so a little of `b` at a time will do.
        let most = if m > ROWS { COLUMNS } else { 256 };
        let sides = [m.min(ROWS).next_multiple_of(TILE_ROWS), n.min(most).next_multiple_of(width)];
        let lens = [usize::from(packs_a) * sides[0], usize::from(packs_b) * sides[1]];
        // SAFETY: the caller's promise, and the blocks are inside the product.
        with_scratch(lens.map(|len| len * k.min(DEPTH)), |[a, b]| unsafe {
            for columns in blocks(n, most, width) {
                for deep in self.depths() {
                    self.pack_b(&deep, &columns, b);
                    for rows in blocks(m, ROWS, TILE_ROWS) {
                        self.pack_a(&rows, &deep, a);
                        self.multiply([&rows, &deep, &columns], [a, b]);
                    }
                }
            }
        });
    }

    /// Whether `run_strips` is the way: one operand is small, and the other is long enough to give
    /// each of `threads` several strips. The products of a linear layer are mostly like that.
    pub fn suits_strips([m, k, n]: [usize; 3], threads: usize) -> bool {
        let long = m.max(n) >= 2 * threads * panel_width().max(4 * TILE_ROWS);
        long && k * m.min(n) <= RESIDENT && (m * n).saturating_mul(k) >= 4 * threads * STRIP
    }

    /// On all threads. Each packs the smaller operand once, and takes strips of the larger until
    /// none is left. Strips are cheap, so a slow thread does not keep the others waiting.
    ///
    /// # Safety
    /// See [`Product`]. `k` is not 0.
    pub unsafe fn run_strips(&self) {
        let ([m, k, n], width, packs) = (self.sizes, panel_width(), self.packs());
        let by_rows = m >= n;
        let (long, short, unit) = if by_rows { (m, n, 2 * TILE_ROWS) } else { (n, m, width) };
        let strip = (long / (8 * threads::count()))
            .clamp(32, 96)
            .max(STRIP / (k * short))
            .next_multiple_of(unit);
        let padded = short.next_multiple_of(if by_rows { width } else { TILE_ROWS });
        let [kept, passing] = if by_rows { [packs[1], packs[0]] } else { packs }.map(usize::from);
        threads::share(long.div_ceil(strip), &|strips| {
            let (mut strips, whole) = (strips.peekable(), 0..short);
            if strips.peek().is_none() {
                return;
            }
            let part = |deep: &Range<usize>| kept * padded * deep.start..kept * padded * deep.end;
            // SAFETY: the caller's promise, and each strip of `c` goes to one thread.
            with_scratch(
                [kept * padded * k, passing * strip * k.min(DEPTH)],
                |[resident, block]| unsafe {
                    for deep in self.depths() {
                        match by_rows {
                            true => self.pack_b(&deep, &whole, &mut resident[part(&deep)]),
                            false => self.pack_a(&whole, &deep, &mut resident[part(&deep)]),
                        }
                    }
                    for range in strips.map(|n| n * strip..long.min((n + 1) * strip)) {
                        for deep in self.depths() {
                            if by_rows {
                                self.pack_a(&range, &deep, block);
                                self.multiply(
                                    [&range, &deep, &whole],
                                    [block, &resident[part(&deep)]],
                                );
                            } else {
                                self.pack_b(&deep, &range, block);
                                self.multiply(
                                    [&whole, &deep, &range],
                                    [&resident[part(&deep)], block],
                                );
                            }
                        }
                    }
                },
            );
        });
    }
}
