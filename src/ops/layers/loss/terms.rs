//! The steps that the losses share, in making their separate terms and in adding those up.

use crate::autodiff::{Record, Save, Var};
use crate::error::{Error, Result};
use crate::kernel::{Binary, Reduction};
use crate::shape::{Axes, Dims};

/// What becomes of the separate losses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduce {
    Each,
    Sum,
    Mean,
}

pub(super) fn require(valid: bool, op: &str, setting: &str, value: f64, range: &str) -> Result<()> {
    match valid {
        true => Ok(()),
        false => Err(Error::Argument(format!("{op}: {setting} must be {range}, not {value}"))),
    }
}

/// `logits / temperature`, in the working type if that takes a step.
pub fn at_temperature(op: &str, logits: Var, temperature: f64) -> Result<Var> {
    let valid = temperature > 0.0 && temperature.is_finite();
    require(valid, op, "the temperature", temperature, "finite and above 0")?;
    Ok(if temperature == 1.0 { logits } else { logits.widen() / temperature })
}

/// The sum of all elements over `divisor`, as a scalar. It is one node on the tape.
pub(super) fn total(x: Var, divisor: f64) -> Var {
    let (record, dims) = (Record::of("sum", [&x], Save::Nothing), *x.dims());
    let sum = x.array().reduce(Reduction::Sum, Axes::all(x.rank()));
    let y = sum.reshape(Dims::default()).binary(Binary::Div, divisor);
    record.finish(y, move |_, dy| [Some((dy / divisor).broadcast(dims))])
}

impl Reduce {
    /// What the sum of `count` losses is divided by, if they are summed.
    pub(super) fn divisor(self, count: usize) -> Option<f64> {
        match self {
            Self::Each => None,
            Self::Sum => Some(1.0),
            Self::Mean => Some(count as f64),
        }
    }

    pub(super) fn of(self, losses: Var) -> Var {
        match self.divisor(losses.dims().count()) {
            Some(divisor) => total(losses, divisor),
            None => losses,
        }
    }
}

pub(super) fn equals(x: &Var, value: f64) -> Var {
    x.clone().with_scalar(Binary::Equal, value.into())
}

/// `probability * logarithm`, where a probability of 0 cancels even a logarithm of −∞.
pub(super) fn expected(probability: Var, logarithm: Var) -> Var {
    let finite = equals(&logarithm, f64::NEG_INFINITY).fill_where(logarithm.clone(), 0);
    equals(&probability, 0.0).select(finite, logarithm) * probability
}
