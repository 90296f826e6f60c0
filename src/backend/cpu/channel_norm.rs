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
    numbers.repeat(LINE.div_ceil(numbers.len()))
}

/// Two sums for each channel of each block. `add` adds a block's range of elements to two lines.
fn block_sums(
    count: usize,
    channels: usize,
    add: impl Fn(Range<usize>, [&mut [f32]; 2]) + Sync,
) -> Array {
    let (line, block) = (line_len(channels), DEPTH * line_len(channels));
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
fn pool(numbers: &mut [f64], group: usize) {
    for members in numbers.chunks_exact_mut(group).filter(|_| group > 1) {
        members.fill(members.iter().sum::<f64>() / group as f64);
    }
}

/// Fills in the mean and the variance of each channel's group.
fn measure(values: &[f32], group: usize, [mean, variance]: [&mut [f32]; 2]) {
    let (channels, line) = (mean.len(), line_len(mean.len()));
    // Distances from the block's first row, so that a large mean does not swamp a small variance.
    let partial = block_sums(values.len(), channels, |range, [sums, squares]| {
        let first = as_line(&values[range.start..][..channels]);
        with_simd!(simd => for x in values[range.clone()].chunks(line) {
            let (first, sums, squares) = (&first[..x.len()], &mut sums[..x.len()], &mut squares[..x.len()]);
            for_spans!(simd, x.len(), span => {
                let distance = span.get(x) - span.get(first);
                span.add(sums, distance);
                span.set(squares, distance.mul_add(distance, span.get(squares)));
            });
        });
    });
    // Then from the first number of the group.
    let origin = |c: usize| f64::from(values[c - c % group]);
    let origins: Vec<f64> = (0..channels).map(origin).collect();
    let (mut sums, mut squares) = (vec![0.0f64; channels], vec![0.0f64; channels]);
    let pairs = partial.elements::<f32>().chunks(2 * channels);
    for (block, pair) in values.chunks(DEPTH * line).zip(pairs) {
        let rows = (block.len() / channels) as f64;
        for c in 0..channels {
            let (shift, sum) = (f64::from(block[c]) - origins[c], f64::from(pair[c]));
            sums[c] += sum + rows * shift;
            squares[c] += f64::from(pair[channels + c]) + shift * (2.0 * sum + rows * shift);
        }
    }
    pool(&mut sums, group);
    pool(&mut squares, group);
    let rows = (values.len() / channels) as f64;
    for c in 0..channels {
        mean[c] = (origins[c] + sums[c] / rows) as f32;
        variance[c] = (squares[c] / rows - (sums[c] / rows).powi(2)).at_least(0.0) as f32;
    }
}

/// `y = (x - mean) · tilt + shift`, plus `y · keep` if that is given, with numbers per channel.
fn apply(y: &mut [f32], x: &[f32], numbers: [&[f32]; 3], keep: Option<&[f32]>) {
    let ([mean, tilt, shift], keep) = (numbers.map(as_line), keep.map(as_line));
    threads::for_pieces(y, BLOCKS * DEPTH * mean.len(), |start, piece| {
        with_simd!(simd => for (y, x) in piece.chunks_mut(mean.len()).zip(x[start..].chunks(mean.len())) {
            let len = y.len();
            let (x, mean, tilt, shift) = (&x[..len], &mean[..len], &tilt[..len], &shift[..len]);
            if let Some(keep) = &keep {
                let keep = &keep[..len];
                for_spans!(simd, len, span => {
                    let rest = span.get(y).mul_add(span.get(keep), span.get(shift));
                    span.set(y, (span.get(x) - span.get(mean)).mul_add(span.get(tilt), rest));
                });
            } else {
                for_spans!(simd, len, span => {
                    span.set(y, (span.get(x) - span.get(mean)).mul_add(span.get(tilt), span.get(shift)));
                });
            }
        });
    });
}

fn each(channels: usize, number: impl Fn(usize) -> f32) -> Vec<f32> {
    (0..channels).map(number).collect()
}

/// The statistics are flat, with a number for each channel of each part.
pub fn normalize(
    x: &Array,
    [weight, bias]: [&[f32]; 2],
    pooling: Pooling,
    epsilon: f32,
) -> Normalized {
    let (channels, values, len) = (weight.len(), x.elements::<f32>(), x.count() / pooling.parts);
    let mut output = memory::empty(x.layout().packed(), x.dtype());
    let mut statistics = [(); 2].map(|()| memory::scratch::<f32>(&[pooling.parts * channels]));
    let places = statistics.each_mut().map(|numbers| Shared::of(numbers.host_mut::<f32>()));
    threads::for_pieces(output.elements_mut(), len, |start, y| {
        let (x, first) = (&values[start..][..len], start / len * channels);
        // SAFETY: each task has the statistics of its own part.
        let [mean, variance] =
            places.each_ref().map(|all| unsafe { all.slice(first..first + channels) });
        measure(x, pooling.group, [mean, variance]);
        let scale = each(channels, |c| weight[c] / (variance[c] + epsilon).sqrt());
        apply(y, x, [mean, &scale, bias], None);
    });
    let [mean, variance] = statistics;
    Normalized { output, mean, variance }
}

/// The sums of `dy` and of `dy · (x - mean)` down each column, one after the other.
fn slope_sums(x: &[f32], dy: &[f32], mean: &[f32]) -> Vec<f64> {
    let (channels, mean) = (mean.len(), as_line(mean));
    let partial = block_sums(x.len(), channels, |range, [sums, products]| {
        with_simd!(simd => for (x, dy) in x[range.clone()].chunks(mean.len()).zip(dy[range.clone()].chunks(mean.len())) {
            let len = x.len();
            let (dy, mean, sums, products) = (&dy[..len], &mean[..len], &mut sums[..len], &mut products[..len]);
            for_spans!(simd, len, span => {
                span.add(sums, span.get(dy));
                span.set(products, span.get(dy).mul_add(span.get(x) - span.get(mean), span.get(products)));
            });
        });
    });
    let mut totals = vec![0.0f64; 2 * channels];
    for pair in partial.elements::<f32>().chunks(2 * channels) {
        totals.iter_mut().zip(pair).for_each(|(total, &sum)| *total += f64::from(sum));
    }
    totals
}

/// The formula is `row_norm_gradient`'s, down the columns. It overwrites the unique `dy`.
pub fn gradient(
    x: &Array,
    weight: &[f32],
    statistics: [&[f32]; 2],
    pooling: Pooling,
    epsilon: f32,
    mut dy: Array,
) -> [Array; 3] {
    let (channels, values, len) = (weight.len(), x.elements::<f32>(), x.count() / pooling.parts);
    let mut partial = memory::scratch::<f32>(&[pooling.parts, 2, channels]);
    let partials = Shared::of(partial.host_mut::<f32>());
    threads::for_pieces(dy.elements_mut::<f32>(), len, |start, dy| {
        let (x, first) = (&values[start..][..len], start / len * channels);
        let [mean, variance] = statistics.map(|all| &all[first..][..channels]);
        let scale = each(channels, |c| (variance[c] + epsilon).sqrt().recip());
        let mut totals = slope_sums(x, dy, mean);
        let (sums, products) = totals.split_at_mut(channels);
        // SAFETY: each task has the sums of its own part.
        let own = unsafe { partials.slice(2 * first..2 * (first + channels)) };
        for c in 0..channels {
            products[c] *= f64::from(scale[c]);
            (own[c], own[channels + c]) = (products[c] as f32, sums[c] as f32);
            let share = -f64::from(weight[c] * scale[c]) / (len / channels) as f64;
            (sums[c], products[c]) = (sums[c] * share, products[c] * share);
        }
        pool(&mut totals, pooling.group);
        let shift = each(channels, |c| totals[c] as f32);
        let tilt = each(channels, |c| totals[channels + c] as f32 * scale[c]);
        apply(dy, x, [mean, &tilt, &shift], Some(&each(channels, |c| weight[c] * scale[c])));
    });
    let [d_weight, d_bias] = reduce::pair_of_sums(&partial);
    [dy, d_weight, d_bias]
}
