//! Attention on `f32` arrays whose last axis is contiguous.
//!
//! A block of queries at a time gets its scores, and only for the keys that it may see. So memory
//! is linear in the length, and a causal mask halves the work. The backward pass recomputes the
//! scores from each query's maximum and total.

use super::gemm::{Finish, Matrix, Product, transpose};
use super::rows::{self, for_spans, sum_spans};
use super::scratch::with_scratch;
use super::simd::{Simd, with_simd};
use super::{memory, threads};
use crate::array::Array;
use crate::element::DType;
use crate::kernel::Attention;
use crate::shape::{Dims, Layout};
use std::ops::Range;

/// Multiply-adds that repay a second thread.
const WORTH_A_TASK: usize = 1 << 14;

/// The matrices of one `[batch, heads, rows, columns]` array.
#[derive(Clone, Copy)]
struct Heads(Matrix, [usize; 2]);

impl Heads {
    fn of(x: &Array) -> Self {
        let strides = x.layout().strides;
        Self(Matrix::of(x.host(), [strides[2], 1]), [strides[0], strides[1]])
    }

    /// A new array, with the heads side by side in memory, so that merging them is a view.
    fn create(dims: Dims) -> (Array, Self) {
        let mut x = memory::empty(Layout::ordered(dims, &[0, 2, 1, 3]), DType::F32);
        let strides = x.layout().strides;
        let heads = Self(Matrix::rows(x.host_mut(), strides[2]), [strides[0], strides[1]]);
        (x, heads)
    }

    fn at(self, batch: usize, head: usize) -> Matrix {
        self.0.offset(batch * self.1[0] + head * self.1[1])
    }
}

/// # Safety
/// As for [`Product`], with a row-major `b`.
unsafe fn multiply(sizes: [usize; 3], [a, b, c]: [Matrix; 3], finish: Finish) {
    // SAFETY: the caller's promise.
    unsafe { Product { sizes, a, b, c, finish }.run_direct() }
}

/// # Safety
/// The row exists, and nothing else uses it meanwhile.
unsafe fn row_of<'a>(matrix: Matrix, row: usize, len: usize) -> &'a mut [f32] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(matrix.from(row, 0).start, len) }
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
    /// The queries in a block.
    block: usize,
    /// From one row of scores to the next: an odd number of cache lines, to spread them over sets.
    stride: usize,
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
            block: if keys <= 512 { 32 } else { 64 },
            stride: (keys.div_ceil(16) | 1) * 16,
        }
    }

    fn operands(&self, batch: usize, head: usize) -> [Matrix; 3] {
        let [query, key, value] = self.inputs;
        [
            query.at(batch, head),
            key.at(batch, head / self.group),
            value.at(batch, head / self.group),
        ]
    }

    /// The keys that the causal mask leaves to `query`.
    fn visible(&self, query: usize) -> usize {
        if self.causal { (query + 1 + self.keys).saturating_sub(self.queries) } else { self.keys }
    }

    /// Each block's first query, its queries, and the keys that its last one sees.
    fn blocks(
        &self,
        queries: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = (usize, usize, usize)> {
        let end = queries.end;
        queries.step_by(self.block).map(move |first| {
            let rows = self.block.min(end - first);
            (first, rows, self.visible(first + rows - 1))
        })
    }

    /// Sets the scores that the masks hide to −∞.
    #[inline(always)]
    fn hide(&self, scores: &mut [f32], [batch, head, query]: [usize; 3]) {
        scores[self.visible(query)..].fill(f32::NEG_INFINITY);
        if let Some((mask, strides)) = &self.allowed {
            let mask = &mask[batch * strides[0] + head * strides[1] + query * strides[2]..];
            for (key, score) in scores.iter_mut().enumerate() {
                *score = if mask[key * strides[3]] != 0 { *score } else { f32::NEG_INFINITY };
            }
        }
    }

    /// # Safety
    /// No other task has these queries of this head.
    unsafe fn forward(
        &self,
        [batch, head]: [usize; 2],
        queries: Range<usize>,
        outputs: [Heads; 2],
    ) {
        let ([query, key, value], [depth, value_depth]) = (self.operands(batch, head), self.depths);
        let [output, statistics] = outputs.map(|heads| heads.at(batch, head));
        let few = Product::suits_dots(self.queries, 1, 1);
        let lens =
            [if few { 0 } else { depth * self.stride }, self.block.min(self.queries) * self.stride];
        // SAFETY: each matrix is inside an array or the scratch, both of which have slack, and the
        // rows that are written are this task's.
        with_scratch(lens, |[keys_across, scores]| unsafe {
            let (keys_across, scores) =
                (Matrix::rows(keys_across, self.stride), Matrix::rows(scores, self.stride));
            if !few {
                transpose(key.transposed(), keys_across, [depth, self.visible(queries.end - 1)]);
            }
            for (first, rows, keys) in self.blocks(queries) {
                let (sizes, a, c) = ([rows, depth, keys], query.from(first, 0), scores);
                match few {
                    true => Product { sizes, a, b: key.transposed(), c, finish: Finish::Store }
                        .run_dots(),
                    false => multiply(sizes, [a, keys_across, c], Finish::Store),
                }
                with_simd!(simd => {
                    for row in 0..rows {
                        let scores = row_of(scores, row, keys);
                        self.hide(scores, [batch, head, first + row]);
                        let peak = rows::max(simd, scores);
                        row_of(statistics, first + row, 2)[0] = if peak == f32::NEG_INFINITY { 0.0 } else { peak };
                    }
                    for row in 0..rows {
                        let (scores, statistics) = (row_of(scores, row, keys), row_of(statistics, first + row, 2));
                        let (peak, scale) = (simd.splat(statistics[0]), simd.splat(self.scale));
                        let total = sum_spans!(simd, keys, span => {
                            let weight = rows::probability((span.get(scores) - peak) * scale);
                            span.set(scores, weight);
                            weight
                        });
                        statistics[1] = if total == 0.0 { 0.0 } else { total.recip() };
                    }
                });
                multiply(
                    [rows, keys, value_depth],
                    [scores, value, output.from(first, 0)],
                    Finish::Store,
                );
                with_simd!(simd => for query in first..first + rows {
                    let (output, share) = (row_of(output, query, value_depth), simd.splat(row_of(statistics, query, 2)[1]));
                    for_spans!(simd, value_depth, span => span.set(output, span.get(output) * share));
                });
            }
        });
    }

    /// `saved` is the output, the statistics and the output's gradient.
    ///
    /// # Safety
    /// No other task has this group of heads.
    unsafe fn backward(
        &self,
        [batch, group]: [usize; 2],
        saved: [Heads; 3],
        gradients: [Heads; 3],
    ) {
        let ([depth, value_depth], stride) = (self.depths, self.stride);
        let [_, key, value] = self.operands(batch, group * self.group);
        let (d_key, d_value) = (gradients[1].at(batch, group), gradients[2].at(batch, group));
        // SAFETY: as in `forward`.
        with_scratch(
            [depth, value_depth, self.block, self.block].map(|rows| rows * stride),
            |buffers| unsafe {
                let [keys_across, values_across, weights, slopes] =
                    buffers.map(|buffer| Matrix::rows(buffer, stride));
                transpose(key.transposed(), keys_across, [depth, self.keys]);
                transpose(value.transposed(), values_across, [value_depth, self.keys]);
                // The last block sees every key, so it goes first and sets what the others add to.
                let mut finish = Finish::Store;
                for head in group * self.group..(group + 1) * self.group {
                    let (query, d_query) =
                        (self.operands(batch, head)[0], gradients[0].at(batch, head));
                    for (first, rows, keys) in self.blocks(0..self.queries).rev() {
                        let [output, statistics, dy] =
                            saved.map(|heads| heads.at(batch, head).from(first, 0));
                        let query = query.from(first, 0);
                        multiply([rows, depth, keys], [query, keys_across, weights], Finish::Store);
                        multiply(
                            [rows, value_depth, keys],
                            [dy, values_across, slopes],
                            Finish::Store,
                        );
                        with_simd!(simd => for row in 0..rows {
                            let (weights, slopes) = (row_of(weights, row, keys), row_of(slopes, row, keys));
                            self.hide(weights, [batch, head, first + row]);
                            let read = |matrix: Matrix, len| std::slice::from_raw_parts(matrix.from(row, 0).start, len);
                            let (output, dy, statistics) = (read(output, value_depth), read(dy, value_depth), read(statistics, 2));
                            let mean = simd.splat(sum_spans!(simd, value_depth, span => span.get(output) * span.get(dy)));
                            let (peak, share, scale) = (simd.splat(statistics[0]), simd.splat(statistics[1]), simd.splat(self.scale));
                            for_spans!(simd, keys, span => {
                                let weight = rows::probability((span.get(weights) - peak) * scale) * share;
                                span.set(weights, weight);
                                span.set(slopes, (span.get(slopes) - mean) * scale * weight);
                            });
                        });
                        multiply(
                            [rows, keys, depth],
                            [slopes, key, d_query.from(first, 0)],
                            Finish::Store,
                        );
                        multiply([keys, rows, depth], [slopes.transposed(), query, d_key], finish);
                        multiply(
                            [keys, rows, value_depth],
                            [weights.transposed(), dy, d_value],
                            finish,
                        );
                        finish = Finish::Add;
                    }
                }
            },
        );
    }

    fn units_per_task(&self, queries: usize) -> usize {
        WORTH_A_TASK.div_ceil(queries * self.keys * (self.depths[0] + self.depths[1]))
    }
}

/// The statistics are each query's largest score, and one over its total.
pub fn attention(attention: Attention<'_>) -> (Array, Array) {
    let (problem, dims) = (Problem::new(attention), attention.query.dims());
    let (output, output_heads) = Heads::create(dims.with(3, problem.depths[1]));
    let mut statistics = memory::scratch::<f32>(&dims.with(3, 2));
    let strides = statistics.layout().strides;
    let outputs =
        [output_heads, Heads(Matrix::rows(statistics.host_mut(), 2), [strides[0], strides[1]])];
    // A long sequence is cut too, at the price of transposing its keys for each part.
    let part = 8 * problem.block;
    let parts = problem.queries.div_ceil(part);
    threads::for_ranges(
        dims[0] * problem.heads * parts,
        problem.units_per_task(problem.queries),
        |units| {
            for unit in units {
                let (head, first) = (unit / parts, unit % parts * part);
                let queries = first..problem.queries.min(first + part);
                // SAFETY: each unit has its own queries.
                unsafe {
                    problem.forward([head / problem.heads, head % problem.heads], queries, outputs)
                };
            }
        },
    );
    (output, statistics)
}

pub fn attention_gradient(attention: Attention<'_>, saved: [&Array; 3]) -> [Array; 3] {
    let (problem, saved) = (Problem::new(attention), saved.map(Heads::of));
    let created =
        [attention.query, attention.key, attention.value].map(|x| Heads::create(*x.dims()));
    let (gradients, groups) =
        (created.each_ref().map(|(_, heads)| *heads), attention.key.dims()[1]);
    let piece = problem.units_per_task(problem.queries * problem.group);
    threads::for_ranges(attention.key.dims()[0] * groups, piece, |units| {
        // SAFETY: each unit has its own group.
        units.for_each(|unit| unsafe {
            problem.backward([unit / groups, unit % groups], saved, gradients)
        });
    });
    created.map(|(array, _)| array)
}
