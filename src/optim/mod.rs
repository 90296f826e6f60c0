//! Optimizers, and what goes with them: schedules, clipping, loss scaling and weight averaging.
//!
//! The built-in optimizers agree with PyTorch's. Except for [`Muon`] and [`Lbfgs`], a step is one
//! fused pass over each parameter.

#[macro_use]
mod methods;

mod average;
mod builtin;
mod clip;
mod config;
mod custom;
mod engine;
mod lbfgs;
mod line_search;
mod member;
mod muon;
mod norm;
mod parameters;
mod plateau;
mod recording;
mod scaler;
mod schedule;
mod settings;
mod step;

pub use average::WeightAverage;
pub use builtin::{Adagrad, Adam, AdamW, RmsProp, Sgd};
pub use config::{
    AdagradConfig, AdamConfig, AdamWConfig, LbfgsConfig, Momentum, MuonConfig, MuonScaling,
    RmsPropConfig, SgdConfig, WeightDecay,
};
pub use custom::{CustomOptimizer, UpdateRule, UpdateStep};
pub use lbfgs::Lbfgs;
pub use muon::Muon;
pub use plateau::Plateau;
pub use scaler::LossScaler;
pub use schedule::Schedule;
pub use settings::ParamGroup;

use crate::autodiff::Gradients;
use crate::error::Error;
use crate::module::Params;

/// Turns gradients into changes of a model. Its state is saved and loaded as any [`Params`] is.
///
/// For a formula of your own, implement [`UpdateRule`]. Implement this trait to wrap an optimizer.
pub trait Optimizer: Params {
    /// One step on each trainable tensor of `model`, in place.
    ///
    /// It is an error, and nothing changes, if one of them has no gradient, or stands in the model
    /// twice without `tied`, or if memory runs out.
    ///
    /// It gives a [warning](crate::warnings) if there is none, if one is tied to a tensor outside
    /// `model`, or if its gradient is from before its last update.
    #[track_caller]
    fn update(&mut self, model: &mut dyn Params, gradients: &Gradients) -> Result<(), Error>;

    /// The learning rate.
    fn lr(&self) -> f64;

    /// Changes the learning rate, as a schedule does.
    fn set_lr(&mut self, lr: f64);

    /// Whether a recording sees all that `update` does on the host, as a captured step needs.
    #[doc(hidden)]
    fn is_built_in(&self) -> bool {
        false
    }
}
