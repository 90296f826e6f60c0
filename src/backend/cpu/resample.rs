//! Weighted sums of the pixels of channels-last images, a vector of channels at a time.

use super::rows::for_spans;
use super::scratch::with_scratch_of;
use super::simd::{Lane, Simd, with_simd_of};
use super::{memory, threads, threads::PIECE};
use crate::array::Array;
use crate::kernel::{Real, Resampling, Term, Terms};
use crate::shape::Layout;

pub fn resample<T: Lane>(x: &Array, resampling: &Resampling) -> Array {
    let channels = x.dims()[1];
    let [height, width] = resampling.size();
    let dims = x.dims().with(2, height).with(3, width);
    let mut y = memory::empty(Layout::channels_last(dims), T::DTYPE);
    let [old_height, old_width] = resampling.image;
    let [downs, acrosses] = &resampling.sides;
    let values = x.elements::<T>();
    let (line, old_line) = (width * channels, old_width * channels);
    let rows = PIECE.div_ceil(line.max(old_height * old_line / height));
    // Down the image into one old-sized line, and then along that.
    threads::for_pieces(y.elements_mut(), rows * line, |start, piece| {
        with_scratch_of([old_line], |[blend]| {
            for (y, row) in piece.chunks_exact_mut(line).zip(start / line..) {
                let image = &values[row / height * old_height * old_line..];
                with_simd_of!(T, simd => weighted_sum(simd, image, downs.of(row % height), blend));
                with_simd_of!(T, simd => along_line(simd, blend, acrosses, y));
            }
        });
    });
    y
}

/// Sets `sum` to the weighted sum of the runs of its length in `x` that `terms` names.
#[inline(always)]
fn weighted_sum<T: Lane, S: Simd<T>>(simd: S, x: &[T], terms: &[Term], sum: &mut [T]) {
    let len = sum.len();
    sum.fill(T::ZERO);
    for &(old, weight) in terms {
        let run = &x[old * len..][..len];
        let weight = simd.splat(T::of(weight));
        for_spans!(simd, len, span => span.set(sum, span.get(run).mul_add(weight, span.get(sum))));
    }
}

/// Makes each pixel of the line `y` from the pixels of the line `x`.
#[inline(always)]
fn along_line<T: Lane, S: Simd<T>>(simd: S, x: &[T], pixels: &Terms, y: &mut [T]) {
    let channels = y.len() / pixels.positions();
    for (pixel, terms) in y.chunks_exact_mut(channels).zip(pixels.iter()) {
        weighted_sum(simd, x, terms, pixel);
    }
}
