//! Device memory: a caching allocator, and the buffers behind arrays.
//!
//! All work is on one stream, so a block may be given out again as soon as the host lets go of it:
//! whatever is queued for its new owner runs after whatever was queued for the old one.

use super::gpu::{Gpu, State, lock};
use super::library::Status;
use crate::array::{Array, Memory};
use crate::element::DType;
use crate::error::{Error, OrPanic, Result};
use crate::shape::{Dims, Layout};
use cudarc::driver::sys::{self, CUresult};
use std::collections::HashMap;
use std::sync::Arc;

/// The blocks that nobody holds, by size.
#[derive(Default)]
pub struct Pool {
    free: HashMap<usize, Vec<u64>>,
    /// The bytes taken from the driver, free blocks included.
    reserved: usize,
    peak: usize,
}

/// One allocation of the driver's, aligned to 256 bytes. It goes back to the pool when dropped.
pub struct Block {
    gpu: &'static Gpu,
    pub address: u64,
    pub size: usize,
}

impl Drop for Block {
    fn drop(&mut self) {
        lock(&self.gpu.pool).free.entry(self.size).or_default().push(self.address);
    }
}

/// An array's memory. A graph holds the block and not the buffer, so the array stays unique.
struct Buffer {
    block: Arc<Block>,
}

fn array_in(block: Arc<Block>, layout: Layout, dtype: DType) -> Array {
    let place = block.gpu.place();
    Array::new(Arc::new(Buffer { block }), layout, dtype, place)
}

impl Memory for Buffer {
    fn size(&self) -> usize {
        self.block.size
    }
}

/// Where an array is. It keeps the memory, but does not count as one of the buffer's owners.
pub struct Home {
    block: Arc<Block>,
    layout: Layout,
    dtype: DType,
}

impl Home {
    /// `array` is on a GPU.
    pub fn of(array: &Array) -> Self {
        Self {
            block: array.memory::<Buffer>().block.clone(),
            layout: *array.layout(),
            dtype: array.dtype(),
        }
    }

    /// Whether `array` is somewhere in the same memory.
    pub fn overlaps(&self, array: &Array) -> bool {
        Arc::ptr_eq(&self.block, &array.memory::<Buffer>().block)
    }

    /// Whether `array` is exactly here.
    pub fn holds(&self, array: &Array) -> bool {
        self.overlaps(array) && self.layout == *array.layout()
    }

    /// The array again, for when its other handles are gone.
    pub fn array(&self) -> Array {
        array_in(self.block.clone(), self.layout, self.dtype)
    }
}

/// Sixteen sizes to each doubling, so that shapes which vary a little share their blocks.
fn size_class(bytes: usize) -> Option<usize> {
    let step = 1 << bytes.max(1).ilog2().saturating_sub(4).max(9);
    bytes.max(1).checked_next_multiple_of(step)
}

impl State {
    /// Where the first element of `array` is, for work that is about to be queued.
    pub fn address(&mut self, array: &Array) -> u64 {
        let block = &array.memory::<Buffer>().block;
        if let Some(recording) = &mut self.recording {
            recording.hold(block);
        }
        block.address + (array.layout().offset * array.dtype().size()) as u64
    }
}

impl Gpu {
    /// A block from the pool or the driver, or `None` if memory has run out.
    pub(super) fn block(&self, state: &State, bytes: usize) -> Result<Option<Arc<Block>>> {
        let Some(size) = size_class(bytes) else { return Ok(None) };
        let mut pool = lock(&self.pool);
        let mut address = pool.free.get_mut(&size).and_then(Vec::pop);
        if address.is_none() {
            address = pool.reserve(size)?;
        }
        // Freeing waits for the stream, which a recording forbids.
        if address.is_none() && state.recording.is_none() {
            self.release(&mut pool)?;
            address = pool.reserve(size)?;
        }
        Ok(address.map(|address| Arc::new(Block { gpu: Gpu::at(self.ordinal), address, size })))
    }

    /// Hands the free blocks back to the driver.
    fn release(&self, pool: &mut Pool) -> Result<()> {
        // SAFETY: the stream is never destroyed.
        unsafe { sys::cuStreamSynchronize(self.stream.0) }.check("finish its work")?;
        for (size, addresses) in pool.free.drain() {
            pool.reserved -= size * addresses.len();
            for address in addresses {
                // SAFETY: nobody holds the block, and the work that used it is done.
                unsafe { sys::cuMemFree_v2(address) }.check("free memory")?;
            }
        }
        Ok(())
    }

    pub(super) fn try_empty(&self, layout: Layout, dtype: DType) -> Result<Array> {
        let bytes = layout.dims.count().saturating_mul(dtype.size());
        let mut state = self.enter()?;
        let spare =
            state.recording.as_ref().and_then(|recording| recording.spare(size_class(bytes)?));
        let block = match spare {
            Some(block) => block,
            None => {
                let block = self.block(&state, bytes)?;
                let block = block.ok_or_else(|| self.exhausted(&layout.dims, dtype))?;
                if let Some(recording) = &mut state.recording {
                    recording.own(&block);
                }
                block
            }
        };
        Ok(array_in(block, layout, dtype))
    }

    /// A contiguous array for a kernel's result.
    pub(super) fn output(&self, dims: &[usize], dtype: DType) -> Array {
        self.output_as(Layout::contiguous(Dims::new(dims)), dtype)
    }

    /// The same, with any packed layout.
    pub(super) fn output_as(&self, layout: Layout, dtype: DType) -> Array {
        self.try_empty(layout, dtype).or_panic()
    }

    #[cold]
    pub(super) fn exhausted(&self, dims: &Dims, dtype: DType) -> Error {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the caller has entered the GPU. On failure both stay zero.
        unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) };
        let (bytes, held) =
            (dims.count() as u128 * dtype.size() as u128, lock(&self.pool).reserved);
        Error::Allocation(format!(
            "the GPU is out of memory: {dtype}{dims:?} needs {bytes} bytes, {free} of {total} are \
             free, and this process holds {held}"
        ))
    }

    /// Hands the free blocks back to the driver, unless a step is being captured.
    pub fn release_memory(&self) -> Result<()> {
        let state = self.enter()?;
        if state.recording.is_some() {
            let message = "release_memory waits for the GPU, so a captured step cannot call it";
            return Err(Error::Device(message.into()));
        }
        self.release(&mut lock(&self.pool))
    }

    /// The most bytes that the allocator has held at once.
    pub fn peak_memory(&self) -> usize {
        lock(&self.pool).peak
    }
}

impl Pool {
    fn reserve(&mut self, size: usize) -> Result<Option<u64>> {
        let mut address = 0;
        // SAFETY: the caller has entered the GPU.
        match unsafe { sys::cuMemAlloc_v2(&mut address, size) } {
            // The second is the answer to a size that no GPU could have.
            CUresult::CUDA_ERROR_OUT_OF_MEMORY | CUresult::CUDA_ERROR_INVALID_VALUE => {
                return Ok(None);
            }
            status => status.check("allocate memory")?,
        }
        self.reserved += size;
        self.peak = self.peak.max(self.reserved);
        Ok(Some(address))
    }
}

impl Array {
    /// The same values with the packed `layout`, at the start of a block, as the libraries want
    /// them. They are copied only if they are not there already.
    pub(super) fn aligned(self, layout: Layout) -> Self {
        let dtype = self.dtype();
        match self.layout().offset {
            0 => self.arranged(layout, dtype),
            _ => self.try_copy(layout, dtype).or_panic(),
        }
    }
}
