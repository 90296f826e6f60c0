//! Normalisation of rows, of groups of channels, and of each channel over a batch.

use crate::array::Array;
use crate::autodiff::{Record, Save, Var, share_tape};
use crate::error::{Error, OrPanic, Result};
use crate::graph::{Summary, hooks};
use crate::kernel::{Op, lend};
use crate::ops::{
    checks::{check_groups, same_device},
    reduce::terms,
};
use crate::shape::{Axes, Dims};

/// Checks `epsilon`, and that each parameter has one number per position of `axis`.
fn check<'a>(
    op: &str,
    x: &Var,
    axis: usize,
    parameters: impl IntoIterator<Item = &'a Var>,
    epsilon: f64,
) -> Result<()> {
    if !(0.0..f64::INFINITY).contains(&epsilon) {
        return Err(Error::Argument(format!("{op}: eps must be 0 or more, not {epsilon}")));
    }
    let dims = x.dims();
    for parameter in parameters {
        same_device(op, x, parameter)?;
        let width = parameter.dims().count();
        if dims.get(axis) != Some(&width) {
            let message = format!("{op}: axis {axis} of shape {dims:?} must have size {width}");
            return Err(Error::Shape(message));
        }
    }
    Ok(())
}

/// The mean, from the distances to the first number. That of a constant is exact, where the rounding
/// of a plain sum would pass for a deviation.
fn mean_about_first(x: Var, axes: Axes) -> Var {
    if x.dims().count() == 0 {
        return x.mean(axes);
    }
    let along = (0..x.rank()).filter(|&axis| axes.contains(axis));
    let first = along.fold(x.detach(), |first, axis| first.slice(axis, 0, 1, 1));
    (x - first.clone()).mean(axes) + first
}

/// `[(x - mean) / √(variance + epsilon), mean, variance]` over `axes`, in the working type.
fn standardize(x: Var, axes: Axes, epsilon: f64, centre: bool) -> [Var; 3] {
    let x = x.widen();
    let mean = if centre { mean_about_first(x.clone(), axes) } else { x.scalar_like(0) };
    let centred = if centre { x - mean.clone() } else { x };
    let variance = centred.clone().square().mean(axes);
    [centred * (variance.clone() + epsilon).rsqrt(), mean, variance]
}

/// A `[channels]` parameter in the working type, shaped to meet axis 1 of `x`.
fn per_channel(parameter: Var, x: &Dims) -> Var {
    parameter.widen().reshape(x.reduced(Axes::all(x.len())).with(1, x[1]))
}

/// Every axis but the channels.
fn off_channel(x: &Dims) -> Axes {
    (0..x.len()).filter(|&axis| axis != 1).collect()
}

/// `inputs` is `x`, then the weight if there is one, then the bias if there is one.
fn composed_row_norm(inputs: &[Var], epsilon: f64, centre: bool) -> Var {
    let (x, traced) = (&inputs[0], inputs.iter().any(Var::is_traced));
    let name = if centre { "layer_norm" } else { "rms_norm" };
    let input = |n: usize| {
        inputs[n]
            .clone()
            .traced_if(traced, name, ["the input", "the weight", "the bias"][n])
            .widen()
    };
    let [y, ..] = standardize(input(0), Axes::one(x.rank() - 1), epsilon, centre);
    let y = match inputs.len() {
        1 => y,
        2 => y * input(1),
        _ => y.mul_add(input(1), input(2)),
    };
    y.cast(x.dtype())
}

/// Layer norm along the last axis if `centre`, and RMS norm if not. `affine` is nothing, a weight,
/// or a weight and a bias.
pub fn row_norm(x: Var, affine: &[&Var], epsilon: f64, centre: bool) -> Result<Var> {
    let name = if centre { "layer_norm" } else { "rms_norm" };
    let Some(last) = x.rank().checked_sub(1) else {
        return Err(Error::Shape(format!("{name}: shape [] has no last axis")));
    };
    check(name, &x, last, affine.iter().copied(), epsilon)?;
    let inputs = [&x].into_iter().chain(affine.iter().copied());
    let operands = lend(inputs.clone().map(Var::array));
    let Some([output, mean, variance]) = Op::RowNorm { epsilon, centre }.fused(operands) else {
        return Ok(composed_row_norm(&inputs.cloned().collect::<Vec<_>>(), epsilon, centre));
    };
    Ok(Record::of_all(name, inputs, Save::Inputs).finish(output, move |cx, dy| {
        let weight = (cx.inputs() > 1).then(|| cx.array(1));
        let saved = [cx.array(0), &mean, &variance].into_iter().chain(weight);
        let kernel = |dy| Op::RowNormGradient { epsilon, centre }.gradients(dy, saved);
        cx.fused_or(dy, kernel, |inputs| composed_row_norm(inputs, epsilon, centre))
    }))
}

/// Normalises each of `groups` runs of channels in each sample of `[batch, channels, ..]`.
pub fn group_norm(x: Var, weight: &Var, bias: &Var, groups: usize, epsilon: f64) -> Result<Var> {
    check("group_norm", &x, 1, [weight, bias], epsilon)?;
    check_groups("group_norm", x.dims()[1], groups)?;
    let operands = [&x, weight, bias].map(Var::array);
    let summarize = hooks::summarize(Summary::GroupNorm { groups, epsilon }, &operands);
    fused_group_norm(x, [weight, bias], groups, epsilon).inspect(|y| summarize(&[y.array()]))
}

fn fused_group_norm(x: Var, [weight, bias]: [&Var; 2], groups: usize, epsilon: f64) -> Result<Var> {
    let operands = [&x, weight, bias].map(|var| var.array().into());
    let Some([output, mean, variance]) = Op::GroupNorm { groups, epsilon }.fused(operands) else {
        return composed_group_norm(&[x, weight.clone(), bias.clone()], groups, epsilon);
    };
    Ok(Record::of("group_norm", [&x, weight, bias], Save::Inputs).finish(output, move |cx, dy| {
        let saved = [cx.array(0), &mean, &variance, cx.array(1)];
        let kernel = |dy| Op::GroupNormGradient { groups, epsilon }.gradients(dy, saved);
        cx.fused_or(dy, kernel, |inputs| composed_group_norm(inputs, groups, epsilon).or_panic())
    }))
}

/// Each group of each sample is one row.
fn composed_group_norm(inputs: &[Var], groups: usize, epsilon: f64) -> Result<Var> {
    let [x, weight, bias] = share_tape("group_norm", [0, 1, 2].map(|n| inputs[n].clone()));
    let (dims, dtype) = (*x.dims(), x.dtype());
    let rows = Dims::new(&[dims[0], groups, dims[1..].iter().product::<usize>() / groups]);
    let y = row_norm(x.widen().reshape(rows), &[], epsilon, true)?.reshape(dims);
    Ok(y.mul_add(per_channel(weight, &dims), per_channel(bias, &dims)).cast(dtype))
}

/// Normalises each channel of each sample over the last `sides` axes. The batch axis may be missing.
pub fn instance_norm(x: Var, sides: usize, epsilon: f64) -> Result<Var> {
    check("instance_norm", &x, 0, [], epsilon)?;
    let dims = *x.dims();
    let (leading, pixels) = dims.split_at(dims.len().saturating_sub(sides));
    let pixels = pixels.iter().product();
    if !(1..=2).contains(&leading.len()) || pixels == 1 {
        return Err(Error::Shape(format!(
            "instance_norm: expected a batch axis or none, the channels, and {sides} axes with more \
             than 1 element, not shape {dims:?}"
        )));
    }
    let rows: Dims = leading.iter().copied().chain([pixels]).collect();
    // The kernel of group norm takes a channels-last batch as it lies.
    if let &[_, channels @ (2..)] = leading
        && x.array().layout().strides[1] == 1
        && !hooks::is_exporting()
    {
        let [ones, zeros] = [1, 0].map(|value| x.full_like(Dims::new(&[channels]), value));
        return group_norm(x, &ones, &zeros, channels, epsilon);
    }
    Ok(row_norm(x.reshape(rows), &[], epsilon, true)?.reshape(dims))
}

/// What one batch says of each channel, in the working type.
pub struct BatchStatistics {
    pub mean: Array,
    /// The mean squared distance from `mean`.
    pub variance: Array,
    /// How many values each channel had.
    pub count: usize,
}

/// The output, the mean and the variance.
fn composed_batch_norm(inputs: &[Var], epsilon: f64) -> [Var; 3] {
    let [x, weight, bias] = share_tape("batch_norm", [0, 1, 2].map(|n| inputs[n].clone()));
    let (dims, dtype) = (*x.dims(), x.dtype());
    let [y, mean, variance] = standardize(x, off_channel(&dims), epsilon, true);
    [y.mul_add(per_channel(weight, &dims), per_channel(bias, &dims)).cast(dtype), mean, variance]
}

/// Normalises each channel of `[batch, channels, ..]` by the batch's own statistics.
pub fn batch_norm(
    x: Var,
    weight: &Var,
    bias: &Var,
    epsilon: f64,
) -> Result<(Var, BatchStatistics)> {
    check("batch_norm", &x, 1, [weight, bias], epsilon)?;
    let dims = *x.dims();
    let count = terms(&dims, off_channel(&dims));
    if count == 1 {
        let message = format!("batch_norm: shape {dims:?} has 1 value a channel; training needs 2");
        return Err(Error::Shape(message));
    }
    let operands = [&x, weight, bias].map(|var| var.array().into());
    let Some([output, mean, variance]) = Op::BatchNorm { epsilon }.fused(operands) else {
        let [y, mean, variance] = composed_batch_norm(&[x, weight.clone(), bias.clone()], epsilon);
        let [mean, variance] = [mean, variance].map(|s| s.into_array().reshape(*weight.dims()));
        return Ok((y, BatchStatistics { mean, variance, count }));
    };
    let statistics = BatchStatistics { mean: mean.clone(), variance: variance.clone(), count };
    let record = Record::of("batch_norm", [&x, weight, bias], Save::Inputs);
    let y = record.finish(output, move |cx, dy| {
        let saved = [cx.array(0), &mean, &variance, cx.array(1)];
        let kernel = |dy| Op::BatchNormGradient { epsilon }.gradients(dy, saved);
        cx.fused_or(dy, kernel, |inputs| {
            let [y, ..] = composed_batch_norm(inputs, epsilon);
            y
        })
    });
    Ok((y, statistics))
}

/// The same by given `[mean, variance]`, which are constants in the working type. It is one pass
/// over `x`, and keeps its memory order.
pub fn batch_norm_by(
    x: Var,
    weight: &Var,
    bias: &Var,
    [mean, variance]: [&Var; 2],
    epsilon: f64,
) -> Result<Var> {
    check("batch_norm", &x, 1, [weight, bias, mean, variance], epsilon)?;
    let [x, weight, bias] = share_tape("batch_norm", [x, weight.clone(), bias.clone()]);
    let (dims, dtype) = (*x.dims(), x.dtype());
    let operands = [&x, &weight, &bias, mean, variance].map(Var::array);
    let summarize = hooks::summarize(Summary::BatchNorm { epsilon }, &operands);
    let scale = weight.widen() * (variance.detach() + epsilon).rsqrt();
    let shift = bias.widen() - mean.detach() * scale.clone();
    let y = x.widen().mul_add(per_channel(scale, &dims), per_channel(shift, &dims)).cast(dtype);
    summarize(&[y.array()]);
    Ok(y)
}
