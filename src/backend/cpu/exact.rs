//! A mode in which a memory checker sees a kernel stray by one element. `.ci/memcheck` uses it.
//!
//! Ordinarily such a fault stays inside memory that the process owns: a block is rounded up to a
//! size class, and a task's scratch buffers lie side by side. In this mode each array and each
//! scratch buffer is a system allocation of exactly its size, which starts as NaNs and is never
//! reused.
//!
//! No kernel writes past an array. A few hot loops do read a whole vector where they need a part
//! of one. Each says so by calling [`lanes_to_read`], and in this mode reads only that part, so
//! whatever the checker reports is a fault.

use super::simd::{Lane, Simd};
use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::LazyLock;

/// Whether `SHAPEGRAD_EXACT_MEMORY` is `1`. A build without debug assertions has no such mode.
#[inline(always)]
pub fn is_on() -> bool {
    static ASKED: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("SHAPEGRAD_EXACT_MEMORY").is_some_and(|on| on == "1"));
    cfg!(debug_assertions) && *ASKED
}

/// The lanes to load where only the first `needed` are used. A whole vector is faster than a masked
/// load, and the slack after every array makes it safe.
#[inline(always)]
pub fn lanes_to_read<T: Lane, S: Simd<T>>(_: S, needed: usize) -> usize {
    if is_on() { needed } else { S::LANES }
}

fn request(size: usize, alignment: usize) -> Layout {
    Layout::from_size_align(size.max(1), alignment).expect("the size fits in isize")
}

/// `size` bytes with every bit set, which is a NaN in each float type.
pub fn allocate(size: usize, alignment: usize) -> Option<NonNull<u8>> {
    // SAFETY: the layout's size is not zero.
    let start = NonNull::new(unsafe { alloc::alloc(request(size, alignment)) })?;
    // SAFETY: these bytes have just been allocated.
    unsafe { start.write_bytes(u8::MAX, size) };
    Some(start)
}

/// # Safety
/// [`allocate`] gave `start` for these arguments, and nothing uses it any more.
pub unsafe fn free(start: NonNull<u8>, size: usize, alignment: usize) {
    // SAFETY: the caller's promise.
    unsafe { alloc::dealloc(start.as_ptr(), request(size, alignment)) };
}
