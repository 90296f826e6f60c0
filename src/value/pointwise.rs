//! The methods for the table of pointwise ops, and casts.

use super::Value;
use super::promotion::{as_float, as_number, type_of, with_room_for};
use crate::autodiff::Var;
use crate::element::{DType, Element, Scalar};
use crate::kernel::pointwise::with_pointwise_ops;
use crate::kernel::{Binary, Unary};

/// `promote` brings `x` to a type that `op` is defined for. Integers stay integers where the result
/// is always whole.
fn unary(op: Unary, x: Var, parameters: &[Scalar], promote: fn(Var) -> Var) -> Var {
    match op {
        Unary::Floor | Unary::Ceil | Unary::Round if !x.dtype().is_float() => x,
        Unary::Relu if !x.dtype().is_float() => x.with_scalar(Binary::Maximum, 0.into()),
        _ => {
            let x = parameters.iter().fold(promote(x), |x, &p| with_room_for(x, type_of(p)));
            x.unary(op, parameters)
        }
    }
}

macro_rules! methods {
    (@promote Number) => { as_number };
    (@promote Float) => { as_float };
    ($($(#[$doc:meta])* fn $method:ident($($parameter:ident),*) for $Bound:ident as $Name:ident $body:tt)*) => {
        /// Pointwise ops. Those whose results need not be whole turn integers and `bool`s into `f32`.
        impl Value {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self $(, $parameter: impl Element)*) -> Value {
                let parameters: &[Scalar] = &[$($parameter.into()),*];
                self.map(|x| Ok(unary(Unary::$Name, x, parameters, methods!(@promote $Bound))))
            }
        )*}
    };
}
with_pointwise_ops!(methods);

impl Value {
    /// `x` to an integer power, as floats.
    #[track_caller]
    pub fn powi(self, exponent: i32) -> Value {
        self.map(|x| Ok(as_float(x).powi(exponent)))
    }

    /// Converts each element by the rules of [`Element::to`]. The gradient passes between float
    /// types; any other result is a constant.
    // By reference, so that `Convert::cast` never wins method lookup on a `&Value`.
    #[track_caller]
    pub fn cast<E: Element>(&self) -> Value {
        self.cast_to(E::DTYPE)
    }

    /// [`cast`](Self::cast) to a type that is chosen at run time.
    #[track_caller]
    pub fn cast_to(&self, dtype: DType) -> Value {
        self.clone().map(|x| Ok(x.cast(dtype)))
    }

    /// Constant zeros with the same structure, shapes and types.
    #[track_caller]
    pub fn zeros_like(&self) -> Value {
        self.clone().map(|x| Ok(x.full_like(*x.dims(), 0)))
    }
}
