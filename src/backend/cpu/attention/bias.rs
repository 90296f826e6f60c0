//! What is added to the scores, and its gradient.
//!
//! A bias has a row for each query, and a block's scores have one for each key. So it is transposed
//! on the way in, and its gradient on the way out.

use super::block::QueryBlock;
use super::heads::{Heads, HeadsMut};
use super::prefetch::Prefetch;
use crate::array::Array;
use crate::backend::cpu::arrange;
use crate::backend::cpu::gemm::{Matrix, MatrixMut, transpose};
use crate::backend::cpu::rows::for_spans;
use crate::backend::cpu::simd::{Simd, with_simd};
use crate::shape::Dims;

/// The rows of the gradient that are written together: few enough to stay in the first-level cache.
const STRIPE: usize = 8;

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

    pub fn prefetch(&self, block: &QueryBlock) -> Prefetch<'a> {
        Prefetch::rows(block.query_rows(self.heads))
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

/// The gradient of a bias, seen with the dims of the scores. Its rows are contiguous.
#[derive(Clone, Copy)]
pub struct BiasGradient<'a> {
    heads: HeadsMut<'a>,
    /// The bias's own.
    pub dims: Dims,
}

impl<'a> BiasGradient<'a> {
    /// The first of some contiguous `copies`, which have an axis before those of the bias.
    pub fn first_of(copies: &'a mut Array) -> Self {
        let dims = Dims::new(&copies.dims()[1..]);
        Self { heads: Heads::repeating(copies.host_mut(), dims), dims }
    }

    /// The copy that lies `copies` further on.
    pub fn skip(self, copies: usize) -> Self {
        Self { heads: self.heads.offset(copies * self.dims.count()), ..self }
    }

    pub fn prefetch(&self, block: &QueryBlock) -> Prefetch<'a> {
        Prefetch::rows(block.query_rows(self.heads).read_only())
    }

    /// Sets the block's rows to the gradient of its scores.
    ///
    /// # Safety
    /// The block lies inside the scores, and no other task has its rows.
    pub unsafe fn store(&self, block: &QueryBlock, d_scores: &[f32]) {
        let rows = block.query_rows(self.heads);
        let keys = self.dims[3];
        // SAFETY: the caller's promise.
        unsafe {
            if self.dims[2] == 1 {
                rows.row_mut(0, keys).fill(0.0);
                return self.add(block, d_scores, &mut []);
            }
            for first in (0..block.queries.len()).step_by(STRIPE) {
                let count = transpose_stripe(block, d_scores, first, rows.skip(first, 0));
                for query in first..first + count {
                    rows.row_mut(query, keys)[block.keys..].fill(0.0);
                }
            }
        }
    }

    /// Adds that gradient to them. If each query has its own row, it goes by way of `buffer`.
    ///
    /// # Safety
    /// As for `store`.
    pub unsafe fn add(&self, block: &QueryBlock, d_scores: &[f32], buffer: &mut [f32]) {
        let rows = block.query_rows(self.heads);
        if self.dims[2] == 1 {
            // SAFETY: the caller's promise.
            let sums = unsafe { rows.row_mut(0, block.keys) };
            return with_simd!(simd => add_across(simd, block, d_scores, sums));
        }
        // SAFETY: the caller's promise.
        with_simd!(simd => unsafe { add_stripes(simd, block, d_scores, buffer, rows) });
    }
}

/// Copies a stripe of the columns of `d_scores`, from column `first` on, to the rows of `to`, and
/// gives their number.
///
/// # Safety
/// `to` has that many rows of the block's keys, and no other task has them.
unsafe fn transpose_stripe(
    block: &QueryBlock,
    d_scores: &[f32],
    first: usize,
    to: MatrixMut<'_>,
) -> usize {
    let count = STRIPE.min(block.queries.len() - first);
    let columns = Matrix::row_major(&d_scores[..block.area()], block.lanes).skip(0, first);
    // SAFETY: the caller's promise, and `d_scores` has been cut to the block's size.
    unsafe { transpose(columns.transposed(), to, count, block.keys) };
    count
}

/// Adds the columns of `d_scores` to `rows`.
///
/// # Safety
/// There is a row of the block's keys for each of its queries, and no other task has them.
#[inline(always)]
unsafe fn add_stripes<S: Simd>(
    simd: S,
    block: &QueryBlock,
    d_scores: &[f32],
    buffer: &mut [f32],
    rows: MatrixMut<'_>,
) {
    let (queries, keys) = (block.queries.len(), block.keys);
    let stripe = &mut buffer[..STRIPE.min(queries) * keys];
    for first in (0..queries).step_by(STRIPE) {
        // SAFETY: the buffer has been cut to hold a stripe.
        let count =
            unsafe { transpose_stripe(block, d_scores, first, MatrixMut::new(stripe, keys)) };
        for row in 0..count {
            // SAFETY: the caller's promise.
            let sums = unsafe { rows.row_mut(first + row, keys) };
            let terms = &stripe[row * keys..][..keys];
            for_spans!(simd, keys, span => span.add(sums, span.get(terms)));
        }
    }
}

/// Adds the total of each row of `d_scores` to its number of `sums`.
#[inline(always)]
fn add_across<S: Simd>(simd: S, block: &QueryBlock, d_scores: &[f32], sums: &mut [f32]) {
    for (sum, row) in sums.iter_mut().zip(d_scores.chunks_exact(block.lanes)) {
        let mut totals = simd.splat(0.0);
        for_spans!(simd, block.queries.len(), span => totals = totals + span.get(row));
        *sum += totals.sum();
    }
}
