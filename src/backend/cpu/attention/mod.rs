//! Attention, in `f32`.
//!
//! A block of queries at a time gets its scores, and only for the keys that it may see. So memory
//! is linear in the length, and a causal mask halves the work. The backward pass recomputes the
//! scores from each query's maximum and total.
//!
//! A block's scores have a row for each key and a lane for each query. So the softmax runs down
//! the columns, and nothing is ever summed across a vector.

mod backward;
mod bias;
mod block;
mod dropout;
mod forward;
mod heads;
mod mask;
mod prefetch;
mod problem;
mod shares;
mod softmax;

use super::arrange;
use crate::array::Array;
use crate::kernel::{Attention, Outputs, WeightDropout};

/// The results of `Op::Attention`.
pub fn attention(given: Attention<'_>) -> Outputs {
    let (y, statistics) = arranged(given, forward::forward);
    [y.cast(given.query.dtype()), statistics].into()
}

/// The results of `Op::AttentionGradient`.
pub fn attention_gradient(
    given: Attention<'_>,
    statistics: &Array,
    dy: &Array,
    bias_gradient: bool,
) -> Outputs {
    let bias = given.bias.filter(|_| bias_gradient);
    let (statistics, dy) = (arrange::rows(statistics), arrange::heads(dy));
    let (gradients, d_bias) = arranged(given, |attention| {
        backward::backward(attention, &statistics, &dy, bias.map(Array::dims))
    });
    let d_bias = d_bias.zip(bias).map(|(d_bias, bias)| d_bias.cast(bias.dtype()));
    gradients.map(|gradient| gradient.cast(given.query.dtype())).into_iter().chain(d_bias).collect()
}

/// Runs `pass` on the operands in the types and layouts that it takes.
fn arranged<R>(given: Attention<'_>, pass: impl FnOnce(Attention<'_>) -> R) -> R {
    let [query, key, value] = &[given.query, given.key, given.value].map(arrange::heads);
    let bias = given.bias.map(|bias| bias::arranged(bias, given.scores()));
    let seeds = given.dropout.map(|dropout| (dropout.rate, dropout.seeds.clone().contiguous()));
    let dropout = seeds.as_ref().map(|(rate, seeds)| WeightDropout { rate: *rate, seeds });
    pass(Attention { query, key, value, bias: bias.as_ref(), dropout, ..given })
}
