//! *How* each device computes, behind one checked door. These are the only homes of `unsafe`.
#![allow(unsafe_code)]

mod assemble;
pub mod cpu;
#[cfg(feature = "cuda")]
pub mod cuda;
pub mod door;
mod methods;
mod observer;
#[cfg(test)]
mod refusals;

pub use observer::kernels_run;
