//! Max pooling on channels-last `f32` images, a vector of channels at a time.
//!
//! The winners are tap numbers, held as floats so that they share the values' lanes and masks.

use super::copy::PIECE;
use super::memory;
use super::rows::for_spans;
use super::simd::{Simd, Vector, with_simd};
use super::threads::{self, Shared};
use crate::array::Array;
use crate::element::DType;
use crate::kernel::{Real, Window};
use crate::shape::{Dims, Layout};

/// For each output pixel, its taps that are inside the image: their numbers and input pixels.
struct Taps {
    list: Vec<(f32, usize)>,
    starts: Vec<usize>,
}

impl Taps {
    fn new(window: &Window, image: [usize; 2]) -> Self {
        let inside = |side: usize, output: usize| window.inside(side, output, image[side]);
        let (mut list, mut starts) = (Vec::new(), vec![0]);
        for row in 0..window.output(0, image[0]) {
            for column in 0..window.output(1, image[1]) {
                for (down, y) in inside(0, row) {
                    let tap =
                        |(across, x)| ((down * window.kernel[1] + across) as f32, y * image[1] + x);
                    list.extend(inside(1, column).map(tap));
                }
                starts.push(list.len());
            }
        }
        Self { list, starts }
    }

    #[inline(always)]
    fn of(&self, pixel: usize) -> &[(f32, usize)] {
        &self.list[self.starts[pixel]..self.starts[pixel + 1]]
    }
}

pub fn max_pool(x: &Array, window: &Window) -> (Array, Array) {
    let [batch, channels, height, width] = x.dims()[..] else {
        unreachable!("an image has rank 4")
    };
    let dims = Dims::new(&[batch, channels, window.output(0, height), window.output(1, width)]);
    let [mut y, mut winner] =
        [(); 2].map(|()| memory::empty(Layout::channels_last(dims), DType::F32));
    let (taps, values, pixels) =
        (Taps::new(window, [height, width]), x.elements::<f32>(), dims[2] * dims[3]);
    let winners = Shared::of(winner.host_mut::<f32>());
    threads::for_pieces(
        y.elements_mut(),
        channels * (PIECE / 4).div_ceil(channels),
        |start, piece| {
            // SAFETY: each task has the same range of the winners as of the output.
            let winners = unsafe { winners.slice(start..start + piece.len()) };
            let (mut image, mut pixel) = (start / channels / pixels, start / channels % pixels);
            with_simd!(simd => for (y, winners) in piece.chunks_exact_mut(channels).zip(winners.chunks_exact_mut(channels)) {
                let (x, taps) = (&values[image * height * width * channels..], taps.of(pixel));
                for_spans!(simd, channels, span => {
                    let mut best = simd.splat(f32::NEG_INFINITY);
                    let mut winner = simd.splat(taps.first().map_or(-1.0, |tap| tap.0));
                    for &(tap, at) in taps {
                        // A NaN always takes over, and only another NaN takes over from it.
                        let value = span.get(&x[at * channels..]);
                        let (larger, ordinary) = (best.lt(value), value.eq(value));
                        winner = Vector::select(ordinary, Vector::select(larger, simd.splat(tap), winner), simd.splat(tap));
                        best = Vector::select(ordinary, best.at_least(value), value);
                    }
                    span.set(y, best);
                    span.set(winners, winner);
                });
                (image, pixel) = if pixel + 1 == pixels { (image + 1, 0) } else { (image, pixel + 1) };
            });
        },
    );
    (y, winner)
}

pub fn max_pool_gradient(dy: &Array, winners: &Array, image: [usize; 2], window: &Window) -> Array {
    let (channels, pixels, taps) =
        (dy.dims()[1], dy.dims()[2] * dy.dims()[3], Taps::new(window, image));
    let mut dx = memory::empty(
        Layout::channels_last(dy.dims().with(2, image[0]).with(3, image[1])),
        DType::F32,
    );
    let (slopes, winners, len) =
        (dy.elements::<f32>(), winners.elements::<f32>(), image[0] * image[1] * channels);
    // Windows that tile the image write each element once, so nothing need be zeroed or added.
    let apart = (0..2).all(|side| window.span(side) <= window.stride[side]);
    let tiled = apart && taps.list.len() == image[0] * image[1];
    threads::for_pieces(dx.elements_mut::<f32>(), len * PIECE.div_ceil(len), |start, piece| {
        with_simd!(simd => for (dx, n) in piece.chunks_exact_mut(len).zip(start / len..) {
            if !tiled {
                dx.fill(0.0);
            }
            for pixel in 0..pixels {
                let (first, taps) = ((n * pixels + pixel) * channels, taps.of(pixel));
                for_spans!(simd, channels, span => {
                    let (slope, winner) = (span.get(&slopes[first..]), span.get(&winners[first..]));
                    for &(tap, at) in taps {
                        let (dx, share) = (&mut dx[at * channels..], Vector::select(winner.eq(simd.splat(tap)), slope, slope.zero()));
                        if tiled { span.set(dx, share) } else { span.add(dx, share) }
                    }
                });
            }
        });
    });
    dx
}
