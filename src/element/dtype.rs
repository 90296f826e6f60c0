//! Element types and single numbers, as run-time values.

use super::Element;
use std::fmt;

/// An element type, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)] // each is the Rust type of its name
pub enum DType {
    F64,
    F32,
    F16,
    BF16,
    I64,
    I32,
    I16,
    I8,
    U8,
    Bool,
}

/// How finely an element type resolves real numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// `f64`
    Double,
    /// `f32`
    Full,
    /// `f16` and `bf16`
    Half,
    /// Integers and `bool`
    Other,
}

impl DType {
    /// The bytes in one element.
    pub const fn size(self) -> usize {
        match self {
            Self::F64 | Self::I64 => 8,
            Self::F32 | Self::I32 => 4,
            Self::F16 | Self::BF16 | Self::I16 => 2,
            Self::I8 | Self::U8 | Self::Bool => 1,
        }
    }

    /// Double, full or half for floats.
    pub const fn precision(self) -> Precision {
        match self {
            Self::F64 => Precision::Double,
            Self::F32 => Precision::Full,
            Self::F16 | Self::BF16 => Precision::Half,
            _ => Precision::Other,
        }
    }

    /// Whether this is one of the four float types.
    pub const fn is_float(self) -> bool {
        !matches!(self.precision(), Precision::Other)
    }

    /// The binary digits of a uniform draw in this type: as many as it holds exactly.
    pub(crate) const fn fraction_bits(self) -> u32 {
        match self {
            Self::F32 => f32::MANTISSA_DIGITS,
            Self::F16 => half::f16::MANTISSA_DIGITS,
            Self::BF16 => half::bf16::MANTISSA_DIGITS,
            _ => f64::MANTISSA_DIGITS,
        }
    }

    /// The type that arithmetic on this one is carried out in.
    pub(crate) const fn working(self) -> Self {
        match self.precision() {
            Precision::Double => Self::F64,
            Precision::Full | Precision::Half => Self::F32,
            Precision::Other => Self::I64,
        }
    }
}

/// The name of the Rust type.
impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One number, held without loss whatever its element type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Float(f64),
    Int(i64),
}

impl Scalar {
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
