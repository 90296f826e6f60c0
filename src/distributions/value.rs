//! The same distributions, for [`Value`]s. Operands are promoted to floats, lists pair up, a draw is
//! given its device, and a fault is an error value.

use crate::autodiff::Var;
use crate::error::{Error, Result};
use crate::ops::distributions::discrete::{bernoulli, categorical};
use crate::ops::distributions::normal;
use crate::ops::movement::stack;
use crate::tensor::Device;
use crate::value::{Value, ValueKind, as_float, as_floats, require};

/// See [`distributions::Normal`](super::Normal).
#[derive(Clone, Debug)]
pub struct Normal {
    mean: Value,
    spread: Value,
    is_log: bool,
}

impl Normal {
    /// `std` is above 0, and broadcasts to `mean`.
    pub fn new(mean: impl Into<Value>, std: impl Into<Value>) -> Self {
        Self { mean: mean.into(), spread: std.into(), is_log: false }
    }

    /// The same from the logarithm of `std`.
    pub fn from_log_std(mean: impl Into<Value>, log_std: impl Into<Value>) -> Self {
        Self { is_log: true, ..Self::new(mean, log_std) }
    }

    #[track_caller]
    fn apply(&self, name: &str, op: &dyn Fn(normal::Normal) -> Result<Var>) -> Value {
        Value::combine(name, [self.mean.clone(), self.spread.clone()], |leaves| {
            let [mean, spread] = as_floats(name, leaves)?;
            op(normal::Normal::new(mean, spread, self.is_log)?)
        })
    }

    #[track_caller]
    fn apply_to(&self, value: Value, log_prob: fn(&normal::Normal, Var) -> Result<Var>) -> Value {
        Value::combine("log_prob", [self.mean.clone(), self.spread.clone(), value], |leaves| {
            let [mean, spread, value] = as_floats("log_prob", leaves)?;
            log_prob(&normal::Normal::new(mean, spread, self.is_log)?, value)
        })
    }

    /// A draw, as a constant.
    #[track_caller]
    pub fn sample(&self, device: &impl Device) -> Value {
        self.apply("sample", &|p| p.detach().rsample(device.generator()))
    }

    /// A draw through which the parameters get gradients.
    #[track_caller]
    pub fn rsample(&self, device: &impl Device) -> Value {
        self.apply("rsample", &|p| p.rsample(device.generator()))
    }

    /// The logarithm of the density at `value`.
    #[track_caller]
    pub fn log_prob(&self, value: impl Into<Value>) -> Value {
        self.apply_to(value.into(), normal::Normal::log_prob)
    }

    /// The entropy, in nats.
    #[track_caller]
    pub fn entropy(&self) -> Value {
        self.apply("entropy", &|p| Ok(p.entropy()))
    }

    /// `KL(self ‖ other)`
    #[track_caller]
    pub fn kl(&self, other: &Self) -> Value {
        let parameters = [&self.mean, &self.spread, &other.mean, &other.spread].map(Value::clone);
        Value::combine("kl", parameters, |leaves| {
            let [mean, spread, other_mean, other_spread] = as_floats("kl", leaves)?;
            let q = normal::Normal::new(other_mean, other_spread, other.is_log)?;
            normal::Normal::new(mean, spread, self.is_log)?.kl(&q)
        })
    }
}

/// See [`distributions::TanhNormal`](super::TanhNormal).
#[derive(Clone, Debug)]
pub struct TanhNormal {
    base: Normal,
}

impl TanhNormal {
    /// The distribution of the `tanh` of `base`'s draws.
    pub fn new(base: Normal) -> Self {
        Self { base }
    }

    /// A draw, as a constant.
    #[track_caller]
    pub fn sample(&self, device: &impl Device) -> Value {
        self.base.apply("sample", &|p| p.detach().tanh_rsample(device.generator()))
    }

    /// A draw through which the parameters get gradients.
    #[track_caller]
    pub fn rsample(&self, device: &impl Device) -> Value {
        self.base.apply("rsample", &|p| p.tanh_rsample(device.generator()))
    }

    /// The same, and the logarithm of its density, which is accurate even at a draw of ±1.
    #[track_caller]
    pub fn rsample_with_log_prob(&self, device: &impl Device) -> (Value, Value) {
        let both = self.base.apply("rsample_with_log_prob", &|p| {
            stack(p.tanh_rsample_with_log_prob(device.generator())?.into(), 0)
        });
        (both.clone().select(0, 0), both.select(0, 1))
    }

    /// The logarithm of the density at `value`.
    #[track_caller]
    pub fn log_prob(&self, value: impl Into<Value>) -> Value {
        self.base.apply_to(value.into(), normal::Normal::tanh_log_prob)
    }

    /// An unbiased estimate of the entropy, from one draw.
    #[track_caller]
    pub fn entropy(&self, device: &impl Device) -> Value {
        self.base.apply("entropy", &|p| p.tanh_entropy(device.generator()))
    }

    /// `KL(self ‖ other)`
    #[track_caller]
    pub fn kl(&self, other: &Self) -> Value {
        self.base.kl(&other.base)
    }
}

/// `logits` as floats, if they have an axis of classes.
fn with_classes(logits: Var) -> Result<Var> {
    match logits.rank() {
        0 => Err(Error::Shape("Categorical: the logits need an axis of classes, not []".into())),
        _ => Ok(as_float(logits)),
    }
}

/// See [`distributions::Categorical`](super::Categorical).
#[derive(Clone, Debug)]
pub struct Categorical {
    logits: Value,
}

impl Categorical {
    /// The probabilities are the softmax of `logits` along the last axis.
    pub fn from_logits(logits: impl Into<Value>) -> Self {
        Self { logits: logits.into() }
    }

    /// An `i64` class, as a constant.
    #[track_caller]
    pub fn sample(&self, device: &impl Device) -> Value {
        self.logits.sample_logits(-1, 1.0, device)
    }

    /// The Gumbel-softmax, through which the logits get gradients.
    #[track_caller]
    pub fn rsample(&self, temperature: f64, device: &impl Device) -> Value {
        let draw = |x| categorical::rsample(with_classes(x)?, temperature, device.generator());
        self.logits.clone().map(draw)
    }

    /// The logarithm of the probability of each of the integer `classes`.
    #[track_caller]
    pub fn log_prob(&self, classes: impl Into<Value>) -> Value {
        Value::combine("log_prob", [self.logits.clone(), classes.into()], |[logits, classes]| {
            require("log_prob", "classes", ValueKind::Int, &classes.var)?;
            let logits = logits.var.traced_if(classes.var.is_traced(), "log_prob", "the logits");
            categorical::log_prob(with_classes(logits)?, classes.var)
        })
    }

    /// The entropy, in nats.
    #[track_caller]
    pub fn entropy(&self) -> Value {
        self.logits.clone().map(|logits| with_classes(logits).map(categorical::entropy))
    }

    /// `KL(self ‖ other)`
    #[track_caller]
    pub fn kl(&self, other: &Self) -> Value {
        Value::combine("kl", [self.logits.clone(), other.logits.clone()], |leaves| {
            let [p, q] = as_floats("kl", leaves)?;
            categorical::kl(with_classes(p)?, with_classes(q)?)
        })
    }
}

/// See [`distributions::Bernoulli`](super::Bernoulli).
#[derive(Clone, Debug)]
pub struct Bernoulli {
    logits: Value,
}

impl Bernoulli {
    /// The probability of 1 is `sigmoid(logits)`.
    pub fn from_logits(logits: impl Into<Value>) -> Self {
        Self { logits: logits.into() }
    }

    #[track_caller]
    fn apply_to(&self, name: &str, other: Value, op: fn(Var, Var) -> Result<Var>) -> Value {
        Value::combine(name, [self.logits.clone(), other], |leaves| {
            as_floats(name, leaves).and_then(|[logits, other]| op(logits, other))
        })
    }

    /// Zeros and ones, as a constant.
    #[track_caller]
    pub fn sample(&self, device: &impl Device) -> Value {
        self.logits.clone().map(|logits| bernoulli::sample(&as_float(logits), device.generator()))
    }

    /// A relaxed draw between 0 and 1, through which the logits get gradients.
    #[track_caller]
    pub fn rsample(&self, temperature: f64, device: &impl Device) -> Value {
        let draw = |x| bernoulli::rsample(as_float(x), temperature, device.generator());
        self.logits.clone().map(draw)
    }

    /// The logarithm of the probability of `value`.
    #[track_caller]
    pub fn log_prob(&self, value: impl Into<Value>) -> Value {
        self.apply_to("log_prob", value.into(), bernoulli::log_prob)
    }

    /// The entropy, in nats.
    #[track_caller]
    pub fn entropy(&self) -> Value {
        self.logits.clone().map(|logits| Ok(bernoulli::entropy(as_float(logits))))
    }

    /// `KL(self ‖ other)`
    #[track_caller]
    pub fn kl(&self, other: &Self) -> Value {
        self.apply_to("kl", other.logits.clone(), bernoulli::kl)
    }
}
