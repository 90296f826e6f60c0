//! Softmax and cross-entropy, a row at a time while it is in cache. The arrays are contiguous. Those
//! with a number for each row are of the working type `T`, and the others may be of a half type.

use super::index::check_range;
use super::rows::{self, for_spans, rows_per_task, sum_spans};
use super::simd::{Lane, Simd, with_simd_of};
use super::widened::{self, Contents};
use super::{memory, threads};
use crate::array::Array;
use crate::error::Result;
use crate::kernel::Real;
use crate::shape::Layout;
use std::ops::Range;

/// A new array of `x`'s shape and type. `task` is given the range of some whole rows and their part of
/// `x`, and fills them.
fn by_rows<T: Lane>(x: &Array, task: &(dyn Fn(Range<usize>, &[T], &mut [T]) + Sync)) -> Array {
    let len = row_len(x);
    let mut y = memory::empty(Layout::contiguous(*x.dims()), x.dtype());
    widened::write(&mut y, Contents::Unspecified, len * rows_per_task(len), &|start, y| {
        let range = start..start + y.len();
        widened::read(x, range.clone(), |x| task(range, x, y))
    });
    y
}

fn row_len(x: &Array) -> usize {
    x.dims()[x.rank() - 1]
}

/// The maximum of `row`, and the logarithm of the sum of exponentials once that is subtracted.
#[inline(always)]
fn peak_and_log_total<T: Lane, S: Simd<T>>(simd: S, row: &[T]) -> [T; 2] {
    let peak = rows::max(simd, row);
    [peak, sum_spans!(simd, row.len(), span => (span.get(row) - simd.splat(peak)).exp()).ln()]
}

#[inline(always)]
fn softmax_rows<T: Lane, S: Simd<T>>(simd: S, x: &[T], y: &mut [T], len: usize, log: bool) {
    for (y, x) in y.chunks_exact_mut(len).zip(x.chunks_exact(len)) {
        if log {
            let [peak, log_total] = peak_and_log_total(simd, x);
            let (peak, log_total) = (simd.splat(peak), simd.splat(log_total));
            for_spans!(simd, len, span => span.set(y, span.get(x) - peak - log_total));
            continue;
        }
        let peak = simd.splat(rows::max(simd, x));
        let total = sum_spans!(simd, len, span => {
            let power = (span.get(x) - peak).exp();
            span.set(y, power);
            power
        });
        for_spans!(simd, len, span => span.set(y, span.get(y) / simd.splat(total)));
    }
}

pub fn softmax<T: Lane>(x: &Array, log: bool) -> Array {
    let len = row_len(x);
    by_rows::<T>(x, &|_, x, y| with_simd_of!(widest T, simd => softmax_rows(simd, x, y, len, log)))
}

#[inline(always)]
fn softmax_gradient_rows<T: Lane, S: Simd<T>>(
    simd: S,
    y: &[T],
    dy: &[T],
    dx: &mut [T],
    len: usize,
    log: bool,
) {
    for (dx, (y, dy)) in dx.chunks_exact_mut(len).zip(y.chunks_exact(len).zip(dy.chunks_exact(len)))
    {
        if log {
            let total = simd.splat(sum_spans!(simd, len, span => span.get(dy)));
            for_spans!(simd, len, span => span.set(dx, span.get(dy) - span.get(y).exp() * total));
        } else {
            let total = simd.splat(sum_spans!(simd, len, span => span.get(dy) * span.get(y)));
            for_spans!(simd, len, span => span.set(dx, (span.get(dy) - total) * span.get(y)));
        }
    }
}

pub fn softmax_gradient<T: Lane>(y: &Array, dy: &Array, log: bool) -> Array {
    let len = row_len(y);
    by_rows::<T>(dy, &|range, dy, dx| {
        widened::read(
            y,
            range,
            |y| with_simd_of!(T, simd => softmax_gradient_rows(simd, y, dy, dx, len, log)),
        )
    })
}

#[inline(always)]
fn measure_rows<T: Lane, S: Simd<T>>(simd: S, logits: &[T], len: usize, statistics: &mut [[T; 2]]) {
    for (pair, row) in statistics.iter_mut().zip(logits.chunks_exact(len)) {
        *pair = peak_and_log_total(simd, row);
    }
}

/// The losses, and `peak_and_log_total` of each row.
pub fn cross_entropy<T: Lane>(
    logits: &Array,
    labels: &Array,
    ignore: Option<i64>,
) -> Result<(Array, Array)> {
    let (rows, len) = (logits.dims()[0], logits.dims()[1]);
    check_range(labels, len, ignore)?;
    let labels = labels.elements::<i64>();
    let mut statistics = memory::scratch::<T>(&[rows, 2]);
    let (pairs, _) = statistics.elements_mut::<T>().as_chunks_mut::<2>();
    threads::for_pieces(pairs, rows_per_task(len), |first, piece| {
        widened::read(
            logits,
            first * len..(first + piece.len()) * len,
            |logits| with_simd_of!(widest T, simd => measure_rows(simd, logits, len, piece)),
        );
    });
    let mut losses = memory::scratch::<T>(&[rows]);
    for (row, (loss, &label)) in losses.elements_mut::<T>().iter_mut().zip(labels).enumerate() {
        let [peak, log_total] = pairs[row];
        *loss = if Some(label) == ignore {
            T::ZERO
        } else {
            let at = row * len + label as usize;
            peak - widened::read(logits, at..at + 1, |logit: &[T]| logit[0]) + log_total
        };
    }
    Ok((losses, statistics))
}

/// What the gradient of cross-entropy reads beside the logits. Each list has one entry for each row.
struct CrossEntropy<'a, T> {
    classes: usize,
    labels: &'a [i64],
    ignore: Option<i64>,
    statistics: &'a [[T; 2]],
    dy: &'a [T],
}

impl<T: Lane> CrossEntropy<'_, T> {
    /// Fills `dx` for the rows of `logits`, which start at row `first`:
    /// `(softmax(logits) - one_hot(label)) · dy`.
    #[inline(always)]
    fn gradient<S: Simd<T>>(&self, simd: S, first: usize, logits: &[T], dx: &mut [T]) {
        let len = self.classes;
        for (dx, row) in dx.chunks_exact_mut(len).zip(first..) {
            if Some(self.labels[row]) == self.ignore {
                dx.fill(T::ZERO);
                continue;
            }
            let x = &logits[(row - first) * len..][..len];
            let [peak, log_total] = self.statistics[row];
            let dy = self.dy[row];
            for_spans!(simd, len, span => {
                let log_probability = span.get(x) - simd.splat(peak) - simd.splat(log_total);
                span.set(dx, rows::probability(log_probability) * simd.splat(dy));
            });
            dx[self.labels[row] as usize] -= dy;
        }
    }
}

pub fn cross_entropy_gradient<T: Lane>(
    logits: &Array,
    labels: &Array,
    ignore: Option<i64>,
    statistics: &Array,
    dy: &Array,
) -> Array {
    let (statistics, _) = statistics.elements::<T>().as_chunks();
    let loss = CrossEntropy {
        classes: row_len(logits),
        labels: labels.elements(),
        ignore,
        statistics,
        dy: dy.elements(),
    };
    by_rows::<T>(logits, &|range, logits, dx| {
        with_simd_of!(widest T, simd => loss.gradient(simd, range.start / loss.classes, logits, dx));
    })
}
