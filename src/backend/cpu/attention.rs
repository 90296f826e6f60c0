//! Attention on `f32` arrays whose last axis is contiguous.
//!
//! A block of queries at a time gets its scores, and only for the keys that it may see. So memory
//! is linear in the length, and a causal mask halves the work. The backward pass recomputes the
//! scores from each query's maximum and total.
//!
//! A block's scores have a row for each key and a lane for each query. So the softmax runs down
//! the columns, and nothing is ever summed across a vector.

use super::gemm::{Finish, Matrix, Product, transpose};
use super::rows::{for_spans, probability};
use super::scratch::with_scratch;
use super::simd::{Simd, Vector, WIDEST, with_simd};
use super::{memory, threads};
use crate::array::Array;
use crate::element::DType;
use crate::kernel::{Attention, Real};
use crate::shape::{Dims, Layout};
use std::ops::Range;

/// Multiply-adds that repay a second thread.
const WORTH_A_TASK: usize = 1 << 16;

/// The matrices of one `[batch, heads, rows, columns]` array.
#[derive(Clone, Copy)]
struct Heads(Matrix, [usize; 2]);

impl Heads {
    fn of(x: &Array) -> Self {
        let strides = x.layout().strides;
        Self(Matrix::of(x.host(), [strides[2], 1]), [strides[0], strides[1]])
    }

    /// A new array with the packed `layout`.
    fn create(layout: Layout) -> (Array, Self) {
        let (mut x, strides) = (memory::empty(layout, DType::F32), layout.strides);
        let heads = Self(Matrix::rows(x.host_mut(), strides[2]), [strides[0], strides[1]]);
        (x, heads)
    }

    fn at(self, batch: usize, head: usize) -> Matrix {
        self.0.offset(batch * self.1[0] + head * self.1[1])
    }
}

/// With the heads side by side in memory, so that merging them is a view.
fn side_by_side(dims: Dims) -> Layout {
    Layout::ordered(dims, &[0, 2, 1, 3])
}

/// # Safety
/// As for [`Product`], with a row-major `b`.
unsafe fn multiply(sizes: [usize; 3], [a, b, c]: [Matrix; 3], finish: Finish) {
    // SAFETY: the caller's promise.
    unsafe { Product { sizes, a, b, c, finish }.run_direct() }
}

/// Some queries of one head.
struct Block {
    batch: usize,
    head: usize,
    queries: Range<usize>,
    /// The queries, rounded up to whole vectors.
    lanes: usize,
    /// The keys that the last query sees.
    keys: usize,
}

impl Block {
    /// This block's rows of an array with a row for each query.
    fn rows(&self, heads: Heads) -> Matrix {
        heads.at(self.batch, self.head).from(self.queries.start, 0)
    }

    /// Sets `products` to the dot product of each of `rows`, one for a key, with each of the block's
    /// `own` rows, which are transposed through `across`.
    ///
    /// # Safety
    /// Both have rows of `depth` numbers.
    unsafe fn dots(
        &self,
        [rows, own]: [Matrix; 2],
        depth: usize,
        across: &mut [f32],
        products: &mut [f32],
    ) {
        let (across, products) = (&mut across[..depth * self.lanes], &mut products[..self.area()]);
        if self.queries.len() < self.lanes {
            across.fill(0.0);
        }
        let [across, products] = [across, products].map(|buffer| Matrix::rows(buffer, self.lanes));
        // SAFETY: the caller's promise, and the slicing above.
        unsafe {
            transpose(own.transposed(), across, [depth, self.queries.len()]);
            multiply([self.keys, depth, self.lanes], [rows, across, products], Finish::Store);
        }
    }

    /// The number of its scores.
    fn area(&self) -> usize {
        self.keys * self.lanes
    }
}

struct Problem<'a> {
    inputs: [Heads; 3],
    allowed: Option<(&'a [u8], Dims)>,
    causal: bool,
    scale: f32,
    heads: usize,
    /// The heads that share one head of keys.
    group: usize,
    queries: usize,
    keys: usize,
    /// Of a query or key, and of a value.
    depths: [usize; 2],
    /// The queries in a full block: a whole number of vectors.
    block: usize,
}

impl<'a> Problem<'a> {
    fn new(Attention { query, key, value, allowed, causal, scale }: Attention<'a>) -> Self {
        let (heads, queries, keys) = (query.dims()[1], query.dims()[2], key.dims()[2]);
        let scores = query.dims().with(3, keys);
        Self {
            inputs: [query, key, value].map(Heads::of),
            allowed: allowed.map(|mask| (mask.host(), mask.layout().broadcast(scores).strides)),
            causal,
            scale: scale as f32,
            heads,
            group: heads / key.dims()[1],
            queries,
            keys,
            depths: [query.dims()[3], value.dims()[3]],
            block: queries.next_multiple_of(WIDEST).min(if keys <= 512 { 32 } else { 64 }),
        }
    }

    /// The keys that the causal mask leaves to `query`.
    fn visible(&self, query: usize) -> usize {
        if self.causal { (query + 1 + self.keys).saturating_sub(self.queries) } else { self.keys }
    }

    /// The blocks in one head.
    fn blocks(&self) -> usize {
        self.queries.div_ceil(self.block)
    }

    fn nth_block(&self, [batch, head, n]: [usize; 3]) -> Block {
        let queries = n * self.block..self.queries.min((n + 1) * self.block);
        let lanes = with_simd!(token simd => queries.len().next_multiple_of(simd.lanes()));
        Block { batch, head, lanes, keys: self.visible(queries.end - 1), queries }
    }

    /// The keys and the values of the block's head.
    fn memory(&self, block: &Block) -> [Matrix; 2] {
        [1, 2].map(|n| self.inputs[n].at(block.batch, block.head / self.group))
    }

    /// The block's scores before they are scaled, with −∞ for those that the masks hide.
    fn score(&self, block: &Block, across: &mut [f32], scores: &mut [f32]) {
        let (first, operands) =
            (block.queries.start, [self.memory(block)[0], block.rows(self.inputs[0])]);
        // SAFETY: the keys and the queries have this depth.
        unsafe { block.dots(operands, self.depths[0], across, scores) };
        let rows = &mut scores[..block.area()];
        with_simd!(simd => for key in self.visible(first)..block.keys {
            let (row, earliest) = (&mut rows[key * block.lanes..], key + self.queries - self.keys - first);
            for_spans!(simd, block.lanes, span => {
                let hidden = simd.lane_numbers().lt(simd.splat(earliest as f32 - span.start as f32));
                span.set(row, Vector::select(hidden, simd.splat(f32::NEG_INFINITY), span.get(row)));
            });
        });
        let Some((mask, strides)) = &self.allowed else { return };
        let mask = &mask[block.batch * strides[0] + block.head * strides[1] + first * strides[2]..];
        for (key, row) in rows.chunks_exact_mut(block.lanes).enumerate() {
            let (mask, row) = (&mask[key * strides[3]..], &mut row[..block.queries.len()]);
            match (strides[2], mask[0]) {
                (0, 0) => row.fill(f32::NEG_INFINITY),
                (0, _) => {}
                (step, _) => row.iter_mut().enumerate().for_each(|(query, score)| {
                    *score = if mask[query * step] != 0 { *score } else { f32::NEG_INFINITY };
                }),
            }
        }
    }

    /// # Safety
    /// No other task has this block.
    unsafe fn forward(&self, block: &Block, [output, statistics]: [Heads; 2]) {
        let ([depth, value_depth], lanes) = (self.depths, block.lanes);
        with_scratch([depth * lanes, self.keys * self.block], |[across, scores]| {
            self.score(block, across, scores);
            let scores = &mut scores[..block.area()];
            let statistics = statistics.at(block.batch, block.head).offset(block.queries.start);
            // SAFETY: the statistics' rows are padded to whole vectors, and this part is the block's.
            let [peaks, shares] = [0, 1].map(|row| unsafe { statistics.row_mut(row, lanes) });
            with_simd!(simd => for_spans!(simd, lanes, span => {
                let (lowest, scale) = (simd.splat(f32::NEG_INFINITY), simd.splat(self.scale));
                let (mut peak, mut total) = (lowest, simd.splat(0.0));
                for row in scores.chunks_exact(lanes) {
                    peak = peak.at_least(span.get(row));
                }
                let peak = Vector::select(peak.eq(lowest), peak.zero(), peak);
                for row in scores.chunks_exact_mut(lanes) {
                    let weight = probability((span.get(row) - peak) * scale);
                    span.set(row, weight);
                    total = total + weight;
                }
                span.set(peaks, peak);
                span.set(shares, Vector::select(total.eq(total.zero()), total, total.recip()));
            }));
            let (weights, output) = (Matrix::rows(scores, lanes).transposed(), block.rows(output));
            let sizes = [block.queries.len(), block.keys, value_depth];
            // SAFETY: these are the block's weights, values and rows of the output.
            unsafe { multiply(sizes, [weights, self.memory(block)[1], output], Finish::Store) };
            with_simd!(simd => for query in 0..block.queries.len() {
                // SAFETY: as above.
                let (output, share) = (unsafe { output.row_mut(query, value_depth) }, simd.splat(shares[query]));
                for_spans!(simd, value_depth, span => span.set(output, span.get(output) * share));
            });
        });
    }

    /// Sets the block's rows of the queries' gradient, and `finish`es its part of the other two.
    ///
    /// # Safety
    /// No other task has this group of heads.
    unsafe fn backward(
        &self,
        block: &Block,
        [statistics, dy]: [Heads; 2],
        gradients: [Heads; 3],
        finish: Finish,
    ) {
        let ([depth, value_depth], lanes, area) =
            (self.depths, block.lanes, self.keys * self.block);
        let ([key, value], query, dy) =
            (self.memory(block), block.rows(self.inputs[0]), block.rows(dy));
        with_scratch([depth.max(value_depth) * lanes, area, area], |[across, weights, slopes]| {
            self.score(block, across, weights);
            // SAFETY: the values and the output have this depth.
            unsafe { block.dots([value, dy], value_depth, across, slopes) };
            let (weights, slopes) = (&mut weights[..block.area()], &mut slopes[..block.area()]);
            let statistics = statistics.at(block.batch, block.head).offset(block.queries.start);
            // SAFETY: the statistics' rows are padded to whole vectors, and nobody writes them.
            let [peaks, shares] = [0, 1].map(|row| unsafe { statistics.row(row, lanes) });
            with_simd!(simd => for_spans!(simd, lanes, span => {
                let (peak, share, scale) = (span.get(peaks), span.get(shares), simd.splat(self.scale));
                let mut mean = simd.splat(0.0);
                for (weights, slopes) in weights.chunks_exact_mut(lanes).zip(slopes.chunks_exact(lanes)) {
                    let weight = probability((span.get(weights) - peak) * scale) * share;
                    span.set(weights, weight);
                    mean = weight.mul_add(span.get(slopes), mean);
                }
                for (slopes, weights) in slopes.chunks_exact_mut(lanes).zip(weights.chunks_exact(lanes)) {
                    span.set(slopes, (span.get(slopes) - mean) * scale * span.get(weights));
                }
            }));
            let [weights, slopes] = [weights, slopes].map(|buffer| Matrix::rows(buffer, lanes));
            let [d_key, d_value] =
                [1, 2].map(|n| gradients[n].at(block.batch, block.head / self.group));
            let (d_query, rows, keys) = (block.rows(gradients[0]), block.queries.len(), block.keys);
            // SAFETY: each matrix is inside an array or the scratch, both of which have slack, and
            // the rows that are written are this task's.
            unsafe {
                multiply([rows, keys, depth], [slopes.transposed(), key, d_query], Finish::Store);
                multiply([keys, rows, depth], [slopes, query, d_key], finish);
                multiply([keys, rows, value_depth], [weights, dy, d_value], finish);
            }
        });
    }

    fn units_per_task(&self, queries: usize) -> usize {
        WORTH_A_TASK.div_ceil(queries * self.keys * (self.depths[0] + self.depths[1]))
    }
}

/// The statistics have two rows for each head: each query's largest score, and one over its total.
pub fn attention(attention: Attention<'_>) -> (Array, Array) {
    let (problem, dims) = (Problem::new(attention), attention.query.dims());
    let (output, output_heads) = Heads::create(side_by_side(dims.with(3, problem.depths[1])));
    let padded = dims.with(2, 2).with(3, problem.queries.next_multiple_of(WIDEST));
    let (statistics, statistics_heads) = Heads::create(Layout::contiguous(padded));
    let (blocks, heads) = (problem.blocks(), problem.heads);
    threads::for_ranges(dims[0] * heads * blocks, problem.units_per_task(problem.block), |units| {
        for unit in units {
            let block =
                problem.nth_block([unit / blocks / heads, unit / blocks % heads, unit % blocks]);
            // SAFETY: each unit has its own block.
            unsafe { problem.forward(&block, [output_heads, statistics_heads]) };
        }
    });
    (output, statistics)
}

/// Room for the gradients of `inputs`. If those are parts of one projection, so are these, and
/// joining them is then a view.
fn room_for(inputs @ [query, key, value]: [&Array; 3]) -> [(Array, Heads); 3] {
    let packed = query.shares_buffer(key)
        && query.shares_buffer(value)
        && inputs.iter().all(|x| x.dims()[2..] == query.dims()[2..]);
    if !packed {
        return inputs.map(|x| Heads::create(side_by_side(*x.dims())));
    }
    let heads = query.dims()[1] + 2 * key.dims()[1];
    let ((whole, all), mut first) = (Heads::create(side_by_side(query.dims().with(1, heads))), 0);
    inputs.map(|x| {
        let part = whole.clone().with_layout(|layout| layout.sliced(1, first, x.dims()[1], 1));
        let heads = Heads(all.at(0, first), all.1);
        first += x.dims()[1];
        (part, heads)
    })
}

pub fn attention_gradient(attention: Attention<'_>, statistics: &Array, dy: &Array) -> [Array; 3] {
    let (problem, saved) = (Problem::new(attention), [statistics, dy].map(Heads::of));
    let created = room_for([attention.query, attention.key, attention.value]);
    let (gradients, groups) =
        (created.each_ref().map(|(_, heads)| *heads), attention.key.dims()[1]);
    let piece = problem.units_per_task(problem.queries * problem.group);
    threads::for_ranges(attention.key.dims()[0] * groups, piece, |units| {
        for (batch, group) in units.map(|unit| (unit / groups, unit % groups)) {
            // The last block sees every key, so it goes first and sets what the others add to.
            let mut finish = Finish::Store;
            for head in group * problem.group..(group + 1) * problem.group {
                for n in (0..problem.blocks()).rev() {
                    let block = problem.nth_block([batch, head, n]);
                    // SAFETY: each unit has its own group.
                    unsafe { problem.backward(&block, saved, gradients, finish) };
                    finish = Finish::Add;
                }
            }
        }
    });
    created.map(|(array, _)| array)
}
