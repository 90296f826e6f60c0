//! Scaled dot-product attention.

use super::dropout::check_rate;
use crate::array::Array;
use crate::autodiff::{Record, Save, Var, share_tape};
use crate::element::{DType, Distribution, Generator};
use crate::error::{Error, OrPanic, Result};
use crate::kernel::{Binary, Op, Reduction, WeightDropout, lend};
use crate::ops::checks::same_device;
use crate::shape::{Axes, Dims};

/// All that attention takes beside the queries, the keys and the values.
#[derive(Default)]
pub struct Settings {
    /// Which keys each query may see: `bool`s that broadcast to `[batch, heads, queries, keys]`.
    pub allowed: Option<Array>,
    /// Query `i` sees only the keys up to `i + keys - queries`.
    pub causal: bool,
    /// Floats that broadcast to `[batch, heads, queries, keys]`, and are added to the scores.
    pub bias: Option<Var>,
    /// Takes the place of `1 / √depth`.
    pub scale: Option<f64>,
    /// The rate at which weights are dropped, and what to draw from.
    pub dropout: Option<(f64, Generator)>,
}

impl Settings {
    /// `[batch, heads, queries, keys]`, if all the operands fit each other. The keys follow `past`
    /// others.
    pub fn check(&self, [query, key, value]: &[Var; 3], past: usize) -> Result<Dims> {
        same_device("attention", query, key)?;
        same_device("attention", query, value)?;
        let (q, k, v) = (query.dims(), key.dims(), value.dims());
        if q.len() != 4 || k.len() != 4 || q[0] != k[0] || q[3] != k[3] {
            return Err(Error::mismatch("attention's queries and keys", q, k));
        }
        if v.len() != 4 || k[..3] != v[..3] {
            return Err(Error::mismatch("attention's keys and values", k, v));
        }
        check_sharing(q[1], k[1])?;
        let scores = Dims::checked(&q.with(3, past + k[2]))?;
        let allowed = self.allowed.clone().map(Var::from);
        for (pair, other) in
            [("attention's scores and mask", &allowed), ("attention's scores and bias", &self.bias)]
        {
            let Some(other) = other else { continue };
            same_device("attention", query, other)?;
            if scores.broadcast(other.dims()) != Some(scores) {
                return Err(Error::mismatch(pair, &scores, other.dims()));
            }
        }
        if let Some(scale) = self.scale.filter(|scale| !scale.is_finite()) {
            return Err(Error::Argument(format!("attention: the scale {scale} is not finite")));
        }
        self.dropout.iter().try_for_each(|&(rate, _)| check_rate(rate))?;
        Ok(scores)
    }
}

pub fn check_sharing(heads: usize, groups: usize) -> Result<()> {
    match heads.is_multiple_of(groups) {
        true => Ok(()),
        false => Err(Error::Shape(format!(
            "attention: {heads} query heads cannot share {groups} key heads evenly"
        ))),
    }
}

/// `dropout(softmax(scale · query keyᵀ + bias)) value`, with the shapes of `kernel::Attention`.
/// Strided views go to the kernel as they are. Dropout takes one draw, unless its rate is 0.
pub fn attention(inputs: [Var; 3], settings: Settings) -> Result<Var> {
    let scores = settings.check(&inputs, 0)?;
    let Settings { allowed, causal, bias, scale, dropout } = settings;
    let scale = scale.unwrap_or_else(|| (inputs[0].dims()[3].max(1) as f64).sqrt().recip());
    let (rate, seeds) = match dropout {
        Some((rate, from)) if rate > 0.0 => (rate, Some(draw_seeds(&inputs[0], scores, &from)?)),
        _ => (0.0, None),
    };
    let constants = Constants { scores, allowed, causal, scale, rate, seeds };
    let inputs: Vec<Var> = inputs.into_iter().chain(bias).collect();

    let operands = constants.operands(inputs.iter().map(Var::array));
    let op = Op::Attention { causal, scale, dropout: rate };
    let Some([output, statistics]) = op.fused(lend(&operands)) else {
        return Ok(constants.composed(inputs));
    };
    Ok(Record::of_all("attention", &inputs, Save::InputsAndOutput).finish(output, move |cx, dy| {
        let kernel = || {
            let y = cx.output().into_array();
            let operands = constants.operands((0..cx.inputs()).map(|n| cx.array(n)));
            let op =
                Op::AttentionGradient { causal, scale, dropout: rate, bias_gradient: cx.wants(3) };
            op.call(&mut lend([dy.array(), &y, &statistics].into_iter().chain(&operands)))
                .or_panic()
        };
        let Some(gradients) = (!cx.is_recording()).then(kernel).flatten() else {
            return cx.through(dy, |inputs| constants.composed(inputs.to_vec()));
        };
        let shaped =
            |(n, gradient): (usize, Array)| Some(gradient.reshape(*cx.array(n).dims()).into());
        gradients.into_vec().into_iter().enumerate().map(shaped).collect()
    }))
}

/// The seeds of a [`WeightDropout`].
fn draw_seeds(query: &Var, scores: Dims, generator: &Generator) -> Result<Array> {
    let dims = Dims::checked(&[scores[0], scores[1], scores[2].saturating_add(scores[3])])?;
    let low = f64::from(i32::MIN);
    let any = Distribution::Uniform { low, high: -low };
    Array::random(query.array().place(), dims, DType::I32, any, generator)
}

/// What one call has that gets no gradient.
struct Constants {
    scores: Dims,
    allowed: Option<Array>,
    causal: bool,
    scale: f64,
    rate: f64,
    seeds: Option<Array>,
}

impl Constants {
    /// The kernel's operands, from the query, the key, the value and any bias.
    fn operands<'a>(&self, mut inputs: impl Iterator<Item = &'a Array>) -> Vec<Array> {
        let mut operands: Vec<Array> = inputs.by_ref().take(3).cloned().collect();
        operands.extend(self.allowed.clone().map(|mask| mask.broadcast(self.scores)));
        operands.extend(inputs.next().map(|bias| {
            let dims = (bias.rank()..4).fold(*bias.dims(), |dims, _| dims.inserted(0, 1));
            bias.clone().broadcast(dims)
        }));
        operands.extend(self.seeds.clone());
        operands
    }

    /// The definition, from the query, the key, the value and any bias.
    fn composed(&self, inputs: Vec<Var>) -> Var {
        let dtype = inputs[0].dtype();
        let mut inputs = share_tape("attention", inputs).into_iter();
        let [query, key, value] = [(); 3].map(|()| inputs.next().expect("there are three").widen());
        let bias = inputs.next().map(|bias| bias.cast(query.dtype()));

        let mut scores = grouped_matmul(query * self.scale, key.transposed());
        let mask = self.visible(&scores, bias.as_ref());
        if let Some(bias) = bias {
            scores = scores + bias;
        }
        let mut weights = match mask {
            Some(mask) => masked_softmax(scores, mask),
            None => scores.softmax(3, false),
        };
        if let Some(seeds) = &self.seeds {
            weights = drop_out(weights, WeightDropout { rate: self.rate, seeds });
        }
        grouped_matmul(weights, value).cast(dtype)
    }

    /// All the conditions for seeing a key as one mask, or `None` if there is nothing to hide.
    fn visible(&self, scores: &Var, bias: Option<&Var>) -> Option<Var> {
        if scores.dims().count() == 0 {
            return None;
        }
        let (queries, keys) = (scores.dims()[2], scores.dims()[3]);
        let earlier = (self.causal && queries > 1).then(|| {
            let ahead = keys as i64 - queries as i64;
            let last_seen = scores.arange(queries).with_scalar(Binary::Add, ahead.into());
            scores.arange(keys).binary(Binary::LessOrEqual, last_seen.unsqueeze(1))
        });
        let finite =
            bias.map(|bias| bias.clone().with_scalar(Binary::NotEqual, f64::NEG_INFINITY.into()));
        let masks = [earlier, self.allowed.clone().map(Var::from), finite];
        masks.into_iter().flatten().reduce(|a, b| a.binary(Binary::Minimum, b))
    }
}

/// `[batch, heads, rows, _] × [batch, groups, _, columns]`. The heads of a group are stacked as
/// more rows, so no key or value is repeated.
fn grouped_matmul(a: Var, b: Var) -> Var {
    let (dims, groups, columns) = (*a.dims(), b.dims()[1], b.dims()[3]);
    let stacked = dims.with(1, groups).with(2, dims[1] / groups.max(1) * dims[2]);
    a.reshape(stacked).matmul(b).reshape(dims.with(3, columns))
}

/// The softmax over the keys at which `mask` is true, or zeros for a query that has none.
fn masked_softmax(scores: Var, mask: Var) -> Var {
    let sees = match mask.rank() {
        0 => mask.clone(),
        rank => mask.clone().extreme(Reduction::Max, Axes::one(rank - 1)),
    };
    // A row of −∞ alone would give NaN, so a query that sees nothing scores zeros.
    let hidden = sees.clone().fill_where(scores.scalar_like(0), f64::NEG_INFINITY);
    let sees = sees.cast(scores.dtype());
    mask.select(scores, hidden).softmax(3, false) * sees
}

fn drop_out(weights: Var, dropout: WeightDropout<'_>) -> Var {
    let (queries, keys) = (weights.dims()[2], weights.dims()[3]);
    let seeds = Var::from(dropout.seeds.clone());
    let of_queries = seeds.clone().slice(2, 0, queries, 1).unsqueeze(3);
    let of_keys = seeds.slice(2, queries, keys, 1).unsqueeze(2);
    let dropped = (of_queries * of_keys).with_scalar(Binary::Less, dropout.threshold().into());
    let factors = dropped.fill_where(weights.scalar_like(dropout.factor()), 0);
    weights * factors
}
