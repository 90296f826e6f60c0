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
pub use winograd::allow_winograd;

use super::{matmul::matmul, memory};
use crate::array::Array;
use crate::element::DType;
use crate::kernel::Window;
use crate::shape::{Dims, Layout};
use correlate::Correlation;

/// One position of the kernel along one axis.
#[derive(Clone, Copy)]
struct AxisTap {
    /// Its index in the kernel.
    index: usize,
    /// The input position that it reads for the first output.
    offset: isize,
}

/// How the kernel slides along the height or the width: for `n` below `count`, output position
/// `first + n * spacing` reads input position `n * step + offset` for each of the taps.
struct Slide {
    first: usize,
    spacing: usize,
    count: usize,
    step: usize,
    /// By rising offset.
    taps: Vec<AxisTap>,
}

impl Slide {
    /// `axis` is 0 for the height and 1 for the width, and has `count` outputs.
    fn forward(window: &Window, axis: usize, count: usize) -> Self {
        let tap = |index: usize| AxisTap {
            index,
            offset: (index * window.dilation[axis]) as isize - window.padding[axis] as isize,
        };
        let taps = memory::collect((0..window.kernel[axis]).map(tap));
        Self { first: 0, spacing: 1, count, step: window.stride[axis], taps }
    }

    /// The transpose of `forward`, onto `size` input positions. Under a stride, those fall into
    /// phases that each meet only some of the taps, and each phase is a plain correlation.
    fn backward(window: &Window, axis: usize, size: usize) -> impl Iterator<Item = Self> {
        let forward = Self::forward(window, axis, 0);
        let stride = forward.step;
        (0..stride.min(size)).map(move |first| {
            let in_phase = |tap: &AxisTap| {
                let distance = first as isize - tap.offset;
                let offset = distance / stride as isize;
                (distance % stride as isize == 0).then_some(AxisTap { index: tap.index, offset })
            };
            let mut taps = memory::vec_with_capacity(forward.taps.len());
            taps.extend(forward.taps.iter().rev().filter_map(in_phase));
            Self { first, spacing: stride, count: (size - first).div_ceil(stride), step: 1, taps }
        })
    }

    /// The offset of the first tap.
    fn origin(&self) -> isize {
        self.taps.first().map_or(0, |tap| tap.offset)
    }

    /// The input positions that `count` outputs cover.
    fn reach(&self, count: usize) -> usize {
        let span = self.taps.last().map_or(0, |tap| tap.offset - self.origin()) as usize + 1;
        (count - 1) * self.step + span
    }
}

/// One position of the kernel.
#[derive(Clone, Copy)]
struct Tap {
    /// Its row-major index in the kernel.
    index: usize,
    /// How many pixels of a band lie between the start of a patch and the one that it reads.
    pixel: usize,
}

/// How the kernel slides over an image.
#[derive(Clone, Copy)]
struct Slides<'a> {
    down: &'a Slide,
    across: &'a Slide,
}

impl Slides<'_> {
    /// The taps in row-major order, for a kernel whose rows have `width` of them.
    fn taps(self, width: usize) -> Vec<Tap> {
        let Self { down, across } = self;
        let band_width = across.reach(across.count);
        let mut taps = memory::vec_with_capacity(down.taps.len() * across.taps.len());
        for row in &down.taps {
            let first = (row.offset - down.origin()) as usize * band_width;
            taps.extend(across.taps.iter().map(|column| Tap {
                index: row.index * width + column.index,
                pixel: first + (column.offset - across.origin()) as usize,
            }));
        }
        taps
    }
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
        let matrix = matrix_of(weight).with_layout(|layout| layout.transposed(0, 1));
        return pointwise(x, &matrix, bias);
    }
    let bias = bias.map(Array::elements);
    let [down, across] =
        [0, 1].map(|axis| Slide::forward(window, axis, window.output(axis, x.dims()[2 + axis])));
    let slides = Slides { down: &down, across: &across };
    let dims = Dims::new(&[x.dims()[0], weight.dims()[0], down.count, across.count]);
    let mut y = memory::empty(Layout::channels_last(dims), DType::F32);
    Correlation { x, weight, transposed: false, bias, groups, slides }.run(&mut y);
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
    for down in Slide::backward(window, 0, image[0]) {
        for across in Slide::backward(window, 1, image[1]) {
            let slides = Slides { down: &down, across: &across };
            Correlation { x: dy, weight, transposed: true, bias: None, groups, slides }
                .run(&mut dx);
        }
    }
    dx
}
