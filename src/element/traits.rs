//! The traits of element types, and a single number of any of them.

use super::dtype::{DType, Precision};
use super::generator::Generator;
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

pub(super) mod sealed {
    use super::Scalar;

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

    /// One draw from a [`Distribution`](super::Distribution), or from any distribution of `rand_distr`.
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

/// One number, held without loss whatever its element type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Float(f64),
    Int(i64),
}

impl Scalar {
    /// The type that it is held in.
    pub fn dtype(self) -> DType {
        match self {
            Self::Float(_) => DType::F64,
            Self::Int(_) => DType::I64,
        }
    }

    /// Whether they have the same bits.
    pub fn is_same(self, other: Self) -> bool {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            _ => self == other,
        }
    }

    #[inline]
    pub fn to<E: Element>(self) -> E {
        E::from_scalar(self)
    }
}

impl<E: Element> From<E> for Scalar {
    #[inline]
    fn from(value: E) -> Self {
        value.to_scalar()
    }
}
