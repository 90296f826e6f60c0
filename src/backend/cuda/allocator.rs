//! The caching allocator of one GPU's memory.
//!
//! It takes *segments* from the driver, and cuts each block from the smallest idle span that fits. A
//! block that comes back joins the idle spans beside it. Where sizes vary, that alone would pile up
//! segments that are all too small, so a cache that has grown well past the need hands back its idle
//! segments before it takes another. Segments only ever give way to a larger one, so this settles.
//!
//! All work is on one stream, so a block may be given out again as soon as the host lets go of it:
//! whatever is queued for its new owner runs after whatever was queued for the old one.

use super::library::{Handle, Status, lock};
use crate::array::Place;
use crate::error::Result;
use cudarc::driver::sys::{self, CUresult};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

/// The size of every block is a multiple of this.
const GRAIN: usize = 512;
/// The size of the driver's pages, and of the segments that small blocks share.
const PAGE: usize = 2 << 20;
/// Blocks up to this size have segments of their own, so that a kept loss never pins a large one.
const SMALL: usize = PAGE / 2;

type Stream = Handle<sys::CUstream_st>;

/// In bytes, but for `segments`.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryUse {
    /// In the blocks that somebody holds.
    pub live: usize,
    pub peak_live: usize,
    /// Taken from the driver, idle spans included.
    pub reserved: usize,
    pub peak_reserved: usize,
    /// How many times the driver has given memory.
    pub segments: usize,
}

/// A part of a segment.
#[derive(Clone, Copy)]
pub struct Span {
    pub address: u64,
    pub size: usize,
    segment_address: u64,
    segment_size: usize,
}

impl Span {
    fn end(&self) -> u64 {
        self.address + self.size as u64
    }

    /// The two as one, if `next` follows this in the same segment.
    fn joined(self, next: Self) -> Option<Self> {
        let touches = self.end() == next.address && self.segment_address == next.segment_address;
        touches.then_some(Self { size: self.size + next.size, ..self })
    }
}

/// Memory that is aligned to 256 bytes. It goes back to its allocator when dropped.
pub struct DeviceBlock {
    pub allocator: &'static Mutex<Allocator>,
    pub place: Place,
    pub span: Span,
}

impl Drop for DeviceBlock {
    fn drop(&mut self) {
        let mut allocator = lock(self.allocator);
        allocator.usage.live -= self.span.size;
        allocator.idle_for(self.span.size).put(self.span);
    }
}

/// The size of the block for `bytes`, or `None` if no GPU could have that.
pub fn block_size(bytes: usize) -> Option<usize> {
    (bytes < 1 << 48).then(|| bytes.max(1).next_multiple_of(GRAIN))
}

#[derive(Default)]
struct IdleSpans {
    by_address: BTreeMap<u64, Span>,
    /// The size and the address of each.
    by_size: BTreeSet<(usize, u64)>,
}

impl IdleSpans {
    fn put(&mut self, mut span: Span) {
        let before = self.by_address.range(..span.address).next_back();
        if let Some(joined) = before.and_then(|(_, before)| before.joined(span)) {
            self.remove(joined.address);
            span = joined;
        }
        if let Some(joined) = self.by_address.get(&span.end()).and_then(|&next| span.joined(next)) {
            self.remove(span.end());
            span = joined;
        }
        self.by_address.insert(span.address, span);
        self.by_size.insert((span.size, span.address));
    }

    fn remove(&mut self, address: u64) -> Span {
        let span = self.by_address.remove(&address).expect("it is idle");
        self.by_size.remove(&(span.size, address));
        span
    }

    /// Removes the smallest span of `least` to `most` bytes.
    fn best_fit(&mut self, least: usize, most: usize) -> Option<Span> {
        let &(_, address) = self.by_size.range((least, 0)..=(most, u64::MAX)).next()?;
        Some(self.remove(address))
    }

    fn whole_segments(&self) -> impl Iterator<Item = Span> {
        self.by_address.values().copied().filter(|span| span.size == span.segment_size)
    }
}

pub struct Allocator {
    small: IdleSpans,
    large: IdleSpans,
    /// Whether each block is a whole segment, so that a memory checker sees a kernel stray from it.
    is_exact: bool,
    pub usage: MemoryUse,
}

/// The caller of each method has entered the GPU. Freeing a segment waits for the `stream`.
impl Allocator {
    pub fn new() -> Self {
        Self {
            small: IdleSpans::default(),
            large: IdleSpans::default(),
            is_exact: std::env::var_os("SHAPEGRAD_EXACT_MEMORY").is_some_and(|on| on == "1"),
            usage: MemoryUse::default(),
        }
    }

    fn idle_for(&mut self, size: usize) -> &mut IdleSpans {
        if size <= SMALL { &mut self.small } else { &mut self.large }
    }

    /// A span of `size`, which is a `block_size`, or `None` if memory has run out. With no `stream`
    /// it frees nothing.
    pub fn take(&mut self, size: usize, stream: Option<&Stream>) -> Result<Option<Span>> {
        let most = if self.is_exact { size } else { usize::MAX };
        let found = match self.idle_for(size).best_fit(size, most) {
            None => self.grow(size, stream)?,
            found => found,
        };
        let Some(found) = found else { return Ok(None) };
        let span = Span { size, ..found };
        if found.size > size {
            self.idle_for(size).put(Span { address: span.end(), size: found.size - size, ..found });
        }
        self.usage.live += size;
        self.usage.peak_live = self.usage.peak_live.max(self.usage.live);
        Ok(Some(span))
    }

    /// A new segment for a block of `size`.
    fn grow(&mut self, size: usize, stream: Option<&Stream>) -> Result<Option<Span>> {
        let least = if self.is_exact { size } else { size.next_multiple_of(PAGE) };
        let Some(stream) = stream else { return self.new_segment(least) };
        let need = self.usage.peak_live.max(self.usage.live + size);
        let is_bloated = size > SMALL && self.usage.reserved + least > need + need / 4;
        // Segments that were all too small mean that the sizes are growing, so leave room for more.
        let wanted = match !self.is_exact && is_bloated && self.release(stream)? {
            true => (size + size / 8).next_multiple_of(PAGE),
            false => least,
        };
        if let Some(segment) = self.new_segment(wanted)? {
            return Ok(Some(segment));
        }
        self.release(stream)?;
        self.new_segment(least)
    }

    fn new_segment(&mut self, size: usize) -> Result<Option<Span>> {
        let mut address = 0;
        // SAFETY: the call writes one address.
        match unsafe { sys::cuMemAlloc_v2(&mut address, size) } {
            // The second is the answer to a size that no GPU could have.
            CUresult::CUDA_ERROR_OUT_OF_MEMORY | CUresult::CUDA_ERROR_INVALID_VALUE => {
                return Ok(None);
            }
            status => status.check("allocate memory")?,
        }
        self.usage.segments += 1;
        self.usage.reserved += size;
        self.usage.peak_reserved = self.usage.peak_reserved.max(self.usage.reserved);
        Ok(Some(Span { address, size, segment_address: address, segment_size: size }))
    }

    /// Hands the wholly idle segments back to the driver, and says whether there were any.
    pub fn release(&mut self, stream: &Stream) -> Result<bool> {
        let before = self.usage.reserved;
        for idle in [&mut self.small, &mut self.large] {
            let segments: Vec<Span> = idle.whole_segments().collect();
            if !segments.is_empty() {
                // SAFETY: the stream is never destroyed.
                unsafe { sys::cuStreamSynchronize(stream.0) }.check("finish its work")?;
            }
            for segment in segments {
                idle.remove(segment.address);
                self.usage.reserved -= segment.size;
                // SAFETY: nobody holds a part of the segment, and the work that used it is done.
                unsafe { sys::cuMemFree_v2(segment.address) }.check("free memory")?;
            }
        }
        Ok(self.usage.reserved < before)
    }
}
