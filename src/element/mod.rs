//! Element types, the conversions between them, and random numbers.

mod distribution;
mod dtype;
mod generator;
mod impls;
pub(crate) mod random;
pub(crate) mod replay;
mod table;
mod traits;

pub use distribution::Distribution;
pub use dtype::{DType, Precision};
pub use generator::Generator;
pub use half::{bf16, f16};
pub use traits::{BoolKind, Element, Float, FloatKind, Int, IntKind, Number};

pub(crate) use dtype::Working;
pub(crate) use generator::watch_draws;
pub(crate) use table::{with_element, with_element_types, with_rust_types};
pub(crate) use traits::Scalar;
