//! One training loop in many processes, started by `mpirun` or Slurm. It needs the feature `mpi`.
//!
//! Tensors on the CPU travel by MPI, and those on a GPU by NCCL.

mod collectives;
mod cores;
mod group;
mod replicas;
mod transport;

pub use collectives::ReduceOp;
pub use group::ProcessGroup;
