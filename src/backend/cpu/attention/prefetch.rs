//! Fetches a block's rows of a bias, or of its gradient, before they are needed.
//!
//! Transposing them would otherwise wait for memory. The softmax leaves memory idle, and takes as
//! many steps as those rows have vectors, so each of its steps asks for one.

use crate::backend::cpu::gemm::Matrix;
use crate::backend::cpu::simd::Simd;

/// The default fetches nothing.
#[derive(Clone, Copy, Default)]
pub struct Prefetch<'a>(Option<Matrix<'a>>);

impl<'a> Prefetch<'a> {
    /// They need not exist. One row that all the queries share is not worth fetching.
    pub fn rows(rows: Matrix<'a>) -> Self {
        Self((rows.row_stride != 0).then_some(rows))
    }

    /// The share of the softmax's step for `key`, and the vector of queries from `first_query` on.
    #[inline(always)]
    pub fn step<S: Simd>(self, simd: S, first_query: usize, key: usize) {
        if let Some(rows) = self.0 {
            let lane = key % S::LANES;
            simd.prefetch(rows.skip(first_query + lane, 0).offset(key - lane).as_ptr());
        }
    }
}
