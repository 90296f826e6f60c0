//! Weighted sums of the pixels of channels-last `f32` images, a vector of channels at a time.

use super::rows::for_spans;
use super::scratch::with_scratch;
use super::simd::{Simd, with_simd};
use super::{memory, threads, threads::PIECE};
use crate::array::Array;
use crate::element::DType;
use crate::kernel::{Real, Resampling, Term, Terms};
use crate::shape::Layout;

pub fn resample(x: &Array, resampling: &Resampling) -> Array {
    let channels = x.dims()[1];
    let [height, width] = resampling.size();
    let dims = x.dims().with(2, height).with(3, width);
    let mut y = memory::empty(Layout::channels_last(dims), DType::F32);
    let [old_height, old_width] = resampling.image;
    let [downs, acrosses] = &resampling.sides;
    let values = x.elements::<f32>();
    let (line, old_line) = (width * channels, old_width * channels);
    let rows = PIECE.div_ceil(line.max(old_height * old_line / height));
    // Down the image into one old-sized line, and then along that.
    threads::for_pieces(y.elements_mut(), rows * line, |start, piece| {
        with_scratch([old_line], |[blend]| {
            for (y, row) in piece.chunks_exact_mut(line).zip(start / line..) {
                let image = &values[row / height * old_height * old_line..];
                with_simd!(simd => weighted_sum(simd, image, downs.of(row % height), blend));
                with_simd!(simd => along_line(simd, blend, acrosses, y));
            }
        });
    });
    y
}

/// Sets `sum` to the weighted sum of the runs of its length in `x` that `terms` names.
#[inline(always)]
fn weighted_sum<S: Simd>(simd: S, x: &[f32], terms: &[Term], sum: &mut [f32]) {
    let len = sum.len();
    sum.fill(0.0);
    for &(old, weight) in terms {
        let run = &x[old * len..][..len];
        let weight = simd.splat(weight as f32);
        for_spans!(simd, len, span => span.set(sum, span.get(run).mul_add(weight, span.get(sum))));
    }
}

/// Makes each pixel of the line `y` from the pixels of the line `x`.
#[inline(always)]
fn along_line<S: Simd>(simd: S, x: &[f32], pixels: &Terms, y: &mut [f32]) {
    let channels = y.len() / pixels.positions();
    for (pixel, terms) in y.chunks_exact_mut(channels).zip(pixels.iter()) {
        weighted_sum(simd, x, terms, pixel);
    }
}
