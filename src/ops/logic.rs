//! Comparisons and boolean logic. Every result is a constant of `bool`s.

use super::checks::broadcast_dims;
use crate::array::Array;
use crate::autodiff::Var;
use crate::element::{DType, Element, Precision, Scalar, with_element};
use crate::error::{Error, Result};
use crate::graph::hooks;
use crate::kernel::{Binary, Formula, Operand, Reduction};
use crate::shape::Axes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    fn of(self, x: &Var, other: Operand<'_>) -> Var {
        let own = Operand::Borrowed(x.array());
        let (op, mut operands) = match self {
            Self::Less => (Binary::Less, [own, other]),
            Self::LessOrEqual => (Binary::LessOrEqual, [own, other]),
            Self::Equal => (Binary::Equal, [own, other]),
            Self::NotEqual => (Binary::NotEqual, [own, other]),
            Self::Greater => (Binary::Less, [other, own]),
            Self::GreaterOrEqual => (Binary::LessOrEqual, [other, own]),
        };
        Array::map(Formula::Binary(op), &mut operands, x.dtype(), DType::Bool).into()
    }
}

/// `a` and `b` have one element type.
pub fn compare(op: Comparison, a: &Var, b: &Var) -> Result<Var> {
    broadcast_dims("compare", a, b)?;
    Ok(op.of(a, b.array().into()))
}

/// `x op scalar`, where `scalar` is an integer if `x` is.
pub fn compare_scalar(op: Comparison, x: &Var, scalar: Scalar) -> Var {
    op.of(x, as_stored(scalar, x.dtype()).into())
}

/// `scalar` as a half type would hold it, so that a tensor made from 0.1 equals 0.1. A number
/// that would become 0 or infinite stays as it is.
pub(super) fn as_stored(scalar: Scalar, dtype: DType) -> Scalar {
    if dtype.precision() != Precision::Half {
        return scalar;
    }
    let rounded: f64 = with_element!(dtype, E => scalar.to::<E>().to());
    if rounded.is_normal() { rounded.into() } else { scalar }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Logic {
    And,
    Or,
    Xor,
}

/// An element of any type counts as true unless it is zero.
pub fn logic(op: Logic, a: &Var, b: &Var) -> Result<Var> {
    let (name, op) = match op {
        Logic::And => ("and", Binary::Minimum),
        Logic::Or => ("or", Binary::Maximum),
        Logic::Xor => ("xor", Binary::NotEqual),
    };
    broadcast_dims(name, a, b)?;
    Ok(a.truth().binary(op, b.truth()))
}

/// Whether any element is true. The axes stay, with size 1.
pub fn any(x: Var, axes: Axes) -> Result<Var> {
    Ok(match x.dims().count() {
        0 => x.truth().full_like(x.dims().reduced(axes), false),
        _ => x.truth().extreme(Reduction::Max, axes),
    })
}

/// Whether no element is false. The axes stay, with size 1.
pub fn all(x: Var, axes: Axes) -> Result<Var> {
    Ok(any(x.is_zero(), axes)?.is_zero())
}

/// An `Error::Argument` with `message` if any element of `faults` is true. It waits for the device.
pub fn refuse_any(faults: Var, message: &'static str) -> Result<()> {
    let axes = Axes::all(faults.rank());
    hooks::check("check", any(faults, axes)?.array(), move |found| match found.item()? {
        true => Err(Error::Argument(message.into())),
        false => Ok(()),
    })
}

impl Var {
    fn truth(&self) -> Var {
        self.detach().cast(DType::Bool)
    }

    /// For `bool`s, this is "not".
    pub fn is_zero(&self) -> Var {
        Comparison::Equal.of(self, 0.into())
    }

    pub fn is_nan(&self) -> Var {
        Comparison::NotEqual.of(self, self.array().into())
    }

    pub fn is_finite(&self) -> Var {
        match self.dtype().is_float() {
            true => Comparison::Less.of(&self.detach().abs(), f64::INFINITY.into()),
            false => self.is_nan().is_zero(),
        }
    }
}
