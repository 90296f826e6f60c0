//! NCCL's collectives without MPI, so that the GPU tests can run them on a machine that has none.

use super::device::Cuda;
use crate::backend::cuda::Communicator;
use crate::element::Number;
use crate::error::Result;
use crate::kernel::Reduction;
use crate::tensor::{OnPlace, Tensor};

type Line<E> = Tensor<(usize,), E, Cuda>;

/// For the tests: one rank's end of a group of GPUs. Nothing checks that the ranks' calls agree.
pub struct Nccl(Communicator);

impl Nccl {
    /// The name of a new group.
    pub fn unique_id() -> Result<[u8; 128]> {
        Communicator::unique_id()
    }

    /// Waits for the other ranks to join.
    pub fn join(dev: &Cuda, id: [u8; 128], rank: usize, size: usize) -> Result<Self> {
        Communicator::new(dev.place(), id, rank, size).map(Self)
    }

    /// The sum, the maximum and the minimum of the ranks' `x`.
    pub fn all_reduce<E: Number>(&self, x: &Line<E>) -> [Result<Line<E>>; 3] {
        [Reduction::Sum, Reduction::Max, Reduction::Min]
            .map(|how| Tensor::from_array(self.0.all_reduce(x.var.array(), how), x.device()))
    }

    /// The `x` of the rank `root`.
    pub fn broadcast<E: Number>(&self, x: &Line<E>, root: usize) -> Result<Line<E>> {
        Tensor::from_array(self.0.broadcast(x.var.array(), root), x.device())
    }

    /// Each rank's `x`, as a row.
    pub fn all_gather<E: Number>(&self, x: &Line<E>) -> Result<Tensor<(usize, usize), E, Cuda>> {
        Tensor::from_array(self.0.all_gather(x.var.array()), x.device())
    }
}
