//! Scaled dot-product attention on tensors whose heads are already split.

use super::AttentionOptions;
use crate::autodiff::Var;
use crate::element::Float;
use crate::error::{Error, OrPanic};
use crate::ops::layers::attention::{self as op, Settings};
use crate::shape::{Axis, Dims, Shape, assertions};
use crate::tensor::{Device, Merge, Merged, Tape, Tensor, check_dims};
use crate::value::{Value, ValueKind, as_floats, require};
use std::cell::Cell;

/// Gives each function the queries, keys and values before its own parameters, which are a mask or
/// nothing. Its body says which keys are visible.
macro_rules! attentions {
    ($($(#[$doc:meta])* fn $name:ident($($mask:ident: $S:ident)?) = $visible:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name<B: Axis, H: Axis, L: Axis, K: Axis, G: Axis, M: Axis, J: Axis, E: Float, D: Device, T, U: Tape $(, $S: Shape)?>(
            query: Tensor<(B, H, L, K), E, D, T>,
            key: Tensor<(B, G, M, J), E, D, U>,
            value: Tensor<(B, G, M, J), E, D, U>,
            $($mask: &Tensor<$S, bool, D>,)?
        ) -> Tensor<(B, H, L, K), E, D, Merged<T, U>>
        where
            T: Tape + Merge<U>,
        {
            $(check_mask::<(B, H, L, M), $S>(query.var.dims().with(3, key.dims()[2]), $mask.dims());)?
            attend(query, [key, value], |inputs| op::attention(inputs, $visible))
        }
    )*};
}

attentions! {
    /// Mixes the values for each query by `softmax(query · keyᵀ / √depth)`.
    ///
    /// | argument | shape |
    /// | --- | --- |
    /// | `query`, and the result | `[batch, heads, queries, depth]` |
    /// | `key`, `value` | `[batch, groups, keys, depth]` |
    ///
    /// `groups` divides `heads`, and each run of `heads / groups` heads shares its keys and values.
    /// With no keys, the result is zeros. On the CPU, memory is linear in the lengths, except in `f64`
    /// and for higher derivatives.
    ///
    /// ```
    /// # use shapegrad::prelude::*;
    /// let dev = Cpu::default();
    /// let query: Tensor<Rank4<1, 4, 2, 8>> = dev.sample_normal();
    /// let key: Tensor<Rank4<1, 2, 5, 8>> = dev.sample_normal();
    /// let mixed: Tensor<Rank4<1, 4, 2, 8>> = attention(query, key.clone(), key);
    /// ```
    ///
    /// # Panics
    /// If run-time sizes do not fit. `cargo build` compares the static depths and head counts.
    fn attention() = Settings::default();

    /// [`attention`] in which no query sees a later key.
    ///
    /// The last query lines up with the last key, so query `i` sees the keys up to
    /// `i + keys - queries`. That is what new tokens need beside a
    /// [`KeyValueCache`](super::KeyValueCache).
    fn causal_attention() = Settings { causal: true, ..Settings::default() };

    /// [`attention`] in which a query sees a key only where `allowed` is true.
    ///
    /// `allowed` broadcasts to `[batch, heads, queries, keys]`. A query that sees nothing gives zeros.
    fn masked_attention(allowed: S) =
        Settings { allowed: Some(allowed.var.array().clone()), ..Settings::default() };
}

/// [`attention`] with a bias, a scale, dropout, masks or a cache: all that [`AttentionOptions`]
/// offers. On the CPU, memory stays linear in the lengths, beside the bias and its gradient.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let x: Tensor<Rank4<8, 2, 5, 16>> = dev.sample_normal();
/// let bias = dev.zeros::<Rank3<2, 5, 5>, f32>().trainable();
/// let options = AttentionOptions::default().causal().bias(&bias).scale(1.0);
/// let mixed = attention_with(x.trace(), x.trace(), x.trace(), options);
/// let gradient: Tensor<Rank3<2, 5, 5>> = mixed.square().sum().backward().get(&bias);
/// ```
///
/// # Panics
/// If run-time sizes do not fit, or an option is out of range.
#[track_caller]
pub fn attention_with<B, H, L, K, G, M, J, E: Float, D: Device, T, U: Tape>(
    query: Tensor<(B, H, L, K), E, D, T>,
    key: Tensor<(B, G, M, J), E, D, U>,
    value: Tensor<(B, G, M, J), E, D, U>,
    options: AttentionOptions<'_>,
) -> Tensor<(B, H, L, K), E, D, Merged<T, U>>
where
    B: Axis,
    H: Axis,
    L: Axis,
    K: Axis,
    G: Axis,
    M: Axis,
    J: Axis,
    T: Tape + Merge<U>,
{
    attend(query, [key, value], |inputs| options.attend(inputs))
}

/// Only the types say which axes stretch, so a run-time size of 1 does not.
#[track_caller]
fn check_mask<Scores: Shape, S: Shape>(scores: Dims, mask: &[usize]) {
    check_dims::<Scores, S>("attention's scores and mask", &scores, mask).or_panic();
}

#[track_caller]
fn attend<Q: Shape, K: Shape, E: Float, D: Device, T: Tape, U: Tape, V: Tape>(
    query: Tensor<Q, E, D, T>,
    [key, value]: [Tensor<K, E, D, U>; 2],
    run: impl FnOnce([Var; 3]) -> Result<Var, Error>,
) -> Tensor<Q, E, D, V> {
    const {
        assertions::equal(
            "queries of depth # cannot meet keys of depth #",
            Q::SIZES[3],
            K::SIZES[3],
        );
        if let Some(groups) = K::SIZES[1] {
            let message = "# query heads cannot share # key heads evenly";
            assertions::divisible(message, Q::SIZES[1], groups);
        }
    }
    query.apply(|query| run([query, key.var, value.var]))
}

/// Attention, with this value as the queries. All three operands have rank 4, and the result is floats.
impl Value {
    /// [`attention`].
    #[track_caller]
    pub fn attention(self, key: impl Into<Value>, value: impl Into<Value>) -> Value {
        Self::combine("attention", [self, key.into(), value.into()], |inputs| {
            op::attention(as_floats("attention", inputs)?, Settings::default())
        })
    }

    /// [`causal_attention`].
    #[track_caller]
    pub fn causal_attention(self, key: impl Into<Value>, value: impl Into<Value>) -> Value {
        Self::combine("attention", [self, key.into(), value.into()], |inputs| {
            let settings = Settings { causal: true, ..Settings::default() };
            op::attention(as_floats("attention", inputs)?, settings)
        })
    }

    /// [`masked_attention`].
    #[track_caller]
    pub fn masked_attention(
        self,
        key: impl Into<Value>,
        value: impl Into<Value>,
        allowed: impl Into<Value>,
    ) -> Value {
        let operands = [self, key.into(), value.into(), allowed.into()];
        Self::combine("attention", operands, |[query, key, value, allowed]| {
            require("attention", "mask", ValueKind::Bool, &allowed.var)?;
            let settings =
                Settings { allowed: Some(allowed.var.into_array()), ..Settings::default() };
            op::attention(as_floats("attention", [query, key, value])?, settings)
        })
    }

    /// [`attention_with`]. The options serve one call, so a list of several tensors is an error.
    #[track_caller]
    pub fn attention_with(
        self,
        key: impl Into<Value>,
        value: impl Into<Value>,
        options: AttentionOptions<'_>,
    ) -> Value {
        let options = Cell::new(Some(options));
        Self::combine("attention", [self, key.into(), value.into()], |inputs| {
            let inputs = as_floats("attention", inputs)?;
            Settings::default().check(&inputs, 0)?;
            let spent = || Error::Type("attention_with needs tensors, not lists".into());
            options.take().ok_or_else(spent)?.attend(inputs)
        })
    }
}
