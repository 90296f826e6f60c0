//! A register with operators, which makes it a [`Real`].

use super::{Simd, functions};
use crate::kernel::Real;
use std::ops::{Add, Div, Mul, Neg, Sub};

#[derive(Clone, Copy)]
pub struct Vector<S: Simd>(pub S, pub S::Register);

/// The most lanes of any instruction set.
pub const WIDEST: usize = 16;

impl<S: Simd> Vector<S> {
    /// # Safety
    /// `S::LANES` numbers are writable at `to`.
    #[inline(always)]
    pub unsafe fn write(self, to: *mut f32) {
        // SAFETY: the caller's promise.
        unsafe { self.0.store(to, self.1) }
    }

    /// Writes as many lanes as `values` has room for.
    #[inline(always)]
    pub fn put(self, values: &mut [f32]) {
        // SAFETY: neither store goes past the slice.
        unsafe {
            match values.len() >= S::LANES {
                true => self.0.store(values.as_mut_ptr(), self.1),
                false => self.0.store_first(values.as_mut_ptr(), values.len(), self.1),
            }
        }
    }

    /// Keeps the first `len` lanes, and has `rest` in the others.
    #[inline(always)]
    pub fn first(self, len: usize, rest: f32) -> Self {
        if len >= S::LANES {
            return self;
        }
        Self::select(self.0.lane_numbers().lt(self.0.splat(len as f32)), self, self.0.splat(rest))
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.0.sum_lanes(self.1)
    }

    /// Unspecified if a lane is NaN.
    #[inline(always)]
    pub fn max(self) -> f32 {
        self.0.max_lane(self.1)
    }

    #[inline(always)]
    pub(super) fn and(self, bits: u32) -> Self {
        Self(self.0, self.0.and(self.1, self.0.broadcast(f32::from_bits(bits))))
    }

    #[inline(always)]
    pub(super) fn xor(self, other: Self) -> Self {
        Self(self.0, self.0.xor(self.1, other.1))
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
        self.0.take(&left)
    }
}

macro_rules! operators {
    ($($Op:ident $method:ident)*) => {$(
        impl<S: Simd> $Op for Vector<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, self.0.$method(self.1, other.1))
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
        fn constant(x, value: f64) -> Self = x.0.splat(value as f32);
        fn lt(x, y: Self) -> S::Mask = x.0.lt(x.1, y.1);
        fn le(x, y: Self) -> S::Mask = x.0.le(x.1, y.1);
        fn eq(x, y: Self) -> S::Mask = x.0.eq(x.1, y.1);
        fn at_least(x, floor: Self) -> Self = Self(x.0, x.0.max(floor.1, x.1));
        fn at_most(x, ceiling: Self) -> Self = Self(x.0, x.0.min(ceiling.1, x.1));
        fn mul_add(x, y: Self, z: Self) -> Self = Self(x.0, x.0.mul_add(x.1, y.1, z.1));
        fn abs(x) -> Self = x.and(!functions::SIGN);
        fn sqrt(x) -> Self = Self(x.0, x.0.sqrt(x.1));
        fn floor(x) -> Self = Self(x.0, x.0.floor(x.1));
        fn round(x) -> Self = Self(x.0, x.0.round(x.1));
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
        Self(then.0, then.0.select(mask, then.1, otherwise.1))
    }
}
