//! Layer norm and RMS norm, a row at a time while it is in cache. The arrays are contiguous `f32`.

use super::rows::{for_spans, rows_per_task, sum_spans};
use super::simd::{Simd, with_simd};
use super::threads::{self, Shared};
use super::{memory, reduce};
use crate::array::Array;
use crate::kernel::{Normalized, Real};

pub fn row_norm(
    x: &Array,
    weight: &Array,
    bias: Option<&Array>,
    epsilon: f32,
    centre: bool,
) -> Normalized {
    let (len, rows) = (weight.count(), x.count() / weight.count());
    let (values, weight, bias) =
        (x.elements::<f32>(), weight.elements(), bias.map(Array::elements));
    let mut output = memory::scratch::<f32>(x.dims());
    let [mut mean, mut variance] = [(); 2].map(|()| memory::scratch::<f32>(&[rows]));
    let (means, variances) =
        (Shared::of(mean.host_mut::<f32>()), Shared::of(variance.host_mut::<f32>()));
    threads::for_pieces(output.elements_mut(), len * rows_per_task(len), |start, piece| {
        let (x, rows) = (&values[start..][..piece.len()], start / len..(start + piece.len()) / len);
        // SAFETY: each task has its own rows.
        let (means, variances) = unsafe { (means.slice(rows.clone()), variances.slice(rows)) };
        // One statistic at a time for all the rows, so that their long chains of sums overlap.
        with_simd!(simd => {
            for (mean, x) in means.iter_mut().zip(x.chunks_exact(len)) {
                *mean = if centre { sum_spans!(simd, len, span => span.get(x)) / len as f32 } else { 0.0 };
            }
            for (row, x) in x.chunks_exact(len).enumerate() {
                let mean = simd.splat(means[row]);
                variances[row] = sum_spans!(simd, len, span => (span.get(x) - mean).square()) / len as f32;
            }
            for (row, (y, x)) in piece.chunks_exact_mut(len).zip(x.chunks_exact(len)).enumerate() {
                let (mean, scale) = (simd.splat(means[row]), simd.splat((variances[row] + epsilon).sqrt().recip()));
                for_spans!(simd, len, span => {
                    let bias = if let Some(bias) = bias { span.get(bias) } else { simd.splat(0.0) };
                    span.set(y, ((span.get(x) - mean) * scale).mul_add(span.get(weight), bias));
                });
            }
        });
    });
    Normalized { output, mean, variance }
}

/// With `n` the normalised row and `g = dy · weight`: `dx = (g - mean(g) - n · mean(g n)) / deviation`.
/// It overwrites the unique `dy`.
pub fn row_norm_gradient(
    x: &Array,
    weight: &Array,
    [mean, variance]: [&Array; 2],
    epsilon: f32,
    centre: bool,
    mut dy: Array,
) -> [Array; 3] {
    let (len, values, weight) = (weight.count(), x.elements::<f32>(), weight.elements::<f32>());
    let (means, variances) = (mean.elements::<f32>(), variance.elements::<f32>());
    let piece = len * rows_per_task(len).max(16);
    let mut partial = memory::scratch::<f32>(&[x.count().div_ceil(piece), 2, len]);
    let partials = Shared::of(partial.host_mut::<f32>());
    threads::for_pieces(dy.elements_mut::<f32>(), piece, |start, slopes| {
        // SAFETY: each task has its own pair of partial sums.
        let sums =
            unsafe { partials.slice(start / piece * 2 * len..(start / piece + 1) * 2 * len) };
        sums.fill(0.0);
        let (d_weight, d_bias) = sums.split_at_mut(len);
        with_simd!(simd => for (dy, row) in slopes.chunks_exact_mut(len).zip(start / len..) {
            let x = &values[row * len..][..len];
            let (mean, scale) = (simd.splat(means[row]), simd.splat((variances[row] + epsilon).sqrt().recip()));
            let along = sum_spans!(simd, len, span => {
                let product = span.get(dy) * (span.get(x) - mean) * scale;
                span.add(d_weight, product);
                span.add(d_bias, span.get(dy));
                product * span.get(weight)
            });
            let total = if centre { sum_spans!(simd, len, span => span.get(dy) * span.get(weight)) } else { 0.0 };
            let (tilt, shift) = (simd.splat(-along / len as f32) * scale, simd.splat(-total / len as f32));
            for_spans!(simd, len, span => {
                let slope = span.get(dy).mul_add(span.get(weight), shift);
                span.set(dy, (span.get(x) - mean).mul_add(tilt, slope) * scale);
            });
        });
    });
    let [d_weight, d_bias] = reduce::pair_of_sums(&partial);
    [dy, d_weight, d_bias]
}
