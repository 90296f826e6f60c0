//! The backward pass.

use super::bias::add_gradient;
use super::block::QueryBlock;
use super::heads::{Heads, HeadsMut, side_by_side};
use super::problem::Problem;
use super::shares::Shares;
use super::softmax::{scale_rows, softmax_gradient};
use crate::array::Array;
use crate::backend::cpu::gemm::Epilogue;
use crate::backend::cpu::scratch::with_scratch;
use crate::backend::cpu::simd::{Simd, with_simd};
use crate::backend::cpu::{memory, threads};
use crate::kernel::{Attention, Reduction};
use crate::shape::{Axes, Dims};
use std::iter::repeat_n;

/// The gradients of the query, the key and the value, and of the bias if it is given its dims.
pub fn backward(
    attention: Attention<'_>,
    statistics: &Array,
    dy: &Array,
    bias: Option<&Dims>,
) -> ([Array; 3], Option<Array>) {
    let problem = Problem::new(attention);
    // A number that is added to all of a query's scores changes nothing.
    let summed = bias.filter(|dims| dims[3] > 1);
    let shares = Shares::new(problem.batch, problem.heads / problem.group, summed);
    let mut copies = summed.map(|dims| memory::scratch::<f32>(&dims.inserted(0, shares.copies)));
    let gradients = input_gradients(attention, |[d_query, d_key, d_value]| {
        let (statistics, dy) = (Heads::of(statistics), Heads::of(dy));
        let d_bias = copies.as_mut().map(BiasCopies::of);
        let pass = Pass { problem, statistics, dy, d_query, d_key, d_value, d_bias };
        // SAFETY: each gradient has its input's sizes, and the others are the forward pass's.
        unsafe { pass.run(&shares) };
    });
    let d_bias = bias.map(|&dims| match copies {
        Some(copies) => copies.reduce(Reduction::Sum, Axes::one(0)).reshape(dims),
        None => dy.full_like(dims, 0),
    });
    (gradients, d_bias)
}

/// The gradients of the query, the key and the value, as `fill` writes them. If those are parts of
/// one projection, so are these, and joining them is then a view.
fn input_gradients(attention: Attention<'_>, fill: impl FnOnce([HeadsMut<'_>; 3])) -> [Array; 3] {
    let inputs @ [query, key, value] = [attention.query, attention.key, attention.value];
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
    fill(firsts.map(|head| all.skip(head)));
    std::array::from_fn(|n| {
        whole.clone().with_layout(|layout| layout.sliced(1, firsts[n], inputs[n].dims()[1], 1))
    })
}

/// Copies of the gradient of the bias, each seen with the dims of the scores.
struct BiasCopies<'a> {
    first: HeadsMut<'a>,
    /// Of one copy.
    dims: Dims,
}

impl<'a> BiasCopies<'a> {
    /// `copies` is contiguous, with an axis before those of the bias.
    fn of(copies: &'a mut Array) -> Self {
        let dims = Dims::new(&copies.dims()[1..]);
        Self { first: Heads::repeating(copies.host_mut(), dims), dims }
    }

    /// One copy, after zeroing the `part`th of its `parts`.
    ///
    /// # Safety
    /// The copy exists, and no other task has that part of it.
    unsafe fn start(&self, copy: usize, part: usize, parts: usize) -> HeadsMut<'a> {
        let heads = self.first.offset(copy * self.dims.count());
        let len = self.dims.count() / parts;
        // SAFETY: the caller's promise. The parts lie one after another.
        unsafe { heads.at(0, 0).offset(part * len).row_mut(0, len) }.fill(0.0);
        heads
    }
}

/// What the backward pass reads and writes.
struct Pass<'a> {
    problem: Problem<'a>,
    statistics: Heads<'a>,
    dy: Heads<'a>,
    d_query: HeadsMut<'a>,
    d_key: HeadsMut<'a>,
    d_value: HeadsMut<'a>,
    d_bias: Option<BiasCopies<'a>>,
}

impl Pass<'_> {
    /// # Safety
    /// The arrays have the sizes that belong to the inputs and to `shares`.
    unsafe fn run(&self, shares: &Shares) {
        let queries = self.problem.queries * self.problem.group * shares.units_in_a_task();
        let piece = self.problem.units_per_task(queries);
        threads::for_ranges(shares.copies * shares.parts, piece, |tasks| {
            for (copy, part) in tasks.map(|task| (task / shares.parts, task % shares.parts)) {
                // SAFETY: the caller's promise. Each task has its own units, and its own part.
                unsafe {
                    let d_bias =
                        self.d_bias.as_ref().map(|all| all.start(copy, part, shares.parts));
                    for (batch, group) in shares.units(copy, part) {
                        self.unit(batch, group, d_bias);
                    }
                }
            }
        });
    }

    /// All that comes from one head of keys.
    ///
    /// # Safety
    /// As for `run`, and no other task has this head of keys, or its part of `d_bias`.
    unsafe fn unit(&self, batch: usize, group: usize, d_bias: Option<HeadsMut<'_>>) {
        let problem = &self.problem;
        // The last block sees every key, so it goes first and sets what the others add to.
        let mut epilogue = Epilogue::Store;
        for head in group * problem.group..(group + 1) * problem.group {
            for n in (0..problem.blocks()).rev() {
                // SAFETY: the caller's promise.
                unsafe { self.block(&problem.nth_block(batch, head, n), epilogue, d_bias) };
                epilogue = Epilogue::Add;
            }
            // SAFETY: the caller's promise.
            unsafe { self.scale(self.d_query, batch, head, problem.queries) };
        }
        // SAFETY: the caller's promise.
        unsafe { self.scale(self.d_key, batch, group, problem.keys) };
    }

    /// Applies the scores' scale to the gradient of one head of queries or keys.
    ///
    /// # Safety
    /// It has that many `rows`, and no other task has them.
    unsafe fn scale(&self, gradient: HeadsMut<'_>, batch: usize, head: usize, rows: usize) {
        let Problem { depth, scale, .. } = self.problem;
        let matrix = gradient.at(batch, head);
        // SAFETY: the caller's promise.
        with_simd!(simd => unsafe { scale_rows(simd, matrix, depth, repeat_n(scale, rows)) });
    }

    /// Sets the block's rows of the queries' gradient, and adds to that of the bias. Its share of
    /// the other two gradients goes through `epilogue`.
    ///
    /// # Safety
    /// As for `unit`.
    unsafe fn block(
        &self,
        block: &QueryBlock,
        epilogue: Epilogue<'_>,
        d_bias: Option<HeadsMut<'_>>,
    ) {
        let problem @ &Problem { query, key, value, depth, value_depth, .. } = &self.problem;
        let statistics = block.statistics(self.statistics);
        // SAFETY: the statistics' rows are padded to whole vectors, and nobody writes them.
        let [peaks, inverse_totals] = [0, 1].map(|row| unsafe { statistics.row(row, block.lanes) });
        let area = problem.most_scores();
        let lens = [depth.max(value_depth) * block.lanes, area, area];
        with_scratch(lens, |[buffer, weights, d_scores]| {
            let (weights, d_scores) = (&mut weights[..block.area()], &mut d_scores[..block.area()]);
            problem.score(block, buffer, weights);
            // SAFETY: the values and the output have this depth.
            unsafe {
                let dy = block.columns(self.dy, value_depth, buffer);
                block.dots(value, dy, d_scores, Epilogue::Store);
            }
            problem.drop_out(block, d_scores);
            with_simd!(simd => softmax_gradient(simd, weights, d_scores, peaks, inverse_totals));
            problem.drop_out(block, weights);
            // SAFETY: the caller's promise.
            unsafe {
                block.sum_over_keys(d_scores, key, depth, self.d_query);
                block.sum_over_queries(d_scores, query, depth, self.d_key, epilogue);
                block.sum_over_queries(weights, self.dy, value_depth, self.d_value, epilogue);
                if let Some(d_bias) = d_bias {
                    add_gradient(block, d_scores, weights, d_bias);
                }
            }
        });
    }
}
