//! Layers. Paths, weight layouts and initialisation are PyTorch's.

mod basic;
mod bias;
mod computed;
mod init;
mod linear;
mod norm;
pub(crate) mod projections;
mod sequence;
mod values;
mod vision;

pub use bias::{Bias, NoBias};
pub use init::{Fan, Init};
pub use linear::{Dense, Linear, LinearNoBias};
pub use {basic::*, computed::*, norm::*, sequence::*, values::*, vision::*};
