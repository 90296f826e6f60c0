//! The operands and settings of scaled dot-product attention, by name.

use super::operand::{Operand, arrays};
use crate::array::Array;

/// `softmax(scale · q kᵀ) v`, where a query that may see no key gives zeros.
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
    /// Query `i` sees only the keys up to `i + keys - queries`.
    pub causal: bool,
    pub scale: f64,
}

impl<'a> Attention<'a> {
    /// From the operands of `Op::Attention`.
    pub fn of(operands: &'a [Operand<'_>], causal: bool, scale: f64) -> Self {
        let [query, key, value] = arrays(operands);
        let allowed = operands.get(3).and_then(Operand::array);
        Self { query, key, value, allowed, causal, scale }
    }
}
