//! Winograd's F(4 × 4, 3 × 3): a 4 × 4 tile of output from 36 products per pair of channels, where
//! the direct way takes 144.
//!
//! Each 6 × 6 patch of input, and each kernel, is transformed to 36 *points*. At each point the sum
//! over channels is a matrix product. The 36 results are then transformed back to the tile.
//! Rounding errors are about 1e-6 of the largest value in the tile, and an infinity in a patch
//! makes its whole tile NaN.

mod planes;
mod transforms;

use super::{Slide, Slides};
use crate::array::Array;
use crate::backend::cpu::gemm::{
    Depth, Epilogue, Matrix, MatrixMut, Panel, Product, RowStarts, panel_width,
};
use crate::backend::cpu::scratch::with_scratch;
use crate::backend::cpu::simd::{Simd, WIDEST, with_simd};
use crate::backend::cpu::{memory, reduce, threads};
use crate::kernel::Reduction;
use crate::shape::{Axes, Dims};
use planes::{Grid, Images, MOST_CHANNELS, POINTS, Planes, ZEROS, pitch};
use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use transforms::{Input, Kernel, KernelGradient, OutputGradient, Transform};

/// With fewer channels the transforms cost more than they save.
const CHANNELS: RangeInclusive<usize> = 12..=MOST_CHANNELS;
/// With fewer tiles, transforming the kernels costs more than it saves.
const FEWEST_TILES: usize = 32;
/// With fewer, so does reading four times as many weights.
const FEWEST_TILES_IF_KEPT: usize = 9;
/// With this many pairs of channels, the transformed kernels do not stay in a core's cache.
const MANY_PAIRS: usize = 1 << 13;

static ALLOWED: AtomicBool = AtomicBool::new(true);

/// Whether any convolution in this process may take this method.
pub fn allow_winograd(allowed: bool) {
    ALLOWED.store(allowed, Relaxed);
}

/// The numbers of each plane that one task transforms.
const TRANSFORMED: usize = 512;

/// Applies `T` to each of the first `len` numbers in the `N²` rows of `from`, and fills the `M²` of `to`.
///
/// # Safety
/// The rows have `len` numbers, which are whole vectors, and no other task has those of `to`.
#[inline(always)]
unsafe fn transform_planes<S: Simd, T: Transform<N, M>, const N: usize, const M: usize>(
    simd: S,
    from: Matrix<'_>,
    to: MatrixMut<'_>,
    len: usize,
) {
    for n in (0..len).step_by(S::LANES) {
        let (source, target) = (from.offset(n).as_ptr(), to.offset(n).as_mut_ptr());
        // SAFETY: the caller's promise.
        unsafe {
            T::square(
                simd.splat(0.0),
                #[inline(always)]
                |plane| simd.read(source.add(plane * from.row_stride)),
                #[inline(always)]
                |plane, value| value.write(target.add(plane * to.row_stride)),
            );
        }
    }
}

/// The tiles of a convolution that this method suits.
pub struct Tiles<'a> {
    x: Images<'a>,
    count: usize,
    outputs: usize,
}

impl<'a> Tiles<'a> {
    /// The kernels' transform costs nothing if it `is_kept`.
    pub fn new(
        x: &'a Array,
        slides: Slides<'_>,
        groups: usize,
        outputs: usize,
        is_kept: bool,
    ) -> Option<Self> {
        let Slides { down, across } = slides;
        let is_plain = |slide: &Slide| {
            slide.taps.len() == 3 && slide.reach(1) == 3 && slide.step == 1 && slide.spacing == 1
        };
        let grid = Grid {
            down: down.count.div_ceil(4),
            across: across.count.div_ceil(4),
            top: down.origin(),
            left: across.origin(),
        };
        let count = x.dims()[0] * grid.down * grid.across;
        let plain = groups == 1 && is_plain(down) && is_plain(across);
        let mostly_filled = 2 * down.count * across.count >= 16 * grid.down * grid.across;
        let large = count >= if is_kept { FEWEST_TILES_IF_KEPT } else { FEWEST_TILES }
            && CHANNELS.contains(&x.dims()[1])
            && CHANNELS.contains(&outputs);
        let suits = plain && mostly_filled && large && ALLOWED.load(Relaxed);
        suits.then(|| Self { x: Images::of(x, grid), count, outputs })
    }

    fn output_grid(&self) -> Grid {
        Grid { top: 0, left: 0, ..self.x.grid }
    }

    /// Transforms the input patch of each of `tiles` into a row of `patches`.
    ///
    /// # Safety
    /// As for [`Images::spread`].
    unsafe fn spread_input(&self, tiles: Range<usize>, patches: Planes<'_>) {
        // SAFETY: the caller's promise.
        with_simd!(simd => unsafe { self.x.spread::<_, Input, 6>(simd, tiles, patches) });
    }

    /// The tiles in one task: as many as keep both sets of planes in the second-level cache, within
    /// reason. No sum runs across tiles, so this may suit the number of threads.
    fn tiles_per_task(&self) -> usize {
        let most = (1536 / (self.x.channels + self.outputs)).clamp(30, 48);
        let tasks = self.count.div_ceil(most).next_multiple_of(threads::count());
        self.count.div_ceil(tasks).max(6)
    }

    /// The width of a panel of transformed kernels. A lone one is only as wide as it need be.
    fn stride(&self) -> usize {
        panel_width().min(self.outputs.next_multiple_of(WIDEST))
    }

    /// From `[panels, taps, inputs, panel width]` to a matrix for each point and each panel.
    pub fn transform_kernels(&self, packed: &Array) -> Array {
        let (inputs, width, stride) = (self.x.channels, panel_width(), self.stride());
        let (panels, len) = (self.outputs.div_ceil(width), inputs * stride);
        let mut kernels = memory::scratch::<f32>(&[POINTS, panels, pitch(len)]);
        let taps = Matrix::row_major(packed.elements(), inputs * width);
        let points = MatrixMut::new(kernels.host_mut(), panels * pitch(len));
        threads::for_ranges(panels * inputs, TRANSFORMED / stride, |rows| {
            with_simd!(simd => for row in rows.clone() {
                let (panel, input) = (row / inputs, row % inputs);
                let (from, to) = (taps.skip(panel * 9, input * width), points.offset(panel * pitch(len) + input * stride));
                // SAFETY: each task has its own inputs, for which both arrays have `stride` numbers.
                unsafe { transform_planes::<_, Kernel, 3, 6>(simd, from, to, stride) };
            });
        });
        kernels
    }

    /// Multiplies `rows` patches by the kernels, at one point.
    ///
    /// # Safety
    /// The planes have that many rows, and no other task has this point of `sums`.
    unsafe fn multiply(
        &self,
        kernels: &Array,
        point: usize,
        rows: usize,
        [patches, sums]: [Planes<'_>; 2],
    ) {
        let (inputs, width) = (self.x.channels, panel_width());
        let (panels, len) = (kernels.dims()[1], kernels.dims()[2]);
        for n in 0..panels {
            let b =
                Matrix::row_major(&kernels.elements()[(point * panels + n) * len..], self.stride());
            let panel = Panel {
                rows,
                columns: width.min(self.outputs - n * width),
                a: patches.at(point).read_only(),
                a_rows: RowStarts::Strided,
                b,
                c: sums.at(point).skip(0, n * width),
                c_rows: RowStarts::Strided,
                depth: Depth::plain(inputs),
                epilogue: Epilogue::Store,
            };
            // SAFETY: the caller's promise, and `b` is a whole panel.
            unsafe {
                match inputs * self.outputs >= MANY_PAIRS / 2 {
                    true => panel.run_and_fetch(b.offset(len).as_ptr()),
                    false => panel.run(),
                }
            }
        }
    }

    /// Each thread takes its own blocks of tiles. If those are few and the kernels are large, the threads
    /// share each block instead, so that each reads only its own points' kernels.
    pub fn correlate(&self, kernels: &Array, bias: Option<&[f32]>, y: &mut Array) {
        let (inputs, outputs) = (self.x.channels, self.outputs);
        let bias = bias.unwrap_or(&ZEROS);
        let y = Images::of_mut(y, self.output_grid());
        let is_shared = inputs * outputs >= MANY_PAIRS && self.count <= 64;
        let block = if is_shared { self.count } else { self.tiles_per_task() };
        let piece = if is_shared { block.div_ceil(2 * threads::count()) } else { block };
        let lens = [Planes::buffer_len(block, inputs), Planes::buffer_len(block, outputs)];
        threads::for_ranges(self.count, block, |tiles| {
            with_scratch(lens, |[patches, sums]| {
                let (patches, sums) = (Planes::new(patches, inputs), Planes::new(sums, outputs));
                let of = |rows: &Range<usize>| tiles.start + rows.start..tiles.start + rows.end;
                threads::for_ranges(tiles.len(), piece, |rows| {
                    // SAFETY: the planes hold a block of tiles, and each task has its own rows.
                    unsafe { self.spread_input(of(&rows), patches.skip(rows.start)) };
                });
                threads::for_ranges(POINTS, if is_shared { 1 } else { POINTS }, |points| {
                    for point in points {
                        // SAFETY: the planes hold a block of tiles, and each task has its own points.
                        unsafe { self.multiply(kernels, point, tiles.len(), [patches, sums]) };
                    }
                });
                threads::for_ranges(tiles.len(), piece, |rows| {
                    let (tiles, sums) = (of(&rows), sums.skip(rows.start));
                    // SAFETY: the planes hold a block of tiles, and each task has its own tiles of `y`.
                    with_simd!(simd => unsafe { y.collect(simd, tiles, sums, bias) });
                });
            });
        });
    }

    /// Sums the products of `tiles`' patches and gradients at each point, `block` tiles at a time,
    /// and transforms the sums to `taps`.
    fn sum_part(&self, dy: &Images<'_>, tiles: Range<usize>, block: usize, taps: &mut [f32]) {
        let (inputs, outputs) = (self.x.channels, self.outputs);
        let lens = [
            Planes::buffer_len(block, inputs),
            Planes::buffer_len(block, outputs),
            Planes::buffer_len(inputs, outputs),
        ];
        with_scratch(lens, |[patches, gradients, totals]| {
            let patches = Planes::new(patches, inputs);
            let gradients = Planes::new(gradients, outputs);
            let sums = Planes::new(totals, outputs);
            for first in tiles.clone().step_by(block) {
                let len = block.min(tiles.end - first);
                threads::for_ranges(len, 8, |rows| {
                    let tiles = first + rows.start..first + rows.end;
                    let (patches, gradients) =
                        (patches.skip(rows.start), gradients.skip(rows.start));
                    // SAFETY: the planes hold a block of tiles, and each task has its own rows.
                    unsafe {
                        self.spread_input(tiles.clone(), patches);
                        with_simd!(simd => dy.spread::<_, OutputGradient, 4>(simd, tiles, gradients));
                    }
                });
                threads::run(POINTS, &|point| {
                    let product = Product {
                        m: inputs,
                        k: len,
                        n: outputs,
                        a: patches.at(point).read_only().transposed(),
                        b: gradients.at(point).read_only(),
                        c: sums.at(point),
                        epilogue: if first == tiles.start {
                            Epilogue::Store
                        } else {
                            Epilogue::Add
                        },
                    };
                    // SAFETY: the planes have these sizes, and each task has its own point.
                    unsafe { product.run_direct() };
                });
            }
            let len = taps.len() / 9;
            let (points, taps) =
                (Matrix::row_major(totals, totals.len() / POINTS), MatrixMut::new(taps, len));
            threads::for_ranges(len, TRANSFORMED, |range| {
                let (from, to) = (points.offset(range.start), taps.offset(range.start));
                // SAFETY: each plane and each tap has `len` numbers, and each task has its own.
                with_simd!(simd => unsafe { transform_planes::<_, KernelGradient, 6, 3>(simd, from, to, range.len()) });
            });
        });
    }

    /// With few channels, the tiles are cut into parts that each stay in one core's cache. With
    /// many, the parts' sums would be too large, so there is one and the threads share its loops.
    pub fn weight_gradient(&self, dy: &Array) -> Array {
        let (inputs, outputs) = (self.x.channels, self.outputs);
        let (most_parts, block) = if inputs * outputs <= 2048 { (16, 64) } else { (1, 128) };
        let part = self.count.div_ceil(most_parts).max(block);
        let block = part.div_ceil(part.div_ceil(block));
        let dy = Images::of(dy, self.output_grid());
        let padded = outputs.next_multiple_of(WIDEST);
        let mut partial = memory::scratch::<f32>(&[self.count.div_ceil(part), 9, inputs, padded]);
        threads::for_pieces(partial.elements_mut(), 9 * inputs * padded, |start, taps| {
            let first = start / taps.len() * part;
            self.sum_part(&dy, first..self.count.min(first + part), block, taps);
        });
        // The taps reach the weight's order in two copies, of which the second is a fast transpose.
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
