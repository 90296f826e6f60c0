//! Elementary functions on vectors of `f32`. Their error bounds are in the docs of the `Tensor`
//! methods, and `tests/kernels` measures them.

use super::{Lane, Simd, Vector};
use crate::kernel::Real;
use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_E, PI, SQRT_2};

const SIGN: u32 = 1 << 31;
/// `2²³`. Adding it to a small number rounds that to an integer, which lands in the low bits.
const INTEGER: f64 = 8_388_608.0;
/// The leading digits of `ln 2`: few enough that multiples of it are exact.
const LN_2_HIGH: f64 = 355.0 / 512.0;

/// `Σ coefficients[n] · xⁿ`
#[inline(always)]
fn polynomial<T: Lane, S: Simd<T>, const N: usize>(
    x: Vector<S, T>,
    coefficients: [T; N],
) -> Vector<S, T> {
    let mut total = x.simd.splat(coefficients[N - 1]);
    for n in (0..N - 1).rev() {
        total = total.mul_add(x, x.simd.splat(coefficients[n]));
    }
    total
}

/// Splits `eˣ` as `2 · half · (1 + rest)`, where `half` is a power of two. Keeping the factor 2
/// apart lets the result reach `f32::MAX`. `x` is within `-86.9..=89`.
#[inline(always)]
fn split_exp<S: Simd>(x: Vector<S>) -> (Vector<S>, Vector<S>) {
    const BIAS: f64 = INTEGER + 126.0;
    let biased = x.mul_add(x.constant(LOG2_E), x.constant(BIAS));
    let n = biased - BIAS;
    let r = n.mul_add(x.constant(LN_2_HIGH - LN_2), n.mul_add(x.constant(-LN_2_HIGH), x));
    let series = polynomial(r, [1. / 2., 1. / 6., 1. / 24., 1. / 120., 1. / 720., 1. / 5040.]);
    (x.with(x.simd.shift_up(biased.register)), series.mul_add(r * r, r))
}

/// A result under `2e-38` is zero, and not a slow subnormal number.
#[inline(always)]
pub fn exp<S: Simd>(x: Vector<S>) -> Vector<S> {
    let lowest = x.constant(-86.9);
    let (half, rest) = split_exp(x.at_least(lowest).at_most(x.constant(89.0)));
    Vector::select(x.lt(lowest), x.zero(), half * rest.mul_add(x.constant(2.0), x.constant(2.0)))
}

/// `(eˣ − 1) / 2`
#[inline(always)]
fn half_exp_m1<S: Simd>(x: Vector<S>) -> Vector<S> {
    let (half, rest) = split_exp(x);
    half.mul_add(rest, half - 0.5)
}

#[inline(always)]
pub fn exp_m1<S: Simd>(x: Vector<S>) -> Vector<S> {
    half_exp_m1(x.at_least(x.constant(-30.0)).at_most(x.constant(89.0))) * 2.0
}

#[inline(always)]
pub fn tanh<S: Simd>(x: Vector<S>) -> Vector<S> {
    let size = x.abs().at_most(x.constant(10.0));
    let rise = half_exp_m1(size + size);
    (rise / (rise + 1.0)).xor(x.and(SIGN))
}

#[inline(always)]
pub fn ln<S: Simd>(x: Vector<S>) -> Vector<S> {
    logarithm(x, [2. / 3., 2. / 5., 2. / 7., 2. / 9.], [LN_2_HIGH, LN_2 - LN_2_HIGH])
}

/// `ln` in either type. `series` is that of `(2 atanh(s) − 2s) / s³` in `s²`, and the two parts add up
/// to `ln 2`.
#[inline(always)]
pub fn logarithm<T: Lane, S: Simd<T>, const N: usize>(
    x: Vector<S, T>,
    series: [T; N],
    [ln_2_high, ln_2_low]: [f64; 2],
) -> Vector<S, T> {
    let (places, integer) = (T::FRACTION_BITS as f64, (1u64 << T::FRACTION_BITS) as f64);
    let bias = integer + if T::IS_DOUBLE { 1023.0 } else { 127.0 };
    // x = 2^exponent · mantissa, with the mantissa between √½ and √2.
    let subnormal = x.lt(x.simd.splat(T::min_positive_value()));
    let normal = Vector::select(subnormal, x * integer, x);
    let field = x.with(x.simd.shift_down(normal.register)).xor(x.constant(integer));
    let exponent = field - Vector::select(subnormal, x.constant(bias + places), x.constant(bias));
    let mantissa = normal.and(!T::NEG_INFINITY.to_bits()).xor(x.one());
    let high = x.constant(SQRT_2).lt(mantissa);
    let exponent = Vector::select(high, exponent + 1.0, exponent);
    let f = Vector::select(high, mantissa * 0.5, mantissa) - 1.0;

    // ln(1 + f) = 2 atanh(s), rearranged so that the exact f is the leading term.
    let s = f / (f + 2.0);
    let series = s * s * polynomial(s * s, series);
    let low = exponent.mul_add(x.constant(ln_2_low), s * (series - f));
    let finite = exponent.mul_add(x.constant(ln_2_high), f + low);

    let below = Vector::select(x.eq(x.zero()), x.constant(f64::NEG_INFINITY), x.constant(f64::NAN));
    x.if_positive(Vector::select(x.lt(x.constant(f64::INFINITY)), finite, x), below)
}

#[inline(always)]
pub fn ln_1p<T: Lane, S: Simd<T>>(x: Vector<S, T>) -> Vector<S, T> {
    // The slope of ln makes up for what rounding `1 + x` lost. At 0 and ∞ that is NaN, and unused.
    let sum = x + 1.0;
    let correction = (x - (sum - 1.0)) / sum;
    sum.ln() + Vector::select(correction.eq(correction), correction, x.zero())
}

/// A minimax ratio of polynomials in `x²`, fitted to `erf(x) / x` up to where `erf` rounds to 1.
#[inline(always)]
pub fn erf<S: Simd>(x: Vector<S>) -> Vector<S> {
    #[allow(clippy::approx_constant)] // the fit starts at erf's slope, 2 / √π
    const ABOVE: [f32; 6] =
        [1.1283791, 1.9040701e-01, 5.27488e-02, 3.765641e-03, 2.8488348e-04, 2.0500859e-06];
    const BELOW: [f32; 6] =
        [1.0, 5.0207657e-01, 1.1410934e-01, 1.4969265e-02, 1.1625418e-03, 3.809174e-05];
    let (size, limit) = (x.abs(), x.constant(3.92));
    let ratio = size * polynomial(x * x, ABOVE) / polynomial(x * x, BELOW);
    Vector::select(limit.lt(size), x.one(), ratio.at_most(x.one())).xor(x.and(SIGN))
}

/// `sin(x + π · phase)`. Where `x` is too large to reduce in `f32`, `exact` gives it.
#[inline(always)]
fn wave<S: Simd>(x: Vector<S>, phase: f64, exact: fn(f32, f32) -> f32) -> Vector<S> {
    const REDUCIBLE: f32 = 4096.0;
    // π in three parts, of which the first two have exact multiples.
    const PARTS: [f64; 2] = [201.0 / 64.0, 2029.0 / 2_097_152.0];
    let turns = (x * FRAC_1_PI + phase).round();
    let mut r = x;
    for part in [PARTS[0], PARTS[1], PI - PARTS[0] - PARTS[1]] {
        r = (turns - phase).mul_add(x.constant(-part), r);
    }
    let series =
        [-1. / 6., 1. / 120., -1. / 5040., 1. / 362_880., -1. / 39_916_800., 1. / 6.227_021e9];
    let sine = (r * r * r).mul_add(polynomial(r * r, series), r);
    let near = Vector::select((turns * 0.5).floor().eq(turns * 0.5), sine, -sine);
    let far = x.simd.splat(REDUCIBLE).lt(x.abs());
    match Vector::select(far, x.one(), x.zero()).max() > 0.0 {
        true => Vector::select(far, x.by_lane(x, exact), near),
        false => near,
    }
}

#[inline(always)]
pub fn sin<S: Simd>(x: Vector<S>) -> Vector<S> {
    wave(x, 0.0, |x, _| x.sin())
}

#[inline(always)]
pub fn cos<S: Simd>(x: Vector<S>) -> Vector<S> {
    wave(x, 0.5, |x, _| x.cos())
}
