//! `xʸ` on vectors. The error of `ln x` is multiplied by `y`, so the work is done in `f64`, by code with
//! no branches that the compiler vectorises.

use super::{Simd, Vector};
use crate::kernel::Real;
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// `2⁵²`. Adding it to a small number rounds that to an integer, which lands in the low bits.
const INTEGER: f64 = (1u64 << 52) as f64;

/// `sizeʸ`, for a finite `size` above 0.
#[inline(always)]
fn positive_power(size: f32, y: f32) -> f32 {
    // size = 2^exponent · mantissa, with the mantissa between √½ and √2.
    let (bits, one) = (f64::from(size).to_bits(), 1f64.to_bits());
    let field = bits.wrapping_add(one - FRAC_1_SQRT_2.to_bits()) >> 52;
    let exponent = f64::from_bits(field | INTEGER.to_bits()) - (INTEGER + 1023.0);
    let mantissa = f64::from_bits(bits.wrapping_sub(field << 52).wrapping_add(one));

    // The series of 2 atanh(s) and of eʳ, in pairs of terms, so that few steps wait for each other.
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let s2 = s * s;
    let s4 = s2 * s2;
    let high = (1. / 5. + s2 * (1. / 7.)) + s4 * (1. / 9. + s2 * (1. / 11.));
    let log2 = exponent + s * (2.0 * LOG2_E) * ((1.0 + s2 * (1. / 3.)) + s4 * high);

    let power = (f64::from(y) * log2).at_least(-200.0).at_most(200.0);
    let biased = power + (INTEGER + 1023.0);
    let r = (power - (biased - (INTEGER + 1023.0))) * LN_2;
    let r2 = r * r;
    let low = (1.0 + r) + r2 * (1. / 2. + r * (1. / 6.));
    let top = (1. / 720. + r * (1. / 5040.)) + r2 * (1. / 40_320.);
    let high = (1. / 24. + r * (1. / 120.)) + r2 * top;
    ((low + r2 * r2 * high) * f64::from_bits(biased.to_bits() << 52)) as f32
}

/// Within 1 ULP, and with C's answers for zeros, infinities and negative bases.
#[inline(always)]
fn power<S: Simd>(x: Vector<S>, y: Vector<S>) -> Vector<S> {
    let (size, infinity) = (x.abs(), x.constant(f64::INFINITY));
    let (mut sizes, mut exponents) = ([0.0; super::WIDEST], [0.0; super::WIDEST]);
    size.put(&mut sizes);
    y.put(&mut exponents);
    for n in 0..S::LANES {
        sizes[n] = positive_power(sizes[n], exponents[n]);
    }
    let finite = x.simd.take(&sizes);
    // 0, ∞ and NaN are their own positive powers.
    let limit = y.if_positive(size, (-y).if_positive(size.recip(), y));
    let result = size.if_positive(Vector::select(size.lt(infinity), finite, limit), limit);
    let result = Vector::select(
        y.abs().eq(infinity),
        Vector::select(size.eq(x.one()), size, result),
        result,
    );

    let is_odd = (y * 0.5 - (y * 0.5).floor()).eq(x.constant(0.5));
    let signed = Vector::select(is_odd, result.xor(x.xor(size)), result);
    let fractional = Vector::select(size.lt(infinity), x.constant(f64::NAN), result);
    let result = Vector::select(y.floor().eq(y), signed, (-x).if_positive(fractional, result));
    Vector::select(y.eq(y.zero()), x.one(), Vector::select(x.eq(x.one()), x, result))
}

/// It is long, so each instruction set has one copy of it, which the formulas call.
#[inline(never)]
pub fn pow<S: Simd>(x: Vector<S>, y: Vector<S>) -> Vector<S> {
    x.simd.enable(
        #[inline(always)]
        || power(x, y),
    )
}
