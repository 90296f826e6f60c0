//! Kernels along one axis: arg-extremes, sorts, gather and scatter.

use super::gpu::Gpu;
use super::launch::THREADS;
use super::source::Module;
use crate::array::Array;
use crate::element::DType;
use crate::error::Result;
use crate::shape::{Axes, Dims, Layout, Walk};

/// The most positions that one block sorts. Each further doubling is a launch.
const RUN: usize = 1024;

/// `x` as contiguous lines along `axis`, their number, and their length.
fn lines_of(x: &Array, axis: usize) -> (Array, usize, usize) {
    let lines = x.clone().arranged(Layout::lines(*x.dims(), axis), x.dtype());
    (lines, x.dims().without(Axes::one(axis)).count(), x.dims()[axis])
}

pub fn arg_extreme(gpu: &Gpu, x: &Array, axis: usize, largest: bool) -> Array {
    let (x, lines, len) = lines_of(x, axis);
    let output = gpu.output(&x.dims().with(axis, 1), DType::I64);
    gpu.launch_rows(
        (Module::Lines(x.dtype()), c"arg_extreme"),
        [lines, len],
        &[&x, &output, &largest],
    );
    output
}

pub fn arg_sort(gpu: &Gpu, x: &Array, axis: usize, descending: bool) -> Array {
    let (x, lines, len) = lines_of(x, axis);
    let positions = || gpu.output_as(Layout::lines(*x.dims(), axis), DType::I64);
    let module = Module::Lines(x.dtype());
    let mut order = positions();
    let mut run = len.next_power_of_two().min(RUN);
    let threads = run.max(THREADS);
    let grid = [(lines * len.next_multiple_of(run)).div_ceil(threads), threads];
    gpu.launch((module, c"sort_runs"), grid, &[&lines, &len, &run, &x, &order, &descending]);
    while run < len {
        let merged = positions();
        gpu.launch_each(
            (module, c"merge_runs"),
            x.count(),
            &[&len, &run, &x, &order, &merged, &descending],
        );
        (order, run) = (merged, 2 * run);
    }
    order
}

/// Where each line of `x` along `axis` starts, under `dims`.
fn starts(x: &Array, dims: Dims, axis: usize) -> Layout {
    Layout { dims, strides: x.layout().strides.with(axis, 0), offset: 0 }
}

pub fn gather(gpu: &Gpu, x: &Array, index: &Array, axis: usize) -> Result<Array> {
    let dims = *index.dims();
    let output = gpu.try_empty(Layout::contiguous(dims), x.dtype())?;
    let walk = Walk::new([output.layout(), index.layout(), &starts(x, dims, axis)]);
    let line = [x.dims()[axis], x.layout().strides[axis]];
    let kernel = (Module::Index(x.dtype()), c"gather");
    gpu.launch_each(kernel, dims.count(), &[&walk, &output, index, x, &line, &gpu.fault]);
    Ok(output)
}

/// Adds up the elements that meet, or keeps the `largest`.
pub fn scatter(
    gpu: &Gpu,
    mut target: Array,
    index: &Array,
    source: &Array,
    axis: usize,
    largest: bool,
) -> Array {
    let Layout { dims, strides, .. } = *index.layout();
    target.make_writable();
    // An embedding's index repeats across the width, and is sorted only once.
    let repeated: Axes = (0..dims.len()).filter(|&n| n != axis && strides[n] == 0).collect();
    let distinct =
        index.clone().with_layout(|layout| Layout { dims: dims.reduced(repeated), ..*layout });
    let order = arg_sort(gpu, &distinct, axis, false).with_layout(|layout| layout.broadcast(dims));

    let along = (0..dims.len()).map(|n| usize::from(n == axis)).collect();
    let arrays = [&target, source, index, &order];
    let [a, b, c, d] = arrays.map(|array| starts(array, dims, axis));
    let position = Layout { dims, strides: along, offset: 0 };
    let walk = Walk::new([&Layout::contiguous(dims), &position, &a, &b, &c, &d]);
    let [a, b, c, d] = arrays.map(|array| array.layout().strides[axis]);
    let sizes = [dims[axis], target.dims()[axis]];
    gpu.launch_each(
        (Module::Index(target.dtype()), c"scatter"),
        dims.count(),
        &[&walk, &target, &a, source, &b, index, &c, &order, &d, &sizes, &gpu.fault, &largest],
    );
    target
}
