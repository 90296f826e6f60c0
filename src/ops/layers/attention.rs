//! Scaled dot-product attention.

use crate::array::Array;
use crate::autodiff::{Record, Save, Var, share_tape};
use crate::error::{Error, Result};
use crate::kernel::{Binary, Op, Reduction, lend};
use crate::ops::checks::same_device;
use crate::shape::{Axes, Dims};

/// Which keys each query may see.
#[derive(Clone, Default)]
pub struct Visible {
    /// `bool`s that broadcast to `[batch, heads, queries, keys]`.
    pub allowed: Option<Array>,
    /// Query `i` sees only the keys up to `i + keys - queries`.
    pub causal: bool,
}

impl Visible {
    /// Both conditions as one array, or `None` if every key is visible.
    fn mask(&self, scores: &Var) -> Option<Var> {
        let (queries, keys) = (scores.dims()[2], scores.dims()[3]);
        let allowed = self.allowed.clone().map(Var::from);
        if !self.causal || queries == 1 {
            return allowed;
        }
        let ahead = keys as i64 - queries as i64;
        let last_seen = scores.arange(queries).with_scalar(Binary::Add, ahead.into()).unsqueeze(1);
        let earlier = scores.arange(keys).binary(Binary::LessOrEqual, last_seen);
        Some(match allowed {
            Some(allowed) => earlier.binary(Binary::Minimum, allowed),
            None => earlier,
        })
    }
}

/// `[batch, heads, queries, keys]`, if the operands fit each other.
fn score_dims([query, key, value]: &[Var; 3], visible: &Visible) -> Result<Dims> {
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
    let scores = Dims::checked(&q.with(3, k[2]))?;
    if let Some(allowed) = &visible.allowed {
        same_device("attention", query, &allowed.clone().into())?;
        if scores.broadcast(allowed.dims()) != Some(scores) {
            return Err(Error::mismatch("attention's scores and mask", &scores, allowed.dims()));
        }
    }
    Ok(scores)
}

pub fn check_sharing(heads: usize, groups: usize) -> Result<()> {
    match heads.is_multiple_of(groups) {
        true => Ok(()),
        false => Err(Error::Shape(format!(
            "attention: {heads} query heads cannot share {groups} key heads evenly"
        ))),
    }
}

fn scale(depth: usize) -> f64 {
    (depth.max(1) as f64).sqrt().recip()
}

/// `[batch, heads, rows, _] × [batch, groups, _, columns]`. The heads of a group are stacked as
/// more rows, so no key or value is repeated.
fn grouped_matmul(a: Var, b: Var) -> Var {
    let (dims, groups, columns) = (*a.dims(), b.dims()[1], b.dims()[3]);
    let stacked = dims.with(1, groups).with(2, dims[1] / groups.max(1) * dims[2]);
    a.reshape(stacked).matmul(b).reshape(dims.with(3, columns))
}

/// The definition. `alter` is given the `[batch, heads, queries, keys]` weights.
fn composed(
    inputs: [Var; 3],
    visible: &Visible,
    alter: impl FnOnce(Var) -> Result<Var>,
) -> Result<Var> {
    let (dtype, scale) = (inputs[0].dtype(), scale(inputs[0].dims()[3]));
    let [query, key, value] = share_tape("attention", inputs).map(Var::widen);
    let scores = grouped_matmul(query * scale, key.transposed());
    let mask = (scores.dims().count() > 0).then(|| visible.mask(&scores));
    let weights = match mask.flatten() {
        None => scores.softmax(3, false),
        Some(mask) => {
            // A row of −∞ alone would give NaN, so a query that sees nothing scores zeros.
            let keys = Axes::one(mask.rank().saturating_sub(1));
            let sees = if mask.rank() == 0 {
                mask.clone()
            } else {
                mask.clone().extreme(Reduction::Max, keys)
            };
            let hidden = sees.clone().fill_where(scores.scalar_like(0), f64::NEG_INFINITY);
            let sees = sees.cast(scores.dtype());
            mask.select(scores, hidden).softmax(3, false) * sees
        }
    };
    Ok(grouped_matmul(alter(weights)?, value).cast(dtype))
}

/// `softmax(query keyᵀ / √depth) value`, with the shapes of `kernel::Attention`. Strided views go to the
/// kernel as they are.
pub fn attention(inputs: [Var; 3], visible: Visible) -> Result<Var> {
    let scores = score_dims(&inputs, &visible)?;
    let allowed = visible.allowed.clone().map(|mask| mask.broadcast(scores));
    let (causal, scale) = (visible.causal, scale(inputs[0].dims()[3]));
    let operands = lend(inputs.iter().map(Var::array).chain(&allowed));
    let Some([output, statistics]) = Op::Attention { causal, scale }.fused(operands) else {
        return composed(inputs, &visible, Ok);
    };
    Ok(Record::of("attention", &inputs, Save::InputsAndOutput).finish(output, move |cx, dy| {
        let y = cx.output().into_array();
        let saved = [&y, &statistics, cx.array(0), cx.array(1), cx.array(2)];
        let op = Op::AttentionGradient { causal, scale };
        let kernel = |dy| op.gradients(dy, saved.into_iter().chain(&allowed));
        cx.fused_or(dy, kernel, |inputs| {
            composed([0, 1, 2].map(|n| inputs[n].clone()), &visible, Ok).expect("`Ok` cannot fail")
        })
    }))
}

/// The same with a change to the weights, such as dropout. It holds the whole score matrix.
pub fn attention_altered(
    inputs: [Var; 3],
    visible: Visible,
    alter: impl FnOnce(Var) -> Result<Var>,
) -> Result<Var> {
    score_dims(&inputs, &visible)?;
    composed(inputs, &visible, alter)
}
