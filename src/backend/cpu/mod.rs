//! The CPU backend.
//!
//! Work is cut into tasks by the size of the problem and never by the number of threads, so
//! results have the same bits on any number of them.

// The kernels count with plain indices, which unroll where chains of iterators may not.
#![allow(clippy::needless_range_loop)]

mod allocator;
mod arrange;
mod attention;
mod cast;
mod channel_norm;
mod columns;
mod conv;
mod copy;
mod exact;
pub mod fallible;
mod gemm;
pub(super) mod host;
mod index;
mod lines;
mod map;
mod matmul;
mod max_pool;
mod memory;
mod own_width;
mod pointwise;
pub(super) mod prepared;
mod random;
mod rearrange;
mod recurrence;
mod reduce;
mod resample;
mod row_norm;
mod rows;
mod running;
mod scratch;
mod simd;
mod softmax;
mod threads;
mod update;
mod weights;
mod widened;

pub use conv::allow_winograd;
pub use simd::instruction_set;
pub use weights::{Packing, hold, pack_rows};

use crate::array::Array;
use crate::element::DType;
use crate::error::Result;
use crate::kernel::{Attention, Backend, Fill, History, Normalized, Op, Operand, Outcome, Outputs};
use crate::kernel::{Update, arrays, broadcast_layout};
use crate::shape::{Dims, Layout};
use arrange::{contiguous, image, image_of, overwritable, rows, rows_of, weight_or_ones};
use channel_norm::Pooling;
use columns::Columns;
use simd::Lane;

/// Gives the idle blocks, and this thread's scratch buffers, back to the system.
pub fn release_memory() {
    scratch::release();
    allocator::release();
}

pub(super) struct CpuBackend;

impl Backend for CpuBackend {
    fn empty(&self, layout: Layout, dtype: DType) -> Result<Array> {
        memory::try_empty(layout, dtype)
    }

    fn upload(&self, dims: Dims, dtype: DType, fill: Fill<'_>) -> Result<Array> {
        let mut array = memory::try_empty(Layout::contiguous(dims), dtype)?;
        fill(&mut array.host_mut()[..dims.count() * dtype.size()])?;
        Ok(array)
    }

    fn download(&self, x: &Array, read: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        read(&x.host()[..x.count() * x.dtype().size()])
    }

    fn run(&self, op: &Op, operands: &mut [Operand<'_>]) -> Outcome {
        let input = |n: usize| operands[n].array().expect("the contract asks for an array");
        let y = match *op {
            Op::Fill { dims, dtype } => written(Layout::contiguous(dims), dtype, &operands[0])?,
            Op::Random { dims, dtype, distribution, key } => {
                random::random(dims, dtype, distribution, key)?
            }
            Op::Copy { layout, dtype } => written(layout, dtype, &operands[0])?,
            Op::Write { ref region } => {
                let (target, source) = operands.split_at_mut(1);
                copy::write(target[0].target(), region, &source[0]);
                return Ok(Some(Outputs::default()));
            }
            Op::Map { formula, working, dtype } => {
                let layout = broadcast_layout(operands).expect("it was checked");
                pointwise::map(formula, operands, working, layout, dtype)
            }
            Op::Reduce { reduction, axes } => reduce::reduce(reduction, input(0), axes),
            Op::ArgExtreme { axis, largest } => lines::arg_extreme(input(0), axis, largest),
            Op::ArgSort { axis, descending, count } => {
                lines::arg_sort(input(0), axis, descending, count)
            }
            Op::Scan { axis, decay, reverse } => match Columns::of(input(0), axis) {
                Some(columns) => columns.scan(input(0), decay, reverse),
                None => lines::scan(input(0), axis, decay, reverse),
            },
            Op::LinearScan { axis, reverse } => {
                let x = operands.get(1).and_then(Operand::array);
                running::linear_scan(input(0), x, axis, reverse)
            }
            Op::RunningArgMax { axis } => running::running_arg_max(input(0), axis),
            Op::Gather { axis } => index::gather(input(0), input(1), axis)?,
            Op::ScatterAdd { axis } => {
                let x = operands[0].take();
                let [index, source] = arrays(&operands[1..]);
                index::scatter_add(x, index, source, axis)?
            }
            Op::ScatterMax { axis } => {
                let x = operands[0].take();
                let [index, source] = arrays(&operands[1..]);
                index::scatter_max(x, index, source, axis)?
            }
            Op::Matmul => {
                matmul::matmul(input(0), input(1), operands.get(2).and_then(Operand::array))
            }
            Op::Update { rule, ref coefficients } => {
                update::update(rule, &mut Update::each(rule, coefficients, operands));
                return Ok(Some(Outputs::default()));
            }
            Op::Flip { axis } => rearrange::flip(input(0), axis),
            Op::Triangle { lower, diagonal } => rearrange::triangle(input(0), lower, diagonal),
            Op::MapSum { formula } => {
                let layout = broadcast_layout(operands).expect("it was checked");
                // A small map stays in cache anyway, and a compiled step chains it to its neighbours.
                let is_small = layout.dims.count() <= 4 * threads::PIECE;
                if is_small || input(0).dtype().working() != DType::F32 {
                    return Ok(None);
                }
                pointwise::map_sum(formula, operands, layout)
            }
            _ => return fused(op, operands),
        };
        Ok(Some(y.into()))
    }
}

/// A new array that holds `source`.
fn written(layout: Layout, dtype: DType, source: &Operand<'_>) -> Result<Array> {
    let mut y = memory::try_empty(layout, dtype)?;
    copy::write(&mut y, &layout, source);
    Ok(y)
}

/// Whether a fused kernel serves a call of this size and layout.
fn serves(op: &Op, x: &Array) -> bool {
    let dims = x.dims();
    match *op {
        // In any other layout a group is a row, and small samples do not repay a task each.
        Op::GroupNorm { .. } => {
            x.count() / dims[0] >= 16 * dims[1]
                && x.layout().steps_like(&Layout::channels_last(*dims))
        }
        // Tap numbers must be exact as floats.
        Op::MaxPool { window } => window.taps() <= 1 << f32::MANTISSA_DIGITS,
        // A few rows do not repay packing the weight.
        Op::Recurrence(_) => dims[0] * dims[1] > 4,
        _ => true,
    }
}

/// Arranges the operands of a fused op, runs its kernel, and rounds the results to their type.
fn fused(op: &Op, operands: &mut [Operand<'_>]) -> Outcome {
    let [first] = arrays(operands);
    match first.dtype().working() {
        _ if !serves(op, first) => Ok(None),
        DType::F64 => fused_in::<f64>(op, operands),
        DType::F32 => fused_in::<f32>(op, operands),
        _ => Ok(None),
    }
}

/// [`fused`], in the working type `T`.
fn fused_in<T: Lane>(op: &Op, operands: &mut [Operand<'_>]) -> Outcome {
    let [first] = arrays(operands);
    let dtype = first.dtype();
    let rounded = |y: Array| y.cast(dtype);
    let normalized = |y: Normalized| Normalized { output: rounded(y.output), ..y }.into();
    let optional = |n: usize| operands.get(n).and_then(Operand::array);
    let pooling = |x: &Array| match *op {
        Op::GroupNorm { groups, .. } | Op::GroupNormGradient { groups, .. } => {
            Pooling { parts: x.dims()[0], group: x.dims()[1] / groups }
        }
        _ => Pooling { parts: 1, group: 1 },
    };
    if let Some(y) = columns::softmax_of(op, operands) {
        return Ok(Some(y.into()));
    }
    Ok(Some(match *op {
        Op::Softmax { log } => softmax::softmax::<T>(&contiguous(first), log).into(),
        Op::SoftmaxGradient { log } => {
            let [dy, y] = arrays(operands).map(contiguous);
            softmax::softmax_gradient::<T>(&y, &dy, log).into()
        }
        Op::CrossEntropy { ignore } => {
            let [logits, labels] = arrays(operands).map(contiguous);
            <[Array; 2]>::from(softmax::cross_entropy::<T>(&logits, &labels, ignore)?).into()
        }
        Op::CrossEntropyGradient { ignore } => {
            let [dy, logits, labels, statistics] = arrays(operands);
            let [dy, statistics] = [dy, statistics].map(rows_of::<T>);
            let [logits, labels] = [logits, labels].map(contiguous);
            softmax::cross_entropy_gradient::<T>(&logits, &labels, ignore, &statistics, &dy).into()
        }
        Op::RowNorm { epsilon, centre } => {
            let weight = weight_or_ones::<T>(first, optional(1));
            let bias = optional(2).map(rows_of::<T>);
            let x = contiguous(first);
            row_norm::row_norm(&x, &weight, bias.as_ref(), T::of(epsilon), centre).into()
        }
        Op::RowNormGradient { epsilon, centre } => {
            let [x] = arrays(&operands[1..]).map(contiguous);
            let [mean, variance] = arrays(&operands[2..]).map(rows_of::<T>);
            let weight = weight_or_ones::<T>(&x, optional(4));
            let dy = overwritable(operands[0].take(), x.layout().packed(), dtype);
            row_norm::row_norm_gradient(&x, &weight, [&mean, &variance], T::of(epsilon), centre, dy)
                .map(rounded)
                .into()
        }
        Op::BatchNorm { epsilon } | Op::GroupNorm { epsilon, .. } => {
            let affine = arrays(&operands[1..]).map(rows_of::<T>);
            let affine = affine.each_ref().map(Array::elements);
            let x = image_of::<T>(first);
            normalized(channel_norm::normalize(&x, affine, pooling(&x), T::of(epsilon)))
        }
        Op::BatchNormGradient { epsilon } | Op::GroupNormGradient { epsilon, .. } => {
            let [x] = arrays(&operands[1..]).map(image_of::<T>);
            let per_channel = arrays(&operands[2..]).map(rows_of::<T>);
            let [mean, variance, weight] = per_channel.each_ref().map(Array::elements);
            let dy = overwritable(operands[0].take(), x.layout().packed(), T::DTYPE);
            channel_norm::gradient(&x, weight, [mean, variance], pooling(&x), T::of(epsilon), dy)
                .map(rounded)
                .into()
        }
        Op::MaxPool { ref window } => {
            let (y, winners) = max_pool::max_pool::<T>(&image_of::<T>(first), window);
            [rounded(y), winners].into()
        }
        Op::MaxPoolGradient { ref window, image: size } => {
            let [dy, winners] = arrays(operands).map(image_of::<T>);
            rounded(max_pool::max_pool_gradient::<T>(&dy, &winners, size, window)).into()
        }
        Op::Resample(ref resampling) => {
            rounded(resample::resample::<T>(&image_of::<T>(first), resampling)).into()
        }
        _ if T::IS_DOUBLE => return Ok(None),
        _ => return fused_products(op, operands),
    }))
}

/// The fused ops that are built on the tile. They are large, and so are compiled for `f32` alone.
fn fused_products(op: &Op, operands: &mut [Operand<'_>]) -> Outcome {
    let [first] = arrays(operands);
    let dtype = first.dtype();
    let rounded = |y: Array| y.cast(dtype);
    let optional = |n: usize| operands.get(n).and_then(Operand::array);
    Ok(Some(match *op {
        Op::Attention { .. } => attention::attention(Attention::of(op, operands)),
        Op::AttentionGradient { bias_gradient, .. } => {
            let [dy, _, statistics] = arrays(operands);
            let padded = dy.dims()[2].next_multiple_of(simd::WIDEST);
            if *statistics.dims() != dy.dims().with(2, 2).with(3, padded) {
                return Err(op.refusal(operands, "the statistics are not this backend's"));
            }
            let given = Attention::of(op, &operands[3..]);
            attention::attention_gradient(given, statistics, dy, bias_gradient)
        }
        Op::Conv { ref window, groups } => {
            let [x, weight] = arrays(operands);
            let bias = optional(2).map(rows);
            rounded(conv::conv(&image(x), &rows(weight), bias.as_ref(), window, groups)).into()
        }
        Op::ConvInputGradient { ref window, groups, image: size } => {
            let [dy, weight] = arrays(operands);
            let dx = conv::conv_input_gradient(&image(dy), &rows(weight), size, window, groups);
            rounded(dx).into()
        }
        Op::ConvWeightGradient { ref window, groups } => {
            let [dy, x] = arrays(operands).map(image);
            rounded(conv::conv_weight_gradient(&x, &dy, window, groups)).into()
        }
        Op::Recurrence(ref steps) => {
            let state = state(&mut operands[3..]);
            let [projected, weight, bias] = arrays(operands);
            let (results, History { previous, notes }) =
                recurrence::recurrence(steps, [&rows(projected), weight, &rows(bias)], state);
            results.into_iter().chain([previous]).chain(notes).collect()
        }
        Op::RecurrenceGradient(ref steps) => {
            let (dys, saved) = operands.split_at_mut(1 + steps.step.states());
            let [dy] = arrays(dys).map(rows);
            let [weight] = arrays(saved);
            let [previous, gates, notes] = arrays(&saved[1..]).map(rows);
            let history = History { previous, notes: [gates, notes] };
            let state = state(&mut dys[1..]);
            let gradients = recurrence::recurrence_gradient(steps, weight, &history, &dy, state);
            gradients.projections.into_iter().chain(gradients.state).collect()
        }
        _ => return Ok(None),
    }))
}

/// The parts of a recurrent state, in contiguous buffers that may be overwritten.
fn state(parts: &mut [Operand<'_>]) -> Vec<Array> {
    let writable = |mut part: Array| {
        part.make_writable();
        part
    };
    parts.iter_mut().map(Operand::take).map(writable).collect()
}
