//! The normal distribution, and the `tanh` of it.

use super::noise;
use crate::autodiff::{Var, share_tape};
use crate::element::{Distribution, Generator};
use crate::error::Result;
use crate::kernel::Binary;
use crate::ops::checks::{broadcast_dims, expands, same_device};
use crate::ops::logic::{Comparison, compare_scalar, refuse_any};
use std::f64::consts::LN_2;

/// `ln √(2π)`
const LN_ROOT_TAU: f64 = 0.918_938_533_204_672_8;

/// Results have the type of the mean.
#[derive(Clone)]
pub struct Normal {
    mean: Var,
    /// The standard deviation, or its logarithm if `is_log`. It broadcasts to the mean.
    spread: Var,
    is_log: bool,
}

/// `ln(1 − tanh²(x))`, which stays finite where `tanh` rounds to ±1.
fn ln_tanh_slope(x: Var) -> Var {
    ((x.clone() * 2.0).log_sigmoid() - x + LN_2) * 2.0
}

impl Normal {
    pub fn new(mean: Var, spread: Var, is_log: bool) -> Result<Self> {
        same_device("Normal", &mean, &spread)?;
        expands("Normal", spread.dims(), mean.dims())?;
        if !is_log {
            let faults = compare_scalar(Comparison::Greater, &spread, 0.into()).is_zero();
            refuse_any(faults, "Normal: a standard deviation is 0, negative or NaN")?;
        }
        Ok(Self { mean, spread, is_log })
    }

    pub fn mean(&self) -> &Var {
        &self.mean
    }

    pub fn detach(&self) -> Self {
        Self { mean: self.mean.detach(), spread: self.spread.detach(), ..*self }
    }

    /// The same in the working type, and on the tape if either parameter is, or if `traced`.
    fn ready(&self, op: &str, traced: bool) -> Self {
        let mean = self.mean.clone().traced_if(traced, op, "the mean");
        let [mean, spread] = share_tape(op, [mean, self.spread.clone()]).map(Var::widen);
        Self { mean, spread, ..*self }
    }

    /// This distribution and a value for it, both ready.
    fn ready_for(&self, op: &str, value: Var) -> Result<(Self, Var)> {
        broadcast_dims(op, &self.mean, &value)?;
        let ready = self.ready(op, value.is_traced());
        let value = value.traced_if(ready.mean.is_traced(), op, "the value").widen();
        Ok((ready, value))
    }

    fn std(&self) -> Var {
        if self.is_log { self.spread.clone().exp() } else { self.spread.clone() }
    }

    fn log_std(&self) -> Var {
        if self.is_log { self.spread.clone() } else { self.spread.clone().ln() }
    }

    /// How many standard deviations `x` lies above the mean.
    fn score(&self, x: Var) -> Var {
        (x - self.mean.clone()) / self.std()
    }

    fn log_prob_of_score(&self, score: Var) -> Var {
        score.square() * -0.5 - (self.log_std() + LN_ROOT_TAU)
    }

    /// A reparameterised draw, and its score.
    fn draw(&self, generator: &Generator) -> Result<[Var; 2]> {
        let standard = Distribution::Normal { mean: 0.0, std: 1.0 };
        let score = noise(&self.mean, self.mean.dtype(), standard, generator)?;
        Ok([score.clone().mul_add(self.std(), self.mean.clone()), score])
    }

    fn rounded(&self, y: Var) -> Var {
        y.cast(self.mean.dtype())
    }

    pub fn rsample(&self, generator: &Generator) -> Result<Var> {
        let [x, _] = self.ready("rsample", false).draw(generator)?;
        Ok(self.rounded(x))
    }

    pub fn log_prob(&self, value: Var) -> Result<Var> {
        let (p, x) = self.ready_for("log_prob", value)?;
        Ok(self.rounded(p.log_prob_of_score(p.score(x))))
    }

    pub fn entropy(&self) -> Var {
        let entropy = self.ready("entropy", false).log_std() + (LN_ROOT_TAU + 0.5);
        self.rounded(entropy.broadcast(*self.mean.dims()))
    }

    pub fn kl(&self, other: &Self) -> Result<Var> {
        broadcast_dims("kl", &self.mean, &other.mean)?;
        let traced = [self, other].iter().any(|it| it.mean.is_traced() || it.spread.is_traced());
        let [p, q] = [self, other].map(|it| it.ready("kl", traced));
        let log_ratio = p.log_std() - q.log_std();
        let excess = (log_ratio.clone() * 2.0).exp_m1() + q.score(p.mean).square();
        Ok(self.rounded(excess * 0.5 - log_ratio))
    }

    /// The `tanh` of a reparameterised draw.
    pub fn tanh_rsample(&self, generator: &Generator) -> Result<Var> {
        let [x, _] = self.ready("rsample", false).draw(generator)?;
        Ok(self.rounded(x.tanh()))
    }

    /// The same, and the logarithm of its density.
    pub fn tanh_rsample_with_log_prob(&self, generator: &Generator) -> Result<[Var; 2]> {
        let p = self.ready("rsample_with_log_prob", false);
        let [x, score] = p.draw(generator)?;
        let log_prob = p.log_prob_of_score(score) - ln_tanh_slope(x.clone());
        Ok([x.tanh(), log_prob].map(|y| self.rounded(y)))
    }

    /// A value of ±1 counts as the nearest number inside, since a draw may have been rounded to it.
    pub fn tanh_log_prob(&self, value: Var) -> Result<Var> {
        let (p, y) = self.ready_for("log_prob", value)?;
        let limit = 1.0 - 1.0 / (1u64 << self.mean.dtype().fraction_bits()) as f64;
        let is_outside = y.scalar_like(1).binary(Binary::Less, y.detach().abs());
        let x = y.clamp(-limit, limit).atanh();
        let log_prob = p.log_prob_of_score(p.score(x.clone())) - ln_tanh_slope(x);
        Ok(self.rounded(is_outside.fill_where(log_prob, f64::NEG_INFINITY)))
    }

    /// An unbiased estimate from one draw. Only the part that `tanh` adds is random.
    pub fn tanh_entropy(&self, generator: &Generator) -> Result<Var> {
        let p = self.ready("entropy", false);
        let [x, _] = p.draw(generator)?;
        Ok(self.rounded(p.entropy() + ln_tanh_slope(x)))
    }
}
