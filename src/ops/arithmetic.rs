//! Elementwise ops of two or three operands.

use super::checks::{broadcast_dims, expands, same_device};
use super::logic::{as_stored, refuse_any};
use crate::array::Array;
use crate::autodiff::{Context, Record, Save, Var};
use crate::element::{DType, Scalar};
use crate::error::{Error, Result};
use crate::kernel::{Binary, Formula};
use std::ops::{Add, Div, Mul, Neg, Sub};

pub fn name(op: Binary) -> &'static str {
    match op {
        Binary::Add => "add",
        Binary::Sub => "sub",
        Binary::Mul => "mul",
        Binary::Div => "div",
        Binary::Rem | Binary::Fmod => "rem",
        Binary::Pow => "pow",
        Binary::Maximum => "maximum",
        Binary::Minimum => "minimum",
        Binary::Less | Binary::LessOrEqual | Binary::Equal | Binary::NotEqual => "compare",
    }
}

fn divides_integers(op: Binary, dtype: DType) -> bool {
    matches!(op, Binary::Div | Binary::Rem) && !dtype.is_float()
}

fn division_by_zero(op: Binary) -> &'static str {
    if op == Binary::Div {
        "div: integer division by zero"
    } else {
        "rem: integer division by zero"
    }
}

/// `a` and `b` have one element type.
pub fn binary(op: Binary, a: Var, b: Var) -> Result<Var> {
    let dims = broadcast_dims(name(op), &a, &b)?;
    if divides_integers(op, a.dtype()) && dims.count() > 0 {
        refuse_any(b.is_zero(), division_by_zero(op))?;
    }
    Ok(a.binary(op, b))
}

/// `x op scalar`
pub fn binary_scalar(op: Binary, x: Var, scalar: Scalar) -> Result<Var> {
    match divides_integers(op, x.dtype()) && !scalar.to::<bool>() {
        true => Err(Error::Argument(division_by_zero(op).into())),
        false => Ok(x.with_scalar(op, scalar)),
    }
}

/// `scalar op x`
pub fn scalar_binary(op: Binary, scalar: Scalar, x: Var) -> Result<Var> {
    if matches!(op, Binary::Add | Binary::Mul) {
        return Ok(x.with_scalar(op, scalar));
    }
    let dtype = x.dtype();
    let scalar = if op.is_comparison() { as_stored(scalar, dtype) } else { scalar };
    let x = x.cast(dtype.working());
    let y = binary(op, x.scalar_like(scalar), x)?;
    Ok(if op.is_comparison() { y } else { y.cast(dtype) })
}

/// `then` where the `bool` `mask` is true, and `otherwise` elsewhere.
pub fn select(mask: Var, then: Var, otherwise: Var) -> Result<Var> {
    for (a, b) in [(&mask, &then), (&mask, &otherwise), (&then, &otherwise)] {
        broadcast_dims("choose", a, b)?;
    }
    Ok(mask.select(then, otherwise))
}

/// `value` where the `bool` `mask`, which broadcasts to `x`, is true.
pub fn mask_fill(x: Var, mask: &Var, value: Scalar) -> Result<Var> {
    same_device("mask_fill", &x, mask)?;
    expands("mask_fill", mask.dims(), x.dims())?;
    Ok(mask.detach().fill_where(x, value))
}

/// The gradient of operand `side`, 0 or 1, in the shape of the result and the type of `dy`.
fn partial(op: Binary, side: usize, cx: &Context<'_>, dy: Var) -> Var {
    let dtype = dy.dtype();
    let input = |n: usize| cx.input(n).cast(dtype);
    let (a, b, y) = (|| input(0), || input(1), || cx.output().cast(dtype));
    match (op, side) {
        (Binary::Add, _) | (Binary::Sub | Binary::Rem | Binary::Fmod, 0) => dy,
        (Binary::Sub, _) => -dy,
        (Binary::Mul, _) => dy * input(1 - side),
        (Binary::Div, 0) => dy / b(),
        (Binary::Div, _) => -(dy * (a() / b()) / b()),
        (Binary::Rem | Binary::Fmod, _) => -(dy * ((a() - y()) / b()).round()),
        (Binary::Pow, 0) => {
            // At 0⁰ the slope is 0, where the formula would give 0 · ∞.
            let (a, b) = (a(), b());
            let base = a.is_zero().binary(Binary::Minimum, b.is_zero()).fill_where(a, 1);
            dy * b.clone() * base.binary(Binary::Pow, b - 1.0)
        }
        (Binary::Pow, _) => dy * y() * a().is_zero().fill_where(a(), 1).ln(),
        // The winner has the gradient, and a tie shares it.
        (Binary::Maximum | Binary::Minimum, _) => {
            let (own, other) = (cx.input(side), cx.input(1 - side));
            let tied = own.clone().binary(Binary::Equal, other.clone());
            let (low, high) = if op == Binary::Maximum { (own, other) } else { (other, own) };
            low.binary(Binary::Less, high).fill_where(tied.select(dy.clone() * 0.5, dy), 0)
        }
        _ => unreachable!("a comparison is a constant"),
    }
}

impl Var {
    /// A comparison gives untraced `bool`s.
    pub fn binary(self, op: Binary, other: Var) -> Var {
        let save = match op {
            _ if op.is_comparison() => {
                return self.into_array().binary(op, other.into_array()).into();
            }
            Binary::Add | Binary::Sub => Save::Nothing,
            Binary::Mul => Save::Factors,
            Binary::Pow | Binary::Rem | Binary::Fmod => Save::InputsAndOutput,
            _ => Save::Inputs,
        };
        let (record, dims) =
            (Record::of(name(op), [&self, &other], save), [*self.dims(), *other.dims()]);
        record.finish(self.into_array().binary(op, other.into_array()), move |cx, dy| {
            let gradient = |side: usize, dy: Var| {
                // A half type is rounded once: after all the steps, and after a broadcast's sum.
                let rounds_once = match op {
                    Binary::Add | Binary::Sub | Binary::Maximum | Binary::Minimum => true,
                    Binary::Mul => dims[side] == *dy.dims(),
                    _ => false,
                };
                let (dtype, dy) = (dy.dtype(), if rounds_once { dy } else { dy.widen() });
                partial(op, side, cx, dy).sum_to(dims[side]).cast(dtype)
            };
            match (cx.wants(0), cx.wants(1)) {
                (true, true) => [Some(gradient(0, dy.clone())), Some(gradient(1, dy))],
                (true, false) => [Some(gradient(0, dy)), None],
                (false, _) => [None, Some(gradient(1, dy))],
            }
        })
    }

    /// `self op scalar`
    pub fn with_scalar(self, op: Binary, scalar: Scalar) -> Var {
        if op.is_comparison() {
            let scalar = as_stored(scalar, self.dtype());
            return self.into_array().binary(op, scalar).into();
        }
        if op == Binary::Pow {
            return self.powf(scalar);
        }
        if matches!(op, Binary::Maximum | Binary::Minimum) && self.dtype().is_float() {
            let other = self.scalar_like(scalar);
            return self.binary(op, other);
        }
        let record = Record::of(name(op), [&self], Save::Nothing);
        record.finish(self.into_array().binary(op, scalar), move |_, dy| {
            [Some(if matches!(op, Binary::Mul | Binary::Div) {
                dy.with_scalar(op, scalar)
            } else {
                dy
            })]
        })
    }

    /// `self * factor + term`, for floats.
    pub fn mul_add(self, factor: Var, term: Var) -> Var {
        let record = Record::of("mul_add", [&self, &factor, &term], Save::Factors);
        let (dtype, dims) = (self.dtype(), [*self.dims(), *factor.dims(), *term.dims()]);
        let mut operands = [self, factor, term].map(|var| var.into_array().into());
        record.finish(Array::map(Formula::MulAdd, &mut operands, dtype, dtype), move |cx, dy| {
            let partial = |n: usize| if n == 2 { dy.clone() } else { dy.clone() * cx.input(1 - n) };
            [0, 1, 2].map(|n| cx.wants(n).then(|| partial(n).sum_to(dims[n])))
        })
    }

    /// `then` where this `bool` mask is true, and `otherwise` elsewhere.
    pub fn select(self, then: Var, otherwise: Var) -> Var {
        let record = Record::of("choose", [&then, &otherwise, &self], Save::Nothing);
        let (mask, dtype, dims) =
            (self.into_array(), then.dtype(), [*then.dims(), *otherwise.dims()]);
        let (then, otherwise) = (then.into_array().into(), otherwise.into_array().into());
        let y = Array::map(Formula::Select, &mut [(&mask).into(), then, otherwise], dtype, dtype);
        record.finish(y, move |cx, dy| {
            let (mask, zero) = (|| Var::from(mask.clone()), || dy.scalar_like(0));
            [
                cx.wants(0).then(|| mask().select(dy.clone(), zero()).sum_to(dims[0])),
                cx.wants(1).then(|| mask().select(zero(), dy.clone()).sum_to(dims[1])),
            ]
        })
    }

    /// `value` where this `bool` mask is true, and `x` elsewhere.
    pub fn fill_where(self, x: Var, value: impl Into<Scalar>) -> Var {
        self.select(x.scalar_like(value), x)
    }
}

macro_rules! operators {
    ($($Op:ident $method:ident)*) => {$(
        impl $Op for Var {
            type Output = Var;

            fn $method(self, other: Var) -> Var {
                self.binary(Binary::$Op, other)
            }
        }

        impl $Op<f64> for Var {
            type Output = Var;

            fn $method(self, scalar: f64) -> Var {
                self.with_scalar(Binary::$Op, scalar.into())
            }
        }
    )*};
}
operators!(Add add Sub sub Mul mul Div div);

impl Neg for Var {
    type Output = Var;

    fn neg(self) -> Var {
        self.with_scalar(Binary::Mul, Scalar::Int(-1))
    }
}
