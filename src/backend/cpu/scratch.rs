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
    if exact::is_on() {
        let mut arrays = lens.map(|len| memory::scratch::<T>(&[len]));
        return body(arrays.each_mut().map(Array::elements_mut));
    }
    // The extra line keeps buffers whose lengths are powers of two off the same cache sets.
    let rounded = lens.map(|len| len.saturating_add(2 * T::LINE - 1) / T::LINE * T::LINE);
    let total =
        rounded.into_iter().fold(0, usize::saturating_add).saturating_mul(size_of::<T>() / 4);
    let spare = SPARE.with_borrow_mut(Vec::pop).filter(|spare| spare.count() >= total);
    let mut buffer = spare.unwrap_or_else(|| memory::scratch::<f32>(&[total]));
    let mut rest = buffer.host_mut::<T>();
    let result = body(std::array::from_fn(|n| {
        &mut rest.split_off_mut(..rounded[n]).expect("the lengths add up")[..lens[n]]
    }));
    if buffer.count() <= MOST_KEPT {
        SPARE.with_borrow_mut(|spare| spare.push(buffer));
    }
    result
}

/// Drops the buffers that this thread keeps.
pub fn release() {
    SPARE.take();
}
