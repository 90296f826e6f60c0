//! The table of pointwise ops. One row gives the CPU kernels, the CUDA source, the derivatives of
//! every order, and the methods on `Tensor` and `Value`.
//!
//! `value` is the op. `gradient` is `dy` times its slope, written in terms of the `Input` or the
//! `Output`; only that one is saved for the backward pass. Both are written over [`Real`], whose
//! type is `R`. Keep both sides of a `select` finite, because a higher derivative passes through
//! the unused side too. An op `for Number` also needs a case in `ops::pointwise::on_integers`.

use super::Real;

/// `1 / √(2π)`
pub const NORMAL_PEAK: f64 = 0.398_942_280_401_432_7;
/// The coefficients of `2u = 2√(2/π) · (x + 0.044715x³)`, where `gelu_tanh(x) = x · sigmoid(2u)`.
pub const GELU_TANH: [f64; 2] = [4.0 * NORMAL_PEAK, 4.0 * NORMAL_PEAK * 0.044_715];

/// `Φ(x)`, the probability that a standard normal number is below `x`.
#[inline(always)]
pub fn normal_cdf<R: Real>(x: R) -> R {
    (x * std::f64::consts::FRAC_1_SQRT_2).erf().mul_add(x.constant(0.5), x.constant(0.5))
}

#[inline(always)]
pub fn gelu_gate<R: Real>(x: R) -> R {
    (x * (x.square() * GELU_TANH[1] + GELU_TANH[0])).sigmoid()
}

/// Hands the table to the macro `$callback`. The tests take their rows from it too.
#[doc(hidden)]
#[macro_export]
macro_rules! with_pointwise_ops {
    ($callback:ident) => {
        $callback! {
            /// `|x|`. The slope at 0 is 0.
            fn abs() for Number as Abs {
                value(x) = x.abs();
                gradient(Input: x, dy) = dy * x.sign();
            }
            /// `x²`
            fn square() for Number as Square {
                value(x) = x * x;
                gradient(Input: x, dy) = dy * x * 2.0;
            }
            /// −1, 0 or 1. NaN gives 0.
            fn sign() for Number as Sign {
                value(x) = x.sign();
                gradient(Output: y, _dy) = y.zero();
            }
            /// Rounds toward −∞.
            fn floor() for Float as Floor {
                value(x) = x.floor();
                gradient(Output: y, _dy) = y.zero();
            }
            /// Rounds toward +∞.
            fn ceil() for Float as Ceil {
                value(x) = -(-x).floor();
                gradient(Output: y, _dy) = y.zero();
            }
            /// Rounds to the nearest integer, with ties to even.
            fn round() for Float as Round {
                value(x) = x.round();
                gradient(Output: y, _dy) = y.zero();
            }
            /// Limits each element to `min..=max`. The gradient passes inside that range, ends
            /// included.
            fn clamp(min, max) for Number as Clamp {
                value(x) = x.at_least(min).at_most(max);
                gradient(Input: x, dy) = R::select(x.at_least(min).at_most(max).eq(x), dy, x.zero());
            }
            /// `1 / x`
            fn recip() for Float as Recip {
                value(x) = x.recip();
                gradient(Output: y, dy) = -dy * y.square();
            }
            /// `√x`. A negative `x` gives NaN.
            fn sqrt() for Float as Sqrt {
                value(x) = x.sqrt();
                gradient(Output: y, dy) = dy * 0.5 / y;
            }
            /// `1 / √x`
            fn rsqrt() for Float as Rsqrt {
                value(x) = x.sqrt().recip();
                gradient(Output: y, dy) = dy * y * y.square() * -0.5;
            }
            /// `x` to the power `exponent`.
            fn powf(exponent) for Float as Powf {
                value(x) = x.pow(exponent);
                gradient(Input: x, dy) = {
                    let constant = exponent.eq(x.zero());
                    dy * exponent * R::select(constant, x.one(), x).pow(exponent - 1.0)
                };
            }
            /// `eˣ`. In `f32` it is within 2 ULP.
            fn exp() for Float as Exp {
                value(x) = x.exp();
                gradient(Output: y, dy) = dy * y;
            }
            /// `eˣ − 1`, accurate near 0. In `f32` it is within 3 ULP.
            fn exp_m1() for Float as ExpM1 {
                value(x) = x.exp_m1();
                gradient(Input: x, dy) = dy * x.exp();
            }
            /// The natural logarithm. 0 gives −∞, and a negative `x` NaN. In `f32` it is within
            /// 2 ULP.
            fn ln() for Float as Ln {
                value(x) = x.ln();
                gradient(Input: x, dy) = dy / x;
            }
            /// `ln(1 + x)`, accurate near 0. In `f32` it is within 3 ULP.
            fn ln_1p() for Float as Ln1p {
                value(x) = x.ln_1p();
                gradient(Input: x, dy) = dy / (x + 1.0);
            }
            /// The sine of `x` radians. In `f32` it is within 2e-7.
            fn sin() for Float as Sin {
                value(x) = x.sin();
                gradient(Input: x, dy) = dy * x.cos();
            }
            /// The cosine of `x` radians. In `f32` it is within 2e-7.
            fn cos() for Float as Cos {
                value(x) = x.cos();
                gradient(Input: x, dy) = -dy * x.sin();
            }
            /// The hyperbolic tangent. In `f32` it is within 4 ULP.
            fn tanh() for Float as Tanh {
                value(x) = x.tanh();
                gradient(Output: y, dy) = dy * (-y).mul_add(y, y.one());
            }
            /// The error function. In `f32` it is within 5e-7.
            fn erf() for Float as Erf {
                value(x) = x.erf();
                gradient(Input: x, dy) = dy * (-x.square()).exp() * std::f64::consts::FRAC_2_SQRT_PI;
            }
            /// `1 / (1 + e⁻ˣ)`. In `f32` it is within 4 ULP.
            fn sigmoid() for Float as Sigmoid {
                value(x) = x.sigmoid();
                gradient(Output: y, dy) = dy * y * (-y + 1.0);
            }
            /// `ln(sigmoid(x))`. Stays finite for very negative `x`.
            fn log_sigmoid() for Float as LogSigmoid {
                value(x) = x.at_most(x.zero()) - (-x.abs()).exp().ln_1p();
                gradient(Input: x, dy) = dy * (-x).sigmoid();
            }
            /// `ln(1 + eˣ)`. Stays finite for large `x`.
            fn softplus() for Float as Softplus {
                value(x) = x.at_least(x.zero()) + (-x.abs()).exp().ln_1p();
                gradient(Input: x, dy) = dy * x.sigmoid();
            }
            /// `x / (1 + |x|)`
            fn softsign() for Float as Softsign {
                value(x) = x / (x.abs() + 1.0);
                gradient(Input: x, dy) = dy / (x.abs() + 1.0).square();
            }
            /// `max(x, 0)`. The slope at 0 is 0.
            fn relu() for Float as Relu {
                value(x) = x.at_least(x.zero());
                gradient(Output: y, dy) = R::select(y.le(y.zero()), y.zero(), dy);
            }
            /// `x` where it is positive, and `slope * x` elsewhere.
            fn leaky_relu(slope) for Float as LeakyRelu {
                value(x) = x.if_positive(x, x * slope);
                gradient(Input: x, dy) = x.if_positive(dy, dy * slope);
            }
            /// `x` where it is positive, and `eˣ − 1` elsewhere.
            fn elu() for Float as Elu {
                value(x) = x.if_positive(x, x.at_most(x.zero()).exp_m1());
                gradient(Input: x, dy) = R::select(x.lt(x.zero()), dy * x.at_most(x.zero()).exp(), dy);
            }
            /// `x · sigmoid(x)`, also called swish.
            fn silu() for Float as Silu {
                value(x) = x * x.sigmoid();
                gradient(Input: x, dy) = {
                    let gate = x.sigmoid();
                    dy * gate * x.mul_add(-gate + 1.0, x.one())
                };
            }
            /// `x · Φ(x)`, where `Φ` is the standard normal distribution function.
            fn gelu() for Float as Gelu {
                value(x) = x * normal_cdf(x);
                gradient(Input: x, dy) =
                    dy * (x * NORMAL_PEAK).mul_add((x.square() * -0.5).exp(), normal_cdf(x));
            }
            /// The approximation of `gelu` by `tanh` that GPT-2 uses.
            fn gelu_tanh() for Float as GeluTanh {
                value(x) = x * gelu_gate(x);
                gradient(Input: x, dy) = {
                    let (gate, inner) = (gelu_gate(x), x.square() * (3.0 * GELU_TANH[1]) + GELU_TANH[0]);
                    dy * gate * (x * (-gate + 1.0)).mul_add(inner, x.one())
                };
            }
        }
    };
}
pub(crate) use with_pointwise_ops;
