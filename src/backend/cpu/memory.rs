//! Arrays in main memory, and typed access to them.

use super::allocator::{Block, slack};
use super::fallible;
use crate::array::{Array, Memory, Place};
use crate::element::{DType, Element, Number};
use crate::error::{Error, OrPanic, Result};
use crate::shape::{Dims, Layout};
use std::{slice, sync::Arc};

/// An array with the packed `layout` and unspecified contents.
pub fn try_empty(layout: Layout, dtype: DType) -> Result<Array> {
    let size = layout.dims.iter().try_fold(dtype.size(), |bytes, &size| bytes.checked_mul(size));
    let Some(block) = size.and_then(Block::new) else {
        let bytes = layout.dims.iter().fold(dtype.size() as f64, |n, &size| n * size as f64);
        let dims = layout.dims;
        return Err(Error::Allocation(format!(
            "cannot allocate {bytes} bytes for {dtype}{dims:?}"
        )));
    };
    Ok(Array::new(Arc::new(block), layout, dtype, Place::Cpu))
}

#[inline(never)]
pub fn empty(layout: Layout, dtype: DType) -> Array {
    try_empty(layout, dtype).or_panic()
}

/// A contiguous array with unspecified contents.
#[inline(never)]
pub fn scratch<E: Element>(dims: &[usize]) -> Array {
    empty(Layout::contiguous(Dims::new(dims)), E::DTYPE)
}

/// An empty `Vec` with room for `capacity` items, for a list whose length follows the data. Where
/// `Vec::with_capacity` would abort the process, this panics with an [`Error`].
#[inline]
pub fn vec_with_capacity<T>(capacity: usize) -> Vec<T> {
    #[cold]
    fn refuse(error: Error) -> ! {
        Error::Allocation(format!("{error} of working memory")).panic()
    }
    fallible::with_capacity(capacity).unwrap_or_else(|error| refuse(error))
}

/// `items.collect()`, which fails as [`vec_with_capacity`] does.
#[inline]
pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut list = vec_with_capacity(items.len());
    list.extend(items);
    list
}

/// The address of `offset` in `block`, and the bytes from there on. `alignment` is a power of two.
#[inline]
fn rest_of(block: &Block, offset: usize, alignment: usize) -> (*mut u8, usize) {
    let offset = offset.min(block.size());
    assert!(offset & (alignment - 1) == 0);
    (block.start().wrapping_add(offset), block.size() - offset)
}

impl Array {
    #[inline]
    fn block(&self) -> &Block {
        if self.is_weight() { self.weight().plain().memory() } else { self.memory() }
    }

    /// The start of the whole buffer.
    #[inline]
    pub(in crate::backend) fn host_buffer(&self) -> *mut u8 {
        self.block().start()
    }

    #[inline]
    fn offset_in_bytes(&self) -> usize {
        self.layout().offset * self.dtype().size()
    }

    // The next two are the same for every element type, and are compiled once.

    #[inline(never)]
    fn readable(&self, alignment: usize) -> (*mut u8, usize) {
        let (start, bytes) = rest_of(self.block(), self.offset_in_bytes(), alignment);
        (start, bytes + slack())
    }

    #[inline(never)]
    fn writable(&mut self, alignment: usize) -> (*mut u8, usize) {
        let offset = self.offset_in_bytes();
        rest_of(self.memory_mut(), offset, alignment)
    }

    /// The buffer from the array's first element on, and the [`slack`] after it.
    #[inline]
    pub(super) fn host<T: Number>(&self) -> &[T] {
        let (start, bytes) = self.readable(size_of::<T>());
        // SAFETY: the range is aligned and inside the allocation, whose bytes are initialised, and
        // any bits are a valid number. Writers need `&mut` access to the only handle.
        unsafe { slice::from_raw_parts(start.cast(), bytes / size_of::<T>()) }
    }

    /// The buffer from the array's first element on, for writing. The array must be unique.
    #[inline]
    pub(super) fn host_mut<T: Number>(&mut self) -> &mut [T] {
        let (start, bytes) = self.writable(size_of::<T>());
        // SAFETY: as in `host`, and `memory_mut` has shown that no other handle exists.
        unsafe { slice::from_raw_parts_mut(start.cast(), bytes / size_of::<T>()) }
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
