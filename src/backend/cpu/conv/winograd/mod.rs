//! Winograd's F(4 × 4, 3 × 3): a 4 × 4 tile of output from 36 products per pair of channels, where
//! the direct way takes 144.
//!
//! Each 6 × 6 patch of input, and each kernel, is transformed to 36 *points*. At each point the sum
//! over channels is a matrix product. The 36 results are then transformed back to the tile.
//! Rounding errors are about 1e-6 of the largest value in the tile, and an infinity in a patch
//! makes its whole tile NaN.

mod transforms;

use super::Side;
use crate::array::Array;
use crate::backend::cpu::gemm::{Finish, Matrix, Product, panel_width};
use crate::backend::cpu::scratch::with_scratch;
use crate::backend::cpu::simd::{Simd, WIDEST, with_simd};
use crate::backend::cpu::{memory, reduce, threads};
use crate::kernel::Reduction;
use crate::shape::{Axes, Dims};
use std::ops::{Range, RangeInclusive};
use transforms::{Input, Kernel, KernelGradient, Output, OutputGradient, Transform};

const POINTS: usize = 36;
/// With fewer channels the transforms cost more than they save.
const CHANNELS: RangeInclusive<usize> = 12..=MOST_CHANNELS;
const MOST_CHANNELS: usize = 1024;
/// With fewer tiles, so does transforming the kernels.
const FEWEST_TILES: usize = 32;
/// What the padding reads as.
static ZEROS: [f32; MOST_CHANNELS] = [0.0; MOST_CHANNELS];

/// `len` numbers rounded up to an odd number of cache lines, so that rows use all the cache's sets.
fn pitch(len: usize) -> usize {
    (len.div_ceil(WIDEST) | 1) * WIDEST
}

/// One matrix per point, with a row of channels per tile.
#[derive(Clone, Copy)]
struct Planes {
    first: Matrix,
    stride: usize,
}

impl Planes {
    fn len([rows, channels]: [usize; 2]) -> usize {
        POINTS * pitch(rows * channels.next_multiple_of(WIDEST))
    }

    fn new(buffer: &mut [f32], channels: usize) -> Self {
        Self {
            stride: buffer.len() / POINTS,
            first: Matrix::rows(buffer, channels.next_multiple_of(WIDEST)),
        }
    }

    #[inline(always)]
    fn at(self, point: usize) -> Matrix {
        self.first.offset(point * self.stride)
    }
}

/// A channels-last batch, seen through windows whose corners are 4 pixels apart.
#[derive(Clone, Copy)]
struct Images {
    pixels: Matrix,
    /// `[channels, height, width]`
    size: [usize; 3],
    /// The position of the first window.
    origin: [isize; 2],
    /// The windows down and across one image.
    grid: [usize; 2],
}

impl Images {
    /// The first channel of each pixel in window number `tile`, or `outside`.
    #[inline(always)]
    fn window<const N: usize>(&self, tile: usize, outside: *mut f32) -> [[*mut f32; N]; N] {
        let ([_, height, width], [down, across]) = (self.size, self.grid);
        let (image, top) = (
            tile / across / down,
            (4 * (tile / across % down)).wrapping_add_signed(self.origin[0]),
        );
        let left = (4 * (tile % across)).wrapping_add_signed(self.origin[1]);
        let mut window = [[outside; N]; N];
        let first = (image * height).wrapping_add(top).wrapping_mul(width).wrapping_add(left);
        let (channels, start) = (self.size[0], self.pixels.start);
        let corner = start.wrapping_add(first.wrapping_mul(channels));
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

    /// Transforms the windows of `tiles` into the rows of `planes` from `row` on.
    ///
    /// # Safety
    /// The planes have those rows, and they are this task's.
    unsafe fn spread<T: Transform<N, 6>, const N: usize>(
        &self,
        tiles: Range<usize>,
        planes: Planes,
        row: usize,
    ) {
        with_simd!(simd => for (tile, row) in tiles.zip(row..) {
            let window = self.window::<N>(tile, ZEROS.as_ptr().cast_mut());
            let (pixels, to) = (window.as_flattened(), planes.first.from(row, 0).start);
            for channel in (0..self.size[0]).step_by(simd.lanes()) {
                // SAFETY: a last vector may reach into the next pixel or the slack, and into the
                // padding of the planes' rows.
                unsafe {
                    T::square(
                        simd.splat(0.0),
                        #[inline(always)]
                        |pixel| simd.read(pixels[pixel].add(channel)),
                        #[inline(always)]
                        |point, value| value.write(to.add(point * planes.stride + channel)),
                    );
                }
            }
        });
    }

    /// Transforms the rows of `planes` back into the pixels of `tiles`.
    ///
    /// # Safety
    /// The planes have those rows, and the pixels are this task's to write.
    unsafe fn collect(&self, tiles: Range<usize>, planes: Planes, bias: &[f32]) {
        let mut discarded = std::mem::MaybeUninit::<[f32; MOST_CHANNELS]>::uninit();
        with_simd!(simd => for (row, tile) in tiles.enumerate() {
            let window = self.window::<4>(tile, discarded.as_mut_ptr().cast());
            let (pixels, from) = (window.as_flattened(), planes.first.from(row, 0).start);
            for channel in (0..self.size[0]).step_by(simd.lanes()) {
                let (len, bias) = (simd.lanes().min(self.size[0] - channel), simd.take(&bias[channel..]));
                // SAFETY: the caller's promise; only the pixel's own channels are written.
                unsafe {
                    Output::square(
                        simd.splat(0.0),
                        #[inline(always)]
                        |point| simd.read(from.add(point * planes.stride + channel)),
                        #[inline(always)]
                        |pixel, value| (value + bias).put(std::slice::from_raw_parts_mut(pixels[pixel].add(channel), len)),
                    );
                }
            }
        });
    }
}

/// Applies `T` to each of `len` numbers in the `N²` planes of `from`, and fills the `M²` of `to`.
fn transform_planes<T: Transform<N, M>, const N: usize, const M: usize>(
    from: &[f32],
    to: &mut [f32],
    len: usize,
) {
    let (from_stride, to_stride) = (from.len() / (N * N), to.len() / (M * M));
    with_simd!(simd => for n in (0..len).step_by(simd.lanes()) {
        T::square(
            simd.splat(0.0),
            #[inline(always)]
            |plane| simd.take(&from[plane * from_stride + n..][..simd.lanes()]),
            #[inline(always)]
            |plane, value| value.put(&mut to[plane * to_stride + n..][..simd.lanes()]),
        );
    });
}

/// A convolution that this method suits.
pub struct Tiles {
    x: Images,
    count: usize,
    outputs: usize,
}

impl Tiles {
    pub fn new(x: &Array, sides: [&Side; 2], groups: usize, outputs: usize) -> Option<Self> {
        let plain =
            |side: &Side| (side.taps.len(), side.reach(1), side.step, side.spacing) == (3, 3, 1, 1);
        let (dims, grid) = (x.dims(), sides.map(|side| side.count.div_ceil(4)));
        let (count, size) = (dims[0] * grid[0] * grid[1], [dims[1], dims[2], dims[3]]);
        let mostly_filled = 2 * sides[0].count * sides[1].count >= 16 * grid[0] * grid[1];
        let large =
            count >= FEWEST_TILES && [size[0], outputs].iter().all(|n| CHANNELS.contains(n));
        let x = Images {
            pixels: Matrix::of(x.host(), [size[0], 1]),
            size,
            origin: sides.map(Side::origin),
            grid,
        };
        (groups == 1 && sides.into_iter().all(plain) && mostly_filled && large).then_some(Self {
            x,
            count,
            outputs,
        })
    }

    fn output(&self, pixels: Matrix, dims: &Dims) -> Images {
        Images { pixels, size: [dims[1], dims[2], dims[3]], origin: [0, 0], grid: self.x.grid }
    }

    /// As many tiles as keep both sets of planes in the second-level cache, within reason.
    fn block(&self) -> usize {
        (1536 / (self.x.size[0] + self.outputs)).clamp(30, 48)
    }

    /// `packed` is `[panels, taps, inputs, panel width]`.
    pub fn correlate(&self, packed: &Array, bias: Option<&[f32]>, y: &mut Array) {
        let (inputs, outputs, width) = (self.x.size[0], self.outputs, panel_width());
        let (panels, len, taps) =
            (outputs.div_ceil(width), inputs * width, packed.elements::<f32>());
        let mut kernels = memory::scratch::<f32>(&[panels, POINTS, pitch(len)]);
        threads::for_pieces(kernels.elements_mut(), POINTS * pitch(len), |start, points| {
            let taps = &taps[start / points.len() * 9 * len..][..9 * len];
            transform_planes::<Kernel, 3, 6>(taps, points, len);
        });
        let (kernels, dims) = (Matrix::of(kernels.host::<f32>(), [width, 1]), *y.dims());
        let y = self.output(Matrix::rows(y.host_mut(), outputs), &dims);
        // No sum runs across tiles, so the blocks may suit the number of threads.
        let blocks = self.count.div_ceil(self.block()).next_multiple_of(threads::count());
        let block = self.count.div_ceil(blocks).max(6);
        threads::for_ranges(self.count, block, |tiles| {
            // SAFETY: the planes hold a block, and each task has its own tiles of `y`.
            with_scratch(
                [inputs, outputs].map(|channels| Planes::len([block, channels])),
                |[patches, sums]| unsafe {
                    let (patches, sums) =
                        (Planes::new(patches, inputs), Planes::new(sums, outputs));
                    self.x.spread::<Input, 6>(tiles.clone(), patches, 0);
                    for point in 0..POINTS {
                        for panel in 0..panels {
                            let columns = width.min(outputs - panel * width);
                            let (a, c) = (patches.at(point), sums.at(point).from(0, panel * width));
                            let b = kernels.offset((panel * POINTS + point) * pitch(len));
                            Product {
                                sizes: [tiles.len(), inputs, columns],
                                a,
                                b,
                                c,
                                finish: Finish::Store,
                            }
                            .run_direct();
                        }
                    }
                    y.collect(tiles, sums, bias.unwrap_or(&ZEROS));
                },
            );
        });
    }

    /// Sums the products of `tiles`' patches and slopes at each point, and transforms them to taps.
    fn sum_part(&self, dy: &Images, tiles: Range<usize>, block: usize, taps: &mut [f32]) {
        let (inputs, outputs) = (self.x.size[0], self.outputs);
        let lens = [[block, inputs], [block, outputs], [inputs, outputs]].map(Planes::len);
        with_scratch(lens, |[patches, slopes, totals]| {
            let (patches, slopes, sums) = (
                Planes::new(patches, inputs),
                Planes::new(slopes, outputs),
                Planes::new(totals, outputs),
            );
            for first in tiles.clone().step_by(block) {
                let len = block.min(tiles.end - first);
                // SAFETY: the planes hold a block, and each task has its own rows.
                threads::for_ranges(len, 8, |rows| unsafe {
                    let tiles = first + rows.start..first + rows.end;
                    self.x.spread::<Input, 6>(tiles.clone(), patches, rows.start);
                    dy.spread::<OutputGradient, 4>(tiles, slopes, rows.start);
                });
                let finish = if first == tiles.start { Finish::Store } else { Finish::Add };
                threads::run(POINTS, &|point| {
                    let (a, b, c) =
                        (patches.at(point).transposed(), slopes.at(point), sums.at(point));
                    // SAFETY: the planes have these sizes, and each task has its own point.
                    unsafe {
                        Product { sizes: [inputs, len, outputs], a, b, c, finish }.run_direct()
                    };
                });
            }
            transform_planes::<KernelGradient, 6, 3>(totals, taps, taps.len() / 9);
        });
    }

    /// With few channels, the tiles are cut into parts that each stay in one core's cache. With
    /// many, the parts' sums would be too large, so there is one and the threads share its loops.
    pub fn weight_gradient(&self, dy: &Array) -> Array {
        let (inputs, outputs) = (self.x.size[0], self.outputs);
        let (most_parts, block) = if inputs * outputs <= 2048 { (16, 64) } else { (1, 128) };
        let part = self.count.div_ceil(most_parts).max(block);
        let block = part.div_ceil(part.div_ceil(block));
        let (dy, padded) = (
            self.output(Matrix::of(dy.host(), [outputs, 1]), dy.dims()),
            outputs.next_multiple_of(WIDEST),
        );
        let mut partial = memory::scratch::<f32>(&[self.count.div_ceil(part), 9, inputs, padded]);
        threads::for_pieces(partial.elements_mut(), 9 * inputs * padded, |start, taps| {
            let first = start / taps.len() * part;
            self.sum_part(&dy, first..self.count.min(first + part), block, taps);
        });
        // In two steps, of which the second is a fast transpose.
        let taps = reduce::reduce(Reduction::Sum, &partial, Axes::one(0));
        let by_input = taps
            .with_layout(|layout| layout.sliced(3, 0, outputs, 1).transposed(1, 2))
            .contiguous();
        by_input
            .with_layout(|layout| layout.permuted(&[0, 3, 1, 2]))
            .contiguous()
            .reshape(Dims::new(&[outputs, inputs, 3, 3]))
    }
}
