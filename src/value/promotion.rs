//! The one element type in which several operands are combined. The rules are PyTorch's.

use super::{Leaf, Value, ValueKind};
use crate::array::{Array, Place};
use crate::autodiff::Var;
use crate::element::{DType, Scalar};
use crate::error::{Error, Result};
use crate::user_line::note_caller;
use std::iter::repeat_n;

/// The smallest type of the higher kind that holds both.
fn join(a: DType, b: DType) -> DType {
    let kind = ValueKind::of(a);
    if a == b || kind != ValueKind::of(b) {
        return overrule(a, b);
    }
    let suits = |dtype: &&DType| ValueKind::of(**dtype) == kind && dtype.holds(a) && dtype.holds(b);
    let smallest = DType::ALL.iter().filter(suits).min_by_key(|dtype| dtype.size());
    *smallest.expect("the widest type of a kind holds all the others")
}

/// `strong`, unless `weak` is of a higher kind.
fn overrule(strong: DType, weak: DType) -> DType {
    if ValueKind::of(weak) > ValueKind::of(strong) { weak } else { strong }
}

/// The type that a plain number of the type `dtype` asks for.
fn of_number(dtype: DType) -> DType {
    match ValueKind::of(dtype) {
        ValueKind::Float => DType::F32,
        ValueKind::Int => DType::I64,
        _ => dtype,
    }
}

/// Tensors with axes decide. One of rank 0, and after it a number, counts only if its kind is higher.
pub(super) fn common_type(leaves: &[Leaf]) -> DType {
    let of = |belongs: fn(&Leaf) -> bool| {
        leaves.iter().filter(|leaf| belongs(leaf)).map(|leaf| leaf.var.dtype()).reduce(join)
    };
    let scalars = of(|leaf| leaf.var.rank() == 0 && leaf.number.is_none());
    let tensors = of(|leaf| leaf.var.rank() > 0).into_iter().chain(scalars).reduce(overrule);
    match (tensors, of(|leaf| leaf.number.is_some())) {
        (Some(tensors), Some(numbers)) => overrule(tensors, of_number(numbers)),
        (tensors, numbers) => tensors.or(numbers).unwrap_or(DType::F32),
    }
}

/// The operands of `op` with the type `dtype`, all on the tape if any is.
pub(crate) fn unify_as(op: &str, leaves: impl Into<Vec<Leaf>>, dtype: DType) -> Result<Vec<Var>> {
    let leaves: Vec<Leaf> = leaves.into();
    let traced = leaves.iter().any(|leaf| leaf.var.is_traced());
    let tensor = leaves.iter().find(|leaf| leaf.number.is_none());
    let place = tensor.map_or(Place::Cpu, |leaf| leaf.var.array().place());
    let convert = |(n, Leaf { var, number, .. }): (usize, Leaf)| match number {
        Some(number) if place != Place::Cpu && !var.is_differentiable() => {
            Array::full(place, *var.dims(), dtype, number).map(Var::from)
        }
        _ => Ok(var.traced_if(traced, op, format_args!("operand {}", n + 1)).cast(dtype)),
    };
    leaves.into_iter().enumerate().map(convert).collect()
}

/// The operands with their common type.
pub(super) fn unify(op: &str, leaves: Vec<Leaf>) -> Result<Vec<Var>> {
    let dtype = common_type(&leaves);
    unify_as(op, leaves, dtype)
}

/// The common type if that is a float, and otherwise `f32`.
pub(crate) fn float_type(leaves: &[Leaf]) -> DType {
    overrule(common_type(leaves), DType::F32)
}

/// The operands with their [`float_type`].
pub(crate) fn as_floats<const N: usize>(op: &str, leaves: [Leaf; N]) -> Result<[Var; N]> {
    let dtype = float_type(&leaves);
    Ok(unify_as(op, leaves, dtype)?.try_into().ok().expect("there are `N`"))
}

/// Two operands with the type `dtype`.
pub(super) fn unify_pair(op: &str, leaves: [Leaf; 2], dtype: DType) -> Result<[Var; 2]> {
    Ok(unify_as(op, leaves, dtype)?.try_into().ok().expect("there are two"))
}

/// `x` in a type that holds a plain number of the type `dtype`.
#[inline(never)]
pub(super) fn with_room_for(x: Var, dtype: DType) -> Var {
    let dtype = overrule(x.dtype(), of_number(dtype));
    x.cast(dtype)
}

/// A float stays as it is, and anything else becomes `f32`.
#[inline(never)]
pub(crate) fn as_float(x: Var) -> Var {
    with_room_for(x, DType::F32)
}

/// A `bool` becomes `i64`.
#[inline(never)]
pub(super) fn as_number(x: Var) -> Var {
    with_room_for(x, DType::I64)
}

/// Integers and `bool`s are added up in `i64`.
pub(super) fn summed(dtype: DType) -> DType {
    if dtype.is_float() { dtype } else { DType::I64 }
}

pub(super) fn for_sum(x: Var) -> Var {
    let dtype = summed(x.dtype());
    x.cast(dtype)
}

/// Refuses an operand that is not of the kind that `op` needs for its `role`.
pub(crate) fn require(op: &str, role: &str, kind: ValueKind, x: &Var) -> Result<()> {
    match ValueKind::of(x.dtype()) == kind {
        true => Ok(()),
        false => Err(Error::Type(format!(
            "{op}: the {role} must be of kind {kind:?}, not {}",
            x.dtype()
        ))),
    }
}

pub(super) fn type_of(number: Scalar) -> DType {
    match number {
        Scalar::Float(_) => DType::F64,
        Scalar::Int(_) => DType::I64,
    }
}

impl Value {
    /// Both values with one element type and one rank, as an op would bring them together: the
    /// lower rank gains leading axes of size 1.
    #[track_caller]
    pub fn promote(self, other: impl Into<Value>) -> (Value, Value) {
        let _line = note_caller();
        let pair = [self, other.into()];
        let side = |side: usize| {
            Self::combine_all("promote", pair.to_vec(), |leaves| {
                let mut vars = unify("promote", leaves)?;
                let rank = vars[0].rank().max(vars[1].rank());
                let x = vars.swap_remove(side);
                let dims = repeat_n(1, rank - x.rank()).chain(x.dims().iter().copied()).collect();
                Ok(x.reshape(dims))
            })
        };
        (side(0), side(1))
    }
}
