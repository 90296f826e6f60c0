//! Elementary functions on vectors of `f64`, for every argument: subnormal results and the sign of
//! zero are kept. `tests/kernels` measures their errors.
//!
//! The polynomials are least-squares fits of the relative error at Chebyshev's nodes. The reductions
//! need a fused multiply-add, so a set without one calls the scalar function for each lane.

use crate::backend::cpu::simd::{Simd, Vector, functions};
use crate::kernel::Real;
use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

type F64s<S> = Vector<S, f64>;

const SIGN: u64 = 1 << 63;
/// Adding it to a small number rounds that to an integer `n`, and leaves the exponent's field of `2ⁿ`
/// in the low bits.
const BIAS: f64 = 1.5 * (1u64 << 52) as f64 + 1023.0;
/// What `LN_2` lacks of `ln 2`.
const LN_2_LOW: f64 = 2.3190468138462996e-17;

/// `Σ coefficients[n] · xⁿ`, two terms at a time, which halves the chain of dependent steps.
#[inline(always)]
fn polynomial<S: Simd<f64>, const N: usize>(x: F64s<S>, coefficients: [f64; N]) -> F64s<S> {
    const { assert!(N.is_multiple_of(2)) };
    let mut total = x.mul_add(x.constant(coefficients[N - 1]), x.constant(coefficients[N - 2]));
    for n in (0..N / 2 - 1).rev() {
        let pair = x.mul_add(x.constant(coefficients[2 * n + 1]), x.constant(coefficients[2 * n]));
        total = total.mul_add(x * x, pair);
    }
    total
}

/// Splits `eˣ` as `2ⁿ · (1 + rest)`, and gives `n + BIAS` and `rest`.
#[inline(always)]
fn split_exp<S: Simd<f64>>(x: F64s<S>) -> (F64s<S>, F64s<S>) {
    #[rustfmt::skip]
    const SERIES: [f64; 10] = [
        0.5000000000000006, 0.166666666666666, 0.04166666666657389, 0.008333333333383493,
        0.0013888888932262213, 0.00019841269731639695, 2.4801504597619763e-05,
        2.7557396646630862e-06, 2.7626265089020213e-07, 2.5057116086888462e-08,
    ];
    let biased = x.mul_add(x.constant(LOG2_E), x.constant(BIAS));
    let n = biased - BIAS;
    let r = n.mul_add(x.constant(-LN_2_LOW), n.mul_add(x.constant(-LN_2), x));
    (biased, polynomial(r, SERIES).mul_add(r * r, r))
}

/// `2ⁿ` from `n + BIAS`, where that is a normal number.
#[inline(always)]
fn power_of_two<S: Simd<f64>>(biased: F64s<S>) -> F64s<S> {
    biased.with(biased.simd.shift_up(biased.register))
}

#[inline(always)]
pub fn exp<S: Simd<f64>>(x: F64s<S>) -> F64s<S> {
    if const { !S::FUSES } {
        return x.by_lane(x, |x, _| x.exp());
    }
    let (biased, rest) = split_exp(x.at_least(x.constant(-1000.0)).at_most(x.constant(1000.0)));
    // `2ⁿ` is two factors, so that only the last product can overflow or underflow.
    let half = biased.mul_add(x.constant(0.5), x.constant(BIAS / 2.0));
    let (first, second) = (power_of_two(half), power_of_two(biased - half + BIAS));
    first.mul_add(rest, first) * second
}

/// `eˣ − 1`, where `x` is within `-700..=700`.
#[inline(always)]
fn moderate_exp_m1<S: Simd<f64>>(x: F64s<S>) -> F64s<S> {
    let (biased, rest) = split_exp(x);
    let power = power_of_two(biased);
    power.mul_add(rest, power - 1.0)
}

#[inline(always)]
pub fn exp_m1<S: Simd<f64>>(x: F64s<S>) -> F64s<S> {
    if const { !S::FUSES } {
        return x.by_lane(x, |x, _| x.exp_m1());
    }
    let (biased, rest) = split_exp(x.at_least(x.constant(-40.0)).at_most(x.constant(710.0)));
    // Keeping a factor 2 apart lets the result reach `f64::MAX`.
    let half = power_of_two(biased - 1.0);
    Vector::select(x.abs().lt(x.constant(1e-17)), x, half.mul_add(rest, half - 0.5) * 2.0)
}

#[inline(always)]
pub fn tanh<S: Simd<f64>>(x: F64s<S>) -> F64s<S> {
    if const { !S::FUSES } {
        return x.by_lane(x, |x, _| x.tanh());
    }
    let size = x.abs().at_most(x.constant(20.0));
    let rise = moderate_exp_m1(size + size);
    (rise / (rise + 2.0)).xor(x.and(SIGN))
}

#[inline(always)]
pub fn ln<S: Simd<f64>>(x: F64s<S>) -> F64s<S> {
    if const { !S::FUSES } {
        return x.by_lane(x, |x, _| x.ln());
    }
    #[rustfmt::skip]
    const SERIES: [f64; 7] = [
        0.6666666666666736, 0.3999999999940539, 0.28571428744097693, 0.22222198421269437,
        0.18183571364371845, 0.15313886674600352, 0.14797464976237118,
    ];
    functions::logarithm(x, SERIES, [LN_2, LN_2_LOW])
}

#[inline(always)]
pub fn ln_1p<S: Simd<f64>>(x: F64s<S>) -> F64s<S> {
    if const { !S::FUSES } {
        return x.by_lane(x, |x, _| x.ln_1p());
    }
    Vector::select(x.eq(x.zero()), x, functions::ln_1p(x))
}

/// `1 − exp(−x · (1 + p(x)))`, where `p` is fitted up to where `erf` rounds to 1.
#[inline(always)]
pub fn erf<S: Simd<f64>>(x: F64s<S>) -> F64s<S> {
    if const { !S::FUSES } {
        return x.by_lane(x, |x, _| libm::erf(x));
    }
    #[rustfmt::skip]
    const FIT: [f64; 24] = [
        0.12837916709551253, 0.6366197723675969, 0.1027726033009644, -0.019128446984815202,
        -0.0002091949569356761, 0.0016962084494842337, -0.0005901363422324772,
        2.591827909279641e-05, 6.43850210116876e-05, -2.950710838566426e-05, 3.067897094236559e-06,
        3.250711885557627e-06, -2.1445055483851287e-06, 6.482123413986945e-07,
        -5.6342800515431486e-08, -4.529676590549447e-08, 2.716610785271108e-08,
        -8.655664839045053e-09, 1.8917730430583955e-09, -2.973906510261347e-10,
        3.3352623955855034e-11, -2.5459108734183847e-12, 1.1884078075790183e-13,
        -2.5626808128756054e-15,
    ];
    let size = x.abs().at_most(x.constant(6.0));
    moderate_exp_m1(-size.mul_add(polynomial(size, FIT), size)).abs().xor(x.and(SIGN))
}

/// Whether each whole number is even.
#[inline(always)]
fn is_even<S: Simd<f64>>(n: F64s<S>) -> S::Mask {
    (n * 0.5).floor().eq(n * 0.5)
}

/// `sin(x + quarters · π / 2)`, where `x` is not negative. Where it is too large to reduce, `exact`
/// gives the result.
#[inline(always)]
fn wave<S: Simd<f64>>(x: F64s<S>, quarters: f64, exact: fn(f64, f64) -> f64) -> F64s<S> {
    if const { !S::FUSES } {
        return x.by_lane(x, exact);
    }
    const REDUCIBLE: f64 = 1e12;
    /// They add up to `π / 2`.
    const PARTS: [f64; 3] = [FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33];
    #[rustfmt::skip]
    const SINE: [f64; 6] = [
        -0.1666666666666663, 0.008333333333321973, -0.00019841269829520535, 2.755731360694891e-06,
        -2.505074642522946e-08, 1.589618762973558e-10,
    ];
    #[rustfmt::skip]
    const COSINE: [f64; 6] = [
        0.041666666666666595, -0.0013888888888873457, 2.480158728911521e-05,
        -2.7557314256936024e-07, 2.0875711424554246e-09, -1.1359080718791042e-11,
    ];
    let turned = (x * FRAC_2_PI).round();
    let mut r = x;
    for part in PARTS {
        r = turned.mul_add(x.constant(-part), r);
    }
    let square = r * r;
    let sine = (r * square).mul_add(polynomial(square, SINE), r);
    let bend = square.mul_add(polynomial(square, COSINE), x.constant(-0.5));
    let quadrant = turned + quarters;
    let unsigned = Vector::select(is_even(quadrant), sine, square.mul_add(bend, x.one()));
    let near = Vector::select(is_even((quadrant * 0.5).floor()), unsigned, -unsigned);
    let far = x.constant(REDUCIBLE).lt(x);
    match Vector::select(far, x.one(), x.zero()).max() > 0.0 {
        true => Vector::select(far, x.by_lane(x, exact), near),
        false => near,
    }
}

#[inline(always)]
pub fn sin<S: Simd<f64>>(x: F64s<S>) -> F64s<S> {
    wave(x.abs(), 0.0, |x, _| x.sin()).xor(x.and(SIGN))
}

#[inline(always)]
pub fn cos<S: Simd<f64>>(x: F64s<S>) -> F64s<S> {
    wave(x.abs(), 1.0, |x, _| x.cos())
}
