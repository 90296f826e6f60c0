//! Vectors whose numbers lie in memory as a half type.

use super::{Lane, Simd, Vector, WIDEST};
use crate::element::{Float, bf16, f16};
use half::slice::HalfFloatSliceExt;
use std::slice::from_raw_parts;

/// A type that vectors are read from and written to: their own, or a half type. Widening is exact,
/// and rounding goes to the nearest, with ties to even. Both keep subnormal numbers.
pub trait Storable<T: Lane = f32>: Float<Working = T> {
    fn widened(self) -> T;
    fn rounded(value: T) -> Self;

    /// The first `LANES` of the `len` numbers at `from`, or all of them and then zeros.
    ///
    /// # Safety
    /// Those numbers are readable.
    unsafe fn read<S: Simd<T>>(simd: S, from: *const Self, len: usize) -> Vector<S, T>;

    /// # Safety
    /// `LANES` numbers are writable at `to`.
    unsafe fn write<S: Simd<T>>(vector: Vector<S, T>, to: *mut Self);
}

impl<T: Lane> Storable<T> for T {
    #[inline(always)]
    fn widened(self) -> T {
        self
    }

    #[inline(always)]
    fn rounded(value: T) -> Self {
        value
    }

    #[inline(always)]
    unsafe fn read<S: Simd<T>>(simd: S, from: *const Self, len: usize) -> Vector<S, T> {
        // SAFETY: the caller's promise.
        unsafe { simd.read_first(from, len) }
    }

    #[inline(always)]
    unsafe fn write<S: Simd<T>>(vector: Vector<S, T>, to: *mut Self) {
        // SAFETY: the caller's promise.
        unsafe { vector.write(to) }
    }
}

macro_rules! half_types {
    ($($Half:ident: $load:ident, $store:ident;)*) => {$(
        impl Storable for $Half {
            #[inline(always)]
            fn widened(self) -> f32 {
                self.to_f32()
            }

            #[inline(always)]
            fn rounded(value: f32) -> Self {
                Self::from_f32(value)
            }

            #[inline(always)]
            unsafe fn read<S: Simd>(simd: S, from: *const Self, len: usize) -> Vector<S> {
                // SAFETY: the caller's promise, and a padded copy is longer than any vector.
                let register = unsafe {
                    match len >= S::LANES {
                        true => simd.$load(from),
                        false => simd.$load(padded(from, 1, len).as_ptr()),
                    }
                };
                Vector { simd, register }
            }

            #[inline(always)]
            unsafe fn write<S: Simd>(vector: Vector<S>, to: *mut Self) {
                // SAFETY: the caller's promise.
                unsafe { vector.simd.$store(to, vector.register) }
            }
        }
    )*};
}
half_types! {
    f16: load_f16, store_f16;
    bf16: load_bf16, store_bf16;
}

/// The `len` numbers that lie `step` apart at `from`, and then zeros: enough for a vector of pairs.
///
/// # Safety
/// Those numbers are readable.
#[inline(never)]
pub unsafe fn padded<E: Float>(from: *const E, step: usize, len: usize) -> [E; 2 * WIDEST] {
    let mut numbers = [E::ZERO; 2 * WIDEST];
    for (n, number) in numbers[..len].iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        *number = unsafe { *from.add(n * step) };
    }
    numbers
}

/// The load of an instruction set that has no better one.
///
/// # Safety
/// `LANES` numbers are readable at `from`.
#[inline(always)]
pub(super) unsafe fn load_by_lane<T: Lane, S: Simd<T>, H>(simd: S, from: *const H) -> S::Register
where
    [H]: HalfFloatSliceExt,
{
    let mut lanes = [0.0; WIDEST];
    // SAFETY: the caller's promise.
    unsafe { from_raw_parts(from, S::LANES) }.convert_to_f32_slice(&mut lanes[..S::LANES]);
    simd.take(&lanes.map(|lane| T::of(lane.into()))).register
}

/// The store of an instruction set that has no better one.
///
/// # Safety
/// `LANES` numbers are writable at `to`.
#[inline(always)]
pub(super) unsafe fn store_by_lane<T: Lane, S: Simd<T>, H: Float>(
    simd: S,
    to: *mut H,
    register: S::Register,
) where
    [H]: HalfFloatSliceExt,
{
    let (mut lanes, mut halves) = ([T::ZERO; WIDEST], [H::ZERO; WIDEST]);
    Vector { simd, register }.put(&mut lanes);
    halves[..S::LANES].convert_from_f32_slice(&lanes.map(|lane| lane.wide() as f32)[..S::LANES]);
    // SAFETY: the caller's promise.
    unsafe { to.copy_from_nonoverlapping(halves.as_ptr(), S::LANES) };
}

/// Proof that an instruction set can also multiply `bf16`s in pairs. A lane then holds the bits of
/// two of them, as they lie in memory.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub trait Pairs: Copy + Sync {
    type Simd: Simd;

    fn simd(self) -> Self::Simd;

    /// As [`Simd::enable`], with these instructions too.
    fn enable<R>(self, body: impl FnOnce() -> R) -> R;

    /// # Safety
    /// `LANES` pairs are readable at `from`.
    unsafe fn read_pairs(self, from: *const bf16) -> Vector<Self::Simd>;

    /// The `len` numbers at `from`, which do not fill a vector of pairs, and then zeros.
    ///
    /// # Safety
    /// Those numbers are readable.
    #[inline(always)]
    unsafe fn read_first_pairs(self, from: *const bf16, len: usize) -> Vector<Self::Simd> {
        // SAFETY: the caller's promise, and a padded copy holds a vector of pairs.
        unsafe { self.read_pairs(padded(from, 1, len).as_ptr()) }
    }

    /// Pairs each number at `first` with the one that is as far from `second`.
    ///
    /// # Safety
    /// `LANES` numbers are readable at each.
    unsafe fn interleave(self, first: *const bf16, second: *const bf16) -> Vector<Self::Simd>;

    /// Adds to each `f32` of `sums` the product of the pairs' second numbers, and then that of their
    /// first, as two fused multiply-adds. A subnormal factor or sum counts as zero.
    fn dot_pairs(
        self,
        a: Vector<Self::Simd>,
        b: Vector<Self::Simd>,
        sums: Vector<Self::Simd>,
    ) -> Vector<Self::Simd>;
}
