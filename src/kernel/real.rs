//! The abstract number that formulas are written over.

use std::ops::{Add, Div, Mul, Neg, Sub};

/// An `f64`, a register of `f32` lanes, or a symbol that records what is done to it.
pub trait Real:
    Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    /// The outcome of a comparison.
    type Mask: Copy;

    /// A constant of the same kind as `self`.
    fn constant(self, value: f64) -> Self;
    fn lt(self, other: Self) -> Self::Mask;
    fn le(self, other: Self) -> Self::Mask;
    fn eq(self, other: Self) -> Self::Mask;
    fn select(mask: Self::Mask, then: Self, otherwise: Self) -> Self;

    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    /// To the nearest integer, with ties to even.
    fn round(self) -> Self;
    fn exp(self) -> Self;
    fn exp_m1(self) -> Self;
    fn ln(self) -> Self;
    fn ln_1p(self) -> Self;
    fn sin(self) -> Self;
    fn cos(self) -> Self;
    fn tanh(self) -> Self;
    fn erf(self) -> Self;
    fn pow(self, exponent: Self) -> Self;
    /// The remainder with the sign of `self`.
    fn fmod(self, divisor: Self) -> Self;

    /// `self * factor + term`, in one rounding where the hardware has that.
    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        self * factor + term
    }

    #[inline(always)]
    fn sigmoid(self) -> Self {
        ((-self).exp() + 1.0).recip()
    }

    #[inline(always)]
    fn zero(self) -> Self {
        self.constant(0.0)
    }

    #[inline(always)]
    fn one(self) -> Self {
        self.constant(1.0)
    }

    #[inline(always)]
    fn recip(self) -> Self {
        self.one() / self
    }

    #[inline(always)]
    fn square(self) -> Self {
        self * self
    }

    /// A NaN `self` stays NaN.
    #[inline(always)]
    fn at_least(self, floor: Self) -> Self {
        Self::select(self.lt(floor), floor, self)
    }

    /// A NaN `self` stays NaN.
    #[inline(always)]
    fn at_most(self, ceiling: Self) -> Self {
        Self::select(ceiling.lt(self), ceiling, self)
    }

    /// `then` where `self > 0`, and `otherwise` elsewhere.
    #[inline(always)]
    fn if_positive(self, then: Self, otherwise: Self) -> Self {
        Self::select(self.zero().lt(self), then, otherwise)
    }

    /// This size with the sign of `sign`, where −0 counts as negative.
    #[inline(always)]
    fn copysign(self, sign: Self) -> Self {
        let is_negative = (sign + sign.recip()).lt(self.zero());
        self.abs() * Self::select(is_negative, -self.one(), self.one())
    }

    /// −1, 0 or 1.
    #[inline(always)]
    fn sign(self) -> Self {
        self.if_positive(self.one(), (-self).if_positive(-self.one(), self.zero()))
    }
}

macro_rules! delegate {
    ($($method:ident = $function:path;)*) => {$(
        #[inline(always)]
        fn $method(self) -> f64 {
            $function(self)
        }
    )*};
}

impl Real for f64 {
    type Mask = bool;

    delegate! {
        abs = f64::abs;
        sqrt = f64::sqrt;
        floor = f64::floor;
        round = f64::round_ties_even;
        exp = f64::exp;
        exp_m1 = f64::exp_m1;
        ln = f64::ln;
        ln_1p = f64::ln_1p;
        sin = f64::sin;
        cos = f64::cos;
        tanh = f64::tanh;
        erf = libm::erf;
    }

    #[inline(always)]
    fn constant(self, value: f64) -> f64 {
        value
    }

    #[inline(always)]
    fn lt(self, other: f64) -> bool {
        self < other
    }

    #[inline(always)]
    fn le(self, other: f64) -> bool {
        self <= other
    }

    #[inline(always)]
    fn eq(self, other: f64) -> bool {
        self == other
    }

    #[inline(always)]
    fn select(mask: bool, then: f64, otherwise: f64) -> f64 {
        if mask { then } else { otherwise }
    }

    #[inline(always)]
    fn pow(self, exponent: f64) -> f64 {
        self.powf(exponent)
    }

    #[inline(always)]
    fn copysign(self, sign: f64) -> f64 {
        f64::copysign(self, sign)
    }

    #[inline(always)]
    fn fmod(self, divisor: f64) -> f64 {
        self % divisor
    }
}
