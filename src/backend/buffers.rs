//! The numbered buffers that prepared kernels work in.

use crate::array::{Array, Place};
use crate::element::DType;
use crate::error::{OrPanic, Result};
use crate::kernel::{DynamicArguments, Region};
use crate::shape::{Dims, Layout};
use std::sync::atomic::{Ordering, fence};

/// A kernel whose checks and choices have been made.
pub trait Prepared: Send + Sync {
    fn run(&self, buffers: &mut Buffers, dynamic: &DynamicArguments) -> Result<()>;
}

/// What a buffer holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extent {
    /// In elements.
    pub len: usize,
    pub dtype: DType,
    pub place: Place,
}

impl Extent {
    pub fn bytes(&self) -> usize {
        self.len * self.dtype.size()
    }

    /// All the elements in a line, in a buffer whose first is at `offset`.
    pub fn line(&self, offset: usize) -> Layout {
        Layout { offset, ..Layout::contiguous(Dims::new(&[self.len])) }
    }
}

struct Slot {
    extent: Extent,
    array: Option<Array>,
    /// Where the buffer's first element is in the array's memory.
    origin: usize,
}

/// A buffer in main memory, as far as it may be touched now. Both lengths are in bytes.
#[derive(Clone, Copy)]
struct Span {
    start: *mut u8,
    readable: usize,
    writable: usize,
}

impl Span {
    const NONE: Self = Self { start: std::ptr::null_mut(), readable: 0, writable: 0 };
}

/// A buffer is allocated when it is first written, and copied if it is written while an array
/// outside shares it. So two buffers that are being written never overlap, and no array changes
/// behind its owner's back.
pub struct Buffers {
    slots: Vec<Slot>,
    spans: Vec<Span>,
    /// Working memory for a kernel that runs on this thread alone.
    scratch: Option<Array>,
    scratch_start: *mut u8,
    scratch_size: usize,
}

// SAFETY: each pointer is into an array that this holds.
unsafe impl Send for Buffers {}
// SAFETY: no method uses a pointer through `&self`.
unsafe impl Sync for Buffers {}

impl Buffers {
    pub fn new(extents: &[Extent]) -> Self {
        let slots = extents.iter().map(|&extent| Slot { extent, array: None, origin: 0 }).collect();
        Self {
            slots,
            spans: vec![Span::NONE; extents.len()],
            scratch: None,
            scratch_start: std::ptr::null_mut(),
            scratch_size: 0,
        }
    }

    /// Makes the memory of `array` the buffer of `region`, which describes the array.
    #[inline]
    pub fn put(&mut self, region: &Region, array: Array) {
        let slot = &mut self.slots[region.buffer];
        slot.origin = array.layout().offset.saturating_sub(region.layout.offset);
        let Extent { len, dtype, place } = slot.extent;
        assert!((array.dtype(), array.place()) == (dtype, place));
        assert!(len == 0 || (slot.origin + len) * dtype.size() <= array.buffer_size());
        self.spans[region.buffer] = match place == Place::Cpu && !array.is_weight() {
            true => {
                let start = array.host_buffer().wrapping_add(slot.origin * dtype.size());
                Span { start, readable: slot.extent.bytes(), writable: 0 }
            }
            false => Span::NONE,
        };
        slot.array = Some(array);
    }

    #[inline]
    pub fn release(&mut self, buffer: usize) {
        self.spans[buffer] = Span::NONE;
        self.slots[buffer].array = None;
    }

    /// The array that `region` describes. The buffer keeps its elements.
    pub fn view(&mut self, region: &Region) -> Array {
        self.spans[region.buffer].writable = 0;
        let slot = &self.slots[region.buffer];
        slot.seen_as(slot.array.clone(), region)
    }

    /// The same, leaving the buffer empty, so that the array may be its memory's sole owner.
    #[inline]
    pub fn take(&mut self, region: &Region) -> Array {
        self.spans[region.buffer] = Span::NONE;
        let slot = &mut self.slots[region.buffer];
        let array = slot.array.take();
        slot.seen_as(array, region)
    }

    /// Gives the buffer memory that nothing else shares, with the elements that it had.
    #[inline]
    pub fn own(&mut self, buffer: usize) -> Result<()> {
        if !self.slots[buffer].array.as_ref().is_some_and(Array::is_unique) {
            self.renew(buffer)?;
        }
        // The memory's last other owner may have been reading it on another thread.
        fence(Ordering::Acquire);
        self.spans[buffer].writable = self.spans[buffer].readable;
        Ok(())
    }

    fn renew(&mut self, buffer: usize) -> Result<()> {
        let Slot { extent, ref array, origin } = self.slots[buffer];
        let Extent { dtype, place, .. } = extent;
        let layout = extent.line(0);
        let fresh = match array {
            Some(shared) => shared.clone().view(extent.line(origin)).try_copy(layout, dtype)?,
            None => Array::empty(place, layout, dtype)?,
        };
        self.put(&Region::new(buffer, layout, dtype, place), fresh);
        Ok(())
    }

    /// The address of at least `bytes` of working memory, which are aligned and initialised.
    #[inline]
    pub(super) fn scratch(&mut self, bytes: usize) -> Result<*mut u8> {
        if bytes > self.scratch_size {
            let layout = Layout::contiguous(Dims::new(&[bytes]));
            let scratch = self.scratch.insert(Array::empty(Place::Cpu, layout, DType::U8)?);
            (self.scratch_start, self.scratch_size) = (scratch.host_buffer(), bytes);
        }
        Ok(self.scratch_start)
    }

    /// The address of a buffer in main memory, of which `bytes` will be read.
    #[inline]
    pub(super) fn for_reading(&self, buffer: usize, bytes: usize) -> *mut u8 {
        let span = self.spans[buffer];
        if bytes <= span.readable { span.start } else { self.plain_weight(buffer, bytes) }
    }

    /// A weight has no span, because to ask for its address is to keep its plain elements.
    #[cold]
    fn plain_weight(&self, buffer: usize, bytes: usize) -> *mut u8 {
        let Slot { extent, array, origin } = &self.slots[buffer];
        let weight = array.as_ref().filter(|array| array.is_weight() && bytes <= extent.bytes());
        let weight = weight.expect("a prepared kernel reads inside a buffer that is there");
        weight.host_buffer().wrapping_add(origin * extent.dtype.size())
    }

    /// The address of a buffer in main memory, of which `bytes` will be written. That may move it.
    #[inline]
    pub(super) fn for_writing(&mut self, buffer: usize, bytes: usize) -> *mut u8 {
        if bytes > self.spans[buffer].writable {
            self.own(buffer).or_panic();
            assert!(bytes <= self.spans[buffer].writable, "a prepared kernel writes in its buffer");
        }
        self.spans[buffer].start
    }
}

impl Slot {
    #[inline]
    fn seen_as(&self, array: Option<Array>, region: &Region) -> Array {
        let array = array.expect("a buffer is written before it is read");
        let offset = self.origin + region.layout.offset;
        let layout = array.layout();
        let is_so = layout.offset == offset && layout.strides == region.layout.strides;
        match is_so && layout.dims == region.layout.dims {
            true => array,
            false => array.view(Layout { offset, ..region.layout }),
        }
    }
}
