//! Kernels that do in one go what the ops could compose from primitives.
//!
//! A backend declines with `None`, and the op's composed definition runs. It may decline either
//! direction on its own. No array given to these kernels is empty, and all float operands have one
//! type. Statistics that a forward kernel returns are in that type's working type.

use super::{History, Mixture, Recurrence, RecurrenceGradients, Window};
use crate::array::Array;
use crate::error::Result;

/// `softmax(scale · q kᵀ) v`, where a query that may see no key gives zeros.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    /// `[batch, heads, queries, depth]`
    pub query: &'a Array,
    /// `[batch, groups, keys, depth]`. Head `h` uses group `h / (heads / groups)`.
    pub key: &'a Array,
    /// `[batch, groups, keys, value depth]`
    pub value: &'a Array,
    /// Which keys each query may see: `bool`s, broadcast to `[batch, heads, queries, keys]`.
    pub allowed: Option<&'a Array>,
    /// Query `i` sees only the keys up to `i + keys - queries`.
    pub causal: bool,
    pub scale: f64,
}

/// A norm's result, and one number per row or channel for each statistic.
pub struct Normalized {
    pub output: Array,
    /// Zero for a norm that does not centre.
    pub mean: Array,
    /// The mean squared distance from `mean`.
    pub variance: Array,
}

#[allow(unused_variables)]
pub trait Fused {
    /// The softmax of the last axis, or its logarithm.
    fn softmax(&self, x: &Array, log: bool) -> Option<Array> {
        None
    }

    /// The gradient of `softmax`, from its output.
    fn softmax_gradient(&self, y: &Array, dy: &Array, log: bool) -> Option<Array> {
        None
    }

    /// For `[rows, classes]` logits and `[rows]` `i64` labels: each row's loss in the working type,
    /// and statistics in a form of the backend's choice. A row labelled `ignore` has no loss; any
    /// other label out of range is an error.
    fn cross_entropy(
        &self,
        logits: &Array,
        labels: &Array,
        ignore: Option<i64>,
    ) -> Option<Result<(Array, Array)>> {
        None
    }

    /// The gradient of the logits, from the `[rows]` gradient of the losses.
    fn cross_entropy_gradient(
        &self,
        logits: &Array,
        labels: &Array,
        ignore: Option<i64>,
        statistics: &Array,
        dy: &Array,
    ) -> Option<Array> {
        None
    }

    /// `(x - mean) / √(variance + epsilon) * weight + bias` along the last axis: layer norm if
    /// `centre`, and RMS norm if not. The statistics are `[rows]`, over all leading axes.
    fn row_norm(
        &self,
        x: &Array,
        weight: Option<&Array>,
        bias: Option<&Array>,
        epsilon: f64,
        centre: bool,
    ) -> Option<Normalized> {
        None
    }

    /// The gradients of `x`, the weight and the bias. `statistics` is `[mean, variance]`.
    /// A kernel that declines gives `dy` back; one that does not may overwrite it.
    fn row_norm_gradient(
        &self,
        x: &Array,
        weight: Option<&Array>,
        statistics: [&Array; 2],
        epsilon: f64,
        centre: bool,
        dy: Array,
    ) -> Result<[Array; 3], Array> {
        Err(dy)
    }

    /// The same formula for each channel of a `[batch, channels, ..]` array, with the batch's own
    /// `[channels]` statistics.
    fn batch_norm(
        &self,
        x: &Array,
        weight: &Array,
        bias: &Array,
        epsilon: f64,
    ) -> Option<Normalized> {
        None
    }

    /// The gradients of `x`, the weight and the bias. `statistics` is `[mean, variance]`.
    fn batch_norm_gradient(
        &self,
        x: &Array,
        weight: &Array,
        statistics: [&Array; 2],
        epsilon: f64,
        dy: Array,
    ) -> Result<[Array; 3], Array> {
        Err(dy)
    }

    /// The same for each of `groups` runs of channels in each sample. The statistics are in a
    /// form of the backend's choice.
    fn group_norm(
        &self,
        x: &Array,
        [weight, bias]: [&Array; 2],
        groups: usize,
        epsilon: f64,
    ) -> Option<Normalized> {
        None
    }

    /// The gradients of `x`, the weight and the bias. `statistics` is `[mean, variance]`.
    fn group_norm_gradient(
        &self,
        [x, weight]: [&Array; 2],
        statistics: [&Array; 2],
        groups: usize,
        epsilon: f64,
        dy: Array,
    ) -> Result<[Array; 3], Array> {
        Err(dy)
    }

    /// The `[batch, heads, queries, value depth]` output, and statistics in a form of the
    /// backend's choice.
    fn attention(&self, attention: Attention<'_>) -> Option<(Array, Array)> {
        None
    }

    /// The gradients of the query, the key and the value.
    fn attention_gradient(
        &self,
        attention: Attention<'_>,
        output: &Array,
        statistics: &Array,
        dy: &Array,
    ) -> Option<[Array; 3]> {
        None
    }

    /// `[batch, inputs, height, width]` convolved with `[outputs, inputs / groups, kernel..]`.
    fn conv(
        &self,
        x: &Array,
        weight: &Array,
        bias: Option<&Array>,
        window: &Window,
        groups: usize,
    ) -> Option<Array> {
        None
    }

    /// The gradient of `conv`'s input, whose `[height, width]` is `image`. It is also the
    /// transposed convolution.
    fn conv_input_gradient(
        &self,
        dy: &Array,
        weight: &Array,
        image: [usize; 2],
        window: &Window,
        groups: usize,
    ) -> Option<Array> {
        None
    }

    /// The gradient of `conv`'s weight.
    fn conv_weight_gradient(
        &self,
        x: &Array,
        dy: &Array,
        window: &Window,
        groups: usize,
    ) -> Option<Array> {
        None
    }

    /// The maximum of each window of `[batch, channels, height, width]`, where padding never wins,
    /// and a note of the winners in a form of the backend's choice. The first tap wins a tie.
    /// A backend that has this kernel has its gradient too, so the input need not be saved.
    fn max_pool(&self, x: &Array, window: &Window) -> Option<(Array, Array)> {
        None
    }

    /// The gradient of `max_pool`'s input, whose `[height, width]` is `image`.
    fn max_pool_gradient(
        &self,
        dy: &Array,
        winners: &Array,
        image: [usize; 2],
        window: &Window,
    ) -> Option<Array> {
        None
    }

    /// Each channel of `[batch, channels, height, width]` under `mixture`. A backend that serves this
    /// serves the transposed mixture too.
    fn mix(&self, x: &Array, mixture: &Mixture) -> Option<Array> {
        None
    }

    /// The `[batch, length, hidden]` outputs, and then each `[batch, hidden]` part of the last
    /// state. `inputs` is the projected input, the hidden state's weight and bias, and the first
    /// state, all of a working type. A backend that serves this serves its gradient too.
    fn recurrence(
        &self,
        recurrence: &Recurrence,
        inputs: &[&Array],
    ) -> Option<(Vec<Array>, History)> {
        None
    }

    /// `dys` has the gradient of each result of `recurrence`.
    fn recurrence_gradient(
        &self,
        recurrence: &Recurrence,
        weight: &Array,
        history: &History,
        dys: Vec<Array>,
    ) -> Option<RecurrenceGradients> {
        None
    }
}
