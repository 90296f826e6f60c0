//! Casts of a run of evenly spaced elements, between any two element types.

use crate::element::{DType, Element, Number, Scalar, bf16, f16, with_element};
use half::slice::HalfFloatSliceExt;
use std::slice::{from_raw_parts, from_raw_parts_mut};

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
/// Both runs are inside their buffers, and do not overlap. If [`needs_initialised_target`] holds
/// for the two types, the target's bytes are initialised.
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

/// Between `f32` and the half type `H`, whose slices `half` converts with vector instructions.
///
/// # Safety
/// See [`Cast`]. The target's bytes are initialised.
unsafe fn cast_halves<H: Element, const WIDENS: bool>(
    to: Run<*mut u8>,
    from: Run<*const u8>,
    len: usize,
) where
    [H]: HalfFloatSliceExt,
{
    let contiguous = to.step == 1 && from.step == 1;
    // SAFETY: the caller's promise.
    unsafe {
        match (contiguous, WIDENS) {
            (true, true) => from_raw_parts(from.start.cast::<H>(), len)
                .convert_to_f32_slice(from_raw_parts_mut(to.start.cast(), len)),
            (true, false) => from_raw_parts_mut(to.start.cast::<H>(), len)
                .convert_from_f32_slice(from_raw_parts(from.start.cast(), len)),
            (false, true) => cast_each::<H, f32>(to, from, len),
            // Not by `cast_each`, whose way through `f64` rounds some near ties otherwise.
            (false, false) => (0..len).for_each(|n| {
                let source = from_raw_parts(from.start.cast::<f32>().add(n * from.step), 1);
                from_raw_parts_mut(to.start.cast::<H>().add(n * to.step), 1)
                    .convert_from_f32_slice(source);
            }),
        }
    }
}

fn by_slices(from: DType, to: DType) -> Option<Cast> {
    Some(match (from, to) {
        (DType::F16, DType::F32) => cast_halves::<f16, true>,
        (DType::BF16, DType::F32) => cast_halves::<bf16, true>,
        (DType::F32, DType::F16) => cast_halves::<f16, false>,
        (DType::F32, DType::BF16) => cast_halves::<bf16, false>,
        _ => return None,
    })
}

pub fn between(from: DType, to: DType) -> Cast {
    by_slices(from, to)
        .unwrap_or_else(|| with_element!(from, A => with_element!(to, B => cast_each::<A, B>)))
}

/// Whether the cast makes a slice of its target. An array's bytes are always initialised, so this
/// matters only for a buffer on the stack.
pub fn needs_initialised_target(from: DType, to: DType) -> bool {
    by_slices(from, to).is_some()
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
    // SAFETY: with a step of 0 only `value` is read, and no cast from these types makes a slice.
    unsafe { between(from, dtype)(target, Run { start, step: 0 }, len) };
}
