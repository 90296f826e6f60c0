//! A kernel call as data.

use super::formula::Formula;
use super::host::HostOp;
use super::recurrence::Recurrence;
use super::resampling::Resampling;
use super::update::{Coefficients, Rule};
use super::window::Window;
use crate::element::{DType, Distribution, random::Key};
use crate::shape::{Axes, Dims, Layout};
use std::sync::Arc;

/// How the elements along an axis fold into one. A NaN wins `Max` and `Min`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    Sum,
    Max,
    Min,
}

/// A kernel, with its settings. Each variant's doc starts with `operands → results`, where `?` marks
/// an operand that may be left out. `contract.rs` enforces what the docs say.
///
/// A kernel takes any layout, and chooses the layout of its results unless a setting fixes one.
///
/// The *primitives* come first; every backend has them all. The *fused* ops, from `Flip` on, do
/// in one go what `ops` can also compose from primitives, so a backend may decline them. Their
/// float operands have one type, and their statistics are in its working type. The operands of a
/// gradient start with `dy`.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// `→ y`, with the packed `layout` and unspecified contents.
    Empty { layout: Layout, dtype: DType },
    /// `number → y`, contiguous.
    Fill { dims: Dims, dtype: DType },
    /// `→ y`, contiguous, drawn by row-major index.
    Random { dims: Dims, dtype: DType, distribution: Distribution, key: Key },
    /// `x → y`: a cast into a new buffer with the packed `layout`.
    Copy { layout: Layout, dtype: DType },
    /// `target, source →`: casts a number, or an array with the dims of `region`, into that part of
    /// the target's buffer.
    Write { region: Layout },
    /// `parts.. → y`: one after another along `axis`. It is a view if they lie so already.
    Concat { axis: usize },
    /// `x, number → y`: `axis` grows to `size`, with `x` at `start`, `start + step` and so on, and
    /// the number everywhere else.
    Pad { axis: usize, start: usize, step: usize, size: usize },
    /// `operands.. → y`: evaluates `formula` in the type `working`, and casts to `dtype`. The
    /// operands broadcast together, and may have any types. `y` has their `broadcast_layout`.
    Map { formula: Formula, working: DType, dtype: DType },
    /// `x → y`: folds `axes` down to size 1. Only a sum may be over nothing.
    Reduce { reduction: Reduction, axes: Axes },
    /// `x → positions`: of the first largest or smallest element, as `i64`; `axis` shrinks to 1.
    ArgExtreme { axis: usize, largest: bool },
    /// `x → positions`: the first `count` of those that sort `axis`, stably, with NaN the largest.
    ArgSort { axis: usize, descending: bool, count: usize },
    /// `x → y`, where `y[i] = x[i] + decay * y[i - 1]` along `axis`, or with `y[i + 1]` if
    /// `reverse`. For integers `decay` is 1.
    Scan { axis: usize, decay: f64, reverse: bool },
    /// `decay, x? → y`, where `y[i] = decay[i] * y[i - 1] + x[i]` along `axis`, from 0, or with
    /// `y[i + 1]` if `reverse`. Without `x` it starts from 1, and so is the running product. The
    /// operands have one shape and one type, which is a working type.
    LinearScan { axis: usize, reverse: bool },
    /// `x → positions`: of the last largest element so far along `axis`, as `i64`. A NaN is the
    /// largest. `x` has a working type.
    RunningArgMax { axis: usize },
    /// `x, index → y`, where `y[.., i, ..] = x[.., index[.., i, ..], ..]`. The `i64` index has the
    /// dims of `x` off `axis`. One out of range is an error.
    Gather { axis: usize },
    /// `x, index, source → y`: `x` with `source[.., i, ..]` added at `[.., index[.., i, ..], ..]`.
    ScatterAdd { axis: usize },
    /// `x, index, source → y`: the same, but the largest of those that meet stays. A NaN wins.
    ScatterMax { axis: usize },
    /// `a, b, bias? → y`: `[.., m, k] × [.., k, n] + [n]`, for floats with the same leading dims.
    Matmul,
    /// `(weight, gradient, state..).. →`: one optimizer step on each weight, with its own
    /// coefficients. A weight and its state are targets. Those and its gradient are contiguous,
    /// with one shape and one type, `f32` or `f64`.
    Update { rule: Rule, coefficients: Vec<Coefficients<f64>> },
    /// `operands.. → results..`: see [`HostOp`]. The door runs it on the CPU, so no backend sees it.
    #[allow(dead_code)] // without a feature that has a routine
    Host(Arc<HostOp>),

    /// `x → y`, of any type: `axis` in reverse.
    Flip { axis: usize },
    /// `x → y`, of any type: zeroes the last two axes where `column - row` is above `diagonal` if
    /// `lower`, and else where it is below.
    Triangle { lower: bool, diagonal: isize },
    /// `operands.. → total`: the sum of a `Map`, of rank 0. It is in the working type of the first
    /// operand, which is a float array.
    MapSum { formula: Formula },
    /// `x → y`: the softmax of the last axis, or its logarithm.
    Softmax { log: bool },
    /// `dy, y → dx`
    SoftmaxGradient { log: bool },
    /// `logits, labels → losses, statistics`: `[rows, classes]` and `[rows]` `i64`s give `[rows]` and
    /// `[rows, 2]` in the working type. A row labelled `ignore` has no loss; any other label out of
    /// range is an error.
    CrossEntropy { ignore: Option<i64> },
    /// `dy, logits, labels, statistics → dlogits`
    CrossEntropyGradient { ignore: Option<i64> },
    /// `x, weight?, bias? → y, mean, variance`, where `y = (x - mean) / √(variance + epsilon) *
    /// weight + bias` along the last axis: layer norm if `centre`, and RMS norm if not. The
    /// statistics are `[rows]`, over all leading axes.
    RowNorm { epsilon: f64, centre: bool },
    /// `dy, x, mean, variance, weight? → dx, dweight, dbias`
    RowNormGradient { epsilon: f64, centre: bool },
    /// `x, weight, bias → y, mean, variance`: the same formula for each channel of `[batch,
    /// channels, ..]`. The statistics are `[channels]`.
    BatchNorm { epsilon: f64 },
    /// `dy, x, mean, variance, weight → dx, dweight, dbias`
    BatchNormGradient { epsilon: f64 },
    /// `x, weight, bias → y, mean, variance`: the same for each of `groups` runs of channels in each
    /// sample. The statistics are `[batch * channels]`.
    GroupNorm { groups: usize, epsilon: f64 },
    /// `dy, x, mean, variance, weight → dx, dweight, dbias`
    GroupNormGradient { groups: usize, epsilon: f64 },
    /// `query, key, value, allowed?, bias?, seeds? → y, statistics`: see
    /// [`Attention`](super::Attention). The seeds are given if the `dropout` rate is above 0. `y` is
    /// `[batch, heads, queries, value depth]`. The backend chooses the statistics' form, and so has
    /// to check it.
    Attention { causal: bool, scale: f64, dropout: f64 },
    /// `dy, y, statistics, query, key, value, allowed?, bias?, seeds? → dquery, dkey, dvalue`, and
    /// then `dbias` if `bias_gradient`.
    AttentionGradient { causal: bool, scale: f64, dropout: f64, bias_gradient: bool },
    /// `x, weight, bias? → y`: `[batch, inputs, height, width]` convolved with `[outputs, inputs /
    /// groups, kernel..]`.
    Conv { window: Window, groups: usize },
    /// `dy, weight → dx`, whose `[height, width]` is `image`. It is also the transposed convolution.
    ConvInputGradient { window: Window, groups: usize, image: [usize; 2] },
    /// `dy, x → dweight`
    ConvWeightGradient { window: Window, groups: usize },
    /// `x → y, winners`: the maximum of each window of `[batch, channels, height, width]`, and the
    /// number of its tap, in a type of the backend's choice. Padding never wins, and the first tap
    /// wins a tie. A backend that serves this serves its gradient too, so `x` need not be saved.
    MaxPool { window: Window },
    /// `dy, winners → dx`, whose `[height, width]` is `image`.
    MaxPoolGradient { window: Window, image: [usize; 2] },
    /// `x → y`: each channel of `[batch, channels, height, width]`, resampled. A backend that serves
    /// this serves the transposed resampling too.
    Resample(Arc<Resampling>),
    /// `projected, weight, bias, state.. → y, state.., previous, gates, notes`, all of a working
    /// type. The projected input and the gates are `[batch, length, gates * hidden]`, each part of
    /// the state is `[batch, hidden]`, and the other results are `[batch, length, hidden]`. The last
    /// three are the [`History`](super::History). A backend that serves this serves its gradient too.
    Recurrence(Recurrence),
    /// `dy, dstate.., weight, previous, gates, notes → dprojected, drecalled, dstate..`, where
    /// `drecalled` is the gradient of the hidden state's projection.
    RecurrenceGradient(Recurrence),
    /// `(master, gradient, state.., weight).. →`: an `Update` of the `f32` masters of half-type
    /// weights, with the casts around it. A master first takes its weight's value wherever it does
    /// not round to that, and is afterwards rounded into the weight, which is a contiguous target. The
    /// gradient has the weight's type, and may also be channels-last. Only a GPU serves it.
    MixedUpdate { rule: Rule, coefficients: Vec<Coefficients<f64>> },
}

impl Op {
    /// Whether the operand at `position` is written in place.
    #[inline]
    pub fn is_target(&self, position: usize) -> bool {
        match self {
            Self::Write { .. } => position == 0,
            Self::Update { rule, .. } => position % rule.operands() != 1,
            Self::MixedUpdate { rule, .. } => position % (rule.operands() + 1) != 1,
            _ => false,
        }
    }

    /// The variant's name.
    pub fn name(&self) -> String {
        format!("{self:?}").chars().take_while(char::is_ascii_alphanumeric).collect()
    }
}
