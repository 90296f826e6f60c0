//! The built-in optimizers. Each is the shared engine with one rule.

use super::engine::{Engine, Settings};
use super::{AdagradConfig, AdamConfig, AdamWConfig, RmsPropConfig, SgdConfig};
use super::{Momentum, Optimizer, WeightDecay};
use crate::autodiff::Gradients;
use crate::error::{Error, OrPanic};
use crate::kernel::Rule;
use crate::module::Params;

macro_rules! optimizers {
    ($($(#[$doc:meta])* $Name:ident($config:ident: $Config:ident) $settings:block)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $Name(Engine);

        impl $Name {
            /// An optimizer for `model`, whose float tensors become trainable unless they are
            /// frozen or buffers. For half types it keeps `f32` master weights and moments.
            ///
            /// # Panics
            /// If a setting is out of range.
            #[track_caller]
            pub fn new(model: &(impl Params + ?Sized), $config: $Config) -> Self {
                Self(Engine::new(&model, $settings).or_panic())
            }

            /// Leaves a parameter with no gradient as it is, where that would be an error.
            pub fn allow_missing_gradients(mut self) -> Self {
                self.0.allow_missing = true;
                self
            }
        }

        crate::__params!([] [$Name] [] AsConstant { inline 0 "" });

        impl Optimizer for $Name {
            fn update(&mut self, model: &mut dyn Params, gradients: &Gradients) -> Result<(), Error> {
                self.0.update(model, gradients)
            }

            fn lr(&self) -> f64 {
                self.0.settings.lr
            }

            fn set_lr(&mut self, lr: f64) {
                self.0.settings.lr = lr;
            }
        }
    )*};
}

optimizers! {
    /// Stochastic gradient descent, with momentum if asked.
    Sgd(config: SgdConfig) {
        let (rule, first) = match config.momentum {
            None => (Rule::Sgd, 0.0),
            Some(Momentum::Classic(momentum)) => (Rule::Momentum, momentum),
            Some(Momentum::Nesterov(momentum)) => (Rule::Nesterov, momentum),
        };
        Settings { rule, lr: config.lr, decays: [first, 0.0], eps: 0.0, weight_decay: config.weight_decay }
    }

    /// Steps along the average gradient, divided by the root of its average square.
    Adam(config: AdamConfig) {
        let AdamConfig { lr, betas, eps, weight_decay } = config;
        Settings { rule: Rule::Adam, lr, decays: betas, eps, weight_decay }
    }

    /// [`Adam`] with decoupled weight decay.
    AdamW(config: AdamWConfig) {
        let AdamWConfig { lr, betas, eps, weight_decay } = config;
        let weight_decay = Some(WeightDecay::Decoupled(weight_decay));
        Settings { rule: Rule::Adam, lr, decays: betas, eps, weight_decay }
    }

    /// Steps along the gradient, divided by the root of its average square.
    RmsProp(config: RmsPropConfig) {
        let RmsPropConfig { lr, alpha, eps, momentum, centered, weight_decay } = config;
        let rule = Rule::RmsProp { momentum: momentum.is_some(), centered };
        Settings { rule, lr, decays: [momentum.unwrap_or(0.0), alpha], eps, weight_decay }
    }

    /// Steps along the gradient, divided by the root of the sum of all its squares so far.
    Adagrad(config: AdagradConfig) {
        let AdagradConfig { lr, eps, weight_decay } = config;
        Settings { rule: Rule::Adagrad, lr, decays: [0.0; 2], eps, weight_decay }
    }
}
