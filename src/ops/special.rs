//! The special functions: trigonometric and hyperbolic ones, and those of statistics.
//!
//! A value comes from the formulas in `kernel/special`. A derivative is composed from other ops, so it
//! has every order, and adds no kernel to compile.

use super::checks::broadcast_dims;
use crate::array::Array;
use crate::autodiff::{Record, Save, Var};
use crate::error::Result;
use crate::kernel::{Binary, Formula, Op, Operand, Special, arrays};
use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, LOG10_E, PI};

/// Hands the functions of one operand to the macro `$callback`.
#[doc(hidden)]
#[macro_export]
macro_rules! with_special_functions {
    ($callback:ident) => {
        $callback! {
            /// The tangent of `x` radians.
            tan;
            /// The angle from −π/2 to π/2 whose sine is `x`. Outside −1 to 1 it is NaN.
            asin;
            /// The angle from 0 to π whose cosine is `x`. Outside −1 to 1 it is NaN.
            acos;
            /// The angle from −π/2 to π/2 whose tangent is `x`.
            atan;
            /// The hyperbolic sine, accurate near 0.
            sinh;
            /// The hyperbolic cosine.
            cosh;
            /// The inverse of `tanh`. It is infinite at ±1, and NaN beyond.
            atanh;
            /// The logarithm to base 2. It is exact for the powers of 2.
            log2;
            /// The logarithm to base 10. It is exact for the powers of 10.
            log10;
            /// `ln |Γ(x)|`. It is +∞ at 0 and at the negative integers.
            lgamma;
            /// The slope of `lgamma`. It is −∞ at 0, and NaN at the negative integers. Its own
            /// derivatives are the polygamma functions.
            digamma;
            /// `1 − erf(x)`, accurate where that is tiny.
            erfc;
            /// The inverse of `erf`. It is infinite at ±1, and NaN beyond.
            erfinv;
        }
    };
}
pub(crate) use with_special_functions;

/// `formula` of `operands`. The first is an array, and the result has its type.
fn kernel(formula: Special, operands: &mut [Operand<'_>]) -> Array {
    let [first] = arrays(operands);
    let dtype = first.dtype();
    Array::map(Formula::Special(formula), operands, dtype, dtype)
}

/// The op `name`, where `gradient(x, dy)` is `dy` times the slope at `x`.
fn unary(
    name: &'static str,
    x: Var,
    value: fn(Array) -> Array,
    gradient: fn(Var, Var) -> Var,
) -> Var {
    let (record, dtype) = (Record::of(name, [&x], Save::Inputs), x.dtype());
    record.finish(value(x.into_array()).cast(dtype), move |cx, dy| {
        [Some(gradient(cx.input(0).widen(), dy.widen()).cast(dtype))]
    })
}

/// `1 − x²`, accurate near ±1.
fn one_minus_square(x: Var) -> Var {
    (-x.clone() + 1.0) * (x + 1.0)
}

/// `√(1 − x²)` in the working type.
fn leg(x: &Array) -> Array {
    let working = x.dtype().working();
    Array::map(Formula::Special(Special::Leg), &mut [x.into()], working, working)
}

/// The slope of `digamma`. The derivatives of these very terms are accurate too, because the series
/// only ever serves numbers above 10.
fn trigamma(x: Var) -> Var {
    const STEPS: u32 = 10;
    const BERNOULLI: [f64; 6] = [1. / 6., -1. / 30., 1. / 42., -1. / 30., 5. / 66., -691. / 2730.];
    let is_negative = x.detach().with_scalar(Binary::Less, 0.into());
    let z = is_negative.clone().select(-x.clone() + 1.0, x.clone());

    // ψ′(z) = 1/z² + ψ′(z + 1), and far out ψ′(1/t) = t + t²/2 + Σ B₂ₖ t²ᵏ⁺¹.
    let t = (z.clone() + f64::from(STEPS)).recip();
    let square = t.clone().square();
    let last = t.scalar_like(7. / 6.);
    let series = BERNOULLI.iter().rfold(last, |sum, &b| sum * square.clone() + b);
    let far = (series * t.clone() + 0.5).mul_add(square, t);
    let of_z = (0..STEPS).rfold(far, |sum, k| sum + (z.clone() + f64::from(k)).recip().square());

    // ψ′(x) + ψ′(1 − x) = (π / sin πx)²
    let gap = is_negative.clone().select(x.clone() - x.detach().round(), x.scalar_like(0.5));
    let both = ((gap * PI).sin().recip() * PI).square();
    is_negative.select(both - of_z.clone(), of_z)
}

impl Var {
    pub fn tan(self) -> Var {
        let value = |x: Array| {
            let x = Var::from(x).widen();
            (x.clone().sin() / x.cos()).into_array()
        };
        unary("tan", self, value, |x, dy| dy / x.cos().square())
    }

    pub fn asin(self) -> Var {
        let value = |x: Array| kernel(Special::Atan2, &mut [(&x).into(), leg(&x).into()]);
        unary("asin", self, value, |x, dy| dy * one_minus_square(x).rsqrt())
    }

    pub fn acos(self) -> Var {
        let value = |x: Array| kernel(Special::Atan2, &mut [leg(&x).into(), x.into()]);
        unary("acos", self, value, |x, dy| -dy * one_minus_square(x).rsqrt())
    }

    pub fn atan(self) -> Var {
        let value = |x: Array| kernel(Special::Atan2, &mut [x.into(), 1.0.into()]);
        unary("atan", self, value, |x, dy| dy / (x.square() + 1.0))
    }

    pub fn sinh(self) -> Var {
        let value = |x: Array| kernel(Special::Hyperbolic, &mut [x.into(), 1.0.into()]);
        unary("sinh", self, value, |x, dy| dy * x.cosh())
    }

    pub fn cosh(self) -> Var {
        let value = |x: Array| kernel(Special::Hyperbolic, &mut [x.into(), 0.0.into()]);
        unary("cosh", self, value, |x, dy| dy * x.sinh())
    }

    pub fn atanh(self) -> Var {
        let value = |x: Array| kernel(Special::Atanh, &mut [x.into()]);
        unary("atanh", self, value, |x, dy| dy / one_minus_square(x))
    }

    pub fn log2(self) -> Var {
        let value = |x: Array| kernel(Special::Log, &mut [x.into(), LOG2_E.into()]);
        unary("log2", self, value, |x, dy| dy * LOG2_E / x)
    }

    pub fn log10(self) -> Var {
        let value = |x: Array| kernel(Special::Log, &mut [x.into(), LOG10_E.into()]);
        unary("log10", self, value, |x, dy| dy * LOG10_E / x)
    }

    pub fn lgamma(self) -> Var {
        let value = |x: Array| kernel(Special::Lgamma, &mut [x.into()]);
        unary("lgamma", self, value, |x, dy| dy * x.digamma())
    }

    pub fn digamma(self) -> Var {
        let value = |x: Array| kernel(Special::Digamma, &mut [x.into()]);
        unary("digamma", self, value, |x, dy| dy * trigamma(x))
    }

    pub fn erfc(self) -> Var {
        let value = |x: Array| kernel(Special::Erfc, &mut [x.into()]);
        unary("erfc", self, value, |x, dy| dy * (-x.square()).exp() * -FRAC_2_SQRT_PI)
    }

    pub fn erfinv(self) -> Var {
        let value = |x: Array| kernel(Special::Erfinv, &mut [x.into()]);
        unary("erfinv", self, value, |x, dy| dy * x.erfinv().square().exp() / FRAC_2_SQRT_PI)
    }
}

/// The op `name` of floats that broadcast together. The result has the type of the first, and the
/// others have that or its working type. `partial(n, inputs, dy)` is the gradient of input `n`.
fn broadcasting(
    name: &'static str,
    formula: Special,
    inputs: Vec<Var>,
    partial: fn(usize, &[Var], Var) -> Var,
) -> Result<Var> {
    for (n, a) in inputs.iter().enumerate() {
        inputs[..n].iter().try_for_each(|b| broadcast_dims(name, b, a).map(drop))?;
    }
    let (record, dtype) = (Record::of_all(name, &inputs, Save::Inputs), inputs[0].dtype());
    let mut operands: Vec<Operand> = inputs.into_iter().map(|x| x.into_array().into()).collect();
    let op = Op::Map { formula: Formula::Special(formula), working: dtype.working(), dtype };
    Ok(record.finish(op.try_run(&mut operands)?, move |cx, dy| {
        let inputs: Vec<_> = (0..cx.inputs()).map(|n| cx.input(n).widen()).collect();
        let gradient = |n: usize| {
            let whole = partial(n, &inputs, dy.clone().widen());
            whole.sum_to(*cx.array(n).dims()).cast(cx.array(n).dtype())
        };
        (0..inputs.len()).map(|n| cx.wants(n).then(|| gradient(n))).collect::<Vec<_>>()
    }))
}

/// The angle of the point `(x, y)`. At the origin neither gets a gradient.
pub fn atan2(y: Var, x: Var) -> Result<Var> {
    broadcasting("atan2", Special::Atan2, vec![y, x], |n, inputs, dy| {
        // In units of the longer side, no square overflows or vanishes.
        let unit = inputs[0].detach().abs().binary(Binary::Maximum, inputs[1].detach().abs());
        let at_origin = unit.is_zero();
        let unit = at_origin.clone().fill_where(unit, 1);
        let [y, x] = [0, 1].map(|side| inputs[side].clone() / unit.clone());
        let square = at_origin.clone().fill_where(y.clone().square() + x.clone().square(), 1);
        at_origin.fill_where(dy * if n == 0 { x } else { -y } / square / unit, 0)
    })
}

/// `ln(eᵃ + eᵇ)`. Where both are the same infinity, neither gets a gradient.
pub fn logaddexp(a: Var, b: Var) -> Result<Var> {
    broadcasting("logaddexp", Special::LogAddExp, vec![a, b], |n, inputs, dy| {
        let (own, other) = (inputs[n].clone(), inputs[1 - n].clone());
        let lead = own.clone() - other.clone();
        let is_undefined = own.binary(Binary::Equal, other).binary(Binary::Minimum, lead.is_nan());
        dy * is_undefined.fill_where(lead, f64::NEG_INFINITY).sigmoid()
    })
}

/// `start + weight · (end − start)`
pub fn lerp(start: Var, end: Var, weight: Var) -> Result<Var> {
    broadcasting("lerp", Special::Lerp, vec![start, end, weight], |n, inputs, dy| {
        let [start, end, weight] = [0, 1, 2].map(|n| inputs[n].clone());
        match n {
            0 => dy * (-weight + 1.0),
            1 => dy * weight,
            _ => dy * (end - start),
        }
    })
}
