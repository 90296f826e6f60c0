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
///
/// It is one pointer, because a small op would otherwise spend its time moving layouts about.
#[derive(Clone)]
pub struct Array(Arc<View>);

#[derive(Clone)]
struct View {
    memory: Arc<dyn Memory>,
    layout: Layout,
    /// The layout's number of elements, which nearly every op asks for.
    count: usize,
    dtype: DType,
    place: Place,
    label: Label,
    is_weight: bool,
}

/// What a recorder knows an array by. A view inherits it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Label {
    /// Tells the recorder.
    pub series: u32,
    pub index: u32,
}

impl Label {
    pub const NONE: Self = Self { series: 0, index: 0 };
    /// The bit that is set in the series of a sample of `vmap`.
    pub const SAMPLE: u32 = 1 << 31;

    /// Whether the array has only the first sample's values, and so is of no use outside its `vmap`.
    #[inline]
    pub fn is_a_samples(self) -> bool {
        self.series & Self::SAMPLE != 0
    }
}

fn holds(memory: &dyn Memory, layout: &Layout, dtype: DType) -> bool {
    layout.end().checked_mul(dtype.size()).is_some_and(|bytes| bytes <= memory.size())
}

impl Array {
    pub fn new(memory: Arc<dyn Memory>, layout: Layout, dtype: DType, place: Place) -> Self {
        let (count, label) = (layout.dims.count(), Label::NONE);
        Self::of(View { memory, layout, count, dtype, place, label, is_weight: false })
    }

    /// An array on the CPU whose memory never changes, so that the backend may keep it in other forms.
    pub fn of_weight(memory: Arc<dyn Memory>, layout: Layout, dtype: DType) -> Self {
        let (count, place, label) = (layout.dims.count(), Place::Cpu, Label::NONE);
        Self::of(View { memory, layout, count, dtype, place, label, is_weight: true })
    }

    /// Whether it is a view of an array from [`of_weight`](Self::of_weight).
    #[inline]
    pub fn is_weight(&self) -> bool {
        self.0.is_weight
    }

    #[inline]
    fn of(view: View) -> Self {
        assert!(holds(&*view.memory, &view.layout, view.dtype), "a view leaves its buffer");
        Self(Arc::new(view))
    }

    #[inline]
    pub fn label(&self) -> Label {
        self.0.label
    }

    /// Labels this handle, and none of its clones.
    pub fn set_label(&mut self, label: Label) {
        Arc::make_mut(&mut self.0).label = label;
    }

    /// The bytes in the whole buffer.
    #[inline]
    pub fn buffer_size(&self) -> usize {
        self.0.memory.size()
    }

    /// The same for arrays that share a buffer, and different for any others that are alive.
    pub fn buffer_address(&self) -> usize {
        Arc::as_ptr(&self.0.memory).addr()
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.0.layout
    }

    #[inline]
    pub fn dims(&self) -> &Dims {
        &self.0.layout.dims
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.0.layout.dims.len()
    }

    /// The number of elements.
    #[inline]
    pub fn count(&self) -> usize {
        self.0.count
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    #[inline]
    pub fn place(&self) -> Place {
        self.0.place
    }

    /// Another view of the same buffer.
    pub fn view(mut self, layout: Layout) -> Self {
        let count = layout.dims.count();
        match Arc::get_mut(&mut self.0) {
            Some(view) if holds(&*view.memory, &layout, view.dtype) => {
                (view.layout, view.count) = (layout, count);
                self
            }
            _ => Self::of(View { memory: Arc::clone(&self.0.memory), layout, count, ..*self.0 }),
        }
    }

    /// The same memory under another device's name, which no kernel may be given.
    #[cfg(test)]
    pub fn claiming_to_be_on(self, place: Place) -> Self {
        Self::new(Arc::clone(&self.0.memory), self.0.layout, self.0.dtype, place)
    }

    /// Whether every element of `layout` would lie inside the buffer.
    pub fn has_room_for(&self, layout: &Layout) -> bool {
        holds(&*self.0.memory, layout, self.0.dtype)
    }

    /// Whether no other array shares the buffer, so that it may be overwritten.
    #[inline]
    pub fn is_unique(&self) -> bool {
        Arc::strong_count(&self.0) == 1
            && Arc::strong_count(&self.0.memory) == 1
            && !self.0.is_weight
    }

    /// The clones of this array, itself included, plus the other views of its buffer.
    #[inline]
    pub fn holders(&self) -> usize {
        Arc::strong_count(&self.0) + Arc::strong_count(&self.0.memory) - 1
    }

    pub fn shares_buffer(&self, other: &Array) -> bool {
        Arc::ptr_eq(&self.0.memory, &other.0.memory)
    }

    /// Whether both are the same view of the same buffer.
    pub fn is_same(&self, other: &Array) -> bool {
        self.shares_buffer(other) && self.0.layout == other.0.layout
    }

    /// The buffer, for the backend that made it.
    #[inline]
    pub fn memory<M: Memory>(&self) -> &M {
        (&*self.0.memory as &dyn Any).downcast_ref().expect("the operands are on one device")
    }

    /// The buffer for writing. The array must be unique.
    #[inline]
    pub fn memory_mut<M: Memory>(&mut self) -> &mut M {
        let memory = Arc::get_mut(&mut self.0)
            .and_then(|view| Arc::get_mut(&mut view.memory))
            .expect("a buffer is written by its sole owner");
        (memory as &mut dyn Any).downcast_mut().expect("the operands are on one device")
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} on {:?}", self.0.dtype, self.dims(), self.0.place)
    }
}
