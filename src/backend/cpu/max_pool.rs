//! Max pooling on channels-last images, a vector of channels at a time.
//!
//! The winners are tap numbers, held as floats so that they share the values' lanes and masks.

use super::memory;
use super::rows::for_spans;
use super::simd::{Lane, Simd, Vector, with_simd_of};
use super::threads::{self, PIECE, Shared};
use crate::array::Array;
use crate::kernel::{Real, Window};
use crate::shape::{Dims, Layout};

#[derive(Clone, Copy)]
struct Tap<T> {
    /// Its row-major place in the window.
    number: T,
    /// The input pixel that it reads.
    pixel: usize,
}

/// A window's path over images of one size: for each output pixel, its taps that are inside.
struct Windows<T> {
    taps: Vec<Tap<T>>,
    /// Where each output pixel's taps start, and where the last one's end.
    starts: Vec<usize>,
    channels: usize,
    input_pixels: usize,
    output_pixels: usize,
}

impl<T: Lane> Windows<T> {
    fn new(window: &Window, channels: usize, [height, width]: [usize; 2]) -> Self {
        let (rows, columns) = (window.output(0, height), window.output(1, width));
        let taps_down: usize = (0..rows).map(|row| window.inside(0, row, height).count()).sum();
        let taps_across = (0..columns).map(|column| window.inside(1, column, width).count()).sum();
        let mut taps = memory::vec_with_capacity(taps_down.saturating_mul(taps_across));
        let mut starts = memory::vec_with_capacity(rows * columns + 1);
        starts.push(0);
        for row in 0..rows {
            for column in 0..columns {
                for (down, y) in window.inside(0, row, height) {
                    taps.extend(window.inside(1, column, width).map(|(across, x)| Tap {
                        number: T::of((down * window.kernel[1] + across) as f64),
                        pixel: y * width + x,
                    }));
                }
                starts.push(taps.len());
            }
        }
        Self { taps, starts, channels, input_pixels: height * width, output_pixels: rows * columns }
    }

    #[inline(always)]
    fn taps_of(&self, pixel: usize) -> &[Tap<T>] {
        &self.taps[self.starts[pixel]..self.starts[pixel + 1]]
    }

    /// Fills `y` and `winners` with the output pixels from `first` on, counted over the batch `x`.
    #[inline(always)]
    fn maxima<S: Simd<T>>(&self, simd: S, x: &[T], first: usize, y: &mut [T], winners: &mut [T]) {
        let Self { channels, input_pixels, output_pixels, .. } = *self;
        let (mut image, mut pixel) = (first / output_pixels, first % output_pixels);
        for (y, winners) in y.chunks_exact_mut(channels).zip(winners.chunks_exact_mut(channels)) {
            let x = &x[image * input_pixels * channels..];
            let taps = self.taps_of(pixel);
            for_spans!(simd, channels, span => {
                let mut best = simd.splat(T::NEG_INFINITY);
                let mut winner = simd.splat(taps.first().map_or(-T::ONE, |tap| tap.number));
                for tap in taps {
                    let value = span.get(&x[tap.pixel * channels..]);
                    let number = simd.splat(tap.number);
                    winner = Vector::select(best.lt(value), number, winner);
                    // A NaN always takes over, and only another NaN takes over from it.
                    let ordinary = value.eq(value);
                    winner = Vector::select(ordinary, winner, number);
                    best = Vector::select(ordinary, best.at_least(value), value);
                }
                span.set(y, best);
                span.set(winners, winner);
            });
            pixel += 1;
            if pixel == output_pixels {
                (image, pixel) = (image + 1, 0);
            }
        }
    }

    /// Fills each image of `dx` by sending each number of `dy` to the tap that won. If the windows
    /// are `tiled`, they cover each pixel once, so nothing need be zeroed or added.
    #[inline(always)]
    fn route<S: Simd<T>>(&self, simd: S, dy: &[T], winners: &[T], tiled: bool, dx: &mut [T]) {
        let Self { channels, input_pixels, output_pixels, .. } = *self;
        for (image, dx) in dx.chunks_exact_mut(input_pixels * channels).enumerate() {
            if !tiled {
                dx.fill(T::ZERO);
            }
            for pixel in 0..output_pixels {
                let first = (image * output_pixels + pixel) * channels;
                let taps = self.taps_of(pixel);
                for_spans!(simd, channels, span => {
                    let (dy, winner) = (span.get(&dy[first..]), span.get(&winners[first..]));
                    for tap in taps {
                        let dx = &mut dx[tap.pixel * channels..];
                        let won = winner.eq(simd.splat(tap.number));
                        let share = Vector::select(won, dy, dy.zero());
                        if tiled { span.set(dx, share) } else { span.add(dx, share) }
                    }
                });
            }
        }
    }
}

/// The maxima, and the winners.
pub fn max_pool<T: Lane>(x: &Array, window: &Window) -> (Array, Array) {
    let [batch, channels, height, width] = x.dims()[..] else {
        unreachable!("an image has rank 4")
    };
    let dims = Dims::new(&[batch, channels, window.output(0, height), window.output(1, width)]);
    let [mut y, mut winners] =
        [(); 2].map(|()| memory::empty(Layout::channels_last(dims), T::DTYPE));
    let windows = Windows::<T>::new(window, channels, [height, width]);
    let x = x.elements::<T>();
    let all_winners = Shared::of(winners.host_mut::<T>());
    threads::for_pieces(y.elements_mut(), (PIECE / 4).next_multiple_of(channels), |start, y| {
        // SAFETY: each task has the same range of the winners as of the output.
        let winners = unsafe { all_winners.slice(start..start + y.len()) };
        with_simd_of!(T, simd => windows.maxima(simd, x, start / channels, y, winners));
    });
    (y, winners)
}

pub fn max_pool_gradient<T: Lane>(
    dy: &Array,
    winners: &Array,
    image: [usize; 2],
    window: &Window,
) -> Array {
    let channels = dy.dims()[1];
    let [height, width] = image;
    let dims = dy.dims().with(2, height).with(3, width);
    let mut dx = memory::empty(Layout::channels_last(dims), T::DTYPE);
    let windows = Windows::<T>::new(window, channels, image);
    let apart = (0..2).all(|side| window.span(side) <= window.stride[side]);
    let tiled = apart && windows.taps.len() == height * width;
    let len = height * width * channels;
    threads::for_pieces(dx.elements_mut::<T>(), PIECE.next_multiple_of(len), |start, dx| {
        let first = start / len * windows.output_pixels * channels;
        let (dy, winners) = (&dy.elements()[first..], &winners.elements()[first..]);
        with_simd_of!(T, simd => windows.route(simd, dy, winners, tiled, dx));
    });
    dx
}
