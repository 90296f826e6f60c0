//! What calls to NVIDIA's C libraries have in common: statuses, handles and descriptors.

use crate::element::{DType, Working};
use crate::error::{Error, Result};
use cudarc::cublaslt::sys::cudaDataType_t as BlasType;
use cudarc::cudnn::sys::{cudnnDataType_t as DnnType, cudnnStatus_t};
use cudarc::driver::sys::CUresult;
use cudarc::nccl::sys::ncclResult_t;
use cudarc::nvrtc::sys::nvrtcResult;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{collections::HashMap, ffi::c_void, hash::Hash, mem::MaybeUninit, ptr::from_ref};

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A pointer that one of NVIDIA's libraries gave out.
pub struct Handle<T>(pub *mut T);

// SAFETY: the libraries let any thread use a handle, one at a time, which `Gpu::enter` sees to.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

/// What a call to one of NVIDIA's libraries returns.
pub trait Status: Sized + PartialEq + std::fmt::Debug {
    const SUCCESS: Self;

    fn is_out_of_memory(&self) -> bool {
        false
    }

    /// Whether the library only will not do this in this way, and has queued nothing.
    fn is_refusal(&self) -> bool {
        false
    }

    fn check(self, action: &str) -> Result<()> {
        if self == Self::SUCCESS {
            return Ok(());
        }
        let message = format!("CUDA failed to {action}: {self:?}");
        Err(match self.is_out_of_memory() {
            true => Error::Allocation(format!("the GPU is out of memory. {message}")),
            false => Error::Device(message),
        })
    }

    /// Like `check`, but a refusal is `false`.
    fn accepted(self, action: &str) -> Result<bool> {
        if self.is_refusal() { Ok(false) } else { self.check(action).map(|()| true) }
    }
}

impl Status for CUresult {
    const SUCCESS: Self = Self::CUDA_SUCCESS;

    fn is_out_of_memory(&self) -> bool {
        *self == Self::CUDA_ERROR_OUT_OF_MEMORY
    }
}

/// cudarc declares cuBLAS's status once for each of its two libraries.
macro_rules! cublas_status {
    ($($library:ident),*) => {$(
        impl Status for cudarc::$library::sys::cublasStatus_t {
            const SUCCESS: Self = Self::CUBLAS_STATUS_SUCCESS;

            fn is_out_of_memory(&self) -> bool {
                *self == Self::CUBLAS_STATUS_ALLOC_FAILED
            }

            fn is_refusal(&self) -> bool {
                matches!(self, Self::CUBLAS_STATUS_NOT_SUPPORTED | Self::CUBLAS_STATUS_INVALID_VALUE)
            }
        }
    )*};
}

cublas_status!(cublas, cublaslt);

impl Status for cudnnStatus_t {
    const SUCCESS: Self = Self::CUDNN_STATUS_SUCCESS;

    /// Some of the library reports the GPU's memory by the old name for the host's.
    fn is_out_of_memory(&self) -> bool {
        matches!(
            self,
            Self::CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED
                | Self::CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED
        )
    }

    /// Bad parameters are numbered from 2000, unsupported problems from 3000, and faults in
    /// preparing an algorithm from 4000.
    fn is_refusal(&self) -> bool {
        (2000..5000).contains(&(*self as u32)) && !self.is_out_of_memory()
    }
}

impl Status for nvrtcResult {
    const SUCCESS: Self = Self::NVRTC_SUCCESS;
}

impl Status for ncclResult_t {
    const SUCCESS: Self = Self::ncclSuccess;
}

/// The value in `slot`, which `make` gives at the first use.
pub fn made_once<T>(slot: &mut Option<T>, make: impl FnOnce() -> Result<T>) -> Result<&mut T> {
    match slot {
        Some(value) => Ok(value),
        None => Ok(slot.insert(make()?)),
    }
}

/// The value that `call` writes through its argument.
///
/// # Safety
/// If `call` succeeds, it has written a valid `T`.
pub unsafe fn obtain<T, S: Status>(action: &str, call: impl FnOnce(*mut T) -> S) -> Result<T> {
    let mut value = MaybeUninit::uninit();
    call(value.as_mut_ptr()).check(action)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { value.assume_init() })
}

/// A descriptor of one of the libraries, which is destroyed when it is dropped.
pub struct Owned<T, S> {
    handle: Handle<T>,
    destroy: unsafe fn(*mut T) -> S,
}

impl<T, S: Status> Owned<T, S> {
    /// # Safety
    /// If `create` succeeds, it has written a pointer that `destroy` frees.
    pub unsafe fn new(
        create: impl FnOnce(*mut *mut T) -> S,
        destroy: unsafe fn(*mut T) -> S,
    ) -> Result<Self> {
        let action = format!("make a {}", std::any::type_name::<T>());
        // SAFETY: the caller's promise.
        Ok(Self { handle: Handle(unsafe { obtain(&action, create) }?), destroy })
    }

    pub fn get(&self) -> *mut T {
        self.handle.0
    }
}

impl<T, S> Drop for Owned<T, S> {
    fn drop(&mut self) {
        // SAFETY: see `new`.
        unsafe { (self.destroy)(self.handle.0) };
    }
}

/// What a library has decided for each problem. It starts afresh when it has grown large, so that
/// sizes which never repeat do not leak.
pub struct PlanCache<P, T>(HashMap<P, Option<Arc<T>>>);

impl<P: Copy + Eq + Hash, T> PlanCache<P, T> {
    pub fn new() -> Self {
        Self(HashMap::new())
    }

    /// `None` if the library cannot solve `problem`.
    pub fn get(
        &mut self,
        problem: P,
        make: impl FnOnce() -> Result<Option<T>>,
    ) -> Result<Option<Arc<T>>> {
        if let Some(plan) = self.0.get(&problem) {
            return Ok(plan.clone());
        }
        if self.0.len() >= 4096 {
            self.0.clear();
        }
        Ok(self.0.entry(problem).or_insert(make()?.map(Arc::new)).clone())
    }

    /// For when the library has refused to run the plan that it made.
    pub fn replace(&mut self, problem: P, plan: Option<T>) {
        self.0.insert(problem, plan.map(Arc::new));
    }
}

/// What cuBLAS and cuDNN call a float type.
pub struct LibraryType {
    pub blas: BlasType,
    pub dnn: DnnType,
}

pub fn library_type(dtype: DType) -> LibraryType {
    let (blas, dnn) = match dtype {
        DType::F64 => (BlasType::CUDA_R_64F, DnnType::CUDNN_DATA_DOUBLE),
        DType::F32 => (BlasType::CUDA_R_32F, DnnType::CUDNN_DATA_FLOAT),
        DType::F16 => (BlasType::CUDA_R_16F, DnnType::CUDNN_DATA_HALF),
        DType::BF16 => (BlasType::CUDA_R_16BF, DnnType::CUDNN_DATA_BFLOAT16),
        DType::I64 | DType::I32 | DType::I16 | DType::I8 | DType::U8 | DType::Bool => {
            unreachable!("products and convolutions are of floats")
        }
    };
    LibraryType { blas, dnn }
}

/// Calls `with` on a one and a zero of `dtype`'s working type: the libraries' `alpha` and `beta`.
pub fn with_scales<R>(dtype: DType, with: impl FnOnce(*const c_void, *const c_void) -> R) -> R {
    match dtype.working_type() {
        Working::F64 => with(from_ref(&1f64).cast(), from_ref(&0f64).cast()),
        Working::F32 => with(from_ref(&1f32).cast(), from_ref(&0f32).cast()),
        Working::I64 => unreachable!("products and convolutions are of floats"),
    }
}
