//! The int8 product. Each column of the weight has a scale, and each row of the input gets a scale and
//! an offset when it comes. The bytes' products are summed exactly, in 32 bits.

use super::quantize::{Scaling, round_inputs, round_weights};
use crate::array::Array;
use crate::backend::cpu::gemm::{Matrix, MatrixMut};
use crate::backend::cpu::memory;
use crate::backend::cpu::scratch::with_scratch;
use crate::backend::cpu::simd::{ByteDot, Simd, with_byte_dots};
use crate::backend::cpu::threads::{self, PIECE, Shared};
use crate::kernel::Real;
use std::ops::{Range, RangeInclusive};
use std::slice::from_raw_parts;

/// The terms in a sum. With fewer, rounding loses much and saves little. More could overflow.
pub const DEPTHS: RangeInclusive<usize> = 32..=1 << 16;
/// The most vectors across a tile.
const VECTORS: usize = 4;
/// The bytes that one prefetch brings.
const LINE: usize = 64;

const fn width<D: ByteDot>() -> usize {
    D::Simd::TILE_VECTORS * D::Simd::LANES
}

/// The columns in a panel.
pub fn panel_width() -> usize {
    fn of<D: ByteDot>(_: D) -> usize {
        width::<D>()
    }
    with_byte_dots!(dots => of(dots))
}

fn input_words<D: ByteDot>(_: D) -> usize {
    D::INPUT_WORDS
}

/// Spreads the first `steps` words of `line` over two each: one of its even bytes, and one of its odd.
#[inline(always)]
fn spread(line: &mut [u32], steps: usize) {
    for step in (0..steps).rev() {
        let four = line[step];
        (line[2 * step], line[2 * step + 1]) = (four & 0x00ff_00ff, four >> 8 & 0x00ff_00ff);
    }
}

pub struct Int8Matrix {
    depth: usize,
    /// `[panels, depth / 4, panel width, 4]`, with zeros past the last row and the last column.
    bytes: Array,
    /// For each column of the panels, the size of a step,
    scales: Vec<f32>,
    /// and the sum of its weights, which an input's offset multiplies.
    totals: Vec<f32>,
}

/// A row of bytes that stands for a row of the input, or for what its first such row left over.
#[derive(Clone, Copy)]
struct Line {
    row: usize,
    is_first: bool,
    scaling: Scaling,
}

/// Some rounded rows times one panel.
struct Block<'a> {
    lines: &'a [Line],
    /// The lines' bytes, in the form of [`ByteDot::INPUT_WORDS`].
    words: Matrix<'a, u32>,
    steps: usize,
    panel: &'a [i8],
    /// These start at the panel's first column.
    scales: &'a [f32],
    totals: &'a [f32],
    bias: Option<&'a [f32]>,
    c: MatrixMut<'a>,
    columns: usize,
}

impl Int8Matrix {
    /// From the transpose of the matrix, in contiguous `f32`.
    pub fn new(columns: &Array) -> Self {
        let (n, depth, width) = (columns.dims()[0], columns.dims()[1], panel_width());
        let (padded, len) = (depth.next_multiple_of(4), n.next_multiple_of(width));
        let mut bytes = memory::scratch::<i8>(&[len, padded]);
        let [mut scales, mut totals] = [(); 2].map(|()| memory::collect((0..len).map(|_| 0.0)));
        let (each_scale, each_total) = (Shared::of(&mut scales), Shared::of(&mut totals));
        let (weights, piece) = (columns.elements::<f32>(), PIECE.next_multiple_of(width * padded));
        threads::for_pieces(bytes.elements_mut::<i8>(), piece, |start, panels| {
            panels.fill(0);
            let (first, mut rounded) = (start / padded, vec![0; padded]);
            for column in first..n.min(first + panels.len() / padded) {
                let scale = round_weights(&weights[column * depth..][..depth], &mut rounded);
                let total: i32 = rounded.iter().map(|&byte| i32::from(byte)).sum();
                // SAFETY: both lists have this column, and no other task does.
                unsafe {
                    (*each_scale.at(column), *each_total.at(column)) = (scale, scale * total as f32)
                };
                let panel = &mut panels[(column - first) / width * width * padded..];
                let places = panel.as_chunks_mut::<4>().0[column % width..].iter_mut();
                places.step_by(width).zip(rounded.as_chunks().0).for_each(|(to, from)| *to = *from);
            }
        });
        Self { depth, bytes, scales, totals }
    }

    /// The panel that has `column`, and those after it.
    fn panels_from(&self, column: usize, width: usize) -> &[i8] {
        &self.bytes.elements()[column / width * width * self.depth.next_multiple_of(4)..]
    }

    pub fn read_column(&self, column: usize, to: &mut [f32]) {
        let width = panel_width();
        let fours = &self.panels_from(column, width).as_chunks::<4>().0[column % width..];
        for (to, byte) in to.iter_mut().zip(fours.iter().step_by(width).flatten()) {
            *to = f32::from(*byte) * self.scales[column];
        }
    }

    /// Those `columns` of `c = a × self + bias`. They start where a panel does.
    ///
    /// # Safety
    /// `a` is row-major, it and `c` have `m` rows, and no other thread touches these columns of `c`.
    pub unsafe fn multiply(
        &self,
        m: usize,
        a: Matrix<'_>,
        c: MatrixMut<'_>,
        columns: Range<usize>,
        bias: Option<&[f32]>,
    ) {
        let (steps, width) = (self.depth.div_ceil(4), panel_width());
        // An odd number of cache lines keeps the rows from competing for the cache's sets.
        let pitch = ((steps * with_byte_dots!(dots => input_words(dots))).div_ceil(16) | 1) * 16;
        with_scratch([2 * m * pitch], |[scratch]| {
            // SAFETY: any bits are valid for both types, which have one size and alignment.
            let words = unsafe { scratch.align_to_mut::<u32>().1 };
            let lines =
                // SAFETY: the caller's promise.
                with_byte_dots!(dots => unsafe { self.round_rows(dots, m, a, words, pitch) });
            for first in columns.clone().step_by(width) {
                let block = Block {
                    lines: &lines,
                    words: Matrix::row_major(words, pitch),
                    steps,
                    panel: self.panels_from(first, width),
                    scales: &self.scales[first..],
                    totals: &self.totals[first..],
                    bias: bias.map(|bias| &bias[first..]),
                    c: c.skip(0, first),
                    columns: width.min(columns.end - first),
                };
                // SAFETY: the caller's promise, and there is a row of words for each line.
                with_byte_dots!(dots => unsafe { block.run(dots) });
            }
        });
    }

    /// Fills a row of `words` for each line that it returns.
    ///
    /// # Safety
    /// `a` has `m` rows, and is row-major.
    unsafe fn round_rows<D: ByteDot>(
        &self,
        dots: D,
        m: usize,
        a: Matrix<'_>,
        words: &mut [u32],
        pitch: usize,
    ) -> Vec<Line> {
        // SAFETY: any bytes are a word, and any word is bytes.
        let bytes = unsafe { words.align_to_mut::<u8>().1 };
        let mut lines = Vec::with_capacity(2 * m);
        dots.enable(
            #[inline(always)]
            || {
                for row in 0..m {
                    let room = bytes[lines.len() * 4 * pitch..].split_at_mut(4 * pitch);
                    // SAFETY: the caller's promise.
                    let inputs = unsafe { a.row(row, self.depth) };
                    let (scaling, rest) =
                        round_inputs(dots.simd(), D::SIGNED_INPUTS, inputs, room.into());
                    lines.push(Line { row, is_first: true, scaling });
                    lines.extend(rest.map(|scaling| Line { row, is_first: false, scaling }));
                }
            },
        );
        for line in words.chunks_exact_mut(pitch).take(lines.len()) {
            let steps = self.depth.div_ceil(4);
            line[..steps].iter_mut().for_each(|four| *four = u32::from_le(*four));
            if D::INPUT_WORDS == 2 {
                spread(line, steps);
            }
        }
        lines
    }
}

impl Block<'_> {
    /// The tiles are as even as can be, since a short one has too few sums to hide their latency.
    ///
    /// # Safety
    /// The fields have the sizes that they name, and no other thread touches these columns of `c`.
    unsafe fn run<D: ByteDot>(&self, dots: D) {
        let (count, mut first) = (self.lines.len(), 0);
        for left in (1..=count.div_ceil(D::TILE_ROWS)).rev() {
            let height = (count - first).div_ceil(left);
            // SAFETY: the caller's promise; the tiles cover each line once, in order.
            unsafe {
                match height {
                    1 => self.tile::<D, 1>(dots, first),
                    2 => self.tile::<D, 2>(dots, first),
                    3 if const { D::TILE_ROWS >= 3 } => self.tile::<D, 3>(dots, first),
                    4 if const { D::TILE_ROWS >= 4 } => self.tile::<D, 4>(dots, first),
                    5 if const { D::TILE_ROWS >= 5 } => self.tile::<D, 5>(dots, first),
                    6 if const { D::TILE_ROWS >= 6 } => self.tile::<D, 6>(dots, first),
                    _ => unreachable!("a tile has at most 6 rows"),
                }
            }
            first += height;
        }
    }

    /// # Safety
    /// As for `run`, and there are `R` lines from `first` on.
    #[inline(always)]
    unsafe fn tile<D: ByteDot, const R: usize>(&self, dots: D, first: usize) {
        dots.enable(
            #[inline(always)]
            // SAFETY: the caller's promise.
            || unsafe { self.store(dots, first, &self.sums::<D, R>(dots, first)) },
        );
    }

    /// Meanwhile it fetches its lines' share of the next panel.
    #[inline(always)]
    unsafe fn sums<D: ByteDot, const R: usize>(
        &self,
        dots: D,
        first: usize,
    ) -> [[D::Sums; VECTORS]; R] {
        let (vectors, stride) = (D::Simd::TILE_VECTORS, 4 * width::<D>());
        let share = stride.div_ceil(self.lines.len());
        let mut weights = self.panel.as_ptr();
        let mut ahead = weights.wrapping_add((stride + first * share) * self.steps);
        let words: [*const u32; R] =
            std::array::from_fn(|r| self.words.skip(first + r, 0).as_ptr());
        let mut sums = [[dots.zero(); VECTORS]; R];
        for step in 0..self.steps {
            // SAFETY: the caller's promise.
            let mut right = [unsafe { dots.weights(weights) }; VECTORS];
            for v in 1..vectors {
                // SAFETY: the caller's promise.
                right[v] = unsafe { dots.weights(weights.add(4 * v * D::Simd::LANES)) };
            }
            for r in 0..R {
                let len = D::INPUT_WORDS;
                // SAFETY: the caller's promise.
                let left = dots.inputs(unsafe { from_raw_parts(words[r].add(step * len), len) });
                for v in 0..vectors {
                    sums[r][v] = dots.dot(sums[r][v], left, right[v]);
                }
            }
            for line in 0..stride.div_ceil(2 * LINE) {
                dots.simd().prefetch(ahead.wrapping_add(line * LINE).cast());
            }
            ahead = ahead.wrapping_add(R * share);
            weights = weights.wrapping_add(stride);
        }
        sums
    }

    #[inline(always)]
    unsafe fn store<D: ByteDot, const R: usize>(
        &self,
        dots: D,
        first: usize,
        sums: &[[D::Sums; VECTORS]; R],
    ) {
        let simd = dots.simd();
        for v in 0..D::Simd::TILE_VECTORS {
            let column = v * D::Simd::LANES;
            let Some(len @ 1..) = self.columns.checked_sub(column) else { break };
            let (scales, totals) =
                (simd.take(&self.scales[column..]), simd.take(&self.totals[column..]));
            let bias = if let Some(bias) = self.bias {
                simd.take(&bias[column..])
            } else {
                simd.splat(0.0)
            };
            for r in 0..R {
                let Line { row, is_first, scaling } = self.lines[first + r];
                let c = self.c.skip(row, column).as_mut_ptr();
                // SAFETY: these columns are inside `c`, and are this thread's.
                let so_far = if is_first { bias } else { unsafe { simd.read_first(c, len) } };
                let rest = totals.mul_add(simd.splat(scaling.offset), so_far);
                let y =
                    (dots.to_floats(sums[r][v]) * scales).mul_add(simd.splat(scaling.scale), rest);
                // SAFETY: as above.
                unsafe { y.write_first(c, len) };
            }
        }
    }
}
