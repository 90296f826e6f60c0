//! The special functions.

use super::Value;
use super::promotion::{as_float, float_type, unify_as};
use crate::autodiff::Var;
use crate::error::Result;
use crate::ops::special::{self, with_special_functions};

macro_rules! unary {
    ($($(#[$doc:meta])* $method:ident;)*) => {
        /// Special functions. They turn integers and `bool`s into `f32`.
        impl Value {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self) -> Value {
                self.map(|x| Ok(as_float(x).$method()))
            }
        )*}
    };
}
with_special_functions!(unary);

impl Value {
    /// An op of `N` floats. They meet in the working type, so that a plain number is not rounded first.
    #[track_caller]
    pub(super) fn combine_floats<const N: usize>(
        op: &str,
        operands: [Value; N],
        apply: &dyn Fn([Var; N]) -> Result<Var>,
    ) -> Value {
        Self::combine(op, operands, |leaves| {
            let dtype = float_type(&leaves);
            let vars = unify_as(op, leaves, dtype.working())?;
            Ok(apply(vars.try_into().ok().expect("one for each operand"))?.cast(dtype))
        })
    }

    /// The angle from −π to π of the point `(x, self)`.
    #[track_caller]
    pub fn atan2(self, x: impl Into<Value>) -> Value {
        Self::combine_floats("atan2", [self, x.into()], &|[y, x]| special::atan2(y, x))
    }

    /// `ln(e^self + e^other)`. It does not overflow.
    #[track_caller]
    pub fn logaddexp(self, other: impl Into<Value>) -> Value {
        Self::combine_floats("logaddexp", [self, other.into()], &|[a, b]| special::logaddexp(a, b))
    }

    /// `self + weight · (end − self)`
    #[track_caller]
    pub fn lerp(self, end: impl Into<Value>, weight: impl Into<Value>) -> Value {
        let operands = [self, end.into(), weight.into()];
        Self::combine_floats("lerp", operands, &|[start, end, weight]| {
            special::lerp(start, end, weight)
        })
    }
}
