//! The allocator of arrays. It keeps freed blocks for reuse, so after its first steps a training
//! loop meets neither the system's allocator nor a page fault. `cache.rs` decides what is kept.

mod cache;
mod pages;

use super::exact;
use crate::array::Memory;
use cache::{Allocation, Cache};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Thread};
use std::time::Duration;

/// Every block starts on a cache line.
const ALIGNMENT: usize = 64;
/// The bytes in the widest vector.
const SLACK: usize = 64;

/// The bytes after a block's end that may be read, though never written, so that a loop can load a
/// whole vector where it needs a part of one.
#[inline(always)]
pub fn slack() -> usize {
    if exact::is_on() { 0 } else { SLACK }
}

#[inline]
fn cache() -> MutexGuard<'static, Cache> {
    static CACHE: Mutex<Cache> = Mutex::new(Cache::new());
    CACHE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Gives every idle block back to the system.
pub fn release() {
    cache().release();
}

/// Wakes the thread that ages the idle blocks, so that they go back even if the program frees
/// nothing more. If the system refuses the thread, blocks age only by the program's work.
#[cold]
fn wake_timer() {
    static TIMER: OnceLock<Option<Thread>> = OnceLock::new();
    let run = || {
        loop {
            thread::sleep(Duration::from_secs(1));
            if !cache().pass_a_second() {
                thread::park();
            }
        }
    };
    let spawn = || {
        let builder = thread::Builder::new().name("shapegrad-memory".into());
        builder.spawn(run).ok().map(|handle| handle.thread().clone())
    };
    if let Some(timer) = TIMER.get_or_init(spawn) {
        timer.unpark();
    }
}

/// Initialised bytes with unspecified values, which go back to the cache when dropped.
pub struct Block {
    allocation: Allocation,
    size: usize,
}

impl Block {
    /// `None` if the system has no `size` bytes to give, even after the idle blocks have gone back.
    #[inline]
    pub fn new(size: usize) -> Option<Self> {
        let class = cache::class_of(size)?;
        let allocation = match exact::is_on() {
            true => Allocation { base: exact::allocate(size, ALIGNMENT)?, class },
            false => cache().allocate(class)?,
        };
        Some(Self { allocation, size })
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.allocation.base.as_ptr().map_addr(|address| address.next_multiple_of(ALIGNMENT))
    }
}

// SAFETY: a block owns its bytes, as a `Box<[u8]>` does.
unsafe impl Send for Block {}
// SAFETY: a block owns its bytes, as a `Box<[u8]>` does.
unsafe impl Sync for Block {}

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
            return unsafe { exact::free(self.allocation.base, self.size, ALIGNMENT) };
        }
        let mut cache = cache();
        // SAFETY: the allocation came from this cache, and its only owner is going.
        unsafe { cache.put(self.allocation) };
        if cache.needs_timer() {
            drop(cache);
            wake_timer();
        }
    }
}
