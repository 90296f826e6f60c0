//! Slides a kernel over images: the forward pass, and each phase of the input's gradient.

use super::band::Bands;
use super::winograd::Tiles;
use super::{Slides, Tap};
use crate::array::Array;
use crate::backend::cpu::gemm::{
    Depth, Epilogue, Matrix, MatrixMut, Panel, RowStarts, Segment, pack_columns, panel_width,
};
use crate::backend::cpu::rows::for_spans;
use crate::backend::cpu::scratch::with_scratch;
use crate::backend::cpu::simd::{Simd, with_simd};
use crate::backend::cpu::{exact, memory, threads};
use crate::kernel::Real;
use crate::shape::Layout;
use std::ops::Range;

/// Output pixels in a band.
const PIXELS: usize = 256;
/// Multiply-adds that repay a second thread.
const WORTH_A_TASK: usize = 1 << 17;
/// With fewer bands than this, the output channels are shared out too.
const ENOUGH_TASKS: usize = 32;
/// The terms in a segment that repay a pass of their own over the output.
const LONG_SEGMENT: usize = 128;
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
    pub slides: Slides<'a>,
}

/// A loaded band, and where its pixels lie.
struct Pixels<'a> {
    band: &'a [f32],
    /// Where each output pixel's patch starts in the band.
    patches: &'a [usize],
    /// The output, from the band's first pixel on.
    output: MatrixMut<'a>,
    /// Where each output pixel starts in `output`.
    places: &'a [usize],
}

/// A convolution with one channel to a group. It has no sum over channels, so they fill the lanes.
struct Depthwise<'a> {
    channels: usize,
    taps: &'a [Tap],
    /// `[taps, channels]`
    weights: &'a [f32],
    bias: Option<&'a [f32]>,
}

impl Depthwise<'_> {
    /// # Safety
    /// The taps of each patch are inside the band, which ends with slack, and no other task has its
    /// output pixels.
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S, pixels: &Pixels<'_>) {
        let Self { channels, taps, weights, bias } = *self;
        let count = pixels.patches.len();
        for first in (0..count).step_by(CHAINS) {
            // Past the last pixel, that one is done again.
            let members: [usize; CHAINS] = std::array::from_fn(|n| (first + n).min(count - 1));
            let patches = members.map(|n| pixels.patches[n]);
            let places = members.map(|n| pixels.places[n]);
            for_spans!(simd, channels, span => {
                let lanes = exact::lanes_to_read(simd, span.len);
                let bias = if let Some(bias) = bias { span.get(bias) } else { simd.splat(0.0) };
                let mut sums = [bias; CHAINS];
                for (tap, weights) in taps.iter().zip(weights.chunks_exact(channels)) {
                    let x = pixels.band.as_ptr().wrapping_add(tap.pixel * channels + span.start);
                    let weight = span.get(weights);
                    for n in 0..CHAINS {
                        // SAFETY: the caller's promise.
                        let x = unsafe { simd.read_first(x.add(patches[n]), lanes) };
                        sums[n] = x.mul_add(weight, sums[n]);
                    }
                }
                for n in 0..CHAINS {
                    // SAFETY: the caller's promise.
                    let pixel = unsafe { pixels.output.offset(places[n]).row_mut(0, channels) };
                    span.set(pixel, sums[n]);
                }
            });
        }
    }
}

/// Runs `whole` a segment at a time, and fetches the weights of the next meanwhile.
///
/// # Safety
/// As for [`Panel::run`].
unsafe fn stream(whole: Panel<'_>) {
    let Depth { segments, len } = whole.depth;
    for (n, segment) in segments.iter().enumerate() {
        let depth = Depth { segments: std::slice::from_ref(segment), len };
        let epilogue = if n == 0 { whole.epilogue } else { Epilogue::Add };
        let next = whole.b.offset(segment.b).skip(len, 0).as_ptr();
        // SAFETY: the caller's promise.
        unsafe { Panel { depth, epilogue, ..whole }.run_and_fetch(next) };
    }
}

impl Correlation<'_> {
    /// Calls `task` with each band, and each range of `0..units` that it is shared out in.
    fn for_bands(
        &self,
        y: &mut Array,
        units: usize,
        task: impl Fn(&Pixels<'_>, Range<usize>) + Sync,
    ) {
        let Slides { down, across } = self.slides;
        let [image_stride, _, row_stride, column_stride] = y.layout().strides[..] else {
            unreachable!("an image has rank 4")
        };
        let bands = Bands::new(self.x, self.slides, PIXELS, self.x.dims()[1]);
        let mut patches = memory::vec_with_capacity(bands.rows * across.count);
        let mut places = memory::vec_with_capacity(bands.rows * across.count);
        for row in 0..bands.rows {
            for column in 0..across.count {
                patches.push(bands.patch(row, column));
                places.push(
                    row * down.spacing * row_stride + column * across.spacing * column_stride,
                );
            }
        }
        let share = units.div_ceil(ENOUGH_TASKS.div_ceil(bands.count));
        let shares = units.div_ceil(share);
        let work = patches.len().saturating_mul(self.weight.count()) / shares;
        let piece = WORTH_A_TASK.div_ceil(work.saturating_add(1));
        let y = MatrixMut::new(y.host_mut(), column_stride).skip(across.first, 0);
        threads::for_ranges(bands.count * shares, piece, |tasks| {
            with_scratch([bands.buffer_len()], |[buffer]| {
                for n in tasks {
                    let band = bands.load(n / shares, buffer);
                    let row = down.first + band.first_row * down.spacing;
                    let pixels = Pixels {
                        band: buffer,
                        patches: &patches[..band.rows * across.count],
                        output: y.offset(band.image * image_stride + row * row_stride),
                        places: &places,
                    };
                    let first = n % shares * share;
                    task(&pixels, first..units.min(first + share));
                }
            });
        });
    }

    /// The weights as panels, `[groups, panels, taps, inputs, panel width]`.
    fn pack(&self, taps: &[Tap], inputs: usize, outputs: usize) -> Array {
        let width = panel_width();
        let area = self.weight.dims()[2] * self.weight.dims()[3];
        let panels = outputs.div_ceil(width);
        let len = taps.len() * inputs * width;
        let mut packed = memory::scratch::<f32>(&[self.groups * panels, len]);
        let weights = match self.transposed {
            true => Matrix::strided(self.weight.elements(), outputs * area, area),
            false => Matrix::strided(self.weight.elements(), area, inputs * area),
        };
        let block = inputs * width;
        threads::for_pieces(
            packed.elements_mut::<f32>(),
            4096usize.next_multiple_of(block),
            |start, piece| {
                for (rows, n) in piece.chunks_exact_mut(block).zip(start / block..) {
                    let (panel, tap) = (n / taps.len(), taps[n % taps.len()]);
                    let (group, first) = (panel / panels, panel % panels * width);
                    let weights =
                        weights.offset(group * inputs * outputs * area + tap.index).skip(0, first);
                    // SAFETY: these are one tap's weights for some of one group's outputs.
                    unsafe { pack_columns(weights, inputs, width.min(outputs - first), rows) };
                }
            },
        );
        packed
    }

    /// What `make` works out from these taps of the weight. One that never changes keeps it.
    fn kept(&self, is_winograd: bool, taps: &[Tap], make: impl FnOnce() -> Array) -> Array {
        if !self.weight.is_weight() {
            return make();
        }
        let Layout { offset, dims, .. } = *self.weight.layout();
        let settings = [is_winograd.into(), self.transposed.into(), self.groups, offset];
        let key = settings
            .into_iter()
            .chain(dims.iter().copied())
            .chain(taps.iter().map(|tap| tap.index));
        self.weight.weight().derived(key.collect(), make)
    }

    pub fn run(&self, y: &mut Array) {
        let channels = self.x.dims()[1];
        let (inputs, outputs) = (channels / self.groups, y.dims()[1] / self.groups);
        let taps = self.slides.taps(self.weight.dims()[3]);
        if inputs == 1 && outputs == 1 {
            return self.depthwise(y, &taps);
        }
        let pack = || self.pack(&taps, inputs, outputs);
        let is_kept = self.weight.is_weight();
        if let Some(tiles) = Tiles::new(self.x, self.slides, self.groups, outputs, is_kept) {
            let kernels = self.kept(true, &taps, || tiles.transform_kernels(&pack()));
            return tiles.correlate(&kernels, self.bias, y);
        }
        let packed = self.kept(false, &taps, pack);
        let packed = packed.elements::<f32>();
        let width = panel_width();
        let panels = outputs.div_ceil(width);
        // Neighbouring taps of a row are one run of numbers, unless other groups lie between.
        let row = self.slides.across.taps.len();
        let adjacent = self.groups == 1 && row > 0 && self.slides.across.reach(1) == row;
        let joined = if adjacent { row } else { 1 };
        let segment = |n: usize| Segment { a: taps[n].pixel * channels, b: n * inputs * width };
        let segments = memory::collect((0..taps.len()).step_by(joined).map(segment));
        let is_streamed = is_kept && joined * inputs >= LONG_SEGMENT && !taps.is_empty();
        self.for_bands(y, self.groups * panels, |pixels, units| {
            for unit in units {
                let (group, first) = (unit / panels, unit % panels * width);
                let panel = Panel {
                    rows: pixels.patches.len(),
                    columns: width.min(outputs - first),
                    a: Matrix::row_major(&pixels.band[group * inputs..], channels),
                    a_rows: RowStarts::Listed(pixels.patches),
                    b: Matrix::row_major(&packed[unit * taps.len() * inputs * width..], width),
                    c: pixels.output.offset(group * outputs + first),
                    c_rows: RowStarts::Listed(pixels.places),
                    depth: Depth { segments: &segments, len: joined * inputs },
                    epilogue: Epilogue::with(self.bias).skip(group * outputs + first),
                };
                // SAFETY: each patch is inside the band, and these channels of the band's output
                // pixels belong to this task.
                unsafe { if is_streamed { stream(panel) } else { panel.run() } };
            }
        });
    }

    fn depthwise(&self, y: &mut Array, taps: &[Tap]) {
        let channels = self.groups;
        let by_channel = self.weight.elements::<f32>();
        let area = by_channel.len() / channels;
        let mut by_tap = memory::vec_with_capacity(taps.len() * channels);
        for tap in taps {
            by_tap.extend(by_channel[tap.index..].iter().step_by(area));
        }
        let kernel = Depthwise { channels, taps, weights: &by_tap, bias: self.bias };
        self.for_bands(y, 1, |pixels, _| {
            // SAFETY: the band holds its pixels' patches, and each task has its own band.
            with_simd!(simd => unsafe { kernel.run(simd, pixels) });
        });
    }
}
