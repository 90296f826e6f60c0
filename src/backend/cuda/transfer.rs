//! Copies between the host and the GPU, and the wait that reports an index out of range.

use super::gpu::{FAULT_BYTES, Gpu};
use super::library::Status;
use super::staging::Staged;
use crate::array::Array;
use crate::backend::fallible;
use crate::element::DType;
use crate::error::{Error, Result};
use crate::shape::{Dims, Layout};
use cudarc::driver::sys;

fn host_bytes(dims: &Dims, dtype: DType) -> Result<Vec<u8>> {
    let len = dims.count().saturating_mul(dtype.size());
    let mut bytes = fallible::with_capacity(len).map_err(|_| {
        Error::Allocation(format!("the host has no room for the {len} bytes of {dtype}{dims:?}"))
    })?;
    bytes.resize(len, 0);
    Ok(bytes)
}

pub fn upload(
    gpu: &Gpu,
    dims: Dims,
    dtype: DType,
    fill: &mut dyn FnMut(&mut [u8]) -> Result<()>,
) -> Result<Array> {
    let array = gpu.try_empty(Layout::contiguous(dims), dtype)?;
    let staged =
        gpu.enter().map(|_entered| Staged::new(&gpu.staging, dims.count() * dtype.size()))?;
    if let Some(mut staged) = staged {
        fill(staged.bytes())?;
        let mut state = gpu.enter()?;
        // SAFETY: the array holds this many bytes.
        unsafe { staged.send(state.address(&array), gpu.stream.0) }?;
        return Ok(array);
    }
    let mut bytes = host_bytes(&dims, dtype)?;
    fill(&mut bytes)?;
    if bytes.is_empty() {
        return Ok(array);
    }
    let mut state = gpu.enter()?;
    let target = state.address(&array);
    // SAFETY: the array holds this many bytes.
    unsafe { gpu.send(target, &bytes) }?;
    Ok(array)
}

/// The bytes of the contiguous `x`.
pub fn download(gpu: &Gpu, x: &Array) -> Result<Vec<u8>> {
    let mut bytes = host_bytes(x.dims(), x.dtype())?;
    let mut state = gpu.enter()?;
    let source = state.address(x);
    // SAFETY: the array holds this many bytes.
    unsafe { gpu.receive(&mut bytes, source) }?;
    gpu.report_fault()?;
    Ok(bytes)
}

impl Gpu {
    /// Waits for all queued work, and reports the first index that was out of range in it.
    pub fn synchronize(&self) -> Result<()> {
        let _entered = self.enter()?;
        self.report_fault()
    }

    /// Queues a copy to the GPU. The driver has read `values` when this returns.
    ///
    /// # Safety
    /// This thread has entered the GPU, and there is room for the values at `target`.
    pub(super) unsafe fn send<T>(&self, target: u64, values: &[T]) -> Result<()> {
        let source = values.as_ptr().cast();
        let len = size_of_val(values);
        // SAFETY: the caller's promise.
        unsafe { sys::cuMemcpyHtoDAsync_v2(target, source, len, self.stream.0) }
            .check("copy to the GPU")
    }

    /// Waits for all queued work, and fills `bytes`.
    ///
    /// # Safety
    /// This thread has entered the GPU, and there are as many bytes at `source`.
    unsafe fn receive(&self, bytes: &mut [u8], source: u64) -> Result<()> {
        // SAFETY: the caller's promise, and the copy is done before `bytes` is used again.
        unsafe {
            if !bytes.is_empty() {
                sys::cuMemcpyDtoHAsync_v2(
                    bytes.as_mut_ptr().cast(),
                    source,
                    bytes.len(),
                    self.stream.0,
                )
                .check("copy from the GPU")?;
            }
            sys::cuStreamSynchronize(self.stream.0).check("finish its work")
        }
    }

    /// The caller has entered the GPU.
    fn report_fault(&self) -> Result<()> {
        let mut fault = [[0; 8]; FAULT_BYTES / 8];
        // SAFETY: the fault has this size, and is never freed.
        unsafe { self.receive(fault.as_flattened_mut(), self.fault) }?;
        let [raised, index, size] = fault.map(i64::from_ne_bytes);
        if raised == 0 {
            return Ok(());
        }
        // SAFETY: as above.
        unsafe { sys::cuMemsetD8Async(self.fault, 0, FAULT_BYTES, self.stream.0) }
            .check("clear memory")?;
        Err(Error::Index(format!(
            "index {index} is out of range for an axis of size {size}, in an earlier op on the GPU"
        )))
    }
}
