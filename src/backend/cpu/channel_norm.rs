//! Batch norm and group norm on channels-last arrays, which are matrices with a column for
//! each channel.
//!
//! Each direction is two passes, both in memory order: sums by blocks of rows, which are then
//! combined in `f64`, and one formula per element.

use super::rows::for_spans;
use super::scratch::with_scratch_of;
use super::simd::{Lane, Simd, with_simd_of};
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
fn as_line<T: Lane>(numbers: &[T]) -> Vec<T> {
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
fn block_sums<T: Lane>(
    count: usize,
    channels: usize,
    add: impl Fn(Range<usize>, [&mut [T]; 2]) + Sync,
) -> Array {
    let line = line_len(channels);
    let block = DEPTH * line;
    let mut partial = memory::scratch::<T>(&[count.div_ceil(block), 2, channels]);
    threads::for_pieces(partial.elements_mut::<T>(), BLOCKS * 2 * channels, |start, piece| {
        with_scratch_of([2 * line], |[lines]| {
            piece.fill(T::ZERO);
            for (pair, n) in piece.chunks_exact_mut(2 * channels).zip(start / (2 * channels)..) {
                lines.fill(T::ZERO);
                add(n * block..count.min((n + 1) * block), lines.split_at_mut(line).into());
                for (sums, line) in pair.chunks_exact_mut(channels).zip(lines.chunks_exact(line)) {
                    for row in line.chunks_exact(channels) {
                        sums.iter_mut().zip(row).for_each(|(sum, &term)| *sum += term);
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
fn add_moments<T: Lane, S: Simd<T>>(
    simd: S,
    x: &[T],
    origin: &[T],
    [sums, squares]: [&mut [T]; 2],
) {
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
fn measure<T: Lane>(values: &[T], group: usize, mean: &mut [T], variance: &mut [T]) {
    let channels = mean.len();
    let line = line_len(channels);
    // Distances from the block's first row, so that a large mean does not swamp a small variance.
    let partial = block_sums::<T>(values.len(), channels, |range, totals| {
        let x = &values[range];
        let origin = as_line(&x[..channels]);
        with_simd_of!(T, simd => add_moments(simd, x, &origin, totals));
    });
    // The blocks' sums are then moved to one origin: the first number of the group.
    let origin = |c: usize| values[c - c % group].wide();
    let origins = memory::collect((0..channels).map(origin));
    let (mut sums, mut squares) = (zeros(channels), zeros(channels));
    let pairs = partial.elements::<T>().chunks(2 * channels);
    for (block, pair) in values.chunks(DEPTH * line).zip(pairs) {
        let rows = (block.len() / channels) as f64;
        for c in 0..channels {
            let shift = block[c].wide() - origins[c];
            let sum = pair[c].wide();
            sums[c] += sum + rows * shift;
            squares[c] += pair[channels + c].wide() + shift * (2.0 * sum + rows * shift);
        }
    }
    average_groups(&mut sums, group);
    average_groups(&mut squares, group);
    let rows = (values.len() / channels) as f64;
    for c in 0..channels {
        mean[c] = T::of(origins[c] + sums[c] / rows);
        variance[c] = T::of((squares[c] / rows - (sums[c] / rows).powi(2)).at_least(0.0));
    }
}

/// `y = (x - mean) · scale + shift`, plus `y · y_scale` if that is given. Each field is a line.
struct Affine<T> {
    mean: Vec<T>,
    scale: Vec<T>,
    shift: Vec<T>,
    y_scale: Option<Vec<T>>,
}

impl<T: Lane> Affine<T> {
    /// From a number for each channel.
    fn new(mean: &[T], scale: &[T], shift: &[T], y_scale: Option<&[T]>) -> Self {
        Self {
            mean: as_line(mean),
            scale: as_line(scale),
            shift: as_line(shift),
            y_scale: y_scale.map(as_line),
        }
    }

    fn apply(&self, x: &[T], y: &mut [T]) {
        threads::for_pieces(y, BLOCKS * DEPTH * self.mean.len(), |start, y| {
            with_simd_of!(T, simd => self.apply_to_lines(simd, &x[start..], y));
        });
    }

    #[inline(always)]
    fn apply_to_lines<S: Simd<T>>(&self, simd: S, x: &[T], y: &mut [T]) {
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

fn each<T: Lane>(channels: usize, number: impl Fn(usize) -> T) -> Vec<T> {
    memory::collect((0..channels).map(number))
}

/// The statistics are flat, with a number for each channel of each part.
pub fn normalize<T: Lane>(
    x: &Array,
    [weight, bias]: [&[T]; 2],
    pooling: Pooling,
    epsilon: T,
) -> Normalized {
    let channels = weight.len();
    let values = x.elements::<T>();
    let len = x.count() / pooling.parts;
    let mut output = memory::empty(x.layout().packed(), x.dtype());
    let mut statistics = [(); 2].map(|()| memory::scratch::<T>(&[pooling.parts * channels]));
    let places = statistics.each_mut().map(|numbers| Shared::of(numbers.host_mut::<T>()));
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
fn add_gradients<T: Lane, S: Simd<T>>(
    simd: S,
    x: &[T],
    dy: &[T],
    mean: &[T],
    [sums, products]: [&mut [T]; 2],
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
fn gradient_sums<T: Lane>(x: &[T], dy: &[T], mean: &[T]) -> Vec<f64> {
    let channels = mean.len();
    let mean = as_line(mean);
    let partial = block_sums::<T>(x.len(), channels, |range, totals| {
        let (x, dy) = (&x[range.clone()], &dy[range]);
        with_simd_of!(T, simd => add_gradients(simd, x, dy, &mean, totals));
    });
    let mut totals = zeros(2 * channels);
    for pair in partial.elements::<T>().chunks(2 * channels) {
        totals.iter_mut().zip(pair).for_each(|(total, &sum)| *total += sum.wide());
    }
    totals
}

/// The gradients of `x`, the weight and the bias, by layer norm's formula down the columns. The first
/// overwrites the unique `dy`.
pub fn gradient<T: Lane>(
    x: &Array,
    weight: &[T],
    statistics: [&[T]; 2],
    pooling: Pooling,
    epsilon: T,
    mut dy: Array,
) -> [Array; 3] {
    let channels = weight.len();
    let values = x.elements::<T>();
    let len = x.count() / pooling.parts;
    let mut partial = memory::scratch::<T>(&[pooling.parts, 2, channels]);
    let partials = Shared::of(partial.host_mut::<T>());
    threads::for_pieces(dy.elements_mut::<T>(), len, |start, dy| {
        let x = &values[start..][..len];
        let first = start / len * channels;
        let [mean, variance] = statistics.map(|all| &all[first..][..channels]);
        let scale = each(channels, |c| (variance[c] + epsilon).sqrt().recip());
        let mut totals = gradient_sums(x, dy, mean);
        let (sums, products) = totals.split_at_mut(channels);
        // SAFETY: each task has the sums of its own part.
        let own = unsafe { partials.slice(2 * first..2 * (first + channels)) };
        for c in 0..channels {
            products[c] *= scale[c].wide();
            (own[c], own[channels + c]) = (T::of(products[c]), T::of(sums[c]));
            let share = -(weight[c] * scale[c]).wide() / (len / channels) as f64;
            (sums[c], products[c]) = (sums[c] * share, products[c] * share);
        }
        average_groups(&mut totals, pooling.group);
        let shift = each(channels, |c| T::of(totals[c]));
        let x_scale = each(channels, |c| T::of(totals[channels + c]) * scale[c]);
        let dy_scale = each(channels, |c| weight[c] * scale[c]);
        Affine::new(mean, &x_scale, &shift, Some(&dy_scale)).apply(x, dy);
    });
    let [d_weight, d_bias] = reduce::pair_of_sums(&partial);
    [dy, d_weight, d_bias]
}
