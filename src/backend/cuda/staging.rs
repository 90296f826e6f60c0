//! Page-locked host memory. The GPU copies from it by itself, so an upload need not wait for the stream.

use super::library::{Handle, Status, lock, obtain};
use crate::error::Result;
use cudarc::driver::sys::{self, CUresult};
use std::ops::RangeInclusive;
use std::sync::Mutex;

/// The driver sends fewer bytes inside the command itself, and more are not worth locking.
const SIZES: RangeInclusive<usize> = 64 << 10..=64 << 20;
/// The most bytes that are ever locked for one GPU.
const LIMIT: usize = 256 << 20;

/// It is never freed.
struct PinnedBuffer {
    start: Handle<u8>,
    size: usize,
    /// Happens when the GPU has read the buffer.
    copied: Handle<sys::CUevent_st>,
}

#[derive(Default)]
pub struct Staging {
    /// The buffers that no upload is filling. The GPU may still be reading them.
    returned: Vec<PinnedBuffer>,
    locked: usize,
}

impl Staging {
    /// A buffer that the GPU is done with, or a new one. `None` if there is no such memory.
    fn take(&mut self, size: usize) -> Option<PinnedBuffer> {
        let is_ready = |buffer: &PinnedBuffer| {
            // SAFETY: the event is never destroyed.
            buffer.size == size
                && unsafe { sys::cuEventQuery(buffer.copied.0) } == CUresult::SUCCESS
        };
        if let Some(position) = self.returned.iter().position(is_ready) {
            return Some(self.returned.remove(position));
        }
        if self.locked + size > LIMIT {
            return None;
        }
        // A failure counts too, so that a host which cannot lock memory is not asked for ever.
        self.locked += size;
        let untimed = sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32;
        // SAFETY: each call writes one pointer, the second to `size` bytes.
        unsafe {
            let copied = obtain("make an event", |out| sys::cuEventCreate(out, untimed)).ok()?;
            let start = obtain("lock memory", |out| sys::cuMemHostAlloc(out, size, 0)).ok()?;
            let start = start.cast::<u8>();
            start.write_bytes(0, size);
            Some(PinnedBuffer { start: Handle(start), size, copied: Handle(copied) })
        }
    }
}

/// The bytes of one upload. Their buffer goes back when this is dropped.
pub struct Staged<'a> {
    staging: &'a Mutex<Staging>,
    buffer: Option<PinnedBuffer>,
    len: usize,
}

impl<'a> Staged<'a> {
    /// `None` if `len` bytes should go from ordinary memory. The caller has entered the GPU.
    pub fn new(staging: &'a Mutex<Staging>, len: usize) -> Option<Self> {
        let size = SIZES.contains(&len).then(|| len.next_power_of_two())?;
        let buffer = lock(staging).take(size)?;
        Some(Self { staging, buffer: Some(buffer), len })
    }

    fn buffer(&self) -> &PinnedBuffer {
        self.buffer.as_ref().expect("it is there until the drop")
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the bytes are initialized, and neither the GPU nor another upload is using them.
        unsafe { std::slice::from_raw_parts_mut(self.buffer().start.0, self.len) }
    }

    /// Queues the copy.
    ///
    /// # Safety
    /// This thread has entered the GPU, and there is room for the bytes at `target`.
    pub unsafe fn send(self, target: u64, stream: sys::CUstream) -> Result<()> {
        let PinnedBuffer { start, copied, .. } = self.buffer();
        let action = "copy to the GPU";
        // SAFETY: the caller's promise, and the buffer is not filled again before the event.
        unsafe {
            sys::cuMemcpyHtoDAsync_v2(target, start.0.cast(), self.len, stream).check(action)?;
            sys::cuEventRecord(copied.0, stream).check(action)
        }
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        lock(self.staging).returned.extend(self.buffer.take());
    }
}
