//! Dynamic loss scaling, which keeps small `f16` gradients from rounding to zero.

use super::Optimizer;
use crate::autodiff::{Goal, Gradients};
use crate::element::Float;
use crate::error::{Error, OrPanic};
use crate::graph::hooks;
use crate::module::{Params, trainable_ids};
use crate::shape::{IsScalar, Shape};
use crate::tensor::{Device, IsTraced, Tape, Tensor};
use crate::user_line::note_caller;

/// The scale stays a power of two in this range, so that multiplying by it rounds nothing.
const SCALES: [f64; 2] = [1.0 / (1u64 << 24) as f64, (1u64 << 40) as f64];

const UNREPEATABLE: &str = "uses a `LossScaler`, which decides on the host whether to take each step. \
                            Use `bf16`, which needs none";

/// Multiplies the loss by a large number for the backward pass, and divides the gradients by it in
/// `f32`. An `f16` model needs that; `bf16` has the range of `f32` and does not.
///
/// A step whose gradients overflow is skipped, and halves the scale. A long run of good steps
/// doubles it. The scale is saved and loaded as any [`Params`] is.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let mut model = dev.build::<Linear<4, 2>>().cast::<f16>();
/// let mut sgd = Sgd::new(&model, SgdConfig::default());
/// let mut scaler = LossScaler::default();
///
/// let x: Tensor<Rank2<8, 4>, f16> = dev.sample_normal();
/// let loss = model.forward_mut(x.traced()).square().mean();
/// let mut gradients = scaler.backward(loss, &model);
/// gradients.clip_norm(&model, 1.0); // they are already at their true size
/// scaler.update(&mut sgd, &mut model, &gradients)?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, crate::Params)]
pub struct LossScaler {
    #[shapegrad(state)]
    scale: f64,
    /// Good steps since the scale last changed.
    #[shapegrad(state)]
    streak: usize,
    #[shapegrad(skip)]
    growth_interval: usize,
}

/// PyTorch's settings: a scale of 65,536, which doubles after 2,000 good steps.
impl Default for LossScaler {
    fn default() -> Self {
        Self::new(65536.0, 2000)
    }
}

impl LossScaler {
    /// Starts at `scale`, and doubles it after `growth_interval` good steps in a row.
    ///
    /// # Panics
    /// Unless `scale` is from 2⁻²⁴ to 2⁴⁰, and `growth_interval` is at least 1.
    #[track_caller]
    pub fn new(scale: f64, growth_interval: usize) -> Self {
        assert!(
            (SCALES[0]..=SCALES[1]).contains(&scale) && growth_interval > 0,
            "LossScaler: the scale is {scale} and the interval {growth_interval}, but the scale \
             must be from 2^-24 to 2^40, and the interval at least 1"
        );
        Self { scale, streak: 0, growth_interval }
    }

    /// What the loss is multiplied by at present.
    pub fn scale(&self) -> f64 {
        self.scale
    }

    /// [`backward_for`](Tensor::backward_for) on the scaled loss. The gradients come back at their
    /// true size, so they can be clipped, accumulated or averaged before [`update`](Self::update).
    #[track_caller]
    pub fn backward<S: Shape + IsScalar, E: Float, D: Device, T: Tape + IsTraced>(
        &self,
        loss: Tensor<S, E, D, T>,
        model: &(impl Params + ?Sized),
    ) -> Gradients {
        let _line = note_caller();
        hooks::refuse(UNREPEATABLE);
        let goal = Goal::Only(&trainable_ids(model));
        let mut gradients = Gradients::of_scaled(loss.var, self.scale, goal).or_panic();
        gradients.scale(self.scale.recip());
        gradients.may_overflow = true;
        gradients
    }

    /// Has `optimizer` make its step unless a gradient is infinite or NaN, and says whether it did.
    /// That waits for a GPU.
    ///
    /// It is an error if they are not finite even at the smallest scale: the model has diverged.
    #[track_caller]
    pub fn update(
        &mut self,
        optimizer: &mut dyn Optimizer,
        model: &mut dyn Params,
        gradients: &Gradients,
    ) -> Result<bool, Error> {
        let _line = note_caller();
        hooks::refuse(UNREPEATABLE);
        let finite = gradients.are_finite(&gradients.ids_in(model))?;
        if finite {
            optimizer.update(model, gradients)?;
            self.streak += 1;
            if self.streak >= self.growth_interval {
                (self.scale, self.streak) = ((self.scale * 2.0).min(SCALES[1]), 0);
            }
        } else if self.scale > SCALES[0] {
            (self.scale, self.streak) = (self.scale / 2.0, 0);
        } else {
            let message = "the gradients are infinite or NaN at every loss scale down to 2^-24";
            return Err(Error::Gradient(message.into()));
        }
        Ok(finite)
    }
}
