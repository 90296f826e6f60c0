//! Batch norm on channels-last `f32` arrays, which are matrices with a column per channel.
//!
//! Each direction is two passes: sums by blocks of rows, which are then combined in `f64`, and one
//! formula per element.

use super::rows::for_spans;
use super::simd::{Simd, with_simd};
use super::{memory, threads};
use crate::array::{Array, Place};
use crate::error::OrPanic;
use crate::kernel::{Normalized, Real};

/// A block is walked once for each vector of channels, so it must stay in the first-level cache.
fn block_len(channels: usize) -> usize {
    channels * (2048 / channels).max(16)
}

/// The blocks in one task.
const BLOCKS: usize = 8;

/// Has `sums` fill two numbers per channel for each block, from the block's range of elements.
fn block_sums(x: &Array, sums: impl Fn(std::ops::Range<usize>, [&mut [f32]; 2]) + Sync) -> Array {
    let (channels, block, count) = (x.dims()[1], block_len(x.dims()[1]), x.count());
    let mut partial = memory::scratch::<f32>(&[count.div_ceil(block), 2, channels]);
    threads::for_pieces(partial.elements_mut(), BLOCKS * 2 * channels, |start, piece| {
        for (pair, n) in piece.chunks_exact_mut(2 * channels).zip(start / (2 * channels)..) {
            sums(n * block..count.min((n + 1) * block), pair.split_at_mut(channels).into());
        }
    });
    partial
}

fn vector(values: &[f32]) -> Array {
    Array::from_slice(Place::Cpu, &[values.len()], values).or_panic()
}

fn statistics(x: &Array) -> [Vec<f32>; 2] {
    let (channels, values) = (x.dims()[1], x.elements::<f32>());
    // Distances from the block's first row, so that a large mean does not swamp a small variance.
    let partial = block_sums(x, |range, [sums, squares]| {
        let block = &values[range];
        with_simd!(simd => for_spans!(simd, channels, span => {
            let (first, mut sum, mut square) = (span.get(block), simd.splat(0.0), simd.splat(0.0));
            for row in block.chunks_exact(channels) {
                let distance = span.get(row) - first;
                (sum, square) = (sum + distance, distance.mul_add(distance, square));
            }
            span.set(sums, sum);
            span.set(squares, square);
        }));
    });
    let (mut sums, mut squares) = (vec![0.0f64; channels], vec![0.0f64; channels]);
    for (block, pair) in
        values.chunks(block_len(channels)).zip(partial.elements::<f32>().chunks(2 * channels))
    {
        let rows = (block.len() / channels) as f64;
        for c in 0..channels {
            let (shift, sum) = (f64::from(block[c]) - f64::from(values[c]), f64::from(pair[c]));
            sums[c] += sum + rows * shift;
            squares[c] += f64::from(pair[channels + c]) + shift * (2.0 * sum + rows * shift);
        }
    }
    let rows = (values.len() / channels) as f64;
    let mean = |c: usize| (f64::from(values[c]) + sums[c] / rows) as f32;
    let variance = |c: usize| (squares[c] / rows - (sums[c] / rows).powi(2)).at_least(0.0) as f32;
    [(0..channels).map(mean).collect(), (0..channels).map(variance).collect()]
}

/// `y = (x - mean) · tilt + shift`, plus `y · keep` if that is given, with numbers per channel.
fn apply(y: &mut Array, x: &Array, [mean, tilt, shift]: [&[f32]; 3], keep: Option<&[f32]>) {
    let (channels, values, block) = (mean.len(), x.elements::<f32>(), block_len(mean.len()));
    threads::for_pieces(y.elements_mut::<f32>(), BLOCKS * block, |start, piece| {
        with_simd!(simd => for (y, x) in piece.chunks_mut(block).zip(values[start..].chunks(block)) {
            for_spans!(simd, channels, span => {
                let (mean, tilt, shift) = (span.get(mean), span.get(tilt), span.get(shift));
                let rows = y.chunks_exact_mut(channels).zip(x.chunks_exact(channels));
                if let Some(keep) = keep {
                    let keep = span.get(keep);
                    for (y, x) in rows {
                        span.set(y, (span.get(x) - mean).mul_add(tilt, span.get(y).mul_add(keep, shift)));
                    }
                } else {
                    for (y, x) in rows {
                        span.set(y, (span.get(x) - mean).mul_add(tilt, shift));
                    }
                }
            });
        });
    });
}

pub fn batch_norm(x: &Array, weight: &[f32], bias: &[f32], epsilon: f32) -> Normalized {
    let [mean, variance] = statistics(x);
    let scale: Vec<f32> =
        weight.iter().zip(&variance).map(|(w, v)| w / (v + epsilon).sqrt()).collect();
    let mut output = memory::empty(x.layout().packed(), x.dtype());
    apply(&mut output, x, [&mean, &scale, bias], None);
    Normalized { output, mean: vector(&mean), variance: vector(&variance) }
}

/// The formula is `row_norm_gradient`'s, down the columns. It overwrites the unique `dy`.
pub fn batch_norm_gradient(
    x: &Array,
    weight: &[f32],
    [mean, variance]: [&[f32]; 2],
    epsilon: f32,
    mut dy: Array,
) -> [Array; 3] {
    let (channels, values, slopes) = (mean.len(), x.elements::<f32>(), dy.elements::<f32>());
    let partial = block_sums(x, |range, [sums, products]| {
        let (x, dy) = (&values[range.clone()], &slopes[range]);
        with_simd!(simd => for_spans!(simd, channels, span => {
            let (mean, mut sum, mut product) = (span.get(mean), simd.splat(0.0), simd.splat(0.0));
            for (x, dy) in x.chunks_exact(channels).zip(dy.chunks_exact(channels)) {
                (sum, product) = (sum + span.get(dy), span.get(dy).mul_add(span.get(x) - mean, product));
            }
            span.set(sums, sum);
            span.set(products, product);
        }));
    });
    let mut totals = vec![0.0f64; 2 * channels];
    for pair in partial.elements::<f32>().chunks(2 * channels) {
        totals.iter_mut().zip(pair).for_each(|(total, &sum)| *total += f64::from(sum));
    }
    let each = |number: &dyn Fn(usize) -> f32| (0..channels).map(number).collect::<Vec<f32>>();
    let (rows, scale) =
        ((values.len() / channels) as f32, each(&|c| (variance[c] + epsilon).sqrt().recip()));
    let (d_bias, d_weight) =
        (each(&|c| totals[c] as f32), each(&|c| totals[channels + c] as f32 * scale[c]));
    let keep = each(&|c| weight[c] * scale[c]);
    let (tilt, shift) = (
        each(&|c| -keep[c] * scale[c] * d_weight[c] / rows),
        each(&|c| -keep[c] * d_bias[c] / rows),
    );
    apply(&mut dy, x, [mean, &tilt, &shift], Some(&keep));
    [dy, vector(&d_weight), vector(&d_bias)]
}
