//! Optimizers. Each step is one fused pass over each parameter, and agrees with PyTorch's.

mod builtin;
mod config;
mod engine;
mod gradients;
mod parameters;
mod scaler;

pub use builtin::{Adagrad, Adam, AdamW, RmsProp, Sgd};
pub use config::{
    AdagradConfig, AdamConfig, AdamWConfig, Momentum, RmsPropConfig, SgdConfig, WeightDecay,
};
pub use scaler::LossScaler;

use crate::autodiff::Gradients;
use crate::error::Error;
use crate::module::Params;

/// Turns gradients into changes of a model. Its state is saved and loaded as any [`Params`] is.
pub trait Optimizer: Params {
    /// One step on each trainable tensor of `model`, in place.
    ///
    /// It is an error, and nothing changes, if one of them has no gradient, or stands in the model
    /// twice without `tied`.
    fn update(&mut self, model: &mut dyn Params, gradients: &Gradients) -> Result<(), Error>;

    /// The learning rate.
    fn lr(&self) -> f64;

    /// Changes the learning rate, as a schedule does.
    fn set_lr(&mut self, lr: f64);
}
