//! The vector loops between the products: a softmax down each column, and scaling.

use super::prefetch::Prefetch;
use crate::backend::cpu::gemm::MatrixMut;
use crate::backend::cpu::rows::{for_spans, probability};
use crate::backend::cpu::simd::{Simd, Vector};
use crate::kernel::Real;

/// Turns each column of `scores` into `exp(score - peak)`, and notes its peak and one over
/// its total. A column in which every key is hidden gets zeros.
#[inline(always)]
pub fn exponentiate<S: Simd>(
    simd: S,
    scores: &mut [f32],
    peaks: &mut [f32],
    inverse_totals: &mut [f32],
    prefetch: Prefetch<'_>,
) {
    let lanes = peaks.len();
    let lowest = simd.splat(f32::NEG_INFINITY);
    for_spans!(simd, lanes, span => {
        let mut peak = lowest;
        for row in scores.chunks_exact(lanes) {
            peak = peak.at_least(span.get(row));
        }
        let peak = Vector::select(peak.eq(lowest), peak.zero(), peak);
        let mut total = simd.splat(0.0);
        for (key, row) in scores.chunks_exact_mut(lanes).enumerate() {
            prefetch.step(simd, span.start, key);
            let weight = probability(span.get(row) - peak);
            span.set(row, weight);
            total = total + weight;
        }
        span.set(peaks, peak);
        span.set(inverse_totals, Vector::select(total.eq(total.zero()), total, total.recip()));
    });
}

/// Multiplies each row of `matrix` by its factor.
///
/// # Safety
/// It has a row of `len` numbers for each factor, and no other task has them.
#[inline(always)]
pub unsafe fn scale_rows<S: Simd>(
    simd: S,
    matrix: MatrixMut<'_>,
    len: usize,
    factors: impl Iterator<Item = f32>,
) {
    for (n, factor) in factors.enumerate() {
        // SAFETY: the caller's promise.
        scale(simd, unsafe { matrix.row_mut(n, len) }, factor);
    }
}

#[inline(always)]
pub fn scale<S: Simd>(simd: S, values: &mut [f32], factor: f32) {
    for_spans!(simd, values.len(), span => span.set(values, span.get(values) * simd.splat(factor)));
}

/// Turns `scores` into probabilities, and `gradients` from those of the probabilities into those of
/// the scores.
#[inline(always)]
pub fn softmax_gradient<S: Simd>(
    simd: S,
    scores: &mut [f32],
    gradients: &mut [f32],
    peaks: &[f32],
    inverse_totals: &[f32],
    prefetches: [Prefetch<'_>; 2],
) {
    let lanes = peaks.len();
    for_spans!(simd, lanes, span => {
        let (peak, inverse_total) = (span.get(peaks), span.get(inverse_totals));
        let mut mean = simd.splat(0.0);
        let rows = scores.chunks_exact_mut(lanes).zip(gradients.chunks_exact(lanes));
        for (key, (row, gradients)) in rows.enumerate() {
            for prefetch in prefetches {
                prefetch.step(simd, span.start, key);
            }
            let weight = probability(span.get(row) - peak) * inverse_total;
            span.set(row, weight);
            mean = weight.mul_add(span.get(gradients), mean);
        }
        for (row, weights) in gradients.chunks_exact_mut(lanes).zip(scores.chunks_exact(lanes)) {
            span.set(row, (span.get(row) - mean) * span.get(weights));
        }
    });
}
