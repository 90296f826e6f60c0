//! What is added to the scores, and its gradient.
//!
//! A bias has a row for each query, and a block's scores have one for each key. So it is transposed
//! on the way in, and its gradient on the way out.

use super::block::QueryBlock;
use super::heads::{Heads, HeadsMut};
use crate::array::Array;
use crate::backend::cpu::arrange;
use crate::backend::cpu::gemm::{Matrix, MatrixMut, transpose};
use crate::backend::cpu::rows::for_spans;
use crate::backend::cpu::simd::{Simd, with_simd};
use crate::shape::Dims;

/// `bias` as `f32`, with the dims of the `scores`, and with a stride of 1 or 0 along the keys. What
/// repeats is not copied out.
pub fn arranged(bias: &Array, scores: Dims) -> Array {
    let mut distinct = bias.clone();
    for axis in (0..4).filter(|&axis| bias.layout().strides[axis] == 0) {
        distinct = distinct.slice(axis, 0, 1, 1);
    }
    arrange::heads(&distinct).broadcast(scores)
}

/// A `[batch, heads, queries, keys]` bias.
pub struct Bias<'a> {
    heads: Heads<'a>,
    key_stride: usize,
}

impl<'a> Bias<'a> {
    /// From what [`arranged`] gives.
    pub fn of(bias: &'a Array) -> Self {
        Self { heads: Heads::of(bias), key_stride: bias.layout().strides[3] }
    }

    /// Sets `scores` to the block's part of the bias.
    ///
    /// # Safety
    /// The block lies inside the bias.
    pub unsafe fn load(&self, block: &QueryBlock, scores: &mut [f32]) {
        let scores = &mut scores[..block.area()];
        let rows = block.query_rows(self.heads);
        if rows.row_stride == 0 && self.key_stride == 1 {
            // SAFETY: the caller's promise.
            let shared = unsafe { rows.row(0, block.keys) };
            return with_simd!(simd => repeat_across(simd, shared, scores, block.lanes));
        }
        if block.queries.len() < block.lanes {
            scores.fill(0.0);
        }
        if self.key_stride == 1 {
            let to = MatrixMut::new(scores, block.lanes);
            // SAFETY: the caller's promise, and `scores` has been cut to the block's size.
            return unsafe { transpose(rows.transposed(), to, block.keys, block.queries.len()) };
        }
        for row in scores.chunks_exact_mut(block.lanes) {
            for (query, score) in row[..block.queries.len()].iter_mut().enumerate() {
                // SAFETY: the caller's promise.
                *score = unsafe { rows.row(query, 1) }[0];
            }
        }
    }
}

/// Fills each row of `scores` with its number of `values`.
#[inline(always)]
fn repeat_across<S: Simd>(simd: S, values: &[f32], scores: &mut [f32], lanes: usize) {
    for (row, &value) in scores.chunks_exact_mut(lanes).zip(values) {
        for_spans!(simd, lanes, span => span.set(row, simd.splat(value)));
    }
}

/// Adds the gradient of the block's scores to that of the bias, by way of `buffer`.
///
/// # Safety
/// `d_bias` has the dims of the scores and contiguous rows, and no other task has the block's.
pub unsafe fn add_gradient(
    block: &QueryBlock,
    d_scores: &[f32],
    buffer: &mut [f32],
    d_bias: HeadsMut<'_>,
) {
    let by_key = Matrix::row_major(&d_scores[..block.area()], block.lanes);
    let by_query = &mut buffer[..block.queries.len() * block.keys];
    let to = MatrixMut::new(by_query, block.keys);
    // SAFETY: both buffers have been cut to their matrices' sizes.
    unsafe { transpose(by_key.transposed(), to, block.queries.len(), block.keys) };
    for query in 0..block.queries.len() {
        let terms = &by_query[query * block.keys..][..block.keys];
        // SAFETY: the caller's promise.
        let sums = unsafe { block.query_rows(d_bias).row_mut(query, block.keys) };
        with_simd!(simd => for_spans!(simd, terms.len(), span => span.add(sums, span.get(terms))));
    }
}
