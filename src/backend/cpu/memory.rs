//! Arrays in main memory, and typed access to them.

use super::pool::{Block, SLACK};
use crate::array::{Array, Memory, Place};
use crate::element::{DType, Element, Number};
use crate::error::{Error, OrPanic, Result};
use crate::shape::{Dims, Layout};
use std::{slice, sync::Arc};

struct Host {
    block: Block,
    size: usize,
}

impl Memory for Host {
    #[inline]
    fn size(&self) -> usize {
        self.size
    }
}

/// An array with the packed `layout` and unspecified contents.
pub fn try_empty(layout: Layout, dtype: DType) -> Result<Array> {
    let size = layout.dims.iter().try_fold(dtype.size(), |bytes, &size| bytes.checked_mul(size));
    let Some(host) = size.and_then(|size| Some(Host { block: Block::new(size)?, size })) else {
        let bytes = layout.dims.iter().fold(dtype.size() as f64, |n, &size| n * size as f64);
        let dims = layout.dims;
        return Err(Error::Allocation(format!(
            "cannot allocate {bytes} bytes for {dtype}{dims:?}"
        )));
    };
    Ok(Array::new(Arc::new(host), layout, dtype, Place::Cpu))
}

pub fn empty(layout: Layout, dtype: DType) -> Array {
    try_empty(layout, dtype).or_panic()
}

/// A contiguous array with unspecified contents.
pub fn scratch<E: Element>(dims: &[usize]) -> Array {
    empty(Layout::contiguous(Dims::new(dims)), E::DTYPE)
}

impl Array {
    /// The byte offset of the first element, and the `T`s from there to the end of the slack.
    #[inline]
    fn extent<T>(&self, host: &Host) -> (usize, usize) {
        let start = (self.layout().offset * self.dtype().size()).min(host.size);
        assert!(start.is_multiple_of(size_of::<T>()));
        (start, (host.size + SLACK - start) / size_of::<T>())
    }

    /// The buffer from the array's first element on, with `SLACK` bytes to spare at the end.
    #[inline]
    pub(super) fn host<T: Number>(&self) -> &[T] {
        let host: &Host = self.memory();
        let (start, len) = self.extent::<T>(host);
        // SAFETY: the range is aligned and inside the block, whose bytes are initialised, and any
        // bits are a valid number. Writers need `&mut` access to the only handle.
        unsafe { slice::from_raw_parts(host.block.start().add(start).cast(), len) }
    }

    /// The same for writing. The array must be unique.
    #[inline]
    pub(super) fn host_mut<T: Number>(&mut self) -> &mut [T] {
        let (start, len) = self.extent::<T>(self.memory());
        let host: &mut Host = self.memory_mut();
        // SAFETY: as in `host`, and `memory_mut` has shown that no other handle exists.
        unsafe { slice::from_raw_parts_mut(host.block.start().add(start).cast(), len) }
    }

    /// Just the elements of a packed array, in memory order.
    #[inline]
    pub(crate) fn elements<T: Number>(&self) -> &[T] {
        &self.host()[..self.count()]
    }

    #[inline]
    pub(crate) fn elements_mut<T: Number>(&mut self) -> &mut [T] {
        let count = self.count();
        &mut self.host_mut()[..count]
    }
}
