//! One call's operands and sizes, and how a block of its queries gets its scores.

use super::bias::Bias;
use super::block::QueryBlock;
use super::dropout::{Dropout, MOST_LANES};
use super::heads::Heads;
use super::mask::Mask;
use super::prefetch::Prefetch;
use super::softmax::scale;
use crate::backend::cpu::gemm::Epilogue;
use crate::backend::cpu::rows::for_spans;
use crate::backend::cpu::simd::{Simd, Vector, WIDEST, with_simd};
use crate::kernel::{Attention, Real};

/// Multiply-adds that repay a second thread.
const WORTH_A_TASK: usize = 1 << 16;

pub struct Problem<'a> {
    pub query: Heads<'a>,
    pub key: Heads<'a>,
    pub value: Heads<'a>,
    mask: Option<Mask<'a>>,
    bias: Option<Bias<'a>>,
    dropout: Option<Dropout<'a>>,
    causal: bool,
    pub scale: f32,
    pub batch: usize,
    pub heads: usize,
    /// The heads that share one head of keys.
    pub group: usize,
    pub queries: usize,
    pub keys: usize,
    /// The numbers in a query or a key,
    pub depth: usize,
    /// and in a value.
    pub value_depth: usize,
    /// The queries in a full block: a whole number of vectors.
    pub block_len: usize,
}

impl<'a> Problem<'a> {
    /// From operands that have been arranged.
    pub fn new(attention: Attention<'a>) -> Self {
        let Attention { query, key, value, allowed, bias, dropout, causal, scale } = attention;
        let [batch, heads, queries, depth] = query.dims()[..] else {
            unreachable!("the queries have rank 4")
        };
        let keys = key.dims()[2];
        let most_lanes = if keys <= 512 { MOST_LANES / 2 } else { MOST_LANES };
        Self {
            query: Heads::of(query),
            key: Heads::of(key),
            value: Heads::of(value),
            mask: allowed.map(|allowed| Mask::new(allowed, attention.scores())),
            bias: bias.map(Bias::of),
            dropout: dropout.map(|dropout| Dropout::new(dropout, queries)),
            causal,
            scale: scale as f32,
            batch,
            heads,
            group: heads / key.dims()[1],
            queries,
            keys,
            depth,
            value_depth: value.dims()[3],
            block_len: queries.next_multiple_of(WIDEST).min(most_lanes),
        }
    }

    /// The keys that the causal mask leaves to `query`.
    fn visible(&self, query: usize) -> usize {
        if self.causal { self.keys.saturating_sub(self.queries - 1 - query) } else { self.keys }
    }

    /// The scores of a full block. Broadcast keys can be more than memory holds.
    pub fn most_scores(&self) -> usize {
        self.keys.saturating_mul(self.block_len)
    }

    /// The blocks in one head.
    pub fn blocks(&self) -> usize {
        self.queries.div_ceil(self.block_len)
    }

    pub fn nth_block(&self, batch: usize, head: usize, n: usize) -> QueryBlock {
        let queries = n * self.block_len..self.queries.min((n + 1) * self.block_len);
        QueryBlock {
            batch,
            head,
            key_head: head / self.group,
            lanes: with_simd!(token simd => queries.len().next_multiple_of(simd.lanes())),
            keys: self.visible(queries.end - 1),
            queries,
        }
    }

    /// Hides the keys that only the later queries of the block may see from the earlier ones.
    #[inline(always)]
    fn hide_future<S: Simd>(&self, simd: S, block: &QueryBlock, scores: &mut [f32]) {
        let lowest = simd.splat(f32::NEG_INFINITY);
        for key in self.visible(block.queries.start)..block.keys {
            let row = &mut scores[key * block.lanes..];
            let first_to_see = key + self.queries - self.keys - block.queries.start;
            for_spans!(simd, block.lanes, span => {
                let first_lane = simd.splat(first_to_see as f32 - span.start as f32);
                let hidden = simd.lane_numbers().lt(first_lane);
                span.set(row, Vector::select(hidden, lowest, span.get(row)));
            });
        }
    }

    /// The block's scores, with −∞ for those that the masks hide.
    pub fn score(&self, block: &QueryBlock, buffer: &mut [f32], scores: &mut [f32]) {
        // SAFETY: the queries have this depth.
        let queries = unsafe { block.columns(self.query, self.depth, buffer) };
        with_simd!(simd => scale(simd, queries, self.scale));
        let mut epilogue = Epilogue::Store;
        if let Some(bias) = &self.bias {
            // SAFETY: the bias has the dims of the scores.
            unsafe { bias.load(block, scores) };
            epilogue = Epilogue::Add;
        }
        // SAFETY: the keys have the depth of the queries.
        unsafe { block.dots(self.key, queries, scores, epilogue) };
        with_simd!(simd => self.hide_future(simd, block, scores));
        if let Some(mask) = &self.mask {
            mask.hide(block, scores);
        }
    }

    /// For the part of any bias that the `n`th block of this head will need. The head need not exist.
    pub fn prefetch_bias(&self, batch: usize, head: usize, n: usize) -> Prefetch<'a> {
        let prefetch = |bias: &Bias<'a>| bias.prefetch(&self.nth_block(batch, head, n));
        self.bias.as_ref().map(prefetch).unwrap_or_default()
    }

    /// Applies any dropout to the block's weights, or to their gradients.
    pub fn drop_out(&self, block: &QueryBlock, weights: &mut [f32]) {
        if let Some(dropout) = &self.dropout {
            with_simd!(simd => dropout.apply(simd, block, weights));
        }
    }

    /// How many units of work, with `queries` each, make a task.
    pub fn units_per_task(&self, queries: usize) -> usize {
        WORTH_A_TASK.div_ceil(self.keys.saturating_mul(queries * (self.depth + self.value_depth)))
    }
}
