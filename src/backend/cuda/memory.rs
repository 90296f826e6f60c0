//! The buffers behind arrays on a GPU.

use super::allocator::{DeviceBlock, MemoryUse, block_size};
use super::gpu::{Gpu, State};
use super::library::{Status, lock};
use crate::array::{Array, Memory, Place};
use crate::element::DType;
use crate::error::{Error, OrPanic, Result};
use crate::shape::{Dims, Layout};
use cudarc::driver::sys;
use std::sync::Arc;

/// An array's memory. A graph holds the block and not the buffer, so the array stays unique.
struct Buffer {
    block: Arc<DeviceBlock>,
}

fn array_in(block: Arc<DeviceBlock>, layout: Layout, dtype: DType) -> Array {
    let place = block.place;
    Array::new(Arc::new(Buffer { block }), layout, dtype, place)
}

impl Memory for Buffer {
    fn size(&self) -> usize {
        self.block.span.size
    }
}

/// Where an array is. It keeps the memory, but does not count as one of the buffer's owners.
pub struct Address {
    block: Arc<DeviceBlock>,
    layout: Layout,
    dtype: DType,
}

impl Address {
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

    /// The elements from the first to the last, with any gaps.
    fn span(&self) -> usize {
        self.layout.end().saturating_sub(self.layout.offset)
    }

    fn gpu(&self) -> &'static Gpu {
        let Place::Cuda(ordinal) = self.block.place else { unreachable!("a block is on a GPU") };
        Gpu::at(ordinal)
    }

    /// An array with the same strides in new memory, whose contents are unspecified.
    pub fn allocate_alike(&self) -> Result<Array> {
        let line = Layout::contiguous(Dims::new(&[self.span()]));
        Ok(self.gpu().try_empty(line, self.dtype)?.view(Layout { offset: 0, ..self.layout }))
    }

    /// Queues a copy of `source`, which has the same strides, and is either here or in another block.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        assert!(self.dtype == source.dtype && self.layout.steps_like(&source.layout));
        let (gpu, bytes) = (self.gpu(), self.span() * self.dtype.size());
        let mut state = gpu.enter()?;
        let [to, from] = [self, source].map(|x| state.address(&x.array()));
        if bytes == 0 || to == from {
            return Ok(());
        }
        state.launches.library_calls += 1;
        // SAFETY: each layout lies inside its block.
        unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, bytes, gpu.stream.0) }.check("copy memory")
    }
}

impl State {
    /// Where the first element of `array` is, for work that is about to be queued.
    pub fn address(&mut self, array: &Array) -> u64 {
        let block = &array.memory::<Buffer>().block;
        if let Some(recording) = &mut self.recording {
            recording.hold(block);
        }
        block.span.address + (array.layout().offset * array.dtype().size()) as u64
    }
}

impl Gpu {
    /// A block of at least `bytes`, or `None` if memory has run out.
    pub(super) fn block(&self, state: &State, bytes: usize) -> Result<Option<Arc<DeviceBlock>>> {
        let Some(size) = block_size(bytes) else { return Ok(None) };
        let allocator = &Gpu::at(self.ordinal).allocator;
        // Freeing waits for the stream, which a recording forbids.
        let stream = state.recording.is_none().then_some(&self.stream);
        let span = lock(allocator).take(size, stream)?;
        Ok(span.map(|span| Arc::new(DeviceBlock { allocator, place: self.place(), span })))
    }

    /// Makes a `call` in which the driver or a library may allocate for itself. If that fails, it
    /// hands back the cache and tries once more. Any failure counts, since a want of memory goes by
    /// many names, such as NOT_INITIALIZED and EXECUTION_FAILED.
    pub(super) fn with_room<T>(
        &self,
        state: &mut State,
        mut call: impl FnMut(&mut State) -> Result<T>,
    ) -> Result<T> {
        call(state).or_else(|error| {
            let has_freed = state.recording.is_none()
                && lock(&self.allocator).release(&self.stream).unwrap_or(false);
            if has_freed { call(state) } else { Err(error) }
        })
    }

    /// Hands back the cache if fewer than `bytes` are free, before a call that cannot be repeated.
    pub(super) fn make_room(&self, state: &State, bytes: usize) -> Result<()> {
        let (free, _) = free_and_total();
        if free < bytes && state.recording.is_none() {
            lock(&self.allocator).release(&self.stream)?;
        }
        Ok(())
    }

    pub(super) fn try_empty(&self, layout: Layout, dtype: DType) -> Result<Array> {
        let bytes = layout.dims.count().saturating_mul(dtype.size());
        let mut state = self.enter()?;
        let spare =
            state.recording.as_ref().and_then(|recording| recording.spare(block_size(bytes)?));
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
        let (free, total) = free_and_total();
        let bytes = dims.count() as u128 * dtype.size() as u128;
        let MemoryUse { live, reserved, .. } = self.memory_use();
        Error::Allocation(format!(
            "the GPU is out of memory: {dtype}{dims:?} needs {bytes} bytes, {free} of {total} are \
             free, and this process holds {reserved}, of which tensors use {live}"
        ))
    }

    /// Hands the idle segments back to the driver.
    pub fn release_memory(&self) -> Result<()> {
        let _entered = self.enter()?;
        lock(&self.allocator).release(&self.stream).map(drop)
    }

    pub fn memory_use(&self) -> MemoryUse {
        lock(&self.allocator).usage
    }
}

/// The bytes of the GPU that this thread has entered.
fn free_and_total() -> (usize, usize) {
    let mut free = 0;
    let mut total = 0;
    // SAFETY: the call writes two sizes. On failure both stay zero.
    unsafe { sys::cuMemGetInfo_v2(&mut free, &mut total) };
    (free, total)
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
