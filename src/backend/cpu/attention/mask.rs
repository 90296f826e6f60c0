//! Hides keys from queries.

use super::block::QueryBlock;
use crate::array::Array;
use crate::shape::Dims;

/// Which keys each query may see, as a `[batch, heads, queries, keys]` array of `bool`s.
pub struct Mask<'a> {
    allowed: &'a [u8],
    strides: Dims,
}

impl<'a> Mask<'a> {
    pub fn new(allowed: &'a Array, scores: Dims) -> Self {
        Self { allowed: allowed.host(), strides: allowed.layout().broadcast(scores).strides }
    }

    pub fn hide(&self, block: &QueryBlock, scores: &mut [f32]) {
        let [batch_stride, head_stride, query_stride, key_stride] = self.strides[..] else {
            unreachable!("the scores have rank 4")
        };
        let head = block.batch * batch_stride + block.head * head_stride;
        let allowed = &self.allowed[head + block.queries.start * query_stride..];
        for (key, row) in scores.chunks_exact_mut(block.lanes).enumerate() {
            let allowed = &allowed[key * key_stride..];
            let row = &mut row[..block.queries.len()];
            match (query_stride, allowed[0]) {
                (0, 0) => row.fill(f32::NEG_INFINITY),
                (0, _) => {}
                (step, _) => row.iter_mut().enumerate().for_each(|(query, score)| {
                    *score = if allowed[query * step] != 0 { *score } else { f32::NEG_INFINITY };
                }),
            }
        }
    }
}
