//! Kernels that carry a state along each line: running sums, linear recurrences, running products
//! and maxima. All are one parallel scan.

use super::gpu::Gpu;
use super::launch::{Argument, THREADS};
use super::source::{Module, RUN};
use crate::array::Array;
use crate::element::DType;
use std::ffi::CStr;

/// Lines are cut into bands until there are about this many blocks.
const ENOUGH_BLOCKS: usize = 512;
/// The 8-byte words in the largest of the kernels' states.
const STATE_WORDS: usize = 3;

/// Runs the scan `name` along `axis` of arrays that are packed like `like`, and have its type.
fn launch(
    gpu: &Gpu,
    name: &'static CStr,
    like: &Array,
    (axis, reverse): (usize, bool),
    arguments: &[&dyn Argument],
) {
    let len = like.dims()[axis];
    let count = like.count() / len;
    let inner = like.layout().packed().strides[axis];
    // Lines that lie side by side go to neighbouring threads. The other threads share the steps.
    let side_by_side = inner.next_power_of_two().min(32);
    let sharers = len.div_ceil(RUN).next_power_of_two().min(THREADS / side_by_side);
    let width = (THREADS / sharers).min(count.next_power_of_two());
    let threads = (width * sharers).max(32);
    let strips = count.div_ceil(width);
    let height =
        len.div_ceil(ENOUGH_BLOCKS.div_ceil(strips)).next_multiple_of(threads / width * RUN);
    let bands = len.div_ceil(height);

    let totals = (bands > 1).then(|| gpu.output(&[count, bands, STATE_WORDS], DType::I64));
    let sizes = [count, len, inner, usize::from(reverse), width, height, bands];
    let launch = |is_last: bool| {
        let arguments = [&[&sizes as &dyn Argument, &totals, &is_last], arguments].concat();
        gpu.launch((Module::Running(like.dtype()), name), [strips * bands, threads], &arguments);
    };
    if bands > 1 {
        launch(false);
    }
    launch(true);
}

fn packed(x: &Array) -> Array {
    x.clone().arranged(x.layout().packed(), x.dtype())
}

pub fn scan(gpu: &Gpu, x: &Array, axis: usize, decay: f64, reverse: bool) -> Array {
    let output = gpu.output_as(x.layout().packed(), x.dtype());
    // `arange` counts ones like this, for `flip` and the causal mask. That needs no scan.
    if x.layout().strides[..] == [0] && !x.dtype().is_float() && !reverse {
        gpu.launch_each((Module::Running(x.dtype()), c"multiples"), x.count(), &[x, &output]);
    } else if decay == 1.0 {
        launch(gpu, c"running_sum", &output, (axis, reverse), &[&packed(x), &output]);
    } else {
        let arguments: [&dyn Argument; 4] = [&None::<Array>, &decay, &packed(x), &output];
        launch(gpu, c"linear_scan", &output, (axis, reverse), &arguments);
    }
    output
}

pub fn linear_scan(
    gpu: &Gpu,
    decay: &Array,
    x: Option<&Array>,
    axis: usize,
    reverse: bool,
) -> Array {
    let (layout, dtype) = (x.unwrap_or(decay).layout().packed(), decay.dtype());
    let decay = decay.clone().arranged(layout, dtype);
    let output = gpu.output_as(layout, dtype);
    let along = (axis, reverse);
    match x.map(packed) {
        Some(x) => launch(gpu, c"linear_scan", &output, along, &[&decay, &1.0, &x, &output]),
        None => launch(gpu, c"running_product", &output, along, &[&decay, &output]),
    }
    output
}

pub fn running_arg_max(gpu: &Gpu, x: &Array, axis: usize) -> Array {
    let x = packed(x);
    let output = gpu.output_as(x.layout().packed(), DType::I64);
    launch(gpu, c"running_arg_max", &x, (axis, false), &[&x, &output]);
    output
}
