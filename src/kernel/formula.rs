//! Pointwise formulas, as values that ops pass around and as types that backends compile.

use super::pointwise::{GELU_TANH, NORMAL_PEAK, gelu_gate, normal_cdf, with_pointwise_ops};
use super::real::Real;
use super::special::{self, Special};

pub const MAX_OPERANDS: usize = 4;

/// A formula's operands. Those past its arity are unspecified.
pub type Arguments<R> = [R; MAX_OPERANDS];

/// What `Op::Map` computes. A truth value is 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Formula {
    /// Of `x`, then the op's parameters.
    Unary(Unary),
    /// Of the saved input or output, `dy`, then the op's parameters.
    Gradient(Unary),
    Binary(Binary),
    Special(Special),
    /// `a * b + c`
    MulAdd,
    /// `if a != 0 { b } else { c }`
    Select,
    /// Of a prediction `x`, a target `y`, and then the loss's setting.
    Loss(Loss),
    /// With respect to `x`. It is of `dy`, and then the loss's operands.
    LossGradient(Loss),
}

/// One formula as a type, so that a loop over it is compiled with the formula inside.
pub trait Evaluate {
    const ARITY: usize;
    /// Whether it takes so many instructions that a loop should hold only one copy of it.
    const IS_LONG: bool;
    fn at<R: Real>(arguments: Arguments<R>) -> R;
}

/// Something to be made from a formula's type, such as a compiled loop.
pub trait Instantiate {
    type Output;
    fn with<F: Evaluate>(self) -> Self::Output;
}

/// Declares a formula's type on the spot, and instantiates `$maker` with it.
macro_rules! instantiate {
    ($maker:ident, |$($argument:ident),*| $body:expr) => {
        instantiate!($maker, long: false, |$($argument),*| $body)
    };
    ($maker:ident, long: $long:literal, |$($argument:ident),*| $body:expr) => {{
        struct This;
        impl Evaluate for This {
            const ARITY: usize = [$(stringify!($argument)),*].len();
            const IS_LONG: bool = $long;

            #[inline(always)]
            fn at<R: Real>([$($argument,)* ..]: Arguments<R>) -> R {
                $body
            }
        }
        $maker.with::<This>()
    }};
}

/// Which side of a unary op its gradient is written in terms of.
#[derive(PartialEq)]
enum Saved {
    Input,
    Output,
}

macro_rules! define_unary {
    ($($(#[$doc:meta])* fn $method:ident($($parameter:ident),*) for $Bound:ident as $Name:ident {
        value($x:ident) = $value:expr;
        gradient($side:ident: $saved:ident, $dy:ident) = $gradient:expr;
    })*) => {
        /// A row of the table in `pointwise.rs`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Unary {
            $($Name,)*
        }

        impl Unary {
            pub const ALL: &[Unary] = &[$(Self::$Name),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$Name => stringify!($method),)*
                }
            }

            /// Whether the gradient needs the output, and not the input.
            pub fn saves_output(self) -> bool {
                match self {
                    $(Self::$Name => Saved::$side == Saved::Output,)*
                }
            }

            fn value<I: Instantiate>(self, maker: I) -> I::Output {
                match self {
                    $(Self::$Name => instantiate!(maker, |$x $(, $parameter)*| $value),)*
                }
            }

            fn gradient<I: Instantiate>(self, maker: I) -> I::Output {
                match self {
                    $(Self::$Name => instantiate!(maker, |$saved, $dy $(, $parameter)*| $gradient),)*
                }
            }
        }
    };
}
with_pointwise_ops!(define_unary);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// On integers it rounds toward −∞.
    Div,
    /// The remainder with the sign of the divisor.
    Rem,
    /// The remainder with the sign of the dividend. Floats only.
    Fmod,
    /// Floats only.
    Pow,
    Maximum,
    Minimum,
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
}

impl Binary {
    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Less | Self::LessOrEqual | Self::Equal | Self::NotEqual)
    }

    fn value<I: Instantiate>(self, maker: I) -> I::Output {
        match self {
            Self::Add => instantiate!(maker, |a, b| a + b),
            Self::Sub => instantiate!(maker, |a, b| a - b),
            Self::Mul => instantiate!(maker, |a, b| a * b),
            Self::Div => instantiate!(maker, |a, b| a / b),
            Self::Rem => instantiate!(maker, |a, b| {
                let rest = a.fmod(b);
                R::select((rest.sign() * b).lt(a.zero()), rest + b, rest)
            }),
            Self::Fmod => instantiate!(maker, |a, b| a.fmod(b)),
            Self::Pow => instantiate!(maker, |a, b| a.pow(b)),
            Self::Maximum => instantiate!(maker, |a, b| R::select(b.eq(b), a.at_least(b), b)),
            Self::Minimum => instantiate!(maker, |a, b| R::select(b.eq(b), a.at_most(b), b)),
            Self::Less => instantiate!(maker, |a, b| R::select(a.lt(b), a.one(), a.zero())),
            Self::LessOrEqual => instantiate!(maker, |a, b| R::select(a.le(b), a.one(), a.zero())),
            Self::Equal => instantiate!(maker, |a, b| R::select(a.eq(b), a.one(), a.zero())),
            Self::NotEqual => instantiate!(maker, |a, b| R::select(a.eq(b), a.zero(), a.one())),
        }
    }

    /// The op on integers, which wrap. Callers refuse a zero divisor; here it gives 0.
    #[inline]
    pub fn on_integers(self, a: i64, b: i64) -> i64 {
        let rounds_up = || a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Sub => a.wrapping_sub(b),
            Self::Mul => a.wrapping_mul(b),
            Self::Div | Self::Rem if b == 0 => 0,
            Self::Div => a.wrapping_div(b) - i64::from(rounds_up()),
            Self::Rem => a.wrapping_rem(b) + if rounds_up() { b } else { 0 },
            Self::Maximum => a.max(b),
            Self::Minimum => a.min(b),
            Self::Less => (a < b).into(),
            Self::LessOrEqual => (a <= b).into(),
            Self::Equal => (a == b).into(),
            Self::NotEqual => (a != b).into(),
            Self::Fmod | Self::Pow => unreachable!("{self:?} is for floats"),
        }
    }
}

impl Special {
    fn value<I: Instantiate>(self, maker: I) -> I::Output {
        use special::*;
        match self {
            Self::Atan2 => instantiate!(maker, long: true, |y, x| atan2(y, x)),
            Self::Leg => instantiate!(maker, |x| leg(x)),
            Self::Hyperbolic => instantiate!(maker, long: true, |x, odd| hyperbolic(x, odd)),
            Self::Atanh => instantiate!(maker, long: true, |x| atanh(x)),
            Self::Log => instantiate!(maker, long: true, |x, factor| log(x, factor)),
            Self::Lgamma => instantiate!(maker, long: true, |x| lgamma(x)),
            Self::Digamma => instantiate!(maker, long: true, |x| digamma(x)),
            Self::Erfc => instantiate!(maker, long: true, |x| erfc(x)),
            Self::Erfinv => instantiate!(maker, long: true, |x| erfinv(x)),
            Self::LogAddExp => instantiate!(maker, long: true, |a, b| logaddexp(a, b)),
            Self::Lerp => instantiate!(maker, |start, end, weight| lerp(start, end, weight)),
        }
    }
}

/// A loss on one element. `ops::layers::loss` has each one's definition in other ops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loss {
    Squared,
    Absolute,
    /// Its setting is the distance at which it turns from a square into a line.
    Huber,
    BceWithLogits,
    KlDiv,
    /// `−y · x`, for a log-probability `x` and a probability `y`.
    LogLikelihood,
}

/// `probability * logarithm`, where a probability of 0 cancels even an infinite logarithm.
#[inline(always)]
fn expected<R: Real>(probability: R, logarithm: R) -> R {
    let zero = logarithm.zero();
    let finite = R::select(logarithm.eq(zero.constant(f64::NEG_INFINITY)), zero, logarithm);
    R::select(probability.eq(zero), finite, logarithm) * probability
}

impl Loss {
    #[cfg(all(test, feature = "cuda"))]
    pub const ALL: [Self; 6] = {
        use Loss::*;
        [Squared, Absolute, Huber, BceWithLogits, KlDiv, LogLikelihood]
    };

    fn value<I: Instantiate>(self, maker: I) -> I::Output {
        match self {
            Self::Squared => instantiate!(maker, |x, y| (x - y).square()),
            Self::Absolute => instantiate!(maker, |x, y| (x - y).abs()),
            Self::Huber => instantiate!(maker, |x, y, delta| {
                let limited = (x - y).at_least(-delta).at_most(delta);
                (x - y - limited * 0.5) * limited
            }),
            Self::BceWithLogits => instantiate!(maker, long: true, |x, y| {
                let (against, margin) = (x.if_positive(-y + 1.0, y), -x.abs());
                margin.exp().ln_1p() - expected(against, margin)
            }),
            Self::KlDiv => instantiate!(maker, long: true, |x, y| {
                -expected(y, x - R::select(y.eq(y.zero()), y.one(), y).ln())
            }),
            Self::LogLikelihood => instantiate!(maker, |x, y| -expected(y, x)),
        }
    }

    fn gradient<I: Instantiate>(self, maker: I) -> I::Output {
        match self {
            Self::Squared => instantiate!(maker, |dy, x, y| dy * (x - y) * 2.0),
            Self::Absolute => instantiate!(maker, |dy, x, y| dy * (x - y).sign()),
            Self::Huber => {
                instantiate!(maker, |dy, x, y, delta| dy * (x - y).at_least(-delta).at_most(delta))
            }
            // `sigmoid(x) − y`, from the smaller of the two probabilities, which keeps its digits.
            Self::BceWithLogits => instantiate!(maker, long: true, |dy, x, y| {
                let smaller = (-x.abs()).sigmoid();
                dy * x.if_positive(-y + 1.0 - smaller, smaller - y)
            }),
            Self::KlDiv | Self::LogLikelihood => instantiate!(maker, |dy, _x, y| -dy * y),
        }
    }
}

impl Formula {
    pub fn name(self) -> String {
        match self {
            Self::Unary(op) => op.name().into(),
            Self::Gradient(op) => format!("{}_gradient", op.name()),
            Self::Binary(op) => format!("{op:?}").to_lowercase(),
            Self::Special(op) => format!("{op:?}").to_lowercase(),
            Self::MulAdd => "mul_add".into(),
            Self::Select => "select".into(),
            Self::Loss(loss) => format!("{loss:?}_loss").to_lowercase(),
            Self::LossGradient(loss) => format!("{loss:?}_loss_gradient").to_lowercase(),
        }
    }

    /// The number of operands.
    pub fn arity(self) -> usize {
        struct Arity;
        impl Instantiate for Arity {
            type Output = usize;
            fn with<F: Evaluate>(self) -> usize {
                F::ARITY
            }
        }
        self.instantiate(Arity)
    }

    /// Makes something from this formula's type, as it applies to floats.
    pub fn instantiate<I: Instantiate>(self, maker: I) -> I::Output {
        match self {
            Self::Unary(op) => op.value(maker),
            Self::Gradient(op) => op.gradient(maker),
            Self::Binary(op) => op.value(maker),
            Self::Special(op) => op.value(maker),
            Self::MulAdd => instantiate!(maker, |a, b, c| a.mul_add(b, c)),
            Self::Select => instantiate!(maker, |a, b, c| R::select(a.eq(a.zero()), c, b)),
            Self::Loss(loss) => loss.value(maker),
            Self::LossGradient(loss) => loss.gradient(maker),
        }
    }
}
