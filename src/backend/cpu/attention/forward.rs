//! The forward pass.

use super::block::QueryBlock;
use super::heads::{Heads, HeadsMut, side_by_side};
use super::prefetch::Prefetch;
use super::problem::Problem;
use super::softmax::{exponentiate, scale_rows};
use crate::array::Array;
use crate::backend::cpu::scratch::with_scratch;
use crate::backend::cpu::simd::{Simd, WIDEST, with_simd};
use crate::backend::cpu::{memory, threads};
use crate::kernel::Attention;
use crate::shape::Dims;

/// The output and the statistics. Those have two rows for each head: each query's largest score,
/// and one over its total.
pub fn forward(attention: Attention<'_>) -> (Array, Array) {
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
            let locate = |unit| (unit / blocks / heads, unit / blocks % heads, unit % blocks);
            for unit in units {
                let (batch, head, n) = locate(unit);
                let block = problem.nth_block(batch, head, n);
                let (batch, head, n) = locate(unit + 1);
                let next = problem.prefetch_bias(batch, head, n);
                // SAFETY: each unit has its own block.
                unsafe { attend(&problem, &block, next, output_heads, statistics_heads) };
            }
        },
    );
    (output, statistics)
}

/// # Safety
/// The arrays have the sizes that `forward` gives them, and no other task has this block.
unsafe fn attend(
    problem: &Problem<'_>,
    block: &QueryBlock,
    next: Prefetch<'_>,
    output: HeadsMut<'_>,
    statistics: HeadsMut<'_>,
) {
    let statistics = block.statistics(statistics);
    // SAFETY: the statistics' rows are padded to whole vectors, and this part is the block's.
    let [peaks, inverse_totals] = [0, 1].map(|row| unsafe { statistics.row_mut(row, block.lanes) });
    with_scratch([problem.depth * block.lanes, problem.most_scores()], |[buffer, scores]| {
        let scores = &mut scores[..block.area()];
        problem.score(block, buffer, scores);
        with_simd!(simd => exponentiate(simd, scores, peaks, inverse_totals, next));
        problem.drop_out(block, scores);
        // SAFETY: the values and the output have this depth, and the block is this task's.
        unsafe { block.sum_over_keys(scores, problem.value, problem.value_depth, output) };
    });
    let rows = block.query_rows(output);
    let factors = inverse_totals[..block.queries.len()].iter().copied();
    // SAFETY: these are the block's rows of the output.
    with_simd!(simd => unsafe { scale_rows(simd, rows, problem.value_depth, factors) });
}
