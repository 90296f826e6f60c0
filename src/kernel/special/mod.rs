//! The formulas of the special functions. Their derivatives are in `ops/special.rs`.
//!
//! One formula serves `f32` and `f64`: each fit has the digits of `f64`, and terms that hardly cancel.
//! No formula is ever differentiated, so the unused side of a `select` may be anything.

mod fits;

use super::real::Real;
use fits::Fit;
use std::f64::consts::{FRAC_PI_2, PI};

/// The function of this name below. Each is a kernel for each instruction set, which takes time to
/// compile, so several ops share one where they can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Special {
    Atan2,
    Leg,
    Hyperbolic,
    Atanh,
    Log,
    Lgamma,
    Digamma,
    Erfc,
    Erfinv,
    LogAddExp,
    Lerp,
}

impl Special {
    #[cfg(all(test, feature = "cuda"))]
    pub const ALL: [Self; 11] = {
        use Special::*;
        [Atan2, Leg, Hyperbolic, Atanh, Log, Lgamma, Digamma, Erfc, Erfinv, LogAddExp, Lerp]
    };
}

/// Horner's rule in `x²`, on pairs of terms: its chain of steps that wait for each other is half as long.
#[inline(always)]
fn polynomial<R: Real>(x: R, coefficients: &[f64]) -> R {
    let (square, mut n) = (x.square(), (coefficients.len() - 1) / 2 * 2);
    let mut total = x.constant(coefficients[n]);
    if n + 1 < coefficients.len() {
        total = x.mul_add(x.constant(coefficients[n + 1]), total);
    }
    while n > 0 {
        n -= 2;
        let pair = x.mul_add(x.constant(coefficients[n + 1]), x.constant(coefficients[n]));
        total = total.mul_add(square, pair);
    }
    total
}

#[inline(always)]
fn ratio<R: Real, const ABOVE: usize, const BELOW: usize>(x: R, fit: &Fit<ABOVE, BELOW>) -> R {
    polynomial(x, &fit.0) / polynomial(x, &fit.1)
}

/// The angle of the point `(x, y)`, from that of its mirror image between 0 and 45 degrees.
#[inline(always)]
pub fn atan2<R: Real>(y: R, x: R) -> R {
    let (rise, run) = (y.abs(), x.abs());
    let is_steep = run.lt(rise);
    let slope = R::select(is_steep, run, rise) / R::select(is_steep, rise, run);
    // 0 / 0 counts as 0, and ∞ / ∞ as 1.
    let slope = R::select(rise.eq(run), rise.if_positive(x.one(), rise), slope);
    let angle = (slope * slope.square()).mul_add(ratio(slope.square(), &fits::ATAN), slope);
    let angle = R::select(is_steep, x.constant(FRAC_PI_2) - angle, angle);
    x.one().copysign(x).if_positive(angle, x.constant(PI) - angle).copysign(y)
}

/// `√(1 − x²)`: the other leg of a right triangle whose hypotenuse is 1.
#[inline(always)]
pub fn leg<R: Real>(x: R) -> R {
    ((x.one() - x) * (x + 1.0)).sqrt()
}

/// `sinh(x)` if `odd` is 1, and `cosh(x)` if it is 0. Going through `x / 2`, it overflows only if
/// the result does.
#[inline(always)]
pub fn hyperbolic<R: Real>(x: R, odd: R) -> R {
    let rise = (x.abs() * 0.5).exp_m1();
    let grown = rise + 1.0;
    let shrunk = grown.recip();
    let (twice_sinh, twice_cosh) = (rise * (shrunk + 1.0), grown + shrunk);
    let half = twice_sinh * 0.5;
    odd.if_positive((half * twice_cosh).copysign(x), half.mul_add(twice_sinh, x.one()))
}

#[inline(always)]
pub fn atanh<R: Real>(x: R) -> R {
    let size = x.abs();
    (((size + size) / (x.one() - size)).ln_1p() * 0.5).copysign(x)
}

/// `factor · ln(x)`. A result one ULP from an integer becomes that, so powers of the base are exact.
#[inline(always)]
pub fn log<R: Real>(x: R, factor: R) -> R {
    let y = x.ln() * factor;
    let whole = y.round();
    R::select(((y - whole) * 0.5 + whole).eq(whole), whole, y)
}

/// `ln |Γ(x)|`
#[inline(always)]
pub fn lgamma<R: Real>(x: R) -> R {
    /// `(ln 2π − 1) / 2`
    const OFFSET: f64 = 0.418_938_533_204_672_7;
    let size = x.abs();
    let ln_size = size.ln();

    // Near 0, Γ(x) = Γ(x + 1) / x. The zeros at 1 and 2 are factors, and so keep their digits.
    let is_near_zero = size.lt(x.constant(0.5));
    let past_one = R::select(is_near_zero, x, size - 1.0);
    let small = past_one * (past_one - 1.0) * ratio(past_one + 0.5, &fits::LGAMMA);
    let step = size.recip();
    let rest = ratio(step.square(), &fits::STIRLING).mul_add(step, x.constant(OFFSET));
    let large = (size - 0.5).mul_add(ln_size - 1.0, rest);
    let of_size = R::select(size.lt(x.constant(8.0)), small, large);

    // Γ(x) Γ(−x) = −π / (x sin πx)
    let gap = (x - x.round()).abs();
    let reflected = -(size * gap * ratio(gap.square(), &fits::SINC)).ln() - of_size;
    let negative = R::select(x.round().eq(x), x.constant(f64::INFINITY), reflected);
    R::select(is_near_zero, small - ln_size, x.if_positive(of_size, negative))
}

/// The slope of [`lgamma`].
#[inline(always)]
pub fn digamma<R: Real>(x: R) -> R {
    /// Where it crosses 0, in two parts, of which `f32` holds the first exactly.
    const ROOT: [f64; 2] = [12_261_059.0 / 8_388_608.0, 1.243_814_993_891_890_9e-8];
    let is_negative = x.lt(x.zero());
    let z = R::select(is_negative, x.one() - x, x);
    let past_root = z - ROOT[0] - ROOT[1];
    let growth = (past_root * (1.0 / (ROOT[0] + ROOT[1] + 1.0))).ln_1p();
    let of_z = past_root * ratio((z + 1.0).recip(), &fits::DIGAMMA) / z + growth;

    // ψ(x) = ψ(1 − x) − π cot πx
    let gap = x - x.round();
    let zeros = (x.one() - gap * 2.0) * (gap * 2.0 + 1.0);
    let reflected = of_z - zeros * ratio(gap.square(), &fits::COT) / gap;
    let negative = R::select(gap.eq(x.zero()), x.constant(f64::NAN), reflected);
    R::select(is_negative, negative, R::select(x.eq(x.constant(f64::INFINITY)), x, of_z))
}

#[inline(always)]
pub fn erfc<R: Real>(x: R) -> R {
    let size = x.abs().at_most(x.constant(28.0));
    // `exp` would magnify what rounding the square loses. The square of `short` loses nothing.
    let (square, short) = (size.square(), (size * 256.0).round() * (1.0 / 256.0));
    let lost = (size - short).mul_add(size + short, short.square() - square);
    let scaled = ratio(size, &fits::ERFC);
    let tail = (-square).exp() * (scaled - scaled * lost);
    R::select(x.lt(x.zero()), x.constant(2.0) - tail, tail)
}

#[inline(always)]
pub fn erfinv<R: Real>(x: R) -> R {
    let depth = -(-x.abs()).ln_1p();
    let size = depth * ratio((depth + 1.0).sqrt() - 1.0, &fits::ERFINV);
    R::select(x.abs().eq(x.one()), depth, size).copysign(x)
}

#[inline(always)]
pub fn logaddexp<R: Real>(a: R, b: R) -> R {
    // Two equal infinities have no difference.
    let gap = R::select(a.eq(b), a.zero(), (a - b).abs());
    a.at_least(b) + (-gap).exp().ln_1p()
}

/// It steps from the nearer end, so that both ends are exact.
#[inline(always)]
pub fn lerp<R: Real>(start: R, end: R, weight: R) -> R {
    let is_early = weight.abs().lt(start.constant(0.5));
    let share = R::select(is_early, weight, weight - 1.0);
    share.mul_add(end - start, R::select(is_early, start, end))
}
