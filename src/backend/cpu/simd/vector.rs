//! A register with operators, which makes it a [`Real`].

use super::{Lane, Simd};
use crate::kernel::Real;
use std::ops::{Add, Div, Mul, Neg, Sub};

#[derive(Clone, Copy)]
pub struct Vector<S: Simd<T>, T: Lane = f32> {
    pub(super) simd: S,
    pub(super) register: S::Register,
}

/// The most lanes of any instruction set.
pub const WIDEST: usize = 16;

impl<T: Lane, S: Simd<T>> Vector<S, T> {
    /// Another register, with this vector's token.
    #[inline(always)]
    pub(super) fn with(self, register: S::Register) -> Self {
        Self { simd: self.simd, register }
    }

    /// # Safety
    /// `S::LANES` numbers are writable at `to`.
    #[inline(always)]
    pub unsafe fn write(self, to: *mut T) {
        // SAFETY: the caller's promise.
        unsafe { self.simd.store(to, self.register) }
    }

    /// Writes the first `len` lanes, or all if there are no more.
    ///
    /// # Safety
    /// That many numbers are writable at `to`.
    #[inline(always)]
    pub unsafe fn write_first(self, to: *mut T, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match len >= S::LANES {
                true => self.simd.store(to, self.register),
                false => self.simd.store_first(to, len, self.register),
            }
        }
    }

    /// Writes as many lanes as `values` has room for.
    #[inline(always)]
    pub fn put(self, values: &mut [T]) {
        // SAFETY: the store stays inside the slice.
        unsafe { self.write_first(values.as_mut_ptr(), values.len()) }
    }

    /// Keeps the first `len` lanes, and has `rest` in the others.
    #[inline(always)]
    pub fn first(self, len: usize, rest: T) -> Self {
        if len >= S::LANES {
            return self;
        }
        Self::select(
            self.simd.lane_numbers().lt(self.simd.splat(T::of(len as f64))),
            self,
            self.simd.splat(rest),
        )
    }

    #[inline(always)]
    pub fn sum(self) -> T {
        self.simd.sum_lanes(self.register)
    }

    /// The sum of each, in the first four lanes. It may have another order than [`sum`](Self::sum).
    #[inline(always)]
    pub fn sums([a, b, c, d]: [Self; 4]) -> Self {
        a.with(a.simd.sum_lanes_of_four([a.register, b.register, c.register, d.register]))
    }

    /// Unspecified if a lane is NaN.
    #[inline(always)]
    pub fn max(self) -> T {
        self.simd.max_lane(self.register)
    }

    #[inline(always)]
    pub(super) fn and(self, bits: T::Bits) -> Self {
        self.with(self.simd.and(self.register, self.simd.broadcast(T::from_bits(bits))))
    }

    #[inline(always)]
    pub(super) fn xor(self, other: Self) -> Self {
        self.with(self.simd.xor(self.register, other.register))
    }

    /// For what has no vector form: calls `function` on each pair of lanes.
    #[inline(always)]
    pub(super) fn by_lane(self, other: Self, function: fn(T, T) -> T) -> Self {
        let (mut left, mut right) = ([T::ZERO; WIDEST], [T::ZERO; WIDEST]);
        self.put(&mut left);
        other.put(&mut right);
        for n in 0..S::LANES {
            left[n] = function(left[n], right[n]);
        }
        self.simd.take(&left)
    }
}

macro_rules! operators {
    ($($Op:ident $method:ident)*) => {$(
        impl<T: Lane, S: Simd<T>> $Op for Vector<S, T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.with(self.simd.$method(self.register, other.register))
            }
        }

        impl<T: Lane, S: Simd<T>> $Op<f64> for Vector<S, T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(self.constant(other))
            }
        }
    )*};
}
operators!(Add add Sub sub Mul mul Div div);

impl<T: Lane, S: Simd<T>> Neg for Vector<S, T> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.xor(self.constant(-0.0))
    }
}

macro_rules! methods {
    ($(fn $name:ident($x:ident $(, $other:ident: $Type:ty)*) -> $Output:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name(self $(, $other: $Type)*) -> $Output {
            let $x = self;
            $body
        }
    )*};
}

impl<T: Lane, S: Simd<T>> Real for Vector<S, T> {
    type Mask = S::Mask;

    methods! {
        fn constant(x, value: f64) -> Self = x.simd.splat(T::of(value));
        fn lt(x, y: Self) -> S::Mask = x.simd.lt(x.register, y.register);
        fn le(x, y: Self) -> S::Mask = x.simd.le(x.register, y.register);
        fn eq(x, y: Self) -> S::Mask = x.simd.eq(x.register, y.register);
        fn copysign(x, sign: Self) -> Self = x.abs().xor(sign.abs().xor(sign));
        fn at_least(x, floor: Self) -> Self = x.with(x.simd.max(floor.register, x.register));
        fn at_most(x, ceiling: Self) -> Self = x.with(x.simd.min(ceiling.register, x.register));
        fn mul_add(x, y: Self, z: Self) -> Self =
            x.with(x.simd.mul_add(x.register, y.register, z.register));
        fn abs(x) -> Self = x.and(!T::of(-0.0).to_bits());
        fn sqrt(x) -> Self = x.with(x.simd.sqrt(x.register));
        fn floor(x) -> Self = x.with(x.simd.floor(x.register));
        fn round(x) -> Self = x.with(x.simd.round(x.register));
        fn exp(x) -> Self = T::vector_exp(x);
        fn exp_m1(x) -> Self = T::vector_exp_m1(x);
        fn ln(x) -> Self = T::vector_ln(x);
        fn ln_1p(x) -> Self = T::vector_ln_1p(x);
        fn sin(x) -> Self = T::vector_sin(x);
        fn cos(x) -> Self = T::vector_cos(x);
        fn tanh(x) -> Self = T::vector_tanh(x);
        fn erf(x) -> Self = T::vector_erf(x);
        fn pow(x, y: Self) -> Self = T::vector_pow(x, y);
        fn fmod(x, y: Self) -> Self = x.by_lane(y, |x, y| x % y);
    }

    #[inline(always)]
    fn select(mask: S::Mask, then: Self, otherwise: Self) -> Self {
        then.with(then.simd.select(mask, then.register, otherwise.register))
    }
}
