//! Working memory for one task, kept by its thread so that it is still in that core's cache.

use super::simd::Lane;
use super::{exact, memory};
use crate::array::Array;
use std::cell::RefCell;

/// A buffer of more `f32`s than this goes back to the allocator.
const MOST_KEPT: usize = 1 << 19;

thread_local! {
    static SPARE: RefCell<Vec<Array>> = const { RefCell::new(Vec::new()) };
}

/// Lends `body` buffers of the given lengths, with unspecified contents. Each starts on a cache line.
///
/// Kernels write these through raw pointers, so a length that could overflow must saturate: memory
/// is then refused.
#[inline]
pub fn with_scratch<const N: usize, R>(
    lens: [usize; N],
    body: impl FnOnce([&mut [f32]; N]) -> R,
) -> R {
    with_scratch_of(lens, body)
}

/// [`with_scratch`] for either working type.
#[inline]
pub fn with_scratch_of<T: Lane, const N: usize, R>(
    lens: [usize; N],
    body: impl FnOnce([&mut [T]; N]) -> R,
) -> R {
    // `is_on` tests this too, but too late to keep a second copy of `body` from being compiled.
    if cfg!(debug_assertions) && exact::is_on() {
        let mut arrays = lens.map(|len| memory::scratch::<T>(&[len]));
        return body(arrays.each_mut().map(Array::elements_mut));
    }
    let mut buffer = borrow::<T>(&lens);
    let result = body(cut(&mut buffer, lens));
    give_back(buffer);
    result
}

/// The room that a buffer takes. The extra line keeps those whose lengths are powers of two off the
/// same cache sets.
#[inline]
fn room<T: Lane>(len: usize) -> usize {
    len.saturating_add(2 * T::LINE - 1) / T::LINE * T::LINE
}

// These three are compiled once, and not into each kernel.

#[inline(never)]
fn borrow<T: Lane>(lens: &[usize]) -> Array {
    let total = lens.iter().map(|&len| room::<T>(len)).fold(0, usize::saturating_add);
    let total = total.saturating_mul(size_of::<T>() / 4);
    let spare = SPARE.with_borrow_mut(Vec::pop).filter(|spare| spare.count() >= total);
    spare.unwrap_or_else(|| memory::scratch::<f32>(&[total]))
}

#[inline(never)]
fn cut<T: Lane, const N: usize>(buffer: &mut Array, lens: [usize; N]) -> [&mut [T]; N] {
    let mut rest = buffer.host_mut::<T>();
    lens.map(|len| &mut rest.split_off_mut(..room::<T>(len)).expect("the lengths add up")[..len])
}

#[inline(never)]
fn give_back(buffer: Array) {
    if buffer.count() <= MOST_KEPT {
        SPARE.with_borrow_mut(|spare| spare.push(buffer));
    }
}

/// Drops the buffers that this thread keeps.
pub fn release() {
    SPARE.take();
}
