//! How each kernel runs on all the samples at once.

use super::call::{Argument, BatchedCall, Batches, run};
use super::stack::{Stack, squeezed, stacked};
use super::{conv, norms};
use crate::array::Array;
use crate::backend::door;
use crate::error::{Error, Result};
use crate::kernel::{Binary, Op, Operand, Outputs, Recurrence, Reduction};
use crate::shape::{Axes, Dims, Layout, MAX_RANK};

/// The lines of the storages of `call`'s results. Where no rule fits, it runs for each sample in turn.
pub fn apply(mut call: BatchedCall<'_>) -> Result<Vec<Stack>> {
    let (op, count, y) = (call.op, call.count, call.outputs[0]);
    let mut along = |axis: usize, moved: &dyn Fn(usize) -> Op| {
        call.along_an_axis(Axes::one(axis), |shift, _| moved(axis + shift))
    };
    let batches = match *op {
        Op::Empty { .. } => return Ok(vec![Stack::empty(&y, count, call.lens[0])?]),
        Op::Random { dims, dtype, distribution, key } => {
            // Elements are drawn by their index, so the first sample gets what it had.
            let dims = Dims::checked(&[count, dims.count()])?;
            let all = door::call(y.place, &Op::Random { dims, dtype, distribution, key }, &mut [])?;
            return Ok(all.into_iter().flat_map(Outputs::into_vec).map(Stack::of).collect());
        }
        Op::Write { region } => return Ok(vec![write(call, &region)]),
        Op::Update { .. } | Op::MixedUpdate { .. } => {
            return Err(Error::Argument("an optimizer cannot step here".into()));
        }
        // It has no operand that could differ, so it is never a sample's own.
        Op::Fill { .. } => None,

        Op::Copy { dtype, .. } => {
            call.along_an_axis(Axes::default(), |_, layout| Op::Copy { layout, dtype })?
        }
        Op::Map { .. } => call.along_an_axis(Axes::default(), |_, _| op.clone())?,
        Op::Reduce { reduction, axes } => call.along_an_axis(axes, |shift, _| {
            let axes = (0..MAX_RANK).filter(|&axis| axes.contains(axis)).map(|axis| axis + shift);
            Op::Reduce { reduction, axes: axes.collect() }
        })?,
        Op::Concat { axis } => along(axis, &|axis| Op::Concat { axis })?,
        Op::Pad { axis, start, step, size } => {
            along(axis, &|axis| Op::Pad { axis, start, step, size })?
        }
        Op::ArgExtreme { axis, largest } => along(axis, &|axis| Op::ArgExtreme { axis, largest })?,
        Op::ArgSort { axis, descending, count } => {
            along(axis, &|axis| Op::ArgSort { axis, descending, count })?
        }
        Op::Scan { axis, decay, reverse } => {
            along(axis, &|axis| Op::Scan { axis, decay, reverse })?
        }
        Op::LinearScan { axis, reverse } => along(axis, &|axis| Op::LinearScan { axis, reverse })?,
        Op::RunningArgMax { axis } => along(axis, &|axis| Op::RunningArgMax { axis })?,
        Op::Gather { axis } => along(axis, &|axis| Op::Gather { axis })?,
        Op::ScatterAdd { axis } => along(axis, &|axis| Op::ScatterAdd { axis })?,
        Op::ScatterMax { axis } => along(axis, &|axis| Op::ScatterMax { axis })?,
        Op::Flip { axis } => along(axis, &|axis| Op::Flip { axis })?,
        // Only a sample that is large enough to be worth a call of its own gets this op.
        Op::MapSum { .. } => None,

        // The rules below need a new axis.
        _ if call.rank() == MAX_RANK => None,
        Op::Matmul => Some(vec![matmul(&call)?]),
        Op::Host(_) => run(op, call.stacks().map(Stack::all))?,
        Op::Softmax { .. } | Op::SoftmaxGradient { .. } => run(op, call.stacks().map(Stack::all))?,
        Op::Triangle { .. } => run(op, call.stacks().map(Stack::all))?,
        Op::RowNorm { .. } => norms::row_norm(&call)?,
        Op::RowNormGradient { epsilon, .. } => norms::row_norm_gradient(&call, epsilon)?,
        Op::BatchNorm { .. } => norms::channel_norm(&call, op)?,
        Op::BatchNormGradient { .. } => norms::channel_norm_gradient(&call, op)?,
        Op::GroupNorm { .. } if call.stacks().skip(1).all(|x| x.is_shared()) => {
            run(op, [call.stack(0).folded(), call.stack(1).first, call.stack(2).first])?
        }
        Op::GroupNorm { groups, epsilon } => {
            norms::channel_norm(&call, &Op::GroupNorm { groups: groups * count, epsilon })?
        }
        Op::GroupNormGradient { groups, epsilon } => {
            let op = Op::GroupNormGradient { groups: groups * count, epsilon };
            norms::channel_norm_gradient(&call, &op)?
        }
        Op::Conv { window, groups } => {
            conv::filter(&call, Op::Conv { window, groups: groups * count })?
        }
        Op::ConvInputGradient { window, groups, image } => {
            conv::filter(&call, Op::ConvInputGradient { window, groups: groups * count, image })?
        }
        Op::ConvWeightGradient { ref window, groups } => {
            Some(vec![conv::weight_gradient(&call, window, groups)?])
        }
        Op::Attention { .. } => attention(&call, 0, false)?,
        Op::AttentionGradient { bias_gradient, .. } => attention(&call, 3, bias_gradient)?,
        Op::CrossEntropy { .. }
        | Op::CrossEntropyGradient { .. }
        | Op::MaxPool { .. }
        | Op::MaxPoolGradient { .. }
        | Op::Resample(_) => call.folded()?,
        Op::Recurrence(ref steps) => recurrence(&call, steps, Op::Recurrence, &[1, 2])?,
        Op::RecurrenceGradient(ref steps) => {
            recurrence(&call, steps, Op::RecurrenceGradient, &[1 + steps.step.states()])?
        }
    };
    batches.map_or_else(|| call.one_by_one(), |batches| call.lines(batches))
}

/// The line of the target's storage, once each sample has written its `region` of that.
fn write(mut call: BatchedCall<'_>, region: &Layout) -> Stack {
    let (count, len, start) = (call.count, call.lens[0], call.outputs[0].layout.offset);
    let (Some(source), Some(Argument::Stack(target))) =
        (call.arguments.pop(), call.arguments.pop())
    else {
        unreachable!("the contract asks for a target and a source")
    };
    let storage = target.with_layout(|layout| Layout { offset: layout.offset - start, ..*layout });
    let mut lines = storage.line_of(len).all();
    lines.make_writable();
    let region = squeezed(&Layout { offset: lines.layout().offset + region.offset, ..*region });
    let rank = region.dims.len() + 1;
    match source {
        Argument::Stack(source) if rank > MAX_RANK => (0..count).for_each(|n| {
            lines.write(Layout { offset: region.offset + n * len, ..region }, source.nth(n))
        }),
        source => {
            let source = source.operand(|source| source.squeezed().all());
            lines.write(stacked(&region, rank, 0, count, len), source);
        }
    }
    Stack::of(lines)
}

/// With one matrix for all the samples, they are more rows or columns of one product.
fn matmul(call: &BatchedCall<'_>) -> Result<Array> {
    let (a, b, bias) = (call.stack(0), call.stack(1), call.stacks().nth(2));
    let dims = call.outputs[0].layout.dims;
    let product = |a: Array, b: Array, bias: Option<&Stack>| {
        let bias = bias.map(|bias| bias.first.clone());
        Op::Matmul.try_run([a, b].into_iter().chain(bias).map(Operand::Owned).collect::<Vec<_>>())
    };
    let shared_bias = bias.as_ref().filter(|bias| bias.is_shared());
    let y = match dims[..] {
        [_, _] if b.is_shared() => product(a.folded(), b.first, shared_bias)?,
        // Each sample's result is transposed afterwards, which only a narrow one repays.
        [rows, columns] if a.is_shared() && columns < rows && shared_bias.is_none() => {
            let b = b.with_layout(|layout| layout.transposed(0, 1));
            let y = product(b.folded(), a.first.transpose(0, 1), None)?;
            y.reshape(Dims::new(&[call.count, columns, rows])).transpose(1, 2)
        }
        _ => product(a.all(), b.all(), shared_bias)?,
    };
    Ok(match bias.filter(|bias| !bias.is_shared()) {
        Some(bias) => {
            let y = y.reshape(dims.inserted(0, call.count));
            y.binary(Binary::Add, bias.along(dims.len() + 1, 0))
        }
        None => y,
    })
}

/// The samples are one longer batch. The operand at `query` is the query, and a float after the value
/// is the bias, which may stand for a sample's whole batch.
fn attention(call: &BatchedCall<'_>, query: usize, bias_gradient: bool) -> Batches {
    let batch = call.stack(0).dims()[0];
    let operand = |(n, x): (usize, Stack)| match n >= query + 3 && x.dtype().is_float() {
        true if x.is_shared() && x.dims()[0] == 1 && !bias_gradient => x.first,
        true => x.with_layout(|bias| bias.broadcast(bias.dims.with(0, batch))).folded(),
        false => x.folded(),
    };
    let mut results = run(call.op, call.stacks().enumerate().map(operand))?;
    if let Some([_, _, _, dbias]) = results.as_deref_mut()
        && call.outputs[3].layout.dims[0] != batch
    {
        let dims = dbias.dims().with(0, batch).inserted(0, call.count);
        *dbias = dbias.clone().reshape(dims).reduce(Reduction::Sum, Axes::one(1));
    }
    Ok(results)
}

/// If the samples share the operands at `weights`, their sequences are one longer batch.
fn recurrence(
    call: &BatchedCall<'_>,
    steps: &Recurrence,
    op: fn(Recurrence) -> Op,
    weights: &[usize],
) -> Batches {
    if !weights.iter().all(|&position| call.stack(position).is_shared()) {
        return Ok(None);
    }
    let lengths = steps.lengths.as_ref().map(|lengths| lengths.repeat(call.count));
    let operand = |(n, x): (usize, Stack)| if weights.contains(&n) { x.first } else { x.folded() };
    run(&op(Recurrence { lengths, ..*steps }), call.stacks().enumerate().map(operand))
}
