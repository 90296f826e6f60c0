//! Which pixels each window of a pool covers.

use crate::kernel::Window;

/// For each output pixel, its taps that are inside the image: their numbers and input pixels.
pub struct Taps {
    list: Vec<(f32, usize)>,
    starts: Vec<usize>,
    /// Whether each input pixel is in exactly one window, so that a gradient need not be zeroed or
    /// added to.
    pub tile_the_image: bool,
}

impl Taps {
    pub fn new(window: &Window, image: [usize; 2]) -> Self {
        let inside = |side: usize, output: usize| {
            (0..window.kernel[side]).filter_map(move |tap| {
                let padded = output * window.stride[side] + tap * window.dilation[side];
                padded
                    .checked_sub(window.padding[side])
                    .filter(|&at| at < image[side])
                    .map(|at| (tap, at))
            })
        };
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
        let apart = (0..2).all(|side| window.span(side) <= window.stride[side]);
        Self { tile_the_image: apart && list.len() == image[0] * image[1], list, starts }
    }

    #[inline(always)]
    pub fn of(&self, pixel: usize) -> &[(f32, usize)] {
        &self.list[self.starts[pixel]..self.starts[pixel + 1]]
    }
}
