//! A learning rate that falls when a metric stops getting better.

use super::Optimizer;

/// Multiplies the learning rate by `factor` when a metric has not improved for more than `patience`
/// reports: PyTorch's `ReduceLROnPlateau`, with its defaults. What it has seen is saved and loaded
/// as any [`Params`](crate::module::Params) is.
///
/// ```
/// # use shapegrad::prelude::*;
/// # let model: Linear<2, 2> = Cpu::default().build();
/// let mut sgd = Sgd::new(&model, SgdConfig { lr: 1.0, ..Default::default() });
/// let mut plateau = Plateau::minimize();
/// plateau.patience = 1;
/// for validation_loss in [0.9, 0.5, 0.6, 0.5] {
///     plateau.report(&mut sgd, validation_loss);
/// }
/// assert_eq!(sgd.lr(), 0.1);
/// ```
#[derive(Clone, Debug)]
pub struct Plateau {
    /// What the rate is multiplied by: 0.1 at first. It must be at least 0 and under 1.
    pub factor: f64,
    /// How many reports with no improvement are let pass: 10 at first.
    pub patience: usize,
    /// The share of the best value's magnitude by which a report must beat it: 1e-4 at first.
    /// PyTorch leaves the sign on, and so never cuts the rate for a negative metric that stalls.
    pub threshold: f64,
    /// How many reports after a cut do not count against the patience: 0 at first.
    pub cooldown: usize,
    /// The rate is not cut below this: 0 at first.
    pub min_lr: f64,
    /// 1 if higher is better, and otherwise -1.
    direction: f64,
    best: f64,
    waited: usize,
    cooling: usize,
}

crate::__params!([] [Plateau] [] AsConstant {
    state best "best",
    state waited "num_bad_epochs",
    state cooling "cooldown_counter",
});

impl Plateau {
    /// For a metric that should fall, such as a loss.
    pub fn minimize() -> Self {
        Self {
            factor: 0.1,
            patience: 10,
            threshold: 1e-4,
            cooldown: 0,
            min_lr: 0.0,
            direction: -1.0,
            best: f64::INFINITY,
            waited: 0,
            cooling: 0,
        }
    }

    /// For a metric that should rise, such as an accuracy.
    pub fn maximize() -> Self {
        Self { direction: 1.0, best: f64::NEG_INFINITY, ..Self::minimize() }
    }

    /// Takes the latest value of the metric, and says whether the rate was cut. A NaN is no
    /// improvement.
    ///
    /// # Panics
    /// If `factor` is out of range.
    #[track_caller]
    pub fn report(&mut self, optimizer: &mut dyn Optimizer, metric: impl Into<f64>) -> bool {
        let (metric, factor) = (metric.into(), self.factor);
        assert!((0.0..1.0).contains(&factor), "factor is {factor}, but must be from 0 to under 1");
        let margin = if self.best.is_finite() { self.threshold * self.best.abs() } else { 0.0 };
        if self.direction * metric > self.direction * self.best + margin {
            (self.best, self.waited) = (metric, 0);
        } else {
            self.waited += 1;
        }
        if self.cooling > 0 {
            (self.cooling, self.waited) = (self.cooling - 1, 0);
        }
        if self.waited <= self.patience {
            return false;
        }
        (self.cooling, self.waited) = (self.cooldown, 0);
        let lower = (optimizer.lr() * factor).max(self.min_lr);
        let cuts = optimizer.lr() - lower > 1e-8;
        if cuts {
            optimizer.set_lr(lower);
        }
        cuts
    }
}
