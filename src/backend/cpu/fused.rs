//! Brings arrays to the type and layout that the fused kernels take.
//!
//! Those work in `f32`, which also serves the half types. `f64` is left to the composed
//! definitions, and so is the oracle that the kernels are tested against.

use super::channel_norm::{self, Pooling};
use super::{CpuBackend, attention, conv, max_pool, mix, recurrence, row_norm, softmax};
use crate::array::Array;
use crate::element::DType::{self, F32};
use crate::error::{OrPanic, Result};
use crate::kernel::{
    Attention, Fused, History, Mixture, Normalized, Recurrence, RecurrenceGradients, Window,
};
use crate::shape::{Dims, Layout};

/// The type of the result, if the kernels serve `x`.
fn served(x: &Array) -> Option<DType> {
    (x.dtype().working() == F32).then(|| x.dtype())
}

fn rows(x: &Array) -> Array {
    x.clone().contiguous_as(F32)
}

fn image(x: &Array) -> Array {
    x.clone().arranged(Layout::channels_last(*x.dims()), F32)
}

/// Any layout will do whose last axis is contiguous.
fn heads(x: &Array) -> Array {
    if x.dtype() == F32 && x.layout().strides[3] == 1 { x.clone() } else { rows(x) }
}

fn weight_or_ones(x: &Array, weight: Option<&Array>) -> Array {
    weight.map_or_else(|| x.full_like(Dims::new(&x.dims()[x.rank() - 1..]), 1).cast(F32), rows)
}

/// `dy` with `like`'s layout, in a buffer that may be overwritten.
fn overwritable(dy: Array, like: &Array) -> Array {
    let layout = like.layout().packed();
    if dy.is_unique() { dy.arranged(layout, F32) } else { dy.try_copy(layout, F32).or_panic() }
}

fn with_heads<R>(attention: Attention<'_>, kernel: impl FnOnce(Attention<'_>) -> R) -> Option<R> {
    // The kernel takes each row's maximum before it scales.
    served(attention.query).filter(|_| attention.scale > 0.0)?;
    let [query, key, value] = [attention.query, attention.key, attention.value].map(heads);
    Some(kernel(Attention { query: &query, key: &key, value: &value, ..attention }))
}

const OVER_THE_BATCH: Pooling = Pooling { parts: 1, group: 1 };

fn by_group(x: &Array, groups: usize) -> Pooling {
    Pooling { parts: x.dims()[0], group: x.dims()[1] / groups }
}

fn by_channel(
    x: &Array,
    affine: [&Array; 2],
    pooling: Pooling,
    epsilon: f64,
) -> Option<Normalized> {
    let (dtype, affine) = (served(x)?, affine.map(rows));
    let affine = affine.each_ref().map(Array::elements);
    let result = channel_norm::normalize(&image(x), affine, pooling, epsilon as f32);
    Some(Normalized { output: result.output.cast(dtype), ..result })
}

fn by_channel_gradient(
    [x, weight]: [&Array; 2],
    statistics: [&Array; 2],
    pooling: Pooling,
    epsilon: f64,
    dy: Array,
) -> Result<[Array; 3], Array> {
    let Some(dtype) = served(x) else { return Err(dy) };
    let (weight, x) = (rows(weight), image(x));
    let (statistics, dy) = (statistics.map(Array::elements), overwritable(dy, &x));
    let gradients =
        channel_norm::gradient(&x, weight.elements(), statistics, pooling, epsilon as f32, dy);
    Ok(gradients.map(|gradient| gradient.cast(dtype)))
}

/// Contiguous, in a buffer that may be overwritten.
fn owned(mut x: Array) -> Array {
    x.make_writable();
    x
}

impl Fused for CpuBackend {
    fn softmax(&self, x: &Array, log: bool) -> Option<Array> {
        served(x).map(|dtype| softmax::softmax(&rows(x), log).cast(dtype))
    }

    fn softmax_gradient(&self, y: &Array, dy: &Array, log: bool) -> Option<Array> {
        served(y).map(|dtype| softmax::softmax_gradient(&rows(y), &rows(dy), log).cast(dtype))
    }

    fn cross_entropy(
        &self,
        logits: &Array,
        labels: &Array,
        ignore: Option<i64>,
    ) -> Option<Result<(Array, Array)>> {
        served(logits)
            .map(|_| softmax::cross_entropy(&rows(logits), &labels.clone().contiguous(), ignore))
    }

    fn cross_entropy_gradient(
        &self,
        logits: &Array,
        labels: &Array,
        ignore: Option<i64>,
        statistics: &Array,
        dy: &Array,
    ) -> Option<Array> {
        let (dtype, labels) = (served(logits)?, labels.clone().contiguous());
        Some(
            softmax::cross_entropy_gradient(&rows(logits), &labels, ignore, statistics, &rows(dy))
                .cast(dtype),
        )
    }

    fn row_norm(
        &self,
        x: &Array,
        weight: Option<&Array>,
        bias: Option<&Array>,
        epsilon: f64,
        centre: bool,
    ) -> Option<Normalized> {
        let (dtype, weight, bias) = (served(x)?, weight_or_ones(x, weight), bias.map(rows));
        let result = row_norm::row_norm(&rows(x), &weight, bias.as_ref(), epsilon as f32, centre);
        Some(Normalized { output: result.output.cast(dtype), ..result })
    }

    fn row_norm_gradient(
        &self,
        x: &Array,
        weight: Option<&Array>,
        statistics: [&Array; 2],
        epsilon: f64,
        centre: bool,
        dy: Array,
    ) -> Result<[Array; 3], Array> {
        let Some(dtype) = served(x) else { return Err(dy) };
        let (weight, x) = (weight_or_ones(x, weight), rows(x));
        let dy = overwritable(dy, &x);
        let gradients =
            row_norm::row_norm_gradient(&x, &weight, statistics, epsilon as f32, centre, dy);
        Ok(gradients.map(|gradient| gradient.cast(dtype)))
    }

    fn batch_norm(
        &self,
        x: &Array,
        weight: &Array,
        bias: &Array,
        epsilon: f64,
    ) -> Option<Normalized> {
        by_channel(x, [weight, bias], OVER_THE_BATCH, epsilon)
    }

    fn batch_norm_gradient(
        &self,
        x: &Array,
        weight: &Array,
        statistics: [&Array; 2],
        epsilon: f64,
        dy: Array,
    ) -> Result<[Array; 3], Array> {
        by_channel_gradient([x, weight], statistics, OVER_THE_BATCH, epsilon, dy)
    }

    fn group_norm(
        &self,
        x: &Array,
        affine: [&Array; 2],
        groups: usize,
        epsilon: f64,
    ) -> Option<Normalized> {
        // In any other layout a group is a row, and small samples do not repay a task each.
        let large = x.count() / x.dims()[0] >= 16 * x.dims()[1];
        let suits = large && x.layout().steps_like(&Layout::channels_last(*x.dims()));
        suits.then(|| by_channel(x, affine, by_group(x, groups), epsilon))?
    }

    fn group_norm_gradient(
        &self,
        inputs: [&Array; 2],
        statistics: [&Array; 2],
        groups: usize,
        epsilon: f64,
        dy: Array,
    ) -> Result<[Array; 3], Array> {
        by_channel_gradient(inputs, statistics, by_group(inputs[0], groups), epsilon, dy)
    }

    fn attention(&self, problem: Attention<'_>) -> Option<(Array, Array)> {
        let (output, statistics) = with_heads(problem, attention::attention)?;
        Some((output.cast(problem.query.dtype()), statistics))
    }

    fn attention_gradient(
        &self,
        problem: Attention<'_>,
        _output: &Array,
        statistics: &Array,
        dy: &Array,
    ) -> Option<[Array; 3]> {
        let kernel =
            |problem: Attention<'_>| attention::attention_gradient(problem, statistics, &heads(dy));
        Some(with_heads(problem, kernel)?.map(|gradient| gradient.cast(problem.query.dtype())))
    }

    fn conv(
        &self,
        x: &Array,
        weight: &Array,
        bias: Option<&Array>,
        window: &Window,
        groups: usize,
    ) -> Option<Array> {
        let (dtype, bias) = (served(x)?, bias.map(rows));
        Some(conv::conv(&image(x), &rows(weight), bias.as_ref(), window, groups).cast(dtype))
    }

    fn conv_input_gradient(
        &self,
        dy: &Array,
        weight: &Array,
        size: [usize; 2],
        window: &Window,
        groups: usize,
    ) -> Option<Array> {
        served(dy).map(|dtype| {
            conv::conv_input_gradient(&image(dy), &rows(weight), size, window, groups).cast(dtype)
        })
    }

    fn conv_weight_gradient(
        &self,
        x: &Array,
        dy: &Array,
        window: &Window,
        groups: usize,
    ) -> Option<Array> {
        served(x).map(|dtype| {
            conv::conv_weight_gradient(&image(x), &image(dy), window, groups).cast(dtype)
        })
    }

    fn max_pool(&self, x: &Array, window: &Window) -> Option<(Array, Array)> {
        // Tap numbers must be exact as floats.
        let dtype = served(x).filter(|_| window.taps() <= 1 << f32::MANTISSA_DIGITS)?;
        let (y, winners) = max_pool::max_pool(&image(x), window);
        Some((y.cast(dtype), winners))
    }

    fn max_pool_gradient(
        &self,
        dy: &Array,
        winners: &Array,
        size: [usize; 2],
        window: &Window,
    ) -> Option<Array> {
        served(dy)
            .map(|dtype| max_pool::max_pool_gradient(&image(dy), winners, size, window).cast(dtype))
    }

    fn mix(&self, x: &Array, mixture: &Mixture) -> Option<Array> {
        served(x).map(|dtype| mix::mix(&image(x), mixture).cast(dtype))
    }

    fn recurrence(&self, steps: &Recurrence, inputs: &[&Array]) -> Option<(Vec<Array>, History)> {
        let &[projected, weight, bias, ref state @ ..] = inputs else { return None };
        // A few rows do not repay packing the weight.
        served(projected).filter(|_| projected.dims()[0] * projected.dims()[1] > 4)?;
        let state = state.iter().map(|&part| owned(part.clone())).collect();
        Some(recurrence::recurrence(steps, [&rows(projected), weight, &rows(bias)], state))
    }

    fn recurrence_gradient(
        &self,
        steps: &Recurrence,
        weight: &Array,
        history: &History,
        mut dys: Vec<Array>,
    ) -> Option<RecurrenceGradients> {
        let (dy, state) = (dys.remove(0).contiguous(), dys.into_iter().map(owned).collect());
        Some(recurrence::recurrence_gradient(steps, weight, history, &dy, state))
    }
}
