//! Takes memory from the system, and gives it back.

use super::{ALIGNMENT, SLACK};
use std::alloc::{self, Layout};
use std::ptr::NonNull;

/// A block this large gets huge pages on Linux, which spares most of its misses in the TLB.
const HUGE_PAGE: usize = 2 << 20;

/// Aligning a small block by hand lets the system hand out zeroed pages lazily.
fn request(capacity: usize) -> Layout {
    let is_huge = cfg!(target_os = "linux") && capacity >= HUGE_PAGE;
    Layout::from_size_align(capacity + SLACK + ALIGNMENT, if is_huge { HUGE_PAGE } else { 1 })
        .expect("every class fits in isize")
}

/// Initialised memory for a block of `capacity` bytes, with room to align it and for its slack.
pub fn allocate(capacity: usize) -> Option<NonNull<u8>> {
    let layout = request(capacity);
    #[cfg(target_os = "linux")]
    if layout.align() == HUGE_PAGE {
        return allocate_huge(layout);
    }
    // SAFETY: the layout's size is not zero.
    NonNull::new(unsafe { alloc::alloc_zeroed(layout) })
}

/// `alloc_zeroed` would touch each page before the advice could be given.
#[cfg(target_os = "linux")]
fn allocate_huge(layout: Layout) -> Option<NonNull<u8>> {
    use std::ffi::{c_int, c_void};
    unsafe extern "C" {
        fn madvise(start: *mut c_void, len: usize, advice: c_int) -> c_int;
    }
    const MADV_DONTNEED: c_int = 4;
    const MADV_HUGEPAGE: c_int = 14;
    /// A multiple of every size of page.
    const PAGE: usize = 64 << 10;
    let pages = layout.size() / PAGE * PAGE;
    // SAFETY: the layout's size is not zero, and all that is advised or written is inside the new
    // allocation. Pages that are not needed read as zeros when they are next touched.
    unsafe {
        let start = NonNull::new(alloc::alloc(layout))?;
        madvise(start.as_ptr().cast(), pages, MADV_HUGEPAGE);
        let zeroed =
            if madvise(start.as_ptr().cast(), pages, MADV_DONTNEED) == 0 { pages } else { 0 };
        start.add(zeroed).write_bytes(0, layout.size() - zeroed);
        Some(start)
    }
}

/// # Safety
/// `base` was allocated for `capacity`, and nothing uses it any more.
#[cold]
pub unsafe fn free(base: NonNull<u8>, capacity: usize) {
    // SAFETY: the caller's promise.
    unsafe { alloc::dealloc(base.as_ptr(), request(capacity)) };
}

/// glibc keeps freed pages that lie below a live allocation, until it is asked to return them.
pub fn return_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
}
