//! Element types, the conversions between them, and random numbers.

mod distribution;
mod dtype;
pub(crate) mod random;
pub(crate) mod replay;

pub use distribution::Distribution;
pub(crate) use dtype::Scalar;
pub use dtype::{DType, Precision};
pub use half::{bf16, f16};
pub use random::Generator;

use num_traits::AsPrimitive;
use rand::RngExt;
use std::fmt::{Debug, Display};

/// The [`Element::Kind`] of `f64`, `f32`, `f16` and `bf16`.
#[derive(Debug)]
pub enum FloatKind {}
/// The [`Element::Kind`] of `i64`, `i32`, `i16`, `i8` and `u8`.
#[derive(Debug)]
pub enum IntKind {}
/// The [`Element::Kind`] of `bool`.
#[derive(Debug)]
pub enum BoolKind {}

pub(crate) mod sealed {
    use crate::element::Scalar;

    pub trait Stored: Sized {
        fn to_scalar(self) -> Scalar;
        fn from_scalar(scalar: Scalar) -> Self;
        fn write_bytes(self, bytes: &mut [u8]);
        fn read_bytes(bytes: &[u8]) -> Self;
    }
}

/// A type that a tensor can hold.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an element type",
    note = "the element types are f64, f32, f16, bf16, i64, i32, i16, i8, u8 and bool"
)]
pub trait Element:
    sealed::Stored + Copy + Debug + Display + Default + PartialOrd + Send + Sync + 'static
{
    /// [`FloatKind`], [`IntKind`] or [`BoolKind`]. A plain number combines with a tensor of its kind.
    type Kind;
    /// The type, as a value.
    const DTYPE: DType;
    /// Double, full or half for floats.
    const PRECISION: Precision = Self::DTYPE.precision();
    /// Zero, or `false`.
    const ZERO: Self;
    /// One, or `true`.
    const ONE: Self;

    /// Converts as Rust's `as` does, and never panics.
    ///
    /// | from | to | rule |
    /// | --- | --- | --- |
    /// | any | float | the nearest value; infinity if it is too large |
    /// | float | integer | rounds toward zero and saturates; NaN gives 0 |
    /// | integer | integer | keeps the low bits |
    /// | any | `bool` | `true` unless it is zero |
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// assert_eq!(300.7f32.to::<u8>(), 255);
    /// assert_eq!(300i32.to::<u8>(), 44);
    /// ```
    #[inline]
    fn to<E: Element>(self) -> E {
        E::from_scalar(self.to_scalar())
    }

    /// One draw from a [`Distribution`], or from any distribution of `rand_distr`.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let dev = Cpu::seeded(1);
    /// assert!(bool::sample(Distribution::Bernoulli(1.0), dev.generator()));
    /// ```
    fn sample<X: Element>(from: impl rand::distr::Distribution<X>, generator: &Generator) -> Self {
        generator.rng().sample(from).to()
    }
}

/// An element type with arithmetic: all but `bool`.
#[diagnostic::on_unimplemented(message = "`{Self}` has no arithmetic", label = "`cast` it first")]
pub trait Number: Element {}

/// `f64`, `f32`, `f16` or `bf16`. The half types compute and accumulate in `f32`.
#[diagnostic::on_unimplemented(
    message = "a float type is needed, but the elements are `{Self}`",
    label = "`cast` it first"
)]
pub trait Float: Number + Element<Kind = FloatKind> {
    /// The type that its arithmetic is carried out in: `f64` for `f64`, and otherwise `f32`.
    type Working: Float;
    /// Positive infinity.
    const INFINITY: Self;
    /// Negative infinity.
    const NEG_INFINITY: Self;
    /// Not a number.
    const NAN: Self;
}

/// `i64`, `i32`, `i16`, `i8` or `u8`. Arithmetic wraps, and `/` and `%` round toward −∞.
#[diagnostic::on_unimplemented(
    message = "an integer type is needed, but the elements are `{Self}`",
    label = "`cast` it first"
)]
pub trait Int: Number + Element<Kind = IntKind> {}

macro_rules! number {
    ($Type:ty, $dtype:ident, $Kind:ty, $Scalar:ident, $zero:expr, $one:expr) => {
        impl sealed::Stored for $Type {
            #[inline]
            fn to_scalar(self) -> Scalar {
                Scalar::$Scalar(self.as_())
            }

            #[inline]
            fn from_scalar(scalar: Scalar) -> Self {
                match scalar {
                    Scalar::Float(value) => value.as_(),
                    Scalar::Int(value) => value.as_(),
                }
            }

            #[inline]
            fn write_bytes(self, bytes: &mut [u8]) {
                bytes.copy_from_slice(&self.to_ne_bytes());
            }

            #[inline]
            fn read_bytes(bytes: &[u8]) -> Self {
                Self::from_ne_bytes(bytes.try_into().expect("the bytes of one element"))
            }
        }

        impl Element for $Type {
            type Kind = $Kind;
            const DTYPE: DType = DType::$dtype;
            const ZERO: Self = $zero;
            const ONE: Self = $one;
        }

        #[diagnostic::do_not_recommend]
        impl Number for $Type {}
    };
}

macro_rules! floats {
    ($($Type:ident $dtype:ident in $Working:ty, $zero:expr, $one:expr;)*) => {$(
        number!($Type, $dtype, FloatKind, Float, $zero, $one);

        #[diagnostic::do_not_recommend]
        impl Float for $Type {
            type Working = $Working;
            const INFINITY: Self = $Type::INFINITY;
            const NEG_INFINITY: Self = $Type::NEG_INFINITY;
            const NAN: Self = $Type::NAN;
        }
    )*};
}

macro_rules! integers {
    ($($Type:ident $dtype:ident;)*) => {$(
        number!($Type, $dtype, IntKind, Int, 0, 1);

        #[diagnostic::do_not_recommend]
        impl Int for $Type {}
    )*};
}

floats! {
    f64 F64 in f64, 0.0, 1.0;
    f32 F32 in f32, 0.0, 1.0;
    f16 F16 in f32, f16::ZERO, f16::ONE;
    bf16 BF16 in f32, bf16::ZERO, bf16::ONE;
}

integers! {
    i64 I64;
    i32 I32;
    i16 I16;
    i8 I8;
    u8 U8;
}

impl sealed::Stored for bool {
    #[inline]
    fn to_scalar(self) -> Scalar {
        Scalar::Int(self.into())
    }

    #[inline]
    fn from_scalar(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Float(value) => value != 0.0,
            Scalar::Int(value) => value != 0,
        }
    }

    #[inline]
    fn write_bytes(self, bytes: &mut [u8]) {
        bytes[0] = self.into();
    }

    #[inline]
    fn read_bytes(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }
}

impl Element for bool {
    type Kind = BoolKind;
    const DTYPE: DType = DType::Bool;
    const ZERO: Self = false;
    const ONE: Self = true;
}

/// Evaluates `$body` with `$E` as the Rust type of `$dtype`.
macro_rules! with_element {
    ($dtype:expr, $E:ident => $body:expr) => {
        $crate::element::with_element!($dtype, $E => $body;
            F64 f64, F32 f32, F16 half::f16, BF16 half::bf16,
            I64 i64, I32 i32, I16 i16, I8 i8, U8 u8, Bool bool)
    };
    ($dtype:expr, $E:ident => $body:expr; $($variant:ident $Type:ty),*) => {
        match $dtype {
            $($crate::element::DType::$variant => {
                type $E = $Type;
                $body
            })*
        }
    };
}
pub(crate) use with_element;
