//! The optimizers' formulas: what one step does to one weight.

use super::operand::Operand;
use super::real::Real;
use crate::array::Array;
use crate::shape::Layout;

/// The most numbers that a rule keeps per weight.
pub const MAX_STATE: usize = 3;

/// A running average below this is set to zero if no step could show it, so that one which decays
/// for thousands of steps never reaches the slow subnormal range.
const TINY: f64 = 1e-35;

/// A term that is this share of a sum is lost in rounding, even in `f64`.
const NEGLIGIBLE_SHARE: f64 = 1e-19;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    Sgd,
    Momentum,
    Nesterov,
    Adam,
    RmsProp { momentum: bool, centered: bool },
    Adagrad,
}

/// The numbers that are the same for every weight of a tensor in one step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Coefficients<R> {
    /// The learning rate. Adam's is divided by the first moment's bias correction.
    pub rate: R,
    /// The share of the weight that is added to its gradient.
    pub l2: R,
    /// The share of the weight that decoupled decay leaves.
    pub keep: R,
    /// The decay of the first moment, and one minus it.
    pub first: [R; 2],
    /// The decay of the second moment, and one minus it.
    pub second: [R; 2],
    /// One over the root of the second moment's bias correction.
    pub unbias: R,
    pub epsilon: R,
}

impl<R: Copy> Coefficients<R> {
    #[inline(always)]
    pub fn map<T>(self, mut convert: impl FnMut(R) -> T) -> Coefficients<T> {
        Coefficients {
            rate: convert(self.rate),
            l2: convert(self.l2),
            keep: convert(self.keep),
            first: [convert(self.first[0]), convert(self.first[1])],
            second: [convert(self.second[0]), convert(self.second[1])],
            unbias: convert(self.unbias),
            epsilon: convert(self.epsilon),
        }
    }
}

/// One tensor's operands in an `Op::Update` or an `Op::MixedUpdate`, by name.
pub struct Update<'a> {
    pub weight: &'a mut Array,
    pub gradient: &'a Array,
    /// An array for each of the rule's `state_names`.
    pub state: [Option<&'a mut Array>; MAX_STATE],
    /// The half-type weight, if `weight` is its master.
    #[cfg(feature = "cuda")]
    pub rounded: Option<&'a mut Array>,
    pub coefficients: Coefficients<f64>,
}

impl<'a> Update<'a> {
    /// Each tensor of a call that has been checked.
    pub fn each(
        rule: Rule,
        coefficients: &[Coefficients<f64>],
        operands: &'a mut [Operand<'_>],
    ) -> Vec<Self> {
        let named = |(operands, &coefficients): (&'a mut [Operand<'_>], _)| {
            let [weight, gradient, rest @ ..] = operands else { unreachable!("it was checked") };
            let mut rest = rest.iter_mut().map(Operand::target);
            let mut state = rest.by_ref().take(rule.state_names().len());
            let state = std::array::from_fn(|_| state.next());
            Self {
                weight: weight.target(),
                gradient: gradient.array().expect("it was checked"),
                state,
                #[cfg(feature = "cuda")]
                rounded: rest.next(),
                coefficients,
            }
        };
        let each = operands.len().checked_div(coefficients.len()).unwrap_or(1);
        operands.chunks_exact_mut(each).zip(coefficients).map(named).collect()
    }

    /// Whether an `Op::MixedUpdate` can read a gradient that lies so.
    pub fn reads_in_place(gradient: &Layout) -> bool {
        gradient.is_contiguous()
            || gradient.dims.len() > 2 && gradient.steps_like(&Layout::channels_last(gradient.dims))
    }
}

/// Zero if `x` is both [`TINY`] and below `unseen`, and otherwise `x`.
#[inline(always)]
fn flushed<R: Real>(x: R, unseen: R) -> R {
    R::select(x.abs().lt(x.constant(TINY).at_most(unseen)), x.zero(), x)
}

impl<R: Real> Coefficients<R> {
    /// The next value of a moment that is weighed against epsilon, or whose root is.
    #[inline(always)]
    fn average(&self, old: R, new: R, [decay, rest]: [R; 2]) -> R {
        flushed(old.mul_add(decay, new * rest), self.epsilon.square() * NEGLIGIBLE_SHARE)
    }

    /// The next value of a momentum, which the rate turns into a change of `weight`.
    #[inline(always)]
    fn velocity(&self, old: R, push: R, weight: R) -> R {
        let unseen = weight.abs() * (weight.constant(NEGLIGIBLE_SHARE) / self.rate);
        flushed(old.mul_add(self.first[0], push), unseen)
    }
}

impl Rule {
    /// PyTorch's names for the numbers that the rule keeps, in the order that `apply` takes them.
    #[inline(always)]
    pub fn state_names(self) -> &'static [&'static str] {
        match self {
            Self::Sgd => &[],
            Self::Momentum | Self::Nesterov => &["momentum_buffer"],
            Self::Adam => &["exp_avg", "exp_avg_sq"],
            Self::RmsProp { momentum: false, centered: false } => &["square_avg"],
            Self::RmsProp { momentum: false, centered: true } => &["square_avg", "grad_avg"],
            Self::RmsProp { momentum: true, centered: false } => &["square_avg", "momentum_buffer"],
            Self::RmsProp { .. } => &["square_avg", "grad_avg", "momentum_buffer"],
            Self::Adagrad => &["sum"],
        }
    }

    /// How many operands of an `Op::Update` each tensor has: its weight, gradient and state.
    pub fn operands(self) -> usize {
        2 + self.state_names().len()
    }

    /// Advances `state`, and returns the new weight.
    #[inline(always)]
    pub fn apply<R: Real>(
        self,
        c: &Coefficients<R>,
        weight: R,
        gradient: R,
        state: &mut [R; MAX_STATE],
    ) -> R {
        let gradient = weight.mul_add(c.l2, gradient);
        let direction = match self {
            Self::Sgd => gradient,
            Self::Momentum | Self::Nesterov => {
                state[0] = c.velocity(state[0], gradient, weight);
                if self == Self::Nesterov {
                    state[0].mul_add(c.first[0], gradient)
                } else {
                    state[0]
                }
            }
            Self::Adam => {
                state[0] = c.average(state[0], gradient, c.first);
                state[1] = c.average(state[1], gradient.square(), c.second);
                state[0] / state[1].sqrt().mul_add(c.unbias, c.epsilon)
            }
            Self::RmsProp { momentum, centered } => {
                state[0] = c.average(state[0], gradient.square(), c.second);
                let mut variance = state[0];
                if centered {
                    state[1] = c.average(state[1], gradient, c.second);
                    variance = (variance - state[1].square()).at_least(weight.zero());
                }
                let mut direction = gradient / (variance.sqrt() + c.epsilon);
                if momentum {
                    let velocity = &mut state[1 + usize::from(centered)];
                    direction = c.velocity(*velocity, direction, weight);
                    *velocity = direction;
                }
                direction
            }
            Self::Adagrad => {
                state[0] = gradient.mul_add(gradient, state[0]);
                gradient / (state[0].sqrt() + c.epsilon)
            }
        };
        (-c.rate).mul_add(direction, weight * c.keep)
    }
}
