//! The optimizers' settings. The defaults are PyTorch's, except that L-BFGS has its line search on.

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

/// What [`Muon`](super::Muon) multiplies the step of a matrix by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MuonScaling {
    /// `√max(1, rows / columns)`
    Original,
    /// `0.2 · √max(rows, columns)`, so that AdamW's rate and weight decay suit it too.
    MatchAdamW,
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

    MuonConfig for "Muon" {
        /// The learning rate.
        lr: f64 = 1e-3,
        /// The decoupled weight decay.
        weight_decay: f64 = 0.1,
        /// The decay of a matrix's average gradient.
        momentum: f64 = 0.95,
        /// Whether the step looks ahead, by blending the gradient into that average once more.
        nesterov: bool = true,
        /// How the step depends on a matrix's shape.
        scaling: MuonScaling = MuonScaling::Original,
        /// The number of Newton-Schulz iterations.
        ns_steps: usize = 5,
        /// Each maps a singular value `σ` to `a·σ + b·σ³ + c·σ⁵`.
        ns_coefficients: [f64; 3] = [3.4445, -4.775, 2.0315],
        /// The least norm by which a matrix is divided before them.
        eps: f64 = 1e-7,
        /// AdamW's `betas`, for the other tensors.
        adamw_betas: [f64; 2] = [0.9, 0.999],
        /// AdamW's `eps`.
        adamw_eps: f64 = 1e-8,
    }

    LbfgsConfig for "Lbfgs" {
        /// The length of a move, in units of its direction. The line search starts from it.
        lr: f64 = 1.0,
        /// Whether to search each direction for a point that meets the strong Wolfe conditions.
        line_search: bool = true,
        /// The most directions in one step.
        max_iter: usize = 20,
        /// A step ends once it has evaluated the loss this often; `None` is `max_iter · 5 / 4`.
        max_eval: Option<usize> = None,
        /// A step ends when no gradient is larger than this.
        tolerance_grad: f64 = 1e-7,
        /// A step ends when the loss, or each weight, changes by less than this.
        tolerance_change: f64 = 1e-9,
        /// How many of the last moves it learns the curvature from.
        history_size: usize = 100,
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
