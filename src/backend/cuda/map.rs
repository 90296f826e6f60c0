//! Pointwise formulas, casts and strided copies, which are all one kernel.

use super::gpu::Gpu;
use super::launch::{Argument, Words};
use super::source::{Map, Module};
use crate::array::Array;
use crate::element::{DType, Scalar};
use crate::kernel::{Formula, Input, MAX_OPERANDS, Operand};
use crate::shape::{Layout, Walk};
use std::array::from_fn;

/// The neighbours that a thread moves in one instruction, where they are aligned for that.
pub const WIDTH: usize = 4;

/// A number as a kernel takes it, in the kind of its `working` type.
pub fn word_of(value: Scalar, working: DType) -> u64 {
    if working.is_float() { value.to::<f64>().to_bits() } else { value.to::<i64>() as u64 }
}

/// The type that a number is cast from, to fill an array.
pub fn working_type_of(value: Scalar) -> DType {
    match value {
        Scalar::Float(_) => DType::F64,
        Scalar::Int(_) => DType::I64,
    }
}

/// An operand as the kernel takes it: an address, a number of the working type's kind, or 0.
struct Slot<'a> {
    input: Option<Input<'a>>,
    working: DType,
}

impl Argument for Slot<'_> {
    fn pack(&self, words: &mut Words<'_>) {
        match self.input {
            Some(Input::Array(array)) => array.pack(words),
            Some(Input::Scalar(value)) => word_of(value, self.working).pack(words),
            None => words.list.push(0),
        }
    }
}

fn run(
    gpu: &Gpu,
    formula: Option<Formula>,
    operands: &[Operand<'_>],
    working: DType,
    output: &Array,
) {
    let arrays: [_; MAX_OPERANDS] = from_fn(|n| operands.get(n).and_then(Operand::array));
    let number = Layout::contiguous(Default::default());
    let layouts: [_; 1 + MAX_OPERANDS] = from_fn(|n| match n.checked_sub(1) {
        None => *output.layout(),
        Some(n) => arrays[n].map_or(&number, Array::layout).broadcast(*output.dims()),
    });
    let mut walk = Walk::new(layouts.each_ref());
    let packs = |k: usize| {
        let outer = walk.strides[1..].iter().map(|steps| steps[k]);
        let aligned = outer.chain([layouts[k].offset]).all(|n| n % WIDTH == 0);
        walk.steps()[k] == 0 || (walk.steps()[k] == 1 && aligned)
    };
    let wide = walk.sizes[0] % WIDTH == 0 && (0..layouts.len()).all(packs);
    let width = if wide { WIDTH } else { 1 };
    walk.sizes[0] /= width;
    walk.strides[0] = walk.steps().map(|step| step * width);

    let inputs = arrays.map(|array| array.map(Array::dtype));
    let module = Module::Map(Map { formula, working, output: output.dtype(), inputs, width });
    let operands: [_; MAX_OPERANDS] =
        from_fn(|n| Slot { input: operands.get(n).map(Operand::read), working });
    gpu.launch_each((module, c"map"), output.count() / width, &[&walk, output, &operands]);
}

/// Casts `source` into the elements of `target`.
pub fn write(gpu: &Gpu, target: &Array, source: &Operand<'_>) {
    let working = match source.read() {
        Input::Array(array) => array.dtype().working(),
        Input::Scalar(value) => working_type_of(value),
    };
    run(gpu, None, std::slice::from_ref(source), working, target);
}

pub fn map(
    gpu: &Gpu,
    formula: Formula,
    operands: &[Operand<'_>],
    working: DType,
    layout: Layout,
    dtype: DType,
) -> Array {
    let fits = |x: &&Array| x.dtype() == dtype && x.layout().steps_like(&layout);
    let reused = operands.iter().filter_map(Operand::spent).find(fits).cloned();
    let output = reused.unwrap_or_else(|| gpu.output_as(layout, dtype));
    run(gpu, Some(formula), operands, working, &output);
    output
}
