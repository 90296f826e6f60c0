//! Slides a kernel over images: the forward pass, and each phase of the input's gradient.

use super::band::Bands;
use super::{Side, taps, winograd};
use crate::array::Array;
use crate::backend::cpu::gemm::{Depth, Finish, Matrix, Panel, Rows, pack_columns, panel_width};
use crate::backend::cpu::memory;
use crate::backend::cpu::rows::for_spans;
use crate::backend::cpu::scratch::with_scratch;
use crate::backend::cpu::simd::{Simd, with_simd};
use crate::backend::cpu::threads::{self, Shared};
use crate::kernel::Real;

/// Output pixels in a band.
const PIXELS: usize = 256;
/// Multiply-adds that repay a second thread.
const WORTH_A_TASK: usize = 1 << 17;
/// With fewer bands than this, the output channels are shared out too.
const ENOUGH_TASKS: usize = 32;
/// The sums that a depthwise loop keeps in flight, to hide the latency of a multiply-add.
const CHAINS: usize = 6;

pub struct Correlation<'a> {
    pub x: &'a Array,
    /// Contiguous, and as the forward pass has it.
    pub weight: &'a Array,
    /// Whether the weight's first axis is the one that is summed over.
    pub transposed: bool,
    pub bias: Option<&'a [f32]>,
    pub groups: usize,
    pub sides: [&'a Side; 2],
}

/// A loaded band, and where its pixels lie.
struct Pixels<'a> {
    band: &'a [f32],
    patches: &'a [usize],
    /// The output for the band's first pixel, and each pixel's offset from there.
    output: *mut f32,
    places: &'a [usize],
}

impl Correlation<'_> {
    /// Calls `task` with each band, and each range of `0..units` that it is shared out in.
    fn for_bands(
        &self,
        y: &mut Array,
        units: usize,
        task: impl Fn(&Pixels<'_>, std::ops::Range<usize>) + Sync,
    ) {
        let ([down, across], strides) = (self.sides, y.layout().strides);
        let bands = Bands::new(self.x, self.sides, PIXELS, self.x.dims()[1]);
        let pixels =
            || (0..bands.rows).flat_map(|row| (0..across.count).map(move |column| (row, column)));
        let patches: Vec<usize> = pixels().map(|(row, column)| bands.patch(row, column)).collect();
        let place =
            |(row, column)| row * down.spacing * strides[2] + column * across.spacing * strides[3];
        let places: Vec<usize> = pixels().map(place).collect();
        let share = units.div_ceil(ENOUGH_TASKS.div_ceil(bands.count));
        let shares = units.div_ceil(share);
        let piece = WORTH_A_TASK.div_ceil(patches.len() * self.weight.count() / shares + 1);
        let output = Shared::of(y.host_mut::<f32>());
        threads::for_ranges(bands.count * shares, piece, |tasks| {
            with_scratch([bands.len()], |[buffer]| {
                for n in tasks {
                    let (band, first) = (bands.load(n / shares, buffer), n % shares * share);
                    let row = down.first + band.first * down.spacing;
                    let output = output
                        .at(band.image * strides[0] + row * strides[2] + across.first * strides[3]);
                    let patches = &patches[..band.rows * across.count];
                    task(
                        &Pixels { band: buffer, patches, output, places: &places },
                        first..units.min(first + share),
                    );
                }
            });
        });
    }

    /// The weights as panels, `[groups, panels, taps, inputs, panel width]`.
    fn pack(&self, taps: &[(usize, usize)], [inputs, outputs]: [usize; 2]) -> Array {
        let (width, area) = (panel_width(), self.weight.dims()[2] * self.weight.dims()[3]);
        let (panels, len) = (outputs.div_ceil(width), taps.len() * inputs * width);
        let mut packed = memory::scratch::<f32>(&[self.groups * panels, len]);
        let strides = if self.transposed { [outputs * area, area] } else { [area, inputs * area] };
        let weights = Matrix::of(self.weight.host::<f32>(), strides);
        threads::for_pieces(
            packed.elements_mut::<f32>(),
            len.max(1) * 2048usize.div_ceil(len.max(1)),
            |start, piece| {
                for (panel, n) in piece.chunks_exact_mut(len).zip(start / len..) {
                    let (group, first) = (n / panels, n % panels * width);
                    let weights = weights.offset(group * inputs * outputs * area).from(0, first);
                    for (rows, &(tap, _)) in panel.chunks_exact_mut(inputs * width).zip(taps) {
                        // SAFETY: these are one tap's weights for some of one group's outputs.
                        unsafe {
                            pack_columns(
                                weights.offset(tap),
                                [inputs, width.min(outputs - first)],
                                rows,
                            )
                        };
                    }
                }
            },
        );
        packed
    }

    pub fn run(&self, y: &mut Array) {
        let (channels, taps) = (self.x.dims()[1], taps(self.sides, self.weight.dims()[3]));
        let [inputs, outputs] = [channels, y.dims()[1]].map(|all| all / self.groups);
        if inputs == 1 && outputs == 1 {
            return self.depthwise(y, &taps);
        }
        let (width, packed) = (panel_width(), self.pack(&taps, [inputs, outputs]));
        if let Some(tiles) = winograd::Tiles::new(self.x, self.sides, self.groups, outputs) {
            return tiles.correlate(&packed, self.bias, y);
        }
        let (panels, packed, finish) =
            (outputs.div_ceil(width), packed.host::<f32>(), Finish::with(self.bias));
        // Neighbouring taps of a row are one run of numbers, unless other groups lie between.
        let row = self.sides[1].taps.len();
        let joined =
            if self.groups == 1 && row > 0 && self.sides[1].reach(1) == row { row } else { 1 };
        let segment =
            |(n, &(_, pixel)): (usize, &(usize, usize))| [pixel * channels, n * inputs * width];
        let segments: Vec<[usize; 2]> =
            taps.iter().enumerate().step_by(joined).map(segment).collect();
        let depth = Depth { segments: &segments, len: joined * inputs, steps: [1, width] };
        self.for_bands(y, self.groups * panels, |pixels, units| {
            for unit in units {
                let (group, first) = (unit / panels, unit % panels * width);
                let panel = Panel {
                    size: [pixels.patches.len(), width.min(outputs - first)],
                    a: (pixels.band[group * inputs..].as_ptr(), Rows::At(pixels.patches)),
                    b: packed[unit * taps.len() * inputs * width..].as_ptr(),
                    c: (
                        pixels.output.wrapping_add(group * outputs + first),
                        Rows::At(pixels.places),
                    ),
                    depth,
                    finish: finish.from(group * outputs + first),
                };
                // SAFETY: each patch is inside the band, and these channels of the band's output
                // pixels belong to this task.
                unsafe { panel.run() };
            }
        });
    }

    /// With one channel to a group there is no sum over channels, so they fill the lanes.
    fn depthwise(&self, y: &mut Array, taps: &[(usize, usize)]) {
        let (channels, weights) = (self.groups, self.weight.elements::<f32>());
        let area = weights.len() / channels;
        let by_tap: Vec<f32> = taps
            .iter()
            .flat_map(|&(tap, _)| weights[tap..].iter().step_by(area))
            .copied()
            .collect();
        self.for_bands(y, 1, |pixels, _| {
            with_simd!(simd => for first in (0..pixels.patches.len()).step_by(CHAINS) {
                // Past the last pixel, that one is done again.
                let members: [usize; CHAINS] = std::array::from_fn(|n| (first + n).min(pixels.patches.len() - 1));
                let (patches, places) = (members.map(|n| pixels.patches[n]), members.map(|n| pixels.places[n]));
                for_spans!(simd, channels, span => {
                    let mut sums = [if let Some(bias) = self.bias { span.get(bias) } else { simd.splat(0.0) }; CHAINS];
                    for (&(_, pixel), weights) in taps.iter().zip(by_tap.chunks_exact(channels)) {
                        let (tap, weight) = (pixels.band.as_ptr().wrapping_add(pixel * channels + span.start), span.get(weights));
                        for n in 0..CHAINS {
                            // SAFETY: each patch is inside the band, after which there is slack.
                            sums[n] = unsafe { simd.read(tap.add(patches[n])) }.mul_add(weight, sums[n]);
                        }
                    }
                    for n in 0..CHAINS {
                        // SAFETY: the band's output pixels belong to this task.
                        span.set(unsafe { std::slice::from_raw_parts_mut(pixels.output.add(places[n]), channels) }, sums[n]);
                    }
                });
            });
        });
    }
}
