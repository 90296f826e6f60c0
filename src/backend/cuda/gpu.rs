//! One GPU: its context, its one stream, and the lock that threads take turns at.

use super::allocator::Allocator;
use super::blas::Blas;
use super::compile::Functions;
use super::dnn::Dnn;
use super::gemm::Gemm;
use super::library::{Handle, Status, lock, obtain};
use super::recording::Recording;
use super::staging::Staging;
use super::versions;
use crate::array::Place;
use crate::error::{Error, Result};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use std::sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

/// The size of the kernels' `Fault`.
pub const FAULT_BYTES: usize = 24;
const MAX_GPUS: usize = 64;

static GPUS: [OnceLock<Gpu>; MAX_GPUS] = [const { OnceLock::new() }; MAX_GPUS];

/// For the tests: how often the host has launched work.
#[derive(Clone, Copy, Debug, Default)]
pub struct Launches {
    /// Our own kernels, including those that went into a graph's recording.
    pub kernels: usize,
    /// Likewise the products, convolutions and copies that NVIDIA's libraries were asked for.
    pub library_calls: usize,
    pub graphs: usize,
}

/// What only the thread that has entered the GPU may touch.
pub struct State {
    pub recording: Option<Recording>,
    pub functions: Functions,
    pub blas: Blas,
    /// Plain cuBLAS and cuDNN are loaded when they are first needed.
    pub gemm: Option<Gemm>,
    pub dnn: Option<Dnn>,
    /// Whether `f32` products may round their factors to 10 bits of mantissa.
    pub tf32: bool,
    pub launches: Launches,
}

/// It lives as long as the process.
pub struct Gpu {
    pub(super) ordinal: usize,
    context: Handle<sys::CUctx_st>,
    pub(super) stream: Handle<sys::CUstream_st>,
    /// The compute capability: 90 for 9.0.
    pub(super) architecture: i32,
    /// The address of the kernels' `Fault`.
    pub(super) fault: u64,
    pub(super) allocator: Mutex<Allocator>,
    pub(super) staging: Mutex<Staging>,
    state: Mutex<State>,
    /// Signalled when a recording ends.
    pub(super) recorded: Condvar,
}

impl Gpu {
    /// How many GPUs the driver shows to this process.
    pub fn count() -> Result<usize> {
        versions::newest_cuda()?;
        // SAFETY: the library is there, and the second call writes one `int`.
        unsafe {
            match sys::cuInit(0) {
                CUresult::CUDA_ERROR_NO_DEVICE => return Ok(0),
                status => status.check("start")?,
            }
            Ok(obtain("count the GPUs", |out| sys::cuDeviceGetCount(out))? as usize)
        }
    }

    pub fn open(ordinal: usize) -> Result<&'static Self> {
        static OPENING: Mutex<()> = Mutex::new(());
        let _alone = lock(&OPENING);
        if let Some(gpu) = GPUS.get(ordinal).and_then(OnceLock::get) {
            return Ok(gpu);
        }
        let count = Self::count()?.min(MAX_GPUS);
        if ordinal >= count {
            return Err(Error::Device(format!(
                "there is no GPU {ordinal}: the driver shows {count}. Check `nvidia-smi` and \
                 CUDA_VISIBLE_DEVICES"
            )));
        }
        let gpu = Self::start(ordinal)?;
        Ok(GPUS[ordinal].get_or_init(|| gpu))
    }

    fn start(ordinal: usize) -> Result<Self> {
        // SAFETY: the driver has been initialised, and each call writes the value asked for.
        unsafe {
            let device = obtain("find the GPU", |out| sys::cuDeviceGet(out, ordinal as i32))?;
            let attribute = |which| {
                obtain("describe the GPU", |out| sys::cuDeviceGetAttribute(out, which, device))
            };
            let major = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
            let minor = attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
            if major < 8 {
                return Err(Error::Device(format!(
                    "GPU {ordinal} has compute capability {major}.{minor}, but 8.0 (Ampere) or \
                     later is needed"
                )));
            }
            let architecture = 10 * major + minor;
            versions::require_nvrtc(architecture)?;
            versions::require_cublaslt()?;
            let context = obtain("open the GPU", |out| sys::cuDevicePrimaryCtxRetain(out, device))?;
            sys::cuCtxSetCurrent(context).check("select the GPU")?;
            let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
            let stream = obtain("make a stream", |out| sys::cuStreamCreate(out, flags))?;
            let fault = obtain("allocate memory", |out| sys::cuMemAlloc_v2(out, FAULT_BYTES))?;
            sys::cuMemsetD8Async(fault, 0, FAULT_BYTES, stream).check("clear memory")?;
            let state = State {
                recording: None,
                functions: Functions::default(),
                blas: Blas::new()?,
                gemm: None,
                dnn: None,
                tf32: false,
                launches: Launches::default(),
            };
            Ok(Self {
                ordinal,
                fault,
                context: Handle(context),
                stream: Handle(stream),
                architecture,
                allocator: Mutex::new(Allocator::new()),
                staging: Mutex::default(),
                state: Mutex::new(state),
                recorded: Condvar::new(),
            })
        }
    }

    /// The GPU that an array is on.
    pub fn at(ordinal: usize) -> &'static Self {
        GPUS[ordinal].get().expect("an array is on a GPU that was opened")
    }

    pub fn place(&self) -> Place {
        Place::Cuda(self.ordinal)
    }

    pub fn set_tf32(&self, allowed: bool) {
        lock(&self.state).tf32 = allowed;
    }

    pub fn launches(&self) -> Launches {
        lock(&self.state).launches
    }

    /// Takes the stream and makes the context current. It waits while another thread records, whose
    /// graph would otherwise swallow this one's work. It is not re-entrant, so allocate first.
    pub(super) fn enter(&self) -> Result<MutexGuard<'_, State>> {
        let foreign =
            |state: &mut State| state.recording.as_ref().is_some_and(Recording::is_foreign);
        let state = self.recorded.wait_while(lock(&self.state), foreign);
        // SAFETY: the context is never released.
        unsafe { sys::cuCtxSetCurrent(self.context.0) }.check("select the GPU")?;
        Ok(state.unwrap_or_else(PoisonError::into_inner))
    }
}
