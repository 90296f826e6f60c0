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

pub fn empty(layout: Layout, dtype: DType) -> Array {
    try_empty(layout, dtype).or_panic()
}

/// A contiguous array with unspecified contents.
pub fn scratch<E: Element>(dims: &[usize]) -> Array {
    empty(Layout::contiguous(Dims::new(dims)), E::DTYPE)
}

/// An empty `Vec` with room for `capacity` items, for a list whose length follows the data. Where
/// `Vec::with_capacity` would abort the process, this panics with an [`Error`].
#[inline]
pub fn vec_with_capacity<T>(capacity: usize) -> Vec<T> {
    fallible::with_capacity(capacity)
        .unwrap_or_else(|error| Error::Allocation(format!("{error} of working memory")).panic())
}

/// `items.collect()`, which fails as [`vec_with_capacity`] does.
#[inline]
pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Vec<T> {
    let mut list = vec_with_capacity(items.len());
    list.extend(items);
    list
}

impl Array {
    /// The byte offset of the first element, and the `T`s from there to `beyond` bytes past the
    /// block's end.
    #[inline]
    fn extent<T>(&self, block: &Block, beyond: usize) -> (usize, usize) {
        let start = (self.layout().offset * self.dtype().size()).min(block.size());
        assert!(start.is_multiple_of(size_of::<T>()));
        (start, (block.size() + beyond - start) / size_of::<T>())
    }

    #[inline]
    fn block(&self) -> &Block {
        if self.is_weight() { self.weight().plain().memory() } else { self.memory() }
    }

    /// The start of the whole buffer.
    #[inline]
    pub(in crate::backend) fn host_buffer(&self) -> *mut u8 {
        self.block().start()
    }

    /// The buffer from the array's first element on, and the [`slack`] after it.
    #[inline]
    pub(super) fn host<T: Number>(&self) -> &[T] {
        let block = self.block();
        let (start, len) = self.extent::<T>(block, slack());
        // SAFETY: the range is aligned and inside the allocation, whose bytes are initialised, and
        // any bits are a valid number. Writers need `&mut` access to the only handle.
        unsafe { slice::from_raw_parts(block.start().add(start).cast(), len) }
    }

    /// The buffer from the array's first element on, for writing. The array must be unique.
    #[inline]
    pub(super) fn host_mut<T: Number>(&mut self) -> &mut [T] {
        let (start, len) = self.extent::<T>(self.memory(), 0);
        let block: &mut Block = self.memory_mut();
        // SAFETY: as in `host`, and `memory_mut` has shown that no other handle exists.
        unsafe { slice::from_raw_parts_mut(block.start().add(start).cast(), len) }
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
