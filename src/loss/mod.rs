//! Losses. A plain function gives the mean; [`ElementLoss`], [`CrossEntropy`] and [`Ctc`] have the
//! options and the other reductions.
//!
//! No loss broadcasts its target. An untraced target is a constant. If it was computed from a
//! trainable parameter, a traced loss gets a [warning](crate::warnings) unless you `detach` it.
//!
//! Half types are compared and summed in `f32`. Run-time sizes that differ, a label that is no
//! class and a setting out of range all panic at the caller's line.

mod classes;
mod ctc;
mod elements;

pub use crate::ops::layers::loss::{CrossEntropy, Ctc, ElementLoss};
pub use classes::{ClassTarget, cross_entropy, nll_loss};
pub use ctc::ctc_loss;
pub use elements::{
    bce_with_logits, huber_loss, kl_div, l1_loss, mse_loss, sigmoid_focal_loss, smooth_l1_loss,
};
