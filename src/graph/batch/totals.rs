//! The sum of a result over the samples, without each sample's term.
//!
//! The gradient of a weight that the function captured is such a sum. With these rules it costs what
//! it does in a batched model, and not a copy of the weight for each sample.

use super::Join;
use super::call::{BatchedCall, run};
use super::stack::{Stack, squeezed};
use crate::array::Array;
use crate::error::Result;
use crate::graph::recorded::{Action, Graph, Node, Source};
use crate::kernel::{Binary, Formula, Op, Reduction};
use crate::shape::MAX_RANK;

/// What [`sum`] needs of each input of `node`, if it has a rule for that.
pub fn summands(graph: &Graph, node: &Node) -> Option<Vec<Join>> {
    let Action::Kernel(op) = &node.action else { return None };
    let region = |source: &Source| match *source {
        Source::Value(value) => Some(&graph.values[value]),
        Source::Scalar(_) => None,
    };
    let varies =
        |source| region(source).is_some_and(|x| graph.storages[x.buffer].constant.is_none());
    let is_float = |source| region(source).is_some_and(|x| x.dtype.is_float());
    let y = &graph.values[*node.outputs.first()?];
    let (inputs, rank) = (&node.inputs[..], y.layout.dims.len());
    let (sum, each) = (Join::Sum, Join::Stack);
    match *op {
        _ if !y.dtype.is_float()
            || y.count() == 0
            || squeezed(&y.layout).dims.len() == MAX_RANK =>
        {
            None
        }
        // The sum passes through an op that is linear in all its operands together,
        Op::Copy { .. }
        | Op::Concat { .. }
        | Op::Reduce { reduction: Reduction::Sum, .. }
        | Op::Map { formula: Formula::Binary(Binary::Add), .. } => {
            inputs.iter().all(is_float).then(|| vec![sum; inputs.len()])
        }
        // or in the only one that varies.
        Op::Map { formula: Formula::Binary(Binary::Mul), .. } => match inputs {
            [a, b] if is_float(a) && varies(a) && !varies(b) => Some(vec![sum, each]),
            [a, b] if is_float(b) && varies(b) && !varies(a) => Some(vec![each, sum]),
            _ => None,
        },
        // These sum over an axis already, and the samples make it longer.
        _ if rank == MAX_RANK => None,
        Op::Matmul if inputs.len() == 2 => Some(vec![each; 2]),
        Op::ConvWeightGradient { .. } => Some(vec![each; 2]),
        Op::ScatterAdd { .. } => Some(vec![sum, each, each]),
        _ => None,
    }
}

/// The line of the result's storage, summed over the samples. Each operand is as [`summands`] asked.
pub fn sum(mut call: BatchedCall<'_>) -> Result<Array> {
    let joined = |position: usize, axis: usize| {
        let stack = call.stack(position).with_layout(|layout| layout.transposed(0, axis));
        stack.folded().transpose(0, axis)
    };
    let results = match *call.op {
        Op::Matmul => {
            let last = call.rank() - 1;
            run(call.op, [joined(0, last), joined(1, last - 1)])?
        }
        Op::ConvWeightGradient { .. } => call.folded()?,
        Op::ScatterAdd { axis } => {
            run(call.op, [call.stack(0).first, joined(1, axis), joined(2, axis)])?
        }
        _ => {
            let operands = std::mem::take(&mut call.arguments).into_iter();
            let operands: Vec<_> = operands.map(|x| x.operand(|total| total.first)).collect();
            Some(vec![call.op.try_run(operands)?])
        }
    };
    match results {
        Some(mut results) => {
            Ok(Stack::laid_out(results.remove(0), 1, &call.outputs[0].layout)?.line().first)
        }
        None => Ok(call.one_by_one()?.remove(0).total()),
    }
}
