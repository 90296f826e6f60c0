//! The built-in optimizers. Each is the shared engine with one rule.

use super::engine::Engine;
use super::settings::Settings;
use super::{AdagradConfig, AdamConfig, AdamWConfig, RmsPropConfig, SgdConfig};
use super::{Momentum, Optimizer, WeightDecay};
use crate::autodiff::Gradients;
use crate::error::{Error, OrPanic};
use crate::kernel::Rule;
use crate::module::{Convert, Converter, Mapping, Params};

macro_rules! optimizers {
    ($($(#[$doc:meta])* $Name:ident($config:ident: $Config:ident) $settings:block)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $Name {
            engine: Engine,
        }

        impl $Name {
            /// An optimizer for `model`, whose float tensors become trainable unless they are
            /// frozen or buffers. For half types it keeps `f32` master weights and moments.
            ///
            /// # Panics
            /// If a setting is out of range.
            #[track_caller]
            pub fn new(model: &(impl Params + ?Sized), $config: $Config) -> Self {
                let settings = $settings;
                Self { engine: Engine::new(&model, settings, settings.rule.state_names()).or_panic() }
            }

            engine_methods!();
        }

        crate::__params!([] [$Name] [] AsConstant { inline engine "" });

        /// The copy is for a converted model, and [attaches](Self::attach) to the first one that
        /// it updates.
        impl Convert for $Name {
            type To<M: Mapping> = Self;

            fn convert<M: Mapping>(&self, converter: &mut Converter<M>) -> Self {
                Self { engine: self.engine.converted(converter.mapping.place()).or_panic() }
            }
        }

        impl Optimizer for $Name {
            fn update(&mut self, model: &mut dyn Params, gradients: &Gradients) -> Result<(), Error> {
                self.engine.update(model, gradients, None)
            }

            fn lr(&self) -> f64 {
                self.engine.lr()
            }

            fn set_lr(&mut self, lr: f64) {
                self.engine.set_lr(lr);
            }

            fn is_built_in(&self) -> bool {
                true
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
