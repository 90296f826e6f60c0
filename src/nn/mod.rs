//! Layers. Paths, weight layouts and initialisation are PyTorch's.

mod basic;
mod bias;
mod linear;
mod norm;
mod sequence;
mod values;
mod vision;

pub use bias::{Bias, NoBias};
pub use linear::{Dense, Linear, LinearNoBias};
pub use {basic::*, norm::*, sequence::*, values::*, vision::*};
