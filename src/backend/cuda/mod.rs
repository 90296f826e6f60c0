//! The CUDA backend.

mod gpu;
mod memory;
mod nccl;
mod recording;

pub use gpu::Gpu;
pub use nccl::Communicator;

pub fn backend(_ordinal: usize) -> &'static dyn crate::kernel::Backend {
    unreachable!("no array is on a GPU")
}

fn require_libraries() -> crate::error::Result<()> {
    Ok(())
}
