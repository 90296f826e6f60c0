//! The geometry of a convolution or a pool.

use std::ops::RangeInclusive;

/// A window that slides over an image. Each field is `[vertical, horizontal]`.
///
/// Tap `t` of output position `o` reads input position `o * stride + t * dilation - padding`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub padding: [usize; 2],
    pub dilation: [usize; 2],
}

impl Window {
    /// The largest setting. With a larger one the window's arithmetic could overflow.
    const LIMIT: usize = (1 << (usize::BITS / 2 - 1)) - 1;

    /// The first setting that is out of range: its name, its value, and the range.
    pub fn out_of_range(&self) -> Option<(&'static str, usize, RangeInclusive<usize>)> {
        let settings = [
            ("kernel", self.kernel, 1),
            ("stride", self.stride, 1),
            ("padding", self.padding, 0),
            ("dilation", self.dilation, 1),
        ];
        settings.into_iter().find_map(|(name, sizes, least)| {
            let range = least..=Self::LIMIT;
            let size = sizes.into_iter().find(|size| !range.contains(size))?;
            Some((name, size, range))
        })
    }

    /// The input positions from the first tap to the last.
    pub fn span(&self, side: usize) -> usize {
        self.dilation[side] * (self.kernel[side] - 1) + 1
    }

    /// The output size for an `input` size that, once padded, holds the span.
    pub fn output(&self, side: usize, input: usize) -> usize {
        (input + 2 * self.padding[side] - self.span(side)) / self.stride[side] + 1
    }

    /// Each tap of position `output` that is inside an `input` size, and the position that it reads.
    pub fn inside(
        &self,
        side: usize,
        output: usize,
        input: usize,
    ) -> impl Iterator<Item = (usize, usize)> {
        (0..self.kernel[side]).filter_map(move |tap| {
            let padded = output * self.stride[side] + tap * self.dilation[side];
            padded.checked_sub(self.padding[side]).filter(|&at| at < input).map(|at| (tap, at))
        })
    }

    pub fn taps(&self) -> usize {
        self.kernel[0] * self.kernel[1]
    }
}
