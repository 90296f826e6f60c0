//! Weighted sums of the pixels of channels-last `f32` images, a vector of channels at a time.

use super::rows::for_spans;
use super::scratch::with_scratch;
use super::simd::{Simd, with_simd};
use super::threads::PIECE;
use super::{memory, threads};
use crate::array::Array;
use crate::element::DType;
use crate::kernel::{Mixture, Real};
use crate::shape::Layout;

pub fn mix(x: &Array, mixture: &Mixture) -> Array {
    let (channels, [height, width], [downs, acrosses]) =
        (x.dims()[1], mixture.size(), &mixture.sides);
    let mut y =
        memory::empty(Layout::channels_last(x.dims().with(2, height).with(3, width)), DType::F32);
    let (values, line, old_line) =
        (x.elements::<f32>(), width * channels, mixture.image[1] * channels);
    let rows = PIECE.div_ceil(line.max(x.count() / x.dims()[0] / height));
    // Down the image into one old-sized line, and then along that.
    threads::for_pieces(y.elements_mut(), rows * line, |start, piece| {
        with_scratch([old_line], |[blend]| {
            with_simd!(simd => for (y, row) in piece.chunks_exact_mut(line).zip(start / line..) {
                let x = &values[row / height * mixture.image[0] * old_line..];
                blend.fill(0.0);
                for &(old, weight) in &downs[row % height] {
                    let (x, weight) = (&x[old * old_line..][..old_line], simd.splat(weight as f32));
                    for_spans!(simd, old_line, span => span.set(blend, span.get(x).mul_add(weight, span.get(blend))));
                }
                y.fill(0.0);
                for (y, terms) in y.chunks_exact_mut(channels).zip(acrosses) {
                    for &(old, weight) in terms {
                        let (x, weight) = (&blend[old * channels..][..channels], simd.splat(weight as f32));
                        for_spans!(simd, channels, span => span.set(y, span.get(x).mul_add(weight, span.get(y))));
                    }
                }
            });
        });
    });
    y
}
