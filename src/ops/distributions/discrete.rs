//! The categorical and the Bernoulli distribution, from logits that may be infinite. The classes of a
//! categorical one are along the last axis.

use super::noise;
use crate::autodiff::{Var, share_tape};
use crate::element::{DType, Distribution, Generator};
use crate::error::{Error, Result};
use crate::kernel::Binary;
use crate::ops::checks::broadcast_dims;
use crate::ops::index::pick;
use crate::ops::logic::refuse_any;
use crate::shape::Axes;

const UNIT: Distribution = Distribution::Uniform { low: 0.0, high: 1.0 };

fn is_impossible(log_prob: &Var) -> Var {
    log_prob.detach().with_scalar(Binary::Equal, f64::NEG_INFINITY.into())
}

/// `weight · log_prob`, where `0 · −∞` is 0.
fn weighted(weight: Var, log_prob: Var) -> Var {
    let is_absent = weight.is_zero().binary(Binary::Minimum, is_impossible(&log_prob));
    weight * is_absent.fill_where(log_prob, 0)
}

/// One outcome's part of the entropy.
fn entropy_term(log_p: Var) -> Var {
    -(log_p.clone().exp() * is_impossible(&log_p).fill_where(log_p, 0))
}

/// One outcome's part of the divergence: 0 if `p` rules it out, and otherwise ∞ if `q` does.
fn kl_term(log_p: Var, log_q: Var) -> Var {
    let shortfall = is_impossible(&log_p).fill_where(log_q - log_p.clone(), 0);
    let is_unbounded = is_impossible(&shortfall);
    let term = -(log_p.exp() * is_unbounded.clone().fill_where(shortfall, 0));
    is_unbounded.fill_where(term, f64::INFINITY)
}

/// `squash((logits + perturb(u)) / temperature)`, for uniform draws `u` between 0 and 1.
fn relaxed(
    logits: Var,
    temperature: f64,
    generator: &Generator,
    perturb: fn(Var) -> Var,
    squash: fn(Var) -> Var,
) -> Result<Var> {
    if !(temperature > 0.0 && temperature.is_finite()) {
        let message = format!("rsample: temperature {temperature} is not a positive number");
        return Err(Error::Argument(message));
    }
    let (dtype, logits) = (logits.dtype(), logits.widen());
    let uniform = noise(&logits, logits.dtype(), UNIT, generator)?.clamp(1e-30, 1.0);
    Ok(squash((logits + perturb(uniform)) / temperature).cast(dtype))
}

pub mod categorical {
    use super::*;

    fn log_probs(logits: Var) -> Var {
        let last = logits.rank() - 1;
        logits.widen().softmax(last, true)
    }

    fn total(terms: Var, dtype: DType) -> Var {
        let classes = Axes::one(terms.rank() - 1);
        terms.sum(classes).squeeze(classes).cast(dtype)
    }

    /// The Gumbel-softmax.
    pub fn rsample(logits: Var, temperature: f64, generator: &Generator) -> Result<Var> {
        let softmax = |x: Var| {
            let last = x.rank() - 1;
            x.softmax(last, false)
        };
        relaxed(logits, temperature, generator, |u| -(-u.ln()).ln(), softmax)
    }

    pub fn log_prob(logits: Var, classes: Var) -> Result<Var> {
        let (dtype, last) = (logits.dtype(), logits.rank() - 1);
        let [logits, classes] = share_tape("log_prob", [logits, classes]);
        Ok(pick(log_probs(logits), classes, last)?.cast(dtype))
    }

    pub fn entropy(logits: Var) -> Var {
        let dtype = logits.dtype();
        total(entropy_term(log_probs(logits)), dtype)
    }

    pub fn kl(p: Var, q: Var) -> Result<Var> {
        broadcast_dims("kl", &p, &q)?;
        if p.dims().last() != q.dims().last() {
            return Err(Error::mismatch("kl", p.dims(), q.dims()));
        }
        let dtype = p.dtype();
        let [log_p, log_q] = share_tape("kl", [p, q]).map(log_probs);
        Ok(total(kl_term(log_p, log_q), dtype))
    }
}

pub mod bernoulli {
    use super::*;

    /// Of 0 and of 1.
    fn log_probs(logits: Var) -> [Var; 2] {
        let logits = logits.widen();
        [(-logits.clone()).log_sigmoid(), logits.log_sigmoid()]
    }

    /// It is drawn in `f64`, so that a tiny probability is not rounded up.
    pub fn sample(logits: &Var, generator: &Generator) -> Result<Var> {
        refuse_any(logits.is_nan(), "Bernoulli: a logit is NaN")?;
        let probability = logits.detach().cast(DType::F64).sigmoid();
        let uniform = noise(logits, DType::F64, UNIT, generator)?;
        Ok(uniform.binary(Binary::Less, probability).cast(logits.dtype()))
    }

    /// The binary Concrete distribution, whose noise is logistic.
    pub fn rsample(logits: Var, temperature: f64, generator: &Generator) -> Result<Var> {
        relaxed(logits, temperature, generator, |u| u.clone().ln() - (-u).ln_1p(), Var::sigmoid)
    }

    pub fn log_prob(logits: Var, value: Var) -> Result<Var> {
        broadcast_dims("log_prob", &logits, &value)?;
        let dtype = logits.dtype();
        let [logits, value] = share_tape("log_prob", [logits, value]);
        let ([no, yes], value) = (log_probs(logits), value.widen());
        Ok((weighted(-value.clone() + 1.0, no) + weighted(value, yes)).cast(dtype))
    }

    pub fn entropy(logits: Var) -> Var {
        let dtype = logits.dtype();
        let [no, yes] = log_probs(logits).map(entropy_term);
        (no + yes).cast(dtype)
    }

    pub fn kl(p: Var, q: Var) -> Result<Var> {
        broadcast_dims("kl", &p, &q)?;
        let dtype = p.dtype();
        let [[p_no, p_yes], [q_no, q_yes]] = share_tape("kl", [p, q]).map(log_probs);
        Ok((kl_term(p_no, q_no) + kl_term(p_yes, q_yes)).cast(dtype))
    }
}
