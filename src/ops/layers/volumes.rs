//! Convolutions and pools of volumes, composed from those of images.
//!
//! A volume is a stack of *planes* along its depth. The vertical side of a `depth` window is what
//! slides along that.

use super::conv::Filter;
use super::windows::check_window;
use crate::autodiff::{Var, share_tape};
use crate::error::{Error, Result};
use crate::kernel::Window;
use crate::ops::checks::same_device;
use crate::shape::{Axes, Dims};

/// Applies `op`, which takes `[batch, channels, depth, height, width]`, to volumes with or without
/// a batch axis.
fn on_volumes(name: &str, x: Var, op: impl FnOnce(Var) -> Result<Var>) -> Result<Var> {
    match x.rank() {
        5 => op(x),
        4 => Ok(op(x.unsqueeze(0))?.squeeze(Axes::one(0))),
        _ => Err(Error::Shape(format!(
            "{name}: expected [channels, depth, height, width], with or without a batch axis, not \
             shape {:?}",
            x.dims()
        ))),
    }
}

fn sizes(x: &Var) -> [usize; 5] {
    x.dims()[..].try_into().expect("a batch of volumes has five axes")
}

/// `[batch, depth, pixels, channels]`, in that order in memory too, as the kernels for images want.
fn pixels(x: Var) -> Var {
    let [batch, channels, depth, height, width] = sizes(&x);
    x.permute(&[0, 2, 3, 4, 1])
        .reshape(Dims::new(&[batch, depth, height * width * channels]))
        .reshape(Dims::new(&[batch, depth, height * width, channels]))
}

/// The planes of `pixels`, as one batch of images.
fn planes(pixels: Var, [height, width]: [usize; 2]) -> Var {
    let dims = pixels.dims();
    let dims = Dims::new(&[dims[0] * dims[1], height, width, dims[3]]);
    pixels.reshape(dims).permute(&[0, 3, 1, 2])
}

/// The volumes whose `planes` these are.
fn stacked(planes: Var, batch: usize, depth: usize) -> Var {
    let dims = planes.dims().with(0, depth).inserted(0, batch);
    planes.reshape(dims).transpose(1, 2)
}

impl Filter<'_> {
    /// The convolution of signals, of images or, if there is a `depth`, of volumes.
    pub fn conv(&self, x: Var) -> Result<Var> {
        match &self.depth {
            Some(depth) => conv(x, self, depth),
            None => self.conv_images(x),
        }
    }
}

/// `filter` has the window of a plane, and a weight whose kernel has three axes.
fn conv(x: Var, filter: &Filter<'_>, depth: &Window) -> Result<Var> {
    check_window("conv", depth)?;
    same_device("conv", &x, filter.weight)?;
    let (weight, taps) = (filter.weight.clone(), depth.kernel[0]);
    let [rows, columns] = filter.window.kernel;
    let (dims, kernel) = (*weight.dims(), [taps, rows, columns]);
    if dims.get(2..) != Some(&kernel) {
        let message = format!("conv: a weight of shape {dims:?} has no kernel of {kernel:?}");
        return Err(Error::Shape(message));
    }
    let inputs = dims[1].saturating_mul(filter.groups);
    if let Some(&given) = x.dims().iter().rev().nth(3).filter(|&&given| given != inputs) {
        let shape = x.dims();
        let message = format!("conv: takes {inputs} channels, but shape {shape:?} has {given}");
        return Err(Error::Shape(message));
    }
    let operands: Vec<Var> = [x, weight].into_iter().chain(filter.bias.cloned()).collect();
    let operands = share_tape("conv", operands);
    let (weight, bias) = (operands[1].clone(), operands.get(2).cloned());

    on_volumes("conv", operands[0].clone(), |x| {
        let (dtype, [batch, _, size, height, width]) = (x.dtype(), sizes(&x));
        let (span, padding) = (depth.span(0), depth.padding[0]);
        let padded = size.saturating_add(2 * padding);
        if span > padded {
            return Err(Error::Shape(format!(
                "conv: a kernel that spans {span} is larger than its depth of {size} with padding {padding}"
            )));
        }
        Dims::checked(&[batch, padded, taps, height, width, inputs])?;
        let positions = depth.output(0, size);
        let x = if padding > 0 { pixels(x).pad(1, padding, 1, padded, 0.0) } else { pixels(x) };
        let read_by = |tap| x.clone().slice(1, tap * depth.dilation[0], positions, depth.stride[0]);
        let conv = |pixels: Var, weight: Var, bias: Option<Var>| {
            let filter = Filter { weight: &weight, bias: bias.as_ref(), ..*filter };
            filter.conv_images(planes(pixels, [height, width]))
        };
        let y = if filter.groups == 1 {
            // The planes that the taps read are further channels of one image.
            let dims = Dims::new(&[dims[0], taps * inputs, rows, columns]);
            let weight = weight.transpose(1, 2).reshape(dims);
            conv(Var::concat((0..taps).map(read_by).collect(), 3), weight, bias)?
        } else {
            // Further channels would cost a depthwise layer its own kernel, so the taps are summed.
            let term = |tap, bias| {
                let weight = weight.clone().slice(2, tap, 1, 1).squeeze(Axes::one(2));
                conv(read_by(tap).widen(), weight.widen(), bias)
            };
            let first = term(0, bias.map(Var::widen))?;
            (1..taps).try_fold(first, |sum, tap| term(tap, None).map(|y| sum + y))?.cast(dtype)
        };
        Ok(stacked(y, batch, positions))
    })
}

/// Pools each plane with the window `plane`, and then the planes with `depth`. So the first of equal
/// elements wins, as in one window of three sides. `pool` takes a batch of images.
pub fn pool(
    name: &str,
    x: Var,
    [depth, plane]: [&Window; 2],
    pool: &dyn Fn(Var, &Window) -> Result<Var>,
) -> Result<Var> {
    on_volumes(name, x, |x| {
        let (dtype, [batch, channels, size, height, width]) = (x.dtype(), sizes(&x));
        let y = pool(planes(pixels(x.widen()), [height, width]), plane)?;
        let (height, width) = (y.dims()[2], y.dims()[3]);
        // Each element of a plane is a channel of an image that is one pixel wide.
        let columns = Dims::new(&[batch, size, 1, height * width * channels]);
        let y = pool(y.permute(&[0, 2, 3, 1]).reshape(columns).permute(&[0, 3, 1, 2]), depth)?;
        let dims = Dims::new(&[batch, y.dims()[2], height, width, channels]);
        Ok(y.permute(&[0, 2, 3, 1]).reshape(dims).permute(&[0, 4, 1, 2, 3]).cast(dtype))
    })
}
