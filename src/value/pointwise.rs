//! The methods for the table of pointwise ops, and casts.

use super::Value;
use super::promotion::{as_float, as_number, type_of, with_room_for};
use crate::array::Array;
use crate::autodiff::Var;
use crate::element::{DType, Distribution, Element, Scalar};
use crate::kernel::pointwise::with_pointwise_ops;
use crate::kernel::{Binary, Unary};
use crate::tensor::Device;

/// `promote` brings `x` to a type that `op` is defined for. Integers stay integers where the result
/// is always whole.
#[inline(never)]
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

    /// Replaces each NaN by `nan`, and each infinity by the nearest finite number.
    #[track_caller]
    pub fn nan_to_num(self, nan: f64) -> Value {
        self.map(|x| Ok(x.nan_to_num(nan.into())))
    }

    /// Which elements are NaN, as untraced `bool`s.
    #[track_caller]
    pub fn is_nan(&self) -> Value {
        self.clone().map(|x| Ok(x.is_nan()))
    }

    /// Which elements are neither NaN nor infinite, as untraced `bool`s.
    #[track_caller]
    pub fn is_finite(&self) -> Value {
        self.clone().map(|x| Ok(x.is_finite()))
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
        self.full_like(0)
    }

    /// Constant ones with the same structure, shapes and types.
    #[track_caller]
    pub fn ones_like(&self) -> Value {
        self.full_like(1)
    }

    /// Constants of `value` with the same structure, shapes and types. It is cast to each type.
    #[track_caller]
    pub fn full_like(&self, value: impl Element) -> Value {
        let value: Scalar = value.into();
        self.clone().map(|x| Ok(x.full_like(*x.dims(), value)))
    }

    /// Float constants with the same structure and shapes, drawn from the standard normal
    /// distribution with `device`'s stream.
    #[track_caller]
    pub fn sample_normal_like(&self, device: &impl Device) -> Value {
        let normal = Distribution::Normal { mean: 0.0, std: 1.0 };
        self.clone().map(|x| {
            let dtype = if x.dtype().is_float() { x.dtype() } else { DType::F32 };
            let place = x.array().place();
            Array::random(place, *x.dims(), dtype, normal, device.generator()).map(Var::from)
        })
    }
}
