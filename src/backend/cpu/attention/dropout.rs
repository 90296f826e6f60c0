//! Drops attention weights. Both passes work out which from the seeds, so no mask is stored.

use super::block::QueryBlock;
use crate::backend::cpu::rows::for_spans;
use crate::backend::cpu::simd::{Simd, WIDEST};
use crate::kernel::WeightDropout;

/// The most queries in a block.
pub const MOST_LANES: usize = 4 * WIDEST;

pub struct Dropout<'a> {
    /// `[batch, heads, queries + keys]`, contiguous.
    seeds: &'a [i32],
    heads: usize,
    queries: usize,
    keys: usize,
    threshold: i32,
    factor: f32,
}

impl<'a> Dropout<'a> {
    pub fn new(dropout: WeightDropout<'a>, queries: usize) -> Self {
        let dims = dropout.seeds.dims();
        Self {
            seeds: dropout.seeds.elements(),
            heads: dims[1],
            queries,
            keys: dims[2] - queries,
            threshold: dropout.threshold(),
            factor: dropout.factor() as f32,
        }
    }

    /// Zeroes the dropped ones among the block's `weights`, or among their gradients, and scales
    /// up the others.
    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, block: &QueryBlock, weights: &mut [f32]) {
        let head = block.batch * self.heads + block.head;
        let (of_queries, of_keys) =
            self.seeds[head * (self.queries + self.keys)..].split_at(self.queries);
        let mut of_lanes = [0; MOST_LANES];
        of_lanes[..block.queries.len()].copy_from_slice(&of_queries[block.queries.clone()]);
        for (row, &of_key) in weights.chunks_exact_mut(block.lanes).zip(of_keys) {
            for_spans!(simd, block.lanes, span => {
                let factors = self.factors(&of_lanes[span.start..][..S::LANES], of_key);
                span.set(row, span.get(row) * simd.take(&factors));
            });
        }
    }

    /// What to multiply by, for a vector of queries and one key.
    #[inline(always)]
    fn factors(&self, of_queries: &[i32], of_key: i32) -> [f32; WIDEST] {
        let mut factors = [0.0; WIDEST];
        for (factor, of_query) in factors.iter_mut().zip(of_queries) {
            let is_kept = self.threshold <= of_query.wrapping_mul(of_key);
            *factor = if is_kept { self.factor } else { 0.0 };
        }
        factors
    }
}
