//! *How* each device computes, behind one checked door. These are the only homes of `unsafe`.
#![allow(unsafe_code)]

mod assemble;
mod buffers;
pub mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
pub mod door;
mod methods;
pub mod observer;
#[cfg(test)]
mod refusals;

pub use buffers::{Buffers, Extent, Prepared};
pub use cpu::fallible;
pub use observer::{kernels_run, without_kernels};
