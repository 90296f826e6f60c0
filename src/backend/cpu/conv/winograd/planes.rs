//! Moves tiles between images and *planes*, which hold one matrix for each of the 36 points.

use super::transforms::{Output, Transform};
use crate::array::Array;
use crate::backend::cpu::exact;
use crate::backend::cpu::gemm::{Matrix, MatrixMut};
use crate::backend::cpu::simd::{Simd, WIDEST};
use std::mem::MaybeUninit;
use std::ops::Range;

pub const POINTS: usize = 36;
pub const MOST_CHANNELS: usize = 1024;
/// What a pixel of the padding reads as.
pub static ZEROS: [f32; MOST_CHANNELS] = [0.0; MOST_CHANNELS];

/// `len` numbers rounded up to an odd number of cache lines, so that rows use all the cache's sets.
pub fn pitch(len: usize) -> usize {
    (len.div_ceil(WIDEST) | 1) * WIDEST
}

/// One matrix for each point. A row has a number for each channel, padded to whole vectors.
#[derive(Clone, Copy)]
pub struct Planes<'a> {
    first: MatrixMut<'a>,
    /// From one point's matrix to the next.
    stride: usize,
}

impl<'a> Planes<'a> {
    pub fn buffer_len(rows: usize, channels: usize) -> usize {
        POINTS * pitch(rows * channels.next_multiple_of(WIDEST))
    }

    pub fn new(buffer: &'a mut [f32], channels: usize) -> Self {
        Self {
            stride: buffer.len() / POINTS,
            first: MatrixMut::new(buffer, channels.next_multiple_of(WIDEST)),
        }
    }

    #[inline(always)]
    pub fn at(self, point: usize) -> MatrixMut<'a> {
        self.first.offset(point * self.stride)
    }

    /// The planes without their first `rows`.
    pub fn skip(self, rows: usize) -> Self {
        Self { first: self.first.skip(rows, 0), ..self }
    }
}

/// Square windows over each image, whose corners are 4 pixels apart.
#[derive(Clone, Copy)]
pub struct Grid {
    /// The windows down and across one image.
    pub down: usize,
    pub across: usize,
    /// The position of the first window's corner.
    pub top: isize,
    pub left: isize,
}

/// A channels-last batch with at most `MOST_CHANNELS`, seen through a grid.
pub struct Images<'a, const WRITABLE: bool = false> {
    /// A row for each pixel.
    pixels: Matrix<'a, f32, WRITABLE>,
    pub channels: usize,
    height: usize,
    width: usize,
    pub grid: Grid,
}

impl<const WRITABLE: bool> Images<'_, WRITABLE> {
    /// The first channel of each pixel in window number `tile`, or `outside`.
    #[inline(always)]
    fn window<const N: usize>(&self, tile: usize, outside: *const f32) -> [[*const f32; N]; N] {
        let Self { channels, height, width, grid, .. } = *self;
        // A position before the image wraps around, and so counts as one past it.
        let image = tile / grid.across / grid.down;
        let top = (4 * (tile / grid.across % grid.down)).wrapping_add_signed(grid.top);
        let left = (4 * (tile % grid.across)).wrapping_add_signed(grid.left);
        let first = (image * height).wrapping_add(top).wrapping_mul(width).wrapping_add(left);
        let corner = self.pixels.as_ptr().wrapping_add(first.wrapping_mul(channels));
        let mut window = [[outside; N]; N];
        for row in 0..N {
            if top.wrapping_add(row) < height {
                let line = corner.wrapping_add(row * width * channels);
                for column in 0..N {
                    let inside = left.wrapping_add(column) < width;
                    window[row][column] =
                        if inside { line.wrapping_add(column * channels) } else { outside };
                }
            }
        }
        window
    }
}

impl<'a> Images<'a> {
    pub fn of(x: &'a Array, grid: Grid) -> Self {
        let [_, channels, height, width] = x.dims()[..] else { unreachable!("it has rank 4") };
        Self { pixels: Matrix::row_major(x.host(), channels), channels, height, width, grid }
    }

    /// Transforms the `N × N` window of each of `tiles` into a row of `planes`.
    ///
    /// # Safety
    /// The tiles are in the batch. The planes have a row for each, which no other task has.
    #[inline(always)]
    pub unsafe fn spread<S: Simd, T: Transform<N, 6>, const N: usize>(
        &self,
        simd: S,
        tiles: Range<usize>,
        planes: Planes<'_>,
    ) {
        for (row, tile) in tiles.enumerate() {
            let window = self.window::<N>(tile, ZEROS.as_ptr());
            let pixels = window.as_flattened();
            let to = planes.first.skip(row, 0).as_mut_ptr();
            for channel in (0..self.channels).step_by(S::LANES) {
                let lanes = exact::lanes_to_read(simd, self.channels - channel);
                // SAFETY: the caller's promise. A last vector may read into the next pixel or the
                // slack, and write into the padding of the planes' rows.
                unsafe {
                    T::square(
                        simd.splat(0.0),
                        #[inline(always)]
                        |pixel| simd.read_first(pixels[pixel].add(channel), lanes),
                        #[inline(always)]
                        |point, value| value.write(to.add(point * planes.stride + channel)),
                    );
                }
            }
        }
    }
}

impl<'a> Images<'a, true> {
    pub fn of_mut(y: &'a mut Array, grid: Grid) -> Self {
        let [_, channels, height, width] = y.dims()[..] else { unreachable!("it has rank 4") };
        Self { pixels: MatrixMut::new(y.host_mut(), channels), channels, height, width, grid }
    }

    /// Transforms each row of `planes` back into the pixels of one of `tiles`, and adds `bias`.
    ///
    /// # Safety
    /// The tiles are in the batch, no other task has them, and the planes have a row for each.
    #[inline(always)]
    pub unsafe fn collect<S: Simd>(
        &self,
        simd: S,
        tiles: Range<usize>,
        planes: Planes<'_>,
        bias: &[f32],
    ) {
        // The pixels of a tile that fall outside the image are written here, and never read.
        let mut discarded = MaybeUninit::<[f32; MOST_CHANNELS]>::uninit();
        for (row, tile) in tiles.enumerate() {
            let window = self.window::<4>(tile, discarded.as_mut_ptr().cast());
            let pixels = window.as_flattened();
            let from = planes.first.skip(row, 0).as_ptr();
            for channel in (0..self.channels).step_by(S::LANES) {
                let len = self.channels - channel;
                let bias = simd.take(&bias[channel..]);
                // SAFETY: the caller's promise. Both the images and `discarded` are writable, and
                // only a pixel's own channels are written.
                unsafe {
                    Output::square(
                        simd.splat(0.0),
                        #[inline(always)]
                        |point| simd.read(from.add(point * planes.stride + channel)),
                        #[inline(always)]
                        |pixel, value| {
                            (value + bias).write_first(pixels[pixel].add(channel).cast_mut(), len)
                        },
                    );
                }
            }
        }
    }
}
