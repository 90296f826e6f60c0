//! The geometry of a convolution or a pool.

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
