//! *How* each device computes. These are the only homes of `unsafe`.
#![allow(unsafe_code)]

pub mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
mod methods;

use crate::array::Place;
use crate::kernel::Backend;

impl Place {
    /// The backend that owns this memory.
    #[inline]
    pub(crate) fn backend(self) -> &'static dyn Backend {
        match self {
            Place::Cpu => &cpu::CpuBackend,
            #[cfg(feature = "cuda")]
            Place::Cuda(ordinal) => cuda::backend(ordinal),
        }
    }
}
