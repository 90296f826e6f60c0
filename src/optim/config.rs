//! The optimizers' settings. The defaults are PyTorch's.

/// How [`Sgd`](super::Sgd) carries its velocity `v ← μ·v + gradient` from step to step.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Momentum {
    /// Steps along `v`.
    Classic(f64),
    /// Steps along `gradient + μ·v`.
    Nesterov(f64),
}

/// A pull of each weight toward zero.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum WeightDecay {
    /// Adds `λ · weight` to the gradient, so momentum and scaling apply to it.
    L2(f64),
    /// Shrinks the weight by `lr · λ · weight`, apart from the gradient.
    Decoupled(f64),
}

/// Declares a struct of settings with their defaults.
macro_rules! configs {
    ($($Config:ident for $Optimizer:literal {
        $($(#[$doc:meta])* $field:ident: $Type:ty = $default:expr,)*
    })*) => {$(
        #[doc = concat!("The settings of [`", $Optimizer, "`](super::", $Optimizer, ").")]
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct $Config {$(
            $(#[$doc])*
            #[doc = concat!("The default is `", stringify!($default), "`.")]
            pub $field: $Type,
        )*}

        impl Default for $Config {
            fn default() -> Self {
                Self { $($field: $default),* }
            }
        }
    )*};
}

configs! {
    SgdConfig for "Sgd" {
        /// The learning rate.
        lr: f64 = 1e-3,
        /// The momentum.
        momentum: Option<Momentum> = None,
        /// The weight decay.
        weight_decay: Option<WeightDecay> = None,
    }

    AdamConfig for "Adam" {
        /// The learning rate.
        lr: f64 = 1e-3,
        /// The decay of the average gradient, and of its square.
        betas: [f64; 2] = [0.9, 0.999],
        /// Added to the denominator.
        eps: f64 = 1e-8,
        /// The weight decay.
        weight_decay: Option<WeightDecay> = None,
    }

    AdamWConfig for "AdamW" {
        /// The learning rate.
        lr: f64 = 1e-3,
        /// The decay of the average gradient, and of its square.
        betas: [f64; 2] = [0.9, 0.999],
        /// Added to the denominator.
        eps: f64 = 1e-8,
        /// The decoupled weight decay.
        weight_decay: f64 = 1e-2,
    }

    RmsPropConfig for "RmsProp" {
        /// The learning rate.
        lr: f64 = 1e-2,
        /// The decay of the average squared gradient.
        alpha: f64 = 0.99,
        /// Added to the denominator.
        eps: f64 = 1e-8,
        /// Classic momentum on the scaled gradient.
        momentum: Option<f64> = None,
        /// Whether to divide by the gradient's deviation, and not by its root mean square.
        centered: bool = false,
        /// The weight decay.
        weight_decay: Option<WeightDecay> = None,
    }

    AdagradConfig for "Adagrad" {
        /// The learning rate.
        lr: f64 = 1e-2,
        /// Added to the denominator.
        eps: f64 = 1e-10,
        /// The weight decay.
        weight_decay: Option<WeightDecay> = None,
    }
}
