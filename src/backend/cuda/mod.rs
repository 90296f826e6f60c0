//! The CUDA backend.
//!
//! Each primitive queues work on the GPU's one stream and returns; only `download` waits. The
//! kernels are in `kernels/`, and are compiled on first use for the types at hand.

mod allocator;
mod attention;
mod blas;
mod chain;
mod compile;
mod conv;
mod copies;
mod dnn;
mod fold;
mod fused;
mod gemm;
mod gpu;
mod graph;
mod launch;
mod library;
mod lines;
mod map;
mod matmul;
mod memory;
mod nccl;
mod norm;
mod recording;
mod running;
mod source;
mod staging;
mod step;
mod transfer;
mod versions;

pub use allocator::MemoryUse;
pub use chain::{prepare, role};
pub use gpu::{Gpu, Launches};
pub use graph::Graph;
pub use memory::Address;
pub use nccl::Communicator;
pub use recording::Live;

use crate::array::Array;
use crate::element::DType;
use crate::error::Result;
use crate::kernel::{Backend, Fill, Op, Operand, Outcome, Outputs, Update};
use crate::kernel::{arrays, broadcast_layout};
use crate::shape::{Dims, Layout};

impl Backend for Gpu {
    fn empty(&self, layout: Layout, dtype: DType) -> Result<Array> {
        self.try_empty(layout, dtype)
    }

    fn upload(&self, dims: Dims, dtype: DType, fill: Fill<'_>) -> Result<Array> {
        transfer::upload(self, dims, dtype, fill)
    }

    fn download(&self, x: &Array, read: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        read(&transfer::download(self, x)?)
    }

    fn run(&self, op: &Op, operands: &mut [Operand<'_>]) -> Outcome {
        let input = |n: usize| operands[n].array().expect("the contract asks for an array");
        let written = |layout, dtype| {
            self.try_empty(layout, dtype).inspect(|y| map::write(self, y, &operands[0]))
        };
        let y = match *op {
            Op::Fill { dims, dtype } => written(Layout::contiguous(dims), dtype)?,
            Op::Random { dims, dtype, distribution, key } => {
                step::random(self, dims, dtype, distribution, key)?
            }
            Op::Copy { layout, dtype } => written(layout, dtype)?,
            Op::Write { region } => {
                map::write(self, &input(0).clone().view(region), &operands[1]);
                return Ok(Some(Outputs::default()));
            }
            Op::Map { formula, working, dtype } => {
                let layout = broadcast_layout(operands).expect("it was checked");
                map::map(self, formula, operands, working, layout, dtype)
            }
            Op::Reduce { reduction, axes } => fold::reduce(self, reduction, input(0), axes),
            Op::ArgExtreme { axis, largest } => lines::arg_extreme(self, input(0), axis, largest),
            Op::ArgSort { axis, descending, count } => {
                lines::arg_sort(self, input(0), axis, descending).slice(axis, 0, count, 1)
            }
            Op::Scan { axis, decay, reverse } => {
                running::scan(self, input(0), axis, decay, reverse)
            }
            Op::LinearScan { axis, reverse } => {
                let x = operands.get(1).and_then(Operand::array);
                running::linear_scan(self, input(0), x, axis, reverse)
            }
            Op::RunningArgMax { axis } => running::running_arg_max(self, input(0), axis),
            Op::Gather { axis } => lines::gather(self, input(0), input(1), axis)?,
            Op::ScatterAdd { axis } | Op::ScatterMax { axis } => {
                let x = operands[0].take();
                let [index, source] = arrays(&operands[1..]);
                lines::scatter(self, x, index, source, axis, matches!(op, Op::ScatterMax { .. }))
            }
            Op::Matmul => {
                matmul::matmul(self, input(0), input(1), operands.get(2).and_then(Operand::array))
            }
            Op::Update { rule, ref coefficients } | Op::MixedUpdate { rule, ref coefficients } => {
                step::update(self, rule, &Update::each(rule, coefficients, operands));
                return Ok(Some(Outputs::default()));
            }
            _ => return fused::run(self, op, operands),
        };
        Ok(Some(y.into()))
    }
}
