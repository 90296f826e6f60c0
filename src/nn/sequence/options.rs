//! What changes from one call of attention to the next.

use super::KeyValueCache;
use crate::array::Array;
use crate::autodiff::Var;
use crate::element::{Float, Generator};
use crate::error::Error;
use crate::kernel::Binary;
use crate::nn::Dropout;
use crate::ops::checks::same_device;
use crate::ops::layers::attention::{Settings, attention};
use crate::shape::{Axis, Dims, Shape};
use crate::tensor::{Device, Tape, Tensor};
use std::fmt;

/// The masks, the bias and the cache for one call of a [`MultiHead`](super::MultiHead) layer, a
/// transformer block or [`attention_with`](super::attention_with). The default has none. A key is
/// seen only if every mask allows it.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let layer: MultiHeadAttention<8, 2> = dev.build();
/// let x: Tensor<Rank3<1, 3, 8>> = dev.sample_normal();
/// let padding = dev.tensor([[false, false, true]]);
/// let y = layer.forward((x, AttentionOptions::default().padding(&padding)));
/// ```
#[derive(Debug, Default)]
#[must_use]
pub struct AttentionOptions<'a> {
    padding: Option<Array>,
    allowed: Option<Array>,
    causal: bool,
    bias: Option<ScoreBias>,
    scale: Option<f64>,
    /// `Some(None)` for a dropout layer that is not training.
    dropout: Option<Option<(f64, Generator)>>,
    cache: Option<&'a mut KeyValueCache>,
}

impl<'a> AttentionOptions<'a> {
    /// Hides the keys at which `[batch, keys]` `padding` is true. The keys include cached ones.
    pub fn padding<B: Axis, M: Axis, D: Device>(self, padding: &Tensor<(B, M), bool, D>) -> Self {
        Self { padding: Some(padding.var.array().clone()), ..self }
    }

    /// Lets a query see a key only where `[queries, keys]` `allowed` is true.
    pub fn allowed<L: Axis, M: Axis, D: Device>(self, allowed: &Tensor<(L, M), bool, D>) -> Self {
        Self { allowed: Some(allowed.var.array().clone()), ..self }
    }

    /// Hides later keys, as [`causal_attention`](super::causal_attention) does.
    pub fn causal(self) -> Self {
        Self { causal: true, ..self }
    }

    /// Adds `bias` to the scaled scores, before the softmax. Where it is −∞ it hides the key.
    ///
    /// It broadcasts to `[batch, heads, queries, keys]`, where the keys include cached ones, and may
    /// have any float type. It gets a gradient if it is a parameter or is traced; the input must
    /// then be traced too.
    pub fn bias<S: Shape, E: Float, D: Device, T: Tape>(self, bias: &Tensor<S, E, D, T>) -> Self {
        Self { bias: Some(ScoreBias { values: bias.var.clone(), stretches: S::STRETCHES }), ..self }
    }

    /// Multiplies the scores by `scale`, and not by `1 / √depth`.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Applies `dropout` to the attention weights, if it is training now. In a layer, it takes the
    /// place of the layer's own.
    pub fn dropout<const PERCENT: usize>(self, dropout: &Dropout<PERCENT>) -> Self {
        Self { dropout: Some(dropout.active()), ..self }
    }

    /// Self-attention appends this call's keys and values to `cache`, and attends to all that it
    /// holds. Cross-attention fills an empty cache from the memory, and after that reuses it.
    pub fn cache(self, cache: &'a mut KeyValueCache) -> Self {
        Self { cache: Some(cache), ..self }
    }

    /// These options, together with a layer's own settings.
    pub(super) fn in_layer(self, causal: bool, dropout: Option<(f64, Generator)>) -> Self {
        Self { causal: self.causal || causal, dropout: self.dropout.or(Some(dropout)), ..self }
    }

    /// How many keys the cache holds.
    pub(super) fn cached(&self) -> usize {
        self.cache.as_ref().map_or(0, |cache| cache.len())
    }

    /// Attention on `[batch, heads, length, depth]` inputs. An error leaves the cache as it was.
    pub(super) fn attend(self, inputs: [Var; 3]) -> Result<Var, Error> {
        let past = self.cached();
        let scores = inputs[0].dims().with(3, past + inputs[1].dims()[2]);
        let traced = inputs.iter().any(Var::is_traced);
        let settings = Settings {
            allowed: self.mask(&inputs[0], scores[3])?,
            causal: self.causal,
            bias: self.bias.map(|bias| bias.checked(scores, traced)).transpose()?,
            scale: self.scale,
            dropout: self.dropout.flatten(),
        };
        let Some(cache) = self.cache else { return attention(inputs, settings) };
        settings.check(&inputs, past)?;
        let [query, key, value] = inputs;
        let [keys, values] = cache.extend([key, value])?;
        attention([query, keys, values], settings)
    }

    /// Both masks as one that broadcasts to `[batch, heads, queries, keys]`.
    fn mask(&self, query: &Var, keys: usize) -> Result<Option<Array>, Error> {
        let batch = query.dims()[0];
        let queries = query.dims()[2];
        for (name, mask, rows) in
            [("padding", &self.padding, batch), ("allowed", &self.allowed, queries)]
        {
            let Some(mask) = mask else { continue };
            same_device("attention", query, &mask.clone().into())?;
            if mask.dims()[..] != [rows, keys] {
                let given = mask.dims();
                let message =
                    format!("attention: `{name}` must be [{rows}, {keys}], not {given:?}");
                return Err(Error::Shape(message));
            }
        }
        let real = self.padding.clone().map(|padding| {
            padding.binary(Binary::Equal, false).reshape(Dims::new(&[batch, 1, 1, keys]))
        });
        Ok(real.into_iter().chain(self.allowed.clone()).reduce(|a, b| a.binary(Binary::Minimum, b)))
    }
}

/// A bias without its type.
struct ScoreBias {
    values: Var,
    /// Only the type says which axes stretch, so a run-time size of 1 does not.
    stretches: &'static [bool],
}

impl ScoreBias {
    /// The values, if they fit the `scores` of inputs that are `traced` or not.
    fn checked(self, scores: Dims, traced: bool) -> Result<Var, Error> {
        let dims = self.values.dims();
        let mut axes = dims.iter().zip(self.stretches).rev().zip(scores.iter().rev());
        if !axes.all(|((size, &stretches), full)| stretches || size == full) {
            return Err(Error::Shape(format!(
                "attention: a bias of {dims:?} does not fit scores of {scores:?}. Only an axis of \
                 the type `One` stretches"
            )));
        }
        if self.values.is_traced() && !traced {
            let message = "attention: the bias is traced and the input is not, so the bias would \
                           get no gradient. `trace` the input too; or `detach` the bias if that \
                           is meant";
            return Err(Error::Argument(message.into()));
        }
        let mut values = self.values.traced_if(traced, "attention", "the bias");
        values.publish()?;
        Ok(values)
    }
}

impl fmt::Debug for ScoreBias {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.values.array().fmt(f)
    }
}
