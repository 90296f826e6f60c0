//! Working memory for one task, kept by its thread so that it is still in that core's cache.

use super::memory;
use crate::array::Array;
use std::cell::RefCell;

/// A larger buffer goes back to the pool.
const MOST_KEPT: usize = 1 << 19;

thread_local! {
    static SPARE: RefCell<Vec<Array>> = const { RefCell::new(Vec::new()) };
}

/// Lends `body` buffers of the given lengths, with unspecified contents. Each starts on a cache
/// line, and at least one more line follows it, so a vector load may run past its end.
#[inline]
pub fn with_scratch<const N: usize, R>(
    lens: [usize; N],
    body: impl FnOnce([&mut [f32]; N]) -> R,
) -> R {
    let rounded = lens.map(|len| len.next_multiple_of(16) + 16);
    let total = rounded.iter().sum();
    let spare = SPARE.with_borrow_mut(Vec::pop).filter(|spare| spare.count() >= total);
    let mut buffer = spare.unwrap_or_else(|| memory::scratch::<f32>(&[total]));
    let mut rest = buffer.host_mut::<f32>();
    let result = body(std::array::from_fn(|n| {
        &mut rest.split_off_mut(..rounded[n]).expect("the lengths add up")[..lens[n]]
    }));
    if buffer.count() <= MOST_KEPT {
        SPARE.with_borrow_mut(|spare| spare.push(buffer));
    }
    result
}
