//! The allocator of arrays, which keeps a bounded number of freed blocks for reuse. A training step
//! asks for the same sizes every time, so after the first one it meets neither the system's
//! allocator nor a page fault.

use super::exact;
use crate::array::Memory;
use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Every block starts on a cache line.
const ALIGNMENT: usize = 64;
/// The bytes in the widest vector.
const SLACK: usize = 64;
/// The smallest block is `2^SMALLEST` bytes, and there are `STEPS` sizes to each doubling.
const SMALLEST: u32 = 8;
const STEPS: usize = 4;
const CLASSES: usize = (usize::BITS - SMALLEST - 2) as usize * STEPS;
/// The allocator may always keep this many idle bytes,
const ALWAYS_KEPT: usize = 4 << 20;
/// and never more than this.
const MOST_KEPT: usize = 4 << 30;

/// The bytes after a block's end that may be read, though never written, so that a loop can load a
/// whole vector where it needs a part of one.
#[inline(always)]
pub fn slack() -> usize {
    if exact::is_on() { 0 } else { SLACK }
}

const fn capacity(class: usize) -> usize {
    (STEPS + class % STEPS) << (SMALLEST + (class / STEPS) as u32 - STEPS.ilog2())
}

/// The smallest class that holds `bytes`.
fn class_of(bytes: usize) -> usize {
    let Some(below) = bytes.checked_sub(1).filter(|below| below >> SMALLEST > 0) else { return 0 };
    let doublings = below.ilog2() - SMALLEST;
    let leading_digits = below >> (below.ilog2() - STEPS.ilog2());
    doublings as usize * STEPS + leading_digits - STEPS + 1
}

/// Aligning by hand lets the system hand out zeroed pages lazily; a large alignment would not.
fn request(class: usize) -> Layout {
    Layout::array::<u8>(capacity(class) + SLACK + ALIGNMENT).expect("every class fits in isize")
}

struct Idle {
    base: NonNull<u8>,
    /// The allocator's `returns` when it came back.
    since: u64,
}

// SAFETY: an idle block has no other owner.
unsafe impl Send for Idle {}

struct Allocator {
    idle: [Vec<Idle>; CLASSES],
    idle_bytes: usize,
    live_bytes: usize,
    peak_bytes: usize,
    returns: u64,
}

fn allocator() -> MutexGuard<'static, Allocator> {
    static ALLOCATOR: Mutex<Allocator> = Mutex::new(Allocator {
        idle: [const { Vec::new() }; CLASSES],
        idle_bytes: 0,
        live_bytes: 0,
        peak_bytes: 0,
        returns: 0,
    });
    ALLOCATOR.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Allocator {
    /// An idle block of `class`, or else one under twice the size.
    fn take(&mut self, class: usize, size: usize) -> Option<Block> {
        let class = (class..CLASSES.min(class + STEPS)).find(|&c| !self.idle[c].is_empty())?;
        let Idle { base, .. } = self.idle[class].pop()?;
        self.idle_bytes -= capacity(class);
        Some(self.lend(base, class, size))
    }

    fn lend(&mut self, base: NonNull<u8>, class: usize, size: usize) -> Block {
        self.live_bytes += capacity(class);
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
        Block { base, class, size }
    }

    /// Frees the blocks that have been idle longest, until at most `limit` bytes are.
    fn trim(&mut self, limit: usize) {
        while self.idle_bytes > limit {
            let oldest = (0..CLASSES).filter_map(|c| Some((self.idle[c].first()?.since, c))).min();
            let (_, class) = oldest.expect("idle bytes are in some block");
            let Idle { base, .. } = self.idle[class].remove(0);
            self.idle_bytes -= capacity(class);
            // SAFETY: the block was allocated with this layout, and nothing else refers to it.
            unsafe { alloc::dealloc(base.as_ptr(), request(class)) };
        }
    }
}

/// Initialised bytes with unspecified values, which go back to the allocator when dropped.
pub struct Block {
    base: NonNull<u8>,
    class: usize,
    size: usize,
}

// SAFETY: a block owns its bytes, as a `Box<[u8]>` does.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    /// `None` if the system has no `size` bytes to give.
    pub fn new(size: usize) -> Option<Self> {
        let class = Some(class_of(size)).filter(|&class| class < CLASSES)?;
        if exact::is_on() {
            return exact::allocate(size, ALIGNMENT).map(|base| Self { base, class, size });
        }
        let mut allocator = allocator();
        allocator.take(class, size).or_else(|| {
            // Live and idle blocks together stay within 1.5 times the most that was ever live.
            let live = allocator.live_bytes + capacity(class);
            let peak = allocator.peak_bytes.max(live);
            allocator.trim((peak + peak / 2 - live).max(ALWAYS_KEPT));
            // SAFETY: the layout's size is not zero.
            let base = NonNull::new(unsafe { alloc::alloc_zeroed(request(class)) })?;
            Some(allocator.lend(base, class, size))
        })
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.base.as_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT))
    }
}

impl Memory for Block {
    #[inline]
    fn size(&self) -> usize {
        self.size
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if exact::is_on() {
            // SAFETY: in this mode the block came from `exact::allocate`.
            return unsafe { exact::free(self.base, self.size, ALIGNMENT) };
        }
        let mut allocator = allocator();
        allocator.returns += 1;
        let idle = Idle { base: self.base, since: allocator.returns };
        allocator.idle[self.class].push(idle);
        allocator.live_bytes -= capacity(self.class);
        allocator.idle_bytes += capacity(self.class);
        allocator.trim(MOST_KEPT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_is_the_smallest_that_fits() {
        for bytes in (0..5000).chain([1 << 20, (1 << 20) + 1, 3 << 30]) {
            let class = class_of(bytes);
            assert!(capacity(class) >= bytes && (class == 0 || capacity(class - 1) < bytes));
        }
    }
}
