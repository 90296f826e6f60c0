//! The CUDA backend.
//!
//! Each primitive queues work on the GPU's one stream and returns; only `download` waits. The
//! kernels are in `kernels/`, and are compiled on first use for the types at hand.

mod attention;
mod blas;
mod compile;
mod conv;
mod fold;
mod fused;
mod gpu;
mod graph;
mod launch;
mod library;
mod lines;
mod map;
mod memory;
#[cfg(feature = "mpi")]
mod nccl;
mod source;
mod step;
mod transfer;

pub use gpu::Gpu;
pub use graph::{Graph, Live};
pub use memory::Home;
#[cfg(feature = "mpi")]
pub use nccl::Communicator;
pub use transfer::waits_for_results;

use crate::array::Array;
use crate::element::{DType, Distribution, random::Key};
use crate::error::Result;
use crate::kernel::{Backend, Formula, Operand, Reduction, Rule, Update};
use crate::shape::{Axes, Dims, Layout};

pub fn backend(ordinal: usize) -> &'static dyn Backend {
    Gpu::at(ordinal)
}

impl Backend for Gpu {
    fn empty(&self, layout: Layout, dtype: DType) -> Result<Array> {
        self.try_empty(layout, dtype)
    }

    fn upload(
        &self,
        dims: Dims,
        dtype: DType,
        fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
    ) -> Result<Array> {
        transfer::upload(self, dims, dtype, fill)
    }

    fn download(&self, x: &Array, read: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        read(&transfer::download(self, x)?)
    }

    fn random(&self, dims: Dims, dtype: DType, from: Distribution, key: Key) -> Result<Array> {
        step::random(self, dims, dtype, from, key)
    }

    fn write(&self, target: &mut Array, region: &Layout, source: &Operand) {
        map::write(self, &target.clone().view(*region), source);
    }

    fn map(
        &self,
        formula: Formula,
        operands: &mut [Operand],
        working: DType,
        layout: Layout,
        dtype: DType,
    ) -> Array {
        map::map(self, formula, operands, working, layout, dtype)
    }

    fn reduce(&self, reduction: Reduction, x: &Array, axes: Axes) -> Array {
        fold::reduce(self, reduction, x, axes)
    }

    fn arg_extreme(&self, x: &Array, axis: usize, largest: bool) -> Array {
        lines::arg_extreme(self, x, axis, largest)
    }

    fn arg_sort(&self, x: &Array, axis: usize, descending: bool, count: usize) -> Array {
        lines::arg_sort(self, x, axis, descending).with_layout(|all| all.sliced(axis, 0, count, 1))
    }

    fn scan(&self, x: &Array, axis: usize, decay: f64, reverse: bool) -> Array {
        lines::scan(self, x, axis, decay, reverse)
    }

    fn gather(&self, x: &Array, index: &Array, axis: usize) -> Result<Array> {
        lines::gather(self, x, index, axis)
    }

    fn scatter_add(
        &self,
        target: Array,
        index: &Array,
        source: &Array,
        axis: usize,
    ) -> Result<Array> {
        Ok(lines::scatter_add(self, target, index, source, axis))
    }

    fn matmul(&self, a: &Array, b: &Array, bias: Option<&Array>) -> Array {
        blas::matmul(self, a, b, bias)
    }

    fn update(&self, rule: Rule, updates: &mut [Update<'_>]) {
        step::update(self, rule, updates);
    }
}
