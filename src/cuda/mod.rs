//! The NVIDIA GPU as a device, and captured training steps.
//!
//! This device has not been run on hardware: see `docs/gpu.md` for what has been checked.

mod capture;
mod device;
mod fingerprint;
mod nccl;

pub use capture::{Captured, CudaTensors};
pub use device::Cuda;
#[doc(hidden)]
pub use nccl::Nccl;
