//! The device.

use crate::array::Place;
use crate::backend::cuda::{Gpu, Launches, MemoryUse};
use crate::element::Generator;
use crate::error::Error;
use crate::tensor::{Device, OnPlace};
use std::fmt;

/// An NVIDIA GPU of compute capability 8.0 or later.
///
/// Ops are queued and return at once; reading a value waits for them. So an index out of range is
/// reported by the next read or [`synchronize`](Self::synchronize), and not by the op that met it.
///
/// ```no_run
/// # use shapegrad::prelude::*;
/// let dev = Cuda::new(0)?;
/// assert_eq!(dev.tensor([1.0f32, 2.0]).square().array(), [1.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Cuda {
    gpu: &'static Gpu,
    generator: Generator,
}

impl Cuda {
    /// The GPU with this number, and seed 0.
    ///
    /// A driver, library or GPU that is missing, or of the wrong version, gives an error that says
    /// what to install. cuDNN is not needed until the first convolution.
    pub fn new(ordinal: usize) -> Result<Self, Error> {
        Self::seeded(ordinal, 0)
    }

    /// The same, with the random numbers of `Cpu::seeded(seed)`, to rounding.
    pub fn seeded(ordinal: usize, seed: u64) -> Result<Self, Error> {
        Ok(Self { gpu: Gpu::open(ordinal)?, generator: Generator::seeded(seed) })
    }

    /// How many GPUs this process can see. A missing driver is an error.
    pub fn count() -> Result<usize, Error> {
        Gpu::count()
    }

    /// Waits for all queued work. An index that was out of range in it is an error.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.gpu.synchronize()
    }

    /// Lets `f32` products and convolutions round their factors to 10 bits of mantissa, so that they
    /// can use the tensor cores. It is off at first, and holds for everything on this GPU.
    pub fn allow_tf32(&self, allowed: bool) {
        self.gpu.set_tf32(allowed);
    }

    /// The most bytes that this process has held on the GPU for tensors, its cache included.
    pub fn peak_memory(&self) -> usize {
        self.gpu.memory_use().peak_reserved
    }

    /// For the tests: how much of the cache this process has needed.
    #[doc(hidden)]
    pub fn memory_use(&self) -> MemoryUse {
        self.gpu.memory_use()
    }

    /// For the tests: how many kernels and graphs this process has launched on the GPU.
    #[doc(hidden)]
    pub fn launches(&self) -> Launches {
        self.gpu.launches()
    }
}

impl fmt::Debug for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place().fmt(f)
    }
}

impl OnPlace for Cuda {
    fn place(&self) -> Place {
        self.gpu.place()
    }

    fn generator_mut(&mut self) -> &mut Generator {
        &mut self.generator
    }

    fn with_generator(&self, generator: Generator) -> Self {
        Self { generator, ..*self }
    }
}

impl Device for Cuda {
    fn generator(&self) -> &Generator {
        &self.generator
    }

    fn release_memory(&self) -> Result<(), Error> {
        self.gpu.release_memory()
    }
}

crate::__params!([] [Cuda] [] AsConstant { inline generator "" });
