//! How the numbers of an operand become the lanes that the kernels multiply.
//!
//! A lane holds one term of a sum as an `f32` or an `f64`, or two `bf16`s in an `f32`'s bits. The kernels
//! move lanes about as numbers, and leave it to the format to read and to multiply them.

use crate::backend::cpu::simd::{Lane, Pairs, Simd, Storable, Vector, padded};
use crate::element::bf16;
use crate::kernel::Real;
use std::marker::PhantomData;

/// A vector of the format `F`.
pub type Lanes<F, T = f32> = Vector<<F as Format<T>>::Simd, T>;

pub trait Format<T: Lane = f32>: Copy + Sync {
    type Simd: Simd<T>;
    type Element: Storable<T>;
    /// The terms in a lane.
    const TERMS: usize;
    const LANES: usize = <Self::Simd as Simd<T>>::LANES;
    const TILE_VECTORS: usize = <Self::Simd as Simd<T>>::TILE_VECTORS;

    fn simd(self) -> Self::Simd;

    /// See [`Simd::enable`].
    fn enable<R>(self, body: impl FnOnce() -> R) -> R;

    /// Consecutive terms of one sum: a vector's worth of the `len` at `from`, or all and then zeros.
    ///
    /// # Safety
    /// Those are readable.
    unsafe fn read_along(self, from: *const Self::Element, len: usize) -> Lanes<Self, T>;

    /// One lane for each of a vector's worth of `len` sums that lie side by side at `from`. Each sum has
    /// `terms` left, which are `stride` apart. Any other term or lane is zero.
    ///
    /// # Safety
    /// Those are readable, and `terms` is not 0.
    unsafe fn read_across(
        self,
        from: *const Self::Element,
        len: usize,
        terms: usize,
        stride: usize,
    ) -> Lanes<Self, T>;

    /// Adds the products of each lane's terms to its number in `sums`.
    fn mul_add(self, a: Lanes<Self, T>, b: Lanes<Self, T>, sums: Lanes<Self, T>) -> Lanes<Self, T>;
}

/// One `E` to a lane, in its working type.
#[derive(Clone, Copy)]
pub struct Single<S, E = f32>(S, PhantomData<E>);

impl<S, E> Single<S, E> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self(simd, PhantomData)
    }
}

impl<T: Lane, S: Simd<T>, E: Storable<T>> Format<T> for Single<S, E> {
    type Simd = S;
    type Element = E;
    const TERMS: usize = 1;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        self.0.enable(body)
    }

    #[inline(always)]
    unsafe fn read_along(self, from: *const E, len: usize) -> Vector<S, T> {
        // SAFETY: the caller's promise.
        unsafe { E::read(self.0, from, len) }
    }

    #[inline(always)]
    unsafe fn read_across(self, from: *const E, len: usize, _: usize, _: usize) -> Vector<S, T> {
        // SAFETY: the caller's promise.
        unsafe { E::read(self.0, from, len) }
    }

    #[inline(always)]
    fn mul_add(self, a: Vector<S, T>, b: Vector<S, T>, sums: Vector<S, T>) -> Vector<S, T> {
        a.mul_add(b, sums)
    }
}

/// Two `bf16`s to a lane.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub struct Paired<P>(pub P);

impl<P: Pairs> Format for Paired<P> {
    type Simd = P::Simd;
    type Element = bf16;
    const TERMS: usize = 2;

    #[inline(always)]
    fn simd(self) -> P::Simd {
        self.0.simd()
    }

    #[inline(always)]
    fn enable<R>(self, body: impl FnOnce() -> R) -> R {
        self.0.enable(body)
    }

    #[inline(always)]
    unsafe fn read_along(self, from: *const bf16, len: usize) -> Lanes<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            match len >= 2 * Self::LANES {
                true => self.0.read_pairs(from),
                false => self.0.read_first_pairs(from, len),
            }
        }
    }

    #[inline(always)]
    unsafe fn read_across(
        self,
        from: *const bf16,
        len: usize,
        terms: usize,
        stride: usize,
    ) -> Lanes<Self> {
        let next = from.wrapping_add(stride);
        // SAFETY: the caller's promise, and a padded copy is longer than any vector.
        unsafe {
            if len >= Self::LANES && terms >= 2 {
                return self.0.interleave(from, next);
            }
            let len = len.min(Self::LANES);
            let second = padded(next, 1, if terms >= 2 { len } else { 0 });
            self.0.interleave(padded(from, 1, len).as_ptr(), second.as_ptr())
        }
    }

    #[inline(always)]
    fn mul_add(self, a: Lanes<Self>, b: Lanes<Self>, sums: Lanes<Self>) -> Lanes<Self> {
        self.0.dot_pairs(a, b, sums)
    }
}
