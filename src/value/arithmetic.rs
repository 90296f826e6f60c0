//! Ops of two or three operands: the operators, comparisons and the matrix product.

use super::promotion::{common_type, require, unify_as, unify_pair, with_room_for};
use super::{Leaf, Value, ValueKind};
use crate::autodiff::Var;
use crate::element::{DType, Element};
use crate::error::Result;
use crate::kernel::Binary;
use crate::ops::logic::{self, Comparison, Logic};
use crate::ops::{arithmetic, einsum::einsum, matmul::matmul};
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Sub};
use std::ops::{AddAssign, DivAssign, MulAssign, RemAssign, SubAssign};

fn binary(op: Binary, leaves: [Leaf; 2]) -> Result<Var> {
    let (op, dtype) = match (op, common_type(&leaves)) {
        (Binary::Pow, dtype) if !dtype.is_float() => (op, DType::F32),
        (Binary::Add | Binary::Maximum, DType::Bool) => (Binary::Maximum, DType::Bool),
        (Binary::Mul | Binary::Minimum, DType::Bool) => (Binary::Minimum, DType::Bool),
        (_, DType::Bool) => (op, DType::I64),
        (_, dtype) => (op, dtype),
    };
    // A plain number is not rounded to a narrow type before the op.
    let plain = leaves.iter().any(|leaf| leaf.number.is_some());
    let [a, b] =
        unify_pair(arithmetic::name(op), leaves, if plain { dtype.working() } else { dtype })?;
    Ok(arithmetic::binary(op, a, b)?.cast(dtype))
}

fn compare(op: Comparison, leaves: [Leaf; 2]) -> Result<Var> {
    let dtype = common_type(&leaves);
    let leaves = leaves.map(|leaf| Leaf { var: leaf.var.detach(), ..leaf });
    match leaves[1].number {
        Some(number) => Ok(logic::compare_scalar(op, &leaves[0].var.clone().cast(dtype), number)),
        None => unify_pair("compare", leaves, dtype).and_then(|[a, b]| logic::compare(op, &a, &b)),
    }
}

/// The sums of products that `multiply` makes. Those of integers are worked out in `f64`, which is
/// exact below 2⁵³; a larger one is an error with the message `inexact`.
fn products(
    op: &str,
    inexact: &'static str,
    leaves: Vec<Leaf>,
    multiply: &dyn Fn(Vec<Var>) -> Result<Var>,
) -> Result<Var> {
    let dtype = common_type(&leaves);
    let factors = unify_as(op, leaves, if dtype.is_float() { dtype } else { DType::F64 })?;
    if dtype.is_float() {
        return multiply(factors);
    }
    let bound = multiply(factors.iter().cloned().map(Var::abs).collect())?;
    let too_large = logic::compare_scalar(Comparison::GreaterOrEqual, &bound, 2f64.powi(53).into());
    logic::refuse_any(too_large, inexact)?;
    Ok(multiply(factors)?.cast(DType::I64).cast(dtype))
}

macro_rules! comparisons {
    ($($method:ident $Op:ident $symbol:literal;)*) => {$(
        #[doc = concat!("`self ", $symbol, " other`, elementwise, as untraced `bool`s.")]
        #[track_caller]
        pub fn $method(&self, other: impl Into<Value>) -> Value {
            let operands = [self.clone(), other.into()];
            Self::combine("compare", operands, |leaves| compare(Comparison::$Op, leaves))
        }
    )*};
}

impl Value {
    #[track_caller]
    fn binary(self, op: Binary, other: Value) -> Value {
        Self::combine(arithmetic::name(op), [self, other], |leaves| binary(op, leaves))
    }

    #[track_caller]
    fn logic(self, name: &str, op: Logic, other: Value) -> Value {
        Self::combine(name, [self, other], |leaves| {
            leaves.iter().try_for_each(|x| require(name, "operand", ValueKind::Bool, &x.var))?;
            let [a, b] = unify_pair(name, leaves, DType::Bool)?;
            logic::logic(op, &a, &b)
        })
    }

    /// `self` to the power `exponent`, elementwise, as floats.
    #[track_caller]
    pub fn pow(self, exponent: impl Into<Value>) -> Value {
        self.binary(Binary::Pow, exponent.into())
    }

    /// The larger of each pair of elements. A tie shares the gradient.
    #[track_caller]
    pub fn maximum(self, other: impl Into<Value>) -> Value {
        self.binary(Binary::Maximum, other.into())
    }

    /// The smaller of each pair of elements. A tie shares the gradient.
    #[track_caller]
    pub fn minimum(self, other: impl Into<Value>) -> Value {
        self.binary(Binary::Minimum, other.into())
    }

    comparisons! {
        lt Less "<";
        le LessOrEqual "<=";
        eq Equal "==";
        ne NotEqual "!=";
        gt Greater ">";
        ge GreaterOrEqual ">=";
    }

    /// NumPy's `matmul`. Integers give integers, or an error if a sum of products reaches 2⁵³.
    #[track_caller]
    pub fn matmul(self, other: impl Into<Value>) -> Value {
        Self::combine_all("matmul", vec![self, other.into()], |leaves| {
            let inexact = "matmul: a sum of integer products reaches 2^53";
            products("matmul", inexact, leaves, &|mut both| matmul(both.remove(0), both.remove(0)))
        })
    }

    /// [`einsum!`](crate::einsum) of the items of this list, for an equation that is known only at run
    /// time. Any axis of size 1 stretches, and integers are as for [`matmul`](Self::matmul).
    #[track_caller]
    pub fn einsum(self, equation: &str) -> Value {
        Self::combine_all("einsum", self.into_iter().collect(), |leaves| {
            let inexact = "einsum: a sum of integer products reaches 2^53";
            products("einsum", inexact, leaves, &|all| einsum(equation, all, &|_, _| true))
        })
    }

    /// `then` where this `bool` mask is true, and `otherwise` elsewhere. All three broadcast.
    ///
    /// A NaN slope on the side that is not picked gets through; see
    /// [`Tensor::choose`](crate::Tensor::choose) for the cure.
    #[track_caller]
    pub fn choose(self, then: impl Into<Value>, otherwise: impl Into<Value>) -> Value {
        Self::combine("choose", [self, then.into(), otherwise.into()], |[mask, then, otherwise]| {
            require("choose", "mask", ValueKind::Bool, &mask.var)?;
            let place = mask.var.array().place();
            let branches = [then, otherwise];
            let dtype = common_type(&branches);
            let numbers = branches.iter().all(|x| x.number.is_some());
            let [then, otherwise] = unify_pair("choose", branches, dtype)?;
            let moved =
                |x: Var| if numbers { x.array().to_place(place).map(Var::from) } else { Ok(x) };
            arithmetic::select(mask.var, moved(then)?, moved(otherwise)?)
        })
    }

    /// `value` where the `bool` `mask`, which broadcasts to this shape, is true.
    #[track_caller]
    pub fn mask_fill<E: Element>(self, mask: impl Into<Value>, value: E) -> Value {
        Self::combine("mask_fill", [self, mask.into()], |[x, mask]| {
            require("mask_fill", "mask", ValueKind::Bool, &mask.var)?;
            arithmetic::mask_fill(with_room_for(x.var, E::DTYPE), &mask.var, value.into())
        })
    }
}

macro_rules! operator {
    ($Op:ident $method:ident: $([$($generics:tt)*] $Left:ty, $Right:ty;)*) => {$(
        impl<$($generics)*> $Op<$Right> for $Left {
            type Output = Value;

            #[track_caller]
            fn $method(self, other: $Right) -> Value {
                Value::from(self).binary(Binary::$Op, other.into())
            }
        }
    )*};
}

/// The right side is anything that converts. On the left, a number is `f64` or `i64`, so that a
/// literal needs no suffix.
macro_rules! operators {
    ($($Op:ident $method:ident $Assign:ident $assign:ident;)*) => {$(
        operator! {
            $Op $method:
            [R: Into<Value>] Value, R;
            [R: Into<Value>] &Value, R;
            [] f64, Value;
            [] f64, &Value;
            [] i64, Value;
            [] i64, &Value;
        }

        impl<R: Into<Value>> $Assign<R> for Value {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                *self = std::mem::take(self).binary(Binary::$Op, other.into());
            }
        }
    )*};
}

operators! {
    Add add AddAssign add_assign;
    Sub sub SubAssign sub_assign;
    Mul mul MulAssign mul_assign;
    Div div DivAssign div_assign;
    Rem rem RemAssign rem_assign;
}

macro_rules! logic_operators {
    ($Type:ty: $($Op:ident $method:ident $Logic:ident $name:literal),*) => {$(
        /// For `bool`s only.
        impl<R: Into<Value>> $Op<R> for $Type {
            type Output = Value;

            #[track_caller]
            fn $method(self, other: R) -> Value {
                Value::from(self).logic($name, Logic::$Logic, other.into())
            }
        }
    )*};
}
logic_operators!(Value: BitAnd bitand And "and", BitOr bitor Or "or", BitXor bitxor Xor "xor");
logic_operators!(&Value: BitAnd bitand And "and", BitOr bitor Or "or", BitXor bitxor Xor "xor");

macro_rules! prefixes {
    ($($Type:ty),*) => {$(
        impl Neg for $Type {
            type Output = Value;

            #[track_caller]
            fn neg(self) -> Value {
                self * -1
            }
        }

        /// Whether each element is zero or `false`.
        impl Not for $Type {
            type Output = Value;

            #[track_caller]
            fn not(self) -> Value {
                Value::from(self).map(|x| Ok(x.is_zero()))
            }
        }
    )*};
}
prefixes!(Value, &Value);
