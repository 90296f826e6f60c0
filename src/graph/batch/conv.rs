//! The batching rules of convolution.

use super::call::{BatchedCall, Batches, run};
use super::stack::{Stack, apart};
use crate::array::Array;
use crate::error::Result;
use crate::kernel::{Op, Window};
use crate::shape::{Dims, Layout};

/// From this many channels to a group, a patch is copied pixel by pixel, and not row by row.
const MANY_CHANNELS: usize = 4;

/// A convolution, or its input's gradient. If the samples share the weights, their images are one
/// longer batch. If not, they are the further groups of `grouped`.
pub fn filter(call: &BatchedCall<'_>, grouped: Op) -> Batches {
    let (images, parameters) = (call.stack(0), || call.stacks().skip(1));
    if parameters().all(|parameter| parameter.is_shared()) {
        return run(call.op, [images.folded()].into_iter().chain(parameters().map(|x| x.first)));
    }
    let operands = [images.side_by_side()].into_iter().chain(parameters().map(Stack::folded));
    let results = run(&grouped, operands)?;
    Ok(results.map(|results| results.into_iter().map(|y| apart(y, call.count)).collect()))
}

/// Each sample's `dy` times the matrix of its patches (im2col), in one batched product.
pub fn weight_gradient(call: &BatchedCall<'_>, window: &Window, groups: usize) -> Result<Array> {
    let (count, dy, x) = (call.count, call.stack(0), call.stack(1));
    let [batch, outputs, height, width] = dy.dims()[..] else {
        unreachable!("an image has rank 4")
    };
    let (inputs, outputs) = (x.dims()[1] / groups, outputs / groups);
    let (pixels, taps) = (batch * height * width, window.taps());
    let dy = dy.all().reshape(Dims::new(&[count, batch, groups, outputs, height * width]));
    let dy = dy.permute(&[0, 2, 3, 1, 4]).reshape(Dims::new(&[count, groups, outputs, pixels]));

    // Samples that share their images share their patches too.
    let x = Stack { count: if x.is_shared() { 1 } else { count }, ..x };
    let copies = x.count;
    let patches = patches(x, window, groups, [height, width])?;
    let matrices = Dims::new(&[copies, groups, pixels, taps * inputs]);
    let product = |patches: Array| {
        Op::Matmul.try_run([dy.into(), patches.broadcast(matrices.with(0, count)).into()])
    };
    if inputs < MANY_CHANNELS {
        let by_row = patches.permute(&[0, 1, 7, 5, 6, 2, 3, 4]).contiguous();
        return product(
            by_row.reshape(matrices.with(2, taps * inputs).with(3, pixels)).transpose(2, 3),
        );
    }
    let by_tap = product(patches.contiguous().reshape(matrices))?;
    Ok(by_tap.reshape(Dims::new(&[count, groups * outputs, taps, inputs])).transpose(2, 3))
}

/// A view of what each window reads: `[samples, groups, batch, positions.., kernel.., inputs]`.
fn patches(x: Stack, window: &Window, groups: usize, positions: [usize; 2]) -> Result<Array> {
    let mut x = x.all();
    for side in (0..2).filter(|&side| window.padding[side] > 0) {
        let (axis, start) = (3 + side, window.padding[side]);
        let size = x.dims()[axis] + 2 * start;
        x = Op::Pad { axis, start, step: 1, size }.try_run([x.into(), 0.into()])?;
    }
    let Layout { dims, strides, offset } = *x.layout();
    let inputs = dims[2] / groups;
    let axes = [
        (dims[0], strides[0]),
        (groups, inputs * strides[2]),
        (dims[1], strides[1]),
        (positions[0], window.stride[0] * strides[3]),
        (positions[1], window.stride[1] * strides[4]),
        (window.kernel[0], window.dilation[0] * strides[3]),
        (window.kernel[1], window.dilation[1] * strides[4]),
        (inputs, strides[2]),
    ];
    let dims = Dims::checked(&axes.map(|(size, _)| size))?;
    Ok(x.view(Layout { dims, strides: Dims::new(&axes.map(|(_, stride)| stride)), offset }))
}
