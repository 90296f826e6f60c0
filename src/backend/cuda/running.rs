//! Kernels that carry a state along each line: linear recurrences, running products and maxima.

use super::gpu::Gpu;
use super::source::Module;
use crate::array::Array;
use crate::element::DType;

pub fn linear_scan(
    gpu: &Gpu,
    decay: &Array,
    x: Option<&Array>,
    axis: usize,
    reverse: bool,
) -> Array {
    let (layout, dtype) = (x.unwrap_or(decay).layout().packed(), decay.dtype());
    let decay = decay.clone().arranged(layout, dtype);
    let x = x.map(|x| x.clone().arranged(layout, dtype));
    let output = gpu.output_as(layout, dtype);
    let (len, width) = (layout.dims[axis], layout.strides[axis]);
    gpu.launch_each(
        (Module::Running(dtype), c"linear_scan"),
        output.count() / len,
        &[&len, &width, &decay, &x, &output, &reverse],
    );
    output
}

pub fn running_arg_max(gpu: &Gpu, x: &Array, axis: usize) -> Array {
    let layout = x.layout().packed();
    let x = x.clone().arranged(layout, x.dtype());
    let output = gpu.output_as(layout, DType::I64);
    let (len, width) = (layout.dims[axis], layout.strides[axis]);
    gpu.launch_each(
        (Module::Running(x.dtype()), c"running_arg_max"),
        output.count() / len,
        &[&len, &width, &x, &output],
    );
    output
}
