//! The table of element types. A row gives the variant of `DType`, the traits, the casts, the CPU
//! kernels, and the type's place in `Value` and in each file format.
//!
//! A row has the variant, the Rust type and its name, its kind and precision, the safetensors
//! crate's variant, and NumPy's code. NumPy lacks a type whose code starts with `V`, and ml_dtypes
//! saves that as raw bytes. A new row goes last, because serde's binary formats store its position.

/// Hands the table to the macro `$callback`, after any `$arguments` in brackets.
macro_rules! with_element_types {
    ($callback:ident $(, $($arguments:tt)*)?) => {
        $callback! {
            [$($($arguments)*)?]
            F64:  f64,        "f64",  Float Double, F64,  "f8";
            F32:  f32,        "f32",  Float Full,   F32,  "f4";
            F16:  half::f16,  "f16",  Float Half,   F16,  "f2";
            BF16: half::bf16, "bf16", Float Half,   BF16, "V2";
            I64:  i64,        "i64",  Int Other,    I64,  "i8";
            I32:  i32,        "i32",  Int Other,    I32,  "i4";
            I16:  i16,        "i16",  Int Other,    I16,  "i2";
            I8:   i8,         "i8",   Int Other,    I8,   "i1";
            U8:   u8,         "u8",   Int Other,    U8,   "u1";
            Bool: bool,       "bool", Bool Other,   BOOL, "b1";
        }
    };
}
pub(crate) use with_element_types;

/// Evaluates `$body` with `$E` as the Rust type of `$dtype`.
macro_rules! with_element {
    ([$dtype:expr, $E:ident => $body:expr] $($Variant:ident: $Type:ty, $name:literal, $Kind:ident $Precision:ident, $safetensors:ident, $numpy:literal;)*) => {
        match $dtype {
            $($crate::element::DType::$Variant => {
                type $E = $Type;
                $body
            })*
        }
    };
    ($dtype:expr, $E:ident => $body:expr) => {
        $crate::element::with_element_types!(with_element, $dtype, $E => $body)
    };
}
pub(crate) use with_element;

/// Calls the macro `$callback` with all the Rust types, and commas between them.
macro_rules! with_rust_types {
    ([$callback:ident] $($Variant:ident: $Type:ty, $name:literal, $Kind:ident $Precision:ident, $safetensors:ident, $numpy:literal;)*) => {
        $callback!($($Type),*);
    };
    ($callback:ident) => {
        $crate::element::with_element_types!(with_rust_types, $callback);
    };
}
pub(crate) use with_rust_types;
