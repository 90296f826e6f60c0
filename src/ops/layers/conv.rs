//! Convolution. It and its two gradients are three bilinear ops, each the derivative of the
//! others, so the tuned kernels serve every order.

use super::windows::{check_window, image_of, on_batch, slide, taps};
use crate::array::Place;
use crate::autodiff::{Record, Save, Var};
use crate::error::{Error, Result};
use crate::kernel::{Op, Window, lend};
use crate::ops::checks::{check_groups, same_device};
use crate::shape::{Axes, Dims, Layout};

/// The geometry that the three ops share.
#[derive(Clone, Copy)]
struct Conv {
    window: Window,
    groups: usize,
    /// The `[height, width]` of the forward op's input.
    image: [usize; 2],
}

impl Conv {
    fn forward(self, x: Var, weight: Var, bias: Option<Var>) -> Var {
        let record = Record::of_all("conv", [&x, &weight].into_iter().chain(&bias), Save::Factors);
        let op = Op::Conv { window: self.window, groups: self.groups };
        let operands = lend([&x, &weight].into_iter().chain(&bias).map(Var::array));
        let [y] = op.fused(operands).unwrap_or_else(|| {
            let y = self.composed_forward(x.detach().widen(), weight.detach().widen());
            [with_bias(y, bias.map(|bias| bias.detach().widen())).cast(x.dtype()).into_array()]
        });
        record.finish(y, move |cx, dy| {
            let channels = Dims::new(&dy.dims()[1..2]);
            [
                cx.wants(0).then(|| self.input_gradient(dy.clone(), cx.input(1))),
                cx.wants(1).then(|| self.weight_gradient(cx.input(0), dy.clone())),
                cx.wants(2).then(|| dy.sum(Axes::from_iter([0, 2, 3])).reshape(channels)),
            ]
        })
    }

    fn input_gradient(self, dy: Var, weight: Var) -> Var {
        let record = Record::of("conv_transpose", [&dy, &weight], Save::Factors);
        let Self { window, groups, image } = self;
        let op = Op::ConvInputGradient { window, groups, image };
        let [dx] = op.fused([dy.array().into(), weight.array().into()]).unwrap_or_else(|| {
            let dx = self.composed_input_gradient(dy.detach().widen(), weight.detach().widen());
            [dx.cast(dy.dtype()).into_array()]
        });
        record.finish(dx, move |cx, ddx| {
            [
                cx.wants(0).then(|| self.forward(ddx.clone(), cx.input(1), None)),
                cx.wants(1).then(|| self.weight_gradient(ddx, cx.input(0))),
            ]
        })
    }

    fn weight_gradient(self, x: Var, dy: Var) -> Var {
        let record = Record::of("conv_weight_gradient", [&x, &dy], Save::Factors);
        let op = Op::ConvWeightGradient { window: self.window, groups: self.groups };
        let [dw] = op.fused([dy.array().into(), x.array().into()]).unwrap_or_else(|| {
            let dw = self.composed_weight_gradient(x.detach().widen(), dy.detach().widen());
            [dw.cast(x.dtype()).into_array()]
        });
        record.finish(dw, move |cx, ddw| {
            [
                cx.wants(0).then(|| self.input_gradient(cx.input(1), ddw.clone())),
                cx.wants(1).then(|| self.forward(cx.input(0), ddw, None)),
            ]
        })
    }
}

/// The definitions, as one matrix product per tap of the kernel.
impl Conv {
    /// A batch of images as `[groups, pixels, channels of a group]`.
    fn pixels(self, x: Var) -> Var {
        let (batch, channels, [height, width]) =
            (x.dims()[0], x.dims()[1] / self.groups, image_of(&x));
        x.reshape(Dims::new(&[batch, self.groups, channels, height, width]))
            .permute(&[1, 0, 3, 4, 2])
            .reshape(Dims::new(&[self.groups, batch * height * width, channels]))
    }

    /// The inverse of `pixels`. The result is channels-last in memory.
    fn images(self, pixels: Var, batch: usize, [height, width]: [usize; 2]) -> Var {
        let channels = self.groups * pixels.dims()[2];
        let dims = Dims::new(&[batch, height, width, channels]);
        pixels.transpose(0, 1).reshape(dims).permute(&[0, 3, 1, 2])
    }

    /// The `pixels` that one tap reads from a bordered batch.
    fn read_by(self, x: &Var, [row, column]: [usize; 2]) -> Var {
        self.pixels(x.clone().tap(&self.window, 0, row).tap(&self.window, 1, column))
    }

    /// One tap of the weight, as `[groups, outputs of a group, inputs of a group]`.
    fn matrices(self, weight: &Var, [row, column]: [usize; 2]) -> Var {
        let dims = Dims::new(&[self.groups, weight.dims()[0] / self.groups, weight.dims()[1]]);
        weight.clone().slice(2, row, 1, 1).slice(3, column, 1, 1).reshape(dims)
    }

    fn sum_over_taps(self, term: impl FnMut([usize; 2]) -> Var) -> Var {
        taps(&self.window).map(term).reduce(|sum, term| sum + term).expect("a kernel has a tap")
    }

    fn composed_forward(self, x: Var, weight: Var) -> Var {
        let x = x.bordered(&self.window, 0.0);
        let y = self.sum_over_taps(|tap| {
            self.read_by(&x, tap).matmul(self.matrices(&weight, tap).transposed())
        });
        self.images(y, x.dims()[0], [0, 1].map(|side| self.window.output(side, self.image[side])))
    }

    fn composed_input_gradient(self, dy: Var, weight: Var) -> Var {
        let Window { stride, padding, dilation, .. } = self.window;
        let (batch, positions, dy) = (dy.dims()[0], image_of(&dy), self.pixels(dy));
        let bordered = self.sum_over_taps(|tap| {
            let dx = self.images(dy.clone().matmul(self.matrices(&weight, tap)), batch, positions);
            (0..2).fold(dx, |dx, side| {
                let size = self.image[side] + 2 * padding[side];
                dx.pad(2 + side, tap[side] * dilation[side], stride[side], size, 0.0)
            })
        });
        (0..2).fold(bordered, |dx, side| dx.slice(2 + side, padding[side], self.image[side], 1))
    }

    fn composed_weight_gradient(self, x: Var, dy: Var) -> Var {
        let [height, width] = self.window.kernel;
        let dims = Dims::new(&[dy.dims()[1], x.dims()[1] / self.groups, height, width]);
        let (x, dy) = (x.bordered(&self.window, 0.0), self.pixels(dy).transposed());
        let of_tap = |tap| dy.clone().matmul(self.read_by(&x, tap)).unsqueeze(3);
        Var::concat(taps(&self.window).map(of_tap).collect(), 3).reshape(dims)
    }
}

/// On a GPU, the weight channels-last, as its kernels read it. The backward pass then finds it so too.
fn laid_out(weight: Var) -> Var {
    let layout = Layout::channels_last(*weight.dims());
    if weight.array().place() == Place::Cpu || weight.array().layout().steps_like(&layout) {
        return weight;
    }
    let copy = weight.array().clone().arranged(layout, weight.dtype());
    Record::of("conv", [&weight], Save::Nothing).finish(copy, |_, dy| [Some(dy)])
}

fn with_bias(y: Var, bias: Option<Var>) -> Var {
    let dims = Dims::new(&[y.dims()[1], 1, 1]);
    if let Some(bias) = bias { y + bias.reshape(dims) } else { y }
}

/// The operands of a convolution in either direction. All are floats of one type.
pub struct Filter<'a> {
    /// `[outputs, inputs / groups, kernel..]`, or for the transpose `[inputs, outputs / groups, kernel..]`.
    pub weight: &'a Var,
    /// `[outputs]`
    pub bias: Option<&'a Var>,
    /// With one side, the vertical one is a single tap.
    pub window: Window,
    /// Of `window`: 1 or 2.
    pub sides: usize,
    /// For a convolution of volumes: its vertical side is the third one, which comes first.
    pub depth: Option<Window>,
    pub groups: usize,
}

impl Filter<'_> {
    /// `x`, a weight of rank 4 and the bias, all on one tape, once their channels are seen to fit.
    fn operands(&self, op: &str, x: Var, transposed: bool) -> Result<(Var, Var, Option<Var>)> {
        let Self { weight, bias, window, sides, groups, .. } = *self;
        bias.into_iter().chain([weight]).try_for_each(|operand| same_device(op, &x, operand))?;
        let (dims, kernel) = (weight.dims(), &window.kernel[2 - sides..]);
        if dims.get(2..) != Some(kernel) {
            let message = format!("{op}: a weight of shape {dims:?} has no kernel of {kernel:?}");
            return Err(Error::Shape(message));
        }
        let mut channels = [dims[1].saturating_mul(groups), dims[0]];
        check_groups(op, dims[0], groups)?;
        channels.rotate_left(transposed.into());
        let [inputs, outputs] = channels;
        if let Some(&given) = x.dims().iter().rev().nth(sides).filter(|&&given| given != inputs) {
            let shape = x.dims();
            let message = format!("{op}: takes {inputs} channels, but shape {shape:?} has {given}");
            return Err(Error::Shape(message));
        }
        if let Some(bias) = bias.filter(|bias| bias.dims()[..] != [outputs]) {
            return Err(Error::mismatch(&format!("{op}'s weight and bias"), dims, bias.dims()));
        }
        let traced = x.is_traced() || weight.is_traced() || bias.is_some_and(Var::is_traced);
        let share =
            |operand: &Var| operand.clone().traced_if(traced, "conv", "the weight or the bias");
        let weight = if sides == 1 { share(weight).unsqueeze(2) } else { share(weight) };
        Ok((x.traced_if(traced, "conv", "the input"), laid_out(weight), bias.map(share)))
    }

    /// The cross-correlation that deep learning calls convolution, of signals or images.
    pub(super) fn conv_images(&self, x: Var) -> Result<Var> {
        let Self { window, groups, .. } = *self;
        let (x, weight, bias) = self.operands("conv", x, false)?;
        on_batch("conv", x, self.sides, |x| {
            let [height, width] = slide("conv", &x, &window)?;
            Dims::checked(&[x.dims()[0], weight.dims()[0], height, width])?;
            Ok(Conv { window, groups, image: image_of(&x) }.forward(x, weight, bias))
        })
    }

    /// The gradient of `conv`'s input. Up to `stride` sizes of image give one size of output;
    /// `extra` says how far above the smallest of them the result is.
    pub fn conv_transpose(&self, x: Var, extra: [usize; 2]) -> Result<Var> {
        const OP: &str = "conv_transpose";
        let Self { window, groups, .. } = *self;
        let Window { stride, padding, .. } = window;
        check_window(OP, &window)?;
        if extra[0] >= stride[0] || extra[1] >= stride[1] {
            let message = format!("{OP}: output padding {extra:?} must be below stride {stride:?}");
            return Err(Error::Argument(message));
        }
        let (x, weight, bias) = self.operands(OP, x, true)?;
        on_batch(OP, x, self.sides, |x| {
            let given = image_of(&x);
            let bordered = [0, 1].map(|side| {
                let last = given[side].saturating_sub(1).saturating_mul(stride[side]);
                last.saturating_add(window.span(side) + extra[side])
            });
            Dims::checked(&[x.dims()[0], weight.dims()[1] * groups, bordered[0], bordered[1]])?;
            let image = [0, 1].map(|side| bordered[side].saturating_sub(2 * padding[side]));
            if given.contains(&0) || image.contains(&0) {
                let message =
                    format!("{OP}: an image of {given:?} with padding {padding:?} gives no pixels");
                return Err(Error::Shape(message));
            }
            Ok(with_bias(Conv { window, groups, image }.input_gradient(x, weight), bias))
        })
    }
}
