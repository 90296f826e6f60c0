//! Checks that the type system cannot express, for use in `const { .. }` blocks.
//!
//! They run when a generic function is instantiated, so `cargo build` sees them and `cargo check`
//! does not. A size of `None` is known only at run time, and passes.

use super::Shape;

/// Fails the build with `template`, in which each `#` stands for the next of `numbers`.
#[track_caller]
pub const fn fail(template: &str, numbers: &[usize]) -> ! {
    let (template, mut text) = (template.as_bytes(), [0u8; 256]);
    let (mut read, mut written, mut used) = (0, 0, 0);
    while read < template.len() {
        if template[read] == b'#' {
            let number = numbers[used];
            let mut place = if number == 0 { 1 } else { 10usize.pow(number.ilog10()) };
            while place > 0 {
                text[written] = b'0' + (number / place % 10) as u8;
                (written, place) = (written + 1, place / 10);
            }
            used += 1;
        } else {
            text[written] = template[read];
            written += 1;
        }
        read += 1;
    }
    match str::from_utf8(text.split_at(written).0) {
        Ok(message) => panic!("{}", message),
        Err(_) => unreachable!(),
    }
}

/// `template` takes `left`, then `right`.
#[track_caller]
pub const fn equal(template: &str, left: Option<usize>, right: Option<usize>) {
    if let (Some(left), Some(right)) = (left, right)
        && left != right
    {
        fail(template, &[left, right]);
    }
}

/// `template` takes `wanted`, then `size`.
#[track_caller]
pub const fn at_most(template: &str, wanted: usize, size: Option<usize>) {
    if let Some(size) = size
        && wanted > size
    {
        fail(template, &[wanted, size]);
    }
}

/// `template` takes `size`, then `parts`.
#[track_caller]
pub const fn divisible(template: &str, size: Option<usize>, parts: usize) {
    if let Some(size) = size
        && (parts == 0 || !size.is_multiple_of(parts))
    {
        fail(template, &[size, parts]);
    }
}

/// The build-time half of `Feeds`.
#[track_caller]
pub const fn feeds(given: Option<usize>, taken: Option<usize>) {
    equal("a layer that takes # inputs is given #", taken, given);
}

/// The build-time half of `Broadcast` and `SameShape`.
#[track_caller]
pub const fn aligned<S: Shape, R: Shape>() {
    let (mut left, mut right) = (S::SIZES.len(), R::SIZES.len());
    while left > 0 && right > 0 {
        (left, right) = (left - 1, right - 1);
        if !S::STRETCHES[left] && !R::STRETCHES[right] {
            equal("axes of sizes # and # must be equal", S::SIZES[left], R::SIZES[right]);
        }
    }
}

/// That `S` and `R` have one rank, and no axis whose sizes are known to differ.
#[track_caller]
pub const fn alike<S: Shape, R: Shape>() {
    equal(
        "a shape of rank # cannot become one of rank #",
        Some(S::SIZES.len()),
        Some(R::SIZES.len()),
    );
    let mut axis = 0;
    while axis < S::SIZES.len() {
        equal("an axis of size # cannot become one of size #", S::SIZES[axis], R::SIZES[axis]);
        axis += 1;
    }
}

/// That no axis is named twice.
#[track_caller]
pub const fn distinct(axes: &[usize]) {
    let (mut seen, mut n) = (0u8, 0);
    while n < axes.len() {
        if seen >> axes[n] & 1 == 1 {
            fail("axis # is named twice", &[axes[n]]);
        }
        (seen, n) = (seen | 1 << axes[n], n + 1);
    }
}

/// The number of elements in `S`.
pub const fn count<S: Shape>() -> Option<usize> {
    let (mut product, mut axis) = (1usize, 0);
    while axis < S::SIZES.len() {
        let Some(size) = S::SIZES[axis] else { return None };
        (product, axis) = (product.saturating_mul(size), axis + 1);
    }
    Some(product)
}
