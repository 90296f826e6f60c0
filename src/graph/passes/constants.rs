//! Works out once what depends on no input.
//!
//! An array whose elements are all the same is never stored for a pointwise op, which gets the number.
//! Every backward pass starts with such arrays.

use crate::array::Array;
use crate::element::{Scalar, with_element};
use crate::error::Result;
use crate::graph::program::{Program, Task};
use crate::graph::recorded::Action;
use crate::kernel::{Argument, Op, Operand, Region};
use crate::shape::{Dims, Layout};

pub fn fold(program: &mut Program) -> Result<()> {
    // For each storage whose elements are all the same, one of them.
    let mut uniform: Vec<Option<Array>> = vec![None; program.storages.len()];
    for mut task in std::mem::take(&mut program.tasks) {
        if let Some(element) = uniform_result(&task, &uniform)? {
            let Region { buffer, layout, dtype, .. } = task.outputs[0];
            task.action = Action::Kernel(Op::Fill { dims: layout.dims, dtype });
            task.inputs = vec![Argument::Scalar(number(&element)?)];
            uniform[buffer] = Some(element);
        } else if let Some(Op::Map { .. }) = task.op() {
            for input in &mut task.inputs {
                if let Some(element) = input.region().and_then(|x| uniform[x.buffer].as_ref()) {
                    *input = Argument::Scalar(number(element)?);
                }
            }
        }
        match constant_result(program, &task)? {
            Some(array) => program.storages[task.outputs[0].buffer].constant = Some(array),
            None => program.tasks.push(task),
        }
    }
    Ok(())
}

fn number(element: &Array) -> Result<Scalar> {
    with_element!(element.dtype(), E => element.item::<E>().map(Into::into))
}

/// The result of a pointwise task on one element, if all its elements are alike.
fn uniform_result(task: &Task, uniform: &[Option<Array>]) -> Result<Option<Array>> {
    let dims = Dims::default();
    let op = match task.op() {
        Some(&Op::Fill { dtype, .. }) => Op::Fill { dims, dtype },
        Some(&Op::Copy { dtype, .. }) => Op::Copy { layout: Layout::contiguous(dims), dtype },
        Some(op @ Op::Map { .. }) => op.clone(),
        _ => return Ok(None),
    };
    evaluate(&op, task, |region| uniform[region.buffer].clone())
}

/// The result of a small task whose inputs are all constants.
fn constant_result(program: &Program, task: &Task) -> Result<Option<Array>> {
    let (Some(op), [y]) = (task.op(), &task.outputs[..]) else { return Ok(None) };
    if matches!(op, Op::Random { .. } | Op::Empty { .. }) || op.is_target(0) || !program.is_small(y)
    {
        return Ok(None);
    }
    let result = evaluate(op, task, |region| {
        let start = program.storages[region.buffer].constant.clone()?;
        let offset = start.layout().offset + region.layout.offset;
        Some(start.view(Layout { offset, ..region.layout }))
    })?;
    Ok(result.filter(|array| array.layout().steps_like(&y.layout)))
}

/// `op` on the task's inputs, if `known` has an array for each.
fn evaluate(
    op: &Op,
    task: &Task,
    known: impl Fn(&Region) -> Option<Array>,
) -> Result<Option<Array>> {
    let operand = |input: &Argument| match input {
        Argument::Region(region) => known(region).map(Operand::Owned),
        Argument::Scalar(value) => Some(Operand::Scalar(*value)),
    };
    let Some(mut operands) = task.inputs.iter().map(operand).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let outputs = crate::backend::door::call(task.outputs[0].place, op, &mut operands)?;
    Ok(outputs.and_then(|outputs| outputs.into_vec().pop()))
}
