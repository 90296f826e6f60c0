//! The backward pass.

use super::bias::BiasGradient;
use super::block::QueryBlock;
use super::heads::{Heads, HeadsMut, side_by_side};
use super::prefetch::Prefetch;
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
        let d_bias = copies.as_mut().map(BiasGradient::first_of);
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

/// What the backward pass reads and writes.
struct Pass<'a> {
    problem: Problem<'a>,
    statistics: Heads<'a>,
    dy: Heads<'a>,
    d_query: HeadsMut<'a>,
    d_key: HeadsMut<'a>,
    d_value: HeadsMut<'a>,
    /// The first of its copies.
    d_bias: Option<BiasGradient<'a>>,
}

impl Pass<'_> {
    /// # Safety
    /// The arrays have the sizes that belong to the inputs and to `shares`.
    unsafe fn run(&self, shares: &Shares) {
        let queries = self.problem.queries * self.problem.group * shares.units_in_a_task();
        let piece = self.problem.units_per_task(queries);
        threads::for_ranges(shares.copies * shares.parts, piece, |tasks| {
            for (copy, part) in tasks.map(|task| (task / shares.parts, task % shares.parts)) {
                let d_bias = self.d_bias.map(|first| first.skip(copy));
                for (turn, (batch, group)) in shares.units(copy, part).enumerate() {
                    // SAFETY: the caller's promise. Each task has its own units, and its own part.
                    unsafe { self.unit(batch, group, d_bias, turn == 0) };
                }
            }
        });
    }

    /// All that comes from one head of keys. The unit that `is_first` sets its part of `d_bias`.
    ///
    /// # Safety
    /// As for `run`, and no other task has this head of keys, or that part.
    unsafe fn unit(
        &self,
        batch: usize,
        group: usize,
        d_bias: Option<BiasGradient<'_>>,
        is_first: bool,
    ) {
        let problem = &self.problem;
        for member in 0..problem.group {
            let head = group * problem.group + member;
            // The last block sees every key, so it goes first and sets what the others add to.
            for (turn, n) in (0..problem.blocks()).rev().enumerate() {
                let block = problem.nth_block(batch, head, n);
                let epilogue = if member + turn == 0 { Epilogue::Store } else { Epilogue::Add };
                let to_bias = |d_scores: &[f32], buffer: &mut [f32]| {
                    let Some(d_bias) = d_bias else { return };
                    let is_new_head = member == 0 || d_bias.dims[1] > 1;
                    let are_new_rows = turn == 0 || d_bias.dims[2] > 1;
                    // SAFETY: the caller's promise.
                    unsafe {
                        match is_first && is_new_head && are_new_rows {
                            true => d_bias.store(&block, d_scores),
                            false => d_bias.add(&block, d_scores, buffer),
                        }
                    }
                };
                let next = match n {
                    0 => problem.prefetch_bias(batch, head + 1, problem.blocks() - 1),
                    _ => problem.prefetch_bias(batch, head, n - 1),
                };
                let prefetches =
                    [next, d_bias.map(|d_bias| d_bias.prefetch(&block)).unwrap_or_default()];
                // SAFETY: the caller's promise.
                unsafe { self.block(&block, epilogue, prefetches, to_bias) };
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

    /// Sets the block's rows of the queries' gradient, and sends its share of the keys' and the
    /// values' through `epilogue`. `to_bias` is then given the scores' gradient, and a spare buffer.
    ///
    /// # Safety
    /// As for `unit`.
    unsafe fn block(
        &self,
        block: &QueryBlock,
        epilogue: Epilogue<'_>,
        prefetches: [Prefetch<'_>; 2],
        to_bias: impl FnOnce(&[f32], &mut [f32]),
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
            with_simd!(simd => {
                softmax_gradient(simd, weights, d_scores, peaks, inverse_totals, prefetches)
            });
            problem.drop_out(block, weights);
            // SAFETY: the caller's promise.
            unsafe {
                block.sum_over_keys(d_scores, key, depth, self.d_query);
                block.sum_over_queries(d_scores, query, depth, self.d_key, epilogue);
                block.sum_over_queries(weights, self.dy, value_depth, self.d_value, epilogue);
            }
            to_bias(d_scores, weights);
        });
    }
}
