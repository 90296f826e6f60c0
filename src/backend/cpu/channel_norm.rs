//! Batch norm and group norm on channels-last `f32` arrays, which are matrices with a column for
//! each channel.
//!
//! Each direction is two passes, both in memory order: sums by blocks of rows, which are then
//! combined in `f64`, and one formula per element.

use super::rows::for_spans;
use super::scratch::with_scratch;
use super::simd::{Simd, with_simd};
use super::threads::{self, Shared};
use super::{memory, reduce};
use crate::array::Array;
use crate::kernel::{Normalized, Real};
use std::ops::Range;

/// Short rows are joined into *lines* of at least this many numbers, which fill the vectors.
const LINE: usize = 128;
/// The lines in a block: the terms of one running sum.
const DEPTH: usize = 64;
/// The blocks in one task.
const BLOCKS: usize = 2;

/// Which numbers share their statistics: `group` neighbouring channels, within each of `parts`
/// equal runs of rows.
#[derive(Clone, Copy)]
pub struct Pooling {
    pub parts: usize,
    pub group: usize,
}

fn line_len(channels: usize) -> usize {
    LINE.next_multiple_of(channels)
}

/// A number for each channel, repeated to fill a line.
fn as_line(numbers: &[f32]) -> Vec<f32> {
    let len = line_len(numbers.len());
    let mut line = memory::vec_with_capacity(len);
    line.extend_from_slice(numbers);
    while line.len() < len {
        line.extend_from_within(..line.len().min(len - line.len()));
    }
    line
}

fn zeros(len: usize) -> Vec<f64> {
    memory::collect(std::iter::repeat_n(0.0, len))
}

/// Two sums for each channel of each block. `add` adds a block's range of elements to two lines.
fn block_sums(
    count: usize,
    channels: usize,
    add: impl Fn(Range<usize>, [&mut [f32]; 2]) + Sync,
) -> Array {
    let line = line_len(channels);
    let block = DEPTH * line;
    let mut partial = memory::scratch::<f32>(&[count.div_ceil(block), 2, channels]);
    threads::for_pieces(partial.elements_mut::<f32>(), BLOCKS * 2 * channels, |start, piece| {
        with_scratch([2 * line], |[lines]| {
            piece.fill(0.0);
            for (pair, n) in piece.chunks_exact_mut(2 * channels).zip(start / (2 * channels)..) {
                lines.fill(0.0);
                add(n * block..count.min((n + 1) * block), lines.split_at_mut(line).into());
                for (sums, line) in pair.chunks_exact_mut(channels).zip(lines.chunks_exact(line)) {
                    for row in line.chunks_exact(channels) {
                        sums.iter_mut().zip(row).for_each(|(sum, term)| *sum += term);
                    }
                }
            }
        });
    });
    partial
}

/// Replaces each number with the mean of its `group`.
fn average_groups(numbers: &mut [f64], group: usize) {
    for members in numbers.chunks_exact_mut(group).filter(|_| group > 1) {
        members.fill(members.iter().sum::<f64>() / group as f64);
    }
}

/// Adds each line of `x`, less `origin`, to `sums`, and the square of that to `squares`.
#[inline(always)]
fn add_moments<S: Simd>(simd: S, x: &[f32], origin: &[f32], [sums, squares]: [&mut [f32]; 2]) {
    for x in x.chunks(origin.len()) {
        let len = x.len();
        let (origin, sums, squares) = (&origin[..len], &mut sums[..len], &mut squares[..len]);
        for_spans!(simd, len, span => {
            let distance = span.get(x) - span.get(origin);
            span.add(sums, distance);
            span.set(squares, distance.mul_add(distance, span.get(squares)));
        });
    }
}

/// Fills in the mean and the variance of each channel's group.
fn measure(values: &[f32], group: usize, mean: &mut [f32], variance: &mut [f32]) {
    let channels = mean.len();
    let line = line_len(channels);
    // Distances from the block's first row, so that a large mean does not swamp a small variance.
    let partial = block_sums(values.len(), channels, |range, totals| {
        let x = &values[range];
        let origin = as_line(&x[..channels]);
        with_simd!(simd => add_moments(simd, x, &origin, totals));
    });
    // The blocks' sums are then moved to one origin: the first number of the group.
    let origin = |c: usize| f64::from(values[c - c % group]);
    let origins = memory::collect((0..channels).map(origin));
    let (mut sums, mut squares) = (zeros(channels), zeros(channels));
    let pairs = partial.elements::<f32>().chunks(2 * channels);
    for (block, pair) in values.chunks(DEPTH * line).zip(pairs) {
        let rows = (block.len() / channels) as f64;
        for c in 0..channels {
            let shift = f64::from(block[c]) - origins[c];
            let sum = f64::from(pair[c]);
            sums[c] += sum + rows * shift;
            squares[c] += f64::from(pair[channels + c]) + shift * (2.0 * sum + rows * shift);
        }
    }
    average_groups(&mut sums, group);
    average_groups(&mut squares, group);
    let rows = (values.len() / channels) as f64;
    for c in 0..channels {
        mean[c] = (origins[c] + sums[c] / rows) as f32;
        variance[c] = (squares[c] / rows - (sums[c] / rows).powi(2)).at_least(0.0) as f32;
    }
}

/// `y = (x - mean) · scale + shift`, plus `y · y_scale` if that is given. Each field is a line.
struct Affine {
    mean: Vec<f32>,
    scale: Vec<f32>,
    shift: Vec<f32>,
    y_scale: Option<Vec<f32>>,
}

impl Affine {
    /// From a number for each channel.
    fn new(mean: &[f32], scale: &[f32], shift: &[f32], y_scale: Option<&[f32]>) -> Self {
        Self {
            mean: as_line(mean),
            scale: as_line(scale),
            shift: as_line(shift),
            y_scale: y_scale.map(as_line),
        }
    }

    fn apply(&self, x: &[f32], y: &mut [f32]) {
        threads::for_pieces(y, BLOCKS * DEPTH * self.mean.len(), |start, y| {
            with_simd!(simd => self.apply_to_lines(simd, &x[start..], y));
        });
    }

    #[inline(always)]
    fn apply_to_lines<S: Simd>(&self, simd: S, x: &[f32], y: &mut [f32]) {
        let line = self.mean.len();
        for (y, x) in y.chunks_mut(line).zip(x.chunks(line)) {
            let len = y.len();
            let x = &x[..len];
            let (mean, scale, shift) = (&self.mean[..len], &self.scale[..len], &self.shift[..len]);
            if let Some(y_scale) = &self.y_scale {
                let y_scale = &y_scale[..len];
                for_spans!(simd, len, span => {
                    let rest = span.get(y).mul_add(span.get(y_scale), span.get(shift));
                    span.set(y, (span.get(x) - span.get(mean)).mul_add(span.get(scale), rest));
                });
            } else {
                for_spans!(simd, len, span => {
                    let centred = span.get(x) - span.get(mean);
                    span.set(y, centred.mul_add(span.get(scale), span.get(shift)));
                });
            }
        }
    }
}

fn each(channels: usize, number: impl Fn(usize) -> f32) -> Vec<f32> {
    memory::collect((0..channels).map(number))
}

/// The statistics are flat, with a number for each channel of each part.
pub fn normalize(
    x: &Array,
    [weight, bias]: [&[f32]; 2],
    pooling: Pooling,
    epsilon: f32,
) -> Normalized {
    let channels = weight.len();
    let values = x.elements::<f32>();
    let len = x.count() / pooling.parts;
    let mut output = memory::empty(x.layout().packed(), x.dtype());
    let mut statistics = [(); 2].map(|()| memory::scratch::<f32>(&[pooling.parts * channels]));
    let places = statistics.each_mut().map(|numbers| Shared::of(numbers.host_mut::<f32>()));
    threads::for_pieces(output.elements_mut(), len, |start, y| {
        let x = &values[start..][..len];
        let first = start / len * channels;
        // SAFETY: each task has the statistics of its own part.
        let [mean, variance] =
            places.each_ref().map(|all| unsafe { all.slice(first..first + channels) });
        measure(x, pooling.group, mean, variance);
        let scale = each(channels, |c| weight[c] / (variance[c] + epsilon).sqrt());
        Affine::new(mean, &scale, bias, None).apply(x, y);
    });
    let [mean, variance] = statistics;
    Normalized { output, mean, variance }
}

/// Adds each line of `dy` to `sums`, and of `dy · (x - mean)` to `products`.
#[inline(always)]
fn add_gradients<S: Simd>(
    simd: S,
    x: &[f32],
    dy: &[f32],
    mean: &[f32],
    [sums, products]: [&mut [f32]; 2],
) {
    for (x, dy) in x.chunks(mean.len()).zip(dy.chunks(mean.len())) {
        let len = x.len();
        let (dy, mean) = (&dy[..len], &mean[..len]);
        let (sums, products) = (&mut sums[..len], &mut products[..len]);
        for_spans!(simd, len, span => {
            let centred = span.get(x) - span.get(mean);
            span.add(sums, span.get(dy));
            span.set(products, span.get(dy).mul_add(centred, span.get(products)));
        });
    }
}

/// The sums of `dy` and of `dy · (x - mean)` down each column, one after the other.
fn gradient_sums(x: &[f32], dy: &[f32], mean: &[f32]) -> Vec<f64> {
    let channels = mean.len();
    let mean = as_line(mean);
    let partial = block_sums(x.len(), channels, |range, totals| {
        let (x, dy) = (&x[range.clone()], &dy[range]);
        with_simd!(simd => add_gradients(simd, x, dy, &mean, totals));
    });
    let mut totals = zeros(2 * channels);
    for pair in partial.elements::<f32>().chunks(2 * channels) {
        totals.iter_mut().zip(pair).for_each(|(total, &sum)| *total += f64::from(sum));
    }
    totals
}

/// The gradients of `x`, the weight and the bias, by layer norm's formula down the columns. The first
/// overwrites the unique `dy`.
pub fn gradient(
    x: &Array,
    weight: &[f32],
    statistics: [&[f32]; 2],
    pooling: Pooling,
    epsilon: f32,
    mut dy: Array,
) -> [Array; 3] {
    let channels = weight.len();
    let values = x.elements::<f32>();
    let len = x.count() / pooling.parts;
    let mut partial = memory::scratch::<f32>(&[pooling.parts, 2, channels]);
    let partials = Shared::of(partial.host_mut::<f32>());
    threads::for_pieces(dy.elements_mut::<f32>(), len, |start, dy| {
        let x = &values[start..][..len];
        let first = start / len * channels;
        let [mean, variance] = statistics.map(|all| &all[first..][..channels]);
        let scale = each(channels, |c| (variance[c] + epsilon).sqrt().recip());
        let mut totals = gradient_sums(x, dy, mean);
        let (sums, products) = totals.split_at_mut(channels);
        // SAFETY: each task has the sums of its own part.
        let own = unsafe { partials.slice(2 * first..2 * (first + channels)) };
        for c in 0..channels {
            products[c] *= f64::from(scale[c]);
            (own[c], own[channels + c]) = (products[c] as f32, sums[c] as f32);
            let share = -f64::from(weight[c] * scale[c]) / (len / channels) as f64;
            (sums[c], products[c]) = (sums[c] * share, products[c] * share);
        }
        average_groups(&mut totals, pooling.group);
        let shift = each(channels, |c| totals[c] as f32);
        let x_scale = each(channels, |c| totals[channels + c] as f32 * scale[c]);
        let dy_scale = each(channels, |c| weight[c] * scale[c]);
        Affine::new(mean, &x_scale, &shift, Some(&dy_scale)).apply(x, dy);
    });
    let [d_weight, d_bias] = reduce::pair_of_sums(&partial);
    [dy, d_weight, d_bias]
}
