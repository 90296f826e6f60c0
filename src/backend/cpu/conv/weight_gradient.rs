//! The gradient of a convolution's weight: the transposed patches times the output's gradient.
//!
//! The sum runs over every pixel of the batch. It is cut into a fixed number of parts, by the
//! sizes alone, and the parts are added at the end.

use super::band::Bands;
use super::{Slide, Slides, winograd};
use crate::array::Array;
use crate::backend::cpu::gemm::{
    Depth, Epilogue, Matrix, MatrixMut, Panel, RowStarts, Segment, pack_columns, panel_width,
};
use crate::backend::cpu::rows::for_spans;
use crate::backend::cpu::scratch::with_scratch;
use crate::backend::cpu::simd::{Simd, with_simd};
use crate::backend::cpu::{exact, memory, reduce, threads};
use crate::kernel::{Real, Reduction, Window};
use crate::shape::{Axes, Dims};
use std::ops::Range;

/// Output pixels in a band: the depth of one pass of the tile.
const PIXELS: usize = 200;
/// The sum is cut into enough parts to give about this many tasks.
const TASKS: usize = 16;
/// The taps whose sums a depthwise loop keeps in registers.
const TAPS: usize = 9;

struct WeightGradient<'a> {
    bands: Bands<'a>,
    dy: &'a Array,
    /// The offset of each tap from the start of a patch.
    taps: Vec<usize>,
}

impl WeightGradient<'_> {
    /// Has `task` sum each of `units` blocks of `len` results over a range of bands.
    fn sum(
        &self,
        units: usize,
        len: usize,
        task: impl Fn(usize, Range<usize>, &mut [f32]) + Sync,
    ) -> Array {
        let per_part = self.bands.count.div_ceil(TASKS.div_ceil(units));
        let mut partial =
            memory::scratch::<f32>(&[self.bands.count.div_ceil(per_part), units, len]);
        threads::for_pieces(partial.elements_mut::<f32>(), len, |start, sums| {
            let first = start / len / units * per_part;
            sums.fill(0.0);
            task(start / len % units, first..self.bands.count.min(first + per_part), sums);
        });
        reduce::reduce(Reduction::Sum, &partial, Axes::one(0))
    }

    /// Loads band `n`, and returns the gradient of its output pixels.
    fn load(&self, n: usize, buffer: &mut [f32]) -> &[f32] {
        let band = self.bands.load(n, buffer);
        let dims = self.dy.dims();
        let row = dims[3] * dims[1];
        &self.dy.elements()[(band.image * dims[2] + band.first_row) * row..][..band.rows * row]
    }

    /// The gradient as `[groups, outputs, inputs, taps]`. `step` is the stride across an image.
    fn by_panels(&self, groups: usize, inputs: usize, outputs: usize, step: usize) -> Array {
        let bands = &self.bands;
        let width = panel_width();
        let panels = outputs.div_ceil(width);
        let band_columns = self.dy.dims()[3];
        // The product has a row for each input of each tap. They go straight to the weight's order:
        // by input, then by tap.
        let taps = self.taps.len();
        let rows = taps * inputs;
        let mut starts = memory::vec_with_capacity(rows);
        let mut places = memory::vec_with_capacity(rows);
        for (tap, &offset) in self.taps.iter().enumerate() {
            starts.extend(offset..offset + inputs);
            places.extend((0..inputs).map(|input| (input * taps + tap) * width));
        }
        let segment = |row| Segment { a: bands.patch(row, 0), b: row * band_columns * width };
        let segments = memory::collect((0..bands.rows).map(segment));
        let lens = [bands.buffer_len(), bands.rows * band_columns * width];
        let sums = self.sum(groups * panels, rows * width, |unit, range, sums| {
            let (group, first) = (unit / panels, unit % panels * width);
            let columns = width.min(outputs - first);
            with_scratch(lens, |[band, packed_dy]| {
                for n in range {
                    let dy = self.load(n, band);
                    let pixels = dy.len() / (groups * outputs);
                    let dy =
                        Matrix::row_major(dy, groups * outputs).skip(0, group * outputs + first);
                    // SAFETY: `dy` has these channels for each pixel.
                    unsafe { pack_columns(dy, pixels, columns, packed_dy) };
                    let panel = Panel {
                        rows,
                        columns,
                        a: Matrix::strided(&band[group * inputs..], 1, step * bands.pitch),
                        a_rows: RowStarts::Listed(&starts),
                        b: Matrix::row_major(packed_dy, width),
                        c: MatrixMut::new(sums, width),
                        c_rows: RowStarts::Listed(&places),
                        depth: Depth {
                            segments: &segments[..pixels / band_columns],
                            len: band_columns,
                        },
                        epilogue: Epilogue::Add,
                    };
                    // SAFETY: each patch is inside the band, and `sums` has a row for each start.
                    unsafe { panel.run() };
                }
            });
        });
        let by_output = sums
            .reshape(Dims::new(&[groups, panels, rows, width]))
            .with_layout(|layout| layout.transposed(2, 3));
        let padded =
            by_output.contiguous().reshape(Dims::new(&[groups, panels * width, inputs, taps]));
        padded.with_layout(|layout| layout.sliced(1, 0, outputs, 1))
    }

    /// Adds one band's share to the `[taps, channels]` sums of a depthwise convolution.
    ///
    /// # Safety
    /// The taps of each patch are inside `band`, which ends with slack.
    #[inline(always)]
    unsafe fn add_depthwise<S: Simd>(
        &self,
        simd: S,
        band: &[f32],
        patches: &[usize],
        dy: &[f32],
        sums: &mut [f32],
    ) {
        let channels = self.dy.dims()[1];
        for_spans!(simd, channels, span => {
            let lanes = exact::lanes_to_read(simd, span.len);
            for (taps, sums) in self.taps.chunks(TAPS).zip(sums.chunks_mut(TAPS * channels)) {
                // Past the last tap, that one is done again and thrown away.
                let taps: [usize; TAPS] =
                    std::array::from_fn(|n| taps[n.min(taps.len() - 1)] + span.start);
                let mut totals = [simd.splat(0.0); TAPS];
                for (dy, &patch) in dy.chunks_exact(channels).zip(patches) {
                    let patch = band.as_ptr().wrapping_add(patch);
                    let dy = span.get(dy);
                    for n in 0..TAPS {
                        // SAFETY: the caller's promise.
                        let x = unsafe { simd.read_first(patch.add(taps[n]), lanes) };
                        totals[n] = x.mul_add(dy, totals[n]);
                    }
                }
                for (sums, total) in sums.chunks_exact_mut(channels).zip(totals) {
                    span.add(sums, total);
                }
            }
        });
    }

    /// The gradient as `[channels, taps]`, computed with the channels filling the lanes.
    fn depthwise(&self, channels: usize) -> Array {
        let bands = &self.bands;
        let columns = self.dy.dims()[3];
        let patch = |n| bands.patch(n / columns, n % columns);
        let patches = memory::collect((0..bands.rows * columns).map(patch));
        let sums = self.sum(1, self.taps.len() * channels, |_, range, sums| {
            with_scratch([bands.buffer_len()], |[band]| {
                for n in range {
                    let dy = self.load(n, band);
                    // SAFETY: the buffer holds the patches of a full band.
                    with_simd!(simd => unsafe { self.add_depthwise(simd, band, &patches, dy, sums) });
                }
            });
        });
        sums.reshape(Dims::new(&[self.taps.len(), channels]))
            .with_layout(|layout| layout.transposed(0, 1))
    }
}

pub fn conv_weight_gradient(x: &Array, dy: &Array, window: &Window, groups: usize) -> Array {
    let [down, across] = [0, 1].map(|axis| Slide::forward(window, axis, dy.dims()[2 + axis]));
    let slides = Slides { down: &down, across: &across };
    let channels = x.dims()[1];
    let (inputs, outputs) = (channels / groups, dy.dims()[1] / groups);
    if let Some(tiles) = winograd::Tiles::new(x, slides, groups, outputs, false) {
        return tiles.weight_gradient(dy);
    }
    // The tile steps from pixel to pixel, and an odd number of cache lines uses all of the cache.
    let pitch = if channels.is_multiple_of(64) { channels + 16 } else { channels };
    let taps = memory::collect(slides.taps(window.kernel[1]).iter().map(|tap| tap.pixel * pitch));
    let gradient = WeightGradient { bands: Bands::new(x, slides, PIXELS, pitch), dy, taps };
    let sums = match (inputs, outputs) {
        (1, 1) => gradient.depthwise(channels),
        _ => gradient.by_panels(groups, inputs, outputs, across.step),
    };
    sums.reshape(Dims::new(&[groups * outputs, inputs, window.kernel[0], window.kernel[1]]))
}
