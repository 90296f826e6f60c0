//! The blocks of a transformer, with PyTorch's paths and defaults.

use super::{AttentionOptions, MultiHead, Steps};
use crate::autodiff::{Var, share_tape};
use crate::element::Float;
use crate::error::{Error, OrPanic};
use crate::module::{Build, Module};
use crate::nn::{Dense, Dropout, ReLU, RowNorm};
use crate::ops::layers::dropout::check_rate;
use crate::ops::matmul::linear;
use crate::shape::{Axis, Const, Dim, Feeds, StaticAxis, assertions};
use crate::tensor::{Cpu, Device, Merge, Merged, Tape, Tensor};
use shapegrad_derive::{Convert, Params};

/// What a block's activation is given: a row of `F` hidden features for each position.
type Hidden<F, E, D, T> = Tensor<(usize, F), E, D, T>;

/// The second half of a transformer block: from width `C` to `F`, through the activation `A`, and
/// back. Its paths add no segment to the block's.
#[derive(Clone, Debug, Params, Convert)]
#[non_exhaustive]
pub struct FeedForward<C: Dim, F: Dim, A = ReLU, E: Float = f32, D: Device = Cpu> {
    /// Widens.
    pub linear1: Dense<C, F, E, D>,
    /// Any layer that keeps the shape `[rows, F]`.
    pub activation: A,
    /// Follows the activation.
    pub dropout: Dropout<10>,
    /// Narrows.
    pub linear2: Dense<F, C, E, D>,
}

impl<C: Dim, F: Dim, A, E: Float, D: Device> FeedForward<C, F, A, E, D> {
    fn new(device: &D, width: C, hidden: F) -> Result<Self, Error>
    where
        A: Build<D>,
    {
        Ok(Self {
            linear1: Dense::new(device, (width, hidden))?,
            activation: A::build(device),
            dropout: Dropout::build(device),
            linear2: Dense::new(device, (hidden, width))?,
        })
    }

    /// `x` has the tape `T`.
    fn run<T: Tape>(&self, x: Var) -> Result<Var, Error>
    where
        A: Module<Hidden<F, E, D, T>, Output = Hidden<F, E, D, T>>,
    {
        let dims = *x.dims();
        let Self { linear1, linear2, .. } = self;
        let hidden = linear(x.into_rows(), &linear1.weight.var, Some(&linear1.bias.var));
        let hidden = Tensor::try_wrap(hidden, linear1.weight.device.clone())?;
        let hidden = self.dropout.run(self.activation.try_forward(hidden)?.var)?;
        Ok(linear(hidden, &linear2.weight.var, Some(&linear2.bias.var))?.reshape(dims))
    }
}

/// `x + branch(x)` with dropout on the branch, and `norm` before the branch or after the sum.
fn residual<C: Dim, E: Float, D: Device>(
    x: Var,
    (norm, norm_first): (&RowNorm<C, true, E, D>, bool),
    dropout: &Dropout<10>,
    branch: impl FnOnce(Var) -> Result<Var, Error>,
) -> Result<Var, Error> {
    let input = if norm_first { norm.run(x.clone())? } else { x.clone() };
    let sum = dropout.run(branch(input)?)? + x;
    if norm_first { Ok(sum) } else { norm.run(sum) }
}

/// A block's attention, which has the block's initial dropout.
fn attention<C: Dim, H: Dim, E: Float, D: Device>(
    device: &D,
    width: C,
    heads: H,
) -> Result<MultiHead<C, H, H, E, D>, Error> {
    let mut layer: MultiHead<C, H, H, E, D> = MultiHead::new(device, (width, heads, heads))?;
    layer.dropout.rate = Dropout::<10>::build(device).rate;
    Ok(layer)
}

/// A [`TransformerEncoderLayer`] for any axis types.
#[derive(Clone, Debug, Params, Convert)]
#[non_exhaustive]
pub struct EncoderBlock<C: Dim, H: Dim, F: Dim, A = ReLU, E: Float = f32, D: Device = Cpu> {
    /// Set its `causal` for the block of a GPT.
    pub self_attn: MultiHead<C, H, H, E, D>,
    /// The second branch.
    #[shapegrad(flatten)]
    pub feed_forward: FeedForward<C, F, A, E, D>,
    /// For the attention.
    pub norm1: RowNorm<C, true, E, D>,
    /// For the feed-forward branch.
    pub norm2: RowNorm<C, true, E, D>,
    /// Ends each branch.
    pub dropout: Dropout<10>,
    /// Whether each norm comes before its branch. At first it comes after the sum.
    #[shapegrad(skip)]
    pub norm_first: bool,
}

/// Self-attention and then a feed-forward branch of width `HIDDEN`, each with a residual and a
/// layer norm: `[batch, length, C]` to the same.
///
/// It takes `x`, or `(x, options)` with an [`AttentionOptions`]. As in PyTorch, it starts with
/// post-norm, no causal mask, and a dropout rate of 0.1.
///
/// ```
/// # use shapegrad::prelude::*;
/// let dev = Cpu::default();
/// let mut blocks: [TransformerEncoderLayer<16, 4, 64, Gelu>; 2] = dev.build();
/// for block in &mut blocks {
///     (block.norm_first, block.self_attn.causal) = (true, true);
///     block.set_dropout(0.0)?;
/// }
/// let y: Tensor<Rank3<2, 5, 16>> = blocks.forward(dev.sample_normal::<Rank3<2, 5, 16>, f32>());
/// # Ok::<(), Error>(())
/// ```
pub type TransformerEncoderLayer<
    const C: usize,
    const HEADS: usize,
    const HIDDEN: usize,
    A = ReLU,
    E = f32,
    D = Cpu,
> = EncoderBlock<Const<C>, Const<HEADS>, Const<HIDDEN>, A, E, D>;

impl<C: Dim, H: Dim, F: Dim, A, E: Float, D: Device> EncoderBlock<C, H, F, A, E, D> {
    /// A block of these sizes, which may be run-time ones.
    pub fn new(device: &D, (width, heads, hidden): (C, H, F)) -> Result<Self, Error>
    where
        A: Build<D>,
    {
        Ok(Self {
            self_attn: attention(device, width, heads)?,
            feed_forward: FeedForward::new(device, width, hidden)?,
            norm1: RowNorm::new(device, width)?,
            norm2: RowNorm::new(device, width)?,
            dropout: Dropout::build(device),
            norm_first: false,
        })
    }

    /// Sets every dropout rate of the block, from 0 to 1.
    pub fn set_dropout(&mut self, rate: f64) -> Result<(), Error> {
        check_rate(rate)?;
        [self.self_attn.dropout.rate, self.feed_forward.dropout.rate, self.dropout.rate] =
            [rate; 3];
        Ok(())
    }

    fn run<T: Tape>(&self, x: Var, options: AttentionOptions<'_>) -> Result<Var, Error>
    where
        A: Module<Hidden<F, E, D, T>, Output = Hidden<F, E, D, T>>,
    {
        let first = self.norm_first;
        let dropout = &self.dropout;
        let x =
            residual(x, (&self.norm1, first), dropout, |x| self.self_attn.run(x, None, options))?;
        residual(x, (&self.norm2, first), dropout, |x| self.feed_forward.run(x))
    }
}

/// A [`TransformerDecoderLayer`] for any axis types.
#[derive(Clone, Debug, Params, Convert)]
#[non_exhaustive]
pub struct DecoderBlock<C: Dim, H: Dim, F: Dim, A = ReLU, E: Float = f32, D: Device = Cpu> {
    /// Set its `causal` to hide later positions.
    pub self_attn: MultiHead<C, H, H, E, D>,
    /// Attends to the memory.
    pub multihead_attn: MultiHead<C, H, H, E, D>,
    /// The third branch.
    #[shapegrad(flatten)]
    pub feed_forward: FeedForward<C, F, A, E, D>,
    /// For the self-attention.
    pub norm1: RowNorm<C, true, E, D>,
    /// For the attention to the memory.
    pub norm2: RowNorm<C, true, E, D>,
    /// For the feed-forward branch.
    pub norm3: RowNorm<C, true, E, D>,
    /// Ends each branch.
    pub dropout: Dropout<10>,
    /// Whether each norm comes before its branch. At first it comes after the sum.
    #[shapegrad(skip)]
    pub norm_first: bool,
}

/// A [`TransformerEncoderLayer`] that also attends to a `[batch, keys, C]` memory.
///
/// It takes `(x, memory)`, or `(x, memory, self_options, memory_options)` with an
/// [`AttentionOptions`] for each attention. As in PyTorch, it sees later positions until it is told
/// not to: set `self_attn.causal` to predict the next token.
pub type TransformerDecoderLayer<
    const C: usize,
    const HEADS: usize,
    const HIDDEN: usize,
    A = ReLU,
    E = f32,
    D = Cpu,
> = DecoderBlock<Const<C>, Const<HEADS>, Const<HIDDEN>, A, E, D>;

impl<C: Dim, H: Dim, F: Dim, A, E: Float, D: Device> DecoderBlock<C, H, F, A, E, D> {
    /// A block of these sizes, which may be run-time ones.
    pub fn new(device: &D, (width, heads, hidden): (C, H, F)) -> Result<Self, Error>
    where
        A: Build<D>,
    {
        let EncoderBlock { self_attn, feed_forward, norm1, norm2, dropout, norm_first } =
            EncoderBlock::new(device, (width, heads, hidden))?;
        let multihead_attn = attention(device, width, heads)?;
        let norm3 = RowNorm::new(device, width)?;
        Ok(Self {
            self_attn,
            multihead_attn,
            feed_forward,
            norm1,
            norm2,
            norm3,
            dropout,
            norm_first,
        })
    }

    /// Sets every dropout rate of the block, from 0 to 1.
    pub fn set_dropout(&mut self, rate: f64) -> Result<(), Error> {
        check_rate(rate)?;
        [self.self_attn.dropout.rate, self.multihead_attn.dropout.rate] = [rate; 2];
        [self.feed_forward.dropout.rate, self.dropout.rate] = [rate; 2];
        Ok(())
    }

    fn run<T: Tape>(
        &self,
        inputs: [Var; 2],
        [own, other]: [AttentionOptions<'_>; 2],
    ) -> Result<Var, Error>
    where
        A: Module<Hidden<F, E, D, T>, Output = Hidden<F, E, D, T>>,
    {
        let [x, memory] = share_tape("the decoder layer", inputs);
        let first = self.norm_first;
        let dropout = &self.dropout;
        let recall = |x| self.multihead_attn.run(x, Some(memory), other);
        let x = residual(x, (&self.norm1, first), dropout, |x| self.self_attn.run(x, None, own))?;
        let x = residual(x, (&self.norm2, first), dropout, recall)?;
        residual(x, (&self.norm3, first), dropout, |x| self.feed_forward.run(x))
    }
}

/// `Build` for a block, and each way to call it: the generics of the tapes and the memory, the
/// input, the output's tape, and the arguments of `run`.
macro_rules! block {
    ($Block:ident: $([$($generics:tt)*] $input:tt: $Input:ty => $Tape:ty, |$x:ident| $arguments:expr;)*) => {
        impl<C, H, F, A: Build<D>, E: Float, D: Device> Build<D> for $Block<C, H, F, A, E, D>
        where
            C: Dim + StaticAxis,
            H: Dim + StaticAxis,
            F: Dim + StaticAxis,
        {
            fn build(device: &D) -> Self {
                Self::new(device, Default::default()).or_panic()
            }
        }

        $(impl<C: Dim, H: Dim, F: Dim, A, E: Float, D: Device, B: Axis, L: Axis, X: Feeds<C>, $($generics)*>
            Module<$Input> for $Block<C, H, F, A, E, D>
        where
            A: Module<Hidden<F, E, D, $Tape>, Output = Hidden<F, E, D, $Tape>>,
        {
            type Output = Steps<B, L, X, E, D, $Tape>;

            fn try_forward(&self, $input: $Input) -> Result<Self::Output, Error> {
                const { assertions::feeds(X::SIZE, C::SIZE) };
                $x.try_apply(|$x| {
                    let (inputs, options) = $arguments;
                    self.run::<$Tape>(inputs, options)
                })
            }
        })*
    };
}

block! {
    EncoderBlock:
    [T: Tape] x: Steps<B, L, X, E, D, T> => T, |x| (x, Default::default());
    [T: Tape] (x, options): (Steps<B, L, X, E, D, T>, AttentionOptions<'_>) => T, |x| (x, options);
}

block! {
    DecoderBlock:
    [M: Axis, T: Tape + Merge<U>, U: Tape]
    (x, memory): (Steps<B, L, X, E, D, T>, Steps<B, M, X, E, D, U>)
    => Merged<T, U>, |x| ([x, memory.var], Default::default());

    [M: Axis, T: Tape + Merge<U>, U: Tape]
    (x, memory, own, other):
        (Steps<B, L, X, E, D, T>, Steps<B, M, X, E, D, U>, AttentionOptions<'_>, AttentionOptions<'_>)
    => Merged<T, U>, |x| ([x, memory.var], [own, other]);
}
