//! Gradients as functions, higher derivatives, batching, custom ops and recomputation.
//!
//! A transform takes its [`Inputs`] and a function of them. The function is given each tensor
//! traced and under a new id, so a copy that it has captured stays a constant.
//!
//! ```
//! # use shapegrad::prelude::*;
//! let x = Cpu::default().tensor([1.0f32, 2.0]);
//! assert_eq!(grad(&x, |x| x.square().sum()).array(), [2.0, 4.0]);
//! ```
//!
//! The results are traced if an input is, so transforms nest. Untraced results that depend on a
//! trainable parameter are like any others that were computed off the tape: `detach` them before
//! they enter a tape.

mod batches;
mod call;
mod check;
mod checkpoint;
mod custom;
mod frame;
mod gradient;
mod inputs;
mod mapped;
mod matrices;
mod products;
mod rows;
mod vmap;

pub use crate::autodiff::detect_anomaly;
pub use batches::{Batched, Stackable};
pub use check::{Checkable, gradcheck};
pub use checkpoint::{Checkpointed, checkpoint};
pub use custom::{custom_op, custom_op_traced};
pub use gradient::{grad, value_and_grad, value_and_grad_aux};
pub use inputs::{Inputs, Like, Tensors};
pub use matrices::{hessian, jacobian};
pub use products::{Pullback, jvp, vjp};
pub use vmap::vmap;
