//! Pointwise formulas, casts and strided copies, which are all one kernel.

use super::gpu::Gpu;
use super::launch::{Argument, Words};
use super::source::{Map, Module};
use crate::array::Array;
use crate::element::{DType, Scalar};
use crate::kernel::{Formula, MAX_OPERANDS, Operand};
use crate::shape::{Layout, Walk};
use std::array::from_fn;

/// The neighbours that a thread moves in one instruction, where they are aligned for that.
const WIDTH: usize = 4;

/// An operand, or none, and whether the working type is a float.
struct Input<'a>(Option<&'a Operand>, bool);

impl Argument for Input<'_> {
    fn pack(&self, words: &mut Words<'_>) {
        match *self {
            Self(Some(Operand::Array(array)), _) => array.pack(words),
            Self(Some(Operand::Scalar(value)), true) => value.to::<f64>().pack(words),
            Self(Some(Operand::Scalar(value)), false) => value.to::<i64>().pack(words),
            Self(None, _) => words.list.push(0),
        }
    }
}

fn run(gpu: &Gpu, formula: Option<Formula>, operands: &[Operand], working: DType, output: &Array) {
    let arrays: [_; MAX_OPERANDS] = from_fn(|n| match operands.get(n) {
        Some(Operand::Array(array)) => Some(array),
        _ => None,
    });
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
    let operands: [_; MAX_OPERANDS] = from_fn(|n| Input(operands.get(n), working.is_float()));
    gpu.launch_each((module, c"map"), output.count() / width, &[&walk, output, &operands]);
}

/// Casts `source` into the elements of `target`.
pub fn write(gpu: &Gpu, target: &Array, source: &Operand) {
    assert!(target.count() == 0 || !target.layout().repeats());
    let working = match source {
        Operand::Array(array) => array.dtype().working(),
        Operand::Scalar(Scalar::Float(_)) => DType::F64,
        Operand::Scalar(Scalar::Int(_)) => DType::I64,
    };
    run(gpu, None, std::slice::from_ref(source), working, target);
}

pub fn map(
    gpu: &Gpu,
    formula: Formula,
    operands: &[Operand],
    working: DType,
    layout: Layout,
    dtype: DType,
) -> Array {
    let spent = |x: &Array| x.is_unique() && x.dtype() == dtype && x.layout().steps_like(&layout);
    let reused = operands.iter().find_map(|operand| match operand {
        Operand::Array(array) if spent(array) => Some(array.clone()),
        _ => None,
    });
    let output = reused.unwrap_or_else(|| gpu.output_as(layout, dtype));
    run(gpu, Some(formula), operands, working, &output);
    output
}
