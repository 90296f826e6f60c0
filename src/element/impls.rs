//! The traits of each row of the table.

use super::dtype::DType;
use super::table::with_element_types;
use super::traits::{BoolKind, Element, Float, FloatKind, Int, IntKind, Number, Scalar, sealed};
use num_traits::AsPrimitive;

macro_rules! element {
    ($Type:ty, $Variant:ident, $Kind:ty, $zero:expr, $one:expr) => {
        impl Element for $Type {
            type Kind = $Kind;
            const DTYPE: DType = DType::$Variant;
            const ZERO: Self = $zero;
            const ONE: Self = $one;
        }
    };
}

macro_rules! number {
    ($Type:ty, $Scalar:ident) => {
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

        #[diagnostic::do_not_recommend]
        impl Number for $Type {}
    };
}

macro_rules! float {
    ($Type:ty, $Variant:ident, $Working:ty, $zero:expr, $one:expr) => {
        element!($Type, $Variant, FloatKind, $zero, $one);
        number!($Type, Float);

        #[diagnostic::do_not_recommend]
        impl Float for $Type {
            type Working = $Working;
            const INFINITY: Self = <$Type>::INFINITY;
            const NEG_INFINITY: Self = <$Type>::NEG_INFINITY;
            const NAN: Self = <$Type>::NAN;
        }
    };
}

macro_rules! row {
    (Float Double $Variant:ident $Type:ty) => {
        float!($Type, $Variant, f64, 0.0, 1.0);
    };
    (Float Full $Variant:ident $Type:ty) => {
        float!($Type, $Variant, f32, 0.0, 1.0);
    };
    (Float Half $Variant:ident $Type:ty) => {
        float!($Type, $Variant, f32, <$Type>::ZERO, <$Type>::ONE);
    };
    (Int Other $Variant:ident $Type:ty) => {
        element!($Type, $Variant, IntKind, 0, 1);
        number!($Type, Int);

        #[diagnostic::do_not_recommend]
        impl Int for $Type {}
    };
    (Bool Other $Variant:ident $Type:ty) => {
        element!($Type, $Variant, BoolKind, false, true);
    };
}

macro_rules! rows {
    ([] $($Variant:ident: $Type:ty, $name:literal, $Kind:ident $Precision:ident, $safetensors:ident, $numpy:literal;)*) => {
        $(row!($Kind $Precision $Variant $Type);)*
    };
}
with_element_types!(rows);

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
