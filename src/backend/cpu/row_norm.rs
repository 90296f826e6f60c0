//! Layer norm and RMS norm, a row at a time while it is in cache. The arrays are contiguous. The
//! rows and their gradient may be of a half type, and the rest are of the working type `T`.

use super::rows::{for_spans, rows_per_task, sum_spans};
use super::simd::{Lane, Simd, with_simd_of};
use super::threads::Shared;
use super::widened::{self, Contents};
use super::{memory, reduce};
use crate::array::Array;
use crate::kernel::{Normalized, Real};
use crate::shape::Layout;

/// In a row whose deviation is under this share of its mean, the rounding of a plain sum would pass
/// for a part of the deviation.
const NEARLY_CONSTANT: f64 = 1e-3;

/// The mean and the variance of `x`, from the distances to its first number. For a constant row
/// they are exact.
#[inline(always)]
fn statistics_about_first<T: Lane, S: Simd<T>>(simd: S, x: &[T]) -> (T, T) {
    let len = x.len();
    let mean =
        x[0] + sum_spans!(simd, len, span => span.get(x) - simd.splat(x[0])) / T::of(len as f64);
    let squares = sum_spans!(simd, len, span => (span.get(x) - simd.splat(mean)).square());
    (mean, squares / T::of(len as f64))
}

/// The settings of a norm, whose rows are as long as its weight.
struct RowNorm<'a, T> {
    weight: &'a [T],
    epsilon: T,
    /// Whether the mean is subtracted. If not, it is taken as 0, and the variance is a mean square.
    centre: bool,
}

impl<T: Lane> RowNorm<'_, T> {
    /// One statistic at a time for all the rows of `x`, so that their long chains of sums overlap.
    #[inline(always)]
    fn measure<S: Simd<T>>(&self, simd: S, x: &[T], means: &mut [T], variances: &mut [T]) {
        let len = self.weight.len();
        for (mean, x) in means.iter_mut().zip(x.chunks_exact(len)) {
            *mean = match self.centre {
                true => sum_spans!(simd, len, span => span.get(x)) / T::of(len as f64),
                false => T::ZERO,
            };
        }
        for (row, x) in x.chunks_exact(len).enumerate() {
            let mean = simd.splat(means[row]);
            let squares = sum_spans!(simd, len, span => (span.get(x) - mean).square());
            variances[row] = squares / T::of(len as f64);
        }
        if self.centre {
            for (row, x) in x.chunks_exact(len).enumerate() {
                let spread_out = variances[row] > (means[row] * T::of(NEARLY_CONSTANT)).powi(2);
                if !spread_out {
                    (means[row], variances[row]) = statistics_about_first(simd, x);
                }
            }
        }
    }

    #[inline(always)]
    fn inverse_deviation(&self, variance: T) -> T {
        (variance + self.epsilon).sqrt().recip()
    }

    #[inline(always)]
    fn normalize<S: Simd<T>>(&self, simd: S, rows: &Rows<'_, T>, bias: Option<&[T]>, y: &mut [T]) {
        let (weight, len) = (self.weight, self.weight.len());
        for (row, (y, x)) in y.chunks_exact_mut(len).zip(rows.x.chunks_exact(len)).enumerate() {
            let mean = simd.splat(rows.means[row]);
            let scale = simd.splat(self.inverse_deviation(rows.variances[row]));
            for_spans!(simd, len, span => {
                let bias = if let Some(bias) = bias { span.get(bias) } else { simd.zeros() };
                span.set(y, ((span.get(x) - mean) * scale).mul_add(span.get(weight), bias));
            });
        }
    }

    /// Overwrites `dy` with the gradient of the rows, and adds their share of the weight's and then
    /// the bias's gradient to `sums`.
    ///
    /// With `n` the normalised row and `g = dy · weight`, `dx = (g - mean(g) - n · mean(g n)) / deviation`.
    #[inline(always)]
    fn gradient<S: Simd<T>>(&self, simd: S, rows: &Rows<'_, T>, dy: &mut [T], sums: &mut [T]) {
        let (weight, len) = (self.weight, self.weight.len());
        let (d_weight, d_bias) = sums[..2 * len].split_at_mut(len);
        for (row, (dy, x)) in dy.chunks_exact_mut(len).zip(rows.x.chunks_exact(len)).enumerate() {
            let mean = simd.splat(rows.means[row]);
            let scale = simd.splat(self.inverse_deviation(rows.variances[row]));
            let sum_of_gn = sum_spans!(simd, len, span => {
                let product = span.get(dy) * (span.get(x) - mean) * scale;
                span.add(d_weight, product);
                span.add(d_bias, span.get(dy));
                product * span.get(weight)
            });
            let sum_of_g = match self.centre {
                true => sum_spans!(simd, len, span => span.get(dy) * span.get(weight)),
                false => T::ZERO,
            };
            let x_scale = simd.splat(-sum_of_gn / T::of(len as f64)) * scale;
            let shift = simd.splat(-sum_of_g / T::of(len as f64));
            for_spans!(simd, len, span => {
                let centred_g = span.get(dy).mul_add(span.get(weight), shift);
                span.set(dy, (span.get(x) - mean).mul_add(x_scale, centred_g) * scale);
            });
        }
    }
}

/// Some rows of the input, and their statistics.
struct Rows<'a, T> {
    x: &'a [T],
    means: &'a [T],
    variances: &'a [T],
}

pub fn row_norm<T: Lane>(
    x: &Array,
    weight: &Array,
    bias: Option<&Array>,
    epsilon: T,
    centre: bool,
) -> Normalized {
    let norm = RowNorm { weight: weight.elements::<T>(), epsilon, centre };
    let bias = bias.map(Array::elements);
    let len = weight.count();
    let mut output = memory::empty(Layout::contiguous(*x.dims()), x.dtype());
    let [mut mean, mut variance] = [(); 2].map(|()| memory::scratch::<T>(&[x.count() / len]));
    let means = Shared::of(mean.host_mut::<T>());
    let variances = Shared::of(variance.host_mut::<T>());
    widened::write(&mut output, Contents::Unspecified, len * rows_per_task(len), &|start, y| {
        let rows = start / len..(start + y.len()) / len;
        // SAFETY: each task has its own rows.
        let (means, variances) = unsafe { (means.slice(rows.clone()), variances.slice(rows)) };
        widened::read(x, start..start + y.len(), |x| {
            with_simd_of!(T, simd => {
                norm.measure(simd, x, means, variances);
                norm.normalize(simd, &Rows { x, means, variances }, bias, y);
            })
        });
    });
    Normalized { output, mean, variance }
}

/// The gradients of `x`, the weight and the bias. The first overwrites the unique `dy`.
pub fn row_norm_gradient<T: Lane>(
    x: &Array,
    weight: &Array,
    [mean, variance]: [&Array; 2],
    epsilon: T,
    centre: bool,
    mut dy: Array,
) -> [Array; 3] {
    let norm = RowNorm { weight: weight.elements::<T>(), epsilon, centre };
    let len = weight.count();
    let piece = len * rows_per_task(len).max(16);
    let mut partial = memory::scratch::<T>(&[x.count().div_ceil(piece), 2, len]);
    let partials = Shared::of(partial.host_mut::<T>());
    widened::write(&mut dy, Contents::Kept, piece, &|start, dy| {
        let task = start / piece;
        // SAFETY: each task has its own pair of partial sums.
        let sums = unsafe { partials.slice(task * 2 * len..(task + 1) * 2 * len) };
        sums.fill(T::ZERO);
        let means = &mean.elements()[start / len..];
        let variances = &variance.elements()[start / len..];
        widened::read(
            x,
            start..start + dy.len(),
            |x| with_simd_of!(T, simd => norm.gradient(simd, &Rows { x, means, variances }, dy, sums)),
        );
    });
    let [d_weight, d_bias] = reduce::pair_of_sums(&partial);
    [dy, d_weight, d_bias]
}
