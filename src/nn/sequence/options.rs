//! What changes from one call of an attention layer to the next.

use super::KeyValueCache;
use crate::array::Array;
use crate::autodiff::Var;
use crate::error::Error;
use crate::kernel::Binary;
use crate::ops::checks::same_device;
use crate::shape::{Axis, Dims};
use crate::tensor::{Device, Tensor};

/// The masks and the cache for one call of a [`MultiHead`](super::MultiHead) layer or a transformer
/// block. The default has none. A key is seen only if every mask allows it.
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
    pub(super) cache: Option<&'a mut KeyValueCache>,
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

    /// Self-attention appends this call's keys and values to `cache`, and attends to all that it
    /// holds. Cross-attention fills an empty cache from the memory, and after that reuses it.
    pub fn cache(self, cache: &'a mut KeyValueCache) -> Self {
        Self { cache: Some(cache), ..self }
    }

    /// Both masks as one that broadcasts to `[batch, heads, queries, keys]`, for the input `x`.
    pub(super) fn mask(&self, x: &Var, keys: usize) -> Result<Option<Array>, Error> {
        let batch = x.dims()[0];
        let queries = x.dims()[1];
        for (name, mask, rows) in
            [("padding", &self.padding, batch), ("allowed", &self.allowed, queries)]
        {
            let Some(mask) = mask else { continue };
            same_device("attention", x, &mask.clone().into())?;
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
