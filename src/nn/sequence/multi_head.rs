//! Attention with its projections.

use super::{AttentionOptions, Steps};
use crate::autodiff::Var;
use crate::element::{Distribution, Float};
use crate::error::{Error, OrPanic};
use crate::module::{Build, Mode, Module};
use crate::nn::{Bias, Dense, Dropout, NoBias, linear::fan_in_uniform};
use crate::ops::layers::attention::check_sharing;
use crate::ops::matmul::linear;
use crate::shape::{Axis, Const, Dim, Dims, Feeds, StaticAxis, assertions};
use crate::tensor::{Cpu, Device, Merge, Merged, Tape, Tensor};
use shapegrad_derive::{Convert, Params};

/// Attention of width `C` with `H` heads that share `G` heads of keys and values, for any axis
/// types. `H` divides `C`, and `G` divides `H`.
///
/// | input | the keys and values come from |
/// | --- | --- |
/// | `x`, or `(x, options)` | `x` |
/// | `(x, memory)`, or `(x, memory, options)` | `memory` |
///
/// `x` and the output are `[batch, length, C]`, `memory` is `[batch, keys, C]`, and `options` is an
/// [`AttentionOptions`]. A query that sees no key gets zeros.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let mut layer: MultiHeadAttention<16, 4> = dev.build();
/// layer.causal = true;
/// let mut cache = KeyValueCache::default();
/// let prompt: Tensor<Rank3<1, 5, 16>> = dev.sample_normal();
/// let token: Tensor<Rank3<1, 1, 16>> = dev.sample_normal();
/// let _ = layer.forward((prompt, AttentionOptions::default().cache(&mut cache)));
/// let _ = layer.forward((token, AttentionOptions::default().cache(&mut cache)));
/// assert_eq!(cache.len(), 6);
/// ```
#[derive(Clone, Debug, Params, Convert)]
#[non_exhaustive]
pub struct MultiHead<
    C: Dim,
    H: Dim,
    G: Dim = H,
    E: Float = f32,
    D: Device = Cpu,
    P = Tensor<(usize,), E, D>,
    O = Tensor<(C,), E, D>,
> {
    /// `C` rows for the queries, then `C * G / H` for the keys, and as many for the values.
    #[shapegrad(__by_rows)]
    pub in_proj_weight: Tensor<(usize, C), E, D>,
    /// One for each of those rows, or [`NoBias`].
    pub in_proj_bias: P,
    /// Projects the joined heads.
    pub out_proj: Dense<C, C, E, D, O>,
    /// Acts on the attention weights. Its rate is 0 at first.
    pub dropout: Dropout<0>,
    /// Whether later keys are hidden, as in [`causal_attention`](super::causal_attention). It is
    /// false at first.
    #[shapegrad(skip)]
    pub causal: bool,
    #[shapegrad(skip)]
    heads: (H, G),
    mode: Mode,
}

/// A [`MultiHead`] layer of width `C` in which each head has its own keys and values.
pub type MultiHeadAttention<const C: usize, const HEADS: usize, E = f32, D = Cpu> =
    MultiHead<Const<C>, Const<HEADS>, Const<HEADS>, E, D>;

/// A [`MultiHeadAttention`] without biases.
pub type MultiHeadAttentionNoBias<const C: usize, const HEADS: usize, E = f32, D = Cpu> =
    MultiHead<Const<C>, Const<HEADS>, Const<HEADS>, E, D, NoBias, NoBias>;

/// A [`MultiHead`] layer whose heads share `GROUPS` heads of keys and values.
pub type GroupedQueryAttention<
    const C: usize,
    const HEADS: usize,
    const GROUPS: usize,
    E = f32,
    D = Cpu,
> = MultiHead<Const<C>, Const<HEADS>, Const<GROUPS>, E, D>;

impl<C: Dim, H: Dim, G: Dim, E: Float, D: Device, P: Bias<usize, E, D>, O: Bias<C, E, D>>
    MultiHead<C, H, G, E, D, P, O>
{
    /// A layer of these sizes, which may be run-time ones. The packed weight is Xavier-uniform,
    /// and the biases are zeros.
    pub fn new(device: &D, (width, heads, groups): (C, H, G)) -> Result<Self, Error> {
        const {
            if let Some(heads) = H::SIZE {
                assertions::divisible("cannot split a width of # into # heads", C::SIZE, heads);
            }
            if let Some(groups) = G::SIZE {
                assertions::divisible(
                    "# query heads cannot share # key heads evenly",
                    H::SIZE,
                    groups,
                );
            }
        }
        let rows = packed_rows(width.size(), heads.size(), groups.size())?;
        let high = (6.0 / (rows as f64 + width.size() as f64).max(1.0)).sqrt();
        let xavier = Distribution::Uniform { low: -high, high };
        Ok(Self {
            in_proj_weight: device.sample_shaped((rows, width), xavier)?.trainable(),
            in_proj_bias: P::create(|| Ok(device.zeros_shaped((rows,))?.trainable()))?,
            out_proj: Dense {
                weight: fan_in_uniform(device, (width, width), width.size())?,
                bias: O::create(|| Ok(device.zeros_shaped((width,))?.trainable()))?,
            },
            dropout: Dropout::build(device),
            causal: false,
            heads: (heads, groups),
            mode: Mode::default(),
        })
    }

    /// `x` and `memory` have rank 3.
    pub(super) fn run(
        &self,
        x: Var,
        memory: Option<Var>,
        options: AttentionOptions<'_>,
    ) -> Result<Var, Error> {
        let pass = ErasedAttention {
            weight: &self.in_proj_weight.var,
            bias: self.in_proj_bias.var(),
            heads: self.heads.0.size(),
            groups: self.heads.1.size(),
        };
        let dropout = self.mode.is_training().then(|| self.dropout.active()).flatten();
        let options = options.in_layer(self.causal, dropout);
        linear(pass.run(x, memory, options)?, &self.out_proj.weight.var, self.out_proj.bias.var())
    }
}

fn packed_rows(width: usize, heads: usize, groups: usize) -> Result<usize, Error> {
    if heads == 0 || !width.is_multiple_of(heads) {
        return Err(Error::Shape(format!("cannot split a width of {width} into {heads} heads")));
    }
    check_sharing(heads, groups)?;
    Ok((width / heads * groups).saturating_mul(2).saturating_add(width))
}

/// The layer up to its output projection, without its types, so that it is compiled once.
struct ErasedAttention<'a> {
    weight: &'a Var,
    bias: Option<&'a Var>,
    heads: usize,
    groups: usize,
}

impl ErasedAttention<'_> {
    fn run(
        &self,
        x: Var,
        memory: Option<Var>,
        options: AttentionOptions<'_>,
    ) -> Result<Var, Error> {
        let dims = *x.dims();
        let memory = memory.map(|memory| uncached(memory, &dims, options.cached())).transpose()?;
        let mixed = options.attend(self.project(x, memory)?)?;
        Ok(mixed.transpose(1, 2).reshape(dims))
    }

    /// The queries, keys and values, as `[batch, heads, length, depth]` views.
    fn project(&self, x: Var, memory: Option<Var>) -> Result<[Var; 3], Error> {
        let width = self.weight.dims()[1];
        let depth = width / self.heads;
        let rows = packed_rows(width, self.heads, self.groups)?;
        let packed = self.bias.map_or(rows, |bias| bias.dims()[0]);
        if let Some(given) = [self.weight.dims()[0], packed].into_iter().find(|&n| n != rows) {
            let message =
                format!("attention: the packed projection needs {rows} rows, not {given}");
            return Err(Error::Shape(message));
        }
        let shared = depth * self.groups;
        let parts = match memory {
            None => linear(x, self.weight, self.bias)?.split(2, &[width, shared, shared]),
            Some(memory) => {
                let traced = x.is_traced() || memory.is_traced();
                let split = |x: &Var| {
                    x.clone()
                        .traced_if(traced, "attention", "a projection's weight or bias")
                        .split(0, &[width, 2 * shared])
                };
                let weights = split(self.weight);
                let biases = self.bias.map(split);
                let project = |x, n: usize| linear(x, &weights[n], biases.as_ref().map(|b| &b[n]));
                [vec![project(x, 0)?], project(memory, 1)?.split(2, &[shared, shared])].concat()
            }
        };
        Ok([(0, self.heads), (1, self.groups), (2, self.groups)].map(|(n, heads)| {
            let dims = Dims::new(&[parts[n].dims()[0], parts[n].dims()[1], heads, depth]);
            parts[n].clone().reshape(dims).transpose(1, 2)
        }))
    }
}

/// The part of `memory` that is still to be projected: all of it, or none.
fn uncached(memory: Var, input: &Dims, cached: usize) -> Result<Var, Error> {
    if memory.dims().with(1, input[1]) != *input {
        return Err(Error::mismatch("attention's input and memory", input, memory.dims()));
    }
    match memory.dims()[1] {
        _ if cached == 0 => Ok(memory),
        keys if keys == cached => Ok(memory.slice(1, 0, 0, 1)),
        keys => Err(Error::Shape(format!(
            "attention: the cache holds a memory of {cached} positions, but this one has {keys}"
        ))),
    }
}

impl<C, H, G, E: Float, D: Device, P: Bias<usize, E, D>, O: Bias<C, E, D>> Build<D>
    for MultiHead<C, H, G, E, D, P, O>
where
    C: Dim + StaticAxis,
    H: Dim + StaticAxis,
    G: Dim + StaticAxis,
{
    fn build(device: &D) -> Self {
        Self::new(device, Default::default()).or_panic()
    }
}

/// One way to call the layer. `$generics` are those of the memory, and `$Tape` is the output's.
macro_rules! call {
    ([$($generics:tt)*] $input:tt: $Input:ty => $Tape:ty, $x:ident, $memory:expr, $options:expr) => {
        impl<C: Dim, H: Dim, G: Dim, E: Float, D: Device, P, O, B: Axis, L: Axis, X: Feeds<C>, $($generics)*>
            Module<$Input> for MultiHead<C, H, G, E, D, P, O>
        where
            P: Bias<usize, E, D>,
            O: Bias<C, E, D>,
        {
            type Output = Steps<B, L, X, E, D, $Tape>;

            fn try_forward(&self, $input: $Input) -> Result<Self::Output, Error> {
                const { assertions::feeds(X::SIZE, C::SIZE) };
                $x.try_apply(|x| self.run(x, $memory, $options))
            }
        }
    };
}
call!([T: Tape] x: Steps<B, L, X, E, D, T> => T, x, None, Default::default());
call!([T: Tape] (x, options): (Steps<B, L, X, E, D, T>, AttentionOptions<'_>) => T, x, None, options);
call!(
    [M: Axis, T: Tape + Merge<U>, U: Tape]
    (x, memory): (Steps<B, L, X, E, D, T>, Steps<B, M, X, E, D, U>)
    => Merged<T, U>, x, Some(memory.var), Default::default()
);
call!(
    [M: Axis, T: Tape + Merge<U>, U: Tape]
    (x, memory, options): (Steps<B, L, X, E, D, T>, Steps<B, M, X, E, D, U>, AttentionOptions<'_>)
    => Merged<T, U>, x, Some(memory.var), options
);
