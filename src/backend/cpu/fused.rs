//! The fused kernels that the CPU has.

impl crate::kernel::Fused for super::CpuBackend {}
