//! The operands and settings of scaled dot-product attention, by name.

use super::op::Op;
use super::operand::{Operand, arrays};
use crate::array::Array;
use crate::element::DType;
use crate::shape::Dims;

/// `dropout(softmax(scale · q kᵀ + bias)) v`, where a query that may see no key gives zeros. A bias
/// of −∞ hides a key too.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    /// `[batch, heads, queries, depth]`
    pub query: &'a Array,
    /// `[batch, groups, keys, depth]`. Head `h` uses group `h / (heads / groups)`.
    pub key: &'a Array,
    /// `[batch, groups, keys, value depth]`
    pub value: &'a Array,
    /// Which keys each query may see: `[batch, heads, queries, keys]` `bool`s.
    pub allowed: Option<&'a Array>,
    /// `[batch, heads, queries, keys]` floats of any type, where any size may be 1 instead. Its
    /// gradient has its dims and type.
    pub bias: Option<&'a Array>,
    pub dropout: Option<WeightDropout<'a>>,
    /// Query `i` sees only the keys up to `i + keys - queries`.
    pub causal: bool,
    pub scale: f64,
}

impl<'a> Attention<'a> {
    /// From `Op::Attention` or its gradient, and the operands from the query on. Their types tell
    /// the optional ones apart.
    pub fn of(op: &Op, operands: &'a [Operand<'_>]) -> Self {
        let (Op::Attention { causal, scale, dropout: rate }
        | Op::AttentionGradient { causal, scale, dropout: rate, .. }) = *op
        else {
            unreachable!("{op:?} is not attention")
        };
        let [query, key, value] = arrays(operands);
        let optional = |is_its_type: fn(DType) -> bool| {
            operands[3..].iter().filter_map(Operand::array).find(|x| is_its_type(x.dtype()))
        };
        let allowed = optional(|dtype| dtype == DType::Bool);
        let bias = optional(DType::is_float);
        let dropout =
            optional(|dtype| dtype == DType::I32).map(|seeds| WeightDropout { rate, seeds });
        Self { query, key, value, allowed, bias, dropout, causal, scale }
    }

    /// `[batch, heads, queries, keys]`
    pub fn scores(&self) -> Dims {
        self.query.dims().with(3, self.key.dims()[2])
    }
}

/// Dropout of the attention weights, from one draw for each query and one for each key.
///
/// A weight is kept if the wrapping product of its query's seed and its key's reaches
/// [`threshold`](Self::threshold). The weights of one query, or of one key, are thus independent,
/// and the mask needs no memory. The seeds are an ordinary draw, so a compiled step renews them.
#[derive(Clone, Copy)]
pub struct WeightDropout<'a> {
    pub rate: f64,
    /// `[batch, heads, queries + keys]` uniform `i32`s: the queries' seeds, and then the keys'.
    pub seeds: &'a Array,
}

impl WeightDropout<'_> {
    /// The number that a uniform `i32` lies under with the probability `rate`.
    pub fn threshold(&self) -> i32 {
        ((self.rate - 0.5) * 2f64.powi(32)) as i32
    }

    /// What the kept weights are multiplied by.
    pub fn factor(&self) -> f64 {
        if self.rate < 1.0 { (1.0 - self.rate).recip() } else { 0.0 }
    }
}
