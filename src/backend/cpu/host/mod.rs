//! Runs a [`HostOp`]'s routine on each item of a batch. One thread does a whole item, so the bits do
//! not depend on the number of threads.

// Each routine belongs to a feature.
#![cfg_attr(not(any(feature = "fft", feature = "linalg")), allow(unused))]

mod batch;
#[cfg(feature = "fft")]
mod fourier;
#[cfg(feature = "linalg")]
mod linalg;

use crate::array::Array;
use crate::error::Result;
use crate::kernel::{HostOp, Routine};

/// The operands are in main memory, and none is empty.
pub fn run(op: &HostOp, operands: &[Array]) -> Result<Vec<Array>> {
    match op.routine {
        #[cfg(feature = "fft")]
        Routine::Fourier(transform) => fourier::run(op, transform, operands),
        #[cfg(feature = "linalg")]
        Routine::Linalg(routine) => linalg::run(op, routine, operands),
    }
}
