//! Convolution in all three directions, by cuDNN, on channels-last images and weights.

use super::dnn::{Algorithm, ConvProblem, Direction, is_unsupported};
use super::gpu::Gpu;
use super::library::{Status, with_scales};
use crate::array::Array;
use crate::element::DType;
use crate::error::OrPanic;
use crate::kernel::Window;
use crate::shape::{Dims, Layout};
use cudarc::cudnn::sys;
use std::ffi::c_void;

/// `x` with its channels innermost.
pub fn arranged(x: &Array) -> Array {
    x.clone().arranged(Layout::channels_last(*x.dims()), x.dtype())
}

/// The array of `dims` that `direction` names, from the other two in their order. `None` if cuDNN
/// cannot do it: it counts in 32 bits, for one thing.
pub fn convolve(
    gpu: &Gpu,
    direction: Direction,
    given: [&Array; 2],
    dims: [usize; 4],
    window: &Window,
    groups: usize,
) -> Option<Array> {
    let dtype = given[0].dtype();
    let dims = Dims::new(&dims);
    let [first, second] = given.map(|x| *x.dims());
    let all @ [input, weight, output] = match direction {
        Direction::Input => [dims, first, second],
        Direction::Weight => [first, dims, second],
        Direction::Output => [first, second, dims],
    };
    let Window { padding, stride, dilation, .. } = *window;
    let mut numbers = all.iter().map(Dims::count).chain(padding).chain(stride).chain(dilation);
    if numbers.any(|number| i32::try_from(number).is_err()) {
        return None;
    }
    let [input, weight, output] =
        [input, weight, output].map(|dims| std::array::from_fn(|axis| dims[axis] as i32));
    let [padding, stride, dilation] =
        [padding, stride, dilation].map(|pair| pair.map(|n| n as i32));
    let mut state = gpu.enter().or_panic();
    let problem = ConvProblem {
        direction,
        input,
        weight,
        output,
        padding,
        stride,
        dilation,
        groups: groups as i32,
        dtype,
        tf32: state.tf32,
    };
    let handle = state.dnn.handle.0;
    let plan = state.dnn.plan(problem).or_panic()?;
    drop(state);

    let [a, b] = given.map(|x| x.clone().aligned(Layout::channels_last(*x.dims())));
    let result = gpu.output_as(Layout::channels_last(dims), dtype);
    let size = plan.workspace;
    let scratch = gpu.output(&[size], DType::U8);
    let mut state = gpu.enter().or_panic();
    state.launches.library_calls += 1;
    let [a, b, to, scratch] = [&a, &b, &result, &scratch].map(|x| state.address(x) as *mut c_void);
    let (x, w, y, conv) = plan.descriptors.pointers();
    // SAFETY: the descriptors describe these arrays, and the scratch memory has the size asked for.
    let status = with_scales(dtype, |one, zero| unsafe {
        match plan.algorithm {
            Algorithm::Input(how) => sys::cudnnConvolutionBackwardData(
                handle, one, w, a, y, b, conv, how, scratch, size, zero, x, to,
            ),
            Algorithm::Weight(how) => sys::cudnnConvolutionBackwardFilter(
                handle, one, x, a, y, b, conv, how, scratch, size, zero, w, to,
            ),
            Algorithm::Output(how) => sys::cudnnConvolutionForward(
                handle, one, x, a, w, b, conv, how, scratch, size, zero, y, to,
            ),
        }
    });
    (!is_unsupported(status)).then(|| status.check("convolve").map(|()| result).or_panic())
}
