//! Runs a template at sizes that it was not fitted to, and compares it with the function. The ops may
//! differ there, as they often do for a size of 1, so it is the results that are compared.

use super::template::{CURE, Node, Template};
use super::trace::{Function, Kind, refusal, run};
use crate::array::{Array, Place};
use crate::autodiff::Var;
use crate::element::{Precision, Scalar};
use crate::error::{Result, catch};
use crate::graph::Summary;
use crate::kernel::{Op, Operand};
use crate::ops::layers::{conv::Filter, norm, pool::Pooling, recurrent, resize::Resize};
use crate::ops::{movement, reduce, slicing};
use crate::shape::Dims;
use std::ops::Bound;

/// Whether the function takes `inputs`. It is an error if the template gives other results for them.
pub fn verify(template: &Template, function: Function<'_>, inputs: Vec<Array>) -> Result<bool> {
    let Ok((expected, _)) = run(function, inputs.clone()) else { return Ok(false) };
    let dims: Vec<_> = inputs.iter().map(|input| *input.dims()).collect();
    let fault = match catch(|| evaluate(template, &inputs)) {
        Ok(found) if agree(&found, &expected)? => return Ok(true),
        Ok(_) => "would give other results".into(),
        Err(error) => format!("would fail ({error})"),
    };
    Err(refusal(format!(
        "the function treats inputs of {dims:?} unlike those of other sizes, so the file {fault}. \
         {CURE}"
    )))
}

fn agree(found: &[Array], expected: &[Array]) -> Result<bool> {
    for (found, expected) in found.iter().zip(expected) {
        let tolerance = match expected.dtype().precision() {
            Precision::Half => 5e-2,
            Precision::Full | Precision::Double => 1e-4,
            Precision::Other => 0.0,
        };
        let (a, b) = (found.to_vec::<f64>()?, expected.to_vec::<f64>()?);
        let scale = b.iter().filter(|x| x.is_finite()).fold(1.0, |scale, x| x.abs().max(scale));
        let is_near = |(a, b): (&f64, &f64)| {
            a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= tolerance * scale
        };
        if found.dims() != expected.dims() || !a.iter().zip(&b).all(is_near) {
            return Ok(false);
        }
    }
    Ok(found.len() == expected.len())
}

#[derive(Clone)]
enum Value {
    Number(Scalar),
    /// A node's results. There are none after their last use.
    Arrays(Vec<Array>),
}

fn evaluate(template: &Template, inputs: &[Array]) -> Result<Vec<Array>> {
    let mut last_use = vec![0; template.nodes.len()];
    for (position, node) in template.nodes.iter().enumerate() {
        node.step.inputs.iter().for_each(|&input| last_use[input] = position);
    }
    template.outputs.iter().for_each(|&output| last_use[output] = usize::MAX);

    let place = inputs.first().map_or(Place::Cpu, Array::place);
    let (mut values, mut dims) = (Vec::<Value>::new(), Vec::<Dims>::new());
    for (position, node) in template.nodes.iter().enumerate() {
        let size_of = |node: usize, axis: usize| dims[node][axis];
        let sizes = node.sizes.iter().map(|size| usize::try_from(size.at(&size_of)));
        let sizes: Vec<usize> = (sizes.collect::<Result<_, _>>())
            .map_err(|_| format!("a size of {} is negative", node.step.describe()))?;
        let numbers: Vec<_> = node.numbers.iter().map(|number| number.at(&size_of)).collect();
        let operands: Vec<_> = node.step.inputs.iter().map(|&input| &values[input]).collect();
        let value = match node.step.kind {
            Kind::Input(n) => Value::Arrays(vec![inputs[n].clone()]),
            Kind::Number => Value::Number(numbers[0]),
            Kind::Kernel(ref op) => {
                let mut operands: Vec<_> = operands.iter().map(|value| value.operand()).collect();
                let declined = || format!("{} is given no elements", node.step.describe());
                Value::Arrays(op.call(&mut operands)?.ok_or_else(declined)?.into_vec())
            }
            Kind::Summary(Summary::Recurrence(ref recurrence)) => {
                let operands = operands.iter().map(|value| value.result(0)).collect();
                let results = recurrent::unroll(recurrence.clone(), operands)?;
                Value::Arrays(results.into_iter().map(Var::into_array).collect())
            }
            _ => Value::Arrays(vec![apply(node, &operands, &sizes, &numbers, place)?.into_array()]),
        };
        dims.push(value.operand().array().map(|array| *array.dims()).unwrap_or_default());
        values.push(value);
        for &input in node.step.inputs.iter().filter(|&&input| last_use[input] == position) {
            values[input] = Value::Arrays(Vec::new());
        }
    }
    Ok(template.outputs.iter().map(|&output| values[output].result(0).into_array()).collect())
}

impl Value {
    fn operand(&self) -> Operand<'_> {
        match self {
            Self::Number(number) => Operand::Scalar(*number),
            Self::Arrays(arrays) => Operand::Borrowed(&arrays[0]),
        }
    }

    fn result(&self, n: usize) -> Var {
        let Self::Arrays(arrays) = self else { unreachable!("the op takes an array") };
        arrays[n].clone().into()
    }

    fn number(&self) -> Scalar {
        let Self::Number(number) = *self else { unreachable!("the op takes a number") };
        number
    }
}

/// The one result of a node that is no plain kernel.
fn apply(
    node: &Node,
    operands: &[&Value],
    sizes: &[usize],
    numbers: &[Scalar],
    place: Place,
) -> Result<Var> {
    let (var, dtype) = (|n: usize| operands[n].result(0), node.step.dtype);
    match node.step.kind {
        Kind::Constant => Ok(node.step.constant.clone().expect("a constant has an array").into()),
        Kind::Ramp => {
            let dims = Dims::checked(sizes)?;
            let element = |position| {
                let index = dims.index_of(position);
                let terms = index.iter().zip(&numbers[1..]);
                terms.fold(numbers[0].to::<f64>(), |sum, (&n, step)| {
                    sum + n as f64 * step.to::<f64>()
                })
            };
            Ok(Array::from_fn(place, &dims, element)?.cast(dtype).into())
        }
        Kind::Fill => {
            Ok(Array::full(place, Dims::checked(sizes)?, dtype, operands[0].number())?.into())
        }
        Kind::Reshape => movement::reshape(var(0), sizes),
        Kind::Broadcast => movement::broadcast(var(0), sizes),
        Kind::Cast => Ok(var(0).cast(dtype)),
        Kind::Permute(order) => Ok(var(0).permute(&order)),
        Kind::Slice { axis, step } => {
            let end = sizes[0] + (sizes[1] * step).saturating_sub(step - 1);
            slicing::slice(var(0), axis, (Bound::Included(sizes[0]), Bound::Excluded(end)), step)
        }
        Kind::Pad { axis } => slicing::pad(var(0), axis, sizes[0], sizes[1], operands[1].number()),
        Kind::ArgSort { axis, descending } => {
            let op = Op::ArgSort { axis, descending, count: sizes[0] };
            Ok(op.try_run([operands[0].operand()])?.into())
        }
        Kind::ConvTranspose { window, groups, extra } => {
            let filter =
                Filter { weight: &var(1), bias: None, window, sides: 2, depth: None, groups };
            filter.conv_transpose(var(0), extra)
        }
        Kind::Summary(Summary::Product(axes)) => reduce::prod(var(0), axes),
        Kind::Summary(Summary::AveragePool(window)) => {
            Pooling::Mean.slide_over_padding(var(0), &window)
        }
        Kind::Summary(Summary::Nearest) => Resize::Nearest.run(var(0), [sizes[0], sizes[1]]),
        Kind::Summary(Summary::Interpolate(curve)) => {
            Resize::Interpolate(curve).run(var(0), [sizes[0], sizes[1]])
        }
        Kind::Summary(Summary::BatchNorm { epsilon }) => {
            norm::batch_norm_by(var(0), &var(1), &var(2), [&var(3), &var(4)], epsilon)
        }
        Kind::Summary(Summary::GroupNorm { groups, epsilon }) => {
            norm::group_norm(var(0), &var(1), &var(2), groups, epsilon)
        }
        Kind::Result(n) => Ok(operands[0].result(n)),
        Kind::Input(_) | Kind::Number | Kind::Kernel(_) | Kind::Summary(Summary::Recurrence(_)) => {
            unreachable!("`evaluate` does these")
        }
    }
}
