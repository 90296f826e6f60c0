//! Each op on shape-erased values, with its derivative beside it. `Tensor` and `Value` are two
//! thin front ends over these.
//!
//! There are two tiers. A *function* checks shapes and settings, and returns a `Result`; the front
//! ends call those. A *method* of `Var` trusts its caller, so that derivatives and composed ops
//! read as maths. Shapes broadcast as in NumPy, and float operands have one element type.

pub mod arithmetic;
pub mod checks;
pub mod diagonal;
pub mod distributions;
pub mod einsum;
#[cfg(feature = "fft")]
pub mod fft;
pub mod geometry;
#[cfg(any(feature = "fft", feature = "linalg"))]
mod host;
pub mod index;
pub mod layers;
#[cfg(feature = "linalg")]
pub mod linalg;
pub mod logic;
pub mod matmul;
pub mod movement;
pub mod padding;
pub mod pointwise;
pub mod quantile;
pub mod reduce;
pub mod repeat;
pub mod running;
pub mod sample;
pub mod scan;
pub mod search;
pub mod segments;
pub mod slicing;
pub mod softmax;
pub mod special;
