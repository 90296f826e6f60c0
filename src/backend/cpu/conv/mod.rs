//! Convolution in all three directions, on channels-last `f32` images.
//!
//! A task copies a band of one image, with its padding, into a small buffer. There a pixel's patch
//! is a few runs of numbers at fixed offsets, which the GEMM tile reads as a row of its left
//! operand. So there is no patch matrix. Plain 3 × 3 windows take Winograd's shortcut.

mod band;
mod correlate;
mod weight_gradient;
mod winograd;

pub use weight_gradient::conv_weight_gradient;

use super::{matmul::matmul, memory};
use crate::array::Array;
use crate::element::DType;
use crate::kernel::Window;
use crate::shape::{Dims, Layout};
use correlate::Correlation;

/// How one side of the output draws on the same side of the input: for `n` below `count`, position
/// `first + n * spacing` reads `n * step + offset` for each of its taps.
#[derive(Clone)]
struct Side {
    first: usize,
    spacing: usize,
    count: usize,
    step: usize,
    /// Each tap's place in the kernel and its offset, by rising offset.
    taps: Vec<(usize, isize)>,
}

impl Side {
    fn forward(window: &Window, side: usize, count: usize) -> Self {
        let offset =
            |tap: usize| (tap * window.dilation[side]) as isize - window.padding[side] as isize;
        let taps = (0..window.kernel[side]).map(|tap| (tap, offset(tap))).collect();
        Self { first: 0, spacing: 1, count, step: window.stride[side], taps }
    }

    /// The transpose. Under a stride, input positions fall into phases that each meet only some of
    /// the taps, and each phase is a plain correlation.
    fn backward(window: &Window, side: usize, size: usize) -> Vec<Self> {
        let (stride, forward) = (window.stride[side], Self::forward(window, side, 0));
        let phase = |first: usize| {
            let distances =
                forward.taps.iter().rev().map(|&(tap, offset)| (tap, first as isize - offset));
            let taps = distances.filter(|(_, distance)| distance % stride as isize == 0);
            let taps = taps.map(|(tap, distance)| (tap, distance / stride as isize)).collect();
            Self { first, spacing: stride, count: (size - first).div_ceil(stride), step: 1, taps }
        };
        (0..stride.min(size)).map(phase).collect()
    }

    /// The offset of the first tap.
    fn origin(&self) -> isize {
        self.taps.first().map_or(0, |&(_, offset)| offset)
    }

    /// The input positions that `count` outputs cover.
    fn reach(&self, count: usize) -> usize {
        let span = self.taps.last().map_or(0, |&(_, offset)| offset - self.origin()) as usize + 1;
        (count - 1) * self.step + span
    }
}

/// For each pair of taps in row-major order: its place in the kernel, whose rows have `width` taps,
/// and its pixel in a band, whose rows have `reach` pixels.
fn taps([down, across]: [&Side; 2], width: usize) -> Vec<(usize, usize)> {
    let reach = across.reach(across.count);
    let row = |&(y, dy): &(usize, isize)| {
        let first = (dy - down.origin()) as usize * reach;
        across
            .taps
            .iter()
            .map(move |&(x, dx)| (y * width + x, first + (dx - across.origin()) as usize))
    };
    down.taps.iter().flat_map(row).collect()
}

/// Whether each output pixel is the same input pixel times one matrix.
fn is_pointwise(window: &Window, groups: usize) -> bool {
    (window.kernel, window.stride, window.padding, groups) == ([1; 2], [1; 2], [0; 2], 1)
}

/// Each pixel of `x` times `matrix`, as one product that needs no bands.
fn pointwise(x: &Array, matrix: &Array, bias: Option<&Array>) -> Array {
    let rows = Layout::contiguous(Dims::new(&[x.count() / x.dims()[1], x.dims()[1]]));
    let pixels = x.clone().with_layout(|layout| Layout { offset: layout.offset, ..rows });
    matmul(&pixels, matrix, bias).view(Layout::channels_last(x.dims().with(1, matrix.dims()[1])))
}

/// The weight of a pointwise convolution, as `[outputs, inputs]`.
fn matrix_of(weight: &Array) -> Array {
    weight.clone().reshape(Dims::new(&weight.dims()[..2]))
}

pub fn conv(
    x: &Array,
    weight: &Array,
    bias: Option<&Array>,
    window: &Window,
    groups: usize,
) -> Array {
    if is_pointwise(window, groups) {
        return pointwise(
            x,
            &matrix_of(weight).with_layout(|layout| layout.transposed(0, 1)),
            bias,
        );
    }
    let bias = bias.map(Array::host);
    let [down, across] =
        [0, 1].map(|side| Side::forward(window, side, window.output(side, x.dims()[2 + side])));
    let dims = Dims::new(&[x.dims()[0], weight.dims()[0], down.count, across.count]);
    let mut y = memory::empty(Layout::channels_last(dims), DType::F32);
    Correlation { x, weight, transposed: false, bias, groups, sides: [&down, &across] }.run(&mut y);
    y
}

pub fn conv_input_gradient(
    dy: &Array,
    weight: &Array,
    image: [usize; 2],
    window: &Window,
    groups: usize,
) -> Array {
    if is_pointwise(window, groups) {
        return pointwise(dy, &matrix_of(weight), None);
    }
    let dims = Dims::new(&[dy.dims()[0], weight.dims()[1] * groups, image[0], image[1]]);
    let mut dx = memory::empty(Layout::channels_last(dims), DType::F32);
    let [downs, acrosses] = [0, 1].map(|side| Side::backward(window, side, image[side]));
    for down in &downs {
        for across in &acrosses {
            Correlation {
                x: dy,
                weight,
                transposed: true,
                bias: None,
                groups,
                sides: [down, across],
            }
            .run(&mut dx);
        }
    }
    dx
}
