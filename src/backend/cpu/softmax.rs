//! Softmax and cross-entropy, a row at a time while it is in cache. The arrays are contiguous `f32`.

use super::index::check_range;
use super::rows::{self, for_spans, rows_per_task, sum_spans};
use super::simd::{Simd, with_simd};
use super::{memory, threads};
use crate::array::Array;
use crate::error::Result;
use crate::kernel::Real;

/// Fills a new array of `x`'s shape, with `task` given a first row and the output from there on.
fn by_rows(x: &Array, task: impl Fn(usize, &mut [f32]) + Sync) -> Array {
    let (len, mut y) = (x.dims()[x.rank() - 1], memory::scratch::<f32>(x.dims()));
    threads::for_pieces(y.elements_mut(), len * rows_per_task(len), |start, piece| {
        task(start / len, piece)
    });
    y
}

/// The maximum of `row`, and the logarithm of the sum of exponentials once that is subtracted.
#[inline(always)]
fn peak_and_log_total<S: Simd>(simd: S, row: &[f32]) -> [f32; 2] {
    let peak = rows::max(simd, row);
    [peak, sum_spans!(simd, row.len(), span => (span.get(row) - simd.splat(peak)).exp()).ln()]
}

pub fn softmax(x: &Array, log: bool) -> Array {
    let (len, values) = (x.dims()[x.rank() - 1], x.elements::<f32>());
    by_rows(x, |first, piece| {
        with_simd!(simd => for (y, x) in piece.chunks_exact_mut(len).zip(values[first * len..].chunks(len)) {
            if log {
                let [peak, log_total] = peak_and_log_total(simd, x);
                for_spans!(simd, len, span => span.set(y, span.get(x) - simd.splat(peak) - simd.splat(log_total)));
                continue;
            }
            let peak = simd.splat(rows::max(simd, x));
            let total = sum_spans!(simd, len, span => {
                let power = (span.get(x) - peak).exp();
                span.set(y, power);
                power
            });
            for_spans!(simd, len, span => span.set(y, span.get(y) / simd.splat(total)));
        });
    })
}

pub fn softmax_gradient(y: &Array, dy: &Array, log: bool) -> Array {
    let (len, outputs, slopes) =
        (y.dims()[y.rank() - 1], y.elements::<f32>(), dy.elements::<f32>());
    by_rows(y, |first, piece| {
        with_simd!(simd => for (dx, row) in piece.chunks_exact_mut(len).zip(first..) {
            let (y, dy) = (&outputs[row * len..][..len], &slopes[row * len..][..len]);
            if log {
                let total = simd.splat(sum_spans!(simd, len, span => span.get(dy)));
                for_spans!(simd, len, span => span.set(dx, span.get(dy) - span.get(y).exp() * total));
            } else {
                let total = simd.splat(sum_spans!(simd, len, span => span.get(dy) * span.get(y)));
                for_spans!(simd, len, span => span.set(dx, (span.get(dy) - total) * span.get(y)));
            }
        });
    })
}

/// The losses, and `peak_and_log_total` of each row.
pub fn cross_entropy(
    logits: &Array,
    labels: &Array,
    ignore: Option<i64>,
) -> Result<(Array, Array)> {
    let (rows, len) = (logits.dims()[0], logits.dims()[1]);
    check_range(labels, len, ignore)?;
    let (logits, labels) = (logits.elements::<f32>(), labels.elements::<i64>());
    let mut statistics = memory::scratch::<f32>(&[rows, 2]);
    let pairs = statistics.elements_mut::<f32>().as_chunks_mut::<2>().0;
    threads::for_pieces(pairs, rows_per_task(len), |first, piece| {
        with_simd!(simd => for (pair, row) in piece.iter_mut().zip(logits[first * len..].chunks(len)) {
            *pair = peak_and_log_total(simd, row);
        });
    });
    let mut losses = memory::scratch::<f32>(&[rows]);
    for (row, (loss, &label)) in losses.elements_mut::<f32>().iter_mut().zip(labels).enumerate() {
        let [peak, log_total] = pairs[row];
        *loss = if Some(label) == ignore {
            0.0
        } else {
            peak - logits[row * len + label as usize] + log_total
        };
    }
    Ok((losses, statistics))
}

pub fn cross_entropy_gradient(
    logits: &Array,
    labels: &Array,
    ignore: Option<i64>,
    statistics: &Array,
    dy: &Array,
) -> Array {
    let (len, values, labels) =
        (logits.dims()[1], logits.elements::<f32>(), labels.elements::<i64>());
    let (pairs, slopes) = (statistics.elements::<f32>().as_chunks::<2>().0, dy.elements::<f32>());
    by_rows(logits, |first, piece| {
        with_simd!(simd => for (dx, row) in piece.chunks_exact_mut(len).zip(first..) {
            if Some(labels[row]) == ignore {
                dx.fill(0.0);
                continue;
            }
            let (x, [peak, log_total]) = (&values[row * len..][..len], pairs[row]);
            for_spans!(simd, len, span => {
                let chance = rows::probability(span.get(x) - simd.splat(peak) - simd.splat(log_total));
                span.set(dx, chance * simd.splat(slopes[row]));
            });
            dx[labels[row] as usize] -= slopes[row];
        });
    })
}
