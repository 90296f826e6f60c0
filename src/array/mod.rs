//! The shape-erased value: a shared buffer, a layout and an element type.

use crate::element::DType;
use crate::shape::{Dims, Layout};
use std::{any::Any, fmt, sync::Arc};

/// Which memory a buffer is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Cpu,
    #[cfg(feature = "cuda")]
    Cuda(usize),
}

/// A backend's buffer. Only that backend can look inside.
pub trait Memory: Any + Send + Sync {
    /// The size in bytes.
    fn size(&self) -> usize;
}

/// A view of a buffer. Clones are cheap, and a buffer is written only through its sole owner.
///
/// Every element of the layout lies inside the buffer. The kernels' safety rests on that, so each
/// way to make an `Array` asserts it.
#[derive(Clone)]
pub struct Array {
    memory: Arc<dyn Memory>,
    layout: Layout,
    dtype: DType,
    place: Place,
}

impl Array {
    pub fn new(memory: Arc<dyn Memory>, layout: Layout, dtype: DType, place: Place) -> Self {
        assert!(layout.end() <= memory.size() / dtype.size(), "a view leaves its buffer");
        Self { memory, layout, dtype, place }
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    #[inline]
    pub fn dims(&self) -> &Dims {
        &self.layout.dims
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.layout.dims.len()
    }

    /// The number of elements.
    #[inline]
    pub fn count(&self) -> usize {
        self.layout.dims.count()
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    #[inline]
    pub fn place(&self) -> Place {
        self.place
    }

    /// Another view of the same buffer.
    pub fn view(self, layout: Layout) -> Self {
        Self::new(self.memory, layout, self.dtype, self.place)
    }

    /// Whether no other array shares the buffer, so that it may be overwritten.
    #[inline]
    pub fn is_unique(&self) -> bool {
        Arc::strong_count(&self.memory) == 1
    }

    /// How many arrays share the buffer.
    #[cfg(feature = "cuda")]
    pub fn holders(&self) -> usize {
        Arc::strong_count(&self.memory)
    }

    /// Whether both are the same view of the same buffer.
    pub fn is_same(&self, other: &Array) -> bool {
        Arc::ptr_eq(&self.memory, &other.memory) && self.layout == other.layout
    }

    /// The buffer, for the backend that made it.
    #[inline]
    pub fn memory<M: Memory>(&self) -> &M {
        (&*self.memory as &dyn Any).downcast_ref().expect("the operands are on one device")
    }

    /// The buffer for writing. The array must be unique.
    #[inline]
    pub fn memory_mut<M: Memory>(&mut self) -> &mut M {
        let memory = Arc::get_mut(&mut self.memory).expect("a buffer is written by its sole owner");
        (memory as &mut dyn Any).downcast_mut().expect("the operands are on one device")
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} on {:?}", self.dtype, self.dims(), self.place)
    }
}
