//! The gradient of a convolution's weight: the transposed patches times the output's gradient.
//!
//! The sum runs over every pixel of the batch. It is cut into a fixed number of parts, by the
//! sizes alone, and the parts are added at the end.

use super::band::Bands;
use super::{Side, taps, winograd};
use crate::array::Array;
use crate::backend::cpu::gemm::{Depth, Finish, Matrix, Panel, Rows, pack_columns, panel_width};
use crate::backend::cpu::rows::for_spans;
use crate::backend::cpu::scratch::with_scratch;
use crate::backend::cpu::simd::{Simd, with_simd};
use crate::backend::cpu::{memory, reduce, threads};
use crate::kernel::{Real, Reduction, Window};
use crate::shape::{Axes, Dims};

/// Output pixels in a band: the depth of one pass of the tile.
const PIXELS: usize = 200;
const TASKS: usize = 16;
/// The taps whose sums a depthwise loop keeps in registers.
const TAPS: usize = 9;

struct Job<'a> {
    bands: Bands<'a>,
    dy: &'a Array,
    /// The offset of each tap from the start of a patch.
    taps: Vec<usize>,
}

impl Job<'_> {
    /// Has `task` sum each of `units` blocks of `len` results over a range of bands.
    fn sum(
        &self,
        units: usize,
        len: usize,
        task: impl Fn(usize, std::ops::Range<usize>, &mut [f32]) + Sync,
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
        let (band, dims) = (self.bands.load(n, buffer), self.dy.dims());
        let row = dims[3] * dims[1];
        &self.dy.elements()[(band.image * dims[2] + band.first) * row..][..band.rows * row]
    }

    /// `[groups, outputs, inputs, taps]`
    fn by_panels(&self, groups: usize, [inputs, outputs]: [usize; 2], step: usize) -> Array {
        let (width, columns, bands) = (panel_width(), self.dy.dims()[3], &self.bands);
        let starts: Vec<usize> = self.taps.iter().flat_map(|&tap| tap..tap + inputs).collect();
        // Results go straight to the weight's order: by input, then by tap.
        let taps = self.taps.len();
        let places: Vec<usize> =
            (0..starts.len()).map(|n| (n % inputs * taps + n / inputs) * width).collect();
        let segments: Vec<_> =
            (0..bands.rows).map(|row| [bands.patch(row, 0), row * columns * width]).collect();
        let panels = outputs.div_ceil(width);
        let sums = self.sum(groups * panels, starts.len() * width, |unit, range, sums| {
            let (group, first) = (unit / panels, unit % panels * width);
            let size = [starts.len(), width.min(outputs - first)];
            with_scratch([bands.len(), bands.rows * columns * width], |[band, slopes]| {
                for n in range {
                    let dy = self.load(n, band);
                    let pixels = dy.len() / (groups * outputs);
                    let dy = Matrix::of(dy, [groups * outputs, 1]).from(0, group * outputs + first);
                    // SAFETY: `dy` has these channels for each pixel.
                    unsafe { pack_columns(dy, [pixels, size[1]], slopes) };
                    let panel = Panel {
                        size,
                        a: (band[group * inputs..].as_ptr(), Rows::At(&starts)),
                        b: slopes.as_ptr(),
                        c: (sums.as_mut_ptr(), Rows::At(&places)),
                        depth: Depth {
                            segments: &segments[..pixels / columns],
                            len: columns,
                            steps: [step * bands.pitch, width],
                        },
                        finish: Finish::Add,
                    };
                    // SAFETY: each patch is inside the band, and `sums` has a row for each start.
                    unsafe { panel.run() };
                }
            });
        });
        let by_output = sums
            .reshape(Dims::new(&[groups, panels, starts.len(), width]))
            .with_layout(|layout| layout.transposed(2, 3));
        let padded =
            by_output.contiguous().reshape(Dims::new(&[groups, panels * width, inputs, taps]));
        padded.with_layout(|layout| layout.sliced(1, 0, outputs, 1))
    }

    /// `[channels, taps]`, with the channels filling the lanes.
    fn depthwise(&self, channels: usize) -> Array {
        let (columns, bands) = (self.dy.dims()[3], &self.bands);
        let patches: Vec<usize> =
            (0..bands.rows * columns).map(|n| bands.patch(n / columns, n % columns)).collect();
        let sums = self.sum(1, self.taps.len() * channels, |_, range, sums| {
            with_scratch([bands.len()], |[band]| {
                for n in range {
                    let dy = self.load(n, band);
                    with_simd!(simd => for_spans!(simd, channels, span => {
                        for (taps, sums) in self.taps.chunks(TAPS).zip(sums.chunks_mut(TAPS * channels)) {
                            // Past the last tap, that one is done again and thrown away.
                            let taps: [usize; TAPS] = std::array::from_fn(|n| taps[n.min(taps.len() - 1)] + span.start);
                            let mut totals = [simd.splat(0.0); TAPS];
                            for (dy, &patch) in dy.chunks_exact(channels).zip(&patches) {
                                let (patch, dy) = (band.as_ptr().wrapping_add(patch), span.get(dy));
                                for n in 0..TAPS {
                                    // SAFETY: each patch is inside the band, after which there is slack.
                                    totals[n] = unsafe { simd.read(patch.add(taps[n])) }.mul_add(dy, totals[n]);
                                }
                            }
                            for (sums, total) in sums.chunks_exact_mut(channels).zip(totals) {
                                span.add(sums, total);
                            }
                        }
                    }));
                }
            });
        });
        sums.reshape(Dims::new(&[self.taps.len(), channels]))
            .with_layout(|layout| layout.transposed(0, 1))
    }
}

pub fn conv_weight_gradient(x: &Array, dy: &Array, window: &Window, groups: usize) -> Array {
    let [down, across] = [0, 1].map(|side| Side::forward(window, side, dy.dims()[2 + side]));
    let (channels, [inputs, outputs]) = (x.dims()[1], [x, dy].map(|all| all.dims()[1] / groups));
    if let Some(tiles) = winograd::Tiles::new(x, [&down, &across], groups, outputs) {
        return tiles.weight_gradient(dy);
    }
    // The tile steps from pixel to pixel, and an odd number of cache lines uses all of the cache.
    let pitch = if channels.is_multiple_of(64) { channels + 16 } else { channels };
    let taps =
        taps([&down, &across], window.kernel[1]).iter().map(|&(_, pixel)| pixel * pitch).collect();
    let job = Job { bands: Bands::new(x, [&down, &across], PIXELS, pitch), dy, taps };
    let sums = match (inputs, outputs) {
        (1, 1) => job.depthwise(channels),
        _ => job.by_panels(groups, [inputs, outputs], across.step),
    };
    sums.reshape(Dims::new(&[groups * outputs, inputs, window.kernel[0], window.kernel[1]]))
}
