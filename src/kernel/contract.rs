//! What each [`Op`] asks of its operands. The kernels use raw pointers, and rely on all of it.

use super::formula::{Binary, Formula};
use super::host::HostOp;
use super::op::{Op, Reduction};
use super::operand::Operand;
use super::recurrence::Recurrence;
use super::resampling::Resampling;
use super::update::{Rule, Update};
use super::window::Window;
use crate::array::{Array, Place};
use crate::element::DType;
use crate::error::{Error, Result};
use crate::shape::{Axes, Dims, Layout, MAX_RANK};

/// A value, or the rule that the call breaks.
type Verdict<T = ()> = Result<T, &'static str>;

impl Op {
    /// Refuses operands of the wrong number, type, rank, size or device.
    #[inline]
    pub fn check(&self, place: Place, operands: &[Operand<'_>]) -> Result<()> {
        let elsewhere = operands.iter().filter_map(Operand::array).any(|x| x.place() != place);
        let verdict =
            if elsewhere { Err("one is on another device") } else { self.judge(operands) };
        verdict.map_err(|rule| self.refusal(operands, rule))
    }

    /// The error for a call that breaks `rule`. The front ends check users' input first, so this
    /// shows a fault in the library.
    #[cold]
    pub fn refusal(&self, operands: &[Operand<'_>], rule: &str) -> Error {
        Error::Argument(format!("the kernel {self:?} refuses the operands {operands:?}: {rule}"))
    }

    fn judge(&self, operands: &[Operand<'_>]) -> Verdict {
        match *self {
            Op::Empty { ref layout, .. } => {
                exactly::<0>(operands).and(countable(&layout.dims))?;
                require(layout.offset == 0 && layout.is_packed(), "the layout is not packed")
            }
            Op::Fill { dims, .. } => {
                require(matches!(operands, [Operand::Scalar(_)]), "it takes one number")?;
                countable(&dims)
            }
            Op::Random { dims, .. } => exactly::<0>(operands).and(countable(&dims)),
            Op::Copy { ref layout, .. } => {
                let [x] = exactly(operands)?;
                require(*x.dims() == layout.dims, SIZES)?;
                require(layout.offset == 0 && layout.is_packed(), "the layout is not packed")
            }
            Op::Write { ref region } => write(region, operands),
            Op::Concat { axis } => concat(axis, operands),
            Op::Pad { axis, start, step, size } => pad(axis, [start, step, size], operands),
            Op::Map { formula, working, .. } => map(formula, working, operands),
            Op::Reduce { reduction, axes } => {
                let [x] = exactly(operands)?;
                require(!(x.rank()..MAX_RANK).any(|axis| axes.contains(axis)), AXIS)?;
                let has_terms = || (0..x.rank()).all(|n| !axes.contains(n) || x.dims()[n] > 0);
                require(reduction == Reduction::Sum || has_terms(), NOTHING)
            }
            Op::ArgExtreme { axis, .. } => require(line(axis, operands)? > 0, NOTHING),
            Op::ArgSort { axis, count, .. } => require(count <= line(axis, operands)?, SIZES),
            Op::Scan { axis, decay, .. } => {
                let [x] = exactly(operands)?;
                require(x.dtype().is_float() || decay == 1.0, "integers do not decay")?;
                require(axis < x.rank(), AXIS)
            }
            Op::LinearScan { axis, .. } | Op::RunningArgMax { axis } => {
                let terms = usize::from(matches!(self, Op::LinearScan { .. }));
                let ([first], x) = leading(operands, 0..=terms)?;
                require(first.dtype() == first.dtype().working(), TYPE)?;
                require(x.is_empty() || first.dtype().is_float(), TYPE)?;
                require(axis < first.rank(), AXIS).and(all_have(x, first.dims(), first.dtype()))
            }
            Op::Gather { axis } => exactly(operands).and_then(|[x, at]| indexes(at, x, axis)),
            Op::ScatterAdd { axis } | Op::ScatterMax { axis } => {
                let [x, index, source] = exactly(operands)?;
                indexes(index, x, axis).and(has(source, index.dims(), x.dtype()))
            }
            Op::Matmul => matmul(operands),
            Op::Update { rule, ref coefficients } => update(rule, coefficients.len(), operands),
            Op::Host(ref host) => items(host, operands),

            Op::Flip { axis } => line(axis, operands).map(drop),
            Op::Triangle { .. } => line(1, operands).map(drop),
            Op::MapSum { formula } => {
                let first = operands.first().and_then(Operand::array).ok_or(NUMBER)?;
                map(formula, floats(first, 0)?.working(), operands)
            }
            Op::Softmax { .. } => exactly(operands).and_then(|[x]| floats(x, 1).map(drop)),
            Op::SoftmaxGradient { .. } => {
                let [dy, y] = exactly(operands)?;
                has(dy, y.dims(), floats(y, 1)?)
            }
            Op::CrossEntropy { .. } => {
                exactly(operands).and_then(|[logits, labels]| labelled(logits, labels).map(drop))
            }
            Op::CrossEntropyGradient { .. } => {
                let [dy, logits, labels, statistics] = exactly(operands)?;
                let rows = labelled(logits, labels)?;
                let working = logits.dtype().working();
                has(dy, &[rows], working).and(has(statistics, &[rows, 2], working))
            }
            Op::RowNorm { .. } | Op::BatchNorm { .. } | Op::GroupNorm { .. } => {
                let optional = if matches!(self, Op::RowNorm { .. }) { 2 } else { 0 };
                let ([x], affine) = leading(operands, 2 - optional..=2)?;
                self.norm(x, affine).map(drop)
            }
            Op::RowNormGradient { .. }
            | Op::BatchNormGradient { .. }
            | Op::GroupNormGradient { .. } => {
                let optional = usize::from(matches!(self, Op::RowNormGradient { .. }));
                let ([dy, x, mean, variance], weight) = leading(operands, 1 - optional..=1)?;
                let count = self.norm(x, weight)?;
                has(dy, x.dims(), x.dtype())?;
                has(mean, &[count], x.dtype().working())?;
                has(variance, &[count], x.dtype().working())
            }
            Op::Attention { dropout, .. } => attention(operands, dropout, false).map(drop),
            Op::AttentionGradient { dropout, bias_gradient, .. } => {
                let ([dy, y, _], forward) = leading(operands, 3..=6)?;
                let (dims, dtype) = attention(forward, dropout, bias_gradient)?;
                has(dy, &dims, dtype).and(has(y, &dims, dtype))
            }
            Op::Conv { ref window, groups } => {
                let ([x, weight], bias) = leading(operands, 0..=1)?;
                let [_, outputs, ..] = conv(sizes(x)?, sizes(weight)?, window, groups)?;
                require(weight.dtype() == floats(x, 4)?, TYPE)?;
                all_have(bias, &[outputs], x.dtype())
            }
            Op::ConvInputGradient { ref window, groups, image: [height, width] } => {
                let [dy, weight] = exactly(operands)?;
                let ([batch, ..], kernels) = (sizes::<4>(dy)?, sizes::<4>(weight)?);
                let x = [batch, kernels[1].saturating_mul(groups), height, width];
                has(dy, &conv(x, kernels, window, groups)?, floats(weight, 4)?)
            }
            Op::ConvWeightGradient { ref window, groups } => {
                let [dy, x] = exactly(operands)?;
                let ([_, outputs, ..], images) = (sizes::<4>(dy)?, sizes::<4>(x)?);
                let [height, width] = window.kernel;
                let kernels = [outputs, images[1] / groups.max(1), height, width];
                has(dy, &conv(images, kernels, window, groups)?, floats(x, 4)?)
            }
            Op::MaxPool { ref window } => {
                let [x] = exactly(operands)?;
                floats(x, 4).and(slide(sizes(x)?, window)).map(drop)
            }
            Op::MaxPoolGradient { ref window, image: [height, width] } => {
                let [dy, winners] = exactly(operands)?;
                let [batch, channels, ..] = sizes::<4>(dy)?;
                require(height > 0 && width > 0, SIZES)?;
                let dims = slide([batch, channels, height, width], window)?;
                has(dy, &dims, floats(dy, 4)?).and(has(winners, &dims, winners.dtype()))
            }
            Op::Resample(ref resampling) => resample(resampling, operands),
            Op::Recurrence(ref recurrence) => {
                let parts = recurrence.step.states();
                let ([projected, weight, bias], state) = leading(operands, parts..=parts)?;
                let [batch, _, hidden] = steps(recurrence, projected, weight)?;
                has(bias, &weight.dims()[..1], weight.dtype())?;
                all_have(state, &[batch, hidden], weight.dtype())
            }
            Op::RecurrenceGradient(ref recurrence) => {
                let parts = recurrence.step.states();
                let ([dy], rest) = leading(operands, parts + 4..=parts + 4)?;
                let [weight, previous, gates, notes] = exactly(&rest[parts..])?;
                let dims @ [batch, _, hidden] = steps(recurrence, gates, weight)?;
                [dy, previous, notes].iter().try_for_each(|x| has(x, &dims, weight.dtype()))?;
                all_have(&rest[..parts], &[batch, hidden], weight.dtype())
            }
            Op::MixedUpdate { rule, ref coefficients } => {
                mixed_update(rule, coefficients.len(), operands)
            }
        }
    }

    /// Checks a norm's input and parameters, and gives the length of each statistic.
    fn norm(&self, x: &Array, parameters: &[Operand<'_>]) -> Verdict<usize> {
        let dims = x.dims();
        let (width, count) = match *self {
            Op::RowNorm { .. } | Op::RowNormGradient { .. } => {
                let (&len, rows) = dims.split_last().ok_or(RANK)?;
                (len, rows.iter().product())
            }
            Op::GroupNorm { groups, .. } | Op::GroupNormGradient { groups, .. } => {
                let &[batch, channels, ..] = &dims[..] else { return Err(RANK) };
                require(groups > 0 && channels % groups == 0, GROUPS)?;
                (channels, batch * channels)
            }
            _ => dims.get(1).map(|&channels| (channels, channels)).ok_or(RANK)?,
        };
        all_have(parameters, &[width], floats(x, 1)?).map(|()| count)
    }
}

const NUMBER: &str = "it takes another number of arrays";
const TYPE: &str = "one has the wrong element type";
const RANK: &str = "one has the wrong rank";
const SIZES: &str = "their sizes do not fit";
const AXIS: &str = "an axis is out of range";
const GROUPS: &str = "the channels do not divide into the groups";
const NOTHING: &str = "there is no extreme of nothing";

#[inline]
fn require(holds: bool, rule: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(rule) }
}

/// The first `N` operands, and the others, of which there must be `more`. All are arrays.
#[inline]
fn leading<'a, 'b, const N: usize>(
    operands: &'a [Operand<'b>],
    more: std::ops::RangeInclusive<usize>,
) -> Verdict<([&'a Array; N], &'a [Operand<'b>])> {
    let rest = operands.get(N..).filter(|rest| more.contains(&rest.len())).ok_or(NUMBER)?;
    require(operands.iter().all(|operand| operand.array().is_some()), NUMBER)?;
    Ok((super::operand::arrays(operands), rest))
}

#[inline]
fn exactly<'a, const N: usize>(operands: &'a [Operand<'_>]) -> Verdict<[&'a Array; N]> {
    leading(operands, 0..=0).map(|(arrays, _)| arrays)
}

#[inline]
fn has(x: &Array, dims: &[usize], dtype: DType) -> Verdict {
    require(x.dtype() == dtype, TYPE).and(require(x.dims().iter().eq(dims), SIZES))
}

fn all_have(operands: &[Operand<'_>], dims: &[usize], dtype: DType) -> Verdict {
    operands.iter().try_for_each(|operand| has(operand.array().ok_or(NUMBER)?, dims, dtype))
}

/// The type of a float array with at least `rank` axes.
#[inline]
fn floats(x: &Array, rank: usize) -> Verdict<DType> {
    require(x.dtype().is_float(), TYPE).and(require(x.rank() >= rank, RANK)).map(|()| x.dtype())
}

/// The dims of an array of rank `N`.
fn sizes<const N: usize>(x: &Array) -> Verdict<[usize; N]> {
    x.dims()[..].try_into().map_err(|_| RANK)
}

fn countable(dims: &[usize]) -> Verdict {
    require(Dims::checked(dims).is_ok(), "the number of results overflows")
}

/// The size of `axis` in the only operand.
fn line(axis: usize, operands: &[Operand<'_>]) -> Verdict<usize> {
    exactly(operands).and_then(|[x]| x.dims().get(axis).copied().ok_or(AXIS))
}

/// Whether both have `axis`, and the same sizes off it.
fn agree_off(axis: usize, a: &Array, b: &Array) -> Verdict {
    require(axis < a.rank(), AXIS).and(require(a.rank() == b.rank(), RANK))?;
    require(a.dims().without(Axes::one(axis)) == b.dims().without(Axes::one(axis)), SIZES)
}

fn indexes(index: &Array, x: &Array, axis: usize) -> Verdict {
    require(index.dtype() == DType::I64, TYPE).and(agree_off(axis, x, index))
}

#[inline]
fn writable<'a>(operand: &'a Operand<'_>) -> Verdict<&'a Array> {
    match operand {
        Operand::Target(target) if target.is_unique() => Ok(target),
        _ => Err("what is written must be its buffer's sole owner"),
    }
}

fn write(region: &Layout, operands: &[Operand<'_>]) -> Verdict {
    let [target, source] = operands else { return Err(NUMBER) };
    let target = writable(target)?;
    require(source.array().is_none_or(|source| *source.dims() == region.dims), SIZES)?;
    let inside = region.offset >= target.layout().offset && target.has_room_for(region);
    require(region.dims.contains(&0) || inside, "the region leaves the buffer")?;
    require(!region.overlaps_itself(), "the region has an element twice")
}

fn concat(axis: usize, operands: &[Operand<'_>]) -> Verdict {
    let ([first], _) = leading(operands, 0..=usize::MAX)?;
    let mut total = 0usize;
    for part in operands.iter().filter_map(Operand::array) {
        require(part.dtype() == first.dtype(), TYPE).and(agree_off(axis, first, part))?;
        total = total.saturating_add(part.dims()[axis]);
    }
    countable(&first.dims().with(axis, total))
}

fn pad(axis: usize, [start, step, size]: [usize; 3], operands: &[Operand<'_>]) -> Verdict {
    let [x, Operand::Scalar(_)] = operands else { return Err("it takes an array and a number") };
    let dims = x.array().ok_or(NUMBER)?.dims();
    let len = *dims.get(axis).ok_or(AXIS)?;
    let last = len.saturating_sub(1).saturating_mul(step).saturating_add(start);
    require(len == 0 || step > 0 && last < size, SIZES)?;
    countable(&dims.with(axis, size))
}

#[inline]
fn map(formula: Formula, working: DType, operands: &[Operand<'_>]) -> Verdict {
    let takes_integers = || match formula {
        Formula::Binary(op) => !matches!(op, Binary::Fmod | Binary::Pow),
        _ => formula == Formula::Select,
    };
    require(working == working.working() && (working.is_float() || takes_integers()), TYPE)?;
    require(operands.len() == formula.arity(), NUMBER)?;
    let mut all = operands.iter().filter_map(Operand::array).map(Array::dims);
    let first = all.next().ok_or(NUMBER)?;
    if all.clone().all(|dims| dims == first) {
        return Ok(());
    }
    countable(&all.try_fold(*first, |whole, dims| whole.broadcast(dims)).ok_or(SIZES)?)
}

#[inline]
fn matmul(operands: &[Operand<'_>]) -> Verdict {
    let ([a, b], bias) = leading(operands, 0..=1)?;
    require(b.dtype() == floats(a, 2)?, TYPE).and(require(a.rank() == b.rank(), RANK))?;
    let batch = a.rank() - 2;
    let columns = b.dims()[batch + 1];
    require(a.dims()[..batch].iter().eq(&b.dims()[..batch]), SIZES)?;
    require(a.dims()[batch + 1] == b.dims()[batch], SIZES)?;
    all_have(bias, &[columns], a.dtype()).and(countable(&a.dims().with(batch + 1, columns)))
}

fn update(rule: Rule, tensors: usize, operands: &[Operand<'_>]) -> Verdict {
    require(operands.len() == tensors * rule.operands(), NUMBER)?;
    for tensor in operands.chunks_exact(rule.operands()) {
        let weight = writable(&tensor[0])?;
        require(floats(weight, 0)? == weight.dtype().working(), TYPE)?;
        for (n, operand) in tensor.iter().enumerate() {
            let x = if n < 2 { operand.array().ok_or(NUMBER)? } else { writable(operand)? };
            has(x, weight.dims(), weight.dtype())?;
            require(x.layout().is_contiguous(), "one is not contiguous")?;
        }
    }
    Ok(())
}

fn mixed_update(rule: Rule, tensors: usize, operands: &[Operand<'_>]) -> Verdict {
    require(operands.len() == tensors * (rule.operands() + 1), NUMBER)?;
    for tensor in operands.chunks_exact(rule.operands() + 1) {
        let [master, gradient, state @ .., weight] = tensor else { return Err(NUMBER) };
        let (gradient, weight) = (gradient.array().ok_or(NUMBER)?, writable(weight)?);
        require(matches!(weight.dtype(), DType::F16 | DType::BF16), TYPE)?;
        has(gradient, weight.dims(), weight.dtype())?;
        let mut lie_right = Update::reads_in_place(gradient.layout());
        for operand in state.iter().chain([master]) {
            let x = writable(operand)?;
            has(x, weight.dims(), DType::F32)?;
            lie_right &= x.layout().is_contiguous();
        }
        require(lie_right && weight.layout().is_contiguous(), "one is not contiguous")?;
    }
    Ok(())
}

fn items(host: &HostOp, operands: &[Operand<'_>]) -> Verdict {
    let others = host.operands.len().saturating_sub(1);
    let ([first], _) = leading(operands, others..=others)?;
    require(floats(first, 0)? == first.dtype().working(), TYPE)?;
    let batch = host.batch(first.dims()).ok_or(SIZES)?;
    let whole = |item: &Dims| [&batch[..], &item[..]].concat();
    let mut given = operands.iter().filter_map(Operand::array).zip(&host.operands);
    given.try_for_each(|(x, item)| has(x, &whole(item), first.dtype()))?;
    host.results.iter().try_for_each(|item| countable(&whole(item)))
}

/// The number of rows.
fn labelled(logits: &Array, labels: &Array) -> Verdict<usize> {
    let [rows, _] = sizes(logits)?;
    floats(logits, 2).and(has(labels, &[rows], DType::I64)).map(|()| rows)
}

/// The dims and the type of the output.
fn attention(
    operands: &[Operand<'_>],
    dropout: f64,
    needs_bias: bool,
) -> Verdict<([usize; 4], DType)> {
    let ([query, key, value], optional) = leading(operands, 0..=3)?;
    let dtype = floats(query, 4)?;
    let [batch, heads, queries, depth] = sizes(query)?;
    let [_, groups, keys, value_depth] = sizes(value)?;
    has(key, &[batch, groups, keys, depth], dtype)?;
    has(value, &[batch, groups, keys, value_depth], dtype)?;
    require(heads.is_multiple_of(groups), "the heads do not divide into the groups")?;
    let scores = [batch, heads, queries, keys];
    let mut optional = optional.iter().filter_map(Operand::array).peekable();
    if let Some(allowed) = optional.next_if(|x| x.dtype() == DType::Bool) {
        has(allowed, &scores, DType::Bool)?;
    }
    if let Some(bias) = optional.next_if(|x| x.dtype().is_float()) {
        let mut axes = sizes::<4>(bias)?.into_iter().zip(scores);
        require(axes.all(|(size, full)| size == 1 || size == full), SIZES)?;
    } else {
        require(!needs_bias, NUMBER)?;
    }
    if dropout > 0.0 {
        let seeds = optional.next().ok_or(NUMBER)?;
        has(seeds, &[batch, heads, queries.saturating_add(keys)], DType::I32)?;
    }
    require(optional.next().is_none(), TYPE)?;
    let dims = [batch, heads, queries, value_depth];
    countable(&dims).map(|()| (dims, dtype))
}

/// The dims that `window` makes of a batch of images.
fn slide([batch, channels, height, width]: [usize; 4], window: &Window) -> Verdict<[usize; 4]> {
    require(window.out_of_range().is_none(), "a setting of the window is out of range")?;
    let padded = |side: usize, size: usize| size.saturating_add(2 * window.padding[side]);
    countable(&[batch, channels, padded(0, height), padded(1, width)])?;
    let fits = window.span(0) <= padded(0, height) && window.span(1) <= padded(1, width);
    require(fits, "the window is larger than the image")?;
    Ok([batch, channels, window.output(0, height), window.output(1, width)])
}

/// The dims of the output, from those of the input and of the weight.
fn conv(x: [usize; 4], weight: [usize; 4], window: &Window, groups: usize) -> Verdict<[usize; 4]> {
    let [batch, channels, height, width] = slide(x, window)?;
    let [outputs, inputs, kernel @ ..] = weight;
    require(groups > 0 && outputs % groups == 0, GROUPS)?;
    require(inputs.checked_mul(groups) == Some(channels) && kernel == window.kernel, SIZES)?;
    let dims = [batch, outputs, height, width];
    countable(&weight).and(countable(&dims)).map(|()| dims)
}

fn resample(resampling: &Resampling, operands: &[Operand<'_>]) -> Verdict {
    let [x] = exactly(operands)?;
    let [batch, channels, image @ ..] = sizes::<4>(x)?;
    let [height, width] = resampling.size();
    floats(x, 4).and(require(image == resampling.image && height > 0 && width > 0, SIZES))?;
    let mut sides = resampling.sides.iter().zip(image);
    let inside = sides.all(|(terms, size)| terms.iter().flatten().all(|&(old, _)| old < size));
    require(inside, "a term is outside the image")?;
    countable(&[batch, channels, height, width])
}

/// `[batch, length, hidden]`, from an array with a number for each gate of each step.
fn steps(recurrence: &Recurrence, gates: &Array, weight: &Array) -> Verdict<[usize; 3]> {
    let [batch, length, width] = sizes(gates)?;
    let hidden = width / recurrence.step.gates();
    require(hidden * recurrence.step.gates() == width, SIZES)?;
    has(weight, &[width, hidden], floats(gates, 3)?)?;
    require(gates.dtype() == gates.dtype().working(), TYPE)?;
    require(recurrence.lengths.as_ref().is_none_or(|lengths| lengths.len() == batch), SIZES)?;
    Ok([batch, length, hidden])
}
