//! A block of queries, and its matrix products.

use super::heads::{Heads, HeadsMut};
use crate::backend::cpu::gemm::{Epilogue, Matrix, MatrixMut, Product, transpose};
use std::ops::Range;

/// Some queries of one head.
pub struct QueryBlock {
    pub batch: usize,
    pub head: usize,
    /// The head of the keys and the values.
    pub key_head: usize,
    pub queries: Range<usize>,
    /// The queries, rounded up to whole vectors.
    pub lanes: usize,
    /// The keys that the last query sees.
    pub keys: usize,
}

impl QueryBlock {
    /// This block's rows of an array with a row for each query.
    pub fn query_rows<'a, const W: bool>(&self, heads: Heads<'a, W>) -> Matrix<'a, f32, W> {
        heads.at(self.batch, self.head).skip(self.queries.start, 0)
    }

    /// This block's matrix in an array with a row for each key.
    fn key_rows<'a, const W: bool>(&self, heads: Heads<'a, W>) -> Matrix<'a, f32, W> {
        heads.at(self.batch, self.key_head)
    }

    /// This block's columns of the statistics.
    pub fn statistics<'a, const W: bool>(&self, heads: Heads<'a, W>) -> Matrix<'a, f32, W> {
        heads.at(self.batch, self.head).offset(self.queries.start)
    }

    /// The block's rows of `by_query`, as the columns of a matrix in `buffer`. Spare lanes are zero.
    ///
    /// # Safety
    /// The array has rows of `depth` numbers.
    pub unsafe fn columns<'a>(
        &self,
        by_query: Heads<'_>,
        depth: usize,
        buffer: &'a mut [f32],
    ) -> &'a mut [f32] {
        let columns = &mut buffer[..depth * self.lanes];
        if self.queries.len() < self.lanes {
            columns.fill(0.0);
        }
        let rows = self.query_rows(by_query).transposed();
        // SAFETY: the caller's promise, and the buffer has been cut to the matrix's size.
        unsafe { transpose(rows, MatrixMut::new(columns, self.lanes), depth, self.queries.len()) };
        columns
    }

    /// The dot product of each key's row of `by_key` with each of `columns` goes through `epilogue`
    /// into `products`.
    ///
    /// # Safety
    /// The array's rows are as long as the columns.
    pub unsafe fn dots(
        &self,
        by_key: Heads<'_>,
        columns: &[f32],
        products: &mut [f32],
        epilogue: Epilogue<'_>,
    ) {
        let product = Product {
            m: self.keys,
            k: columns.len() / self.lanes,
            n: self.lanes,
            a: self.key_rows(by_key),
            b: Matrix::row_major(columns, self.lanes),
            c: MatrixMut::new(&mut products[..self.area()], self.lanes),
            epilogue,
        };
        // SAFETY: the caller's promise, and `products` has been cut to its matrix's size.
        unsafe { product.run_direct() };
    }

    /// Sets the block's rows of `by_query` to sums of the rows of `by_key`, weighted by `weights`,
    /// which are laid out as the scores are.
    ///
    /// # Safety
    /// Both arrays have rows of `depth` numbers, and no other task has this block.
    pub unsafe fn sum_over_keys(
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
    pub unsafe fn sum_over_queries(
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
    pub fn area(&self) -> usize {
        self.keys * self.lanes
    }
}
