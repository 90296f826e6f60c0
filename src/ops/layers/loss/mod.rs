//! The losses. None broadcasts its target, and an untraced target is a constant.

mod classes;
mod ctc;
mod elements;
mod fused;
mod terms;

pub use classes::{CrossEntropy, Scores};
pub use ctc::Ctc;
pub use elements::{ElementLoss, kl_div};
pub use terms::{Reduce, at_temperature};
