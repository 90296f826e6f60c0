//! The batching rules of the norms.

use super::call::{BatchedCall, Batches, run};
use super::stack::{Stack, apart};
use crate::array::Array;
use crate::kernel::{Binary, Formula, Op, Reduction, Unary};
use crate::shape::{Axes, Dims};

/// The samples are more rows. A weight or a bias that they do not share is applied afterwards.
pub fn row_norm(call: &BatchedCall<'_>) -> Batches {
    let (x, affine) = (call.stack(0).all(), || call.stacks().skip(1));
    if affine().all(|parameter| parameter.is_shared()) {
        return run(call.op, [x].into_iter().chain(affine().map(|parameter| parameter.first)));
    }
    let (rank, dtype) = (x.rank(), x.dtype());
    let Some(mut results) = run(call.op, [x.cast(dtype.working())])? else { return Ok(None) };
    let mut operands = vec![results.remove(0).into()];
    operands.extend(affine().map(|parameter| parameter.along(rank, 0).into()));
    let formula = if operands.len() == 3 { Formula::MulAdd } else { Formula::Binary(Binary::Mul) };
    results.insert(0, Array::map(formula, &mut operands, dtype, dtype));
    Ok(Some(results))
}

/// The kernel gives the input's gradient. It would sum the parameters' over all the samples, so those
/// are composed.
pub fn row_norm_gradient(call: &BatchedCall<'_>, epsilon: f64) -> Batches {
    let (dims, dtype) = (call.stack(1).dims(), call.stack(1).dtype());
    let (width, rows) = (dims[dims.len() - 1], call.stack(2).dims()[0]);
    let matrices = Dims::new(&[call.count, rows, width]);
    let [dy, x] = [0, 1].map(|n| call.stack(n).all().reshape(matrices).cast(dtype.working()));
    let [mean, variance] = [2, 3].map(|n| call.stack(n).folded());
    let scaled = match call.stacks().nth(4) {
        Some(weight) => dy.clone().binary(Binary::Mul, weight.along(3, 0)),
        None => dy.clone(),
    };
    let Some(mut results) = run(call.op, [scaled, x.clone(), mean.clone(), variance.clone()])?
    else {
        return Ok(None);
    };
    let [mean, variance] = [mean, variance].map(|each| each.reshape(matrices.with(2, 1)));
    let mut spread = [variance.binary(Binary::Add, epsilon).into()];
    let scale = Array::map(Formula::Unary(Unary::Rsqrt), &mut spread, dtype, dtype.working());
    let standardized = x.binary(Binary::Sub, mean).binary(Binary::Mul, scale);
    let over_rows = |terms: &Array| terms.reduce(Reduction::Sum, Axes::one(1));
    let dweight = over_rows(&standardized.binary(Binary::Mul, &dy));
    let gradients = [results.swap_remove(0), dweight, over_rows(&dy)];
    Ok(Some(gradients.map(|gradient| gradient.cast(dtype)).into()))
}

/// The `[batch, channels]` that a batch norm's or a group norm's statistic has for one sample.
fn table(statistic: &Dims, channels: usize) -> Dims {
    Dims::new(&[statistic.count() / channels, channels])
}

/// For batch norm and group norm, the samples are more channels of `op`.
pub fn channel_norm(call: &BatchedCall<'_>, op: &Op) -> Batches {
    let (count, channels) = (call.count, call.stack(0).dims()[1]);
    let operands = [call.stack(0).side_by_side(), call.stack(1).folded(), call.stack(2).folded()];
    Ok(run(op, operands)?.map(|mut results| {
        let y = results.remove(0);
        let statistics = results.into_iter().map(|statistic| {
            let dims = table(statistic.dims(), count * channels);
            statistic.reshape(dims)
        });
        [y].into_iter().chain(statistics).map(|result| apart(result, count)).collect()
    }))
}

pub fn channel_norm_gradient(call: &BatchedCall<'_>, op: &Op) -> Batches {
    let (count, channels) = (call.count, call.stack(0).dims()[1]);
    let statistic = |n: usize| {
        let dims = table(&call.stack(n).dims(), channels).inserted(0, count);
        let all = Stack::of(call.stack(n).all().reshape(dims)).side_by_side();
        all.reshape(Dims::new(&[dims.count()]))
    };
    let [dy, x] = [0, 1].map(|n| call.stack(n).side_by_side());
    let results = run(op, [dy, x, statistic(2), statistic(3), call.stack(4).folded()])?;
    Ok(results.map(|mut results| {
        results[0] = apart(results[0].clone(), count);
        results
    }))
}
