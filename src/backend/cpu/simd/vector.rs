//! A register with operators, which makes it a [`Real`].

use super::{Simd, functions};
use crate::kernel::Real;
use std::ops::{Add, Div, Mul, Neg, Sub};

#[derive(Clone, Copy)]
pub struct Vector<S: Simd> {
    pub(super) simd: S,
    pub(super) register: S::Register,
}

/// The most lanes of any instruction set.
pub const WIDEST: usize = 16;

impl<S: Simd> Vector<S> {
    /// Another register, with this vector's token.
    #[inline(always)]
    pub(super) fn with(self, register: S::Register) -> Self {
        Self { simd: self.simd, register }
    }

    /// # Safety
    /// `S::LANES` numbers are writable at `to`.
    #[inline(always)]
    pub unsafe fn write(self, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { self.simd.store(to, self.register) }
    }

    /// Writes the first `len` lanes, or all if there are no more.
    ///
    /// # Safety
    /// That many numbers are writable at `to`.
    #[inline(always)]
    pub unsafe fn write_first(self, to: *mut f32, len: usize) {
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
    pub fn put(self, values: &mut [f32]) {
        // SAFETY: the store stays inside the slice.
        unsafe { self.write_first(values.as_mut_ptr(), values.len()) }
    }

    /// Keeps the first `len` lanes, and has `rest` in the others.
    #[inline(always)]
    pub fn first(self, len: usize, rest: f32) -> Self {
        if len >= S::LANES {
            return self;
        }
        Self::select(
            self.simd.lane_numbers().lt(self.simd.splat(len as f32)),
            self,
            self.simd.splat(rest),
        )
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.simd.sum_lanes(self.register)
    }

    /// The sum of each, in the first four lanes. It may have another order than [`sum`](Self::sum).
    #[inline(always)]
    pub fn sums([a, b, c, d]: [Self; 4]) -> Self {
        a.with(a.simd.sum_lanes_of_four([a.register, b.register, c.register, d.register]))
    }

    /// Unspecified if a lane is NaN.
    #[inline(always)]
    pub fn max(self) -> f32 {
        self.simd.max_lane(self.register)
    }

    #[inline(always)]
    pub(super) fn and(self, bits: u32) -> Self {
        self.with(self.simd.and(self.register, self.simd.broadcast(f32::from_bits(bits))))
    }

    #[inline(always)]
    pub(super) fn xor(self, other: Self) -> Self {
        self.with(self.simd.xor(self.register, other.register))
    }

    /// For what has no vector form: calls `function` on each pair of lanes.
    #[inline(always)]
    pub(super) fn by_lane(self, other: Self, function: fn(f32, f32) -> f32) -> Self {
        let (mut left, mut right) = ([0.0; WIDEST], [0.0; WIDEST]);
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
        impl<S: Simd> $Op for Vector<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.with(self.simd.$method(self.register, other.register))
            }
        }

        impl<S: Simd> $Op<f64> for Vector<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(self.constant(other))
            }
        }
    )*};
}
operators!(Add add Sub sub Mul mul Div div);

impl<S: Simd> Neg for Vector<S> {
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

impl<S: Simd> Real for Vector<S> {
    type Mask = S::Mask;

    methods! {
        fn constant(x, value: f64) -> Self = x.simd.splat(value as f32);
        fn lt(x, y: Self) -> S::Mask = x.simd.lt(x.register, y.register);
        fn le(x, y: Self) -> S::Mask = x.simd.le(x.register, y.register);
        fn eq(x, y: Self) -> S::Mask = x.simd.eq(x.register, y.register);
        fn at_least(x, floor: Self) -> Self = x.with(x.simd.max(floor.register, x.register));
        fn at_most(x, ceiling: Self) -> Self = x.with(x.simd.min(ceiling.register, x.register));
        fn mul_add(x, y: Self, z: Self) -> Self =
            x.with(x.simd.mul_add(x.register, y.register, z.register));
        fn abs(x) -> Self = x.and(!functions::SIGN);
        fn sqrt(x) -> Self = x.with(x.simd.sqrt(x.register));
        fn floor(x) -> Self = x.with(x.simd.floor(x.register));
        fn round(x) -> Self = x.with(x.simd.round(x.register));
        fn exp(x) -> Self = functions::exp(x);
        fn exp_m1(x) -> Self = functions::exp_m1(x);
        fn ln(x) -> Self = functions::ln(x);
        fn ln_1p(x) -> Self = functions::ln_1p(x);
        fn sin(x) -> Self = functions::wave(x, 0.0, |x, _| x.sin());
        fn cos(x) -> Self = functions::wave(x, 0.5, |x, _| x.cos());
        fn tanh(x) -> Self = functions::tanh(x);
        fn erf(x) -> Self = functions::erf(x);
        fn pow(x, y: Self) -> Self = x.by_lane(y, f32::powf);
        fn fmod(x, y: Self) -> Self = x.by_lane(y, |x, y| x % y);
    }

    #[inline(always)]
    fn select(mask: S::Mask, then: Self, otherwise: Self) -> Self {
        then.with(then.simd.select(mask, then.register, otherwise.register))
    }
}
