//! Attention on `f32` arrays whose last axis is contiguous.
//!
//! A block of queries at a time gets its scores, and only for the keys that it may see. So memory
//! is linear in the length, and a causal mask halves the work. The backward pass recomputes the
//! scores from each query's maximum and total.
//!
//! A block's scores have a row for each key and a lane for each query. So the softmax runs down
//! the columns, and nothing is ever summed across a vector.

use super::gemm::{Epilogue, Matrix, MatrixMut, Product, transpose};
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
struct Heads<'a, const WRITABLE: bool = false> {
    first: Matrix<'a, f32, WRITABLE>,
    batch_stride: usize,
    head_stride: usize,
}

type HeadsMut<'a> = Heads<'a, true>;

impl<'a> Heads<'a> {
    fn of(x: &'a Array) -> Self {
        let strides = x.layout().strides;
        let first = Matrix::row_major(x.host(), strides[2]);
        Self { first, batch_stride: strides[0], head_stride: strides[1] }
    }
}

impl<'a> HeadsMut<'a> {
    fn of_mut(x: &'a mut Array) -> Self {
        let strides = x.layout().strides;
        let first = MatrixMut::new(x.host_mut(), strides[2]);
        Self { first, batch_stride: strides[0], head_stride: strides[1] }
    }
}

impl<'a, const WRITABLE: bool> Heads<'a, WRITABLE> {
    fn at(self, batch: usize, head: usize) -> Matrix<'a, f32, WRITABLE> {
        self.first.offset(batch * self.batch_stride + head * self.head_stride)
    }
}

/// A new array with the heads side by side in memory, so that merging them is a view.
fn side_by_side(dims: Dims) -> Array {
    memory::empty(Layout::ordered(dims, &[0, 2, 1, 3]), DType::F32)
}

/// Some queries of one head.
struct QueryBlock {
    batch: usize,
    head: usize,
    /// The head of the keys and the values.
    key_head: usize,
    queries: Range<usize>,
    /// The queries, rounded up to whole vectors.
    lanes: usize,
    /// The keys that the last query sees.
    keys: usize,
}

impl QueryBlock {
    /// This block's rows of an array with a row for each query.
    fn query_rows<'a, const W: bool>(&self, heads: Heads<'a, W>) -> Matrix<'a, f32, W> {
        heads.at(self.batch, self.head).skip(self.queries.start, 0)
    }

    /// This block's matrix in an array with a row for each key.
    fn key_rows<'a, const W: bool>(&self, heads: Heads<'a, W>) -> Matrix<'a, f32, W> {
        heads.at(self.batch, self.key_head)
    }

    /// This block's columns of the statistics.
    fn statistics<'a, const W: bool>(&self, heads: Heads<'a, W>) -> Matrix<'a, f32, W> {
        heads.at(self.batch, self.head).offset(self.queries.start)
    }

    /// Sets `products` to the dot product of each key's row of `by_key` with each query's row of
    /// `by_query`. The latter are transposed through `buffer`.
    ///
    /// # Safety
    /// Both have rows of `depth` numbers.
    unsafe fn dots(
        &self,
        by_key: Heads<'_>,
        by_query: Heads<'_>,
        depth: usize,
        buffer: &mut [f32],
        products: &mut [f32],
    ) {
        let buffer = &mut buffer[..depth * self.lanes];
        if self.queries.len() < self.lanes {
            buffer.fill(0.0);
        }
        let transposed = MatrixMut::new(buffer, self.lanes);
        let product = Product {
            m: self.keys,
            k: depth,
            n: self.lanes,
            a: self.key_rows(by_key),
            b: transposed.read_only(),
            c: MatrixMut::new(&mut products[..self.area()], self.lanes),
            epilogue: Epilogue::Store,
        };
        // SAFETY: the caller's promise, and both buffers have been cut to their matrices' sizes.
        unsafe {
            transpose(
                self.query_rows(by_query).transposed(),
                transposed,
                depth,
                self.queries.len(),
            );
            product.run_direct();
        }
    }

    /// Sets the block's rows of `by_query` to sums of the rows of `by_key`, weighted by `weights`,
    /// which are laid out as the scores are.
    ///
    /// # Safety
    /// Both arrays have rows of `depth` numbers, and no other task has this block.
    unsafe fn sum_over_keys(
        &self,
        weights: &[f32],
        by_key: Heads<'_>,
        depth: usize,
        by_query: HeadsMut<'_>,
    ) {
        let product = Product {
            m: self.queries.len(),
            k: self.keys,
            n: depth,
            a: Matrix::row_major(&weights[..self.area()], self.lanes).transposed(),
            b: self.key_rows(by_key),
            c: self.query_rows(by_query),
            epilogue: Epilogue::Store,
        };
        // SAFETY: the caller's promise, and `b` is in an array, which has slack.
        unsafe { product.run_direct() };
    }

    /// The transpose of `sum_over_keys`: weighted sums of the block's rows of `by_query` go through
    /// `epilogue` into `by_key`.
    ///
    /// # Safety
    /// Both arrays have rows of `depth` numbers, and no other task has this head of keys.
    unsafe fn sum_over_queries(
        &self,
        weights: &[f32],
        by_query: Heads<'_>,
        depth: usize,
        by_key: HeadsMut<'_>,
        epilogue: Epilogue<'_>,
    ) {
        let product = Product {
            m: self.keys,
            k: self.queries.len(),
            n: depth,
            a: Matrix::row_major(&weights[..self.area()], self.lanes),
            b: self.query_rows(by_query),
            c: self.key_rows(by_key),
            epilogue,
        };
        // SAFETY: the caller's promise, and `b` is in an array, which has slack.
        unsafe { product.run_direct() };
    }

    /// The number of its scores.
    fn area(&self) -> usize {
        self.keys * self.lanes
    }
}

/// Turns each column of `scores` into `exp((score - peak) · scale)`, and notes its peak and one over
/// its total. A column in which every key is hidden gets zeros.
#[inline(always)]
fn exponentiate<S: Simd>(
    simd: S,
    scores: &mut [f32],
    scale: f32,
    peaks: &mut [f32],
    inverse_totals: &mut [f32],
) {
    let lanes = peaks.len();
    let lowest = simd.splat(f32::NEG_INFINITY);
    let scale = simd.splat(scale);
    for_spans!(simd, lanes, span => {
        let mut peak = lowest;
        for row in scores.chunks_exact(lanes) {
            peak = peak.at_least(span.get(row));
        }
        let peak = Vector::select(peak.eq(lowest), peak.zero(), peak);
        let mut total = simd.splat(0.0);
        for row in scores.chunks_exact_mut(lanes) {
            let weight = probability((span.get(row) - peak) * scale);
            span.set(row, weight);
            total = total + weight;
        }
        span.set(peaks, peak);
        span.set(inverse_totals, Vector::select(total.eq(total.zero()), total, total.recip()));
    });
}

/// Multiplies each row of `matrix` by its factor.
///
/// # Safety
/// It has a row of `len` numbers for each factor, and no other task has them.
#[inline(always)]
unsafe fn scale_rows<S: Simd>(simd: S, matrix: MatrixMut<'_>, len: usize, factors: &[f32]) {
    for (n, &factor) in factors.iter().enumerate() {
        // SAFETY: the caller's promise.
        let row = unsafe { matrix.row_mut(n, len) };
        for_spans!(simd, len, span => span.set(row, span.get(row) * simd.splat(factor)));
    }
}

/// Turns `scores` into probabilities, and `gradients` from those of the probabilities into those of
/// the scores.
#[inline(always)]
fn softmax_gradient<S: Simd>(
    simd: S,
    scores: &mut [f32],
    gradients: &mut [f32],
    scale: f32,
    peaks: &[f32],
    inverse_totals: &[f32],
) {
    let lanes = peaks.len();
    let scale = simd.splat(scale);
    for_spans!(simd, lanes, span => {
        let (peak, inverse_total) = (span.get(peaks), span.get(inverse_totals));
        let mut mean = simd.splat(0.0);
        for (row, gradients) in scores.chunks_exact_mut(lanes).zip(gradients.chunks_exact(lanes)) {
            let weight = probability((span.get(row) - peak) * scale) * inverse_total;
            span.set(row, weight);
            mean = weight.mul_add(span.get(gradients), mean);
        }
        for (row, weights) in gradients.chunks_exact_mut(lanes).zip(scores.chunks_exact(lanes)) {
            span.set(row, (span.get(row) - mean) * scale * span.get(weights));
        }
    });
}

/// Which keys each query may see, as a `[batch, heads, queries, keys]` array of `bool`s.
struct Mask<'a> {
    allowed: &'a [u8],
    strides: Dims,
}

impl Mask<'_> {
    fn hide(&self, block: &QueryBlock, scores: &mut [f32]) {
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

/// What the backward pass reads besides the inputs, and what it writes.
struct Backward<'a> {
    statistics: Heads<'a>,
    dy: Heads<'a>,
    d_query: HeadsMut<'a>,
    d_key: HeadsMut<'a>,
    d_value: HeadsMut<'a>,
}

struct Problem<'a> {
    query: Heads<'a>,
    key: Heads<'a>,
    value: Heads<'a>,
    mask: Option<Mask<'a>>,
    causal: bool,
    scale: f32,
    batch: usize,
    heads: usize,
    /// The heads that share one head of keys.
    group: usize,
    queries: usize,
    keys: usize,
    /// The numbers in a query or a key,
    depth: usize,
    /// and in a value.
    value_depth: usize,
    /// The queries in a full block: a whole number of vectors.
    block_len: usize,
}

impl<'a> Problem<'a> {
    fn new(Attention { query, key, value, allowed, causal, scale }: Attention<'a>) -> Self {
        let [batch, heads, queries, depth] = query.dims()[..] else {
            unreachable!("the queries have rank 4")
        };
        let keys = key.dims()[2];
        let mask = |allowed: &'a Array| Mask {
            allowed: allowed.host(),
            strides: allowed.layout().broadcast(query.dims().with(3, keys)).strides,
        };
        Self {
            query: Heads::of(query),
            key: Heads::of(key),
            value: Heads::of(value),
            mask: allowed.map(mask),
            causal,
            scale: scale as f32,
            batch,
            heads,
            group: heads / key.dims()[1],
            queries,
            keys,
            depth,
            value_depth: value.dims()[3],
            block_len: queries.next_multiple_of(WIDEST).min(if keys <= 512 { 32 } else { 64 }),
        }
    }

    /// The keys that the causal mask leaves to `query`.
    fn visible(&self, query: usize) -> usize {
        if self.causal { self.keys.saturating_sub(self.queries - 1 - query) } else { self.keys }
    }

    /// The scores of a full block. Broadcast keys can be more than memory holds.
    fn most_scores(&self) -> usize {
        self.keys.saturating_mul(self.block_len)
    }

    /// The blocks in one head.
    fn blocks(&self) -> usize {
        self.queries.div_ceil(self.block_len)
    }

    fn nth_block(&self, batch: usize, head: usize, n: usize) -> QueryBlock {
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

    /// The block's scores before they are scaled, with −∞ for those that the masks hide.
    fn score(&self, block: &QueryBlock, buffer: &mut [f32], scores: &mut [f32]) {
        // SAFETY: the keys and the queries have this depth.
        unsafe { block.dots(self.key, self.query, self.depth, buffer, scores) };
        with_simd!(simd => self.hide_future(simd, block, scores));
        if let Some(mask) = &self.mask {
            mask.hide(block, scores);
        }
    }

    /// # Safety
    /// The arrays have the sizes that `attention` gives them, and no other task has this block.
    unsafe fn forward(&self, block: &QueryBlock, output: HeadsMut<'_>, statistics: HeadsMut<'_>) {
        let statistics = block.statistics(statistics);
        // SAFETY: the statistics' rows are padded to whole vectors, and this part is the block's.
        let [peaks, inverse_totals] =
            [0, 1].map(|row| unsafe { statistics.row_mut(row, block.lanes) });
        with_scratch([self.depth * block.lanes, self.most_scores()], |[buffer, scores]| {
            let scores = &mut scores[..block.area()];
            self.score(block, buffer, scores);
            with_simd!(simd => exponentiate(simd, scores, self.scale, peaks, inverse_totals));
            // SAFETY: the values and the output have this depth, and the block is this task's.
            unsafe { block.sum_over_keys(scores, self.value, self.value_depth, output) };
        });
        let rows = block.query_rows(output);
        let factors = &inverse_totals[..block.queries.len()];
        // SAFETY: these are the block's rows of the output.
        with_simd!(simd => unsafe { scale_rows(simd, rows, self.value_depth, factors) });
    }

    /// Sets the block's rows of the queries' gradient. Its share of the other two gradients goes
    /// through `epilogue`.
    ///
    /// # Safety
    /// The arrays have the sizes that belong to the inputs, and no other task has this head of keys.
    unsafe fn backward(&self, block: &QueryBlock, arrays: &Backward<'_>, epilogue: Epilogue<'_>) {
        let Self { depth, value_depth, scale, .. } = *self;
        let statistics = block.statistics(arrays.statistics);
        // SAFETY: the statistics' rows are padded to whole vectors, and nobody writes them.
        let [peaks, inverse_totals] = [0, 1].map(|row| unsafe { statistics.row(row, block.lanes) });
        let area = self.most_scores();
        let lens = [depth.max(value_depth) * block.lanes, area, area];
        with_scratch(lens, |[buffer, weights, d_scores]| {
            let (weights, d_scores) = (&mut weights[..block.area()], &mut d_scores[..block.area()]);
            self.score(block, buffer, weights);
            // SAFETY: the values and the output have this depth.
            unsafe { block.dots(self.value, arrays.dy, value_depth, buffer, d_scores) };
            with_simd!(simd => {
                softmax_gradient(simd, weights, d_scores, scale, peaks, inverse_totals)
            });
            // SAFETY: the caller's promise.
            unsafe {
                block.sum_over_keys(d_scores, self.key, depth, arrays.d_query);
                block.sum_over_queries(d_scores, self.query, depth, arrays.d_key, epilogue);
                block.sum_over_queries(weights, arrays.dy, value_depth, arrays.d_value, epilogue);
            }
        });
    }

    /// # Safety
    /// The arrays have the sizes that belong to the inputs.
    unsafe fn gradient(&self, arrays: &Backward<'_>) {
        let groups = self.heads / self.group;
        let piece = self.units_per_task(self.queries * self.group);
        threads::for_ranges(self.batch * groups, piece, |units| {
            for (batch, group) in units.map(|unit| (unit / groups, unit % groups)) {
                // The last block sees every key, so it goes first and sets what the others add to.
                let mut epilogue = Epilogue::Store;
                for head in group * self.group..(group + 1) * self.group {
                    for n in (0..self.blocks()).rev() {
                        // SAFETY: the caller's promise, and each unit has its own head of keys.
                        unsafe { self.backward(&self.nth_block(batch, head, n), arrays, epilogue) };
                        epilogue = Epilogue::Add;
                    }
                }
            }
        });
    }

    /// How many units of work, with `queries` each, make a task.
    fn units_per_task(&self, queries: usize) -> usize {
        WORTH_A_TASK.div_ceil(self.keys.saturating_mul(queries * (self.depth + self.value_depth)))
    }
}

/// The output and the statistics. Those have two rows for each head: each query's largest score,
/// and one over its total.
pub fn attention(attention: Attention<'_>) -> (Array, Array) {
    let problem = Problem::new(attention);
    let Problem { batch, heads, queries, value_depth, .. } = problem;
    let mut output = side_by_side(Dims::new(&[batch, heads, queries, value_depth]));
    let mut statistics =
        memory::scratch::<f32>(&[batch, heads, 2, queries.next_multiple_of(WIDEST)]);
    let output_heads = Heads::of_mut(&mut output);
    let statistics_heads = Heads::of_mut(&mut statistics);
    let blocks = problem.blocks();
    threads::for_ranges(
        batch * heads * blocks,
        problem.units_per_task(problem.block_len),
        |units| {
            for unit in units {
                let block =
                    problem.nth_block(unit / blocks / heads, unit / blocks % heads, unit % blocks);
                // SAFETY: each unit has its own block.
                unsafe { problem.forward(&block, output_heads, statistics_heads) };
            }
        },
    );
    (output, statistics)
}

/// The gradients of the query, the key and the value. If those are parts of one projection, so are
/// these, and joining them is then a view.
pub fn attention_gradient(attention: Attention<'_>, statistics: &Array, dy: &Array) -> [Array; 3] {
    let inputs @ [query, key, value] = [attention.query, attention.key, attention.value];
    let fill = |[d_query, d_key, d_value]: [HeadsMut<'_>; 3]| {
        let (statistics, dy) = (Heads::of(statistics), Heads::of(dy));
        let arrays = Backward { statistics, dy, d_query, d_key, d_value };
        // SAFETY: each gradient has its input's sizes, and the others are the forward pass's.
        unsafe { Problem::new(attention).gradient(&arrays) };
    };
    let one_projection = query.shares_buffer(key)
        && query.shares_buffer(value)
        && inputs.iter().all(|x| x.dims()[2..] == query.dims()[2..]);
    if !one_projection {
        let mut gradients = inputs.map(|x| side_by_side(*x.dims()));
        fill(gradients.each_mut().map(Heads::of_mut));
        return gradients;
    }
    let (heads, key_heads) = (query.dims()[1], key.dims()[1]);
    let firsts = [0, heads, heads + key_heads];
    let mut whole = side_by_side(query.dims().with(1, heads + 2 * key_heads));
    let all = Heads::of_mut(&mut whole);
    fill(firsts.map(|head| Heads { first: all.at(0, head), ..all }));
    std::array::from_fn(|n| {
        whole.clone().with_layout(|layout| layout.sliced(1, firsts[n], inputs[n].dims()[1], 1))
    })
}
