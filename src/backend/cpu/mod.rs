//! The CPU backend.
//!
//! Work is cut into tasks by the size of the problem and never by the number of threads, so
//! results have the same bits on any number of them.

// The kernels count with plain indices, which unroll where chains of iterators may not.
#![allow(clippy::needless_range_loop)]

mod allocator;
mod attention;
mod cast;
mod channel_norm;
mod conv;
mod copy;
mod exact;
mod fused;
mod gemm;
mod index;
mod lines;
mod map;
mod matmul;
mod max_pool;
mod memory;
mod mix;
mod random;
mod recurrence;
mod reduce;
mod row_norm;
mod rows;
mod scratch;
mod simd;
mod softmax;
mod threads;
mod update;

pub use simd::instruction_set;

use crate::array::Array;
use crate::element::{DType, Distribution, random::Key};
use crate::error::Result;
use crate::kernel::{Backend, Formula, Operand, Reduction, Rule, Update};
use crate::shape::{Axes, Dims, Layout};

pub struct CpuBackend;

impl Backend for CpuBackend {
    fn empty(&self, layout: Layout, dtype: DType) -> Result<Array> {
        memory::try_empty(layout, dtype)
    }

    fn upload(
        &self,
        dims: Dims,
        dtype: DType,
        fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<Array> {
        let mut array = memory::try_empty(Layout::contiguous(dims), dtype)?;
        fill(&mut array.host_mut()[..dims.count() * dtype.size()])?;
        Ok(array)
    }

    fn download(&self, x: &Array, read: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        read(&x.host()[..x.count() * x.dtype().size()])
    }

    fn random(&self, dims: Dims, dtype: DType, from: Distribution, key: Key) -> Result<Array> {
        random::random(dims, dtype, from, key)
    }

    fn write(&self, target: &mut Array, region: &Layout, source: &Operand) {
        copy::write(target, region, source);
    }

    fn map(
        &self,
        formula: Formula,
        operands: &mut [Operand],
        working: DType,
        layout: Layout,
        dtype: DType,
    ) -> Array {
        map::map(formula, operands, working, layout, dtype)
    }

    fn reduce(&self, reduction: Reduction, x: &Array, axes: Axes) -> Array {
        reduce::reduce(reduction, x, axes)
    }

    fn arg_extreme(&self, x: &Array, axis: usize, largest: bool) -> Array {
        lines::arg_extreme(x, axis, largest)
    }

    fn arg_sort(&self, x: &Array, axis: usize, descending: bool, count: usize) -> Array {
        lines::arg_sort(x, axis, descending, count)
    }

    fn scan(&self, x: &Array, axis: usize, decay: f64, reverse: bool) -> Array {
        lines::scan(x, axis, decay, reverse)
    }

    fn gather(&self, x: &Array, index: &Array, axis: usize) -> Result<Array> {
        index::gather(x, index, axis)
    }

    fn scatter_add(
        &self,
        target: Array,
        index: &Array,
        source: &Array,
        axis: usize,
    ) -> Result<Array> {
        index::scatter_add(target, index, source, axis)
    }

    fn matmul(&self, a: &Array, b: &Array, bias: Option<&Array>) -> Array {
        matmul::matmul(a, b, bias)
    }

    fn update(&self, rule: Rule, updates: &mut [Update<'_>]) {
        update::update(rule, updates);
    }
}
