//! Casts of a run of evenly spaced elements, between any two element types.

use super::simd::{Simd, Storable, with_simd};
use crate::element::{DType, Element, Number, Scalar, bf16, f16, with_element};

/// Elements that lie `step` elements apart, from the pointer `start` on.
#[derive(Clone, Copy)]
pub struct Run<P> {
    pub start: P,
    pub step: usize,
}

impl<P> Run<P> {
    #[inline(always)]
    pub fn contiguous(start: P) -> Self {
        Self { start, step: 1 }
    }
}

/// Casts `len` elements.
///
/// # Safety
/// Both runs are inside their buffers, and do not overlap.
pub type Cast = unsafe fn(to: Run<*mut u8>, from: Run<*const u8>, len: usize);

/// # Safety
/// See [`Cast`].
unsafe fn cast_each<A: Element, B: Element>(to: Run<*mut u8>, from: Run<*const u8>, len: usize) {
    let (target, source) = (to.start.cast::<B>(), from.start.cast::<A>());
    // SAFETY: the caller's promise covers every access. A `bool` is read as a byte, which is valid
    // whatever a reused block held before.
    unsafe {
        let read = |n: usize| match (A::DTYPE, B::DTYPE) {
            (DType::Bool, _) => (*source.add(n).cast::<u8>() != 0).to::<B>(),
            (from, to) if from == to => *source.add(n).cast::<B>(),
            _ => (*source.add(n)).to::<B>(),
        };
        match (to.step, from.step) {
            (1, 1) if const { A::DTYPE as u8 == B::DTYPE as u8 } => {
                target.copy_from_nonoverlapping(source.cast(), len);
            }
            (1, 1) => (0..len).for_each(|n| target.add(n).write(read(n))),
            (1, 0) => repeat(target, read(0), len),
            _ => (0..len).for_each(|n| target.add(n * to.step).write(read(n * from.step))),
        }
    }
}

/// # Safety
/// `len` elements are writable at `target`.
#[inline(never)] // one copy for each target type, and not one for each pair of types
unsafe fn repeat<B: Element>(target: *mut B, value: B, len: usize) {
    // SAFETY: the caller's promise.
    (0..len).for_each(|n| unsafe { target.add(n).write(value) });
}

/// Between `f32` and a half type, a vector at a time where both runs are contiguous.
///
/// # Safety
/// See [`Cast`].
unsafe fn cast_halves<A: Storable, B: Storable>(
    to: Run<*mut u8>,
    from: Run<*const u8>,
    len: usize,
) {
    let (target, source) = (to.start.cast::<B>(), from.start.cast::<A>());
    // SAFETY: the caller's promise covers every access.
    unsafe {
        // Not by `cast_each`, whose way through `f64` rounds some near ties otherwise.
        let read = |n: usize| B::rounded((*source.add(n * from.step)).widened());
        let done = match (to.step, from.step) {
            (1, 1) => with_simd!(simd => cast_vectors(simd, target, source, len)),
            (1, 0) => return repeat(target, read(0), len),
            _ => 0,
        };
        (done..len).for_each(|n| target.add(n * to.step).write(read(n)));
    }
}

/// Casts as many of `len` elements as fill whole vectors, and returns their number.
///
/// # Safety
/// See [`Cast`].
#[inline(always)]
unsafe fn cast_vectors<S: Simd, A: Storable, B: Storable>(
    simd: S,
    target: *mut B,
    source: *const A,
    len: usize,
) -> usize {
    for n in 0..len / S::LANES {
        // SAFETY: the caller's promise.
        unsafe {
            B::write(A::read(simd, source.add(n * S::LANES), S::LANES), target.add(n * S::LANES))
        };
    }
    len - len % S::LANES
}

/// From `f32`, with the instruction for it where there is one.
///
/// # Safety
/// See [`Cast`].
unsafe fn round_to_bf16(to: Run<*mut u8>, from: Run<*const u8>, len: usize) {
    let (target, source) = (to.start.cast::<bf16>(), from.start.cast::<f32>());
    // SAFETY: the caller's promise.
    unsafe {
        let done = match (to.step, from.step) {
            #[cfg(target_arch = "x86_64")]
            (1, 1) => super::simd::avx512_bf16().map_or(0, |simd| simd.round(target, source, len)),
            _ => 0,
        };
        if done < len {
            let to = Run { start: target.add(done).cast(), ..to };
            cast_halves::<f32, bf16>(
                to,
                Run { start: source.add(done).cast(), ..from },
                len - done,
            );
        }
    }
}

pub fn between(from: DType, to: DType) -> Cast {
    match (from, to) {
        (DType::F16, DType::F32) => cast_halves::<f16, f32>,
        (DType::BF16, DType::F32) => cast_halves::<bf16, f32>,
        (DType::F32, DType::F16) => cast_halves::<f32, f16>,
        (DType::F32, DType::BF16) => round_to_bf16,
        _ => with_element!(from, A => with_element!(to, B => cast_each::<A, B>)),
    }
}

/// Casts `values` to `dtype`, into the `target` bytes of an array.
pub fn narrow<T: Number>(values: &[T], dtype: DType, target: &mut [u8]) {
    assert!(target.len() == values.len() * dtype.size());
    assert!(target.as_ptr().addr().is_multiple_of(dtype.size()));
    let from = Run::contiguous(values.as_ptr().cast());
    // SAFETY: both slices are aligned, and hold this many elements.
    unsafe { between(T::DTYPE, dtype)(Run::contiguous(target.as_mut_ptr()), from, values.len()) };
}

/// Casts the `source` bytes of an array of `dtype` into `values`.
pub fn widen<T: Number>(source: &[u8], dtype: DType, values: &mut [T]) {
    assert!(source.len() == values.len() * dtype.size());
    assert!(source.as_ptr().addr().is_multiple_of(dtype.size()));
    let to = Run::contiguous(values.as_mut_ptr().cast());
    // SAFETY: both slices are aligned, and hold this many elements.
    unsafe { between(dtype, T::DTYPE)(to, Run::contiguous(source.as_ptr()), values.len()) };
}

/// Writes `len` copies of `value`, cast to `dtype`.
///
/// # Safety
/// The run is writable.
pub unsafe fn fill(target: Run<*mut u8>, len: usize, dtype: DType, value: Scalar) {
    let (from, start): (_, *const u8) = match &value {
        Scalar::Float(value) => (DType::F64, std::ptr::from_ref(value).cast()),
        Scalar::Int(value) => (DType::I64, std::ptr::from_ref(value).cast()),
    };
    // SAFETY: with a step of 0 only `value` is read.
    unsafe { between(from, dtype)(target, Run { start, step: 0 }, len) };
}
