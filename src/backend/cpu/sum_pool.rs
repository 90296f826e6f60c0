//! Sums over windows of channels-last `f32` images, a vector of channels at a time. They serve the
//! average pool, and their transpose serves upsampling too.

use super::copy::PIECE;
use super::rows::for_spans;
use super::simd::{Simd, with_simd};
use super::taps::Taps;
use super::{memory, threads};
use crate::array::Array;
use crate::element::DType;
use crate::kernel::Window;
use crate::shape::Layout;

/// A batch like `x` with images of this `size`. `task` fills each from the same image of `x`.
fn by_images(x: &Array, size: [usize; 2], task: impl Fn(&[f32], &mut [f32]) + Sync) -> Array {
    let dims = x.dims().with(2, size[0]).with(3, size[1]);
    let mut y = memory::empty(Layout::channels_last(dims), DType::F32);
    let (values, [from, to]) = (x.elements::<f32>(), [x, &y].map(|all| all.count() / dims[0]));
    threads::for_pieces(y.elements_mut(), to * PIECE.div_ceil(from.max(to)), |start, piece| {
        let images = values[start / to * from..].chunks_exact(from);
        images.zip(piece.chunks_exact_mut(to)).for_each(|(x, y)| task(x, y));
    });
    y
}

pub fn sum_pool(x: &Array, window: &Window, scale: f32) -> Array {
    let (channels, image) = (x.dims()[1], [x.dims()[2], x.dims()[3]]);
    let taps = Taps::new(window, image);
    by_images(x, [0, 1].map(|side| window.output(side, image[side])), |x, y| {
        with_simd!(simd => for (pixel, y) in y.chunks_exact_mut(channels).enumerate() {
            let taps = taps.of(pixel);
            for_spans!(simd, channels, span => {
                let mut sum = simd.splat(0.0);
                for &(_, at) in taps {
                    sum = sum + span.get(&x[at * channels..]);
                }
                span.set(y, sum * simd.splat(scale));
            });
        });
    })
}

pub fn sum_pool_gradient(dy: &Array, image: [usize; 2], window: &Window, scale: f32) -> Array {
    let (channels, taps) = (dy.dims()[1], Taps::new(window, image));
    let tiled = taps.tile_the_image;
    by_images(dy, image, |dy, dx| {
        if !tiled {
            dx.fill(0.0);
        }
        with_simd!(simd => for (pixel, dy) in dy.chunks_exact(channels).enumerate() {
            for &(_, at) in taps.of(pixel) {
                let dx = &mut dx[at * channels..][..channels];
                for_spans!(simd, channels, span => {
                    let share = span.get(dy) * simd.splat(scale);
                    if tiled { span.set(dx, share) } else { span.add(dx, share) }
                });
            }
        });
    })
}
