//! Element types, as run-time values.

use super::table::with_element_types;
use num_traits::AsPrimitive;
use std::fmt;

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

/// The types that arithmetic is carried out in. A kernel matches on this, and so serves every
/// element type with no wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Working {
    F64,
    F32,
    I64,
}

/// The numbers that an element type holds.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub least: f64,
    pub greatest: f64,
    /// The binary digits that it holds exactly.
    pub digits: u32,
}

macro_rules! limits {
    (Float $Type:ty) => {
        limits!($Type, <$Type>::MANTISSA_DIGITS)
    };
    (Int $Type:ty) => {
        limits!($Type, <$Type>::MAX.count_ones())
    };
    (Bool $Type:ty) => {
        Limits { least: 0.0, greatest: 1.0, digits: 1 }
    };
    ($Type:ty, $digits:expr) => {
        Limits { least: <$Type>::MIN.as_(), greatest: <$Type>::MAX.as_(), digits: $digits }
    };
}

macro_rules! define_dtype {
    ([] $($Variant:ident: $Type:ty, $name:literal, $Kind:ident $Precision:ident, $safetensors:ident, $numpy:literal;)*) => {
        /// An element type, as a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $Variant,)*
        }

        impl DType {
            /// In the order of the table.
            pub(crate) const ALL: &[Self] = &[$(Self::$Variant),*];

            /// The bytes in one element.
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$Variant => size_of::<$Type>(),)*
                }
            }

            /// Double, full or half for floats.
            pub const fn precision(self) -> Precision {
                match self {
                    $(Self::$Variant => Precision::$Precision,)*
                }
            }

            pub(crate) const fn name(self) -> &'static str {
                match self {
                    $(Self::$Variant => $name,)*
                }
            }

            pub(crate) fn limits(self) -> Limits {
                match self {
                    $(Self::$Variant => limits!($Kind $Type),)*
                }
            }

            pub(crate) fn in_safetensors(self) -> safetensors::Dtype {
                match self {
                    $(Self::$Variant => safetensors::Dtype::$safetensors,)*
                }
            }

            #[cfg(feature = "npy")]
            pub(crate) fn numpy_code(self) -> &'static str {
                match self {
                    $(Self::$Variant => $numpy,)*
                }
            }
        }
    };
}
with_element_types!(define_dtype);

impl DType {
    /// Whether this is one of the four float types.
    pub const fn is_float(self) -> bool {
        !matches!(self.precision(), Precision::Other)
    }

    /// The binary digits of a uniform draw in this type: as many as it holds exactly. An integer is
    /// drawn as an `f64`.
    pub(crate) fn fraction_bits(self) -> u32 {
        if self.is_float() { self.limits().digits } else { f64::MANTISSA_DIGITS }
    }

    /// Whether each value of `other`, which is of the same kind, is one of this type too.
    pub(crate) fn holds(self, other: Self) -> bool {
        let [own, other] = [self, other].map(Self::limits);
        own.least <= other.least && own.greatest >= other.greatest && own.digits >= other.digits
    }

    /// The type that arithmetic on this one is carried out in, to match on.
    pub(crate) const fn working_type(self) -> Working {
        match self.precision() {
            Precision::Double => Working::F64,
            Precision::Full | Precision::Half => Working::F32,
            Precision::Other => Working::I64,
        }
    }

    /// The same, as an element type.
    pub(crate) const fn working(self) -> Self {
        match self.working_type() {
            Working::F64 => Self::F64,
            Working::F32 => Self::F32,
            Working::I64 => Self::I64,
        }
    }
}

/// The name of the Rust type.
impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
